"""This is the adapter from release 0.9.0, in which functions have typed parameters."""

from pathlib import Path
from typing import Any

from .adapter import Adapter
from .kernels import parent_directory_for

_KERNEL_CLASS = "semantic_kernel.kernel:Kernel"


class Era(Adapter):
    """In this era, plugins are loaded with `import_...` methods, and full names have a dot."""

    separator = "."

    def __init__(self) -> None:
        super().__init__()
        self.loaders = {
            f"{_KERNEL_CLASS}.import_plugin_from_prompt_directory": "",
            f"{_KERNEL_CLASS}.import_native_plugin_from_directory": "",
            "semantic_kernel.connectors.openapi.kernel_openapi:register_openapi_plugin": "",
        }

    def functions(self, kernel: Any) -> list[Any]:
        return [function for plugin in kernel.plugins for function in self.functions_in(plugin)]

    def add_plugin(self, kernel: Any, name: str, plugin: Any) -> list[Any]:
        return self.functions_in(kernel.import_plugin_from_object(plugin, name))

    def add_folder(self, kernel: Any, name: str, folder: Path) -> None:
        with parent_directory_for(folder, name) as parent:
            # The native loader goes first, since it cannot add to a plugin that already exists.
            if (folder / "native_function.py").is_file():
                kernel.import_native_plugin_from_directory(parent, name)
            kernel.import_plugin_from_prompt_directory(parent, name)

    def add_openapi(self, kernel: Any, name: str, file: str) -> None:
        from semantic_kernel.connectors.openapi import register_openapi_plugin

        register_openapi_plugin(kernel, name, file)

    def add_prompt(self, kernel: Any, prompt: str) -> Any:
        return kernel.create_function_from_prompt("ask", "Rehearsal", prompt=prompt)

    def function_source(self, parser: Any, kernel: Any) -> Any:
        return parser.get_plugin_function(kernel)
