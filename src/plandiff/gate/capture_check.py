"""Replaying a new capture on the old side at once, and saying why it differs if it does."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

from plandiff.authoring.capture.folder import NewRun
from plandiff.cases import stored
from plandiff.cases.case import Case, Run
from plandiff.cases.loading import load_case
from plandiff.cases.paths import shown
from plandiff.compare.verdict import failed_steps, why_unlike_its_case
from plandiff.errors import PlandiffError
from plandiff.gate.main import Gate
from plandiff.gate.options import Options, cores
from plandiff.redaction import marks
from plandiff.replay.recordings import Recording
from plandiff.report.wording import shorten, visible
from plandiff.runtime.copies import root_of
from plandiff.runtime.pool import Choices, Pool
from plandiff.runtime.snapshots import is_copied
from plandiff.trace import Trace
from plandiff.worker.placeholders import MODEL_PREFIXES
from plandiff.worker.wire import Failure

_MOST_NAMES = 5
_LONGEST_LINE = 400
# A secret is in these whether or not it is what went wrong.
_SENT_ANYWAY: Any = {"steps": {"__all__": {"requests", "http", "received", "calls"}}}


def check(
    new_runs: Sequence[NewRun], started: datetime, choices: Choices, say: Callable[[str], None]
) -> None:
    """Warn of each run that its own old side does not repeat. `started` is the capture's start."""
    try:
        cases = {path: load_case(path) for path in {new.case for new in new_runs}}
        runs = {(path, run.name): run for path, case in cases.items() for run in case.runs}
        found = [new for new in new_runs if (new.case, new.name) in runs]
        selection = [(cases[new.case], runs[new.case, new.name]) for new in found]
        with Pool(choices, say) as pool, closing(Gate(pool, Options(jobs=cores()))) as gate:
            replays = gate.run_old_side(selection)
            for new, (case, written), (run, trace) in zip(found, selection, replays, strict=True):
                recording = gate.sides.recordings[case.path]
                if problems := why_unlike_its_case(run, trace) or [*_unsent(run, trace, recording)]:
                    causes = [*_errors(run, trace), *_refusals(trace)]
                    if not any(_refusals(trace)):
                        causes += _suspects(case, written, trace, new.withheld, started)
                    _warn(new, problems, causes, say)
    except PlandiffError as error:
        say(f"warning: the new runs could not be replayed: {error}")


def _warn(new: NewRun, problems: list[str], causes: list[str], say: Callable[[str], None]) -> None:
    say(f"warning: {new.case} > {new.name} will not pass, since its replay differs")
    # An error says more than all that it has kept from happening.
    for text in [*causes, problems[0]] if causes else problems:
        for line in text.splitlines():
            say(f"  {shorten(visible(line), _LONGEST_LINE)}")


def _unsent(run: Run, trace: Trace, recording: Recording) -> Iterator[str]:
    recorded = [contact.request for contact in recording.contacts if contact.run == run.name]
    if (missing := len(recorded) - len(trace.all_http())) > 0:
        sent = Counter(f"{s.request['method']} {s.request['url']}" for s in trace.all_http())
        unsent = Counter(line.partition("?")[0] for line in recorded) - sent
        yield f"it left out {missing} of the captured requests, such as {next(iter(unsent))}"


def _unexpected_errors(run: Run, trace: Trace) -> Iterator[tuple[str, Failure]]:
    """Yield the first step that failed in the replay alone, or else the program if it did."""
    for number in failed_steps(trace):
        if number not in (run.expect.failed_steps or ()):
            call = [call for call in trace.steps[number - 1].walk() if call.error][-1]
            assert call.error is not None
            yield call.function, call.error
            return
    if trace.error and trace.status != run.expect.status:
        yield "the program", trace.error


def _errors(run: Run, trace: Trace) -> Iterator[str]:
    for culprit, error in _unexpected_errors(run, trace):
        frames = [
            line.strip() for line in error.traceback.splitlines() if line.startswith("  File")
        ]
        place = f"\nat {frames[-1].removeprefix('File ')}" if frames else ""
        yield f"{culprit} ended with {error}{place}"


def _refusals(trace: Trace) -> Iterator[str]:
    for spot in trace.blind_spots:
        if spot.kind == "socket":
            yield f"it {spot.detail.partition(';')[0]}"


def _suspects(
    case: Case, run: Run, trace: Trace, withheld: Sequence[str], started: datetime
) -> list[str]:
    """Name the variables and the files that the replay had otherwise than the capture."""
    entries = [*run.env.items(), *(entry for file in run.dotenv.values() for entry in file.items())]
    made_up = {n: v for n, v in entries if v and (n in withheld or marks.START in v)}
    evidence = trace.model_dump_json(include={"error", "result", "steps"}, exclude=_SENT_ANYWAY)
    files = _written_since(case, run, started) if run.kind.runs_in_a_copy else []
    # Where the error or the output names some of them, the others are not worth a word.
    named = [name for name, value in made_up.items() if name in evidence or value in evidence]
    named_files = [file for file in files if file.name in evidence]
    if not (named or named_files):
        named = [name for name in made_up if not name.startswith(MODEL_PREFIXES)]
        named_files = files
    lines = [_advice_for(name, made_up[name]) for name in named[:_MOST_NAMES]]
    for file in named_files[:_MOST_NAMES]:
        lines.append(f"the capture wrote {shown(file)}, and a run starts with that; put it back")
    return lines


def _advice_for(variable: str, value: str) -> str:
    if found := marks.MARK.search(value):
        remedy = f"set {marks.variable_for(found[0])}"
    else:
        remedy = "write it in the case"
    return f"{variable} became a placeholder; if the program needs its value, {remedy}"


def _written_since(case: Case, run: Run, started: datetime) -> list[Path]:
    ours = {case.path, case.project.file, *(stored.beside(case.path, k) for k in stored.KINDS)}
    own_files = {path.resolve() for path in ours if path}
    written = []
    for folder, subfolders, names in os.walk(root_of(case, run)):
        subfolders[:] = [name for name in subfolders if is_copied(Path(folder, name))]
        for file in (Path(folder, name) for name in sorted(names)):
            if file not in own_files and file.lstat().st_mtime >= started.timestamp():
                written.append(file)
    return written
