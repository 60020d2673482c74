"""The tracer's consumer in a run: it sends the calls as they happen, and steps in where told to."""

import base64
import contextlib
import itertools
import json
import os
import string
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import partial
from http.client import HTTPConnection
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin, urlsplit

from .. import wire
from ..channel import Channel, encode
from ..sdk.adapter import sdk
from ..tracing import ordering, ports, values
from ..tracing.failures import describe_error
from ..tracing.tracer import (
    UNTRACED,
    Asking,
    Call,
    Detour,
    Keeper,
    Passage,
    PlanRun,
    current_call,
    planners_label,
)
from . import stubs
from .faults import Faults, new_exception
from .isolation import Shelter

# Tells a child which call it comes after.
LAST_CALL = "PLANDIFF_LAST_CALL"

_is_in_a_plan: ContextVar[bool] = ContextVar("is_in_a_plan", default=False)


class _Record(NamedTuple):
    number: int
    strand: ordering.Strand
    faults: list[wire.Fault]
    given: dict[str, Any]
    stub: wire.StubCall | None


class Recorder(Shelter):
    def __init__(self, channel: Channel, job: wire.Job) -> None:
        self.model_url = job["model"]["url"]
        self.is_setting_up = False
        self.calls_made = job["resume"]["calls"] if job["resume"] else 0
        self.last_plan: Any = None
        # Ends the run. While the code is loading, only `timeout` can.
        self.stop: Callable[[wire.Finished], None] | None = None
        self.send = channel.send
        self._job = job
        self._numbers = itertools.count(self.calls_made + 1)
        self._records: dict[Call, _Record] = {}
        # The strand on which each call sent its first request.
        self._strands: dict[Call | None, ordering.Strand] = {}
        self._faults = Faults(job["faults"])
        self._stubs = stubs.Stubs(job["stubs"])
        self._failures: Counter[str] = Counter()
        if job["resume"]:
            ordering.current().passed(self.calls_made)
            for name in job["resume"]["steps"]:
                self._faults.due(name, is_nested=False)

    def start(self, call: Call) -> None:
        self.calls_made += 1
        given = {
            name: values.encode(dict.get(call.arguments, name))
            for name in call.declared
            if dict.__contains__(call.arguments, name)
        }
        faults = self._faults.due(call.name, is_nested=bool(call.parent))
        own = _Record(
            next(self._numbers), ordering.current(), faults, given, self._stubs.entry_for(call)
        )
        self._records[call] = own
        parent = self._records[call.parent].number if call.parent else None
        place = own.number, parent, own.strand.frontier()
        self.send(wire.Started(*place, call.name, given, call.is_operation, call.context))

    def stub_for(self, call: Call) -> tuple[Any] | None:
        entry = self._records[call].stub
        return None if entry is None else (stubs.value_of(entry, call),)

    def receive(self, call: Call, received: dict[str, Any]) -> None:
        # Encoded now, since the body may change it.
        encoded = {name: values.encode(value) for name, value in received.items()}
        self.send(wire.Received(self._records[call].number, encoded))
        self._inject(call, "before")
        if entry := self._records[call].stub:
            stubs.act(entry, call)

    def finish(self, call: Call) -> None:
        self._inject(call, "after")

    def succeed(self, call: Call, value: Any, result: Any) -> None:
        text = None
        with contextlib.suppress(Exception):
            text = values.text(str(result))
        self._end(call, value=values.encode(value), text=text)

    def fail(self, call: Call, error: BaseException) -> None:
        self._end(call, error=(failure := describe_error(error)))
        # A plan's own steps come to an end, however many of them fail alike.
        if call.parent or self._job["work"]["kind"] in ("flow", "program"):
            given, limit = self._records[call].given, self._job["retry_limit"]
            attempt = json.dumps([call.name, given, call.read, failure.type, failure.message])
            self._failures[attempt] += 1
            # An exception would only be caught, and retried.
            if self._failures[attempt] >= limit and (stop := self.stop):
                self.stop = None
                message = f"stopped after {call.name} had failed alike {limit} times"
                stop(wire.Finished("timeout", wire.Failure("RetryLoop", message)))

    def following(self, run: PlanRun) -> contextlib.AbstractContextManager[None]:
        if sdk().cursor_of(run.plan) is not None and sdk().functions_of_plan(run.plan):
            self.last_plan = self.last_plan if current_call.get() else run.plan
            if sdk().is_consumed(run.plan):
                self.send(wire.PlanConsumed())
        return super().following(run)

    def see_request(self, request: Asking) -> None:
        # plandiff's own address stands for the one that a client has by default.
        if request.url.startswith(self.model_url):
            request.url = wire.OPENAI_URL + request.url.removeprefix(self.model_url)
        # Pictures, moderation and the rest are requests to a service, like any other.
        if not wire.MODEL_PATH.search(urlsplit(request.url).path):
            return
        request.headers[wire.ADDRESS_HEADER] = quote(request.url, safe=string.punctuation)
        super().see_request(request)
        if self.is_setting_up:
            request.headers[wire.CALL_HEADER] = wire.SETUP_CALL
        elif label := planners_label():
            request.headers[wire.CALL_HEADER] = label
        elif call := current_call.get():
            request.headers[wire.CALL_HEADER] = str(self._records[call].number)

    def see_http(self, request: wire.Outgoing) -> Passage:
        if request.url.startswith(urljoin(self.model_url, "/")) or ports.serves(request.url):
            return UNTRACED
        call, strand = current_call.get(), ordering.current()
        request.call, request.after = (
            self._records[call].number if call else None,
            strand.frontier(),
        )
        is_aside = threading.current_thread() is not threading.main_thread()
        request.is_concurrent = is_aside or strand is not self._strands.setdefault(call, strand)
        route = wire.Route(**self._tell_host(f"{wire.NETWORK_PATH}route", request))
        if route.is_answered:
            host = urlsplit(self.model_url)
            run = host.path.split("/")[1]
            return Passage(detour=Detour(host.port or 0, f"{run}/{route.number}"))
        return Passage(keeper=self._keeper(route.number) if route.is_kept else None)

    def _keeper(self, number: int) -> Keeper:
        def keep_piece(data: bytes) -> None:
            self._tell_host(f"{wire.NETWORK_PATH}piece/{number}", base64.b64encode(data).decode())

        return Keeper(partial(self._tell_host, f"{wire.NETWORK_PATH}head/{number}"), keep_piece)

    def _tell_host(self, path: str, message: object) -> Any:
        address = urlsplit(self.model_url + path)
        with contextlib.closing(HTTPConnection(address.netloc)) as host:
            host.request("POST", address.path, encode(message))
            return json.load(host.getresponse())

    def see_runtime(self, event: dict[str, Any]) -> None:
        self.send(wire.RuntimeActed(values.encode(event)))

    def release_objects(self) -> None:
        """Let go of the program's objects, so that the interpreter can destroy them."""
        self._records.clear()
        self._strands.clear()
        self.last_plan = None
        sdk().release_functions()

    def _inject(self, call: Call, when: str) -> None:
        for fault in self._records[call].faults:
            if fault["when"] == when:
                self.send(wire.Injected(fault["index"]))
                raise new_exception(fault["error"], fault["message"])

    def _end(self, call: Call, **fields: Any) -> None:
        own = self._records[call]
        own.strand.passed(own.number)
        self.send(wire.Ended(own.number, call.read, call.context, **fields))


