"""What the model and the services answered in a run, in the form that a recording keeps."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from plandiff.replay import http, protocol
from plandiff.replay.network import contact_of
from plandiff.replay.recordings import Contact, Recording
from plandiff.trace import Request
from plandiff.worker.tracing.values import Encoding
from plandiff.worker.wire import SeenContact, SeenExchange


@dataclass(frozen=True)
class Answer:
    request: Request
    reply: Any


def answers_of(exchanges: Sequence[SeenExchange], todos: list[str]) -> list[Answer]:
    answers = []
    for exchange in exchanges:
        request = protocol.read_request(exchange.path, exchange.body)
        if request.kind not in protocol.ASKED:
            todos.append(f"a step called {request.kind}, which cannot be replayed; add it to stubs")
        elif (reply := _reply(request.kind, exchange)) is None:
            todos.append("no reply to a request was seen; add its text or status to model.replies")
        else:
            answers.append(Answer(request, reply))
    return answers


def contacts_of(
    seen: Sequence[SeenContact], todos: list[str], aliases: Mapping[str, str] = {}
) -> list[Contact]:
    """As yet of no run."""
    contacts = []
    for contact in seen:
        if contact.answer:
            contacts.append(contact_of("", contact.request, contact.answer, Encoding(aliases)))
        else:
            line = http.request_line(contact.request, Encoding({})).partition("?")[0]
            todos.append(f"no whole answer to {line} was seen; add one under http")
    return contacts


def model_name(answers: Sequence[Answer]) -> str | None:
    names = (a.request.settings.get("model") for a in answers if a.request.kind != "embeddings")
    return next(names, None)


def record(answers: Sequence[Answer], recording: Recording, todos: list[str]) -> list[Any]:
    """Add a run's replies. Where earlier runs got others, return a script of this run's own."""
    script = []
    asked = [(answer.request.kind, answer.request.messages) for answer in answers]
    for index, (kind, messages) in enumerate(asked):
        if asked.index((kind, messages)) < index:
            continue
        replies = [a.reply for a, key in zip(answers, asked, strict=True) if key == asked[index]]
        recorded = [recording.replay(kind, messages, n) for n in range(len(replies))]
        if recorded[0] is None:
            for reply in replies:
                recording.add(kind, messages, reply)
        elif recorded != replies and kind != "embeddings":
            whole = re.escape("\n".join(protocol.texts_of(answers[index].request)))
            for reply in replies:
                script.append({"match": rf"\A{whole}\Z", "reply": text_of(reply), "times": 1})
                if len(protocol.choices_of(reply)) != 1 or protocol.calls_a_tool(reply):
                    todos.append("another run got more than other text; give this run its own case")
    return script


def text_of(reply: Any) -> str:
    first = (protocol.choices_of(reply) or [{}])[0]
    return str(first.get("text") or first.get("message", {}).get("content") or "")


def _reply(kind: str, exchange: SeenExchange) -> Any:
    try:
        response = _joined(kind, exchange.chunks) if exchange.chunks else exchange.response
        return response and protocol.unwrap(kind, response)
    except (LookupError, TypeError):
        return None


def _joined(kind: str, chunks: Sequence[dict[str, Any]]) -> Any:
    """The response that a stream adds up to."""
    if kind == "responses":
        return chunks[-1]["response"]
    choices: dict[int, dict[str, Any]] = {}
    for piece in (choice for chunk in chunks for choice in chunk.get("choices") or ()):
        _add(choices.setdefault(piece.get("index", 0), {}), piece)
    whole = [{"message" if k == "delta" else k: v for k, v in c.items()} for c in choices.values()]
    for call in (
        call for choice in whole for call in choice.get("message", {}).get("tool_calls", ())
    ):
        del call["index"]
    return {"choices": whole, "usage": chunks[-1].get("usage")}


def _add(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    for key, part in piece.items():
        if isinstance(part, dict):
            _add(whole.setdefault(key, {}), part)
        elif key == "tool_calls":
            for call in part or ():
                calls, index = whole.setdefault(key, []), call.get("index", 0)
                calls += [{"index": index}] * all(other["index"] != index for other in calls)
                _add(next(other for other in calls if other["index"] == index), call)
        elif part is not None:
            grows = key in ("content", "text", "refusal", "arguments", "name") and key in whole
            whole[key] = whole[key] + part if grows else part
