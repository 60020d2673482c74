"""Running one side of one run: a job for its worker, a model to talk to, and then its trace."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from plandiff.cases.case import Case, Run
from plandiff.cases.project import SIDES, Side
from plandiff.errors import PlandiffError
from plandiff.gate.options import Options
from plandiff.gate.selection import Selection, refuse
from plandiff.plans.targets import target_named
from plandiff.replay.conversation import Conversation
from plandiff.replay.goals import Goals
from plandiff.replay.network import Network
from plandiff.replay.recordings import Asker, Recording
from plandiff.replay.server import ModelServer
from plandiff.replay.tool_loop import ToolLoop
from plandiff.runtime import jobs, traces
from plandiff.runtime.copies import Copies
from plandiff.runtime.pool import Pool, Seat, Warming
from plandiff.runtime.visitor import Visitor
from plandiff.runtime.workers import Reply
from plandiff.trace import Trace
from plandiff.worker import wire


@dataclass(frozen=True)
class Task:
    case: Case
    run: Run
    side: Side
    work: wire.Work
    asker: Asker
    # Whether the real model chooses its steps.
    is_sample: bool = False
    # What it goes on with after a pause, if the plan is edited in between.
    resumes_with: wire.Work | None = None
    # Whether a program is to tell of its plans' functions.
    describes: bool = False

    @cached_property
    def code(self) -> str:
        """All that may bear on what its imports do."""
        run = self.run
        variables = run.env, run.unset, run.dotenv
        pythonpath = self.case.project.pythonpath
        return repr((pythonpath, run.code(self.side), variables, run.files, run.clock))


@dataclass(frozen=True)
class Attempt:
    """A task on its way through a worker."""

    task: Task
    job: wire.Job
    reply: Future[Reply]
    conversation: Conversation
    network: Network
    old: "Attempt | None" = None
    visitor: Visitor | None = None


def is_steered(run: Run) -> bool:
    """Whether a model chooses the modern side's steps, and there is a plan to hold it to."""
    return run.plan is not None and target_named(run.target).model_chooses


def _refusal_to_resume(task: Task) -> Future[Reply] | None:
    """Return a failed reply if the task is to pause on a target that cannot resume."""
    run = task.run
    obstacle = target_named(run.target).cannot_resume
    if not (obstacle and task.side == "modern" and run.pause and not run.modern.flow):
        return None
    refusal: Future[Reply] = Future()
    refusal.set_result(Reply(failure=f"{run.target} cannot resume: {obstacle}"))
    return refusal


