"""Load, query and save what a real model and real services answered.

A case's recording is the file NAME.replies.json beside it. Secrets are redacted when the file is
saved, and each is replaced with a mark such as `[redacted:NAME]`.
"""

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
    """An Exchange is one recorded request to the model, with the replies that it got."""

    kind: str
    messages: Any
    # One reply for each time that a run sends the request, in a form of `verbatim` or `protocol`.
    replies: list[Any]
    # The runs that the exchange belongs to, or none if all runs share it. They are named if other
    # runs got other replies, or may send the same request with other secrets.
    runs: list[str] = []


class Contact(BaseModel, extra="forbid"):
    """A Contact is one request that a run sent to an HTTP service, with its answer."""

    run: str
    # The request's line, as `METHOD URL`.
    request: str
    body: Any
    answer: Answer


class _StoredDraws(BaseModel, extra="forbid"):
    """_StoredDraws holds a run's clock readings and random bytes, as `VALUE FUNCTION` lines."""

    zone: str = ""
    clock: list[Annotated[str, Field(pattern=r"^-?\d+ ")]] = []
    random: list[Annotated[str, Field(pattern=r"^([0-9a-f]{2})* ")]] = []

    @classmethod
    def from_wire(cls, draws: Draws) -> "_StoredDraws":
        """Convert the draws that a job carries to their stored form."""
        clock = [f"{value} {site}" for site, value in draws["clock"]]
        random = [f"{value} {site}" for site, value in draws["random"]]
        return cls(zone=draws["zone"], clock=clock, random=random)

    def to_wire(self) -> Draws:
        """Convert the stored draws to the form that a job carries."""
        clock = [line.split(" ", 1) for line in self.clock]
        random = [line.split(" ", 1) for line in self.random]
        return {
            "zone": self.zone,
            "clock": [(site, int(value)) for value, site in clock],
            "random": [(site, value) for value, site in random],
        }


class _File(BaseModel, extra="forbid"):
    """_File is the schema of NAME.replies.json."""

    format: int = 3
    exchanges: list[Exchange] = []
    http: list[Contact] = []
    # Each run's draws, by the run's name.
    draws: dict[str, _StoredDraws] = {}


class RunIdentity(NamedTuple):
    """A `RunIdentity` names the run that sends a request, and holds that run's redactor."""

    run: str
    redactor: Redactor


