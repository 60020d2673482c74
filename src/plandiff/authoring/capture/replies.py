"""This module turns what the model and other services answered in a capture into a recording."""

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
from plandiff.worker.wire import MODEL_PATH, SeenExchange


@dataclass(frozen=True)
class Answer:
    """An Answer is one request to the model, with the reply in the form that a recording keeps."""

    request: Request
    reply: Any

    @property
    def content(self) -> Any:
        """Return what the model said in its reply, or None if that is an error or malformed."""
        return verbatim.content_of(self.request.kind, self.reply)


@dataclass
class Traffic:
    """Traffic holds a capture's requests with their answers, divided by who answered them."""

    # These are the exchanges with the model.
    answers: list[Answer] = field(default_factory=list)
    # These are the HTTP exchanges with other services. They do not name a run yet.
    contacts: list[Contact] = field(default_factory=list)
    todos: list[str] = field(default_factory=list)
    # These name the bodies that are not text, and so could not be searched for secrets.
    unsearched: list[str] = field(default_factory=list)


def is_for_the_model(seen: SeenExchange) -> bool:
    """Check whether a model's client sent this request to one of the model's endpoints."""
    path = urlsplit(seen.request.url).path
    return seen.request.is_from_model_client and bool(MODEL_PATH.search(path))


def split_traffic(contacts: Sequence[SeenExchange], aliases: Mapping[str, str] = {}) -> Traffic:
    """Return the captured requests and answers, divided into the model's and other services'.

    A request that never got an answer becomes a TODO. `aliases` maps texts that depend on this
    machine, such as the project's path, to what stands for them in requests to services.
    """
    traffic = Traffic()
    answered = {_request_key(contact) for contact in contacts if contact.answer}
    for contact in contacts:
        # A failed attempt that was retried is left out, since a run's first attempt will work.
        if not contact.answer and _request_key(contact) in answered:
            continue
        if is_for_the_model(contact):
            _add_model_exchange(traffic, contact)
        else:
            _add_service_exchange(traffic, contact, Encoding(aliases))
    return traffic


def _request_key(seen: SeenExchange) -> tuple[str, str, str]:
    """Return the method, URL and body, which a request shares with its retries."""
    return seen.request.method, seen.request.url, seen.request.body


def _add_model_exchange(traffic: Traffic, seen: SeenExchange) -> None:
    """Add a request to the model and its reply to `traffic`, or a TODO if no reply was seen."""
    if seen.answer is None:
        todo = "no reply to a request was seen; add its text or status to model.replies"
        if todo not in traffic.todos:
            traffic.todos.append(todo)
        return
    body = json.loads(http.decoded_body(seen.request).text or "{}")
    request = protocol.read_request(urlsplit(seen.request.url).path, body)
    reply = verbatim.reply_of(http.recorded_answer(seen.request, seen.answer), body)
    traffic.answers.append(Answer(request, reply))


def _add_service_exchange(traffic: Traffic, seen: SeenExchange, encoding: Encoding) -> None:
    """Add a request to a service and its answer to `traffic`, or a TODO if no answer was seen.

    A request's or an answer's body that is not text is also listed in `traffic.unsearched`.
    """
    line = http.request_line(seen.request, encoding).partition("?")[0]
    if seen.answer is None:
        traffic.todos.append(f"no whole answer to {line} was seen; add one under http")
        return
    contact = contact_of("", seen.request, seen.answer, encoding)
    traffic.contacts.append(contact)
    if '"$type": "bytes"' in json.dumps(contact.body):
        traffic.unsearched.append(f"the body of {line}")
    if contact.answer.is_base64:
        traffic.unsearched.append(f"the answer to {line}")


def model_name(answers: Sequence[Answer]) -> str | None:
    """Return the model named by the first request that is not for embeddings, or None."""
    names = (a.request.settings.get("model") for a in answers if a.request.kind != "embeddings")
    return next(names, None)


def record_answers(answers: Sequence[Answer], recording: Recording, run: str) -> None:
    """Add the model's replies in a run to the case's recording.

    The replies to a new request are shared by all the runs. If the recording already has other
    replies to a request, the new replies are kept for this run alone.
    """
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
        # Embeddings are not kept twice: they are large, and a text gets much the same each time.
        elif shared != replies and not (kind == "embeddings" and _all_succeeded(kind, shared)):
            recording.add_for_run(kind, messages, replies, run)


def _all_succeeded(kind: str, replies: Iterable[Any]) -> bool:
    """Check whether none of the replies is an error or malformed."""
    return all(verbatim.content_of(kind, reply) is not None for reply in replies)


def reply_text(content: Any) -> str:
    """Return the text of the first choice in a model's reply, or "" if there is none."""
    choices = protocol.choices_of(content)
    if not choices:
        return ""
    first = choices[0]
    return str(first.get("text") or first.get("message", {}).get("content") or "")
