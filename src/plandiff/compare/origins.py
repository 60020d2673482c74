"""Where each argument of a step came from, by the old executor's rules and as written.

This runs no step. It works out what each set of rules would pass, given the texts that a trace
shows, and a cause counts only where the trace then shows that very value.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from plandiff.cases.case import Run
from plandiff.plans.executors import executor_for
from plandiff.plans.executors.executor import Attribute, Binding, Executor
from plandiff.plans.plan import VARIABLE, Step
from plandiff.trace import Call, same


@dataclass(frozen=True)
class Origin:
    source: str
    value: Any
    # The steps of the trace, from 0, whose texts went into the value.
    steps: frozenset[int] = frozenset()
    # The old executor's quirk that is to blame if this is not the value as written.
    quirk: str | None = None
    variable: str = ""


Scope = Mapping[str, Origin]


@dataclass(frozen=True)
class Position:
    """A step of the plan, with what it could draw on under each set of rules."""

    step: Step
    goal: str
    old: Scope
    written: Scope
    executor: Executor

    def as_written(self, name: str) -> Origin | None:
        if (text := self.step.arguments.get(name)) is None:
            return self.written.get(name)
        used = [self.written[n] for n in map(_meant, VARIABLE.findall(text)) if n in self.written]
        value = VARIABLE.sub(lambda found: _text(self.written, _meant(found[1]), found[0]), text)
        return _attribute(value, used)

    def by_old_rules(self, name: str, *, declared: bool = True) -> Origin | None:
        """None where the executor falls back on the parameter's default."""
        if (text := self.step.arguments.get(name)) is None:
            return self._at_hand(name, declared)
        quirk, is_dropped = self._bind(name, text, declared)
        if is_dropped:
            return (instead := self._at_hand(name, declared)) and replace(instead, quirk=quirk)
        return Origin("attribute", text, quirk=quirk) if quirk else self._expand(text)

    def non_text_variable(self) -> str | None:
        """A variable that the old executor cannot put into one of this step's attributes."""
        for name, text in self.step.arguments.items():
            for variable in () if self._bind(name, text, True).quirk else VARIABLE.findall(text):
                if variable in self.old and not isinstance(self.old[variable].value, str):
                    return str(variable)
        return None

    def _bind(self, name: str, text: str, declared: bool) -> Binding:
        holder = self.old[name].source if name in self.old else None
        return self.executor.bind(Attribute(name, text, declared, holder))

    def _at_hand(self, name: str, declared: bool) -> Origin | None:
        held = self.old.get(name)
        if name != "input" or (held and (declared or held.value)):
            return held
        quirk = "goal-as-input" if held else None
        return Origin("goal", self.goal, quirk=quirk) if self.goal else None

    def _expand(self, text: str) -> Origin:
        names = VARIABLE.findall(text)
        known = [name for name in names if name in self.old]
        value = self.executor.expand(text, {name: str(self.old[name].value) for name in known})
        origin = _attribute(value, [self.old[name] for name in known])
        if value != VARIABLE.sub(lambda found: _text(self.old, found[1], found[0]), text):
            return replace(origin, quirk="over-expanded")
        for name in names:
            held, meant = self.old.get(name), self.written.get(_meant(name))
            if meant and not held:
                return replace(origin, quirk="unexpanded-variable", variable=name)
            if held and not (meant and same(held.value, meant.value)):
                quirk = "input-shadowed" if name == "INPUT" else held.quirk
                return replace(origin, quirk=quirk, variable=name)
        return origin


@dataclass
class Walk:
    """A trace's steps set against the plan's, as far as the trace follows the plan."""

    positions: list[Position] = field(default_factory=list)
    # The steps that the trace never reached, or that were skipped at its end.
    remaining: list[Position] = field(default_factory=list)

    def at(self, index: int) -> Position | None:
        return self.positions[index] if index < len(self.positions) else None


def walk_plan(run: Run, calls: Sequence[Call], release: str = "") -> Walk:
    """`release` is the old side's, and matters only to what its rules would pass."""
    walk, executor = Walk(), executor_for(release)
    old = {name: Origin("caller", value) for name, value in run.arguments.items()}
    written = ({"input": Origin("goal", run.goal)} if run.goal else {}) | old
    for step in run.plan.steps if run.plan else ():
        index = len(walk.positions)
        position = Position(step, run.goal, old, written, executor)
        if index < len(calls) and step.names(calls[index].function):
            walk.positions.append(position)
            walk.remaining.clear()
            text = Origin("step before", calls[index].text or "", frozenset([index]))
            saved = {n: replace(text, source="variable", variable=n) for n in step.saves}
            stale = saved.keys() & old.keys() if executor.has("stale-variable") else ()
            kept = {n: replace(old[n], quirk="stale-variable", variable=n) for n in stale}
            old = {**old, **saved, **kept, "input": text}
            written = {**written, **saved, "input": text}
        else:
            walk.remaining.append(position)
            if not run.allow_missing_functions:
                break
            if executor.has("skipped-step"):
                old = {**old, "input": Origin("step before", "", quirk="skipped-step")}
    return walk


def passed_arguments(call: Call) -> Iterator[tuple[str, Any, bool]]:
    """Each argument as it was passed, and whether the function declares it."""
    yield from ((name, value, True) for name, value in call.given.items())
    read = (call.received or {}).get("arguments")
    if isinstance(read, dict):
        yield from ((name, v, False) for name, v in read.items() if name not in call.given)


def sources(position: Position | None, call: Call, *, old_rules: bool) -> dict[str, str]:
    """A word for where each of a call's arguments came from."""
    found = {name: "default" for name in call.received or () if name != "arguments"}
    for name, value, declared in passed_arguments(call):
        origin = position and (
            position.by_old_rules(name, declared=declared)
            if old_rules
            else position.as_written(name)
        )
        if origin and same(origin.value, value):
            found[name] = origin.source
        else:
            # A flow may have it from anywhere.
            found[name] = "default" if position and old_rules else ""
    return found


def _meant(name: str) -> str:
    return "input" if name == "INPUT" else name


def _text(scope: Scope, name: str, otherwise: str) -> str:
    return str(scope[name].value) if name in scope else otherwise


def _attribute(value: str, used: list[Origin]) -> Origin:
    steps = frozenset().union(*(origin.steps for origin in used))
    return Origin("variable" if used else "attribute", value, steps)
