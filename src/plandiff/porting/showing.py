"""Show the outcome of `plandiff port` on the terminal and as JSON."""

import difflib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from plandiff.cases.paths import display_path
from plandiff.porting.changes import Change, Port
from plandiff.redaction.redactor import Redactor
from plandiff.report.wording import format_count, make_visible

_JSON_FORMAT_VERSION = 1
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


def as_data(port: Port, *, is_written: bool) -> dict[str, Any]:
    """Return a port's diffs, planners, leftovers and notes as plain data, for JSON or printing.

    Secrets are concealed, because old code may hold a key, which a diff would carry into a log.
    """
    data = {
        "format": _JSON_FORMAT_VERSION,
        "old_sdk": next((release for _, release in port.services if release), None),
        "services": [
            {"folder": _path_text(folder), "old_sdk": release} for folder, release in port.services
        ],
        "destination": port.destination,
        "written": is_written,
        "runs": port.runs,
        "files": [
            {"file": _path_text(change.file), "new": change.old is None, "diff": _diff(change)}
            for change in port.changes
        ],
        "planners": [
            choice._asdict()
            | {"file": _path_text(choice.file), "module": _path_text(choice.module)}
            for choice in port.planner_choices
        ],
        "by_hand": [
            leftover._asdict() | {"file": _path_text(leftover.file)} for leftover in port.leftovers
        ],
        "notes": [*port.notes, *(() if is_written else _lock_notes(port))],
    }
    return Redactor().learn_environment().redact_for_report(data)


def _lock_notes(port: Port) -> Iterator[str]:
    for lock in port.locks:
        yield f"{_path_text(lock)} will be renewed with its own tool"


def as_json(data: dict[str, Any]) -> str:
    """Return the result of `as_data` as indented JSON that ends in a line feed."""
    return json.dumps(data, indent=2) + "\n"


def print_port(console: Console, data: dict[str, Any]) -> None:
    """Print the result of `as_data`: the diffs, unless they were applied, and then a summary."""
    output = Text()
    if not data["written"]:
        for file in data["files"]:
            for line in file["diff"].split("\n"):
                # Control characters are made visible, except for tabs.
                printable = "\t".join(map(make_visible, line.split("\t")))
                output.append(printable + "\n", _DIFF_STYLES.get(line[:1]))
    for line, style in _summary_lines(data):
        output.append(make_visible(line) + "\n", style)
    if console.is_terminal:
        console.print(output, soft_wrap=True, end="")
    else:
        # rich would turn tabs into spaces, and is slow.
        console.file.write(output.plain)


def _summary_lines(data: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the text and style of each line that says what was done, and what is left to do."""
    is_written = data["written"]
    if is_written:
        for file in data["files"]:
            yield f"{'wrote' if file['new'] else 'changed':8} {file['file']}", ""
    if len(data["services"]) > 1:
        for service in data["services"]:
            yield f"service  {service['folder']}, from {service['old_sdk'] or 'any release'}", ""
    for choice in data["planners"]:
        form = "a flow" if choice["form"] == "flow" else "function calling"
        yield f"planner  {_location(choice)} becomes {form}, in {choice['module']}:", ""
        yield f"         {choice['reason']}", ""
    for note in data["notes"]:
        yield f"note     {note}", ""
    for leftover in data["by_hand"]:
        yield f"by hand  {_location(leftover)}: {leftover['advice']}", "yellow"

    file_count, leftover_count = len(data["files"]), len(data["by_hand"])
    if file_count:
        changed = f"{format_count(file_count, 'file')} {'written' if is_written else 'to write'}"
    else:
        changed = "Nothing to change"
    remaining = format_count(leftover_count, "place") if leftover_count else "nothing"
    yield f"{changed}, {remaining} left by hand", "bold"
    runs = data["runs"]
    if runs is not None and leftover_count:
        yield "Next: see to those, and then `plandiff run cases`", ""
    elif runs is not None:
        yield f"The port has been checked, and {format_count(runs, 'run')} of the cases passed", ""
    elif file_count and is_written:
        yield (
            "The port has been checked, but not run. Next: capture any runs that are missing, "
            "and `plandiff run cases`",
            "",
        )
    elif file_count:
        yield "The port has been checked, but not run. Next: add --write", ""


def _location(item: dict[str, Any]) -> str:
    """Return `file:line` for a planner or a leftover, or `file:cell N:line` in a notebook."""
    cell = f"cell {item['cell']}:" if item["cell"] else ""
    return f"{item['file']}:{cell}{item['line']}"


def _path_text(file: Path) -> str:
    """Return a path as the user is shown it, with forward slashes."""
    return display_path(file).as_posix()


def _diff(change: Change) -> str:
    """Return a change as a unified diff, with the headers that git uses."""
    old_lines, new_lines = map(_split_lines, change.diff_texts)
    old_name = "/dev/null" if change.old is None else f"a/{_path_text(change.file)}"
    new_name = f"b/{_path_text(change.file)}"
    return "".join(difflib.unified_diff(old_lines, new_lines, old_name, new_name))


def _split_lines(text: str) -> list[str]:
    """Split a text at line feeds alone, into lines that all end in a line feed."""
    if not text:
        return []
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")]
