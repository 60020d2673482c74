"""Drawing a run's arguments, and making them smaller while they still show a difference."""

from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

from plandiff.cases.case import Run
from plandiff.plans.plan import VARIABLE, contract_for
from plandiff.trace import canonical
from plandiff.worker.wire import INJECTED, Contract

Arguments = dict[str, Any]

_TEXTS = [
    "two words",
    "",
    "0",
    "$input",
    "A&B",
    "a <b>c</b> d",
    "订单 straße",
    "a,b",
    "false",
    " ",
    "a\nb",
    '"it\'s"',
]
_TROUBLEMAKERS: dict[str, list[Any]] = {
    "str": _TEXTS,
    "int": [0, "0", -1, "2.5", ""],
    "float": [0.0, "0", -1.5, 1, ""],
    "bool": [False, True, "false", "0", ""],
    "list": [[], ["a"], ["a", "b"]],
    "dict": [{}, {"a": "b"}],
}
_TEXT = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), max_size=12)
_ANY_VALUE: dict[str, st.SearchStrategy[Any]] = {
    "str": _TEXT | st.lists(st.sampled_from(_TEXTS), min_size=2, max_size=3).map(" ".join),
    # Small, since a number is often a count of something that a body then does.
    "int": st.integers(-99, 99) | st.integers(-99, 99).map(str),
    "float": st.floats(-99, 99).map(lambda number: round(number, 3)),
    "bool": st.booleans(),
    "list": st.lists(_TEXT, max_size=3),
    "dict": st.dictionaries(st.sampled_from("abc"), _TEXT),
}


def draw_arguments(
    base: Run, siblings: Sequence[Run], contracts: Sequence[Contract], count: int, number: int
) -> list[Arguments]:
    """Up to `count` distinct sets, the same ones for the same seed `number`."""
    # These planners take no arguments, and an action plan drops its own for any.
    kinds = _kinds(base, siblings, contracts) if base.planner == "sequential" else {}
    # Each troublemaker alone comes first, so that chance cannot leave one out.
    alone = [
        base.arguments | {name: _TROUBLEMAKERS[kind][rank]}
        for rank in range(len(_TEXTS))
        for name, kind in kinds.items()
        if rank < len(_TROUBLEMAKERS[kind])
    ]
    drawn = {canonical(arguments): arguments for arguments in alone}

    def values(name: str) -> st.SearchStrategy[Any]:
        own = [run.arguments[name] for run in siblings if name in run.arguments]
        return st.sampled_from(own + _TROUBLEMAKERS[kinds[name]]) | _ANY_VALUE[kinds[name]]

    usual = {name: values(name) for name in kinds if name in base.arguments}
    further = {name: values(name) for name in kinds if name not in base.arguments}

    @seed(number)
    @settings(
        max_examples=2 * count,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.fixed_dictionaries(usual, optional=further))
    def collect(arguments: Arguments) -> None:
        drawn.setdefault(canonical(arguments), arguments)

    collect()
    drawn.pop(canonical(base.arguments), None)
    return list(drawn.values())[:count]


def _kinds(base: Run, siblings: Sequence[Run], contracts: Sequence[Contract]) -> dict[str, str]:
    """The arguments that a caller of this plan could mean to pass, with the type of each."""
    kinds: dict[str, str] = {}
    saved = {"INPUT", *INJECTED}
    for step in base.plan.steps if base.plan else ():
        contract = contract_for(step, contracts)
        for parameter in contract.parameters if contract else ():
            if parameter.name not in saved and not step.supplies(parameter.name):
                kinds.setdefault(parameter.name, _kind(parameter.annotation))
        for key, text in step.arguments.items():
            # A variable that is the whole attribute takes the parameter's type.
            target = contract.parameter(key) if contract and VARIABLE.fullmatch(text) else None
            for name in ("input" if n == "INPUT" else n for n in VARIABLE.findall(text)):
                if name not in saved:
                    kinds.setdefault(name, _kind(target.annotation) if target else "str")
        saved |= {"input", *step.saves}
    for run in siblings:
        for name, value in run.arguments.items():
            if not isinstance(value, str) or name not in kinds:
                kinds[name] = _kind(type(value).__name__)
    return kinds


def _kind(annotation: str) -> str:
    bare = annotation.lower().removeprefix("optional[")
    return next((kind for kind in _TROUBLEMAKERS if bare.startswith(kind)), "str")


# For one finding. Each try is a run on both sides.
_MOST_TRIES = 150


def shrink(arguments: Arguments, keep: Set[str], shows: Callable[[Arguments], bool]) -> Arguments:
    """The names in `keep` stay, since the plan's callers always pass them."""
    tried = {canonical(arguments)}
    while True:
        for candidate in _smaller_entries(arguments, keep):
            if len(tried) > _MOST_TRIES:
                return arguments
            if canonical(candidate) not in tried:
                tried.add(canonical(candidate))
                if shows(candidate):
                    arguments = candidate
                    break
        else:
            return arguments


def _smaller_entries(entries: Arguments, keep: Set[str]) -> Iterator[Arguments]:
    for name in sorted(entries.keys() - keep):
        yield {key: value for key, value in entries.items() if key != name}
    for name, value in entries.items():
        yield from (entries | {name: smaller} for smaller in _smaller(value))


def _smaller(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from _smaller_entries(value, frozenset())
    elif isinstance(value, str | list):
        size = len(value)
        while size:
            yield from (value[:at] + value[at + size :] for at in range(0, len(value), size))  # type: ignore[operator]
            size //= 2
        yield from _plainer(value)
    elif value and not isinstance(value, bool):
        yield from (type(value)(n) for n in (0, 1, int(value / 2)) if abs(n) < abs(value))


def _plainer(value: str | list[Any]) -> Iterator[Any]:
    for at, item in enumerate(value):
        if isinstance(value, list):
            yield from ([*value[:at], smaller, *value[at + 1 :]] for smaller in _smaller(item))
        elif item != "a":
            plainer = "a" if item == " " else "a "
            yield from (value[:at] + char + value[at + 1 :] for char in plainer)
