"""The tracer hooks into libraries, and tells one consumer what the user's code does.

The consumer is the recorder in a run, and the observer in a capture. The hooks on the SDK itself
are in the `sdk` package, because their places differ from one release to the next.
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
    """A Call is one call of a kernel function, while the call is in progress."""

    name: str
    # The SDK's own object for the function.
    function: Any
    # The SDK's own dict of arguments.
    arguments: Any
    # The names of the parameters that the caller is to fill in.
    declared: list[str]
    # Whether the function is an operation from an OpenAPI file.
    is_operation: bool
    # Whether this is no function's call, but one question that a successor puts to the model.
    is_turn: bool = False
    # The call whose body made this call, or None for a top-level step.
    parent: "Call | None" = field(default_factory=lambda: current_call.get())
    # The entries of `arguments` that the body has read, or None if the body does not get them.
    read: dict[str, Any] | None = None
    # This holds the text of each object that a prompt is given, which is all that the prompt sees.
    texts: dict[str, str] = field(default_factory=dict)
    # The names of the entries that the old executor added to `arguments` without being asked. They
    # do not count as read when the body merely goes through all the entries.
    fillers: set[str] = field(default_factory=set)
    # Whether the body has gone through all of `arguments`, as by iterating or copying.
    has_read_all: bool = False
    # What the call did with its context, on an SDK that passes a context in place of arguments.
    context: wire.ContextUse | None = None

    def write(self, name: str, value: Any) -> None:
        """Set an entry of the call's arguments, as the body could have, for the caller to find."""
        self.arguments[name] = value

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Make this call the `current_call` inside a `with` block."""
        token = current_call.set(self)
        try:
            yield
        finally:
            current_call.reset(token)

    @contextlib.contextmanager
    def reporting_failure(self) -> Iterator[None]:
        """Tell the consumer that this call has failed, if an error leaves a `with` block."""
        try:
            yield
        except BaseException as error:
            consumer.fail(self, error)
            raise


@dataclass
class PlanRun:
    """A PlanRun holds the SDK's own objects for one invocation of a plan."""

    # The SDK's `Plan`, or None for the basic planner, which runs `reply` directly.
    plan: Any
    # The kernel or the context that has the plan's functions, if there is one.
    kernel: Any
    arguments: Any = None
    # The model's reply that serves the basic planner as its plan.
    reply: str = ""
    # Whether the plan was invoked with a context.
    has_context: bool = False
    # What the plan returned, once it has ended.
    result: Any = None


@dataclass
class ModelClientRequest:
    """An OpenAI client is about to send this request. A consumer may change its URL and headers."""

    url: str
    headers: MutableMapping[str, str]


class Detour(NamedTuple):
    """A Detour sends an HTTP request to the host, which answers in place of the real service."""

    # The host's port on loopback.
    port: int
    # The value of `wire.ANSWER_HEADER`, which tells the host which answer to give.
    answer: str


class ResponseKeeper(NamedTuple):
    """A `ResponseKeeper` holds the two callbacks that record an HTTP response as it arrives."""

    # This is called once, with the status and the headers.
    keep_head: Callable[[wire.IncomingResponse], None]
    # This is called with each chunk of the body.
    keep_piece: Callable[[bytes], None]


class RequestHandling(NamedTuple):
    """A `RequestHandling` is a consumer's decision on how one HTTP request is to be handled."""

    # Whether the request is part of the trace. If it is, its connection is no blind spot.
    is_traced: bool = True
    # Where to send the request instead, or None to send it to its real address.
    detour: Detour | None = None
    # The callbacks that record the response, or None if the response is not recorded.
    keeper: ResponseKeeper | None = None


UNTRACED = RequestHandling(is_traced=False)


