"""Record which of the SDK's classes each method call in the app's own code was made on.

`plandiff port` uses that to tell a kernel from any other object, wherever the app has kept it. This
needs `sys.monitoring`, so nothing is recorded before Python 3.12.
"""

import sys
from collections import Counter, defaultdict
from types import CodeType, FunctionType, MethodType
from typing import Any

from .. import wire
from ..ownership import is_user_code
from ..tracing import lines, sites
from . import log

# A call is watched this many times, since a later one may be made on another kind of object.
_MAX_CALLS_WATCHED = 100
_MONITORING_TOOL = 3


def watch() -> None:
    """Report each line and method that is called on an SDK's object, with every class it was on."""
    monitoring: Any = getattr(sys, "monitoring", None)
    if monitoring is None:
        return
    counts: Counter[tuple[int, int]] = Counter()
    classes_by_call: defaultdict[tuple[int, int], set[str]] = defaultdict(set)

    def on_call(code: CodeType, offset: int, callee: Any, first_argument: Any) -> object:
        if type(callee) is MethodType:
            callee, first_argument = callee.__func__, callee.__self__
        classes = classes_by_call[id(code), offset]
        class_name = _sdk_class_of(callee, first_argument)
        if class_name not in classes:
            classes.add(class_name)
            site = sites.site_at(code.co_filename, sys._getframe(1).f_lineno)
            if site and classes != {""}:
                if class_name:
                    names[id(code), offset] = callee.__name__
                use = site.file, site.cell, site.line, names[id(code), offset]
                log.send(wire.Observed("call_sites", (*use, sorted(classes))))
        counts[id(code), offset] += 1
        return monitoring.DISABLE if counts[id(code), offset] >= _MAX_CALLS_WATCHED else None

    def is_watched(code: CodeType) -> bool:
        file = code.co_filename
        if not (file in sites.cell_sources or (is_user_code(file) and not file.startswith("<"))):
            return False
        # The calls are known by the id of their code, which must not be given to other code.
        watched_code.append(code)
        return True

    names: dict[tuple[int, int], str] = {}
    watched_code: list[CodeType] = []
    lines.monitor(monitoring, _MONITORING_TOOL, monitoring.events.CALL, is_watched, on_call)


def _sdk_class_of(method: Any, receiver: Any) -> str:
    """Return the name of a receiver's class if it is the SDK's and has this method, or ""."""
    receiver_class = type(receiver)
    is_sdk_object = str(receiver_class.__module__).startswith("semantic_kernel.")
    if is_sdk_object and type(method) is FunctionType:
        # A plain function may be given an SDK's object as its first argument too.
        is_its_method = any(
            vars(base).get(method.__name__) is method for base in receiver_class.__mro__
        )
        return receiver_class.__name__ if is_its_method else ""
    return ""
