"""This module turns one captured execution of a whole program into a case with one run."""

import base64
import os
import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from plandiff.authoring.capture import replies
from plandiff.authoring.capture.captured_case import (
    CapturedCase,
    digest,
    make_file_stem,
    make_run_name,
)
from plandiff.authoring.capture.observations import Observations
from plandiff.authoring.capture.plan_case import text_of_steps
from plandiff.authoring.capture.variables import Variables, placeholders_for
from plandiff.authoring.capture.visits import CapturedVisits
from plandiff.cases.case import Reference
from plandiff.cases.project import Project
from plandiff.cases.scalars import FORMAT
from plandiff.environments.history import ReleaseBehavior
from plandiff.redaction.redactor import Redactor
from plandiff.redaction.walking import rewrite
from plandiff.replay import protocol, verbatim
from plandiff.worker import wire
from plandiff.worker.tracing.values import Encoding, stabilise_text
from plandiff.worker.wire import Draws

# A server that was stopped from outside ends cleanly, by the signal, or with the shell's code for
# the signal.
_STOPPED_EXIT_CODES = {
    0,
    -signal.SIGINT,
    -signal.SIGTERM,
    128 + signal.SIGINT,
    128 + signal.SIGTERM,
}


@dataclass(frozen=True)
class ProgramRun:
    """A ProgramRun holds how a captured program was started, and how it ended."""

    # This is the program and its arguments, as they would follow `python`.
    command: Sequence[str]
    started: datetime
    seed: int
    # The exit code is negative if a signal ended the program.
    exit_code: int
    printed: bytes
    visits: CapturedVisits

    @property
    def module(self) -> str:
        """Return the module in `-m module` or `-mmodule`, or "" if the program is a file."""
        first = self.command[0]
        if first == "-m":
            return self.command[1]
        return first.removeprefix("-m") if first.startswith("-m") else ""

    @property
    def args(self) -> list[str]:
        """Return the arguments that follow the program's file or module."""
        start = 2 if self.command[0] == "-m" else 1
        return list(self.command[start:])


def called_model_or_function(observations: Observations) -> bool:
    """Check whether the program sent a request through a model's client, or ran a step."""
    asked_a_model = any(contact.request.is_from_model_client for contact in observations.contacts)
    # Only the event of a step has `has_failed` set.
    ran_a_step = any(event.has_failed is not None for event in observations.happened)
    return asked_a_model or ran_a_step


