"""This module finds plugin classes and `add_plugin` calls in Python source, without running it."""

import ast
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from plandiff.authoring.init.sources import Registration, Source

_ADDING_CALLS = ("add_plugin", "import_plugin_from_object", "import_plugin", "import_skill")
_FOLDER_CALL = re.compile(r"import_\w+_directory")
# This maps each call to the position of the plugin's name among its arguments. The OpenAPI file is
# the next argument.
_OPENAPI_CALLS = {
    "add_plugin_from_openapi": 0,
    "import_plugin_from_openapi": 0,
    "register_openapi_plugin": 1,
    "register_openapi_skill": 1,
}
_NAME_KEYWORDS = "plugin_name", "skill_name", "plugin_directory_name", "skill_directory_name"
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_ClassInFile = tuple[Path, ast.ClassDef]


def find_plugin_classes(modules: dict[Path, ast.Module]) -> Iterator[Source]:
    """Yield a source for each top-level class that defines or inherits a kernel function."""
    classes = [
        (file, node)
        for file, module in modules.items()
        for node in module.body
        if isinstance(node, ast.ClassDef)
    ]
    classes_by_name: dict[str, list[_ClassInFile]] = {}
    for file, node in classes:
        classes_by_name.setdefault(node.name, []).append((file, node))
    for file, node in classes:
        lineage = _with_base_classes((file, node), classes_by_name)
        functions: list[str] = []
        for class_file, class_node in lineage:
            functions += _kernel_function_names(class_node, modules[class_file])
        if functions:
            required = _required_parameters([class_node for _, class_node in lineage])
            is_early = _is_for_early_release(modules[file])
            yield Source(file, node.name, frozenset(functions), required, is_early=is_early)


def _with_base_classes(
    start: _ClassInFile, classes_by_name: dict[str, list[_ClassInFile]]
) -> list[_ClassInFile]:
    """Return a class followed by those of its ancestors that the project defines, nearest first.

    A base is found by its name, preferring a class in the same file. It is skipped if ambiguous.
    """
    lineage = [start]
    # The list grows during the loop, so that the bases of each base are found too.
    for file, child in lineage:
        for base in child.bases:
            same_name = [c for c in classes_by_name.get(_last_name(base), []) if c not in lineage]
            in_same_file = [(path, node) for path, node in same_name if path == file]
            matches = in_same_file or same_name
            if len(matches) == 1:
                lineage.append(matches[0])
    return lineage


def _is_for_early_release(module: ast.Module) -> bool:
    """Check whether a module imports `skill_definition` or `plugin_definition` of an early SDK."""
    imports = (node.module or "" for node in module.body if isinstance(node, ast.ImportFrom))
    return any(re.match(r"semantic_kernel\.(skill|plugin)_definition", name) for name in imports)


def _kernel_function_names(node: ast.ClassDef, module: ast.Module) -> Iterator[str]:
    """Yield the name that the SDK gives each `@kernel_function` or `@sk_function` of a class."""
    for method in node.body:
        if not isinstance(method, _Function):
            continue
        for decorator in method.decorator_list:
            _, decorator_name = _import_origin(decorator, module.body)
            if decorator_name in ("kernel_function", "sk_function"):
                name = _argument(decorator, 1, "name") if isinstance(decorator, ast.Call) else None
                yield _string_literal(name) or method.name


def _required_parameters(lineage: list[ast.ClassDef]) -> tuple[str, ...]:
    """Return the names of the arguments that a class's constructor must be given.

    `lineage` is the class and its bases. The names come from the nearest `__init__`, or else from
    the fields of a dataclass or a pydantic model. `kernel` is left out, as the worker supplies it.
    """
    members = [member for node in lineage for member in node.body]
    bases_and_decorators = {
        _last_name(value) for node in lineage for value in (*node.bases, *node.decorator_list)
    }
    names: list[str] = []
    if constructors := [m for m in members if isinstance(m, _Function) and m.name == "__init__"]:
        parameters = constructors[0].args
        positional = [*parameters.posonlyargs, *parameters.args]
        # The first parameter is `self`, and the defaults belong to the last ones.
        without_default = positional[1 : len(positional) - len(parameters.defaults)]
        names += [parameter.arg for parameter in without_default]
        keyword_only = zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True)
        names += [parameter.arg for parameter, default in keyword_only if default is None]
    elif bases_and_decorators & {"dataclass", "BaseModel", "KernelBaseModel"}:
        fields = [m for m in members if isinstance(m, ast.AnnAssign) and m.value is None]
        field_names = [_last_name(field.target) for field in fields]
        names += [name for name in field_names if not name.startswith("_")]
    return tuple(name for name in names if name != "kernel")


