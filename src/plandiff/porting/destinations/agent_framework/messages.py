"""Replies and results

A reply's `content` is now its `text`, and its `name` is its `author_name`. The framework's
`Message` does not print as its text, so wherever one is printed or formatted, its text is taken. A
result that is not a string is shown as the SDK showed it. A role is a plain string. Any other use
of a reply, such as adding up the pieces of a stream, is marked.
"""

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.destinations.agent_framework import functions, generated
from plandiff.porting.destinations.agent_framework.kernels import Method, kernels_of
from plandiff.porting.destinations.agent_framework.objects import (
    is_planner_call,
    is_used_as_text,
    origin_call,
    with_member,
)
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import dotted_name_of, find_argument, keyword_argument, subscript_key
from plandiff.porting.values import Values

_LAST_MESSAGE = ".messages[-1]"
_MEMBERS = {"content": ".text", "name": ".author_name", "role": ".role"}
# This says what to write where an object of some kind is used in a way that no rule knows.
_ADVICE = {
    "message": "this is now a `Message`; use its `text`, or its `contents`",
    "reply": "this is now an `AgentResponse`; use its `text`, or its `messages`",
    "piece": "the pieces of a stream no longer add up; join their `text`",
    "update": "the pieces of a stream no longer add up; join their `text`",
    "choices": "each piece of a stream is now one update, and no list; use its `text`",
    "result": "this is now the function's own value, or a prompt's text",
}
# An object can be the direct child of one of these nodes without being looked into.
_CARRIERS = (
    *(cst.Assign, cst.AnnAssign, cst.NamedExpr, cst.Return, cst.Expr, cst.Attribute, cst.Await),
    *(cst.If, cst.IfExp, cst.While, cst.UnaryOperation, cst.BooleanOperation, cst.Assert),
)


def _rewrite_use(editor: Editor, node: cst.BaseExpression) -> cst.CSTNode | str | None:
    """Take the text of an object that is used as text. Raise CannotRewrite for an unknown use."""
    values = editor.values
    kind = values.of(node).kind if node in values.source else ""
    if kind not in (*_ADVICE, "history", "role") or values.is_binding(node):
        return None
    if values.waited_for(node) is not node:
        return None
    if is_used_as_text(values, node):
        return _text_of(editor, node, kind)
    if kind in _ADVICE and not _is_only_handed_on(values, node, kind):
        raise CannotRewrite(_ADVICE[kind])
    is_tested = isinstance(values.parent[node], cst.If | cst.UnaryOperation | cst.BooleanOperation)
    if kind == "result" and is_tested and not functions.gives_text(editor, node):
        raise CannotRewrite("a result was always true, and the function's own value may not be")
    return None


def _text_of(editor: Editor, node: cst.BaseExpression, kind: str) -> cst.CSTNode | str:
    """Return new code whose `str` is what that of an object of the SDK's was."""
    if kind == "history":
        raise CannotRewrite(
            "a history printed as XML, and is now a list; show each message's `text`"
        )
    if kind == "role":
        raise CannotRewrite('a role printed as `AuthorRole.USER`, and is now "user"')
    if kind == "choices":
        raise CannotRewrite(_ADVICE[kind])
    new = editor.rewrite(node)
    if kind == "message":
        return _with_text(editor, new, node)
    if kind == "reply" and kernels_of(editor.app).decisions.offered:
        return with_member(editor, new, f"{_LAST_MESSAGE}.text")
    if kind == "result" and not functions.gives_text(editor, node):
        return f"{generated.text_function(editor)}({editor.code_of(new)})"
    if kind == "piece" and isinstance(node, cst.Attribute):
        return with_member(editor, new, ".text")
    return new