class ProgramCaseMaker:
    """A ProgramCaseMaker makes a case, to be written into `folder`, from a program's execution."""

    def __init__(
        self, program_run: ProgramRun, folder: Path, project: Project, redactor: Redactor
    ) -> None:
        assert project.file is not None
        self._program_run = program_run
        self._folder = folder.resolve()
        self._redactor = redactor
        self._file = None if program_run.module else Path(program_run.command[0]).resolve()
        is_notebook = self._file is not None and Reference("file", str(self._file)).is_notebook
        self._cwd = self._file.parent if self._file and is_notebook else Path.cwd()
        folders = [project.file.parent, self._cwd]
        if self._file:
            folders.append(self._file.parent)
        self._root = Path(os.path.commonpath(folders))
        # This is where a run starts if its case has no `cwd` key.
        self._default_cwd = self._cwd if is_notebook else self._root
        # A run has a copy of the project in its scratch folder, so paths are rewritten to match.
        self._encoding = Encoding({str(self._root): wire.SCRATCH})

    def case_for(self, observations: Observations) -> CapturedCase:
        """Return a redacted case, with this execution as its one run. Nothing is written."""
        captured = CapturedCase(self._redactor, "program")
        self._add_case_keys(captured)
        # The planners' requests are left out of the recording, since their plans go into the run.
        contacts = [c for c in observations.contacts if not _is_request_for_plan(c)]
        traffic = replies.split_traffic(contacts, self._encoding.aliases)
        for answer in traffic.answers:
            answer.request.messages = rewrite(answer.request.messages, self._stabilize)
        # An early SDK sends a prompt as it is. The modern SDK trims the prompt's ends, and no port
        # can prevent that, so the case is told to trim the prompts of both sides.
        needs_trimming = bool(traffic.answers) and any(
            ReleaseBehavior(release).has_context for release in observations.release
        )
        if needs_trimming:
            for answer in traffic.answers:
                protocol.trim(answer.request)

        self._add_run_keys(captured, observations, traffic)
        captured.warn_of_unsearched(self._program_run.visits.unsearched)
        captured.add_traffic(traffic)
        if needs_trimming:
            captured.case["model"] = captured.case.get("model", {}) | {"trim": True}
        return captured

    def _add_run_keys(
        self, captured: CapturedCase, observations: Observations, traffic: replies.Traffic
    ) -> None:
        """Add the run's name, inputs, plans, variables, clock, seed and `expect`, all redacted.

        Also set the captured case's `withheld` variables and the `draws` that are to be recorded.
        """
        inputs = self._input_keys(captured, observations)
        captured_plans = list(self._captured_plans(observations, captured.run_todos))
        plans = _plans_key(captured.redact(captured_plans, "a plan"))
        expect = captured.redact(self._expect_key(observations), "expect")

        # Whatever the case and its recording show anyway is safe to write in other places too.
        answers = traffic.answers
        replied = [verbatim.redact_reply(a.request.kind, a.reply, self._redactor) for a in answers]
        exchanged = self._redactor.redact([[a.request.messages for a in answers], traffic.contacts])
        case_text = repr([inputs, plans, expect, exchanged, replied])
        variables = Variables(observations, captured, self._root, case_text)
        environment = variables.run_keys()
        captured.withheld = variables.withheld
        captured.draws = _draws_to_keep(observations, case_text)

        words = captured.redact(self._words_for_name(inputs), "its name")
        captured.run["name"] = make_run_name(words, inputs, plans, environment, expect)
        placeholders = placeholders_for([inputs, environment], self._redactor.secrets_by_mark())
        other_keys = {
            "plans": plans,
            **environment,
            "placeholders": placeholders,
            "clock": self._program_run.started.isoformat() if observations.zone else None,
            "seed": self._program_run.seed,
            "expect": expect,
        }
        captured.run |= inputs | {key: value for key, value in other_keys.items() if value}

    def _words_for_name(self, inputs: dict[str, Any]) -> str:
        """Return the words to name a run by: its first visit's target, or else its inputs."""
        if visits := self._program_run.visits.entries:
            # An entry's first key is the HTTP method, and its value is the target.
            return str(next(iter(visits[0].values())))
        return " ".join([*inputs.get("args", ()), inputs.get("stdin", "")]) or "run"

    def _add_case_keys(self, captured: CapturedCase) -> None:
        """Add the case's `format`, `program`, `cwd` and `network` keys.

        Also set the stem of the case's file, and its identity, which covers `program` and `cwd`.
        """
        case, module = captured.case, self._program_run.module
        case["program"] = self._relative_path(self._file) if self._file else f"-m {module}"
        if self._cwd != self._default_cwd:
            case["cwd"] = self._relative_path(self._cwd)
        captured.identity = digest(case)
        captured.file_stem = make_file_stem(self._file.stem if self._file else module) or "program"
        case["network"] = "replay"
        captured.case = {"format": FORMAT} | case

    def _input_keys(self, captured: CapturedCase, observations: Observations) -> dict[str, Any]:
        """Return the run's `args`, `stdin`, `visits` and `stubs`, redacted, without empty keys.

        Add a TODO to the run if the standard input was not UTF-8.
        """
        stdin_bytes = bytes.fromhex("".join(observations.typed))
        stdin = stdin_bytes.decode(errors="replace")
        if stdin.encode() != stdin_bytes:
            captured.run_todos.append(
                "the standard input was not UTF-8 text; have the program read a file"
            )
        unredacted = {
            "args": [self._encoding.text(argument) for argument in self._program_run.args],
            "stdin": stdin,
            "visits": self._program_run.visits.entries,
        }
        inputs = {key: captured.redact(value, key) for key, value in unredacted.items() if value}
        if stubs := captured.stubs_for(observations.stub_calls):
            inputs["stubs"] = rewrite(stubs, self._stabilize)
        return inputs

    def _captured_plans(
        self, observations: Observations, todos: list[str]
    ) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield the goal and the `plans` entry of each plan that the program got or built.

        If a plan's steps cannot be written as text, its entry is still yielded, with an empty plan,
        and a TODO is added to `todos`.
        """
        for event in observations.happened:
            if event.contact and _is_request_for_plan(event.contact):
                goal = self._encoding.text(event.contact.goal or "")
                for answer in replies.split_traffic([event.contact]).answers:
                    # A failed request has no plan: it was sent again, or it ended the program.
                    if answer.content is not None:
                        yield goal, {"plan": replies.reply_text(answer.content)}
            elif plan := event.plan:
                entry = {"plan": plan.text or text_of_steps(plan.steps, todos)}
                if event.answer is not None:
                    entry["answer"] = event.answer
                yield plan.goal, entry

    def _expect_key(self, observations: Observations) -> dict[str, Any]:
        """Return the run's `expect`: its status, its result, its number of steps and which failed.

        The result is a server's responses, or what any other program printed but for the SDK's log.
        A test suite prints its timings, so it has each test's outcome in place of a result.
        """
        visits, exit_code = self._program_run.visits, self._program_run.exit_code
        if visits.entries:
            has_failed = bool(visits.failures) or exit_code not in _STOPPED_EXIT_CODES
            text = visits.text
        else:
            has_failed = exit_code != 0
            text = self._program_run.printed.decode(errors="surrogateescape")
            for line in observations.sdk_logs:
                text = text.replace(line, "", 1)
        expect: dict[str, Any] = {"status": "failed" if has_failed else "completed"}
        # A replay would not repeat a server's debugging page, or output that a signal cut short.
        was_interrupted = has_failed and exit_code < 0
        if observations.tests:
            outcomes = {self._encoding.text(name): outcome for name, outcome in observations.tests}
            expect["tests"] = dict(sorted(outcomes.items()))
        elif not (visits.failures or was_interrupted):
            expect["result"] = self._encoding.text(text)
        steps = [event for event in observations.happened if event.has_failed is not None]
        expect["steps"] = len(steps)
        if failed_steps := [number for number, step in enumerate(steps, 1) if step.has_failed]:
            expect["failed_steps"] = failed_steps
        return expect

    def _stabilize(self, item: Any, _: str) -> Any:
        """Return a string without the project's path and memory addresses, which vary by run.

        Any other item is returned as it is.
        """
        return stabilise_text(item, self._encoding.aliases) if isinstance(item, str) else item

    def _relative_path(self, path: Path) -> str:
        """Return the path from the cases' folder, with forward slashes."""
        return Path(os.path.relpath(path, self._folder)).as_posix()


