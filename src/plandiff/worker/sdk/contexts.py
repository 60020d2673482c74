"""This module traces calls in the early SDK releases, where functions share a context.

A context holds text variables, and the variable `input` carries each function's input and result.
The tracer is told which variables a function's body reads, and which it writes.
"""

import contextlib
import dis
import inspect
import re
import sys
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from types import CodeType
from typing import Any

from .. import wire
from ..tracing import tracer, values
from ..tracing.patching import Function, around, when_imported
from ..tracing.tracer import Call
from .adapter import Adapter

_VARIABLES_MODULE = "semantic_kernel.orchestration.context_variables"
# These match the names that the SDK makes up for an unnamed prompt, and for an unnamed plugin.
_GENERATED_NAME = re.compile(r"f_([0-9a-f_]{36}|[A-Za-z]{16})")
_GENERATED_PLUGIN_PREFIX = re.compile(r"^p_[A-Za-z]{16}-")
# This matches the SDK's names for the kinds of signature (delegate types) that return text.
_RETURNS_TEXT = re.compile(r"Out(Task)?String|Generator")
_END_OF_STREAM = object()

# This is the traced error of a body that called `context.fail` without an exception.
ContextFailure = type(wire.CONTEXT_FAILURE, (Exception,), {})


@dataclass(eq=False)
class _ContextCall(Call):
    """A _ContextCall is a call whose `arguments` are a copy of the context's variables at first."""

    # The SDK's live `ContextVariables` object.
    variables: Any = None
    # The record, for the trace, of what the call does with its context.
    context: wire.ContextUse = field(default_factory=wire.ContextUse)

    def write(self, name: str, value: Any) -> None:
        """Set a variable in the live context, as the function's body could have."""
        self.variables[name] = value


