"""Turn what a program printed, showed and served into its result, and note the lines behind it."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from plandiff.trace import OutputPart, Trace
from plandiff.worker import wire
from plandiff.worker.tracing.values import Encoding


def add_result(trace: Trace, job: wire.Job, events: Sequence[wire.Event]) -> None:
    """Set a program's result from its events, and remove the files beside its scratch folder.

    A plain script's result is what it printed. A notebook or a server returns a list of parts, one
    for each cell or visit.
    """
    work, encoding = job["work"], Encoding(wire.aliases(job), trace.long_texts)
    assert work["kind"] == "program"
    printed = b""
    # A `web` case has no program of the user's, and is compared by its responses alone.
    if work["style"] != "web":
        with suppress(FileNotFoundError):
            printed = Path(wire.control_path(job, "stdout")).read_bytes()
    shutil.rmtree(wire.control_path(job), ignore_errors=True)
    writes = [event for event in events if isinstance(event, wire.Printed)]

    def decode(data: bytes) -> str:
        return encoding.text(data.decode(errors="surrogateescape"))

    if work["style"] == "script" and not work["visitor"]:
        trace.result = trace.returned = decode(printed)
        if reports := [event for event in events if isinstance(event, wire.TestReportPrinted)]:
            trace.returned = decode(_without_test_reports(printed, reports))
        else:
            trace.parts.append(OutputPart(None, _writes_between(0, len(printed), printed, writes)))
        return
    parts: list[Any] = []
    texts, start = [], 0
    shown = [event for event in events if isinstance(event, wire.OutputShown)]
    final_label = "what it printed" if work["visitor"] else "the end"
    for part in [*shown, wire.OutputShown(final_label, {}, len(printed))]:
        output = decode(printed[start : part.printed])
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
            part_writes = _writes_between(start, part.printed, printed, writes)
            trace.parts.append(OutputPart(part.site, part_writes))
        start = part.printed
    trace.result, trace.returned = encoding.text("".join(texts)), parts


def _without_test_reports(printed: bytes, reports: Sequence[wire.TestReportPrinted]) -> bytes:
    """Return the output without pytest's reports, whose timings differ from one run to the next."""
    kept, start = [], 0
    for report in sorted(reports, key=lambda report: report.start):
        kept.append(printed[start : report.start])
        start = max(start, report.end)
    return b"".join([*kept, printed[start:]])


def _writes_between(
    start: int, end: int, printed: bytes, writes: Sequence[wire.Printed]
) -> list[tuple[tuple[int, int], wire.Site]]:
    """Return the (row, column) and the site of each write that begins between two byte offsets.

    Rows serve better than offsets, since an alias or a mask changes the length of a line.
    """
    located = []
    row, counted_to = 0, start
    for write in sorted(writes, key=lambda write: write.offset):
        if start <= write.offset < end:
            row += printed.count(b"\n", counted_to, write.offset)
            counted_to = write.offset
            row_start = max(printed.rfind(b"\n", start, write.offset) + 1, start)
            column = len(printed[row_start : write.offset].decode(errors="replace"))
            located.append(((row, column), write.site))
    return located
