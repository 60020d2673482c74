"""The one tracer. Its hooks tell a consumer what happens: a run's recorder, or capture's observer.

The hooks on the SDK are in `sdk`, since their places differ with the release.
"""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .. import wire
from .patching import around


@dataclass(eq=False)
class Call:
    name: str
    # The SDK's own objects.
    function: Any
    arguments: Any
    # The names of the parameters that the caller is to fill in.
    declared: list[str]
    is_operation: bool
    parent: "Call | None" = field(default_factory=lambda: current_call.get())
    # The entries of `arguments` that the body has read, if it was handed them.
    read: dict[str, Any] | None = None
    # The entries that the executor put there unasked, and that a sweep of them all passes over.
    fillers: set[str] = field(default_factory=set)
    is_swept: bool = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        token = current_call.set(self)
        try:
            yield
        finally:
            current_call.reset(token)


class Passage(NamedTuple):
    """What is to become of an HTTP request."""

    is_traced: bool = True
    # Where to send it instead.
    detour: str = ""
    # Takes its answer.
    keep: Callable[[wire.Incoming], None] | None = None


UNTRACED = Passage(is_traced=False)


class Consumer:
    """As it stands, this one lets everything pass."""

    def start(self, call: Call) -> None: ...

    def stub_for(self, call: Call) -> tuple[Any] | None:
        """The value to give in place of running the body."""
        return None

    def receive(self, call: Call, received: dict[str, Any]) -> None:
        """The body is about to get these. An exception from here is the call's own."""

    def finish(self, call: Call) -> None:
        """The body has returned. An exception from here is the call's own too."""

    def succeed(self, call: Call, value: Any, result: Any) -> None: ...

    def fail(self, call: Call, error: BaseException) -> None: ...

    async def run_plan(
        self, plan: Any, kernel: Any, arguments: Any, run: Callable[[], Awaitable[Any]]
    ) -> Any:
        return await run()

    def see_request(self, request: Any) -> None:
        """An OpenAI client is about to send this, which may still be changed."""

    def see_http(self, request: wire.Outgoing) -> Passage:
        return UNTRACED

    def see_dotenv(self, values: dict[str, str | None]) -> dict[str, str | None]:
        return values

    def see_runtime(self, event: dict[str, Any]) -> None:
        """A target's runtime did something of its own."""


consumer = Consumer()
current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)


def trace_libraries() -> None:
    def build_request(build: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        consumer.see_request(request := build(*args, **kwargs))
        return request

    around("openai._base_client:BaseClient._build_request", build_request)
    around("dotenv.main:DotEnv.dict", lambda read, file: consumer.see_dotenv(read(file)))
