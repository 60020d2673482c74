"""This module reads the log of events that a captured program sent while it ran."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from plandiff.runtime.workers import decode_event
from plandiff.worker.wire import (
    Invocation,
    Observed,
    ProgramActed,
    ResponseChunk,
    SeenExchange,
    SeenStubCall,
)


@dataclass
class Observations:
    """Observations holds all that was observed in a captured program, before any redaction.

    `read_log` adds each `Observed` event to the field that has the name of the event's kind, so
    those fields must keep the names that the worker uses.
    """

    # These are the plans that the program invoked.
    invocations: list[Invocation] = field(default_factory=list)
    # Secrets are searched for in the next two fields: the variables of the environment and of
    # `.env` files, and the data that the program handled.
    variables: list[dict[str, str]] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    # These are warnings for the user.
    notes: list[str] = field(default_factory=list)
    # Each entry is a use of the SDK that ended the program because this SDK lacks it, and the
    # SDK's release.
    unfit_uses: list[tuple[str, str]] = field(default_factory=list)
    missing_modules: list[str] = field(default_factory=list)
    # Each entry is a connection that is not HTTP: the function that made it, or "" if none did,
    # and the address at its other end.
    sockets: list[tuple[str, str]] = field(default_factory=list)
    # Each entry holds the fields of a `SeenStubCall` that was not part of a captured plan.
    stubbed: list[dict[str, Any]] = field(default_factory=list)
    # The next three fields are for a whole program: its requests, plans and steps, its SDK's
    # release, and the pieces of its standard input in hex.
    happened: list[ProgramActed] = field(default_factory=list)
    release: list[str] = field(default_factory=list)
    typed: list[str] = field(default_factory=list)
    # Each entry is an environment variable that the program read, and the user's file that read
    # it. The file is "" if a library read the variable.
    read: list[tuple[str, str]] = field(default_factory=list)
    # Each entry is the path and the variables of a `.env` file that the program read.
    dotenv: list[tuple[str, dict[str, str | None]]] = field(default_factory=list)
    # These are the SDK's own log lines among what the program printed.
    sdk_logs: list[str] = field(default_factory=list)
    # Each entry is the name and the outcome of a test, if the program is a test suite.
    tests: list[tuple[str, str]] = field(default_factory=list)
    # Each entry is a file, a cell, a line, a method that was called there, and the classes of the
    # objects that it was called on. "" stands for any class that is not the SDK's.
    call_sites: list[tuple[str, int | None, int, str, list[str]]] = field(default_factory=list)
    # The last three fields are the parts of a `wire.Draws`: the time zone, the clock's readings
    # and the random bytes. `zone` is empty if the clock could not be followed.
    zone: list[str] = field(default_factory=list)
    clock: list[tuple[str, int]] = field(default_factory=list)
    random: list[tuple[str, str]] = field(default_factory=list)

    @property
    def stub_calls(self) -> list[SeenStubCall]:
        """Return the recorded calls of stubbed functions that were made outside captured plans."""
        return [SeenStubCall(**fields) for fields in self.stubbed]

    @property
    def contacts(self) -> list[SeenExchange]:
        """Return a whole program's requests, in the order in which it sent them."""
        return [event.contact for event in self.happened if event.contact]


def read_log(log: Iterable[bytes]) -> Observations:
    """Return the observations in a log's lines. A malformed line is left out, with a note.

    An event that was sent more than once under the same id counts in its latest form.
    """
    observations = Observations()
    invocations: dict[str, Invocation] = {}
    happened: dict[str, ProgramActed] = {}
    for line in log:
        try:
            match decode_event(line)[1]:
                case Invocation() as invocation:
                    invocations[invocation.id] = invocation
                case ProgramActed() as event:
                    happened[event.id] = event
                case ResponseChunk(event_id, data):
                    if (contact := happened[event_id].contact) and contact.answer:
                        contact.answer.pieces.append(data)
                case Observed(kind, content):
                    getattr(observations, kind).append(content)
        except (ValueError, KeyError):
            observations.notes.append("one observation was cut short or malformed, and is left out")
    observations.invocations = list(invocations.values())
    observations.happened = list(happened.values())
    return observations