class Recording:
    """A Recording holds a case's model exchanges, HTTP contacts, clock readings and random bytes.

    An exchange is keyed on a request's kind and messages, and not its settings: the two SDKs send
    different settings, and must get the same reply. Nothing is written until `save`.
    """

    def __init__(self, case: Path) -> None:
        """Load the recording beside the case file at `case`, or start empty if there is none."""
        self.path = stored.path_beside(case, "replies")
        has_file = self.path.exists()
        file = stored.read(self.path, _File) if has_file else _File()
        self.contacts = file.http
        # Whether the model is to be replayed. It is not if the file has only contacts or draws.
        self.replays_model = bool(file.exchanges) or (has_file and not (file.http or file.draws))
        self.draws = {run: draws.to_wire() for run, draws in file.draws.items()}
        self._lock = threading.Lock()
        self._has_additions = False
        # The redactor of each run whose contacts this command has recorded.
        self._contact_redactors: dict[str, Redactor] = {}
        keyed = [(_request_key(entry.kind, entry.messages), entry) for entry in file.exchanges]
        # The exchanges that all runs share, by request key.
        self._shared_exchanges = {key: exchange for key, exchange in keyed if not exchange.runs}
        # The exchanges that belong to certain runs or hold redaction marks, each with its key.
        self._special_exchanges = [
            (key, exchange) for key, exchange in keyed if exchange.runs or marks.START in key
        ]
        # Whether any recorded request to the model had a secret redacted.
        self.has_marks = any(marks.START in key for key, _ in self._special_exchanges)
        # The key of each exchange that this command has recorded, with the runs that asked. These
        # exchanges stay unredacted until they are saved, when their runs' secrets are all known.
        self._renewed: dict[str, list[RunIdentity]] = {}

    def replay(self, kind: str, messages: Any, repetition: int, run: str = "") -> Any:
        """Return the reply for a repetition of a request, counted from 0, or None if unrecorded."""
        return _nth_reply(self.replies_to(kind, messages, run), repetition)

    def replies_to(self, kind: str, messages: Any, run: str = "") -> list[Any]:
        """Return this run's replies to a request, or else the shared ones, or an empty list."""
        key = _request_key(kind, messages)
        for special_key, exchange in self._special_exchanges:
            if special_key == key and run in exchange.runs:
                return exchange.replies
        shared = self._shared_exchanges.get(key)
        return shared.replies if shared else []

    def add_for_run(self, kind: str, messages: Any, replies: list[Any], run: str) -> None:
        """Add replies for one run alone, because they differ from those that earlier runs got."""
        exchange = Exchange(kind=kind, messages=messages, replies=replies, runs=[run])
        self._special_exchanges.append((_request_key(kind, messages), exchange))
        self._has_additions = True

    def redacted_candidates(
        self, kind: str, messages: Any, identity: RunIdentity
    ) -> list[Exchange]:
        """Return the exchanges that may be this request with its secrets redacted.

        The asking run's own exchanges are preferred. Another run's exchange is returned only if all
        the candidates have the same replies. Return an empty list if nothing fits.
        """
        key = _request_key(kind, messages)
        matches = [
            (marked_key, exchange)
            for marked_key, exchange in self._special_exchanges
            if marks.match_marks(marked_key, key) is not None
        ]
        if not matches:
            return []
        redacted_key = _request_key(kind, identity.redactor.copy().redact(messages))

        def likeliest(pairs: list[tuple[str, Exchange]]) -> list[Exchange]:
            """Return the exchanges that equal the redacted request, or else all of them."""
            exact = [exchange for marked_key, exchange in pairs if marked_key == redacted_key]
            return exact or [exchange for _, exchange in pairs]

        of_this_run = [
            (marked_key, exchange)
            for marked_key, exchange in matches
            if identity.run in exchange.runs
        ]
        if of_this_run:
            return likeliest(of_this_run)
        candidates = likeliest(matches)
        # With no telling whose secret this is, any one of several replies may be the wrong one.
        if all(exchange.replies == candidates[0].replies for exchange in candidates):
            return [candidates[0]]
        return []

    def is_renewed(self, kind: str, messages: Any, repetition: int) -> bool:
        """Check whether this command has recorded a reply for this repetition of a request."""
        key = _request_key(kind, messages)
        return key in self._renewed and repetition < len(self._shared_exchanges[key].replies)

    def add(self, kind: str, messages: Any, reply: Any) -> None:
        """Add a shared reply to a request. A command's first reply replaces the saved ones."""
        key = _request_key(kind, messages)
        with self._lock:
            if key not in self._renewed:
                self._shared_exchanges[key] = Exchange(kind=kind, messages=messages, replies=[])
                self._renewed[key] = []
            self._shared_exchanges[key].replies.append(reply)

    def add_contact(self, contact: Contact, redactor: Redactor) -> None:
        """Add an HTTP contact. The first that a command adds for a run replaces the run's old ones.

        The redactor learns the contact's secrets now, and redacts them when the file is saved.
        """
        with self._lock:
            if not self.has_renewed_contacts(contact.run):
                self.contacts = [other for other in self.contacts if other.run != contact.run]
            self._contact_redactors[contact.run] = redactor.learn(
                contact, http.text_of(contact.answer)
            )
            self.contacts.append(contact)

    def add_draws(self, run: str, draws: Draws) -> None:
        """Set the clock readings and random bytes that a run is to be given."""
        self.draws[run] = draws
        self._has_additions = True

    def has_renewed_contacts(self, run: str) -> bool:
        """Check whether this command has recorded any HTTP contact for a run."""
        return run in self._contact_redactors

    def note_requester(self, kind: str, messages: Any, identity: RunIdentity) -> None:
        """Note that a run has sent a newly recorded request, so that `save` redacts its secrets."""
        self._renewed[_request_key(kind, messages)].append(identity)

    def nearest_messages(self, kind: str, messages: Any) -> list[Any]:
        """Return a list of the one recorded request most like `messages`, or an empty list."""
        words = _request_key(kind, messages).split()
        exchanges = self._shared_exchanges | dict(self._special_exchanges)
        keys = [key for key, exchange in exchanges.items() if exchange.kind == kind]
        keys.sort(key=lambda key: SequenceMatcher(None, words, key.split()).quick_ratio())
        return [exchanges[keys[-1]].messages] if keys else []

    def save(self) -> bool:
        """Redact and write the file if anything was recorded, and return whether it was written.

        What was recorded earlier stays, unless this command has recorded it again.
        """
        if not (self._renewed or self._contact_redactors or self._has_additions):
            return False
        exchanges = self._exchanges_to_save()
        contacts = []
        for contact in self.contacts:
            if contact.run in self._contact_redactors:
                contacts.append(redacted_contact(contact, self._contact_redactors[contact.run]))
            else:
                contacts.append(contact)
        contacts.sort(key=lambda contact: contact.run)
        draws = {run: _StoredDraws.from_wire(self.draws[run]) for run in sorted(self.draws)}
        stored.write(self.path, _File(exchanges=exchanges, http=contacts, draws=draws))
        return True

    def _exchanges_to_save(self) -> list[Exchange]:
        """Return the new exchanges, redacted, and the old ones that they do not replace, sorted."""
        fresh = [
            _redact_exchange(self._shared_exchanges[key], identities)
            for key, identities in self._renewed.items()
        ]
        # An old exchange may be filed under a request's key from before or after redaction.
        renewing_runs: defaultdict[str, set[str]] = defaultdict(set)
        for exchange in fresh:
            renewing_runs[_request_key(exchange.kind, exchange.messages)].update(exchange.runs)
        for key, identities in self._renewed.items():
            renewing_runs[key].update(identity.run for identity in identities)
        stale_keys = renewing_runs.keys() | self._renewed.keys()
        kept = [
            exchange for key, exchange in self._shared_exchanges.items() if key not in stale_keys
        ]
        for key, exchange in self._special_exchanges:
            if runs := [run for run in exchange.runs if run not in renewing_runs.get(key, ())]:
                kept.append(exchange.model_copy(update={"runs": runs}))
        return sorted(kept + fresh, key=lambda e: (_request_key(e.kind, e.messages), e.runs))


