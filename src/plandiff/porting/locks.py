"""Renew an app's lock files, each with the tool that wrote it."""

import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from plandiff.cases.paths import display_path
from plandiff.porting.changes import Leftover, Port

# Each of these keeps the locked versions that still fit. Poetry 1 does that only with an option,
# which Poetry 2 refuses, so its commands are tried in turn.
_COMMANDS = {
    "uv.lock": ["uv lock"],
    "pdm.lock": ["pdm lock --update-reuse"],
    "poetry.lock": ["poetry lock --no-update", "poetry lock"],
}


def commands_for(lock: Path) -> list[str]:
    """Return the commands that may renew a lock file, or none if its tool is not installed."""
    return [command for command in _COMMANDS.get(lock.name, ()) if shutil.which(command.split()[0])]


def renew(port: Port, say: Callable[[str], None]) -> None:
    """Renew the locks of a port that has been written, and list each that fails as a leftover."""
    for lock in port.locks:
        say(f"renewing {display_path(lock)}")
        for command in commands_for(lock):
            done = subprocess.run(
                command.split(), cwd=lock.parent, stdin=subprocess.DEVNULL, capture_output=True
            )
            if done.returncode == 0:
                port.notes.append(f"{display_path(lock)} was renewed with `{command}`")
                break
        else:
            reason = " ".join(done.stderr.decode(errors="replace").split())[-300:]
            port.leftovers.append(Leftover(lock, 1, f"`{command}` could not renew it: {reason}"))
