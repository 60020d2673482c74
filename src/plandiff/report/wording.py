"""This module puts values, calls and differences into words, the same for every report format."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from plandiff.compare.causes import CAUSES, Cause
from plandiff.compare.differences import ABSENT, CodeLines, Difference, Location
from plandiff.compare.result import Coverage, Report, RunResult, UnseenCode, Verdict
from plandiff.trace import Call, Trace

_MOST_RANGES = 3
# The verdicts are ordered from the best to the worst.
VERDICTS: tuple[Verdict, ...] = ("same", "accepted", "diverged", "unmet", "error")


def make_visible(text: str) -> str:
    """Return the text with every unprintable character, even a newline, as a backslash escape.

    A terminal would otherwise act on such a character, or the reader would not see it.
    """
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def visible_lines(text: str) -> list[str]:
    """Split the text at its newlines, and escape the unprintable characters in each line."""
    return [make_visible(line.removesuffix("\r")) for line in text.rstrip("\n").split("\n")]


def format_value(value: Any) -> str:
    """Return a value from a trace as one line of text that makes the value's type plain.

    A trace holds a value that JSON has no type for as {"$type": name, "value": contents}. Such a
    value is shown as `name(contents)`.
    """
    if isinstance(value, dict):
        if value.keys() >= {"$type", "value"} and isinstance(value["$type"], str):
            return _format_typed_value(value)
        return _format_dict(value)
    if isinstance(value, list):
        return "[" + ", ".join(map(format_value, value)) + "]"
    if isinstance(value, str):
        return make_visible(json.dumps(value, ensure_ascii=False))
    return repr(value)


def _format_typed_value(value: dict[str, Any]) -> str:
    """Return a value of the form {"$type": name, "value": contents} as text."""
    if value == ABSENT:
        return "(absent)"
    type_name, contents = value["$type"], value["value"]
    if isinstance(contents, dict) and type_name == "dict":
        return _format_dict(contents)
    if isinstance(contents, dict) and value.get("$keyed"):
        text = _format_dict(contents)
    else:
        text = format_value(contents)
    return f"{make_visible(type_name)}({text}{_format_traits(value)})"


def _format_traits(encoded: dict[str, Any]) -> str:
    """Return the extra attributes of an encoded value or error as ", with name=value", or ""."""
    traits = encoded.get("$traits")
    if traits and isinstance(traits, dict):
        return f", with {format_arguments(traits)}"
    return ""


def _format_dict(entries: dict[str, Any]) -> str:
    """Return a dictionary as "{key: value, ...}", taking no key as a mark of a type."""
    return (
        "{"
        + ", ".join(f"{format_value(key)}: {format_value(item)}" for key, item in entries.items())
        + "}"
    )


def shorten(text: str, limit: int) -> str:
    """Return the text cut to `limit` characters, ending in an ellipsis if anything was cut."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def format_count(number: int, noun: str) -> str:
    """Return the number and the noun in its right form, as in "1 run" or "1,200 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_arguments(received: dict[str, Any] | None) -> str:
    """Return arguments as "name=value, ...". None means that the function's body never ran."""
    if received is None:
        return "(body not reached)"
    return ", ".join(
        f"{make_visible(name)}={format_value(value)}" for name, value in received.items()
    )


def format_messages(messages: Any) -> str:
    """Return chat messages as "[role] content, ...", and any other model input as a plain value."""
    is_chat = isinstance(messages, list) and all(
        isinstance(message, dict) and "role" in message for message in messages
    )
    if not is_chat:
        return format_value(messages)
    return ", ".join(map(_format_message, messages))


def _format_message(message: dict[str, Any]) -> str:
    """Return a chat message as "[role] content", with any other fields after the role."""
    others = {key: item for key, item in message.items() if key not in ("role", "content")}
    details = f" ({format_arguments(others)})" if others else ""
    return f"[{make_visible(str(message['role']))}{details}] {format_value(message.get('content'))}"


def format_http_request(request: dict[str, Any]) -> str:
    """Return an HTTP request's method and URL, followed by its query, headers and body."""
    others = {key: part for key, part in request.items() if key not in ("method", "url", "after")}
    line = f"{request.get('method')} {request.get('url')} {format_arguments(others)}"
    return make_visible(line.rstrip())


def _format_settings(settings: dict[str, Any], names: Iterable[str]) -> str:
    """Return the named model settings as "name: value, ..."."""
    return ", ".join(f"{make_visible(name)}: {format_setting(settings, name)}" for name in names)


