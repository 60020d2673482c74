"""This module is the main path: runs become jobs, jobs become traces, and traces become results."""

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
from plandiff.gate.secrets import Secrets, path_roots
from plandiff.gate.selection import Selection
from plandiff.gate.sides import Attempt, Sides, completed_in_order, model_chooses_steps
from plandiff.gate.tasks import Tasks
from plandiff.redaction import marks
from plandiff.replay.recordings import Recording
from plandiff.replay.tool_loop import PLUMBING_NOTE
from plandiff.runtime.pool import Pool
from plandiff.trace import Trace


class Gate:
    """A Gate makes runs on a pool's workers, judges them, and redacts the results."""

    def __init__(self, pool: Pool, options: Options) -> None:
        self.options = options
        self.secrets = Secrets()
        self.sides = Sides(pool, options)
        self.tasks = Tasks(self.sides, self.secrets, options.preserve)
        self._flags = as_flags(options, pool.environment_options)

    def close(self) -> None:
        self.sides.close()

    def check(self, selection: Selection) -> Iterator[RunResult]:
        """Run both sides of each selected run, and yield the results in the selection's order.

        Environments are built first if need be. Up to `options.jobs` runs are under way at a time.
        The results have their secrets taken out.
        """
        accepted = self._load_stored_files(selection)
        self.sides.prepare(selection)
        started = (self._start(case, run) for case, run in selection)
        for attempts in completed_in_order(started, self.options.jobs):
            task, traces = attempts[-1].task, self._collect(attempts)
            result = self._judge(attempts[-1], traces, accepted.get((task.case.path, task.run.key)))
            result.options = self._flags
            if tracker := self.sides.change_tracker(task.case):
                tracker.add_hunks(result.modern, result.differences)
            # These served only the comparison, and a long suite has no room to keep them.
            for trace in (result.old, result.modern):
                trace.lines_run, trace.long_texts = [], {}
            yield task.identity.redactor.redact_for_report(result, path_roots(task.case))

    def run_old_side(self, selection: Selection) -> Iterator[tuple[Run, Trace]]:
        """Yield each run with its old side's trace. Both have their secrets taken out."""
        self._load_stored_files(selection)
        self.sides.prepare(selection, ["old"])
        started = (self._start(case, run, ["old"]) for case, run in selection)
        for attempts in completed_in_order(started, self.options.jobs):
            task, (trace,) = attempts[0].task, self._collect(attempts)
            run = self.secrets.fill_expect(task.run, trace, task.identity.redactor)
            yield task.identity.redactor.redact_for_report((run, trace), path_roots(task.case))

    def _load_stored_files(self, selection: Selection) -> dict[tuple[Path, str], Acceptance]:
        """Load the cases' recordings into `sides`, and return the cases' acceptances.

        The acceptances are in one flat dict, whose keys are (case path, run key) pairs. Under
        --strict, the dict is empty.
        """
        cases = {case.path: case for case, _ in selection}
        self.sides.recordings = {path: Recording(path) for path in cases}
        if self.options.strict:
            return {}
        return {
            (path, key): acceptance
            for path, case in cases.items()
            for key, acceptance in acceptances.load(path).upgrade_keys(case).runs.items()
        }

    def _start(self, case: Case, run: Run, sides: Sequence[Side] = SIDES) -> list[Attempt]:
        """Send a run's sides to their workers, `options.repeat` times, and return the attempts.

        The attempts alternate between the sides, old first. When recording, each attempt is waited
        for before the next one starts.
        """
        run = self.secrets.fill(run)
        if ref := self.sides.copies.ref_for(case):
            run = replace(run, old_ref=ref)
        identity = self.secrets.identity_for(run)
        tasks = [self.tasks.task_for(case, run, side, identity) for side in sides]
        attempts: list[Attempt] = []
        for task in tasks * self.options.repeat:
            old_attempt = attempts[-1] if task.side == "modern" else None
            attempts.append(self.sides.begin(task, old_attempt))
            if self.options.record:
                # The old side has to finish first, so that the modern side gets the same replies.
                attempts[-1].reply.result()
                attempts[-1].network.record()
        return attempts

    def _collect(self, attempts: list[Attempt]) -> list[Trace]:
        """Wait for a run's attempts, and return their traces in the same order.

        Where it matters, this also learns the run's secrets, and marks as missed each request whose
        recorded reply was matched by a wrong guess at a redacted secret.
        """
        traces, task = [self.sides.finish(attempt) for attempt in attempts], attempts[0].task
        has_marks = self.sides.recordings[task.case.path].has_marks
        # Concealing the result learns its secrets anyway, but a redaction mark is checked earlier.
        if has_marks or marks.START in (task.run.expect.result or "") or self.options.repeat > 1:
            task.identity.redactor.learn(traces)
            for attempt in attempts:
                attempt.conversation.check_guesses()
        return traces

    def _judge(
        self, last: Attempt, traces: list[Trace], acceptance: Acceptance | None
    ) -> RunResult:
        """Return a run's result, or that of its worst sample if --samples applies to the run.

        `traces` alternate between the sides, old first. `last` is the modern side's last attempt.
        """
        task, old_traces, modern_traces = last.task, traces[::2], traces[1::2]
        run = self.secrets.fill_expect(task.run, old_traces[0], task.identity.redactor)
        result = judge(task.case, run, old_traces, modern_traces, acceptance)
        has_tool_rounds = any(r.is_planned and r.called_a_tool for r in result.modern.planning)
        if not (model_chooses_steps(run) or has_tool_rounds) or result.verdict == "error":
            return result
        if not self.options.samples:
            # A program needs no such note, since its result says the same under `unseen`.
            if model_chooses_steps(run):
                result.notes.append(PLUMBING_NOTE)
            return result
        # The generators take one sample at a time, to stay within an endpoint's rate limit.
        sample_task = replace(task, is_sample=True)
        attempts = (self.sides.begin(sample_task, last.old) for _ in range(self.options.samples))
        samples = map(self.sides.finish, attempts)
        judged = (judge(task.case, run, old_traces, [sample], acceptance) for sample in samples)
        return sampling.combine_samples(run, result.modern, judged)
