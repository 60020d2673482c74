"""Results

What was read from a context as its result is now `str(result)`.
"""

import libcst as cst

from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.rewrites.variables import (
    accessed_object,
    find_access,
    is_passed_to_str_or_print,
)

_MODERN_RESULT_MEMBERS = ("value", "function", "metadata", "get_inner_content", "rendered_prompt")


def _rewrite_result_use(
    editor: Editor, node: cst.Attribute | cst.Subscript | cst.Call
) -> str | None:
    """Rewrite a read of a result's text, such as `result.result`, into `str(result)`.

    Raise CannotRewrite for a read of something that a modern result lacks, such as another entry.
    """
    result = accessed_object(editor, node, "result")
    if result is None:
        return None
    access, member = find_access(editor, result), editor.values.method(node, "result")
    reads_text = (
        access is not None
        and access.node is node
        and access.key == "input"
        and access.operation != "write"
    )
    if reads_text or member == "final_answer":
        result_code = editor.new_argument_code(result)
        return result_code if _is_converted_to_text(editor, node) else f"str({result_code})"
    if member == "metadata" and _is_result_of_plan(editor, result):
        raise CannotRewrite(
            "a result has no record of the steps; collect them with a filter if need be"
        )
    if member in _MODERN_RESULT_MEMBERS or (type(node) is cst.Call and member != "get"):
        return None
    if member or editor.api.has_context:
        raise CannotRewrite(
            "a modern result has only its value; read this from the KernelArguments "
            "that the call was given"
        )
    return None


def _is_converted_to_text(editor: Editor, node: cst.CSTNode) -> bool:
    """Check whether `str`, `print` or a plain field of an f-string turns a node into text."""
    parent = editor.values.parent[node]
    if type(parent) is cst.FormattedStringExpression:
        return not (parent.format_spec or parent.conversion or parent.equal)
    return is_passed_to_str_or_print(editor, node)


def _is_result_of_plan(editor: Editor, result: cst.CSTNode) -> bool:
    """Check whether a result comes from a call on a plan or a planner."""
    call = editor.values.of(result).origin
    return isinstance(call, cst.Call) and bool(editor.values.method(call, "plan", "planner"))


RULES = [(node_type, _rewrite_result_use) for node_type in (cst.Attribute, cst.Subscript, cst.Call)]
