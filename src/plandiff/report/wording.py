"""Values, calls and differences in words, the same for every kind of report."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from plandiff.compare.causes import CAUSES, Cause
from plandiff.compare.differences import ABSENT, Difference
from plandiff.compare.result import Report, RunResult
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


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def arguments_of(received: dict[str, Any] | None) -> str:
    if received is None:
        return "(body not reached)"
    return ", ".join(f"{visible(name)}={show(value)}" for name, value in received.items())


def messages_of(messages: Any) -> str:
    if not isinstance(messages, list) or not all(
        isinstance(m, dict) and "role" in m for m in messages
    ):
        return show(messages)
    return ", ".join(map(_message, messages))


def _message(message: dict[str, Any]) -> str:
    rest = {key: item for key, item in message.items() if key not in ("role", "content")}
    aside = f" ({arguments_of(rest)})" if rest else ""
    return f"{visible(str(message['role']))}{aside}: {show(message.get('content'))}"


def sent_as(request: dict[str, Any]) -> str:
    rest = {key: part for key, part in request.items() if key not in ("method", "url", "after")}
    return visible(f"{request.get('method')} {request.get('url')} {arguments_of(rest)}".rstrip())


def settings_of(settings: dict[str, Any], names: Iterable[str]) -> str:
    return ", ".join(f"{visible(name)}: {setting(settings, name)}" for name in names)


def setting(settings: dict[str, Any], name: str) -> str:
    return show(settings[name]) if name in settings else "not sent"


def ending_of(call: Call) -> str:
    ending = visible(str(call.error)) if call.error else show(call.value)
    return ending + " (stub)" * call.stubbed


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
    if difference.label:
        inner = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in difference.path[1:])
        return visible(", ".join(filter(None, [difference.label, inner.removeprefix(".")])))
    if field == "messages":
        field = f"request {int(difference.path[0]) + 1} to the model"
    else:
        path = [part for part in difference.path if part != "$traits"]
        if field == "http":
            field = (
                f"HTTP request {int(path.pop(0)) + 1}"
                + ", " * bool(path)
                + "".join(map(str, path[:1]))
            )
            del path[:1]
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
        return "not asked" if value == ABSENT else messages_of(value)
    if difference.field == "http" and not difference.path[1:]:
        return "not sent" if value == ABSENT else sent_as(value)
    if difference.field == "settings":
        return settings_of(value, sorted({*difference.old, *difference.modern}))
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
    return visible(" ".join([f"plandiff {verb} {shlex.quote(run.case)} {options}", *run.options]))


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
    def release(trace: Trace) -> str:
        return f"{trace.sdk} at {trace.commit[:7]}" if trace.commit else trace.sdk

    pairs = dict.fromkeys((release(run.old), run.modern.sdk) for run in runs if run.modern.sdk)
    return "; ".join(f"old {old}, modern {modern}" for old, modern in pairs)
