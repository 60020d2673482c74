"""This is the adapter from release 0.9.5, in which the kernel itself imports an OpenAPI file."""

from typing import Any

from . import since_0_9_3


class Era(since_0_9_3.Era):
    """This adapter loads and traces OpenAPI plugins through `import_plugin_from_openapi`."""

    def __init__(self) -> None:
        super().__init__()
        self.loaders = {loader: "" for loader in self.loaders if "openapi" not in loader}
        self.loaders["semantic_kernel.kernel:Kernel.import_plugin_from_openapi"] = (
            "execution_settings"
        )

    def add_openapi(self, kernel: Any, name: str, file: str) -> None:
        kernel.import_plugin_from_openapi(name, file)
