"""Where each argument of a step came from, by the old executor's rules and as written.

This runs no step. It works out what each set of rules would pass, given the texts that a trace
shows, and a cause counts only where the trace then shows that very value.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

from plandiff.cases.case import Run
from plandiff.compare.differences import ABSENT
from plandiff.plans.executors import executor_for
from plandiff.plans.executors.executor import Attribute, Binding, Executor
from plandiff.plans.plan import VARIABLE, Step
from plandiff.trace import Call, Trace, same


@dataclass(frozen=True)
class Origin:
    source: str
    value: Any
    # The steps of the trace, from 0, whose texts went into the value.
    steps: frozenset[int] = frozenset()
    # The old executor's quirk that is to blame if this is not the value as written.
    quirk: str | None = None
    variable: str = ""
    # The name as it was written, where the executor holds it under another.
    spelling: str = ""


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
        if name in self.step.values:
            return Origin("attribute", self.step.values[name])
        if (text := self.step.arguments.get(name)) is None:
            return self.written.get(name)
        used = [self.written[n] for n in map(_meant, VARIABLE.findall(text)) if n in self.written]
        value = VARIABLE.sub(lambda found: _text(self.written, _meant(found[1]), found[0]), text)
        return _attribute(value, used)

    def by_old_rules(self, name: str, *, declared: bool = True) -> Origin | None:
        """None where the executor falls back on the parameter's default."""
        key = self.executor.key
        spelling = next((n for n in reversed(self.step.arguments) if key(n) == key(name)), None)
        if spelling is None:
            return self._at_hand(name, declared)
        text = self.step.arguments[spelling]
        quirk, is_dropped = self._bind(name, text, declared)
        if is_dropped:
            return (instead := self._at_hand(name, declared)) and replace(instead, quirk=quirk)
        origin = Origin("attribute", text, quirk=quirk) if quirk else self._expand(text)
        return origin if spelling == name else replace(origin, quirk="name-case")

    def non_text_variable(self) -> str | None:
        """A variable that the old executor cannot put into one of this step's attributes."""
        for name, text in self.step.arguments.items():
            for variable in () if self._bind(name, text, True).quirk else VARIABLE.findall(text):
                if (held := self._held(variable)) and not isinstance(held.value, str):
                    return str(variable)
        return None

    def _held(self, name: str) -> Origin | None:
        held = self.old.get(self.executor.key(name))
        if held and self.executor.has("name-case") and held.spelling != _meant(name):
            return replace(held, quirk=held.quirk or "name-case")
        return held

    def _bind(self, name: str, text: str, declared: bool) -> Binding:
        held = self._held(name)
        holder = held.source if held else None
        return self.executor.bind(Attribute(self.executor.key(name), text, declared, holder))

    def _at_hand(self, name: str, declared: bool) -> Origin | None:
        held, has_context = self._held(name), self.executor.has_context
        if self.executor.key(name) != "input" or self.executor.planner != "sequential":
            return held
        if held and (held.value or (declared and not has_context)):
            return held
        quirk = "goal-as-input" if held or "input" in self.written else None
        return (
            Origin("goal", self.goal, quirk=quirk) if self.goal or (has_context and quirk) else None
        )

    def _expand(self, text: str) -> Origin:
        names = VARIABLE.findall(text)
        known = {name: held for name in names if (held := self._held(name))}
        if self.executor.has_context:
            # A context always has an input, and is given the goal only afterwards.
            blank = Origin("default", "", quirk="default-applied")
            known = {name: blank for name in names if name.lower() == "input"} | known
        value = self.executor.expand(text, {name: str(o.value) for name, o in known.items()})
        origin = _attribute(value, list(known.values()))
        if value != VARIABLE.sub(lambda found: _text(known, found[1], found[0]), text):
            return replace(origin, quirk="over-expanded")
        for name in names:
            held, meant = known.get(name), self.written.get(_meant(name))
            if meant and not held:
                return replace(origin, quirk="unexpanded-variable", variable=name)
            if held and not (meant and same(held.value, meant.value)):
                is_shadowed = name == "INPUT" and self.executor.has("input-shadowed")
                quirk = "input-shadowed" if is_shadowed else held.quirk
                return replace(origin, quirk=quirk, variable=name)
        return origin


@dataclass
class Walk:
    """A trace's steps set against the plan's, as far as the trace follows the plan."""

    positions: dict[int, Position] = field(default_factory=dict)
    # The steps that the trace never reached, or that were skipped at its end.
    remaining: list[Position] = field(default_factory=list)

    def at(self, index: int) -> Position | None:
        return self.positions.get(index)


