"""The reports that a command was asked for: checked before the work, and written after it."""

import os
import sys
from collections.abc import Iterable
from inspect import Parameter, Signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from plandiff.cli.console import defuse, send_workflow_command, under_github_actions
from plandiff.cli.options import Group
from plandiff.errors import UsageError
from plandiff.files import write_atomically
from plandiff.report import formats

if TYPE_CHECKING:
    from plandiff.compare.result import Report

_OPTIONS: dict[str, Any] = {
    name: Annotated[Path | None, Option(f"--{name}", metavar="FILE", help=words)]
    for name, words in formats.FORMATS.items()
}
_OPTIONS["annotations"] = Annotated[
    bool | None,
    Option(
        help="Mark each failing run's line for GitHub. [default: under GitHub Actions]",
        show_default=False,
    ),
]


class Outputs(Group):
    __signature__ = Signature(
        [
            Parameter(n, Parameter.KEYWORD_ONLY, default=None, annotation=a)
            for n, a in _OPTIONS.items()
        ]
    )

    def __init__(self, *, annotations: bool | None = None, **files: Path | None) -> None:
        self.files = {kind: path for kind, path in files.items() if path}
        self._annotate = under_github_actions() if annotations is None else annotations
        taken: dict[str, str] = {}
        for kind, path in self.files.items():
            if obstacle := _obstacle(path):
                raise UsageError(f"cannot write --{kind} {path}: {obstacle}")
            if not _is_stream(path) and taken.setdefault(os.path.realpath(path), kind) != kind:
                other = taken[os.path.realpath(path)]
                raise UsageError(f"--{other} and --{kind} would both write {path}")

        if any(map(_is_our_pipe, self.files.values())):
            # The report is then all that the reader gets.
            sys.stdout = sys.stderr

    def spare(self, inputs: Iterable[Path]) -> None:
        """Refuse to write a report over one of `inputs`."""
        kinds = {os.path.realpath(path): kind for kind, path in self.files.items()}
        for path in set(inputs) if kinds else ():
            if kind := kinds.get(os.path.realpath(path)):
                raise UsageError(
                    f"--{kind} {self.files[kind]} would overwrite an input; name another file"
                )

    def write(self, report: "Report") -> None:
        failures = []
        for kind, path in self.files.items():
            # One file that cannot be written is no reason to lose the others.
            try:
                write_atomically(path, formats.render(kind, report))
            except UsageError as error:
                failures.append(str(error))
        if self._annotate:
            from plandiff.report import annotations

            workspace = Path(os.environ.get("GITHUB_WORKSPACE", "."))
            for command in annotations.render(report, workspace):
                send_workflow_command("::" + defuse(command.removeprefix("::")))
        if failures:
            raise UsageError("\n".join(failures))


def _is_stream(path: Path) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


def _is_our_pipe(path: Path) -> bool:
    if not _is_stream(path) or os.path.samefile(path, os.devnull):
        return False
    return os.path.samestat(path.stat(), os.fstat(1))


def _obstacle(path: Path) -> str | None:
    if os.path.isdir(path):
        return "it is a folder"
    if os.path.exists(path) and not os.access(path, os.W_OK):
        return "it is read-only"
    if _is_stream(path):
        return None
    # The folders that are missing will be made, in the nearest one that is there.
    nearest = next(filter(os.path.exists, Path(os.path.realpath(path)).parents))
    if not nearest.is_dir():
        return f"{nearest} is not a folder"
    return None if os.access(nearest, os.W_OK | os.X_OK) else f"{nearest} is read-only"
