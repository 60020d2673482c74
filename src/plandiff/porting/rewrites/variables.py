"""Contexts and their variables

Both become `KernelArguments`. A context folded its names to lower case and always had an `input`,
so the keys are written that way.
"""

import re
from typing import Any, Literal, NamedTuple

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting import kinds
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import dotted_name_of, find_argument, subscript_key
from plandiff.worker.wire import GROUPED_ARGUMENTS

# A "read" raises KeyError for a missing entry, whereas a "get" has a fallback.
Operation = Literal["read", "get", "write"]


class EntryAccess(NamedTuple):
    """An EntryAccess is one use of one entry of a context, such as `context["city"]`."""

    # This is the whole expression that uses the entry.
    node: cst.CSTNode
    operation: Operation
    # This is the entry's name in lower case, or None if the name is not a constant.
    key: str | None
    # This is the fallback of a `get`, or the value that `set` or `update` writes.
    operand: cst.BaseExpression | None = None
    # This is the expression that names the entry, or None where `input` is implied.
    key_node: cst.BaseExpression | None = None


def find_access(editor: Editor, context: cst.CSTNode) -> EntryAccess | None:
    """Return the use of a single entry that the code around `context` makes, or None.

    Turning the context itself into text counts as a read of `input`.
    """
    values = editor.values
    parent = values.parent[context]

    def access_by_key(
        node: cst.CSTNode,
        operation: Operation,
        key_node: cst.BaseExpression | None,
        operand: cst.BaseExpression | None = None,
    ) -> EntryAccess:
        literal = values.constant(key_node)
        key = None if literal is None else literal.lower()
        return EntryAccess(node, operation, key, operand, key_node)

    if type(parent) is cst.Subscript and parent.value is context:
        is_write = values.is_binding(parent) or type(values.parent[parent]) is cst.Del
        return access_by_key(parent, "write" if is_write else "read", subscript_key(parent))
    if is_passed_to_str_or_print(editor, context) or type(parent) is cst.FormattedStringExpression:
        return EntryAccess(context, "read", "input")
    if type(parent) is not cst.Attribute:
        return None
    call, member = values.parent[parent], parent.attr.value
    if member == "variables":
        return find_access(editor, parent)
    if member in ("input", "result"):
        return EntryAccess(parent, "read", "input")
    if type(call) is cst.Call and member in ("get", "set"):
        operation: Operation = "get" if member == "get" else "write"
        return access_by_key(
            call, operation, find_argument(call, 0, "name"), find_argument(call, 1, "value")
        )
    if type(call) is cst.Call and member == "update":
        return EntryAccess(call, "write", "input", find_argument(call, 0, "content"))
    return None


def is_passed_to_str_or_print(editor: Editor, node: cst.CSTNode) -> bool:
    """Check whether a node is directly an argument of `str(...)` or `print(...)`."""
    parent = editor.values.parent[node]
    if type(parent) is not cst.Arg:
        return False
    return dotted_name_of(getattr(editor.values.parent[parent], "func", None)) in ("str", "print")


def accessed_object(editor: Editor, node: cst.CSTNode, kind: str) -> cst.CSTNode | None:
    """Return the `x` of `x.name`, `x[key]` or `x.method()`, or None if `x` is not of this kind.

    `kind` is "variables" for a context, or "result". Any `.variables` after the `x` is skipped.
    """
    member: Any = node.func if type(node) is cst.Call else node
    owner: Any = member.value if type(member) in (cst.Attribute, cst.Subscript) else None
    if editor.values.of(owner).kind != kind:
        return None
    while type(owner) is cst.Attribute and owner.attr.value == "variables":
        if editor.values.of(owner.value).kind != kind:
            break
        owner = owner.value
    return owner  # type: ignore[no-any-return]


