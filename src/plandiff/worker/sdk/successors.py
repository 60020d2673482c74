"""This module holds what the adapters of the SDK's successors have in common.

A successor is a framework without a kernel, to which a whole program can move. Its adapter is the
class `Adapter` in the file `successor_PACKAGE.py`. It reports two things to the tracer: the calls
of tools, and turns. A turn is one question to the model, with all the rounds of tool calls that it
takes. The host lines the turns up with the old side's prompts.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import cache
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, ClassVar, NamedTuple

from .. import ownership, wire
from ..tracing import failures, lines, tracer
from ..tracing.patching import Function, when_imported
from ..tracing.tracer import Call

_END_OF_STREAM = object()


class Tool(NamedTuple):
    """A Tool describes a successor's function with the attributes of a kernel function."""

    method: Function
    is_prompt: bool = False


class Successor:
    """A Successor is the base class of the adapters, with the tracing that any of them needs."""

    # This is the distribution whose version is the framework's.
    distribution: ClassVar[str]
    # This holds what to do about each cause, in the framework's own terms.
    remedies: ClassVar[Mapping[str, str]]

    def __init__(self, name: str) -> None:
        self._name = name

    def label(self) -> str:
        """Return the framework's name and its installed version."""
        return f"{self._name} {version(self.distribution)}"

    def warm_up(self) -> None:
        """Import the parts of the framework that nearly every program uses."""
        raise NotImplementedError

    def patch(self) -> None:
        """Wrap the framework's tool calls and turns in the `trace_` methods below."""
        raise NotImplementedError

    def trace_program(self, send: Callable[[wire.Event], None]) -> None:
        """Trace this process's use of the framework, and tell the host once it is imported."""
        package = ownership.SUCCESSORS[self._name]
        failures.count_as_sdk(package)
        self.patch()
        lines.report_function_starts(send)
        when_imported(package, lambda _: send(wire.SuccessorUsed(self.label(), {**self.remedies})))

    def trace_tool(
        self, name: str, body: Function, arguments: dict[str, Any], run_body: Function
    ) -> Any:
        """Trace one call of a tool, whose body `run_body` runs unless the case has a stub for it.

        Return the tool's value, or a coroutine if that is what its body gives.
        """

        def begin() -> tuple[Call, Any]:
            """Start the call, and return it with its stub's value or with what its body gives."""
            call = Call(name, Tool(body), arguments, [*arguments], is_operation=False)
            tracer.consumer.start(call)
            with call.reporting_failure(), call.running():
                stub = tracer.consumer.stub_for(call)
                tracer.consumer.receive(call, _with_defaults(body, arguments))
                return call, stub[0] if stub else run_body()

        async def begin_when_awaited() -> Any:
            return await _end_when_awaited(*begin())

        if inspect.iscoroutinefunction(body):
            return begin_when_awaited()
        call, value = begin()
        return _end_when_awaited(call, value) if inspect.isawaitable(value) else _end(call, value)

    async def trace_turn(self, agent: str, response: Awaitable[Any]) -> Any:
        """Await and return the model's response to a question, traced as an agent's turn."""
        turn = _start_turn(agent)
        with turn.reporting_failure(), turn.running():
            result = await response
        _end(turn, str(result))
        return result

    async def trace_streamed_turn(self, agent: str, updates: Any) -> AsyncIterator[Any]:
        """Yield the updates of a streamed response, and trace them as an agent's turn."""
        turn, text = _start_turn(agent), ""
        try:
            while True:
                # The caller's code runs between the updates, and is no part of the turn.
                with turn.reporting_failure(), turn.running():
                    update = await anext(updates, _END_OF_STREAM)
                if update is _END_OF_STREAM:
                    break
                text += str(update)
                yield update
        except GeneratorExit:
            await updates.aclose()
        _end(turn, text)


@cache
def installed_successor() -> Successor | None:
    """Return the adapter of the successor that is installed, or None if there is none."""
    for name, package in ownership.SUCCESSORS.items():
        if find_spec(package):
            adapter: Successor = import_module(f".successor_{package}", __package__).Adapter(name)
            return adapter
    return None


def _start_turn(agent: str) -> Call:
    turn = Call(agent, None, {}, [], is_operation=False, is_turn=True)
    tracer.consumer.start(turn)
    return turn


def _end(call: Call, value: Any) -> Any:
    """End a call with a value, and return that value."""
    with call.reporting_failure():
        tracer.consumer.finish(call)
    tracer.consumer.succeed(call, value, value)
    return value


async def _end_when_awaited(call: Call, value: Any) -> Any:
    """Await a body's value if need be, and then end the call as `_end` does."""
    if inspect.isawaitable(value):
        with call.reporting_failure(), call.running():
            value = await value
    return _end(call, value)


def _with_defaults(body: Function, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return a call's arguments, with the defaults that Python will fill in."""
    parameters = inspect.signature(body).parameters.values()
    # The keywords that a `partial` has fixed look like defaults, and are no arguments of the tool.
    fixed = getattr(body, "keywords", ())
    defaults = {
        p.name: p.default for p in parameters if p.default is not p.empty and p.name not in fixed
    }
    return defaults | arguments
