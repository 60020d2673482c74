"""Compile the user's code once for all of a worker's runs, and never use a stale `.pyc`.

Python trusts a `.pyc` whose source has the same size and the same second of saving. Here the source
is read each time, and the compiled code is cached under a hash of the source, in the worker's
scratch folder.
"""

import contextlib
import marshal
import os
from importlib.machinery import SourceFileLoader
from importlib.util import source_hash
from types import CodeType

from ..ownership import is_user_code

# These are the user's source files that this process has loaded.
loaded_files: list[str] = []

# This is the folder of the cache. It is empty until `install` has been called.
cache_folder = ""
# This says whether any source that was passed to `compile_cached` mentions `__del__`.
has_finalisers = False


def install(folder: str) -> None:
    """Make every import of the user's files go through a cache in `folder`, which is created."""
    global cache_folder
    cache_folder = folder
    os.makedirs(folder, exist_ok=True)
    get_code = SourceFileLoader.get_code

    def get_cached_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        """Return a module's code. A file of the user's is read afresh, and noted as loaded."""
        if not is_user_code(loader.path):
            return get_code(loader, name)
        loaded_files.append(loader.path)
        return compile_cached(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = get_cached_code  # type: ignore[method-assign,assignment]


def compile_cached(source: bytes, file: str) -> CodeType:
    """Return the code of `source`, with `file` as its file name, from the cache if possible.

    Newly compiled code is added to the cache. A cache that cannot be read or written is ignored.
    """
    global has_finalisers
    # This check spares most runs a search of all objects for those with a finaliser.
    if b"__del__" in source:
        has_finalisers = True
    cache_file = f"{cache_folder}/{source_hash(source).hex()}"
    with contextlib.suppress(OSError), open(cache_file, "rb", buffering=0) as stored:
        # Each run of a program has its files in another folder.
        return _with_filename(marshal.loads(stored.read()), file)
    code = compile(source, file, "exec", dont_inherit=True)
    # Other runs read the cache meanwhile, so an entry must appear whole or not at all.
    with contextlib.suppress(OSError):
        draft = f"{cache_file}.{os.getpid()}"
        with open(draft, "wb") as stream:
            marshal.dump(code, stream)
        os.replace(draft, cache_file)
    return code


def _with_filename(code: CodeType, file: str) -> CodeType:
    """Return `code` with `file` as its file name, and as that of all the code nested in it."""
    if code.co_filename == file:
        return code
    constants = tuple(
        _with_filename(constant, file) if isinstance(constant, CodeType) else constant
        for constant in code.co_consts
    )
    return code.replace(co_filename=file, co_consts=constants)
