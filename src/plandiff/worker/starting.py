"""This module makes a new Python process start the tracer before it runs the user's program.

Environment variables put `startup/sitecustomize.py` on the path, and tell it what to start.
"""

import json
import os
from collections.abc import Mapping

_STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "startup")
_START_VARIABLE = "PLANDIFF_START"


def startup_variables(
    python: str, module: str, argument: str, environment: Mapping[str, str]
) -> dict[str, str]:
    """Return the variables under which `python` and its children call `module.start(argument)`.

    `module` is a dotted name inside the worker's package. PYTHONPATH and PATH extend their values
    in `environment`. The interpreter's folder comes first on PATH, as in an activated venv.
    """
    python_folder = os.path.dirname(python)
    return {
        _START_VARIABLE: json.dumps([python_folder, module, argument]),
        "PYTHONPATH": _prepend(_STARTUP_FOLDER, environment.get("PYTHONPATH")),
        "PATH": _prepend(python_folder, environment.get("PATH")),
    }


def _prepend(folder: str, search_path: str | None) -> str:
    """Return a search path with a folder in front. Either of the two is left out if it is empty."""
    return os.pathsep.join(part for part in (folder, search_path) if part)


def is_enabled_in(environment: Mapping[str, str]) -> bool:
    """Check whether an environment still has the variables that start the tracer."""
    return _START_VARIABLE in environment and _STARTUP_FOLDER in environment.get("PYTHONPATH", "")


def remove_from_environment() -> None:
    """Remove the start-up variable and PYTHONPATH entry from this process's environment.

    The program then sees no sign of them, and its child processes are not traced.
    """
    del os.environ[_START_VARIABLE]
    _, _, original_path = os.environ.pop("PYTHONPATH").partition(os.pathsep)
    if original_path:
        os.environ["PYTHONPATH"] = original_path
