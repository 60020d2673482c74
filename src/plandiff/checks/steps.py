"""Rules over a plan's steps: where the old executor does not do what the plan says."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from plandiff.cases.nodes import nearest
from plandiff.checks.findings import Finding
from plandiff.plans.executors import executor_for
from plandiff.plans.executors.executor import Attribute, Binding, Executor
from plandiff.plans.plan import SAVING_ATTRIBUTES, VARIABLE, Plan, Step, contract_for
from plandiff.trace import Trace
from plandiff.worker.wire import INJECTED, Contract

# Not a price such as $5, nor a key such as "$ref": or $filter=.
_REFERENCE = re.compile(r"""\$([^\W\d]\w*)\b(?!["']\s*:|=)""")
_INDEXED = re.compile(r"\$(\w+)\[[^\[\]]+\]")
_HOLDERS = {
    "caller": "the caller's {}",
    "variable": "the saved variable {}",
    "step before": "the text of the step before",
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
        return any(name in step.saves for step in self.before)

    def is_given(self, name: str) -> bool:
        return any(name in arguments for arguments in self.callers)

    def is_defined(self, name: str) -> bool:
        return name == "input" or self.is_saved(name) or self.is_given(name)

    def caller_differs(self, name: str) -> bool:
        text = self.step.arguments[name]
        return any(str(given[name]) != text for given in self.callers if name in given)

    def holder(self, name: str) -> str | None:
        if name == "input" and self.before:
            return "step before"
        return "variable" if self.is_saved(name) else "caller" if self.is_given(name) else None

    def bind(self, name: str, holder: str | None) -> Binding:
        declared = self.contract.parameter(name) is not None
        return self.executor.bind(Attribute(name, self.step.arguments[name], declared, holder))

    def passes_input_on(self) -> bool:
        """Whether the step's `input` only spells out what it would get anyway."""
        names = ["input", "INPUT", *(self.before[-1].saves if self.before else ())]
        return self.step.arguments.get("input") in [f"${name}" for name in names]

    def quote(self, name: str) -> str:
        text = self.step.attributes[name]
        return f'{name}="{text if len(text) <= 40 else text[:39] + "…"}" on {self.step.function}'


def step_findings(
    plan: Plan,
    old: Trace,
    callers: Sequence[Mapping[str, Any]],
    *,
    allow_missing: bool = False,
) -> Iterator[Finding]:
    """A name is defined if any of the `callers` gives it."""
    contracts, executor = old.contracts, executor_for(old.sdk)
    found = [(step, contract_for(step, contracts)) for step in plan.steps]
    for index, (step, contract) in enumerate(found):
        if contract is None:
            findings = [_unknown_function(step, contracts, allow_missing)]
        else:
            # Unless it is skipped, an unknown step is judged as if its name had been mended.
            before = [s for s, known in found[:index] if known or not allow_missing]
            after = [(s, known) for s, known in found[index + 1 :] if known]
            site = _Site(step, contract, before, after, callers, executor)
            findings = [finding for rule in _RULES for finding in rule(site)]
        yield from (replace(finding, line=step.line, step=index + 1) for finding in findings)


def _unknown_function(step: Step, contracts: Sequence[Contract], allowed: bool) -> Finding:
    message, remedy = f"there is no function {step.function}", ""
    names = [contract.name for contract in contracts]
    if (dashed := step.function.replace(".", "-")) in names:
        message += ": dotted names are from releases before 0.9.3b1"
        remedy = f"Write {dashed}."
    elif match := _nearest_function(step.function, names):
        remedy = f"Did you mean {match}?"
    if allowed:
        message += ". The step is skipped, and the next gets empty input"
    return Finding("skipped-step" if allowed else "unknown-function", message, own_remedy=remedy)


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
    return site.contract.sees_every_argument and not site.contract.parameter("input")


def _dropped_attribute(site: _Site, name: str) -> Iterator[Finding]:
    quoted, contract = site.quote(name), site.contract
    if contract.parameter(name) is None:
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
        site.contract.parameter(name),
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
            yield Finding("unexpanded-variable", f"{message}: this attribute is not expanded")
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
        first = "its first value" if site.is_saved(name) else "the caller's value"
        message = f"{site.step.function} sets {name} again, but it keeps {first}"
        if any(_reads(step, contract, name) for step, contract in site.after):
            yield Finding("stale-variable", f"{message}, and a later step gets that")
        elif name != site.step.attributes.get("appendToResult"):
            yield Finding("variable-set-twice", message)


def _reads(step: Step, contract: Contract, variable: str) -> bool:
    texts = [text for name, text in step.arguments.items() if name != "input"]
    return bool(contract.parameter(variable)) or any(variable in VARIABLE.findall(t) for t in texts)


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
