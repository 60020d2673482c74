"""From what a worker said of a job to a trace."""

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
from plandiff.runtime.visitor import Visits
from plandiff.runtime.workers import Reply
from plandiff.trace import BlindSpot, Call, PlanUse, Request, Sent, Trace
from plandiff.worker import wire
from plandiff.worker.tracing.values import Encoding
from plandiff.worker.wire import Failure


def assemble(
    reply: Reply,
    requests: Sequence[tuple[int | None, Request]],
    sent: Sequence[tuple[wire.Outgoing, Sent]],
    visits: Visits | None = None,
) -> Trace:
    """`requests` are those that the model saw, each with the number of the call that made it."""
    trace = Trace(status="crashed", loaded=False, breakdown=reply.failure)
    if reply.ready:
        trace.sdk, trace.python = reply.ready.sdk, reply.ready.python
    stubs = reply.job["stubs"] if reply.job else {}
    calls: dict[int, Call] = {}
    work = reply.job["work"] if reply.job else None
    style = work["style"] if work and work["kind"] == "program" else ""
    shown, writes = [], []
    finished = False
    for event in reply.events:
        match event:
            case wire.Started(number, parent, after, function, given):
                call = Call(function=function, given=given, number=number)
                call.after = _in_full(after, calls)
                call.is_operation, call.context = event.is_operation, event.context
                # Until it ends. A call that never does must not pass for one that returned None.
                call.error, call.stubbed = Failure("Unfinished", ""), function in stubs
                (calls[parent].calls if parent else trace.steps).append(call)
                calls[number] = call
            case wire.Received(number, received):
                calls[number].received = received
            case wire.Ended(number, read):
                call = calls[number]
                call.value, call.text, call.error = event.value, event.text, event.error
                if event.context:
                    call.context, call.wrote = event.context, event.context.wrote
                    call.received = call.received if read is None else read
                elif call.received is not None and read is not None:
                    call.received["arguments"] = read
            case wire.Answered(function, value):
                trace.answers.append((function, value))
            case wire.Loaded():
                trace.loaded = True
            case wire.Injected(fault):
                trace.faults_fired.append(fault)
            case wire.RuntimeActed(detail):
                trace.events.append(detail)
            # A file that the run made and took away again, such as a temporary one, is no effect.
            case wire.Blind(kind, detail, new_file) if not new_file or os.path.lexists(new_file):
                trace.blind_spots.append(BlindSpot(kind=kind, detail=detail))
            case wire.PlanConsumed():
                trace.consumed_after.append(len(trace.steps))
            case wire.PlanBegun(entry, goal, arguments):
                trace.plans.append(PlanUse(entry, goal, arguments, len(trace.steps)))
            case wire.Described(contract):
                trace.contracts.append(contract)
            case wire.Shown():
                shown.append(event)
            case wire.RowsWritten():
                writes.append(event)
            case wire.ReadChangedFile(name):
                trace.breakdown = (
                    f"the code read today's {name}, and not the commit's, so a change to that file "
                    "would go unnoticed. Have it read the file by a path inside the project, with "
                    "no link to the working tree and no entry under `files`"
                )
            case wire.Remarked(text):
                trace.remarks.append(text)
            case wire.Finished():
                finished = True
                _finish(trace, event)
            case wire.Exited():
                trace.output += event.output
                # A plan or a flow that has finished has listed its own background work.
                if event.left_running and (style or not finished):
                    detail = "a child process was still running at the end"
                    trace.blind_spots.append(BlindSpot(kind="work", detail=detail))
                if not finished:
                    is_stopped = visits and visits.was_stopped and event.code == -signal.SIGINT
                    ending = replace(event, code=0) if is_stopped else event
                    _cut_short(trace, ending, is_program=bool(style))
                # A resumed run's second process has to finish too.
                finished = False
    for asker, request in requests:
        owner = calls.get(asker or 0)
        (trace.planning if request.is_a_planners else (owner or trace).requests).append(request)
        if owner and owner.error and request.status:
            owner.error.injected = True
    for outgoing, item in sent:
        outgoing.after = _in_full(outgoing.after, calls)
        _place(item, outgoing, calls.get(outgoing.call or 0) or trace)
    if visits and visits.failure and trace.status == "completed":
        trace.status, trace.error = "failed", visits.failure
    elif visits and not visits.has_listened and trace.status == "timeout":
        message = "the program did not listen on a fixed port within its `timeout`"
        trace.error = Failure(type="Timeout", message=message)
    # A paused run goes on in the same folder.
    if reply.job and reply.ready and trace.status != "paused":
        _add_files(trace, reply.job, writes)
    if reply.job and style:
        add_result(trace, reply.job, [*shown, *(visits.shown if visits else ())])
    if reply.job and reply.job["moved"]:
        copies = tuple(copy for _, copy in reply.job["moved"])
        trace.sources = [file for file in trace.sources if not file.startswith(copies)]
    return trace


