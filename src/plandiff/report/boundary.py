"""This module shows what `plandiff bisect` found, on the terminal and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from plandiff.compare.result import EXIT_CODES, RunResult
from plandiff.report import terminal, wording
from plandiff.report.view import RunView, plain_lines, text_row

_FORMAT = 1


@dataclass(frozen=True)
class Boundary:
    """A Boundary holds the last SDK release at which a case passes and the first where it fails."""

    last_good: str
    first_bad: str
    # These are the skipped releases between `last_good` and `first_bad`.
    undecided: list[str]
    # These are the releases that gave a verdict, in the order in which they were tried.
    tried: list[str]
    # This maps each skipped release to the reason why it was skipped.
    skipped: dict[str, str]
    # These are the runs that fail at the first bad release.
    runs: list[RunResult]
    notes: list[str]

    def exit_code(self) -> int:
        """Return 0 if the first bad release is certain, and the error code if it is a range."""
        return EXIT_CODES["error"] if self.undecided else 0


def print_boundary(console: Console, boundary: Boundary) -> None:
    """Print the skipped releases, the runs that fail, the notes, and last the boundary itself."""
    for release, reason in boundary.skipped.items():
        terminal.print_block(console, "skipped", "yellow", release, [text_row("why", reason)])
    for run in boundary.runs:
        # The run is shown in full, since the brief view leaves changed model settings to the
        # suite's summary, which a bisection does not print.
        view = RunView(run)
        rows = [row for block in view.detailed_blocks() for row in block]
        terminal.print_block(console, run.verdict, terminal.COLOURS[run.verdict], view.title, rows)
    terminal.print_rows(console, [text_row("note", note) for note in boundary.notes])
    details = f"  (old {boundary.runs[0].old.sdk}; tried {', '.join(boundary.tried)})"
    console.print(Text.assemble((_headline(boundary), "bold"), (details, "dim")), soft_wrap=True)


def describe_first_failure(results: Sequence[RunResult]) -> str:
    """Return indented lines about the first failed run, for use in an error message.

    A run that was compared and failed is chosen before a run whose verdict is `error`.
    """
    run = min(results, key=lambda result: (result.passed, result.verdict == "error"))
    view = RunView(run)
    lines = plain_lines(view.detailed_blocks(can_explain=False)[0])
    return "\n".join([f"  {run.verdict}: {view.title}", *(f"    {line}" for line in lines)])


def as_json(boundary: Boundary) -> str:
    """Return the text of the file that `plandiff bisect --json` writes."""
    document = {
        "format": _FORMAT,
        "last_good": boundary.last_good,
        "first_bad": boundary.first_bad,
        "tried": boundary.tried,
        "skipped": list(boundary.skipped),
        "undecided": boundary.undecided,
        "skip_reasons": boundary.skipped,
        "notes": boundary.notes,
        "runs": [json.loads(run.model_dump_json()) for run in boundary.runs],
    }
    return json.dumps(document, indent=2) + "\n"


def _headline(boundary: Boundary) -> str:
    """Return the sentence that names the last good release, and the first bad one or its range."""
    if not boundary.undecided:
        return f"Last good {boundary.last_good}, first bad {boundary.first_bad}"
    skipped = wording.format_count(len(boundary.undecided), "release")
    return (
        f"Last good {boundary.last_good}, first bad one of {', '.join(boundary.undecided)} and "
        f"{boundary.first_bad}: the answer is a range, with {skipped} skipped in it"
    )
