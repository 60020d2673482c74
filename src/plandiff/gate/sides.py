"""This module runs one side of one run: it sends a job to a worker, and assembles the trace.

While the job runs, a local server stands in for the model and for HTTP services. The module also
schedules several runs at a time, in `completed_in_order`.
"""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from plandiff.cases.case import Case, Run
from plandiff.cases.project import SIDES, Side
from plandiff.changes.tracking import ChangeTracker
from plandiff.errors import PlandiffError
from plandiff.gate.options import Options
from plandiff.gate.selection import Selection, require_supported_sdk
from plandiff.plans.targets import target_named
from plandiff.replay.conversation import Conversation
from plandiff.replay.goals import GoalPlans
from plandiff.replay.network import Network
from plandiff.replay.recordings import Recording, RunIdentity
from plandiff.replay.server import ModelServer
from plandiff.replay.tool_loop import ToolLoop
from plandiff.replay.translation import Translator
from plandiff.runtime import jobs, traces
from plandiff.runtime.commits import Checkout
from plandiff.runtime.copies import Copies
from plandiff.runtime.pool import Pool, WarmImports, WorkerSpec
from plandiff.runtime.visitor import Visitor
from plandiff.runtime.workers import JobReply
from plandiff.trace import Trace
from plandiff.worker import wire

# At most this many runs are started and not yet yielded, while a slow run holds up the others.
_LOOKAHEAD = 256


@dataclass(frozen=True)
class Task:
    """A Task says what one side of one run is to execute."""

    case: Case
    run: Run
    side: Side
    work: wire.Work
    # The run's name and the redactor for its secrets, which the recording needs.
    identity: RunIdentity
    # Whether the real model chooses the steps, as under --samples.
    is_sample: bool = False
    # The work to go on with after a pause, if the plan is edited during the pause.
    resumes_with: wire.Work | None = None
    # Whether a program is to report the contracts of the functions in its plans.
    describes: bool = False

    @cached_property
    def import_key(self) -> str:
        """Return a key made of everything that may affect what the task's imports do."""
        run = self.run
        variables = run.env, run.unset, run.dotenv
        pythonpath = self.case.project.pythonpath
        return repr((pythonpath, run.code(self.side), variables, run.files, run.clock))


@dataclass(frozen=True)
class Attempt:
    """An Attempt is a task that has been sent to a worker, with all that will make up its trace."""

    task: Task
    job: wire.Job
    reply: Future[JobReply]
    conversation: Conversation
    network: Network
    # The old side's attempt, if this is the modern side's.
    old: "Attempt | None" = None
    # The client that sends the case's visits, if the side is a server.
    visitor: Visitor | None = None


def model_chooses_steps(run: Run) -> bool:
    """Check whether a model chooses the modern side's steps, and there is a plan to hold it to."""
    return run.plan is not None and target_named(run.target).model_chooses


def _refusal_to_resume(task: Task) -> Future[JobReply] | None:
    """Return a failed reply if the task is to pause on a target that cannot resume, or None."""
    run = task.run
    obstacle = target_named(run.target).cannot_resume
    if not (obstacle and task.side == "modern" and run.pause and not run.modern.flow):
        return None
    refusal: Future[JobReply] = Future()
    refusal.set_result(JobReply(failure=f"{run.target} cannot resume: {obstacle}"))
    return refusal


