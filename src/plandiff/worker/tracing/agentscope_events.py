"""On import, makes every `SOPEngine` report its events, phases and attempts to the tracer."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

import agentscope.sop  # noqa: F401
from agentscope.event import CustomEvent

from . import tracer
from .patching import Function, around

# A step that files no verdict is started again for ever, as fast as the engine can go.
_MOST_EVENTS = 10_000


async def _watched(
    reply_stream: Function, engine: Any, *args: Any, **kwargs: Any
) -> AsyncIterator[Any]:
    seen = 0
    try:
        async with aclosing(reply_stream(engine, *args, **kwargs)) as events:
            async for event in events:
                seen += 1
                if seen <= _MOST_EVENTS:
                    tracer.consumer.see_runtime(_describe(event))
                yield event
    finally:
        tracer.consumer.see_runtime(
            {
                "event": "stream ended",
                "phase": engine.phase.value,
                "verdicts": [len(step.verifications) for step in engine.state.steps],
            }
        )


def _describe(event: Any) -> dict[str, Any]:
    """Leaves out ids and times, which differ in every run."""
    if isinstance(event, CustomEvent):
        return {**event.value, "event": event.name}
    return {"event": type(event).__name__}


around("agentscope.sop:SOPEngine.reply_stream", _watched)
