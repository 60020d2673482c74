"""Take one service through the stages of a port: resolve its names, rewrite it, and verify it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from plandiff import limits
from plandiff.cases.project import Project
from plandiff.environments import narrowing
from plandiff.environments.api import Api, api_of
from plandiff.environments.cache import site_packages_of
from plandiff.environments.history import ReleaseBehavior
from plandiff.environments.requirements import SDK
from plandiff.environments.type_checker import Imports, Script
from plandiff.environments.unpacked import unpack
from plandiff.errors import UsageError
from plandiff.porting import data_files, marks, packages, rewrites
from plandiff.porting.app import App, CapturedPlan, ReplacementForm
from plandiff.porting.changes import Change, Leftover, Port
from plandiff.porting.dependencies import Dependencies, resolve_dependencies
from plandiff.porting.destinations.destination import MODERN_RELEASE, Destination, Rules
from plandiff.porting.discovery import Service
from plandiff.porting.editor import Editor
from plandiff.porting.evidence import collect_old_contracts
from plandiff.porting.receivers import ClassesByUse, ReceiverKinds, checked_classes
from plandiff.porting.rewrites.pins import port_pip_commands
from plandiff.porting.rewrites.planners import plans_to_keep
from plandiff.porting.sdk_names import SdkNames
from plandiff.porting.sources import Source, with_magics
from plandiff.porting.values import Values
from plandiff.porting.verify.main import Finding, Verifier
from plandiff.runtime.pool import EnvironmentOptions

# A service with more files than this takes long enough for its stages to be announced.
_MANY_FILES = 40
_MODEL_VARIABLE = re.compile(r"(?:AZURE_)?OPENAI_\w+")


@dataclass(frozen=True)
class Context:
    """A Context holds what the ports of all a project's services have in common."""

    project: Project
    # Only these files may be changed.
    chosen: Set[Path]
    # This maps a path to its copy from before any earlier port.
    before_port: Callable[[Path], Path]
    destination: Destination
    # These are the interpreters of the modern SDK and of the destination.
    modern_python: Path
    final_python: Path
    modern_names: SdkNames
    environments: EnvironmentOptions
    forced_form: ReplacementForm | None
    captured_plans: list[CapturedPlan]
    captured_classes: ClassesByUse
    say: Callable[[str], None]


@dataclass
class _Draft:
    """A _Draft is a service's code after the rewrites, which is yet to be verified."""

    app: App
    # This holds the new code of each part of each chosen source, and of each generated module.
    texts: dict[Source, list[str]] = field(default_factory=dict)
    # These files could not be rewritten. Each has the reason.
    failures: dict[Path, str] = field(default_factory=dict)


