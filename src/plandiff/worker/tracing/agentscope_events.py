"""Importing this module makes AgentScope's `SOPEngine` report to the tracer.

Each engine then reports its events, its final phase and the number of attempts at each step.
"""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

import agentscope.sop  # noqa: F401
from agentscope.event import CustomEvent

from . import tracer
from .patching import Function, around

# Only this many events are reported. The engine restarts a step that files no verdict for ever, as
# fast as it can.
_MAX_EVENTS = 10_000


async def _traced_reply_stream(
    reply_stream: Function, engine: Any, *args: Any, **kwargs: Any
) -> AsyncIterator[Any]:
    """Yield an engine's events and report each one, then report the engine's state at the end."""
    event_count = 0
    try:
        async with aclosing(reply_stream(engine, *args, **kwargs)) as events:
            async for event in events:
                event_count += 1
                if event_count <= _MAX_EVENTS:
                    tracer.consumer.on_runtime_event(_describe_event(event))
                yield event
    finally:
        tracer.consumer.on_runtime_event(
            {
                "event": "stream ended",
                "phase": engine.phase.value,
                "verdicts": [len(step.verifications) for step in engine.state.steps],
            }
        )


def _describe_event(event: Any) -> dict[str, Any]:
    """Return an event as plain data, without its ids and times, which differ in every run."""
    if isinstance(event, CustomEvent):
        return {**event.value, "event": event.name}
    return {"event": type(event).__name__}


around("agentscope.sop:SOPEngine.reply_stream", _traced_reply_stream)
