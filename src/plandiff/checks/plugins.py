"""This module checks the functions of a kernel, as each side's SDK describes them in contracts.

It finds where the two sides differ, and what would make it hard for a model to choose a function.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from plandiff.checks.rules import Finding
from plandiff.checks.steps import deprecation_findings
from plandiff.plans.plan import Plan, contract_for
from plandiff.worker.wire import INJECTED_PARAMETERS, Contract, Parameter

MOST_FUNCTIONS = 20
_FLAT_TYPES = {"str", "int", "float", "bool", "None", "NoneType", "Optional", "Union", "Any"}
_LIST_TYPES = {"list", "List", "Sequence", "set", "tuple"}
_DESCRIBES_FALLBACK = re.compile(
    r"(?i)fall.?back|no other|nothing else|none of the|"
    r"cannot (answer|help)|unsupported|out.of.scope|escalat"
)


def modern_step_findings(
    plan: Plan, old: Sequence[Contract], modern: Sequence[Contract]
) -> Iterator[Finding]:
    """Yield a finding for each step whose function only the modern side lacks or deprecates."""
    for number, step in enumerate(plan.steps, 1):
        old_contract, modern_contract = contract_for(step, old), contract_for(step, modern)
        if old_contract is None:
            continue
        if modern_contract is None:
            message = f"{old_contract.name} exists on the old side only"
            yield Finding("missing-on-modern", message, step.line, step=number)
        elif not any(deprecation_findings(old_contract)):
            for finding in deprecation_findings(modern_contract):
                yield replace(finding, line=step.line, step=number)


def contract_findings(
    old: Contract | None, modern: Contract | None, *, called: bool
) -> Iterator[Finding]:
    """Yield how one function differs between the sides: in existence, parameters or descriptions.

    A contract is None where a side lacks the function. `called` says that some case calls the
    function, which makes a difference a warning and not mere advice.
    """
    rule = "contract-differs" if called else "uncalled-differs"
    if old is None or modern is None:
        for side, contract in ("old", old), ("modern", modern):
            if contract:
                yield Finding(rule, f"{contract.name} exists on the {side} side only")
        return
    old_parameters = _caller_parameters(old.as_ported(modern))
    modern_parameters = _caller_parameters(modern)
    changes: list[str] = []
    for name in old_parameters | modern_parameters:
        changes += _parameter_changes(name, old_parameters.get(name), modern_parameters.get(name))
    if changes:
        yield Finding(rule, f"{old.name}, old -> modern: {'; '.join(changes)}")
    reworded = []
    if not _same_description(old, modern):
        reworded.append(old.name)
    for name, parameter in old_parameters.items():
        if name in modern_parameters and not _same_description(parameter, modern_parameters[name]):
            reworded.append(f"{old.name}({name})")
    if reworded:
        message = f"the sides describe {', '.join(reworded)} differently"
        yield Finding("description-differs", message)


def _caller_parameters(contract: Contract) -> dict[str, Parameter]:
    """Return a function's parameters by name, without those that the SDK injects."""
    return {p.name: p for p in contract.parameters if p.name not in INJECTED_PARAMETERS}


def _same_description(old: Contract | Parameter, modern: Contract | Parameter) -> bool:
    """Check whether two descriptions are equal apart from white space."""
    return old.description.split() == modern.description.split()


def _parameter_changes(name: str, old: Parameter | None, modern: Parameter | None) -> Iterator[str]:
    """Yield a phrase for each way in which the parameter `name` differs between the sides."""
    if old is None or modern is None:
        yield f"{name} is {'removed' if old else 'added'}"
        return
    # Annotations are compared, since the SDKs name a type differently even if they treat it alike.
    if old.annotation != modern.annotation:
        yield f"{name} is {old.annotation or 'untyped'} -> {modern.annotation or 'untyped'}"
    elif old.converted_to != modern.converted_to:
        old_type, modern_type = old.converted_to or "nothing", modern.converted_to or "nothing"
        yield f"{name} is converted to {old_type} -> {modern_type}"
    # The old SDK calls some parameters required although they have a default, which it passes.
    if old.required != modern.required and (old.default is None or modern.default is None):
        yield f"{name} is {'required -> optional' if old.required else 'optional -> required'}"
    if repr(old.default) != repr(modern.default):
        yield f"{name} defaults to {old.default!r} -> {modern.default!r}"


def function_advice(contract: Contract) -> Iterator[Finding]:
    """Yield advice if a function has no description, and for each parameter of a nested type."""
    if not contract.description.strip():
        yield Finding("no-description", f"{contract.name} has no description")
    for name, parameter in _caller_parameters(contract).items():
        if _is_nested(parameter.annotation):
            yield Finding("nested-parameter", f"{contract.name}({name}) is {parameter.annotation}")


def _is_nested(annotation: str) -> bool:
    """Check whether a type is more than a scalar, a choice of literals, or one list of those."""
    bare = re.sub(r"""'[^']*'|"[^"]*"|Literal\[[^\]]*\]|Annotated""", "", annotation)
    words = [word for word in re.findall(r"\w+", bare) if word not in _FLAT_TYPES]
    return len(words) > 1 or not _LIST_TYPES.issuperset(words)


def offer_advice(contracts: Sequence[Contract]) -> Iterator[Finding]:
    """Yield advice if a model is offered too many functions, or several and no fallback."""
    plugins = ", ".join(sorted({contract.name.partition("-")[0] for contract in contracts}))
    if len(contracts) > MOST_FUNCTIONS:
        message = f"{len(contracts)} functions are on offer, over {MOST_FUNCTIONS}: {plugins}"
        yield Finding("too-many-functions", message)
    has_fallback = any(_DESCRIBES_FALLBACK.search(f"{c.name} {c.description}") for c in contracts)
    if len(contracts) > 1 and not has_fallback:
        yield Finding("no-fallback", f"no fallback function in {plugins}")
