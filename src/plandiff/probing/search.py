"""Try faults and generated inputs on a case, and keep one run for each distinct difference."""

import json
from collections.abc import Callable, Iterator, Sequence, Set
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

_INJECTED_ERROR = "TimeoutError"
_FAULT_MOMENTS: tuple[Literal["before", "after"], ...] = ("before", "after")


class DifferenceKey(NamedTuple):
    """Two differences count as the same finding if they have the same DifferenceKey."""

    cause: str
    step: int | None
    functions: tuple[str, ...]


@dataclass(frozen=True)
class Finding:
    """A Finding is a run that shows a difference, with the run's result."""

    # This is the case's run that `run` was derived from, or `run` itself if the case has it.
    base_run: Run
    run: Run
    result: RunResult


@dataclass(frozen=True)
class FaultTrial:
    """A FaultTrial is the result of injecting one fault into a run, whether or not sides differ."""

    base_run: Run
    fault: Fault
    result: RunResult


@dataclass
class Survey:
    """A Survey holds what a probe found, and what it tried."""

    findings: list[Finding] = field(default_factory=list)
    fault_trials: list[FaultTrial] = field(default_factory=list)
    inputs_tried: int = 0


def difference_keys(result: RunResult) -> list[DifferenceKey]:
    """Return a list with a key for each difference of a result, in order, knock-ons aside."""
    return [
        DifferenceKey(d.cause, d.old_step or d.modern_step, tuple(d.functions))
        for d in result.differences
        if d.cause != "knock-on"
    ]


class Prober:
    """A Prober runs variants of a case's runs through the gate, and collects a Survey.

    Runs that differ only in their arguments, faults and expectations are called siblings here.
    """

    def __init__(self, gate: Gate, case: Case) -> None:
        self.survey = Survey()
        self._gate = gate
        self._case = case

    def probe(self, runs: Sequence[Run], *, faults: bool, examples: int, seed: int) -> Survey:
        """Try faults if `faults` is set, and up to `examples` inputs, and return the survey.

        Each group of siblings is probed once. A difference that one of `runs` shows as it stands
        is a finding too. Raise PlandiffError if any run ends with the verdict `error`.
        """
        for group in self._sibling_groups():
            selected = [run for run in group if run in runs]
            if not selected:
                continue
            # The variants may hold the secrets of the runs that they are derived from.
            self._gate.secrets.learn(group)
            base = next((run for run in selected if not run.faults), selected[0])
            results = dict(zip((run.name for run in group), self._check(group), strict=True))
            for run in selected:
                if results[run.name].differences:
                    self.survey.findings.append(Finding(run, run, results[run.name]))
            # A run that was not selected covers its differences only if they are accepted.
            siblings = [run for run in group if run in selected or results[run.name].passed]
            sibling_results = {run.name: results[run.name] for run in siblings}
            if faults:
                self._inject_at_each_step(base, siblings, sibling_results)
            if examples:
                self._try_inputs(base, siblings, sibling_results, examples, seed)
        return self.survey

    def _sibling_groups(self) -> list[list[Run]]:
        """Return all the case's runs, in groups of siblings."""
        groups: dict[str, list[Run]] = {}
        for run in self._case.runs:
            shared = replace(run, name="", line=0, arguments={}, faults=(), expect=Expect())
            groups.setdefault(repr(shared), []).append(run)
        return list(groups.values())

    def _inject_at_each_step(
        self, base: Run, siblings: Sequence[Run], sibling_results: dict[str, RunResult]
    ) -> None:
        """Try `base` with a TimeoutError before, and then after, each step of its plan.

        If the old side runs no plan, each function's first call is used instead. Every trial is
        added to the survey, and is also a finding if its fault fires and shows a new difference.
        """
        if base.plan and not base.old.flow:
            steps = range(1, len(base.plan.steps) + 1)
            faults = [
                Fault(_INJECTED_ERROR, step, when=when) for step in steps for when in _FAULT_MOMENTS
            ]
        else:
            old_steps = sibling_results[base.name].old.steps
            faults = [
                Fault(_INJECTED_ERROR, function=function, when=when, times=1)
                for function in dict.fromkeys(step.function for step in old_steps)
                for when in _FAULT_MOMENTS
            ]
        variants = [_make_variant(base, base.arguments, (fault,)) for fault in faults]
        for fault, variant, result in zip(faults, variants, self._check(variants), strict=True):
            self.survey.fault_trials.append(FaultTrial(base, fault, result))
            fired = result.old.faults_fired or result.modern.faults_fired
            if fired and _new_keys(result, sibling_results) and not _is_among(variant, siblings):
                self.survey.findings.append(Finding(base, variant, result))

    def _try_inputs(
        self,
        base: Run,
        siblings: Sequence[Run],
        sibling_results: dict[str, RunResult],
        count: int,
        seed: int,
    ) -> None:
        """Try `base` with up to `count` sets of generated arguments.

        For each difference that no sibling shows, the shortest set that shows it is shrunk, and
        added to the survey as a finding. The survey also counts the sets that were tried.
        """
        contracts = self._gate.tasks.describe(self._case, base)[0].contracts
        drawn = draw_arguments(base, siblings, contracts, count, seed)
        self.survey.inputs_tried += len(drawn)
        cached_results: dict[str, RunResult] = {}

        def result_for(arguments: Arguments) -> RunResult:
            """Return the result of `base` with these arguments, running it unless it is cached."""
            text = canonical(arguments)
            if text not in cached_results:
                (cached_results[text],) = self._check([_make_variant(base, arguments, ())])
            return cached_results[text]

        examples_by_key: dict[DifferenceKey, list[Arguments]] = {}
        variants = [_make_variant(base, arguments, ()) for arguments in drawn]
        for arguments, result in zip(drawn, self._check(variants), strict=True):
            for key in _new_keys(result, sibling_results):
                cached_results[canonical(arguments)] = result
                examples_by_key.setdefault(key, []).append(arguments)

        secret_arguments = _find_secret_arguments(siblings)
        findings_by_name: dict[str, Finding] = {}
        for key, examples in examples_by_key.items():
            shortest = min(examples, key=lambda arguments: len(canonical(arguments)))
            smallest = _shrink_example(shortest, key, base, secret_arguments, result_for)
            variant = _make_variant(base, smallest, ())
            if not _is_among(variant, siblings):
                findings_by_name[variant.name] = Finding(base, variant, result_for(smallest))
        self.survey.findings += findings_by_name.values()

    def _check(self, runs: Sequence[Run]) -> Iterator[RunResult]:
        """Yield the gate's result for each run, and raise PlandiffError at an `error` verdict."""
        for result in self._gate.check([(self._case, run) for run in runs]):
            if result.verdict == "error":
                raise PlandiffError(f"{result.case} > {result.name}: {result.problems[0]}")
            yield result


