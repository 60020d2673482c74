"""`plandiff envs`: build, inspect, lock and remove the sides' environments."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plandiff.cli.console import progress
from plandiff.cli.options import Environments, spread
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
    OLD = "old"
    MODERN = "modern"


@app.command()
@spread
def sync(chosen: Environments, targets: Targets = None) -> None:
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
@spread
def list_environments(chosen: Environments) -> None:
    """Show this project's environments, then the others in the cache."""
    from plandiff.environments import cache
    from plandiff.environments.interpreters import find_ready

    def versions(built: cache.Environment) -> str:
        return f"Semantic Kernel {built.sdk}, Python {built.python_version}"

    others = {built.python: built for key in cache.entries() if (built := cache.find(key))}
    for recipe in _recipes(chosen):
        interpreter, own = find_ready(recipe), recipe.settings.interpreter
        if own:
            state = f"your own interpreter{'' if interpreter else ', not found'}  {own}"
        elif interpreter in others:
            state = f"{versions(others.pop(interpreter))}  {interpreter}"
        else:
            state = "not built yet"
        typer.echo(f"{recipe.name:<8}{state}")
    for interpreter, built in others.items():
        typer.echo(f"{'other':<8}{versions(built)}  {interpreter}")


@app.command()
def clean() -> None:
    """Remove every environment from the cache. They are built again when needed."""
    from plandiff.environments import interpreters

    count = interpreters.clean(progress)
    typer.echo(f"Removed {count} environment{'' if count == 1 else 's'} from {cache_folder()}")


@app.command("python")
@spread
def print_interpreter(
    side: Annotated[SideName, typer.Argument(metavar="SIDE", help="old or modern.")],
    chosen: Environments,
) -> None:
    """Print the path of a side's interpreter, building its environment if need be."""
    from plandiff.environments.interpreters import prepare

    old, modern = _recipes(chosen)
    [interpreter] = prepare([old if side is SideName.OLD else modern], progress)
    typer.echo(str(interpreter))


@app.command()
@spread
def lock(chosen: Environments, targets: Targets = None) -> None:
    """Resolve both sides' packages anew, and write the locks beside the project's settings."""
    from plandiff.environments.interpreters import write_locks

    recipes = _recipes(chosen, targets)
    for file in write_locks(recipes, progress):
        typer.echo(f"Wrote {file}")


def _recipes(chosen: Environments, targets: list[str] | None = None) -> list["Recipe"]:
    from plandiff.cases.settings import load_project
    from plandiff.environments.recipes import recipe_for

    project = load_project(Path.cwd())
    old = recipe_for(project, "old", python=chosen.python, sdk=chosen.old_sdk)
    modern = recipe_for(project, "modern", python=chosen.python, sdk=chosen.modern_sdk)
    names = [modern.name]
    for target in targets or ():
        if target not in TARGETS:
            raise UsageError(f"--target takes one of {', '.join(TARGETS)}, not {target!r}.")
        names.append(target_named(target).environment)
    return [old, *(replace(modern, name=name) for name in dict.fromkeys(names))]
