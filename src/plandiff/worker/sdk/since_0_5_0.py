"""A plugin is an object, and `invoke` a coroutine."""

from typing import Any

from . import since_0_4_7


class Era(since_0_4_7.Era):
    plan_suffix = ""

    def functions(self, kernel: Any) -> list[Any]:
        return [function for plugin in kernel.plugins for function in self.functions_in(plugin)]
