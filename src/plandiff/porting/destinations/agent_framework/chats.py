"""Histories, and asking a service

A `ChatHistory` becomes a list of `Message`. A service's methods become the client's `get_response`,
and the tools' calls are added to the history, as the SDK added them.
"""

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.destinations.agent_framework import offers, options, reach
from plandiff.porting.destinations.agent_framework.kernels import kernels_of
from plandiff.porting.destinations.agent_framework.objects import (
    FRAMEWORK,
    MESSAGE,
    require_own_statement,
    with_member,
)
from plandiff.porting.editor import CannotRewrite, Editor

_ROLES = {f"add_{role}_message": role for role in ("system", "developer", "user", "assistant")}
# This maps each of a service's methods to what it gives of a response.
_ANSWERS = {
    "get_chat_message_content": ".messages[-1]",
    "get_chat_message_contents": ".messages[-1:]",
}
_STREAMS = ("get_streaming_chat_message_content", "get_streaming_chat_message_contents")
_KEEP_THE_CALLS = (
    "call `client.get_response`, and add all but the last of the response's `messages` "
    "to the history"
)


def _message_code(
    editor: Editor, role: str, content: cst.BaseExpression, name: str | None = None
) -> str:
    """Return the code of a message of plain text, given the code of its role and its author."""
    if editor.values.of(content).kind == "container":
        raise CannotRewrite("write this as a `Message`, with a `Content` for each item")
    text = f"[{editor.new_code(content)}]"
    return editor.format_call(editor.import_name(MESSAGE), role, text, author_name=name)


def _rewrite_constructor(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite the constructor of a history or of a message."""
    name = editor.values.of(call.func).leaf
    if name == "ChatHistory":
        bound = editor.bind_arguments(call, "messages system_message")
        items = []
        if "system_message" in bound:
            items.append(_message_code(editor, '"system"', bound["system_message"]))
        if isinstance(listed := bound.get("messages"), cst.List):
            elements = (editor.rewrite(element) for element in listed.elements)
            items += [
                editor.code_of(e.with_changes(comma=cst.MaybeSentinel.DEFAULT)) for e in elements
            ]
        elif listed:
            items.append(f"*{editor.new_code(listed)}")
        return f"[{', '.join(items)}]"
    if name != "ChatMessageContent":
        return None
    bound = editor.bind_arguments(call, "role items content name", allow_unknown=True)
    if bound.keys() - {"name"} != {"role", "content"}:
        raise CannotRewrite("write this as a `Message`, with a `Content` for each item")
    author = editor.new_code(bound["name"]) if "name" in bound else None
    return _message_code(editor, editor.new_code(bound["role"]), bound["content"], author)


def _rewrite_addition(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite a history's method for adding a message into the list's."""
    values = editor.values
    method = values.method(call, "history")
    if method in _ROLES:
        bound = editor.bind_arguments(call, "content name")
        author = editor.new_code(bound["name"]) if "name" in bound else None
        message = _message_code(editor, py.literal(_ROLES[method]), bound["content"], author)
    elif method == "add_message":
        given = editor.bind_arguments(call, "message")["message"]
        message = _dict_as_message(editor, given) or editor.new_code(given)
    else:
        return None
    return f"{editor.new_receiver_code(call)}.append({message})"


def _dict_as_message(editor: Editor, node: cst.BaseExpression) -> str | None:
    """Return the code of the message that a dict stands for, or None if the node is a message."""
    values = editor.values
    if values.of(node).kind == "message":
        return None
    entries = {
        values.constant(getattr(e, "key", None)): e.value for e in getattr(node, "elements", ())
    }
    if entries.keys() != {"role", "content"}:
        raise CannotRewrite("append a `Message` to the list, as in `Message(role, [text])`")
    return _message_code(editor, editor.new_code(entries["role"]), entries["content"])


def _request_code(editor: Editor, call: cst.Call, **keywords: str) -> tuple[str, str | None]:
    """Return the code of `get_response`, and of the history if that is to get the tools' calls."""
    values = editor.values
    bound = editor.bind_arguments(call, "chat_history settings kernel arguments")
    behavior = options.settings_of(values, bound.get("settings")).given.get(options.BEHAVIOR)
    offer = offers.Offer()
    if behavior and "kernel" in bound:
        offer = offers.offer_of(editor, behavior, bound["kernel"], call)
    kernels_of(editor.app).decisions.consume(bound.get("kernel"), bound.get("arguments"))
    history = editor.new_code(bound["chat_history"])
    code = editor.format_call(
        f"{editor.new_receiver_code(call)}.get_response",
        history,
        options=options.passed_options(editor, bound.get("settings"), offer.tools),
        middleware=offer.middleware or None,
        **keywords,
    )
    return code, history if offer.tools and reach.is_named(bound["chat_history"]) else None


def _rewrite_answer(editor: Editor, node: cst.Await) -> cst.CSTNode | None:
    """Rewrite an awaited call of a service."""
    call = node.expression
    method = editor.values.method(call, "service")
    if not isinstance(call, cst.Call) or method not in _ANSWERS:
        return None
    code, history = _request_code(editor, call)
    if history is None:
        return with_member(editor, cst.parse_expression(f"await {code}"), _ANSWERS[method])
    require_own_statement(editor.values, call, _KEEP_THE_CALLS)
    response = editor.unique_name("response", FRAMEWORK)
    editor.insert_before(f"{response} = await {code}")
    editor.insert_before(f"{history}.extend({response}.messages[:-1])")
    return cst.parse_expression(response + _ANSWERS[method])


def _rewrite_stream(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite a service's stream."""
    values = editor.values
    if values.method(call, "service") not in _STREAMS:
        return None
    code, history = _request_code(editor, call, stream="True")
    if history is None:
        return code
    if not isinstance(values.parent[call], cst.For):
        raise CannotRewrite(_KEEP_THE_CALLS)
    stream = editor.unique_name("stream", FRAMEWORK)
    editor.insert_before(f"{stream} = {code}")
    editor.insert_after(f"{history}.extend((await {stream}.get_final_response()).messages[:-1])")
    return stream


def _rewrite_list(editor: Editor, member: cst.Attribute) -> cst.CSTNode | str | None:
    """Rewrite `history.messages` into the list itself."""
    if editor.values.method(member, "history") != "messages":
        return None
    history = editor.rewrite(member.value)
    return f"{editor.code_of(history)}[:]" if editor.values.is_binding(member) else history


RULES = [
    (cst.Call, _rewrite_constructor),
    (cst.Call, _rewrite_addition),
    (cst.Call, _rewrite_stream),
    (cst.Await, _rewrite_answer),
    (cst.Attribute, _rewrite_list),
]
