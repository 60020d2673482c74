"""Resolve a recipe to a lock: an SDK release, its dependencies, and the user's packages."""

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

# A later release of these packages breaks an earlier SDK, so no other package may upgrade them.
_FRAGILE_PACKAGES = ("httpx", "openai", "pydantic")
# Some releases of av have no wheel, and building it takes FFmpeg's headers.
_COMPILE_COMMAND = ("pip", "compile", "--no-header", "--no-annotate", "--only-binary=av")


def resolve(recipe: Recipe, python: Path, installer: Installer) -> str:
    """Return the text of a lock with hashes, for every platform and for this Python and later.

    Raise PlandiffError if the packages cannot be resolved.
    """
    if recipe.successor:
        return _resolve_successor(recipe, python, installer)
    sdk = _choose_sdk(recipe, installer)
    installer.report(f"resolving Semantic Kernel {sdk}")
    try:
        return _compile_lock(sdk, recipe, python, installer)
    except CommandError as error:
        raise _resolution_error(error, sdk, recipe) from error


def _resolve_successor(recipe: Recipe, python: Path, installer: Installer) -> str:
    """Return a lock of the user's packages, with the successor added unless they name it."""
    installer.report(f"resolving {recipe.successor}")
    requirements = recipe.requirements
    names_it = any(
        package_name(line).startswith(str(recipe.successor)) for line in requirements.requested
    )
    added = ["time-machine", *(() if names_it else recipe.successor_pins)]
    source = installer.write("requirements.in", *requirements.requested, *added)
    constraints = installer.write("constraints.in", *requirements.constraints)
    lock_file = installer.write("resolved.txt", recipe.shipped_lock)
    options = *_lock_options(python, lock_file), f"--constraints={constraints}"
    try:
        installer.uv(*_COMPILE_COMMAND, source, *options, cwd=recipe.folder)
    except CommandError as error:
        raise error.explained(
            f"cannot resolve the modern side's packages with {recipe.successor}",
            "Check the side's `requirements`, and that the package index can be reached.",
        ) from error
    return _read_lock(lock_file, recipe.folder)


def newest_sdk(recipe: Recipe, installer: Installer, allowed: SpecifierSet | None = None) -> str:
    """Ask the package index for the newest release that the side supports and `allowed` permits.

    On the old side, a release with a planner is preferred to any later one. Raise PlandiffError if
    no release is found.
    """
    side, published = recipe.side, releases.published()
    candidates = releases.supported(side) & str(allowed or "")
    if side == "old" and any((candidates & releases.WITH_PLANNER).filter(published)):
        candidates &= releases.WITH_PLANNER
    source = installer.write("newest.in", *recipe.requirements.index_options, f"{SDK}{candidates}")
    try:
        options = [
            "--no-deps",
            f"--refresh-package={SDK}",
            f"--python-version={recipe.usual_python}",
        ]
        return installer.uv(*_COMPILE_COMMAND, source, *options, cwd=recipe.folder).rpartition(
            "=="
        )[2]
    except CommandError as error:
        if not any(candidates.filter(published)):
            raise _unsupported_requirements_error(recipe) from error
        raise error.explained(
            f"cannot find the newest Semantic Kernel for the {side} side",
            f"Check that the package index can be reached, or give --{side}-sdk a version.",
        ) from error


def _choose_sdk(recipe: Recipe, installer: Installer) -> Version:
    """Return the SDK release to lock.

    The first that applies is chosen: the `sdk` setting, a pin in the requirements, the shipped
    release if the requirements allow it, or the newest release that they allow.
    """
    if recipe.settings.sdk:
        return releases.parse_supported(recipe.side, recipe.settings.sdk)
    allowed = SpecifierSet(prereleases=True)
    for requirement in _sdk_requirements(recipe):
        allowed &= ",".join(f"{s.operator}{published_as(s.version)}" for s in requirement.specifier)
    for specifier in allowed:
        if specifier.operator == "==" and "*" not in specifier.version:
            if specifier.version not in releases.supported(recipe.side):
                raise _unsupported_requirements_error(recipe)
            return Version(specifier.version)
    if recipe.shipped_sdk and recipe.shipped_sdk in allowed:
        return Version(recipe.shipped_sdk)
    return Version(newest_sdk(recipe, installer, allowed))


def _unsupported_requirements_error(recipe: Recipe) -> UsageError:
    """Return the error for requirements that allow no release that the side supports."""
    side, lines = recipe.side, " and ".join(recipe.requirements.sdk_lines)
    return UsageError(
        f"the {side} side's requirements ask for {lines}, which allows no release that it "
        f"supports: {releases.FIRST[side]} and later.\n{releases.how_to_choose(side)}"
    )


