"""Format the case's scripted replies as the turns that a stepwise planner expects."""

import json
from typing import Any

from plandiff.cases.model_settings import tools_of
from plandiff.cases.tables import Reply
from plandiff.replay import protocol
from plandiff.trace import Request

_FINAL_TOOL = "UserInteraction-SendFinalAnswer"


class StepwiseScript:
    """A StepwiseScript plays the scripted turns to one side's stepwise planner.

    In each method, `style` is "tools" for the planner that uses function calling. For the planner
    that reads text, it is the separator that goes between a plugin's name and a function's.
    """

    def __init__(self) -> None:
        # The planner that reads text takes one call a turn, so the others wait here.
        self._queued_calls: list[tuple[str, Any]] = []

    def reply_without_turn(self, request: Request, style: str) -> Any:
        """Return a reply that uses up no scripted turn, or None if the next turn is needed.

        The function-calling planner's opening request gets a stock plan. The text planner gets the
        next queued call.
        """
        if style == "tools" and not tools_of(request.settings):
            return protocol.reply_of_text(request.kind, "Call the functions that the goal needs.")
        if not self._queued_calls:
            return None
        name, arguments = self._queued_calls.pop(0)
        action = {"action": name.replace("-", style), "action_variables": arguments}
        return protocol.reply_of_text(request.kind, f"Next.\n[ACTION]\n{json.dumps(action)}")

    def reply_for_turn(self, request: Request, style: str, turn: Reply) -> Any:
        """Return a scripted turn as the planner's next calls, or else as its final answer.

        The text planner gets only the first call now, and the rest are queued.
        """
        text = turn.reply or ""
        if style == "tools":
            calls = turn.named_calls or [(_FINAL_TOOL, {"answer": text})]
            return protocol.reply_of_calls(request, None, calls)
        self._queued_calls += turn.named_calls
        is_already_formatted = "[ACTION]" in text or "[FINAL" in text
        final_text = text if is_already_formatted else f"[FINAL ANSWER]\n{text}"
        return self.reply_without_turn(request, style) or protocol.reply_of_text(
            request.kind, final_text
        )
