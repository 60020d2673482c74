"""A port on the terminal and as JSON."""

import difflib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from plandiff.cases.paths import shown
from plandiff.porting.changes import Change, Port
from plandiff.redaction.redactor import Redactor
from plandiff.report.wording import count, visible

_FORMAT = 1
_STYLES = {"+": "green", "-": "red", "@": "dim"}


def as_data(port: Port, *, is_written: bool) -> dict[str, Any]:
    """Old code may hold a key, which a diff would carry into a log."""
    data = {
        "format": _FORMAT,
        "old_sdk": port.release,
        "written": is_written,
        "files": [
            {"file": _name(c.file), "new": c.old is None, "diff": _diff(c)} for c in port.changes
        ],
        "planners": [
            c._asdict() | {"file": _name(c.file), "module": _name(c.module)} for c in port.choices
        ],
        "by_hand": [left._asdict() | {"file": _name(left.file)} for left in port.left],
        "notes": port.notes,
    }
    return Redactor().learn_environment().conceal(data)


def as_json(data: dict[str, Any]) -> str:
    return json.dumps(data, indent=2) + "\n"


def print_port(console: Console, data: dict[str, Any]) -> None:
    lines = Text()
    for file in () if data["written"] else data["files"]:
        for line in file["diff"].split("\n"):
            lines.append("\t".join(map(visible, line.split("\t"))) + "\n", _STYLES.get(line[:1]))
    for line, style in _summary(data):
        lines.append(visible(line) + "\n", style)
    if console.is_terminal:
        console.print(lines, soft_wrap=True, end="")
    else:
        # rich would turn tabs into spaces, and takes its time.
        console.file.write(lines.plain)


def _summary(data: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for file in data["files"] if data["written"] else ():
        yield f"{'wrote' if file['new'] else 'changed':8} {file['file']}", ""
    for choice in data["planners"]:
        form = "a flow" if choice["form"] == "flow" else "function calling"
        yield f"planner  {_place(choice)} becomes {form}, in {choice['module']}:", ""
        yield f"         {choice['reason']}", ""
    yield from ((f"note     {note}", "") for note in data["notes"])
    yield from (
        (f"by hand  {_place(left)}: {left['advice']}", "yellow") for left in data["by_hand"]
    )
    files, left = len(data["files"]), len(data["by_hand"])
    done = (
        f"{count(files, 'file')} {'written' if data['written'] else 'to write'}"
        if files
        else "Nothing to change"
    )
    yield f"{done}, {count(left, 'place') if left else 'nothing'} left by hand", "bold"
    if files:
        yield f"Next: {'plandiff run cases' if data['written'] else 'add --write'}", ""


def _place(item: dict[str, Any]) -> str:
    cell = f"cell {item['cell']}:" if item["cell"] else ""
    return f"{item['file']}:{cell}{item['line']}"


def _name(file: Path) -> str:
    return shown(file).as_posix()


def _diff(change: Change) -> str:
    old, new = (
        [f"{line}\n" for line in text.removesuffix("\n").split("\n")] * bool(text)
        for text in change.texts
    )
    before = "/dev/null" if change.old is None else f"a/{_name(change.file)}"
    return "".join(difflib.unified_diff(old, new, before, f"b/{_name(change.file)}"))
