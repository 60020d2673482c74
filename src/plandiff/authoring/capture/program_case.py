"""One use of a whole program as a case."""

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
from plandiff.authoring.capture.captured_case import CapturedCase, digest, run_name, stem_of
from plandiff.authoring.capture.observations import Observations
from plandiff.authoring.capture.plan_case import text_of_steps
from plandiff.authoring.capture.variables import Variables, placeholders_for
from plandiff.authoring.capture.visits import CapturedVisits
from plandiff.cases.case import Reference
from plandiff.cases.project import Project
from plandiff.cases.scalars import FORMAT
from plandiff.environments.history import Api
from plandiff.redaction.redactor import Redactor
from plandiff.redaction.walking import rewrite
from plandiff.replay import protocol, verbatim
from plandiff.worker import wire
from plandiff.worker.tracing.values import Encoding, steady
from plandiff.worker.wire import Draws

# How a server ends that was stopped from outside: by the signal, or by the shell's code for it.
_STOPPED = {0, *(code for s in (signal.SIGINT, signal.SIGTERM) for code in (-s, 128 + s))}


@dataclass(frozen=True)
class Use:
    """How the program was started, and how it ended."""

    command: Sequence[str]
    started: datetime
    seed: int
    code: int
    printed: bytes
    visits: CapturedVisits

    @property
    def module(self) -> str:
        first, *rest = self.command
        return first.removeprefix("-m") or rest[0] if first.startswith("-m") else ""

    @property
    def args(self) -> list[str]:
        return list(self.command[2 if self.command[0] == "-m" else 1 :])


def has_called(seen: Observations) -> bool:
    asks_a_model = any(contact.request.is_from_model_client for contact in seen.contacts)
    return asks_a_model or any(event.has_failed is not None for event in seen.happened)


class ProgramCaseMaker:
    def __init__(self, use: Use, folder: Path, project: Project, redactor: Redactor) -> None:
        assert project.file is not None
        self._use, self._folder, self._redactor = use, folder.resolve(), redactor
        self._file = None if use.module else Path(use.command[0]).resolve()
        is_notebook = self._file and Reference("file", str(self._file)).is_notebook
        self._cwd = self._file.parent if self._file and is_notebook else Path.cwd()
        folders = [project.file.parent, self._cwd, *([self._file.parent] if self._file else [])]
        self._root = Path(os.path.commonpath(folders))
        self._usual_cwd = self._cwd if is_notebook else self._root
        # A run has the project in its scratch folder.
        self._values = Encoding({str(self._root): wire.SCRATCH})

    def case_for(self, seen: Observations) -> CapturedCase:
        captured = CapturedCase(self._redactor, "program")
        run, todos = captured.run, captured.run_todos
        self._add_entry(captured)
        sent = [contact for contact in seen.contacts if not _is_a_plan(contact)]
        traffic = replies.traffic_of(sent, self._values.aliases)
        answers, contacts = traffic.answers, traffic.contacts
        for answer in answers:
            answer.request.messages = rewrite(answer.request.messages, self._steady)
        # No port can keep the modern SDK from trimming what this one sent as it was.
        is_trimmed = any(Api(release).has_context for release in seen.release if answers)
        for answer in answers if is_trimmed else ():
            protocol.trim(answer.request)

        visits = self._use.visits.entries
        given: dict[str, Any] = self._inputs(seen, todos) | {"visits": visits}
        given = {key: captured.clean(value, key) for key, value in given.items() if value}
        if stubs := captured.stubs_for(seen.stub_calls):
            given["stubs"] = rewrite(stubs, self._steady)
        plans = _by_goal(captured.clean([*self._plans(seen, todos)], "a plan"))
        expect = captured.clean(self._expect(seen), "expect")
        replied = [verbatim.redacted(a.request.kind, a.reply, self._redactor) for a in answers]
        exchanged = self._redactor.redact([[a.request.messages for a in answers], contacts])
        shown = repr([given, plans, expect, exchanged, replied])
        variables = Variables(seen, captured, self._root, shown)
        environment = variables.keys()
        captured.withheld, captured.draws = variables.withheld, draws_to_keep(seen, shown)
        words = " ".join([*given.get("args", ()), given.get("stdin", "")]) or "run"
        words = next(iter(visits[0].values())) if visits else words
        run["name"] = run_name(captured.clean(words, "its name"), given, plans, environment, expect)
        rest = {
            "plans": plans,
            **environment,
            "placeholders": placeholders_for(
                [given, environment], self._redactor.secrets_by_mark()
            ),
            "clock": self._use.started.isoformat() if seen.zone else None,
            "seed": self._use.seed,
            "expect": expect,
        }
        run |= given | {key: value for key, value in rest.items() if value}
        captured.warn_of_unsearched(self._use.visits.unsearched)
        captured.add_traffic(traffic)
        if is_trimmed:
            captured.case["model"] = captured.case.get("model", {}) | {"trim": True}
        return captured

    def _add_entry(self, captured: CapturedCase) -> None:
        case, module = captured.case, self._use.module
        case["program"] = self._relative(self._file) if self._file else f"-m {module}"
        if self._cwd != self._usual_cwd:
            case["cwd"] = self._relative(self._cwd)
        captured.identity = digest(case)
        captured.stem = stem_of(self._file.stem if self._file else module) or "program"
        case["network"] = "replay"
        captured.case = {"format": FORMAT} | case

    def _inputs(self, seen: Observations, todos: list[str]) -> dict[str, Any]:
        typed = bytes.fromhex("".join(seen.typed))
        stdin = typed.decode(errors="replace")
        if stdin.encode() != typed:
            todos.append("the standard input was not UTF-8 text; have the program read a file")
        return {"args": [*map(self._values.text, self._use.args)], "stdin": stdin}

    def _plans(self, seen: Observations, todos: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
        for event in seen.happened:
            if event.contact and _is_a_plan(event.contact):
                goal = self._values.text(event.contact.goal or "")
                for answer in replies.traffic_of([event.contact]).answers:
                    # One that failed was asked again, or ended the program.
                    if answer.content is not None:
                        yield goal, {"plan": replies.text_of(answer.content)}
            elif plan := event.plan:
                entry = {"plan": plan.text or text_of_steps(plan.steps, todos)}
                yield plan.goal, entry | ({} if event.answer is None else {"answer": event.answer})

    def _expect(self, seen: Observations) -> dict[str, Any]:
        steps = [event.has_failed for event in seen.happened if event.has_failed is not None]
        visits, code = self._use.visits, self._use.code
        if visits.entries:
            has_failed, text = bool(visits.failures) or code not in _STOPPED, visits.text
        else:
            has_failed, text = code != 0, self._use.printed.decode(errors="surrogateescape")
            for line in seen.sdk_logs:
                text = text.replace(line, "", 1)
        expect: dict[str, Any] = {"status": "failed" if has_failed else "completed"}
        # A debugger's page and an interrupted output do not come again.
        if not (visits.failures or (has_failed and code < 0)):
            expect["result"] = self._values.text(text)
        failed = [number for number, has_failed in enumerate(steps, 1) if has_failed]
        return expect | {"steps": len(steps)} | ({"failed_steps": failed} if failed else {})

    def _steady(self, item: Any, _: str) -> Any:
        return steady(item, self._values.aliases) if isinstance(item, str) else item

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._folder)).as_posix()


