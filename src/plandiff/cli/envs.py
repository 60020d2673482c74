"""This module defines `plandiff envs`, which builds, lists, locks and removes environments."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plandiff.cli.console import progress
from plandiff.cli.options import EnvironmentOptions, expand_option_groups
from plandiff.errors import UsageError
from plandiff.files import cache_folder
from plandiff.plans.targets import TARGETS, target_named

if TYPE_CHECKING:
    from plandiff.environments.interpreters import Recipe

app = typer.Typer(help="Manage the environments that the two sides run in.", no_args_is_help=True)

Targets = Annotated[
    list[str] | None,
    typer.Option("--target", metavar="NAME", help="Also this target's environment. Repeatable."),
]


class SideName(StrEnum):
    """A SideName is a side as the user names it on the command line."""

    OLD = "old"
    MODERN = "modern"


@app.command()
@expand_option_groups
def sync(chosen: EnvironmentOptions, targets: Targets = None) -> None:
    """Build both environments now, and mend one that is damaged."""
    from plandiff.environments.interpreters import find_ready, prepare, repair
    from plandiff.environments.tools import tools_for

    recipes = _recipes(chosen, targets)
    for recipe in filter(find_ready, recipes):
        repair(recipe, progress)
    for recipe, interpreter in zip(recipes, prepare(recipes, progress), strict=True):
        tools_for(interpreter, progress)
        typer.echo(f"{recipe.name:<7} {interpreter}")


@app.command("list")
@expand_option_groups
def list_environments(chosen: EnvironmentOptions) -> None:
    """Show this project's environments, then the others in the cache."""
    from plandiff.environments import cache
    from plandiff.environments.interpreters import find_ready

    def describe_versions(environment: cache.Environment) -> str:
        """Return the SDK's and Python's versions in a built environment, as text."""
        return f"{environment.title}, Python {environment.python_version}"

    # Each of the project's own environments is taken out of `others` as it is listed.
    cached = (cache.find(key) for key in cache.entries())
    others = {environment.python: environment for environment in cached if environment}
    for recipe in _recipes(chosen):
        interpreter = find_ready(recipe)
        if own_interpreter := recipe.settings.interpreter:
            warning = "" if interpreter else ", not found"
            state = f"your own interpreter{warning}  {own_interpreter}"
        elif interpreter in others:
            state = f"{describe_versions(others.pop(interpreter))}  {interpreter}"
        else:
            state = "not built yet"
        typer.echo(f"{recipe.name:<8}{state}")
    for interpreter, environment in others.items():
        typer.echo(f"{'other':<8}{describe_versions(environment)}  {interpreter}")


@app.command()
def clean() -> None:
    """Remove every environment from the cache. They are built again when needed."""
    from plandiff.environments import interpreters

    count = interpreters.clean(progress)
    typer.echo(f"Removed {count} environment{'' if count == 1 else 's'} from {cache_folder()}")


@app.command("python")
@expand_option_groups
def print_interpreter(
    side: Annotated[SideName, typer.Argument(metavar="SIDE", help="old or modern.")],
    chosen: EnvironmentOptions,
) -> None:
    """Print the path of a side's interpreter, building its environment if need be."""
    from plandiff.environments.interpreters import prepare

    old, modern = _recipes(chosen)
    [interpreter] = prepare([old if side is SideName.OLD else modern], progress)
    typer.echo(str(interpreter))


@app.command()
@expand_option_groups
def lock(chosen: EnvironmentOptions, targets: Targets = None) -> None:
    """Resolve both sides' packages anew, and write the locks beside the project's settings."""
    from plandiff.environments.interpreters import write_locks

    recipes = _recipes(chosen, targets)
    for file in write_locks(recipes, progress):
        typer.echo(f"Wrote {file}")


def _recipes(chosen: EnvironmentOptions, targets: list[str] | None = None) -> list["Recipe"]:
    """Return the recipes for the old side's environment, the modern side's, and any targets'.

    Targets that share an environment share a recipe. Raise UsageError for an unknown target.
    """
    from plandiff.cases.settings import load_project
    from plandiff.environments.recipes import recipe_for

    project = load_project(Path.cwd())
    old = recipe_for(project, "old", python=chosen.python, sdk=chosen.old_sdk)
    modern = recipe_for(project, "modern", python=chosen.python, sdk=chosen.modern_sdk)
    modern_names = [modern.name]
    for target in targets or ():
        if target not in TARGETS:
            raise UsageError(f"--target takes one of {', '.join(TARGETS)}, not {target!r}.")
        modern_names.append(target_named(target).environment)
    return [old, *(replace(modern, name=name) for name in dict.fromkeys(modern_names))]
