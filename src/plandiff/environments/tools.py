"""The packages that drive a notebook or a web app.

They are kept beside the environments and come last on `sys.path`, so no pin of the app's moves.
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


def tools_for(python: Path, say: Callable[[str], None]) -> Path:
    """Their folder, which all the environments of one Python share. It is filled on first use."""
    digest = hashlib.sha256(_LOCK.read_bytes() + os.fsencode(python.resolve())).hexdigest()
    key = f"tools-{digest[:16]}"
    folder = cache.folder(key) / "packages"
    if not folder.is_dir():
        waiting = partial(say, "waiting for another command that is installing ipykernel")
        with cache.usable(), cache.exclusive(key, waiting):
            if not folder.is_dir():
                say("installing ipykernel and uvicorn, which is needed only once")
                cache.discard(key)
                _install(python, draft := folder.with_name(uuid.uuid4().hex[:8]), say)
                draft.rename(folder)
    return folder


def _install(python: Path, folder: Path, say: Callable[[str], None]) -> None:
    from plandiff.environments.installer import CommandError, open_installer

    options = "--require-hashes", "--link-mode=copy", "--compile-bytecode", f"--python={python}"
    with open_installer(threading.Event(), say) as installer:
        try:
            installer.uv("pip", "sync", _LOCK, f"--target={folder}", *options)
        except CommandError as error:
            raise error.explained(
                "cannot install the packages that run notebooks and web apps",
                "Check that the package index can be reached (UV_DEFAULT_INDEX names a mirror).",
            ) from error
