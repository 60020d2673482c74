"""Adding captures to a folder of cases. What is there already stays as it is."""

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
from plandiff.authoring.capture.plan_case import CaseMaker, steps_of
from plandiff.authoring.capture.program_case import ProgramCaseMaker, Use, has_called
from plandiff.cases.document import read_documents
from plandiff.cases.layers import read_settings
from plandiff.cases.nodes import to_data
from plandiff.cases.project import Project
from plandiff.cases.runs import named_arguments
from plandiff.cases.settings import find_settings
from plandiff.cases.writing import add_runs, dump_case
from plandiff.errors import MistakesError, UsageError, other_release
from plandiff.files import write_atomically
from plandiff.redaction import marks
from plandiff.redaction.redactor import Redactor
from plandiff.replay import http
from plandiff.replay.recordings import Recording
from plandiff.worker.tracing.values import Encoding

_HEADER = "Captured {} {}. Keep this line, and `plandiff capture` adds new runs here."
_IDENTITY = re.compile(rb"# Captured (?:plan|program) (\w+)\.")
_REQUIREMENTS = "add its package to `requirements` under [old] in plandiff.toml"


class NewRun(NamedTuple):
    """A run that has just been written, and that has no TODO."""

    case: Path
    name: str
    # The variables that got a made-up value, though they were not found to be secrets.
    withheld: list[str]


class Saved(NamedTuple):
    # They say what was and was not captured.
    lines: list[str]
    has_case: bool
    new_runs: list[NewRun]


def project_of(folder: Path) -> Project:
    """The settings that the cases will have. A bad folder is refused before the program runs."""
    nearest = next(p for p in (folder, *folder.absolute().parents) if os.path.lexists(p))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise UsageError(f"cannot write cases into {folder}: {nearest} is no writable folder")
    if (place := find_settings(nearest.resolve())) is None:
        return Project()
    project, _ = read_settings(place)
    if place.mistakes:
        raise MistakesError(place.mistakes)
    return project


def save(
    seen: Observations,
    folder: Path,
    project: Project,
    patterns: Sequence[re.Pattern[str]],
    *,
    failed: bool = False,
    use: Use | None = None,
) -> Saved:
    """Write the case of this `use` of a whole program, or else those of the plans."""
    redactor = _redactor_for(seen, patterns, use)
    made = [*map(CaseMaker(folder, project, redactor).case_for, seen.invocations)]
    if use and has_called(seen):
        made.append(ProgramCaseMaker(use, folder, project, redactor).case_for(seen))
    known, by_case = _captured_before(folder), defaultdict(list)
    for captured in made:
        former = captured.former_identity
        by_case[former if former in known else captured.identity].append(captured)
    lines = [f"warning: {redactor.redact(note)}" for note in dict.fromkeys(seen.notes)]
    warnings = (warning for captured in made for warning in captured.warnings)
    lines += [f"warning: {warning}" for warning in dict.fromkeys(warnings)]
    new_runs: list[NewRun] = []
    for identity, captures in by_case.items():
        # The program has run for real, so its runs get a new case if their own is broken.
        for path in filter(None, [known.get(identity), _new_path(folder, captures[0])]):
            try:
                lines += [*_add(path, [*map(copy, captures)], new_runs), *_replacements(captures)]
                break
            except UsageError as error:
                lines.append(f"warning: nothing was added to {path}: {error}")
    if any(captured.replaced for captured in made):
        lines.append("a mark is a made-up value; set its variable if a run needs the real one")
    lines += map(redactor.redact, _stub_advice(seen.sockets) if made else ())
    for module in seen.missing_modules:
        lines.append(f"the old environment has no module {module}; {_REQUIREMENTS}")
    for wanted, release in seen.unfit_uses:
        lines.append(f"`{wanted}` does not work as the program has it. {other_release(release)}")
    if not (made or seen.missing_modules or seen.unfit_uses):
        hint = f". If it lacks a module, {_REQUIREMENTS}" if failed else ""
        what = "no call was seen, so no case" if use else "no plan"
        lines.append(f"{what} was captured from the program{hint}")
    return Saved(lines, bool(made), new_runs)


def _redactor_for(
    seen: Observations, patterns: Sequence[re.Pattern[str]], use: Use | None
) -> Redactor:
    """One that knows every secret before the first is replaced. A mark takes the first name."""
    redactor = Redactor(patterns).learn_environment()
    for variables in seen.variables:
        redactor.learn_variables(variables)
    for invocation in seen.invocations:
        redactor.learn(invocation.arguments, steps_of(invocation.plan), invocation.plugins)
    redactor.learn(seen.values, use and named_arguments(use.args))
    redactor.learn(seen.stubbed, [invocation.stubbed for invocation in seen.invocations])
    contacts = seen.contacts
    for invocation in seen.invocations:
        redactor.learn(invocation.plan, invocation.outcome)
        contacts += invocation.contacts
    redactor.learn([http.compared(contact.request, Encoding({})) for contact in contacts])
    traffic = replies.traffic_of(contacts)
    redactor.learn(
        [answer.content for answer in traffic.answers if answer.request.kind != "embeddings"]
    )
    redactor.learn(traffic.contacts, [http.text_of(contact.answer) for contact in traffic.contacts])
    if use:
        redactor.learn(use.visits.entries, use.visits.text, use.printed.decode(errors="replace"))
    return redactor


