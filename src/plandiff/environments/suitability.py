"""Whether an interpreter suits a side, and the true cause where it does not."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from plandiff.environments import releases
from plandiff.environments.recipes import Recipe
from plandiff.errors import UsageError

# Runs on any Python, since telling of one that is too old is part of its job.
_ASK = """
import sys
sys.path = [entry for entry in sys.path if entry]
try:
    from importlib.metadata import version
    sdk = version("semantic-kernel")
except ImportError:
    sdk = "-"
print("\\nplandiff %d.%d %s" % (sys.version_info[0], sys.version_info[1], sdk))
"""


@dataclass(frozen=True)
class _Found:
    python: Version
    sdk: Version | None


def check_own(recipe: Recipe, python: Path) -> None:
    """Refuse a user's interpreter that its side cannot run in."""
    side, found = recipe.side, _ask(python)
    needed = f"Semantic Kernel {releases.FIRST[side]} or later"
    if found is None:
        problem = "does not run as a Python"
    elif found.python < Version(recipe.oldest_python):
        problem = f"is Python {found.python}, and plandiff needs {recipe.oldest_python} or later"
    elif found.sdk is None:
        problem = f"has no Semantic Kernel, and that side needs {needed}"
    elif found.sdk not in releases.supported(side):
        problem = f"has Semantic Kernel {found.sdk}, and that side needs {needed}"
    else:
        return
    raise UsageError(
        f"the {side} side's interpreter, {python}, {problem}.\n"
        f"Name another as `interpreter` under [{side}], or take that setting out, "
        "and plandiff builds one."
    )


def check_not_too_old(recipe: Recipe, python: Path) -> None:
    if (found := _ask(python)) and found.python < Version(recipe.oldest_python):
        raise UsageError(
            f"the {recipe.name} environment needs Python {recipe.oldest_python} or later, "
            f"not {found.python}.\nName another with --python."
        )


def python_remedy(recipe: Recipe, python: Path) -> str | None:
    """For packages that will not install, if this Python is later than the usual one."""
    found = _ask(python)
    if found is None or found.python <= Version(recipe.usual_python):
        return None
    return (
        f"Python {found.python} is too new for these packages. Every release of the SDK works on "
        f"{recipe.usual_python}: leave --python out."
    )


def _ask(python: Path) -> _Found | None:
    try:
        printed = subprocess.run(
            [python, "-B", "-c", _ASK], stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        ).stdout
        version, sdk = printed.rpartition(b"\nplandiff ")[2].decode().split()[:2]
        return _Found(Version(version), None if sdk == "-" else Version(sdk))
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
