"""Run uv for one build, isolated from the settings of whatever project the user is in."""

import os
import re
import subprocess
import tempfile
import textwrap
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from plandiff import temporary
from plandiff.errors import PlandiffError

# uv is found before any thread starts, since that reads sysconfig, whose first use is not
# thread-safe.
_UV = find_uv_bin()

# These variables choose packages or interpreters, so commands do not inherit them. The variables
# that say how to reach an index are kept.
_IGNORED_VARIABLES = re.compile(
    r"PYTHON(PATH|HOME)|VIRTUAL_ENV|CONDA_PREFIX|PYENV_(VERSION|DIR)|FORCE_COLOR"
    r"|UV_(PYTHON|SYSTEM_PYTHON|PROJECT|WORKING_DIR.*|CONSTRAINT|OVERRIDE|EXCLUDE.*|RESOLUTION"
    r"|PRERELEASE|REQUIRE_HASHES|NO_VERIFY_HASHES|CUSTOM_COMPILE_COMMAND|VENV_.*)"
)


class CommandError(Exception):
    """A command failed. The message is the end of what it printed."""

    def explained(self, problem: str, remedy: str) -> PlandiffError:
        """Return an error for the user: the problem, the command's output, and then the remedy."""
        return PlandiffError(f"{problem}:\n{textwrap.indent(str(self), '    ')}\n{remedy}")


@dataclass(frozen=True)
class Installer:
    """An Installer runs the commands of one build in a scratch folder."""

    folder: Path
    # The event that cancels the build when it is set.
    stop: threading.Event
    # The callback that shows a progress message.
    report: Callable[[str], None]

    def write(self, name: str, *lines: str) -> Path:
        """Write lines to a file in the scratch folder, and return its path."""
        file = self.folder / name
        file.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return file

    def uv(self, *arguments: str | Path, cwd: Path | None = None) -> str:
        """Run uv with the scratch folder as its project, and return its stdout as `run` does."""
        options = ["--quiet", "--color=never", f"--project={self.folder}"]
        return self.run(_UV, *options, *arguments, cwd=cwd)

    def create_venv(self, python: str, venv: Path, *options: str) -> None:
        """Create a venv with uv. `python` is an interpreter's version, name or path."""
        if version := re.fullmatch(r"(?:python)?(\d+\.\d+(?:\.\d+)?)", python):
            # This makes a version that pyenv has, but has not activated, visible to uv.
            self.write(".python-version", version[1])
        self.uv("venv", "--no-project", f"--python={python}", *options, venv)

    def run(self, *command: str | Path, cwd: Path | None = None) -> str:
        """Run a command, and return its stdout without surrounding whitespace.

        Raise CommandError if the command fails. If `stop` is set, kill the command and raise
        KeyboardInterrupt.
        """
        # The output goes to files, since a pipe stays open for as long as any grandchild lives.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                process = subprocess.Popen(
                    command,
                    cwd=cwd or self.folder,
                    env={
                        k: v for k, v in os.environ.items() if not _IGNORED_VARIABLES.fullmatch(k)
                    },
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                )
            except OSError as error:
                raise CommandError(str(error)) from error
            try:
                while process.poll() is None:
                    if self.stop.wait(0.02):
                        raise KeyboardInterrupt
            finally:
                process.kill()
                process.wait()
            stream = errors if process.returncode else output
            stream.seek(0)
            text = stream.read().decode(errors="replace").strip()
        if process.returncode:
            last_lines = "\n".join(text.splitlines()[-15:])
            raise CommandError(last_lines or f"it ended with status {process.returncode}")
        return text


@contextmanager
def open_installer(stop: threading.Event, report: Callable[[str], None]) -> Iterator[Installer]:
    """Yield an Installer whose scratch folder is removed afterwards."""
    with temporary.folder() as folder:
        installer = Installer(folder, stop, report)
        # uv stops looking for project settings here. The user's own, such as a mirror, still apply.
        installer.write("pyproject.toml", "[tool.uv.workspace]")
        yield installer
