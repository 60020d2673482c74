"""Loading plugins

Objects, folders and OpenAPI files all go through `add_plugin` or its kin. The old kernel added to a
plugin of the same name where the modern one would replace it, so a second import becomes
`add_functions`.
"""

import re

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import find_argument

_IMPORT_OBJECT_METHOD = re.compile(r"import_(skill|plugin|plugin_from_object)")
_IMPORT_FOLDER_METHOD = re.compile(
    r"import_((semantic|native)_(skill|plugin)_from|plugin_from_prompt)_directory"
)
_LOOKUP_METHODS = ("get_function", "get_native_function", "get_semantic_function")
_RENAMED_METHODS = {
    "func": "get_function",
    "func_from_fully_qualified_function_name": "get_function_from_fully_qualified_function_name",
    "import_plugin_from_openapi": "add_plugin_from_openapi",
    "register_native_function": "add_function",
    "register_function_from_method": "add_function",
}
_RENAMED_KEYWORDS = {
    "skill_name": "plugin_name",
    "sk_function": "function",
    "kernel_function": "function",
    "method": "function",
}


def _rewrite_kernel_method(editor: Editor, call: cst.Call) -> cst.CSTNode | str | None:
    """Rewrite a kernel's call that imports a plugin, or that registers or looks up a function."""
    method = editor.values.method(call, "kernel")
    if method in _RENAMED_METHODS:
        return editor.rename_method(call, _RENAMED_METHODS[method], **_RENAMED_KEYWORDS)
    if _IMPORT_OBJECT_METHOD.fullmatch(method):
        return _rewrite_object_import(editor, call)
    if _IMPORT_FOLDER_METHOD.fullmatch(method):
        return _rewrite_folder_import(editor, call)
    return None


def _rewrite_folder_import(editor: Editor, call: cst.Call) -> str:
    """Return `add_plugin` for a folder, or `add_functions` if an object has the plugin's name."""
    signature = "parent_directory name|skill_directory_name|plugin_directory_name"
    bound = editor.bind_arguments(call, signature)
    name, parent = editor.new_code(bound["name"]), editor.new_code(bound["parent_directory"])
    for earlier in _earlier_imports_of_plugin(editor, call):
        if _IMPORT_OBJECT_METHOD.fullmatch(editor.values.method(earlier, "kernel")):
            return _add_functions_code(editor, call, name, f"from_directory({name}, {parent})")
    return editor.format_call(
        f"{editor.new_receiver_code(call)}.add_plugin", plugin_name=name, parent_directory=parent
    )


def _rewrite_object_import(editor: Editor, call: cst.Call) -> cst.CSTNode | str:
    """Return `add_plugin` for an object, or `add_functions` if the plugin exists already.

    An object with no name goes into the release's global plugin. Raise CannotRewrite if the
    release had no such plugin.
    """
    signature = "plugin|skill_instance|plugin_instance name|skill_name|plugin_name"
    bound = editor.bind_arguments(call, signature)
    if "name" in bound:
        name = editor.new_code(bound["name"])
    elif editor.api.global_plugin:
        name = py.literal(editor.api.global_plugin)
    else:
        raise CannotRewrite("give the plugin a name, and add it with `kernel.add_plugin`")
    if _earlier_imports_of_plugin(editor, call):
        plugin = editor.new_code(bound["plugin"])
        return _add_functions_code(editor, call, name, f"from_object({name}, {plugin})")
    if "name" not in bound:
        kernel = editor.new_receiver_code(call)
        return editor.format_call(f"{kernel}.add_plugin", editor.new_code(bound["plugin"]), name)
    return editor.rename_method(
        call, "add_plugin", skill_instance="plugin", plugin_instance="plugin", **_RENAMED_KEYWORDS
    )


def _add_functions_code(editor: Editor, call: cst.Call, plugin_name: str, factory_call: str) -> str:
    """Return code that adds the functions of `KernelPlugin.<factory_call>` to a plugin."""
    functions = f"list({editor.import_from_sdk('KernelPlugin')}.{factory_call})"
    kernel = editor.new_receiver_code(call)
    return editor.format_call(f"{kernel}.add_functions", plugin_name, functions)


def _earlier_imports_of_plugin(editor: Editor, call: cst.Call) -> list[cst.Call]:
    """Return the earlier calls that gave the same kernel a plugin of the same name as `call`."""

    def plugin_name_in(other: cst.Call) -> str:
        """Return the name's text if it is a literal, its code if it is not, or "" for no name."""
        keywords = "skill_name", "plugin_name", "skill_directory_name", "plugin_directory_name"
        name = find_argument(other, 1, *keywords)
        if name is None:
            return ""
        return editor.values.constant(name) or editor.code_of(name)

    def imports_a_plugin(other: cst.Call) -> object:
        method = editor.values.method(other, "kernel")
        return _IMPORT_OBJECT_METHOD.fullmatch(method) or _IMPORT_FOLDER_METHOD.fullmatch(method)

    imports = editor.earlier_calls(call, imports_a_plugin)
    return [other for other in imports if plugin_name_in(other) == plugin_name_in(call)]


def _rewrite_register_openapi(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `register_openapi_skill(kernel, ...)` into `kernel.add_plugin_from_openapi(...)`."""
    if not editor.values.of(call.func).leaf.startswith("register_openapi_"):
        return None
    bound = editor.bind_arguments(call, "kernel name|skill_name|plugin_name openapi_document")
    kernel, *args = (editor.new_code(bound[key]) for key in ("kernel", "name", "openapi_document"))
    return editor.format_call(f"{kernel}.add_plugin_from_openapi", *args)


def _rewrite_function_lookup(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite the lookups on a kernel's plugins, and the dict methods of a plugin.

    `kernel.skills.get_function(...)` becomes `kernel.get_function(...)`, and `plugin.keys()`
    becomes `plugin.functions.keys()`.
    """
    method = editor.values.method(call, "plugins", "plugin")
    receiver = getattr(call.func, "value", None)
    if method in _LOOKUP_METHODS and isinstance(receiver, cst.Attribute):
        bound = editor.bind_arguments(call, "plugin_name|skill_name function_name")
        names = [
            editor.new_code(bound[key]) if key in bound else "None"
            for key in ("plugin_name", "function_name")
        ]
        return editor.format_call(f"{editor.new_code(receiver.value)}.get_function", *names)
    is_dict_method = method in ("keys", "values", "items")
    if is_dict_method and receiver and editor.values.of(receiver).kind == "plugin":
        return f"{editor.new_code(receiver)}.functions.{method}()"
    return None


RULES = [
    (cst.Call, _rewrite_kernel_method),
    (cst.Call, _rewrite_register_openapi),
    (cst.Call, _rewrite_function_lookup),
]
