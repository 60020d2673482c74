"""Calls

`run_async`, `run` and a function's own `invoke` become `kernel.invoke`, with `input_str` as
`input`, and their streaming twins become `kernel.invoke_stream`. A chain hands each result on, and
a context that is used again gets the result as its `input`, as it did.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import libcst as cst

from plandiff.porting.editor import PORT_AGAIN, CannotRewrite, Editor
from plandiff.porting.rewrites.waiting import is_blocking_call, wait_for
from plandiff.porting.trees import dotted_name_of, find_argument, keyword_argument, walk
from plandiff.porting.values import Values

# These nodes evaluate each of their parts exactly once.
_EAGER_NODES = (
    *(cst.Expr, cst.Assign, cst.AnnAssign, cst.AugAssign, cst.Return, cst.Call, cst.Arg),
    *(cst.Attribute, cst.Subscript, cst.BinaryOperation),
    *(cst.FormattedString, cst.FormattedStringExpression),
)
_KERNEL_METHODS = ("run", "run_async", "run_stream", "run_stream_async")
_FUNCTION_METHODS = ("invoke", "invoke_async", "invoke_stream", "invoke_stream_async")


def _rewrite_kernel_run(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `kernel.run` or `run_async` into one `kernel.invoke` for each function.

    Raise CannotRewrite if the call has no function, or has both `input_str` and variables.
    """
    if editor.values.method(call, "kernel") not in _KERNEL_METHODS:
        return None
    functions = [arg for arg in call.args if not arg.keyword and arg.star != "**"]
    keywords_only = call.with_changes(args=[arg for arg in call.args if arg not in functions])
    signature = "input|input_str variables|input_vars context|input_context"
    bound = editor.bind_arguments(keywords_only, signature)
    if "input" in bound and ("variables" in bound or "context" in bound):
        raise CannotRewrite(
            "the variables' own input overrode `input_str` here; pass the one you mean"
        )
    if not functions:
        raise CannotRewrite("this call runs no function; give `kernel.invoke` a function")
    kernel = editor.new_receiver_code(call)
    if len(functions) > 1 or functions[0].star:
        if _is_streamed(call):
            raise CannotRewrite(
                "`kernel.invoke` each function but the last, and pass the result's text to "
                "`kernel.invoke_stream` as `input`"
            )
        return _chain_code(editor, call, kernel, functions, bound)
    return _invoke_code(editor, call, kernel, editor.new_code(functions[0].value), bound)


