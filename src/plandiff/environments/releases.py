"""List the SDK's known releases, which side can run each one, and the packages that each needs."""

import re
from collections.abc import Iterable
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from plandiff.cases.project import LATEST, Side
from plandiff.environments.recipes import SHIPPED
from plandiff.environments.requirements import SDK, package_name, published_as
from plandiff.errors import UsageError
from plandiff.worker.ownership import SUCCESSORS

# Each row of this file has a first release, a last release, and a pin that works for that range.
TABLE = SHIPPED / "releases.txt"
# The earliest release that each side can run.
FIRST: dict[Side, str] = {"old": "0.3.15", "modern": "1.0.0"}
# The releases that still have a planner.
WITH_PLANNER = SpecifierSet("<=1.32.2", prereleases=True)

# Requirements that the SDK has without declaring them, each with the releases that have it.
_UNDECLARED = {
    "httpx": ">=0.4.0.dev0",
    # These releases import pkg_resources.
    "setuptools<81": "<=0.4.1.dev0",
    "azure-search-documents==11.6.0b4": "==1.0.4",
    "pydantic<2.9": ">=1.8.0,<=1.8.2",
    "azure-identity": "==1.10.0",
    "aiortc": "==1.23.0",
    "websockets": "==1.23.0",
}


def supported(side: Side) -> SpecifierSet:
    """Return the range of releases that a side can run."""
    return SpecifierSet(f">={published_as(FIRST[side])}", prereleases=True)


def parse_supported(side: Side, sdk: str) -> Version:
    """Parse `sdk` as a release, or raise UsageError if it is invalid or the side cannot run it."""
    try:
        version = Version(published_as(sdk))
    except InvalidVersion:
        others = " or ".join([LATEST, *(SUCCESSORS if side == "modern" else ())])
        raise UsageError(
            f"the {side} side's SDK must be a version such as 1.28.1, or {others}, not {sdk!r}."
        ) from None
    if version not in supported(side):
        raise UsageError(f"{_unsupported_message(side, sdk)}\n{how_to_choose(side)}")
    return version


def _unsupported_message(side: Side, sdk: str) -> str:
    """Return the message that a release is too old for a side."""
    return f"the {side} side cannot run Semantic Kernel {sdk}: it supports {FIRST[side]} and later."


def how_to_choose(side: Side) -> str:
    """Return the sentence that tells the user how to choose a side's release."""
    return f"Choose a release with --{side}-sdk, or with `sdk` under [{side}] in the settings."


def undeclared_requirements(sdk: Version) -> list[str]:
    """Return the requirements that a release needs but does not declare."""
    return [
        requirement
        for requirement, releases in _UNDECLARED.items()
        if SpecifierSet(releases, prereleases=True).contains(sdk)
    ]


def needed_by_app(modern_sdk: str, imported: Iterable[str]) -> list[str]:
    """Return what an app must require beside the modern SDK, given the names that it imports."""
    needed = undeclared_requirements(Version(modern_sdk))
    if any(re.match(r"semantic_kernel\..*AzureAIAgent", name) for name in imported):
        # The SDK allows earlier releases, with which the agent's module does not import.
        needed.append("azure-ai-agents>=1.2.0b3")
    return needed


def published() -> list[Version]:
    """Return the releases that existed when the table was written, oldest first."""
    return sorted(first for first, _, pin in _read_table() if package_name(pin) == SDK)


def dependencies(sdk: Version) -> list[str]:
    """Return pins that work for a release, or an empty list if its minor series is unknown.

    An unlisted release of a known series gets the pins of that series' newest release.
    """
    series = [known for known in published() if known.release[:2] == sdk.release[:2]]
    if not series:
        return []
    listed_release = sdk if sdk in series else series[-1]
    return [pin for first, last, pin in _read_table() if first <= listed_release <= last]


@cache
def _read_table() -> list[tuple[Version, Version, str]]:
    """Return the table's rows, each as a first release, a last release and a pin."""
    lines = TABLE.read_text(encoding="utf-8").splitlines()
    rows = (line.split(maxsplit=2) for line in lines if not line.startswith("#"))
    return [(Version(first), Version(last), pin) for first, last, pin in rows]
