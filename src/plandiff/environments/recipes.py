"""Describe what an environment is made from, and derive its cache key.

Every command uses this module, so it only reads small files.
"""

import hashlib
import json
import os
import re
import shutil
import sysconfig
from dataclasses import dataclass, field, replace
from pathlib import Path

from plandiff.cases.project import LATEST, Project, Side, SideSettings
from plandiff.environments.requirements import (
    SDK,
    Requirements,
    gather_requirements,
    package_name,
    published_as,
    read_text,
)
from plandiff.errors import UsageError
from plandiff.worker.ownership import SUCCESSORS

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package; a checkout has it at the top.
SHIPPED = _PACKAGE / "envs" if (_PACKAGE / "envs").is_dir() else _PACKAGE.parents[1] / "envs"


@dataclass(frozen=True)
class Recipe:
    """A Recipe describes one environment: a folder of envs/, and the user's changes to it.

    The changes come from the project's settings and from the command line.
    """

    # The name of the folder in envs/: "old", "modern", or that of a target's own environment.
    name: str
    settings: SideSettings = field(default_factory=SideSettings)
    # The value of --python, if it was given.
    python: str | None = None
    # The project's settings file, if it has one.
    project_file: Path | None = None
    # Whether the SDK overrides the project's settings. Such a release has a separate project lock.
    sdk_overridden: bool = False

    @property
    def side(self) -> Side:
        """Return the side whose settings apply. A target's environment uses the modern side's."""
        return "old" if self.name == "old" else "modern"

    @property
    def successor(self) -> str | None:
        """Return the framework that the modern side has in the SDK's place, or None."""
        is_chosen = self.side == "modern" and self.settings.sdk in SUCCESSORS
        return self.settings.sdk if is_chosen else None

    @property
    def successor_pins(self) -> list[str]:
        """Return the shipped pins of the successor's own packages, with its main package first."""
        return [line for line in self.shipped_requirements if line.startswith(str(self.successor))]

    @property
    def runtime_requirements(self) -> tuple[str, ...]:
        """Return the packages that a target's own environment needs besides the SDK, if any."""
        if self.name == self.side:
            return ()
        return tuple(line for line in self.shipped_requirements if package_name(line) != SDK)

    @property
    def shipped_requirements(self) -> tuple[str, ...]:
        """Return the requirements that the shipped lock was made from."""
        settings = SideSettings(requirements_file=self.shipped_folder / "requirements.in")
        return gather_requirements(settings, self.shipped_folder).requested

    @property
    def shipped_folder(self) -> Path:
        """Return the folder of envs/ that plandiff ships for this environment."""
        return SHIPPED / "successors" / self.successor if self.successor else SHIPPED / self.name

    @property
    def shipped_lock(self) -> str:
        """Return the text of the lock that plandiff ships for this environment."""
        return read_text(self.shipped_folder / "requirements.txt")

    @property
    def shipped_sdk(self) -> str | None:
        """Return the SDK release that the shipped lock pins, or None if it has no SDK."""
        pin = re.search(rf"(?m)^{SDK}==(\S+)", self.shipped_lock)
        return pin[1] if pin else None

    @property
    def usual_python(self) -> str:
        """Return the Python version that the environment gets when the user names none."""
        return read_text(self.shipped_folder / ".python-version").strip()

    @property
    def oldest_python(self) -> str:
        """Return the oldest Python version that the shipped lock supports, as envs/lock.sh does."""
        source = read_text(self.shipped_folder / "requirements.in")
        match = re.search(r"(?m)^# oldest python: (\S+)", source)
        return match[1] if match else "3.10"

    @property
    def folder(self) -> Path:
        """Return the folder that paths among the requirements are relative to."""
        file = self.project_file or self.settings.requirements_file
        return file.absolute().parent if file else self.shipped_folder

    @property
    def requirements(self) -> Requirements:
        """Read the user's requirements from the settings and the files that they name."""
        return gather_requirements(self.settings, self.folder)

    @property
    def takes_sdk_from_app(self) -> bool:
        """Check whether the app's own requirements file names the SDK, and no setting overrides it.

        Such a modern side gets just what that file installs, with nothing added for the SDK's sake.
        """
        is_named_in_settings = self.settings.sdk or SDK in map(
            package_name, self.settings.requirements
        )
        return (
            self.name == "modern" and not is_named_in_settings and bool(self.requirements.sdk_lines)
        )

    @property
    def is_shipped(self) -> bool:
        """Check whether the shipped lock suffices, as the user asks for no other SDK or package."""
        requirements = self.requirements
        if self.successor:
            is_plain = {*requirements.requested} in (set(), {*self.successor_pins})
            return is_plain and not requirements.constraints
        if self.settings.sdk not in (None, self.shipped_sdk):
            return False
        if requirements == Requirements():
            return True
        # A port leaves a small app with just the requirements that the shipped lock was made from.
        has_all = "httpx" in requirements.requested or not self.takes_sdk_from_app
        return (
            has_all
            and not requirements.constraints
            and {*requirements.requested} <= {*self.shipped_requirements}
        )

    @property
    def python_request(self) -> str:
        """Return the Python to ask uv for: a version, a name or an absolute path.

        If the user named none, this is the version in the shipped folder's .python-version,
        whichever SDK release the recipe asks for.
        """
        if not self.python:
            return self.usual_python
        path = os.path.expanduser(self.python)
        is_path = os.path.dirname(path) or os.path.isfile(os.path.join(path, "pyvenv.cfg"))
        return os.path.abspath(path) if is_path else self.python

    @property
    def lock_file(self) -> Path | None:
        """Return the path for the project's lock, or None if the project has no settings file."""
        if self.project_file is None:
            return None
        variant = f"-{self.settings.sdk}" if self.sdk_overridden else ""
        return self.folder / f"plandiff-{self.name}{variant}.lock"

    @property
    def lock_header(self) -> str:
        """Return the first line of a project lock, which ties it to its settings on any machine."""
        requirements = self.requirements
        settings_digest = _digest(
            self.settings.sdk, sorted(requirements.requested), sorted(requirements.constraints)
        )
        return f"# Written by `plandiff envs lock` for settings {settings_digest}\n"

    def with_sdk(self, sdk: str | None) -> "Recipe":
        """Return a copy of the recipe with another `sdk` setting."""
        return replace(self, settings=replace(self.settings, sdk=sdk))

    def project_lock(self) -> str | None:
        """Read the project's lock and return its text, or None if there is no lock file.

        Raise UsageError if the lock was written for other settings or requirements.
        """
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
        """Return the cache key, which changes whenever the requested packages or interpreter do."""
        lock, requirements = self.project_lock(), self.requirements
        packages: list[object] = [lock or self.shipped_lock]
        if not self.is_shipped:
            sdk = self.settings.sdk
            # A release is one environment, however it is spelled and wherever it is named.
            if (pin := requirements.sdk_pin) and not self.successor:
                sdk, requirements = sdk or pin, requirements.without_sdk
            packages += [sdk, requirements.requested, requirements.constraints]
            if self.takes_sdk_from_app:
                packages.append("nothing added")
            # The same line means another package in another project, if it is a path.
            if any(re.search(r"^[.-]|[/\\]", line) for line in requirements.requested):
                packages.append(str(self.folder))
        python = self.python_request
        executable = (
            os.path.realpath(python_path) if (python_path := shutil.which(python)) else python
        )
        return f"{self.name}-{_digest(packages, executable, sysconfig.get_platform())}"


