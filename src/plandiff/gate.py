"""The main path: runs become jobs, jobs become traces, and traces become results."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from plandiff import sampling
from plandiff.cases import acceptances, stored
from plandiff.cases.acceptances import Acceptance
from plandiff.cases.case import SIDES, Case, Compare, Expect, Run, Side
from plandiff.compare.result import RunResult
from plandiff.compare.verdict import judge
from plandiff.errors import PlandiffError, UsageError
from plandiff.plans.flows.preserving import preserve
from plandiff.plans.targets import target_named
from plandiff.redaction import marks
from plandiff.redaction.filling import filled
from plandiff.redaction.paths import roots_of
from plandiff.redaction.redactor import Redactor
from plandiff.replay.conversation import Conversation
from plandiff.replay.recordings import Asker, Recording
from plandiff.replay.server import ModelServer
from plandiff.replay.tool_loop import PLUMBING_NOTE, ToolLoop
from plandiff.runtime import jobs, traces
from plandiff.runtime.pool import Pool, Seat
from plandiff.runtime.workers import Reply
from plandiff.trace import Trace
from plandiff.worker import wire

if TYPE_CHECKING:
    from plandiff.replay.upstream import Upstream

Selection = Sequence[tuple[Case, Run]]
T = TypeVar("T")

# How far the runs that are done may get ahead of a slow one, whose result must come first.
_LOOKAHEAD = 256


@dataclass(frozen=True)
class Sampling:
    """A real model that chooses the steps, and how often to ask it for each run."""

    upstream: "Upstream"
    count: int


@dataclass(frozen=True)
class Options:
    strict: bool = False
    repeat: int = 1
    jobs: int = 1
    upstream: "Upstream | None" = None
    sampling: Sampling | None = None
    # The old executor's quirks that translations keep, by cause.
    preserve: frozenset[str] = frozenset()


@dataclass(frozen=True)
class _Attempt:
    """One side of one run, on its way through a worker."""

    side: Side
    job: wire.Job
    reply: Future[Reply]
    conversation: Conversation


def is_steered(run: Run) -> bool:
    """Whether a model chooses the modern side's steps, and there is a plan to hold it to."""
    return run.plan is not None and target_named(run.target).model_chooses


def _for_loading(run: Run) -> Run:
    """Without what cannot bear on loading its code. Whatever is not named here is taken to."""
    return replace(
        run,
        name="",
        line=0,
        plan=None,
        edited=False,
        goal="",
        allow_missing_functions=False,
        arguments={},
        faults=(),
        expect=Expect(),
        compare=Compare(),
        pause=None,
    )


