"""Assemble the trace of one side of a run.

A trace combines the worker's events with what the host saw: the requests to the model and to other
services, a server's responses, the files in the scratch folder, and a program's output.
"""

import os
import re
import signal
import sqlite3
import sys
from collections.abc import Sequence
from dataclasses import replace

from plandiff.runtime import program_output, scratch_files
from plandiff.runtime.visitor import VisitResults
from plandiff.runtime.workers import JobReply
from plandiff.trace import BlindSpot, Call, OutputPart, PlanUse, Request, ServiceRequest, Trace
from plandiff.worker import wire
from plandiff.worker.run.isolation import relocate_path
from plandiff.worker.wire import Failure

_FRAME = re.compile(r'^  File "(.*)", line (\d+)', re.MULTILINE)
# A traceback with none of the user's frames ends in a library, whose path this matches.
_INSTALLED_PATH = re.compile(r"[/\\](?:site-packages|lib[/\\]python3[.\d]*)[/\\]")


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
    writes = []
    has_finished = False
    for event in reply.events:
        match event:
            case wire.CallStarted(number, parent, after, function, given):
                call = Call(function=function, given=given, number=number)
                call.after = _expand_process_calls(after, calls)
                call.is_operation, call.context = event.is_operation, event.context
                call.stubbed = function in stubs
                call.caller, call.definition = event.caller, event.definition
                call.is_prompt, call.python_name = event.is_prompt, event.python_name
                call.is_turn, call.began = event.is_turn, event.moment
                # `CallEnded` replaces this error. A call that never ends must not pass for one that
                # returned None.
                call.error = Failure("Unfinished", "")
                siblings = calls[parent].calls if parent else trace.steps
                siblings.append(call)
                calls[number] = call
            case wire.ArgumentsReceived(number, received, texts):
                calls[number].received, calls[number].received_texts = received, texts
            case wire.CallEnded(number, read):
                call = calls[number]
                call.value, call.text, call.error = event.value, event.text, event.error
                call.ended = event.moment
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
            case wire.LineRan(site):
                trace.lines_run.append(site)
            case wire.SuccessorUsed():
                trace.successor = event
            case wire.FunctionStarted(name):
                trace.functions_started.append(name)
            case wire.PromptOpened():
                trace.prompts_opened.append(event)
            case wire.TestEnded(name, outcome):
                trace.tests[name] = outcome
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
    for number, (call_number, request) in enumerate(model_requests):
        request.number = number
        owner = calls.get(call_number or 0)
        if request.is_a_planners:
            trace.planning.append(request)
        else:
            (owner or trace).requests.append(request)
        # A request has a status only if the case scripted an error for it.
        if owner and owner.error and request.status:
            owner.error.injected = True
    for number, (outgoing, sent) in enumerate(http_requests):
        sent.number, sent.is_concurrent = number, outgoing.is_concurrent
        sent.waited_for = _expand_process_calls(outgoing.after, calls)
        owner = calls.get(outgoing.call or 0)
        sent.name_earlier_calls(owner.calls if owner else trace.steps)
        (owner or trace).http.append(sent)
    if visits and visits.failure and trace.status == "completed":
        trace.status, trace.error = "failed", visits.failure
    elif visits and not visits.has_listened and trace.status == "timeout":
        message = "the program did not listen on a fixed port within its `timeout`"
        trace.error = Failure(type="Timeout", message=message)
    # A paused run goes on in the same folder.
    if reply.job and reply.ready and trace.status != "paused":
        _add_file_changes(trace, reply.job, writes)
    if reply.job and style:
        events = reply.events
        if visits:
            events = [*events, *visits.shown]
            trace.long_texts |= visits.long_texts
        program_output.add_result(trace, reply.job, events)
    if reply.job:
        _restore_sites(trace, reply.job)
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


def _add_file_changes(trace: Trace, job: wire.Job, writes: Sequence[wire.RowsWritten]) -> None:
    """Add the run's file changes to the trace's effects, and remove the scratch folder.

    If the files cannot be read, mark the trace as one that cannot be compared.
    """
    try:
        trace.effects = (trace.effects or {}) | {
            "files": scratch_files.collect_changes(job, writes, trace.long_texts)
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


def _restore_sites(trace: Trace, job: wire.Job) -> None:
    """Give every site in the trace the user's own path, and add the sites of the errors."""
    to_original = [(copy, original) for original, copy in job["moved"]]

    def restored(site: wire.Site) -> wire.Site:
        return site._replace(file=relocate_path(site.file, to_original))

    def raised_at(error: Failure | None) -> wire.Site | None:
        site = _innermost_frame(error, job) if error else None
        return site and restored(site)

    trace.raised_at = raised_at(trace.error)
    for call in trace.walk():
        call.raised_at = raised_at(call.error)
    if not to_original:
        return
    for call in trace.walk():
        call.caller = call.caller and restored(call.caller)
        call.definition = call.definition and restored(call.definition)
    requests: list[Request | ServiceRequest] = [*trace.all_requests(), *trace.all_http()]
    for request in requests:
        request.site = request.site and restored(request.site)
    trace.lines_run = [restored(site) for site in trace.lines_run]
    trace.prompts_opened = [
        replace(seen, site=restored(seen.site)) for seen in trace.prompts_opened
    ]
    trace.parts = [
        OutputPart(site and restored(site), [(place, restored(writer)) for place, writer in writes])
        for site, writes in trace.parts
    ]


def _innermost_frame(error: Failure, job: wire.Job) -> wire.Site | None:
    """Return the site of the last frame of an error's traceback, if that frame is the user's."""
    frames = _FRAME.findall(error.traceback)
    if not frames or error.injected:
        return None
    file, line = frames[-1]
    if (cell := re.match(r"<cell (\d+)>", file)) and job["work"]["kind"] == "program":
        return wire.Site(job["work"]["entry"]["location"], int(line), int(cell[1]))
    file = file.replace(wire.SCRATCH, job["folder"])
    is_users_file = os.path.isabs(file) and not _INSTALLED_PATH.search(file)
    return wire.Site(file, int(line)) if is_users_file else None
