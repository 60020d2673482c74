"""One use of a whole program as a case."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from plandiff.authoring.capture import replies
from plandiff.authoring.capture.captured_case import CapturedCase, digest, run_name, stem_of
from plandiff.authoring.capture.observations import Observations
from plandiff.authoring.capture.plan_case import text_of_steps
from plandiff.cases.case import Project, Reference
from plandiff.cases.schema import METHODS
from plandiff.environments.history import Api
from plandiff.redaction.redactor import Redactor
from plandiff.redaction.walking import rewrite
from plandiff.replay import protocol
from plandiff.worker import wire
from plandiff.worker.secrets import MODEL_PLACEHOLDERS, is_secret
from plandiff.worker.tracing.values import Encoding, steady

# The test client sets these itself, and keeps the app's cookies.
_THE_CLIENTS = re.compile(
    r"host|user-agent|accept-encoding|connection|content-length|transfer-encoding|cookie|expect"
    r"|origin|referer|sec-.*|upgrade-insecure-requests|cache-control|pragma|priority|dnt|if-.*"
)
# A run has its own of these.
_THE_RUNS = re.compile(r"PATH|PWD|HOME|TMPDIR|PYTHON.*|PLANDIFF_.*|WERKZEUG_.*|OPENAI_BASE_URL")


@dataclass(frozen=True)
class Use:
    """How the program was started, and how it ended."""

    command: Sequence[str]
    started: datetime
    code: int
    printed: bytes

    @property
    def module(self) -> str:
        first, *rest = self.command
        return first.removeprefix("-m") or rest[0] if first.startswith("-m") else ""

    @property
    def args(self) -> list[str]:
        return list(self.command[2 if self.command[0] == "-m" else 1 :])


def has_called(seen: Observations) -> bool:
    return any(event.exchange or event.has_failed is not None for event in seen.happened)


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
        visits = [event.visit for event in seen.happened if event.visit and event.visit.status]
        self._add_entry(captured, seen, is_web=bool(visits))
        exchanges = [e.exchange for e in seen.happened if e.exchange and not _is_a_plan(e.exchange)]
        answers = replies.answers_of(exchanges, todos)
        for answer in answers:
            answer.request.messages = rewrite(answer.request.messages, self._steady)
        # No port can keep the modern SDK from trimming what this one sent as it was.
        is_trimmed = any(Api(release).has_context for release in seen.release if answers)
        for answer in answers if is_trimmed else ():
            protocol.trim(answer.request)
        sent = [event.contact for event in seen.happened if event.contact]
        contacts = replies.contacts_of(sent, todos, self._values.aliases)

        given: dict[str, Any]
        given = {"visits": [*_visits(visits, todos)]} if visits else self._inputs(seen, todos)
        given = {key: captured.clean(value, key) for key, value in given.items() if value}
        plans = _by_goal(captured.clean([*self._plans(seen, todos)], "a plan"))
        expect = captured.clean(self._expect(seen, visits), "expect")
        env = self._variables(seen, repr([given, plans, expect, answers, contacts]), captured)
        words = " ".join([*given.get("args", ()), given.get("stdin", "")]) or "run"
        words = visits[0].request.path if visits else words
        run["name"] = run_name(captured.clean(words, "its name"), given, plans, env, expect)
        rest = {
            "plans": plans,
            "env": env,
            "clock": self._use.started.isoformat(),
            "expect": expect,
        }
        run |= given | {key: value for key, value in rest.items() if value}
        captured.add_traffic(answers, contacts)
        if is_trimmed:
            captured.case["model"] = captured.case.get("model", {}) | {"trim": True}
        return captured

    def _add_entry(self, captured: CapturedCase, seen: Observations, *, is_web: bool) -> None:
        case, module = captured.case, self._use.module
        if not is_web:
            case["program"] = self._relative(self._file) if self._file else f"-m {module}"
        elif seen.apps:
            file, name = seen.apps[0]
            case["web"] = f"{self._relative(Path(file).resolve())}:{name}"
        else:
            captured.case_todos.append("the app has no name on import; give `web: file.py:factory`")
        if self._cwd != self._usual_cwd:
            case["cwd"] = self._relative(self._cwd)
        captured.identity = digest(case)
        named = Path(seen.apps[0][0]) if is_web and seen.apps else self._file
        captured.stem = stem_of(named.stem if named else module) or "program"
        case["network"] = "replay"

    def _inputs(self, seen: Observations, todos: list[str]) -> dict[str, Any]:
        typed = bytes.fromhex("".join(seen.typed))
        stdin = typed.decode(errors="replace")
        if stdin.encode() != typed:
            todos.append("the standard input was not UTF-8 text; have the program read a file")
        return {"args": self._use.args, "stdin": stdin}

    def _plans(self, seen: Observations, todos: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
        for event in seen.happened:
            if event.exchange and _is_a_plan(event.exchange):
                # One that failed was asked again, or ended the program.
                for answer in replies.answers_of([event.exchange], []):
                    goal = self._values.text(event.exchange.goal or "")
                    yield goal, {"plan": replies.text_of(answer.reply)}
            elif plan := event.plan:
                entry = {"plan": plan.text or text_of_steps(plan.steps, todos)}
                yield plan.goal, entry | ({} if event.answer is None else {"answer": event.answer})

    def _expect(self, seen: Observations, visits: list[wire.SeenVisit]) -> dict[str, Any]:
        steps = [event.has_failed for event in seen.happened if event.has_failed is not None]
        has_failed = any((v.status or 0) >= 500 for v in visits) if visits else self._use.code != 0
        expect: dict[str, Any] = {"status": "failed" if has_failed else "completed"}
        printed = self._use.printed.decode(errors="surrogateescape")
        # A debugger's page and an interrupted output do not come again.
        if not (has_failed and (visits or self._use.code < 0)):
            text = "".join(visit.text for visit in visits) if visits else printed
            expect["result"] = self._values.text(text)
        failed = [number for number, has_failed in enumerate(steps, 1) if has_failed]
        return expect | {"steps": len(steps)} | ({"failed_steps": failed} if failed else {})

    def _variables(self, seen: Observations, shown: str, captured: CapturedCase) -> dict[str, Any]:
        """A value is written only where the case shows it anyway."""
        variables: dict[str, str | None] = {}
        for name, value in reversed(seen.read):
            if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not _THE_RUNS.fullmatch(name):
                is_shown = value in shown and str(self._root) not in value
                # A run makes up the model's own key.
                is_marked = self._redactor.redact({name: value})[name] != value
                is_needed = is_shown or (is_marked and name not in MODEL_PLACEHOLDERS)
                is_safe = is_marked or not is_secret(name, value)
                cleaned = captured.clean({name: value}, "env") if is_needed and is_safe else {}
                variables[name] = cleaned.get(name)
        return dict(sorted(variables.items()))

    def _steady(self, item: Any, _: str) -> Any:
        return steady(item, self._values.aliases) if isinstance(item, str) else item

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._folder)).as_posix()


def _is_a_plan(exchange: wire.SeenExchange) -> bool:
    return exchange.goal is not None and not exchange.path.endswith("embeddings")


def _by_goal(plans: list[tuple[str, dict[str, str]]]) -> list[dict[str, Any]]:
    """In turn, since one goal may be part of another, or get another plan when it comes again."""
    once = {"times": 1} if plans[1:] else {}
    return [{"match": _literal(goal), **entry, **once} for goal, entry in plans]


def _literal(text: str) -> str:
    # `re.escape` would put a backslash before each space. A chat trims the text's ends.
    return re.sub(r"[\\.^$*+?{}()|[\]]", r"\\\g<0>", text.strip())


def _visits(visits: list[wire.SeenVisit], todos: list[str]) -> Iterator[dict[str, Any]]:
    for request in (visit.request for visit in visits):
        if (method := request.method.lower()) not in METHODS:
            todos.append(f"a case cannot make a {request.method} request; mend `expect`")
            continue
        headers = {
            name: value
            for name, value in request.headers.items()
            if value not in ("", "*/*") and not _THE_CLIENTS.fullmatch(name)
        }
        body = _body(request.body, headers.get("content-type", ""))
        if "body" not in body:
            headers.pop("content-type", None)
        yield {method: request.path, **body, **({"headers": headers} if headers else {})}


def _body(text: str, kind: str) -> dict[str, Any]:
    with suppress(ValueError):
        if kind.startswith("application/json"):
            return {"json": json.loads(text, parse_constant=int)}
        if kind.startswith("application/x-www-form-urlencoded"):
            fields = parse_qs(text, keep_blank_values=True, strict_parsing=True, errors="strict")
            return {"form": {k: each if each[1:] else each[0] for k, each in fields.items()}}
    return {"body": text} if text else {}
