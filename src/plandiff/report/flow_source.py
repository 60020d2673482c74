"""This module prints the source of the flow that a run's modern side ran, for `explain --code`."""

from pathlib import Path

from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

from plandiff.report import wording
from plandiff.worker.wire import Work


def print_flow(console: Console, work: Work) -> None:
    """Print the source of the modern side's flow, with syntax colours on a terminal."""
    source = "\n".join(wording.visible_lines(_flow_source(work).expandtabs(4)))
    coloured = Syntax("", "python", theme="ansi_dark").highlight(source)
    console.print(coloured if console.is_terminal else Text(source + "\n"), soft_wrap=True)


def _flow_source(work: Work) -> str:
    """Return the flow's source code, or a Python comment that says why there is none to show."""
    if work["kind"] == "program":
        return f"# There is no flow: the program {work['entry']['location']} ran."
    if work["kind"] == "rejected":
        return "# The plan was rejected, so there is no flow."
    if work["kind"] != "flow":
        return work["text"]
    if work["flow"]["kind"] == "file":
        return Path(work["flow"]["location"]).read_text("utf-8-sig", errors="replace")
    return "# The flow is {name} in the module {location}.".format(**work["flow"])
