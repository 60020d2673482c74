"""This is the adapter from release 0.5.1, in which a function's fields are public."""

from typing import Any

from . import since_0_5_0


class Era(since_0_5_0.Era):
    """This adapter reads a function's fields without a leading underscore."""

    def function_field(self, function: Any, name: str) -> Any:
        return getattr(function, name)

    def plugins_known_to(self, function: Any) -> Any:
        return function.plugins
