"""Putting the case's scripted turns in the form that a stepwise planner reads."""

import json
from typing import Any

from plandiff.cases.model_settings import tools_of
from plandiff.cases.tables import Reply
from plandiff.replay import protocol
from plandiff.trace import Request

_FINAL_TOOL = "UserInteraction-SendFinalAnswer"


class Stepwise:
    """`style` is `tools`, or what the planner wants between a plugin and its function."""

    def __init__(self) -> None:
        # The planner that reads text takes one call a turn, so the others wait here.
        self._waiting: list[tuple[str, Any]] = []

    def unscripted(self, request: Request, style: str) -> Any:
        """The reply that takes no turn of the script, if there is one."""
        if style == "tools" and not tools_of(request.settings):
            return protocol.reply_of_text(request.kind, "Call the functions that the goal needs.")
        if not self._waiting:
            return None
        name, given = self._waiting.pop(0)
        action = {"action": name.replace("-", style), "action_variables": given}
        return protocol.reply_of_text(request.kind, f"Next.\n[ACTION]\n{json.dumps(action)}")

    def scripted(self, request: Request, style: str, turn: Reply) -> Any:
        text = turn.reply or ""
        if style == "tools":
            calls = turn.named_calls or [(_FINAL_TOOL, {"answer": text})]
            return protocol.reply_of_calls(request, None, calls)
        self._waiting += turn.named_calls
        is_in_its_form = "[ACTION]" in text or "[FINAL" in text
        final = text if is_in_its_form else f"[FINAL ANSWER]\n{text}"
        return self.unscripted(request, style) or protocol.reply_of_text(request.kind, final)
