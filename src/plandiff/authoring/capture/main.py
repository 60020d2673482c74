"""A capture from start to end: settings, the old environment, the program, and its cases."""

import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from plandiff.authoring.capture import first_settings, folder
from plandiff.authoring.capture.observations import read_log
from plandiff.authoring.capture.program_case import Use
from plandiff.authoring.capture.visits import capture_visits
from plandiff.environments.installed import release_of
from plandiff.environments.interpreters import prepare, recipe_for
from plandiff.errors import PlandiffError, UsageError
from plandiff.runtime.observing import check_command, check_interpreter, run_observed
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


def capture(wanted: Wanted, say: Callable[[str], None]) -> int:
    """The program's return code."""
    check_command(wanted.command)
    project = folder.project_of(wanted.output)
    if is_new := wanted.is_whole and project.file is None:
        if not wanted.output.resolve().is_relative_to(Path.cwd()):
            raise UsageError(f"a program's cases belong in its project, and {wanted.output} is not")
        project, source = first_settings.infer(Path(wanted.command[0]), wanted.sdk)
        say(source)
    if project.old_ref:
        say(f"note: this runs the working tree, and a run's old side the commit {project.old_ref}")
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
    started = datetime.now(UTC).replace(microsecond=0)
    seed = secrets.randbelow(_SEEDS) + 1
    options = CaptureOptions(
        address="", is_whole=wanted.is_whole, started=started.timestamp(), seed=seed, stubs=[]
    )
    ending = run_observed(python, wanted.command, project.pythonpath, say, options, Path.cwd())
    relay = ending.relay
    visits = capture_visits(relay.visits(), has_several_ports=len(relay.ports) > 1)
    use = Use(wanted.command, started, seed, ending.code, bytes(ending.printed), visits)
    seen = read_log(ending.log)
    seen.notes += [*relay.warnings, *visits.warnings]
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
    return ending.code
