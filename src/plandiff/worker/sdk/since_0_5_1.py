"""A function's fields are public."""

from typing import Any

from . import since_0_5_0


class Era(since_0_5_0.Era):
    def field(self, function: Any, name: str) -> Any:
        return getattr(function, name)

    def siblings_of(self, function: Any) -> Any:
        return function.plugins
