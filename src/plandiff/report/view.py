"""This module decides what every report says about a run or a suite, and in what order.

The terminal and the file formats only render these views, so they agree on order, folding and
wording. All text here is safe to show: control characters are escaped, and only a newline ends a
line.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from plandiff.compare.acceptance import why_not_acceptable
from plandiff.compare.causes import CAUSES
from plandiff.compare.differences import Difference
from plandiff.compare.result import Report, RunResult
from plandiff.report import wording
from plandiff.report.contrast import Line, Mark, Span, contrast
from plandiff.report.wording import format_count, make_visible, shorten
from plandiff.trace import Trace
from plandiff.worker.wire import Failure

_BRIEF_WIDTH = 200
_FULL_WIDTH = 800
_DIFFERENCES_SHOWN = 20
_CAUSES_IN_BRIEF = 6
_HUNKS_NAMED = 3
_UNSEEN_SHOWN = 30
_OUTPUT_LINES = 15
# A longer traceback loses its middle, since its outermost and its innermost frames both matter.
_TRACEBACK_LINES = 24
_DIFF_MARKS: dict[str, Mark] = {"+": "added", "-": "removed"}


class Row(NamedTuple):
    """A Row is a short label, such as "why" or "fix", and the text that is shown beside it."""

    label: str
    line: Line
    # A command is never wrapped, so that the user can copy it.
    is_command: bool = False

    @property
    def text(self) -> str:
        """Return the row's text, without the label and without any highlighting."""
        return "".join(span.text for span in self.line)


def text_row(label: str, text: str) -> Row:
    """Return a row of plain text, with control characters escaped and very long lines cut."""
    lines = [shorten(line, 2000) for line in wording.visible_lines(text)]
    return Row(label, [Span("\n".join(lines))])


def plain_lines(rows: Iterable[Row]) -> list[str]:
    """Return the rows as unstyled lines, with each label in a column beside its first line."""
    lines = []
    for row in rows:
        for index, line in enumerate(row.text.split("\n")):
            label = row.label if index == 0 else ""
            lines.append(f"{label:7}{line}".rstrip())
    return lines