class Sides:
    def __init__(self, pool: Pool, options: Options) -> None:
        self.recordings: dict[Path, Recording] = {}
        self.model = ModelServer()
        self.copies = Copies(pool.choices.old_ref)
        self._pool = pool
        self._options = options
        self._warming = Warming()

    def close(self) -> None:
        self.model.close()
        self.copies.close()

    def check_ranges(self, selection: Selection) -> None:
        refuse(self._pool, selection)

    def prepare(self, selection: Selection, sides: Sequence[Side] = SIDES) -> None:
        """Build the environments that these runs need, and no others."""
        self.check_ranges(selection)
        self.copies.prepare(selection, sides)
        kinds = {(c.project, r.target, r.old.style, r.modern.style): (c, r) for c, r in selection}
        self._pool.prepare([self._seat(*like, side) for like in kinds.values() for side in sides])

    def begin(self, task: Task, old: Attempt | None = None) -> Attempt:
        """Send a task to its worker. A modern task is given the attempt of its `old` side."""
        case, run, side = task.case, task.run, task.side
        seat = self._seat(case, run, side)
        packages = self._warming.packages(seat, task.code)
        worker, folder = self._pool.worker(seat, packages)
        number = next(self._pool.job_numbers)
        placement = self.copies.placement(case, run, side, str(folder / f"{number:08}"))
        recording = self.recordings.get(case.path) or Recording(case.path)
        conversation = self._conversation(task, old, recording, placement.aliases)
        records = self._options.record and task.work["kind"] != "describe"
        network = Network(
            run, recording, task.asker, placement.aliases, records=records, leads=side == "old"
        )
        visitor = Visitor(run.visits) if run.visits and task.work["kind"] == "program" else None
        setup = jobs.Setup(
            number,
            placement,
            model_url=self.model.begin(conversation, network),
            warm=[*self._warming.sdk_modules(seat), *packages],
            draws=recording.draws.get(run.name),
            asks_services=records and side == "old",
            notes_contracts=task.describes,
            visitor_port=visitor.port if visitor else 0,
        )
        job = jobs.build_job(case, run, side, task.work, setup)
        if refusal := _refusal_to_resume(task):
            return Attempt(task, job, refusal, conversation, network)
        if visitor:
            visitor.start(job)
        reply = worker.submit(job)
        if visitor:
            reply.add_done_callback(lambda _: visitor.note_end())
        return Attempt(task, job, reply, conversation, network, old, visitor)

    def _conversation(
        self, task: Task, old: Attempt | None, recording: Recording, aliases: dict[str, str]
    ) -> Conversation:
        """Return the model's part in one side of a run."""
        run, upstream = task.run, self._options.upstream
        chooser = upstream if task.is_sample else None
        loop = ToolLoop(run, chooser) if task.side == "modern" and is_steered(run) else None
        goals = Goals(run, chooser, lambda: old.reply.result().events if old else ())
        recorded = None if self._options.samples else upstream
        return Conversation(run.model, recording, task.asker, recorded, goals, loop, aliases)

    def finish(self, attempt: Attempt, *, retry: bool = True) -> Trace:
        task, conversation, reply = attempt.task, attempt.conversation, attempt.reply.result()
        seat = self._seat(task.case, task.run, task.side)
        visits = attempt.visitor.result() if attempt.visitor else None
        trace = traces.assemble(reply, conversation.requests, attempt.network.sent, visits)
        if trace.status == "paused":
            is_same = task.resumes_with in (None, task.work)
            work = attempt.job["work"] if is_same else task.resumes_with or task.work
            job = jobs.resumed(attempt.job, task.run, work, trace, next(self._pool.job_numbers))
            rest = self._pool.worker(seat)[0].submit(job).result()
            rest.events[:0] = reply.events
            trace = traces.assemble(rest, conversation.requests, attempt.network.sent)
        attempt.network.record()
        self._warming.learn(seat, task.code, trace.imports)
        self.model.end(attempt.job["model"]["url"])
        if reply.job and not reply.ready:
            if not (retry and self._pool.repair(seat)):
                raise PlandiffError(f"on the {task.side} side, {reply.failure}")
            return self.finish(self.begin(task, attempt.old), retry=False)
        if conversation.tool_loop:
            conversation.tool_loop.add_to(trace)
        conversation.goals.add_to(trace)
        if checkout := self.copies.checkout(task.case, task.side):
            trace.commit = checkout.commit
        trace.blind_spots += self.copies.blind_spots(task.case, task.run, task.side)
        trace.breakdown = trace.breakdown or conversation.breakdown
        waited = conversation.endpoint_seconds()
        if trace.status == "timeout" and waited > task.run.timeout / 2 and not trace.breakdown:
            trace.breakdown = f"the endpoint took {waited:.0f} s of the run's `timeout`; raise that"
        return trace

    def _seat(self, case: Case, run: Run, side: Side) -> Seat:
        seat = self._pool.seat(case.project, side, target_named(run.target))
        return seat.for_style(run.code(side).style)


# How far the runs that are done may get ahead of a slow one, whose result must come first.
_LOOKAHEAD = 256


def in_order(runs: Iterator[list[Attempt]], at_once: int) -> Iterator[list[Attempt]]:
    """Taking a run from `runs` starts it. Each is given when it and all before it are done."""
    started: deque[list[Attempt]] = deque()
    busy: list[list[Future[Reply]]] = []
    while True:
        busy = [left for replies in busy if (left := [r for r in replies if not r.done()])]
        if started and all(attempt.reply.done() for attempt in started[0]):
            yield started.popleft()
        elif len(busy) < at_once and len(started) < _LOOKAHEAD and (fresh := next(runs, None)):
            started.append(fresh)
            busy.append([attempt.reply for attempt in fresh])
        elif started:
            wait(list(itertools.chain(*busy)), return_when=FIRST_COMPLETED)
        else:
            return
