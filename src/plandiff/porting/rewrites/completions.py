"""Asking a service, and streams

`complete_chat`, `complete` and their streaming twins get their modern names, and a list of
dictionaries becomes a `ChatHistory`. Where an answer or a piece of a stream was a string, the new
one is turned into a string.
"""

import re

import libcst as cst

from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.rewrites.tool_settings import kernel_for_tools
from plandiff.porting.trees import find_argument, keyword_argument, subscript_key

_MODERN_METHODS = {
    "complete_chat": "get_chat_message_contents",
    "complete_chat_stream": "get_streaming_chat_message_contents",
    "complete": "get_text_contents",
    "complete_stream": "get_streaming_text_contents",
    "generate_embeddings": "generate_embeddings",
}
_OLD_STREAM = re.compile(r"(run|invoke|complete|complete_chat)_stream(_async)?")


def _service_method(editor: Editor, node: cst.CSTNode) -> str:
    """Return the old method, without `_async`, with which a call asks a service, or else ""."""
    method = editor.values.method(node, "service") if type(node) is cst.Call else ""
    name = method.removesuffix("_async")
    return name if name in _MODERN_METHODS and _MODERN_METHODS[name] != method else ""


def _gave_one_string(editor: Editor, call: cst.CSTNode) -> bool:
    method = _service_method(editor, call)
    return editor.api.gives_plain_text and method in ("complete_chat", "complete")


def _rewrite_service_call(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Rewrite a call that asks a service directly.

    Raise CannotRewrite if the call gave strings, and is not awaited here or may ask for several.
    """
    method, values = _service_method(editor, call), editor.values
    if not method:
        return None
    modern_method = _MODERN_METHODS[method]
    if editor.api.gives_plain_text and "number_of_responses" in values.names_in(editor.source):
        raise CannotRewrite(f"call `{modern_method}`, and take `str` of each answer in its list")
    if _gave_one_string(editor, call):
        modern_method = modern_method.removesuffix("s")
        if values.waited_for(call) is call:
            raise CannotRewrite(f"call `{modern_method}`, and take `str` of what it gives")
    if editor.api.has_context and "chat" in method:
        messages = find_argument(call, 0, "messages")
        if messages is None:
            raise CannotRewrite(f"call `{modern_method}` with a ChatHistory and the settings")
        history_class = editor.import_from_sdk("ChatHistory")
        entries = f'{{"messages": {editor.new_code(messages)}}}'
        editor.overrides[messages] = f"{history_class}.model_validate({entries})"
    renamed = editor.rename_method(
        call, modern_method, messages="chat_history", request_settings="settings"
    )
    if "chat" in method and not keyword_argument(call, "kernel"):
        settings = find_argument(call, 1, "settings", "request_settings")
        if kernel := kernel_for_tools(editor, settings, call):
            return editor.with_keyword(renamed, "kernel", kernel)
    return renamed


def _turn_answer_into_text(editor: Editor, node: cst.Await | cst.Call) -> str | None:
    """Put `str` around the `await` or the `asyncio.run` of an answer that was a string."""
    call = node.expression if isinstance(node, cst.Await) else find_argument(node, 0)
    if not (call and _gave_one_string(editor, call) and editor.values.waited_for(call) is node):
        return None
    return f"str({editor.new_argument_code(node)})"


def _is_old_stream(editor: Editor, call: cst.Call | None) -> bool:
    """Check whether a call starts a stream in a release that had contexts."""
    if call is None or not editor.api.has_context:
        return False
    values = editor.values
    method = values.method(call, "kernel", "function", "service")
    is_modern = method == "invoke_stream" and "kernel" in (
        values.of(getattr(call.func, "value", None)).kind,
        values.of(find_argument(call, 0, "kernel")).kind,
    )
    return bool(_OLD_STREAM.fullmatch(method)) and not is_modern


def _turn_piece_into_text(editor: Editor, node: cst.Name) -> str | None:
    """Rewrite a use of the variable of a loop over a stream of strings."""
    if editor.api.gives_plain_text and _is_old_stream(
        editor, call := editor.values.iterated_call(node)
    ):
        assert call is not None
        return f"str({node.value}[0])" if editor.values.loops_over(call) else None
    return None


def _turn_stream_into_text(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite a stream of strings that is handed on, and not looped over here."""
    if not (editor.api.gives_plain_text and _is_old_stream(editor, call)):
        return None
    if editor.values.loops_over(call):
        return None
    piece = editor.unique_name("piece", "one of a stream")
    return f"(str({piece}[0]) async for {piece} in {editor.new_code(call)})"


def _rewrite_text_of_piece(editor: Editor, node: cst.Attribute) -> str | None:
    """Rewrite `piece[0].text`. A prompt now goes to a chat model as a chat, which has no `text`."""
    piece = node.value
    if node.attr.value != "text" or not (isinstance(piece, cst.Subscript) and subscript_key(piece)):
        return None
    call = editor.values.iterated_call(piece.value)
    if call and _is_old_stream(editor, call) and not editor.values.method(call, "service"):
        return f"str({editor.new_code(piece)})"
    return None


RULES = [
    (cst.Await, _turn_answer_into_text),
    (cst.Call, _turn_answer_into_text),
    (cst.Call, _turn_stream_into_text),
    (cst.Call, _rewrite_service_call),
    (cst.Name, _turn_piece_into_text),
    (cst.Attribute, _rewrite_text_of_piece),
]