def _is_a_plan(contact: wire.SeenContact) -> bool:
    is_a_prompt = replies.is_for_the_model(contact) and "/embeddings" not in contact.request.url
    return is_a_prompt and contact.goal is not None


def _by_goal(plans: list[tuple[str, dict[str, str]]]) -> list[dict[str, Any]]:
    """In turn, since one goal may be part of another, or get another plan when it comes again."""
    once = {"times": 1} if plans[1:] else {}
    return [{"match": _literal(goal), **entry, **once} for goal, entry in plans]


def _literal(text: str) -> str:
    # `re.escape` would put a backslash before each space. A chat trims the text's ends.
    return re.sub(r"[\\.^$*+?{}()|[\]]", r"\\\g<0>", text.strip())


_UUID_BYTES = 16
# An id is often cut down to this many of a UUID's digits.
_SHORT_ID = 6


def draws_to_keep(seen: Observations, shown: str) -> Draws | None:
    """Return the clock's readings, and the random bytes that the case shows in any case.

    Other bytes may have become a key or a password, so a run draws its own in their place.
    """
    random = [(site, data if _is_shown(data, shown) else "") for site, data in seen.random]
    useful_sites = {site for site, data in random if data}
    random = [(site, data) for site, data in random if site in useful_sites]
    if not (seen.clock or random):
        return None
    return {"zone": "".join(seen.zone[:1]), "clock": seen.clock, "random": random}


def _is_shown(hexadecimal: str, shown: str) -> bool:
    data = bytes.fromhex(hexadecimal)
    # One or two bytes are too common to look for, and may be one digit of a secret.
    if len(data) < 3:
        return False
    spellings = [hexadecimal, hexadecimal.upper(), str(int(hexadecimal, 16))]
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        spellings.append(encode(data).decode().rstrip("="))
    if len(data) == _UUID_BYTES and hexadecimal[12] == "4":
        spellings += [hexadecimal[:_SHORT_ID], hexadecimal[:_SHORT_ID].upper()]
    return any(spelling in shown for spelling in spellings)
