"""A reply as a client expects it: whole, or as a stream."""

import base64
import re
from array import array
from collections.abc import Iterator
from typing import Any

from plandiff.replay.protocol import Json, choices_of, is_whole
from plandiff.trace import Request

_USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
_RESPONSE_USAGE = {
    "input_tokens": 1,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 1,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 2,
}


def wrap(request: Request, reply: Any, *, usage: bool = True, encoding: str = "float") -> Json:
    if request.kind == "responses":
        return _response(request, reply)
    counts = {"usage": _usage(reply)} if usage else {}
    if request.kind == "embeddings":
        vectors = [_base64(vector) if encoding == "base64" else vector for vector in reply]
        data = [{"object": "embedding", "index": i, "embedding": e} for i, e in enumerate(vectors)]
        return {"object": "list", "data": data, "model": request.settings.get("model"), **counts}
    choices = [{"index": i, "logprobs": None, **c} for i, c in enumerate(_choices(request, reply))]
    return _envelope(request) | {"choices": choices} | counts


def stream(request: Request, reply: Any) -> Iterator[Json]:
    """A word at a time."""
    if request.kind == "responses":
        events = enumerate(_response_events(_response(request, reply)))
        yield from (
            {"type": f"response.{kind}", "sequence_number": n, **e} for n, (kind, e) in events
        )
        return
    counts_usage = (request.settings.get("stream_options") or {}).get("include_usage")
    envelope: Json = _envelope(request) | ({"usage": None} if counts_usage else {})
    if request.kind == "chat/completions":
        envelope["object"] += ".chunk"
    for index, choice in enumerate(_choices(request, reply)):
        pieces = _pieces(choice)
        pieces[-1] |= {key: choice[key] for key in choice.keys() - {"message", "text"}}
        yield from (
            envelope | {"choices": [{"index": index, "finish_reason": None, **p}]} for p in pieces
        )
    if counts_usage:
        yield envelope | {"choices": [], "usage": _usage(reply)}


def _choices(request: Request, reply: Any) -> list[Json]:
    count = request.settings.get("n") or 1
    # A recording is kept by its messages alone, so it may have been made with another `n`.
    return (choices_of(reply, count) * count)[:count]


def _usage(reply: Any) -> Json:
    return reply.get("usage", _USAGE) if is_whole(reply) else _USAGE


def _pieces(choice: Json) -> list[Json]:
    if "text" in choice:
        return [{"text": word} for word in _words(choice["text"])]
    message = dict(choice["message"])
    if calls := message.get("tool_calls"):
        message["tool_calls"] = [{"index": i, **call} for i, call in enumerate(calls)]
    *words, last = (
        _words(message["content"]) if message.get("content") else [message.get("content")]
    )
    deltas = [{"role": "assistant", "content": word} for word in words]
    return [{"delta": delta} for delta in (*deltas, message | {"content": last})]


def _words(text: str) -> list[str]:
    return re.findall(r"\s*\S+\s*|\s+", text) or [""]


def _base64(vector: list[float]) -> str:
    return base64.b64encode(array("f", vector)).decode()


def _envelope(request: Request) -> Json:
    kind = "chat.completion" if request.kind == "chat/completions" else "text_completion"
    return {"id": "plandiff", "object": kind, "created": 0, "model": request.settings.get("model")}


def _response(request: Request, reply: Json) -> Json:
    echoed = {"model": "", "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    return {
        "id": "resp_plandiff",
        "object": "response",
        "created_at": 0,
        "status": "completed",
        **{key: request.settings.get(key, usual) for key, usual in echoed.items()},
        **{"usage": _RESPONSE_USAGE} | (reply if is_whole(reply) else {"output": _output(reply)}),
    }


def _output(message: Json) -> list[Json]:
    text = {"type": "output_text", "text": message["content"], "annotations": []}
    said = [{"type": "message", "id": "msg_plandiff", "role": "assistant", "content": [text]}]
    calls = [
        {
            "type": "function_call",
            "id": f"fc_{call['id']}",
            "call_id": call["id"],
            **call["function"],
        }
        for call in message.get("tool_calls", ())
    ]
    return [item | {"status": "completed"} for item in said * (text["text"] is not None) + calls]


def _response_events(response: Json) -> Iterator[tuple[str, Json]]:
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None}
    yield from ((kind, {"response": begun}) for kind in ("created", "in_progress"))
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item.get("id")}
        blank = {key: type(item[key])() for key in item.keys() & {"content", "arguments"}}
        yield "output_item.added", {"output_index": index, "item": item | blank}
        for number, part in enumerate(item["content"] if item["type"] == "message" else ()):
            yield from _part_events(part, place | {"content_index": number})
        if item["type"] == "function_call":
            yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
            done = {"name": item["name"], "arguments": item["arguments"]}
            yield "function_call_arguments.done", place | done
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def _part_events(part: Json, place: Json) -> Iterator[tuple[str, Json]]:
    kind, key = part["type"], "text" if "text" in part else "refusal"
    yield "content_part.added", place | {"part": part | {key: ""}}
    yield from ((f"{kind}.delta", place | {"delta": w, "logprobs": []}) for w in _words(part[key]))
    yield f"{kind}.done", place | {key: part[key], "logprobs": []}
    yield "content_part.done", place | {"part": part}
