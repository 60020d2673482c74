"""Record the arguments that each plugin object was built with."""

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

# This pairs the arguments that a case can hold with a description of each of the others.
Arguments = tuple[dict[str, Any], dict[str, str]]

# This maps the id of each living plugin object to its constructor's arguments.
_recorded_arguments: dict[int, Arguments] = {}


def watch_class(namespace: dict[str, Any]) -> None:
    """Arrange to record a class's constructor calls, if `namespace` is the body of a class.

    This is called where `@kernel_function` is used, which is the one sign of a plugin class that
    comes before its first object.
    """
    if "__module__" in namespace and "__qualname__" in namespace:
        namespace["__plandiff__"] = _ClassWatcher()


def arguments_of(instance: Any) -> Arguments:
    """Return the plain arguments that an object was built with, and a description of the others.

    If the call was not recorded, the fields of a dataclass or a pydantic model stand in for it. For
    any other such object, each of the constructor's parameters is described as "not seen".
    """
    if id(instance) in _recorded_arguments:
        return _recorded_arguments[id(instance)]
    if dataclasses.is_dataclass(instance) and not hasattr(instance, "__post_init__"):
        names = [field.name for field in dataclasses.fields(instance) if field.init]
    elif hasattr(instance, "model_fields_set"):
        names = sorted(instance.model_fields_set)
    else:
        return {}, dict.fromkeys(inspect.signature(type(instance)).parameters, "not seen")
    return _split_values({name: getattr(instance, name) for name in names})


class _ClassWatcher:
    """A _ClassWatcher is left in a class body, so that Python calls it when the class is made."""

    def __set_name__(self, owner: Any, name: str) -> None:
        """Remove this watcher from the new class, and wrap the class's own `__init__`, if any."""
        delattr(owner, name)
        if (initialise := vars(owner).get("__init__")) is None:
            return

        @functools.wraps(initialise)
        def recording_init(instance: Any, /, *args: Any, **kwargs: Any) -> None:
            """Record the constructor's arguments, and then call it."""
            # The arguments that a subclass passes up are not those that the object was built with.
            if type(instance).__init__ is recording_init:
                # If the arguments do not fit, the constructor itself will raise the error.
                with log.contain_errors(), contextlib.suppress(TypeError):
                    call = inspect.signature(initialise).bind(instance, *args, **kwargs)
                    weakref.finalize(instance, _recorded_arguments.pop, id(instance), None)
                    _recorded_arguments[id(instance)] = _split_call(call)
            initialise(instance, *args, **kwargs)

        owner.__init__ = recording_init


def _split_call(call: inspect.BoundArguments) -> Arguments:
    """Split a constructor's arguments into those that a case can pass by name, and the rest."""
    named = {}
    positional = {}
    # The first argument is `self`.
    for name, value in list(call.arguments.items())[1:]:
        kind = call.signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_KEYWORD:
            named.update(value)
        elif kind in (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.POSITIONAL_ONLY):
            positional[name] = "positional only"
        else:
            named[name] = value
    plain, rest = _split_values(named)
    return plain, rest | positional


def _split_values(values: Mapping[str, Any]) -> Arguments:
    """Split values as `split_plain` does, with "$kernel" standing for any kernel."""
    return split_plain(
        {name: "$kernel" if sdk().is_kernel(value) else value for name, value in values.items()}
    )
