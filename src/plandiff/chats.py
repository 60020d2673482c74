"""State a conversation with the model in one form, whichever API and framework have sent it.

The form is that of OpenAI's chat API. It leaves out what two frameworks cannot be made to send
alike, and what means the same to the model. It is used only between sides that differ in their
framework or their API. Two releases of the SDK are compared on just what they sent.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import groupby
from typing import Any

from plandiff.trace import Request

Json = dict[str, Any]

CHAT, RESPONSES = "chat/completions", "responses"
# In the settings of the common form, this key says that the server keeps the conversation.
STORED = "stored"

_RENAMED_SETTINGS = {"max_completion_tokens": "max_tokens", "max_output_tokens": "max_tokens"}
# The first two are part of the messages. The others ask for more in the answer than its content.
_UNCOMPARED_SETTINGS = ("instructions", "previous_response_id", "include", "stream_options")
_TEXT_PARTS = ("text", "input_text", "output_text")
_INSTRUCTION_ROLES = ("system", "developer")


def is_a_chat(request: Request) -> bool:
    """Check whether a request holds a well-formed conversation, on either API."""
    messages = request.messages if request.kind == CHAT else request.chat
    return isinstance(messages, list) and all(isinstance(each, dict) for each in messages)


def messages_of_items(items: Any) -> list[Json]:
    """Return the `input` or the `output` of the Responses API as chat messages.

    The model's reasoning is left out, since the chat API never shows it.
    """
    if not isinstance(items, list):
        return [{"role": "user", "content": items}]
    messages: list[Json] = []
    for item in items:
        match item:
            case {"type": "function_call", "call_id": id_, "name": name, "arguments": arguments}:
                if not messages or messages[-1].get("role") != "assistant":
                    messages.append({"role": "assistant", "content": None})
                function = {"name": name, "arguments": arguments}
                call = {"id": id_, "type": "function", "function": function}
                messages[-1].setdefault("tool_calls", []).append(call)
            case {"type": "function_call_output", "call_id": id_, "output": output}:
                messages.append({"role": "tool", "tool_call_id": id_, "content": _plain(output)})
            case {"role": role, "content": content}:
                messages.append({"role": role, "content": _plain(content)})
            case {"type": "reasoning"}:
                pass
            case _:
                messages.append({"role": "user", "content": [item]})
    return messages


def _plain(content: Any) -> Any:
    """Return a message's content as a string if it is just text, or else as the chat API has it."""
    if not isinstance(content, list):
        return content
    parts = []
    for part in content:
        match part:
            case {"type": kind, "text": text} if kind in _TEXT_PARTS:
                parts.append({"type": "text", "text": text})
            case {"type": "input_image", "image_url": url}:
                detail = {"detail": part["detail"]} if part.get("detail", "auto") != "auto" else {}
                parts.append({"type": "image_url", "image_url": {"url": url, **detail}})
            case _:
                parts.append(part)
    match parts:
        case [{"type": "text", "text": text}]:
            return text
    return parts


def in_common_form(request: Request, old_names: Mapping[str, str] = {}) -> Request:
    """Return a copy of a request in the common form, or the request itself if it is no chat.

    `old_names` maps the name of each renamed tool to the name that it had on the old side.
    """
    if not is_a_chat(request):
        return request
    messages = request.messages if request.kind == CHAT else request.chat
    common = {
        "kind": CHAT,
        "messages": _common_messages(messages or [], old_names),
        "settings": _common_settings(request, old_names),
    }
    return request.model_copy(update=common)


def _common_messages(messages: list[Json], old_names: Mapping[str, str]) -> list[Json]:
    """Return chat messages without what depends on the framework that sent them."""
    # An agent's name tells the model something only where it tells two agents apart.
    agents = {m.get("name") for m in messages if m.get("role") == "assistant"} - {None}
    common = []
    for message in messages:
        kept = {key: value for key, value in message.items() if value is not None}
        role = message.get("role")
        if role in _INSTRUCTION_ROLES or (role == "assistant" and len(agents) < 2):
            kept.pop("name", None)
        if message.get("tool_calls"):
            # The SDK forgets what the model said beside its calls, and a successor does not.
            kept.pop("content", None)
        else:
            kept["content"] = _plain(message.get("content") or "")
        common.append(with_tools_renamed(kept, old_names))
    # The results of one round's calls come in the order in which the calls happened to end.
    rounds = groupby(common, lambda message: "tool_call_id" in message)
    return [
        message
        for _, group in rounds
        for message in sorted(group, key=lambda message: str(message.get("tool_call_id")))
    ]


