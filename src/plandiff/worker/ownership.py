"""Whose a file of code is: the user's, an installed package's, or the worker's."""

import os
import sysconfig
from types import FrameType

# The SDK, and the clients that it asks a model through.
SDK_PACKAGES = ("semantic_kernel", "openai", "httpx", "httpcore")

SITE_PACKAGES = tuple({sysconfig.get_path(key) for key in ("purelib", "platlib")})
# Names a folder with the packages that drive a notebook or a web app, where those are needed.
TOOLS_VARIABLE = "PLANDIFF_TOOLS"
TOOLS = [*filter(None, [os.environ.get(TOOLS_VARIABLE)])]
INSTALLED = (*SITE_PACKAGES, sysconfig.get_path("stdlib"), *TOOLS)
WORKER = os.path.join(os.path.dirname(__file__), "")
_NOT_THE_USERS = (*INSTALLED, WORKER, "<frozen ")
_SDK_FOLDERS = tuple(os.path.join(root, name) for root in SITE_PACKAGES for name in SDK_PACKAGES)


def is_the_sdks_log(logger: str, file: str) -> bool:
    """Check whether the SDK or one of its clients has logged a line. Each release logs others."""
    return logger.startswith("semantic_kernel.") or file.startswith(_SDK_FOLDERS)


def is_the_users(file: str) -> bool:
    # A library's Cython frames give a path inside its source tree.
    return not (file.startswith(_NOT_THE_USERS) or file.endswith(".pyx"))


def package_of(frame: FrameType) -> str:
    """Return the top-level package of the code that a frame runs."""
    return str(frame.f_globals.get("__name__")).partition(".")[0]