def _make_variant(base: Run, arguments: Arguments, faults: tuple[Fault, ...]) -> Run:
    """Return `base` with these arguments and faults, no `expect`, and a name that says so."""
    if faults:
        fault = faults[-1]
        change = f"a fault {fault.when} {fault.function or f'step {fault.step}'}"
    else:
        change = json.dumps(arguments, ensure_ascii=False, sort_keys=True)
    name = f"{base.name}, with {change}"
    return replace(base, name=name, arguments=arguments, faults=faults, expect=Expect())


def _find_secret_arguments(runs: Sequence[Run]) -> set[tuple[str, str]]:
    """Return the name and canonical value of each argument that holds a secret or its mark."""
    redactor = Redactor().learn_environment().learn(runs)
    return {
        (name, canonical(value))
        for run in runs
        for name, value in run.arguments.items()
        if marks.START in canonical(redactor.redact({name: value}))
    }


def _shrink_example(
    example: Arguments,
    key: DifferenceKey,
    base: Run,
    secret_arguments: Set[tuple[str, str]],
    result_for: Callable[[Arguments], RunResult],
) -> Arguments:
    """Return the smallest form of `example` that still shows the difference with this key.

    Secret arguments stay whole. A part of a secret would not be recognised and redacted, and a
    part of the mark that stands for a secret would not be filled in.
    """
    secret = {k: v for k, v in example.items() if (k, canonical(v)) in secret_arguments}
    shrinkable = {k: v for k, v in example.items() if k not in secret}

    def shows_difference(candidate: Arguments) -> bool:
        return key in difference_keys(result_for(secret | candidate))

    return secret | shrink(shrinkable, base.arguments.keys(), shows_difference)


def _is_among(variant: Run, runs: Sequence[Run]) -> bool:
    """Check whether one of `runs` has the same arguments and faults as `variant`."""
    inputs = canonical(variant.arguments), variant.faults
    return any((canonical(run.arguments), run.faults) == inputs for run in runs)


def _new_keys(result: RunResult, sibling_results: dict[str, RunResult]) -> list[DifferenceKey]:
    """List the keys of the differences in `result`, knock-ons aside, that no run covers yet.

    A quirk of the old executor is the same at any input, so an equal key covers it. Any other
    cause, such as `flow-differs`, may be another bug at another input, so only the very same
    difference covers it.
    """
    siblings = sibling_results.values()
    sibling_keys = (key for sibling in siblings for key in difference_keys(sibling))
    known_quirks = {key for key in sibling_keys if CAUSES[key.cause].is_quirk}
    known_exactly = {canonical(d.exact) for sibling in siblings for d in sibling.differences}
    differences = [d for d in result.differences if d.cause != "knock-on"]
    return [
        key
        for key, difference in zip(difference_keys(result), differences, strict=True)
        if key not in known_quirks and canonical(difference.exact) not in known_exactly
    ]
