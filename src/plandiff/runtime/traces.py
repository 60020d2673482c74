"""Assemble the trace of one side of a run.

A trace combines the worker's events with what the host saw: the requests to the model and to other
services, a server's responses, the files in the scratch folder, and a program's output.
"""

import os
import shutil
import signal
import sqlite3
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from plandiff.runtime import scratch_files
from plandiff.runtime.visitor import VisitResults
from plandiff.runtime.workers import JobReply
from plandiff.trace import BlindSpot, Call, PlanUse, Request, ServiceRequest, Trace
from plandiff.worker import wire
from plandiff.worker.tracing.values import Encoding
from plandiff.worker.wire import Failure


def assemble(
    reply: JobReply,
    model_requests: Sequence[tuple[int | None, Request]],
    http_requests: Sequence[tuple[wire.OutgoingRequest, ServiceRequest]],
    visits: VisitResults | None = None,
) -> Trace:
    """Build a trace from a worker's reply and from what the host saw of the same job.

    `model_requests` pairs each request to the model with the number of the call that made it.
    `http_requests` holds the requests to other services, and `visits` a server's responses.

    This also removes the job's scratch folder, unless the run is paused or the worker never
    started.
    """
    trace = Trace(status="crashed", loaded=False, breakdown=reply.failure)
    if reply.ready:
        trace.sdk, trace.python = reply.ready.sdk, reply.ready.python
    stubs = reply.job["stubs"] if reply.job else {}
    calls: dict[int, Call] = {}
    work = reply.job["work"] if reply.job else None
    style = work["style"] if work and work["kind"] == "program" else ""
    shown_parts, writes = [], []
    has_finished = False
    for event in reply.events:
        match event:
            case wire.CallStarted(number, parent, after, function, given):
                call = Call(function=function, given=given, number=number)
                call.after = _expand_process_calls(after, calls)
                call.is_operation, call.context = event.is_operation, event.context
                call.stubbed = function in stubs
                # `CallEnded` replaces this error. A call that never ends must not pass for one that
                # returned None.
                call.error = Failure("Unfinished", "")
                siblings = calls[parent].calls if parent else trace.steps
                siblings.append(call)
                calls[number] = call
            case wire.ArgumentsReceived(number, received):
                calls[number].received = received
            case wire.CallEnded(number, read):
                call = calls[number]
                call.value, call.text, call.error = event.value, event.text, event.error
                if event.context:
                    call.context, call.wrote = event.context, event.context.wrote
                    call.received = call.received if read is None else read
                elif call.received is not None and read is not None:
                    call.received["arguments"] = read
            case wire.SdkReturned(function, value):
                trace.answers.append((function, value))
            case wire.Loaded():
                trace.loaded = True
            case wire.FaultInjected(fault):
                trace.faults_fired.append(fault)
            case wire.RuntimeActed(detail):
                trace.events.append(detail)
            # A file that the run made and took away again, such as a temporary one, is no effect.
            case wire.BlindSpotFound(kind, detail, new_file) if not new_file or os.path.lexists(
                new_file
            ):
                trace.blind_spots.append(BlindSpot(kind=kind, detail=detail))
            case wire.PlanConsumed():
                trace.consumed_after.append(len(trace.steps))
            case wire.PlanBegun(entry, goal, arguments):
                trace.plans.append(PlanUse(entry, goal, arguments, len(trace.steps)))
            case wire.FunctionDescribed(contract):
                trace.contracts.append(contract)
            case wire.OutputShown():
                shown_parts.append(event)
            case wire.RowsWritten():
                writes.append(event)
            case wire.ReadChangedFile(name):
                trace.breakdown = (
                    f"the code read today's {name}, and not the commit's, so a change to that file "
                    "would go unnoticed. Have it read the file by a path inside the project, with "
                    "no link to the working tree and no entry under `files`"
                )
            case wire.RemarkMade(text):
                trace.remarks.append(text)
            case wire.Finished():
                has_finished = True
                _apply_finished(trace, event)
            case wire.Exited():
                trace.output += event.output
                # A plan or a flow that has finished has listed its own background work.
                if event.left_running and (style or not has_finished):
                    detail = "a child process was still running at the end"
                    trace.blind_spots.append(BlindSpot(kind="work", detail=detail))
                if not has_finished:
                    is_stopped = visits and visits.was_stopped and event.code == -signal.SIGINT
                    exit_event = replace(event, code=0) if is_stopped else event
                    _mark_cut_short(trace, exit_event, is_program=bool(style))
                # A resumed run's second process has to finish too.
                has_finished = False
    for call_number, request in model_requests:
        owner = calls.get(call_number or 0)
        if request.is_a_planners:
            trace.planning.append(request)
        else:
            (owner or trace).requests.append(request)
        # A request has a status only if the case scripted an error for it.
        if owner and owner.error and request.status:
            owner.error.injected = True
    for outgoing, sent in http_requests:
        outgoing.after = _expand_process_calls(outgoing.after, calls)
        _attach_http_request(sent, outgoing, calls.get(outgoing.call or 0) or trace)
    if visits and visits.failure and trace.status == "completed":
        trace.status, trace.error = "failed", visits.failure
    elif visits and not visits.has_listened and trace.status == "timeout":
        message = "the program did not listen on a fixed port within its `timeout`"
        trace.error = Failure(type="Timeout", message=message)
    # A paused run goes on in the same folder.
    if reply.job and reply.ready and trace.status != "paused":
        _add_file_changes(trace, reply.job, writes)
    if reply.job and style:
        if visits:
            shown_parts += visits.shown
        _add_program_result(trace, reply.job, shown_parts)
    if reply.job and reply.job["moved"]:
        copies = tuple(copy for _, copy in reply.job["moved"])
        trace.sources = [file for file in trace.sources if not file.startswith(copies)]
    return trace


