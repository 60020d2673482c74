"""Prepare a port: find the app, rewrite it in memory, and list what is left to do by hand."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from plandiff import limits
from plandiff.authoring.capture import first_settings
from plandiff.cases.paths import display_path
from plandiff.cases.project import Project
from plandiff.cases.settings import load_project
from plandiff.environments import history, releases
from plandiff.environments.history import ReleaseBehavior
from plandiff.environments.installed import release_of
from plandiff.environments.interpreters import Recipe, prepare, recipe_for
from plandiff.errors import UsageError
from plandiff.porting import baseline, rewrites
from plandiff.porting.app import App, ReplacementForm
from plandiff.porting.changes import Change, Leftover, Port
from plandiff.porting.editor import TODO_PREFIX, Editor
from plandiff.porting.evidence import collect_old_contracts, find_captured_plans
from plandiff.porting.rewrites import pins, prompt_folders
from plandiff.porting.rewrites.planners import plans_to_keep
from plandiff.porting.saved import SavedFile
from plandiff.porting.sdk_names import SdkNames
from plandiff.porting.sources import Source, find_files
from plandiff.porting.values import SDK, Values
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


def prepare_port(options: PortOptions, project: Project, say: Say) -> Port:
    """Rewrite the chosen files in memory, and return the changes without writing any.

    This builds the modern environment if need be, and runs the old side of each captured plan
    that is to become a flow.
    """
    assert project.file is not None
    root = project.file.parent
    ignored = baseline.ignored_paths(root)
    chosen_files = find_files(options.paths or [root], ignored)
    # The rest of the project is read too, since it shows what the chosen files' names stand for.
    project_files = find_files([root], ignored) if options.paths else []
    read_errors: dict[Path, str] = {}
    sources = [*_read_sources(sorted({*chosen_files, *project_files}), read_errors)]
    port = Port(_find_old_release(options, project, sources, say))
    for file, error in read_errors.items():
        if file in chosen_files:
            port.leftovers.append(Leftover(file, 1, f"{error}, and is left alone"))

    (python,) = prepare([Recipe("modern", python=options.python)], say)
    app = App(
        Values(sources),
        ReleaseBehavior(port.release),
        SdkNames(python),
        forced_form=options.planner,
    )
    app.captured_plans = list(find_captured_plans(root, app.notes))
    choices = EnvironmentOptions(options.python, {"old": options.sdk})
    app.contracts = collect_old_contracts(plans_to_keep(app), choices, say)

    node_rules, chosen_set = rewrites.rules(), set(chosen_files)
    for source in sources:
        if source.path in chosen_set:
            _add_rewritten_source(port, source, Editor(app, source, node_rules).run())
    for file, text in app.new_modules.items():
        port.changes.append(Change(file, None, text.encode(), ("", text)))
    for file in chosen_files:
        _port_data_file(port, file, app.api)

    port.planner_choices = app.planner_choices
    port.notes = [*dict.fromkeys(app.notes)]
    if app.keeps_azure_version and any(choice.form != "flow" for choice in app.planner_choices):
        port.notes.append("Azure keeps its old api_version; raise that for function calling")
    if app.api.prompts_as_system and port.changes:
        port.notes.append(
            f"{port.release} sent a lone prompt as a system message, which the modern SDK never "
            "does. `plandiff run` shows each one, for you to accept"
        )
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
    inferred, _ = first_settings.infer(program, options.sdk)
    return replace(inferred, file=Path.cwd() / "plandiff.toml")


def _read_sources(files: Sequence[Path], errors: dict[Path, str]) -> Iterator[Source]:
    """Yield each Python file and notebook, parsed. Record in `errors` why any cannot be read."""
    for file in files:
        if file.suffix.lower() not in (".py", ".ipynb"):
            continue
        try:
            if file.suffix == ".py" and file.stat().st_size > limits.FILE_BYTES:
                raise UsageError(f"{display_path(file)} is past the limit on size")
            yield Source(file, file.read_bytes())
        except UsageError as error:
            errors[file] = str(error)
        except OSError as error:
            errors[file] = f"{display_path(file)} cannot be read: {error.strerror}"


def _find_old_release(
    options: PortOptions, project: Project, sources: Sequence[Source], say: Say
) -> str:
    """Return the release of the SDK that the app is on, as the options, settings or pins give it.

    Failing those, guess from the SDK's modules that the app names, or take the default release,
    and tell the user. Raise UsageError if there is neither a guess nor a settings file.
    """
    recipe = recipe_for(project, "old", python=options.python, sdk=options.sdk)
    if recipe.settings.sdk or recipe.settings.interpreter or recipe.requirements.sdk_lines:
        return str(release_of(recipe, say))
    texts = (source.saved.text for source in sources)
    guessed = history.guess_release(
        {name for text in texts for name in re.findall(rf"{SDK}\.(\w+)", text)}
    )
    if guessed is None and project.file and not project.file.exists():
        raise UsageError("nothing here tells which release the app is on; name it with --old-sdk")
    release = str(releases.parse_supported("old", guessed or str(recipe.shipped_sdk)))
    say(f"nothing pins the SDK, so the app is taken to be on {release}; --old-sdk names another")
    return release


def _add_rewritten_source(port: Port, source: Source, new_texts: list[str]) -> None:
    """Add a source's new code to the port if it differs, and list its TODO comments as leftovers.

    `new_texts` holds the code of each part. A notebook's `%pip` lines get their new pins here.
    """
    if source.is_notebook:
        new_texts = [pins.port_notebook_cell(text) for text in new_texts]
    for cell, text in zip(source.cell_numbers, new_texts, strict=True):
        if TODO_PREFIX not in text:
            continue
        for number, line in enumerate(text.split("\n"), 1):
            if line.lstrip().startswith(TODO_PREFIX):
                advice = line.strip()[len(TODO_PREFIX) :]
                port.leftovers.append(Leftover(source.path, number, advice, cell))
    if new_texts != source.texts:
        diff_texts = source.text_for_diff(source.texts), source.text_for_diff(new_texts)
        port.changes.append(
            Change(source.path, source.saved.content, source.content_with(new_texts), diff_texts)
        )


def _port_data_file(port: Port, file: Path, api: ReleaseBehavior) -> None:
    """Add the change that a file of pins or a prompt's file needs, or list the file as a leftover.

    Any other file is ignored.
    """
    if pins.needs_manual_update(file):
        advice = "it names an old release of the SDK; update the pin, or lock the project again"
        port.leftovers.append(Leftover(file, 1, advice))
    rewrite = _rewrite_for_data_file(file, api)
    if rewrite is None:
        return
    try:
        saved = SavedFile(file, file.read_bytes())
        content = rewrite(saved)
        if content != saved.content:
            diff_texts = saved.text, SavedFile(file, content).text
            port.changes.append(Change(file, saved.content, content, diff_texts))
    except (ValueError, OSError) as error:
        port.leftovers.append(Leftover(file, 1, f"it is left alone, since {error}"))


def _rewrite_for_data_file(file: Path, api: ReleaseBehavior) -> Callable[[SavedFile], bytes] | None:
    """Return the function that gives this file's new content, going by its name, or None."""
    if file.name == "pyproject.toml":
        return pins.port_pyproject
    if re.fullmatch(r".*requirements.*\.(txt|in)", f"{file.parent.name} {file.name}"):
        return pins.port_requirements
    if file.name == "skprompt.txt":
        return partial(prompt_folders.port_template_file, api=api)
    if file.name == "config.json" and file.with_name("skprompt.txt").is_file():
        return partial(prompt_folders.port_config_file, api=api)
    if file.suffix in (".yaml", ".yml"):
        return partial(prompt_folders.port_yaml_prompt, api=api)
    return None
