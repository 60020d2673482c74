"""Having a fresh Python start one of the worker's modules, before the program that it runs."""

import json
import os
from collections.abc import Mapping

_FOLDER = os.path.join(os.path.dirname(__file__), "startup")
_VARIABLE = "PLANDIFF_START"


def variables(
    python: str, module: str, argument: str, present: Mapping[str, str]
) -> dict[str, str]:
    """With these, `python` and its children call `module.start(argument)`.

    Its folder comes first on PATH, as in a venv that has been activated.
    """
    return {
        _VARIABLE: json.dumps([os.path.dirname(python), module, argument]),
        "PYTHONPATH": os.pathsep.join(filter(None, [_FOLDER, present.get("PYTHONPATH")])),
        "PATH": os.pathsep.join(filter(None, [os.path.dirname(python), present.get("PATH")])),
    }


def is_in(environment: Mapping[str, str]) -> bool:
    return _VARIABLE in environment and _FOLDER in environment.get("PYTHONPATH", "")


def forget() -> None:
    """Leave no sign of it for the program, and leave its children alone."""
    del os.environ[_VARIABLE]
    if rest := os.environ.pop("PYTHONPATH").partition(os.pathsep)[2]:
        os.environ["PYTHONPATH"] = rest
