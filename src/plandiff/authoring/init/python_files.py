"""Reading plugin classes and `add_plugin` calls from Python source, which is never run."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from plandiff.authoring.init.sources import Registration, Source

_ADDING_CALLS = ("add_plugin", "import_plugin_from_object")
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
            yield Source(file, node.name, frozenset(names), _required([c for _, c in lineage]))


def _function_names(node: ast.ClassDef, module: ast.Module) -> Iterator[str]:
    for method in node.body:
        if isinstance(method, _Function):
            for mark in method.decorator_list:
                if _origin(mark, module.body)[1] == "kernel_function":
                    given = _argument(mark, "name", 1) if isinstance(mark, ast.Call) else None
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
        if isinstance(call, ast.Call) and _last_name(call) == "add_plugin_from_openapi":
            # The path may be put together, with the file's name last.
            texts = [
                _text(n)
                for n in ast.walk(_argument(call, "openapi_document_path", 1) or call)
                if isinstance(n, ast.expr)
            ]
            spec = next(
                (Path(text).stem for text in texts if text.endswith((".yaml", ".yml", ".json"))), ""
            )
            if spec and (name := _text(_argument(call, "plugin_name", 0))):
                yield Registration(name, spec, "", file, call.lineno)
        if not (isinstance(call, ast.Call) and _last_name(call) in _ADDING_CALLS):
            continue
        if not (name := _text(_argument(call, "plugin_name", 1))):
            continue
        if _argument(call, "parent_directory", 2):
            yield Registration(name, name, "", file, call.lineno)
            continue
        for made in _constructions(_argument(call, "plugin", 0), nodes):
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


def _argument(call: ast.Call, name: str, position: int) -> ast.expr | None:
    if position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def _text(value: ast.expr | None) -> str:
    return value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else ""


def _last_name(value: ast.expr) -> str:
    if isinstance(value, ast.Call):
        return _last_name(value.func)
    if isinstance(value, ast.Attribute):
        return value.attr
    return value.id if isinstance(value, ast.Name) else ""
