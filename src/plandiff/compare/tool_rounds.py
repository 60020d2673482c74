"""Where a planner has asked the model, the tool rounds that take its place are not compared."""

from plandiff.cases.model_settings import tools_of
from plandiff.trace import Request, Trace


def set_aside(old: Trace, modern: Trace) -> None:
    """Move the modern side's rounds to its `planning`. A prompt that held them gives way."""
    if not old.planning or modern.planning:
        return
    known = {call.function for call in old.walk()}
    modern.planning = list(filter(_is_a_round, modern.requests))
    modern.requests = [request for request in modern.requests if not _is_a_round(request)]
    steps = []
    for step in modern.steps:
        holds_rounds = step.requests and all(map(_is_a_round, step.requests))
        if holds_rounds and step.function not in known and not (step.http or step.error):
            modern.planning += step.requests
            steps += step.calls
        else:
            steps.append(step)
    modern.steps = steps


def _is_a_round(request: Request) -> bool:
    # At its cap, the SDK asks once more without the tools.
    messages = request.messages if isinstance(request.messages, list) else []
    has_results = any(isinstance(m, dict) and m.get("role") == "tool" for m in messages)
    return has_results or bool(tools_of(request.settings))
