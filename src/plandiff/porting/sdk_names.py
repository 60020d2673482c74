"""Where the modern SDK has each name, as read from its own files."""

import ast
import re
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path

from plandiff.porting.values import SDK

_DEFINITION = re.compile(rb"(?m)^(?:class|def|async def) ([A-Za-z]\w*)")


class SdkNames:
    def __init__(self, python: Path) -> None:
        """`python` is that of an environment which has the SDK."""
        places = "lib/*/site-packages", "Lib/site-packages"
        self._top = next(top for place in places for top in python.parents[1].glob(place))
        self._names_in = cache(self._read_names)

    def has(self, name: str) -> bool:
        """Whether this module, or this name in a module, can be imported."""
        module, _, leaf = name.rpartition(".")
        return self._file(name) is not None or leaf in self._names_in(module)

    def find(self, leaf: str) -> str | None:
        """Its shortest dotted name. Of two definitions, the deeper is left over from a move."""
        homes = sorted(self._homes.get(leaf, []), key=len)
        if not homes or (homes[1:] and len(homes[0]) == len(homes[1])):
            return None
        packages = (homes[0][:length] for length in range(1, len(homes[0]) + 1))
        return next(filter(self.has, (".".join([*package, leaf]) for package in packages)))

    @cached_property
    def _homes(self) -> dict[str, list[tuple[str, ...]]]:
        homes = defaultdict(list)
        for file in (self._top / SDK).rglob("*.py"):
            module = file.parent if file.stem == "__init__" else file.with_suffix("")
            for name in set(_DEFINITION.findall(file.read_bytes())):
                homes[name.decode()].append(module.relative_to(self._top).parts)
        return homes

    def _file(self, module: str) -> Path | None:
        path = self._top.joinpath(*module.split("."))
        files = path / "__init__.py", path.with_name(f"{path.name}.py"), path
        return next((file for file in files if file.exists()), None)

    def _read_names(self, module: str) -> set[str]:
        file, names = self._file(module), set()
        for node in ast.parse(file.read_bytes()).body if file and file.is_file() else ():
            if isinstance(node, ast.ImportFrom):
                names |= {alias.asname or alias.name for alias in node.names}
                names |= self._names_in(node.module) if node.names[0].name == "*" else set()
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                names |= {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
            elif isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                names.add(node.name)
        return names
