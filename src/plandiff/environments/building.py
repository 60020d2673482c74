"""Build one environment: create a venv, install its packages, and check that the SDK works."""

import re
import time
import uuid
from contextlib import suppress
from pathlib import Path

from plandiff.environments import cache, suitability
from plandiff.environments.cache import Environment
from plandiff.environments.installer import CommandError, Installer
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import Requirements, package_name
from plandiff.environments.resolution import resolve
from plandiff.worker.ownership import SUCCESSORS

# The Pythons to fall back on if the usual one is unavailable. Both shipped SDKs support them.
_OTHER_PYTHONS = ("3.11", "3.10")

# This matches how uv says that a package has nothing for this Python or this machine.
_NO_WHEEL = re.compile(r"no usable wheels|no wheels with|Failed to build")

# `Kernel` alone imports in environments where the plugins and the connector do not.
_IMPORT_CHECK_SCRIPT = """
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
# Its arguments are a successor's name, its package and its main distribution.
_SUCCESSOR_CHECK_SCRIPT = """
import importlib.metadata, platform, sys, time_machine
name, package, distribution = sys.argv[1:]
importlib.import_module(package)
print(name, importlib.metadata.version(distribution), platform.python_version())
"""


def ensure_environment(
    recipe: Recipe, installer: Installer, *, recheck: bool = False
) -> Environment:
    """Return the recipe's environment, building it if the cache does not have it.

    With `recheck`, a cached environment is checked again, and rebuilt if it is damaged. A build
    that fails leaves nothing in the cache.
    """
    key = recipe.key()
    with cache.build_lock(
        key,
        lambda: installer.report("waiting for another command that is building it"),
        installer.stop,
    ):
        cached = cache.find(key)
        if cached and not recheck:
            return cached
        lock = recipe.project_lock()
        if not lock and recipe.is_shipped:
            lock = recipe.shipped_lock
        if cached:
            with suppress(CommandError):
                return _check_imports(recipe, cached.venv, installer)
            installer.report("damaged, so it is built again")
            with suppress(OSError):
                lock = lock or cached.lock.read_text(encoding="utf-8")
        cache.discard(key)
        try:
            return _build(recipe, lock, cache.folder(key) / uuid.uuid4().hex[:8], installer)
        except BaseException:
            cache.discard(key)
            raise


def resolve_afresh(recipe: Recipe, installer: Installer) -> str:
    """Resolve a new lock and return its text, after testing it in a temporary venv."""
    venv = installer.folder / "venv"
    create_venv(recipe, venv, installer)
    lock = resolve(recipe, cache.python_in(venv), installer)
    install_and_check(recipe, lock, venv, installer)
    return lock


def _build(recipe: Recipe, lock: str | None, venv: Path, installer: Installer) -> Environment:
    """Build an environment in `venv` and mark it ready, resolving a lock if `lock` is None."""
    started = time.monotonic()
    installer.report("building, which is needed only once")
    venv.mkdir(parents=True)
    create_venv(recipe, venv, installer)
    lock = lock or resolve(recipe, cache.python_in(venv), installer)
    environment = install_and_check(recipe, lock, venv, installer, "--compile-bytecode")
    environment.lock.write_text(lock, encoding="utf-8")
    cache.mark_ready(environment)
    installer.report(
        f"ready in {time.monotonic() - started:.0f} s, "
        f"with {environment.title} on Python {environment.python_version}"
    )
    return environment


def create_venv(recipe: Recipe, venv: Path, installer: Installer) -> None:
    """Create an empty venv with the recipe's Python.

    If the user named no Python and the usual one is unavailable, fall back on an older one that is
    installed. Raise PlandiffError if there is none, or if the Python is too old.
    """
    try:
        installer.create_venv(recipe.python_request, venv)
    except CommandError as error:
        if recipe.python:
            raise error.explained(
                f"cannot get Python {recipe.python_request} for the {recipe.name} environment",
                "Give --python an installed Python's version, name or path, or leave it out.",
            ) from error
        for fallback in _OTHER_PYTHONS:
            with suppress(CommandError):
                installer.create_venv(fallback, venv, "--no-python-downloads")
                installer.report(
                    f"Python {recipe.python_request} cannot be had, so it gets {fallback}"
                )
                break
        else:
            raise error.explained(
                f"cannot get Python {recipe.python_request} for the {recipe.name} environment",
                "Install Python 3.12 (with your system's package manager, pyenv or "
                "`uv python install 3.12`), or name an interpreter with --python.",
            ) from error
    suitability.check_not_too_old(recipe, cache.python_in(venv))


def install_and_check(
    recipe: Recipe, lock: str, venv: Path, installer: Installer, *options: str
) -> Environment:
    """Install exactly the lock's packages in a venv, check the SDK, and return the environment.

    If the SDK does not import, reinstall once without uv's cache, and then raise PlandiffError.
    `options` are passed to `uv pip sync`.
    """
    installer.report("installing packages")
    _install(recipe, lock, venv, installer, *options)
    with suppress(CommandError):
        return _check_imports(recipe, venv, installer)
    # uv does not notice damage to the files in its own cache, and would hand them out for ever.
    installer.report("the SDK does not import, so its packages are downloaded again")
    _install(recipe, lock, venv, installer, *options, "--reinstall", "--no-cache")
    try:
        return _check_imports(recipe, venv, installer)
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
    """Sync a venv to a lock with uv, or raise PlandiffError with the likely remedy."""
    file = installer.write("lock.txt", *recipe.requirements.index_options, lock)
    # Files are copied, since an edit to a linked one would reach uv's cache and every other venv.
    options += ("--link-mode=copy", f"--python={cache.python_in(venv)}")
    # Where these packages have no wheel, uv should say so rather than fail in a compiler.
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


def _check_imports(recipe: Recipe, venv: Path, installer: Installer) -> Environment:
    """Import the SDK in a venv and return the environment, or raise CommandError if that fails."""
    check = [_IMPORT_CHECK_SCRIPT]
    if name := recipe.successor:
        distribution = package_name(recipe.successor_pins[0])
        check = [_SUCCESSOR_CHECK_SCRIPT, name, SUCCESSORS[name], distribution]
    output = installer.run(cache.python_in(venv), "-I", "-c", *check)
    sdk, _, python_version = output.strip().splitlines()[-1].rpartition(" ")
    return Environment(venv, sdk, python_version)
