"""What a plan's steps ask the model, and what it answers. The planner asks outside any plan."""

import functools
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from . import invocations, log

Exchange = dict[str, Any]

# One for a call of the client, however often that is retried.
_exchange: ContextVar[Exchange | None] = ContextVar("exchange", default=None)


def watch_clients(module: Any) -> None:
    build = module.BaseClient._build_request
    ask, ask_async = module.SyncAPIClient.request, module.AsyncAPIClient.request

    @functools.wraps(build)
    def built(*args: Any, **kwargs: Any) -> Any:
        request = build(*args, **kwargs)
        with log.harmless():
            log.show_values(dict(request.headers))
            if (exchange := _exchange.get()) is not None:
                exchange["path"] = request.url.path
                if request.method == "POST" and "json" in request.headers.get("content-type", ""):
                    exchange["body"] = json.loads(request.content)
        return request

    @functools.wraps(ask)
    def asked(*args: Any, **kwargs: Any) -> Any:
        with _asking() as exchange:
            return _keep(ask(*args, **kwargs), exchange)

    @functools.wraps(ask_async)
    async def asked_async(*args: Any, **kwargs: Any) -> Any:
        with _asking() as exchange:
            return _keep(await ask_async(*args, **kwargs), exchange)

    module.BaseClient._build_request = built
    module.SyncAPIClient.request, module.AsyncAPIClient.request = asked, asked_async


@contextmanager
def _asking() -> Iterator[Exchange | None]:
    exchange: Exchange | None = None
    if invocation := invocations.current.get():
        invocation.exchanges.append(exchange := {})
    token = _exchange.set(exchange)
    try:
        yield exchange
    finally:
        _exchange.reset(token)


def _keep(response: Any, exchange: Exchange | None) -> Any:
    if exchange is not None:
        with log.harmless():
            if hasattr(response, "_iterator"):
                tee = _tee_async if hasattr(response, "__aiter__") else _tee
                response._iterator = tee(response._iterator, exchange.setdefault("chunks", []))
            elif hasattr(response, "model_dump"):
                exchange["response"] = _as_data(response)
    return response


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
    return response.model_dump(mode="json", exclude_unset=True, warnings=False)
