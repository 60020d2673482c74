"""Contexts and their variables

Both become `KernelArguments`. A context folded its names to lower case and always had an `input`,
so the keys are written that way.
"""

import re
from typing import Any, NamedTuple

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting import kinds
from plandiff.porting.editor import ByHand, Editor
from plandiff.porting.trees import argument, dotted, key_of
from plandiff.worker.wire import GROUPED_ARGUMENTS

_AS_TEXT = ("str", "print")


class Access(NamedTuple):
    """One use of an entry."""

    node: cst.CSTNode
    # read, get or write.
    kind: str
    # In lower case. None if it is no constant.
    key: str | None
    # The fallback of a `get`, or the value that a method writes.
    other: cst.BaseExpression | None = None
    written_key: cst.BaseExpression | None = None


def access(code: Editor, holder: cst.CSTNode) -> Access | None:
    """What is done with this context, if that is a plain use of one entry."""
    values, outer = code.values, code.values.parent[holder]

    def keyed(
        node: cst.CSTNode,
        kind: str,
        key: cst.BaseExpression | None,
        other: cst.BaseExpression | None = None,
    ) -> Access:
        literal = values.literal(key)
        return Access(node, kind, literal and literal.lower(), other, key)

    if type(outer) is cst.Subscript and outer.value is holder:
        is_changed = values.is_binding(outer) or type(values.parent[outer]) is cst.Del
        return keyed(outer, "write" if is_changed else "read", key_of(outer))
    is_shown = (
        type(outer) is cst.Arg and dotted(getattr(values.parent[outer], "func", None)) in _AS_TEXT
    )
    if is_shown or type(outer) is cst.FormattedStringExpression:
        return Access(holder, "read", "input")
    if type(outer) is not cst.Attribute:
        return None
    call, name = values.parent[outer], outer.attr.value
    if name == "variables":
        return access(code, outer)
    if name in ("input", "result"):
        return Access(outer, "read", "input")
    if type(call) is cst.Call and name in ("get", "set"):
        kind = "get" if name == "get" else "write"
        return keyed(call, kind, argument(call, 0, "name"), argument(call, 1, "value"))
    if type(call) is cst.Call and name == "update":
        return Access(call, "write", "input", argument(call, 0, "content"))
    return None


def holder_of(code: Editor, node: cst.CSTNode, kind: str) -> cst.CSTNode | None:
    """The context or the result that this reaches into, without any `.variables`."""
    inner: Any = node.func if type(node) is cst.Call else node
    inner = inner.value if type(inner) in (cst.Attribute, cst.Subscript) else None
    if code.values.of(inner).kind != kind:
        return None
    while type(inner) is cst.Attribute and inner.attr.value == "variables":
        if code.values.of(inner.value).kind != kind:
            break
        inner = inner.value
    return inner  # type: ignore[no-any-return]


def _make(code: Editor, call: cst.Call) -> str | None:
    leaf, kind = code.values.of(call.func).leaf, "KernelArguments"
    if leaf in kinds.CONTEXTS or code.values.method(call, "kernel") == "create_new_context":
        held = argument(call, 0, "variables")
        return code.text(held) if held else code.call(code.sdk(kind), input='""')
    if leaf != "ContextVariables":
        return None
    given = code.bind(call, "content variables")
    entries = {"input": '""'}
    if "variables" in given:
        entries |= _entries(code, given["variables"])
    if "content" in given:
        entries["input"] = code.text(given["content"])
    return code.call(code.sdk(kind), **entries)


def _entries(code: Editor, given: cst.BaseExpression) -> dict[str, str]:
    """The constructor did not fold their names, so one with a capital was never found."""
    elements = given.elements if isinstance(given, cst.Dict) else [None]
    names = [code.values.literal(getattr(element, "key", None)) or "" for element in elements]
    if not all(py.is_keyword_argument(n) and n.islower() and n != "settings" for n in names):
        raise ByHand("make KernelArguments of these, with an `input` and names in lower case")
    _check_groups(names)
    return {name: code.text(e.value) for name, e in zip(names, elements, strict=True) if e}


def _check_groups(names: list[str]) -> None:
    if grouped := [name for name in names if name in GROUPED_ARGUMENTS and name != "headers"]:
        raise ByHand(f"an OpenAPI function drops `{grouped[0]}`; pass each parameter by its name")


def _use(code: Editor, node: cst.Subscript | cst.Attribute | cst.Call) -> str | cst.CSTNode | None:
    if (holder := holder_of(code, node, "variables")) is None:
        return None
    found, text = access(code, holder), code.text(holder)
    if found is None or found.node is not node:
        return _other_use(code, node, holder, text)
    _check_groups([found.key or ""])
    key = '"input"' if found.written_key is None else _folded(code, found)
    if found.kind == "get":
        return code.call(f"{text}.get", key, *map(code.text, filter(None, [found.other])))
    if type(node) is cst.Call:
        raise ByHand("set the entry as `arguments[name] = value`, on a line of its own")
    return f"{text}[{key}]"


def _other_use(code: Editor, node: cst.CSTNode, holder: cst.CSTNode, text: str) -> str | None:
    name = code.values.method(node, "variables")
    if name == "variables" and type(node) is cst.Attribute:
        found = access(code, holder)
        return f'{text}["input"]' if found and found.node is node else text
    if name == "clone":
        return f"{code.name('copy.copy')}({text})"
    if name in ("items", "keys", "values"):
        return None
    advice = {
        "fail": "raise an exception instead",
        "memory": "use a SemanticTextMemory of your own",
        "error_occurred": "a modern call raises instead, so catch that",
    }
    raise ByHand(f"a context's `{name}` is gone; {advice.get(name, 'ask the kernel instead')}")


def _folded(code: Editor, found: Access) -> str:
    assert found.written_key is not None
    if found.key is None:
        key = code.text(found.written_key)
        if re.fullmatch(r'"[a-z]*"', key):
            # One of the SDK's constants, which has been written out.
            return key
        is_plain = dotted(found.written_key) or type(found.written_key) is cst.Subscript
        return f"{key}.lower()" if is_plain else f"({key}).lower()"
    if code.values.literal(found.written_key) == found.key:
        return code.as_written(found.written_key)
    is_plain = (
        isinstance(found.written_key, cst.SimpleString) and "\\" not in found.written_key.value
    )
    return code.as_written(found.written_key).lower() if is_plain else py.literal(found.key)


def _write(code: Editor, statement: cst.Expr) -> cst.CSTNode | None:
    holder = holder_of(code, statement.value, "variables")
    found = holder and access(code, holder)
    if not (
        holder and found and found.node is statement.value and found.kind == "write" and found.other
    ):
        return None
    _check_groups([found.key or ""])
    key = '"input"' if found.written_key is None else _folded(code, found)
    target = cst.parse_expression(f"{code.text(holder)}[{key}]")
    return cst.Assign([cst.AssignTarget(target)], code.new(found.other))  # type: ignore[arg-type]


def _shown(code: Editor, node: cst.Name) -> str | None:
    values = code.values
    if values.of(node).kind != "variables" or values.is_binding(node):
        return None
    found = access(code, node)
    return f'{node.value}["input"]' if found and found.node is node else None


RULES = [
    (cst.Call, _make),
    (cst.Expr, _write),
    (cst.Name, _shown),
    *((kind, _use) for kind in (cst.Subscript, cst.Attribute, cst.Call)),
]
