"""This module adds captured runs to a folder of cases, and keeps what is there already."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple

from plandiff.authoring.capture import replies
from plandiff.authoring.capture.captured_case import CapturedCase
from plandiff.authoring.capture.observations import Observations
from plandiff.authoring.capture.plan_case import PlanCaseMaker, steps_of
from plandiff.authoring.capture.program_case import (
    ProgramCaseMaker,
    ProgramRun,
    called_model_or_function,
)
from plandiff.cases.document import read_documents
from plandiff.cases.layers import read_settings
from plandiff.cases.nodes import to_data
from plandiff.cases.project import Project
from plandiff.cases.runs import named_arguments
from plandiff.cases.settings import find_settings
from plandiff.cases.writing import add_runs, dump_case
from plandiff.errors import MistakesError, UsageError, other_release_hint
from plandiff.files import write_atomically
from plandiff.redaction import marks
from plandiff.redaction.redactor import Redactor
from plandiff.replay import http
from plandiff.replay.recordings import Recording
from plandiff.worker.tracing.values import Encoding

_HEADER = "Captured {} {}. Keep this line, and `plandiff capture` adds new runs here."
_IDENTITY_IN_HEADER = re.compile(rb"# Captured (?:plan|program) (\w+)\.")
_REQUIREMENTS_ADVICE = "add its package to `requirements` under [old] in plandiff.toml"


class NewRun(NamedTuple):
    """A NewRun names a run that has just been written, and that has no TODO."""

    case: Path
    name: str
    # These are the variables that got a made-up value, though they were not found to be secrets.
    withheld: list[str]


class Saved(NamedTuple):
    """Saved holds the outcome of adding a capture to a folder."""

    # These lines tell the user what was and was not captured.
    lines: list[str]
    # This is true if the capture gave any case, even one that the folder had already.
    has_case: bool
    new_runs: list[NewRun]


def load_project_for(folder: Path) -> Project:
    """Return the settings that cases in this folder will have, or the defaults if there are none.

    Raise UsageError if the folder cannot be written or the settings have mistakes, so that the
    user learns of it before the program runs.
    """
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise UsageError(
            f"cannot write cases into {folder}: {nearest} is no writable folder; "
            "choose another with --output"
        )
    settings = find_settings(nearest.resolve())
    if settings is None:
        return Project()
    project, _ = read_settings(settings)
    if settings.mistakes:
        raise MistakesError(settings.mistakes)
    return project


def save(
    observations: Observations,
    folder: Path,
    project: Project,
    patterns: Sequence[re.Pattern[str]],
    *,
    failed: bool = False,
    program_run: ProgramRun | None = None,
) -> Saved:
    """Write what was captured into cases in `folder`, and return what to tell the user.

    Each observed invocation of a plan becomes a run, and so does `program_run` if it is given and
    called a model or a function. Secrets and matches of `patterns` are redacted. `failed` says that
    the program failed, which adds a hint if nothing was captured.
    """
    redactor = _redactor_for(observations, patterns, program_run)
    plan_maker = PlanCaseMaker(folder, project, redactor)
    captures = [plan_maker.case_for(invocation) for invocation in observations.invocations]
    if program_run and called_model_or_function(observations):
        program_maker = ProgramCaseMaker(program_run, folder, project, redactor)
        captures.append(program_maker.case_for(observations))

    lines = [f"warning: {redactor.redact(note)}" for note in dict.fromkeys(observations.notes)]
    warnings = (warning for captured in captures for warning in captured.warnings)
    lines += [f"warning: {warning}" for warning in dict.fromkeys(warnings)]
    new_runs: list[NewRun] = []
    lines += _write_cases(folder, captures, new_runs)
    if any(captured.mark_places for captured in captures):
        lines.append("a mark is a made-up value; set its variable if a run needs the real one")
    if captures:
        lines += map(redactor.redact, _stub_advice(observations.sockets))
    for module in observations.missing_modules:
        lines.append(f"the old environment has no module {module}; {_REQUIREMENTS_ADVICE}")
    for sdk_use, release in observations.unfit_uses:
        lines.append(
            f"`{sdk_use}` does not work as the program has it. {other_release_hint(release)}"
        )
    if not (captures or observations.missing_modules or observations.unfit_uses):
        hint = f". If it lacks a module, {_REQUIREMENTS_ADVICE}" if failed else ""
        nothing = "no call was seen, so no case" if program_run else "no plan"
        lines.append(f"{nothing} was captured from the program{hint}")
    return Saved(lines, bool(captures), new_runs)


def _write_cases(
    folder: Path, captures: Sequence[CapturedCase], new_runs: list[NewRun]
) -> list[str]:
    """Write each capture into the case with its identity, or a new case, and return lines to show.

    `_write_runs` adds the runs that are ready to `new_runs`. A case that cannot be written to gives
    a warning, and raises nothing.
    """
    existing = _find_captured_cases(folder)
    captures_by_identity = defaultdict(list)
    for captured in captures:
        has_former_case = captured.former_identity in existing
        identity = captured.former_identity if has_former_case else captured.identity
        captures_by_identity[identity].append(captured)
    lines = []
    for identity, group in captures_by_identity.items():
        # The program has run for real, so its runs get a new case if their own case is broken.
        paths = [_new_case_path(folder, group[0])]
        if identity in existing:
            paths.insert(0, existing[identity])
        for path in paths:
            try:
                # Each attempt gets copies, since it may rename the runs to suit its case.
                copies = [copy(captured) for captured in group]
                lines += [*_write_runs(path, copies, new_runs), *_mark_lines(group)]
                break
            except UsageError as error:
                lines.append(f"warning: nothing was added to {path}: {error}")
    return lines


def _redactor_for(
    observations: Observations,
    patterns: Sequence[re.Pattern[str]],
    program_run: ProgramRun | None,
) -> Redactor:
    """Return a redactor that has learnt every secret in the capture, before it replaces any.

    The order matters, because a secret's mark takes the first name under which it is found.
    """
    redactor = Redactor(patterns).learn_environment()
    for variables in observations.variables:
        redactor.learn_variables(variables)
    invocations = observations.invocations
    for invocation in invocations:
        redactor.learn(invocation.arguments, steps_of(invocation.plan), invocation.plugins)
    arguments = named_arguments(program_run.args) if program_run else None
    redactor.learn(observations.values, arguments)
    redactor.learn(observations.stubbed, [invocation.stubbed for invocation in invocations])
    contacts = observations.contacts
    for invocation in invocations:
        redactor.learn(invocation.plan, invocation.outcome)
        contacts += invocation.contacts
    redactor.learn([http.normalize_request(contact.request, Encoding({})) for contact in contacts])
    traffic = replies.split_traffic(contacts)
    redactor.learn(
        [answer.content for answer in traffic.answers if answer.request.kind != "embeddings"]
    )
    redactor.learn(traffic.contacts, [http.text_of(contact.answer) for contact in traffic.contacts])
    if program_run:
        visits = program_run.visits
        redactor.learn(visits.entries, visits.text, program_run.printed.decode(errors="replace"))
    return redactor


def _stub_advice(sockets: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Yield a warning, with a remedy, for each function that made a non-HTTP connection."""
    for function, address in dict(sockets).items():
        if function:
            yield (
                f"warning: {function} connected to {address}, which a run will refuse. "
                f"Capture again with `--stub {function}`, and runs get its results instead"
            )
        else:
            yield (
                f"warning: the program connected to {address} outside any function, which a run "
                "will refuse. Connect inside a function and `--stub` that, or say `network: live`"
            )


