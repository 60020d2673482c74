"""Rules over contracts: how the sides differ, and what a model would find hard to choose among."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from plandiff.checks.rules import Finding
from plandiff.checks.steps import deprecation
from plandiff.plans.plan import Plan, contract_for
from plandiff.worker.wire import INJECTED, Contract, Parameter

MOST_FUNCTIONS = 20
_FLAT_TYPES = {"str", "int", "float", "bool", "None", "NoneType", "Optional", "Union", "Any"}
_LISTS = {"list", "List", "Sequence", "set", "tuple"}
_FALLBACK = re.compile(
    r"(?i)fall.?back|no other|nothing else|none of the|"
    r"cannot (answer|help)|unsupported|out.of.scope|escalat"
)


def modern_step_findings(
    plan: Plan, old: Sequence[Contract], modern: Sequence[Contract]
) -> Iterator[Finding]:
    """What the plan's translation would meet on the modern side alone."""
    for number, step in enumerate(plan.steps, 1):
        was, now = contract_for(step, old), contract_for(step, modern)
        if was and now is None:
            message = f"{was.name} exists on the old side only"
            yield Finding("missing-on-modern", message, step.line, step=number)
        elif was and now and not any(deprecation(was)):
            yield from (
                replace(finding, line=step.line, step=number) for finding in deprecation(now)
            )


def contract_findings(
    was: Contract | None, now: Contract | None, *, called: bool
) -> Iterator[Finding]:
    rule = "contract-differs" if called else "uncalled-differs"
    if was is None or now is None:
        for side, only in ("old", was), ("modern", now):
            if only:
                yield Finding(rule, f"{only.name} exists on the {side} side only")
        return
    old, modern = _own_parameters(was.as_ported(now)), _own_parameters(now)
    changes = [c for name in old | modern for c in _changes(name, old.get(name), modern.get(name))]
    if changes:
        yield Finding(rule, f"{was.name}, old -> modern: {'; '.join(changes)}")
    reworded = [n for n in old if n in modern and not _same_words(old[n], modern[n])]
    if places := [was.name] * (not _same_words(was, now)) + [f"{was.name}({n})" for n in reworded]:
        yield Finding("description-differs", f"the sides describe {', '.join(places)} differently")


def _own_parameters(contract: Contract) -> dict[str, Parameter]:
    return {p.name: p for p in contract.parameters if p.name not in INJECTED}


def _same_words(was: Contract | Parameter, now: Contract | Parameter) -> bool:
    return was.description.split() == now.description.split()


def _changes(name: str, was: Parameter | None, now: Parameter | None) -> Iterator[str]:
    if was is None or now is None:
        yield f"{name} is {'removed' if was else 'added'}"
        return
    # The SDKs' own words for a type differ even where they treat it alike.
    if was.annotation != now.annotation:
        yield f"{name} is {was.annotation or 'untyped'} -> {now.annotation or 'untyped'}"
    elif was.converted_to != now.converted_to:
        old, modern = (parameter.converted_to or "nothing" for parameter in (was, now))
        yield f"{name} is converted to {old} -> {modern}"
    # The old SDK calls some parameters required although they have a default, and passes it.
    if was.required != now.required and (was.default is None or now.default is None):
        yield f"{name} is {'required -> optional' if was.required else 'optional -> required'}"
    if repr(was.default) != repr(now.default):
        yield f"{name} defaults to {was.default!r} -> {now.default!r}"


def function_advice(contract: Contract) -> Iterator[Finding]:
    if not contract.description.strip():
        yield Finding("no-description", f"{contract.name} has no description")
    for name, parameter in _own_parameters(contract).items():
        if _is_nested(parameter.annotation):
            yield Finding("nested-parameter", f"{contract.name}({name}) is {parameter.annotation}")


def _is_nested(annotation: str) -> bool:
    """Anything but a plain value, a choice of literals, or one list of those."""
    bare = re.sub(r"""'[^']*'|"[^"]*"|Literal\[[^\]]*\]|Annotated""", "", annotation)
    words = [word for word in re.findall(r"\w+", bare) if word not in _FLAT_TYPES]
    return len(words) > 1 or not _LISTS.issuperset(words)


def offer_advice(contracts: Sequence[Contract]) -> Iterator[Finding]:
    plugins = ", ".join(sorted({contract.name.partition("-")[0] for contract in contracts}))
    if len(contracts) > MOST_FUNCTIONS:
        message = f"{len(contracts)} functions are on offer, over {MOST_FUNCTIONS}: {plugins}"
        yield Finding("too-many-functions", message)
    if len(contracts) > 1 and not any(
        _FALLBACK.search(f"{c.name} {c.description}") for c in contracts
    ):
        yield Finding("no-fallback", f"no fallback function in {plugins}")