@dataclass
class ServicePorter:
    """A ServicePorter ports the code, the prompts and the pins of one service."""

    context: Context
    service: Service
    prompts: Sequence[Path]

    def preview(self, release: str) -> dict[Path, bytes]:
        """Return the new content of each file that a port from some release would change."""
        if narrowing.is_modern(release):
            return {}
        draft = self._rewrite(release, ReceiverKinds())
        port = Port()
        data_files.port_prompts(port, self.prompts, draft.app)
        contents = {
            source.path: source.content_with(new)
            for source, new in draft.texts.items()
            if new != source.texts
        }
        return contents | {change.file: change.new for change in port.changes}

    def add_to(self, port: Port, release: str | None) -> None:
        """Add the service's changes, leftovers and notes to a port.

        `release` may be None only if no code of the service uses the SDK.
        """
        context, service = self.context, self.service
        port.services.append((service.folder, release))
        failures = dict(service.unreadable)
        # After a first port to a successor, no script names the SDK, but marks may be left.
        has_code = service.sdk_scripts() or (
            context.destination.release is None and service.scripts
        )
        if release is None or not has_code:
            dependencies = self._resolve_packages(release, {})
        else:
            self._announce("resolving the names in")
            draft = self._rewrite(release, self._resolve_receivers(release))
            if not narrowing.is_modern(release):
                prompts = [file for file in self.prompts if file in context.chosen]
                data_files.port_prompts(port, prompts, draft.app)
            if context.destination.has_rewrites:
                self._go_on_to_destination(draft, release, port)
            scripts = self._scripts_of(draft)
            dependencies = self._resolve_packages(release, scripts)
            self._announce("verifying")
            findings = self._verify(release, scripts, dependencies, port)
            self._add_code(port, draft, findings, dependencies)
            # The prompts had to be ported first, but a reviewer should see the code first.
            port.changes.sort(key=lambda change: change.file in self.prompts)
            port.planner_choices += draft.app.planner_choices
            port.notes += [*_notes_on(draft.app), *context.destination.notes(scripts)]
            failures |= self._parsed[1] | draft.failures
        port.leftovers += [
            Leftover(file, 1, f"it is left alone, since {reason}")
            for file, reason in failures.items()
            if file in context.chosen
        ]
        data_files.port_declarations(
            port, service.declarations, dependencies, context.chosen, context.destination
        )

    def _announce(self, stage: str) -> None:
        if len(self.service.scripts) > _MANY_FILES:
            self.context.say(f"{stage} {len(self.service.scripts):,} files")

    @cached_property
    def _roots(self) -> list[Path]:
        return self.service.import_roots(self.context.project.pythonpath)

    @cached_property
    def _other_texts(self) -> dict[Path, str]:
        """Return the text of each prompt file, and of each sample of environment variables."""
        files = [*self.prompts, *(file for root in self._roots for file in root.glob("*.env*"))]
        return {file: file.read_text("utf-8", "replace") for file in files if file.is_file()}

    @cached_property
    def _parsed(self) -> tuple[list[Source], dict[Path, str]]:
        """Return the service's parsed sources, and the reason for each file that did not parse."""
        sources, failures = [], {}
        for path, script in self.service.scripts.items():
            try:
                if path.suffix == ".py" and path.stat().st_size > limits.FILE_BYTES:
                    raise UsageError("it is past the limit on size")
                source = Source(path, path.read_bytes())
                if script.tree is None:
                    # Code that is too deep fails here by itself, and not later among all the rest.
                    Values([source])
                sources.append(source)
            except UsageError as error:
                failures[path] = str(error)
            except RecursionError:
                failures[path] = "it is nested too deeply"
        return sources, failures

    def _resolve_receivers(self, release: str) -> ReceiverKinds:
        """Return what the captures and the type checker know of the objects in the old code."""
        imports = Imports(self._roots, [unpack(SDK, release)], self.context.modern_python)
        return ReceiverKinds(
            self.context.captured_classes, checked_classes(self.service.scripts, imports)
        )

    def _rewrite(self, release: str, receivers: ReceiverKinds) -> _Draft:
        """Take each chosen source to the modern SDK, in memory, unless it is there already."""
        context, sources = self.context, self._parsed[0]
        texts = *self._other_texts.values(), *(each.text for each in self.service.scripts.values())
        app = App(
            Values(sources, receivers),
            ReleaseBehavior(release),
            context.modern_names,
            api_of(unpack(SDK, release)),
            api_of(unpack(SDK, MODERN_RELEASE)),
            prompt_files={f: text for f, text in self._other_texts.items() if f in self.prompts},
            variables={name for text in texts for name in _MODEL_VARIABLE.findall(text)},
            captured_plans=context.captured_plans,
            forced_form=context.forced_form,
        )
        chosen = [source for source in sources if source.path in context.chosen]
        if narrowing.is_modern(release):
            return _Draft(app, {source: source.texts for source in chosen})
        app.contracts = collect_old_contracts(plans_to_keep(app), context.environments, context.say)
        self._announce("rewriting")
        modern = {source: source.texts for source in chosen if self._is_born_modern(app, source)}
        draft = _apply(app, [each for each in chosen if each not in modern], rewrites.rules())
        draft.texts |= modern
        return draft

    def _is_born_modern(self, app: App, source: Source) -> bool:
        """Check whether a file was written for the modern SDK, since an earlier port or by one.

        Such a file has no old behaviour to keep, so it must not be given the old defaults.
        """
        if self.context.before_port(source.path).exists():
            return False
        new_classes = app.modern_signatures.classes.keys() - app.old_signatures.classes.keys()
        imported = map(app.values.imported, app.values.imports[source])
        return any(value.kind == "sdk" and value.leaf in new_classes for value in imported)

    def _go_on_to_destination(self, draft: _Draft, release: str, port: Port) -> None:
        """Apply the destination's own rewrites to a draft that is on the modern SDK."""
        context, destination = self.context, self.context.destination
        release = _as_modern(release)
        edited = {
            old.path: Source(old.path, old.content_with(new)) for old, new in draft.texts.items()
        }
        others = [source for source in self._parsed[0] if source.path not in edited]
        imports = Imports(self._roots, [unpack(SDK, release)], context.modern_python)
        # What a capture saw is known by its line, which a rewrite may have moved.
        moved = {source.path for source, texts in draft.texts.items() if texts != source.texts}
        receivers = ReceiverKinds(
            {file: seen for file, seen in context.captured_classes.items() if file not in moved},
            checked_classes(self._scripts_of(draft), imports),
        )
        ported_prompts = {change.file: change.diff_texts[1] for change in port.changes}
        app = App(
            destination.resolve([*edited.values(), *others], receivers),
            ReleaseBehavior(release),
            SdkNames(destination.sdk_folder or site_packages_of(context.final_python)),
            api_of(unpack(SDK, release)),
            api_of(destination.sdk_folder) if destination.sdk_folder else Api(),
            {file: ported_prompts.get(file, text) for file, text in draft.app.prompt_files.items()},
            draft.app.variables,
        )
        sources = [source for source in app.values.sources if source.path in edited]
        drafts = []

        def apply(rules: Rules) -> None:
            app.new_modules.clear()
            drafts.append(_apply(app, sources, rules))

        destination.rewrite(app, apply)
        by_path = {source.path: source for source in draft.texts}
        for source, texts in drafts[-1].texts.items():
            draft.texts[by_path.get(source.path, source)] = texts
        draft.failures |= drafts[-1].failures
        draft.app.new_modules |= app.new_modules
        draft.app.notes += app.notes
        port.changes = [change for change in port.changes if change.file not in app.inlined_files]

    def _scripts_of(self, draft: _Draft) -> dict[Path, Script]:
        """Return all the service's scripts, with the draft's code in place of the old."""
        rewritten = {
            source.path: Script(source.path, source.content_with(texts))
            for source, texts in draft.texts.items()
        }
        return self.service.scripts | rewritten

    def _resolve_packages(
        self, release: str | None, scripts: Mapping[Path, Script]
    ) -> Dependencies:
        """Return the service's packages as they have to be for its ported scripts."""
        needs = self.context.destination.pins(scripts.values())
        notebooks = [path for path in self.service.scripts if path.suffix.lower() == ".ipynb"]
        files = [*self.service.declarations, *notebooks]
        dependencies = resolve_dependencies(files, release, needs, self.context.say)
        if lost := packages.lost_packages(scripts, dependencies):
            needs.additions += lost
            return resolve_dependencies(files, release, needs, self.context.say)
        return dependencies

    def _verify(
        self, release: str, scripts: Mapping[Path, Script], dependencies: Dependencies, port: Port
    ) -> list[Finding]:
        """Return what is newly wrong in the ported scripts, or may be."""
        old_scripts = {}
        for path, script in self.service.scripts.items():
            old_path = self.context.before_port(path)
            with suppress(OSError, ValueError):
                old_scripts[path] = (
                    script if old_path == path else Script(path, old_path.read_bytes())
                )
        moved = packages.moved_packages(release, scripts, dependencies, port.notes.append)
        ported = {change.file: change.diff_texts[1] for change in port.changes}
        other_texts = [ported.get(file, text) for file, text in self._other_texts.items()]
        python = self.context.final_python
        checks = self.context.destination.checks(_as_modern(release), scripts)
        verifier = Verifier(release, old_scripts, moved, self._roots, python, other_texts, checks)
        return verifier.findings(scripts)

    def _add_code(
        self, port: Port, draft: _Draft, findings: Sequence[Finding], dependencies: Dependencies
    ) -> None:
        """Mark the findings in the draft, and add its changes and all its marks to the port."""
        by_part = defaultdict(list)
        for finding in findings:
            by_part[finding.file, finding.cell].append((finding.line, finding.advice))
        for source, texts in draft.texts.items():
            new_texts = []
            for cell, text in zip(source.cell_numbers, texts, strict=True):
                if found := by_part.get((source.path, cell)):
                    text = marks.add_marks(text, found)
                if source.path in dependencies.ported:
                    text = port_pip_commands(with_magics(text), dependencies.changes)
                port.leftovers += [
                    Leftover(source.path, line, advice, cell)
                    for line, advice in marks.find_marks(text)
                ]
                new_texts.append(text)
            content = source.content_with(new_texts)
            if source.path in draft.app.new_modules:
                port.changes.append(Change(source.path, None, content, ("", new_texts[0])))
            elif content != source.saved.content:
                diff_texts = source.text_for_diff(source.texts), source.text_for_diff(new_texts)
                port.changes.append(Change(source.path, source.saved.content, content, diff_texts))


def _as_modern(release: str) -> str:
    """Return the release that an app is on once it has been ported to the modern SDK."""
    return release if narrowing.is_modern(release) else MODERN_RELEASE


def _apply(app: App, sources: Sequence[Source], rules: Rules) -> _Draft:
    """Return some of an app's sources as the rules rewrite them, and the modules that they add."""
    draft = _Draft(app)
    for source in sources:
        try:
            draft.texts[source] = Editor(app, source, rules).run()
        except UsageError:
            raise
        # One file with a form that no rule expects must not cost the user all the others.
        except Exception as error:
            draft.texts[source] = source.texts
            draft.failures[source.path] = (
                f"plandiff failed to rewrite it ({type(error).__name__}: {error})"
            )
    for path, text in app.new_modules.items():
        draft.texts[Source(path, text.encode())] = [text]
    return draft


def _notes_on(app: App) -> Iterator[str]:
    """Yield what the user should know of a rewritten service, beside what is left to do."""
    yield from app.notes
    if app.api.prompts_as_system:
        yield (
            f"{app.api.release} sent a lone prompt as a system message, which the modern SDK never "
            "does. `plandiff run` shows each one, for you to accept"
        )
