"""Where the tracer meets a function's call.

The public hooks will not do: the old ones never fire for plan steps, and modern filters see
arguments before coercion. So the methods around a function's body are wrapped, on the classes,
which also catches kernels that the user's code builds.
"""

import inspect
import random
from collections.abc import AsyncIterator
from functools import lru_cache
from typing import Any

from ..tracing import anatomy, reads, tracer
from ..tracing.patching import Function, around, when_imported
from ..tracing.tracer import Call
from ..wire import INJECTED
from .functions import FUNCTIONS, Functions

_METHOD = f"{FUNCTIONS}.kernel_function_from_method:KernelFunctionFromMethod"
_PROMPT = f"{FUNCTIONS}.kernel_function_from_prompt:KernelFunctionFromPrompt"
_END = object()
_signature = lru_cache(inspect.signature)


class Calls(Functions):
    """`args` are those of `_invoke_internal`, after the function itself."""

    def arguments_in(self, args: tuple[Any, ...]) -> Any:
        return args[1]

    async def invoke(self, original: Function, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Stands in for `_invoke_internal`."""
        args = (*args, *kwargs.values())
        return await self.traced(function, args, lambda: original(function, *args))

    def stream(self, original: Function, function: Any, /, *args: Any) -> Any:
        """Stands in for `_invoke_internal_stream`."""

        async def begin() -> Any:
            return original(function, *args)

        return self.traced_stream(function, args, begin)

    def trace_calls(self) -> None:
        for kind in (_METHOD, _PROMPT):
            around(f"{kind}._invoke_internal", self.invoke)
            around(f"{kind}._invoke_internal_stream", self.stream)

    def trace_bodies(self) -> None:
        """What only a run needs: all that each body gets."""
        around(f"{_METHOD}.gather_function_parameters", self._gather)
        when_imported(f"{FUNCTIONS}.kernel_arguments", lambda m: reads.follow(m.KernelArguments))

    def release_functions(self) -> None:
        """Drop every reference that the tracer holds to the user's functions."""
        _signature.cache_clear()

    def steady_names(self) -> None:
        around("semantic_kernel.utils.naming:generate_random_ascii_name", self._make_up_name)

    async def traced(self, function: Any, args: tuple[Any, ...], body: Function) -> Any:
        if not self.is_traced(function):
            return await body()
        call = self._start(function, args)
        try:
            with call.running():
                stub = self._enter_body(call, args)
                result = self.result_of(function, *stub) if stub else await body()
                tracer.consumer.finish(call)
        except BaseException as error:
            tracer.consumer.fail(call, error)
            raise
        value = getattr(result, "value", None)
        if function.is_prompt and isinstance(value, list) and all(map(anatomy.is_content, value)):
            value = str(value[0]) if len(value) == 1 else [str(reply) for reply in value]
        tracer.consumer.succeed(call, value, result)
        return result

    async def traced_stream(
        self, function: Any, args: tuple[Any, ...], begin: Function
    ) -> AsyncIterator[Any]:
        """Pass a stream on, and tell of it as of the same call without streaming."""
        call = self._start(function, args)
        seen: list[Any] = []
        try:
            with call.running():
                stub = self._enter_body(call, args)
                chunks = _each(_chunks_of(function, *stub) if stub else await begin())
            while True:
                # Only while a chunk is being made: between chunks, the caller's code runs.
                with call.running():
                    chunk: Any = await anext(chunks, _END)
                if chunk is _END:
                    break
                if type(chunk).__name__ == "FunctionResult" and "exception" in chunk.metadata:
                    raise chunk.metadata["exception"]
                seen.append(chunk)
                yield chunk
            tracer.consumer.finish(call)
        except BaseException as error:
            if not isinstance(error, GeneratorExit):
                tracer.consumer.fail(call, error)
                raise
        value: Any = stub[0] if stub else seen
        if function.is_prompt and not stub:
            value = "".join(str(chunk[0]) for chunk in seen if chunk)
        tracer.consumer.succeed(call, value, self.result_of(function, value))

    def result_of(self, function: Any, value: Any) -> Any:
        from semantic_kernel.functions import FunctionResult

        return FunctionResult(function=function.metadata, value=value)

    def _start(self, function: Any, args: tuple[Any, ...]) -> Call:
        declared = [p.name for p in function.parameters if p.name not in INJECTED]
        name, arguments = self.name_of(function), self.arguments_in(args)
        call = Call(name, function, arguments, declared, self.is_operation(function))
        tracer.consumer.start(call)
        return call

    def _enter_body(self, call: Call, args: tuple[Any, ...]) -> tuple[Any] | None:
        stub = tracer.consumer.stub_for(call)
        if call.function.is_prompt:
            variables = {
                p.name: dict.get(call.arguments, p.name, p.default_value or "")
                for p in call.function.metadata.parameters
            }
            tracer.consumer.receive(call, variables)
        elif stub:
            call.function.gather_function_parameters(*args)
        return stub

    def _gather(self, gather: Function, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        gathered = gather(function, *args, **kwargs)
        if self.is_traced(function) and (call := tracer.current_call.get()):
            received = {
                name: gathered.get(name, parameter.default)
                for name, parameter in _signature(function.method).parameters.items()
                if name in gathered or parameter.default is not parameter.empty
            }
            received |= gathered
            if "arguments" in gathered:
                call.read, call.fillers = {}, _fillers(function, call.arguments)
            tracer.consumer.receive(call, {k: v for k, v in received.items() if k not in INJECTED})
        return gathered

    def _make_up_name(self, generate: Function, /, *args: Any, **kwargs: Any) -> str:
        # Drawing a name must not move the random sequence that the two sides share.
        state = random.getstate()
        random.seed(len(self.made_up_names))
        name: str = generate(*args, **kwargs)
        random.setstate(state)
        self.made_up_names.add(name)
        return name


async def _each(chunks: Any) -> AsyncIterator[Any]:
    if hasattr(chunks, "__aiter__"):
        async for chunk in chunks:
            yield chunk
    else:
        for chunk in chunks if inspect.isgenerator(chunks) or type(chunks) is list else [chunks]:
            yield chunk


def _chunks_of(function: Any, stubbed: Any) -> list[Any]:
    """Return the stream of a stub. A generator's is the list of all that it yielded."""
    body = getattr(function, "method", None)
    is_a_generator = inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body)
    return stubbed if is_a_generator and isinstance(stubbed, list) else [stubbed]


def _fillers(function: Any, arguments: Any) -> set[str]:
    """The old executor makes an entry for `input` and each parameter, even with no value."""
    defaults = {parameter.name: parameter.default_value for parameter in function.parameters}
    return {
        name
        for name, default in (defaults | {"input": defaults.get("input")}).items()
        if dict.get(arguments, name, default) is default
    }
