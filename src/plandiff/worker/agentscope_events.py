"""On import, makes every `SOPEngine` report its events, phases and attempts to the tracer."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import wraps
from typing import Any

from agentscope.event import CustomEvent
from agentscope.sop import SOPEngine

from .tracer import Tracer

# A step that files no verdict is started again for ever, as fast as the engine can go.
_MOST_EVENTS = 10_000

_reply_stream = SOPEngine.reply_stream


@wraps(_reply_stream)
async def _watched(engine: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
    seen = 0
    try:
        async with aclosing(_reply_stream(engine, *args, **kwargs)) as events:
            async for event in events:
                seen += 1
                if seen <= _MOST_EVENTS:
                    _note(_describe(event))
                yield event
    finally:
        _note(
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


def _note(event: dict[str, Any]) -> None:
    if tracer := Tracer.active:
        tracer.note_event(event)


SOPEngine.reply_stream = _watched
