"""From a recipe to a lock: an SDK release, dependencies that work for it, the user's packages."""

import re
from contextlib import suppress
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from plandiff.environments import releases
from plandiff.environments.installer import CommandError, Installer
from plandiff.environments.recipes import SHIPPED, Recipe
from plandiff.environments.requirements import SDK, Requirements, package_name, published_as
from plandiff.errors import PlandiffError, UsageError

# A later release of these breaks an earlier SDK, so no other package may pull them forward.
_FRAGILE = ("httpx", "openai", "pydantic")
# Some releases of av have no wheel, and building it takes FFmpeg's headers.
_COMPILE = ("pip", "compile", "--no-header", "--no-annotate", "--only-binary=av")


def resolve(recipe: Recipe, python: Path, installer: Installer) -> str:
    """A hashed lock for every platform, from this Python up."""
    sdk = _choose_sdk(recipe, installer)
    installer.say(f"resolving Semantic Kernel {sdk}")
    try:
        return _compile(sdk, recipe, python, installer)
    except CommandError as error:
        raise _unresolved(error, sdk, recipe) from error


def newest_sdk(recipe: Recipe, installer: Installer, allowed: SpecifierSet | None = None) -> str:
    """On the old side, one with a planner is preferred to any later one."""
    side, published = recipe.side, releases.published()
    within = releases.supported(side) & str(allowed or "")
    if side == "old" and any((within & releases.WITH_PLANNER).filter(published)):
        within &= releases.WITH_PLANNER
    source = installer.write("newest.in", *recipe.requirements.index_options, f"{SDK}{within}")
    try:
        options = [
            "--no-deps",
            f"--refresh-package={SDK}",
            f"--python-version={recipe.usual_python}",
        ]
        return installer.uv(*_COMPILE, source, *options, cwd=recipe.folder).rpartition("==")[2]
    except CommandError as error:
        if not any(within.filter(published)):
            raise _not_allowed(recipe) from error
        raise error.explained(
            f"cannot find the newest Semantic Kernel for the {side} side",
            f"Check that the package index can be reached, or give --{side}-sdk a version.",
        ) from error


def _choose_sdk(recipe: Recipe, installer: Installer) -> Version:
    """The `sdk` setting; else what the requirements ask for; else the shipped release."""
    if recipe.settings.sdk:
        return releases.checked(recipe.side, recipe.settings.sdk)
    allowed = SpecifierSet(prereleases=True)
    for asked in _sdk_requirements(recipe):
        allowed &= ",".join(f"{s.operator}{published_as(s.version)}" for s in asked.specifier)
    for specifier in allowed:
        if specifier.operator == "==" and "*" not in specifier.version:
            if specifier.version not in releases.supported(recipe.side):
                raise _not_allowed(recipe)
            return Version(specifier.version)
    if recipe.shipped_sdk and recipe.shipped_sdk in allowed:
        return Version(recipe.shipped_sdk)
    return Version(newest_sdk(recipe, installer, allowed))


def _not_allowed(recipe: Recipe) -> UsageError:
    side, lines = recipe.side, " and ".join(recipe.requirements.sdk_lines)
    return UsageError(
        f"the {side} side's requirements ask for {lines}, which allows no release that it "
        f"supports: {releases.FIRST[side]} and later.\n{releases.how_to_choose(side)}"
    )


def _unresolved(error: CommandError, sdk: Version, recipe: Recipe) -> PlandiffError:
    side, published = recipe.side, releases.published()
    if sdk not in published and sdk < published[-1]:
        after = next(index for index, known in enumerate(published) if known > sdk)
        return UsageError(
            f"Semantic Kernel {sdk} was never published. The nearest releases are "
            f"{published[after - 1]} and {published[after]}.\n{releases.how_to_choose(side)}"
        )
    doubts = ["that the package index can be reached"]
    if sdk not in published:
        doubts.insert(0, f"that this release exists (the last one known is {published[-1]})")
    if recipe.requirements.without_sdk != Requirements():
        doubts.insert(0, "that the side's `requirements` suit this release")
    return error.explained(
        f"cannot resolve the {side} side's packages with Semantic Kernel {sdk}",
        f"Check {', and '.join(doubts)}.",
    )


def _sdk_requirements(recipe: Recipe) -> list[Requirement]:
    found = []
    for line in recipe.requirements.sdk_lines:
        try:
            found.append(Requirement(line))
        except InvalidRequirement as error:
            raise UsageError(f"in the {recipe.side} side's requirements: {error}") from error
        if found[-1].url:
            raise UsageError(
                f"the {recipe.side} side's requirements take the SDK from a URL. Install it in a "
                f"venv of your own, and name that as `interpreter` under [{recipe.side}]."
            )
    return found


def _compile(sdk: Version, recipe: Recipe, python: Path, installer: Installer) -> str:
    """The user's packages as they are today, with the SDK's own moved as little as can be."""
    tested = str(sdk) == recipe.shipped_sdk
    base = recipe.shipped_lock.splitlines() if tested else releases.dependencies(sdk)
    extras = sorted({extra for asked in _sdk_requirements(recipe) for extra in asked.extras})
    pin = f"{SDK}[{','.join(extras)}]=={sdk}"
    asked = recipe.requirements.without_sdk
    wanted = [pin, *releases.undeclared(sdk), "time-machine", *asked.wanted]
    source = installer.write("requirements.in", *wanted, *recipe.runtime_requirements)
    # uv prefers the versions that are already in its output file.
    lock = installer.write("resolved.txt", *base)
    options = ["--universal", "--generate-hashes", f"--python={python}", f"--output-file={lock}"]
    # The application's own package may pin the release that it is leaving.
    options.append(f"--overrides={installer.write('overrides.in', pin)}")

    def compile_within(*limits: str) -> None:
        file = installer.write("constraints.in", *asked.constraints, *limits)
        installer.uv(*_COMPILE, source, *options, f"--constraints={file}", cwd=recipe.folder)

    held = [line.rstrip(" \\") for line in base if package_name(line) in _FRAGILE]
    # Only among the SDK's own packages, lest one of the user's be held back on every machine.
    known = set(map(package_name, base)) - {""}
    caps = (SHIPPED / "intel-mac.txt").read_text(encoding="utf-8").splitlines()
    intel_mac = [line for line in caps if package_name(line) in known]
    # The user's packages may insist on others. The import check has the last word.
    for limits in (held + intel_mac, held):
        with suppress(CommandError):
            compile_within(*limits)
            break
    else:
        compile_within()
    lines = lock.read_text(encoding="utf-8").splitlines()
    return "".join(f"{_live(line, recipe.folder)}\n" for line in lines)


def _live(line: str, folder: Path) -> str:
    """Make a local package editable: a copy would go on passing after its source had changed."""
    path = re.fullmatch(r"(?:\S+ @ )?(?:file:(?://)?)?(?P<path>[./][^;]*?)(?P<marker> ;.*)?", line)
    if path and (folder / path["path"]).is_dir():
        return f"-e {path['path']}{path['marker'] or ''}"
    return line
