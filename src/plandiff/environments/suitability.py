"""Check whether an interpreter suits a side, and name the real cause where it does not."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from plandiff.environments import releases
from plandiff.environments.recipes import Recipe
from plandiff.errors import UsageError
from plandiff.worker.ownership import SUCCESSORS

# This script must run on any Python, since part of its job is to report one that is too old.
_PROBE_SCRIPT = """
import sys
sys.path = [entry for entry in sys.path if entry]
try:
    from importlib.metadata import version
    sdk = version("semantic-kernel")
except ImportError:
    sdk = "-"
try:
    from importlib.util import find_spec
    has_successor = any(map(find_spec, sys.argv[1:]))
except ImportError:
    has_successor = False
print("\\nplandiff %d.%d %s %s" % (sys.version_info[0], sys.version_info[1], sdk, has_successor))
"""


@dataclass(frozen=True)
class _Versions:
    """_Versions holds an interpreter's Python version, and its SDK release if it has one."""

    python: Version
    sdk: Version | None
    has_successor: bool


def check_user_interpreter(recipe: Recipe, python: Path) -> None:
    """Raise UsageError unless a user's interpreter has a Python and an SDK that suit its side."""
    side, versions = recipe.side, _probe(python)
    needed = f"Semantic Kernel {releases.FIRST[side]} or later"
    if versions is None:
        problem = "does not run as a Python"
    elif versions.python < Version(recipe.oldest_python):
        problem = f"is Python {versions.python}, and plandiff needs {recipe.oldest_python} or later"
    elif versions.sdk is None and versions.has_successor and side == "modern":
        return
    elif versions.sdk is None:
        problem = f"has no Semantic Kernel, and that side needs {needed}"
    elif versions.sdk not in releases.supported(side):
        problem = f"has Semantic Kernel {versions.sdk}, and that side needs {needed}"
    else:
        return
    raise UsageError(
        f"the {side} side's interpreter, {python}, {problem}.\n"
        f"Name another as `interpreter` under [{side}], or take that setting out, "
        "and plandiff builds one."
    )


def check_not_too_old(recipe: Recipe, python: Path) -> None:
    """Raise UsageError if an interpreter is older than the recipe's oldest supported Python."""
    if (versions := _probe(python)) and versions.python < Version(recipe.oldest_python):
        raise UsageError(
            f"the {recipe.name} environment needs Python {recipe.oldest_python} or later, "
            f"not {versions.python}.\nName another with --python."
        )


def python_remedy(recipe: Recipe, python: Path) -> str | None:
    """Return advice for a failed install if the Python is newer than usual, or else None."""
    versions = _probe(python)
    if versions is None or versions.python <= Version(recipe.usual_python):
        return None
    return (
        f"Python {versions.python} is too new for these packages. "
        f"Every release of the SDK works on {recipe.usual_python}: leave --python out."
    )


def _probe(python: Path) -> _Versions | None:
    """Ask an interpreter for its versions. Return None if it does not run as a Python."""
    try:
        output = subprocess.run(
            [python, "-B", "-c", _PROBE_SCRIPT, *SUCCESSORS.values()],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        ).stdout
        version, sdk, successor = output.rpartition(b"\nplandiff ")[2].decode().split()[:3]
        return _Versions(
            Version(version), None if sdk == "-" else Version(sdk), successor == "True"
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
