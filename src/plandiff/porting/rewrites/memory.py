"""Memory

A modern kernel has none, so it becomes a `SemanticTextMemory` of the app's own, on the same store.
The memory plugin is given that, and the methods lose their `_async`.
"""

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.editor import ByHand, Editor
from plandiff.porting.trees import dotted

_REGISTERS = ("register_memory_store", "use_memory", "register_memory")
_PLUGINS = ("TextMemorySkill", "TextMemoryPlugin")
_METHODS = ("save_information", "save_reference", "get", "search", "get_collections")
_CONSTANTS = {f"{key.upper()}_PARAM": key for key in ("collection", "relevance", "key", "limit")}


def _register(code: Editor, statement: cst.Expr) -> cst.CSTNode | None:
    call = statement.value
    method = code.values.method(call, "kernel")
    if not isinstance(call, cst.Call) or method not in _REGISTERS:
        return None
    given = code.bind(call, "storage|memory_store|memory embeddings_generator")
    made = code.text(given["storage"])
    if method != "register_memory":
        usual = f"{code.receiver(call)}.get_service(type={code.sdk('EmbeddingGeneratorBase')})"
        embedder = given.get("embeddings_generator")
        made = code.call(
            code.sdk("SemanticTextMemory"), made, code.text(embedder) if embedder else usual
        )
    return code.assignment(_variable(code, call), made, call)


def _variable(code: Editor, call: cst.Call) -> str:
    """It stands beside the kernel: in the same object, if that is in one."""
    owner = dotted(call.func).rpartition(".")[0].rpartition(".")[0]
    is_free = not any(code.values.is_binding(a) for a in code.values.attributes.get("memory", ()))
    if owner:
        return f"{owner}.{'memory' if is_free else 'semantic_memory'}"
    return code.fresh("memory", "the kernel's")


def _memory_at(code: Editor, at: cst.CSTNode) -> str:
    values = code.values
    calls = [c for c in values.calls_in[code.source] if values.method(c, "kernel") in _REGISTERS]
    for call in calls:
        name = _variable(code, call)
        place = (
            values.enclosing(call, cst.ClassDef)
            if name.startswith("self.")
            else values.scope_of(call)
        )
        is_in_reach = not isinstance(place, cst.CSTNode) or values.is_inside(at, place)
        is_set = (
            values.scope_of(call) is not values.scope_of(at)
            or values.order[call] < values.order[at]
        )
        if is_in_reach and is_set:
            return name
    raise ByHand("a modern kernel has no memory; pass a SemanticTextMemory here")


def _read(code: Editor, node: cst.Attribute) -> cst.CSTNode | str | None:
    values, name = code.values, node.attr.value
    if values.method(node, "kernel") == "memory":
        return _memory_at(code, node)
    is_async = name.endswith("_async") and name.removesuffix("_async") in _METHODS
    if is_async and values.method(node, "memory"):
        return node.with_changes(
            value=code.new(node.value), attr=cst.Name(name.removesuffix("_async"))
        )
    if values.of(node.value).leaf in _PLUGINS and name in _CONSTANTS:
        return py.literal(_CONSTANTS[name])
    return None


def _plugin(code: Editor, call: cst.Call) -> str | None:
    if code.values.of(call.func).leaf not in _PLUGINS or call.args:
        return None
    return code.call(code.sdk("TextMemoryPlugin"), _memory_at(code, call))


RULES = [(cst.Expr, _register), (cst.Attribute, _read), (cst.Call, _plugin)]