def _expand_process_calls(after: list[int], calls: dict[int, Call]) -> list[int]:
    """Return the call numbers in `after`, plus every call of each child process that it names.

    A child process numbers its calls from a multiple of `wire.CALLS_PER_PROCESS`. That multiple
    itself stands for all of the process's calls.
    """
    block_size = wire.CALLS_PER_PROCESS
    processes = {number for number in after if number and number % block_size == 0}
    if not processes:
        return after
    process_calls = [number for number in calls if number - number % block_size in processes]
    return [*after, *process_calls]


def _attach_http_request(
    sent: ServiceRequest, outgoing: wire.OutgoingRequest, owner: Call | Trace
) -> None:
    """Add an HTTP request to the call or trace that sent it, noting which calls it waited for.

    Those calls are named by their function, with ` #N` added from a function's second call on.
    """
    occurrences: Counter[str] = Counter()
    after = []
    sibling_calls = owner.calls if isinstance(owner, Call) else owner.steps
    for call in sibling_calls:
        occurrences[call.function] += 1
        if any(inner.number in outgoing.after for inner in call.walk()):
            occurrence = occurrences[call.function]
            after.append(f"{call.function} #{occurrence}" if occurrence > 1 else call.function)
    sent.after, sent.is_concurrent = sorted(after), outgoing.is_concurrent
    owner.http.append(sent)


def _add_file_changes(trace: Trace, job: wire.Job, writes: Sequence[wire.RowsWritten]) -> None:
    """Add the run's file changes to the trace's effects, and remove the scratch folder.

    If the files cannot be read, mark the trace as one that cannot be compared.
    """
    try:
        trace.effects = (trace.effects or {}) | {
            "files": scratch_files.collect_changes(job, writes)
        }
    except (OSError, sqlite3.Error) as error:
        trace.breakdown = trace.breakdown or f"the run's files could not be read: {error}"


def _apply_finished(trace: Trace, event: wire.Finished) -> None:
    """Copy the outcome that a `Finished` event reports into the trace."""
    trace.status, trace.error, trace.cursor = event.status, event.error, event.cursor
    trace.result, trace.returned, trace.effects = event.result, event.returned, event.effects
    trace.contracts, trace.imports = trace.contracts + event.contracts, event.imports
    trace.ended_on_an_import = event.failed_to_load
    trace.breakdown = event.breakdown or trace.breakdown
    # Interning saves memory, since every run of a suite names much the same files.
    trace.sources = [sys.intern(file) for file in event.sources]
    if trace.status == "paused":
        trace.state, trace.resumed_after = event.state, len(trace.steps)


def _mark_cut_short(trace: Trace, event: wire.Exited, *, is_program: bool) -> None:
    """Set the status and error of a run whose process exited without reporting an outcome."""
    trace.status, trace.effects, trace.was_cut_short = "crashed", None, True
    if event.timed_out:
        trace.status = "timeout"
        trace.error = Failure(type="Timeout", message="the run did not end within its `timeout`")
        return
    code = event.code
    if is_program and trace.loaded and code >= 0:
        # The program called `os._exit`, which is a legitimate way to end and not a crash.
        trace.status = "failed" if code else "completed"
        trace.error = wire.exit_failure(code) if code else None
        return
    how = f"was killed: {signal.strsignal(-code)}" if code < 0 else f"exited with code {code}"
    trace.error = Failure(type="Crash", message=f"the process {how}")


def _add_program_result(trace: Trace, job: wire.Job, shown: Sequence[wire.OutputShown]) -> None:
    """Set a program's result, and remove the files beside its scratch folder.

    A plain script's result is what it printed. A notebook or a server returns a list of parts,
    which `shown` gives: one for each cell or visit.
    """
    work, encoding = job["work"], Encoding(wire.aliases(job))
    assert work["kind"] == "program"
    printed = b""
    # A `web` case has no program of the user's, and is compared by its responses alone.
    if work["style"] != "web":
        with suppress(FileNotFoundError):
            printed = Path(wire.control_path(job, "stdout")).read_bytes()
    shutil.rmtree(wire.control_path(job), ignore_errors=True)

    def decode(data: bytes) -> str:
        return encoding.text(data.decode(errors="surrogateescape"))

    if work["style"] == "script" and not work["visitor"]:
        trace.result = trace.returned = decode(printed)
        return
    parts: list[Any] = []
    texts, start = [], 0
    final_part = wire.OutputShown(
        "what it printed" if work["visitor"] else "the end", {}, len(printed)
    )
    for part in [*shown, final_part]:
        output = decode(printed[start : part.printed])
        start = part.printed
        # Capture cannot tell a server's own output from its log, so `expect` does not have it.
        if not work["visitor"]:
            texts.append(output)
        texts.append(part.text)
        content: dict[str, Any] = {"output": output} if output else {}
        content |= part.content
        # A cell that shows nothing does not count, so that one may be added or taken out.
        if content:
            parts.append(content)
            trace.labels.append(part.label)
    trace.result, trace.returned = encoding.text("".join(texts)), parts
