"""Tracing a function that takes a context: what its body reads there, and what it writes."""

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

_VARIABLES = "semantic_kernel.orchestration.context_variables"
# What the SDK calls a prompt that was given no name.
_MADE_UP = re.compile(r"f_([0-9a-f_]{36}|[A-Za-z]{16})")
_MADE_UP_PLUGIN = re.compile(r"^p_[A-Za-z]{16}-")
_GIVES_TEXT = re.compile(r"Out(Task)?String|Generator")
_END = object()

ContextFailure = type(wire.CONTEXT_FAILURE, (Exception,), {})


@dataclass(eq=False)
class _ContextCall(Call):
    """Its `arguments` are what the context held when it began."""

    variables: Any = None
    context: wire.ContextUse = field(default_factory=wire.ContextUse)

    def write(self, name: str, value: Any) -> None:
        self.variables[name] = value


class Contexts(Adapter):
    # The class of a function, as `module:Class`.
    function_class: str

    def field(self, function: Any, name: str) -> Any:
        return getattr(function, f"_{name}")

    def is_prompt(self, function: Any) -> bool:
        return bool(function.is_semantic)

    def body_of(self, function: Any) -> Any:
        return self.field(function, "function")

    def is_nameless(self, function: Any) -> bool:
        return function.is_semantic and bool(_MADE_UP.fullmatch(function.name))

    def name_of(self, function: Any) -> str:
        return _MADE_UP_PLUGIN.sub("", super().name_of(function))

    def text_parameter(self, function: Any) -> str:
        """The body's own name for the input, if it takes that as text."""
        if "InString" not in self.field(function, "delegate_type").name:
            return ""
        return next(iter(inspect.signature(self.body_of(function)).parameters))

    def trace_calls(self) -> None:
        for kind in ("native", "semantic"):
            around(f"{self.function_class}._invoke_{kind}{self.suffix}", self._invoke)
            around(f"{self.function_class}._invoke_{kind}_stream{self.suffix}", self._stream)

    def trace_bodies(self) -> None:
        when_imported(_VARIABLES, lambda module: _follow(module.ContextVariables))

    async def _invoke(
        self, original: Function, function: Any, context: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        if not self.is_traced(function):
            return await original(function, context, *args, **kwargs)
        call, earlier = self._begin(function, context), _failure(context)
        with _failing(call), call.running():
            if not (stub := self._enter(call)):
                context = await original(function, context, *args, **kwargs)
        self._end(call, context, earlier, stub)
        return context

    async def _stream(
        self, original: Function, function: Any, context: Any, /, *args: Any
    ) -> AsyncIterator[Any]:
        chunks = original(function, context, *args)
        # The stream of any other body is one ordinary call.
        if not inspect.isasyncgenfunction(self.body_of(function)) and not function.is_semantic:
            async for chunk in chunks:
                yield chunk
            return
        call, earlier = self._begin(function, context), _failure(context)
        with _failing(call), contextlib.suppress(GeneratorExit):
            with call.running():
                stub = self._enter(call)
            for chunk in stub or ():
                yield chunk
            while not stub:
                with call.running():
                    chunk = await anext(chunks, _END)
                if chunk is _END:
                    break
                yield chunk
        self._end(call, context, earlier, stub)

    def _begin(self, function: Any, context: Any) -> _ContextCall:
        held = dict(context.variables.variables)
        declared = {p.name.lower(): p.default_value for p in function.parameters}
        call = _ContextCall(
            self.name_of(function),
            function,
            held,
            list(held),
            self.is_operation(function),
            variables=context.variables,
            context=wire.ContextUse(declared, self.text_parameter(function)),
        )
        tracer.consumer.start(call)
        return call

    def _enter(self, call: _ContextCall) -> tuple[Any] | None:
        stub, received = tracer.consumer.stub_for(call), call.arguments
        if call.function.is_semantic:
            names = [parameter.name.lower() for parameter in call.function.parameters]
            received = {name: received.get(name) or "" for name in names}
        # Until the body runs, it might read any entry.
        tracer.consumer.receive(call, received)
        if stub and stub[0] is not None:
            call.variables.update(str(stub[0]))
        elif not stub and not call.function.is_semantic:
            call.read, call.context.has_run = {}, True
        return stub

    def _end(self, call: _ContextCall, context: Any, earlier: Any, stub: tuple[Any] | None) -> None:
        wrote = {
            name: value
            for name, value in context.variables.variables.items()
            if name not in call.arguments or call.arguments[name] is not value
        }
        is_new_text = "input" in wrote
        call.context.wrote = {k: values.encode(v) for k, v in wrote.items() if k != "input"}
        if (failure := _failure(context)) and failure != earlier:
            tracer.consumer.fail(call, failure[0] or ContextFailure(failure[1]))
            return
        with _failing(call):
            tracer.consumer.finish(call)
        text, kind = (
            context.variables.variables["input"],
            self.field(call.function, "delegate_type"),
        )
        is_new_text |= call.function.is_semantic or bool(_GIVES_TEXT.search(kind.name))
        tracer.consumer.succeed(call, stub[0] if stub else text if is_new_text else None, text)


def looked_up(body: CodeType) -> list[str]:
    """The texts that it has only as `x["text"]`, which raises if there is no such entry."""
    uses = [
        (load.argval.lower(), then.opname == "BINARY_SUBSCR")
        for load, then in pairwise(dis.get_instructions(body))
        if load.opname == "LOAD_CONST" and isinstance(load.argval, str)
    ]
    return sorted({name for name, _ in uses if (name, False) not in uses})


@contextlib.contextmanager
def _failing(call: Call) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        tracer.consumer.fail(call, error)
        raise


def _failure(context: Any) -> tuple[BaseException | None, str] | None:
    """A body may report one in its context, and return as if all were well."""
    return (
        (context.last_exception, context.last_error_description) if context.error_occurred else None
    )


def _follow(kind: Any) -> None:
    def reading(method: Function) -> Function:
        def traced(variables: Any, *args: Any, **kwargs: Any) -> Any:
            _note(variables, args[0] if args else kwargs.get("name", "input"))
            return method(variables, *args, **kwargs)

        return traced

    def attribute(variables: Any, name: str) -> Any:
        found = object.__getattribute__(variables, name)
        if name == "variables":
            reader = sys._getframe(1).f_globals.get("__name__", "")
            # With the bare dict in hand, a body can read any entry unseen.
            if not reader.startswith(("semantic_kernel.", "pydantic", "copy", __package__)):
                for key in list(found):
                    _note(variables, key)
        return found

    for name in ("__getitem__", "__contains__", "__str__", "get"):
        setattr(kind, name, reading(getattr(kind, name)))
    kind.input = property(reading(kind.input.fget))
    kind.__getattribute__ = attribute


def _note(variables: Any, name: object) -> None:
    call, key = tracer.current_call.get(), str(name).lower()
    if not isinstance(call, _ContextCall) or call.read is None or variables is not call.variables:
        return
    # What the body has put there itself is no input.
    if key in call.read or variables.variables.get(key) is not call.arguments.get(key):
        return
    if key in call.arguments:
        call.read[key] = values.encode(call.arguments[key])
    elif key not in call.context.missed:
        call.context.missed.append(key)
