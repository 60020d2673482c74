"""The one view of a result. It decides order, folding and wording, and the formats only render it.

All text here is safe to show: control characters are spelt out, and only a newline ends a line.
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
from plandiff.report.contrast import Line, Span, contrast
from plandiff.report.wording import count, shorten, visible
from plandiff.trace import Trace
from plandiff.worker.wire import Failure

_BRIEF_WIDTH = 200
_FULL_WIDTH = 800
_DIFFERENCES_SHOWN = 20
_OUTPUT_LINES = 15
_TRACEBACK_LINES = 12


class Row(NamedTuple):
    label: str
    line: Line
    # To be kept on one line, so that it can be copied.
    is_command: bool = False

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.line)


def said(label: str, text: str) -> Row:
    return Row(
        label, [Span("\n".join(shorten(line, 2000) for line in wording.visible_lines(text)))]
    )


def plain_lines(rows: Iterable[Row]) -> list[str]:
    return [
        f"{'' if number else row.label:7}{line}"
        for row in rows
        for number, line in enumerate(row.text.split("\n"))
    ]


@dataclass
class RunView:
    run: RunResult

    @property
    def title(self) -> str:
        return visible(f"{self.run.case} > {self.run.key}")

    @cached_property
    def leading(self) -> list[Difference]:
        """What is not accepted comes first. A knock-on counts only if no cause is left to show."""
        fresh = [d for d in self.run.differences if not d.accepted]
        causing = [d for d in fresh if d.cause != "knock-on"] or fresh[:1]
        return causing + [d for d in self.run.differences if d.accepted and d.cause != "knock-on"]

    @property
    def open_causes(self) -> list[str]:
        return list(dict.fromkeys(visible(d.cause) for d in self.leading if not d.accepted))

    @property
    def reason(self) -> str:
        """In one line."""
        reasons = [*self.run.problems, *map(wording.why, self.leading), self.run.verdict]
        return shorten(wording.visible_lines(reasons[0])[0], 300)

    def brief(self, *, can_explain: bool = True) -> Iterator[Row]:
        """What differs first, why, and what to do."""
        run, lead = self.run, next(iter(self.leading), None)
        yield from (said("why", problem) for problem in run.problems)
        if lead and lead.cause == "model-settings":
            yield said("why", "model-settings, as listed for the whole suite")
        elif lead:
            yield from _difference(lead, _BRIEF_WIDTH)
        if not run.passed:
            yield from _by_side(
                "trace", *(_traceback(_own_error(t)) for t in (run.old, run.modern))
            )
        if run.verdict == "accepted":
            yield said("reason", run.reason or "")
        yield from self._remarks()
        if can_explain and not run.passed:
            yield Row("more", [Span(wording.command("explain", run), "quiet")], is_command=True)

    def blocks(self, notes: Sequence[str] = (), *, can_explain: bool = True) -> list[list[Row]]:
        """All that there is to say, in the order of its use to a reader who must act on it."""
        run, shown = self.run, self.leading[:_DIFFERENCES_SHOWN]
        first, *others = [_difference(difference, _FULL_WIDTH) for difference in shown] or [
            iter(())
        ]
        blocks = [
            (said("why", problem) for problem in run.problems),
            first,
            _by_side("trace", *(_traceback(_first_error(t)) for t in (run.old, run.modern))),
            self._next_steps(can_explain),
            *others,
            self._folded(len(shown)),
            [said("reason", run.reason)] if run.reason else [],
            [*self._remarks(), *(said("note", note) for note in notes)],
            _runtime(run.modern),
            _by_side("output", _output(run.old), _output(run.modern)),
        ]
        return [rows for block in blocks if (rows := list(block))]

    def _remarks(self) -> Iterator[Row]:
        yield from (said("unseen", line) for line in wording.unseen_of(self.run))
        yield from (said("note", note) for note in self.run.notes)

    def _folded(self, shown: int) -> Iterator[Row]:
        if left := len(self.leading) - shown:
            yield said(
                "more", f"{count(left, 'more difference')} past the first {shown}; --json has all"
            )
        if knock_ons := len(self.run.differences) - len(self.leading):
            yield Row(
                "then", [Span(f"{count(knock_ons, 'more difference')} as a knock-on", "quiet")]
            )

    def _next_steps(self, can_explain: bool) -> Iterator[Row]:
        run, steps = self.run, {}
        if can_explain and not run.passed:
            steps["to see every step"] = wording.command("explain", run)
        if run.verdict == "diverged" and why_not_acceptable(run) is None:
            is_keepable = any(wording.cause_of(d).is_quirk and not d.accepted for d in self.leading)
            if is_keepable and run.target == "kernel" and "--preserve" not in run.options:
                steps["to keep the old behaviour"] = wording.command("migrate", run) + " --preserve"
            steps["to take the new behaviour"] = wording.command("accept", run) + ' --reason "..."'
        for number, (purpose, command) in enumerate(steps.items()):
            yield said("" if number else "next", f"{purpose}:")
            yield Row("", [Span(command)], is_command=True)


@dataclass
class SuiteView:
    report: Report

    @cached_property
    def runs(self) -> list[RunView]:
        """The gravest first, and otherwise in their own order."""
        ordered = sorted(
            self.report.runs, key=lambda run: (run.passed, run.verdict != "error", run.is_quiet)
        )
        return [RunView(run) for run in ordered]

    @property
    def passed(self) -> bool:
        return self.report.exit_code() == 0

    @property
    def headline(self) -> str:
        failing, total = sum(not run.passed for run in self.report.runs), len(self.report.runs)
        if self.passed:
            return "The gate passed: no run needs attention."
        if not failing:
            return "The gate failed: the report is incomplete."
        verb = "needs" if failing == 1 else "need"
        return f"The gate failed: {failing:,} of {count(total, 'run')} {verb} attention."

    @property
    def versions(self) -> str:
        return visible(wording.versions(self.report.runs))

    @cached_property
    def causes(self) -> list[tuple[str, int, str]]:
        """Those that fail a run, the most frequent first: the name, its runs and its meaning."""
        counts = Counter(cause for view in self.runs for cause in view.open_causes)
        return [(c, n, CAUSES[c].meaning if c in CAUSES else "") for c, n in counts.most_common()]

    @cached_property
    def settings(self) -> list[str]:
        """What the SDKs send the model differently, once for the suite."""
        changes: Counter[str] = Counter()
        for run in self.report.runs:
            differing = [d for d in run.differences if d.cause == "model-settings"]
            changes.update({_setting(d, name) for d in differing for name in {*d.old, *d.modern}})
        return [f"{line} ({count(runs, 'run')})" for line, runs in sorted(changes.items())]

    @property
    def settings_remedy(self) -> Row:
        return said("fix", CAUSES["model-settings"].remedy)

    @property
    def notes(self) -> list[Row]:
        return [said("note", note) for note in self.report.notes]


def _difference(difference: Difference, width: int) -> Iterator[Row]:
    old, modern = contrast(*wording.sides_of(difference), width)
    is_unstable = difference.cause == "unstable"
    yield said("at", wording.place_of(difference) + ", accepted" * difference.accepted)
    yield Row("first" if is_unstable else "old", old)
    yield Row("again" if is_unstable else "modern", modern)
    yield said("why", shorten(wording.why(difference), 600))
    if not difference.accepted and (remedy := wording.cause_of(difference).remedy):
        yield said("fix", remedy)


def _setting(difference: Difference, name: str) -> str:
    texts = (wording.setting(side, name) for side in (difference.old, difference.modern))
    old, modern = (Row("", line).text for line in contrast(next(texts), next(texts), 80))
    return f"{visible(name)}: {old} -> {modern}"


def _own_error(trace: Trace) -> Failure | None:
    """That of a flow or of loading. A step's error is shown with the step."""
    return None if trace.steps and trace.steps[-1].error else trace.error


