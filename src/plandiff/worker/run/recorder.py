"""Record a run: send each call to the host as it happens, and apply the case's stubs and faults.

The recorders here are the tracer's consumers. `tracer.Consumer` says when each hook is called.
"""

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
from ..channel import Channel, encode_line
from ..sdk.adapter import sdk
from ..tracing import ordering, ports, sites, values
from ..tracing.failures import describe_error
from ..tracing.tracer import (
    UNTRACED,
    Call,
    Detour,
    ModelClientRequest,
    PlanRun,
    RequestHandling,
    ResponseKeeper,
    current_call,
    current_planner_label,
)
from . import stubs
from .faults import Faults, new_exception
from .isolation import IsolatingConsumer

# This environment variable tells a child process the number of the call that it comes after.
LAST_CALL = "PLANDIFF_LAST_CALL"

_is_in_a_plan: ContextVar[bool] = ContextVar("is_in_a_plan", default=False)


class _CallRecord(NamedTuple):
    """A _CallRecord holds what the recorder has worked out about a call at its start."""

    number: int
    # This is the sequence of calls, one for each asyncio task, that the call belongs to.
    strand: ordering.Strand
    # These are the faults that are due at the call.
    faults: list[wire.Fault]
    # These are the encoded arguments, as they were before the SDK's coercion.
    given: dict[str, Any]
    stub: wire.StubCall | None


