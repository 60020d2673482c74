"""A program's result: what it printed, its cells' values, or its responses."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from plandiff.trace import Trace
from plandiff.worker import wire
from plandiff.worker.tracing.values import Encoding


def add_result(trace: Trace, job: wire.Job, style: str, shown: Sequence[wire.Shown]) -> None:
    """The files beside its scratch folder are removed."""
    values, printed = Encoding(wire.aliases(job)), b""
    with suppress(FileNotFoundError):
        printed = Path(wire.beside(job, "stdout")).read_bytes()
    shutil.rmtree(wire.beside(job), ignore_errors=True)

    def text(data: bytes) -> str:
        return values.text(data.decode(errors="surrogateescape"))

    if style == "script":
        trace.result = trace.returned = text(printed)
        return
    parts: list[Any] = []
    texts, start = [], 0
    for part in [*shown, wire.Shown("the end", {}, len(printed))]:
        output, start = text(printed[start : part.printed]), part.printed
        texts += [output, part.text]
        # A cell that shows nothing does not count, so that one may be added or taken out.
        if content := ({"output": output} if output else {}) | part.content:
            parts.append(content)
            trace.labels.append(part.label)
    trace.result, trace.returned = values.text("".join(texts)), parts
