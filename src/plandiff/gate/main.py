"""The main path: runs become jobs, jobs become traces, and traces become results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from plandiff.cases import acceptances
from plandiff.cases.acceptances import Acceptance
from plandiff.cases.case import Case, Run
from plandiff.cases.project import SIDES, Side
from plandiff.compare.result import RunResult
from plandiff.compare.verdict import judge
from plandiff.gate import sampling
from plandiff.gate.options import Options, as_flags
from plandiff.gate.secrets import Secrets, roots_of
from plandiff.gate.selection import Selection
from plandiff.gate.sides import Attempt, Sides, in_order, is_steered
from plandiff.gate.tasks import Tasks
from plandiff.redaction import marks
from plandiff.replay.recordings import Recording
from plandiff.replay.tool_loop import PLUMBING_NOTE
from plandiff.runtime.pool import Pool
from plandiff.trace import Trace


class Gate:
    def __init__(self, pool: Pool, options: Options) -> None:
        self.options = options
        self.secrets = Secrets()
        self.sides = Sides(pool, options)
        self.tasks = Tasks(self.sides, self.secrets, options.preserve)
        self._repeatable = as_flags(options, pool.choices)

    def close(self) -> None:
        self.sides.close()

    def check(self, selection: Selection) -> Iterator[RunResult]:
        """Each run's result, in the order of the selection."""
        accepted = self._open_stored(selection)
        self.sides.prepare(selection)
        started = (self._start(case, run) for case, run in selection)
        for attempts in in_order(started, self.options.jobs):
            task, traces = attempts[-1].task, self._collect(attempts)
            result = self._judge(attempts[-1], traces, accepted.get((task.case.path, task.run.key)))
            result.options = self._repeatable
            yield task.asker.redactor.conceal(result, roots_of(task.case))

    def run_old_side(self, selection: Selection) -> Iterator[tuple[Run, Trace]]:
        """Yield each run with its old side's trace. Both have their secrets taken out."""
        self._open_stored(selection)
        self.sides.prepare(selection, ["old"])
        started = (self._start(case, run, ["old"]) for case, run in selection)
        for attempts in in_order(started, self.options.jobs):
            task, (trace,) = attempts[0].task, self._collect(attempts)
            run = self.secrets.fill_expect(task.run, trace, task.asker.redactor)
            yield task.asker.redactor.conceal((run, trace), roots_of(task.case))

    def _open_stored(self, selection: Selection) -> dict[tuple[Path, str], Acceptance]:
        cases = {case.path: case for case, _ in selection}
        self.sides.recordings = {path: Recording(path) for path in cases}
        return {
            (path, key): acceptance
            for path, case in (() if self.options.strict else cases.items())
            for key, acceptance in acceptances.load(path).renamed_for(case).runs.items()
        }

    def _start(self, case: Case, run: Run, sides: Sequence[Side] = SIDES) -> list[Attempt]:
        run = self.secrets.fill(run)
        if ref := self.sides.copies.ref_for(case):
            run = replace(run, old_ref=ref)
        asker = self.secrets.asker(run)
        tasks = [self.tasks.task_for(case, run, side, asker) for side in sides]
        attempts: list[Attempt] = []
        for task in tasks * self.options.repeat:
            attempts.append(self.sides.begin(task, attempts[-1] if task.side == "modern" else None))
            if self.options.record:
                # So that it is the old side that asks, and the modern one that gets its replies.
                attempts[-1].reply.result()
                attempts[-1].network.record()
        return attempts

    def _collect(self, attempts: list[Attempt]) -> list[Trace]:
        traces, task = [self.sides.finish(attempt) for attempt in attempts], attempts[0].task
        has_marks = self.sides.recordings[task.case.path].has_marks
        # Concealing the result learns from it anyway, but a mark has to be checked before that.
        if has_marks or marks.START in (task.run.expect.result or "") or self.options.repeat > 1:
            task.asker.redactor.learn(traces)
            for attempt in attempts:
                attempt.conversation.check_guesses()
        return traces

    def _judge(self, last: Attempt, traces: list[Trace], accepted: Acceptance | None) -> RunResult:
        """`last` is the modern side's. The traces are of each side in turn."""
        task, olds, moderns = last.task, traces[::2], traces[1::2]
        run = self.secrets.fill_expect(task.run, olds[0], task.asker.redactor)
        result = judge(task.case, run, olds, moderns, accepted)
        has_rounds = any(r.is_planned and r.called_a_tool for r in result.modern.planning)
        if not (is_steered(run) or has_rounds) or result.verdict == "error":
            return result
        if not self.options.samples:
            # A program says as much under `unseen`.
            result.notes += [PLUMBING_NOTE] * is_steered(run)
            return result
        # One at a time, to stay within an endpoint's rate limit.
        tasks = [replace(task, is_sample=True)] * self.options.samples
        samples = map(self.sides.finish, (self.sides.begin(t, last.old) for t in tasks))
        judged = (judge(task.case, run, olds, [sample], accepted) for sample in samples)
        return sampling.tally(run, result.modern, judged)
