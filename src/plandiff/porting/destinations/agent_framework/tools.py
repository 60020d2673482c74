"""Plugins

Each `@kernel_function` becomes a `@tool` under its old name, `Plugin-function`, and a plugin is
just its object. For a tool that the model is offered, the old behaviour is kept: its result is sent
as its `str`, it is `async` so that it stays out of a thread, and a small generated middleware tells
the model of its error. An object that a function used to find through its kernel is passed to it.
"""

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.destinations.agent_framework import reach
from plandiff.porting.destinations.agent_framework.kernels import (
    Method,
    decorator_of,
    function_name,
    kernels_of,
)
from plandiff.porting.destinations.agent_framework.objects import FRAMEWORK, receiver_of
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import DROP, dotted_name_of, find_argument, keyword_argument, walk
from plandiff.porting.values import Values
from plandiff.worker.wire import INJECTED_PARAMETERS

TOOL = f"{FRAMEWORK}.tool"
# For a value of one of these types, JSON and `str` give the same text.
_PLAIN_TYPES = ("str", "int", "float")


def type_name(annotation: cst.Annotation | None) -> str:
    """Return the name of the one type in an annotation, through any `Annotated`, or else ""."""
    node = annotation.annotation if annotation else None
    if isinstance(node, cst.Subscript) and dotted_name_of(node.value).endswith("Annotated"):
        node = getattr(node.slice[0].slice, "value", None)
    return dotted_name_of(node)


def parameters_of(function: cst.FunctionDef) -> list[cst.Param]:
    """Return the parameters that a function's caller fills in."""
    parameters = *function.params.params, *function.params.kwonly_params
    return [parameter for parameter in parameters if parameter.name.value not in ("self", "cls")]


def is_async_now(editor: Editor, function: cst.FunctionDef) -> bool:
    """Check whether a kernel function is a coroutine in the new code."""
    decisions = kernels_of(editor.app).decisions
    wanted = decisions.offered | decisions.awaited
    is_wanted = any(isinstance(each, Method) and each.definition is function for each in wanted)
    is_called_directly = function.name.value in editor.values.calls
    return bool(function.asynchronous) or (is_wanted and not is_called_directly)


def _rewrite_function(editor: Editor, function: cst.FunctionDef) -> cst.CSTNode | None:
    """Rewrite a kernel function into a tool."""
    values, kernels = editor.values, kernels_of(editor.app)
    decorator = decorator_of(values, function)
    if decorator is None:
        return None
    methods = [f for f in kernels.functions() if isinstance(f, Method) and f.definition is function]
    is_offered = not kernels.decisions.offered.isdisjoint(methods)
    _check_function(values, function, is_offered=is_offered)
    owner = values.enclosing(function, cst.ClassDef)
    plugins = sorted({method.plugin_name for method in methods}) or [
        owner.name.value if owner else ""
    ]
    if len(plugins) > 1:
        raise CannotRewrite(
            f"this is added as {' and as '.join(plugins)}; make a `tool(..., name=...)` for each"
        )
    description = (
        keyword_argument(decorator, "description") if isinstance(decorator, cst.Call) else None
    )
    is_plain = type_name(function.returns) in _PLAIN_TYPES
    editor.overrides[decorator] = editor.format_call(
        editor.import_name(TOOL),
        name=py.literal(f"{plugins[0]}-{function_name(values, function)}".lstrip("-")),
        description=editor.new_code(description) if description else None,
        result_parser="str" if is_offered and not is_plain else None,
    )
    new = editor.rewrite_children(function)
    if is_async_now(editor, function):
        return new.with_changes(asynchronous=new.asynchronous or cst.Asynchronous())
    if is_offered:
        editor.app.notes.append(
            f"the app also calls {function.name.value} itself, so it stays synchronous, and runs "
            "in a thread when the model calls it"
        )
    return new


def _check_function(values: Values, function: cst.FunctionDef, *, is_offered: bool) -> None:
    """Raise CannotRewrite if the framework would call a function otherwise than the SDK did."""
    yields = (node for node in walk(function.body) if isinstance(node, cst.Yield))
    if any(values.scope_of(node) is function for node in yields):
        raise CannotRewrite("a `@tool` cannot be a generator; return a list")
    for parameter in parameters_of(function):
        name = parameter.name.value
        if name in INJECTED_PARAMETERS:
            raise CannotRewrite(
                f"nothing fills in `{name}` for a `@tool`; give the plugin's object what it needs, "
                "or take a `FunctionInvocationContext`"
            )
        if is_offered and parameter.annotation is None:
            raise CannotRewrite(f"a `@tool` takes only text for `{name}`, unless you annotate it")
        named = (values.of(node) for node in walk(parameter.annotation or parameter.name))
        classes = [value.origin for value in named if value.kind == "class"]
        if is_offered and not all(_is_an_enum(each) for each in classes):
            raise CannotRewrite(
                f"a `@tool` gets `{name}` as plain data; make the object in the function's body"
            )


def _is_an_enum(definition: object) -> bool:
    bases = getattr(definition, "bases", ())
    return any(dotted_name_of(base.value).endswith("Enum") for base in bases)


def _rewrite_addition(
    editor: Editor, statement: cst.Expr | cst.Assign | cst.AnnAssign
) -> cst.CSTNode | None:
    """Rewrite `kernel.add_plugin(...)` into an assignment of the object, if that is needed."""
    values, kernels, call = editor.values, kernels_of(editor.app), statement.value
    if not isinstance(call, cst.Call) or values.method(call, "kernel") != "add_plugin":
        return None
    if call in kernels.problems:
        raise CannotRewrite(kernels.problems[call])
    plugin = find_argument(call, 0, "plugin")
    member = kernels.members.get(plugin) if plugin else None
    target = values.target_of(call)
    is_read = target is not None and bool(values.uses(target)) and not kernels.is_dead(target)
    kernels.decisions.consume(receiver_of(call), *(a for a in call.args if a.value is not plugin))
    if member is None:
        if is_read:
            raise CannotRewrite("each of the plugin's prompts is now a function; pass those on")
        return DROP
    code, is_held = editor.new_code(member.expression), member in kernels.decisions.held
    if target and is_read:
        if is_held and member.holder not in (dotted_name_of(target), code):
            editor.insert_after(f"{member.holder} = {dotted_name_of(target)}")
        return editor.make_assignment(dotted_name_of(target), code, call)
    is_needless = reach.is_named(member.expression) or reach.has_no_state(values, member)
    if member.holder == code or (is_needless and not is_held):
        return DROP
    return editor.make_assignment(member.holder, code, call)


RULES = [
    (cst.FunctionDef, _rewrite_function),
    *((statement, _rewrite_addition) for statement in (cst.Expr, cst.Assign, cst.AnnAssign)),
]
