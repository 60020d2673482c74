"""How two requests to the model differ, and what in a template made them."""

from difflib import SequenceMatcher
from typing import Any

from plandiff.compare.differences import Difference
from plandiff.compare.evidence import Evidence
from plandiff.compare.values import ABSENT
from plandiff.trace import Finding, canonical, same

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