def _stub_advice(sockets: Sequence[tuple[str, str]]) -> Iterator[str]:
    for function, place in dict(sockets).items():
        if function:
            yield (
                f"warning: {function} connected to {place}, which a run will refuse. "
                f"Capture again with `--stub {function}`, and runs get its results instead"
            )
        else:
            yield (
                f"warning: the program connected to {place} outside any function, which a run will "
                "refuse. Connect inside a function and `--stub` that, or say `network: live`"
            )


def _replacements(captures: Sequence[CapturedCase]) -> Iterator[str]:
    places = defaultdict(list)
    for mark, place in dict.fromkeys(pair for captured in captures for pair in captured.replaced):
        places[mark].append(place)
    for mark, where in places.items():
        yield f"  put {mark} in {', '.join(where)}; its variable is {marks.variable_for(mark)}"


def _captured_before(folder: Path) -> dict[str, Path]:
    files = sorted(p for p in folder.rglob("*.y*ml") if p.is_file() and os.access(p, os.R_OK))
    return {found[1].decode(): p for p in files if (found := _IDENTITY.search(p.read_bytes()))}


def _new_path(folder: Path, captured: CapturedCase) -> Path:
    path, number = folder / f"{captured.stem}.yaml", 1
    while os.path.lexists(path) or os.path.lexists(path.with_suffix(".replies.json")):
        number += 1
        path = folder / f"{captured.stem}-{number}.yaml"
    return path


def _add(path: Path, captures: Sequence[CapturedCase], new_runs: list[NewRun]) -> list[str]:
    """Write the captures into one case, add to `new_runs`, and return what to tell the user."""
    first, is_new = captures[0], not path.exists()
    case = first.case if is_new else _read(path)
    case_todos = [*first.case_todos, *_todos_of(first, first.plugin_todos)] if is_new else []
    settled = {*(case.get("plugins") or ()), *(first.plugin_todos if is_new else ())}
    expected = {run.get("name"): run.get("expect") for run in case.get("runs", ())}
    recording = Recording(path)
    runs, added, warnings, todos = [], [], [], list(case_todos)
    for captured in captures:
        captured.join(case)
        name = captured.run["name"]
        if name not in expected:
            expected[name] = captured.run.get("expect")
            runs.append(_run(captured, case, settled, recording))
            added.append(NewRun(path, name, captured.withheld))
            todos += captured.run_todos
        elif expected[name] != captured.run.get("expect"):
            warnings.append(f"  {name} ended differently this time; the case keeps what it had")
    if is_new:
        text = dump_case(
            _as_keys(case_todos) | case | {"runs": runs}, _HEADER.format(first.kind, first.identity)
        )
    elif runs:
        text = add_runs(path.read_bytes().decode(), runs)
    else:
        return [f"{path}: no new run", *dict.fromkeys(warnings)]
    recording.save()
    write_atomically(path, text)
    if not todos:
        new_runs += added
    count = f"{len(runs)} new run{'s' * (len(runs) > 1)}"
    state = "; it will not load until each TODO in it is done" if todos else ""
    return [f"{path}: {count}{state}", *dict.fromkeys(warnings + [f"  TODO {g}" for g in todos])]


def _read(path: Path) -> dict[str, Any]:
    """As plain data, since a case with a TODO in it does not load."""
    match [to_data(document.root) for document in read_documents(path)]:
        case [dict() as case] if _is_addable(case):
            return case
    raise UsageError(f"{path} is no longer a case with a list of runs")


def _is_addable(case: dict[str, Any]) -> bool:
    runs = case.get("runs")
    tables = [case.get("plugins") or {}, case.get("model") or {}]
    return isinstance(runs, list) and all(isinstance(item, dict) for item in runs + tables)


def _run(
    captured: CapturedCase, case: dict[str, Any], settled: set[str], recording: Recording
) -> dict[str, Any]:
    """The captured run, with whatever it needs that the case does not give it."""
    run = dict(captured.run)
    # Those that only a body calls. The plan's own were settled when the case was written.
    further = [name for name in captured.further_plugins if name not in settled]
    captured.run_todos += _todos_of(captured, further)
    if plugins := {k: v for k, v in captured.case.get("plugins", {}).items() if k in further}:
        run["plugins"] = (case.get("plugins") or {}) | plugins
    inherited = case.get("model") or {}
    model = inherited | captured.case.get("model", {})
    replies.record(captured.answers, recording, run["name"])
    if captured.draws:
        recording.add_draws(run["name"], captured.draws)
    for contact in captured.contacts:
        recording.add_contact(contact.model_copy(update={"run": run["name"]}), Redactor())
    if "stubs" in run:
        run["stubs"] = (case.get("stubs") or {}) | run["stubs"]
    if captured.contacts and case.get("network") != "replay":
        run["network"] = "replay"
    if model != inherited:
        run["model"] = model
    return run | _as_keys(captured.run_todos)


def _todos_of(captured: CapturedCase, plugins: Iterable[str]) -> Iterator[str]:
    return (todo for name in plugins for todo in captured.plugin_todos[name])


def _as_keys(todos: Iterable[str]) -> dict[str, str]:
    """As keys, which the loader refuses and quotes, where it would pass over a comment."""
    return {f"TODO {todo}": "then delete this entry" for todo in todos}
