"""Describing a kernel's functions as this side's SDK sees them. No function is called."""

import inspect
import re
import typing
from collections.abc import Iterator
from typing import Any

from ..tracing import values
from ..wire import Contract, Parameter
from .functions import Functions

# A result of one of these types is never a list.
_NEVER_A_LIST = re.compile(r"(str|int|float|bool|None|NoneType|bytes|dict|Dict)")


class Contracts(Functions):
    def contract(self, function: Any) -> Contract:
        method = getattr(function, "method", None)
        written = inspect.signature(method).parameters if method else {}
        deprecated = getattr(method, "__deprecated__", None)
        code = getattr(inspect.unwrap(method), "__code__", None) if method else None
        return Contract(
            name=self.name_of(function),
            description=values.text(inspect.cleandoc(function.description or "")),
            is_prompt=function.is_prompt,
            is_operation=self.is_operation(function),
            may_return_list=method is not None and _may_return_list(method),
            deprecated=None if deprecated is None else values.text(str(deprecated)),
            file=code.co_filename if code else None,
            line=code.co_firstlineno if code else None,
            parameters=[_parameter(p, written.get(p.name)) for p in function.metadata.parameters],
        )


def _parameter(parameter: Any, written: inspect.Parameter | None) -> Parameter:
    target = parameter.type_object
    converts = target not in (None, Any, inspect.Parameter.empty) and "," not in (
        parameter.type_ or ""
    )
    annotated = written is not None and written.annotation is not written.empty
    return Parameter(
        name=parameter.name,
        description=values.text(str(parameter.description or "")),
        type=parameter.type_ or "",
        annotation=_name(written.annotation) if written and annotated else "",
        converted_to=_name(target) if converts and written else None,
        required=bool(parameter.is_required),
        default=values.encode(parameter.default_value),
    )


def _name(annotation: Any) -> str:
    if typing.get_origin(annotation) is typing.Annotated:
        return _name(typing.get_args(annotation)[0])
    if isinstance(annotation, type) and not typing.get_args(annotation):
        return annotation.__name__
    return str(annotation).replace("typing.", "")


def _may_return_list(method: Any) -> bool:
    # The SDK gathers what a generator yields into a list.
    if inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method):
        return True
    try:
        returns = typing.get_type_hints(method).get("return", Any)
    except Exception:
        return True
    return not all(map(_NEVER_A_LIST.fullmatch, _alternatives(returns)))


def _alternatives(annotation: Any) -> Iterator[str]:
    origin = typing.get_origin(annotation)
    if origin is typing.Union or getattr(origin, "__name__", "") == "UnionType":
        for alternative in typing.get_args(annotation):
            yield from _alternatives(alternative)
    else:
        yield getattr(origin or annotation, "__name__", "")