def _mark_lines(captures: Sequence[CapturedCase]) -> Iterator[str]:
    """Yield a line for each mark that replaced a secret: where it is, and what variable sets it."""
    places_by_mark = defaultdict(list)
    mark_places = (pair for captured in captures for pair in captured.mark_places)
    for mark, place in dict.fromkeys(mark_places):
        places_by_mark[mark].append(place)
    for mark, places in places_by_mark.items():
        yield f"  put {mark} in {', '.join(places)}; its variable is {marks.variable_for(mark)}"


def _find_captured_cases(folder: Path) -> dict[str, Path]:
    """Return the case files that earlier captures wrote, by the identity in each file's header."""
    files = sorted(p for p in folder.rglob("*.y*ml") if p.is_file() and os.access(p, os.R_OK))
    files_by_identity = {}
    for file in files:
        if header := _IDENTITY_IN_HEADER.search(file.read_bytes()):
            files_by_identity[header[1].decode()] = file
    return files_by_identity


def _new_case_path(folder: Path, captured: CapturedCase) -> Path:
    """Return a path for a new case, numbered if a case or a recording has that name already."""
    path, number = folder / f"{captured.file_stem}.yaml", 1
    while os.path.lexists(path) or os.path.lexists(path.with_suffix(".replies.json")):
        number += 1
        path = folder / f"{captured.file_stem}-{number}.yaml"
    return path


