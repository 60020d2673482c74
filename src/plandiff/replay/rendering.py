"""Render a reply in the form that an OpenAI client expects: one response, or a stream of events."""

import base64
import re
from array import array
from collections.abc import Iterator
from typing import Any

from plandiff.replay.protocol import Json, choices_of, is_full_response
from plandiff.trace import Request

_DEFAULT_USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
RESPONSES_API_USAGE = {
    "input_tokens": 1,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 1,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 2,
}


def render_response(
    request: Request, reply: Any, *, usage: bool = True, encoding: str = "float"
) -> Json:
    """Return the JSON body of the non-streaming response that gives `reply` to `request`.

    `usage` says whether to include token counts, which the Responses API always has. `encoding` is
    the format of embeddings: "float" or "base64".
    """
    if request.kind == "responses":
        return _responses_api_body(request, reply)
    counts = {"usage": _usage(reply)} if usage else {}
    if request.kind == "embeddings":
        vectors = [_encode_vector(vector) if encoding == "base64" else vector for vector in reply]
        data = [
            {"object": "embedding", "index": i, "embedding": vector}
            for i, vector in enumerate(vectors)
        ]
        return {"object": "list", "data": data, "model": request.settings.get("model"), **counts}
    choices = [
        {"index": i, "logprobs": None, **choice}
        for i, choice in enumerate(_choices(request, reply))
    ]
    return _envelope(request) | {"choices": choices} | counts


def render_stream(request: Request, reply: Any) -> Iterator[Json]:
    """Yield the JSON events that stream a reply one word at a time.

    These are completion chunks, with the token counts last if the request asks for them, or else
    the Responses API's events. The caller adds the server-sent event framing and `[DONE]`.
    """
    if request.kind == "responses":
        events = _responses_api_events(_responses_api_body(request, reply))
        for number, (kind, fields) in enumerate(events):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}
        return
    includes_usage = (request.settings.get("stream_options") or {}).get("include_usage")
    envelope = _envelope(request)
    if includes_usage:
        envelope["usage"] = None
    if request.kind == "chat/completions":
        envelope["object"] += ".chunk"
    for index, choice in enumerate(_choices(request, reply)):
        pieces = _split_choice(choice)
        # The last piece carries the choice's other fields, such as its finish reason.
        pieces[-1] |= {key: choice[key] for key in choice.keys() - {"message", "text"}}
        for piece in pieces:
            yield envelope | {"choices": [{"index": index, "finish_reason": None, **piece}]}
    if includes_usage:
        yield envelope | {"choices": [], "usage": _usage(reply)}


def _choices(request: Request, reply: Any) -> list[Json]:
    """Return as many choices as the request's `n` asks for, repeating the reply's if need be."""
    count = request.settings.get("n") or 1
    # A recording is keyed on its messages alone, so it may have been made with another `n`.
    return (choices_of(reply, count) * count)[:count]


def _usage(reply: Any) -> Json:
    """Return a real reply's token counts, or else the default counts."""
    return reply.get("usage", _DEFAULT_USAGE) if is_full_response(reply) else _DEFAULT_USAGE


def _split_choice(choice: Json) -> list[Json]:
    """Split a choice into the pieces of a stream, one per word. Tool calls go in the last piece."""
    if "text" in choice:
        return [{"text": word} for word in _split_words(choice["text"])]
    message = dict(choice["message"])
    if calls := message.get("tool_calls"):
        message["tool_calls"] = [{"index": i, **call} for i, call in enumerate(calls)]
    content = message.get("content")
    *words, last = _split_words(content) if content else [content]
    deltas = [{"role": "assistant", "content": word} for word in words]
    return [{"delta": delta} for delta in (*deltas, message | {"content": last})]


def _split_words(text: str) -> list[str]:
    """Split a text into words that keep their whitespace. An empty text gives one empty word."""
    return re.findall(r"\s*\S+\s*|\s+", text) or [""]


def _encode_vector(vector: list[float]) -> str:
    """Encode an embedding as base64 of 32-bit floats."""
    return base64.b64encode(array("f", vector)).decode()


def _envelope(request: Request) -> Json:
    """Return the fields that surround the choices of a completion or a chat completion."""
    kind = "chat.completion" if request.kind == "chat/completions" else "text_completion"
    return {"id": "plandiff", "object": kind, "created": 0, "model": request.settings.get("model")}


def _responses_api_body(request: Request, reply: Json) -> Json:
    """Return the Responses API's response object for a reply, echoing the request's settings."""
    defaults = {"model": "", "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    content = reply if is_full_response(reply) else {"output": output_items(reply)}
    return {
        "id": "resp_plandiff",
        "object": "response",
        "created_at": 0,
        "status": "completed",
        **{key: request.settings.get(key, default) for key, default in defaults.items()},
        "usage": RESPONSES_API_USAGE,
        **content,
    }


def output_items(message: Json) -> list[Json]:
    """Convert an assistant's message to the Responses API's output: its text, then its calls."""
    items: list[Json] = []
    if message["content"] is not None:
        text = {"type": "output_text", "text": message["content"], "annotations": []}
        items.append(
            {"type": "message", "id": "msg_plandiff", "role": "assistant", "content": [text]}
        )
    items += [
        {
            "type": "function_call",
            "id": f"fc_{call['id']}",
            "call_id": call["id"],
            **call["function"],
        }
        for call in message.get("tool_calls", ())
    ]
    return [item | {"status": "completed"} for item in items]


def _responses_api_events(response: Json) -> Iterator[tuple[str, Json]]:
    """Yield the type and the fields of each event that streams a Responses API response."""
    in_progress: Json = response | {"status": "in_progress", "output": [], "usage": None}
    yield from ((kind, {"response": in_progress}) for kind in ("created", "in_progress"))
    for index, item in enumerate(response["output"]):
        position = {"output_index": index, "item_id": item.get("id")}
        emptied_fields = {key: type(item[key])() for key in item.keys() & {"content", "arguments"}}
        yield "output_item.added", {"output_index": index, "item": item | emptied_fields}
        if item["type"] == "message":
            for number, part in enumerate(item["content"]):
                yield from _part_events(part, position | {"content_index": number})
        if item["type"] == "function_call":
            yield "function_call_arguments.delta", position | {"delta": item["arguments"]}
            done = {"name": item["name"], "arguments": item["arguments"]}
            yield "function_call_arguments.done", position | done
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def _part_events(part: Json, position: Json) -> Iterator[tuple[str, Json]]:
    """Yield the type and the fields of each event that streams one text or refusal of a message."""
    kind = part["type"]
    key = "text" if "text" in part else "refusal"
    yield "content_part.added", position | {"part": part | {key: ""}}
    for word in _split_words(part[key]):
        yield f"{kind}.delta", position | {"delta": word, "logprobs": []}
    yield f"{kind}.done", position | {key: part[key], "logprobs": []}
    yield "content_part.done", position | {"part": part}
