"""Define a project's loaded settings, and the names of the two sides.

Every command needs these before it can start its workers, so this module imports little.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Side = Literal["old", "modern"]
SIDES: tuple[Side, Side] = ("old", "modern")

# In place of a version, this stands for the newest release.
LATEST = "latest"


@dataclass(frozen=True)
class SideSettings:
    """A SideSettings chooses a side's environment: a release and packages, or an interpreter."""

    sdk: str | None = None
    requirements: tuple[str, ...] = ()
    requirements_file: Path | None = None
    interpreter: Path | None = None


@dataclass(frozen=True)
class Project:
    """A Project holds the settings that are not case keys. `file` is None if there is no file."""

    file: Path | None = None
    pythonpath: tuple[Path, ...] = ()
    preload: tuple[str, ...] = ()
    old: SideSettings = SideSettings()
    modern: SideSettings = SideSettings()
    # The names under `disable` for `plandiff check`, and the line of `file` that they are on.
    disabled_rules: tuple[str, ...] = ()
    disabled_rules_line: int = 1
    # The git commit that the old side's code comes from, if that is not the working tree.
    old_ref: str | None = None
    # Patterns for the files and folders to leave out of the copy that a program runs in.
    leave_out: tuple[str, ...] = ()

    def side(self, side: Side) -> SideSettings:
        """Return the settings of the environment for `side`."""
        return self.old if side == "old" else self.modern
