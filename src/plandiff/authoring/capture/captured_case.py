"""This module holds a captured case before it is written: one run, redacted, with its TODOs."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from plandiff.authoring.capture import replies
from plandiff.redaction import marks
from plandiff.redaction.redactor import Redactor
from plandiff.replay import verbatim
from plandiff.replay.recordings import Contact, redacted_contact
from plandiff.worker.wire import Draws, SeenStubCall

_NAME_LENGTH = 40


@dataclass
class CapturedCase:
    """A CapturedCase holds the keys of a case and of its one run, and what is to be recorded.

    Secrets are replaced by marks, such as "[redacted:API_KEY]", as values are added.
    """

    redactor: Redactor
    # The kind is "plan" or "program".
    kind: str
    # Captures with the same identity are runs of one case, whatever its file is called by now.
    identity: str = ""
    # This is the identity that the case has if it was written when each goal had its own case.
    former_identity: str = ""
    # This is the name for a new case file, without the suffix.
    file_stem: str = ""
    case: dict[str, Any] = field(default_factory=dict)
    case_todos: list[str] = field(default_factory=list)
    plugin_todos: dict[str, list[str]] = field(default_factory=dict)
    # These are the plugins that no step names, and that only a function's body calls.
    indirect_plugins: list[str] = field(default_factory=list)
    run: dict[str, Any] = field(default_factory=dict)
    run_todos: list[str] = field(default_factory=list)
    # The next three fields go into the recording: the model's replies, the other HTTP exchanges,
    # and the clock's readings with the random bytes.
    answers: list[replies.Answer] = field(default_factory=list)
    contacts: list[Contact] = field(default_factory=list)
    draws: Draws | None = None
    # These are the variables that got a made-up value, though they were not found to be secrets.
    withheld: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Each entry is a mark that replaced a secret, and words for a place where the mark was put.
    mark_places: list[tuple[str, str]] = field(default_factory=list)

    def redact(self, value: Any, place: str) -> Any:
        """Return the value with its secrets replaced by marks, and note those marks at `place`."""
        redacted = self.redactor.redact(value)
        if redacted is not value:
            self.mark_places += [(mark, place) for mark in marks.MARK.findall(repr(redacted))]
        return redacted

    def stubs_for(self, calls: Iterable[SeenStubCall]) -> dict[str, Any]:
        """Return a run's `stubs` key, which replays these calls, and add the calls' TODOs."""
        entries: dict[str, list[dict[str, Any]]] = {}
        for call in calls:
            entries.setdefault(call.function, []).append(self.redact(call.entry, "a stub"))
            self.run_todos += [todo for todo in call.todos if todo not in self.run_todos]
        return {function: {"calls": recorded} for function, recorded in entries.items()}

    def add_traffic(self, traffic: replies.Traffic) -> None:
        """Add the requests and their answers, redacted, and name the model in the case.

        Call this last, because it also redacts all the TODOs that have been collected.
        """
        for answer in traffic.answers:
            request = answer.request
            request.messages = self.redact(request.messages, "the recording")
            reply = verbatim.redact_reply(request.kind, answer.reply, self.redactor)
            self.answers.append(replies.Answer(request, reply))
        self.contacts = [redacted_contact(contact, self.redactor) for contact in traffic.contacts]
        recorded = repr([[answer.reply for answer in self.answers], self.contacts])
        self.mark_places += [(mark, "the recording") for mark in marks.MARK.findall(recorded)]
        self.run_todos += traffic.todos
        self.warn_of_unsearched(traffic.unsearched)
        if name := replies.model_name(self.answers):
            self.case["model"] = {"name": self.redact(name, "the model's name")}
        for todos in self.case_todos, self.run_todos, *self.plugin_todos.values():
            todos[:] = self.redactor.redact(todos)

    def warn_of_unsearched(self, bodies: Iterable[str]) -> None:
        """Add a warning for each body that is not text, and so may still hold a secret."""
        self.warnings += [
            f"{self.redactor.redact(body)} is not text, so it is written as it is, with any secret"
            for body in bodies
        ]

    def adapt_to_case(self, case: dict[str, Any]) -> None:
        """Give the run its own `goal`, and a name that shows it, if `case` has another goal."""
        goal = self.case.get("goal", "")
        if goal != case.get("goal", ""):
            name_without_digest = self.run["name"].rpartition(" (")[0]
            words = f"{goal} {name_without_digest}".removesuffix(" run")
            name = make_run_name(words, goal, self.run["name"])
            self.run = {**self.run, "name": name, "goal": goal}


def digest(*parts: object) -> str:
    """Return a hash of ten hex digits for values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]


def make_file_stem(text: str) -> str:
    """Return a short file name made of the text's words, in lower case and joined by dashes."""
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:_NAME_LENGTH].strip("-")


def make_run_name(words: str, *distinguishing: object) -> str:
    """Return a run's name: the start of `words`, or "run", and a digest of the other values."""
    summary = " ".join(re.findall(r"[\w.-]+", words))[:_NAME_LENGTH].strip(" -")
    return f"{summary or 'run'} ({digest(*distinguishing)})"
