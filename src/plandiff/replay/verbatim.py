"""Keep a real model's answer exactly as it came, and read its content back.

A recording has such a verbatim reply as `{"answer": ..., "asked": ...}`. It is sent again byte for
byte to a request of the same form. A side that asks in another form, say for a stream in place of a
single response, gets the same content rendered in that form.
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
_DEFAULT_USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}


def reply_of(answer: Answer, request_body: Json) -> Json:
    """Return the verbatim reply for an answer: the answer, less cookies, and the form asked for."""
    # A cookie is a secret, and no client of a model acts on one.
    headers = {name: value for name, value in answer.headers.items() if name != "set-cookie"}
    return {
        "answer": asdict(replace(answer, headers=headers)),
        "asked": _requested_form(request_body),
    }


def is_verbatim(reply: Any) -> bool:
    """Check whether a reply is a verbatim answer, and not one of the forms of `protocol`."""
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
        response = (
            _join_events(kind, _parse_events(text))
            if reply["asked"]["stream"]
            else json.loads(text)
        )
        return protocol.unwrap(kind, response)
    except (LookupError, TypeError, ValueError, AttributeError):
        return None


def answer_for_request(kind: str, reply: Any, request_body: Json) -> Answer | None:
    """Return a verbatim reply's answer for a request, or None if the reply must be rendered.

    An error is returned whatever form is requested. If the request differs only in asking for
    token counts, the stream's event for them is added or removed.
    """
    if not is_verbatim(reply):
        return None
    answer = Answer(**reply["answer"])
    recorded_form, requested_form = reply["asked"], _requested_form(request_body)
    if recorded_form == requested_form or content_of(kind, reply) is None:
        return answer
    if recorded_form == requested_form | {"usage": recorded_form["usage"]}:
        return _with_usage(answer) if requested_form["usage"] else _without_usage(answer)
    return None


def redact_reply(kind: str, reply: Any, redactor: Redactor) -> Any:
    """Return a reply with its secrets redacted.

    If the content holds a secret, only the redacted content is kept, and not the verbatim answer. A
    stream spreads a secret over many events, where nothing would recognise it.
    """
    content = content_of(kind, reply)
    # An embedding's numbers are many, and none is a secret.
    has_vectors = kind == "embeddings" and content is not None
    if not has_vectors and (redacted_content := redactor.redact(content)) is not content:
        return redacted_content
    if not is_verbatim(reply):
        return reply
    answer = Answer(**reply["answer"])
    if has_vectors:
        answer = replace(answer, headers=redactor.redact(answer.headers))
    else:
        answer = http.redact_answer(answer, redactor)
    return reply | {"answer": asdict(answer)}


def _requested_form(request_body: Json) -> Json:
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
    last_event = _parse_events(text)[-1]
    usage_event: Json = last_event | {
        "choices": [],
        "usage": last_event.get("usage") or _DEFAULT_USAGE,
    }
    event = f"data: {json.dumps(usage_event)}"
    before, end, after = text.partition(_END_OF_STREAM)
    return replace(answer, body=f"{before}{event}\n\n{end}{after}")


def _without_usage(answer: Answer) -> Answer:
    """Remove the event that holds only token counts from a streamed answer."""

    def drop_if_usage(match: re.Match[str]) -> str:
        event = json.loads(match[1])
        return "" if event.get("usage") and not event.get("choices") else match[0]

    return replace(answer, body=_EVENT_DATA.sub(drop_if_usage, http.text_of(answer)))


def _parse_events(text: str) -> list[Json]:
    """Return the JSON object of each `data:` line in a stream."""
    return [json.loads(data) for data in _EVENT_DATA.findall(text)]


def _join_events(kind: str, events: Sequence[Json]) -> Any:
    """Return the response that a stream's events add up to."""
    if kind == "responses":
        return events[-1]["response"]
    merged_by_index: dict[int, Json] = {}
    for event in events:
        for piece in event.get("choices") or ():
            _merge_delta(merged_by_index.setdefault(piece.get("index", 0), {}), piece)
    choices = []
    for merged in merged_by_index.values():
        choice = {("message" if key == "delta" else key): value for key, value in merged.items()}
        for call in choice.get("message", {}).get("tool_calls", ()):
            del call["index"]
        choices.append(choice)
    return {"choices": choices, "usage": events[-1].get("usage")}


def _merge_delta(merged: Json, piece: Json) -> None:
    """Merge one piece of a stream into `merged`, in place.

    Texts are appended, tool calls are merged by their index, and any other value replaces the
    earlier one.
    """
    for key, value in piece.items():
        if isinstance(value, dict):
            _merge_delta(merged.setdefault(key, {}), value)
        elif key == "tool_calls":
            for call in value or ():
                calls, index = merged.setdefault(key, []), call.get("index", 0)
                if all(other["index"] != index for other in calls):
                    calls.append({"index": index})
                _merge_delta(next(other for other in calls if other["index"] == index), call)
        elif value is not None:
            is_continued = (
                key in ("content", "text", "refusal", "arguments", "name") and key in merged
            )
            merged[key] = merged[key] + value if is_continued else value
