"""The kernel imports an OpenAPI file by itself."""

from typing import Any

from . import since_0_9_3


class Era(since_0_9_3.Era):
    def __init__(self) -> None:
        super().__init__()
        self.loaders = {place: "" for place in self.loaders if "openapi" not in place}
        self.loaders["semantic_kernel.kernel:Kernel.import_plugin_from_openapi"] = (
            "execution_settings"
        )

    def add_openapi(self, kernel: Any, name: str, file: str) -> None:
        kernel.import_plugin_from_openapi(name, file)