class Gate:
    def __init__(self, pool: Pool, options: Options) -> None:
        self.recordings: dict[Path, Recording] = {}
        self._pool = pool
        self._options = options
        self._model = ModelServer()
        self._described: dict[str, tuple[Trace, Trace]] = {}
        self._numbers = itertools.count(1)
        self._supplied = marks.supplied()
        self._environment = Redactor().learn_environment()

    def close(self) -> None:
        self._model.close()

    def prepare(self, selection: Selection) -> None:
        """Build the environments that these runs need, and no others."""
        kinds = {(case.project, run.target): (case, run) for case, run in selection}
        self._pool.prepare(self._seat(*kind, side) for kind in kinds.values() for side in SIDES)

    def check(self, selection: Selection, *, akin: Sequence[Run] = ()) -> Iterator[RunResult]:
        """Each run's result, in the order of the selection, judged as it is and then concealed.

        `akin` are runs that these were derived from, and whose secrets they may therefore hold.
        """
        cases = {case.path: case for case, _ in selection}
        accepted = {
            path: {} if self._options.strict else acceptances.load(path).renamed_for(case).runs
            for path, case in cases.items()
        }
        self.recordings = {path: Recording(path) for path in cases}
        self.prepare(selection)
        for case, run, attempts in self._in_order(selection, self._environment.copy().learn(akin)):
            result = self._judge(case, run, attempts, accepted[case.path].get(run.key))
            yield attempts[0].conversation.asker.redactor.conceal(result, roots_of(case))

    def describe(self, case: Case, run: Run) -> tuple[Trace, Trace]:
        """Load a run's code on both sides and call none of it. The traces hold its contracts."""
        run = filled(_for_loading(run), self._supplied)
        # Code may ask the model while it loads.
        recording = stored.beside(case.path, "replies").exists() and case.path
        key = repr((case.project, case.path.parent, recording, run))
        if key not in self._described:
            self.prepare([(case, run)])
            asker = Asker(run.name, self._environment.copy().learn(run))
            attempts = [
                self._submit(case, run, s, {"kind": "describe", "text": ""}, asker) for s in SIDES
            ]
            old, modern = (self._trace(case, run, attempt) for attempt in attempts)
            asker.redactor.learn(old.contracts, modern.contracts)
            self._described[key] = asker.redactor.conceal((old, modern), roots_of(case))
        return self._described[key]

    def conceal(self, selection: Selection, value: T) -> T:
        """For what is printed of these runs and is no result: findings, warnings, a flow's text."""
        contracts = [trace.contracts for pair in self._described.values() for trace in pair]
        redactor = self._environment.copy().learn([run for _, run in selection], contracts)
        roots = dict.fromkeys(root for case, _ in selection for root in roots_of(case))
        return redactor.conceal(value, tuple(sorted(roots, reverse=True)))

    def program_for(self, case: Case, run: Run, side: Side) -> wire.Program:
        program = jobs.program_for(run, side)
        if program["kind"] == "translation" and self._options.preserve:
            assert run.plan is not None
            if run.target != "kernel":
                raise UsageError(f"--preserve writes explicit calls, and no flow for {run.target}")
            old, modern = self.describe(case, run)
            # If the code does not load, the run itself will say so.
            if old.loaded and modern.loaded:
                flow = preserve(
                    run.plan,
                    run.goal,
                    old.sdk,
                    old.contracts,
                    modern.contracts,
                    self._options.preserve,
                    allow_missing=run.allow_missing_functions,
                )
                return {"kind": "translation", "text": flow}
        return program

    def _judge(
        self, case: Case, run: Run, attempts: list[_Attempt], acceptance: Acceptance | None
    ) -> RunResult:
        olds, moderns = (
            [self._trace(case, run, a) for a in attempts if a.side == side] for side in SIDES
        )
        redactor = attempts[0].conversation.asker.redactor
        expected = run.expect.result or ""
        # Concealing the result learns from it anyway, but a mark has to be checked before that.
        if self.recordings[case.path].has_marks or marks.START in expected or len(olds) > 1:
            redactor.learn(olds, moderns)
            for attempt in attempts:
                attempt.conversation.check_guesses()
            if redactor.fits(expected, olds[0].result or "") and marks.START in expected:
                run = replace(run, expect=replace(run.expect, result=olds[0].result))
        run = replace(run, expect=filled(run, self._supplied).expect) if self._supplied else run
        trap = target_named(run.target).trap
        result = judge(case, run, olds, moderns, acceptance, trap)
        if is_steered(run) and result.verdict != "error":
            if self._options.sampling:
                samples = self._samples(case, run, attempts[-1], self._options.sampling)
                judged = (judge(case, run, olds, [s], acceptance, trap) for s in samples)
                return sampling.tally(run, moderns[0], judged)
            result.notes.append(PLUMBING_NOTE)
        return result

    def _in_order(
        self, selection: Selection, redactor: Redactor
    ) -> Iterator[tuple[Case, Run, list[_Attempt]]]:
        """Keep `jobs` runs going at once, and hand each over when it and all before it are done."""
        waiting = deque(selection)
        started: deque[tuple[Case, Run, list[_Attempt]]] = deque()
        busy: list[list[Future[Reply]]] = []
        while waiting or started:
            busy = [left for replies in busy if (left := [r for r in replies if not r.done()])]
            if started and all(attempt.reply.done() for attempt in started[0][2]):
                yield started.popleft()
            elif waiting and len(busy) < self._options.jobs and len(started) < _LOOKAHEAD:
                case, run = waiting.popleft()
                # `expect` waits, as its mark may stand for the secret in an escaped form.
                run = replace(filled(run, self._supplied), expect=run.expect)
                attempts = self._start(case, run, Asker(run.name, redactor.copy().learn(run)))
                started.append((case, run, attempts))
                busy.append([attempt.reply for attempt in attempts])
            else:
                wait(list(itertools.chain(*busy)), return_when=FIRST_COMPLETED)

    def _start(self, case: Case, run: Run, asker: Asker) -> list[_Attempt]:
        programs = {side: self.program_for(case, run, side) for side in SIDES}
        tries = range(self._options.repeat)
        return [self._submit(case, run, s, programs[s], asker) for _ in tries for s in SIDES]

    def _samples(self, case: Case, run: Run, like: _Attempt, wanted: Sampling) -> Iterator[Trace]:
        # One at a time, to stay within an endpoint's rate limit.
        program, asker = like.job["program"], like.conversation.asker
        for _ in range(wanted.count):
            attempt = self._submit(case, run, "modern", program, asker, wanted.upstream)
            yield self._trace(case, run, attempt)

    def _seat(self, case: Case, run: Run, side: Side) -> Seat:
        return self._pool.seat(case.project, side, target_named(run.target))

    def _submit(
        self,
        case: Case,
        run: Run,
        side: Side,
        program: wire.Program,
        asker: Asker,
        chooser: "Upstream | None" = None,
    ) -> _Attempt:
        worker, folder = self._pool.worker(self._seat(case, run, side))
        recording = self.recordings.get(case.path) or Recording(case.path)
        loop = ToolLoop(run, chooser) if side == "modern" and is_steered(run) else None
        conversation = Conversation(run.model, recording, asker, self._options.upstream, loop)
        url = self._model.begin(conversation)
        job = jobs.build_job(
            case, run, side, program, number=next(self._numbers), folder=folder, model_url=url
        )
        conversation.aliases = wire.aliases(job)
        obstacle = target_named(run.target).cannot_resume
        if obstacle and side == "modern" and run.pause and not run.modern.flow:
            refusal: Future[Reply] = Future()
            refusal.set_result(
                Reply(
                    ready=wire.Ready(0, "", "", []),
                    failure=f"{run.target} cannot resume: {obstacle}",
                )
            )
            return _Attempt(side, job, refusal, conversation)
        return _Attempt(side, job, worker.submit(job), conversation)

    def _trace(self, case: Case, run: Run, attempt: _Attempt, *, retry: bool = True) -> Trace:
        reply, seat = attempt.reply.result(), self._seat(case, run, attempt.side)
        trace = traces.assemble(reply, attempt.conversation.requests)
        if trace.status == "paused":
            job = jobs.resumed(attempt.job, run, attempt.side, trace, next(self._numbers))
            rest = self._pool.worker(seat)[0].submit(job).result()
            rest.events[:0] = reply.events
            trace = traces.assemble(rest, attempt.conversation.requests)
        self._model.end(attempt.job["model"]["url"])
        loop = attempt.conversation.tool_loop
        if reply.ready is None:
            if not (retry and self._pool.repair(seat)):
                raise PlandiffError(f"on the {attempt.side} side, {reply.failure}")
            asker, chooser = attempt.conversation.asker, loop.upstream if loop else None
            again = self._submit(case, run, attempt.side, attempt.job["program"], asker, chooser)
            return self._trace(case, run, again, retry=False)
        if loop:
            loop.add_to(trace)
        trace.breakdown = trace.breakdown or attempt.conversation.breakdown
        return trace
