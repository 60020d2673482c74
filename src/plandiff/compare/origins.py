"""This module works out where each argument of a plan's step came from.

It makes two predictions: what the old executor's rules would pass, and what the plan as written
would pass. Both are built from the texts that a trace shows, and no step is run. A cause counts
only where the trace then shows the predicted value.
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
    """An Origin holds a predicted value of an argument or a variable, and where it came from."""

    # One of "attribute", "variable", "caller", "step before", "goal" and "default".
    source: str
    value: Any
    # The steps of the trace, from 0, whose texts went into the value.
    steps: frozenset[int] = frozenset()
    # The old executor's quirk that is to blame if the value is not what the plan says.
    quirk: str | None = None
    # The variable that the explanation of the quirk names.
    variable: str = ""
    # The variable's name as it was written, since an executor may hold it in lower case.
    spelling: str = ""


# A Scope maps the name of each variable that is set to its origin.
Scope = Mapping[str, Origin]


@dataclass(frozen=True)
class Position:
    """A Position is a step of the plan, with the variables that are set when it is reached."""

    step: Step
    goal: str
    # The variables as the old executor holds them.
    old: Scope
    # The variables as the plan, read literally, would have them.
    written: Scope
    executor: Executor

    def as_written(self, name: str) -> Origin | None:
        """Return what the plan as written passes for `name`, or None if it passes nothing."""
        if name in self.step.values:
            return Origin("attribute", self.step.values[name])
        if (text := self.step.arguments.get(name)) is None:
            return self.written.get(name)
        variables = map(_intended_name, VARIABLE.findall(text))
        used = [self.written[variable] for variable in variables if variable in self.written]
        value = VARIABLE.sub(
            lambda found: _variable_text(self.written, _intended_name(found[1]), found[0]), text
        )
        return _expanded_origin(value, used)

    def as_old_executor_passes(self, name: str, *, declared: bool = True) -> Origin | None:
        """Return what the old executor passes for `name`, or None if it leaves the default.

        `declared` says whether the function has a parameter of that name.
        """
        key = self.executor.variable_key
        spelling = next((n for n in reversed(self.step.arguments) if key(n) == key(name)), None)
        if spelling is None:
            return self._implicit_value(name, declared)
        text = self.step.arguments[spelling]
        quirk, is_dropped = self._bind(name, text, declared)
        if is_dropped:
            instead = self._implicit_value(name, declared)
            return replace(instead, quirk=quirk) if instead else None
        origin = Origin("attribute", text, quirk=quirk) if quirk else self._expand(text)
        return origin if spelling == name else replace(origin, quirk="name-case")

    def non_text_variable(self) -> str | None:
        """Return a variable that the step's attributes expand and that is no string, or None."""
        for name, text in self.step.arguments.items():
            if self._bind(name, text, declared=True).quirk:
                # The attribute is dropped or left literal, so nothing is expanded in it.
                continue
            for variable in VARIABLE.findall(text):
                if (held := self._old_variable(variable)) and not isinstance(held.value, str):
                    return str(variable)
        return None

    def _old_variable(self, name: str) -> Origin | None:
        """Return the old executor's variable `name`, or None if it is not set.

        A variable that is found only because the executor ignores case gets the `name-case` quirk.
        """
        held = self.old.get(self.executor.variable_key(name))
        if held and self.executor.has("name-case") and held.spelling != _intended_name(name):
            return replace(held, quirk=held.quirk or "name-case")
        return held

    def _bind(self, name: str, text: str, declared: bool) -> Binding:
        """Return the quirk, if any, that drops the attribute or leaves its text unexpanded."""
        held = self._old_variable(name)
        holder = held.source if held else None
        return self.executor.bind(
            Attribute(self.executor.variable_key(name), text, declared, holder)
        )

    def _implicit_value(self, name: str, declared: bool) -> Origin | None:
        """Return what the old executor passes when no attribute supplies `name`, or None.

        That is the variable of the same name. A sequential plan's input falls back on the goal.
        """
        held, has_context = self._old_variable(name), self.executor.has_context
        if self.executor.variable_key(name) != "input" or self.executor.planner != "sequential":
            return held
        if held and (held.value or (declared and not has_context)):
            return held
        quirk = "goal-as-input" if held or "input" in self.written else None
        if self.goal or (has_context and quirk):
            return Origin("goal", self.goal, quirk=quirk)
        return None

    def _expand(self, text: str) -> Origin:
        """Return an attribute's text as the old executor expands it, with any quirk to blame."""
        names = VARIABLE.findall(text)
        known = {name: held for name in names if (held := self._old_variable(name))}
        if self.executor.has_context:
            # A context always has an input, and is given the goal only afterwards.
            blank = Origin("default", "", quirk="default-applied")
            known = {name: blank for name in names if name.lower() == "input"} | known
        value = self.executor.expand(text, {name: str(o.value) for name, o in known.items()})
        origin = _expanded_origin(value, list(known.values()))
        if value != VARIABLE.sub(lambda found: _variable_text(known, found[1], found[0]), text):
            return replace(origin, quirk="over-expanded")
        for name in names:
            held, intended = known.get(name), self.written.get(_intended_name(name))
            if intended and not held:
                return replace(origin, quirk="unexpanded-variable", variable=name)
            if held and not (intended and same(held.value, intended.value)):
                is_shadowed = name == "INPUT" and self.executor.has("input-shadowed")
                quirk = "input-shadowed" if is_shadowed else held.quirk
                return replace(origin, quirk=quirk, variable=name)
        return origin