def _in_full(after: list[int], calls: dict[int, Call]) -> list[int]:
    """With a child process's calls in place of the number that stands for them all."""
    size = wire.CALLS_PER_PROCESS
    whole = {number for number in after if number and not number % size}
    return [*after, *(n for n in calls if n - n % size in whole)] if whole else after


def _place(sent: Sent, outgoing: wire.Outgoing, owner: Call | Trace) -> None:
    seen: Counter[str] = Counter()
    after = []
    for call in owner.calls if isinstance(owner, Call) else owner.steps:
        seen[call.function] += 1
        if any(inner.number in outgoing.after for inner in call.walk()):
            after.append(call.function + f" #{seen[call.function]}" * (seen[call.function] > 1))
    sent.after, sent.is_concurrent = sorted(after), outgoing.is_concurrent
    owner.http.append(sent)


def _add_files(trace: Trace, job: wire.Job, writes: Sequence[wire.RowsWritten]) -> None:
    try:
        trace.effects = (trace.effects or {}) | {"files": scratch_files.take_changes(job, writes)}
    except (OSError, sqlite3.Error) as error:
        trace.breakdown = trace.breakdown or f"the run's files could not be read: {error}"


def _finish(trace: Trace, event: wire.Finished) -> None:
    trace.status, trace.error, trace.cursor = event.status, event.error, event.cursor
    trace.result, trace.returned, trace.effects = event.result, event.returned, event.effects
    trace.contracts, trace.imports = trace.contracts + event.contracts, event.imports
    trace.ended_on_an_import = event.failed_to_load
    trace.breakdown = event.breakdown or trace.breakdown
    # Every run of a suite names much the same files.
    trace.sources = [sys.intern(file) for file in event.sources]
    if trace.status == "paused":
        trace.state, trace.resumed_after = event.state, len(trace.steps)


def _cut_short(trace: Trace, event: wire.Exited, *, is_program: bool) -> None:
    trace.status, trace.effects, trace.was_cut_short = "crashed", None, True
    if event.timed_out:
        trace.status = "timeout"
        trace.error = Failure(type="Timeout", message="the run did not end within its `timeout`")
        return
    code = event.code
    if is_program and trace.loaded and code >= 0:
        # By `os._exit`, which is one more way for a program to end.
        trace.status = "failed" if code else "completed"
        trace.error = wire.exit_failure(code) if code else None
        return
    how = f"was killed: {signal.strsignal(-code)}" if code < 0 else f"exited with code {code}"
    trace.error = Failure(type="Crash", message=f"the process {how}")


def add_result(trace: Trace, job: wire.Job, shown: Sequence[wire.Shown]) -> None:
    """Set a program's result, and remove the files beside its scratch folder."""
    work, values, printed = job["work"], Encoding(wire.aliases(job)), b""
    assert work["kind"] == "program"
    # A `web` case has no program of the user's, and is held to its responses alone.
    with suppress(FileNotFoundError):
        printed = b"" if work["style"] == "web" else Path(wire.beside(job, "stdout")).read_bytes()
    shutil.rmtree(wire.beside(job), ignore_errors=True)

    def text(data: bytes) -> str:
        return values.text(data.decode(errors="surrogateescape"))

    if work["style"] == "script" and not work["visitor"]:
        trace.result = trace.returned = text(printed)
        return
    parts: list[Any] = []
    texts, start = [], 0
    last = wire.Shown("what it printed" if work["visitor"] else "the end", {}, len(printed))
    for part in [*shown, last]:
        output, start = text(printed[start : part.printed]), part.printed
        # Capture cannot tell a server's own output from its log, so `expect` does not have it.
        texts += [part.text] if work["visitor"] else [output, part.text]
        # A cell that shows nothing does not count, so that one may be added or taken out.
        if content := ({"output": output} if output else {}) | part.content:
            parts.append(content)
            trace.labels.append(part.label)
    trace.result, trace.returned = values.text("".join(texts)), parts
