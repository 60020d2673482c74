"""What `plandiff run` prints: nothing for a pass, and for the rest what, why and what next."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from plandiff.compare.causes import CAUSES
from plandiff.compare.differences import Difference
from plandiff.compare.result import Report, RunResult
from plandiff.report import wording

COLOURS = {
    "same": "green",
    "accepted": "cyan",
    "diverged": "red",
    "unmet": "yellow",
    "error": "magenta",
}

Row = tuple[str, Text]


def heading(run: RunResult) -> Text:
    return Text.assemble(
        (f"{run.verdict.upper():9}", f"bold {COLOURS[run.verdict]}"), (wording.title(run), "bold")
    )


def contrasted(old: str, modern: str, limit: int) -> tuple[Text, Text]:
    (a, left, b), (c, right, d) = wording.contrast(old, modern, limit)
    return Text.assemble(a, (left, "bold red"), b), Text.assemble(c, (right, "bold green"), d)


def lines(text: str, style: str = "") -> Text:
    return Text(
        "\n".join(wording.shorten(line, 2000) for line in wording.visible_lines(text)), style
    )


def print_rows(console: Console, rows: Iterable[Row]) -> None:
    """Labelled rows that wrap under their own text, with no padding left at the ends of lines."""
    for label, content in rows:
        if content.no_wrap:
            # A command stays on one line, so that it can be copied.
            console.print(Text.assemble((f"  {label:7}", "dim"), content), soft_wrap=True)
            continue
        for number, line in enumerate(
            content.wrap(console, max(console.width - 9, 20), overflow="fold")
        ):
            line.rstrip()
            console.print(
                Text.assemble((f"  {'' if number else label:7}", "dim"), line), soft_wrap=True
            )


def difference_rows(difference: Difference, limit: int) -> Iterator[Row]:
    old, modern = contrasted(*wording.sides_of(difference), limit)
    unstable = difference.cause == "unstable"
    yield "at", Text(wording.place_of(difference))
    yield "first" if unstable else "old", old
    yield "again" if unstable else "modern", modern
    yield "why", Text(wording.shorten(wording.why(difference), 600))


def log_run(console: Console, run: RunResult) -> None:
    """As `print_run`, but with a plain line for a run that has nothing to show."""
    if run.is_quiet:
        console.file.write(f"same     {wording.title(run)}\n")
    print_run(console, run)


def print_run(console: Console, run: RunResult) -> None:
    if run.is_quiet:
        return
    console.print(heading(run), soft_wrap=True)
    print_rows(console, _run_rows(run))
    console.print()


def print_finding(console: Console, run: RunResult) -> None:
    """As `print_run`, for a run that may not be in any case yet, and so cannot be explained."""
    console.print(heading(run), soft_wrap=True)
    print_rows(console, (row for row in _run_rows(run) if row[0] != "more"))
    console.print()


def print_table(console: Console, table: Table) -> None:
    """Without the padding that rich leaves at the ends of lines."""
    with console.capture() as drawn:
        console.print(table)
    for line in drawn.get().splitlines():
        console.file.write(line.rstrip() + "\n")


def plain_lines(run: RunResult) -> list[str]:
    """The rows of `print_run`, unwrapped and unstyled, for the reports that quote them."""
    return [
        f"{'' if number else label:7}{line}"
        for label, content in _run_rows(run)
        for number, line in enumerate(content.plain.split("\n"))
    ]


def _run_rows(run: RunResult) -> Iterator[Row]:
    for problem in run.problems:
        yield "why", lines(problem)
    lead = run.lead()
    # Settings are summed up once, after the runs.
    if lead and lead.cause == "model-settings":
        yield "why", Text("model-settings, as listed for the whole suite")
    elif lead:
        yield from difference_rows(lead, 140)
    if run.verdict == "accepted":
        yield "reason", lines(run.reason or "")
    elif lead and lead.cause != "model-settings":
        yield "fix", Text(wording.cause_of(lead).remedy)
    for blind_spot in wording.unseen_of(run):
        yield "unseen", Text(blind_spot)
    for note in run.notes:
        yield "note", lines(note)
    if not run.passed:
        yield "more", Text(wording.command("explain", run), "dim", no_wrap=True)


def print_summary(console: Console, report: Report, skipped: int = 0) -> None:
    if changes := wording.setting_changes(report):
        console.print(Text("Model settings, old -> modern", "bold"))
        for change in changes:
            console.print(Text(f"  {change}"), soft_wrap=True)
        print_rows(console, [("fix", Text(CAUSES["model-settings"].remedy))])
        console.print()
    if causes := wording.runs_by_cause(report):
        console.print(Text("Runs by cause", "bold"))
        for cause, runs in causes.most_common():
            console.print(Text(f"{runs:5}  {wording.visible(cause)}"))
        console.print()
    for omission in report.omissions():
        print_rows(console, [("why", Text(omission, "bold red"))])
    for note in report.notes:
        print_rows(console, [("note", lines(note))])
    if skipped:
        console.print(
            Text(f"Skipped {wording.count(skipped, 'YAML file')} with no case in it.", "dim")
        )
    style = "bold red" if report.exit_code() else "bold green"
    versions = wording.visible(wording.versions(report.runs))
    aside = f"  ({versions})" if versions else ""
    console.print(Text.assemble((wording.totals(report), style), (aside, "dim")), soft_wrap=True)