@dataclass
class Walk:
    """A Walk matches a trace's steps to the plan's steps, as far as the trace follows the plan."""

    # The plan's step for each step of the trace that matched one, by its index in the trace.
    positions: dict[int, Position] = field(default_factory=dict)
    # The plan's steps after the last match, up to the first step that may not be skipped.
    remaining: list[Position] = field(default_factory=list)

    def at(self, index: int) -> Position | None:
        """Return the plan's step for the trace's step `index`, or None if it matched none."""
        return self.positions.get(index)


def walk_run(run: Run, calls: Sequence[Call], old: Trace, release: str = "") -> Walk:
    """Match `calls` to the run's plan, or to each plan that its program invoked on the old side.

    `release` is as for `walk_plan`.
    """
    walk = walk_plan(run, calls, release)
    for use, next_use in zip_longest(old.plans, old.plans[1:]):
        plan_run = run.with_plan(run.plans[use.entry].plan, use.goal, use.arguments)
        end = next_use.start if next_use else None
        plan_walk = walk_plan(plan_run, calls[:end], release, use.start)
        walk = Walk(walk.positions | plan_walk.positions, plan_walk.remaining)
    return walk


def walk_plan(run: Run, calls: Sequence[Call], release: str = "", start: int = 0) -> Walk:
    """Match `calls`, from index `start`, to the plan's steps, and track the variables at each.

    Pass the old side's `release` when the calls are that side's, so that functions are found as its
    executor finds them. The walk is empty if the run has no plan.
    """
    walk = Walk()
    if run.plan is None:
        return walk
    executor, goal = executor_for(release, run.planner), run.plan.first_input(run.goal)
    callers = {name: Origin("caller", value) for name, value in run.arguments.items()}
    written = {"input": Origin("goal", goal)} if goal else {}
    written |= callers
    old = _initial_scope(callers, executor)
    for step, as_read in zip(run.plan.steps, executor.interpret(run.plan).steps, strict=False):
        index = start + len(walk.positions)
        held = _with_step_values(old, step, as_read, executor)
        position = Position(step, goal, held, written, executor)
        function = calls[index].function if index < len(calls) else None
        if not function:
            is_match = False
        elif release:
            is_match = executor.resolves_to(step, function)
        else:
            is_match = step.refers_to(function)
        if is_match:
            walk.positions[index] = position
            walk.remaining.clear()
            text = Origin("step before", calls[index].text or "", frozenset([index]))
            saved = {n: replace(text, source="variable", variable=n) for n in step.saves}
            written = {**written, **saved, "input": text}
            old = {
                **_scope_after_step(held, saved, calls[index], executor),
                "input": replace(text, spelling="input"),
            }
        else:
            walk.remaining.append(position)
            if not run.allow_missing_functions or (release and executor.has("unknown-step")):
                break
            if executor.has("skipped-step"):
                old = {**old, "input": Origin("step before", "", quirk="skipped-step")}
    return walk


def _keyed_for_executor(origins: Scope, executor: Executor) -> dict[str, Origin]:
    """Return the origins under the keys that the executor uses, each with its written name."""
    return {
        executor.variable_key(name): replace(origin, spelling=name)
        for name, origin in origins.items()
    }


def _initial_scope(callers: Scope, executor: Executor) -> dict[str, Origin]:
    """Return the old executor's variables before the first step, from the caller's arguments."""
    if executor.has("arguments-ignored"):
        callers = {name: Origin("caller", ABSENT, quirk="arguments-ignored") for name in callers}
    if executor.has_context:
        callers = {name: origin for name, origin in callers.items() if origin.value is not None}
    return _keyed_for_executor(callers, executor)


