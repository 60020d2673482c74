"""Follow the modern SDK's replies, streams and contexts through an app, and help to rewrite them.

These are the kinds that `Objects` adds to those in `porting/kinds.py`:

- An agent gives a "reply", which wraps a "message". Its stream gives an "update" around a "piece".
- A service's or a prompt's stream gives a piece, or "choices", which is a list of one piece.
- "replies", "updates", "pieces", "choice_lists" and "messages" are what those are taken out of.
- A "value" is what a function's "result" wraps.
"""

import libcst as cst

from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import dotted_name_of, walk
from plandiff.porting.values import Value, Values

FRAMEWORK = "agent_framework"
CLIENT = f"{FRAMEWORK}.openai.OpenAIChatCompletionClient"
MESSAGE = f"{FRAMEWORK}.Message"
CHAT_SERVICES = ("OpenAIChatCompletion", "AzureChatCompletion")
# The module that takes a planner's place has this function.
PLANNER_FUNCTION = "run"
PLANNER_DOCSTRING = "Let the model choose the tools to call, in place of a planner."

_RESULTS = {
    ("agent", "get_response"): "reply",
    ("agent", "invoke"): "replies",
    ("agent", "invoke_stream"): "updates",
    ("service", "get_chat_message_content"): "message",
    ("service", "get_chat_message_contents"): "messages",
    ("service", "get_streaming_chat_message_content"): "pieces",
    ("service", "get_streaming_chat_message_contents"): "choice_lists",
    ("kernel", "invoke_stream"): "choice_lists",
    ("kernel", "invoke_prompt_stream"): "choice_lists",
    ("function", "invoke_stream"): "choice_lists",
    ("kernel", "get_function_from_fully_qualified_function_name"): "function",
    ("history", "pop"): "message",
}
_ITEMS = {
    "replies": "reply",
    "updates": "update",
    "pieces": "piece",
    "choice_lists": "choices",
    "choices": "piece",
    "messages": "message",
    "history": "message",
}
_MEMBERS = {
    **{("reply", name): "message" for name in ("content", "message")},
    **{("update", name): "piece" for name in ("content", "message")},
    **{(owner, "thread"): "thread" for owner in ("reply", "update")},
    **{(owner, "role"): "role" for owner in ("reply", "update", "message", "piece")},
    **{(owner, "content"): "text" for owner in ("message", "piece")},
    ("history", "messages"): "history",
    ("result", "value"): "value",
    ("filter_context", "function"): "filtered_function",
    ("filter_context", "arguments"): "filtered_arguments",
    **{("filter_context", name): "filtered_result" for name in ("result", "function_result")},
}
# These are the kinds of a filter's parameters, from the last.
_FILTER_PARAMETERS = ("filter_next", "filter_context")
_TEXT_FUNCTIONS = ("print", "str", "format", "debug", "info", "warning", "error", "exception")
# An expression inside one of these may be evaluated never, or many times, for its statement.
_CONDITIONAL = (
    *(cst.IfExp, cst.BooleanOperation, cst.Lambda, cst.While, cst.If, cst.With),
    *(cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp),
)