def _rewrite_constructor(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite a call that creates a context or ContextVariables into KernelArguments.

    The new arguments always have an `input`. A context around existing variables becomes those.
    """
    class_name = editor.values.of(call.func).leaf
    if class_name in kinds.CONTEXTS or editor.values.method(call, "kernel") == "create_new_context":
        if variables := find_argument(call, 0, "variables"):
            return editor.new_code(variables)
        return editor.format_call(editor.import_from_sdk("KernelArguments"), input='""')
    if class_name != "ContextVariables":
        return None
    bound = editor.bind_arguments(call, "content variables")
    entries = {"input": '""'}
    if "variables" in bound:
        entries |= _entries_of_dict(editor, bound["variables"])
    if "content" in bound:
        entries["input"] = editor.new_code(bound["content"])
    return editor.format_call(editor.import_from_sdk("KernelArguments"), **entries)


def _entries_of_dict(editor: Editor, variables: cst.BaseExpression) -> dict[str, str]:
    """Return the code of each value in a dict that ContextVariables is given, by its key.

    Raise CannotRewrite unless it is a dict display whose keys can be lower-case keywords. The old
    constructor did not fold the keys, so an entry with a capital letter was never found.
    """
    advice = "make KernelArguments of these variables, with an `input` and names in lower case"
    if not isinstance(variables, cst.Dict):
        raise CannotRewrite(advice)
    elements = variables.elements
    keys = [editor.values.constant(getattr(element, "key", None)) or "" for element in elements]
    if not all(py.is_keyword_argument(key) and key.islower() and key != "settings" for key in keys):
        raise CannotRewrite(advice)
    for key in keys:
        _reject_grouped_argument(key)
    return {
        key: editor.new_code(element.value) for key, element in zip(keys, elements, strict=True)
    }


def _reject_grouped_argument(key: str | None) -> None:
    """Raise CannotRewrite for an entry such as `path_params`, which held OpenAPI parameters."""
    if key in GROUPED_ARGUMENTS and key != "headers":
        raise CannotRewrite(f"an OpenAPI function drops `{key}`; pass each parameter by its name")


def _rewrite_context_use(
    editor: Editor, node: cst.Subscript | cst.Attribute | cst.Call
) -> str | cst.CSTNode | None:
    """Rewrite an item, an attribute or a method of a context into a use of KernelArguments.

    This rewrites the use of one entry, `.variables` and `.clone()`. Return None for `items`, `keys`
    and `values`, which need no change, and for a node that is no use of a context.

    Raise CannotRewrite for every other member, such as `fail` or `memory`, for a `set` or an
    `update` that is not a whole statement, and for an OpenAPI group such as `path_params`.
    """
    context = accessed_object(editor, node, "variables")
    if context is None:
        return None
    access, context_code = find_access(editor, context), editor.new_code(context)
    if access is None or access.node is not node:
        return _rewrite_context_member(editor, node, context, context_code)
    _reject_grouped_argument(access.key)
    key = _key_code(editor, access)
    if access.operation == "get":
        fallback = [editor.new_code(access.operand)] if access.operand else []
        return editor.format_call(f"{context_code}.get", key, *fallback)
    if type(node) is cst.Call:
        raise CannotRewrite("set the entry as `arguments[name] = value`, on a line of its own")
    return f"{context_code}[{key}]"


def _rewrite_context_member(
    editor: Editor, node: cst.CSTNode, context: cst.CSTNode, context_code: str
) -> str | None:
    """Rewrite a context's `.variables` or `.clone()`, and leave `items`, `keys` and `values`.

    Raise CannotRewrite for any other member that is not the use of one entry.
    """
    member = editor.values.method(node, "variables")
    if member == "variables" and type(node) is cst.Attribute:
        access = find_access(editor, context)
        return f'{context_code}["input"]' if access and access.node is node else context_code
    if member == "clone":
        return f"{editor.import_name('copy.copy')}({context_code})"
    if member in ("items", "keys", "values"):
        return None
    if member in ("log", "logger"):
        return f"{editor.import_name('logging')}.getLogger(__name__)"
    advice = {
        "fail": "`raise` an exception in its place",
        "memory": "give this code a SemanticTextMemory of its own",
    }
    default = "take a `kernel` parameter, and use `kernel.get_function` or `kernel.invoke`"
    raise CannotRewrite(f"a context's `{member}` is gone; {advice.get(member, default)}")


def _key_code(editor: Editor, access: EntryAccess) -> str:
    """Return code for the key of an accessed entry in lower case, calling `lower` if need be."""
    key_node = access.key_node
    if key_node is None:
        return '"input"'
    if access.key is None:
        code = editor.new_code(key_node)
        if re.fullmatch(r'"[a-z]*"', code):
            # The key was one of the SDK's constants, which another rule has written out.
            return code
        needs_no_parentheses = dotted_name_of(key_node) or type(key_node) is cst.Subscript
        return f"{code}.lower()" if needs_no_parentheses else f"({code}).lower()"
    if editor.values.constant(key_node) == access.key:
        return editor.code_of(key_node)
    if isinstance(key_node, cst.SimpleString) and "\\" not in key_node.value:
        return editor.code_of(key_node).lower()
    return py.literal(access.key)


def _rewrite_set_statement(editor: Editor, statement: cst.Expr) -> cst.CSTNode | None:
    """Rewrite a statement that calls a context's `set` or `update` into an assignment."""
    context = accessed_object(editor, statement.value, "variables")
    if context is None:
        return None
    access = find_access(editor, context)
    if access is None or access.node is not statement.value:
        return None
    if access.operation != "write" or access.operand is None:
        return None
    _reject_grouped_argument(access.key)
    key = _key_code(editor, access)
    target: Any = cst.parse_expression(f"{editor.new_code(context)}[{key}]")
    return cst.Assign([cst.AssignTarget(target)], editor.rewrite(access.operand))


def _rewrite_context_as_text(
    editor: Editor, node: cst.Name | cst.Attribute | cst.Subscript
) -> str | None:
    """Rewrite a context that is printed or formatted into its `input`, which was its text."""
    values = editor.values
    if values.of(node).kind != "variables" or values.is_binding(node):
        return None
    access = find_access(editor, node)
    if access is None or access.node is not node:
        return None
    return f'{editor.code_of(editor.rewrite_children(node))}["input"]'


RULES = [
    (cst.Call, _rewrite_constructor),
    (cst.Expr, _rewrite_set_statement),
    (cst.Name, _rewrite_context_as_text),
    (cst.Subscript, _rewrite_context_use),
    (cst.Attribute, _rewrite_context_use),
    (cst.Call, _rewrite_context_use),
    (cst.Attribute, _rewrite_context_as_text),
    (cst.Subscript, _rewrite_context_as_text),
]
