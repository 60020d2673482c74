"""Failures

A call that failed used to hand back a context that said so, and now raises. Where the code asks,
the call gets a `try` that keeps the error in the result's `metadata`. `context.fail` becomes a
`raise`, and an `except` also takes the error that has replaced its own.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from plandiff.porting import kinds
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import DROP, dotted_name_of, find_argument, keyword_argument, walk
from plandiff.porting.values import Values

# This is the new code for each question about a failure, given the code of the result.
_QUESTIONS = {
    "error_occurred": '"error" in {}.metadata',
    "last_exception": '{}.metadata.get("error")',
    "last_error_description": 'str({}.metadata.get("error", ""))',
}
# A `try` is searched through this many levels of the app's own functions.
_CALL_DEPTH = 2


class _ChangedError(NamedTuple):
    """A _ChangedError says which error some of the SDK's functions raise in place of an old one."""

    # This regular expression matches the functions' old names.
    functions: str
    old: str
    modern: str


_CHANGED_ERRORS = (
    _ChangedError(
        r"import_(semantic|native)_\w+_from_directory", "ValueError", "PluginInitializationError"
    ),
    _ChangedError(r"add_\w+_service", "ValueError", "ServiceInitializationError"),
    _ChangedError("func", "ValueError", "KernelException"),
    _ChangedError(r"\w+_settings_from_dot_env\w*", "AssertionError", "KeyError"),
)


class _FailedCall(NamedTuple):
    """A _FailedCall holds the old expressions from which a failed call's result is made."""

    function: cst.BaseExpression
    # A failed call left its input as the result. At most one of these two holds it.
    input: cst.BaseExpression | None
    variables: cst.BaseExpression | None


def _failed_call(values: Values, call: object) -> _FailedCall | None:
    """Describe a call of one function, if it is a whole statement's value and can be repeated."""
    if not isinstance(call, cst.Call) or values.of(call).kind != "result":
        return None
    statement = values.parent[values.waited_for(call)]
    line = values.parent[statement]
    is_alone = isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1
    if not (is_alone and (values.target_of(call) or isinstance(statement, cst.Return))):
        return None
    variables = keyword_argument(call, "input_vars", "input_context", "variables", "context")
    if values.method(call, "kernel") in ("run", "run_async"):
        functions = [arg for arg in call.args if not arg.keyword]
        if len(functions) != 1 or functions[0].star:
            return None
        function, text = functions[0].value, keyword_argument(call, "input_str")
    else:
        function = call.func
        if isinstance(function, cst.Attribute) and values.method(call, "function"):
            function = function.value
        text = find_argument(call, 0, "input")
        if values.of(function).kind != "function":
            return None
    if isinstance(variables, cst.Call) and values.of(variables.func).leaf == "ContextVariables":
        text, variables = find_argument(variables, 0, "content"), None
    repeated = (node for part in (text, variables) if part for node in walk(part))
    if any(isinstance(node, cst.Call | cst.Await) for node in repeated):
        return None
    return _FailedCall(function, text, None if text else variables)


def _is_asked(values: Values, call: cst.CSTNode) -> bool:
    """Check whether the app asks if the result of this very call is a failure."""
    questions = (node for name in _QUESTIONS for node in values.attributes.get(name, ()))
    return any(values.of(question.value).origin is call for question in questions)


def _catch_failure(editor: Editor, call: cst.Call) -> None:
    """Put a `try` around the statement of a call whose result is asked whether it failed."""
    values = editor.values
    if not (editor.api.has_context and _is_asked(values, call)):
        return
    if (failed := _failed_call(values, call)) is None:
        return
    if failed.variables:
        text = f'{editor.new_code(failed.variables)}["input"]'
    else:
        text = editor.new_code(failed.input) if failed.input else '""'
    error = editor.unique_name("error", "a call's")
    result = editor.format_call(
        editor.import_from_sdk("FunctionResult"),
        function=f"{editor.new_code(failed.function)}.metadata",
        value=text,
        metadata=f'{{"error": {error}.__cause__}}',
    )
    target = values.target_of(call)
    editor.catch(
        f"except {editor.import_from_sdk('KernelInvokeException')} as {error}:",
        f"{editor.new_code(target)} = {result}" if target else f"return {result}",
    )


