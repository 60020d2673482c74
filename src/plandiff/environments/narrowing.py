"""Work out which release an app is on: from its pin, or else from the names that its code uses."""

import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from plandiff.cases.paths import display_path
from plandiff.environments import releases
from plandiff.environments.history import ReleaseBehavior
from plandiff.environments.pins import Pin, is_before
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import SDK, published_as
from plandiff.environments.type_checker import Imports, Script, check
from plandiff.environments.unpacked import unpack
from plandiff.errors import UsageError

# Within a long stretch of releases that behave alike, one in so many is tried for its names.
_SAMPLING_STEP = 6
_FIRST = published_as(releases.FIRST["old"])
_NAME_ONE = "name it with --old-sdk"


def supported_release(release: str, say: Callable[[str], None]) -> str:
    """Return a release as the old side knows it. An earlier 0.3 release counts as the first.

    Raise UsageError if the release is older still, or is no version.
    """
    release = published_as(release)
    if release.startswith("0.3.") and is_before(release, _FIRST):
        say(f"{release} is older than any release that plandiff runs, so it is taken as {_FIRST}")
        return _FIRST
    return str(releases.parse_supported("old", release))


def names_supported_release(pin: Pin | None) -> bool:
    """Check whether a pin is exact, and is of a release that `supported_release` accepts."""
    return bool(pin and pin.release and not is_before(pin.release, "0.3.0"))


def fitting_releases(
    pin: Pin | None, scripts: Mapping[Path, Script], say: Callable[[str], None]
) -> list[str]:
    """Return the releases that an app may be on, from the oldest.

    That is its pin if it has an exact one. Otherwise they are those that its range allows, and on
    which the type checker finds the fewest errors. Raise UsageError if there is none.
    """
    if pin and pin.release:
        return [supported_release(pin.release, say)]
    candidates = _candidates(pin.allowed if pin else SpecifierSet(prereleases=True))
    if not candidates:
        assert pin is not None
        raise UsageError(
            f"{display_path(pin.source)} allows only releases before {_FIRST}, which plandiff "
            "cannot "
            f"run. If the app works on a later one, {_NAME_ONE}"
        )
    if len(candidates) == 1:
        return candidates
    say(f"nothing pins the SDK's release, so the code is checked against {len(candidates)} of them")
    roots = list({path.parent for path in scripts})

    def count_errors(release: str) -> tuple[int, int]:
        """Return how many of the SDK's imports fail on a release, and how many errors there are."""
        # plandiff's own interpreter has pydantic, without which the SDK's classes allow anything.
        imports = Imports(roots, [unpack(SDK, release)], Path(sys.prefix))
        errors = [error for result in check(scripts, imports).values() for error in result.errors]
        failed = [
            e for e in errors if e.rule == "unresolved-import" and "`semantic_kernel" in e.message
        ]
        return len(failed), len(errors)

    with ThreadPoolExecutor(4) as threads:
        counts = dict(zip(candidates, threads.map(count_errors, candidates), strict=True))
    fewest = min(counts.values())
    if fewest[0] > 0:
        raise UsageError(
            f"no one release has all the SDK's names that this code imports; {_NAME_ONE}"
        )
    return [release for release, count in counts.items() if count == fewest]


def ambiguity_error(fitting: Sequence[str]) -> UsageError:
    """Return the error that asks the user to choose among releases that differ in behaviour."""
    return UsageError(
        f"nothing pins the SDK, and the code fits releases from {fitting[0]} to {fitting[-1]}, "
        f"which do not behave alike. See which one the app has with `pip show {SDK}`, "
        f"and {_NAME_ONE}"
    )


def one_of_each_behavior(fitting: Sequence[str]) -> list[str]:
    """Return the newest of each stretch of releases that behave alike."""
    return [[*stretch][-1] for _, stretch in groupby(fitting, _traits)]


def _traits(release: str) -> object:
    """Return a key that is equal for releases that behave alike. The modern ones need no port."""
    return ReleaseBehavior(release).traits(), is_modern(release)


def is_modern(release: str) -> bool:
    """Check whether a release is the modern side's, or a later one."""
    return not is_before(release, str(Recipe("modern").shipped_sdk))


def lowest_if_modern(pin: Pin | None) -> str | None:
    """Return the first release that a range allows if that is a modern one, and otherwise None."""
    allowed = _candidates(pin.allowed) if pin else []
    return allowed[0] if allowed and is_modern(allowed[0]) else None


def _candidates(allowed: SpecifierSet) -> list[str]:
    """Return the releases worth trying: the ends of each behaviour, and some in between."""
    known = [
        str(release)
        for release in releases.published()
        if allowed.contains(release, prereleases=True)
    ]
    # A range such as `^0.3.4` may allow only releases that count as the first.
    if not known and any(
        allowed.contains(Version(f"0.3.{n}.dev0"), prereleases=True) for n in range(15)
    ):
        return [_FIRST]
    candidates: list[str] = []
    for _, grouped in groupby(known, _traits):
        stretch = list(grouped)
        ends = stretch[:1] if is_modern(stretch[0]) else [*stretch[::_SAMPLING_STEP], stretch[-1]]
        candidates += dict.fromkeys(ends)
    return candidates
