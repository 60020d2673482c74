"""This module writes GitHub workflow commands that mark failed runs and unreached lines."""

import os
from collections.abc import Iterator
from pathlib import Path

from plandiff.compare.result import Report
from plandiff.report import wording
from plandiff.report.view import SuiteView, plain_lines

_MESSAGE_ESCAPES = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | {":": "%3A", ",": "%2C"}
_MESSAGE_LENGTH = 4000


def render(report: Report, workspace: Path) -> Iterator[str]:
    """Yield an error command for each failed run, and a warning for a pass with something unseen.

    Changed lines that no run reached are marked too. Each command is one line. The commands about
    the whole suite come first, because GitHub shows only the first few annotations of a step.
    """
    for omission in report.omissions():
        yield _workflow_command("error", omission, title="plandiff: incomplete")
    suite = SuiteView(report)
    if failure := report.coverage_failure():
        yield _workflow_command("error", f"{suite.coverage}\n{failure}", title="plandiff: coverage")
    elif suite.coverage:
        yield _workflow_command("notice", suite.coverage, title="plandiff: coverage")
    if changes := suite.setting_changes:
        yield _workflow_command("notice", "\n".join(changes), title="plandiff: model settings")
    for view in suite.runs:
        run = view.run
        if run.unseen or not run.passed:
            yield _workflow_command(
                "warning" if run.passed else "error",
                "\n".join(plain_lines(view.brief_rows())),
                file=_path_in_repository(run.case, workspace),
                line=str(run.line),
                title=wording.shorten(f"{run.verdict}: {wording.make_visible(run.name)}", 200),
            )
    # Another shard may well reach these lines, so only the merged report marks them.
    if report.coverage and "shard" not in report.coverage.partial:
        for entry in report.unseen:
            # A notebook's lines are not those of its file, which is JSON.
            first, last = (1, 1) if entry.cell else (entry.lines[0], entry.lines[-1])
            yield _workflow_command(
                "error" if failure else "warning",
                wording.format_unseen_code(entry),
                file=_path_in_repository(entry.file, workspace),
                line=str(first),
                endLine=str(last),
                title="plandiff: not reached",
            )


def _path_in_repository(file: str, workspace: Path) -> str:
    """Return the path of a file, relative to the repository's root."""
    # GitHub looks for the file from the root, whatever folder the workflow step runs in.
    relative = os.path.relpath(os.path.realpath(file), os.path.realpath(workspace))
    return wording.make_visible(Path(relative).as_posix())


def _workflow_command(level: str, message: str, **properties: str) -> str:
    """Return the line "::level key=value,...::message", with its parts escaped for GitHub."""
    escapes = str.maketrans(_PROPERTY_ESCAPES)
    listed = ",".join(f"{key}={value.translate(escapes)}" for key, value in properties.items())
    text = wording.shorten(message, _MESSAGE_LENGTH).translate(str.maketrans(_MESSAGE_ESCAPES))
    return f"::{level} {listed}::{text}"
