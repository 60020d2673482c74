"""What the model and the services answered in a run, in the form that a recording keeps."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from plandiff.replay import http, protocol, verbatim
from plandiff.replay.network import contact_of
from plandiff.replay.recordings import Contact, Recording
from plandiff.trace import Request
from plandiff.worker.tracing.values import Encoding
from plandiff.worker.wire import MODEL_PATH, SeenContact


@dataclass(frozen=True)
class Answer:
    request: Request
    reply: Any

    @property
    def content(self) -> Any:
        return verbatim.content_of(self.request.kind, self.reply)


@dataclass
class Traffic:
    """A run's requests with their answers. The contacts are not yet of any run."""

    answers: list[Answer] = field(default_factory=list)
    contacts: list[Contact] = field(default_factory=list)
    todos: list[str] = field(default_factory=list)
    # The bodies that are not text, and so could not be searched for secrets.
    unsearched: list[str] = field(default_factory=list)


def is_for_the_model(seen: SeenContact) -> bool:
    path = urlsplit(seen.request.url).path
    return seen.request.is_from_model_client and bool(MODEL_PATH.search(path))


def traffic_of(seen: Sequence[SeenContact], aliases: Mapping[str, str] = {}) -> Traffic:
    traffic = Traffic()
    answered = {_sameness(contact) for contact in seen if contact.answer}
    for contact in seen:
        # A client tries again when a connection fails. A run's will work the first time.
        if not contact.answer and _sameness(contact) in answered:
            continue
        if is_for_the_model(contact):
            _add_exchange(traffic, contact)
        else:
            _add_contact(traffic, contact, Encoding(aliases))
    return traffic


def _sameness(seen: SeenContact) -> tuple[str, str, str]:
    return seen.request.method, seen.request.url, seen.request.body


def _add_exchange(traffic: Traffic, seen: SeenContact) -> None:
    if seen.answer is None:
        todo = "no reply to a request was seen; add its text or status to model.replies"
        traffic.todos += [] if todo in traffic.todos else [todo]
        return
    body = json.loads(http.decoded_body(seen.request).text or "{}")
    request = protocol.read_request(urlsplit(seen.request.url).path, body)
    reply = verbatim.reply_of(http.kept(seen.request, seen.answer), body)
    traffic.answers.append(Answer(request, reply))


def _add_contact(traffic: Traffic, seen: SeenContact, values: Encoding) -> None:
    line = http.request_line(seen.request, values).partition("?")[0]
    if seen.answer is None:
        traffic.todos.append(f"no whole answer to {line} was seen; add one under http")
        return
    traffic.contacts.append(contact := contact_of("", seen.request, seen.answer, values))
    if '"$type": "bytes"' in json.dumps(contact.body):
        traffic.unsearched.append(f"the body of {line}")
    if contact.answer.is_base64:
        traffic.unsearched.append(f"the answer to {line}")


def model_name(answers: Sequence[Answer]) -> str | None:
    names = (a.request.settings.get("model") for a in answers if a.request.kind != "embeddings")
    return next(names, None)


def record(answers: Sequence[Answer], recording: Recording, run: str) -> None:
    """Add a run's replies. They are kept for that run alone where an earlier one got others."""
    by_request: dict[str, list[Answer]] = {}
    for answer in answers:
        key = json.dumps([answer.request.kind, answer.request.messages], sort_keys=True)
        by_request.setdefault(key, []).append(answer)
    for group in by_request.values():
        kind, messages = group[0].request.kind, group[0].request.messages
        replies = [answer.reply for answer in group]
        shared = recording.replies_to(kind, messages)
        if not shared:
            for reply in replies:
                recording.add(kind, messages, reply)
        # An embedding is large, and the same text has much the same one each time.
        elif shared != replies and not (kind == "embeddings" and _all_succeeded(kind, shared)):
            recording.add_for_run(kind, messages, replies, run)


def _all_succeeded(kind: str, replies: Iterable[Any]) -> bool:
    return all(verbatim.content_of(kind, reply) is not None for reply in replies)


def text_of(content: Any) -> str:
    first = (protocol.choices_of(content) or [{}])[0]
    return str(first.get("text") or first.get("message", {}).get("content") or "")
