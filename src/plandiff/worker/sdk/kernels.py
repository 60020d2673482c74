"""This module has the part of the SDK adapter that deals with kernels and their plugins."""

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
from .functions import FUNCTIONS_PACKAGE, Functions

_PLUGIN_CLASS = f"{FUNCTIONS_PACKAGE}.kernel_plugin:KernelPlugin"


class Kernels(Functions):
    """This part of the adapter makes kernels, adds plugins, and watches a program add plugins."""

    def __init__(self) -> None:
        super().__init__()
        # The decorator that declares a kernel function, as `module:name`.
        self.function_decorator = f"{FUNCTIONS_PACKAGE}.kernel_function_decorator:kernel_function"
        # The SDK functions that load a plugin from a path. Each maps to the name of its option
        # that a case cannot express, or to "" if it has no such option.
        self.loaders = {
            f"{_PLUGIN_CLASS}.from_directory": "class_init_arguments",
            f"{_PLUGIN_CLASS}.from_openapi": "execution_settings",
        }

    def new_kernel(self) -> Any:
        """Return an empty kernel, importing the SDK if that has not happened yet."""
        from semantic_kernel import Kernel

        return Kernel()

    def is_kernel(self, value: Any) -> bool:
        """Check whether a value is a kernel. The SDK must have been imported already."""
        return isinstance(value, sys.modules["semantic_kernel"].Kernel)

    def arguments(self, entries: Mapping[str, Any]) -> Any:
        """Return the SDK's object for passing arguments to a function, holding these entries."""
        from semantic_kernel.functions import KernelArguments

        # The entries are not passed as keywords, since the constructor has its own `settings`.
        arguments = KernelArguments()
        arguments.update(entries)
        return arguments

    def functions(self, kernel: Any) -> list[Any]:
        """Return the functions of all of a kernel's plugins."""
        return [f for plugin in kernel.plugins.values() for f in plugin.functions.values()]

    def decorate(self, body: Function) -> Any:
        """Return a Python function with the SDK's kernel function decorator applied."""
        return pkgutil.resolve_name(self.function_decorator)()(body)

    def is_decorated(self, value: Any) -> bool:
        """Check whether a value has had the SDK's kernel function decorator applied."""
        decorator_name = self.function_decorator.rpartition(":")[2]
        return hasattr(value, f"__{decorator_name}__")

    async def call(self, kernel: Any, function: Any, arguments: Any) -> Any:
        """Invoke a function on a kernel, and return the SDK's result object."""
        return await kernel.invoke(function, arguments)

    def add_plugin(self, kernel: Any, name: str, plugin: Any) -> list[Any]:
        """Add an object, a plugin or a dict of functions under `name`, and return its functions."""
        from semantic_kernel.functions import KernelPlugin

        if isinstance(plugin, KernelPlugin):
            plugin = KernelPlugin(
                name=name, description=plugin.description, functions=plugin.functions
            )
        return self.functions_in(kernel.add_plugin(plugin, name))

    def add_folder(self, kernel: Any, name: str, folder: Path) -> None:
        """Add the prompts and the Python functions in a folder, as a plugin called `name`."""
        from semantic_kernel.functions import KernelPlugin

        functions = folder_loader().from_directory(folder.name, str(folder.parent))
        kernel.add_plugin(KernelPlugin(name=name, functions=functions))

    def add_openapi(self, kernel: Any, name: str, file: str) -> None:
        """Add the operations in an OpenAPI file, as a plugin called `name`."""
        kernel.add_plugin_from_openapi(plugin_name=name, openapi_document_path=file)

    def trace_loaders(self, on_load: Callable[[list[Any], str, str], None]) -> None:
        """Patch the SDK to call `on_load` whenever it has loaded a plugin from a path.

        `on_load` gets the plugin's functions, the path, and the name of an option that was used
        and that a case cannot express, or "" if there was none.
        """

        def load_wrapper(option: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
            """Load the plugin, report it to `on_load`, and return it."""
            plugin = original(*args, **kwargs)
            passed = inspect.signature(original).bind(*args, **kwargs).arguments
            path = passed.get("openapi_document_path") or passed.get("openapi_document") or ""
            if "parent_directory" in passed:
                name = next(value for key, value in passed.items() if key.endswith("_name"))
                path = os.path.join(passed["parent_directory"], name)
            on_load(self.functions_in(plugin), str(path), option if passed.get(option) else "")
            return plugin

        for loader, option in self.loaders.items():
            around(loader, partial(load_wrapper, option))

    def trace_decorator(self, on_decorate: Callable[[dict[str, Any]], None]) -> None:
        """Patch the kernel function decorator to call `on_decorate` with its caller's namespace."""

        def decorator_wrapper(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            # Frame 1 is the function that `around` installs, so frame 2 is the decorator's caller.
            on_decorate(sys._getframe(2).f_locals)
            return original(*args, **kwargs)

        around(self.function_decorator, decorator_wrapper)


@contextlib.contextmanager
def parent_directory_for(folder: Path, name: str) -> Iterator[str]:
    """Yield a directory in which `folder` is found as `name`, using a temporary link if need be.

    The SDK's old loaders name a plugin after its folder.
    """
    if folder.name == name:
        yield str(folder.parent)
        return
    with tempfile.TemporaryDirectory() as parent:
        os.symlink(folder, os.path.join(parent, name), target_is_directory=True)
        yield parent


@cache
def folder_loader() -> Any:
    """Return a class whose `from_directory` returns a folder's functions, and not a plugin.

    The SDK's own loader would insist that the folder's name is a valid name for a plugin.
    """
    from semantic_kernel.functions import KernelPlugin

    class FolderPlugin(KernelPlugin):  # type: ignore[misc]
        """A FolderPlugin is never built: constructing one just returns its list of functions."""

        def __new__(cls, name: str, functions: list[Any], description: str | None = None) -> Any:
            return functions

        @classmethod
        def from_python_file(cls, plugin_name: str, **options: Any) -> Any:
            """Return a real plugin for a Python file, under a fixed name that is always valid."""
            return KernelPlugin.from_python_file(plugin_name="folder", **options)

    return FolderPlugin
