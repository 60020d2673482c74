"""Arguments that have moved

Where the two releases' sources show that a parameter has another position now, its argument is
passed by name. A kernel's method that is handed to `asyncio.to_thread` or `partial` with its
arguments is ported like a call.
"""

import libcst as cst

from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import keywords_of, with_keywords_for

_DEFERRING_FUNCTIONS = ("asyncio.to_thread", "functools.partial")
# These methods take the same positional arguments as their successors.
_SUCCESSORS = {
    **dict.fromkeys(("import_skill", "import_plugin", "import_plugin_from_object"), "add_plugin"),
    "func": "get_function",
}
# These parameters are required now. The values keep the one kind of index that there used to be.
_NEW_PARAMETERS = {
    ("AzureCosmosDBMemoryStore", "create"): {
        "kind": "CosmosDBVectorSearchType.VECTOR_IVF",
        "m": "16",
        "ef_construction": "64",
        "ef_search": "40",
    }
}


def _name_moved_arguments(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Pass by name the arguments of a class or a function of the SDK, from the first to move."""
    callee = editor.values.of(call.func)
    if not callee.leaf or any(arg.star == "*" for arg in call.args):
        return None
    owner, name = ["", *callee.name.split(".")][-2:]
    old = editor.app.old_signatures.signature(owner, name)
    modern = editor.app.modern_signatures.signature(owner, name)
    if old is None or modern is None:
        return None
    passed = [*old.positional][: keywords_of(call).count(None)]
    modern_order = [*modern.positional]
    moved = [i for i, each in enumerate(passed) if modern_order[i : i + 1] != [each]]
    new = editor.rewrite(call)
    if moved and all(map(modern.has_parameter, passed[moved[0] :])):
        new = with_keywords_for(new, passed, start=moved[0])
    for parameter, code in _NEW_PARAMETERS.get((owner, name), {}).items():
        if not old.has_parameter(parameter) and parameter not in keywords_of(call):
            class_name, dot, member = code.partition(".")
            value = f"{editor.import_from_sdk(class_name)}.{member}" if dot else code
            new = editor.with_keyword(new, parameter, value)
    return new


def _rewrite_deferred_call(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Rewrite `to_thread(kernel.method, *arguments)` as if the method were called right there."""
    values = editor.values
    if not call.args or values.of(call.func).name not in _DEFERRING_FUNCTIONS:
        return None
    first, *rest = call.args
    if isinstance(first.value, cst.Call) or not values.method(first.value, "kernel") or not rest:
        return None
    direct = cst.Call(first.value, rest)
    values.adopt(direct, like=call)
    new = editor.rewrite(direct)
    if new is direct:
        return call
    if not isinstance(new, cst.Call):
        raise CannotRewrite("this method is gone; call it in a function of your own, and pass that")
    return call.with_changes(args=[first.with_changes(value=new.func), *new.args])


def _rewrite_method_reference(editor: Editor, node: cst.Attribute) -> cst.CSTNode | None:
    """Rename a kernel's method that is kept in a variable, if nothing passes it a keyword."""
    values = editor.values
    successor = _SUCCESSORS.get(values.method(node, "kernel"))
    if successor is None or values.target_of(node) is None:
        return None
    calls = [values.enclosing(use, cst.Call) for use in values.uses_of_value(node)]
    if not all(call and not any(keywords_of(call)) for call in calls):
        return None
    return editor.rewrite_children(node).with_changes(attr=cst.Name(successor))


RULES = [
    (cst.Call, _rewrite_deferred_call),
    (cst.Call, _name_moved_arguments),
    (cst.Attribute, _rewrite_method_reference),
]
