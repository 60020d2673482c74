"""The model's part in a program that plans: a plan for each goal, as a text or as tool calls."""

import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from plandiff.cases.case import Run
from plandiff.cases.model_settings import tools_of
from plandiff.replay import protocol
from plandiff.replay.tool_loop import ToolLoop
from plandiff.trace import BlindSpot, Request, Trace
from plandiff.worker import wire

if TYPE_CHECKING:
    from plandiff.replay.upstream import Upstream

_INSTRUCTING = ("system", "developer")


class Goals:
    def __init__(
        self, run: Run, upstream: "Upstream | None", old: Callable[[], Sequence[wire.Event]]
    ) -> None:
        """`old` waits for the old side, which alone knows what each plan was invoked with."""
        self.upstream = upstream
        self._run = run
        self._old = old
        self._uses: Counter[int] = Counter()
        self._loops: list[ToolLoop] = []
        self._unplanned: list[str] = []
        self._untold: list[str] = []
        self._lock = threading.Lock()

    def choose(self, goal: str) -> int | None:
        """The number of the plan that a planner gets for this goal."""
        entry = self._take(goal, lambda _: True)
        self._unplanned += [goal] * (entry is None)
        return entry

    def text_of(self, call: str) -> str | None:
        entry = call.removeprefix(wire.PLAN_CALL)
        return self._run.plans[int(entry)].plan.text if entry.isdigit() else None

    def loop_under_way(self, request: Request) -> ToolLoop | None:
        last = (_chat(request) or [{}])[-1].get("tool_call_id")
        return next((loop for loop in self._loops if last in loop.call_ids), None)

    def begin_loop(self, request: Request) -> ToolLoop | None:
        """If the request offers tools for a goal that has a plan."""
        tools, chat = tools_of(request.settings), _chat(request)
        if not (tools and chat) or chat[-1].get("role") == "tool":
            return None
        said = list(zip(chat, protocol.texts_of(request), strict=True))
        newest = [text for message, text in said if message.get("role") == "user"][-1:]
        instructions = [text for message, text in said if message.get("role") in _INSTRUCTING]

        def is_on_offer(entry: int) -> bool:
            steps = self._run.plans[entry].plan.steps
            return not steps or any(step.names(tool) for step in steps for tool in tools)

        entry = self._take("\n".join(instructions + newest), is_on_offer)
        return None if entry is None else self._loop_for(entry, [text for _, text in said])

    def add_to(self, trace: Trace) -> None:
        trace.events += [summary for loop in self._loops for summary in loop.rounds]
        trace.unplanned = self._unplanned
        trace.blind_spots += [BlindSpot(kind="choice", detail=text) for text in self._untold]

    def _take(self, text: str, fits: Callable[[int], bool]) -> int | None:
        with self._lock:
            for entry, given in enumerate(self._run.plans):
                is_left = given.times is None or self._uses[entry] < given.times
                if is_left and re.search(given.match, text) and fits(entry):
                    self._uses[entry] += 1
                    return entry
        return None

    def _loop_for(self, entry: int, told: list[str]) -> ToolLoop:
        """A real model knows only what the chat tells it, so ours is given no more."""
        given, turn = self._run.plans[entry], self._uses[entry] - 1
        begun = [e for e in self._old() if isinstance(e, wire.PlanBegun) and e.entry == entry]
        old = begun[min(turn, len(begun) - 1)] if begun else wire.PlanBegun(entry, told[-1], {})

        def is_told(value: Any) -> bool:
            plain = str(value).strip()
            forms = plain, *(json.dumps(value, ensure_ascii=a).strip('"') for a in (True, False))
            return any(form in text for form in forms for text in told)

        if not is_told(old.goal):
            self._untold.append(f"did not tell the model the goal, {old.goal!r}")
        arguments = {name: value for name, value in old.arguments.items() if is_told(value)}
        self._untold += [
            f"did not tell the model the `{name}` that the old plan was given"
            for name in sorted(old.arguments.keys() - arguments.keys())
        ]
        goal = old.goal if is_told(old.goal) else ""
        run = self._run.with_plan(given.plan, goal, arguments)
        with self._lock:
            name = f"plan-{len(self._loops) + 1}"
            self._loops.append(loop := ToolLoop(run, self.upstream, name, given.answer))
        return loop


def _chat(request: Request) -> list[dict[str, Any]]:
    is_chat = request.kind == "chat/completions" and isinstance(request.messages, list)
    is_whole = is_chat and all(isinstance(message, dict) for message in request.messages)
    return request.messages if is_whole else []
