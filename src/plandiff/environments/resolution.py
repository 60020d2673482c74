"""From a recipe to a lock: an SDK release, dependencies that work for it, the user's packages."""

import re
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from plandiff.environments import releases
from plandiff.environments.installer import CommandError, Installer
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import SDK, package_name
from plandiff.errors import UsageError

# A later release of these breaks an earlier SDK, so no other package may pull them forward.
_FRAGILE = ("httpx", "openai", "pydantic")
# Some releases of av have no wheel, and building it takes FFmpeg's headers.
_COMPILE = ("pip", "compile", "--no-header", "--no-annotate", "--only-binary=av")


def resolve(recipe: Recipe, python: Path, installer: Installer) -> str:
    """A hashed lock for every platform, from this Python up."""
    sdk = _choose_sdk(recipe, installer)
    installer.say(f"resolving Semantic Kernel {sdk}")
    extras = sorted({extra for asked in _sdk_requirements(recipe) for extra in asked.extras})
    pin = f"{SDK}[{','.join(extras)}]=={sdk}"
    try:
        tested = sdk == recipe.shipped_sdk
        base = recipe.shipped_lock if tested else _as_released(sdk, recipe, python, installer)
        return _with_requirements(base, pin, recipe, python, installer)
    except CommandError as error:
        raise error.explained(
            f"cannot resolve the {recipe.side} side's packages with Semantic Kernel {sdk}",
            "Check that this release exists, that the side's `requirements` allow it, "
            "and that the package index can be reached.",
        ) from error


def newest_sdk(recipe: Recipe, installer: Installer, allowed: SpecifierSet | None = None) -> str:
    within = releases.supported(recipe.side) & str(allowed or "")
    source = installer.write("newest.in", *recipe.requirements.index_options, f"{SDK}{within}")
    try:
        version = (recipe.shipped / ".python-version").read_text(encoding="utf-8").strip()
        options = ["--no-deps", f"--refresh-package={SDK}", f"--python-version={version}"]
        return installer.uv(*_COMPILE, source, *options, cwd=recipe.folder).rpartition("==")[2]
    except CommandError as error:
        raise error.explained(
            f"cannot find the newest Semantic Kernel for the {recipe.side} side",
            f"Check that the package index can be reached, or give --{recipe.side}-sdk a version.",
        ) from error


def _choose_sdk(recipe: Recipe, installer: Installer) -> str:
    """The `sdk` setting; else what the requirements ask for; else the shipped release."""
    if recipe.settings.sdk:
        return releases.checked(recipe.side, recipe.settings.sdk)
    allowed = SpecifierSet(prereleases=True)
    for asked in _sdk_requirements(recipe):
        allowed &= asked.specifier
    for specifier in allowed:
        if specifier.operator == "==" and "*" not in specifier.version:
            return releases.checked(recipe.side, specifier.version)
    if recipe.shipped_sdk and recipe.shipped_sdk in allowed:
        return recipe.shipped_sdk
    return newest_sdk(recipe, installer, allowed)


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


def _as_released(sdk: str, recipe: Recipe, python: Path, installer: Installer) -> str:
    # Later SDKs import httpx without declaring it.
    lines = [*recipe.requirements.index_options, f"{SDK}=={sdk}", "httpx", "setuptools"]
    options = ["--universal", f"--python={python}"]
    if cutoff := releases.cutoff(sdk):
        options.append(f"--exclude-newer={cutoff}")
    return installer.uv(*_COMPILE, installer.write("sdk.in", *lines), *options, cwd=recipe.folder)


def _with_requirements(
    base: str, pin: str, recipe: Recipe, python: Path, installer: Installer
) -> str:
    """Add the user's packages as they are today, moving as little of `base` as can be."""
    asked = recipe.requirements
    wanted = [line for line in asked.wanted if line not in asked.sdk_lines]
    wanted += recipe.runtime_requirements
    constraints = [line for line in asked.constraints if line not in asked.sdk_lines]
    source = installer.write("requirements.in", pin, "httpx", "setuptools", "time-machine", *wanted)
    # uv prefers the versions that are already in its output file.
    lock = installer.write("resolved.txt", base)
    options = ["--universal", "--generate-hashes", f"--python={python}", f"--output-file={lock}"]
    # The application's own package may pin the release that it is leaving.
    options.append(f"--overrides={installer.write('overrides.in', pin)}")

    def compile_within(*limits: str) -> None:
        file = installer.write("constraints.in", *constraints, *limits)
        installer.uv(*_COMPILE, source, *options, f"--constraints={file}", cwd=recipe.folder)

    held = [line.rstrip(" \\") for line in base.splitlines() if package_name(line) in _FRAGILE]
    try:
        compile_within(*held)
    except CommandError:
        # The user's packages insist on others. The import check has the last word.
        compile_within()
    lines = lock.read_text(encoding="utf-8").splitlines()
    return "".join(f"{_live(line, recipe.folder)}\n" for line in lines)


def _live(line: str, folder: Path) -> str:
    """Make a local package editable: a copy would go on passing after its source had changed."""
    path = re.fullmatch(r"(?:\S+ @ )?(?:file:(?://)?)?(?P<path>[./][^;]*?)(?P<marker> ;.*)?", line)
    if path and (folder / path["path"]).is_dir():
        return f"-e {path['path']}{path['marker'] or ''}"
    return line