class Sides:
    """Sides starts tasks on a pool's workers, and turns the workers' replies into traces.

    It owns the stand-in model server, the cases' recordings and the copies of the project.
    """

    def __init__(self, pool: Pool, options: Options) -> None:
        self.recordings: dict[Path, Recording] = {}
        self.model = ModelServer()
        self.copies = Copies(pool.environment_options.old_ref)
        self._trackers: dict[Checkout, ChangeTracker] = {}
        self._pool = pool
        self._options = options
        self._warming = WarmImports()

    def close(self) -> None:
        self.model.close()
        self.copies.close()

    def change_tracker(self, case: Case) -> ChangeTracker | None:
        """Return the tracker of the change since a case's old commit, or None if it has none."""
        checkout = self.copies.checkout(case, "old")
        if checkout and checkout not in self._trackers:
            self._trackers[checkout] = ChangeTracker(checkout)
        return self._trackers[checkout] if checkout else None

    def check_sdk_releases(self, selection: Selection) -> None:
        """Raise UsageError if any run's target needs a later SDK than the modern side has."""
        require_supported_sdk(self._pool, selection)

    def prepare(self, selection: Selection, sides: Sequence[Side] = SIDES) -> None:
        """Build the environments and the project copies that these runs need, and no others.

        Raise UsageError first if a run's target needs a later SDK than the modern side has.
        """
        self.check_sdk_releases(selection)
        self.copies.prepare(selection, sides)
        # Runs with the same key need the same workers, so one run stands for them all.
        examples = {
            (case.project, run.target, run.old.style, run.modern.style): (case, run)
            for case, run in selection
        }
        self._pool.prepare(
            [
                self._worker_spec(case, run, side)
                for case, run in examples.values()
                for side in sides
            ]
        )

    def begin(self, task: Task, old: Attempt | None = None) -> Attempt:
        """Send a task to its worker, and return the attempt without waiting for it.

        For a modern task, `old` is the attempt of the same run's old side.
        """
        case, run, side = task.case, task.run, task.side
        spec = self._worker_spec(case, run, side)
        packages = self._warming.packages(spec, task.import_key)
        worker, folder = self._pool.worker(spec, packages)
        number = next(self._pool.job_numbers)
        placement = self.copies.placement(case, run, side, str(folder / f"{number:08}"))
        recording = self.recordings.get(case.path) or Recording(case.path)
        conversation = self._conversation(task, old, recording, placement.aliases)
        records = self._options.record and task.work["kind"] != "describe"
        network = Network(
            run, recording, task.identity, placement.aliases, records=records, leads=side == "old"
        )
        visitor = Visitor(run.visits) if run.visits and task.work["kind"] == "program" else None
        is_measured = side == "modern" and task.work["kind"] != "describe"
        tracker = self.change_tracker(case) if is_measured else None
        setup = jobs.JobSetup(
            number,
            placement,
            model_url=self.model.begin(conversation, network),
            warm=[*self._warming.sdk_modules(spec), *packages],
            draws=recording.draws.get(run.name),
            asks_services=records and side == "old",
            notes_contracts=task.describes,
            visitor_port=visitor.port if visitor else 0,
            measured_code=tracker.code_names if tracker else [],
            measured_prompts=tracker.prompt_names if tracker else [],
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
        """Return the conversation that answers this side's requests to the model.

        It is made of the recording, a GoalPlans for the run's `plans`, and, on the modern side
        of a run in which the model chooses the steps, a ToolLoop. `old` supplies the old side's
        events to the GoalPlans, and its requests to a Translator.

        With --samples, the upstream model answers a sample's GoalPlans and ToolLoop, and is not
        used for the recording. Without --samples, it is used only for the recording.
        """
        run, upstream = task.run, self._options.upstream
        sampled_model = upstream if task.is_sample else None
        loop = (
            ToolLoop(run, sampled_model)
            if task.side == "modern" and model_chooses_steps(run)
            else None
        )
        goals = GoalPlans(run, sampled_model, lambda: old.reply.result().events if old else ())
        recorded_model = None if self._options.samples else upstream
        translator = None
        if old:
            asked = old.conversation.requests
            translator = Translator(lambda: [request for _, request in [*asked]], old.reply)
        return Conversation(
            run.model,
            recording,
            task.identity,
            recorded_model,
            goals,
            loop,
            aliases,
            # What the old side asks was answered when it was captured.
            checks_azure_version=task.side == "modern",
            translator=translator,
        )

    def finish(self, attempt: Attempt, *, retry: bool = True) -> Trace:
        """Wait for an attempt, and return its trace. A paused run is resumed first.

        If the worker failed to start, its environment is repaired and the task is tried once more.
        Raise PlandiffError if that does not help.
        """
        task, conversation, reply = attempt.task, attempt.conversation, attempt.reply.result()
        spec = self._worker_spec(task.case, task.run, task.side)
        visits = attempt.visitor.result() if attempt.visitor else None
        trace = traces.assemble(reply, conversation.requests, attempt.network.sent, visits)
        if trace.status == "paused":
            work = attempt.job["work"]
            if task.resumes_with is not None and task.resumes_with != task.work:
                work = task.resumes_with
            job = jobs.build_resumed_job(
                attempt.job, task.run, work, trace, next(self._pool.job_numbers)
            )
            rest = self._pool.worker(spec)[0].submit(job).result()
            rest.events[:0] = reply.events
            trace = traces.assemble(rest, conversation.requests, attempt.network.sent)
        attempt.network.record()
        self._warming.learn(spec, task.import_key, trace.imports)
        self.model.end(attempt.job["model"]["url"])
        if reply.job and not reply.ready:
            if not (retry and self._pool.repair(spec)):
                raise PlandiffError(f"on the {task.side} side, {reply.failure}")
            return self.finish(self.begin(task, attempt.old), retry=False)
        if conversation.tool_loop:
            conversation.tool_loop.add_to(trace)
        conversation.goals.add_to(trace)
        if checkout := self.copies.checkout(task.case, task.side):
            trace.commit = checkout.commit
        elif tracker := self.change_tracker(task.case):
            trace.has_changed_code = tracker.has_edited_code
            tracker.note_run(trace)
        trace.blind_spots += self.copies.blind_spots(task.case, task.run, task.side)
        trace.breakdown = trace.breakdown or conversation.breakdown
        waited = conversation.endpoint_seconds()
        if trace.status == "timeout" and waited > task.run.timeout / 2 and not trace.breakdown:
            trace.breakdown = f"the endpoint took {waited:.0f} s of the run's `timeout`; raise that"
        return trace

    def _worker_spec(self, case: Case, run: Run, side: Side) -> WorkerSpec:
        """Return the description of the worker that runs this side of the run."""
        spec = self._pool.worker_spec(case.project, side, target_named(run.target))
        return spec.for_style(run.code(side).style)


def completed_in_order(runs: Iterator[list[Attempt]], at_once: int) -> Iterator[list[Attempt]]:
    """Start up to `at_once` runs at a time, and yield each run's attempts in order when done.

    Taking an item from `runs` is what starts that run.
    """
    started: deque[list[Attempt]] = deque()
    # This has the outstanding replies of each run that is still under way.
    busy: list[list[Future[JobReply]]] = []
    while True:
        outstanding = ([reply for reply in replies if not reply.done()] for replies in busy)
        busy = [replies for replies in outstanding if replies]
        has_room = len(busy) < at_once and len(started) < _LOOKAHEAD
        if started and all(attempt.reply.done() for attempt in started[0]):
            yield started.popleft()
        elif has_room and (attempts := next(runs, None)):
            started.append(attempts)
            busy.append([attempt.reply for attempt in attempts])
        elif started:
            wait(list(itertools.chain(*busy)), return_when=FIRST_COMPLETED)
        else:
            return
