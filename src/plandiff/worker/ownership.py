"""This module tells whose a source file is: the user's, an installed package's or the worker's."""

import os
import sysconfig
from types import FrameType

# This is the worker's own folder, with a trailing separator.
WORKER_FOLDER = os.path.join(os.path.dirname(__file__), "")
# A successor is a framework that a program can move to from the SDK. Each has an adapter that is
# named after its package. This maps the name by which users choose a successor to that package.
SUCCESSORS = {
    package.replace("_", "-"): package
    for file in sorted(os.listdir(os.path.join(WORKER_FOLDER, "sdk")))
    if (package := file.removesuffix(".py").partition("successor_")[2])
}
# These are the SDK, its successors, and the client libraries through which they talk to a model.
SDK_PACKAGES = ("semantic_kernel", *SUCCESSORS.values(), "openai", "httpx", "httpcore")

SITE_PACKAGES = tuple({sysconfig.get_path(key) for key in ("purelib", "platlib")})
# This environment variable names the folder of packages that drive a notebook or a web app. It is
# set only where those packages are needed.
TOOLS_VARIABLE = "PLANDIFF_TOOLS"
# This list holds the folder that `TOOLS_VARIABLE` names, or is empty.
TOOL_FOLDERS = [os.environ[TOOLS_VARIABLE]] if os.environ.get(TOOLS_VARIABLE) else []
# These are the folders of all installed code, including the standard library.
INSTALLED_FOLDERS = (*SITE_PACKAGES, sysconfig.get_path("stdlib"), *TOOL_FOLDERS)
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
    return top_package(str(frame.f_globals.get("__name__")))


def top_package(module_name: str) -> str:
    """Return a module's top-level package. A successor's `NAME_openai` counts as `NAME`."""
    package = module_name.partition(".")[0]
    return next((name for name in SUCCESSORS.values() if package.startswith(f"{name}_")), package)
