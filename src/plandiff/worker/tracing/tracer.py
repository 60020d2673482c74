"""The one tracer. Its hooks tell a consumer what happens: a run's recorder, or capture's observer.

The hooks on the SDK are in `sdk`, since their places differ with the release.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, MutableMapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlsplit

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
    context: wire.ContextUse | None = None

    def write(self, name: str, value: Any) -> None:
        """Set an entry as the body could have, for the caller to find."""
        self.arguments[name] = value

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        token = current_call.set(self)
        try:
            yield
        finally:
            current_call.reset(token)


@dataclass
class PlanRun:
    """A plan that is being invoked, in the SDK's own objects."""

    # None for the basic planner, which runs its `reply` as it is.
    plan: Any
    # What has the functions: a kernel or a context, if there is one.
    kernel: Any
    arguments: Any = None
    reply: str = ""
    has_context: bool = False
    result: Any = None


@dataclass
class Asking:
    """A request that an OpenAI client is about to send. Its URL and headers may be changed."""

    url: str
    headers: MutableMapping[str, str]


class Detour(NamedTuple):
    """The host's port, and the value of the header that tells it which answer to give."""

    port: int
    answer: str


class Keeper(NamedTuple):
    """Takes an answer's status and headers, and then each piece of its body as that arrives."""

    head: Callable[[wire.Incoming], None]
    piece: Callable[[bytes], None]


class Passage(NamedTuple):
    """What is to become of an HTTP request."""

    is_traced: bool = True
    detour: Detour | None = None
    keeper: Keeper | None = None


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

    def following(self, run: PlanRun) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def see_goal(self, goal: str) -> str | None:
        """A planner is about to ask for a plan. With a label for that, its calls are not traced."""
        return None

    def see_answer(self, goal: str, answer: str) -> None:
        """A stepwise planner has come to its end."""

    def see_request(self, request: Asking) -> None: ...

    def see_http(self, request: wire.Outgoing) -> Passage:
        return UNTRACED

    def see_dotenv(self, path: str, values: dict[str, str | None]) -> dict[str, str | None]:
        return values

    def see_runtime(self, event: dict[str, Any]) -> None:
        """A target's runtime did something of its own."""


consumer = Consumer()
current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)
# While a planner asks the model: the call that it runs in, and the label of its own requests.
planning: ContextVar[tuple[Call | None, str] | None] = ContextVar("planning", default=None)
_model_clients_host: ContextVar[str] = ContextVar("model_clients_host", default="")


def planners_label() -> str:
    """Empty unless it is a planner itself that is at work here, and not one of its steps."""
    planner = planning.get()
    return planner[1] if planner and planner[0] is current_call.get() else ""


def is_from_model_client(url: str) -> bool:
    """Check whether a request that is being sent is the one that an OpenAI client just built."""
    is_the_one = urlsplit(url).hostname == _model_clients_host.get()
    if is_the_one:
        _model_clients_host.set("")
    return is_the_one


def trace_libraries() -> None:
    def see(url: str, headers: MutableMapping[str, str]) -> str:
        consumer.see_request(asking := Asking(url, headers))
        _model_clients_host.set(urlsplit(asking.url).hostname or "")
        return asking.url

    def build_request(build: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        request = build(*args, **kwargs)
        if (url := see(str(request.url), request.headers)) != str(request.url):
            request.url = type(request.url)(url)
            request.headers["Host"] = request.url.netloc.decode()
        return request

    def prepare(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        url, headers, data = original(*args, **kwargs)
        return see(url, headers), headers, data

    def read_dotenv(read: Callable[..., Any], file: Any) -> Any:
        return consumer.see_dotenv(os.fspath(file.dotenv_path or ""), read(file))

    # The second is openai's client before its first major version.
    around("openai._base_client:BaseClient._build_request", build_request)
    around("openai.api_requestor:APIRequestor._prepare_request_raw", prepare)
    around("dotenv.main:DotEnv.dict", read_dotenv)
