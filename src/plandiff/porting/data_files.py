"""Port the files that are not code: a service's prompts, and the declarations of its packages."""

from collections.abc import Callable, Iterable, Sequence, Set
from functools import partial
from pathlib import Path

from plandiff.cases.paths import display_path
from plandiff.environments import narrowing, pins
from plandiff.environments.requirements import included_files
from plandiff.porting import locks
from plandiff.porting.app import App
from plandiff.porting.changes import Change, Leftover, Port
from plandiff.porting.dependencies import Dependencies
from plandiff.porting.destinations.destination import Destination
from plandiff.porting.prompt_uses import prompt_uses
from plandiff.porting.rewrites.pins import (
    PinChanges,
    port_pip_commands,
    port_pyproject,
    port_requirements,
)
from plandiff.porting.rewrites.prompt_folders import port_prompt_file
from plandiff.porting.saved import SavedFile

_Rewrite = Callable[[SavedFile], bytes]


def port_prompts(port: Port, files: Iterable[Path], app: App) -> None:
    """Add the change that each prompt file needs, or list the file as a leftover."""
    for file in files:
        prompt = prompt_uses(app).prompt_at(file)
        trusted = prompt.trusted if prompt else []
        _add_change(port, file, partial(port_prompt_file, api=app.api, trusted=trusted))


def port_declarations(
    port: Port,
    declarations: Sequence[Path],
    dependencies: Dependencies,
    chosen: Set[Path],
    destination: Destination,
) -> None:
    """Add the changes to the chosen files that declare a service's packages, and list the rest."""
    port.leftovers += [leftover for leftover in dependencies.leftovers if leftover.file in chosen]
    rewritten: list[Path] = []
    for file in declarations:
        if file in dependencies.ported:
            rewritten += included_files(file) if pins.is_requirements_file(file) else [file]
    for file in dict.fromkeys(rewritten):
        if file not in chosen:
            port.notes.append(
                f"{display_path(file)} is not among the paths to port, so its pins stay"
            )
        else:
            _add_change(port, file, _rewrite_for(file, dependencies.changes))
    port.requirements |= {
        file: dependencies.ported[file]
        for file in rewritten
        if file in dependencies.ported and file in chosen
    }

    for file in declarations:
        if file in chosen and file not in rewritten and _names_old_release(file, destination):
            if file.with_name("pyproject.toml") in port.requirements and locks.commands_for(file):
                port.locks.append(file)
            else:
                what = (
                    "lock the project again" if file.name in pins.LOCK_FILES else "update the pin"
                )
                port.leftovers.append(
                    Leftover(
                        file,
                        1,
                        f"it names an old release; {what} for {dependencies.changes.main_pin}",
                    )
                )


def _names_old_release(file: Path, destination: Destination) -> bool:
    """Check whether a file names the SDK, and allows a release that is short of a destination."""
    pin = pins.pin_in_file(file)
    if pin is None or not (pin.allowed or destination.release is None):
        return False
    lowest = narrowing.lowest_if_modern(pin)
    return not (lowest and destination.is_reached_by(lowest))


def _rewrite_for(file: Path, changes: PinChanges) -> _Rewrite:
    """Return the function that gives a declaration's new content."""
    if file.name == "pyproject.toml":
        return partial(port_pyproject, changes=changes)
    if pins.is_dockerfile(file):
        return lambda saved: saved.with_text(port_pip_commands(saved.text, changes))
    return partial(
        port_requirements, changes=changes, is_constraints="constraint" in file.name.lower()
    )


def _add_change(port: Port, file: Path, rewrite: _Rewrite) -> None:
    """Add a file's change to the port if there is one, or a leftover if the rewrite fails.

    Two services may include the same requirements, so the rewrite starts from any earlier change.
    """
    earlier = next((change for change in port.changes if change.file == file), None)
    try:
        saved = SavedFile(file, file.read_bytes())
        content = rewrite(SavedFile(file, earlier.new) if earlier else saved)
        if earlier:
            port.changes.remove(earlier)
        if content != saved.content:
            diff_texts = saved.text, SavedFile(file, content).text
            port.changes.append(Change(file, saved.content, content, diff_texts))
    except (ValueError, OSError) as error:
        port.leftovers.append(Leftover(file, 1, f"it is left alone, since {error}"))
