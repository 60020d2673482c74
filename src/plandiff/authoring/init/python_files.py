"""Reading plugin classes and `add_plugin` calls from Python source, which is never run."""

import ast
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from plandiff.authoring.init.sources import Registration, Source

_ADDING_CALLS = ("add_plugin", "import_plugin_from_object", "import_plugin", "import_skill")
_FOLDER_CALL = re.compile(r"import_\w+_directory")
# Each with the place of the plugin's name among its arguments. The file comes next.
_OPENAPI_CALLS = {
    "add_plugin_from_openapi": 0,
    "import_plugin_from_openapi": 0,
    "register_openapi_plugin": 1,
    "register_openapi_skill": 1,
}
_NAME_KEYWORDS = "plugin_name", "skill_name", "plugin_directory_name", "skill_directory_name"
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def plugin_classes(modules: dict[Path, ast.Module]) -> Iterator[Source]:
    classes = [
        (file, node)
        for file, module in modules.items()
        for node in module.body
        if isinstance(node, ast.ClassDef)
    ]
    by_name: dict[str, list[tuple[Path, ast.ClassDef]]] = {}
    for file, node in classes:
        by_name.setdefault(node.name, []).append((file, node))
    for file, node in classes:
        lineage = [(file, node)]
        for home, child in lineage:
            for base in child.bases:
                named = [c for c in by_name.get(_last_name(base), []) if c not in lineage]
                if len(nearest := [c for c in named if c[0] == home] or named) == 1:
                    lineage += nearest
        if names := [n for home, c in lineage for n in _function_names(c, modules[home])]:
            required = _required([c for _, c in lineage])
            yield Source(
                file, node.name, frozenset(names), required, is_early=_is_early(modules[file])
            )


def _is_early(module: ast.Module) -> bool:
    imports = (node.module or "" for node in module.body if isinstance(node, ast.ImportFrom))
    return any(re.match(r"semantic_kernel\.(skill|plugin)_definition", name) for name in imports)


def _function_names(node: ast.ClassDef, module: ast.Module) -> Iterator[str]:
    for method in node.body:
        if isinstance(method, _Function):
            for mark in method.decorator_list:
                if _origin(mark, module.body)[1] in ("kernel_function", "sk_function"):
                    given = _argument(mark, 1, "name") if isinstance(mark, ast.Call) else None
                    yield _text(given) or method.name


def _required(lineage: list[ast.ClassDef]) -> tuple[str, ...]:
    """What the constructor must be given. The worker supplies `kernel` by itself."""
    members = [member for node in lineage for member in node.body]
    marks = {_last_name(m) for node in lineage for m in (*node.bases, *node.decorator_list)}
    names: list[str] = []
    if constructors := [m for m in members if isinstance(m, _Function) and m.name == "__init__"]:
        given = constructors[0].args
        positional = [*given.posonlyargs, *given.args]
        names += [a.arg for a in positional[1 : len(positional) - len(given.defaults)]]
        names += [a.arg for a, d in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not d]
    elif marks & {"dataclass", "BaseModel", "KernelBaseModel"}:
        fields = [m for m in members if isinstance(m, ast.AnnAssign) and m.value is None]
        names += [name for m in fields if not (name := _last_name(m.target)).startswith("_")]
    return tuple(name for name in names if name != "kernel")


def registrations(file: Path, module: ast.Module) -> Iterator[Registration]:
    nodes = list(ast.walk(module))
    for call in nodes:
        if not isinstance(call, ast.Call):
            continue
        if (at := _OPENAPI_CALLS.get(_last_name(call))) is not None:
            path = _argument(call, at + 1, "openapi_document_path", "openapi_document") or call
            # The path may be put together, with the file's name last.
            texts = [_text(node) for node in ast.walk(path) if isinstance(node, ast.expr)]
            spec = next((Path(t).stem for t in texts if t.endswith((".yaml", ".yml", ".json"))), "")
            if spec and (name := _text(_argument(call, at, *_NAME_KEYWORDS))):
                yield Registration(name, spec, "", file, call.lineno)
            continue
        is_folder = bool(_FOLDER_CALL.fullmatch(_last_name(call)))
        name = _text(_argument(call, 1, *_NAME_KEYWORDS))
        if not (name and (is_folder or _last_name(call) in _ADDING_CALLS)):
            continue
        if is_folder or _argument(call, 2, "parent_directory"):
            yield Registration(name, name, "", file, call.lineno)
            continue
        for made in _constructions(
            _argument(call, 0, "plugin", "plugin_instance", "skill_instance"), nodes
        ):
            origin, source = _origin(made, nodes)
            passes = any(_last_name(a) != "kernel" for a in _values(made))
            yield Registration(name, source, origin, file, call.lineno, passes)


def _constructions(value: ast.expr | None, nodes: list[ast.AST]) -> list[ast.Call]:
    """The call itself, or the calls whose result is assigned to this variable."""
    if value is None or isinstance(value, ast.Call):
        return [value] if value else []
    variable = ast.unparse(value)
    return [
        node.value
        for node in nodes
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Call)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if ast.unparse(target) == variable
    ]


def _origin(value: ast.expr, nodes: Sequence[ast.AST]) -> tuple[str, str]:
    """The module that a name is imported from, if any, and what it is called there."""
    name = _last_name(value)
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return node.module or "", alias.name
    return "", name


def _values(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _argument(call: ast.Call, position: int, *names: str) -> ast.expr | None:
    if position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg in names), None)


def _text(value: ast.expr | None) -> str:
    return value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else ""


def _last_name(value: ast.expr) -> str:
    if isinstance(value, ast.Call):
        return _last_name(value.func)
    if isinstance(value, ast.Attribute):
        return value.attr
    return value.id if isinstance(value, ast.Name) else ""
