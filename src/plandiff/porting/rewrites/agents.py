"""Agents

A `ChatCompletionAgent` gets its `service_id` and `execution_settings` through `arguments`, and
offers no tools where the old one offered none. `invoke(history)` is given the history's messages,
or a thread around it if the old call added to it. Each reply is taken out of its new wrapper.
"""

from collections.abc import Sequence

import libcst as cst

from plandiff.porting import kinds
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.rewrites.tool_settings import offers_tools
from plandiff.porting.rewrites.variables import is_passed_to_str_or_print
from plandiff.porting.trees import (
    DROP,
    dotted_name_of,
    find_argument,
    keyword_argument,
    with_keywords_for,
    without_keywords,
)
from plandiff.porting.values import Values

_AGENT = "ChatCompletionAgent"
_METHODS = ("invoke", "invoke_stream", "get_response")
# The wrapper around a modern reply has these members of the message as they were.
_SHARED_MEMBERS = ("name", "role", "items", "metadata")
_ADDS_FUNCTIONS = ("add_plugin", "add_plugins", "add_function", "add_functions")


def _rewrite_constructor(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Rewrite the constructor of an agent from before the SDK's agents offered tools unasked."""
    values = editor.values
    if values.of(call.func).leaf != _AGENT or editor.api.agents_offer_tools:
        return None
    old = editor.app.old_signatures.signature("", _AGENT)
    parameters = [*old.positional] if old else []
    bound = editor.bind_arguments(call, " ".join(parameters), allow_unknown=True)
    if (
        "{{" in (values.constant(bound.get("instructions")) or "")
        and not editor.api.renders_instructions
    ):
        editor.add_todo(
            "the instructions are now rendered as a template; write each `{{` as `{{ '{{' }}`"
        )
    settings = _settings_code(editor, bound)
    named = with_keywords_for(editor.rewrite_children(call), parameters)
    new = without_keywords(named, "service_id")
    if settings:
        arguments = editor.format_call(editor.import_from_sdk("KernelArguments"), settings=settings)
        new = editor.with_keyword(new, "arguments", arguments, replacing="execution_settings")
    new = without_keywords(new, "execution_settings")
    if _has_functions(values) and not _chooses_functions(values, bound):
        behavior = editor.import_from_sdk("FunctionChoiceBehavior")
        no_tools = f"{behavior}.Auto(auto_invoke=False, enable_kernel_functions=False)"
        new = editor.with_keyword(new, "function_choice_behavior", no_tools)
    return new


def _settings_code(editor: Editor, bound: dict[str, cst.BaseExpression]) -> str | None:
    """Return the code of the settings by which a modern agent finds the old one's service."""
    settings = (
        editor.new_code(bound["execution_settings"]) if "execution_settings" in bound else None
    )
    chat_services = editor.values.calls_to(*(name for name in kinds.SERVICES if "Chat" in name))
    is_chosen = "service_id" in bound and editor.api.agents_choose_by_service_id
    is_only_service = len(chat_services) == 1 and not _is_repeated(editor.values, chat_services)
    if not is_chosen or is_only_service:
        return settings
    service_id = editor.new_code(bound["service_id"])
    if settings is None:
        settings_class = editor.import_from_sdk("PromptExecutionSettings")
        return editor.format_call(settings_class, service_id=service_id)
    return f"{{{service_id}: {settings}}}"


def _is_repeated(values: Values, constructors: Sequence[cst.Call]) -> bool:
    """Check whether any of some constructors may make services with several ids."""
    ids = (keyword_argument(call, "service_id") for call in constructors)
    return any(each and values.constant(each) is None for each in ids)


def _has_functions(values: Values) -> bool:
    """Check whether any of an app's kernels may hold a function."""
    is_given_plugins = any(keyword_argument(call, "plugins") for call in values.calls_to("Kernel"))
    return is_given_plugins or any(values.calls.get(method) for method in _ADDS_FUNCTIONS)


def _chooses_functions(values: Values, bound: dict[str, cst.BaseExpression]) -> bool:
    """Check whether an agent or its settings are sure to have a `function_choice_behavior`."""
    name = "function_choice_behavior"
    settings = bound.get("execution_settings")
    if isinstance(arguments := values.of(bound.get("arguments")).origin, cst.Call):
        settings = find_argument(arguments, 0, "settings")
    origin = values.of(settings).origin
    if name in bound or (isinstance(origin, cst.Call) and keyword_argument(origin, name)):
        return True
    targets = filter(values.is_binding, values.attributes.get(name, ()))
    return origin is not None and any(values.of(each.value).origin is origin for each in targets)


def _history_given(editor: Editor, call: cst.Call | None) -> cst.BaseExpression | None:
    """Return the history that an old call of an agent is given, or None for any other call."""
    if call is None or not editor.api.agents_take_history:
        return None
    if editor.values.method(call, "agent") not in _METHODS:
        return None
    return find_argument(call, 0, "history")


def _rewrite_invocation(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Give an agent messages or a thread in place of a history.

    An old agent added its calls of tools to the history, but its answer only when it streamed. A
    thread gets both. Raise CannotRewrite if the replies are not read right here.
    """
    history, values = _history_given(editor, call), editor.values
    if history is None:
        return None
    method, code = values.method(call, "agent"), editor.new_code(history)
    loops = values.loops_over(call)
    if not (values.waited_for(call) is not call if method == "get_response" else loops):
        raise CannotRewrite(
            "pass `messages=history.messages`, and read each reply's message as `reply.message`"
        )
    may_call_tools = offers_tools(values) or (
        editor.api.agents_offer_tools and (_has_functions(values) or _is_given_plugins(values))
    )
    keyword, value = "messages", f"{code}.messages"
    saving = _saving_statement(values, call, history)
    if method == "invoke_stream" or saving or (may_call_tools and _is_kept(values, history, call)):
        keyword, value = "thread", f"{editor.import_from_sdk('ChatHistoryAgentThread')}({code})"
        if saving:
            editor.overrides[saving] = DROP
        elif method != "invoke_stream":
            _take_answer_back(editor, call, code)
    named = with_keywords_for(editor.rewrite_children(call), ["history", "arguments", "kernel"])
    return editor.with_keyword(named, keyword, value, replacing="history")


def _is_given_plugins(values: Values) -> bool:
    return any(keyword_argument(call, "plugins") for call in values.calls_to(_AGENT))


def _is_kept(values: Values, history: cst.BaseExpression, call: cst.Call) -> bool:
    """Check whether anything may look at a history after an agent's call."""
    if not isinstance(history, cst.Name):
        return isinstance(history, cst.Attribute | cst.Subscript)
    origin = values.of(history).origin
    if not isinstance(origin, cst.Call) or values.scope_of(origin) is not values.scope_of(call):
        return True
    loops = (outer for outer in values.above(call) if isinstance(outer, cst.For | cst.While))
    if any(
        values.is_inside(call, loop.body) and not values.is_inside(origin, loop) for loop in loops
    ):
        return True
    return any(values.order[use] > values.order[history] for use in values.uses(history))


def _saving_statement(values: Values, call: cst.Call, history: cst.CSTNode) -> cst.CSTNode | None:
    """Return the `history.add_message(reply)` that follows each answer of a call, or else None."""
    statements: list[cst.CSTNode | None] = []
    reply: cst.CSTNode | None = values.target_of(call)
    if values.method(call, "agent") == "get_response":
        statements = [values.next_statement(call)]
    elif values.method(call, "agent") == "invoke" and isinstance(
        loop := values.parent[call], cst.For
    ):
        reply = loop.target
        lines = (line for line in loop.body.body if isinstance(line, cst.SimpleStatementLine))
        statements = [line.body[0] for line in lines]
    for statement in statements:
        match statement:
            case cst.Expr(cst.Call(func, [cst.Arg(message)])):
                is_adding = dotted_name_of(func) == f"{dotted_name_of(history)}.add_message"
                if is_adding and reply and dotted_name_of(message) == dotted_name_of(reply):
                    return statement
    return None


def _take_answer_back(editor: Editor, call: cst.Call, history: str) -> None:
    """Remove from the history the answer that a thread has added, and that the old call did not."""
    statement = f"{history}.messages.pop()  # The thread has added the answer too."
    loop = editor.values.parent[call]
    if isinstance(loop, cst.For) and isinstance(loop.body, cst.IndentedBlock):
        editor.block_openings[loop.body].append(statement)
    elif editor.values.method(call, "agent") == "get_response" and editor.standalone_statement(
        call
    ):
        editor.insert_after(statement)
    else:
        raise CannotRewrite(
            "pass `thread=ChatHistoryAgentThread(history)`, which also adds the answer to the "
            "history, and read each reply's message as `reply.message`"
        )


def _unwrap_response(editor: Editor, node: cst.Await) -> str | None:
    """Take the message out of what `get_response` now gives."""
    call = node.expression
    if not (isinstance(call, cst.Call) and _history_given(editor, call)):
        return None
    new = editor.rewrite(node)
    return (
        None if new is node else f"({editor.code_of(new.with_changes(lpar=(), rpar=()))}).message"
    )


def _unwrap_reply(editor: Editor, node: cst.Name) -> str | None:
    """Take the message out of a reply that a loop gets from an agent, where that matters."""
    values = editor.values
    if not (values.calls.get(_AGENT) and _history_given(editor, values.iterated_call(node))):
        return None
    parent = values.parent[node]
    is_shared = isinstance(parent, cst.Attribute) and parent.attr.value in _SHARED_MEMBERS
    is_text = (
        is_passed_to_str_or_print(editor, node) or type(parent) is cst.FormattedStringExpression
    )
    return None if is_shared or is_text else f"{node.value}.message"


RULES = [
    (cst.Call, _rewrite_constructor),
    (cst.Call, _rewrite_invocation),
    (cst.Await, _unwrap_response),
    (cst.Name, _unwrap_reply),
]