def _rewrite_function_call(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `function(...)` or `function.invoke(...)` into `kernel.invoke(function, ...)`.

    This is for releases that had contexts. A call that is given a kernel is modern already.
    """
    values = editor.values
    function = call.func
    if values.method(call, "function") in _FUNCTION_METHODS:
        assert isinstance(call.func, cst.Attribute)
        function = call.func.value
    if not editor.api.has_context or values.of(function).kind != "function":
        return None
    if values.of(find_argument(call, 0, "kernel")).kind == "kernel":
        return None
    bound = editor.bind_arguments(call, "input variables context")
    kernel = editor.kernel_name_for(function, call)
    new_call = _invoke_code(editor, call, kernel, editor.new_code(function), bound)
    return wait_for(editor, call, new_call) if is_blocking_call(editor.app, call) else new_call


def passed_variables(
    editor: Editor, bound: dict[str, cst.BaseExpression]
) -> cst.BaseExpression | None:
    """Return the variables or the context among a call's bound arguments, or None.

    Raise CannotRewrite if there are both, or the argument is not known to be of that kind.
    """
    passed = [bound[name] for name in ("variables", "context") if name in bound]
    if len(passed) > 1 or any(editor.values.of(node).kind != "variables" for node in passed):
        raise CannotRewrite(
            "pass `kernel.invoke` one KernelArguments, with all that the function needs"
        )
    return passed[0] if passed else None


def _invoke_code(
    editor: Editor, call: cst.Call, kernel: str, function: str, bound: dict[str, cst.BaseExpression]
) -> str:
    """Return the `kernel.invoke` that replaces `call`, given the code of its kernel and function.

    A call with neither an input nor variables gets an empty `input`, which a context always had.
    """
    variables = passed_variables(editor, bound)
    if "input" in bound:
        input_code = editor.new_code(bound["input"])
    elif variables:
        input_code = None
    else:
        input_code = '""'
    args = [function]
    if variables:
        args.append(editor.new_code(variables))
        if not _is_streamed(call):
            store_result_as_input(editor, call, variables)
        elif editor.api.gives_plain_text and _is_input_read_after(editor, variables, call):
            editor.add_todo(
                "the old stream left its whole text in the variables' `input`; "
                "join the pieces and store them there, if later calls need that"
            )
    method = "invoke_stream" if _is_streamed(call) else "invoke"
    return editor.format_call(f"{kernel}.{method}", *args, input=input_code)


def _is_streamed(call: cst.Call) -> bool:
    return isinstance(call.func, cst.Attribute) and "_stream" in call.func.attr.value


def _is_input_read_after(editor: Editor, variables: cst.BaseExpression, call: cst.Call) -> bool:
    """Check whether a streamed call's variables outlive it, in an app that uses `input`."""
    if not isinstance(variables, cst.Name | cst.Attribute):
        return False
    texts = [*editor.source.texts, *editor.app.prompt_files.values()]
    uses_input = any(re.search(r"""(?i)\$input\b|\[['"]input['"]]""", text) for text in texts)
    return uses_input and _may_be_read_after(editor, variables, call)


def store_result_as_input(editor: Editor, call: cst.Call, variables: cst.BaseExpression) -> None:
    """Make the new code store a call's result as the `input` of its variables, as the old call did.

    Nothing is stored if the variables are not used again. Raise CannotRewrite if the call is inside
    another expression, from which it cannot be moved to a line of its own.
    """
    values, context = editor.values, variables
    while isinstance(context, cst.Attribute) and values.method(context, "variables") == "variables":
        context = context.value
    if not isinstance(context, cst.Name | cst.Attribute | cst.Subscript):
        return
    if not _may_be_read_after(editor, context, call):
        return
    statement, target = editor.standalone_statement(call), values.target_of(call)
    input_entry = f'{editor.new_code(context)}["input"]'
    if target and dotted_name_of(target) != dotted_name_of(context) and statement:
        editor.insert_after(f"{input_entry} = str({editor.new_code(target)})")
    elif statement:
        editor.result_targets[statement] = input_entry
    elif isinstance(returning := values.parent[values.waited_for(call)], cst.Return):
        editor.result_targets[returning] = input_entry
    elif _runs_first_in_line(values, waited := values.waited_for(call)):
        editor.result_targets[waited] = input_entry
    else:
        raise CannotRewrite(
            f"the old call also put its result into {input_entry}; "
            f"assign the result to a variable on a line of its own, {PORT_AGAIN}"
        )


def _runs_first_in_line(values: Values, node: cst.CSTNode) -> bool:
    """Check whether a node is sure to be evaluated, and before all other calls of its line."""
    line = values.enclosing(
        node, cst.SimpleStatementLine, cst.IndentedBlock, cst.SimpleStatementSuite
    )
    if not isinstance(line, cst.SimpleStatementLine) or len(line.body) > 1:
        return False
    around = [*takewhile(lambda outer: outer is not line, values.above(node))]
    earlier = (other for other in walk(line) if values.order[other] < values.order[node])
    has_earlier_call = any(isinstance(each, cst.Call) and each not in around for each in earlier)
    return not has_earlier_call and all(isinstance(outer, _EAGER_NODES) for outer in around)


def _move_to_own_line(editor: Editor, node: cst.Await | cst.Call) -> cst.CSTNode | str | None:
    """Move a call out of its expression, if its result has to be stored in its context."""
    if editor.values.of(node).kind != "result" or editor.values.waited_for(node) is not node:
        return None
    rewritten = editor.rewrite(node)
    if node not in editor.result_targets:
        return rewritten
    result = editor.unique_name("result", "one that is stored")
    editor.insert_before(f"{result} = {editor.code_of(rewritten.with_changes(lpar=(), rpar=()))}")
    editor.insert_before(f"{editor.result_targets[node]} = str({result})")
    return cst.Name(result)


def _may_be_read_after(editor: Editor, context: cst.BaseExpression, call: cst.Call) -> bool:
    """Check whether the context that `call` is given may be read again after the call.

    Besides a later use, that holds for a context which is not a local variable, was made elsewhere,
    or is assigned outside a loop around the call.
    """
    values = editor.values
    if not isinstance(context, cst.Name):
        return True
    bindings = values.bindings(context.value, context)
    if not bindings or values.scope_of(bindings[0]) is not values.scope_of(call):
        return True
    loop = values.enclosing(call, cst.For, cst.While)
    if loop and not all(values.is_inside(binding, loop) for binding in bindings):
        return True
    # The object may be known elsewhere too, unless it was made for this very variable.
    origin = values.of(context).origin
    is_own = isinstance(origin, cst.Call) and values.target_of(origin) in bindings
    later_uses = (use for use in values.uses(context) if values.order[use] > values.order[call])
    return not is_own or any(not values.is_inside(use, call) for use in later_uses)


def _rewrite_call_statement(editor: Editor, statement: cst.Expr | cst.Assign) -> cst.CSTNode | None:
    """Rewrite a statement whose call gives a result or a context.

    The statement becomes `context["input"] = str(...)` if `store_result_as_input` asks for that
    while the call is rewritten.
    """
    call = statement.value.expression if isinstance(statement.value, cst.Await) else statement.value
    if not isinstance(call, cst.Call) or editor.values.of(call).kind not in ("result", "variables"):
        return None
    rewritten = editor.rewrite_children(statement)
    if statement not in editor.result_targets:
        return rewritten
    target: Any = cst.parse_expression(editor.result_targets[statement])
    as_text = cst.Call(cst.Name("str"), [cst.Arg(rewritten.value)])
    return cst.Assign([cst.AssignTarget(target)], as_text)


def _rewrite_return(editor: Editor, statement: cst.Return) -> cst.CSTNode | None:
    """Rewrite the `return` of a call, and first store the result if its context has to get it."""
    if editor.values.of(statement.value).kind != "result":
        return None
    rewritten = editor.rewrite_children(statement)
    if statement not in editor.result_targets:
        return rewritten
    line = editor.values.parent[statement]
    if not (isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1 and rewritten.value):
        raise CannotRewrite(f"put this `return` on a line of its own, {PORT_AGAIN}")
    result = editor.unique_name("result", "one that is stored")
    editor.insert_before(f"{result} = {editor.code_of(rewritten.value)}")
    editor.insert_before(f"{editor.result_targets[statement]} = str({result})")
    return rewritten.with_changes(value=cst.Name(result))


def _chain_code(
    editor: Editor,
    call: cst.Call,
    kernel: str,
    functions: Sequence[cst.Arg],
    bound: dict[str, cst.BaseExpression],
) -> str:
    """Return the `kernel.invoke` of a chain's last function, and insert the others before it.

    Each earlier function stores its text as the next one's `input`. Raise CannotRewrite unless
    the call is awaited, is a whole statement's value, and names its last function.
    """
    last = functions[-1]
    is_awaited = type(editor.values.parent[call]) is cst.Await
    if last.star or not editor.standalone_statement(call) or not is_awaited:
        raise CannotRewrite(
            "invoke these functions in turn, and pass each result's text to the next as `input`"
        )
    arguments = ""
    if variables := passed_variables(editor, bound):
        store_result_as_input(editor, call, variables)
        arguments = editor.new_code(variables)
    # All the calls share the arguments, so those must be in a variable.
    is_a_variable = all(part.isidentifier() for part in arguments.split("."))
    if not is_a_variable:
        first_input = editor.new_code(bound["input"]) if "input" in bound else '""'
        initial_value = arguments or editor.format_call(
            editor.import_from_sdk("KernelArguments"), input=first_input
        )
        arguments = editor.unique_name("arguments", "a chain's")
        editor.insert_before(f"{arguments} = {initial_value}")

    def step_code(function: str) -> str:
        """Return a statement that invokes a function, and stores its text as the next `input`."""
        return f'{arguments}["input"] = str(await {kernel}.invoke({function}, {arguments}))'

    for arg in functions[:-1]:
        loop_variable = editor.unique_name("function", "one of a chain")
        code = editor.new_code(arg.value)
        if arg.star:
            editor.insert_before(f"for {loop_variable} in {code}:\n\t{step_code(loop_variable)}")
        else:
            editor.insert_before(step_code(code))
    return editor.format_call(f"{kernel}.invoke", editor.new_code(last.value), arguments)


def _rewrite_kernel_invoke(editor: Editor, call: cst.Call) -> cst.CSTNode | str | None:
    """Rename the keyword `functions` or `input_str` of `kernel.invoke` and `invoke_stream`.

    Raise CannotRewrite if the call is given a list of functions.
    """
    method = editor.values.method(call, "kernel")
    if method not in ("invoke", "invoke_stream"):
        return None
    if isinstance(editor.values.of(find_argument(call, 0, "functions")).origin, cst.List):
        raise CannotRewrite("`invoke` takes one function; invoke these in turn")
    # A partial port by hand may have renamed the method, and left this keyword.
    if editor.api.has_context and keyword_argument(call, "input_str"):
        return editor.rename_method(call, method, input_str="input")
    if keyword_argument(call, "functions"):
        return editor.rename_method(call, method, functions="function")
    return None


RULES = [
    (cst.Await, _move_to_own_line),
    (cst.Call, _move_to_own_line),
    (cst.Call, _rewrite_kernel_run),
    (cst.Call, _rewrite_function_call),
    (cst.Call, _rewrite_kernel_invoke),
    (cst.Expr, _rewrite_call_statement),
    (cst.Assign, _rewrite_call_statement),
    (cst.Return, _rewrite_return),
]
