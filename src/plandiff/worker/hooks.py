"""Where the tracer meets the SDK.

The public hooks will not do: the old ones never fire for plan steps, and modern filters see
arguments before coercion. So the methods around a function's body are wrapped, on the classes,
which also catches kernels that the user's code builds. Up to 0.9.8b1 those methods take
`(kernel, arguments)` and return the result. Later ones take a context and put the result in it.
"""

import contextlib
import inspect
import random
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from functools import wraps
from typing import Any

from semantic_kernel.functions import (
    FunctionResult,
    KernelArguments,
    KernelFunctionFromMethod,
    KernelFunctionFromPrompt,
)
from semantic_kernel.utils import naming

from . import anatomy, lanes, values
from .tracer import INJECTED, Call, Tracer, current_call, made_up_names

Method = Callable[..., Any]

_PROCESS_STEPS = "semantic_kernel.processes.kernel_process.kernel_process_step"


def install() -> None:
    for kind in (KernelFunctionFromMethod, KernelFunctionFromPrompt):
        kind._invoke_internal = _trace_call(kind._invoke_internal)
        stream = kind._invoke_internal_stream
        trace = _trace_old_stream if inspect.isasyncgenfunction(stream) else _trace_stream
        kind._invoke_internal_stream = trace(stream)
    gather = KernelFunctionFromMethod.gather_function_parameters
    KernelFunctionFromMethod.gather_function_parameters = _trace_parameters(gather)
    _trace_reads()
    _note_made_up_names()
    lanes.follow_tasks()


def _tracer_for(function: Any) -> Tracer | None:
    """None for a process step's methods: they are a flow's wiring, and only their calls count."""
    # Looked up and not imported, since most runs have no process and the old SDK has none at all.
    step_class = getattr(sys.modules.get(_PROCESS_STEPS), "KernelProcessStep", ())
    owner = getattr(getattr(function, "method", None), "__self__", None)
    return None if isinstance(owner, step_class) else Tracer.active


@contextlib.contextmanager
def _inside(call: Call) -> Iterator[None]:
    token = current_call.set(call)
    try:
        yield
    finally:
        current_call.reset(token)


def _start(tracer: Tracer, function: Any, args: tuple[Any, ...]) -> Call:
    return tracer.start(function, args[1] if len(args) == 2 else args[0].arguments)


def _enter_body(tracer: Tracer, call: Call, function: Any, args: tuple[Any, ...]) -> Any:
    """Record a prompt's variables, and give the stub's result if the function has a stub."""
    stub = tracer.stub_for(call)
    if function.is_prompt:
        variables = {
            parameter.name: dict.get(call.arguments, parameter.name, parameter.default_value or "")
            for parameter in function.metadata.parameters
        }
        tracer.receive(call, variables)
    elif stub:
        function.gather_function_parameters(*args)
    return FunctionResult(function=function.metadata, value=stub[0]) if stub else None


def _trace_call(invoke: Method) -> Method:
    @wraps(invoke)
    async def traced(function: Any, *args: Any, **kwargs: Any) -> Any:
        args = (*args, *kwargs.values())
        if (tracer := _tracer_for(function)) is None:
            return await invoke(function, *args)
        call = _start(tracer, function, args)
        has_context = len(args) == 1
        try:
            with _inside(call):
                result = _enter_body(tracer, call, function, args)
                if result is None:
                    returned = await invoke(function, *args)
                    result = args[0].result if has_context else returned
                elif has_context:
                    args[0].result = result
                tracer.inject(call, "after")
        except BaseException as error:
            tracer.fail(call, error)
            raise
        tracer.succeed(call, _value_of(function, result), _text_of(result))
        return None if has_context else result

    return traced


def _value_of(function: Any, result: Any) -> Any:
    value = getattr(result, "value", None)
    if function.is_prompt and isinstance(value, list) and all(map(anatomy.is_content, value)):
        replies = [str(reply) for reply in value]
        return replies[0] if len(replies) == 1 else replies
    return value


def _text_of(result: Any) -> str | None:
    try:
        return str(result)
    except Exception:
        return None


def _trace_old_stream(stream: Method) -> Method:
    @wraps(stream)
    def traced(function: Any, *args: Any) -> Any:
        async def begin() -> Any:
            return stream(function, *args)

        tracer = Tracer.active
        return _stream(tracer, function, args, begin) if tracer else stream(function, *args)

    return traced


def _trace_stream(stream: Method) -> Method:
    @wraps(stream)
    async def traced(function: Any, context: Any) -> None:
        async def begin() -> Any:
            await stream(function, context)
            return context.result.value

        if (tracer := _tracer_for(function)) is None:
            await stream(function, context)
        else:
            chunks = _stream(tracer, function, (context,), begin)
            context.result = FunctionResult(function=function.metadata, value=chunks)

    return traced


