"""GitHub's workflow commands, which mark each failing run on its line of the case."""

import os
from collections.abc import Iterator
from pathlib import Path

from plandiff.compare.result import Report, RunResult
from plandiff.report import wording
from plandiff.report.view import SuiteView, plain_lines

_IN_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_IN_PROPERTY = _IN_MESSAGE | {":": "%3A", ",": "%2C"}
_MESSAGE_LENGTH = 4000


def render(report: Report, workspace: Path) -> Iterator[str]:
    """A command a line. GitHub shows only a step's first few, so the whole suite's come first."""
    for omission in report.omissions():
        yield _command("error", omission, title="plandiff: incomplete")
    if changes := (suite := SuiteView(report)).settings:
        yield _command("notice", "\n".join(changes), title="plandiff: model settings")
    for view in suite.runs:
        if (run := view.run).unseen or not run.passed:
            yield _command(
                "warning" if run.passed else "error",
                "\n".join(plain_lines(view.brief())),
                file=_in_repository(run, workspace),
                line=str(run.line),
                title=wording.shorten(f"{run.verdict}: {wording.visible(run.name)}", 200),
            )


def _in_repository(run: RunResult, workspace: Path) -> str:
    # GitHub looks for the file from the repository's root, whatever the step's folder.
    relative = os.path.relpath(os.path.realpath(run.case), os.path.realpath(workspace))
    return wording.visible(Path(relative).as_posix())


def _command(level: str, message: str, **properties: str) -> str:
    listed = ",".join(
        f"{key}={value.translate(str.maketrans(_IN_PROPERTY))}" for key, value in properties.items()
    )
    text = wording.shorten(message, _MESSAGE_LENGTH).translate(str.maketrans(_IN_MESSAGE))
    return f"::{level} {listed}::{text}"
