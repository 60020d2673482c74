"""This module checks a command's report files before the work starts, and writes them after."""

import os
import sys
from collections.abc import Iterable
from inspect import Parameter, Signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from plandiff.cli.console import (
    escape_workflow_commands,
    send_workflow_command,
    under_github_actions,
)
from plandiff.cli.options import OptionGroup
from plandiff.errors import UsageError
from plandiff.files import write_atomically
from plandiff.report import formats

if TYPE_CHECKING:
    from plandiff.compare.result import Report

_OPTIONS: dict[str, Any] = {
    name: Annotated[Path | None, Option(f"--{name}", metavar="FILE", help=help_text)]
    for name, help_text in formats.FORMATS.items()
}
_OPTIONS["annotations"] = Annotated[
    bool | None,
    Option(
        help="Mark each failing run's line for GitHub. [default: under GitHub Actions]",
        show_default=False,
    ),
]


class Outputs(OptionGroup):
    """Outputs holds the options that ask for reports: a file for each format, and annotations."""

    # The formats are found at start-up, so the signature that lists their options is built here.
    __signature__ = Signature(
        [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in _OPTIONS.items()
        ]
    )

    def __init__(self, *, annotations: bool | None = None, **files: Path | None) -> None:
        """Raise UsageError if a file cannot be written, or if two formats name the same file.

        If a report is to go to this process's stdout, all other output is moved to stderr.
        """
        self.files = {format_name: path for format_name, path in files.items() if path}
        self._annotate = under_github_actions() if annotations is None else annotations
        format_by_path: dict[str, str] = {}
        for format_name, path in self.files.items():
            if reason := _why_unwritable(path):
                raise UsageError(f"cannot write --{format_name} {path}: {reason}")
            if _is_stream(path):
                continue
            first_format = format_by_path.setdefault(os.path.realpath(path), format_name)
            if first_format != format_name:
                raise UsageError(
                    f"--{first_format} and --{format_name} would both write {path}; "
                    "give each a file of its own"
                )

        if any(map(_is_our_stdout, self.files.values())):
            # Whatever reads stdout must get the report and nothing else.
            sys.stdout = sys.stderr

    def refuse_to_overwrite(self, inputs: Iterable[Path]) -> None:
        """Raise UsageError if a report would overwrite one of the command's input files."""
        if not self.files:
            return
        format_by_path = {os.path.realpath(path): name for name, path in self.files.items()}
        for path in set(inputs):
            if format_name := format_by_path.get(os.path.realpath(path)):
                option = f"--{format_name} {self.files[format_name]}"
                raise UsageError(f"{option} would overwrite an input; name another file")

    def write(self, report: "Report") -> None:
        """Write the report to each file, and print GitHub annotations if they are turned on.

        If any files cannot be written, raise one UsageError for all of them at the end.
        """
        failures = []
        for format_name, path in self.files.items():
            # One file that cannot be written is no reason to lose the others.
            try:
                write_atomically(path, formats.render(format_name, report))
            except UsageError as error:
                failures.append(str(error))
        if self._annotate:
            from plandiff.report import annotations

            workspace = Path(os.environ.get("GITHUB_WORKSPACE", "."))
            for command in annotations.render(report, workspace):
                send_workflow_command("::" + escape_workflow_commands(command.removeprefix("::")))
        if failures:
            raise UsageError("\n".join(failures))


def _is_stream(path: Path) -> bool:
    """Check whether the path exists but is no regular file, as with a pipe or a device."""
    return os.path.exists(path) and not os.path.isfile(path)


def _is_our_stdout(path: Path) -> bool:
    """Check whether the path is the pipe or the terminal that this process has as its stdout."""
    if not _is_stream(path) or os.path.samefile(path, os.devnull):
        return False
    return os.path.samestat(path.stat(), os.fstat(1))


def _why_unwritable(path: Path) -> str | None:
    """Return the reason why a report cannot be written to the path, or None if it can."""
    if os.path.isdir(path):
        return "it is a folder"
    if os.path.exists(path) and not os.access(path, os.W_OK):
        return "it is read-only"
    if _is_stream(path):
        return None
    # Missing folders will be created, so the nearest folder that exists must be writable.
    nearest = next(filter(os.path.exists, Path(os.path.realpath(path)).parents))
    if not nearest.is_dir():
        return f"{nearest} is not a folder"
    return None if os.access(nearest, os.W_OK | os.X_OK) else f"{nearest} is read-only"
