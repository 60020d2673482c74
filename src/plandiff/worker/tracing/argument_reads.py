"""This module records which entries a function's body reads from its `arguments`.

Only those entries are compared, because the others cannot have mattered to the function.
"""

import sys
from typing import Any

from . import values
from .patching import Function
from .tracer import current_call

# Reads by these packages do not count. A body that copies its arguments for a nested call has not
# read them, and the nested call is traced itself.
_IGNORED_READERS = ("copy.", "semantic_kernel.", __name__.partition(".")[0])


def trace_reads(arguments_class: type) -> None:
    """Patch the SDK's dict subclass for arguments, so that reads are recorded in `Call.read`."""
    for name in ("__getitem__", "__contains__", "get", "pop", "setdefault"):
        method = getattr(arguments_class, name)
        setattr(arguments_class, name, _recording_reads(method, reads_all=False))
    for name in ("__iter__", "__repr__", "keys", "values", "items", "copy"):
        method = getattr(arguments_class, name)
        setattr(arguments_class, name, _recording_reads(method, reads_all=True))


def _recording_reads(method: Function, *, reads_all: bool) -> Function:
    """Return a wrapper for a dict's method that records what the current call's body reads.

    The method reads either all the entries, or the one that its first argument names.
    """

    def traced(arguments: Any, *args: Any) -> Any:
        call = current_call.get()
        if call and call.read is not None and arguments is call.arguments and _is_read_by_body():
            # The flag stays set, since `**arguments` asks for the keys and then for each entry.
            if reads_all:
                call.has_read_all = True
            names = tuple(dict.keys(arguments)) if reads_all else args[:1]
            for name in names:
                if name in call.read or (call.has_read_all and name in call.fillers):
                    continue
                if dict.__contains__(arguments, name):
                    call.read[str(name)] = values.encode(dict.get(arguments, name))
        return method(arguments, *args)

    return traced


def _is_read_by_body() -> bool:
    """Check whether the code that called the patched method is outside `_IGNORED_READERS`."""
    module = sys._getframe(2).f_globals.get("__name__")
    return not f"{module}.".startswith(_IGNORED_READERS)