class Recorder(IsolatingConsumer):
    """A Recorder sends a run's calls and requests to the host, and applies stubs and faults."""

    def __init__(self, channel: Channel, job: wire.Job) -> None:
        self.model_url = job["model"]["url"]
        self.is_setting_up = False
        self.calls_made = job["resume"]["calls"] if job["resume"] else 0
        self.last_plan: Any = None
        # This function ends the run. It is None during loading, which only `timeout` can end.
        self.stop: Callable[[wire.Finished], None] | None = None
        self.send = channel.send
        self._job = job
        self._numbers = itertools.count(self.calls_made + 1)
        self._records: dict[Call, _CallRecord] = {}
        # This maps each call to the strand on which it sent its first HTTP request.
        self._first_strands: dict[Call | None, ordering.Strand] = {}
        self._faults = Faults(job["faults"])
        self._stubs = stubs.Stubs(job["stubs"])
        self._failure_counts: Counter[str] = Counter()
        if job["resume"]:
            ordering.current_strand().note_call_ended(self.calls_made)
            for name in job["resume"]["steps"]:
                self._faults.count_call(name, is_nested=False)

    def start(self, call: Call) -> None:
        """Number a call, choose its faults and its stub entry, and send `CallStarted`."""
        self.calls_made += 1
        given = {
            name: values.encode(dict.get(call.arguments, name))
            for name in call.declared
            if dict.__contains__(call.arguments, name)
        }
        faults, stub = [], None
        if not call.is_turn:
            faults = self._faults.count_call(call.name, is_nested=bool(call.parent))
            stub = self._stubs.entry_for(call)
        record = _CallRecord(next(self._numbers), ordering.current_strand(), faults, given, stub)
        self._records[call] = record
        parent = self._records[call.parent].number if call.parent else None
        after = record.strand.frontier()
        event = wire.CallStarted(
            record.number, parent, after, call.name, given, call.is_operation, call.context
        )
        # No line of the user's calls a step of a plan.
        if call.parent or self._job["work"]["kind"] in ("flow", "program"):
            event.caller = sites.site_of_caller()
        if call.function:
            body = sdk().body_of(call.function)
            event.definition = sites.site_of_function(body)
            event.is_prompt = sdk().is_prompt(call.function)
            event.python_name = getattr(body, "__name__", "")
        event.is_turn, event.moment = call.is_turn, sites.now()
        self.send(event)

    def stub_for(self, call: Call) -> tuple[Any] | None:
        """Return a stubbed call's return value in a 1-tuple, or None if the call has no stub."""
        entry = self._records[call].stub
        return None if entry is None else (stubs.return_value(entry, call),)

    def receive(self, call: Call, received: dict[str, Any]) -> None:
        """Send the arguments that the body gets, then raise a "before" fault or play the stub."""
        # The arguments are encoded now, since the body may change them.
        encoded = {name: values.encode(value) for name, value in received.items()}
        self.send(wire.ArgumentsReceived(self._records[call].number, encoded, call.texts))
        self._raise_due_fault(call, "before")
        if entry := self._records[call].stub:
            stubs.play_side_effects(entry, call)

    def finish(self, call: Call) -> None:
        """Raise the call's "after" fault, if one is due."""
        self._raise_due_fault(call, "after")

    def succeed(self, call: Call, value: Any, result: Any) -> None:
        """Send `CallEnded` with the call's value, and with its text if `str` can make that."""
        text = None
        with contextlib.suppress(Exception):
            text = values.text(str(result))
        self._end(call, value=values.encode(value), text=text)

    def fail(self, call: Call, error: BaseException) -> None:
        """Send `CallEnded` with the error, and stop the run at `retry_limit` identical failures."""
        failure = describe_error(error)
        self._end(call, error=failure)
        if call.is_turn:
            return
        # A plan's own steps cannot loop for ever, however many of them fail in the same way.
        if call.parent or self._job["work"]["kind"] in ("flow", "program"):
            arguments = self._records[call].given
            limit = self._job["retry_limit"]
            failure_key = json.dumps(
                [call.name, arguments, call.read, failure.type, failure.message]
            )
            self._failure_counts[failure_key] += 1
            # The run is stopped from here, since an exception would only be caught and retried.
            if self._failure_counts[failure_key] >= limit and (stop := self.stop):
                self.stop = None
                message = f"stopped after {call.name} had failed alike {limit} times"
                stop(wire.Finished("timeout", wire.Failure("RetryLoop", message)))

    def around_plan(self, run: PlanRun) -> contextlib.AbstractContextManager[None]:
        """Remember the last plan invoked outside any call, and report reuse of a finished plan."""
        if sdk().cursor_of(run.plan) is not None and sdk().functions_of_plan(run.plan):
            if not current_call.get():
                self.last_plan = run.plan
            if sdk().is_consumed(run.plan):
                self.send(wire.PlanConsumed())
        return super().around_plan(run)

    def on_model_request(self, request: ModelClientRequest) -> None:
        """Redirect a model request to loopback, with headers that name its address and caller.

        A model client's other requests are left to go their way, as those to any service are.
        """
        # The loopback model's address stands for the address that a client has by default.
        if request.url.startswith(self.model_url):
            request.url = wire.OPENAI_URL + request.url.removeprefix(self.model_url)
        # Requests for images, moderation and the like are treated as requests to any other service.
        if not wire.MODEL_PATH.search(urlsplit(request.url).path):
            return
        request.headers[wire.ADDRESS_HEADER] = quote(request.url, safe=string.punctuation)
        if site := sites.site_of_caller():
            request.headers[wire.SITE_HEADER] = json.dumps(site)
        if (call := current_call.get()) and call.is_turn:
            request.headers[wire.TURN_HEADER] = "1"
        super().on_model_request(request)
        if self.is_setting_up:
            request.headers[wire.CALL_HEADER] = wire.SETUP_CALL
        elif label := current_planner_label():
            request.headers[wire.CALL_HEADER] = label
        elif call:
            request.headers[wire.CALL_HEADER] = str(self._records[call].number)

    def on_http_request(self, request: wire.OutgoingRequest) -> RequestHandling:
        """Report an HTTP request to the host, and return how the host wants it to be handled.

        The host either answers the request or lets it go out, and may then want a copy of the
        answer. Requests to the loopback model and to the run's own servers are not traced.
        """
        if request.url.startswith(urljoin(self.model_url, "/")) or ports.is_own_url(request.url):
            return UNTRACED
        call = current_call.get()
        strand = ordering.current_strand()
        request.call = self._records[call].number if call else None
        request.after = strand.frontier()
        request.site = sites.site_of_caller()
        if threading.current_thread() is threading.main_thread():
            first_strand = self._first_strands.setdefault(call, strand)
            request.is_concurrent = strand is not first_strand
        else:
            request.is_concurrent = True
        route = wire.Route(**self._post_to_host(f"{wire.NETWORK_PATH}route", request))
        if route.is_answered:
            host = urlsplit(self.model_url)
            run_id = host.path.split("/")[1]
            return RequestHandling(detour=Detour(host.port or 0, f"{run_id}/{route.number}"))
        return RequestHandling(keeper=self._make_keeper(route.number) if route.is_kept else None)

    def _make_keeper(self, number: int) -> ResponseKeeper:
        """Return the callbacks that copy the answer to the request with this number to the host."""

        def keep_piece(data: bytes) -> None:
            self._post_to_host(
                f"{wire.NETWORK_PATH}piece/{number}", base64.b64encode(data).decode()
            )

        return ResponseKeeper(
            partial(self._post_to_host, f"{wire.NETWORK_PATH}head/{number}"), keep_piece
        )

    def _post_to_host(self, path: str, message: object) -> Any:
        """Post `message` as JSON to `path` below the run's model URL, and return the JSON reply."""
        address = urlsplit(self.model_url + path)
        with contextlib.closing(HTTPConnection(address.netloc)) as host:
            host.request("POST", address.path, encode_line(message))
            return json.load(host.getresponse())

    def on_runtime_event(self, event: dict[str, Any]) -> None:
        """Send an event of the target's runtime to the host."""
        self.send(wire.RuntimeActed(values.encode(event)))

    def release_objects(self) -> None:
        """Let go of the program's objects, so that the interpreter can destroy them."""
        self._records.clear()
        self._first_strands.clear()
        self.last_plan = None
        sdk().drop_function_references()

    def _raise_due_fault(self, call: Call, when: str) -> None:
        """Report and raise the call's first fault that is due `when` ("before" or "after")."""
        for fault in self._records[call].faults:
            if fault["when"] == when:
                self.send(wire.FaultInjected(fault["index"]))
                raise new_exception(fault["error"], fault["message"])

    def _end(self, call: Call, **fields: Any) -> None:
        """Send `CallEnded` with these fields, and order the strand's later calls after it."""
        record = self._records[call]
        record.strand.note_call_ended(record.number)
        self.send(
            wire.CallEnded(record.number, call.read, call.context, moment=sites.now(), **fields)
        )


