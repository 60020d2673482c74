"""A `Plan` as text, if it is still as it was parsed, and as the steps that would rebuild it."""

import functools
import inspect
import weakref
from collections.abc import Iterator
from typing import Any

from . import log

# The parser's text and the steps that it gave. A Plan keeps neither.
_parsed: weakref.WeakKeyDictionary[Any, tuple[str, list[Any]]] = weakref.WeakKeyDictionary()


def watch_parser(module: Any) -> None:
    parse = module.SequentialPlanParser.to_plan_from_xml

    @functools.wraps(parse)
    def watched(*args: Any, **kwargs: Any) -> Any:
        try:
            plan = parse(*args, **kwargs)
        except Exception:
            log.note("the parser rejected a plan, which is not captured; write its case by hand")
            raise
        with log.harmless():
            text = inspect.signature(parse).bind(*args, **kwargs).arguments["xml_string"]
            _parsed[plan] = text, _steps(plan, [])
        return plan

    module.SequentialPlanParser.to_plan_from_xml = staticmethod(watched)


def watch_other_planner(name: str, module: Any) -> None:
    planner = getattr(module, name)
    initialise = planner.__init__

    @functools.wraps(initialise)
    def watched(*args: Any, **kwargs: Any) -> None:
        log.note(f"{name} is not captured; write a case with a flow for each side")
        initialise(*args, **kwargs)

    planner.__init__ = watched


def describe(plan: Any, todos: list[str]) -> dict[str, Any]:
    steps = _steps(plan, todos)
    text, parsed_steps = _parsed.get(plan, (None, None))
    return {
        "text": text if steps == parsed_steps else None,
        "steps": steps,
        "goal": plan.description,
        "allow_missing_functions": any(step.function is None for step in leaves(plan)),
    }


def leaves(plan: Any) -> Iterator[Any]:
    for step in plan._steps:
        yield from leaves(step) if step._steps else [step]


def _steps(plan: Any, todos: list[str]) -> list[Any]:
    if any(step._steps for step in plan._steps):
        todos.append(
            "a step is a nested plan, shown flattened; build it in a flow for the old side"
        )
    return [_step(plan, step, todos) for step in leaves(plan)]


def _step(plan: Any, step: Any, todos: list[str]) -> tuple[str, dict[str, str]]:
    if step.function is None:
        # What the parser leaves in place of an unknown function.
        return step.description, {}
    function = step.function.fully_qualified_name
    defaults = {parameter.name: parameter.default_value for parameter in step.metadata.parameters}
    attributes = {}
    for name, value in step.parameters.items():
        # The parser fills in the defaults themselves, and will again.
        if name in defaults and value is defaults[name]:
            continue
        if type(value) is str:
            attributes[name] = value
        else:
            todos.append(
                f"{name} of {function} is not text ({type(value).__name__}), so a plan cannot "
                "hold it; add it to arguments"
            )
    for output in step._outputs:
        is_result = output in plan._outputs and "appendToResult" not in attributes
        key = "appendToResult" if is_result else "setContextVariable"
        if attributes.setdefault(key, output) != output:
            todos.append(
                f"{function} also saves {output}; build the plan in a flow for the old side"
            )
    return function, attributes