def _is_request_for_plan(contact: wire.SeenExchange) -> bool:
    """Check whether this request is a planner's prompt, which asks the model for a plan."""
    is_a_prompt = replies.is_for_the_model(contact) and "/embeddings" not in contact.request.url
    return is_a_prompt and contact.goal is not None


def _plans_key(plans: list[tuple[str, dict[str, str]]]) -> list[dict[str, Any]]:
    """Return a run's `plans` key for these (goal, entry) pairs, each entry matching its goal.

    If there are several, each is used once and in turn. One goal may be part of another, or may
    get another plan when it comes again.
    """
    once = {"times": 1} if len(plans) > 1 else {}
    return [{"match": _literal_pattern(goal), **entry, **once} for goal, entry in plans]


def _literal_pattern(text: str) -> str:
    """Return a regular expression that matches the text, without any space at its ends."""
    # `re.escape` would put a backslash before each space. A chat trims the text's ends.
    return re.sub(r"[\\.^$*+?{}()|[\]]", r"\\\g<0>", text.strip())


_UUID_BYTES = 16
# An id is often cut down to this many of a UUID's digits.
_SHORT_ID_DIGITS = 6


def _draws_to_keep(observations: Observations, case_text: str) -> Draws | None:
    """Return the clock's readings and the random bytes to record, or None if there are none.

    Only bytes that already appear in `case_text` are kept. Other bytes may have become a key or a
    password, so a run draws its own in their place.
    """
    # A draw that is not kept stays as "", so that later draws at the same site keep their turn.
    random = [
        (site, data if _appears_in(data, case_text) else "") for site, data in observations.random
    ]
    useful_sites = {site for site, data in random if data}
    random = [(site, data) for site, data in random if site in useful_sites]
    if not (observations.clock or random):
        return None
    zone = observations.zone[0] if observations.zone else ""
    return {"zone": zone, "clock": observations.clock, "random": random}


def _appears_in(hexadecimal: str, case_text: str) -> bool:
    """Check whether the text has these bytes as hex, a number, base64 or the start of a UUID."""
    data = bytes.fromhex(hexadecimal)
    # One or two bytes are too common to look for, and may be one digit of a secret.
    if len(data) < 3:
        return False
    spellings = [hexadecimal, hexadecimal.upper(), str(int(hexadecimal, 16))]
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        spellings.append(encode(data).decode().rstrip("="))
    if len(data) == _UUID_BYTES and hexadecimal[12] == "4":
        spellings += [hexadecimal[:_SHORT_ID_DIGITS], hexadecimal[:_SHORT_ID_DIGITS].upper()]
    return any(spelling in case_text for spelling in spellings)
