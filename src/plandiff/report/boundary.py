"""What a bisection found, on the terminal and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from plandiff.compare.result import EXIT_CODES, RunResult
from plandiff.report import terminal, wording
from plandiff.report.view import RunView, plain_lines, said

_FORMAT = 1


@dataclass(frozen=True)
class Boundary:
    last_good: str
    first_bad: str
    # The skipped releases between those two.
    undecided: list[str]
    # Those that gave a verdict, in the order of trying.
    tried: list[str]
    # Each with its reason.
    skipped: dict[str, str]
    # Those that fail at the first bad release.
    runs: list[RunResult]
    notes: list[str]

    def exit_code(self) -> int:
        return EXIT_CODES["error"] if self.undecided else 0


def print_boundary(console: Console, found: Boundary) -> None:
    for release, reason in found.skipped.items():
        terminal.print_block(console, "skipped", "yellow", release, [said("why", reason)])
    for run in found.runs:
        # In full, since the brief view leaves a change of settings to the suite's summary.
        view = RunView(run)
        rows = [row for block in view.blocks() for row in block]
        terminal.print_block(console, run.verdict, terminal.COLOURS[run.verdict], view.title, rows)
    terminal.print_rows(console, [said("note", note) for note in found.notes])
    aside = f"  (old {found.runs[0].old.sdk}; tried {', '.join(found.tried)})"
    console.print(Text.assemble((_headline(found), "bold"), (aside, "dim")), soft_wrap=True)


def describe(results: Sequence[RunResult]) -> str:
    """The first run that fails, for an error's message."""
    run = min(results, key=lambda result: (result.passed, result.verdict == "error"))
    view = RunView(run)
    lines = plain_lines(view.blocks(can_explain=False)[0])
    return "\n".join([f"  {run.verdict}: {view.title}", *(f"    {line}" for line in lines)])


def as_json(found: Boundary) -> str:
    document = {
        "format": _FORMAT,
        "last_good": found.last_good,
        "first_bad": found.first_bad,
        "tried": found.tried,
        "skipped": list(found.skipped),
        "undecided": found.undecided,
        "skip_reasons": found.skipped,
        "notes": found.notes,
        "runs": [json.loads(run.model_dump_json()) for run in found.runs],
    }
    return json.dumps(document, indent=2) + "\n"


def _headline(found: Boundary) -> str:
    if not found.undecided:
        return f"Last good {found.last_good}, first bad {found.first_bad}"
    skipped = wording.count(len(found.undecided), "release")
    return (
        f"Last good {found.last_good}, first bad one of {', '.join(found.undecided)} and "
        f"{found.first_bad}: the answer is a range, with {skipped} skipped in it"
    )
