"""Making a kernel, putting plugins into it, and watching a program do the same."""

import contextlib
import inspect
import os
import pkgutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..tracing.patching import Function, around
from .functions import FUNCTIONS, Functions

_PLUGIN = f"{FUNCTIONS}.kernel_plugin:KernelPlugin"


class Kernels(Functions):
    def __init__(self) -> None:
        super().__init__()
        # The decorator that makes a function a kernel's.
        self.mark = f"{FUNCTIONS}.kernel_function_decorator:kernel_function"
        # What loads a plugin from a path, each with its option that a case cannot give.
        self.loaders = {
            f"{_PLUGIN}.from_directory": "class_init_arguments",
            f"{_PLUGIN}.from_openapi": "execution_settings",
        }

    def new_kernel(self) -> Any:
        from semantic_kernel import Kernel

        return Kernel()

    def is_kernel(self, value: Any) -> bool:
        return isinstance(value, sys.modules["semantic_kernel"].Kernel)

    def arguments(self, entries: Mapping[str, Any]) -> Any:
        from semantic_kernel.functions import KernelArguments

        # Not as keywords, since the constructor takes `settings` for its own.
        arguments = KernelArguments()
        arguments.update(entries)
        return arguments

    def functions(self, kernel: Any) -> list[Any]:
        return [f for plugin in kernel.plugins.values() for f in plugin.functions.values()]

    def marked(self, body: Function) -> Any:
        return pkgutil.resolve_name(self.mark)()(body)

    def is_marked(self, found: Any) -> bool:
        return hasattr(found, f"__{self.mark.rpartition(':')[2]}__")

    async def call(self, kernel: Any, function: Any, arguments: Any) -> Any:
        return await kernel.invoke(function, arguments)

    def add_plugin(self, kernel: Any, name: str, found: Any) -> list[Any]:
        """Add an object, a plugin or a dict of functions, and give the functions that it had."""
        from semantic_kernel.functions import KernelPlugin

        if isinstance(found, KernelPlugin):
            found = KernelPlugin(
                name=name, description=found.description, functions=found.functions
            )
        return self.functions_in(kernel.add_plugin(found, name))

    def add_folder(self, kernel: Any, name: str, folder: Path) -> None:
        from semantic_kernel.functions import KernelPlugin

        found = folder_loader().from_directory(folder.name, str(folder.parent))
        kernel.add_plugin(KernelPlugin(name=name, functions=found))

    def add_openapi(self, kernel: Any, name: str, file: str) -> None:
        kernel.add_plugin_from_openapi(plugin_name=name, openapi_document_path=file)

    def trace_loaders(self, loaded: Callable[[list[Any], str, str], None]) -> None:
        """`loaded` gets the functions, their path, and an option that a case cannot give."""

        def load(option: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
            plugin = original(*args, **kwargs)
            given = inspect.signature(original).bind(*args, **kwargs).arguments
            path = given.get("openapi_document_path") or given.get("openapi_document") or ""
            if "parent_directory" in given:
                name = next(value for key, value in given.items() if key.endswith("_name"))
                path = os.path.join(given["parent_directory"], name)
            loaded(self.functions_in(plugin), str(path), option if given.get(option) else "")
            return plugin

        for place, option in self.loaders.items():
            around(place, partial(load, option))

    def trace_marks(self, marking: Callable[[dict[str, Any]], None]) -> None:
        """`marking` gets the namespace in which a function is being made a kernel's."""

        def mark(decorate: Function, /, *args: Any, **kwargs: Any) -> Any:
            marking(sys._getframe(2).f_locals)
            return decorate(*args, **kwargs)

        around(self.mark, mark)


@contextlib.contextmanager
def named(folder: Path, name: str) -> Iterator[str]:
    """A parent that has the folder by this name, since a loader names a plugin after it."""
    if folder.name == name:
        yield str(folder.parent)
        return
    with tempfile.TemporaryDirectory() as parent:
        os.symlink(folder, os.path.join(parent, name), target_is_directory=True)
        yield parent


@cache
def folder_loader() -> Any:
    """Takes what the SDK's loader finds. It would insist that the folder's name suit a plugin."""
    from semantic_kernel.functions import KernelPlugin

    class FolderPlugin(KernelPlugin):  # type: ignore[misc]
        def __new__(cls, name: str, functions: list[Any], description: str | None = None) -> Any:
            return functions

        @classmethod
        def from_python_file(cls, plugin_name: str, **options: Any) -> Any:
            return KernelPlugin.from_python_file(plugin_name="folder", **options)

    return FolderPlugin
