"""Showing the flow that a run's modern side ran."""

from pathlib import Path

from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

from plandiff.report import wording
from plandiff.worker.wire import Program


def print_flow(console: Console, program: Program) -> None:
    if program["kind"] != "flow":
        is_rejected = program["kind"] == "rejected"
        source = "# The plan was rejected, so there is no flow." if is_rejected else program["text"]
    elif program["flow"]["kind"] == "file":
        source = Path(program["flow"]["location"]).read_text("utf-8-sig", errors="replace")
    else:
        source = "# The flow is {name} in the module {location}.".format(**program["flow"])
    source = "\n".join(wording.visible_lines(source.expandtabs(4)))
    coloured = Syntax("", "python", theme="ansi_dark").highlight(source)
    console.print(coloured if console.is_terminal else Text(source + "\n"), soft_wrap=True)