def walk_run(run: Run, calls: Sequence[Call], old: Trace, release: str = "") -> Walk:
    """Along the run's plan, or each of those that its program invoked on the old side."""
    walk = walk_plan(run, calls, release)
    for use, following in zip_longest(old.plans, old.plans[1:]):
        part = run.with_plan(run.plans[use.entry].plan, use.goal, use.arguments)
        own = walk_plan(part, calls[: following and following.start], release, use.start)
        walk = Walk(walk.positions | own.positions, own.remaining)
    return walk


def walk_plan(run: Run, calls: Sequence[Call], release: str = "", start: int = 0) -> Walk:
    """`release` is the old side's, for a trace of that side. The plan began at call `start`."""
    walk = Walk()
    if run.plan is None:
        return walk
    executor, goal = executor_for(release, run.planner), run.plan.first_input(run.goal)
    callers = {name: Origin("caller", value) for name, value in run.arguments.items()}
    written = ({"input": Origin("goal", goal)} if goal else {}) | callers
    old = _first_scope(callers, executor)
    for step, as_read in zip(run.plan.steps, executor.read(run.plan).steps, strict=False):
        index = start + len(walk.positions)
        held = _with_values(old, step, as_read, executor)
        position = Position(step, goal, held, written, executor)
        function = calls[index].function if index < len(calls) else None
        if function and (executor.calls(step, function) if release else step.names(function)):
            walk.positions[index] = position
            walk.remaining.clear()
            text = Origin("step before", calls[index].text or "", frozenset([index]))
            saved = {n: replace(text, source="variable", variable=n) for n in step.saves}
            written = {**written, **saved, "input": text}
            old = {
                **_after(held, saved, calls[index], executor),
                "input": replace(text, spelling="input"),
            }
        else:
            walk.remaining.append(position)
            if not run.allow_missing_functions or (release and executor.has("unknown-step")):
                break
            if executor.has("skipped-step"):
                old = {**old, "input": Origin("step before", "", quirk="skipped-step")}
    return walk


def _keyed(origins: Scope, executor: Executor) -> dict[str, Origin]:
    return {executor.key(name): replace(o, spelling=name) for name, o in origins.items()}


def _first_scope(callers: Scope, executor: Executor) -> dict[str, Origin]:
    if executor.has("arguments-ignored"):
        callers = {name: Origin("caller", ABSENT, quirk="arguments-ignored") for name in callers}
    if executor.has_context:
        callers = {name: origin for name, origin in callers.items() if origin.value is not None}
    return _keyed(callers, executor)


def _with_values(old: Scope, step: Step, as_read: Step, executor: Executor) -> Scope:
    """With what a basic or an action step is given, and the quirk to blame if that is not it."""
    if not step.values:
        return old
    quirk = next(filter(executor.has, ("garbled-text", "values-as-text")), None)
    values = dict.fromkeys(step.values, ABSENT) | as_read.values
    own = _keyed({k: Origin("attribute", v, quirk=quirk) for k, v in values.items()}, executor)
    if old and executor.has("caller-replaces-plan"):
        dropped = {name: Origin("attribute", ABSENT) for name in own} | dict(old)
        return {name: replace(o, quirk="caller-replaces-plan") for name, o in dropped.items()}
    if executor.has("caller-overrides-plan"):
        winning = {name: o for name, o in old.items() if o.value or name != "input"}
        return own | {
            name: replace(o, quirk="caller-overrides-plan") for name, o in winning.items()
        }
    return {**old, **own}


def _after(held: Scope, saved: Scope, call: Call, executor: Executor) -> dict[str, Origin]:
    """The old executor's variables once a step has run."""
    wrote = {
        n: Origin("variable", v, quirk="context-write", variable=n) for n, v in call.wrote.items()
    }
    if executor.has("sticky-arguments"):
        stuck = {n: o for n, o in held.items() if o.source == "attribute"}
        stuck = {name: replace(o, quirk="sticky-arguments") for name, o in stuck.items()}
        return {**held, **stuck, **_keyed(wrote, executor)}
    scope = dict(held)
    for name, origin in saved.items():
        if not executor.has_context:
            earlier = held.get(name) if executor.has("stale-variable") else None
        else:
            # The entries are in lower case, so a name with a capital is never found there.
            earlier = Origin("variable", call.given[name]) if name in call.given else None
        if earlier:
            origin = replace(earlier, quirk="stale-variable", variable=name)
        scope |= _keyed({name: wrote.get(name, origin)}, executor)
    return scope


def passed_arguments(call: Call) -> Iterator[tuple[str, Any, bool]]:
    """Each argument as it was passed, and whether the function declares it."""
    yield from ((name, value, declares(call, name)) for name, value in call.given.items())
    read = (call.received or {}).get("arguments")
    if isinstance(read, dict):
        yield from ((name, v, False) for name, v in read.items() if name not in call.given)


def declares(call: Call, name: str) -> bool:
    return name.lower() in call.context.declared if call.context else name in call.given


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