def with_tools_renamed(message: Json, names: Mapping[str, str]) -> Json:
    """Return an assistant's message that calls each tool by the name which `names` maps it to."""
    if not (names and message.get("tool_calls")):
        return message
    calls = []
    for call in message["tool_calls"]:
        name = call["function"]["name"]
        calls.append(call | {"function": call["function"] | {"name": names.get(name, name)}})
    return message | {"tool_calls": calls}


def _common_settings(request: Request, old_names: Mapping[str, str]) -> Json:
    """Return a request's settings under the chat API's names, without those that say nothing."""
    settings = {
        _RENAMED_SETTINGS.get(name, name): value
        for name, value in request.settings.items()
        if name not in _UNCOMPARED_SETTINGS
    }
    is_responses = request.kind == RESPONSES
    store = settings.pop("store", None)
    if store or (is_responses and store is None):
        settings[STORED] = True
    if is_responses:
        text, reasoning = (dict(settings.pop(name, None) or {}) for name in ("text", "reasoning"))
        form = dict(text.pop("format", None) or {})
        if form.get("type") == "json_schema":
            form = {"type": form.pop("type"), "json_schema": form}
        settings |= {"response_format": form, "reasoning_effort": reasoning.pop("effort", None)}
        settings |= {"text": text, "reasoning": reasoning}
    tools = [_common_tool(tool, old_names) for tool in settings.pop("tools", None) or ()]
    # To take its tools away, the SDK sends none, and a successor forbids their use.
    if tools and settings.get("tool_choice") != "none":
        settings["tools"] = sorted(tools, key=lambda tool: tool.get("function", {}).get("name", ""))
    else:
        settings.pop("tool_choice", None)
    # The SDK made a float of a whole number, which means the same to the model.
    return {
        name: int(value) if isinstance(value, float) and value.is_integer() else value
        for name, value in settings.items()
        if value not in (None, {}, [])
    }


def _common_tool(tool: Json, old_names: Mapping[str, str]) -> Json:
    """Return a function's entry among the `tools` in the chat API's form, with a plain schema."""
    if tool.get("type") != "function":
        return tool
    function = tool.get("function", tool)
    parameters = function.get("parameters") or {}
    name = function.get("name")
    common = {
        "name": old_names.get(name, name),
        "description": function.get("description") or "",
        "parameters": _plain_schema(parameters, parameters.get("$defs", {})),
    }
    if function.get("strict"):
        common["strict"] = True
    return {"type": "function", "function": common}


def _plain_schema(schema: Any, definitions: Mapping[str, Any]) -> Any:
    """Return a JSON schema as the SDK writes one: with no titles, defaults, nulls or references."""
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    name = str(schema.get("$ref")).rpartition("/")[2]
    if name in definitions:
        del schema["$ref"]
        # A definition that holds itself is expanded only once.
        others = {other: value for other, value in definitions.items() if other != name}
        return _plain_schema(definitions[name] | schema, others)
    choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        del schema["anyOf"]
        return _plain_schema(choices[0] | schema, definitions)
    plain: Json = {}
    for key, value in schema.items():
        is_implied = (key == "required" and not value) or (
            key == "additionalProperties" and isinstance(value, bool)
        )
        if key == "properties":
            plain[key] = {name: _plain_schema(each, definitions) for name, each in value.items()}
        elif key == "anyOf":
            plain[key] = [_plain_schema(choice, definitions) for choice in choices]
        elif key not in ("title", "default", "$defs") and not is_implied:
            plain[key] = _plain_schema(value, definitions)
    return plain


def tool_names(requests: Iterable[Request]) -> set[str]:
    """Return the names of the functions that some requests offer the model."""
    tools = (tool for request in requests for tool in request.settings.get("tools") or ())
    return {tool.get("function", tool).get("name") for tool in tools} - {None}


def old_names_of(modern: Collection[str], old: Collection[str]) -> dict[str, str]:
    """Return the old name of each function that the modern side has evidently renamed.

    That is a name which has lost its plugin, or its dash, or has changed its case, where only one
    of the old names fits.
    """
    fitting = {}
    for name in {*modern} - {*old}:
        candidates = [
            former
            for former in {*old} - {*modern}
            if _letters(name) in (_letters(former), _letters(former.partition("-")[2]))
        ]
        if len(candidates) == 1:
            fitting[name] = candidates[0]
    formers = [*fitting.values()]
    return {name: former for name, former in sorted(fitting.items()) if formers.count(former) == 1}


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
