"""Results

What was read from a context as its result is now `str(result)`. A call that failed used to hand
back a context that said so, and now raises, so code that asks is marked.
"""

import libcst as cst

from plandiff.porting.editor import ByHand, Editor
from plandiff.porting.rewrites.variables import access, holder_of
from plandiff.porting.trees import dotted

_STILL_THERE = ("value", "function", "metadata", "get_inner_content", "rendered_prompt")


def _read(code: Editor, node: cst.Attribute | cst.Subscript | cst.Call) -> str | None:
    if (holder := holder_of(code, node, "result")) is None:
        return None
    found, name = access(code, holder), code.values.method(node, "result")
    is_its_text = found and found.node is node and found.key == "input" and found.kind != "write"
    if is_its_text or name == "final_answer":
        outer = code.values.parent[node]
        is_text_anyway = type(outer) is cst.FormattedStringExpression and not (
            outer.format_spec or outer.conversion or outer.equal
        )
        is_text_anyway |= type(outer) is cst.Arg and dotted(
            getattr(code.values.parent[outer], "func", None)
        ) in ("str", "print")
        text = code.as_argument(holder)
        return text if is_text_anyway else f"str({text})"
    if "error" in name or name == "last_exception":
        raise ByHand("a modern call raises where it fails, so catch KernelInvokeException instead")
    if name == "metadata" and _is_a_plans(code, holder):
        raise ByHand("a result has no record of the steps; collect them with a filter if need be")
    if name in _STILL_THERE or (type(node) is cst.Call and name != "get"):
        return None
    if name or code.api.has_context:
        raise ByHand("a modern result has only its value; keep the rest in arguments of your own")
    return None


def _is_a_plans(code: Editor, holder: cst.CSTNode) -> bool:
    call = code.values.of(holder).origin
    return isinstance(call, cst.Call) and bool(code.values.method(call, "plan", "planner"))


RULES = [(kind, _read) for kind in (cst.Attribute, cst.Subscript, cst.Call)]
