"""A capture from start to end: settings, the old environment, the program, and its cases."""

import os
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from plandiff import git, temporary
from plandiff.authoring.capture import first_settings, folder
from plandiff.authoring.capture.folder import NewRun
from plandiff.authoring.capture.observations import Observations, read_log
from plandiff.authoring.capture.program_case import Use
from plandiff.authoring.capture.visits import capture_visits
from plandiff.cases.project import Project
from plandiff.environments.installed import release_of
from plandiff.environments.interpreters import prepare, recipe_for
from plandiff.errors import PlandiffError, UsageError
from plandiff.runtime.commits import check_out
from plandiff.runtime.observing import Ending, check_command, check_interpreter, run_observed
from plandiff.worker.wire import CaptureOptions

_SEEDS = 10**12


@dataclass(frozen=True)
class Wanted:
    command: Sequence[str]
    output: Path
    is_whole: bool
    patterns: Sequence[re.Pattern[str]]
    python: str | None
    sdk: str | None
    stubs: Sequence[str] = ()


@dataclass(frozen=True)
class Capture:
    # The program's return code.
    code: int
    started: datetime
    new_runs: list[NewRun]


def capture(wanted: Wanted, say: Callable[[str], None]) -> Capture:
    for name in wanted.stubs:
        if not re.fullmatch(r"\w+-\w+", name):
            raise UsageError(f"--stub takes a function as Plugin-function, and {name!r} is none")
    project = folder.project_of(wanted.output)
    # A commit's files are checked once they are there.
    if not project.old_ref:
        check_command(wanted.command)
    if is_new := wanted.is_whole and project.file is None:
        if not wanted.output.resolve().is_relative_to(Path.cwd()):
            raise UsageError(f"a program's cases belong in its project, and {wanted.output} is not")
        project, source = first_settings.infer(Path(wanted.command[0]), wanted.sdk)
        say(source)
    recipe = recipe_for(project, "old", python=wanted.python, sdk=wanted.sdk)
    try:
        (python,) = prepare([recipe], say)
    except PlandiffError as error:
        # The remedy is an edit to them.
        if is_new and not isinstance(error, UsageError):
            say(first_settings.write(project, project.old.sdk))
        raise
    if recipe.settings.interpreter:
        check_interpreter(python)
    started, seed = datetime.now(UTC), secrets.randbelow(_SEEDS) + 1
    clock = started.replace(microsecond=0)
    options = CaptureOptions(
        address="",
        is_whole=wanted.is_whole,
        started=clock.timestamp(),
        seed=seed,
        stubs=list(wanted.stubs),
    )
    if project.old_ref:
        ending = _run_from_commit(python, wanted.command, project, say, options)
    else:
        ending = run_observed(python, wanted.command, project.pythonpath, say, options, Path.cwd())
    relay = ending.relay
    visits = capture_visits(relay.visits(), has_several_ports=len(relay.ports) > 1)
    use = Use(wanted.command, clock, seed, ending.code, bytes(ending.printed), visits)
    seen = read_log(ending.log)
    seen.notes += [*relay.warnings, *visits.warnings, *_idle_stubs(wanted.stubs, seen)]
    seen.notes += [f"{failure}, and the case will expect that" for failure in visits.failures]
    saved = folder.save(
        seen,
        wanted.output,
        project,
        wanted.patterns,
        failed=ending.code != 0,
        use=use if wanted.is_whole else None,
    )
    # Not otherwise, lest a wrong guess at the release be kept.
    if is_new and (saved.has_case or seen.missing_modules):
        say(first_settings.write(project, str(release_of(recipe, say))))
    for line in saved.lines:
        say(line)
    return Capture(ending.code, started, saved.new_runs)


def _run_from_commit(
    python: Path,
    command: Sequence[str],
    project: Project,
    say: Callable[[str], None],
    options: CaptureOptions,
) -> Ending:
    """Run the app as it was before the port, and tell of it as if it had run in place."""
    assert project.file is not None and project.old_ref is not None
    top = git.top_of(project.file.parent)
    with temporary.folder() as scratch:
        checkout = check_out(top, project.old_ref, scratch / "app")
        working = checkout.place_of(Path.cwd())
        working.mkdir(parents=True, exist_ok=True)
        if not command[0].startswith("-"):
            file = checkout.place_of(Path(command[0]).resolve())
            if not file.exists():
                raise UsageError(f"there is no file {command[0]} in the commit {project.old_ref}")
            command = [os.path.relpath(file, working), *command[1:]]
        check_command(command, working)
        say(f"running a copy of the commit {checkout.commit[:7]}, as `ref` under [old] says")
        pythonpath = [checkout.place_of(path) for path in project.pythonpath]
        ending = run_observed(python, command, pythonpath, say, options, working)
    places = os.fsencode(checkout.folder), os.fsencode(top)
    ending.log = [line.replace(*places) for line in ending.log]
    ending.printed = ending.printed.replace(*places)
    return ending


def _idle_stubs(names: Sequence[str], seen: Observations) -> list[str]:
    calls = [*seen.stub_calls, *(call for plan in seen.invocations for call in plan.stubbed)]
    idle = set(names) - {call.function for call in calls}
    return [f"no call of {name} was seen, so it has no stub" for name in sorted(idle)]
