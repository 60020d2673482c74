"""This module defines what a port needs to know of its destination, and the default one."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from plandiff.environments.pins import is_before
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import SDK
from plandiff.environments.type_checker import Script
from plandiff.environments.unpacked import unpack
from plandiff.porting import packages
from plandiff.porting.app import App
from plandiff.porting.editor import Rule
from plandiff.porting.receivers import ReceiverKinds
from plandiff.porting.rewrites.pins import PinChanges
from plandiff.porting.sources import Source
from plandiff.porting.values import Values
from plandiff.porting.verify.main import Check

MODERN_RELEASE = str(Recipe("modern").shipped_sdk)

Rules = Sequence[tuple[type, Rule]]


class Destination:
    """A Destination says how a port goes on from the modern SDK. This base class stops there."""

    # Whether the code needs more than the port to the modern SDK.
    has_rewrites = False

    def __init__(self, name: str | None) -> None:
        """`name` is what to record as `sdk` under [modern], or None to leave that setting alone."""
        self.name = name

    @property
    def release(self) -> str | None:
        """Return the SDK's release at the destination, or None if there is no SDK."""
        return self.name or MODERN_RELEASE

    @property
    def recipe(self) -> Recipe:
        """Return the shipped environment whose packages the ported code is checked with."""
        return Recipe("modern")

    @cached_property
    def sdk_folder(self) -> Path | None:
        """Return the folder that holds the destination's release of the SDK, if it has one."""
        return unpack(SDK, self.release) if self.release else None

    def is_reached_by(self, release: str) -> bool:
        """Check whether an app on a release of the SDK needs no port."""
        return self.release is not None and not is_before(release, self.release)

    def pins(self, scripts: Iterable[Script]) -> PinChanges:
        """Return what takes the place of the SDK's old pin, for some ported code."""
        assert self.release is not None and self.sdk_folder is not None
        return packages.needs_of(scripts, self.release, self.sdk_folder)

    def resolve(self, sources: Sequence[Source], receivers: ReceiverKinds) -> Values:
        """Return what the expressions stand for, in code that is on the modern SDK."""
        return Values(sources, receivers)

    def rewrite(self, app: App, apply: Callable[[Rules], None]) -> None:
        """Rewrite code that is on the modern SDK. Each call of `apply` starts from that code."""

    def checks(self, release: str, scripts: Mapping[Path, Script]) -> list[Check]:
        """Return the further checks for scripts that have come here from `release` of the SDK."""
        return []

    def notes(self, scripts: Mapping[Path, Script]) -> list[str]:
        """Return what the user should know of the ported scripts, beside what is left to do."""
        return []


def default_azure_version(release: str) -> str:
    """Return the API version that an Azure service asks for by default, on a modern release."""
    constants = unpack(SDK, release) / "semantic_kernel/connectors/ai/open_ai/const.py"
    return str(re.findall(r'DEFAULT_AZURE_API_VERSION.*"(.*)"', constants.read_text("utf-8"))[0])