def _with_text(editor: Editor, new: cst.CSTNode, message: cst.CSTNode) -> cst.BaseExpression:
    """Return the text of a message, given the message's new node and its old one.

    A response's own `text` also has what the model said between its calls, so it will do only where
    no tools are offered.
    """
    code = editor.code_of(new)
    is_of_reply = isinstance(message, cst.Attribute) and editor.values.method(message, "reply")
    if is_of_reply and not kernels_of(editor.app).decisions.offered:
        return cst.parse_expression(f"{code.removesuffix(_LAST_MESSAGE)}.text")
    return with_member(editor, new, ".text")


def _is_only_handed_on(values: Values, node: cst.CSTNode, kind: str) -> bool:
    """Check whether an object only goes on to a place where it is followed, or where it fits."""
    user = values.parent[node]
    if isinstance(user, _CARRIERS):
        return True
    if isinstance(user, cst.Subscript):
        return kind == "choices"
    if isinstance(user, cst.Comparison):
        return all(isinstance(each.operator, cst.Is | cst.IsNot) for each in user.comparisons)
    if isinstance(user, cst.Arg) and isinstance(call := values.parent[user], cst.Call):
        callee = values.of(call.func)
        is_gathered = callee.name in ("asyncio.gather", "asyncio.create_task")
        is_sent = kind == "message" and values.method(call, "history", "agent")
        is_listed = values.method(call, "container") == "append" and kind in ("message", "result")
        return bool(callee.kind in ("def", "class") or is_gathered or is_sent or is_listed)
    is_collected = isinstance(user, cst.Element | cst.DictElement | cst.ListComp | cst.GeneratorExp)
    return is_collected and kind in ("message", "reply", "result")


