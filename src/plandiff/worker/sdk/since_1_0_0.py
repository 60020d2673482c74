"""This is the adapter from release 1.0.0, which includes the modern SDK."""

import sys
from typing import Any

from ..tracing.patching import Function
from .adapter import Adapter

_PROCESS_STEP_MODULE = "semantic_kernel.processes.kernel_process.kernel_process_step"


class Era(Adapter):
    """In this era, a function is called with an invocation context, and puts its result there."""

    def kernel_arguments_in(self, args: tuple[Any, ...]) -> Any:
        return args[0].arguments

    def is_traced(self, function: Any) -> bool:
        """Check whether a call of a function belongs in the trace.

        A Process Framework step's methods do not: they only join up a flow, so just the calls
        that they make are traced.
        """
        # The module is looked up and not imported, since most runs have no process.
        step_class = getattr(sys.modules.get(_PROCESS_STEP_MODULE), "KernelProcessStep", ())
        owner = getattr(getattr(function, "method", None), "__self__", None)
        return not isinstance(owner, step_class) and super().is_traced(function)

    async def invoke_wrapper(
        self, original: Function, function: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        """Run in place of the SDK's `_invoke_internal`: trace the call and set `context.result`."""
        args = (*args, *kwargs.values())
        (context,) = args

        async def run_body() -> Any:
            await original(function, context)
            return context.result

        context.result = await self.run_traced(function, args, run_body)

    async def stream_wrapper(self, original: Function, function: Any, /, *args: Any) -> None:
        """Run in place of the SDK's `_invoke_internal_stream`, with a traced stream as the result.

        The stream is put in `context.result`, and the function runs only once it is iterated.
        """
        if not self.is_traced(function):
            await original(function, *args)
            return
        context = args[0]

        async def open_stream() -> Any:
            await original(function, *args)
            return context.result.value

        stream = self.stream_traced(function, args, open_stream)
        context.result = self.make_result(function, stream)