@dataclass
class RunView:
    """A RunView turns the result of one run into the rows that a report shows."""

    run: RunResult

    @property
    def title(self) -> str:
        """Return the run's heading, in the form "case file > run name"."""
        return make_visible(f"{self.run.case} > {self.run.key}")

    @cached_property
    def main_differences(self) -> list[Difference]:
        """Return the differences that are worth showing, with the unaccepted ones first.

        A knock-on difference only follows from an earlier difference, so it is left out. If all
        the unaccepted differences are knock-ons, the first of them is kept.
        """
        differences = self.run.differences
        unaccepted = [d for d in differences if not d.accepted]
        leading = [d for d in unaccepted if d.cause != "knock-on"]
        if unaccepted and not leading:
            leading = [unaccepted[0]]
        accepted = [d for d in differences if d.accepted and d.cause != "knock-on"]
        return leading + accepted

    @property
    def knock_ons(self) -> list[Difference]:
        """Return the differences that `main_differences` leaves out."""
        main_ids = set(map(id, self.main_differences))
        return [difference for difference in self.run.differences if id(difference) not in main_ids]

    @property
    def distinct_differences(self) -> list[Difference]:
        """Return the first unaccepted difference of each cause in each function.

        Each cause comes once before any comes again. If all is accepted, the first is returned.
        """
        first_by_place: dict[object, Difference] = {}
        first_by_cause: dict[str, Difference] = {}
        for difference in self.main_differences:
            if not difference.accepted:
                first_by_cause.setdefault(difference.cause, difference)
                place = difference.cause, *difference.functions, difference.label
                first_by_place.setdefault(place, difference)
        repeats = [d for d in first_by_place.values() if d is not first_by_cause[d.cause]]
        return [*first_by_cause.values(), *repeats] or self.main_differences[:1]

    @property
    def unaccepted_causes(self) -> list[str]:
        """Return the causes of the main differences that are not accepted, without repeats."""
        causes = (make_visible(d.cause) for d in self.main_differences if not d.accepted)
        return list(dict.fromkeys(causes))

    @property
    def one_line_reason(self) -> str:
        """Return the run's first problem, or else its first cause, or else its verdict."""
        causes = map(wording.format_cause, self.main_differences)
        reasons = [*self.run.problems, *causes, self.run.verdict]
        return shorten(wording.visible_lines(reasons[0])[0], 300)

    def brief_rows(self, *, can_explain: bool = True) -> Iterator[Row]:
        """Yield the short account of the run: each cause, with a difference and the remedy.

        Problems, tracebacks and notes are included too. If `can_explain` is true, the rows of a
        failed run end with the `plandiff explain` command that shows more.
        """
        run = self.run
        for problem in run.problems:
            yield text_row("why", problem)
        distinct = self.distinct_differences
        shown = distinct[: max(_CAUSES_IN_BRIEF, len(self.unaccepted_causes))]
        for index, difference in enumerate(shown):
            if index > 0:
                yield text_row("", "")
            if difference.cause == "model-settings":
                yield text_row("why", "model-settings, as listed for the whole suite")
                yield from _location_rows(difference)
            else:
                yield from difference_rows(difference, _BRIEF_WIDTH)
        if len(distinct) > len(shown):
            yield text_row(
                "also",
                f"{format_count(len(distinct) - len(shown), 'more place')} with these causes",
            )
        if not run.passed:
            old_traceback = _format_traceback(_error_outside_steps(run.old))
            modern_traceback = _format_traceback(_error_outside_steps(run.modern))
            yield from _rows_by_side("trace", old_traceback, modern_traceback)
        if run.verdict == "accepted":
            yield text_row("reason", run.reason or "")
        yield from self._note_rows()
        if can_explain and not run.passed:
            yield Row(
                "more", [Span(wording.format_command("explain", run), "quiet")], is_command=True
            )

    def detailed_blocks(
        self, notes: Sequence[str] = (), *, can_explain: bool = True, counts_knock_ons: bool = True
    ) -> list[list[Row]]:
        """Return the full account of the run, as blocks of rows with the most useful block first.

        `notes` are shown after the run's own notes. Blocks that would be empty are left out.
        """
        run = self.run
        shown = self.main_differences[:_DIFFERENCES_SHOWN]
        difference_blocks = [[*difference_rows(d, _FULL_WIDTH), *_diff_rows(d)] for d in shown]
        old_traceback = _format_traceback(_first_error_with_traceback(run.old))
        modern_traceback = _format_traceback(_first_error_with_traceback(run.modern))

        blocks: list[Iterable[Row]] = [[text_row("why", problem) for problem in run.problems]]
        if difference_blocks:
            blocks.append(difference_blocks.pop(0))
        blocks.append(_rows_by_side("trace", old_traceback, modern_traceback))
        blocks.append(self._next_command_rows(can_explain))
        blocks.extend(difference_blocks)
        if past_limit := len(self.main_differences) - len(shown):
            more = format_count(past_limit, "more difference")
            blocks.append([text_row("more", f"{more} past the first {len(shown)}; --json has all")])
        if counts_knock_ons and self.knock_ons:
            more = format_count(len(self.knock_ons), "more difference")
            blocks.append([Row("then", [Span(f"{more} as a knock-on", "quiet")])])
        if run.reason:
            blocks.append([text_row("reason", run.reason)])
        blocks.append([*self._note_rows(), *(text_row("note", note) for note in notes)])
        blocks.append(_runtime_rows(run.modern))
        blocks.append(_rows_by_side("output", _output_tail(run.old), _output_tail(run.modern)))
        return [rows for rows in map(list, blocks) if rows]

    def _note_rows(self) -> Iterator[Row]:
        """Yield a row for each thing that the run did not compare, and then for each note."""
        for line in wording.format_unseen(self.run):
            yield text_row("unseen", line)
        for note in self.run.notes:
            yield text_row("note", note)

    def knock_on_blocks(self) -> list[list[Row]]:
        """Return the rows of each of the first few knock-ons, and then a count of the others."""
        shown = self.knock_ons[:_DIFFERENCES_SHOWN]
        blocks = [list(value_rows(difference, _FULL_WIDTH)) for difference in shown]
        if past_limit := len(self.knock_ons) - len(shown):
            blocks.append(
                [text_row("more", f"{past_limit:,} past the first {len(shown)}; --json has all")]
            )
        return blocks

    def _next_command_rows(self, can_explain: bool) -> Iterator[Row]:
        """Yield each command that the user could run next, after a row that says what it is for."""
        run = self.run
        commands = {}
        if can_explain and not run.passed:
            commands["to see every step"] = wording.format_command("explain", run)
        if run.verdict == "diverged" and why_not_acceptable(run) is None:
            has_quirk = any(
                wording.cause_of(difference).is_quirk and not difference.accepted
                for difference in self.main_differences
            )
            if has_quirk and run.target == "kernel" and "--preserve" not in run.options:
                migrate = wording.format_command("migrate", run)
                commands["to keep the old behaviour"] = f"{migrate} --preserve"
            accept = wording.format_command("accept", run)
            if len(self.unaccepted_causes) > 1:
                commands["to take one change"] = f'{accept} --cause NAME --reason "..."'
            commands["to take the new behaviour"] = f'{accept} --reason "..."'
        for index, (purpose, command) in enumerate(commands.items()):
            yield text_row("next" if index == 0 else "", f"{purpose}:")
            yield Row("", [Span(command)], is_command=True)


