"""Set a run's environment variables, and decide what the run finds in `.env` files."""

import json
import os
import sys
from fnmatch import fnmatchcase

from .. import wire
from ..placeholders import MADE_UP_NAMES_VARIABLE, MODEL_PLACEHOLDERS, placeholder_for
from ..secrets import is_secret

# These are the names of the model's variables for which the host has made up a value.
_MADE_UP = os.environ.get(MADE_UP_NAMES_VARIABLE, "").split()
# This variable hands the case's `dotenv` to a program's children, since no file may hold secrets.
_DOTENV_VARIABLE = "PLANDIFF_DOTENV"
# The `openai` module copies these variables as it is imported, which a worker does before any run.
_READ_ON_IMPORT = {
    "api_type": "OPENAI_API_TYPE",
    "api_version": "OPENAI_API_VERSION",
    "azure_endpoint": "AZURE_OPENAI_ENDPOINT",
}
_READ_BEFORE_OPENAI_1 = {
    "api_key": "OPENAI_API_KEY",
    "api_base": "OPENAI_API_BASE",
    "organization": "OPENAI_ORGANIZATION",
}

# These are the names of the variables that the case sets, and OPENAI_BASE_URL.
_case_names: set[str] = set()
# Every `.env` file is taken to hold these entries, beside its own.
_dotenv_defaults = dict(MODEL_PLACEHOLDERS)
# This says whether the case's variables also appear in every `.env` file.
_dotenv_gets_case_variables = True


def set_environment(job: wire.Job) -> None:
    """Set and unset this process's variables as the job says, and update `openai` to match."""
    os.environ["OPENAI_BASE_URL"] = job["model"]["url"]
    if _has_its_own_model(job):
        for name in _MADE_UP:
            os.environ.pop(name, None)
    if job["unset"]:
        for name in list(os.environ):
            if any(fnmatchcase(name, pattern) for pattern in job["unset"]):
                del os.environ[name]
    os.environ.update(job["env"], PLANDIFF_RUN_KEY=job["run_key"], PWD=job["folder"])
    if job["dotenv"]:
        dotenv_json = json.dumps(job["dotenv"])
        escaped_folder = json.dumps(job["folder"])[1:-1]
        os.environ[_DOTENV_VARIABLE] = dotenv_json.replace(wire.SCRATCH, escaped_folder)
    if (job["env"] or job["unset"]) and (openai := sys.modules.get("openai")):
        _refresh_openai(vars(openai))


def note_case_variables(job: wire.Job) -> None:
    """Note which variables the case sets, and what `.env` files are to hold besides their own.

    This state is not in the environment, so a program's child has to call this again.
    """
    global _dotenv_gets_case_variables
    _case_names.update(["OPENAI_BASE_URL", *job["env"]])
    # A case with `unset` says exactly where each variable is.
    _dotenv_gets_case_variables = not job["unset"]
    if job["unset"] or _has_its_own_model(job):
        _dotenv_defaults.clear()


def _has_its_own_model(job: wire.Job) -> bool:
    """Check whether the job is a program whose case sets any of the model's variables.

    An app may choose its vendor by the variables that are set, so it then gets no made-up ones.
    """
    return job["work"]["kind"] == "program" and not MODEL_PLACEHOLDERS.keys().isdisjoint(job["env"])


def _refresh_openai(openai_globals: dict[str, object]) -> None:
    """Update the `openai` module's globals from the variables that it copied on import."""
    variable_names = dict(_READ_ON_IMPORT)
    is_before_version_1 = "api_requestor" in openai_globals
    if is_before_version_1:
        variable_names.update(_READ_BEFORE_OPENAI_1)
    for attribute, name in variable_names.items():
        if attribute in openai_globals and (name in os.environ or name in MODEL_PLACEHOLDERS):
            openai_globals[attribute] = os.environ.get(name)


def is_made_up(name: str) -> bool:
    """Check whether a model's variable still has its made-up value, and is not set by the case."""
    has_placeholder = os.environ.get(name) == MODEL_PLACEHOLDERS[name]
    return name in _MADE_UP and name not in _case_names and has_placeholder


def dotenv_entries(file_entries: dict[str, str | None]) -> dict[str, str | None]:
    """Return what a run is to find in a `.env` file that has these entries.

    `load_dotenv` searches upwards from its caller, and may well find the project's real keys. So
    each secret is replaced by the case's value, or else by a placeholder.
    """
    case_entries = json.loads(os.environ.get(_DOTENV_VARIABLE, "{}"))
    entries: dict[str, str | None] = dict(_dotenv_defaults)
    for name, value in file_entries.items():
        if value and (is_secret(name, value) or wire.SCRATCH in value):
            value = case_entries.get(name, placeholder_for(name, value))
        entries[name] = value
    if _dotenv_gets_case_variables:
        entries |= {name: os.environ[name] for name in _case_names if name in os.environ}
    return entries
