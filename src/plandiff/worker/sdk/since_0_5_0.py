"""This is the adapter from release 0.5.0, in which a plugin is an object and not a dict."""

from typing import Any

from . import since_0_4_7


class Era(since_0_4_7.Era):
    """In this era, a kernel's plugins can be iterated over, and `invoke` is a coroutine."""

    invoke_suffix = ""

    def functions(self, kernel: Any) -> list[Any]:
        return [function for plugin in kernel.plugins for function in self.functions_in(plugin)]