@dataclass
class SuiteView:
    """A SuiteView holds what a report says about all of its runs together."""

    report: Report

    @cached_property
    def runs(self) -> list[RunView]:
        """Return a view of each run: errors, then other failures, passes with notes, and the rest.

        Runs of the same rank keep the order that they have in the report.
        """
        ordered = sorted(
            self.report.runs, key=lambda run: (run.passed, run.verdict != "error", run.is_quiet)
        )
        return [RunView(run) for run in ordered]

    @property
    def passed(self) -> bool:
        """Check whether the gate passes, which needs a complete report with no failed run."""
        return self.report.exit_code() == 0

    @property
    def headline(self) -> str:
        """Return a sentence that says whether the gate passed, and how many runs need attention."""
        if self.passed:
            return "The gate passed: no run needs attention."
        failing = sum(not run.passed for run in self.report.runs)
        if not failing:
            if self.report.omissions():
                return "The gate failed: the report is incomplete."
            return "The gate failed: too little of the change has run."
        total = format_count(len(self.report.runs), "run")
        verb = "needs" if failing == 1 else "need"
        return f"The gate failed: {failing:,} of {total} {verb} attention."

    @property
    def versions(self) -> str:
        """Return the SDK releases that were compared, or "" if no modern side ran."""
        return make_visible(wording.format_versions(self.report.runs))

    @cached_property
    def causes(self) -> list[tuple[str, int, str]]:
        """Return (name, number of runs, meaning) for each unaccepted cause, commonest first."""
        run_counts = Counter(cause for view in self.runs for cause in view.unaccepted_causes)
        return [
            (cause, run_count, CAUSES[cause].meaning if cause in CAUSES else "")
            for cause, run_count in run_counts.most_common()
        ]

    @cached_property
    def setting_changes(self) -> list[str]:
        """Return a line for each model setting that the two SDKs send differently.

        Each change is listed once for the whole suite, with the number of runs that have it.
        """
        run_counts: Counter[str] = Counter()
        for run in self.report.runs:
            changes_in_run = {
                _format_setting_change(difference, name)
                for difference in run.differences
                if difference.cause == "model-settings"
                for name in {*difference.old, *difference.modern}
            }
            run_counts.update(changes_in_run)
        return [
            f"{change} ({format_count(runs, 'run')})" for change, runs in sorted(run_counts.items())
        ]

    @property
    def settings_remedy(self) -> Row:
        """Return the "fix" row that goes under `setting_changes`."""
        return text_row("fix", CAUSES["model-settings"].remedy)

    @property
    def coverage(self) -> str:
        """Return the line that counts the changed lines which ran, or "" if none were measured."""
        return wording.format_coverage(self.report.coverage) if self.report.coverage else ""

    def coverage_rows(self, limit: int | None = _UNSEEN_SHOWN) -> list[Row]:
        """Return a row for each piece of the change that no run reached, up to `limit`.

        If that fails the gate, a last row says why.
        """
        unseen = self.report.unseen
        rows = [text_row("unseen", wording.format_unseen_code(entry)) for entry in unseen[:limit]]
        if len(rows) < len(unseen):
            more = format_count(len(unseen) - len(rows), "more place")
            rows.append(text_row("unseen", f"{more}; the HTML and JSON reports have all"))
        if failure := self.report.coverage_failure():
            rows.append(text_row("why", failure))
        return rows

    @property
    def notes(self) -> list[Row]:
        """Return a row for each note that concerns the whole suite."""
        return [text_row("note", note) for note in self.report.notes]


def difference_rows(difference: Difference, width: int) -> Iterator[Row]:
    """Yield the rows of one difference: each side's value, the cause, the lines and the remedy.

    An accepted difference gets no remedy. Long values are folded to about `width` characters.
    """
    yield from value_rows(difference, width)
    yield text_row("why", shorten(wording.format_cause(difference), 600))
    yield from _location_rows(difference)
    remedy = difference.remedy or wording.cause_of(difference).remedy
    if remedy and not difference.accepted:
        yield text_row("fix", remedy)


