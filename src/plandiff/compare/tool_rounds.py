"""Where a planner has asked the model, the tool rounds that take its place are not compared."""

from plandiff.cases.model_settings import tools_of
from plandiff.trace import Request, Trace


def set_aside(old: Trace, modern: Trace) -> None:
    """Move the modern side's rounds to its `planning`. A prompt that held them gives way."""
    is_stepwise = any(r.kind != "embeddings" and not r.is_planned for r in old.planning)
    has_own_rounds = any(r.is_planned and not r.is_a_planners for r in old.all_requests())
    if modern.planning or has_own_rounds:
        return

    def is_a_round(request: Request) -> bool:
        return request.is_planned or (is_stepwise and _offers_or_reports(request))

    modern.planning = list(filter(is_a_round, modern.requests))
    modern.requests = [request for request in modern.requests if not is_a_round(request)]
    known, steps = {call.function for call in old.walk()}, []
    for step in modern.steps:
        holds_rounds = step.requests and all(map(is_a_round, step.requests))
        if holds_rounds and step.function not in known and not (step.http or step.error):
            modern.planning += step.requests
            steps += step.calls
        else:
            steps.append(step)
    modern.steps = steps


def _offers_or_reports(request: Request) -> bool:
    # At its cap, the SDK asks once more without the tools.
    messages = request.messages if isinstance(request.messages, list) else []
    has_results = any(isinstance(m, dict) and m.get("role") == "tool" for m in messages)
    return has_results or bool(tools_of(request.settings))
