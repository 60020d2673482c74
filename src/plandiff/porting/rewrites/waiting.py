"""Calls that used to block

A call that gave its result at once now has to be awaited. A script's plain function does that with
`asyncio.run`. A function that runs while a loop is running, as in a notebook or a plugin, cannot,
so it becomes `async`, and its callers wait for it.
"""

from collections.abc import Iterator
from functools import lru_cache

import libcst as cst

from plandiff.porting.app import App
from plandiff.porting.editor import PORT_AGAIN, CannotRewrite, Editor
from plandiff.porting.trees import dotted_name_of, find_argument, walk
from plandiff.porting.values import Values

_Function = cst.FunctionDef | cst.Lambda
_PLUGIN_DECORATORS = ("sk_function", "kernel_function")


def wait_for(editor: Editor, call: cst.Call, coroutine: str) -> str:
    """Return code that waits for `coroutine`, the code that replaces a blocking call.

    Raise CannotRewrite if a loop is running there, and the function cannot become `async`.
    """
    function = _function_around(editor.values, call)
    if _can_await(editor.values, call) or function in _becoming_async(editor.app):
        return f"await {coroutine}"
    if function and _runs_in_loop(editor.values, function):
        raise CannotRewrite(
            "this call now has to be awaited, and `asyncio.run` fails while a loop is running; "
            f"make the function `async` and await it wherever it is called, {PORT_AGAIN}"
        )
    return f"{editor.import_name('asyncio')}.run({coroutine})"


def is_blocking_call(app: App, call: cst.Call) -> bool:
    """Check whether an old call of a function or a plan returned its result with no await."""
    values = app.values
    if not app.api.has_blocking_calls or values.of(find_argument(call, 0)).kind == "kernel":
        return False
    is_called = values.of(call.func).kind in ("function", "plan")
    return is_called or values.method(call, "function", "plan") == "invoke"


def _function_around(values: Values, node: cst.CSTNode) -> _Function | None:
    return next((outer for outer in values.above(node) if isinstance(outer, _Function)), None)


def _can_await(values: Values, node: cst.CSTNode) -> bool:
    """Check whether a node is in an async function, or at the top level of a notebook."""
    if function := _function_around(values, node):
        return bool(getattr(function, "asynchronous", None))
    return values.source[node].is_notebook


def _plain_callers(values: Values, function: _Function) -> Iterator[_Function]:
    """Yield the functions that call `function`, and are not `async`."""
    for call in values.callers(function) if isinstance(function, cst.FunctionDef) else ():
        if (caller := _function_around(values, call)) and not _can_await(values, call):
            yield caller


def _with_callers(values: Values, function: _Function) -> list[_Function]:
    """Return a function, and every plain function from which a chain of calls leads to it."""
    found = [function]
    for each in found:
        found += [caller for caller in _plain_callers(values, each) if caller not in found]
    return found


def _runs_in_loop(values: Values, function: _Function) -> bool:
    """Check whether a plain function can be called while an event loop is running."""
    for each in _with_callers(values, function):
        if values.source[each].is_notebook:
            return True
        if isinstance(each, cst.FunctionDef):
            is_in_plugin = any(name in _PLUGIN_DECORATORS for name in _decorators_of(values, each))
            if is_in_plugin or any(_can_await(values, call) for call in values.callers(each)):
                return True
    return False


def _decorators_of(values: Values, function: cst.FunctionDef) -> list[str]:
    callees = (getattr(each.decorator, "func", each.decorator) for each in function.decorators)
    return [values.of(callee).leaf or dotted_name_of(callee) for callee in callees]


def _can_become_async(values: Values, function: _Function) -> bool:
    """Check whether every use of a function is a known call, or the SDK's, which can both await."""
    if not isinstance(function, cst.FunctionDef) or function.name.value.startswith("__"):
        return False
    allowed = (*_PLUGIN_DECORATORS, "staticmethod", "classmethod")
    if not all(name.startswith(allowed) for name in _decorators_of(values, function)):
        return False
    if any(type(node) is cst.Yield for node in walk(function.body)):
        return False
    mentions = [*values.uses(function.name), *values.attributes.get(function.name.value, ())]
    return {*mentions} <= {call.func for call in values.callers(function)}


@lru_cache(maxsize=1)
def _becoming_async(app: App) -> set[_Function]:
    """Return the plain functions that lead to a blocking call while a loop is running."""
    values = app.values
    found: set[_Function] = set()
    calls = (call for calls in values.calls_in.values() for call in calls)
    for call in calls if app.api.has_blocking_calls else ():
        function = _function_around(values, call) if is_blocking_call(app, call) else None
        if function and not _can_await(values, call):
            in_loop = [f for f in _with_callers(values, function) if _runs_in_loop(values, f)]
            if all(_can_become_async(values, each) for each in in_loop):
                found.update(in_loop)
    return found


def _make_async(editor: Editor, function: cst.FunctionDef) -> cst.FunctionDef | None:
    if function not in _becoming_async(editor.app):
        return None
    return editor.rewrite(function).with_changes(asynchronous=cst.Asynchronous())


def _wait_for_function(editor: Editor, call: cst.Call) -> str | None:
    """Wait for a call of one of the app's functions that has become `async`."""
    functions = _becoming_async(editor.app)
    if not functions or editor.values.of(call.func).origin not in functions:
        return None
    return wait_for(editor, call, editor.new_code(call))


RULES = [(cst.FunctionDef, _make_async), (cst.Call, _wait_for_function)]
