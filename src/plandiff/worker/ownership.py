"""This module tells whose a source file is: the user's, an installed package's or the worker's."""

import os
import sysconfig
from types import FrameType

# These are the SDK, and the client libraries through which the SDK talks to a model.
SDK_PACKAGES = ("semantic_kernel", "openai", "httpx", "httpcore")

SITE_PACKAGES = tuple({sysconfig.get_path(key) for key in ("purelib", "platlib")})
# This environment variable names the folder of packages that drive a notebook or a web app. It is
# set only where those packages are needed.
TOOLS_VARIABLE = "PLANDIFF_TOOLS"
# This list holds the folder that `TOOLS_VARIABLE` names, or is empty.
TOOL_FOLDERS = [os.environ[TOOLS_VARIABLE]] if os.environ.get(TOOLS_VARIABLE) else []
# These are the folders of all installed code, including the standard library.
INSTALLED_FOLDERS = (*SITE_PACKAGES, sysconfig.get_path("stdlib"), *TOOL_FOLDERS)
# This is the worker's own folder, with a trailing separator.
WORKER_FOLDER = os.path.join(os.path.dirname(__file__), "")
_NON_USER_PREFIXES = (*INSTALLED_FOLDERS, WORKER_FOLDER, "<frozen ")
_SDK_FOLDERS = tuple(os.path.join(root, name) for root in SITE_PACKAGES for name in SDK_PACKAGES)


def is_sdk_log_record(logger_name: str, file: str) -> bool:
    """Check whether a log record comes from the SDK or from one of its client libraries.

    Each release logs different lines, so such records must stay out of what is compared.
    """
    return logger_name.startswith("semantic_kernel.") or file.startswith(_SDK_FOLDERS)


def is_user_code(file: str) -> bool:
    """Check whether a source file is the user's, and not an installed package's or the worker's."""
    # A library's Cython frames give a path inside the library's source tree, not its installed one.
    return not (file.startswith(_NON_USER_PREFIXES) or file.endswith(".pyx"))


def package_of(frame: FrameType) -> str:
    """Return the top-level package of the code that a frame runs."""
    return str(frame.f_globals.get("__name__")).partition(".")[0]