class Consumer:
    """A Consumer is told of each thing that the tracer sees, and may step in.

    This base class records nothing and changes nothing.
    """

    def start(self, call: Call) -> None:
        """Note that a call begins, before the SDK converts its arguments."""

    def stub_for(self, call: Call) -> tuple[Any] | None:
        """Return a 1-tuple with the value to use in place of running the body, or None to run it.

        The tuple is needed because the value itself may be None.
        """
        return None

    def receive(self, call: Call, received: dict[str, Any]) -> None:
        """Note the arguments that the body is about to get. An error from here fails the call."""

    def finish(self, call: Call) -> None:
        """Note that the body has returned. An error from here still fails the call."""

    def succeed(self, call: Call, value: Any, result: Any) -> None:
        """Note that a call has ended with `value`, which the SDK has wrapped as `result`."""

    def fail(self, call: Call, error: BaseException) -> None:
        """Note that a call has ended with an error."""

    def around_plan(self, run: PlanRun) -> contextlib.AbstractContextManager[None]:
        """Return a context manager inside which a plan is to run."""
        return contextlib.nullcontext()

    def on_goal(self, goal: str) -> str | None:
        """Note that a planner is about to ask the model for a plan, and return a label or None.

        With a label, the planner's requests carry that label, and its calls are not traced.
        """
        return None

    def on_final_answer(self, goal: str, answer: str) -> None:
        """Note that a stepwise planner has come to its final answer."""

    def on_model_request(self, request: ModelClientRequest) -> None:
        """Note, and perhaps change, a request that an OpenAI client is about to send."""

    def on_http_request(self, request: wire.OutgoingRequest) -> RequestHandling:
        """Decide how to handle an HTTP request that any client is about to send."""
        return UNTRACED

    def on_dotenv(self, path: str, values: dict[str, str | None]) -> dict[str, str | None]:
        """Return the variables that the user's code is to get from a `.env` file with `values`."""
        return values

    def on_runtime_event(self, event: dict[str, Any]) -> None:
        """Note an event that a target's runtime, such as AgentScope's engine, has reported."""


# A run or a capture replaces this with its own consumer.
consumer = Consumer()
# This is the innermost call whose body is running in this thread or task.
current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)
# While a planner is at work, this holds the call that the planner runs in, and the label for the
# planner's own requests.
planning: ContextVar[tuple[Call | None, str] | None] = ContextVar("planning", default=None)
# This is the host name of the request that an OpenAI client has built and not yet sent.
_pending_model_host: ContextVar[str] = ContextVar("pending_model_host", default="")


def current_planner_label() -> str:
    """Return the label of the planner that is at work, or "" outside one or inside its steps."""
    planner = planning.get()
    if planner is None:
        return ""
    enclosing_call, label = planner
    return label if enclosing_call is current_call.get() else ""


def is_from_model_client(url: str) -> bool:
    """Check whether a request that is being sent is the one that an OpenAI client just built.

    This is true only once for each request that the client builds.
    """
    is_pending = urlsplit(url).hostname == _pending_model_host.get()
    if is_pending:
        _pending_model_host.set("")
    return is_pending


def trace_libraries() -> None:
    """Patch openai and python-dotenv, so that the consumer sees model requests and `.env` files."""

    def show_to_consumer(url: str, headers: MutableMapping[str, str]) -> str:
        """Let the consumer see and change a request, and return the URL to send it to."""
        request = ModelClientRequest(url, headers)
        consumer.on_model_request(request)
        _pending_model_host.set(urlsplit(request.url).hostname or "")
        return request.url

    def build_request(build: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Build the client's httpx request, with the consumer's changes."""
        request = build(*args, **kwargs)
        url = show_to_consumer(str(request.url), request.headers)
        if url != str(request.url):
            request.url = type(request.url)(url)
            request.headers["Host"] = request.url.netloc.decode()
        return request

    def prepare_request(prepare: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Return the URL, the headers and the body of a request, with the consumer's changes."""
        url, headers, data = prepare(*args, **kwargs)
        return show_to_consumer(url, headers), headers, data

    def read_dotenv(read: Callable[..., Any], file: Any) -> Any:
        """Read a `.env` file, and return the variables that the consumer gives for it."""
        return consumer.on_dotenv(os.fspath(file.dotenv_path or ""), read(file))

    around("openai._base_client:BaseClient._build_request", build_request)
    # This is openai's client before its first major version.
    around("openai.api_requestor:APIRequestor._prepare_request_raw", prepare_request)
    around("dotenv.main:DotEnv.dict", read_dotenv)