class ProgramRecorder(Recorder):
    """A program asks its own planner, and may start processes that make calls too."""

    def __init__(self, channel: Channel, job: wire.Job) -> None:
        super().__init__(channel, job)
        # With the plan that each was last given. The latest comes last.
        self._goals: dict[str, int] = {}

    def start(self, call: Call) -> None:
        super().start(call)
        if self._job["note_contracts"]:
            self._describe(filter(None, [call.function]))

    def _describe(self, functions: Iterable[Any]) -> None:
        for function in functions:
            self.send(wire.Described(sdk().contract(function)))

    def move_to_child(self) -> None:
        self.stop = None
        self._numbers = itertools.count(os.getpid() * wire.CALLS_PER_PROCESS + 1)

    def see_goal(self, goal: str) -> str:
        self._goals.pop(goal, None)
        if (entry := self._tell_host(wire.GOAL_PATH, values.text(goal))) is not None:
            self._goals[goal] = entry
        return f"{wire.PLAN_CALL}{entry}"

    @contextlib.contextmanager
    def following(self, run: PlanRun) -> Iterator[None]:
        if self._job["note_contracts"] and run.plan is not None:
            self._describe(sdk().functions_of_plan(run.plan))
        # Each of a plan's steps is a plan too.
        if self._goals and not (_is_in_a_plan.get() or current_call.get()):
            own = getattr(run.plan, "description", "")
            given = {} if run.plan is None else sdk().arguments_of(run, [])
            arguments = {name: values.encode(value) for name, value in dict.items(given)}
            goal = own if own in self._goals else [*self._goals][-1]
            self.send(wire.PlanBegun(self._goals[goal], values.text(goal), arguments))
        token = _is_in_a_plan.set(True)
        try:
            with super().following(run):
                yield
        finally:
            _is_in_a_plan.reset(token)

    def _end(self, call: Call, **fields: Any) -> None:
        super()._end(call, **fields)
        os.environ[LAST_CALL] = str(self._records[call].number)