def value_rows(difference: Difference, width: int = _BRIEF_WIDTH) -> Iterator[Row]:
    """Yield the rows that say where in the run a difference is, and what each side has there."""
    old, modern = contrast(*wording.format_sides(difference), width)
    place = wording.format_place(difference)
    if difference.accepted:
        place += ", accepted"
    yield text_row("at", place)
    if difference.cause == "unstable":
        # The two values come from repeats of the same side.
        yield Row("first", old)
        yield Row("again", modern)
    else:
        yield Row("old", old)
        yield Row("modern", modern)


def _location_rows(difference: Difference) -> Iterator[Row]:
    """Yield a row for the lines behind a difference, and one for the changes that ran before it."""
    if difference.locations:
        yield text_row("where", ", ".join(map(wording.format_location, difference.locations)))
    if hunks := difference.changes:
        named = ", ".join(map(wording.format_hunk, hunks[:_HUNKS_NAMED]))
        if len(hunks) > _HUNKS_NAMED:
            named += f" and {format_count(len(hunks) - _HUNKS_NAMED, 'earlier hunk')}"
        yield text_row("change", f"{named} ran on the way here")


def _diff_rows(difference: Difference) -> Iterator[Row]:
    """Yield a row with the diff of each of the hunks that are nearest to a difference."""
    for hunk in difference.changes:
        if hunk.diff:
            spans = [Span(wording.format_hunk(hunk), "quiet")]
            for line in wording.visible_lines(hunk.diff.expandtabs(4))[1:]:
                text = "\n" + shorten(line, 300)
                spans.append(Span(text, _DIFF_MARKS.get(line[:1], "")))
            yield Row("diff", spans)


def _format_setting_change(difference: Difference, name: str) -> str:
    """Return the change to one model setting as "name: old value -> modern value"."""
    old_value = wording.format_setting(difference.old, name)
    modern_value = wording.format_setting(difference.modern, name)
    old_line, modern_line = contrast(old_value, modern_value, 80)
    return f"{make_visible(name)}: {Row('', old_line).text} -> {Row('', modern_line).text}"


def _error_outside_steps(trace: Trace) -> Failure | None:
    """Return the error that the flow itself or the loading of the code raised, or None.

    If the last step failed, the result is None, because a step's error is shown with the step.
    """
    if trace.steps and trace.steps[-1].error:
        return None
    return trace.error


def _first_error_with_traceback(trace: Trace) -> Failure | None:
    """Return the first error that has a traceback and is not an injected fault, or None."""
    failures = [_error_outside_steps(trace), *(call.error for call in trace.walk())]
    for failure in failures:
        if failure and failure.traceback and not failure.injected:
            return failure
    return None


def _format_traceback(failure: Failure | None) -> str:
    """Return the user's frames of a traceback, followed by the error's message.

    Return "" if there is no traceback, or if the error is a fault that plandiff injected.
    """
    if not failure or not failure.traceback or failure.injected:
        return ""
    # Lines of carets are dropped, since they would point at the wrong place in a wrapped line.
    lines = [line for line in failure.traceback.splitlines() if line.strip(" ^~")]
    lines = [line.removeprefix("  ") for line in lines]
    if len(lines) > _TRACEBACK_LINES:
        kept = _TRACEBACK_LINES // 2
        lines[kept:-kept] = [f"({format_count(len(lines) - 2 * kept, 'more line')})"]
    return "\n".join([*lines, shorten(str(failure), 600)])


def _output_tail(trace: Trace) -> str:
    """Return the last lines that a side printed, after a count of any earlier lines."""
    printed = trace.output.strip().splitlines()
    lines = []
    if len(printed) > _OUTPUT_LINES:
        lines.append(f"({format_count(len(printed) - _OUTPUT_LINES, 'earlier line')})")
    lines += [shorten(line, 300) for line in printed[-_OUTPUT_LINES:]]
    return "\n".join(lines)


def _rows_by_side(label: str, old: str, modern: str) -> Iterator[Row]:
    """Yield a row for each side whose text is not empty, or one row if the texts are equal."""
    if old == modern:
        texts = {"both sides": old}
    else:
        texts = {"the old side": old, "the modern side": modern}
    for side, text in texts.items():
        if text:
            yield text_row(label, f"on {side}:\n{text}")


def _runtime_rows(trace: Trace) -> Iterator[Row]:
    """Yield rows for what the target's runtime did: any pause and resume, and its last events."""
    if trace.resumed_after is not None:
        steps = format_count(trace.resumed_after, "step")
        yield text_row("pause", f"after {steps}, resumed in a new process")
    if trace.events:
        last_events = trace.events[-_OUTPUT_LINES:]
        lines = [shorten(wording.format_value(event), _BRIEF_WIDTH) for event in last_events]
        yield Row("events", [Span("\n".join(lines), "quiet")])
