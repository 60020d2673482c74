"""What a real model and real services answered, in NAME.replies.json beside the case."""

import json
import threading
from collections import defaultdict
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field

from plandiff.cases import stored
from plandiff.cases.case import Answer
from plandiff.redaction import marks
from plandiff.redaction.redactor import Redactor
from plandiff.replay import http, verbatim
from plandiff.worker.wire import Draws


class Exchange(BaseModel, extra="forbid"):
    kind: str
    messages: Any
    # One for each time that a run asks this, in a form of `verbatim` or of `protocol`.
    replies: list[Any]
    # The runs that asked, if other runs got other replies, or may ask the same with other secrets.
    runs: list[str] = []


class Contact(BaseModel, extra="forbid"):
    """A request that a run sent to a service, and what came back."""

    run: str
    # As `METHOD URL`.
    request: str
    body: Any
    answer: Answer


class _StoredDraws(BaseModel, extra="forbid"):
    """The `wire.Draws` of a run, with each entry on one line, as `VALUE FUNCTION`."""

    zone: str = ""
    clock: list[Annotated[str, Field(pattern=r"^-?\d+ ")]] = []
    random: list[Annotated[str, Field(pattern=r"^([0-9a-f]{2})* ")]] = []

    @classmethod
    def of(cls, draws: Draws) -> "_StoredDraws":
        clock = [f"{value} {site}" for site, value in draws["clock"]]
        random = [f"{value} {site}" for site, value in draws["random"]]
        return cls(zone=draws["zone"], clock=clock, random=random)

    def loaded(self) -> Draws:
        clock, random = (
            [line.split(" ", 1) for line in lines] for lines in (self.clock, self.random)
        )
        return {
            "zone": self.zone,
            "clock": [(site, int(value)) for value, site in clock],
            "random": [(site, value) for value, site in random],
        }


class _File(BaseModel, extra="forbid"):
    format: int = 3
    exchanges: list[Exchange] = []
    http: list[Contact] = []
    # By the name of the run.
    draws: dict[str, _StoredDraws] = {}


class Asker(NamedTuple):
    """A run's name, and the redactor that comes to know its secrets."""

    run: str
    redactor: Redactor


