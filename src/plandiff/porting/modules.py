"""Add generated modules to an app, and work out how each file is to import them."""

import re
from pathlib import Path

import libcst as cst

from plandiff.porting.editor import Editor
from plandiff.porting.layout import format_module
from plandiff.porting.trees import dotted_name_of


def add_module(editor: Editor, name: str, source: str) -> tuple[Path, str]:
    """Add a module beside the edited file, and return its path and the name to import it by.

    The app gets no second copy of a module that the edited file can import from elsewhere. No
    file of the user's is overwritten.
    """
    app, folder = editor.app, editor.source.path.parent
    source = format_module(source, folder / f"{name}.py")
    existing = {other.path: other.texts[0] for other in app.values.imports if other.texts}
    for file, text in (existing | app.new_modules).items():
        if text == source and (dotted_name := importable_name(editor, file)):
            return file, dotted_name
    for number in range(1, 10**6):
        file = folder / (f"{name}.py" if number == 1 else f"{name}_{number}.py")
        if not (file.exists() or file in app.new_modules or file.with_suffix("").exists()):
            app.new_modules[file] = source
            return file, _sibling_prefix(editor) + file.stem
    raise AssertionError


def import_helper(editor: Editor, module_name: str, source: str, function: str) -> str:
    """Add a module to the app, import one of its functions, and return the name to call it by."""
    _, module = add_module(editor, module_name, source)
    return editor.import_name(f"{module}.{function}")


def importable_name(editor: Editor, module: Path) -> str | None:
    """Return the name by which the edited file can import a module, or None if it may not reach."""
    path = editor.source.path
    if module.parent == path.parent:
        return _sibling_prefix(editor) + module.stem
    # Importing from another package runs its __init__.py, which may import the edited file in turn.
    packages = (folder for folder in module.parents if not path.is_relative_to(folder))
    for init in (package / "__init__.py" for package in packages):
        if init.is_file() and re.search(rb"\bimport\b", init.read_bytes()):
            return None
    for root in _import_roots(editor):
        if module.is_relative_to(root):
            parts = module.with_suffix("").relative_to(root).parts
            if all(part.isidentifier() for part in parts):
                return ".".join(parts)
    return None


def _import_roots(editor: Editor) -> list[Path]:
    """Return the folders that are known to be on `sys.path` when the edited file runs."""
    values, source = editor.values, editor.source
    roots = [values.in_packages[source]] if source in values.in_packages else []
    for alias in values.imports[source]:
        statement = values.parent[alias]
        if isinstance(statement, cst.ImportFrom) and not statement.relative:
            module = values.module_of(statement)
            if module.kind == "module":
                roots.append(Path(module.name).parents[dotted_name_of(statement.module).count(".")])
    if not _sibling_prefix(editor):
        roots.append(source.path.parent)
    return roots


def _sibling_prefix(editor: Editor) -> str:
    """Return the prefix with which the edited file imports a module from the same folder.

    The prefix follows the file's existing imports if they show the way. Otherwise it is "." in a
    package, and empty in a script.
    """
    values, source = editor.values, editor.source
    for alias in values.imports[source]:
        statement = values.parent[alias]
        if isinstance(statement, cst.ImportFrom):
            module, name = values.module_of(statement), dotted_name_of(statement.module)
            if statement.relative:
                return "."
            if module.kind == "module" and Path(module.name).parent == source.path.parent:
                return name.removesuffix(name.rpartition(".")[2])
    is_a_script = source.is_notebook or "__name__" in values.names_in(source)
    is_in_a_package = source.path.with_name("__init__.py").is_file() and not is_a_script
    return "." if is_in_a_package or source in values.in_packages else ""
