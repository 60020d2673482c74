"""The model's part in a run: its name, and its replies in the form that a recording keeps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from plandiff.replay import protocol
from plandiff.replay.recordings import Recording
from plandiff.trace import Request
from plandiff.worker.wire import SeenExchange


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
                text = reply if isinstance(reply, str) else reply["content"] or ""
                script.append({"match": rf"\A{whole}\Z", "reply": text, "times": 1})
                if reply != protocol.reply_of_text(kind, text):
                    todos.append("another run got other tool calls; give this run its own case")
    return script


def _reply(kind: str, exchange: SeenExchange) -> Any:
    if exchange.chunks:
        return _join(kind, exchange.chunks)
    try:
        return exchange.response and protocol.unwrap(kind, exchange.response)
    except (LookupError, TypeError):
        return None


def _join(kind: str, chunks: Sequence[dict[str, Any]]) -> Any:
    choices = [c for chunk in chunks for c in chunk.get("choices") or () if not c.get("index")]
    if kind == "completions":
        return "".join(choice.get("text") or "" for choice in choices)
    deltas = [choice.get("delta") or {} for choice in choices]
    calls: dict[int, dict[str, Any]] = {}
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or ()):
        empty = {"id": piece.get("id"), "type": "function", "function": {}}
        function = calls.setdefault(piece.get("index", 0), empty)["function"]
        for key, text in (piece.get("function") or {}).items():
            function[key] = function.get(key, "") + (text or "")
    reply = protocol.reply_of_text(kind, "".join(delta.get("content") or "" for delta in deltas))
    return reply | ({"tool_calls": list(calls.values())} if calls else {})
