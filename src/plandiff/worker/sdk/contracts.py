"""This module has the part of the SDK adapter that describes functions without calling them."""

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
    """This part of the adapter makes contracts: descriptions of functions, for the host."""

    def contract(self, function: Any) -> Contract:
        """Return a function's name, parameters and source location, as this side's SDK has them."""
        method = getattr(function, "method", None)
        python_parameters = inspect.signature(method).parameters if method else {}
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
            parameters=[
                _describe_parameter(parameter, python_parameters.get(parameter.name))
                for parameter in function.metadata.parameters
            ],
        )


def _describe_parameter(metadata: Any, python_parameter: inspect.Parameter | None) -> Parameter:
    """Describe a parameter from the SDK's metadata, and from its Python signature if it has one."""
    sdk_type = metadata.type_ or ""
    has_type = metadata.type_object not in (None, Any, inspect.Parameter.empty)
    # The SDK lists the members of a union with commas, and does not convert to a union.
    is_converted = has_type and "," not in sdk_type
    annotation = ""
    converted_to = None
    if python_parameter is not None:
        if python_parameter.annotation is not python_parameter.empty:
            annotation = _type_name(python_parameter.annotation)
        if is_converted:
            converted_to = _type_name(metadata.type_object)
    return Parameter(
        name=metadata.name,
        description=values.text(str(metadata.description or "")),
        type=sdk_type,
        annotation=annotation,
        converted_to=converted_to,
        required=bool(metadata.is_required),
        default=values.encode(metadata.default_value),
    )


def _type_name(annotation: Any) -> str:
    """Return an annotation as short text, without an outer `Annotated` or any `typing.` prefix."""
    if typing.get_origin(annotation) is typing.Annotated:
        return _type_name(typing.get_args(annotation)[0])
    if isinstance(annotation, type) and not typing.get_args(annotation):
        return annotation.__name__
    return str(annotation).replace("typing.", "")


def _may_return_list(method: Any) -> bool:
    """Check whether a method's result could be a list, as it could if its type is not known."""
    # The SDK gathers what a generator yields into a list.
    if inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method):
        return True
    try:
        return_type = typing.get_type_hints(method).get("return", Any)
    except Exception:
        return True
    return not all(map(_NEVER_A_LIST.fullmatch, _union_member_names(return_type)))


def _union_member_names(annotation: Any) -> Iterator[str]:
    """Yield the bare name of each type in a union, or the one name of any other annotation."""
    origin = typing.get_origin(annotation)
    if origin is typing.Union or getattr(origin, "__name__", "") == "UnionType":
        for member in typing.get_args(annotation):
            yield from _union_member_names(member)
    else:
        yield getattr(origin or annotation, "__name__", "")
