"""This module explains a difference in a request to the model or to an HTTP service.

It covers the model's settings and tools, the messages, and a prompt's arguments. The causes that it
names are declared in `causes.py`, whose rules call these functions.
"""

from difflib import SequenceMatcher
from typing import Any

from plandiff.cases.model_settings import TOOL_KEYS, TRANSPORT_KEYS, tools_of
from plandiff.compare.differences import ABSENT, Difference, value_changes
from plandiff.compare.evidence import Evidence, knock_on_cause
from plandiff.trace import CauseAndDetail, canonical, same
from plandiff.worker.wire import GROUPED_ARGUMENTS

# A longer message is not quoted at all, since cutting it short could leave part of a secret.
_LONGEST_QUOTED = 100


def settings_cause(difference: Difference) -> CauseAndDetail:
    """Return a (cause, sentence) pair for a difference in the settings sent to the model.

    The cause is `request-changed` for a setting of the transport, `tool-schema` for the tools, and
    `model-settings`, with an empty sentence, for any other setting.
    """
    # One difference holds settings of only one kind, so the first name tells which.
    names = sorted({*difference.old, *difference.modern})
    if names[0] in TRANSPORT_KEYS:
        return "request-changed", f"the model is asked with another {' and '.join(names)}"
    if names[0] not in TOOL_KEYS:
        return "model-settings", ""
    first_change = next(value_changes(tools_of(difference.old), tools_of(difference.modern)), None)
    if first_change is None:
        return "tool-schema", "the same tools are offered in another order or form"
    path, old, modern = first_change
    if ABSENT in (old, modern) and len(path) == 1:
        side = "modern" if old == ABSENT else "old"
        return "tool-schema", f"only the {side} side offers {path[0]}"
    return "tool-schema", f"{path[0]} is described otherwise, at {'.'.join(map(str, path[1:]))}"


def http_cause(evidence: Evidence, difference: Difference) -> CauseAndDetail:
    """Return a (cause, sentence) pair for a difference in an HTTP request to a service.

    The cause is `knock-on`, with an empty sentence, if an earlier difference accounts for this one.
    Otherwise it is `request-changed`, and the sentence says how the request differs, or that the
    modern SDK drops an OpenAPI function's grouped arguments.
    """
    old, modern = evidence.calls(difference)
    if old and any(d.can_have_effects for d in evidence.earlier_in_same_step(difference)):
        return "knock-on", ""
    if not old and knock_on_cause(evidence, difference):
        return "knock-on", ""
    grouped = [name for name in GROUPED_ARGUMENTS if old and old.given.get(name)]
    if old and modern and old.is_operation and grouped and grouped[0] not in modern.given:
        return "request-changed", (
            f"the modern SDK drops {' and '.join(grouped)}, and takes each parameter of "
            f"{old.function} by its own name. `plandiff migrate --preserve` passes them so"
        )
    number, *part = difference.path
    if not part:
        side = "modern" if difference.old == ABSENT else "old"
        return "request-changed", f"only the {side} side sends this request"
    if part[0] == "after":
        return "request-changed", "the request is sent at another point among the calls"
    request = (old or evidence.old).http[int(number)].request
    what = {"json": "body", "form": "body", "parts": "body"}.get(str(part[0]), part[0])
    return "request-changed", f"{request['method']} {request['url']} differs in its {what}"


def request_count_cause(evidence: Evidence, difference: Difference) -> CauseAndDetail:
    """Return a (cause, sentence) pair for a request to the model that only one side makes.

    The cause is `knock-on`, with an empty sentence, if an error had stopped the other side.
    Otherwise it is `request-count`.
    """
    old_call, modern_call = evidence.calls(difference)
    old, modern = old_call or evidence.old, modern_call or evidence.modern
    side_without_it = old if difference.old == ABSENT else modern
    if side_without_it.error and any(earlier.can_have_effects for earlier in evidence.earlier):
        return "knock-on", ""
    counts = f"{len(modern.requests):,} on the modern side, and {len(old.requests):,} on the old"
    place = f" inside {difference.functions[-1]}" if difference.functions else ""
    return "request-count", f"the requests to the model{place} number {counts}"


