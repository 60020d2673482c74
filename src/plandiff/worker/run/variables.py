"""A run's environment variables, and what it finds in `.env` files."""

import json
import os
import sys
from fnmatch import fnmatchcase

from .. import wire
from ..placeholders import MADE_UP, MODEL_PLACEHOLDERS, placeholder_for
from ..secrets import is_secret

_MADE_UP = os.environ.get(MADE_UP, "").split()
# Hands the case's `dotenv` to a program's children. It may hold secrets, so it is in no file.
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

_case_names: set[str] = set()
# What every `.env` file is taken to hold, beside its own entries.
_dotenv_defaults = dict(MODEL_PLACEHOLDERS)
_lends_to_dotenv = True


def set_for(job: wire.Job) -> None:
    os.environ["OPENAI_BASE_URL"] = job["model"]["url"]
    for name in _MADE_UP if _has_its_own_model(job) else ():
        os.environ.pop(name, None)
    for name in list(os.environ) if job["unset"] else ():
        if any(fnmatchcase(name, pattern) for pattern in job["unset"]):
            del os.environ[name]
    os.environ.update(job["env"], PLANDIFF_RUN_KEY=job["run_key"], PWD=job["folder"])
    if job["dotenv"]:
        given = json.dumps(job["dotenv"])
        os.environ[_DOTENV_VARIABLE] = given.replace(wire.SCRATCH, json.dumps(job["folder"])[1:-1])
    if (job["env"] or job["unset"]) and (openai := sys.modules.get("openai")):
        _reread(vars(openai))


def adopt(job: wire.Job) -> None:
    """Set up what a program's child does not inherit."""
    global _lends_to_dotenv
    _case_names.update(["OPENAI_BASE_URL", *job["env"]])
    # A case with `unset` says exactly where each variable is.
    _lends_to_dotenv = not job["unset"]
    if job["unset"] or _has_its_own_model(job):
        _dotenv_defaults.clear()


def _has_its_own_model(job: wire.Job) -> bool:
    """An app may choose its vendor by the variables that are set, so it then gets no others."""
    return job["work"]["kind"] == "program" and not MODEL_PLACEHOLDERS.keys().isdisjoint(job["env"])


def _reread(openai: dict[str, object]) -> None:
    is_before_1 = "api_requestor" in openai
    for attribute, name in (
        _READ_ON_IMPORT | (_READ_BEFORE_OPENAI_1 if is_before_1 else {})
    ).items():
        if attribute in openai and (name in os.environ or name in MODEL_PLACEHOLDERS):
            openai[attribute] = os.environ.get(name)


def is_made_up(name: str) -> bool:
    is_as_made = os.environ.get(name) == MODEL_PLACEHOLDERS[name]
    return name in _MADE_UP and name not in _case_names and is_as_made


def in_dotenv(found: dict[str, str | None]) -> dict[str, str | None]:
    """Return what a run is to find in a `.env` file that has these entries.

    `load_dotenv` searches upwards from its caller, and may well find the project's real keys.
    """
    given = json.loads(os.environ.get(_DOTENV_VARIABLE, "{}"))
    entries: dict[str, str | None] = dict(_dotenv_defaults)
    for name, value in found.items():
        if value and (is_secret(name, value) or wire.SCRATCH in value):
            value = given.get(name, placeholder_for(name, value))
        entries[name] = value
    if _lends_to_dotenv:
        entries |= {name: os.environ[name] for name in _case_names if name in os.environ}
    return entries
