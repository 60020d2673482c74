"""The observer's log, read into values."""

from dataclasses import dataclass, field
from typing import Any

from plandiff.runtime.events import decode
from plandiff.worker.wire import Invocation, Observed


@dataclass
class Observations:
    invocations: list[Invocation] = field(default_factory=list)
    # Where secrets may be: the environment and `.env` files, and data that the program handled.
    variables: list[dict[str, str]] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What the program ended on because the SDK lacks it, and that SDK's release.
    unfit_uses: list[tuple[str, str]] = field(default_factory=list)
    missing_modules: list[str] = field(default_factory=list)


def read_log(log: bytes) -> Observations:
    seen = Observations()
    latest: dict[str, Invocation] = {}
    for line in log.splitlines():
        try:
            match decode(line)[1]:
                case Invocation() as invocation:
                    latest[invocation.id] = invocation
                case Observed(kind, content):
                    getattr(seen, kind).append(content)
        except (ValueError, KeyError):
            seen.notes.append("one observation was cut short or malformed, and is left out")
    seen.invocations = list(latest.values())
    return seen
