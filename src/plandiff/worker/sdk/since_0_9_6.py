"""A function is called with the kernel and its arguments, and returns its result."""

from typing import Any

from ..tracing.patching import Function
from .adapter import Adapter


class Era(Adapter):
    def arguments_in(self, args: tuple[Any, ...]) -> Any:
        return args[1]

    async def invoke(self, original: Function, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        args = (*args, *kwargs.values())
        return await self.traced(function, args, lambda: original(function, *args))

    def stream(self, original: Function, function: Any, /, *args: Any) -> Any:
        async def begin() -> Any:
            return original(function, *args)

        return self.traced_stream(function, args, begin)
