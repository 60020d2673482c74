"""How an old executor departs from the plan as written. Explanations, checks and flows all ask."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from plandiff.plans.plan import VARIABLE, Plan, Step, contract_for
from plandiff.plans.planners import parse_plan
from plandiff.worker.wire import Contract

Severity = Literal["error", "warning", "advice"]


class Attribute(NamedTuple):
    """An attribute of a step that is about to run."""

    name: str
    text: str
    # Whether the function has a parameter of that name.
    declared: bool
    # Whose value of that name is at hand: the "caller", a "variable" or the "step before".
    holder: str | None


@dataclass(frozen=True)
class Quirk:
    """Its name is that of the cause, of the rule that foretells it, and of its mark in a flow."""

    name: str
    meaning: str
    remedy: str
    comment: str
    # For the explanation of one argument. It may hold {name} and {variable}.
    detail: str = ""
    # For `plandiff check`, if that can foretell it: the severity, and how to mend the plan.
    rule: tuple[Severity, str] | None = None
    # The attributes that it passes over, and those that it leaves unexpanded.
    drops: Callable[[Attribute], object] = lambda _: False
    spares: Callable[[Attribute], object] = lambda _: False
    # Whether it happens once, and so explains a whole row of differences.
    is_event: bool = False
    # Whether a flow can keep all that goes by this name.
    is_whole: bool = True


class Binding(NamedTuple):
    quirk: str | None = None
    is_dropped: bool = False


@dataclass(frozen=True)
class Executor:
    planner: str
    quirks: tuple[Quirk, ...]
    # Whether its plans have `Plugin.function`, and not `Plugin-function`.
    is_dotted: bool
    has_context: bool = False
    # The attribute of an unknown step's function that it asks for, if that is how it fails.
    fails_on: str = ""

    def has(self, name: str) -> bool:
        return any(quirk.name == name for quirk in self.quirks)

    def keeping(self, names: Set[str]) -> "Executor":
        return replace(self, quirks=tuple(quirk for quirk in self.quirks if quirk.name in names))

    def without(self, *quirks: Quirk) -> "Executor":
        return self.keeping({q.name for q in self.quirks} - {q.name for q in quirks})

    def changed(self, quirk: Quirk) -> "Executor":
        return replace(
            self, quirks=tuple(quirk if q.name == quirk.name else q for q in self.quirks)
        )

    def remedy(self, name: str) -> str:
        """How to mend a plan that has this quirk, under this executor."""
        return next((q.rule[1] for q in self.quirks if q.name == name and q.rule), "")

    def key(self, name: str) -> str:
        """What it holds a variable of this name under."""
        return name.lower() if self.has("name-case") else name

    def spells(self, step: Step) -> bool:
        if self.planner == "sequential":
            return bool(step.dotted) == self.is_dotted
        return step.dotted.count(".") == 1

    def calls(self, step: Step, function: str) -> bool:
        is_folded = self.has("function-case") and step.function.lower() == function.lower()
        return self.spells(step) and (step.names(function) or is_folded)

    def find(self, step: Step, contracts: Sequence[Contract]) -> Contract | None:
        exact = contract_for(step, contracts) if self.spells(step) else None
        return exact or next((c for c in contracts if self.calls(step, c.name)), None)

    def read(self, plan: Plan) -> Plan:
        """With its steps' values as they were passed, and no function for a misspelt name."""
        steps = plan.steps
        if self.has("garbled-text") and not plan.text.isascii():
            # It undid the escapes of the reply's repr with the wrong codec.
            garbled = repr(plan.text)[1:-1].encode().decode("unicode_escape")
            steps = parse_plan(garbled, plan.planner).steps
        if self.has("values-as-text"):
            steps = tuple(
                replace(s, values={k: str(v) for k, v in s.values.items() if v}) for s in steps
            )
        found = (
            s if self.spells(s) else replace(s, function=s.written.replace("-", ".")) for s in steps
        )
        return replace(plan, steps=tuple(found))

    def bind(self, attribute: Attribute) -> Binding:
        """The quirk that drops the attribute or leaves it literal. With none, it is expanded."""
        dropping = (Binding(q.name, True) for q in self.quirks if q.drops(attribute))
        sparing = (Binding(q.name) for q in self.quirks if q.spares(attribute))
        return next(dropping, None) or next(sparing, Binding())

    def expand(self, text: str, texts: Mapping[str, str]) -> str:
        if not self.has("over-expanded"):
            return VARIABLE.sub(lambda found: texts.get(found[1], found[0]), text)
        for name in sorted(VARIABLE.findall(text), key=len, reverse=True):
            text = text.replace(f"${name}", texts.get(name, f"${name}"))
        return text
