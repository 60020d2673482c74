"""The plan as the old executor ran it: a flow that keeps those of its quirks that can touch it."""

from collections.abc import Iterator, Sequence, Set

from plandiff.plans.executors import executor_for
from plandiff.plans.flows import as_written
from plandiff.plans.flows.context_writer import ContextWriter
from plandiff.plans.flows.reply_writer import ReplyWriter
from plandiff.plans.flows.typed_writer import TypedWriter
from plandiff.plans.flows.writer import PLAIN_TYPES, Subject
from plandiff.plans.plan import Plan, contract_for
from plandiff.worker.wire import INJECTED, Contract


def preserve(subject: Subject, release: str, quirks: Set[str]) -> str:
    """The source of a module with `async def run(kernel, arguments)`."""
    executor = executor_for(release, subject.plan.planner).keeping(quirks)
    if not (subject.plan.steps or executor.has("input-passed-on")):
        return as_written.translate(subject.plan, subject.goal)
    if executor.planner != "sequential":
        return ReplyWriter(subject, executor).module()
    return (ContextWriter if executor.has_context else TypedWriter)(subject, executor).module()


def beyond_repair(plan: Plan, old: Sequence[Contract], modern: Sequence[Contract]) -> Iterator[str]:
    """The parameters for which a preserving flow cannot promise the old behaviour."""
    for step in {step.function: step for step in plan.steps}.values():
        was, now = contract_for(step, old), contract_for(step, modern)
        if was is None or now is None or was.is_prompt or was.is_operation:
            continue
        for parameter in was.as_ported(now).parameters:
            twin, place = now.parameter(parameter.name), f"{was.name}({parameter.name})"
            if parameter.name in INJECTED[:3]:
                continue
            if twin is None:
                yield f"{place} is a parameter on the old side only"
            elif twin.converted_to != parameter.converted_to:
                yield (
                    f"{place} is converted to {parameter.converted_to or 'nothing'} on the old "
                    f"side, and to {twin.converted_to or 'nothing'} on the modern side"
                )
            elif parameter.converted_to not in PLAIN_TYPES:
                yield f"{place} is {parameter.annotation or 'untyped'}, not str, int, float or bool"
