"""OpenAI's wire format: reading a request, and wrapping a reply as a client expects it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from plandiff.trace import Request
from plandiff.worker.wire import MODEL_PATH

Json = dict[str, Any]

# Each kind of request, with the key that holds what is asked.
ASKED = {"chat/completions": "messages", "completions": "prompt", "embeddings": "input"}

# How the reply travels, which is no part of what the model is asked.
TRANSPORT = ("stream", "stream_options", "encoding_format")


def read_request(path: str, body: Json) -> Request:
    known = MODEL_PATH.search(path)
    if known is None:
        return Request(kind=path, messages=body)
    deployment, kind = known.groups()
    settings = {k: v for k, v in body.items() if k not in (ASKED[kind], *TRANSPORT)}
    if deployment:
        settings["model"] = deployment
    return Request(kind=kind, messages=body.get(ASKED[kind]), settings=settings)


def texts_of(request: Request) -> list[str]:
    """The text of each message, or each text to embed."""
    items = request.messages if isinstance(request.messages, list) else [request.messages]
    contents = [item.get("content") if isinstance(item, dict) else item for item in items]
    return [c if isinstance(c, str) else json.dumps(c, ensure_ascii=False) for c in contents]


def reply_of_text(kind: str, text: str) -> Any:
    return {"role": "assistant", "content": text} if kind == "chat/completions" else text


def unwrap(kind: str, response: Json) -> Any:
    """The part of a real response that is worth keeping."""
    if kind == "embeddings":
        return [item["embedding"] for item in response["data"]]
    choice = response["choices"][0]
    if kind == "completions":
        return choice["text"]
    message = choice["message"]
    calls = {"tool_calls": message["tool_calls"]} if message.get("tool_calls") else {}
    for function in (call["function"] for call in calls.get("tool_calls", ())):
        if not isinstance(function["name"], str) or not isinstance(function["arguments"], str):
            raise TypeError("a tool call's name and arguments are texts")
    return {"role": "assistant", "content": message.get("content"), **calls}


def wrap(request: Request, reply: Any, *, usage: bool) -> Json:
    response = _envelope(request)
    if usage:
        response["usage"] = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    if request.kind == "embeddings":
        data = [{"object": "embedding", "index": i, "embedding": e} for i, e in enumerate(reply)]
        return response | {"object": "list", "data": data}
    key = "message" if request.kind == "chat/completions" else "text"
    choice = {key: reply, "finish_reason": _finish_reason(reply), "logprobs": None}
    count = request.settings.get("n") or 1
    return response | {"choices": [{"index": index, **choice} for index in range(count)]}


def stream(request: Request, reply: Any) -> Iterator[Json]:
    """The reply a word at a time."""
    is_chat = request.kind == "chat/completions"
    envelope = _envelope(request) | ({"object": "chat.completion.chunk"} if is_chat else {})
    text = (reply.get("content") or "") if is_chat else reply
    pieces: list[Json] = [
        {"delta": {"role": "assistant", "content": word}} if is_chat else {"text": word}
        for word in re.findall(r"\s*\S+\s*|\s+", text) or [""]
    ]
    if is_chat and (calls := reply.get("tool_calls")):
        pieces[-1]["delta"]["tool_calls"] = [{"index": i, **c} for i, c in enumerate(calls)]
    pieces[-1]["finish_reason"] = _finish_reason(reply)
    for piece in pieces:
        yield envelope | {"choices": [{"index": 0, "finish_reason": None, **piece}]}


def _envelope(request: Request) -> Json:
    kind = "chat.completion" if request.kind == "chat/completions" else "text_completion"
    return {"id": "plandiff", "object": kind, "created": 0, "model": request.settings.get("model")}


def _finish_reason(reply: Any) -> str:
    return "tool_calls" if isinstance(reply, dict) and reply.get("tool_calls") else "stop"
