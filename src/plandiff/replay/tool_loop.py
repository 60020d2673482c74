"""Play the model's part in automatic function calling.

The stand-in model asks for the plan's calls in order. If there is a real endpoint, that chooses the
calls instead.
"""

import json
from typing import TYPE_CHECKING, Any

from plandiff.cases.case import Run
from plandiff.cases.model_settings import tools_of
from plandiff.compare.origins import Position, walk_plan
from plandiff.replay import protocol
from plandiff.replay.protocol import Json
from plandiff.trace import Call, Request, Trace
from plandiff.worker.wire import INJECTED_PARAMETERS, Failure

if TYPE_CHECKING:
    from plandiff.replay.upstream import Upstream

PLUMBING_NOTE = (
    "under function-calling, plandiff's own model asked for the plan's calls in order. That tests "
    "the plumbing, not a model's choices; for those, add --endpoint URL --samples N"
)

# This is how the SDK words a function's exception for the model.
_FAILURE_PREFIX = "An error occurred while invoking the function {}: "


class ToolLoop:
    """A ToolLoop answers the requests of one function-calling loop, round by round.

    It does not answer the requests that the called functions make themselves.
    """

    def __init__(
        self,
        run: Run,
        upstream: "Upstream | None",
        id_prefix: str = "call",
        final_answer: str | None = None,
    ) -> None:
        """Set up a loop that plays the run's plan, or that asks `upstream` if there is one.

        The ids of the plan's tool calls begin with `id_prefix`. Without a `final_answer`, the loop
        ends by repeating the last call's result.
        """
        self.upstream = upstream
        # A summary of each round, for the trace.
        self.rounds: list[Json] = []
        self.call_ids: set[str] = set()
        self._run = run
        self._id_prefix = id_prefix
        self._final_answer = final_answer
        # The number of the call that holds the chat, or "" if the flow itself does.
        self._chat_caller: str | None = None

    def claims(self, request: Request, caller: str) -> bool:
        """Check whether a request belongs to this loop.

        The first caller that offers tools is remembered as the one that holds the loop's chat.
        """
        if request.kind != "chat/completions":
            return False
        offers_tools = bool(tools_of(request.settings))
        # The loop has to ask before any step can.
        if self._chat_caller is None and offers_tools:
            self._chat_caller = caller
        # At its limit of rounds, the SDK asks once more without the tools.
        return caller == self._chat_caller and (offers_tools or bool(_calls_so_far(request)))

    def answer(self, request: Request, aliases: dict[str, str]) -> Json:
        """Return the model's next reply, and add a summary of the round to `rounds`.

        Aliases in the tool calls' arguments are replaced with this side's real paths and run key.
        """
        calls, tools = _calls_so_far(request), tools_of(request.settings)
        reply = (
            self.upstream.ask(request) if self.upstream else self._next_planned_reply(calls, tools)
        )
        message = protocol.choices_of(reply)[0]["message"]
        functions = [call["function"] for call in message.get("tool_calls", ())]
        self.call_ids.update(call["id"] for call in message.get("tool_calls", ()))
        self.rounds.append(
            {
                "round": len(self.rounds) + 1,
                "asked_for": [function["name"] for function in functions],
                "tools": len(tools),
                "told_of_failure": [call.function for call in calls if call.error],
            }
        )
        # The model saw aliases, and the functions need what those stand for.
        for function in functions:
            for real_text, alias in aliases.items():
                escaped = json.dumps(real_text)[1:-1]
                function["arguments"] = function["arguments"].replace(alias, escaped)
        return reply

    def add_to(self, trace: Trace) -> None:
        """Add the rounds' summaries to a trace.

        A step that only held the chat, and is not in the plan, is replaced with the calls that it
        made.
        """
        trace.events += self.rounds
        planned = self._run.plan.steps if self._run.plan else ()
        for index, step in enumerate(trace.steps):
            if str(step.number) == self._chat_caller and not step.requests:
                if not any(other.refers_to(step.function) for other in planned):
                    trace.steps[index : index + 1] = step.calls
                break

    def _next_planned_reply(self, calls: list[Call], tools: dict[str, Json]) -> Json:
        """Return a message that calls the plan's next step, or else gives the final answer.

        The loop ends when no step is left, no tools are on offer, or the last call has failed. A
        step whose function is not on offer is skipped if the run allows missing functions.
        """
        has_failed = bool(calls and calls[-1].error)
        if tools and not has_failed:
            for position in walk_plan(self._run, calls).remaining:
                name = next(filter(position.step.refers_to, tools), position.step.function)
                if name not in tools and self._run.allow_missing_functions:
                    continue
                schema = tools.get(name, {}).get("parameters") or {}
                function = {
                    "name": name,
                    "arguments": json.dumps(_call_arguments(position, schema)),
                }
                call_id = f"{self._id_prefix}-{len(calls) + 1}"
                call = {"id": call_id, "type": "function", "function": function}
                return {"role": "assistant", "content": None, "tool_calls": [call]}
        last_result = calls[-1].text if calls else ""
        content = last_result if self._final_answer is None else self._final_answer
        return {"role": "assistant", "content": content}


def _calls_so_far(request: Request) -> list[Call]:
    """Return the tool calls since the user's last message, each with the result the model reads."""
    names_by_id: dict[str, str] = {}
    calls: list[Call] = []
    for message, text in zip(request.messages or (), protocol.texts_of(request), strict=False):
        if message.get("role") == "user":
            calls.clear()
        names_by_id |= {
            call["id"]: call["function"]["name"] for call in message.get("tool_calls") or ()
        }
        if name := names_by_id.get(message.get("tool_call_id")):
            failed = text.startswith(_FAILURE_PREFIX.format(name))
            error = Failure(type="Exception", message=text) if failed else None
            calls.append(Call(function=name, text=text, error=error))
    return calls


def _call_arguments(position: Position, schema: Json) -> dict[str, Any]:
    """Return the arguments that the plan gives a step, for the parameters in the tool's schema.

    The SDK refuses a call that has an undeclared argument, or that lacks a required one.
    """
    step = position.step
    # A model uses the tool's own spelling of a name. A plan with dotted steps was written for an
    # SDK whose context ignores case, so it may spell the name differently.
    spellings = {name.lower(): name for name in (*position.written, *step.arguments, *step.values)}
    arguments = {}
    for name in schema.get("properties", ()):
        name_in_plan = spellings.get(name, name) if step.dotted_name else name
        if origin := position.as_written(name_in_plan):
            arguments[name] = origin.value
    # The SDK requires even the parameters that it then fills in itself.
    return arguments | {
        name: None for name in schema.get("required", ()) if name in INJECTED_PARAMETERS
    }
