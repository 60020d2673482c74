"""What a captured program asks the model, and what it answers."""

import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from ..tracing import tracer
from ..tracing.patching import Function, around
from ..wire import SeenExchange
from . import log

# To be called whenever more is known of an exchange.
Tell = Callable[[], None]

# One for a call of the client, however often that is retried.
_exchange: ContextVar[tuple[SeenExchange, Tell] | None] = ContextVar("exchange", default=None)


class Observer(tracer.Consumer):
    """What is the same whether plans are captured or a whole program."""

    def begin_exchange(self, exchange: SeenExchange) -> Tell | None:
        """None if it is of no interest."""
        raise NotImplementedError

    @log.harmless()
    def see_request(self, request: tracer.Asking) -> None:
        log.show_values(dict(request.headers))
        if current := _exchange.get():
            exchange, tell = current
            exchange.path = urlsplit(request.url).path
            exchange.body = json.loads(request.json or "{}")
            tell()

    def see_dotenv(self, values: dict[str, str | None]) -> dict[str, str | None]:
        # The SDK reads its keys from `.env` without putting them into the environment.
        with log.harmless():
            log.show_variables(values)
        return values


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


@contextmanager
def _asking() -> Iterator[None]:
    assert isinstance(tracer.consumer, Observer)
    tell = tracer.consumer.begin_exchange(exchange := SeenExchange())
    token = _exchange.set(tell and (exchange, tell))
    try:
        yield
    finally:
        _exchange.reset(token)


@log.harmless()
def _keep(response: Any) -> None:
    if hasattr(response, "_iterator"):
        response._iterator = _kept(response._iterator, is_stream=True)
    elif hasattr(response, "model_dump"):
        _kept(response, is_stream=False)


def _keep_early(response: Any, is_stream: bool, key: str) -> tuple[Any, bool, str]:
    with log.harmless():
        response = _kept(response, is_stream)
    return response, is_stream, key


def _kept(response: Any, is_stream: bool) -> Any:
    if not (current := _exchange.get()):
        return response
    exchange, tell = current
    if is_stream:
        exchange.chunks = []
        tee = _tee_async if hasattr(response, "__aiter__") else _tee
        return tee(response, exchange.chunks, tell)
    exchange.response = _as_data(response)
    tell()
    return response


def _tee(chunks: Iterator[Any], kept: list[Any], tell: Tell) -> Iterator[Any]:
    try:
        for chunk in chunks:
            with log.harmless():
                kept.append(_as_data(chunk))
            yield chunk
    finally:
        tell()


async def _tee_async(chunks: AsyncIterator[Any], kept: list[Any], tell: Tell) -> AsyncIterator[Any]:
    try:
        async for chunk in chunks:
            with log.harmless():
                kept.append(_as_data(chunk))
            yield chunk
    finally:
        tell()


def _as_data(response: Any) -> Any:
    if not hasattr(response, "model_dump"):
        return json.loads(json.dumps(response.data))
    return response.model_dump(mode="json", exclude_unset=True, warnings=False)