def _with_step_values(old: Scope, step: Step, as_read: Step, executor: Executor) -> Scope:
    """Return the old executor's variables with the arguments of a basic or an action step added.

    `as_read` is the step as the executor parsed it. Each value carries the quirk that is to blame
    if it is not what the plan says.
    """
    if not step.values:
        return old
    quirk = next(filter(executor.has, ("garbled-text", "values-as-text")), None)
    values = dict.fromkeys(step.values, ABSENT) | as_read.values
    step_values = _keyed_for_executor(
        {key: Origin("attribute", value, quirk=quirk) for key, value in values.items()}, executor
    )
    if old and executor.has("caller-replaces-plan"):
        dropped = {name: Origin("attribute", ABSENT) for name in step_values} | dict(old)
        return {
            name: replace(origin, quirk="caller-replaces-plan") for name, origin in dropped.items()
        }
    if executor.has("caller-overrides-plan"):
        winning = {name: origin for name, origin in old.items() if origin.value or name != "input"}
        return step_values | {
            name: replace(origin, quirk="caller-overrides-plan") for name, origin in winning.items()
        }
    return {**old, **step_values}


def _scope_after_step(
    held: Scope, saved: Scope, call: Call, executor: Executor
) -> dict[str, Origin]:
    """Return the old executor's variables after a step has run.

    `held` has the variables before the step, and `saved` has those that the plan tells it to set.
    """
    wrote = {
        key: Origin("variable", value, quirk="context-write", variable=key)
        for key, value in call.wrote.items()
    }
    if executor.has("sticky-arguments"):
        stuck = {key: variable for key, variable in held.items() if variable.source == "attribute"}
        stuck = {
            name: replace(variable, quirk="sticky-arguments") for name, variable in stuck.items()
        }
        return {**held, **stuck, **_keyed_for_executor(wrote, executor)}
    scope = dict(held)
    for name, origin in saved.items():
        if not executor.has_context:
            earlier = held.get(name) if executor.has("stale-variable") else None
        else:
            # A context's names are in lower case, so a name with a capital is never found there.
            earlier = Origin("variable", call.given[name]) if name in call.given else None
        if earlier:
            origin = replace(earlier, quirk="stale-variable", variable=name)
        scope |= _keyed_for_executor({name: wrote.get(name, origin)}, executor)
    return scope


def passed_arguments(call: Call) -> Iterator[tuple[str, Any, bool]]:
    """Yield each argument's name, its value as passed, and whether the function declares it."""
    yield from ((name, value, declares(call, name)) for name, value in call.given.items())
    read = (call.received or {}).get("arguments")
    if isinstance(read, dict):
        yield from ((name, entry, False) for name, entry in read.items() if name not in call.given)


def declares(call: Call, name: str) -> bool:
    """Check whether the called function has a parameter of this name."""
    return name.lower() in call.context.declared if call.context else name in call.given


def argument_sources(position: Position | None, call: Call, *, old_rules: bool) -> dict[str, str]:
    """Return, for each argument of a call, the source of its value, as `Origin.source` names it.

    The source is "" where it is not known. `old_rules` chooses the old executor's prediction over
    the plan as written.
    """
    found = {name: "default" for name in call.received or () if name != "arguments"}
    for name, value, declared in passed_arguments(call):
        if position is None:
            origin = None
        elif old_rules:
            origin = position.as_old_executor_passes(name, declared=declared)
        else:
            origin = position.as_written(name)
        if origin and same(origin.value, value):
            found[name] = origin.source
        else:
            # The old executor can only have passed a default, but a flow may pass anything.
            found[name] = "default" if position and old_rules else ""
    return found


def _intended_name(name: str) -> str:
    """Return the variable that a plan means by `name`: `$INPUT` is taken to mean `$input`."""
    return "input" if name == "INPUT" else name


def _variable_text(scope: Scope, name: str, fallback: str) -> str:
    """Return a variable's value as text, or `fallback` if the variable is not set."""
    return str(scope[name].value) if name in scope else fallback


def _expanded_origin(value: str, used: list[Origin]) -> Origin:
    """Return the origin of an attribute's value, into which the `used` variables were expanded."""
    steps = frozenset().union(*(origin.steps for origin in used))
    return Origin("variable" if used else "attribute", value, steps)
