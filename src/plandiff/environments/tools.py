"""Install the packages that drive a notebook or a web app.

They are kept beside the environments and come last on `sys.path`, so they override none of the
app's pins.
"""

import hashlib
import os
import threading
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from plandiff.environments import cache
from plandiff.environments.recipes import SHIPPED

_LOCK = SHIPPED / "tools" / "requirements.txt"


def tools_for(python: Path, on_progress: Callable[[str], None]) -> Path:
    """Return the folder that holds the tools, installing them on first use.

    All the environments that are built on one base interpreter share the folder.
    """
    digest = hashlib.sha256(_LOCK.read_bytes() + os.fsencode(python.resolve())).hexdigest()
    key = f"tools-{digest[:16]}"
    folder = cache.folder(key) / "packages"
    if not folder.is_dir():
        on_wait = partial(on_progress, "waiting for another command that is installing ipykernel")
        with cache.explaining_write_errors(), cache.build_lock(key, on_wait):
            if not folder.is_dir():
                on_progress("installing ipykernel and uvicorn, which is needed only once")
                cache.discard(key)
                # The folder gets its name last, so that an unfinished install is never used.
                draft = folder.with_name(uuid.uuid4().hex[:8])
                _install(python, draft, on_progress)
                draft.rename(folder)
    return folder


def _install(python: Path, folder: Path, on_progress: Callable[[str], None]) -> None:
    """Install the tools' lock into a folder, or raise PlandiffError."""
    from plandiff.environments.installer import CommandError, open_installer

    options = "--require-hashes", "--link-mode=copy", "--compile-bytecode", f"--python={python}"
    with open_installer(threading.Event(), on_progress) as installer:
        try:
            installer.uv("pip", "sync", _LOCK, f"--target={folder}", *options)
        except CommandError as error:
            raise error.explained(
                "cannot install the packages that run notebooks and web apps",
                "Check that the package index can be reached (UV_DEFAULT_INDEX names a mirror).",
            ) from error
