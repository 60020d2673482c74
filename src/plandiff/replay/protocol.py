"""Read requests in OpenAI's wire format, and build and inspect the replies to them.

A reply is kept in one of these forms: a list of embeddings, a text for `completions`, or an
assistant's message. A reply from a real model is instead a full response, which has `choices`, or
for the Responses API an `output`.
"""

import base64
import json
from array import array
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from plandiff.trace import Request
from plandiff.worker.wire import MODEL_PATH

Json = dict[str, Any]

# Each kind of request, with the key of its body that holds the prompt or the input.
PROMPT_KEYS = {
    "chat/completions": "messages",
    "completions": "prompt",
    "embeddings": "input",
    "responses": "input",
}
_KEPT_RESPONSE_KEYS = ("id", "output", "status", "incomplete_details", "usage")


def read_request(path: str, body: Json) -> Request:
    """Split a request's body into its messages and its settings, with its kind from the path.

    Azure's deployment and `api-version` become settings. For an unknown path, the kind is the path
    itself and the messages are the whole body.
    """
    address = urlsplit(path)
    if (endpoint := MODEL_PATH.search(address.path)) is None:
        return Request(kind=address.path, messages=body)
    deployment, kind = endpoint.groups()
    # The client library picks the encoding by itself.
    settings = {
        key: value
        for key, value in body.items()
        if key not in (PROMPT_KEYS[kind], "encoding_format")
    }
    settings |= {key: value for key, value in parse_qsl(address.query) if key == "api-version"}
    if deployment:
        settings["model"] = deployment
    return Request(kind=kind, messages=body.get(PROMPT_KEYS[kind]), settings=settings)


def trim(request: Request) -> None:
    """Strip whitespace from a chat's only message in place, as the modern SDK does to a prompt."""
    match request.messages:
        case [{"content": str(text)} as message]:
            request.messages = [{**message, "content": text.strip()}]
    match request.chat:
        case [{"content": str(text)} as message]:
            request.chat = [{**message, "content": text.strip()}]


def texts_of(request: Request) -> list[str]:
    """Return the text of each message, or each text to embed."""
    items = request.messages
    # A list of integers is a single input, given as tokens.
    if not isinstance(items, list) or (items and isinstance(items[0], int)):
        return [_text_of_item(items)]
    return [_text_of_item(item) for item in items]


def _text_of_item(item: Any) -> str:
    """Return the text of a message or of its content. Whatever is not text is given as JSON."""
    if isinstance(item, dict):
        content = next((item[key] for key in ("content", "text", "output") if key in item), None)
        return _text_of_item(content)
    if isinstance(item, list) and all(isinstance(part, dict) for part in item):
        return "\n".join(
            _text_of_item(part) if "text" in part else json.dumps(part) for part in item
        )
    return item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)


def reply_of_text(kind: str, text: str) -> Any:
    """Return a text as a reply: bare for `completions`, or else as an assistant's message."""
    return text if kind == "completions" else {"role": "assistant", "content": text}


def reply_of_calls(request: Request, text: str | None, calls: list[tuple[str, Any]]) -> Json:
    """Return an assistant's message that makes `calls`, each a function's name and its arguments.

    A request that offers the legacy `functions` gets only the first call.
    """
    functions = [
        {
            "name": name,
            "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
        }
        for name, arguments in calls
    ]
    if "functions" in request.settings:
        return {"role": "assistant", "content": text, "function_call": functions[0]}
    # The number of messages makes an id that is the same on both sides, and new in each round.
    tool_calls = [
        {"id": f"call-{len(texts_of(request))}-{number}", "type": "function", "function": function}
        for number, function in enumerate(functions, 1)
    ]
    return {"role": "assistant", "content": text, "tool_calls": tool_calls}


def is_full_response(reply: Any) -> bool:
    """Check whether a reply is a real model's full response, and not just a text or a message."""
    return isinstance(reply, dict) and ("choices" in reply or "output" in reply)


def choices_of(reply: Any, count: int = 1) -> list[Json]:
    """Return a full response's own choices, or else `count` choices that each hold the reply."""
    if is_full_response(reply):
        return list(reply.get("choices", ()))
    if isinstance(reply, str):
        return [{"text": reply, "finish_reason": "stop"}] * count
    reason = next((key for key in ("tool_calls", "function_call") if reply.get(key)), "stop")
    return [{"message": reply, "finish_reason": reason}] * count


def calls_a_tool(reply: Any) -> bool:
    """Check whether a reply asks for a tool or a function to be called.

    The reply may be an assistant's message, or a full response with chat `choices` or the Responses
    API's `output`. Pass a verbatim reply, streamed or not, through `verbatim.content_of` first.
    """
    if not isinstance(reply, dict):
        return False
    messages = [choice.get("message", {}) for choice in choices_of(reply)]
    has_chat_call = any(
        message.get("tool_calls") or message.get("function_call") for message in messages
    )
    return has_chat_call or any(item["type"].endswith("_call") for item in reply.get("output", ()))


def unwrap(kind: str, response: Json) -> Any:
    """Reduce a real response to a reply, dropping the fields that change with every request.

    Raise LookupError, TypeError, ValueError or AttributeError if the response is malformed.
    """
    if kind == "embeddings":
        return [_decode_embedding(item["embedding"]) for item in response["data"]]
    if kind == "responses":
        return {"output": response["output"]} | _present_entries(response, *_KEPT_RESPONSE_KEYS)
    choices = [_normalize_choice(kind, choice) for choice in response["choices"]]
    if not choices:
        raise IndexError("the response has no choices")
    return {"choices": choices} | _present_entries(response, "usage")


def _normalize_choice(kind: str, choice: Json) -> Json:
    """Return a real choice without its index and empty fields, and with defaults filled in.

    Raise TypeError if a tool call's name or arguments are not strings.
    """
    fields = {key: item for key, item in choice.items() if item is not None and key != "index"}
    if kind == "completions":
        return {"finish_reason": "stop", **fields, "text": choice["text"]}
    message: Json = {"role": "assistant", "content": None}
    message |= _present_entries(choice["message"], *choice["message"])
    functions = (call["function"] for call in message.get("tool_calls", ()) if "function" in call)
    for function in functions:
        if not isinstance(function["name"], str) or not isinstance(function["arguments"], str):
            raise TypeError("the endpoint's tool call has a name or arguments that are no string")
    return choices_of(message)[0] | fields | {"message": message}


def _present_entries(entries: Json, *keys: str) -> Json:
    """Return the entries for `keys`, leaving out any that is missing, None or an empty list."""
    return {key: entries[key] for key in keys if entries.get(key) not in (None, [])}


def _decode_embedding(embedding: Any) -> list[float]:
    """Return an embedding as a list of floats, decoding it if it is in base64."""
    if isinstance(embedding, str):
        return list(array("f", base64.b64decode(embedding)))
    return list(embedding)