def _write_runs(path: Path, captures: Sequence[CapturedCase], new_runs: list[NewRun]) -> list[str]:
    """Write the captures as runs of one case, save its recording, and return lines for the user.

    The case is created if `path` does not exist, and a run that it has already is left as it is.
    The runs that were written are added to `new_runs`, unless any TODO was written with them.
    Raise UsageError if the case cannot take more runs.
    """
    first = captures[0]
    is_new = not path.exists()
    case = first.case if is_new else _read_case_data(path)
    settled_plugins = set(case.get("plugins") or ())
    case_todos = []
    if is_new:
        settled_plugins.update(first.plugin_todos)
        case_todos = [*first.case_todos, *_plugin_todos(first, first.plugin_todos)]
    expect_by_name = {run.get("name"): run.get("expect") for run in case.get("runs", ())}
    recording = Recording(path)
    runs, added, warnings = [], [], []
    todos = list(case_todos)
    for captured in captures:
        captured.adapt_to_case(case)
        name = captured.run["name"]
        if name not in expect_by_name:
            expect_by_name[name] = captured.run.get("expect")
            runs.append(_record_run(captured, case, settled_plugins, recording))
            added.append(NewRun(path, name, captured.withheld))
            todos += captured.run_todos
        elif expect_by_name[name] != captured.run.get("expect"):
            warnings.append(f"  {name} ended differently this time; the case keeps what it had")
    if is_new:
        header = _HEADER.format(first.kind, first.identity)
        text = dump_case(_todo_keys(case_todos) | case | {"runs": runs}, header)
    elif runs:
        text = add_runs(path.read_bytes().decode(), runs)
    else:
        return [f"{path}: no new run", *dict.fromkeys(warnings)]
    recording.save()
    write_atomically(path, text)
    summary = f"{path}: {len(runs)} new {'runs' if len(runs) > 1 else 'run'}"
    if todos:
        summary += "; it will not load until each TODO in it is done"
    else:
        new_runs += added
    details = warnings + [f"  TODO {todo}" for todo in todos]
    return [summary, *dict.fromkeys(details)]


def _read_case_data(path: Path) -> dict[str, Any]:
    """Return a case file as plain data, or raise UsageError if runs cannot be added to it.

    The usual loader would not do, since it refuses a case that has a TODO in it.
    """
    match [to_data(document.root) for document in read_documents(path)]:
        case [dict() as case] if _can_take_runs(case):
            return case
    raise UsageError(
        f"{path} is no longer a case with a list of runs, as it was when it was captured. To take "
        "new runs, it must be one YAML document in which `runs` is a list of mappings, and any "
        "`plugins` and `model` are mappings"
    )


def _can_take_runs(case: dict[str, Any]) -> bool:
    """Check whether `runs` is a list of mappings, and any `plugins` and `model` are mappings."""
    runs = case.get("runs")
    tables = [case.get("plugins") or {}, case.get("model") or {}]
    return isinstance(runs, list) and all(isinstance(item, dict) for item in runs + tables)


def _record_run(
    captured: CapturedCase, case: dict[str, Any], settled_plugins: set[str], recording: Recording
) -> dict[str, Any]:
    """Add the capture's replies, draws and HTTP exchanges to `recording`, and return its run.

    The run gets whatever it needs that `case` does not give it: plugins, `network` and `model`.
    `settled_plugins` are those that the case already has, or has TODOs for. The TODOs of any other
    plugin are added to the capture's `run_todos`.
    """
    run = dict(captured.run)
    # Only the plugins that a function's body calls can be missing. The plan's own plugins were
    # settled when the case was written.
    missing = [name for name in captured.indirect_plugins if name not in settled_plugins]
    captured.run_todos += _plugin_todos(captured, missing)
    captured_plugins = captured.case.get("plugins", {})
    if plugins := {name: entry for name, entry in captured_plugins.items() if name in missing}:
        run["plugins"] = (case.get("plugins") or {}) | plugins
    inherited_model = case.get("model") or {}
    model = inherited_model | captured.case.get("model", {})
    replies.record_answers(captured.answers, recording, run["name"])
    if captured.draws:
        recording.add_draws(run["name"], captured.draws)
    for contact in captured.contacts:
        recording.add_contact(contact.model_copy(update={"run": run["name"]}), Redactor())
    if "stubs" in run:
        run["stubs"] = (case.get("stubs") or {}) | run["stubs"]
    if captured.contacts and case.get("network") != "replay":
        run["network"] = "replay"
    if model != inherited_model:
        run["model"] = model
    return run | _todo_keys(captured.run_todos)


def _plugin_todos(captured: CapturedCase, plugins: Iterable[str]) -> Iterator[str]:
    """Return an iterator over the capture's TODOs for the named plugins."""
    return (todo for name in plugins for todo in captured.plugin_todos[name])


def _todo_keys(todos: Iterable[str]) -> dict[str, str]:
    """Return the TODOs as keys for a case file.

    The loader refuses such a key and quotes it to the user, whereas it would pass over a comment.
    """
    return {f"TODO {todo}": "then delete this entry" for todo in todos}