class Contexts(Adapter):
    """This is the base of the adapters for the releases whose functions share a context.

    In its methods, a stub is a tuple of one value, which a call gives without running its body.
    """

    # The SDK's class for a function, as `module:Class`.
    function_class: str

    def function_field(self, function: Any, name: str) -> Any:
        """Return a field of a function, which is private in the earliest releases."""
        return getattr(function, f"_{name}")

    def is_prompt(self, function: Any) -> bool:
        return bool(function.is_semantic)

    def body_of(self, function: Any) -> Any:
        """Return the Python callable that a function wraps, which even a prompt has here."""
        return self.function_field(function, "function")

    def has_generated_name(self, function: Any) -> bool:
        return function.is_semantic and bool(_GENERATED_NAME.fullmatch(function.name))

    def name_of(self, function: Any) -> str:
        """Return a function's name in a trace, without any plugin name that the SDK made up."""
        return _GENERATED_PLUGIN_PREFIX.sub("", super().name_of(function))

    def text_parameter(self, function: Any) -> str:
        """Return the name of the body's parameter that gets the input as text, or "" if none."""
        if "InString" not in self.function_field(function, "delegate_type").name:
            return ""
        return next(iter(inspect.signature(self.body_of(function)).parameters))

    def trace_calls(self) -> None:
        for kind in ("native", "semantic"):
            method = f"{self.function_class}._invoke_{kind}"
            around(f"{method}{self.async_suffix}", self._invoke_in_context)
            around(f"{method}_stream{self.async_suffix}", self._stream_in_context)

    def trace_bodies(self) -> None:
        """Patch the SDK so that the tracer sees which context variables each body reads."""
        when_imported(_VARIABLES_MODULE, lambda module: _trace_reads(module.ContextVariables))

    async def _invoke_in_context(
        self, original: Function, function: Any, context: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        """Run and trace a function, or apply its stub, and return the resulting context."""
        if not self.is_traced(function):
            return await original(function, context, *args, **kwargs)
        call = self._start_context_call(function, context)
        earlier_failure = _reported_failure(context)
        with _failure_traced(call), call.running():
            stub = self._enter_context_body(call)
            if not stub:
                context = await original(function, context, *args, **kwargs)
        self._end_context_call(call, context, earlier_failure, stub)
        return context

    async def _stream_in_context(
        self, original: Function, function: Any, context: Any, /, *args: Any
    ) -> AsyncIterator[Any]:
        """Yield the chunks of a streamed call, or its stub as one chunk, and trace the call."""
        chunks = original(function, context, *args)
        # Only a prompt or an async generator really streams. The SDK streams any other body by
        # making one ordinary call, which is traced anyway.
        if not inspect.isasyncgenfunction(self.body_of(function)) and not function.is_semantic:
            async for chunk in chunks:
                yield chunk
            return
        call = self._start_context_call(function, context)
        earlier_failure = _reported_failure(context)
        with _failure_traced(call), contextlib.suppress(GeneratorExit):
            with call.running():
                stub = self._enter_context_body(call)
            if stub:
                yield stub[0]
            else:
                while True:
                    with call.running():
                        chunk = await anext(chunks, _END_OF_STREAM)
                    if chunk is _END_OF_STREAM:
                        break
                    yield chunk
        self._end_context_call(call, context, earlier_failure, stub)

    def _start_context_call(self, function: Any, context: Any) -> _ContextCall:
        """Tell the tracer that a call of a function starts, and return the record of that call."""
        initial_variables = dict(context.variables.variables)
        defaults = {p.name.lower(): p.default_value for p in function.parameters}
        call = _ContextCall(
            self.name_of(function),
            function,
            initial_variables,
            list(initial_variables),
            self.is_operation(function),
            variables=context.variables,
            context=wire.ContextUse(defaults, self.text_parameter(function)),
        )
        tracer.consumer.start(call)
        return call

    def _enter_context_body(self, call: _ContextCall) -> tuple[Any] | None:
        """Tell the tracer what a call receives, and return the call's stub or None.

        A stub's value, unless it is None, is put into the context as the new input. If a Python
        body is going to run, the recording of its reads begins.
        """
        stub = tracer.consumer.stub_for(call)
        # Until a Python body has run, it might read any variable, so all count as received.
        received = call.arguments
        if call.function.is_semantic:
            names = [parameter.name.lower() for parameter in call.function.parameters]
            received = {name: call.arguments.get(name) or "" for name in names}
        tracer.consumer.receive(call, received)
        if stub and stub[0] is not None:
            call.variables.update(str(stub[0]))
        elif not stub and not call.function.is_semantic:
            call.read = {}
            call.context.has_run = True
        return stub

    def _end_context_call(
        self, call: _ContextCall, context: Any, earlier_failure: Any, stub: tuple[Any] | None
    ) -> None:
        """Record the variables that a call wrote, and tell the tracer how the call ended.

        The call has failed if the context reports a failure other than `earlier_failure`.
        Otherwise its value is the stub's, or the new input, or None if it produced no text.
        """
        written = {
            name: value
            for name, value in context.variables.variables.items()
            if name not in call.arguments or call.arguments[name] is not value
        }
        call.context.wrote = {k: values.encode(v) for k, v in written.items() if k != "input"}
        failure = _reported_failure(context)
        if failure and failure != earlier_failure:
            exception, description = failure
            tracer.consumer.fail(call, exception or ContextFailure(description))
            return
        with _failure_traced(call):
            tracer.consumer.finish(call)
        text = context.variables.variables["input"]
        delegate_type = self.function_field(call.function, "delegate_type")
        returns_text = call.function.is_semantic or bool(_RETURNS_TEXT.search(delegate_type.name))
        if stub:
            value = stub[0]
        elif returns_text or "input" in written:
            value = text
        else:
            value = None
        tracer.consumer.succeed(call, value, text)


def required_keys(body: CodeType) -> list[str]:
    """Return the string constants that some code uses only as `x["key"]`, sorted and lowered.

    Such a look-up raises if the key is missing, so a body requires a variable of each name.
    """
    used_as_key = set()
    used_otherwise = set()
    for instruction, following in pairwise(dis.get_instructions(body)):
        if instruction.opname == "LOAD_CONST" and isinstance(instruction.argval, str):
            if following.opname == "BINARY_SUBSCR":
                used_as_key.add(instruction.argval.lower())
            else:
                used_otherwise.add(instruction.argval.lower())
    return sorted(used_as_key - used_otherwise)


@contextlib.contextmanager
def _failure_traced(call: Call) -> Iterator[None]:
    """Trace any error in the block as the call's failure, and let the error go on."""
    try:
        yield
    except BaseException as error:
        tracer.consumer.fail(call, error)
        raise


def _reported_failure(context: Any) -> tuple[BaseException | None, str] | None:
    """Return the exception and the description of the failure in a context, or None.

    A body may report a failure in its context, and then return as if all were well.
    """
    if not context.error_occurred:
        return None
    return context.last_exception, context.last_error_description


def _trace_reads(variables_class: Any) -> None:
    """Patch the SDK's `ContextVariables` class so that each read of a variable is recorded."""

    def recording_reads(method: Function) -> Function:
        """Wrap a method that reads one variable: the one it is passed, or else `input`."""

        def traced(variables: Any, *args: Any, **kwargs: Any) -> Any:
            _record_read(variables, args[0] if args else kwargs.get("name", "input"))
            return method(variables, *args, **kwargs)

        return traced

    def get_attribute(variables: Any, name: str) -> Any:
        """Return an attribute, counting user code's access to the inner dict as a read of all."""
        value = object.__getattribute__(variables, name)
        if name == "variables":
            reader = sys._getframe(1).f_globals.get("__name__", "")
            # With the bare dict in hand, a body can read any entry unseen.
            if not reader.startswith(("semantic_kernel.", "pydantic", "copy", __package__)):
                for key in list(value):
                    _record_read(variables, key)
        return value

    for name in ("__getitem__", "__contains__", "__str__", "get"):
        setattr(variables_class, name, recording_reads(getattr(variables_class, name)))
    variables_class.input = property(recording_reads(variables_class.input.fget))
    variables_class.__getattribute__ = get_attribute


def _record_read(variables: Any, name: object) -> None:
    """Record that the current call's body read a variable of its context, or found it missing."""
    call = tracer.current_call.get()
    key = str(name).lower()
    if not isinstance(call, _ContextCall) or call.read is None or variables is not call.variables:
        return
    # A value that the body has put there itself is not one of the body's inputs.
    if key in call.read or variables.variables.get(key) is not call.arguments.get(key):
        return
    if key in call.arguments:
        call.read[key] = values.encode(call.arguments[key])
    elif key not in call.context.missed:
        call.context.missed.append(key)
