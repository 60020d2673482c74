"""Showing the flow that a run's modern side ran."""

from pathlib import Path

from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

from plandiff.report import wording
from plandiff.worker.wire import Work


def print_flow(console: Console, work: Work) -> None:
    if work["kind"] == "program":
        source = f"# There is no flow: the program {work['entry']['location']} ran."
    elif work["kind"] != "flow":
        is_rejected = work["kind"] == "rejected"
        source = "# The plan was rejected, so there is no flow." if is_rejected else work["text"]
    elif work["flow"]["kind"] == "file":
        source = Path(work["flow"]["location"]).read_text("utf-8-sig", errors="replace")
    else:
        source = "# The flow is {name} in the module {location}.".format(**work["flow"])
    source = "\n".join(wording.visible_lines(source.expandtabs(4)))
    coloured = Syntax("", "python", theme="ansi_dark").highlight(source)
    console.print(coloured if console.is_terminal else Text(source + "\n"), soft_wrap=True)
