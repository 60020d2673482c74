"""The user's code, compiled once for all of a worker's runs, and never from a stale `.pyc`.

Python trusts a `.pyc` whose source has the same size and the same second of saving. Here the source
is read each time, and the compiled code is filed under its content, in the worker's scratch folder.
"""

import contextlib
import marshal
import os
from importlib.machinery import SourceFileLoader
from importlib.util import source_hash
from types import CodeType

from ..ownership import is_the_users

# The files of the user's that this process has loaded.
sources: list[str] = []

store = ""
has_finalisers = False


def keep_in(folder: str) -> None:
    global store
    store = folder
    os.makedirs(folder, exist_ok=True)
    get_code = SourceFileLoader.get_code

    def from_source(loader: SourceFileLoader, name: str) -> CodeType | None:
        if not is_the_users(loader.path):
            return get_code(loader, name)
        sources.append(loader.path)
        return compiled(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = from_source  # type: ignore[method-assign,assignment]


def compiled(source: bytes, file: str) -> CodeType:
    global has_finalisers
    # Known this way, most runs need not be searched for objects that have one.
    has_finalisers |= b"__del__" in source
    entry = f"{store}/{source_hash(source).hex()}"
    with contextlib.suppress(OSError), open(entry, "rb", buffering=0) as stored:
        # Each run of a program has its files in another folder.
        return _in_file(marshal.loads(stored.read()), file)
    code = compile(source, file, "exec", dont_inherit=True)
    # Other runs are reading meanwhile, so an entry appears whole or not at all.
    with contextlib.suppress(OSError):
        with open(draft := f"{entry}.{os.getpid()}", "wb") as stream:
            marshal.dump(code, stream)
        os.replace(draft, entry)
    return code


def _in_file(code: CodeType, file: str) -> CodeType:
    if code.co_filename == file:
        return code
    inner = (_in_file(c, file) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(inner))
