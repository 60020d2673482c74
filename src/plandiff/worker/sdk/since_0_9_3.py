"""A function's full name has a dash, and the parser takes the kernel."""

from typing import Any

from . import since_0_9_0


class Era(since_0_9_0.Era):
    separator = "-"

    def lookup(self, parser: Any, kernel: Any) -> Any:
        return kernel
