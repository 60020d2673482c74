"""Memory

A modern kernel has none, so it becomes a `SemanticTextMemory` of the app's own, on the same store.
The memory plugin is given that, and the methods lose their `_async`.
"""

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import dotted_name_of

_REGISTER_METHODS = ("register_memory_store", "use_memory", "register_memory")
_PLUGIN_CLASSES = ("TextMemorySkill", "TextMemoryPlugin")
_MEMORY_METHODS = ("save_information", "save_reference", "get", "search", "get_collections")
_PLUGIN_CONSTANTS = {
    f"{key.upper()}_PARAM": key for key in ("collection", "relevance", "key", "limit")
}


def _rewrite_registration(editor: Editor, statement: cst.Expr) -> cst.CSTNode | None:
    """Rewrite a statement that gives a kernel its memory into an assignment to a new variable."""
    call = statement.value
    method = editor.values.method(call, "kernel")
    if not isinstance(call, cst.Call) or method not in _REGISTER_METHODS:
        return None
    bound = editor.bind_arguments(call, "storage|memory_store|memory embeddings_generator")
    memory = editor.new_code(bound["storage"])
    # `register_memory` took a whole memory, whereas the other methods took only its store.
    if method != "register_memory":
        kernel = editor.new_receiver_code(call)
        base_class = editor.import_from_sdk("EmbeddingGeneratorBase")
        memory_class = editor.import_from_sdk("SemanticTextMemory")
        if "embeddings_generator" in bound:
            embedder = editor.new_code(bound["embeddings_generator"])
        else:
            embedder = f"{kernel}.get_service(type={base_class})"
        memory = editor.format_call(memory_class, memory, embedder)
    return editor.make_assignment(_memory_variable(editor, call), memory, call)


def _memory_variable(editor: Editor, registration: cst.Call) -> str:
    """Return the variable that is to hold a registered memory.

    If the kernel is an attribute, such as `self.kernel`, the memory is one of the same object.
    """
    values = editor.values
    kernel = dotted_name_of(registration.func).rpartition(".")[0]
    owner = kernel.rpartition(".")[0]
    if not owner:
        return editor.unique_name("memory", "the kernel's")
    is_name_taken = any(map(values.is_binding, values.attributes.get("memory", ())))
    return f"{owner}.semantic_memory" if is_name_taken else f"{owner}.memory"


def _find_memory_variable(editor: Editor, at: cst.CSTNode) -> str:
    """Return the variable that holds the memory at the node `at`, or raise CannotRewrite."""
    values = editor.values
    for call in values.calls_in[editor.source]:
        if values.method(call, "kernel") not in _REGISTER_METHODS:
            continue
        variable = _memory_variable(editor, call)
        is_attribute = variable.startswith("self.")
        scope = values.enclosing(call, cst.ClassDef) if is_attribute else values.scope_of(call)
        is_in_reach = not isinstance(scope, cst.CSTNode) or values.is_inside(at, scope)
        is_in_same_scope = values.scope_of(call) is values.scope_of(at)
        is_assigned = not is_in_same_scope or values.order[call] < values.order[at]
        if is_in_reach and is_assigned:
            return variable
    raise CannotRewrite("a modern kernel has no memory; pass a SemanticTextMemory here")


def _rewrite_attribute(editor: Editor, node: cst.Attribute) -> cst.CSTNode | str | None:
    """Rewrite `kernel.memory`, a memory's `_async` method, or a constant of the memory plugin."""
    values, name = editor.values, node.attr.value
    if values.method(node, "kernel") == "memory":
        return _find_memory_variable(editor, node)
    modern_name = name.removesuffix("_async")
    if name != modern_name and modern_name in _MEMORY_METHODS and values.method(node, "memory"):
        return node.with_changes(value=editor.rewrite(node.value), attr=cst.Name(modern_name))
    if values.of(node.value).leaf in _PLUGIN_CLASSES and name in _PLUGIN_CONSTANTS:
        return py.literal(_PLUGIN_CONSTANTS[name])
    return None


def _rewrite_plugin_constructor(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `TextMemorySkill()` into `TextMemoryPlugin(memory)`."""
    if editor.values.of(call.func).leaf not in _PLUGIN_CLASSES or call.args:
        return None
    plugin_class = editor.import_from_sdk("TextMemoryPlugin")
    return editor.format_call(plugin_class, _find_memory_variable(editor, call))


RULES = [
    (cst.Expr, _rewrite_registration),
    (cst.Attribute, _rewrite_attribute),
    (cst.Call, _rewrite_plugin_constructor),
]
