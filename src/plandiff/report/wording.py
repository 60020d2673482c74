"""Values, calls and differences in words, the same for every kind of report."""

import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from plandiff.compare.catalogue import Cause
from plandiff.compare.causes import CAUSES
from plandiff.compare.differences import Difference
from plandiff.compare.result import Report, RunResult
from plandiff.compare.values import ABSENT
from plandiff.trace import Call, Trace

VERDICTS = ("same", "accepted", "diverged", "unmet", "error")


def visible(text: str) -> str:
    """Spell out what a terminal or a reader would otherwise act on, or not see."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def visible_lines(text: str) -> list[str]:
    return [visible(line.removesuffix("\r")) for line in text.rstrip("\n").split("\n")]


def show(value: Any) -> str:
    """An encoded value on one line, with its type plain to see."""
    if (
        isinstance(value, dict)
        and value.keys() >= {"$type", "value"}
        and isinstance(value["$type"], str)
    ):
        if value == ABSENT:
            return "(absent)"
        inner = value["value"]
        is_entries = isinstance(inner, dict) and (value.get("$keyed") or value["$type"] == "dict")
        contents = _entries(inner) if is_entries else show(inner)
        if value["$type"] == "dict" and is_entries:
            return contents
        return f"{visible(value['$type'])}({contents}{_traits(value)})"
    if isinstance(value, dict):
        return _entries(value)
    if isinstance(value, list):
        return "[" + ", ".join(map(show, value)) + "]"
    return visible(json.dumps(value, ensure_ascii=False)) if isinstance(value, str) else repr(value)


def _traits(holder: dict[str, Any]) -> str:
    traits = holder.get("$traits")
    return f", with {arguments_of(traits)}" if traits and isinstance(traits, dict) else ""


def _entries(entries: dict[str, Any]) -> str:
    return "{" + ", ".join(f"{show(key)}: {show(item)}" for key, item in entries.items()) + "}"


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def contrast(old: str, modern: str, limit: int) -> list[tuple[str, str, str]]:
    """Each text as what comes before the change, the change, and what follows, within `limit`."""
    start = _shared_start(old, modern)
    end = _shared_start(old[start:][::-1], modern[start:][::-1])
    context = limit if max(len(old), len(modern)) <= limit else limit // 4
    before = old[:start] if start <= context else "…" + old[start - context : start]
    after = shorten(old[len(old) - end :], context)
    room = max(limit - len(before) - len(after), limit // 2)
    return [(before, shorten(text[start : len(text) - end], room), after) for text in (old, modern)]


def _shared_start(old: str, modern: str) -> int:
    differing = (i for i, (a, b) in enumerate(zip(old, modern, strict=False)) if a != b)
    return next(differing, min(len(old), len(modern)))


def title(run: RunResult) -> str:
    return visible(f"{run.case} > {run.key}")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def arguments_of(received: dict[str, Any] | None) -> str:
    if received is None:
        return "(body not reached)"
    return ", ".join(f"{visible(name)}={show(value)}" for name, value in received.items())


def messages_of(messages: Any) -> str:
    is_chat = isinstance(messages, list) and all(
        isinstance(message, dict) and message.keys() == {"role", "content"} for message in messages
    )
    if not is_chat:
        return show(messages)
    return ", ".join(f"{visible(str(m['role']))}: {show(m['content'])}" for m in messages)


def ending_of(call: Call) -> str:
    ending = visible(str(call.error)) if call.error else show(call.value)
    return ending + " (stub)" * call.stubbed


def lines_of(call: Call) -> dict[str, str]:
    """A call in full. Each line is keyed by what it is about, so that two sides' lines pair up."""
    lines = {f"={k}": f"{visible(k)}={show(v)}" for k, v in (call.received or {}).items()}
    lines |= {f"inner {number}": line for number, line in enumerate(_inner_lines(call, ""))}
    return lines | {"ending": f"-> {ending_of(call)}"}


def _inner_lines(call: Call, indent: str) -> Iterator[str]:
    for inner in call.calls:
        signature = f"{visible(inner.function)}({arguments_of(inner.received)})"
        yield f"{indent}calls {signature} -> {ending_of(inner)}"
        yield from _inner_lines(inner, indent + "  ")
    for request in call.requests:
        if request.kind != "embeddings":
            yield f"{indent}asks {messages_of(request.messages)}"


