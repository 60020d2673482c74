"""The main path: runs become jobs, jobs become traces, and traces become results."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from plandiff.cases import acceptances
from plandiff.cases.model import SIDES, Case, Run, Side
from plandiff.compare.result import RunResult
from plandiff.compare.trace import Trace
from plandiff.compare.verdict import judge
from plandiff.errors import PlandiffError
from plandiff.model.conversation import Conversation
from plandiff.model.recordings import Recording
from plandiff.model.server import ModelServer
from plandiff.plans.preserving import preserve
from plandiff.runtime import jobs, traces
from plandiff.runtime.pool import Pool
from plandiff.runtime.workers import Reply
from plandiff.worker import wire

if TYPE_CHECKING:
    from plandiff.model.upstream import Upstream

Selection = Sequence[tuple[Case, Run]]

# How far the runs that are done may get ahead of a slow one, whose result must come first.
_LOOKAHEAD = 256


@dataclass(frozen=True)
class Options:
    strict: bool = False
    repeat: int = 1
    jobs: int = 1
    upstream: "Upstream | None" = None
    # The old executor's habits that translations keep, by cause.
    preserve: frozenset[str] = frozenset()


@dataclass(frozen=True)
class _Attempt:
    """One side of one run, on its way through a worker."""

    side: Side
    program: wire.Program
    reply: Future[Reply]
    conversation: Conversation
    model_url: str


class Gate:
    def __init__(self, pool: Pool, options: Options) -> None:
        self.recordings: dict[Path, Recording] = {}
        self._pool = pool
        self._options = options
        self._model = ModelServer()
        self._described: dict[str, tuple[Trace, Trace]] = {}
        self._numbers = itertools.count(1)

    def close(self) -> None:
        self._model.close()

    def check(self, selection: Selection) -> Iterator[RunResult]:
        """Each run's result, in the order of the selection."""
        cases = {case.path: case for case, _ in selection}
        accepted = {} if self._options.strict else {p: acceptances.load(p).runs for p in cases}
        self.recordings = {path: Recording(path) for path in cases}
        self._pool.prepare(case.project for case in cases.values())
        for case, run, attempts in self._in_order(selection):
            olds, moderns = (
                [self._trace(case, run, a) for a in attempts if a.side == side] for side in SIDES
            )
            yield judge(case, run, olds, moderns, accepted.get(case.path, {}).get(run.name))

    def describe(self, case: Case, run: Run) -> tuple[Trace, Trace]:
        """Load a run's code on both sides and call none of it. The traces hold its contracts."""
        key = repr(
            (case.project, case.path.parent, run.old, run.modern, run.memory, run.env, run.files)
        )
        if key not in self._described:
            self._pool.prepare([case.project])
            attempts = [self._submit(case, run, side, {"kind": "describe"}) for side in SIDES]
            old, modern = (self._trace(case, run, attempt) for attempt in attempts)
            self._described[key] = old, modern
        return self._described[key]

    def program_for(self, case: Case, run: Run, side: Side) -> wire.Program:
        program = jobs.program_for(run, side)
        if program["kind"] == "translation" and self._options.preserve:
            assert run.plan is not None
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

    def _in_order(self, selection: Selection) -> Iterator[tuple[Case, Run, list[_Attempt]]]:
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
                attempts = self._start(case, run)
                started.append((case, run, attempts))
                busy.append([attempt.reply for attempt in attempts])
            else:
                wait(list(itertools.chain(*busy)), return_when=FIRST_COMPLETED)

    def _start(self, case: Case, run: Run) -> list[_Attempt]:
        programs = {side: self.program_for(case, run, side) for side in SIDES}
        tries = range(self._options.repeat)
        return [self._submit(case, run, side, programs[side]) for _ in tries for side in SIDES]

    def _submit(self, case: Case, run: Run, side: Side, program: wire.Program) -> _Attempt:
        worker, folder = self._pool.worker(self._pool.seat(case.project, side))
        recording = self.recordings.get(case.path) or Recording(case.path)
        conversation = Conversation(run.model, recording, self._options.upstream)
        url = self._model.begin(conversation)
        job = jobs.build_job(
            case, run, side, program, number=next(self._numbers), folder=folder, model_url=url
        )
        conversation.aliases = wire.aliases(job)
        return _Attempt(side, program, worker.submit(job), conversation, url)

    def _trace(self, case: Case, run: Run, attempt: _Attempt, *, retry: bool = True) -> Trace:
        reply = attempt.reply.result()
        self._model.end(attempt.model_url)
        if reply.ready is None:
            if not (retry and self._pool.repair(self._pool.seat(case.project, attempt.side))):
                raise PlandiffError(f"on the {attempt.side} side, {reply.failure}")
            again = self._submit(case, run, attempt.side, attempt.program)
            return self._trace(case, run, again, retry=False)
        trace = traces.assemble(reply, attempt.conversation.requests)
        trace.breakdown = trace.breakdown or attempt.conversation.breakdown
        return trace