def _first_error(trace: Trace) -> Failure | None:
    failures = [_own_error(trace), *(call.error for call in trace.walk())]
    return next((f for f in failures if f and f.traceback and not f.injected), None)


def _traceback(failure: Failure | None) -> str:
    if not (failure and failure.traceback) or failure.injected:
        return ""
    # Carets would point at the wrong place in a line that is wrapped.
    frames = [line for line in failure.traceback.splitlines() if line.strip(" ^~")][
        -_TRACEBACK_LINES:
    ]
    return "\n".join([*(line.removeprefix("  ") for line in frames), shorten(str(failure), 600)])


def _output(trace: Trace) -> str:
    printed = trace.output.strip().splitlines()
    cut = [f"({count(len(printed) - _OUTPUT_LINES, 'earlier line')})"] * (
        len(printed) > _OUTPUT_LINES
    )
    return "\n".join([*cut, *(shorten(line, 300) for line in printed[-_OUTPUT_LINES:])])


def _by_side(label: str, old: str, modern: str) -> Iterator[Row]:
    sides = (
        {"both sides": old} if old == modern else {"the old side": old, "the modern side": modern}
    )
    yield from (said(label, f"on {side}:\n{text}") for side, text in sides.items() if text)


def _runtime(trace: Trace) -> Iterator[Row]:
    if trace.resumed_after is not None:
        yield said("pause", f"after {count(trace.resumed_after, 'step')}, resumed in a new process")
    if trace.events:
        shown = (shorten(wording.show(e), _BRIEF_WIDTH) for e in trace.events[-_OUTPUT_LINES:])
        yield Row("events", [Span("\n".join(shown), "quiet")])