class Objects(Values):
    """Objects knows what an app's expressions stand for, with the kinds that this port needs."""

    def _result_of(self, call: cst.Call) -> Value:
        if isinstance(call.func, cst.Attribute):
            owner = self.of(call.func.value).kind
            if kind := _RESULTS.get((owner, call.func.attr.value)):
                return Value(kind, call)
        if is_planner_call(self, call):
            return Value("result", call)
        if dotted_name_of(call.func) in ("reversed", "list") and len(call.args) == 1:
            listed = self.of(call.args[0].value)
            return listed if listed.kind == "history" else super()._result_of(call)
        return super()._result_of(call)

    def _attribute(self, owner: Value, name: str) -> Value:
        kind = _MEMBERS.get((owner.kind, name))
        return Value(kind, owner.origin) if kind else super()._attribute(owner, name)

    def _item(self, container: Value, key: str | int | None) -> Value:
        kind = _ITEMS.get(container.kind)
        return Value(kind, container.origin) if kind else super()._item(container, key)

    def _evaluate(self, node: cst.CSTNode) -> Value:
        if isinstance(node, cst.Subscript) and isinstance(node.slice[0].slice, cst.Slice):
            sliced = self.of(node.value)
            return sliced if sliced.kind == "history" else super()._evaluate(node)
        return super()._evaluate(node)

    def _parameter(self, parameter: cst.Param) -> Value:
        function = self.parent[self.parent[parameter]]
        if isinstance(function, cst.FunctionDef) and self.filter_registration(function):
            # A filter that is a method has `self` before these two.
            kinds = dict(zip(function.params.params[::-1], _FILTER_PARAMETERS, strict=False))
            if parameter in kinds:
                return Value(kinds[parameter], function)
        return super()._parameter(parameter)

    def filter_registration(self, function: cst.FunctionDef) -> cst.Call | None:
        """Return the decorator or the call by which a function is added to a kernel as a filter."""
        for decorator in function.decorators:
            call = decorator.decorator
            if isinstance(call, cst.Call) and self.method(call, "kernel") == "filter":
                return call
        for call in self.calls_of("kernel", "add_filter"):
            if any(self.of(arg.value).origin is function for arg in call.args):
                return call
        return None


def is_planner_call(values: Values, call: cst.Call) -> bool:
    """Check whether a call goes to the generated function that has taken a planner's place."""
    function = values.of(call.func).origin
    if not (isinstance(function, cst.FunctionDef) and function.name.value == PLANNER_FUNCTION):
        return False
    return values.source[function].parts[0].get_docstring() == PLANNER_DOCSTRING


def origin_call(values: Values, node: cst.CSTNode | None) -> cst.Call | None:
    """Return the one call that an expression's value comes from, or None if there is no such."""
    origin = values.of(node).origin
    return origin if isinstance(origin, cst.Call) else None


def receiver_of(call: cst.Call) -> cst.BaseExpression:
    """Return the `x` of `x.method(...)`."""
    assert isinstance(call.func, cst.Attribute)
    return call.func.value


def is_used_as_text(values: Values, node: cst.CSTNode) -> bool:
    """Check whether the code takes nothing from an expression but its `str`."""
    user = values.parent[node]
    if isinstance(user, cst.FormattedStringExpression):
        return user.conversion in (None, "s") and not user.equal
    if isinstance(user, cst.Arg) and isinstance(call := values.parent[user], cst.Call):
        name = call.func.attr if isinstance(call.func, cst.Attribute) else call.func
        return dotted_name_of(name) in _TEXT_FUNCTIONS and not user.star
    is_formatted = isinstance(user, cst.BinaryOperation) and isinstance(user.operator, cst.Modulo)
    return is_formatted and getattr(user, "right", None) is node


def with_member(editor: Editor, owner: cst.CSTNode, member: str) -> cst.BaseExpression:
    """Return a new expression followed by the code `member`, as in `.text`."""
    code = editor.code_of(owner)
    is_atom = isinstance(owner, cst.Name | cst.Attribute | cst.Call | cst.Subscript)
    has_parentheses = isinstance(owner, cst.BaseExpression) and owner.lpar
    if not (is_atom or has_parentheses):
        code = f"({code})"
    return cst.parse_expression(code + member)


def require_own_statement(values: Values, node: cst.CSTNode, advice: str) -> None:
    """Raise CannotRewrite unless an expression can be evaluated just before its statement.

    It cannot if it is conditional, or if its statement makes another call before it.
    """
    for outer in values.above(node):
        if isinstance(outer, _CONDITIONAL):
            break
        if isinstance(outer, cst.For | cst.SimpleStatementLine):
            start = outer.iter if isinstance(outer, cst.For) else outer
            calls = (other for other in walk(start) if isinstance(other, cst.Call))
            earlier = (call for call in calls if values.order[call] < values.order[node])
            if all(values.is_inside(node, call) for call in earlier):
                return
            break
    raise CannotRewrite(advice)


def list_code(items: list[str]) -> str:
    """Return the code of a list, given the code of its items."""
    return f"[{', '.join(items)}]"
