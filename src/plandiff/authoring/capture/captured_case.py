"""A case with one run, redacted, and with every todo in it named."""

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
    redactor: Redactor
    kind: str
    # What makes two captures one case, whatever the case's file is called by now.
    identity: str = ""
    # That of a case from when each goal had its own.
    former_identity: str = ""
    stem: str = ""
    case: dict[str, Any] = field(default_factory=dict)
    case_todos: list[str] = field(default_factory=list)
    plugin_todos: dict[str, list[str]] = field(default_factory=dict)
    further_plugins: list[str] = field(default_factory=list)
    run: dict[str, Any] = field(default_factory=dict)
    run_todos: list[str] = field(default_factory=list)
    answers: list[replies.Answer] = field(default_factory=list)
    contacts: list[Contact] = field(default_factory=list)
    draws: Draws | None = None
    # The variables that got a made-up value, though they were not found to be secrets.
    withheld: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Each mark, and a place where it was put.
    replaced: list[tuple[str, str]] = field(default_factory=list)

    def clean(self, value: Any, place: str) -> Any:
        cleaned = self.redactor.redact(value)
        if cleaned is not value:
            self.replaced += [(mark, place) for mark in marks.MARK.findall(repr(cleaned))]
        return cleaned

    def stubs_for(self, calls: Iterable[SeenStubCall]) -> dict[str, Any]:
        """Return the `stubs` of a run in which these calls were recorded."""
        entries: dict[str, list[dict[str, Any]]] = {}
        for call in calls:
            entries.setdefault(call.function, []).append(self.clean(call.entry, "a stub"))
            self.run_todos += [todo for todo in call.todos if todo not in self.run_todos]
        return {function: {"calls": listed} for function, listed in entries.items()}

    def add_traffic(self, traffic: replies.Traffic) -> None:
        """Add the requests and their answers. Nothing more is to be added after them."""
        for answer in traffic.answers:
            request = answer.request
            request.messages = self.clean(request.messages, "the recording")
            reply = verbatim.redacted(request.kind, answer.reply, self.redactor)
            self.answers.append(replies.Answer(request, reply))
        self.contacts = [redacted_contact(contact, self.redactor) for contact in traffic.contacts]
        recorded = repr([[answer.reply for answer in self.answers], self.contacts])
        self.replaced += [(mark, "the recording") for mark in marks.MARK.findall(recorded)]
        self.run_todos += traffic.todos
        self.warn_of_unsearched(traffic.unsearched)
        if name := replies.model_name(self.answers):
            self.case["model"] = {"name": self.clean(name, "the model's name")}
        for todos in self.case_todos, self.run_todos, *self.plugin_todos.values():
            todos[:] = self.redactor.redact(todos)

    def warn_of_unsearched(self, bodies: Iterable[str]) -> None:
        self.warnings += [
            f"{self.redactor.redact(body)} is not text, so it is written as it is, with any secret"
            for body in bodies
        ]

    def join(self, case: dict[str, Any]) -> None:
        """Become a run of this case, which may have another goal."""
        if (goal := self.case.get("goal", "")) != case.get("goal", ""):
            words = f"{goal} {self.run['name'].rpartition(' (')[0]}".removesuffix(" run")
            self.run = {**self.run, "name": run_name(words, goal, self.run["name"]), "goal": goal}


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]


def stem_of(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:_NAME_LENGTH].strip("-")


def run_name(words: str, *distinguishing: object) -> str:
    summary = " ".join(re.findall(r"[\w.-]+", words))[:_NAME_LENGTH].strip(" -")
    return f"{summary or 'run'} ({digest(*distinguishing)})"