class ProgramRecorder(Recorder):
    """A ProgramRecorder records a program, which asks its own planner and may have children."""

    def __init__(self, channel: Channel, job: wire.Job) -> None:
        super().__init__(channel, job)
        # This maps each goal to the index of the plan that it last got. The latest goal comes last.
        self._goals: dict[str, int] = {}

    def start(self, call: Call) -> None:
        """Record the start of a call, and send its function's contract if the job asks for it."""
        super().start(call)
        if self._job["note_contracts"] and call.function:
            self._send_contracts([call.function])

    def _send_contracts(self, functions: Iterable[Any]) -> None:
        for function in functions:
            self.send(wire.FunctionDescribed(sdk().contract(function)))

    def move_to_child(self) -> None:
        """Adapt to being in a child process, which numbers its own calls and cannot end the run."""
        self.stop = None
        self._numbers = itertools.count(os.getpid() * wire.CALLS_PER_PROCESS + 1)

    def on_goal(self, goal: str) -> str:
        """Ask the host which plan a goal gets, and return the label for the planner's requests."""
        self._goals.pop(goal, None)
        plan_index = self._post_to_host(wire.GOAL_PATH, values.text(goal))
        if plan_index is not None:
            self._goals[goal] = plan_index
        return f"{wire.PLAN_CALL}{plan_index}"

    @contextlib.contextmanager
    def around_plan(self, run: PlanRun) -> Iterator[None]:
        """Send `PlanBegun` for an outermost plan, and any contracts that the job asks for.

        The plan's goal is its description if a planner was given that goal, and else the latest
        goal. If no goal has got a plan, `PlanBegun` is not sent.
        """
        if self._job["note_contracts"] and run.plan is not None:
            self._send_contracts(sdk().functions_of_plan(run.plan))
        # Each of a plan's steps is a plan too, and only the outermost plan is announced.
        if self._goals and not (_is_in_a_plan.get() or current_call.get()):
            description = getattr(run.plan, "description", "")
            raw_arguments = {} if run.plan is None else sdk().arguments_of(run, [])
            arguments = {name: values.encode(value) for name, value in dict.items(raw_arguments)}
            goal = description if description in self._goals else list(self._goals)[-1]
            self.send(wire.PlanBegun(self._goals[goal], values.text(goal), arguments))
        token = _is_in_a_plan.set(True)
        try:
            with super().around_plan(run):
                yield
        finally:
            _is_in_a_plan.reset(token)

    def _end(self, call: Call, **fields: Any) -> None:
        """Send `CallEnded`, and leave the call's number for a later child process to find."""
        super()._end(call, **fields)
        os.environ[LAST_CALL] = str(self._records[call].number)
