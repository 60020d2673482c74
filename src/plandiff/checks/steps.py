"""Rules over a plan's steps: where the old executor does not do what the plan says."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from plandiff.cases.nodes import nearest
from plandiff.checks.rules import Finding
from plandiff.plans.executors import executor_for
from plandiff.plans.executors.executor import Attribute, Binding, Executor
from plandiff.plans.plan import SAVING_ATTRIBUTES, VARIABLE, Plan, Step
from plandiff.trace import Trace
from plandiff.worker.wire import INJECTED, Contract, Parameter

# Not a price such as $5, nor a key such as "$ref": or $filter=.
_REFERENCE = re.compile(r"""\$([^\W\d]\w*)\b(?!["']\s*:|=)""")
_INDEXED = re.compile(r"\$(\w+)\[[^\[\]]+\]")
_HOLDERS = {
    "caller": "the caller's {}",
    "variable": "the saved variable {}",
    "step before": "the text of the step before",
}
_IF_ALLOWED = {
    "skipped-step": ". The step is skipped, and the next gets empty input",
    "unknown-step": ". The plan fails when it gets there",
}
_MEANS_FALSE = ("false", "no", "off", "0")
_DEPRECATED = re.compile(
    r"(?i)(?:^|[\[(.:;-]\s*|\bfunction is\s+|\bthis is\s+)(?:deprecated|obsolete)\b", re.MULTILINE
)


@dataclass(frozen=True)
class _Site:
    """A step that runs, with the steps that run round it and each run's arguments."""

    step: Step
    contract: Contract
    before: Sequence[Step]
    after: Sequence[tuple[Step, Contract]]
    callers: Sequence[Mapping[str, Any]]
    executor: Executor

    def is_saved(self, name: str) -> bool:
        return self._is_among(name, (saved for step in self.before for saved in step.saves))

    def is_given(self, name: str) -> bool:
        return self._is_among(name, (given for arguments in self.callers for given in arguments))

    def _is_among(self, name: str, names: Iterable[str]) -> bool:
        return self.executor.key(name) in map(self.executor.key, names)

    def parameter(self, name: str) -> Parameter | None:
        return self.contract.parameter(self.executor.key(name))

    def is_defined(self, name: str) -> bool:
        return self.executor.key(name) == "input" or self.is_saved(name) or self.is_given(name)

    def caller_differs(self, name: str) -> bool:
        text = self.step.arguments[name]
        entries = (entry for given in self.callers for entry in given.items())
        return any(str(value) != text for key, value in entries if self._is_among(name, [key]))

    def holder(self, name: str) -> str | None:
        if name == "input" and self.before:
            return "step before"
        return "variable" if self.is_saved(name) else "caller" if self.is_given(name) else None

    def bind(self, name: str, holder: str | None) -> Binding:
        text, declared = self.step.arguments[name], self.parameter(name) is not None
        return self.executor.bind(Attribute(self.executor.key(name), text, declared, holder))

    def passes_input_on(self) -> bool:
        """Whether the step's `input` only spells out what it would get anyway."""
        names = ["input", "INPUT", *(self.before[-1].saves if self.before else ())]
        return self.step.arguments.get("input") in [f"${name}" for name in names]

    def quote(self, name: str) -> str:
        text = self.step.attributes[name]
        return f'{name}="{text if len(text) <= 40 else text[:39] + "…"}" on {self.step.written}'


def step_findings(
    plan: Plan,
    old: Trace,
    callers: Sequence[Mapping[str, Any]],
    *,
    allow_missing: bool = False,
) -> Iterator[Finding]:
    """A name is defined if any of the `callers` gives it."""
    contracts, executor = old.contracts, executor_for(old.sdk, plan.planner)
    found = [(step, executor.find(step, contracts)) for step in plan.steps]
    for index, (step, contract) in enumerate(found):
        if contract is None:
            findings = [_unknown_function(step, contracts, executor, allow_missing)]
        else:
            # Unless it is skipped, an unknown step is judged as if its name had been mended.
            before = [s for s, known in found[:index] if known or not allow_missing]
            after = [(s, known) for s, known in found[index + 1 :] if known]
            site = _Site(step, contract, before, after, callers, executor)
            rules = _RULES if plan.planner == "sequential" else (_deprecated, _values)
            findings = [finding for rule in rules for finding in rule(site)]
        yield from (replace(finding, line=step.line, step=index + 1) for finding in findings)


def _unknown_function(
    step: Step, contracts: Sequence[Contract], executor: Executor, allowed: bool
) -> Finding:
    message, remedy = f"there is no function {step.written}", ""
    names = [contract.name for contract in contracts]
    separator = "." if executor.is_dotted else "-"
    if step.function in names and executor.planner == "sequential":
        message += ": dotted names are from releases before 0.9.3b1"
        message += ", and this one reads no others" * executor.is_dotted
        remedy = f"Write {step.function.replace('-', separator)}."
    elif match := _nearest_function(step.function, names):
        remedy = f"Did you mean {match.replace('-', separator)}?"
    rule = next(filter(executor.has, ("skipped-step", "unknown-step") * allowed), None)
    if rule:
        message += _IF_ALLOWED[rule]
    return Finding(rule or "unknown-function", message, own_remedy=remedy)


def _nearest_function(function: str, names: Sequence[str]) -> str | None:
    """By the function's own name, since a shared plugin's name makes any two look alike."""
    own = {name: name.partition("-")[2] for name in names}
    match = nearest(re.split(r"[-.]", function)[-1], own.values())
    return nearest(function, [name for name in names if own[name] == match], 0)


def deprecation(contract: Contract) -> Iterator[Finding]:
    reason = contract.deprecated
    if reason is None and _DEPRECATED.search(contract.description):
        reason = " ".join(contract.description.split())
    if reason is not None:
        yield Finding(
            "deprecated-function", f"{contract.name} is deprecated: {reason}".rstrip(": ")
        )


def _attributes(site: _Site) -> Iterator[Finding]:
    for name in site.step.arguments:
        if name == "input" and site.passes_input_on() and not _gets_literal_input(site):
            continue
        # The first is enough: once an attribute is dropped, its value does not matter.
        dropped = next(_dropped_attribute(site, name), None)
        yield from [dropped] if dropped else _value(site, name)


def _gets_literal_input(site: _Site) -> bool:
    is_undeclared = site.contract.sees_every_argument and not site.parameter("input")
    return is_undeclared and not site.executor.has_context


def _dropped_attribute(site: _Site, name: str) -> Iterator[Finding]:
    quoted, contract = site.quote(name), site.contract
    if site.parameter(name) is None:
        if contract.sees_every_argument:
            match = nearest(name, SAVING_ATTRIBUTES, 0.75)
        else:
            declared = [p.name for p in contract.parameters if p.name not in INJECTED]
            match = nearest(name, [*declared, *SAVING_ATTRIBUTES])
        if match or not contract.sees_every_argument:
            message = f"{quoted} is dropped: the function has no such parameter"
            yield Finding(
                "unknown-attribute", message, own_remedy=f"Did you mean {match}?" * bool(match)
            )
    elif (holder := site.holder(name)) and site.step.arguments[name] != f"${name}":
        quirk, is_dropped = site.bind(name, holder)
        if quirk and is_dropped and (holder != "caller" or site.caller_differs(name)):
            yield Finding(quirk, f"{quoted} loses to {_HOLDERS[holder].format(name)}")


def _value(site: _Site, name: str) -> Iterator[Finding]:
    text, quoted, parameter = (
        site.step.arguments[name],
        site.quote(name),
        site.parameter(name),
    )
    # A dropped attribute is found only where its value would differ, so another run may use it.
    holder = None if parameter else site.holder(name)
    never_expanded = site.bind(name, holder).quirk is not None
    for variable in dict.fromkeys(_REFERENCE.findall(text)):
        message = f"${variable} in {quoted} arrives as literal text"
        if variable != "INPUT" and not site.is_defined(variable):
            known = [n for step in site.before for n in step.saves]
            match = nearest(variable, [*known, *(n for given in site.callers for n in given)], 0.75)
            remedy = f"Did you mean ${match}?" if match else ""
            yield Finding("undefined-variable", f"{message}: nothing has set it", own_remedy=remedy)
        elif never_expanded:
            remedy = site.executor.remedy("unexpanded-variable")
            message += ": this attribute is not expanded"
            yield Finding("unexpanded-variable", message, own_remedy=remedy)
        elif not site.is_defined(variable):
            yield Finding("unexpanded-variable", message, own_remedy="Write $input, in lower case.")
    for indexed in _INDEXED.finditer(text):
        if site.is_defined(indexed[1]) and not never_expanded:
            message = f"{indexed[0]} in {quoted} picks no item: the brackets stay as text"
            yield Finding("indexed-variable", message)
    if parameter and parameter.converted_to == "bool" and text.strip().lower() in _MEANS_FALSE:
        yield Finding("false-is-true", f"{quoted} arrives as True, like any text that is not empty")


def _parameters(site: _Site) -> Iterator[Finding]:
    for parameter in site.contract.parameters:
        name, function = parameter.name, site.step.function
        has_default = parameter.default is not None and not (
            site.contract.is_prompt and parameter.default == ""
        )
        if has_default or name in INJECTED or name in site.step.arguments or site.is_defined(name):
            continue
        if parameter.required:
            yield Finding(
                "unsupplied-parameter", f"nothing supplies {name}, which {function} needs"
            )
        elif (number := parameter.converted_to) in ("int", "float"):
            message = f"nothing supplies {name}, so {function} fails on {number}(None)"
            yield Finding("unsupplied-parameter", message)
        elif parameter.converted_to == "str":
            yield Finding("omitted-as-none", f'nothing supplies {name}, so {function} gets "None"')


def _variables(site: _Site) -> Iterator[Finding]:
    for name in dict.fromkeys(site.step.saves):
        if name == "input" or not (site.is_defined(name) and site.executor.has("stale-variable")):
            continue
        if site.executor.has_context and name != name.lower():
            continue
        first = "its first value" if site.is_saved(name) else "the caller's value"
        message = f"{site.step.function} sets {name} again, but it keeps {first}"
        if any(_reads(step, contract, name) for step, contract in site.after):
            yield Finding("stale-variable", f"{message}, and a later step gets that")
        elif name != site.step.attributes.get("appendToResult"):
            yield Finding("variable-set-twice", message)


def _reads(step: Step, contract: Contract, variable: str) -> bool:
    texts = [text for name, text in step.arguments.items() if name != "input"]
    return bool(contract.parameter(variable)) or any(variable in VARIABLE.findall(t) for t in texts)


def _values(site: _Site) -> Iterator[Finding]:
    """Of a basic or an action step."""
    declared = [p.name for p in site.contract.parameters if p.name not in INJECTED]
    # The basic planner hands them on to later steps.
    takers = [site.contract, *(contract for _, contract in site.after)]
    for name in site.step.values.keys() - {"input"}:
        if not any(c.sees_every_argument or c.parameter(site.executor.key(name)) for c in takers):
            message = f"{name} on {site.step.written} is dropped: no function has such a parameter"
            match = nearest(name, declared)
            yield Finding(
                "unknown-attribute", message, own_remedy=f"Did you mean {match}?" * bool(match)
            )
    given = {name for step in (*site.before, site.step) for name in step.values}
    for parameter in site.contract.parameters:
        name = parameter.name
        is_given = name in given or (site.executor.planner == "action" and site.is_given(name))
        if parameter.required and name in declared and not is_given:
            yield Finding(
                "unsupplied-parameter", f"nothing supplies {name}, which {site.step.written} needs"
            )


def _results(site: _Site) -> Iterator[Finding]:
    name = site.step.attributes.get("appendToResult")
    if name is None or not site.after:
        return
    several = any("appendToResult" in step.attributes for step, _ in site.after)
    # A lone appendToResult that a later step reads is only a way to save a variable.
    used = any(name in VARIABLE.findall(t) for s, _ in site.after for t in s.arguments.values())
    if several or not used:
        quoted = site.quote("appendToResult")
        yield Finding("lost-result", f"{quoted} adds nothing: the result is the last step's text")


def _deprecated(site: _Site) -> Iterator[Finding]:
    return deprecation(site.contract)


_RULES = (_deprecated, _attributes, _parameters, _variables, _results)
