"""Find where the modern SDK defines each name, by reading its files without importing them."""

import ast
import re
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path

from plandiff.porting.values import SDK

_PUBLIC_DEFINITION = re.compile(rb"(?m)^(?:class|def|async def) ([A-Za-z]\w*)")


class SdkNames:
    """An SdkNames looks up the modules, classes and functions of an installed SDK."""

    def __init__(self, site_packages: Path) -> None:
        """Use the SDK that is installed in a folder. If that has none, no name is found."""
        self._site_packages = site_packages
        self._names_in = cache(self._read_names)

    def has(self, dotted_name: str) -> bool:
        """Check whether a module, or a name in a module, can be imported."""
        module, _, short_name = dotted_name.rpartition(".")
        return self._path_of(dotted_name) is not None or short_name in self._names_in(module)

    def find(self, short_name: str) -> str | None:
        """Return the shortest dotted name under which a class or a function can be imported.

        If two modules define the name, the deeper definition is a leftover from a move, and is
        ignored. Return None if no module defines the name, or if two do at the least depth.
        """
        modules = sorted(self._defining_modules.get(short_name, []), key=len)
        if not modules:
            return None
        if len(modules) > 1 and len(modules[0]) == len(modules[1]):
            return None
        packages = (modules[0][:length] for length in range(1, len(modules[0]) + 1))
        candidates = (".".join([*package, short_name]) for package in packages)
        return next(filter(self.has, candidates))

    @cached_property
    def _defining_modules(self) -> dict[str, list[tuple[str, ...]]]:
        """Map each public class and function to the modules that define it, as tuples of names."""
        modules = defaultdict(list)
        for file in (self._site_packages / SDK).rglob("*.py"):
            module = file.parent if file.stem == "__init__" else file.with_suffix("")
            for name in set(_PUBLIC_DEFINITION.findall(file.read_bytes())):
                modules[name.decode()].append(module.relative_to(self._site_packages).parts)
        return modules

    def _path_of(self, module: str) -> Path | None:
        """Return a module's file, a namespace package's folder, or None if there is neither."""
        path = self._site_packages.joinpath(*module.split("."))
        # A package that imports its names lazily lists them only in its stub.
        candidates = (
            path / "__init__.pyi",
            path / "__init__.py",
            path.with_name(f"{path.name}.py"),
            path,
        )
        return next((candidate for candidate in candidates if candidate.exists()), None)

    def _read_names(self, module: str) -> set[str]:
        """Return the names that a module defines, assigns or takes with `from` at its top level."""
        file = self._path_of(module)
        if file is None or not file.is_file():
            return set()
        names = set()
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.If | ast.Try):
                # What is imported only for a type checker is not there at run time.
                if "TYPE_CHECKING" not in ast.unparse(getattr(node, "test", ast.Pass())):
                    aliases = (part for part in ast.walk(node) if isinstance(part, ast.alias))
                    names |= {alias.asname or alias.name for alias in aliases}
            elif isinstance(node, ast.ImportFrom):
                names |= {alias.asname or alias.name for alias in node.names}
                if node.names[0].name == "*":
                    names |= self._names_in(node.module)
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                names |= {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
            elif isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                names.add(node.name)
        return names
