"""Prepare a port: find each service and its release, port it in memory, and list what is left."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from plandiff import git, temporary
from plandiff.authoring.capture import first_settings
from plandiff.cases.paths import display_path
from plandiff.cases.project import Project
from plandiff.cases.settings import load_project
from plandiff.environments import narrowing
from plandiff.environments.cache import site_packages_of
from plandiff.environments.installed import release_of
from plandiff.environments.interpreters import Recipe, prepare, recipe_for
from plandiff.errors import UsageError
from plandiff.porting import baseline, destinations
from plandiff.porting.app import ReplacementForm
from plandiff.porting.changes import Leftover, Port
from plandiff.porting.discovery import Service, find_services, prompt_files_of
from plandiff.porting.evidence import find_captured_plans, find_cases
from plandiff.porting.receivers import captured_classes
from plandiff.porting.sdk_names import SdkNames
from plandiff.porting.sources import find_files
from plandiff.porting.stages import Context, ServicePorter
from plandiff.runtime.commits import check_out
from plandiff.runtime.pool import EnvironmentOptions

# A function of this type shows the user a line of progress.
Say = Callable[[str], None]


@dataclass(frozen=True)
class PortOptions:
    """This class holds the command-line options of `plandiff port` that decide what it changes."""

    # These are the files and folders to port. With none, the whole project is ported.
    paths: Sequence[Path]
    planner: ReplacementForm | None = None
    python: str | None = None
    # This is the value of --old-sdk.
    sdk: str | None = None
    # This is the value of --to.
    to: str | None = None

    @property
    def environments(self) -> EnvironmentOptions:
        return EnvironmentOptions(self.python, {"old": self.sdk})


def prepare_port(options: PortOptions, project: Project, say: Say) -> Port:
    """Rewrite and verify the chosen files in memory, and return the changes without writing any.

    This builds the modern environment if need be, and runs the old side of each captured plan
    that is to become a flow. Raise UsageError if the release of the only service cannot be found.
    """
    assert project.file is not None
    root = project.file.parent
    ignored = baseline.ignored_paths(root)
    chosen = set(find_files(options.paths or [root], ignored))
    # The rest of the project is read too, since it shows what the chosen files' names stand for.
    files = sorted(chosen.union(find_files([root], ignored) if options.paths else ()))
    named_release = _named_release(options, project, say)
    destination = destinations.choose(options.to, project, say)
    port = Port(destination=destination.name)
    with _earlier_code(project) as before_port:
        services = find_services(files, root, before_port)
        if not (services or project.file.exists() or named_release):
            raise UsageError("nothing here uses Semantic Kernel, or names it as a dependency")
        recipes = Recipe("modern"), destination.recipe
        python, final_python = prepare([replace(r, python=options.python) for r in recipes], say)
        context = Context(
            project=project,
            chosen=chosen,
            before_port=before_port,
            destination=destination,
            modern_python=python,
            final_python=final_python,
            modern_names=SdkNames(site_packages_of(python)),
            environments=options.environments,
            forced_form=options.planner,
            captured_plans=list(find_captured_plans(root, port.notes)),
            captured_classes=captured_classes(find_cases(root)),
            say=say,
        )
        for service in services:
            # A prompt that two services share is ported for the first.
            changed = {change.file for change in port.changes}
            prompts = [
                file for file in prompt_files_of(service, services, files) if file not in changed
            ]
            if chosen.isdisjoint(
                [*service.scripts, *service.unreadable, *service.declarations, *prompts]
            ):
                continue
            porter = ServicePorter(context, service, prompts)
            # The settings name one release, which among several services may be any one's. And an
            # exact pin says more than an option for the whole project.
            takes_named_release = len(services) == 1 or (
                options.sdk and not narrowing.names_supported_release(service.pin)
            )
            try:
                if named_release and takes_named_release:
                    release: str | None = named_release
                else:
                    release = _find_release(porter, port, say)
            except UsageError as error:
                if len(services) == 1:
                    raise
                place = (
                    service.pin.source
                    if service.pin
                    else next(iter({**service.sdk_scripts(), **service.unreadable}))
                )
                reason = " ".join(str(error).split())
                port.leftovers.append(
                    Leftover(
                        place,
                        1,
                        f"{_name_of(service)} is left alone: {reason}",
                    )
                )
                continue
            if release and destination.is_reached_by(release):
                port.notes.append(
                    f"{_name_of(service)} needs no port, since it can run on {release}"
                )
            else:
                porter.add_to(port, release)
    if options.planner and not port.planner_choices:
        port.notes.append("--planner had no effect, since no planner was replaced")
    port.notes = [*dict.fromkeys(port.notes)]
    port.leftovers = [*dict.fromkeys(port.leftovers)]
    return port


def project_for(options: PortOptions) -> Project:
    """Return the project of the first path to port, with its `file` always set.

    A project with no settings file gets inferred settings, and a plandiff.toml in the current
    folder that does not exist yet. Raise UsageError if the path is then outside that folder.
    """
    first_path = options.paths[0].resolve() if options.paths else Path.cwd()
    project = load_project(first_path if first_path.is_dir() else first_path.parent)
    if project.file:
        return project
    if not first_path.is_relative_to(Path.cwd()):
        raise UsageError(f"run this in the project's own folder; {first_path} is outside this one")
    # Settings are inferred for a program's file, so a folder gets the name of an imaginary one.
    program = first_path / "_" if first_path.is_dir() else first_path
    return replace(first_settings.infer(program, None), file=Path.cwd() / "plandiff.toml")


def _named_release(options: PortOptions, project: Project, say: Say) -> str | None:
    """Return the old release that --old-sdk or the settings name, or None if they name none."""
    recipe = recipe_for(project, "old", python=options.python, sdk=options.sdk)
    if recipe.settings.sdk and recipe.settings.sdk[0].isdigit():
        return narrowing.supported_release(recipe.settings.sdk, say)
    if recipe.settings.sdk or recipe.settings.interpreter or recipe.requirements.sdk_pin:
        release = release_of(recipe, say)
        return str(release) if release else None
    return None


@contextlib.contextmanager
def _earlier_code(project: Project) -> Iterator[Callable[[Path], Path]]:
    """Yield a function that maps a path to its copy at `[old] ref`, or to itself if there is none.

    After a first port, the old code and its pins are to be found only in that commit.
    """
    assert project.file is not None
    if not project.old_ref:
        yield lambda path: path
        return
    with temporary.folder() as folder:
        yield check_out(
            git.repository_root(project.file.parent), project.old_ref, folder
        ).checkout_path


def _find_release(porter: ServicePorter, port: Port, say: Say) -> str | None:
    """Return a service's release from its pin or its code, or None if it has only a loose pin.

    Raise UsageError if the code fits releases that would be ported differently, or fits none.
    """
    service = porter.service
    pin, scripts = service.pin, service.sdk_scripts()
    if pin and pin.release:
        return narrowing.supported_release(pin.release, port.notes.append)
    if not scripts:
        return narrowing.lowest_if_modern(pin)
    fitting = narrowing.fitting_releases(pin, scripts, say)
    *others, newest = narrowing.one_of_each_behavior(fitting)
    if others:
        newest_port = porter.preview(newest)
        if any(porter.preview(release) != newest_port for release in others):
            raise narrowing.ambiguity_error(fitting)
    span = (
        newest
        if len(fitting) == 1
        else f"{fitting[0]} to {fitting[-1]}, which are all ported alike"
    )
    port.notes.append(f"{_name_of(service)} has no exact pin, and its code fits {span}")
    return newest


def _name_of(service: Service) -> str:
    """Return the words for a service in a message: its folder, unless that is the current one."""
    return (
        "the code"
        if service.folder == Path.cwd()
        else f"the code in {display_path(service.folder)}"
    )