def format_setting(settings: dict[str, Any], name: str) -> str:
    """Return the value of one model setting, or "not sent" if the request did not have it."""
    return format_value(settings[name]) if name in settings else "not sent"


def format_call_result(call: Call) -> str:
    """Return the error that a call raised or the value it returned, noting if it was stubbed."""
    result = make_visible(str(call.error)) if call.error else format_value(call.value)
    if call.stubbed:
        result += " (stub)"
    return result


def _returned_value(trace: Trace) -> Any:
    """Return what a side's plan, flow or program returned."""
    # A report from an earlier release of plandiff has only the text of the value.
    return trace.returned if "returned" in trace.model_fields_set else trace.result


def format_unseen(run: RunResult) -> list[str]:
    """Return a line for each thing that the run did not compare, naming the side that did it.

    What both sides did gets a single line.
    """
    sides_by_detail: defaultdict[str, list[str]] = defaultdict(list)
    for item in run.unseen:
        sides_by_detail[item.detail].append(item.side)
    lines = []
    for detail, sides in sides_by_detail.items():
        side = "both sides" if len(sides) > 1 else sides[0]
        lines.append(shorten(make_visible(f"{side}: {detail}"), 400))
    return lines


def format_outcome(trace: Trace) -> str:
    """Return how a side ended: its status with its error or result, or that it did not load."""
    if not trace.loaded:
        return f"did not load, {make_visible(str(trace.error))}" if trace.error else "did not load"
    detail = make_visible(str(trace.error)) if trace.error else format_value(_returned_value(trace))
    return f"{trace.status}, {detail}"


def format_place(difference: Difference) -> str:
    """Return where a difference is, as in "step 2 Mail-send, received.body"."""
    if difference.excerpt and difference.path[-2:] == ["value", "sha256"]:
        # The excerpt is shown in place of the digest, so the path stops short of that.
        difference = difference.model_copy(update={"path": difference.path[:-2]})
    if difference.label:
        # The label names a notebook's cell or a visit to a server, and stands for the path's start.
        inner_path = _format_path(difference.path[1:]).removeprefix(".")
        return make_visible(f"{difference.label}, {inner_path}" if inner_path else difference.label)
    field = _format_field(difference)
    if difference.is_run_level:
        return make_visible(field)
    step_number = difference.old_step or difference.modern_step
    step = f"step {step_number} {' > '.join(difference.functions)}"
    return make_visible(step if field == "call" else f"{step}, {field}")


def format_lines(code: CodeLines) -> str:
    """Return a file and its lines, as in "main.py:8-9,12" or "intro.ipynb:cell 3:2"."""
    ranges = []
    for first, last in line_ranges(code.lines):
        ranges.append(str(first) if first == last else f"{first}-{last}")
    cell = f"cell {code.cell}:" if code.cell else ""
    return make_visible(f"{code.file}:{cell}{','.join(ranges)}")


def format_hunk(hunk: CodeLines) -> str:
    """Return a hunk's lines as `format_lines` does, or only their span if they are scattered."""
    if len(line_ranges(hunk.lines)) > _MOST_RANGES:
        hunk = hunk.model_copy(update={"lines": [*range(hunk.lines[0], hunk.lines[-1] + 1)]})
    return format_lines(hunk)


def line_ranges(lines: Iterable[int]) -> list[tuple[int, int]]:
    """Return the first and the last number of each stretch of consecutive lines."""
    ranges: list[tuple[int, int]] = []
    for line in sorted(lines):
        if ranges and ranges[-1][1] == line - 1:
            ranges[-1] = ranges[-1][0], line
        else:
            ranges.append((line, line))
    return ranges


def format_location(location: Location) -> str:
    """Return a location with its role, as in "printed at main.py:6"."""
    side = " (old side)" if location.side == "old" else ""
    return f"{location.role} at {format_lines(location)}{side}"


def format_coverage(coverage: Coverage) -> str:
    """Return the line that counts the changed lines which ran, and says if that is partial."""
    line = f"changed lines: {coverage.ran:,} of {coverage.changed:,} ran"
    if "shard" in coverage.partial:
        return f"{line} (partial: `plandiff report` joins the shards, and judges the whole)"
    if coverage.partial:
        return f"{line} (partial: only some of the runs were made)"
    return line


def format_unseen_code(entry: UnseenCode) -> str:
    """Return a line on changed code that no run reached, and a second on what would reach it."""
    line = f"{format_lines(entry)}: {make_visible(entry.detail)}"
    return f"{line}\n{make_visible(entry.hint)}" if entry.hint else line


