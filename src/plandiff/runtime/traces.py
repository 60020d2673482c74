"""From what a worker said of a job to a trace."""

import os
import signal
import sqlite3
import sys
from collections.abc import Sequence

from plandiff.plans.contracts import Contract
from plandiff.runtime import scratch_files
from plandiff.runtime.workers import Reply
from plandiff.trace import BlindSpot, Call, Failure, Request, Trace
from plandiff.worker import wire


def assemble(reply: Reply, requests: Sequence[tuple[int | None, Request]]) -> Trace:
    """`requests` are those that the model saw, each with the number of the call that made it."""
    ready = reply.ready or {}
    trace = Trace(status="crashed", loaded=False, breakdown=reply.failure)
    trace.sdk, trace.python = ready.get("sdk", ""), ready.get("python", "")
    calls: dict[int, Call] = {}
    finished = False
    for event in reply.events:
        match event["event"]:
            case "loaded":
                trace.loaded = True
                trace.load_seconds, trace.packages_loaded = event["seconds"], event["packages"]
            case "runtime":
                trace.events.append(event["detail"])
            # A file that the run made and took away again, such as a temporary one, is no effect.
            case "blind" if not event.get("new_file") or os.path.lexists(event["new_file"]):
                trace.blind_spots.append(BlindSpot(kind=event["kind"], detail=event["detail"]))
            case "blind":
                pass
            case "consumed":
                trace.consumed_after.append(len(trace.steps))
            case "broken":
                trace.breakdown = (
                    f"the worker failed, which is a bug in plandiff:\n{event['message']}"
                )
            case "finished":
                finished = True
                _finish(trace, event)
            case "exit":
                trace.output += event["output"]
                if not finished:
                    _cut_short(trace, event)
                # A resumed run's second process has to finish too.
                finished = False
            case _:
                _update_calls(trace, calls, event)
    for number, request in requests:
        owner = calls.get(number or 0)
        (owner or trace).requests.append(request)
        if owner and owner.error and request.status:
            owner.error.injected = True
    # A paused run goes on in the same folder.
    if reply.job and trace.status != "paused":
        _add_files(trace, reply.job)
    return trace


def _add_files(trace: Trace, job: wire.Job) -> None:
    try:
        trace.effects = (trace.effects or {}) | {"files": scratch_files.take_changes(job)}
    except (OSError, sqlite3.Error) as error:
        trace.breakdown = trace.breakdown or f"the run's files could not be read: {error}"


def _update_calls(trace: Trace, calls: dict[int, Call], event: wire.Event) -> None:
    number = event["call"]
    if event["event"] == "start":
        calls[number] = Call(
            function=event["function"],
            given=event["given"],
            number=number,
            after=event["after"],
            # Until it ends. A call that never does must not pass for one that returned None.
            error=Failure(type="Unfinished", message=""),
        )
        parent = calls.get(event["parent"])
        (parent.calls if parent else trace.steps).append(calls[number])
        return
    call = calls[number]
    match event["event"]:
        case "received":
            call.received = event["received"]
        case "fault":
            trace.faults_fired.append(event["fault"])
        case "stubbed":
            call.stubbed = True
        case "end":
            call.value, call.text = event.get("value"), event.get("text")
            call.error = _failure(event)
            if call.received is not None and event["read"] is not None:
                call.received["arguments"] = event["read"]


def _finish(trace: Trace, event: wire.Event) -> None:
    trace.status, trace.error = event["status"], _failure(event)
    trace.result, trace.cursor = event.get("result"), event.get("cursor")
    trace.returned = event.get("returned")
    trace.effects, trace.run_seconds = event.get("effects"), event.get("seconds", 0.0)
    if trace.status == "paused":
        trace.state, trace.resumed_after = event["state"], len(trace.steps)
    trace.contracts = [Contract(**contract) for contract in event.get("contracts", ())]
    # Every run of a suite names much the same files.
    trace.sources = [sys.intern(file) for file in event.get("sources", ())]
    if event.get("shadowed"):
        trace.breakdown = event["shadowed"]
    elif event.get("stage") == "observe":
        trace.breakdown = f"the run's effects could not be read: {trace.error}"


def _cut_short(trace: Trace, event: wire.Event) -> None:
    trace.status, trace.effects, trace.was_cut_short = "crashed", None, True
    if event.get("left_running"):
        detail = "a child process was still running at the end"
        trace.blind_spots.append(BlindSpot(kind="work", detail=detail))
    if event["timed_out"]:
        trace.status = "timeout"
        trace.error = Failure(type="Timeout", message="the run did not end within its `timeout`")
        return
    code = event["code"]
    how = f"was killed: {signal.strsignal(-code)}" if code < 0 else f"exited with code {code}"
    trace.error = Failure(type="Crash", message=f"the process {how}")


def _failure(event: wire.Event) -> Failure | None:
    return Failure(**event["error"]) if event.get("error") else None
