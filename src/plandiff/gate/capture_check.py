"""This module replays newly captured runs on the old side, and warns of those that will not pass.

Each warning names the likely reasons: an error, a refused connection, a variable that became a
placeholder, or a file that the capture wrote.
"""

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
from plandiff.cases.paths import display_path
from plandiff.compare.verdict import old_side_problems, unexpected_error
from plandiff.errors import PlandiffError
from plandiff.gate.main import Gate
from plandiff.gate.options import Options, core_count
from plandiff.redaction import marks
from plandiff.replay.recordings import Recording
from plandiff.report.wording import make_visible, shorten
from plandiff.runtime.copies import project_root_of
from plandiff.runtime.pool import EnvironmentOptions, Pool
from plandiff.runtime.snapshots import is_copied
from plandiff.trace import Trace
from plandiff.worker.placeholders import MODEL_PREFIXES

_MOST_NAMES = 5
_LONGEST_LINE = 400
# These fields of a step hold a secret whether or not it is at fault, so they prove nothing.
_FIELDS_WITHOUT_EVIDENCE: Any = {"steps": {"__all__": {"requests", "http", "received", "calls"}}}


def check(
    new_runs: Sequence[NewRun],
    started: datetime,
    choices: EnvironmentOptions,
    say: Callable[[str], None],
) -> None:
    """Replay each new run on the old side, and print a warning if it differs from the capture.

    `started` is the time at which the capture began. A PlandiffError is printed as a warning too.
    """
    try:
        cases = {path: load_case(path) for path in {new.case for new in new_runs}}
        runs = {(path, run.name): run for path, case in cases.items() for run in case.runs}
        found = [new for new in new_runs if (new.case, new.name) in runs]
        selection = [(cases[new.case], runs[new.case, new.name]) for new in found]
        with Pool(choices, say) as pool, closing(Gate(pool, Options(jobs=core_count()))) as gate:
            replays = gate.run_old_side(selection)
            for new, (case, loaded_run), (run, trace) in zip(
                found, selection, replays, strict=True
            ):
                recording = gate.sides.recordings[case.path]
                problems = old_side_problems(run, trace) or [
                    *_unsent_requests(run, trace, recording)
                ]
                if problems:
                    causes = [*_error_lines(run, trace), *_socket_lines(trace)]
                    if not any(_socket_lines(trace)):
                        causes += _suspect_lines(case, loaded_run, trace, new.withheld, started)
                    _warn(new, problems, causes, say)
    except PlandiffError as error:
        say(f"warning: the new runs could not be replayed: {error}")


def _warn(new: NewRun, problems: list[str], causes: list[str], say: Callable[[str], None]) -> None:
    """Print the warning for one run, with the likely causes ahead of the problems."""
    say(f"warning: {new.case} > {new.name} will not pass, since its replay differs")
    # A cause says more than all the problems that follow from it, so one problem is enough.
    texts = [*causes, problems[0]] if causes else problems
    for text in texts:
        for line in text.splitlines():
            say(f"  {shorten(make_visible(line), _LONGEST_LINE)}")


def _unsent_requests(run: Run, trace: Trace, recording: Recording) -> Iterator[str]:
    """Yield a problem if the replay sent fewer HTTP requests than the capture recorded."""
    recorded = [contact.request for contact in recording.contacts if contact.run == run.name]
    if (missing := len(recorded) - len(trace.all_http())) > 0:
        sent = Counter(f"{s.request['method']} {s.request['url']}" for s in trace.all_http())
        unsent = Counter(line.partition("?")[0] for line in recorded) - sent
        yield f"it left out {missing} of the captured requests, such as {next(iter(unsent))}"


def _error_lines(run: Run, trace: Trace) -> Iterator[str]:
    """Yield a sentence on the replay's first unexpected error, with the line that raised it."""
    if surprise := unexpected_error(run, trace):
        culprit, error = surprise
        frames = [
            line.strip() for line in error.traceback.splitlines() if line.startswith("  File")
        ]
        place = f"\nat {frames[-1].removeprefix('File ')}" if frames else ""
        yield f"{culprit} ended with {error}{place}"


def _socket_lines(trace: Trace) -> Iterator[str]:
    """Yield a sentence for each untraced connection that the replay made or was refused."""
    for spot in trace.blind_spots:
        if spot.kind == "socket":
            yield f"it {spot.detail.partition(';')[0]}"


def _suspect_lines(
    case: Case, run: Run, trace: Trace, withheld: Sequence[str], started: datetime
) -> list[str]:
    """Return advice on the variables and files that differ between the capture and the replay.

    These are the variables that became placeholders, and the files that the capture wrote.
    `withheld` names the variables that got a made-up value though they are not known secrets.
    """
    entries = [*run.env.items(), *(entry for file in run.dotenv.values() for entry in file.items())]
    made_up = {
        name: value
        for name, value in entries
        if value and (name in withheld or marks.START in value)
    }
    evidence = trace.model_dump_json(
        include={"error", "result", "steps"}, exclude=_FIELDS_WITHOUT_EVIDENCE
    )
    files = _files_written_since(case, run, started) if run.kind.runs_in_a_copy else []
    # If the error or the output names some of the suspects, the others are left out.
    named = [name for name, value in made_up.items() if name in evidence or value in evidence]
    named_files = [file for file in files if file.name in evidence]
    if not (named or named_files):
        named = [name for name in made_up if not name.startswith(MODEL_PREFIXES)]
        named_files = files
    lines = [_placeholder_advice(name, made_up[name]) for name in named[:_MOST_NAMES]]
    for file in named_files[:_MOST_NAMES]:
        lines.append(
            f"the capture wrote {display_path(file)}, and a run starts with that; put it back"
        )
    return lines


def _placeholder_advice(variable: str, value: str) -> str:
    """Return a sentence on how to give a variable that became a placeholder its real value."""
    if found := marks.MARK.search(value):
        remedy = f"set {marks.variable_for(found[0])}"
    else:
        remedy = "write it in the case"
    return f"{variable} became a placeholder; if the program needs its value, {remedy}"


def _files_written_since(case: Case, run: Run, started: datetime) -> list[Path]:
    """Return the project's files that were modified since `started`, other than plandiff's own."""
    plandiff_files = {
        case.path,
        case.project.file,
        *(stored.path_beside(case.path, k) for k in stored.KINDS),
    }
    excluded = {path.resolve() for path in plandiff_files if path}
    written = []
    for folder, subfolders, names in os.walk(project_root_of(case, run)):
        subfolders[:] = [name for name in subfolders if is_copied(Path(folder, name))]
        for file in (Path(folder, name) for name in sorted(names)):
            if file not in excluded and file.lstat().st_mtime >= started.timestamp():
                written.append(file)
    return written