def _format_field(difference: Difference) -> str:
    """Return the field that differs, with the path to the differing part inside that field."""
    if difference.field == "messages":
        return f"request {int(difference.path[0]) + 1} to the model"
    if difference.field == "tests":
        return " ".join(["the test", *map(str, difference.path)])
    path = [part for part in difference.path if part != "$traits"]
    if difference.field != "http":
        return difference.field + _format_path(path)
    request = f"HTTP request {int(path[0]) + 1}"
    if len(path) == 1:
        return request
    return f"{request}, {path[1]}{_format_path(path[2:])}"


def _format_path(path: Iterable[str | int]) -> str:
    """Return a path of keys and indexes in the form ".items[0].name"."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)


def format_sides(difference: Difference) -> tuple[str, str]:
    """Return the old value and the modern value of a difference, as text."""
    if excerpt := difference.excerpt:
        heading = f"around line {excerpt.line:,}: "
        return heading + format_value(excerpt.old), heading + format_value(excerpt.modern)
    return _format_side(difference, difference.old), _format_side(difference, difference.modern)


def _format_side(difference: Difference, value: Any) -> str:
    """Return one side's value of a difference, worded to suit the field that differs."""
    if difference.field == "call":
        if value is None:
            return "not run"
        result = _format_error(value["error"]) if value["error"] else format_value(value["value"])
        return f"{format_arguments(value['received'])} -> {result}"
    if difference.field in ("error", "load") and not difference.path:
        return _format_error(value) if value else "no error"
    if difference.field == "received" and not difference.path:
        return format_arguments(value)
    if difference.field == "messages":
        return "not asked" if value == ABSENT else format_messages(value)
    if difference.field == "http" and len(difference.path) <= 1:
        return "not sent" if value == ABSENT else format_http_request(value)
    if difference.field == "settings":
        return _format_settings(value, sorted({*difference.old, *difference.modern}))
    if difference.field == "status":
        return str(value)
    return format_value(value)


def _format_error(error: dict[str, Any]) -> str:
    """Return an error's type, followed by its message and attributes if they were compared."""
    parts = [part for part in (error["type"], error.get("message")) if part]
    return make_visible(": ".join(parts)) + _format_traits(error)


def cause_of(difference: Difference) -> Cause:
    """Return the difference's `Cause`, or a blank `Cause` if the name is not a known one."""
    # A report may come from a later plandiff, which knows more causes.
    return CAUSES.get(difference.cause, Cause("", "", ""))


def format_cause(difference: Difference) -> str:
    """Return the cause's name, with this run's explanation or else the cause's general meaning."""
    return make_visible(f"{difference.cause}: {difference.why or cause_of(difference).meaning}")


def format_command(subcommand: str, run: RunResult) -> str:
    """Return the shell command that applies a plandiff subcommand to this one run."""
    name = shlex.quote(run.name)
    words = ["plandiff", subcommand, shlex.quote(run.case)]
    # A name that starts with a dash would look like an option if it stood by itself.
    words.append(f"--run={name}" if name.startswith("-") else f"--run {name}")
    if run.target != "kernel":
        words.append(f"--target {run.target}")
    return make_visible(" ".join([*words, *run.options]))


def format_run_totals(report: Report) -> str:
    """Return the line that counts a report's runs by verdict, as in "3 runs: 2 same, 1 diverged".

    The line also counts the runs with something unseen, and names the shard if the report is one.
    """
    verdict_counts = report.verdicts()
    counts = [f"{verdict_counts[name]:,} {name}" for name in VERDICTS if verdict_counts[name]]
    line = format_count(len(report.runs), "run")
    if counts:
        line += f": {', '.join(counts)}"
    if runs_with_unseen := sum(bool(run.unseen) for run in report.runs):
        line += f"; {runs_with_unseen:,} with something unseen"
    match report.parts:
        case [part] if part.shards > 1:
            return f"Shard {part.shard}/{part.shards}, {line}"
    return line


def format_versions(runs: Iterable[RunResult]) -> str:
    """Return each distinct pair of SDK releases that the runs compared, or "" if there is none."""
    pairs = dict.fromkeys((_format_release(r.old), r.modern.sdk) for r in runs if r.modern.sdk)
    return "; ".join(f"old {old}, modern {modern}" for old, modern in pairs)


def _format_release(trace: Trace) -> str:
    """Return a side's SDK release, with the commit if the side's code came from one."""
    return f"{trace.sdk} at {trace.commit[:7]}" if trace.commit else trace.sdk
