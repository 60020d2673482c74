"""This is the adapter from release 0.9.3, in which a function's full name has a dash."""

from typing import Any

from . import since_0_9_0


class Era(since_0_9_0.Era):
    """In this era, the plan parser takes the kernel itself, and not a look-up function."""

    separator = "-"

    def function_source(self, parser: Any, kernel: Any) -> Any:
        return kernel
