"""What is known of the SDK's releases: which exist, who runs them, and what each one needs."""

from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from plandiff.cases.project import Side
from plandiff.environments.recipes import SHIPPED
from plandiff.environments.requirements import SDK, package_name, published_as
from plandiff.errors import UsageError

TABLE = SHIPPED / "releases.txt"
FIRST: dict[Side, str] = {"old": "0.3.15", "modern": "1.0.0"}
WITH_PLANNER = SpecifierSet("<=1.32.2", prereleases=True)

# What the SDK needs without declaring it, and the releases that do.
_UNDECLARED = {
    "httpx": ">=0.4.0.dev0",
    # For pkg_resources.
    "setuptools<81": "<=0.4.1.dev0",
    "azure-search-documents==11.6.0b4": "==1.0.4",
    "pydantic<2.9": ">=1.8.0,<=1.8.2",
    "azure-identity": "==1.10.0",
    "aiortc": "==1.23.0",
    "websockets": "==1.23.0",
}


def supported(side: Side) -> SpecifierSet:
    return SpecifierSet(f">={published_as(FIRST[side])}", prereleases=True)


def checked(side: Side, sdk: str) -> Version:
    """The release that `sdk` names, if this side can run it."""
    try:
        version = Version(published_as(sdk))
    except InvalidVersion:
        raise UsageError(
            f"the {side} side's SDK must be a version such as 1.28.1, or latest, not {sdk!r}."
        ) from None
    if version not in supported(side):
        raise UsageError(f"{refusal(side, sdk)}\n{how_to_choose(side)}")
    return version


def refusal(side: Side, sdk: str) -> str:
    return f"the {side} side cannot run Semantic Kernel {sdk}: it supports {FIRST[side]} and later."


def how_to_choose(side: Side) -> str:
    return f"Choose a release with --{side}-sdk, or with `sdk` under [{side}] in the settings."


def undeclared(sdk: Version) -> list[str]:
    return [
        requirement
        for requirement, releases in _UNDECLARED.items()
        if SpecifierSet(releases, prereleases=True).contains(sdk)
    ]


def published() -> list[Version]:
    """Oldest first, up to the day on which the table was written."""
    return sorted(first for first, _, pin in _table() if package_name(pin) == SDK)


def dependencies(sdk: Version) -> list[str]:
    """Pins that work for a release. None are known for a series later than the table."""
    series = [known for known in published() if known.release[:2] == sdk.release[:2]]
    if not series:
        return []
    like = sdk if sdk in series else series[-1]
    return [pin for first, last, pin in _table() if first <= like <= last]


@cache
def _table() -> list[tuple[Version, Version, str]]:
    lines = TABLE.read_text(encoding="utf-8").splitlines()
    rows = (line.split(maxsplit=2) for line in lines if not line.startswith("#"))
    return [(Version(first), Version(last), pin) for first, last, pin in rows]
