"""OpenAI's wire format: reading a request, and the forms in which a reply is kept.

A reply is a list of embeddings, a text for `completions`, or an assistant's message. One that a
real model gave is whole instead: it has `choices`, or for `responses` an `output`.
"""

import base64
import json
from array import array
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from plandiff.trace import Request
from plandiff.worker.wire import MODEL_PATH

Json = dict[str, Any]

# Each kind of request, with the key that holds what is asked.
ASKED = {
    "chat/completions": "messages",
    "completions": "prompt",
    "embeddings": "input",
    "responses": "input",
}
_KEPT_OF_A_RESPONSE = ("id", "output", "status", "incomplete_details", "usage")


def read_request(path: str, body: Json) -> Request:
    address = urlsplit(path)
    if (known := MODEL_PATH.search(address.path)) is None:
        return Request(kind=address.path, messages=body)
    deployment, kind = known.groups()
    # The client library picks the encoding by itself.
    settings = {k: v for k, v in body.items() if k not in (ASKED[kind], "encoding_format")}
    settings |= {k: v for k, v in parse_qsl(address.query) if k == "api-version"}
    if deployment:
        settings["model"] = deployment
    return Request(kind=kind, messages=body.get(ASKED[kind]), settings=settings)


def trim(request: Request) -> None:
    """As the modern SDK does to a prompt, which is a chat of one message."""
    match request.messages:
        case [{"content": str(text)} as message]:
            request.messages = [{**message, "content": text.strip()}]


def texts_of(request: Request) -> list[str]:
    """The text of each message, or each text to embed."""
    items = request.messages
    is_one = not isinstance(items, list) or (items and isinstance(items[0], int))
    return [_text(item) for item in ([items] if is_one else items)]


def _text(item: Any) -> str:
    if isinstance(item, dict):
        return _text(
            next((item[key] for key in ("content", "text", "output") if key in item), None)
        )
    if isinstance(item, list) and all(isinstance(part, dict) for part in item):
        return "\n".join(_text(part) if "text" in part else json.dumps(part) for part in item)
    return item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)


def reply_of_text(kind: str, text: str) -> Any:
    return text if kind == "completions" else {"role": "assistant", "content": text}


def reply_of_calls(request: Request, text: str | None, calls: list[tuple[str, Any]]) -> Json:
    functions = [
        {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}
        for name, given in calls
    ]
    if "functions" in request.settings:
        return {"role": "assistant", "content": text, "function_call": functions[0]}
    # The same on both sides, and new in each round.
    ids = (f"call-{len(texts_of(request))}-{n}" for n in range(1, len(calls) + 1))
    made = [
        {"id": id, "type": "function", "function": f} for id, f in zip(ids, functions, strict=True)
    ]
    return {"role": "assistant", "content": text, "tool_calls": made}


def is_whole(reply: Any) -> bool:
    return isinstance(reply, dict) and ("choices" in reply or "output" in reply)


def choices_of(reply: Any, count: int = 1) -> list[Json]:
    if is_whole(reply):
        return list(reply.get("choices", ()))
    if isinstance(reply, str):
        return [{"text": reply, "finish_reason": "stop"}] * count
    reason = next((key for key in ("tool_calls", "function_call") if reply.get(key)), "stop")
    return [{"message": reply, "finish_reason": reason}] * count


def calls_a_tool(reply: Any) -> bool:
    if not isinstance(reply, dict):
        return False
    messages = [choice.get("message", {}) for choice in choices_of(reply)]
    is_called = any(m.get("tool_calls") or m.get("function_call") for m in messages)
    return is_called or any(item["type"].endswith("_call") for item in reply.get("output", ()))


def unwrap(kind: str, response: Json) -> Any:
    """All of a real response but what changes with every request. Raises if it is malformed."""
    if kind == "embeddings":
        return [_floats(item["embedding"]) for item in response["data"]]
    if kind == "responses":
        return {"output": response["output"]} | _given(response, *_KEPT_OF_A_RESPONSE)
    choices = [_choice(kind, choice) for choice in response["choices"]]
    return {"choices": [choices[0], *choices[1:]]} | _given(response, "usage")


def _choice(kind: str, choice: Json) -> Json:
    rest = {key: item for key, item in choice.items() if item is not None and key != "index"}
    if kind == "completions":
        return {"finish_reason": "stop", **rest, "text": choice["text"]}
    message: Json = {"role": "assistant", "content": None} | _given(
        choice["message"], *choice["message"]
    )
    for function in (
        call["function"] for call in message.get("tool_calls", ()) if "function" in call
    ):
        if not isinstance(function["name"], str) or not isinstance(function["arguments"], str):
            raise TypeError("a tool call's name and arguments are texts")
    return choices_of(message)[0] | rest | {"message": message}


def _given(entries: Json, *keys: str) -> Json:
    return {key: entries[key] for key in keys if entries.get(key) not in (None, [])}


def _floats(embedding: Any) -> list[float]:
    return list(
        array("f", base64.b64decode(embedding)) if isinstance(embedding, str) else embedding
    )
