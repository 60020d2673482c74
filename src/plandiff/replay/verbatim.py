"""A real model's answer, kept as it came, and what it says.

A recording has such a reply as `{"answer": ..., "asked": ...}`. It is sent again byte for byte to a
request of the same form. A side that asks in another form, say for a stream in place of a whole
reply, gets the same content rendered in that form.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from plandiff.cases.case import Answer
from plandiff.redaction.redactor import Redactor
from plandiff.replay import http, protocol
from plandiff.replay.protocol import Json

_EVENT_DATA = re.compile(r"^data: ?(\{.*)$", re.MULTILINE)
_END_OF_STREAM = "data: [DONE]"
_NO_USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}


def reply_of(answer: Answer, request_body: Json) -> Json:
    # A cookie is a secret, and no client of a model acts on one.
    headers = {name: value for name, value in answer.headers.items() if name != "set-cookie"}
    return {"answer": asdict(replace(answer, headers=headers)), "asked": _form_of(request_body)}


def is_verbatim(reply: Any) -> bool:
    return isinstance(reply, dict) and "answer" in reply


def content_of(kind: str, reply: Any) -> Any:
    """Return a reply in one of the forms of `protocol`, or None if it is an error or malformed."""
    if not is_verbatim(reply):
        return reply
    answer = Answer(**reply["answer"])
    if answer.status >= 300:
        return None
    try:
        text = http.text_of(answer)
        whole = _joined(kind, _events_in(text)) if reply["asked"]["stream"] else json.loads(text)
        return protocol.unwrap(kind, whole)
    except (LookupError, TypeError, ValueError, AttributeError):
        return None


def answer_to(kind: str, reply: Any, request_body: Json) -> Answer | None:
    """Return the answer as it came, unless this request needs it in another form."""
    if not is_verbatim(reply):
        return None
    answer, was, now = Answer(**reply["answer"]), reply["asked"], _form_of(request_body)
    if was == now or content_of(kind, reply) is None:
        return answer
    if was == now | {"usage": was["usage"]}:
        return _with_usage(answer) if now["usage"] else _without_usage(answer)
    return None


def redacted(kind: str, reply: Any, redactor: Redactor) -> Any:
    """Take a reply's secrets out. If its content has one, only that content is kept.

    A stream spreads a secret over many events, where nothing would recognise it.
    """
    content = content_of(kind, reply)
    # An embedding's numbers are many, and none is a secret.
    has_vectors = kind == "embeddings" and content is not None
    if not has_vectors and (clean := redactor.redact(content)) is not content:
        return clean
    if not is_verbatim(reply):
        return reply
    answer = Answer(**reply["answer"])
    if has_vectors:
        answer = replace(answer, headers=redactor.redact(answer.headers))
    else:
        answer = http.redacted(answer, redactor)
    return reply | {"answer": asdict(answer)}


def _form_of(request_body: Json) -> Json:
    """Return the parts of a request that decide the form of its answer."""
    return {
        "stream": bool(request_body.get("stream")),
        "usage": bool((request_body.get("stream_options") or {}).get("include_usage")),
        "n": request_body.get("n") or 1,
        "encoding": request_body.get("encoding_format") or "float",
    }


def _with_usage(answer: Answer) -> Answer:
    """Add the event with the token counts, which comes last in a stream that asks for them."""
    text = http.text_of(answer)
    last = _events_in(text)[-1]
    event = f"data: {json.dumps(last | {'choices': [], 'usage': last.get('usage') or _NO_USAGE})}"
    before, end, after = text.partition(_END_OF_STREAM)
    return replace(answer, body=f"{before}{event}\n\n{end}{after}")


def _without_usage(answer: Answer) -> Answer:
    def unless_usage(line: re.Match[str]) -> str:
        event = json.loads(line[1])
        return "" if event.get("usage") and not event.get("choices") else line[0]

    return replace(answer, body=_EVENT_DATA.sub(unless_usage, http.text_of(answer)))


def _events_in(text: str) -> list[Json]:
    return [json.loads(data) for data in _EVENT_DATA.findall(text)]


def _joined(kind: str, events: Sequence[Json]) -> Any:
    """Return the response that a stream's events add up to."""
    if kind == "responses":
        return events[-1]["response"]
    choices: dict[int, Json] = {}
    for piece in (choice for event in events for choice in event.get("choices") or ()):
        _add(choices.setdefault(piece.get("index", 0), {}), piece)
    whole = [{"message" if k == "delta" else k: v for k, v in c.items()} for c in choices.values()]
    for choice in whole:
        for call in choice.get("message", {}).get("tool_calls", ()):
            del call["index"]
    return {"choices": whole, "usage": events[-1].get("usage")}


def _add(whole: Json, piece: Json) -> None:
    for key, part in piece.items():
        if isinstance(part, dict):
            _add(whole.setdefault(key, {}), part)
        elif key == "tool_calls":
            for call in part or ():
                calls, index = whole.setdefault(key, []), call.get("index", 0)
                if all(other["index"] != index for other in calls):
                    calls.append({"index": index})
                _add(next(other for other in calls if other["index"] == index), call)
        elif part is not None:
            grows = key in ("content", "text", "refusal", "arguments", "name") and key in whole
            whole[key] = whole[key] + part if grows else part
