"""The observer's log, read into values."""

import json
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel


class SeenPlan(BaseModel):
    # None if the plan was built by hand, or changed after it was parsed.
    text: str | None
    steps: list[tuple[str, dict[str, str]]]
    goal: str
    allow_missing_functions: bool


class SeenPlugin(BaseModel):
    """A folder has only a path, and a plugin of unknown origin only todos."""

    path: str = ""
    module: str = ""
    name: str = ""
    arguments: dict[str, Any] = {}
    imports_from: list[str] = []
    todos: list[str]


class SeenExchange(BaseModel):
    path: str = ""
    body: dict[str, Any] = {}
    response: dict[str, Any] | None = None
    chunks: list[dict[str, Any]] | None = None


class Invocation(BaseModel):
    id: str
    plan: SeenPlan
    arguments: dict[str, Any]
    plugins: dict[str, SeenPlugin]
    exchanges: list[SeenExchange]
    # What could not be worked out, each with what to add.
    todos: list[str]
    # In the terms of `expect`. None if the plan never ended.
    outcome: dict[str, Any] | None = None


@dataclass
class Observations:
    invocations: list[Invocation] = field(default_factory=list)
    # Where secrets may be: the environment and `.env` files, and data that the program handled.
    variables: list[dict[str, str]] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    missing_modules: list[str] = field(default_factory=list)


def read_log(log: bytes) -> Observations:
    seen = Observations()
    lists: dict[str, list[Any]] = {
        "variables": seen.variables,
        "values": seen.values,
        "note": seen.notes,
        "missing": seen.missing_modules,
    }
    latest: dict[str, Invocation] = {}
    for line in log.splitlines():
        try:
            kind, content = json.loads(line)
            if kind == "invocation":
                latest[content["id"]] = Invocation.model_validate(content)
            else:
                lists[kind].append(content)
        except ValueError:
            seen.notes.append("one observation was cut short or malformed, and is left out")
    seen.invocations = list(latest.values())
    return seen
