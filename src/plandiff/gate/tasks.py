"""This module decides what each side of a run executes, and loads the contracts needed for that.

A contract is a function's name, parameters and description, as one side's SDK sees them.
"""

from dataclasses import replace

from plandiff.cases import stored
from plandiff.cases.case import Case, Run
from plandiff.cases.project import SIDES, Side
from plandiff.cases.tables import Compare, Expect
from plandiff.errors import UsageError
from plandiff.gate.secrets import Secrets, path_roots
from plandiff.gate.sides import Sides, Task
from plandiff.plans.flows.preserving import write_preserving_flow
from plandiff.plans.flows.writer import FlowSpec
from plandiff.replay.recordings import RunIdentity
from plandiff.runtime import jobs
from plandiff.trace import Trace
from plandiff.worker import wire
from plandiff.worker.wire import Contract

_DESCRIBE: wire.Work = {"kind": "describe", "text": ""}


class Tasks:
    """Tasks builds the task for each side of a run, and caches the contracts of the user's code."""

    def __init__(self, sides: Sides, secrets: Secrets, quirks: frozenset[str]) -> None:
        self._sides = sides
        self._secrets = secrets
        self._quirks = quirks
        self._described: dict[str, tuple[Trace, Trace]] = {}

    def describe(self, case: Case, run: Run) -> tuple[Trace, Trace]:
        """Load a run's code on both sides without calling it, and return the two traces.

        The traces hold the functions' contracts, with secrets taken out. They are cached, so runs
        with the same code load it only once.
        """
        run = self._secrets.fill(_for_loading(run))
        # Code may ask the model while it loads, so a case with a recording shares no cache entry.
        recording = case.path if stored.path_beside(case.path, "replies").exists() else None
        key = repr((case.project, case.path.parent, recording, run))
        if key not in self._described:
            self._sides.prepare([(case, run)])
            identity = self._secrets.identity_for(run)
            attempts = [
                self._sides.begin(Task(case, run, side, _DESCRIBE, identity)) for side in SIDES
            ]
            old, modern = map(self._sides.finish, attempts)
            self._secrets.contracts += [old.contracts, modern.contracts]
            identity.redactor.learn(old.contracts, modern.contracts)
            self._described[key] = identity.redactor.redact_for_report(
                (old, modern), path_roots(case)
            )
        return self._described[key]

    def old_contracts(self, case: Case, run: Run) -> list[Contract]:
        """Return the contracts of the old side's functions.

        A program is run to get them, with the network replayed, and gives only those of the plans
        that it invokes.
        """
        if not run.kind.builds_own_kernel:
            return self.describe(case, run)[0].contracts
        run = self._secrets.fill(replace(run, modern=run.old, network="replay"))
        self._sides.prepare([(case, run)], ["old"])
        task = replace(
            self.task_for(case, run, "old", self._secrets.identity_for(run)), describes=True
        )
        return self._sides.finish(self._sides.begin(task)).contracts

    def task_for(self, case: Case, run: Run, side: Side, identity: RunIdentity) -> Task:
        """Return the task for one side of a run.

        If the plan is edited during a pause, the task also holds the work to resume with.
        """
        resumes_with = None
        if run.pause and run.pause.plan:
            resumes_with = self.work_for(case, replace(run, plan=run.pause.plan), side)
        work = self.work_for(case, run, side)
        return Task(case, run, side, work, identity, resumes_with=resumes_with)

    def work_for(self, case: Case, run: Run, side: Side) -> wire.Work:
        """Return what a side executes: a plan, a flow, a program, or the plan's translation.

        Under --preserve, the translation keeps the old executor's quirks. That raises UsageError
        for any target but `kernel`.
        """
        work = jobs.work_for(run, side, lambda: self.describe(case, run)[0].sdk)
        if not (work["kind"] == "translation" and self._quirks and run.plan):
            return work
        if run.target != "kernel":
            raise UsageError(
                f"--preserve works only with the kernel target, and not with {run.target}. "
                "Leave out --preserve, or add --target kernel"
            )
        old, modern = self.describe(case, run)
        if not (old.loaded and modern.loaded):
            # The run itself will report that the code does not load.
            return work
        # These come from all the case's runs, so that every run tests one and the same flow.
        dict_arguments = {
            name
            for other in case.runs
            for name, value in other.arguments.items()
            if isinstance(value, dict)
        }
        subject = FlowSpec(
            run.plan,
            run.goal,
            run.allow_missing_functions,
            dict_arguments,
            old.contracts,
            modern.contracts,
        )
        return {
            "kind": "translation",
            "text": write_preserving_flow(subject, old.sdk, self._quirks),
        }


def _for_loading(run: Run) -> Run:
    """Return the run with the fields reset that cannot affect how its code loads.

    Runs that are then equal share a cache entry. Any field not named here is taken to matter.
    """
    return replace(
        run,
        name="",
        line=0,
        plan=None,
        edited=False,
        planner="sequential",
        goal="",
        allow_missing_functions=False,
        arguments={},
        faults=(),
        expect=Expect(),
        compare=Compare(),
        pause=None,
    )
