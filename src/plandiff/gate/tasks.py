"""What each side is to run, and the contracts of the user's code that this may depend on."""

from dataclasses import replace

from plandiff.cases import stored
from plandiff.cases.case import Case, Run
from plandiff.cases.project import SIDES, Side
from plandiff.cases.tables import Compare, Expect
from plandiff.errors import UsageError
from plandiff.gate.secrets import Secrets, roots_of
from plandiff.gate.sides import Sides, Task
from plandiff.plans.flows.preserving import preserve
from plandiff.plans.flows.writer import Subject
from plandiff.replay.recordings import Asker
from plandiff.runtime import jobs
from plandiff.trace import Trace
from plandiff.worker import wire
from plandiff.worker.wire import Contract

_DESCRIBE: wire.Work = {"kind": "describe", "text": ""}


class Tasks:
    def __init__(self, sides: Sides, secrets: Secrets, quirks: frozenset[str]) -> None:
        self._sides = sides
        self._secrets = secrets
        self._quirks = quirks
        self._described: dict[str, tuple[Trace, Trace]] = {}

    def describe(self, case: Case, run: Run) -> tuple[Trace, Trace]:
        """Load a run's code on both sides and call none of it. The traces hold its contracts."""
        run = self._secrets.fill(_for_loading(run))
        # Code may ask the model while it loads.
        recording = stored.beside(case.path, "replies").exists() and case.path
        key = repr((case.project, case.path.parent, recording, run))
        if key not in self._described:
            self._sides.prepare([(case, run)])
            asker = self._secrets.asker(run)
            begun = [self._sides.begin(Task(case, run, side, _DESCRIBE, asker)) for side in SIDES]
            old, modern = map(self._sides.finish, begun)
            self._secrets.contracts += [old.contracts, modern.contracts]
            asker.redactor.learn(old.contracts, modern.contracts)
            self._described[key] = asker.redactor.conceal((old, modern), roots_of(case))
        return self._described[key]

    def old_contracts(self, case: Case, run: Run) -> list[Contract]:
        """A program has to be run for them, and they are those of the plans that it invokes."""
        if not run.kind.builds_own_kernel:
            return self.describe(case, run)[0].contracts
        run = self._secrets.fill(replace(run, modern=run.old, network="replay"))
        self._sides.prepare([(case, run)], ["old"])
        task = replace(self.task_for(case, run, "old", self._secrets.asker(run)), describes=True)
        return self._sides.finish(self._sides.begin(task)).contracts

    def task_for(self, case: Case, run: Run, side: Side, asker: Asker) -> Task:
        edited = run.pause and run.pause.plan
        rest = self.work_for(case, replace(run, plan=edited), side) if edited else None
        return Task(case, run, side, self.work_for(case, run, side), asker, resumes_with=rest)

    def work_for(self, case: Case, run: Run, side: Side) -> wire.Work:
        work = jobs.work_for(run, side, lambda: self.describe(case, run)[0].sdk)
        if work["kind"] == "translation" and self._quirks and run.plan:
            if run.target != "kernel":
                raise UsageError(f"--preserve writes explicit calls, and no flow for {run.target}")
            old, modern = self.describe(case, run)
            # If the code does not load, the run itself will say so.
            if old.loaded and modern.loaded:
                # Of all the case's runs, so that they prove one and the same flow.
                given = (entry for each in case.runs for entry in each.arguments.items())
                dicts = {name for name, value in given if isinstance(value, dict)}
                told = run.plan, run.goal, run.allow_missing_functions, dicts
                flow = preserve(
                    Subject(*told, old.contracts, modern.contracts), old.sdk, self._quirks
                )
                return {"kind": "translation", "text": flow}
        return work


def _for_loading(run: Run) -> Run:
    """Without what cannot bear on loading its code. Whatever is not named here is taken to."""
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
