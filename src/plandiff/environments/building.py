"""Making one environment: a venv, its packages, and proof that the SDK works in it."""

import re
import time
import uuid
from contextlib import suppress
from pathlib import Path

from plandiff.environments import cache, suitability
from plandiff.environments.cache import Environment
from plandiff.environments.installer import CommandError, Installer
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import Requirements
from plandiff.environments.resolution import resolve

# Both shipped SDKs support these too.
_OTHER_PYTHONS = ("3.11", "3.10")

# How uv says that a package has nothing for this Python or this machine.
_NO_WHEEL = re.compile(r"no usable wheels|no wheels with|Failed to build")

# `Kernel` alone imports in environments where the plugins and the connector do not.
_CHECK = """
import importlib.metadata, importlib.util, platform
import openai, semantic_kernel.connectors.ai.open_ai, time_machine
def has(name):
    return importlib.util.find_spec(f"semantic_kernel.{name}")
plugins = "core_skills" if has("core_skills") else "core_plugins"
for name in (plugins, *filter(has, ("planning", "planners"))):
    importlib.import_module(f"semantic_kernel.{name}")
if hasattr(openai, "AsyncOpenAI"):
    openai.AsyncOpenAI(api_key="unused")
print(importlib.metadata.version("semantic-kernel"), platform.python_version())
"""


def ensure(recipe: Recipe, installer: Installer, *, distrust: bool = False) -> Environment:
    """The recipe's environment, built if need be. With `distrust`, a ready one is checked again."""
    key = recipe.key()
    with cache.exclusive(
        key,
        lambda: installer.say("waiting for another command that is building it"),
        installer.stop,
    ):
        found = cache.find(key)
        if found and not distrust:
            return found
        lock = recipe.project_lock() or (recipe.shipped_lock if recipe.is_shipped else None)
        if found:
            with suppress(CommandError):
                return _check(recipe, found.venv, installer)
            installer.say("damaged, so it is built again")
            with suppress(OSError):
                lock = lock or found.lock.read_text(encoding="utf-8")
        cache.discard(key)
        try:
            return _build(recipe, lock, cache.folder(key) / uuid.uuid4().hex[:8], installer)
        except BaseException:
            cache.discard(key)
            raise


def resolve_afresh(recipe: Recipe, installer: Installer) -> str:
    """A new lock, which has been installed and checked once."""
    venv = installer.folder / "venv"
    create_venv(recipe, venv, installer)
    lock = resolve(recipe, cache.python_in(venv), installer)
    fill(recipe, lock, venv, installer)
    return lock


def _build(recipe: Recipe, lock: str | None, venv: Path, installer: Installer) -> Environment:
    started = time.monotonic()
    installer.say("building, which is needed only once")
    venv.mkdir(parents=True)
    create_venv(recipe, venv, installer)
    lock = lock or resolve(recipe, cache.python_in(venv), installer)
    built = fill(recipe, lock, venv, installer, "--compile-bytecode")
    built.lock.write_text(lock, encoding="utf-8")
    cache.mark_ready(built)
    installer.say(
        f"ready in {time.monotonic() - started:.0f} s, "
        f"with Semantic Kernel {built.sdk} on Python {built.python_version}"
    )
    return built


def create_venv(recipe: Recipe, venv: Path, installer: Installer) -> None:
    try:
        installer.venv(recipe.python_request, venv)
    except CommandError as error:
        if recipe.python:
            raise error.explained(
                f"cannot get Python {recipe.python_request} for the {recipe.name} environment",
                "Give --python an installed Python's version, name or path, or leave it out.",
            ) from error
        for other in _OTHER_PYTHONS:
            with suppress(CommandError):
                installer.venv(other, venv, "--no-python-downloads")
                installer.say(f"Python {recipe.python_request} cannot be had, so it gets {other}")
                break
        else:
            raise error.explained(
                f"cannot get Python {recipe.python_request} for the {recipe.name} environment",
                "Install Python 3.12 (with your system's package manager, pyenv or "
                "`uv python install 3.12`), or name an interpreter with --python.",
            ) from error
    suitability.check_not_too_old(recipe, cache.python_in(venv))


def fill(recipe: Recipe, lock: str, venv: Path, installer: Installer, *options: str) -> Environment:
    """Make the venv hold just what the lock lists, and check that the SDK works in it."""
    installer.say("installing packages")
    _install(recipe, lock, venv, installer, *options)
    with suppress(CommandError):
        return _check(recipe, venv, installer)
    # uv does not notice damage to the files in its own cache, and would hand them out for ever.
    installer.say("the SDK does not import, so its packages are downloaded again")
    _install(recipe, lock, venv, installer, *options, "--reinstall", "--no-cache")
    try:
        return _check(recipe, venv, installer)
    except CommandError as error:
        remedies = ["choose another release"]
        if recipe.python:
            remedies.insert(0, "leave --python out")
        if recipe.requirements.without_sdk != Requirements():
            remedies.insert(0, "loosen the side's `requirements`")
        raise error.explained(
            f"the SDK does not work in the {recipe.name} environment",
            f"{', or '.join(remedies).capitalize()}.",
        ) from error


def _install(recipe: Recipe, lock: str, venv: Path, installer: Installer, *options: str) -> None:
    file = installer.write("lock.txt", *recipe.requirements.index_options, lock)
    # Copies, since an edit to a linked file would reach uv's cache and every other environment.
    options += ("--link-mode=copy", f"--python={cache.python_in(venv)}")
    # On a Python that these have no wheel for, say so rather than fail in a compiler.
    options += ("--only-binary=numpy", "--only-binary=pydantic-core")
    # A user's local or git package has no hash. uv still verifies all those that have one.
    if recipe.is_shipped:
        options += ("--require-hashes",)
    try:
        installer.uv("pip", "sync", file, *options, cwd=recipe.folder)
    except CommandError as error:
        remedy = "Check that the package index can be reached (UV_DEFAULT_INDEX names a mirror)."
        if _NO_WHEEL.search(str(error)):
            remedy = suitability.python_remedy(recipe, cache.python_in(venv)) or (
                "That package has no wheel for this Python on this machine. "
                "Pin a version that has one in the side's `requirements`."
            )
        problem = f"cannot install the {recipe.name} environment's packages"
        raise error.explained(problem, remedy) from error


def _check(recipe: Recipe, venv: Path, installer: Installer) -> Environment:
    printed = installer.run(cache.python_in(venv), "-I", "-c", _CHECK)
    sdk, python_version = printed.split()[-2:]
    return Environment(venv, sdk, python_version)
