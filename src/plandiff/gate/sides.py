"""Running one side of one run: a job for its worker, a model to talk to, and then its trace."""

from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from plandiff.cases.case import SIDES, Case, Run, Side
from plandiff.errors import PlandiffError
from plandiff.gate import ranges
from plandiff.gate.options import Options
from plandiff.gate.selecting import Selection
from plandiff.plans.targets import target_named
from plandiff.replay.conversation import Conversation
from plandiff.replay.network import Network
from plandiff.replay.recordings import Asker, Recording
from plandiff.replay.server import ModelServer
from plandiff.replay.tool_loop import ToolLoop
from plandiff.runtime import jobs, traces
from plandiff.runtime.pool import Pool, Seat
from plandiff.runtime.warming import Warming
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

    @cached_property
    def code(self) -> str:
        """All that may bear on what its imports do."""
        run = self.run
        return repr(
            (self.case.project.pythonpath, run.code(self.side), run.env, run.files, run.clock)
        )


@dataclass(frozen=True)
class Attempt:
    """A task on its way through a worker."""

    task: Task
    job: wire.Job
    reply: Future[Reply]
    conversation: Conversation
    network: Network


def is_steered(run: Run) -> bool:
    """Whether a model chooses the modern side's steps, and there is a plan to hold it to."""
    return run.plan is not None and target_named(run.target).model_chooses


class Sides:
    def __init__(self, pool: Pool, options: Options) -> None:
        self.recordings: dict[Path, Recording] = {}
        self.model = ModelServer()
        self._pool = pool
        self._options = options
        self._warming = Warming()

    def check_ranges(self, selection: Selection) -> None:
        ranges.refuse(self._pool, selection)

    def prepare(self, selection: Selection) -> None:
        """Build the environments that these runs need, and no others."""
        self.check_ranges(selection)
        kinds = dict.fromkeys((case.project, run.target) for case, run in selection)
        self._pool.prepare(self._pool.seat(p, s, target_named(t)) for p, t in kinds for s in SIDES)

    def begin(self, task: Task) -> Attempt:
        case, run, side, upstream = task.case, task.run, task.side, self._options.upstream
        seat = self._seat(task)
        packages = self._warming.packages(seat, task.code)
        worker, folder = self._pool.worker(seat, packages)
        recording = self.recordings.get(case.path) or Recording(case.path)
        steers = side == "modern" and is_steered(run)
        loop = ToolLoop(run, upstream if task.is_sample else None) if steers else None
        recorded = None if self._options.samples else upstream
        conversation = Conversation(run.model, recording, task.asker, recorded, loop)
        records = self._options.record and task.work["kind"] != "describe"
        network = Network(run, recording, task.asker, records=records, leads=side == "old")
        url = self.model.begin(conversation, network)
        job = jobs.build_job(case, run, side, task.work, next(self._pool.job_numbers), folder, url)
        job["warm"] = [*self._warming.sdk_modules(seat), *packages]
        conversation.aliases = network.values.aliases = wire.aliases(job)
        job["is_offline"] &= not (records and side == "old")
        obstacle = target_named(run.target).cannot_resume
        if obstacle and side == "modern" and run.pause and not run.modern.flow:
            refusal: Future[Reply] = Future()
            refusal.set_result(Reply(failure=f"{run.target} cannot resume: {obstacle}"))
            return Attempt(task, job, refusal, conversation, network)
        return Attempt(task, job, worker.submit(job), conversation, network)

    def finish(self, attempt: Attempt, *, retry: bool = True) -> Trace:
        task, conversation, reply = attempt.task, attempt.conversation, attempt.reply.result()
        trace = traces.assemble(reply, conversation.requests, attempt.network.sent)
        if trace.status == "paused":
            work = task.resumes_with or task.work
            job = jobs.resumed(attempt.job, task.run, work, trace, next(self._pool.job_numbers))
            rest = self._pool.worker(self._seat(task))[0].submit(job).result()
            rest.events[:0] = reply.events
            trace = traces.assemble(rest, conversation.requests, attempt.network.sent)
        self._warming.learn(self._seat(task), task.code, trace.imports)
        self.model.end(attempt.job["model"]["url"])
        if reply.job and not reply.ready:
            if not (retry and self._pool.repair(self._seat(task))):
                raise PlandiffError(f"on the {task.side} side, {reply.failure}")
            return self.finish(self.begin(task), retry=False)
        if conversation.tool_loop:
            conversation.tool_loop.add_to(trace)
        trace.breakdown = trace.breakdown or conversation.breakdown
        waited = conversation.endpoint_seconds()
        if trace.status == "timeout" and waited > task.run.timeout / 2 and not trace.breakdown:
            trace.breakdown = f"the endpoint took {waited:.0f} s of the run's `timeout`; raise that"
        return trace

    def _seat(self, task: Task) -> Seat:
        return self._pool.seat(task.case.project, task.side, target_named(task.run.target))