def find_registrations(file: Path, module: ast.Module) -> Iterator[Registration]:
    """Yield each call in a module that adds a plugin under a name that is a string literal."""
    nodes = list(ast.walk(module))
    for call in nodes:
        if not isinstance(call, ast.Call):
            continue
        called = _last_name(call)
        if called in _OPENAPI_CALLS:
            name_position = _OPENAPI_CALLS[called]
            name = _string_literal(_argument(call, name_position, *_NAME_KEYWORDS))
            file_stem = _openapi_file_stem(call, name_position + 1)
            if name and file_stem:
                yield Registration(name, file_stem, "", file, call.lineno)
            continue
        is_folder = bool(_FOLDER_CALL.fullmatch(called))
        name = _string_literal(_argument(call, 1, *_NAME_KEYWORDS))
        if not (name and (is_folder or called in _ADDING_CALLS)):
            continue
        if is_folder or _argument(call, 2, "parent_directory"):
            yield Registration(name, name, "", file, call.lineno)
            continue
        instance = _argument(call, 0, "plugin", "plugin_instance", "skill_instance")
        for construction in _constructor_calls(instance, nodes):
            module_name, class_name = _import_origin(construction, nodes)
            arguments = _argument_values(construction)
            passes_arguments = any(_last_name(argument) != "kernel" for argument in arguments)
            yield Registration(name, class_name, module_name, file, call.lineno, passes_arguments)


def _openapi_file_stem(call: ast.Call, position: int) -> str:
    """Return the name, without its suffix, of the OpenAPI file that a call names, or ""."""
    path = _argument(call, position, "openapi_document_path", "openapi_document") or call
    # The path may be put together from parts, of which one ends in the file's name.
    for node in ast.walk(path):
        if isinstance(node, ast.expr):
            text = _string_literal(node)
            if text.endswith((".yaml", ".yml", ".json")):
                return Path(text).stem
    return ""


def _constructor_calls(value: ast.expr | None, nodes: list[ast.AST]) -> list[ast.Call]:
    """Return the calls that may have made a value: the value itself, or those assigned to it."""
    if value is None:
        return []
    if isinstance(value, ast.Call):
        return [value]
    variable = ast.unparse(value)
    calls = []
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Call):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            calls += [node.value for target in targets if ast.unparse(target) == variable]
    return calls


def _import_origin(value: ast.expr, nodes: Sequence[ast.AST]) -> tuple[str, str]:
    """Return the module that a name is imported from, and what the name is in that module.

    If no `from ... import` among `nodes` brings the name in, return "" and the name as it is.
    """
    name = _last_name(value)
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return node.module or "", alias.name
    return "", name


def _argument_values(call: ast.Call) -> list[ast.expr]:
    """Return the values of a call's positional and keyword arguments."""
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _argument(call: ast.Call, position: int, *names: str) -> ast.expr | None:
    """Return a call's argument at this position or under one of these keywords, or None."""
    if position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg in names), None)


def _string_literal(value: ast.expr | None) -> str:
    """Return the text of a string literal, or "" for anything else."""
    return value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else ""


def _last_name(value: ast.expr) -> str:
    """Return the last name in an expression, as "c" for `a.b.c` or `a.b.c()`, or else ""."""
    if isinstance(value, ast.Call):
        return _last_name(value.func)
    if isinstance(value, ast.Attribute):
        return value.attr
    return value.id if isinstance(value, ast.Name) else ""
