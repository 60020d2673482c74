"""A program's result: what it printed, its cells' values, or its responses."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from plandiff.trace import Trace
from plandiff.worker import wire
from plandiff.worker.tracing.values import Encoding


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
