"""Keep secrets, and this machine's paths, out of everything that plandiff writes or prints.

A secret is replaced by a mark such as `[redacted:DB_PASSWORD]`. Start reading at `redactor.py`.
"""
