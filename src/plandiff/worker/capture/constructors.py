"""The arguments that each plugin object was built with."""

import contextlib
import dataclasses
import functools
import inspect
import weakref
from collections.abc import Mapping
from typing import Any

from ..sdk.adapter import sdk
from . import log
from .data import split_plain

# The arguments that a case can hold, and a description of each of the rest.
Arguments = tuple[dict[str, Any], dict[str, str]]

_seen: dict[int, Arguments] = {}


def watch_class(namespace: dict[str, Any]) -> None:
    """`@kernel_function` is the one sign of a plugin class that comes before its first object."""
    if "__module__" in namespace and "__qualname__" in namespace:
        namespace["__plandiff__"] = _ClassWatcher()


def arguments_of(instance: Any) -> Arguments:
    if id(instance) in _seen:
        return _seen[id(instance)]
    if dataclasses.is_dataclass(instance) and not hasattr(instance, "__post_init__"):
        names = [field.name for field in dataclasses.fields(instance) if field.init]
    elif hasattr(instance, "model_fields_set"):
        names = sorted(instance.model_fields_set)
    else:
        return {}, dict.fromkeys(inspect.signature(type(instance)).parameters, "not seen")
    return _split({name: getattr(instance, name) for name in names})


class _ClassWatcher:
    """Left in a class body, so that Python calls it when the class is made."""

    def __set_name__(self, owner: Any, name: str) -> None:
        delattr(owner, name)
        if (initialise := vars(owner).get("__init__")) is None:
            return

        @functools.wraps(initialise)
        def watched(instance: Any, /, *args: Any, **kwargs: Any) -> None:
            # What a subclass passes up is not what it was given.
            if type(instance).__init__ is watched:
                # A wrong call is the constructor's to refuse.
                with log.harmless(), contextlib.suppress(TypeError):
                    call = inspect.signature(initialise).bind(instance, *args, **kwargs)
                    weakref.finalize(instance, _seen.pop, id(instance), None)
                    _seen[id(instance)] = _by_name(call)
            initialise(instance, *args, **kwargs)

        owner.__init__ = watched


def _by_name(call: inspect.BoundArguments) -> Arguments:
    named, positional = {}, {}
    for name, value in list(call.arguments.items())[1:]:
        kind = call.signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_KEYWORD:
            named.update(value)
        elif kind in (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.POSITIONAL_ONLY):
            positional[name] = "positional only"
        else:
            named[name] = value
    plain, rest = _split(named)
    return plain, rest | positional


def _split(values: Mapping[str, Any]) -> Arguments:
    return split_plain({k: "$kernel" if sdk().is_kernel(v) else v for k, v in values.items()})
