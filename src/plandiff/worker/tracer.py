"""The record of a run's calls, sent as they start and end, and the faults injected into them."""

import builtins
import itertools
import json
import pkgutil
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ClassVar

from . import lanes, values, wire
from .failures import INJECTED_MARK, describe_error

# The parameters that the SDK fills in itself.
INJECTED = ("kernel", "service", "execution_settings", "arguments")

# The random names that the SDK has given to unnamed prompts. They must not count as differences.
made_up_names: set[str] = set()


@dataclass
class Call:
    number: int
    function: str
    nested: bool
    lane: lanes.Lane
    faults: list[wire.Fault]
    # The SDK's own object, and the entries of it that the body has read.
    arguments: Any
    read: dict[str, Any] | None = None
    # The entries that the executor put there unasked, and that a sweep of them all passes over.
    fillers: set[str] = field(default_factory=set)
    is_swept: bool = False
    given: dict[str, Any] = field(default_factory=dict)
    received: dict[str, Any] | None = None


current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)


class Tracer:
    # The hooks are installed before the fork, and find each run's tracer here.
    active: ClassVar["Tracer | None"] = None

    def __init__(self, channel: wire.Channel, job: wire.Job) -> None:
        self.calls_made = 0
        self.last_plan: Any = None
        # Ends the run with this outcome. While the code is loading, only `timeout` can.
        self.stop: Callable[[dict[str, Any]], None] | None = None
        self._channel = channel
        self._job = job
        self._numbers = itertools.count(1)
        self._calls_seen: Counter[int] = Counter()
        self._failures: Counter[str] = Counter()

    def activate(self) -> None:
        for fault in self._job["faults"]:
            _exception_class(fault["error"])
        if resume := self._job["program"].get("resume"):
            self.calls_made = resume["calls"]
            self._numbers = itertools.count(resume["calls"] + 1)
            lanes.current().passed(resume["calls"])
            for name, fault in itertools.product(resume["steps"], self._job["faults"]):
                self._is_due(fault, name, None)
        Tracer.active = self

    def start(self, function: Any, arguments: Any) -> Call:
        parent = current_call.get()
        name = _name_of(function)
        faults = [fault for fault in self._job["faults"] if self._is_due(fault, name, parent)]
        call = Call(next(self._numbers), name, bool(parent), lanes.current(), faults, arguments)
        self.calls_made += 1
        call.given = {
            parameter.name: values.encode(dict.get(arguments, parameter.name))
            for parameter in function.metadata.parameters
            if dict.__contains__(arguments, parameter.name) and parameter.name not in INJECTED
        }
        self._channel.send(
            "start",
            call=call.number,
            parent=parent.number if parent else None,
            after=call.lane.frontier(),
            function=name,
            given=call.given,
        )
        return call

    def receive(self, call: Call, received: dict[str, Any]) -> None:
        """Record what the body is about to get. It is encoded now: the body may change it."""
        call.received = {name: values.encode(value) for name, value in received.items()}
        self._channel.send("received", call=call.number, received=call.received)
        self.inject(call, "before")

    def inject(self, call: Call, when: str) -> None:
        for fault in call.faults:
            if fault["when"] == when:
                self._channel.send("fault", call=call.number, fault=fault["index"])
                error = _build_exception(fault)
                error.__dict__[INJECTED_MARK] = True
                raise error

    def stub_for(self, call: Call) -> tuple[Any] | None:
        if call.function not in self._job["stubs"]:
            return None
        self._channel.send("stubbed", call=call.number)
        # A copy, since the caller may change what it gets.
        return (json.loads(json.dumps(self._job["stubs"][call.function])),)

    def succeed(self, call: Call, value: Any, text: str | None) -> None:
        self._end(call, value=values.encode(value), text=text and values.text(text))

    def fail(self, call: Call, error: BaseException) -> None:
        failure = describe_error(error)
        self._end(call, error=failure)
        # A plan's own steps come to an end, however many of them fail alike.
        if call.nested or self._job["program"]["kind"] == "flow":
            attempt = json.dumps(
                [call.function, call.given, call.read, failure["type"], failure["message"]]
            )
            self._failures[attempt] += 1
            if self._failures[attempt] >= self._job["retry_limit"]:
                self._stop_loop(call)

    def note_event(self, event: dict[str, Any]) -> None:
        """Something that the target's runtime did. It is shown, and not compared."""
        self._channel.send("runtime", detail=values.encode(event))

    def note_consumed_plan(self) -> None:
        self._channel.send("consumed")

    def _end(self, call: Call, **fields: Any) -> None:
        call.lane.passed(call.number)
        self._channel.send("end", call=call.number, read=call.read, **fields)

    def _stop_loop(self, call: Call) -> None:
        message = f"stopped after {call.function} had failed alike {self._job['retry_limit']} times"
        # An exception would only be caught, and retried.
        stop, self.stop = self.stop, None
        if stop:
            stop({"status": "timeout", "error": {"type": "RetryLoop", "message": message}})

    def _is_due(self, fault: wire.Fault, name: str, parent: Call | None) -> bool:
        if fault["function"] not in (name, name.partition("-")[2]):
            return False
        if parent and fault["top_level_only"]:
            return False
        self._calls_seen[fault["index"]] += 1
        since_first = self._calls_seen[fault["index"]] - fault["first"]
        return since_first >= 0 and (fault["times"] is None or since_first < fault["times"])


def _name_of(function: Any) -> str:
    metadata = function.metadata
    if metadata.name in made_up_names:
        return "prompt"
    return f"{metadata.plugin_name}-{metadata.name}" if metadata.plugin_name else str(metadata.name)


def _exception_class(name: str) -> type[BaseException]:
    found = pkgutil.resolve_name(name) if ":" in name or "." in name else getattr(builtins, name)
    if not (isinstance(found, type) and issubclass(found, BaseException)):
        raise TypeError(f"a fault can raise only an exception, and {name} is none")
    return found


def _build_exception(fault: wire.Fault) -> BaseException:
    kind = _exception_class(fault["error"])
    try:
        return kind(fault["message"])
    except TypeError:
        # Its constructor wants more than a message, as those of HTTP errors do.
        return kind.__new__(kind, fault["message"])