def describe_message_difference(old: Any, modern: Any, variables: dict[str, Any]) -> str:
    """Return a sentence that says how the old and the modern messages to the model differ.

    `variables` are the prompt's arguments, which are searched for markup that one SDK changed.
    """
    if not (isinstance(old, list) and isinstance(modern, list) and (old or modern)):
        return "the model is asked otherwise"
    old_texts = [canonical(_role_and_content(message)) for message in old]
    modern_texts = [canonical(_role_and_content(message)) for message in modern]
    removed: list[int] = []
    added: list[int] = []
    matcher = SequenceMatcher(None, old_texts, modern_texts, autojunk=False)
    for kind, old_start, old_stop, modern_start, modern_stop in matcher.get_opcodes():
        if kind != "equal":
            removed += range(old_start, old_stop)
            added += range(modern_start, modern_stop)
    if removed and sorted(old_texts) == sorted(modern_texts):
        moved = removed[0]
        new_index = next(index for index in added if modern_texts[index] == old_texts[moved])
        return f"the modern side moves {_describe_messages(old, [moved])} to place {new_index + 1}"
    if removed and not added:
        return f"the modern request lacks {_describe_messages(old, removed)}"
    if added and not removed:
        return f"the old request lacks {_describe_messages(modern, added)}"
    for name, value in variables.items():
        has_markup = isinstance(value, str) and ("<" in value or "&" in value)
        if has_markup and _is_on_one_side_only(value, "".join(old_texts), "".join(modern_texts)):
            return f"the SDKs escape or split the markup in `{name}` differently"
    if len(old) == len(modern):
        differing = (index for index in range(len(old)) if not same(old[index], modern[index]))
        return f"{_describe_messages(old, [next(differing, 0)], quote=False)} is not the same"
    return f"the old side sends {len(old)} messages, and the modern side {len(modern)}"


def _is_on_one_side_only(text: str, old_json: str, modern_json: str) -> bool:
    """Check whether `text` occurs, unchanged, in exactly one of two JSON documents."""
    escaped = canonical(text)[1:-1]
    return (escaped in old_json) != (escaped in modern_json)


def _role_and_content(message: Any) -> Any:
    """Return a message's role and content, by which it is recognized even if it gains a name."""
    return [message.get("role"), message.get("content")] if isinstance(message, dict) else message


def _describe_messages(messages: list[Any], indices: list[int], *, quote: bool = True) -> str:
    """Return a phrase that names the first of the messages at `indices`, and counts the rest."""
    first = messages[indices[0]] if isinstance(messages[indices[0]], dict) else {}
    role, text = first.get("role"), first.get("content")
    phrase = f"message {indices[0] + 1}"
    if role:
        is_quoted = quote and isinstance(text, str) and len(text) <= _LONGEST_QUOTED
        phrase += f' (from the {role}: "{text}")' if is_quoted else f" (from the {role})"
    if len(indices) > 1:
        phrase += f" and {len(indices) - 1} more"
    return phrase


def template_argument_cause(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair if the SDKs treat a prompt's list or dict differently.

    The cause is `template-argument`. Return None for any other difference.
    """
    # A template that was never rendered also leaves out its calls, so then the caller is examined.
    lineage = evidence.lineage(difference)
    old, modern = lineage[-2] if difference.field == "call" else lineage[-1]
    if old is None or modern is None:
        return None
    error = modern.error
    if error and error.type == "NotImplementedError" and "automatic encoding" in error.message:
        return (
            "template-argument",
            f"the modern SDK would not render {old.function}: {error.message}",
        )
    if difference.field != "messages":
        return None
    messages = canonical(difference.old), canonical(difference.modern)
    for name, value in (old.received or {}).items():
        if isinstance(value, list | dict) and _is_on_one_side_only(str(value), *messages):
            return "template-argument", f"`{name}` is no text, and each SDK renders it its own way"
    return None