def _resolution_error(error: CommandError, sdk: Version, recipe: Recipe) -> PlandiffError:
    """Return the error for a failed resolution, with its likely causes."""
    side, published = recipe.side, releases.published()
    if sdk not in published and sdk < published[-1]:
        next_index = next(index for index, known in enumerate(published) if known > sdk)
        return UsageError(
            f"Semantic Kernel {sdk} was never published. The nearest releases are "
            f"{published[next_index - 1]} and {published[next_index]}.\n"
            f"{releases.how_to_choose(side)}"
        )
    things_to_check = ["that the package index can be reached"]
    if sdk not in published:
        things_to_check.insert(
            0, f"that this release exists (the last one known is {published[-1]})"
        )
    if recipe.requirements.without_sdk != Requirements():
        things_to_check.insert(0, "that the side's `requirements` suit this release")
    return error.explained(
        f"cannot resolve the {side} side's packages with Semantic Kernel {sdk}",
        f"Check {', and '.join(things_to_check)}.",
    )


def _sdk_requirements(recipe: Recipe) -> list[Requirement]:
    """Parse the user's lines that name the SDK. Raise UsageError if one is invalid or has a URL."""
    requirements = []
    for line in recipe.requirements.sdk_lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement as error:
            raise UsageError(f"in the {recipe.side} side's requirements: {error}") from error
        if requirement.url:
            raise UsageError(
                f"the {recipe.side} side's requirements take the SDK from a URL. Install it in a "
                f"venv of your own, and name that as `interpreter` under [{recipe.side}]."
            )
        requirements.append(requirement)
    return requirements


def _compile_lock(sdk: Version, recipe: Recipe, python: Path, installer: Installer) -> str:
    """Run `uv pip compile`, and return the lock's text. Raise CommandError if it cannot resolve.

    The user's packages get their newest versions, while the SDK's dependencies move as little as
    possible from the versions that are known to work.
    """
    is_shipped_sdk = str(sdk) == recipe.shipped_sdk
    known_pins = recipe.shipped_lock.splitlines() if is_shipped_sdk else releases.dependencies(sdk)
    extras = sorted(
        {extra for requirement in _sdk_requirements(recipe) for extra in requirement.extras}
    )
    pin = f"{SDK}[{','.join(extras)}]=={sdk}"
    user_requirements = recipe.requirements.without_sdk
    packages = [
        pin,
        *([] if recipe.takes_sdk_from_app else releases.undeclared_requirements(sdk)),
        "time-machine",
        *user_requirements.requested,
    ]
    source = installer.write("requirements.in", *packages, *recipe.runtime_requirements)
    lock_file = installer.write("resolved.txt", *known_pins)
    options = _lock_options(python, lock_file)
    # The application's own package may pin the release that it is leaving.
    options.append(f"--overrides={installer.write('overrides.in', pin)}")

    def compile_within(*constraints: str) -> None:
        """Write the lock under the user's constraints and these extra ones."""
        file = installer.write("constraints.in", *user_requirements.constraints, *constraints)
        installer.uv(
            *_COMPILE_COMMAND, source, *options, f"--constraints={file}", cwd=recipe.folder
        )

    fragile_pins = [
        line.rstrip(" \\") for line in known_pins if package_name(line) in _FRAGILE_PACKAGES
    ]
    # The limits for Intel Macs apply only to the SDK's own dependencies. Otherwise they would hold
    # one of the user's packages back on every machine.
    sdk_packages = set(map(package_name, known_pins)) - {""}
    intel_mac_lines = (SHIPPED / "intel-mac.txt").read_text(encoding="utf-8").splitlines()
    intel_mac_limits = [line for line in intel_mac_lines if package_name(line) in sdk_packages]
    # The user's packages may need other versions, so the constraints are relaxed step by step.
    # The import check decides later whether the result works.
    for constraints in (fragile_pins + intel_mac_limits, fragile_pins):
        with suppress(CommandError):
            compile_within(*constraints)
            break
    else:
        compile_within()
    return _read_lock(lock_file, recipe.folder)


def _lock_options(python: Path, lock_file: Path) -> list[str]:
    """Return uv's options for writing a lock. It prefers the versions that the file has already."""
    return ["--universal", "--generate-hashes", f"--python={python}", f"--output-file={lock_file}"]


def _read_lock(lock_file: Path, folder: Path) -> str:
    """Return the text of a lock that uv has written, with local folders as editable installs."""
    lines = lock_file.read_text(encoding="utf-8").splitlines()
    return "".join(f"{_make_editable(line, folder)}\n" for line in lines)


def _make_editable(line: str, folder: Path) -> str:
    """Return a lock's line as an editable install if it names a local folder, or else unchanged.

    An installed copy would go on passing after the package's source had changed.
    """
    match = re.fullmatch(r"(?:\S+ @ )?(?:file:(?://)?)?(?P<path>[./][^;]*?)(?P<marker> ;.*)?", line)
    if match and (folder / match["path"]).is_dir():
        return f"-e {match['path']}{match['marker'] or ''}"
    return line
