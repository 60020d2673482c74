"""The entries that a body reads from its `arguments`. The rest cannot have mattered to it."""

import sys
from typing import Any

from . import values
from .patching import Function
from .tracer import current_call

# A body that copies its arguments for a nested call has not read them; that call is traced.
_NOT_THE_BODY = ("copy.", "semantic_kernel.", __name__.partition(".")[0])


def follow(kind: type) -> None:
    """`kind` is the SDK's subclass of dict."""
    for name in ("__getitem__", "__contains__", "get", "pop", "setdefault"):
        setattr(kind, name, _reading(getattr(kind, name), one_entry=True))
    for name in ("__iter__", "__repr__", "keys", "values", "items", "copy"):
        setattr(kind, name, _reading(getattr(kind, name), one_entry=False))


def _reading(method: Function, *, one_entry: bool) -> Function:
    def traced(arguments: Any, *args: Any) -> Any:
        call = current_call.get()
        if call and call.read is not None and arguments is call.arguments and _is_the_body():
            # `**arguments` asks for the keys, and then for each entry.
            call.is_swept |= not one_entry
            for name in args[:1] if one_entry else list(dict.keys(arguments)):
                is_news = name not in call.read and not (call.is_swept and name in call.fillers)
                if is_news and dict.__contains__(arguments, name):
                    call.read[str(name)] = values.encode(dict.get(arguments, name))
        return method(arguments, *args)

    return traced


def _is_the_body() -> bool:
    return not f"{sys._getframe(2).f_globals.get('__name__')}.".startswith(_NOT_THE_BODY)