def redacted_contact(contact: Contact, redactor: Redactor) -> Contact:
    """Return a copy of a contact with the secrets in its request and its answer redacted."""
    answer = http.redact_answer(contact.answer, redactor)
    request, body = redactor.redact((contact.request, contact.body))
    return contact.model_copy(update={"request": request, "body": body, "answer": answer})


def restored_reply(exchange: Exchange, messages: Any, repetition: int) -> Any:
    """Return a redacted exchange's reply, with each mark filled in from the live `messages`.

    If the filled-in reply would not be valid JSON, return the reply with its marks.
    """
    values_by_mark = marks.match_marks(
        _request_key("", exchange.messages), _request_key("", messages)
    )
    reply = _nth_reply(exchange.replies, repetition)
    with suppress(ValueError):
        return json.loads(marks.fill(json.dumps(reply), dict(values_by_mark or ())))
    return reply


def is_redaction_of(exchange: Exchange, messages: Any, redactor: Redactor) -> bool:
    """Check whether an exchange's messages are `messages` with only real secrets redacted."""
    return redactor.learn(messages).matches_marked(
        _request_key("", exchange.messages), _request_key("", messages)
    )


def _redact_exchange(exchange: Exchange, identities: list[RunIdentity]) -> Exchange:
    """Return an exchange without the secrets of any run that asked.

    If that changes its messages, the exchange is tied to those runs, since another run may send the
    same request with other secrets.
    """
    redacted = exchange
    for redactor in dict.fromkeys(identity.redactor for identity in identities):
        redactor.learn(redacted.messages)
        replies = [
            verbatim.redact_reply(redacted.kind, reply, redactor) for reply in redacted.replies
        ]
        messages = redactor.redact(redacted.messages)
        redacted = redacted.model_copy(update={"messages": messages, "replies": replies})
    if redacted.messages == exchange.messages:
        return redacted
    return redacted.model_copy(update={"runs": sorted({identity.run for identity in identities})})


def _nth_reply(replies: list[Any], repetition: int) -> Any:
    """Return the reply for a repetition, repeating the last one, or None if there are none."""
    return replies[min(repetition, len(replies) - 1)] if replies else None


def _request_key(kind: str, messages: Any) -> str:
    """Return the text by which a request is looked up: its kind and messages as sorted JSON."""
    return json.dumps([kind, messages], sort_keys=True)
