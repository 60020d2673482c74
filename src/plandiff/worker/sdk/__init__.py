"""This package holds all that plandiff knows of Semantic Kernel's API, across its releases.

No other package imports `semantic_kernel`. Here it is imported only inside functions, because a
captured program has to be the one that imports it.
"""
