"""How an old executor departs from the plan as written. Explanations, checks and flows all ask."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from plandiff.plans.plan import VARIABLE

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
    # The releases on which its preserving flows are proved.
    proved_on: tuple[str, ...]
    quirks: tuple[Quirk, ...]

    def has(self, name: str) -> bool:
        return any(quirk.name == name for quirk in self.quirks)

    def keeping(self, names: Set[str]) -> "Executor":
        return replace(self, quirks=tuple(quirk for quirk in self.quirks if quirk.name in names))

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
