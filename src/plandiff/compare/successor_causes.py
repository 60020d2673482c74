"""This module finds the causes that lie in how a successor differs from the SDK by default.

Each function returns a (cause, sentence) pair, or None if the traces do not show its cause. The
requests in the evidence are in the common form of `chats`.
"""

import re
from collections.abc import Iterator
from itertools import takewhile

from plandiff.cases.model_settings import tools_of
from plandiff.chats import STORED, Json, is_a_chat
from plandiff.compare.differences import Difference
from plandiff.compare.evidence import Evidence
from plandiff.trace import CauseAndDetail, Request, Trace, canonical, same
from plandiff.worker.wire import OPENAI_URL

_ABOUT_THREADS = re.compile(r"(?i)\bthread\b|event loop")


def successor_cause(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return the first of this module's causes that explains a difference."""
    if difference.field == "settings" and STORED in {*difference.old, *difference.modern}:
        side = "modern" if STORED in difference.modern else "old"
        return "stored-conversation", f"only the {side} side has the server store the conversation"
    if evidence.modern.successor is None:
        return None
    if difference.field == "settings" and difference.exchanges == (None, None):
        return "tool-name", f"{difference.old['tool']} is offered as {difference.modern['tool']}"
    rules = _other_provider, _inside_a_tool, _tool_message, _tool_limit, _repeated_text
    return next(filter(None, (rule(evidence, difference) for rule in rules)), None)


def _other_provider(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Explain the address, the key and the version of a request that has left Azure for OpenAI."""
    old, modern = difference.exchanges
    if not (isinstance(old, Request) and isinstance(modern, Request) and modern.destination):
        return None
    is_about_azure = difference.field == "destination" or (
        difference.field == "settings" and "api-version" in difference.old
    )
    has_moved = "api-version" in old.settings and modern.destination["address"] == OPENAI_URL
    if is_about_azure and has_moved:
        return "other-provider", "the old side asks Azure, and the modern side asks OpenAI"
    return None


def _inside_a_tool(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Explain an argument that has lost its class, or an error that only a thread can cause."""
    old, modern = evidence.calls(difference)
    if old is None or modern is None:
        return None
    if difference.field == "received" and difference.path:
        name = str(difference.path[0])
        before, now = ((call.received or {}).get(name) for call in (old, modern))
        is_plain = isinstance(now, dict | list) and '"$type"' not in canonical(now)
        if is_plain and '"$type"' in canonical(before):
            return "tool-argument", f"{old.function} gets `{name}` as plain data"
    has_new_error = difference.field == "error" and modern.error and not old.error
    if has_new_error and _ABOUT_THREADS.search(str(modern.error)):
        return "tool-thread", f"{old.function} now runs in a thread of its own"
    return None


def _tool_message(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Explain messages that part where the model is told of a call which itself did not differ."""
    if difference.field != "messages" or difference.is_one_sided_request:
        return None
    if any(earlier.field in ("received", "value", "error") for earlier in evidence.earlier):
        return None
    if not (isinstance(difference.old, list) and isinstance(difference.modern, list)):
        return None
    pairs = zip(difference.old, difference.modern, strict=False)
    changed = [(old, modern) for old, modern in pairs if not same(old, modern)]
    results = [(old, modern) for old, modern in changed if _are_results(old, modern)]
    if not results or results[0] != changed[0]:
        return None
    # Each request repeats the earlier results, so the newest one is what this request adds.
    old, _ = results[-1]
    name = _called_name(difference.old, old["tool_call_id"])
    errors = (call.error for call in evidence.old.walk() if call.function == name and call.error)
    if any(error.message in str(old["content"]) for error in errors):
        return "tool-error", f"the model is told otherwise of the error in {name}"
    if any(call.function == name for call in evidence.modern.walk()):
        return "tool-result", f"{name} returns the same, but the model gets it in another form"
    return "tool-error", f"the model is told otherwise why {name} was not called"


def _are_results(*messages: object) -> bool:
    return all(isinstance(message, dict) and "tool_call_id" in message for message in messages)


def _called_name(messages: list[Json], call_id: str) -> str:
    """Return the name of the tool that a conversation's latest call with this id asked for."""
    calls = (call for message in reversed(messages) for call in message.get("tool_calls", ()))
    return next((call["function"]["name"] for call in calls if call["id"] == call_id), "a tool")


def _tool_limit(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Explain what follows when only one side takes the tools away in some round."""
    if difference.field == "settings":
        follows = bool(tools_of(difference.old)) != bool(tools_of(difference.modern))
    else:
        follows = difference.field == "call" or difference.is_one_sided_request
    if not follows:
        return None
    rounds = {"old": set(_rounds(evidence.old)), "modern": set(_rounds(evidence.modern))}
    for side, other in ("old", "modern"), ("modern", "old"):
        for count, has_tools in sorted(rounds[side]):
            if count and not has_tools and (count, True) in rounds[other]:
                return "tool-limit", (
                    f"the {side} side takes the tools away after {count} rounds of calls, "
                    f"and the {other} side does not"
                )
    return None


def _rounds(trace: Trace) -> Iterator[tuple[int, bool]]:
    """Yield for each request the rounds of calls since the user spoke, and whether it has tools."""
    for request in filter(is_a_chat, trace.all_requests()):
        latest = takewhile(lambda m: m.get("role") != "user", reversed(request.messages))
        yield sum("tool_calls" in message for message in latest), bool(tools_of(request.settings))


def _repeated_text(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Explain output that has a streamed reply twice in a row, where the old output had it once."""
    if difference.field != "result":
        return None
    old, modern = evidence.old.result or "", evidence.modern.result or ""
    for request in evidence.modern.all_requests():
        is_streamed_response = request.chat is not None and request.settings.get("stream")
        doubled = (text + text for text in _texts_in(request.reply))
        if is_streamed_response and any(text in modern and text not in old for text in doubled):
            return "repeated-text", "the Responses API ends a stream with its whole text again"
    return None


def _texts_in(reply: object) -> Iterator[str]:
    """Yield the text that a reply holds, in whichever form it is."""
    if isinstance(reply, list):
        for item in reply:
            yield from _texts_in(item)
    elif isinstance(reply, dict):
        for key, value in reply.items():
            is_text = key in ("content", "text") and isinstance(value, str)
            yield from [value] if is_text else _texts_in(value)


def missing_setting_cause(evidence: Evidence) -> CauseAndDetail | None:
    """Explain a program that stops on a successor for want of a setting which the SDK found."""
    error = evidence.modern.error
    if evidence.modern.successor is None or error is None or evidence.old.error:
        return None
    in_dotenv = {name for entries in evidence.run.dotenv.values() for name in entries}
    is_unread = error.type == "KeyError" and error.message.strip("'") in in_dotenv
    if is_unread or error.type.startswith("SettingNotFound"):
        return "setting-not-found", f"the modern program stopped with {error}"
    return None