def recipe_for(project: Project, side: Side, *, python: str | None, sdk: str | None) -> Recipe:
    """Return the recipe of one side, from the project's settings and the command line.

    `python` is the Python that uv builds the environment with. `sdk` replaces the side's `sdk`
    setting and clears its `interpreter` setting. If neither `sdk` nor the settings name a modern
    release, and the modern requirements ask for the same SDK as the old ones, the modern side gets
    the shipped release.

    Raise UsageError if `sdk` does not look like a version.
    """
    settings = project.side(side)
    if settings.sdk:
        settings = replace(settings, sdk=published_as(settings.sdk))
    if sdk:
        sdk = published_as(sdk)
    overridden = sdk is not None and sdk != settings.sdk
    if sdk is not None:
        if not re.fullmatch(r"[\w.+!-]+", sdk):
            raise UsageError(f"--{side}-sdk takes a version such as 1.28.1, or {LATEST}: {sdk!r}")
        settings = replace(settings, sdk=sdk, interpreter=None)
    recipe = Recipe(side, settings, python, project.file, overridden)
    if side == "modern" and settings.sdk is None and _repeats_old_pin(recipe, project):
        # Following the old side's pin would compare a release with itself.
        return recipe.with_sdk(recipe.shipped_sdk)
    return recipe


def _repeats_old_pin(modern: Recipe, project: Project) -> bool:
    """Check whether the modern side's requirements ask for the same SDK as the old side's."""
    modern_requirements = modern.requirements
    if not modern_requirements.sdk_lines:
        return False
    old_requirements = Recipe("old", project.old, project_file=project.file).requirements
    modern_sdk = modern_requirements.sdk_pin or modern_requirements.sdk_lines
    old_sdk = old_requirements.sdk_pin or old_requirements.sdk_lines
    return modern_sdk == old_sdk


def _digest(*parts: object) -> str:
    """Return a hash of JSON-serialisable values, as 16 hex digits."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
