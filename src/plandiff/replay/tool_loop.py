"""The model's part in automatic function calling: the plan's calls in order, or a real model's."""

import json
from typing import TYPE_CHECKING, Any

from plandiff.cases.case import Run
from plandiff.cases.model_settings import tools_of
from plandiff.compare.origins import Position, walk_plan
from plandiff.replay import protocol
from plandiff.replay.protocol import Json
from plandiff.trace import Call, Request, Trace
from plandiff.worker.wire import INJECTED, Failure

if TYPE_CHECKING:
    from plandiff.replay.upstream import Upstream

PLUMBING_NOTE = (
    "under function-calling, plandiff's own model asked for the plan's calls in order. That tests "
    "the plumbing, not a model's choices; for those, add --endpoint URL --samples N"
)

# How the SDK words a function's exception for the model.
_FAILURE = "An error occurred while invoking the function {}: "


class ToolLoop:
    """Answers the runtime's own requests in one run. Those of its steps are none of these."""

    def __init__(
        self, run: Run, upstream: "Upstream | None", name: str = "call", answer: str | None = None
    ) -> None:
        """Its calls' ids begin with `name`. Without an `answer`, it ends on the last result."""
        self.upstream = upstream
        self.rounds: list[Json] = []
        self.call_ids: set[str] = set()
        self._run = run
        self._name = name
        self._answer = answer
        # The number of the call that holds the chat, or "" if the flow itself does.
        self._holder: str | None = None

    def claims(self, request: Request, call: str) -> bool:
        if request.kind != "chat/completions":
            return False
        offers_tools = bool(tools_of(request.settings))
        # The loop has to ask before any step can.
        if self._holder is None and offers_tools:
            self._holder = call
        # At its cap, the SDK asks once more without the tools.
        return call == self._holder and (offers_tools or bool(_calls_so_far(request)))

    def answer(self, request: Request, aliases: dict[str, str]) -> Json:
        calls, tools = _calls_so_far(request), tools_of(request.settings)
        reply = self.upstream.ask(request) if self.upstream else self._by_the_plan(calls, tools)
        message = protocol.choices_of(reply)[0]["message"]
        asked = [call["function"] for call in message.get("tool_calls", ())]
        self.call_ids.update(call["id"] for call in message.get("tool_calls", ()))
        self.rounds.append(
            {
                "round": len(self.rounds) + 1,
                "asked_for": [function["name"] for function in asked],
                "tools": len(tools),
                "told_of_failure": [call.function for call in calls if call.error],
            }
        )
        # The model saw aliases, and the functions need what those stand for.
        for function in asked:
            for hidden, alias in aliases.items():
                real = json.dumps(hidden)[1:-1]
                function["arguments"] = function["arguments"].replace(alias, real)
        return reply

    def add_to(self, trace: Trace) -> None:
        """Summarise the rounds. A prompt that only held the chat gives way to its calls."""
        trace.events += self.rounds
        planned = self._run.plan.steps if self._run.plan else ()
        for index, step in enumerate(trace.steps):
            if str(step.number) == self._holder and not step.requests:
                if not any(other.names(step.function) for other in planned):
                    trace.steps[index : index + 1] = step.calls
                break

    def _by_the_plan(self, calls: list[Call], tools: dict[str, Json]) -> Json:
        goes_on = tools and not (calls and calls[-1].error)
        for position in walk_plan(self._run, calls).remaining if goes_on else ():
            name = next(filter(position.step.names, tools), position.step.function)
            if name in tools or not self._run.allow_missing_functions:
                arguments = json.dumps(
                    _arguments(position, tools.get(name, {}).get("parameters") or {})
                )
                function = {"name": name, "arguments": arguments}
                number = f"{self._name}-{len(calls) + 1}"
                call = {"id": number, "type": "function", "function": function}
                return {"role": "assistant", "content": None, "tool_calls": [call]}
        last = calls[-1].text if calls else ""
        return {"role": "assistant", "content": last if self._answer is None else self._answer}


def _calls_so_far(request: Request) -> list[Call]:
    """The calls since the user last spoke, each with its result as the model reads it."""
    names: dict[str, str] = {}
    calls: list[Call] = []
    for message, text in zip(request.messages or (), protocol.texts_of(request), strict=False):
        if message.get("role") == "user":
            calls.clear()
        names |= {call["id"]: call["function"]["name"] for call in message.get("tool_calls") or ()}
        if name := names.get(message.get("tool_call_id")):
            failed = text.startswith(_FAILURE.format(name))
            error = Failure(type="Exception", message=text) if failed else None
            calls.append(Call(function=name, text=text, error=error))
    return calls


def _arguments(position: Position, schema: Json) -> dict[str, Any]:
    """The SDK refuses a call with an undeclared argument, or without a required one."""
    # A model goes by the tool's own spelling, where a plan for a context did not have to.
    step, names = position.step, schema.get("properties", ())
    spelt = {name.lower(): name for name in (*position.written, *step.arguments, *step.values)}
    folds = bool(step.dotted)
    origins = {
        name: position.as_written(spelt.get(name, name) if folds else name) for name in names
    }
    written = {name: origin.value for name, origin in origins.items() if origin}
    # It requires even those that it then fills in itself.
    return written | {name: None for name in schema.get("required", ()) if name in INJECTED}
