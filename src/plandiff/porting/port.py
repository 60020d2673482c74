"""A port from start to end: find the app, rewrite it, and say what is left. Nothing is written."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from plandiff import limits
from plandiff.authoring.capture import first_settings
from plandiff.cases.paths import shown
from plandiff.cases.project import Project
from plandiff.cases.settings import load_project
from plandiff.environments import history, releases
from plandiff.environments.history import Api
from plandiff.environments.installed import release_of
from plandiff.environments.interpreters import Recipe, prepare, recipe_for
from plandiff.errors import UsageError
from plandiff.porting import baseline, rewrites
from plandiff.porting.app import App, Form
from plandiff.porting.changes import Change, Leftover, Port
from plandiff.porting.editor import MARK, Editor
from plandiff.porting.evidence import captured_in, contracts_of
from plandiff.porting.rewrites import pins, prompt_folders
from plandiff.porting.rewrites.planners import plans_to_keep
from plandiff.porting.saved import Saved
from plandiff.porting.sdk_names import SdkNames
from plandiff.porting.sources import Source, files_in
from plandiff.porting.values import SDK, Values
from plandiff.runtime.pool import Choices

Say = Callable[[str], None]


@dataclass(frozen=True)
class Wanted:
    paths: Sequence[Path]
    planner: Form | None = None
    python: str | None = None
    sdk: str | None = None


def prepare_port(wanted: Wanted, project: Project, say: Say) -> Port:
    assert project.file is not None
    root = project.file.parent
    ignored = baseline.ignored_in(root)
    chosen = files_in(wanted.paths or [root], ignored)
    # The rest of the project shows what the chosen files' names stand for.
    around = files_in([root], ignored) if wanted.paths else []
    unread: dict[Path, str] = {}
    sources = [*_read(sorted({*chosen, *around}), unread)]
    port = Port(_release(wanted, project, sources, say))
    port.left += [
        Leftover(f, 1, f"{why}, and is left alone") for f, why in unread.items() if f in chosen
    ]

    (python,) = prepare([Recipe("modern", python=wanted.python)], say)
    app = App(Values(sources), Api(port.release), SdkNames(python), forced=wanted.planner)
    app.captured = list(captured_in(root, app.notes))
    choices = Choices(wanted.python, {"old": wanted.sdk})
    app.contracts = contracts_of(plans_to_keep(app), choices, say)
    rules, is_chosen = rewrites.rules(), set(chosen)
    for source in (source for source in sources if source.path in is_chosen):
        _add_source(port, source, Editor(app, source, rules).run())
    port.changes += [Change(f, None, text.encode(), ("", text)) for f, text in app.modules.items()]
    for file in chosen:
        _add_other(port, file, app.api)
    port.choices, port.notes = app.choices, [*dict.fromkeys(app.notes)]
    if app.keeps_azure_version and any(choice.form != "flow" for choice in app.choices):
        port.notes.append("Azure keeps its old api_version; raise that for function calling")
    if app.api.prompts_as_system and port.changes:
        port.notes.append(
            f"{port.release} sent a lone prompt as a system message, which the modern SDK never "
            "does. `plandiff run` shows each one, for you to accept"
        )
    return port


def project_for(wanted: Wanted) -> Project:
    """With the file that its settings are in, or are to be in."""
    first = wanted.paths[0].resolve() if wanted.paths else Path.cwd()
    project = load_project(first if first.is_dir() else first.parent)
    if project.file:
        return project
    if not first.is_relative_to(Path.cwd()):
        raise UsageError(f"run this in the project's own folder; {first} is outside this one")
    inferred, _ = first_settings.infer(first / "_" if first.is_dir() else first, wanted.sdk)
    return replace(inferred, file=Path.cwd() / "plandiff.toml")


def _read(files: Sequence[Path], unread: dict[Path, str]) -> Iterator[Source]:
    for file in (file for file in files if file.suffix.lower() in (".py", ".ipynb")):
        try:
            if file.suffix == ".py" and file.stat().st_size > limits.FILE_BYTES:
                raise UsageError(f"{shown(file)} is past the limit on size")
            yield Source(file, file.read_bytes())
        except UsageError as error:
            unread[file] = str(error)
        except OSError as error:
            unread[file] = f"{shown(file)} cannot be read: {error.strerror}"


def _release(wanted: Wanted, project: Project, sources: Sequence[Source], say: Say) -> str:
    recipe = recipe_for(project, "old", python=wanted.python, sdk=wanted.sdk)
    if recipe.settings.sdk or recipe.settings.interpreter or recipe.requirements.sdk_lines:
        return str(release_of(recipe, say))
    texts = (source.saved.text for source in sources)
    guessed = history.guess({name for text in texts for name in re.findall(rf"{SDK}\.(\w+)", text)})
    if guessed is None and project.file and not project.file.exists():
        raise UsageError("nothing here tells which release the app is on; name it with --old-sdk")
    release = str(releases.checked("old", guessed or str(recipe.shipped_sdk)))
    say(f"nothing pins the SDK, so the app is taken to be on {release}; --old-sdk names another")
    return release


def _add_source(port: Port, source: Source, texts: list[str]) -> None:
    texts = [*map(pins.in_a_cell, texts)] if source.is_notebook else texts
    for cell, text in zip(source.cells, texts, strict=True):
        for number, line in enumerate(text.split("\n"), 1) if MARK in text else ():
            if line.lstrip().startswith(MARK):
                port.left.append(Leftover(source.path, number, line.strip()[len(MARK) :], cell))
    if texts != source.texts:
        shown_texts = source.as_shown(source.texts), source.as_shown(texts)
        port.changes.append(
            Change(source.path, source.saved.content, source.content_with(texts), shown_texts)
        )


def _add_other(port: Port, file: Path, api: Api) -> None:
    if pins.is_left_behind(file):
        port.left.append(Leftover(file, 1, "it names an old release of the SDK; renew it"))
    if (rewrite := _rewrite_for(file, api)) is None:
        return
    try:
        saved = Saved(file, file.read_bytes())
        if (content := rewrite(saved)) != saved.content:
            texts = saved.text, Saved(file, content).text
            port.changes.append(Change(file, saved.content, content, texts))
    except (ValueError, OSError) as error:
        port.left.append(Leftover(file, 1, f"it is left alone, since {error}"))


def _rewrite_for(file: Path, api: Api) -> Callable[[Saved], bytes] | None:
    if file.name == "pyproject.toml":
        return pins.pyproject
    if re.fullmatch(r".*requirements.*\.(txt|in)", f"{file.parent.name} {file.name}"):
        return pins.requirements
    if file.name == "skprompt.txt":
        return partial(prompt_folders.template, api=api)
    if file.name == "config.json" and file.with_name("skprompt.txt").is_file():
        return partial(prompt_folders.config, api=api)
    return (
        partial(prompt_folders.yaml_prompt, api=api) if file.suffix in (".yaml", ".yml") else None
    )
