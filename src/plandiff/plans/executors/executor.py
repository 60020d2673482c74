"""This module models the ways in which an old SDK's executor departs from the plan as written.

The explanations of differences, `plandiff check` and the flow writers all consult this model.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from plandiff.plans.plan import VARIABLE, Plan, Step, contract_for
from plandiff.plans.planners import parse_plan
from plandiff.worker.wire import Contract

Severity = Literal["error", "warning", "advice"]


class Attribute(NamedTuple):
    """An Attribute is one XML attribute of a step that is about to run."""

    name: str
    text: str
    # Whether the step's function has a parameter with the attribute's name.
    declared: bool
    # The source of a value that already exists under the attribute's name: "caller", "variable"
    # or "step before". It is None if there is no such value.
    holder: str | None


@dataclass(frozen=True)
class Quirk:
    """A Quirk is one way in which an old executor departs from the plan as written."""

    # The quirk's name, which also names its cause, its rule in `plandiff check`, and its comment
    # in a generated flow.
    name: str
    # The texts that tell the user what a difference with this cause means, and what to do.
    meaning: str
    remedy: str
    # The comment that marks the place where a generated flow reproduces the quirk.
    comment: str
    # The explanation of one differing argument. It may hold {name} and {variable}.
    detail: str = ""
    # The severity and the advice for mending the plan, if `plandiff check` can predict the quirk.
    rule: tuple[Severity, str] | None = None
    # A test of whether the quirk makes the executor ignore an attribute.
    drops: Callable[[Attribute], bool] = lambda _: False
    # A test of whether the quirk makes the executor leave an attribute's `$NAME`s unexpanded.
    leaves_literal: Callable[[Attribute], bool] = lambda _: False
    # Whether the quirk happens once, and so explains a whole series of differences.
    is_event: bool = False
    # Whether a flow can reproduce every difference that has this cause, and not only some.
    is_fully_preservable: bool = True


class Binding(NamedTuple):
    """A Binding says whether an executor drops an attribute, leaves it literal or expands it."""

    # The name of the quirk that drops the attribute or leaves it literal. None means expanded.
    quirk: str | None = None
    is_dropped: bool = False


@dataclass(frozen=True)
class Executor:
    """An Executor describes how some releases of the old SDK ran one planner's plans."""

    planner: str
    quirks: tuple[Quirk, ...]
    # Whether plans spell a function as `Plugin.function`, and not `Plugin-function`.
    is_dotted: bool
    # Whether functions share a context of text variables, and do not have typed parameters.
    has_context: bool = False
    # The Python attribute in the executor's AttributeError on an unknown step, if it fails so.
    missing_attribute: str = ""

    def has(self, name: str) -> bool:
        """Check whether this executor has the named quirk."""
        return any(quirk.name == name for quirk in self.quirks)

    def with_only(self, names: Set[str]) -> "Executor":
        """Return a copy that has only those of this executor's quirks that are in `names`."""
        return replace(self, quirks=tuple(quirk for quirk in self.quirks if quirk.name in names))

    def without(self, *quirks: Quirk) -> "Executor":
        """Return a copy that lacks these quirks."""
        return self.with_only({q.name for q in self.quirks} - {q.name for q in quirks})

    def with_replaced(self, quirk: Quirk) -> "Executor":
        """Return a copy in which `quirk` takes the place of the quirk with the same name."""
        quirks = tuple(quirk if q.name == quirk.name else q for q in self.quirks)
        return replace(self, quirks=quirks)

    def remedy(self, name: str) -> str:
        """Return the advice for mending a plan that meets the named quirk, or "" if it has none."""
        for quirk in self.quirks:
            if quirk.name == name and quirk.rule:
                _, advice = quirk.rule
                return advice
        return ""

    def variable_key(self, name: str) -> str:
        """Return the key that a variable is stored under: its name, lowered if case is ignored."""
        return name.lower() if self.has("name-case") else name

    def accepts_spelling(self, step: Step) -> bool:
        """Check whether a step writes its function's name in the form that this executor reads."""
        if self.planner == "sequential":
            return bool(step.dotted_name) == self.is_dotted
        return step.dotted_name.count(".") == 1

    def resolves_to(self, step: Step, function: str) -> bool:
        """Check whether this executor would take a step to mean `function` (`Plugin-function`)."""
        if not self.accepts_spelling(step):
            return False
        if step.refers_to(function):
            return True
        return self.has("function-case") and step.function.lower() == function.lower()

    def find_contract(self, step: Step, contracts: Sequence[Contract]) -> Contract | None:
        """Return the contract of the function that this executor calls for a step, or None.

        An exact match of the name is preferred to a match that ignores case.
        """
        if self.accepts_spelling(step) and (exact := contract_for(step, contracts)):
            return exact
        return next((c for c in contracts if self.resolves_to(step, c.name)), None)

    def interpret(self, plan: Plan) -> Plan:
        """Return the plan as this executor understands it.

        The steps have their values as the executor passed them. A step that writes its function's
        name in the wrong form gets a name that matches no function.
        """
        steps = plan.steps
        if self.has("garbled-text") and not plan.text.isascii():
            # The planner undid the escapes of the reply's repr with the wrong codec.
            garbled = repr(plan.text)[1:-1].encode().decode("unicode_escape")
            steps = parse_plan(garbled, plan.planner).steps
        steps_as_read = []
        for step in steps:
            if self.has("values-as-text"):
                texts = {name: str(value) for name, value in step.values.items() if value}
                step = replace(step, values=texts)
            if not self.accepts_spelling(step):
                step = replace(step, function=step.written_name.replace("-", "."))
            steps_as_read.append(step)
        return replace(plan, steps=tuple(steps_as_read))

    def bind(self, attribute: Attribute) -> Binding:
        """Return what this executor does with an attribute, and the quirk that makes it do so.

        Dropping comes before leaving literal. A Binding with no quirk means that the attribute
        is expanded as usual.
        """
        for quirk in self.quirks:
            if quirk.drops(attribute):
                return Binding(quirk.name, is_dropped=True)
        for quirk in self.quirks:
            if quirk.leaves_literal(attribute):
                return Binding(quirk.name)
        return Binding()

    def expand(self, text: str, variables: Mapping[str, str]) -> str:
        """Return `text` with each `$NAME` replaced as this executor does. Unknown names stay."""
        if not self.has("over-expanded"):
            return VARIABLE.sub(lambda match: variables.get(match[1], match[0]), text)
        for name in sorted(VARIABLE.findall(text), key=len, reverse=True):
            text = text.replace(f"${name}", variables.get(name, f"${name}"))
        return text
