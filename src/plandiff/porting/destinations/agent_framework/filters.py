"""Filters

A filter around the model's calls of functions becomes function middleware, in the same order. Its
`next` takes no argument, and its result is a list of contents. A filter that ends the loop, renders
a prompt, or also ran around the app's own calls is marked.
"""

import libcst as cst

from plandiff.porting.destinations.agent_framework.kernels import kernels_of
from plandiff.porting.destinations.agent_framework.objects import (
    FRAMEWORK,
    is_used_as_text,
    receiver_of,
)
from plandiff.porting.destinations.agent_framework.offers import INNER_FILTER, OUTER_FILTER
from plandiff.porting.destinations.agent_framework.tools import type_name
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import DROP, keyword_argument, subscript_key

# This maps each name of a function to its code, given the code of the tool.
_NAMES = {
    "name": '{}.name.partition("-")[2]',
    "plugin_name": '{}.name.partition("-")[0]',
    "fully_qualified_name": "{}.name",
    "description": "{}.description",
}


def _rewrite_filter(editor: Editor, function: cst.FunctionDef) -> cst.CSTNode | None:
    """Rewrite a filter's function into middleware."""
    found = [each for each, _ in kernels_of(editor.app).filters() if each.definition is function]
    if not found:
        return None
    if found[0].type not in (OUTER_FILTER, INNER_FILTER):
        raise CannotRewrite(
            "write this as a `@chat_middleware`, which finds the prompt in `context.messages`"
        )
    if len(function.params.params) != 2:
        raise CannotRewrite("write this as a `FunctionMiddleware`, and pass that in `middleware`")
    decorator = cst.Name(editor.import_name(f"{FRAMEWORK}.function_middleware"))
    editor.overrides[found[0].call] = decorator
    kernels_of(editor.app).decisions.consume(found[0].call)
    if annotation := function.params.params[1].annotation:
        names = (
            editor.import_name(f"collections.abc.{name}") for name in ("Callable", "Awaitable")
        )
        editor.overrides[annotation.annotation] = "{}[[], {}[None]]".format(*names)
    new = editor.rewrite_children(function)
    if any(each.decorator is found[0].call for each in function.decorators):
        return new
    return new.with_changes(decorators=[cst.Decorator(decorator), *new.decorators])


def _drop_addition(editor: Editor, statement: cst.Expr) -> cst.CSTNode | None:
    """Drop `kernel.add_filter(...)`. The middleware is passed wherever tools are."""
    is_known = any(each.call is statement.value for each, _ in kernels_of(editor.app).filters())
    return DROP if is_known else None


def _rewrite_call(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite the call of `next`, and a lookup in the arguments."""
    values = editor.values
    if values.of(call.func).kind == "filter_next":
        return f"{editor.code_of(call.func)}()"
    if values.method(call, "filtered_arguments") not in ("", "get", "items", "keys", "values"):
        raise CannotRewrite(f"assign a new dict to `{editor.code_of(receiver_of(call))}`")
    return None


def _rewrite_assignment(editor: Editor, statement: cst.Assign) -> cst.CSTNode | None:
    """Rewrite a filter's change to an argument or to the result."""
    values, target, value = editor.values, statement.targets[0].target, statement.value
    if isinstance(target, cst.Subscript) and values.of(target.value).kind == "filtered_arguments":
        arguments, key = editor.code_of(target.value), subscript_key(target)
        entry = f"{editor.new_code(key or target.slice[0])}: {editor.new_code(value)}"
        return editor.make_assignment(arguments, f"{{**dict({arguments}), {entry}}}", value)
    if not isinstance(target, cst.Attribute):
        return None
    given = None
    if target.attr.value == "value" and values.of(target.value).kind == "filtered_result":
        context, given = getattr(target.value, "value", None), value
    elif values.method(target, "filter_context") in ("result", "function_result"):
        context = target.value
        if isinstance(value, cst.Call) and values.of(value.func).leaf == "FunctionResult":
            given = keyword_argument(value, "value")
    else:
        return None
    if context is None or given is None:
        raise CannotRewrite("set `context.result` to the text that the model is to get")
    text = editor.new_code(given)
    if not isinstance(given, cst.BaseString):
        text = f"str({text})"
    content = f"{editor.import_name(f'{FRAMEWORK}.Content')}.from_text({text})"
    return editor.make_assignment(f"{editor.code_of(context)}.result", f"[{content}]", value)


def _rewrite_member(editor: Editor, member: cst.Attribute) -> cst.CSTNode | str | None:
    """Rewrite what a filter reads from its context."""
    values, name = editor.values, member.attr.value
    owner = values.of(member.value).kind
    if owner == "filtered_function" and name in _NAMES:
        return _NAMES[name].format(editor.code_of(member.value))
    if owner == "filtered_result" and name == "value" and isinstance(member.value, cst.Attribute):
        _require_text(editor, member)
        return f"{editor.code_of(member.value.value)}.result[0].text"
    if owner != "filter_context":
        return None
    if name == "arguments":
        return f"dict({editor.code_of(member)})"
    if name in ("result", "function_result") and is_used_as_text(values, member):
        return f"{editor.code_of(member.value)}.result[0].text"
    if name == "terminate":
        raise CannotRewrite("end the tool loop with `raise MiddlewareTermination()`")
    return None


def _require_text(editor: Editor, value: cst.Attribute) -> None:
    """Raise CannotRewrite unless a result's text will do for its value, as it does for a string."""
    from_functions = kernels_of(editor.app).decisions.offered
    returns = (
        getattr(getattr(each, "definition", None), "returns", None) for each in from_functions
    )
    if not (is_used_as_text(editor.values, value) or all(type_name(r) == "str" for r in returns)):
        raise CannotRewrite("middleware sees only a result's text, as `context.result[0].text`")


RULES = [
    (cst.FunctionDef, _rewrite_filter),
    (cst.Expr, _drop_addition),
    (cst.Call, _rewrite_call),
    (cst.Assign, _rewrite_assignment),
    (cst.Attribute, _rewrite_member),
]