def _drop_str(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Drop a `str(...)` whose argument has become a string."""
    if dotted_name_of(call.func) != "str" or len(call.args) != 1:
        return None
    argument = call.args[0].value
    kind = editor.values.of(argument).kind
    if kind not in ("message", "result", "reply", "piece", "update"):
        return None
    new = editor.rewrite(argument)
    is_text = kind == "result" or editor.code_of(new).endswith(".text")
    if not is_text:
        return with_member(editor, new, ".text")
    user = editor.values.parent[call]
    needs_parentheses = isinstance(new, cst.Await) and isinstance(
        user, cst.Attribute | cst.Subscript
    )
    return (
        new.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        if needs_parentheses
        else new
    )


def _rewrite_member(editor: Editor, member: cst.Attribute) -> cst.CSTNode | str | None:
    """Rewrite a member of a reply, a message, a piece of a stream, a role or a result."""
    values, name = editor.values, member.attr.value
    owner = values.of(member.value)
    if owner.leaf == "AuthorRole" and name.isupper():
        return py.literal(name.lower())
    is_role = owner.kind == "role" or owner.name.rpartition(".")[0].endswith("AuthorRole")
    if is_role and name == "value":
        return editor.rewrite(member.value)
    if values.is_binding(member):
        return None
    if owner.kind == "result" and name == "value":
        return _value_of(editor, member)
    if owner.kind in ("reply", "update") and name in ("content", "message"):
        new = editor.rewrite(member.value)
        return with_member(editor, new, _LAST_MESSAGE) if owner.kind == "reply" else new
    if owner.kind not in ("reply", "update", "message", "piece") or name not in _MEMBERS:
        return None
    new = editor.rewrite(member.value)
    if owner.kind == "message" and name == "content":
        return _with_text(editor, new, member.value)
    return with_member(
        editor, new, (_LAST_MESSAGE if owner.kind == "reply" else "") + _MEMBERS[name]
    )


def _value_of(editor: Editor, member: cst.Attribute) -> cst.CSTNode:
    """Rewrite `result.value`, which for a method is now the result itself."""
    if not all(_gives_its_value(editor, call) for call in _origins(editor.values, member.value)):
        raise CannotRewrite(_ADVICE["result"])
    return editor.rewrite(member.value)


def _origins(values: Values, result: cst.BaseExpression) -> list[cst.Call | None]:
    """Return the call that a result comes from, or for a parameter that of each caller's."""
    function = values.enclosing(result, cst.FunctionDef)
    names = [parameter.name.value for parameter in function.params.params] if function else []
    name = dotted_name_of(result)
    if function is None or name not in names or len(values.bindings(name, result)) > 1:
        return [origin_call(values, result)]
    given = [find_argument(call, names.index(name), name) for call in values.callers(function)]
    return [origin_call(values, argument) for argument in given] or [None]


def _gives_its_value(editor: Editor, call: cst.Call | None) -> bool:
    """Check whether a call now gives just what its result had as `value`."""
    values = editor.values
    if call is None:
        return False
    if values.method(call, "kernel", "function") == "invoke":
        return isinstance(functions.invoked_function(editor, call), Method)
    return is_planner_call(values, call) or values.of(call.func).leaf == "FunctionResult"


def _unwrap_result(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Rewrite a result that the app makes itself into its value."""
    values, value = editor.values, keyword_argument(call, "value")
    if values.of(call.func).leaf != "FunctionResult" or keyword_argument(call, "metadata"):
        return None
    if value is None or not isinstance(values.parent[call], cst.Return):
        return None
    kernels_of(editor.app).decisions.consume(keyword_argument(call, "function"))
    return editor.rewrite(value)


def _drop_guard(editor: Editor, both: cst.BooleanOperation) -> cst.CSTNode | None:
    """Rewrite `result and ...` into its second half, since a result was always true."""
    values = editor.values
    is_guard = isinstance(both.operator, cst.And) and isinstance(both.left, cst.Name)
    if not is_guard or values.of(both.left).kind != "result":
        return None
    # The guard is needed if the variable may have been given None in place of a result.
    bindings = values.bindings(dotted_name_of(both.left), both.left)
    if not all(_origins(values, both.left)) or any(values.of(b).kind == "none" for b in bindings):
        return None
    new = editor.rewrite(both.right)
    return new.with_changes(lpar=both.lpar, rpar=both.rpar) if both.lpar else new


def _rewrite_first_message(
    editor: Editor, node: cst.Attribute | cst.Subscript
) -> cst.CSTNode | None:
    """Rewrite `result.value[0].content`, or `result.value[0]` as text, into a prompt's text."""
    values = editor.values
    item = node.value if isinstance(node, cst.Attribute) and node.attr.value == "content" else node
    if not (isinstance(item, cst.Subscript) and isinstance(item.value, cst.Attribute)):
        return None
    call = origin_call(values, item.value)
    if values.of(item.value).kind != "value" or call is None or not _is_first(item):
        return None
    is_invocation = values.method(call, "kernel", "function") == "invoke"
    is_prompt = not (is_invocation and isinstance(functions.invoked_function(editor, call), Method))
    is_text = item is not node or is_used_as_text(values, node)
    return editor.rewrite(item.value.value) if is_prompt and is_text else None


def _is_first(item: cst.Subscript) -> bool:
    return getattr(subscript_key(item), "value", None) == "0"


def _rewrite_choice(editor: Editor, item: cst.Subscript) -> cst.CSTNode | None:
    """Rewrite `x[0]`, the only choice in a service's answer or in a piece of a stream."""
    kind = editor.values.of(item.value).kind
    if kind not in ("choices", "messages") or not _is_first(item):
        return None
    new = editor.rewrite(item.value)
    if kind == "choices":
        return new
    return cst.parse_expression(f"{editor.code_of(new)}[0]".replace("[-1:][0]", "[-1]"))


RULES = [
    *(
        (node, _rewrite_use)
        for node in (cst.Name, cst.Attribute, cst.Subscript, cst.Call, cst.Await)
    ),
    (cst.Call, _drop_str),
    (cst.Call, _unwrap_result),
    (cst.BooleanOperation, _drop_guard),
    (cst.Attribute, _rewrite_first_message),
    (cst.Subscript, _rewrite_first_message),
    (cst.Attribute, _rewrite_member),
    (cst.Subscript, _rewrite_choice),
]
