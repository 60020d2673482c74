"""Trying faults and inputs on a case, and keeping one run for each distinct difference."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from plandiff.cases.case import Case, Run
from plandiff.cases.tables import Expect, Fault
from plandiff.compare.causes import CAUSES
from plandiff.compare.result import RunResult
from plandiff.errors import PlandiffError
from plandiff.gate.main import Gate
from plandiff.probing.inputs import Arguments, draw_arguments, shrink
from plandiff.redaction import marks
from plandiff.redaction.redactor import Redactor
from plandiff.trace import canonical

FAULT = "TimeoutError"
_MOMENTS: tuple[Literal["before", "after"], ...] = ("before", "after")


class Kind(NamedTuple):
    """What makes two differences the same finding."""

    cause: str
    step: int | None
    functions: tuple[str, ...]


@dataclass(frozen=True)
class Finding:
    # The case's run that it was derived from. It is that run itself if it is already in the case.
    base: Run
    run: Run
    result: RunResult


@dataclass(frozen=True)
class FaultTrial:
    base: Run
    fault: Fault
    result: RunResult


@dataclass
class Survey:
    findings: list[Finding] = field(default_factory=list)
    faults: list[FaultTrial] = field(default_factory=list)
    inputs_tried: int = 0


def kinds_of(result: RunResult) -> list[Kind]:
    return [
        Kind(d.cause, d.old_step or d.modern_step, tuple(d.functions))
        for d in result.differences
        if d.cause != "knock-on"
    ]


class Prober:
    def __init__(self, gate: Gate, case: Case) -> None:
        self.survey = Survey()
        self._gate = gate
        self._case = case

    def probe(self, runs: Sequence[Run], *, faults: bool, examples: int, seed: int) -> Survey:
        """Runs that differ only in their arguments and faults are probed once, together."""
        groups: dict[str, list[Run]] = {}
        for run in self._case.runs:
            setting = replace(run, name="", line=0, arguments={}, faults=(), expect=Expect())
            groups.setdefault(repr(setting), []).append(run)
        for group in groups.values():
            if picked := [run for run in group if run in runs]:
                # The runs that are derived from these may hold their secrets.
                self._gate.secrets.learn(group)
                base = next((run for run in picked if not run.faults), picked[0])
                own = dict(zip((run.name for run in group), self._check(group), strict=True))
                self._note_own(picked, own)
                # A run that was not picked stands for its differences only if they are accepted.
                siblings = [run for run in group if run in picked or own[run.name].passed]
                own = {run.name: own[run.name] for run in siblings}
                if faults:
                    self._try_faults(base, siblings, own)
                if examples:
                    self._try_inputs(base, siblings, own, examples, seed)
        return self.survey

    def _note_own(self, runs: Sequence[Run], own: dict[str, RunResult]) -> None:
        self.survey.findings += [
            Finding(r, r, own[r.name]) for r in runs if own[r.name].differences
        ]

    def _try_faults(self, base: Run, siblings: Sequence[Run], own: dict[str, RunResult]) -> None:
        if base.plan and not base.old.flow:
            steps = range(1, len(base.plan.steps) + 1)
            faults = [Fault(FAULT, step, when=when) for step in steps for when in _MOMENTS]
        else:
            functions = dict.fromkeys(step.function for step in own[base.name].old.steps)
            faults = [
                Fault(FAULT, function=f, when=w, times=1) for f in functions for w in _MOMENTS
            ]
        trials = [self._variant(base, base.arguments, (fault,)) for fault in faults]
        for fault, trial, result in zip(faults, trials, self._check(trials), strict=True):
            self.survey.faults.append(FaultTrial(base, fault, result))
            fired = result.old.faults_fired or result.modern.faults_fired
            if fired and _new_kinds(result, own) and not _is_among(trial, siblings):
                self.survey.findings.append(Finding(base, trial, result))

    def _try_inputs(
        self, base: Run, siblings: Sequence[Run], own: dict[str, RunResult], count: int, seed: int
    ) -> None:
        contracts = self._gate.tasks.describe(self._case, base)[0].contracts
        drawn = draw_arguments(base, siblings, contracts, count, seed)
        self.survey.inputs_tried += len(drawn)
        results: dict[str, RunResult] = {}

        def result_for(arguments: Arguments) -> RunResult:
            if (key := canonical(arguments)) not in results:
                (results[key],) = self._check([self._variant(base, arguments, ())])
            return results[key]

        examples: dict[Kind, list[Arguments]] = {}
        trials = [self._variant(base, arguments, ()) for arguments in drawn]
        for arguments, result in zip(drawn, self._check(trials), strict=True):
            for kind in _new_kinds(result, own):
                results[canonical(arguments)] = result
                examples.setdefault(kind, []).append(arguments)

        # A part of a secret would not be recognised as one, and a part of a mark is not filled in.
        redactor = Redactor().learn_environment().learn(siblings)
        whole = {
            (name, canonical(value))
            for run in siblings
            for name, value in run.arguments.items()
            if marks.START in canonical(redactor.redact({name: value}))
        }
        found: dict[str, Finding] = {}
        for kind, showing in examples.items():
            first = min(showing, key=lambda arguments: len(canonical(arguments)))
            fixed = {k: v for k, v in first.items() if (k, canonical(v)) in whole}
            smallest = fixed | shrink(
                {k: v for k, v in first.items() if k not in fixed},
                base.arguments.keys(),
                lambda rest, kind=kind, fixed=fixed: kind in kinds_of(result_for(fixed | rest)),  # type: ignore[misc]
            )
            trial = self._variant(base, smallest, ())
            if not _is_among(trial, siblings):
                found[trial.name] = Finding(base, trial, result_for(smallest))
        self.survey.findings += found.values()

    def _variant(self, base: Run, arguments: Arguments, faults: tuple[Fault, ...]) -> Run:
        change = json.dumps(arguments, ensure_ascii=False, sort_keys=True)
        for fault in faults:
            change = f"a fault {fault.when} {fault.function or f'step {fault.step}'}"
        name = f"{base.name}, with {change}"
        return replace(base, name=name, arguments=arguments, faults=faults, expect=Expect())

    def _check(self, runs: Sequence[Run]) -> Iterator[RunResult]:
        for result in self._gate.check([(self._case, run) for run in runs]):
            if result.verdict == "error":
                raise PlandiffError(f"{result.case} > {result.name}: {result.problems[0]}")
            yield result


def _is_among(trial: Run, runs: Sequence[Run]) -> bool:
    essence = canonical(trial.arguments), trial.faults
    return any((canonical(run.arguments), run.faults) == essence for run in runs)


def _new_kinds(result: RunResult, own: dict[str, RunResult]) -> list[Kind]:
    """The differences that the case's own runs do not stand for already.

    A quirk of the old executor is the same at any input. Any other cause, `flow-differs` say,
    may be another fault at another input, so there only the very same difference is covered.
    """
    known = {kind for run in own.values() for kind in kinds_of(run) if CAUSES[kind.cause].is_quirk}
    seen = {canonical(d.exact) for run in own.values() for d in run.differences}
    causing = [d for d in result.differences if d.cause != "knock-on"]
    return [
        kind
        for kind, difference in zip(kinds_of(result), causing, strict=True)
        if kind not in known and canonical(difference.exact) not in seen
    ]
