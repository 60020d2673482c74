"""Adding drafts to a folder of cases. What is there already stays as it is."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from plandiff.capture import replies
from plandiff.capture.drafts import Draft, Drafter
from plandiff.capture.observations import Observations
from plandiff.cases.document import read_documents
from plandiff.cases.model import Project
from plandiff.cases.nodes import to_data
from plandiff.cases.project import read_settings
from plandiff.cases.settings import find_settings
from plandiff.cases.writing import add_runs, dump_case
from plandiff.errors import MistakesError, UsageError
from plandiff.files import write_atomically
from plandiff.model.recordings import Recording
from plandiff.redaction import marks
from plandiff.redaction.redactor import Redactor

_HEADER = "Captured plan {}. Keep this line, and `plandiff capture` adds new runs here."
_IDENTITY = re.compile(rb"# Captured plan (\w+)\.")
_REQUIREMENTS = "add its package to `requirements` under [old] in plandiff.toml"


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
) -> list[str]:
    """Write the cases, and return the lines that say what was and was not captured."""
    redactor = _redactor_for(seen, patterns)
    by_case = defaultdict(list)
    for draft in map(Drafter(folder, project, redactor).draft, seen.invocations):
        by_case[draft.identity].append(draft)
    known = _captured_before(folder)
    lines = [f"warning: {redactor.redact(note)}" for note in dict.fromkeys(seen.notes)]
    for identity, drafts in by_case.items():
        # The program has run for real, so its runs get a new case if their own is broken.
        for path in filter(None, [known.get(identity), _new_path(folder, drafts[0])]):
            try:
                lines += [*_add(path, drafts), *_replacements(drafts)]
                break
            except UsageError as error:
                lines.append(f"warning: nothing was added to {path}: {error}")
    if any(draft.replaced for drafts in by_case.values() for draft in drafts):
        lines.append("a mark is a made-up value; set its variable if a run needs the real one")
    for module in seen.missing_modules:
        lines.append(f"the old environment has no module {module}; {_REQUIREMENTS}")
    if not by_case and not seen.missing_modules:
        hint = f". If it lacks a module, {_REQUIREMENTS}" if failed else ""
        lines.append(f"no plan was captured from the program{hint}")
    return lines


def _redactor_for(seen: Observations, patterns: Sequence[re.Pattern[str]]) -> Redactor:
    """One that knows every secret before the first is replaced. A mark takes the first name."""
    redactor = Redactor(patterns).learn_environment()
    for variables in seen.variables:
        redactor.learn_variables(variables)
    for invocation in seen.invocations:
        redactor.learn(invocation.arguments, invocation.plan.steps, invocation.plugins)
    redactor.learn(seen.values)
    for invocation in seen.invocations:
        answers = replies.answers_of(invocation.exchanges, [])
        redactor.learn(invocation.plan, invocation.outcome, answers)
    return redactor


def _replacements(drafts: Sequence[Draft]) -> Iterator[str]:
    places = defaultdict(list)
    for mark, place in dict.fromkeys(pair for draft in drafts for pair in draft.replaced):
        places[mark].append(place)
    for mark, where in places.items():
        yield f"  put {mark} in {', '.join(where)}; its variable is {marks.variable_for(mark)}"


def _captured_before(folder: Path) -> dict[str, Path]:
    files = sorted(p for p in folder.rglob("*.y*ml") if p.is_file() and os.access(p, os.R_OK))
    return {found[1].decode(): p for p in files if (found := _IDENTITY.search(p.read_bytes()))}


def _new_path(folder: Path, draft: Draft) -> Path:
    path, number = folder / f"{draft.stem}.yaml", 1
    while os.path.lexists(path) or os.path.lexists(path.with_suffix(".replies.json")):
        number += 1
        path = folder / f"{draft.stem}-{number}.yaml"
    return path


def _add(path: Path, drafts: Sequence[Draft]) -> list[str]:
    first, is_new = drafts[0], not path.exists()
    case = first.case if is_new else _read(path)
    case_gaps = [*first.case_gaps, *_gaps_of(first, first.plugin_gaps)] if is_new else []
    settled = {*(case.get("plugins") or ()), *(first.plugin_gaps if is_new else ())}
    expected = {run.get("name"): run.get("expect") for run in case.get("runs", ())}
    recording = Recording(path)
    runs, warnings, gaps = [], [], list(case_gaps)
    for draft in drafts:
        name = draft.run["name"]
        if name not in expected:
            expected[name] = draft.run.get("expect")
            runs.append(_run(draft, case, settled, recording))
            gaps += draft.run_gaps
        elif expected[name] != draft.run.get("expect"):
            warnings.append(f"  {name} ended differently this time; the case keeps what it had")
    if is_new:
        text = dump_case(_todo(case_gaps) | case | {"runs": runs}, _HEADER.format(first.identity))
    elif runs:
        text = add_runs(path.read_bytes().decode(), runs)
    else:
        return [f"{path}: no new run", *dict.fromkeys(warnings)]
    recording.save()
    write_atomically(path, text)
    count = f"{len(runs)} new run{'s' * (len(runs) > 1)}"
    state = "; it will not load until each TODO in it is done" if gaps else ""
    return [f"{path}: {count}{state}", *dict.fromkeys(warnings + [f"  TODO {g}" for g in gaps])]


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
    draft: Draft, case: dict[str, Any], settled: set[str], recording: Recording
) -> dict[str, Any]:
    """The draft's run, with whatever it needs that the case does not give it."""
    run = dict(draft.run)
    # Those that only a body calls. The plan's own were settled when the case was written.
    further = [name for name in draft.further_plugins if name not in settled]
    draft.run_gaps += _gaps_of(draft, further)
    if plugins := {k: v for k, v in draft.case["plugins"].items() if k in further}:
        run["plugins"] = (case.get("plugins") or {}) | plugins
    inherited = case.get("model") or {}
    model = inherited | draft.case.get("model", {})
    if script := replies.record(draft.answers, recording, draft.run_gaps):
        model["replies"] = script
    if model != inherited:
        run["model"] = model
    return run | _todo(draft.run_gaps)


def _gaps_of(draft: Draft, plugins: Iterable[str]) -> Iterator[str]:
    return (gap for name in plugins for gap in draft.plugin_gaps[name])


def _todo(gaps: Iterable[str]) -> dict[str, str]:
    """As keys, which the loader refuses and quotes, where it would pass over a comment."""
    return {f"TODO {gap}": "then delete this entry" for gap in gaps}