async def _stream(
    tracer: Tracer, function: Any, args: tuple[Any, ...], begin: Method
) -> AsyncIterator[Any]:
    """Pass a stream on, and record it as the same call would be recorded without streaming."""
    call = _start(tracer, function, args)
    seen: list[Any] = []
    try:
        with _inside(call):
            stub = _enter_body(tracer, call, function, args)
            chunks = _each([stub.value] if stub else await begin())
        while True:
            # Only while a chunk is being made: between chunks, the caller's code runs.
            with _inside(call):
                chunk = await anext(chunks, _END)
            if chunk is _END:
                break
            if isinstance(chunk, FunctionResult) and "exception" in chunk.metadata:
                raise chunk.metadata["exception"]
            seen.append(chunk)
            yield chunk
        tracer.inject(call, "after")
    except BaseException as error:
        if not isinstance(error, GeneratorExit):
            tracer.fail(call, error)
            raise
    value: Any = seen
    if stub:
        value = stub.value
    elif function.is_prompt:
        value = "".join(str(chunk[0]) for chunk in seen if chunk)
    tracer.succeed(call, value, _text_of(FunctionResult(function=function.metadata, value=value)))


_END = object()


async def _each(chunks: Any) -> AsyncIterator[Any]:
    if hasattr(chunks, "__aiter__"):
        async for chunk in chunks:
            yield chunk
    else:
        for chunk in chunks if inspect.isgenerator(chunks) or type(chunks) is list else [chunks]:
            yield chunk


def _trace_parameters(gather: Method) -> Method:
    @wraps(gather)
    def traced(function: Any, *args: Any, **kwargs: Any) -> Any:
        gathered = gather(function, *args, **kwargs)
        if (tracer := _tracer_for(function)) and (call := current_call.get()):
            received = {
                name: gathered.get(name, parameter.default)
                for name, parameter in inspect.signature(function.method).parameters.items()
                if name in gathered or parameter.default is not parameter.empty
            }
            received |= gathered
            if "arguments" in gathered:
                call.read, call.fillers = {}, _fillers(function, call.arguments)
            tracer.receive(call, {k: v for k, v in received.items() if k not in INJECTED})
        return gathered

    return traced


def _fillers(function: Any, arguments: Any) -> set[str]:
    """The old executor makes an entry for `input` and each parameter, even with no value."""
    defaults = {parameter.name: parameter.default_value for parameter in function.parameters}
    return {
        name
        for name, default in (defaults | {"input": defaults.get("input")}).items()
        if dict.get(arguments, name, default) is default
    }


def _trace_reads() -> None:
    """Note the entries that a body reads from `arguments`; the rest cannot have mattered to it."""

    def reading(method: Method, *, one_entry: bool) -> Method:
        def traced(arguments: Any, *args: Any) -> Any:
            call = current_call.get()
            if call and call.read is not None and not _is_the_sdk_reading(call, arguments):
                # `**arguments` asks for the keys, and then for each entry.
                call.is_swept |= not one_entry
                for name in args[:1] if one_entry else list(dict.keys(arguments)):
                    is_news = name not in call.read and not (call.is_swept and name in call.fillers)
                    if is_news and dict.__contains__(arguments, name):
                        call.read[str(name)] = values.encode(dict.get(arguments, name))
            return method(arguments, *args)

        return traced

    for name in ("__getitem__", "__contains__", "get", "pop", "setdefault"):
        setattr(KernelArguments, name, reading(getattr(KernelArguments, name), one_entry=True))
    for name in ("__iter__", "__repr__", "keys", "values", "items", "copy"):
        setattr(KernelArguments, name, reading(getattr(KernelArguments, name), one_entry=False))


def _is_the_sdk_reading(call: Call, arguments: Any) -> bool:
    if arguments is not call.arguments:
        return True
    reader = sys._getframe(2).f_globals.get("__name__", "")
    # A body that copies its arguments for a nested call has not read them; that call is traced.
    return bool(reader == "copy" or reader.startswith(("semantic_kernel.", __package__)))


def _note_made_up_names() -> None:
    generate = naming.generate_random_ascii_name

    def noted(*args: Any, **kwargs: Any) -> str:
        # Drawing a name must not move the random sequence that the two sides share.
        state = random.getstate()
        random.seed(len(made_up_names))
        name: str = generate(*args, **kwargs)
        random.setstate(state)
        made_up_names.add(name)
        return name

    for name, module in list(sys.modules.items()):
        if name.startswith("semantic_kernel.") and generate.__name__ in vars(module):
            setattr(module, generate.__name__, noted)
