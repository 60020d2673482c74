"""The SDK releases that each side supports, and the days on which their dependencies worked."""

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from plandiff.errors import UsageError

_OLD = SpecifierSet(">=0.3.15.dev0", prereleases=True)
_MODERN = SpecifierSet(">=1.0.0", prereleases=True)

# The SDK sets few upper bounds, and today's pydantic or httpx breaks most of its releases.
# Each series is resolved as of the day of its last release; a later one, as of today.
_LAST_RELEASED = {
    "0.3": "2024-05-16", "0.4": "2024-05-16", "0.5": "2024-05-16",
    "0.9": "2024-05-16", "1.0": "2024-06-05", "1.1": "2024-06-24", "1.2": "2024-07-09",
    "1.3": "2024-07-23", "1.4": "2024-08-05", "1.5": "2024-08-14", "1.6": "2024-08-20",
    "1.7": "2024-08-21", "1.8": "2024-09-06", "1.9": "2024-09-16", "1.10": "2024-09-30",
    "1.11": "2024-10-02", "1.12": "2024-10-25", "1.13": "2024-10-31", "1.14": "2024-11-07",
    "1.15": "2024-11-15", "1.16": "2024-11-21", "1.17": "2024-12-19", "1.18": "2025-01-13",
    "1.19": "2025-01-22", "1.20": "2025-01-29", "1.21": "2025-02-19", "1.22": "2025-03-03",
    "1.23": "2025-03-07", "1.24": "2025-03-13", "1.25": "2025-03-18", "1.26": "2025-03-25",
    "1.27": "2025-04-07", "1.28": "2025-04-17", "1.29": "2025-04-28", "1.30": "2025-05-15",
    "1.31": "2025-05-20", "1.32": "2025-06-04", "1.33": "2025-06-10", "1.34": "2025-06-25",
    "1.35": "2025-08-14", "1.36": "2025-09-04", "1.37": "2025-10-30", "1.38": "2025-11-11",
    "1.39": "2026-02-10", "1.40": "2026-03-02", "1.41": "2026-04-28", "1.42": "2026-05-14",
    "1.43": "2026-06-17", "1.44": "2026-08-06", "1.45": "2026-10-06",
}  # fmt: skip


def supported(name: str) -> SpecifierSet:
    return _OLD if name == "old" else _MODERN


def checked(name: str, sdk: str) -> str:
    """`sdk` in its usual spelling, if this side can run it."""
    try:
        version = Version(sdk)
    except InvalidVersion:
        raise UsageError(
            f"the {name} side's SDK must be a version such as 1.28.1, or latest, not {sdk!r}."
        ) from None
    if version.release < (0, 9):
        # These were all published as development releases.
        version = Version(f"{version.base_version}.dev0")
    if version not in supported(name):
        releases = f"{'0.3.15' if name == 'old' else '1.0.0'} and later"
        raise UsageError(
            f"the {name} side cannot run Semantic Kernel {sdk}: it supports {releases}.\n"
            f"Choose one with --{name}-sdk, or with `sdk` under [{name}] in the settings."
        )
    return str(version)


def cutoff(sdk: str) -> str | None:
    """The moment after which nothing that was published is used for this release."""
    version = Version(sdk)
    day = _LAST_RELEASED.get(f"{version.major}.{version.minor}")
    return f"{day}T23:59:59Z" if day else None
