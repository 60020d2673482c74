"""Generate arguments for a run, and shrink them while they still show a difference."""

from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

from plandiff.cases.case import Run
from plandiff.plans.plan import VARIABLE, contract_for
from plandiff.trace import canonical
from plandiff.worker.wire import INJECTED_PARAMETERS, Contract

Arguments = dict[str, Any]

_EDGE_CASE_TEXTS = [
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
# These values often show a difference. They are listed by the name of the argument's type.
_EDGE_CASES: dict[str, list[Any]] = {
    "str": _EDGE_CASE_TEXTS,
    "int": [0, "0", -1, "2.5", ""],
    "float": [0.0, "0", -1.5, 1, ""],
    "bool": [False, True, "false", "0", ""],
    "list": [[], ["a"], ["a", "b"]],
    "dict": [{}, {"a": "b"}],
}
_TEXT = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), max_size=12)
_ANY_VALUE: dict[str, st.SearchStrategy[Any]] = {
    "str": _TEXT
    | st.lists(st.sampled_from(_EDGE_CASE_TEXTS), min_size=2, max_size=3).map(" ".join),
    # Numbers stay small, since a function often repeats some work that many times.
    "int": st.integers(-99, 99) | st.integers(-99, 99).map(str),
    "float": st.floats(-99, 99).map(lambda number: round(number, 3)),
    "bool": st.booleans(),
    "list": st.lists(_TEXT, max_size=3),
    "dict": st.dictionaries(st.sampled_from("abc"), _TEXT),
}
# This limits the shrinking of one finding, since each try is a run on both sides.
_MAX_SHRINK_TRIES = 150


def draw_arguments(
    base: Run, siblings: Sequence[Run], contracts: Sequence[Contract], count: int, random_seed: int
) -> list[Arguments]:
    """Return up to `count` distinct sets of arguments to try in place of those of `base`.

    The values are edge cases, the values of the `siblings`, which are runs of the same plan, and
    random values of each argument's type. The same seed gives the same sets.
    """
    # The other planners take no arguments, and an action plan that is given any drops its own.
    types = _argument_types(base, siblings, contracts) if base.planner == "sequential" else {}
    # Each edge case is first tried alone, so that chance cannot leave one out.
    drawn: dict[str, Arguments] = {}
    for index in range(len(_EDGE_CASE_TEXTS)):
        for name, type_name in types.items():
            if index < len(_EDGE_CASES[type_name]):
                arguments = base.arguments | {name: _EDGE_CASES[type_name][index]}
                drawn[canonical(arguments)] = arguments

    def strategy_for(name: str) -> st.SearchStrategy[Any]:
        """Return the Hypothesis strategy that generates the values of one argument."""
        from_case = [run.arguments[name] for run in siblings if name in run.arguments]
        return st.sampled_from(from_case + _EDGE_CASES[types[name]]) | _ANY_VALUE[types[name]]

    required = {name: strategy_for(name) for name in types if name in base.arguments}
    optional = {name: strategy_for(name) for name in types if name not in base.arguments}

    @seed(random_seed)
    @settings(
        max_examples=2 * count,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.fixed_dictionaries(required, optional=optional))
    def collect(arguments: Arguments) -> None:
        drawn.setdefault(canonical(arguments), arguments)

    collect()
    drawn.pop(canonical(base.arguments), None)
    return list(drawn.values())[:count]


def _argument_types(
    base: Run, siblings: Sequence[Run], contracts: Sequence[Contract]
) -> dict[str, str]:
    """Return the name of the type of each argument that a caller of the plan could mean to pass.

    Those are the parameters that a step leaves open, the $VARIABLES that no earlier step sets, and
    the arguments that the `siblings` pass.
    """
    types: dict[str, str] = {}
    already_set = {"INPUT", *INJECTED_PARAMETERS}
    steps = base.plan.steps if base.plan else ()
    for step in steps:
        contract = contract_for(step, contracts)
        if contract:
            for parameter in contract.parameters:
                if parameter.name not in already_set and not step.supplies(parameter.name):
                    types.setdefault(parameter.name, _type_name(parameter.annotation))
        for key, text in step.arguments.items():
            # A variable that is the whole attribute takes the parameter's type.
            receiver = contract.parameter(key) if contract and VARIABLE.fullmatch(text) else None
            for variable in VARIABLE.findall(text):
                name = "input" if variable == "INPUT" else variable
                if name not in already_set:
                    types.setdefault(name, _type_name(receiver.annotation) if receiver else "str")
        already_set |= {"input", *step.saves}
    for run in siblings:
        for name, value in run.arguments.items():
            if not isinstance(value, str) or name not in types:
                types[name] = _type_name(type(value).__name__)
    return types


def _type_name(annotation: str) -> str:
    """Return the key of _EDGE_CASES that suits an annotation, or "str" if none does."""
    inner = annotation.lower().removeprefix("optional[")
    return next((name for name in _EDGE_CASES if inner.startswith(name)), "str")


def shrink(
    arguments: Arguments, required: Set[str], shows_difference: Callable[[Arguments], bool]
) -> Arguments:
    """Return the smallest arguments that still show a difference, within a limited number of tries.

    The `required` names are never removed, since the plan's callers always pass them.
    """
    tried = {canonical(arguments)}
    while True:
        for candidate in _smaller_dicts(arguments, required):
            if len(tried) > _MAX_SHRINK_TRIES:
                return arguments
            if canonical(candidate) not in tried:
                tried.add(canonical(candidate))
                if shows_difference(candidate):
                    arguments = candidate
                    break
        else:
            return arguments


def _smaller_dicts(entries: Arguments, required: Set[str]) -> Iterator[Arguments]:
    """Yield a dict without each optional key in turn, and then with each value made smaller."""
    for name in sorted(entries.keys() - required):
        yield {key: value for key, value in entries.items() if key != name}
    for name, value in entries.items():
        for smaller in _smaller_values(value):
            yield entries | {name: smaller}


def _smaller_values(value: Any) -> Iterator[Any]:
    """Yield smaller forms of a value.

    A text or a list loses ever shorter slices, and then has its items simplified. A number moves
    towards zero.
    """
    if isinstance(value, dict):
        yield from _smaller_dicts(value, frozenset())
    elif isinstance(value, str | list):
        size = len(value)
        while size:
            for start in range(0, len(value), size):
                yield value[:start] + value[start + size :]  # type: ignore[operator]
            size //= 2
        yield from _with_a_simpler_item(value)
    elif value and not isinstance(value, bool):
        for number in (0, 1, int(value / 2)):
            if abs(number) < abs(value):
                yield type(value)(number)


def _with_a_simpler_item(value: str | list[Any]) -> Iterator[Any]:
    """Yield a list with one item made smaller, or a text with one character made "a" or a space."""
    for index, item in enumerate(value):
        if isinstance(value, list):
            for smaller in _smaller_values(item):
                yield [*value[:index], smaller, *value[index + 1 :]]
        elif item != "a":
            simpler_characters = ["a"] if item == " " else ["a", " "]
            for character in simpler_characters:
                yield value[:index] + character + value[index + 1 :]
