"""This module checks a plan's steps for places where the old executor will not do what they say.

Each rule takes one step in its surroundings and yields findings. `step_findings` applies the rules.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from plandiff.cases.nodes import closest_name
from plandiff.checks.rules import Finding
from plandiff.plans.executors import executor_for
from plandiff.plans.executors.executor import Attribute, Binding, Executor
from plandiff.plans.plan import SAVING_ATTRIBUTES, VARIABLE, Plan, Step
from plandiff.trace import Trace
from plandiff.worker.wire import INJECTED_PARAMETERS, Contract, Parameter

# This matches a $variable, but not a price such as $5, nor a key such as "$ref": or $filter=.
_REFERENCE = re.compile(r"""\$([^\W\d]\w*)\b(?!["']\s*:|=)""")
_INDEXED = re.compile(r"\$(\w+)\[[^\[\]]+\]")
# A holder is the source of a value that is already set when a step is reached.
_HOLDER_PHRASES = {
    "caller": "the caller's {}",
    "variable": "the saved variable {}",
    "step before": "the text of the step before",
}
# These say what each quirk does to an unknown step under `allow_missing_functions`.
_UNKNOWN_STEP_EFFECTS = {
    "skipped-step": ". The step is skipped, and the next gets empty input",
    "unknown-step": ". The plan fails when it gets there",
}
_MEANS_FALSE = ("false", "no", "off", "0")
_DEPRECATED = re.compile(
    r"(?i)(?:^|[\[(.:;-]\s*|\bfunction is\s+|\bthis is\s+)(?:deprecated|obsolete)\b", re.MULTILINE
)


@dataclass(frozen=True)
class _StepSite:
    """A _StepSite is a step with all that the rules need to know of its surroundings."""

    step: Step
    contract: Contract
    # The steps that run before this step.
    before: Sequence[Step]
    # The later steps whose functions are known, each with its function's contract.
    after: Sequence[tuple[Step, Contract]]
    # The arguments that each of the case's runs passes to the plan.
    callers: Sequence[Mapping[str, Any]]
    executor: Executor

    def is_saved(self, name: str) -> bool:
        """Check whether an earlier step saves a variable of this name."""
        return self._is_among(name, (saved for step in self.before for saved in step.saves))

    def is_given(self, name: str) -> bool:
        """Check whether any run passes the plan an argument of this name."""
        return self._is_among(name, (given for arguments in self.callers for given in arguments))

    def _is_among(self, name: str, names: Iterable[str]) -> bool:
        """Check whether `name` is one of `names`, ignoring case if the executor does."""
        return self.executor.variable_key(name) in map(self.executor.variable_key, names)

    def parameter(self, name: str) -> Parameter | None:
        """Return the function's parameter of this name, or None if it has none."""
        return self.contract.parameter(self.executor.variable_key(name))

    def is_defined(self, name: str) -> bool:
        """Check whether the variable is the input, is saved earlier, or is passed by a run."""
        return (
            self.executor.variable_key(name) == "input"
            or self.is_saved(name)
            or self.is_given(name)
        )

    def caller_differs(self, name: str) -> bool:
        """Check whether any run passes a value for `name` that is not the attribute's text."""
        text = self.step.arguments[name]
        entries = (entry for arguments in self.callers for entry in arguments.items())
        return any(str(value) != text for key, value in entries if self._is_among(name, [key]))

    def holder(self, name: str) -> str | None:
        """Return what holds a value for `name` besides the step's attribute, or None if nothing.

        The answer is the first of these that applies: "step before" for the `input` of any step but
        the first, "variable" if an earlier step saves the name, and "caller" if a run passes it. A
        parameter's default does not count.
        """
        if name == "input" and self.before:
            return "step before"
        if self.is_saved(name):
            return "variable"
        if self.is_given(name):
            return "caller"
        return None

    def bind(self, name: str, holder: str | None) -> Binding:
        """Return the quirk, if any, that drops the attribute `name` or leaves it unexpanded."""
        text, declared = self.step.arguments[name], self.parameter(name) is not None
        return self.executor.bind(
            Attribute(self.executor.variable_key(name), text, declared, holder)
        )

    def passes_input_on(self) -> bool:
        """Check whether the step's `input` attribute only names what the step would get anyway."""
        names = ["input", "INPUT"]
        if self.before:
            names += self.before[-1].saves
        return self.step.arguments.get("input") in [f"${name}" for name in names]

    def quote(self, name: str) -> str:
        """Return a phrase that quotes an attribute, cut to 40 characters, and names its step."""
        text = self.step.attributes[name]
        return (
            f'{name}="{text if len(text) <= 40 else text[:39] + "…"}" on {self.step.written_name}'
        )


def step_findings(
    plan: Plan,
    old: Trace,
    callers: Sequence[Mapping[str, Any]],
    *,
    allow_missing: bool = False,
) -> Iterator[Finding]:
    """Yield the findings for each step of a plan, with the step's number and line filled in.

    `old` is the trace that describes the old side's functions. `callers` holds the arguments of
    each run, and a variable counts as defined if any run passes it.
    """
    contracts, executor = old.contracts, executor_for(old.sdk, plan.planner)
    resolved = [(step, executor.find_contract(step, contracts)) for step in plan.steps]
    rules = _SEQUENTIAL_RULES if plan.planner == "sequential" else _JSON_PLAN_RULES
    for index, (step, contract) in enumerate(resolved):
        if contract is None:
            findings = [_unknown_function(step, contracts, executor, allow_missing)]
        else:
            # Unless it is skipped, an unknown step counts as if its name had been corrected.
            before = [other for other, known in resolved[:index] if known or not allow_missing]
            after = [(other, known) for other, known in resolved[index + 1 :] if known]
            site = _StepSite(step, contract, before, after, callers, executor)
            findings = [finding for rule in rules for finding in rule(site)]
        yield from (replace(finding, line=step.line, step=index + 1) for finding in findings)


def _unknown_function(
    step: Step, contracts: Sequence[Contract], executor: Executor, allow_missing: bool
) -> Finding:
    """Return the finding for a step whose function the old executor cannot find."""
    message, remedy = f"there is no function {step.written_name}", ""
    names = [contract.name for contract in contracts]
    separator = "." if executor.is_dotted else "-"
    if step.function in names and executor.planner == "sequential":
        message += ": dotted names are from releases before 0.9.3b1"
        if executor.is_dotted:
            message += ", and this one reads no others"
        remedy = f"Write {step.function.replace('-', separator)}."
    elif match := _nearest_function(step.function, names):
        remedy = f"Did you mean {match.replace('-', separator)}?"
    if allow_missing:
        for quirk, effect in _UNKNOWN_STEP_EFFECTS.items():
            if executor.has(quirk):
                return Finding(quirk, message + effect, own_remedy=remedy)
    return Finding("unknown-function", message, own_remedy=remedy)


def _nearest_function(function: str, names: Sequence[str]) -> str | None:
    """Return the name that `function` is most likely a misspelling of, or None.

    Names are first compared without the plugin, which would make any two of its functions look
    alike.
    """
    without_plugin = {name: name.partition("-")[2] for name in names}
    match = closest_name(re.split(r"[-.]", function)[-1], without_plugin.values())
    return closest_name(function, [name for name in names if without_plugin[name] == match], 0)


def deprecation_findings(contract: Contract) -> Iterator[Finding]:
    """Yield one finding if a decorator or the description says that the function is deprecated."""
    reason = contract.deprecated
    if reason is None and _DEPRECATED.search(contract.description):
        reason = " ".join(contract.description.split())
    if reason is not None:
        yield Finding(
            "deprecated-function", f"{contract.name} is deprecated: {reason}".rstrip(": ")
        )


def _check_attributes(site: _StepSite) -> Iterator[Finding]:
    """Yield findings for attributes that are dropped, or whose values do not arrive as meant."""
    for name in site.step.arguments:
        if name == "input" and site.passes_input_on() and not _gets_literal_input(site):
            continue
        if dropped := next(_check_dropped_attribute(site, name), None):
            # The value of a dropped attribute does not matter, so it is not checked.
            yield dropped
        else:
            yield from _check_attribute_value(site, name)


def _gets_literal_input(site: _StepSite) -> bool:
    """Check whether the function reads `input` without declaring it, and so gets it unexpanded."""
    is_undeclared = site.contract.sees_every_argument and not site.parameter("input")
    return is_undeclared and not site.executor.has_context


def _check_dropped_attribute(site: _StepSite, name: str) -> Iterator[Finding]:
    """Yield one finding if the attribute matches no parameter, or loses to another value."""
    quoted, contract = site.quote(name), site.contract
    if site.parameter(name) is None:
        if contract.sees_every_argument:
            match = closest_name(name, SAVING_ATTRIBUTES, 0.75)
        else:
            declared = [p.name for p in contract.parameters if p.name not in INJECTED_PARAMETERS]
            match = closest_name(name, [*declared, *SAVING_ATTRIBUTES])
        if match or not contract.sees_every_argument:
            message = f"{quoted} is dropped: the function has no such parameter"
            remedy = f"Did you mean {match}?" if match else ""
            yield Finding("unknown-attribute", message, own_remedy=remedy)
    elif (holder := site.holder(name)) and site.step.arguments[name] != f"${name}":
        quirk, is_dropped = site.bind(name, holder)
        if quirk and is_dropped and (holder != "caller" or site.caller_differs(name)):
            yield Finding(quirk, f"{quoted} loses to {_HOLDER_PHRASES[holder].format(name)}")


def _check_attribute_value(site: _StepSite, name: str) -> Iterator[Finding]:
    """Yield a finding for each part of an attribute's text that does not arrive as meant.

    These are a variable that is undefined or not expanded, an index on a variable, and a word such
    as "false" that converts to True.
    """
    text, quoted, parameter = site.step.arguments[name], site.quote(name), site.parameter(name)
    # An attribute that loses to another value in one run may be used in another, so a declared
    # parameter is checked as if no other value were set.
    holder = None if parameter else site.holder(name)
    never_expanded = site.bind(name, holder).quirk is not None
    for variable in dict.fromkeys(_REFERENCE.findall(text)):
        message = f"${variable} in {quoted} arrives as literal text"
        if variable != "INPUT" and not site.is_defined(variable):
            saved = [other for step in site.before for other in step.saves]
            passed = [other for arguments in site.callers for other in arguments]
            match = closest_name(variable, [*saved, *passed], 0.75)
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


def _check_unsupplied_parameters(site: _StepSite) -> Iterator[Finding]:
    """Yield a finding for each parameter that nothing supplies, if that fails or passes "None"."""
    for parameter in site.contract.parameters:
        name, function = parameter.name, site.step.function
        is_blank_in_prompt = site.contract.is_prompt and parameter.default == ""
        has_default = parameter.default is not None and not is_blank_in_prompt
        if (
            has_default
            or name in INJECTED_PARAMETERS
            or name in site.step.arguments
            or site.is_defined(name)
        ):
            continue
        if parameter.required:
            yield Finding(
                "unsupplied-parameter", f"nothing supplies {name}, which {function} needs"
            )
        elif (numeric_type := parameter.converted_to) in ("int", "float"):
            message = f"nothing supplies {name}, so {function} fails on {numeric_type}(None)"
            yield Finding("unsupplied-parameter", message)
        elif parameter.converted_to == "str":
            yield Finding("omitted-as-none", f'nothing supplies {name}, so {function} gets "None"')


def _check_variables_set_twice(site: _StepSite) -> Iterator[Finding]:
    """Yield a finding for each variable that keeps its earlier value when the step sets it."""
    for name in dict.fromkeys(site.step.saves):
        if name == "input" or not (site.is_defined(name) and site.executor.has("stale-variable")):
            continue
        if site.executor.has_context and name != name.lower():
            continue
        kept_value = "its first value" if site.is_saved(name) else "the caller's value"
        message = f"{site.step.function} sets {name} again, but it keeps {kept_value}"
        if any(_reads(step, contract, name) for step, contract in site.after):
            yield Finding("stale-variable", f"{message}, and a later step gets that")
        elif name != site.step.attributes.get("appendToResult"):
            yield Finding("variable-set-twice", message)


def _reads(step: Step, contract: Contract, variable: str) -> bool:
    """Check whether a step reads a variable, by a parameter or in any attribute but `input`."""
    texts = [text for name, text in step.arguments.items() if name != "input"]
    return bool(contract.parameter(variable)) or any(variable in VARIABLE.findall(t) for t in texts)


def _check_json_arguments(site: _StepSite) -> Iterator[Finding]:
    """Yield findings for the arguments of a basic or an action step that are dropped or missing."""
    declared = [p.name for p in site.contract.parameters if p.name not in INJECTED_PARAMETERS]
    # The basic planner hands a step's arguments on to the later steps.
    receivers = [site.contract, *(contract for _, contract in site.after)]
    for name in site.step.values.keys() - {"input"}:
        key = site.executor.variable_key(name)
        if not any(
            contract.sees_every_argument or contract.parameter(key) for contract in receivers
        ):
            message = (
                f"{name} on {site.step.written_name} is dropped: no function has such a parameter"
            )
            match = closest_name(name, declared)
            remedy = f"Did you mean {match}?" if match else ""
            yield Finding("unknown-attribute", message, own_remedy=remedy)
    set_by_steps = {name for step in (*site.before, site.step) for name in step.values}
    for parameter in site.contract.parameters:
        name = parameter.name
        is_set_by_caller = site.executor.planner == "action" and site.is_given(name)
        is_supplied = name in set_by_steps or is_set_by_caller
        if parameter.required and name in declared and not is_supplied:
            yield Finding(
                "unsupplied-parameter",
                f"nothing supplies {name}, which {site.step.written_name} needs",
            )


def _check_append_to_result(site: _StepSite) -> Iterator[Finding]:
    """Yield a finding if `appendToResult` is on a step before the last, where it adds nothing."""
    name = site.step.attributes.get("appendToResult")
    if name is None or not site.after:
        return
    is_one_of_several = any("appendToResult" in step.attributes for step, _ in site.after)
    # A lone appendToResult that a later step reads is only a way to save a variable.
    is_read_later = any(
        name in VARIABLE.findall(text)
        for later, _ in site.after
        for text in later.arguments.values()
    )
    if is_one_of_several or not is_read_later:
        quoted = site.quote("appendToResult")
        yield Finding("lost-result", f"{quoted} adds nothing: the result is the last step's text")


def _check_deprecated(site: _StepSite) -> Iterator[Finding]:
    """Yield one finding if the step's function is deprecated."""
    return deprecation_findings(site.contract)


_SEQUENTIAL_RULES = (
    _check_deprecated,
    _check_attributes,
    _check_unsupplied_parameters,
    _check_variables_set_twice,
    _check_append_to_result,
)
_JSON_PLAN_RULES = (_check_deprecated, _check_json_arguments)
