"""Write out the tools and the middleware that a kernel gave the model, where it did so."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.destinations.agent_framework import generated, prompts, reach
from plandiff.porting.destinations.agent_framework.kernels import Function, Method, kernels_of
from plandiff.porting.destinations.agent_framework.objects import list_code, origin_call
from plandiff.porting.destinations.agent_framework.tools import TOOL
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import dotted_name_of, find_argument, keyword_argument
from plandiff.porting.values import Values

# This is the SDK's default for `maximum_auto_invoke_attempts`.
_DEFAULT_ROUNDS = 5
_WRITE_THEM = 'list the tools under "tools", and say how the model is to use them in "tool_choice"'
# The error of a tool became its result inside the first of these filters, and outside the second.
OUTER_FILTER, INNER_FILTER = "auto_function_invocation", "function_invocation"


class Offer(NamedTuple):
    """An Offer holds the code of a list of tools and of their middleware, or "" for no tools."""

    tools: str = ""
    middleware: str = ""


def offer_of(
    editor: Editor, behavior: cst.BaseExpression | None, kernel: cst.BaseExpression, at: cst.CSTNode
) -> Offer:
    """Return what a kernel offers under a FunctionChoiceBehavior, or under `Auto()` for None."""
    values, kernels = editor.values, kernels_of(editor.app)
    call = origin_call(values, behavior)
    kernels.decisions.consume(behavior)
    if call and dotted_name_of(keyword_argument(call, "enable_kernel_functions")) == "False":
        return Offer()
    if behavior and not (call and values.of(call).name == "Auto" and _calls_by_itself(call)):
        raise CannotRewrite(_WRITE_THEM)
    tools = tools_code(editor, kernel, at, _filter_of(values, call))
    if not tools:
        return Offer()
    limit = keyword_argument(call, "maximum_auto_invoke_attempts") if call else None
    if limit and not isinstance(limit, cst.Integer):
        raise CannotRewrite('give the client this limit as "max_iterations", and ' + _WRITE_THEM)
    kernels.decisions.round_limits.add(
        limit.evaluated_value if isinstance(limit, cst.Integer) else _DEFAULT_ROUNDS
    )
    outer, inner = (_filters(editor, kernel, at, each) for each in (OUTER_FILTER, INNER_FILTER))
    return Offer(list_code(tools), list_code([*outer, generated.error_middleware(editor), *inner]))


def _calls_by_itself(behavior: cst.Call) -> bool:
    return dotted_name_of(find_argument(behavior, 0, "auto_invoke") or cst.Name("True")) == "True"


def _filter_of(values: Values, behavior: cst.Call | None) -> Callable[[Function], bool]:
    """Return the test for the functions that a behavior's `filters` let the model see."""
    given = keyword_argument(behavior, "filters") if behavior else None
    filters = values.assigned_expression(given) if given else cst.Dict([])
    if not isinstance(filters, cst.Dict):
        raise CannotRewrite(_WRITE_THEM)
    lists = {
        values.constant(getattr(entry, "key", None)): names_in(values, entry.value)
        for entry in filters.elements
    }

    def is_offered(function: Function) -> bool:
        names = {
            "plugins": function.plugin_name,
            "functions": f"{function.plugin_name}-{function.name}",
        }
        return all(
            name in (lists.get(f"included_{kind}") or [name])
            and name not in lists.get(f"excluded_{kind}", ())
            for kind, name in names.items()
        )

    return is_offered


def names_in(values: Values, node: cst.BaseExpression | None) -> Collection[str]:
    """Return the constants in a list of names. Raise CannotRewrite if it is anything else."""
    listed = values.assigned_expression(node) if node else cst.List([])
    names = [values.constant(element.value) for element in getattr(listed, "elements", ())]
    if None in names or not isinstance(listed, cst.List | cst.Tuple | cst.Set):
        raise CannotRewrite(_WRITE_THEM)
    return [*filter(None, names)]


def tools_code(
    editor: Editor,
    kernel: cst.BaseExpression,
    at: cst.CSTNode,
    is_offered: Callable[[Function], bool],
) -> list[str]:
    """Return the code of a tool for each of some functions that a kernel has at the node `at`."""
    values, kernels = editor.values, kernels_of(editor.app)
    contents = kernels.contents_of(kernel)
    if contents.unknown:
        raise CannotRewrite(f"not all of the kernel's functions could be ported; {_WRITE_THEM}")
    offered = [(call, function) for call, function in contents.functions if is_offered(function)]
    are_added = reach.added_before(values, [call for call, _ in offered], at)
    if not all(are_added) and values.of(at).kind == "agent":
        raise CannotRewrite(
            "add the plugins to the kernel before this agent is made, and port again"
        )
    functions = [
        function for (_, function), is_added in zip(offered, are_added, strict=True) if is_added
    ]
    kernels.decisions.offered.update(functions)
    return [_tool_code(editor, function, functions, kernel) for function in functions]


def _tool_code(
    editor: Editor, function: Function, offered: list[Function], kernel: cst.BaseExpression
) -> str:
    """Return the code of one tool: a method of its plugin's object, or a prompt with its client."""
    if isinstance(function, Method):
        member = function.member
        is_alone = sum(isinstance(f, Method) and f.member is member for f in offered) == 1
        is_made_for_agent = editor.values.of(member.call).kind == "agent"
        if is_made_for_agent and not reach.is_named(member.expression):
            owner = editor.new_code(member.expression)
            if not is_alone:
                editor.insert_before(f"{member.holder} = {owner}", once=True)
                owner = member.holder
            return f"{owner}.{function.definition.name.value}"
        if is_made_for_agent:
            return f"{editor.new_code(member.expression)}.{function.definition.name.value}"
        return method_code(editor, function, kernel)
    if not prompts.has_own_options(editor, function):
        raise CannotRewrite(f"the settings of the prompt {function.name} vary; {_WRITE_THEM}")
    decisions = kernels_of(editor.app).decisions
    decisions.omitted.update((function, variable) for variable in function.template.variables)
    client = reach.client_code(editor, kernel, next(iter(function.settings_data), ""))
    return editor.format_call(
        editor.import_name(TOOL),
        f"{editor.import_name('functools.partial')}({prompts.function_code(editor, function)}, "
        f"{client})",
        name=py.literal(f"{function.plugin_name}-{function.name}"),
        # Without one of its own, the tool would get the docstring of `partial`.
        description=py.literal(function.description or function.name),
    )


def method_code(editor: Editor, method: Method, kernel: cst.CSTNode) -> str:
    """Return the code of a Python function, where an expression for its kernel stands."""
    owner = reach.member_code(editor, method.member, kernel)
    return f"{owner}.{method.definition.name.value}" if method.member.definition else owner


def _filters(editor: Editor, kernel: cst.BaseExpression, at: cst.CSTNode, kind: str) -> list[str]:
    """Return the code of a kernel's filters of one type, with the outermost first."""
    values = editor.values
    filters = [
        each for each in kernels_of(editor.app).contents_of(kernel).filters if each.type == kind
    ]
    filters.sort(key=lambda each: values.order[each.call])
    if not all(reach.added_before(values, [each.call for each in filters], at)):
        raise CannotRewrite("add the filters to the kernel before this, and port again")
    return [
        each.definition.name.value
        if values.scope_of(each.definition) in values.scopes_around(at)
        else reach.imported(editor, each.definition, each.definition.name.value)
        for each in filters
    ]
