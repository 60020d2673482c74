"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Case files, or folders of them.")]
CaseFile = Annotated[Path, Argument(metavar="CASE", help="A case file.")]
RunName = Annotated[str | None, Option("--run", metavar="NAME", help="Only the run of this name.")]
Strict = Annotated[bool, Option("--strict", help="Ignore what has been accepted.")]
Unseen = Annotated[
    Literal["note", "fail"] | None,
    Option(help="`fail` makes a run unmet if it did something that was not compared."),
]
Repeat = Annotated[
    int,
    Option(min=1, max=100, metavar="N", help="Run each side N times, to find what is unstable."),
]
JsonFile = Annotated[
    Path | None, Option("--json", metavar="FILE", help="Write the whole result as JSON.")
]
JunitFile = Annotated[
    Path | None, Option("--junit", metavar="FILE", help="Write JUnit XML, for a CI's test view.")
]
MarkdownFile = Annotated[
    Path | None,
    Option("--markdown", metavar="FILE", help="Write a summary for a pull request or a job."),
]
HtmlFile = Annotated[
    Path | None, Option("--html", metavar="FILE", help="Write one self-contained page.")
]
Annotations = Annotated[
    bool | None,
    Option(
        "--annotations/--no-annotations",
        help="Mark each failing run's line for GitHub. [default: under GitHub Actions]",
        show_default=False,
    ),
]
Python = Annotated[
    str | None,
    Option(
        metavar="PYTHON", help="Build the environments on this interpreter, a path or a version."
    ),
]
OldSdk = Annotated[
    str | None, Option(metavar="VERSION", help="The old side's SDK, 0.9.6b1 to 1.32.2.")
]
ModernSdk = Annotated[
    str | None, Option(metavar="VERSION", help="The modern side's SDK, from 1.0 up, or `latest`.")
]
Preserve = Annotated[
    bool, Option("--preserve", help="Translate what the old executor did, not what the plan says.")
]
PreserveOnly = Annotated[
    list[str] | None,
    Option(metavar="CAUSE", help="Keep only this quirk of the old executor. Repeatable."),
]
Target = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The modern side's runtime: kernel, process, function-calling, agentscope or "
        "agent-framework. `run` also takes `all`.",
    ),
]
