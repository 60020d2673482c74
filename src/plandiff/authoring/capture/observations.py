"""The observer's log, read into values."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from plandiff.runtime.workers import decode
from plandiff.worker.wire import Happened, Invocation, Observed, Piece, SeenContact, SeenStubCall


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
    # Each connection that is not HTTP: the function that made it, if any did, and its other end.
    sockets: list[tuple[str, str]] = field(default_factory=list)
    # The fields of each `SeenStubCall` that was no part of a captured plan.
    stubbed: list[dict[str, Any]] = field(default_factory=list)
    # Of a whole program: what it did, its SDK, and its input in hex.
    happened: list[Happened] = field(default_factory=list)
    release: list[str] = field(default_factory=list)
    typed: list[str] = field(default_factory=list)
    # Each variable that it asked for, with the user's file that asked. A library's is not given.
    read: list[tuple[str, str]] = field(default_factory=list)
    # The path and the entries of each `.env` file that it read.
    dotenv: list[tuple[str, dict[str, str | None]]] = field(default_factory=list)
    # The SDK's own log lines among what it printed.
    sdk_logs: list[str] = field(default_factory=list)
    # The parts of its `wire.Draws`. There is no zone if the clock could not be followed.
    zone: list[str] = field(default_factory=list)
    clock: list[tuple[str, int]] = field(default_factory=list)
    random: list[tuple[str, str]] = field(default_factory=list)

    @property
    def stub_calls(self) -> list[SeenStubCall]:
        return [SeenStubCall(**fields) for fields in self.stubbed]

    @property
    def contacts(self) -> list[SeenContact]:
        """Return a whole program's requests, in the order in which it sent them."""
        return [event.contact for event in self.happened if event.contact]


def read_log(log: Iterable[bytes]) -> Observations:
    seen = Observations()
    latest: dict[str, Invocation] = {}
    happened: dict[str, Happened] = {}
    for line in log:
        try:
            match decode(line)[1]:
                case Invocation() as invocation:
                    latest[invocation.id] = invocation
                case Happened() as event:
                    happened[event.id] = event
                case Piece(name, data):
                    if (contact := happened[name].contact) and contact.answer:
                        contact.answer.pieces.append(data)
                case Observed(kind, content):
                    getattr(seen, kind).append(content)
        except (ValueError, KeyError):
            seen.notes.append("one observation was cut short or malformed, and is left out")
    seen.invocations, seen.happened = list(latest.values()), list(happened.values())
    return seen