def returned_by(trace: Trace) -> Any:
    # A report from an earlier release has only the text.
    return trace.returned if "returned" in trace.model_fields_set else trace.result


def unseen_of(run: RunResult) -> list[str]:
    """A line for each blind spot, and one for both sides where they share it."""
    sides: defaultdict[str, list[str]] = defaultdict(list)
    for item in run.unseen:
        sides[item.detail].append(item.side)
    return [
        shorten(visible(f"{'both sides' if names[1:] else names[0]}: {detail}"), 400)
        for detail, names in sides.items()
    ]


def outcome_of(trace: Trace) -> str:
    if not trace.loaded:
        return f"did not load, {visible(str(trace.error))}" if trace.error else "did not load"
    detail = visible(str(trace.error)) if trace.error else show(returned_by(trace))
    return f"{trace.status}, {detail}"


def place_of(difference: Difference) -> str:
    field = difference.field
    if field == "messages":
        field = f"request {int(difference.path[0]) + 1} to the model"
    else:
        path = (part for part in difference.path if part != "$traits")
        field += "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path)
    if difference.is_the_runs_own:
        return visible(field)
    step = (
        f"step {difference.old_step or difference.modern_step} {' > '.join(difference.functions)}"
    )
    return visible(step if field == "call" else f"{step}, {field}")


def sides_of(difference: Difference) -> tuple[str, str]:
    return _side(difference, difference.old), _side(difference, difference.modern)


def _side(difference: Difference, value: Any) -> str:
    if difference.field == "call":
        if value is None:
            return "not run"
        ending = _error(value["error"]) if value["error"] else show(value["value"])
        return f"{arguments_of(value['received'])} -> {ending}"
    if difference.field in ("error", "load") and not difference.path:
        return _error(value) if value else "no error"
    if difference.field == "received" and not difference.path:
        return arguments_of(value)
    if difference.field == "messages":
        return messages_of(value)
    return str(value) if difference.field == "status" else show(value)


def _error(error: dict[str, Any]) -> str:
    return visible(": ".join(filter(None, [error["type"], error.get("message")]))) + _traits(error)


def cause_of(difference: Difference) -> Cause:
    # A report may come from a later plandiff, which knows more causes.
    return CAUSES.get(difference.cause, Cause("", "", ""))


def why(difference: Difference) -> str:
    return visible(f"{difference.cause}: {difference.why or cause_of(difference).meaning}")


def command(verb: str, run: RunResult) -> str:
    name = shlex.quote(run.name)
    options = f"--run{'=' if name[0] == '-' else ' '}{name}"
    options += "" if run.target == "kernel" else f" --target {run.target}"
    return visible(f"plandiff {verb} {shlex.quote(run.case)} {options}")


def totals(report: Report) -> str:
    verdicts = report.verdicts()
    counts = ", ".join(f"{verdicts[v]:,} {v}" for v in VERDICTS if verdicts[v])  # type: ignore[index]
    total = count(len(report.runs), "run") + (f": {counts}" if counts else "")
    if blind := sum(bool(run.unseen) for run in report.runs):
        total += f"; {blind:,} with something unseen"
    match report.parts:
        case [part] if part.shards > 1:
            return f"Shard {part.shard}/{part.shards}, {total}"
    return total


def versions(runs: Iterable[RunResult]) -> str:
    pairs = dict.fromkeys((run.old.sdk, run.modern.sdk) for run in runs if run.modern.sdk)
    return "; ".join(f"old {old}, modern {modern}" for old, modern in pairs)


def runs_by_cause(report: Report) -> Counter[str]:
    return Counter(cause for run in report.runs for cause in run.causes())


def setting_changes(report: Report) -> list[str]:
    """What the SDKs send the model differently, once for the suite."""
    changes: Counter[str] = Counter()
    for run in report.runs:
        lines = {
            f"{visible(name)}: {_setting(d.old, name)} -> {_setting(d.modern, name)}"
            for d in run.differences
            if d.cause == "model-settings"
            for name in {**d.old, **d.modern}
        }
        changes.update(lines)
    return [f"{line} ({count(runs, 'run')})" for line, runs in sorted(changes.items())]


def _setting(settings: dict[str, Any], name: str) -> str:
    return shorten(show(settings[name]), 60) if name in settings else "not sent"
