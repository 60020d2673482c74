"""What an environment is made from. Every command asks this, so it only reads small files."""

import hashlib
import json
import os
import re
import shutil
import sysconfig
from dataclasses import dataclass, field, replace
from pathlib import Path

from plandiff.cases.project import Project, Side, SideSettings
from plandiff.environments.requirements import SDK, Requirements, gather, published_as, read_text
from plandiff.errors import UsageError

LATEST = "latest"

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package; a checkout has it at the top.
SHIPPED = _PACKAGE / "envs" if (_PACKAGE / "envs").is_dir() else _PACKAGE.parents[1] / "envs"


@dataclass(frozen=True)
class Recipe:
    """One folder of envs/, as a project's settings and the command line change it."""

    name: str
    settings: SideSettings = field(default_factory=SideSettings)
    python: str | None = None
    project_file: Path | None = None
    # An SDK named on the command line has a project lock of its own.
    sdk_overridden: bool = False

    @property
    def side(self) -> Side:
        """Whose settings and options apply. A target's own environment has the modern side's."""
        return "old" if self.name == "old" else "modern"

    @property
    def runtime_requirements(self) -> tuple[str, ...]:
        """What a target's own environment needs beside the SDK."""
        if self.name == self.side:
            return ()
        listed = SideSettings(requirements_file=self.shipped / "requirements.in")
        asked = gather(listed, self.shipped)
        return tuple(line for line in asked.wanted if line not in asked.sdk_lines)

    @property
    def shipped(self) -> Path:
        return SHIPPED / self.name

    @property
    def shipped_lock(self) -> str:
        return read_text(self.shipped / "requirements.txt")

    @property
    def shipped_sdk(self) -> str | None:
        pin = re.search(rf"(?m)^{SDK}==(\S+)", self.shipped_lock)
        return pin[1] if pin else None

    @property
    def usual_python(self) -> str:
        return read_text(self.shipped / ".python-version").strip()

    @property
    def oldest_python(self) -> str:
        """What the shipped lock was resolved from, as in envs/lock.sh."""
        source = read_text(self.shipped / "requirements.in")
        named = re.search(r"(?m)^# oldest python: (\S+)", source)
        return named[1] if named else "3.10"

    @property
    def folder(self) -> Path:
        """What the paths among the requirements are relative to."""
        file = self.project_file or self.settings.requirements_file
        return file.absolute().parent if file else self.shipped

    @property
    def requirements(self) -> Requirements:
        return gather(self.settings, self.folder)

    @property
    def is_shipped(self) -> bool:
        """Whether the shipped lock is all that it needs."""
        return self.settings.sdk in (None, self.shipped_sdk) and self.requirements == Requirements()

    @property
    def python_request(self) -> str:
        """A version, a name or an absolute path, as uv takes it."""
        if not self.python:
            return self.usual_python
        path = os.path.expanduser(self.python)
        is_path = os.path.dirname(path) or os.path.isfile(os.path.join(path, "pyvenv.cfg"))
        return os.path.abspath(path) if is_path else self.python

    @property
    def lock_file(self) -> Path | None:
        if self.project_file is None:
            return None
        variant = f"-{self.settings.sdk}" if self.sdk_overridden else ""
        return self.folder / f"plandiff-{self.name}{variant}.lock"

    @property
    def lock_header(self) -> str:
        """Ties a project lock to the settings that it was resolved from, on any machine."""
        asked = self.requirements
        inputs = _digest(self.settings.sdk, sorted(asked.wanted), sorted(asked.constraints))
        return f"# Written by `plandiff envs lock` for settings {inputs}\n"

    def with_sdk(self, sdk: str | None) -> "Recipe":
        return replace(self, settings=replace(self.settings, sdk=sdk))

    def project_lock(self) -> str | None:
        if self.lock_file is None or not os.path.isfile(self.lock_file):
            return None
        lock = read_text(self.lock_file)
        if not lock.startswith(self.lock_header):
            option = f" --{self.side}-sdk {self.settings.sdk}" if self.sdk_overridden else ""
            if self.name != self.side:
                option += f" --target {self.name}"
            raise UsageError(
                f"{self.lock_file} was written for other settings or requirements.\n"
                f"Renew it with `plandiff envs lock{option}`, or delete it."
            )
        return lock

    def key(self) -> str:
        """Differs whenever the packages or the interpreter asked for do."""
        lock, asked = self.project_lock(), self.requirements
        packages: list[object] = [lock or self.shipped_lock]
        if not self.is_shipped:
            sdk = self.settings.sdk
            # A release is one environment, however it is spelled and wherever it is named.
            if pin := asked.sdk_pin:
                sdk, asked = sdk or pin, asked.without_sdk
            packages += [sdk, asked.wanted, asked.constraints]
            # The same line means another package in another project, if it is a path.
            if any(re.search(r"^[.-]|[/\\]", line) for line in asked.wanted):
                packages.append(str(self.folder))
        python = self.python_request
        executable = os.path.realpath(found) if (found := shutil.which(python)) else python
        return f"{self.name}-{_digest(packages, executable, sysconfig.get_platform())}"


def recipe_for(project: Project, side: Side, *, python: str | None, sdk: str | None) -> Recipe:
    """The recipe of one side. An `sdk` from the command line beats the project's settings."""
    settings = project.side(side)
    settings = replace(settings, sdk=settings.sdk and published_as(settings.sdk))
    sdk = sdk and published_as(sdk)
    overridden = sdk is not None and sdk != settings.sdk
    if sdk is not None:
        if not re.fullmatch(r"[\w.+!-]+", sdk):
            raise UsageError(f"--{side}-sdk takes a version such as 1.28.1, or {LATEST}: {sdk!r}")
        settings = replace(settings, sdk=sdk, interpreter=None)
    recipe = Recipe(side, settings, python, project.file, overridden)
    if side == "modern" and settings.sdk is None and _repeats_old_pin(recipe, project):
        # Following it would compare a release with itself.
        return recipe.with_sdk(recipe.shipped_sdk)
    return recipe


def _repeats_old_pin(modern: Recipe, project: Project) -> bool:
    new = modern.requirements
    if not new.sdk_lines:
        return False
    old = Recipe("old", project.old, project_file=project.file).requirements
    return (new.sdk_pin or new.sdk_lines) == (old.sdk_pin or old.sdk_lines)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
