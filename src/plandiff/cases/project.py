"""A project's settings once they are loaded.

Every command needs these before it can start its workers, so this module imports little.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Side = Literal["old", "modern"]
SIDES: tuple[Side, Side] = ("old", "modern")


@dataclass(frozen=True)
class SideSettings:
    sdk: str | None = None
    requirements: tuple[str, ...] = ()
    requirements_file: Path | None = None
    interpreter: Path | None = None


@dataclass(frozen=True)
class Project:
    """The settings that are not case keys. `file` is None where a case has no settings."""

    file: Path | None = None
    pythonpath: tuple[Path, ...] = ()
    preload: tuple[str, ...] = ()
    old: SideSettings = SideSettings()
    modern: SideSettings = SideSettings()
    # The names under `disable` for `plandiff check`, and the line of `file` that they are on.
    disabled_rules: tuple[str, ...] = ()
    disabled_rules_line: int = 1
    old_ref: str | None = None
    # Patterns of what a program's copy of the project can do without.
    leave_out: tuple[str, ...] = ()

    def side(self, side: Side) -> SideSettings:
        return self.old if side == "old" else self.modern
