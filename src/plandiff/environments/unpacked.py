"""Keep single packages in the cache without their dependencies, for their source to be read.

That takes about a second, where an environment takes half a minute. Nothing in them is ever run.
"""

import hashlib
import sys
import threading
import uuid
from pathlib import Path

from plandiff.environments import cache
from plandiff.environments.installer import CommandError, open_installer
from plandiff.environments.recipes import Recipe


def unpack(name: str, version: str) -> Path:
    """Return a folder that holds one release of a package, fetching it on first use.

    Raise PlandiffError if the package index does not have it as a wheel.
    """
    requirement = f"{name}=={version}"
    key = f"unpacked-{hashlib.sha256(requirement.encode()).hexdigest()[:16]}"
    folder = cache.folder(key) / "packages"
    if folder.is_dir():
        return folder
    with cache.explaining_write_errors(), cache.build_lock(key, lambda: None):
        if not folder.is_dir():
            cache.discard(key)
            # The folder gets its name last, so that an unfinished one is never used.
            draft = folder.with_name(uuid.uuid4().hex[:8])
            _install(requirement, draft)
            draft.rename(folder)
    return folder


def _install(requirement: str, folder: Path) -> None:
    """Put a package's wheel into a folder, for the first Python that has one."""
    options = "--no-deps", "--only-binary=:all:", f"--python={sys.executable}", f"--target={folder}"
    with open_installer(threading.Event(), lambda _: None) as installer:
        for python in Recipe("modern").usual_python, Recipe("modern").oldest_python:
            try:
                installer.uv("pip", "install", requirement, *options, f"--python-version={python}")
                return
            except CommandError as error:
                failure = error
    raise failure.explained(
        f"cannot fetch {requirement}",
        "Check that the package index can be reached (UV_DEFAULT_INDEX names a mirror).",
    )