class Recording:
    """Keyed on the messages alone. The SDKs send different settings, and must get one reply."""

    def __init__(self, case: Path) -> None:
        self.path = stored.beside(case, "replies")
        file = stored.read(self.path, _File) if self.path.exists() else None
        saved, self.contacts = (file.exchanges, file.http) if file else ([], [])
        # Whether the model is to be replayed.
        self.exists = bool(saved or (file and not (file.http or file.draws)))
        self.draws = {run: kept.loaded() for run, kept in (file.draws if file else {}).items()}
        self._lock = threading.Lock()
        self._has_additions = False
        self._senders: dict[str, Redactor] = {}
        self._exchanges = {_key(e.kind, e.messages): e for e in saved if not e.runs}
        keyed = ((_key(e.kind, e.messages), e) for e in saved)
        self._marked = [(key, e) for key, e in keyed if e.runs or marks.START in key]
        self.has_marks = any(marks.START in key for key, _ in self._marked)
        # What is added stays as it is until it is saved, when its runs' secrets are all known.
        self._renewed: dict[str, list[Asker]] = {}

    def replay(self, kind: str, messages: Any, repetition: int, run: str = "") -> Any:
        return _reply(self.replies_to(kind, messages, run), repetition)

    def replies_to(self, kind: str, messages: Any, run: str = "") -> list[Any]:
        """Return the replies that this run got, or else those that all runs share."""
        key = _key(kind, messages)
        own = (
            exchange for other, exchange in self._marked if other == key and run in exchange.runs
        )
        exchange = next(own, None) or self._exchanges.get(key)
        return exchange.replies if exchange else []

    def add_for_run(self, kind: str, messages: Any, replies: list[Any], run: str) -> None:
        """Keep the replies of a run that got others than the runs before it."""
        exchange = Exchange(kind=kind, messages=messages, replies=replies, runs=[run])
        self._marked.append((_key(kind, messages), exchange))
        self._has_additions = True

    def redacted(self, kind: str, messages: Any, asker: Asker) -> list[Exchange]:
        """The exchanges that may be this one with its secrets taken out, the likeliest first."""
        key = _key(kind, messages)
        found = [(k, e) for k, e in self._marked if marks.bind(k, key) is not None]
        plain = _key(kind, asker.redactor.copy().redact(messages)) if found else ""
        if own := [(k, e) for k, e in found if asker.run in e.runs]:
            return [e for k, e in own if k == plain] or [e for _, e in own]
        others = [e for k, e in found if k == plain] or [e for _, e in found]
        # With no telling whose secret this is, any one of several replies may be the wrong one.
        return others[:1] if all(e.replies == others[0].replies for e in others) else []

    def is_renewed(self, kind: str, messages: Any, repetition: int) -> bool:
        key = _key(kind, messages)
        return key in self._renewed and repetition < len(self._exchanges[key].replies)

    def add(self, kind: str, messages: Any, reply: Any) -> None:
        key = _key(kind, messages)
        with self._lock:
            if key not in self._renewed:
                self._exchanges[key] = Exchange(kind=kind, messages=messages, replies=[])
                self._renewed[key] = []
            self._exchanges[key].replies.append(reply)

    def add_contact(self, contact: Contact, redactor: Redactor) -> None:
        """A run's first takes the place of all that it had."""
        with self._lock:
            if not self.has_renewed_contacts(contact.run):
                self.contacts = [other for other in self.contacts if other.run != contact.run]
            self._senders[contact.run] = redactor.learn(contact, http.text_of(contact.answer))
            self.contacts.append(contact)

    def add_draws(self, run: str, draws: Draws) -> None:
        self.draws[run] = draws
        self._has_additions = True

    def has_renewed_contacts(self, run: str) -> bool:
        return run in self._senders

    def note_asker(self, kind: str, messages: Any, asker: Asker) -> None:
        self._renewed[_key(kind, messages)].append(asker)

    def nearest(self, kind: str, messages: Any) -> list[Any]:
        """The recorded messages that are most like these, in a list of one or none."""
        asked = _key(kind, messages).split()
        exchanges = self._exchanges | dict(self._marked)
        keys = [key for key, exchange in exchanges.items() if exchange.kind == kind]
        keys.sort(key=lambda key: SequenceMatcher(None, asked, key.split()).quick_ratio())
        return [exchanges[key].messages for key in keys[-1:]]

    def save(self) -> bool:
        """Write the file if anything was recorded. What other runs recorded stays."""
        if not (self._renewed or self._senders or self._has_additions):
            return False
        fresh = [_for_file(self._exchanges[key], askers) for key, askers in self._renewed.items()]
        renewers: defaultdict[str, set[str]] = defaultdict(set)
        for exchange in fresh:
            renewers[_key(exchange.kind, exchange.messages)].update(exchange.runs)
        for key, askers in self._renewed.items():
            renewers[key].update(asker.run for asker in askers)
        stale = renewers.keys() | self._renewed.keys()
        kept = [exchange for key, exchange in self._exchanges.items() if key not in stale]
        for key, exchange in self._marked:
            if runs := [run for run in exchange.runs if run not in renewers.get(key, ())]:
                kept.append(exchange.model_copy(update={"runs": runs}))
        exchanges = sorted(kept + fresh, key=lambda e: (_key(e.kind, e.messages), e.runs))
        contacts = [
            redacted_contact(contact, self._senders[contact.run])
            if contact.run in self._senders
            else contact
            for contact in self.contacts
        ]
        contacts.sort(key=lambda contact: contact.run)
        draws = {run: _StoredDraws.of(self.draws[run]) for run in sorted(self.draws)}
        stored.write(self.path, _File(exchanges=exchanges, http=contacts, draws=draws))
        return True


def redacted_contact(contact: Contact, redactor: Redactor) -> Contact:
    answer = http.redacted(contact.answer, redactor)
    request, body = redactor.redact((contact.request, contact.body))
    return contact.model_copy(update={"request": request, "body": body, "answer": answer})


def restored_reply(exchange: Exchange, messages: Any, repetition: int) -> Any:
    """Its reply, in which each mark of its messages has the value that these messages give it."""
    bound = marks.bind(_key("", exchange.messages), _key("", messages))
    reply = _reply(exchange.replies, repetition)
    with suppress(ValueError):
        return json.loads(marks.fill(json.dumps(reply), dict(bound or ())))
    return reply


def is_redaction_of(exchange: Exchange, messages: Any, redactor: Redactor) -> bool:
    return redactor.learn(messages).fits(_key("", exchange.messages), _key("", messages))


def _for_file(exchange: Exchange, askers: list[Asker]) -> Exchange:
    clean = exchange
    for redactor in dict.fromkeys(asker.redactor for asker in askers):
        redactor.learn(clean.messages)
        replies = [verbatim.redacted(clean.kind, reply, redactor) for reply in clean.replies]
        messages = redactor.redact(clean.messages)
        clean = clean.model_copy(update={"messages": messages, "replies": replies})
    if clean.messages == exchange.messages:
        return clean
    return clean.model_copy(update={"runs": sorted({asker.run for asker in askers})})


def _reply(replies: list[Any], repetition: int) -> Any:
    return replies[min(repetition, len(replies) - 1)] if replies else None


def _key(kind: str, messages: Any) -> str:
    return json.dumps([kind, messages], sort_keys=True)
