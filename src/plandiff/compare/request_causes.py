"""Why a request to a service or to the model differs."""

from difflib import SequenceMatcher
from typing import Any

from plandiff.cases.model_settings import ROUTE, TOOLS, tools_of
from plandiff.compare.differences import ABSENT, Difference, changes
from plandiff.compare.evidence import Evidence, knock_on
from plandiff.trace import Finding, canonical, same
from plandiff.worker.wire import GROUPED_ARGUMENTS


def settings_cause(difference: Difference) -> Finding:
    names = sorted({*difference.old, *difference.modern})
    if names[0] in ROUTE:
        return "request-changed", f"the model is asked with another {' and '.join(names)}"
    if names[0] not in TOOLS:
        return "model-settings", ""
    old, modern = tools_of(difference.old), tools_of(difference.modern)
    for path, was, now in changes(old, modern):
        if ABSENT in (was, now) and len(path) == 1:
            return (
                "tool-schema",
                f"only the {'modern' if was == ABSENT else 'old'} side offers {path[0]}",
            )
        return "tool-schema", f"{path[0]} is described otherwise, at {'.'.join(map(str, path[1:]))}"
    return "tool-schema", "the same tools are offered in another order or form"


def http_cause(evidence: Evidence, difference: Difference) -> Finding:
    old, modern = evidence.calls(difference)
    if (old and evidence.earlier_in_step(difference)) or (
        not old and knock_on(evidence, difference)
    ):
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


# A longer message is not cut short here, where that could leave part of a secret.
_LONGEST_QUOTED = 100


def how_they_differ(old: Any, modern: Any, variables: dict[str, Any]) -> str:
    if ABSENT in (old, modern):
        return f"only the {'modern' if old == ABSENT else 'old'} side makes this request"
    if not (isinstance(old, list) and isinstance(modern, list) and (old or modern)):
        return "the model is asked otherwise"
    was, now = ([canonical(_gist(message)) for message in side] for side in (old, modern))
    matcher = SequenceMatcher(None, was, now, autojunk=False)
    edits = [edit for edit in matcher.get_opcodes() if edit[0] != "equal"]
    gone = [index for _, start, end, _, _ in edits for index in range(start, end)]
    new = [index for *_, start, end in edits for index in range(start, end)]
    if gone and sorted(was) == sorted(now):
        place = next(index for index in new if now[index] == was[gone[0]])
        return f"the modern side moves {_named(old, gone[:1])} to place {place + 1}"
    if gone and not new:
        return f"the modern request lacks {_named(old, gone)}"
    if new and not gone:
        return f"the old request lacks {_named(modern, new)}"
    for name, value in variables.items():
        # Evidence of it is a variable with markup that one side did not pass on as it was.
        has_markup = isinstance(value, str) and {"<", "&"} & set(value)
        if has_markup and sum(canonical(value)[1:-1] in "".join(side) for side in (was, now)) == 1:
            return f"the SDKs escape or split the markup in `{name}` differently"
    if len(was) == len(now):
        places = [n for n, pair in enumerate(zip(old, modern, strict=True)) if not same(*pair)]
        return f"{_named(old, places[:1] or [0], quote=False)} is not the same"
    return f"the old side sends {len(was)} messages, and the modern side {len(now)}"


def _gist(message: Any) -> Any:
    """A message is still that message if it gains a name, say."""
    return [message.get("role"), message.get("content")] if isinstance(message, dict) else message


def _named(messages: list[Any], places: list[int], *, quote: bool = True) -> str:
    first = messages[places[0]] if isinstance(messages[places[0]], dict) else {}
    role, text = first.get("role"), first.get("content")
    quoted = (
        f' "{text}"' if quote and isinstance(text, str) and len(text) <= _LONGEST_QUOTED else ""
    )
    whose = f" (from the {role}{quoted and ':'}{quoted})" if role else ""
    return f"message {places[0] + 1}{whose}" + f" and {len(places) - 1} more" * (len(places) > 1)


def template_argument(evidence: Evidence, difference: Difference) -> Finding | None:
    # A call that the template would have made is missing too, if it was never rendered.
    old, modern = evidence.lineage(difference)[-2 if difference.field == "call" else -1]
    if old is None or modern is None:
        return None
    refusal = modern.error
    if (
        refusal
        and refusal.type == "NotImplementedError"
        and "automatic encoding" in refusal.message
    ):
        return (
            "template-argument",
            f"the modern SDK would not render {old.function}: {refusal.message}",
        )
    asked = [canonical(side) for side in (difference.old, difference.modern)]
    for name, value in (old.received or {}).items() if difference.field == "messages" else ():
        is_list = isinstance(value, list | dict)
        if is_list and sum(canonical(str(value))[1:-1] in text for text in asked) == 1:
            return "template-argument", f"`{name}` is no text, and each SDK renders it its own way"
    return None
