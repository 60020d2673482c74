"""This module has the part of the SDK adapter that reports each function call to the tracer.

The SDK's public hooks will not do: the old ones never fire for plan steps, and modern filters see
arguments before coercion. So the methods around a function's body are wrapped instead. They are
wrapped on the classes, which also catches the kernels that the user's code builds.
"""

import inspect
import random
from collections.abc import AsyncIterator
from functools import lru_cache
from typing import Any

from ..tracing import argument_reads, object_parts, tracer, values
from ..tracing.patching import Function, around, when_imported
from ..tracing.tracer import Call
from ..wire import INJECTED_PARAMETERS
from .functions import FUNCTIONS_PACKAGE, Functions

_METHOD_CLASS = f"{FUNCTIONS_PACKAGE}.kernel_function_from_method:KernelFunctionFromMethod"
_PROMPT_CLASS = f"{FUNCTIONS_PACKAGE}.kernel_function_from_prompt:KernelFunctionFromPrompt"
_END_OF_STREAM = object()
_cached_signature = lru_cache(inspect.signature)


class Calls(Functions):
    """This part of the adapter traces calls of the SDK's functions, and applies stubs to them.

    In its methods, `args` are the arguments of the SDK's `_invoke_internal` after the function
    itself. A stub is a tuple of one value, which a call gives without running its body.
    """

    def kernel_arguments_in(self, args: tuple[Any, ...]) -> Any:
        """Return the call's `KernelArguments`, out of the arguments of `_invoke_internal`."""
        return args[1]

    async def invoke_wrapper(
        self, original: Function, function: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        """Run in place of the SDK's `_invoke_internal`: trace the call, and return its result."""
        args = (*args, *kwargs.values())
        return await self.run_traced(function, args, lambda: original(function, *args))

    def stream_wrapper(self, original: Function, function: Any, /, *args: Any) -> Any:
        """Run in place of the SDK's `_invoke_internal_stream`, and return the traced stream."""

        async def open_stream() -> Any:
            return original(function, *args)

        return self.stream_traced(function, args, open_stream)

    def trace_calls(self) -> None:
        """Patch the SDK so that the tracer hears of each call of a function, streamed or not."""
        for function_class in (_METHOD_CLASS, _PROMPT_CLASS):
            around(f"{function_class}._invoke_internal", self.invoke_wrapper)
            around(f"{function_class}._invoke_internal_stream", self.stream_wrapper)

    def trace_bodies(self) -> None:
        """Patch the SDK so that the tracer also sees what each body receives and reads.

        Every run needs this detail. A capture needs it only to record stubs.
        """
        around(f"{_METHOD_CLASS}.gather_function_parameters", self._gather_wrapper)
        when_imported(
            f"{FUNCTIONS_PACKAGE}.kernel_arguments",
            lambda module: argument_reads.trace_reads(module.KernelArguments),
        )

    def drop_function_references(self) -> None:
        """Drop every reference that the tracer holds to the user's functions."""
        _cached_signature.cache_clear()

    def stabilise_generated_names(self) -> None:
        """Patch the SDK so that the random names it makes up are repeatable, and are recorded."""
        around("semantic_kernel.utils.naming:generate_random_ascii_name", self._generate_name)

    async def run_traced(self, function: Any, args: tuple[Any, ...], body: Function) -> Any:
        """Await `body`, or use a stub in its place, and return the SDK's result.

        The tracer is told of the call's start, and of its value or its error, which is raised
        again. A function that is not traced is just run.
        """
        if not self.is_traced(function):
            return await body()
        call = self._start_call(function, args)
        with call.reporting_failure(), call.running():
            stub = self._enter_body(call, args)
            result = self.make_result(function, *stub) if stub else await body()
            tracer.consumer.finish(call)
        value = getattr(result, "value", None)
        if (
            function.is_prompt
            and isinstance(value, list)
            and all(map(object_parts.is_content, value))
        ):
            value = str(value[0]) if len(value) == 1 else [str(reply) for reply in value]
        tracer.consumer.succeed(call, value, result)
        return result

    async def stream_traced(
        self, function: Any, args: tuple[Any, ...], open_stream: Function
    ) -> AsyncIterator[Any]:
        """Yield the chunks of a streamed call or of its stub, and trace it as an unstreamed call.

        A stream that the caller closes early counts as a success, with the chunks so far.
        """
        call = self._start_call(function, args)
        yielded: list[Any] = []
        try:
            with call.running():
                stub = self._enter_body(call, args)
                stream = _stub_chunks(function, *stub) if stub else await open_stream()
                chunks = _iterate_chunks(stream)
            while True:
                # The call is current only while a chunk is being made, because the caller's code
                # runs between chunks.
                with call.running():
                    chunk: Any = await anext(chunks, _END_OF_STREAM)
                if chunk is _END_OF_STREAM:
                    break
                if type(chunk).__name__ == "FunctionResult" and "exception" in chunk.metadata:
                    raise chunk.metadata["exception"]
                yielded.append(chunk)
                yield chunk
            tracer.consumer.finish(call)
        except BaseException as error:
            if not isinstance(error, GeneratorExit):
                tracer.consumer.fail(call, error)
                raise
        value: Any = stub[0] if stub else yielded
        if function.is_prompt and not stub:
            value = "".join(str(chunk[0]) for chunk in yielded if chunk)
        tracer.consumer.succeed(call, value, self.make_result(function, value))

    def make_result(self, function: Any, value: Any) -> Any:
        """Return a `FunctionResult` that holds `value` as the function's result."""
        from semantic_kernel.functions import FunctionResult

        return FunctionResult(function=function.metadata, value=value)

    def _start_call(self, function: Any, args: tuple[Any, ...]) -> Call:
        """Tell the tracer that a call of a function starts, and return the record of that call."""
        declared = [p.name for p in function.parameters if p.name not in INJECTED_PARAMETERS]
        name = self.name_of(function)
        arguments = self.kernel_arguments_in(args)
        call = Call(name, function, arguments, declared, self.is_operation(function))
        tracer.consumer.start(call)
        return call

    def _enter_body(self, call: Call, args: tuple[Any, ...]) -> tuple[Any] | None:
        """Return the call's stub or None, and report what a prompt or a stubbed method receives.

        What any other method receives is reported later, by `_gather_wrapper`.
        """
        stub = tracer.consumer.stub_for(call)
        if call.function.is_prompt:
            variables = {
                p.name: dict.get(call.arguments, p.name, p.default_value or "")
                for p in call.function.metadata.parameters
            }
            # Only the SDK's own format declares each variable that a template reads.
            config = call.function.prompt_template.prompt_template_config
            if config.template_format != "semantic-kernel":
                variables.update(dict.items(call.arguments))
            else:
                call.texts = {
                    name: values.text(str(value))
                    for name, value in variables.items()
                    if not isinstance(value, str | None)
                }
            tracer.consumer.receive(call, variables)
        elif stub:
            # The body will not run, but its arguments must still be converted and reported.
            call.function.gather_function_parameters(*args)
        return stub

    def _gather_wrapper(
        self, original: Function, function: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        """Run in place of the SDK's `gather_function_parameters`, and return what that gathers.

        The tracer is told what the body will receive, including the defaults that Python fills in.
        """
        gathered = original(function, *args, **kwargs)
        if self.is_traced(function) and (call := tracer.current_call.get()):
            received = {
                name: gathered.get(name, parameter.default)
                for name, parameter in _cached_signature(function.method).parameters.items()
                if name in gathered or parameter.default is not parameter.empty
            }
            received |= gathered
            if "arguments" in gathered:
                # The body is handed all the arguments, so start to record which ones it reads.
                call.fillers = _filler_names(function, call.arguments)
                call.read = {}
            tracer.consumer.receive(
                call, {k: v for k, v in received.items() if k not in INJECTED_PARAMETERS}
            )
        return gathered

    def _generate_name(self, original: Function, /, *args: Any, **kwargs: Any) -> str:
        """Return a name from the SDK's generator with a repeatable seed, and record the name."""
        # Drawing a name must not move the random sequence that the two sides share.
        state = random.getstate()
        random.seed(len(self.made_up_names))
        name: str = original(*args, **kwargs)
        random.setstate(state)
        self.made_up_names.add(name)
        return name


async def _iterate_chunks(stream: Any) -> AsyncIterator[Any]:
    """Yield the items of an async iterable, a generator or a list, or else the one value itself."""
    if hasattr(stream, "__aiter__"):
        async for chunk in stream:
            yield chunk
    elif inspect.isgenerator(stream) or type(stream) is list:
        for chunk in stream:
            yield chunk
    else:
        yield stream


def _stub_chunks(function: Any, stub_value: Any) -> list[Any]:
    """Return the chunks that a stub streams.

    A generator's stub is the list of all that it yielded. Any other stub is a single chunk.
    """
    body = getattr(function, "method", None)
    is_generator = inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body)
    return stub_value if is_generator and isinstance(stub_value, list) else [stub_value]


def _filler_names(function: Any, arguments: Any) -> set[str]:
    """Return `input` and the parameters' names, where `arguments` has no entry but the default.

    The old executor makes an entry for `input` and each parameter, even if nothing gave a value.
    """
    defaults = {parameter.name: parameter.default_value for parameter in function.parameters}
    defaults.setdefault("input", None)
    return {
        name for name, default in defaults.items() if dict.get(arguments, name, default) is default
    }
