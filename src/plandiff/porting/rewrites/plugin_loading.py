"""Loading plugins

Objects, folders and OpenAPI files all go through `add_plugin` or its kin. The old kernel added to a
plugin of the same name where the modern one would replace it, so a second import becomes
`add_functions`.
"""

import re

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.editor import ByHand, Editor
from plandiff.porting.trees import argument

_OBJECT = re.compile(r"import_(skill|plugin|plugin_from_object)")
_FOLDER = re.compile(r"import_((semantic|native)_(skill|plugin)_from|plugin_from_prompt)_directory")
_LOOKUPS = ("get_function", "get_native_function", "get_semantic_function")
_RENAMED = {
    "func": "get_function",
    "func_from_fully_qualified_function_name": "get_function_from_fully_qualified_function_name",
    "import_plugin_from_openapi": "add_plugin_from_openapi",
    "register_native_function": "add_function",
    "register_function_from_method": "add_function",
}
_KEYWORDS = {"skill_name": "plugin_name"} | dict.fromkeys(
    ("sk_function", "kernel_function", "method"), "function"
)


def _load(code: Editor, call: cst.Call) -> cst.CSTNode | str | None:
    method = code.values.method(call, "kernel")
    if method in _RENAMED:
        return code.renamed(call, _RENAMED[method], **_KEYWORDS)
    if _OBJECT.fullmatch(method):
        return _object(code, call)
    if _FOLDER.fullmatch(method):
        given = code.bind(call, "parent_directory name|skill_directory_name|plugin_directory_name")
        name, parent = code.text(given["name"]), code.text(given["parent_directory"])
        if any(_OBJECT.fullmatch(code.values.method(c, "kernel")) for c in _namesakes(code, call)):
            return _added_to(code, call, name, f"from_directory({name}, {parent})")
        return code.call(
            f"{code.receiver(call)}.add_plugin", plugin_name=name, parent_directory=parent
        )
    return None


def _object(code: Editor, call: cst.Call) -> cst.CSTNode | str:
    given = code.bind(call, "plugin|skill_instance|plugin_instance name|skill_name|plugin_name")
    if "name" not in given and not code.api.global_plugin:
        raise ByHand("give the plugin a name, and add it with `kernel.add_plugin`")
    name = code.text(given["name"]) if "name" in given else py.literal(code.api.global_plugin or "")
    if _namesakes(code, call):
        return _added_to(code, call, name, f"from_object({name}, {code.text(given['plugin'])})")
    if "name" not in given:
        return code.call(f"{code.receiver(call)}.add_plugin", code.text(given["plugin"]), name)
    instance = dict.fromkeys(("skill_instance", "plugin_instance"), "plugin")
    return code.renamed(call, "add_plugin", **instance, **_KEYWORDS)


def _added_to(code: Editor, call: cst.Call, name: str, maker: str) -> str:
    functions = f"list({code.sdk('KernelPlugin')}.{maker})"
    return code.call(f"{code.receiver(call)}.add_functions", name, functions)


def _namesakes(code: Editor, call: cst.Call) -> list[cst.Call]:
    def name_in(other: cst.Call) -> str:
        keywords = "skill_name", "plugin_name", "skill_directory_name", "plugin_directory_name"
        given = argument(other, 1, *keywords)
        return "" if given is None else code.values.literal(given) or code.as_written(given)

    def loads(other: cst.Call) -> object:
        method = code.values.method(other, "kernel")
        return _OBJECT.fullmatch(method) or _FOLDER.fullmatch(method)

    return [other for other in code.earlier_calls(call, loads) if name_in(other) == name_in(call)]


def _openapi(code: Editor, call: cst.Call) -> str | None:
    if not code.values.of(call.func).leaf.startswith("register_openapi_"):
        return None
    given = code.bind(call, "kernel name|skill_name|plugin_name openapi_document")
    kernel, *rest = (code.text(given[key]) for key in ("kernel", "name", "openapi_document"))
    return code.call(f"{kernel}.add_plugin_from_openapi", *rest)


def _lookup(code: Editor, call: cst.Call) -> str | None:
    method, owner = code.values.method(call, "plugins", "plugin"), getattr(call.func, "value", None)
    if method in _LOOKUPS and isinstance(owner, cst.Attribute):
        given = code.bind(call, "plugin_name|skill_name function_name")
        names = [
            code.text(given[key]) if key in given else "None"
            for key in ("plugin_name", "function_name")
        ]
        return code.call(f"{code.text(owner.value)}.get_function", *names)
    if method in ("keys", "values", "items") and owner and code.values.of(owner).kind == "plugin":
        return f"{code.text(owner)}.functions.{method}()"
    return None


RULES = [(cst.Call, _load), (cst.Call, _openapi), (cst.Call, _lookup)]
