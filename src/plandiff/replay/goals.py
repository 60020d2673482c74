"""Give a program that makes plans the case's plan for each of its goals.

A planner gets the plan as text. Code that offers the model tools gets it as a series of tool calls.
"""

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

_INSTRUCTION_ROLES = ("system", "developer")


class GoalPlans:
    """`GoalPlans` matches one side's goals to the run's `plans`, and counts the uses of each."""

    def __init__(
        self, run: Run, upstream: "Upstream | None", old_events: Callable[[], Sequence[wire.Event]]
    ) -> None:
        """Set up the matching for one side of `run`.

        `old_events` waits for the old side and returns its events, since only that side knows what
        each plan was invoked with. `upstream` is the real model, if that is to choose the tool
        calls.
        """
        self.upstream = upstream
        self._run = run
        self._old_events = old_events
        self._uses: Counter[int] = Counter()
        self._loops: list[ToolLoop] = []
        self._unplanned_goals: list[str] = []
        self._omissions: list[str] = []
        self._lock = threading.Lock()

    def choose(self, goal: str) -> int | None:
        """Return the index of the plan that a planner gets for a goal, and count one use of it.

        If no plan matches, note the goal as unplanned and return None.
        """
        index = self._take_plan(goal, lambda _: True)
        if index is None:
            self._unplanned_goals.append(goal)
        return index

    def plan_text_for(self, caller: str) -> str | None:
        """Return the text of the plan whose index is in a planner's tag, or None if none is."""
        index = caller.removeprefix(wire.PLAN_CALL)
        return self._run.plans[int(index)].plan.text if index.isdigit() else None

    def loop_under_way(self, request: Request) -> ToolLoop | None:
        """Return the loop whose tool call the request's last message answers, or None."""
        chat = _chat_messages(request)
        call_id = chat[-1].get("tool_call_id") if chat else None
        return next((loop for loop in self._loops if call_id in loop.call_ids), None)

    def begin_loop(self, request: Request) -> ToolLoop | None:
        """Start a tool loop if the request offers tools for a goal that has a plan, or return None.

        The goal is sought in the chat's instructions and in the user's newest message.
        """
        tools, chat = tools_of(request.settings), _chat_messages(request)
        if not (tools and chat) or chat[-1].get("role") == "tool":
            return None
        texts = protocol.texts_of(request)
        goal_texts, user_texts = [], []
        for message, text in zip(chat, texts, strict=True):
            if message.get("role") == "user":
                user_texts.append(text)
            elif message.get("role") in _INSTRUCTION_ROLES:
                goal_texts.append(text)
        if user_texts:
            goal_texts.append(user_texts[-1])

        def is_on_offer(index: int) -> bool:
            """Check whether a plan is empty, or calls at least one of the offered tools."""
            steps = self._run.plans[index].plan.steps
            return not steps or any(step.refers_to(tool) for step in steps for tool in tools)

        index = self._take_plan("\n".join(goal_texts), is_on_offer)
        return None if index is None else self._start_loop(index, texts)

    def add_to(self, trace: Trace) -> None:
        """Add the loops' rounds, the unplanned goals and what the model was not told to a trace."""
        trace.events += [summary for loop in self._loops for summary in loop.rounds]
        trace.unplanned = self._unplanned_goals
        trace.blind_spots += [BlindSpot(kind="choice", detail=text) for text in self._omissions]

    def _take_plan(self, text: str, is_suitable: Callable[[int], bool]) -> int | None:
        """Return the index of the first suitable plan that matches `text`, and count one use of it.

        A plan that has used up its `times` is skipped. Return None if no plan is left.
        """
        with self._lock:
            for index, entry in enumerate(self._run.plans):
                has_uses_left = entry.times is None or self._uses[index] < entry.times
                if has_uses_left and re.search(entry.match, text) and is_suitable(index):
                    self._uses[index] += 1
                    return index
        return None

    def _start_loop(self, index: int, chat_texts: list[str]) -> ToolLoop:
        """Create and register the tool loop that plays the plan at `index`.

        A real model knows only what the chat tells it. So the loop gets the old side's goal and
        arguments only where they appear in `chat_texts`, and each omission becomes a blind spot.
        """
        entry, turn = self._run.plans[index], self._uses[index] - 1
        invocations = [
            event
            for event in self._old_events()
            if isinstance(event, wire.PlanBegun) and event.entry == index
        ]
        if invocations:
            invocation = invocations[min(turn, len(invocations) - 1)]
        else:
            invocation = wire.PlanBegun(index, chat_texts[-1], {})

        def is_in_chat(value: Any) -> bool:
            """Check whether the chat holds a value, either plainly or escaped as JSON."""
            spellings = (
                str(value).strip(),
                json.dumps(value, ensure_ascii=True).strip('"'),
                json.dumps(value, ensure_ascii=False).strip('"'),
            )
            return any(spelling in text for spelling in spellings for text in chat_texts)

        goal = invocation.goal
        if not is_in_chat(goal):
            self._omissions.append(f"did not tell the model the goal, {goal!r}")
            goal = ""
        arguments = {
            name: value for name, value in invocation.arguments.items() if is_in_chat(value)
        }
        self._omissions += [
            f"did not tell the model the `{name}` that the old plan was given"
            for name in sorted(invocation.arguments.keys() - arguments.keys())
        ]
        run = self._run.with_plan(entry.plan, goal, arguments)
        with self._lock:
            loop = ToolLoop(run, self.upstream, f"plan-{len(self._loops) + 1}", entry.answer)
            self._loops.append(loop)
        return loop


def _chat_messages(request: Request) -> list[dict[str, Any]]:
    """Return the messages of a well-formed chat request, or an empty list for any other request."""
    is_chat = request.kind == "chat/completions" and isinstance(request.messages, list)
    is_well_formed = is_chat and all(isinstance(message, dict) for message in request.messages)
    return request.messages if is_well_formed else []
