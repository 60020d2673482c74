"""This module runs a capture: it prepares the old environment, runs the program and saves cases."""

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
from plandiff.authoring.capture.program_case import ProgramRun
from plandiff.authoring.capture.visits import capture_visits
from plandiff.cases import call_sites
from plandiff.cases.call_sites import CallSite
from plandiff.cases.project import Project
from plandiff.environments.installed import release_of
from plandiff.environments.interpreters import prepare, recipe_for
from plandiff.errors import PlandiffError, UsageError
from plandiff.runtime.commits import check_out
from plandiff.runtime.observing import (
    ProgramOutcome,
    check_command,
    check_interpreter,
    run_observed,
)
from plandiff.worker.wire import CaptureOptions

_LARGEST_SEED = 10**12


@dataclass(frozen=True)
class CaptureRequest:
    """A CaptureRequest holds what the user asked for on the command line of `plandiff capture`."""

    # This is the program and its arguments, as they would follow `python`.
    command: Sequence[str]
    # This is the folder that the cases are added to.
    output: Path
    # This is true for a case of the whole program, and false for a case of each of its plans.
    is_whole_program: bool
    redact_patterns: Sequence[re.Pattern[str]]
    python: str | None
    old_sdk: str | None
    # These are the functions whose results are to be recorded, each as "Plugin-function".
    stubs: Sequence[str] = ()


@dataclass(frozen=True)
class CaptureResult:
    """A CaptureResult holds how the captured program ended, and the runs that were written."""

    # This is the program's exit code, which is negative if a signal ended the program.
    exit_code: int
    started: datetime
    new_runs: list[NewRun]


def capture(request: CaptureRequest, progress: Callable[[str], None]) -> CaptureResult:
    """Run the program for real on the old SDK, write what it did as cases, and return the result.

    The old environment is built if need be. When a whole program is captured in a project that has
    no plandiff.toml, that file is written too. Raise UsageError if the request cannot be met.
    """
    for name in request.stubs:
        if not re.fullmatch(r"\w+-\w+", name):
            raise UsageError(
                f"--stub takes a function as Plugin-function, and {name!r} is not of that form"
            )
    project = folder.load_project_for(request.output)
    # If the old side's code comes from a commit, the command is checked after the checkout.
    if not project.old_ref:
        check_command(request.command)
    sdk = request.old_sdk
    needs_settings = request.is_whole_program and project.file is None
    if needs_settings:
        if not request.output.resolve().is_relative_to(Path.cwd()):
            raise UsageError(
                f"a program's cases belong in its project, and {request.output} is not inside "
                "the current folder; give --output a folder that is"
            )
        program = Path(request.command[0])
        sdk = first_settings.find_release(program, sdk, progress)
        project = first_settings.infer(program, sdk)
    recipe = recipe_for(project, "old", python=request.python, sdk=sdk)
    try:
        (python,) = prepare([recipe], progress)
    except PlandiffError as error:
        # The user mends a failed build by editing the settings, so the settings must exist.
        if needs_settings and not isinstance(error, UsageError):
            progress(first_settings.write(project, project.old.sdk))
        raise
    if recipe.settings.interpreter:
        check_interpreter(python)

    started = datetime.now(UTC)
    clock = started.replace(microsecond=0)
    seed = secrets.randbelow(_LARGEST_SEED) + 1
    options = CaptureOptions(
        address="",
        is_whole=request.is_whole_program,
        started=clock.timestamp(),
        seed=seed,
        stubs=list(request.stubs),
    )
    command = request.command
    if project.old_ref:
        ending = _run_from_commit(python, command, project, progress, options)
    else:
        ending = run_observed(python, command, project.pythonpath, progress, options, Path.cwd())

    relay = ending.relay
    visits = capture_visits(relay.visits(), has_several_ports=len(relay.ports) > 1)
    program_run = ProgramRun(command, clock, seed, ending.code, bytes(ending.printed), visits)
    observations = read_log(ending.log)
    observations.notes += [
        *relay.warnings,
        *visits.warnings,
        *_unused_stub_warnings(request.stubs, observations),
        *(f"{failure}, and the case will expect that" for failure in visits.failures),
    ]
    saved = folder.save(
        observations,
        request.output,
        project,
        request.redact_patterns,
        failed=ending.code != 0,
        program_run=program_run if request.is_whole_program else None,
    )
    # After a port, the lines that ran were the commit's, and not those of today's files.
    if not project.old_ref:
        _save_call_sites(observations, saved.new_runs)
    # If nothing was captured, the release may be the wrong one, so it is not kept. But a
    # missing module is mended in the settings, which must then exist.
    if needs_settings and (saved.has_case or observations.missing_modules):
        progress(first_settings.write(project, str(release_of(recipe, progress))))
    for line in saved.lines:
        progress(line)
    return CaptureResult(ending.code, started, saved.new_runs)


def _save_call_sites(observations: Observations, new_runs: Sequence[NewRun]) -> None:
    """Write the program's calls into the SDK beside the case that has got its run."""
    sites = [
        (
            Path(file).resolve(),
            CallSite(cell=cell, line=line, method=method, classes=tuple(classes)),
        )
        for file, cell, line, method, classes in observations.call_sites
        if os.path.isfile(file)
    ]
    for case in {new.case for new in new_runs}:
        call_sites.add(case, sites)


def _run_from_commit(
    python: Path,
    command: Sequence[str],
    project: Project,
    progress: Callable[[str], None],
    options: CaptureOptions,
) -> ProgramOutcome:
    """Run the program in a temporary checkout of the old side's commit, and return how it ended.

    In the log and the output, the checkout's path is replaced by the repository's, as if the
    program had run in place.
    """
    assert project.file is not None and project.old_ref is not None
    repository = git.repository_root(project.file.parent)
    with temporary.folder() as scratch:
        checkout = check_out(repository, project.old_ref, scratch / "app")
        working_folder = checkout.checkout_path(Path.cwd())
        working_folder.mkdir(parents=True, exist_ok=True)
        if not command[0].startswith("-"):
            file = checkout.checkout_path(Path(command[0]).resolve())
            if not file.exists():
                raise UsageError(f"there is no file {command[0]} in the commit {project.old_ref}")
            command = [os.path.relpath(file, working_folder), *command[1:]]
        check_command(command, working_folder)
        progress(f"running a copy of the commit {checkout.commit[:7]}, as `ref` under [old] says")
        pythonpath = [checkout.checkout_path(path) for path in project.pythonpath]
        ending = run_observed(python, command, pythonpath, progress, options, working_folder)
    checkout_path, repository_path = os.fsencode(checkout.folder), os.fsencode(repository)
    ending.log = [line.replace(checkout_path, repository_path) for line in ending.log]
    ending.printed = ending.printed.replace(checkout_path, repository_path)
    return ending


def _unused_stub_warnings(names: Sequence[str], observations: Observations) -> list[str]:
    """Return a warning for each function that --stub names and that the program never called."""
    calls_in_plans = [call for plan in observations.invocations for call in plan.stubbed]
    called = {call.function for call in [*observations.stub_calls, *calls_in_plans]}
    unused = set(names) - called
    return [f"no call of {name} was seen, so it has no stub" for name in sorted(unused)]
