"""What a plan's steps ask the model, and what it answers. The planner asks outside any plan."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from ..tracing.patching import Function, around
from ..tracing.tracer import Asking
from ..wire import SeenExchange
from . import log

# One for a call of the client, however often that is retried.
_exchange: ContextVar[SeenExchange | None] = ContextVar("exchange", default=None)


def trace_replies() -> None:
    def ask(request: Function, /, *args: Any, **kwargs: Any) -> Any:
        with _asking():
            _keep(response := request(*args, **kwargs))
        return response

    async def ask_async(request: Function, /, *args: Any, **kwargs: Any) -> Any:
        with _asking():
            _keep(response := await request(*args, **kwargs))
        return response

    def ask_early(request: Function, /, *args: Any, **kwargs: Any) -> Any:
        with _asking():
            return _keep_early(*request(*args, **kwargs))

    async def ask_early_async(request: Function, /, *args: Any, **kwargs: Any) -> Any:
        with _asking():
            return _keep_early(*await request(*args, **kwargs))

    # The first two are openai's client before its first major version.
    around("openai.api_requestor:APIRequestor.request", ask_early)
    around("openai.api_requestor:APIRequestor.arequest", ask_early_async)
    around("openai._base_client:SyncAPIClient.request", ask)
    around("openai._base_client:AsyncAPIClient.request", ask_async)


def is_asking_a_model() -> bool:
    return _exchange.get() is not None


def note_request(request: Asking) -> None:
    log.show_values(dict(request.headers))
    if exchange := _exchange.get():
        exchange.path = urlsplit(request.url).path
        exchange.body = json.loads(request.json or "{}")


@contextmanager
def _asking() -> Iterator[None]:
    exchange = None
    if invocation := log.invocation.get():
        invocation.exchanges.append(exchange := SeenExchange())
    token = _exchange.set(exchange)
    try:
        yield
    finally:
        _exchange.reset(token)


@log.harmless()
def _keep(response: Any) -> None:
    if (exchange := _exchange.get()) and hasattr(response, "_iterator"):
        tee = _tee_async if hasattr(response, "__aiter__") else _tee
        exchange.chunks = []
        response._iterator = tee(response._iterator, exchange.chunks)
    elif exchange and hasattr(response, "model_dump"):
        exchange.response = _as_data(response)


def _keep_early(response: Any, is_stream: bool, key: str) -> tuple[Any, bool, str]:
    with log.harmless():
        if (exchange := _exchange.get()) and is_stream:
            exchange.chunks = []
            tee = _tee_async if hasattr(response, "__aiter__") else _tee
            response = tee(response, exchange.chunks)
        elif exchange:
            exchange.response = _as_data(response)
    return response, is_stream, key


def _tee(chunks: Iterator[Any], kept: list[Any]) -> Iterator[Any]:
    for chunk in chunks:
        with log.harmless():
            kept.append(_as_data(chunk))
        yield chunk


async def _tee_async(chunks: AsyncIterator[Any], kept: list[Any]) -> AsyncIterator[Any]:
    async for chunk in chunks:
        with log.harmless():
            kept.append(_as_data(chunk))
        yield chunk


def _as_data(response: Any) -> Any:
    if not hasattr(response, "model_dump"):
        return json.loads(json.dumps(response.data))
    return response.model_dump(mode="json", exclude_unset=True, warnings=False)