def _rewrite_question(editor: Editor, node: cst.Attribute) -> str | None:
    """Rewrite `error_occurred` or its kin. Raise CannotRewrite if the call has got no `try`."""
    values, name = editor.values, node.attr.value
    if name not in _QUESTIONS or not values.method(node, "result", "variables"):
        return None
    if not _failed_call(values, values.of(node.value).origin):
        raise CannotRewrite(
            "a modern call raises where it fails; put the call in a `try`, and handle the failure "
            "under `except KernelInvokeException as error`, where `error.__cause__` is the reason"
        )
    return _QUESTIONS[name].format(editor.new_code(node.value))


def _rewrite_negated_question(editor: Editor, node: cst.UnaryOperation) -> str | None:
    """Rewrite `not result.error_occurred`, which reads better with `not in`."""
    question = node.expression
    if type(node.operator) is not cst.Not or not isinstance(question, cst.Attribute):
        return None
    code = _rewrite_question(editor, question) if question.attr.value == "error_occurred" else None
    return code.replace(" in ", " not in ", 1) if code else None


def failing_statement(values: Values, context: cst.CSTNode) -> cst.Expr | None:
    """Return the `context.fail(...)` that a context is used in, if only a `return` follows it."""
    member = values.parent[context]
    call = values.parent.get(member)
    if not (isinstance(member, cst.Attribute) and member.attr.value == "fail" and call):
        return None
    statement = values.parent[call]
    returns_next = isinstance(values.next_statement(call), cst.Return)
    return statement if isinstance(statement, cst.Expr) and returns_next else None


def _rewrite_fail(editor: Editor, statement: cst.Expr) -> cst.CSTNode | None:
    """Rewrite `context.fail(reason)` and the `return` after it into a `raise`."""
    call, values = statement.value, editor.values
    if not isinstance(call, cst.Call) or values.method(call, "variables") != "fail":
        return None
    assert isinstance(call.func, cst.Attribute)
    if not failing_statement(values, call.func.value):
        return None
    bound = editor.bind_arguments(call, "error_description exception")
    code = f"raise RuntimeError({editor.new_code(bound['error_description'])})"
    if "exception" in bound:
        code += f" from {editor.new_code(bound['exception'])}"
    editor.overrides[values.next_statement(call) or statement] = DROP
    return editor.make_statement(code)


def _sdk_calls_in(values: Values, node: cst.CSTNode, depth: int) -> Iterator[str]:
    """Yield the name of each of the SDK's functions and kernel methods that some code calls."""
    for call in (inner for inner in walk(node) if isinstance(inner, cst.Call)):
        callee = values.of(call.func)
        if depth > 0 and isinstance(callee.origin, cst.FunctionDef):
            yield from _sdk_calls_in(values, callee.origin.body, depth - 1)
        elif name := callee.leaf or values.method(call, "kernel"):
            yield name


def _rewrite_handler(editor: Editor, handler: cst.ExceptHandler) -> cst.CSTNode | None:
    """Have an `except` take the errors that the SDK now raises in place of one that it names."""
    values, statement = editor.values, editor.values.parent[handler]
    if handler.type is None or not isinstance(statement, cst.Try):
        return None
    caught = [handler.type]
    if isinstance(handler.type, cst.Tuple):
        caught = [element.value for element in handler.type.elements]
    names = [*map(dotted_name_of, caught)]
    changes = [change for change in _CHANGED_ERRORS if change.old in names]
    if not editor.api.has_context:
        changes = [change for change in changes if change.old == "AssertionError"]
    called = [*_sdk_calls_in(values, statement.body, _CALL_DEPTH)] if changes else []
    added = [
        change.modern if change.modern == "KeyError" else editor.import_from_sdk(change.modern)
        for change in changes
        if change.modern not in names
        and any(re.fullmatch(change.functions, name) for name in called)
    ]
    if not added:
        return None
    errors = cst.parse_expression(f"({', '.join([*map(editor.new_code, caught), *added])})")
    return handler.with_changes(type=errors, body=editor.rewrite(handler.body))


def _rewrite_exception(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `KernelException(code, message)` or `AIException(...)`, which now has no code."""
    name = editor.values.of(call.func).leaf
    if name not in kinds.ERRORS or not editor.api.has_context or len(call.args) < 2:
        return None
    bound = editor.bind_arguments(call, "error_code message inner_exception")
    message = editor.new_code(bound["message"]) if "message" in bound else '""'
    return editor.format_call(editor.import_from_sdk(kinds.ERRORS[name]), message)


RULES = [
    (cst.Call, _catch_failure),
    (cst.Call, _rewrite_exception),
    (cst.Attribute, _rewrite_question),
    (cst.UnaryOperation, _rewrite_negated_question),
    (cst.Expr, _rewrite_fail),
    (cst.ExceptHandler, _rewrite_handler),
]
