"""A function is called with an invocation context, and puts its result there."""

import sys
from typing import Any

from ..tracing.patching import Function
from .adapter import Adapter

_PROCESS_STEPS = "semantic_kernel.processes.kernel_process.kernel_process_step"


class Era(Adapter):
    def arguments_in(self, args: tuple[Any, ...]) -> Any:
        return args[0].arguments

    def is_traced(self, function: Any) -> bool:
        """A process step's methods are a flow's wiring, and only their calls count."""
        # Looked up and not imported, since most runs have no process.
        step_class = getattr(sys.modules.get(_PROCESS_STEPS), "KernelProcessStep", ())
        owner = getattr(getattr(function, "method", None), "__self__", None)
        return not isinstance(owner, step_class) and super().is_traced(function)

    async def invoke(self, original: Function, function: Any, /, *args: Any, **kwargs: Any) -> None:
        (context,) = args = (*args, *kwargs.values())

        async def body() -> Any:
            await original(function, context)
            return context.result

        context.result = await self.traced(function, args, body)

    async def stream(self, original: Function, function: Any, /, *args: Any) -> None:
        async def begin() -> Any:
            await original(function, *args)
            return args[0].result.value

        if self.is_traced(function):
            args[0].result = self.result_of(function, self.traced_stream(function, args, begin))
        else:
            await original(function, *args)
