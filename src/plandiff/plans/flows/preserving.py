"""This module writes preserving flows, which run a plan as the old executor ran it.

A preserving flow reproduces those of the executor's quirks that can affect the plan.
"""

from collections.abc import Iterator, Sequence, Set

from plandiff.plans.executors import executor_for
from plandiff.plans.flows import as_written
from plandiff.plans.flows.context_writer import ContextWriter
from plandiff.plans.flows.reply_writer import ReplyWriter
from plandiff.plans.flows.typed_writer import TypedWriter
from plandiff.plans.flows.writer import PLAIN_TYPES, FlowSpec
from plandiff.plans.plan import Plan, contract_for
from plandiff.worker.wire import INJECTED_PARAMETERS, Contract

# These are the parameters that the SDK fills in itself, other than `arguments`.
_UNCHECKED_PARAMETERS = INJECTED_PARAMETERS[:3]


def write_preserving_flow(spec: FlowSpec, release: str, quirks: Set[str]) -> str:
    """Return the source of a flow that reproduces those of `quirks` that an SDK release had.

    The flow is a module with `async def run(kernel, arguments)`.
    """
    executor = executor_for(release, spec.plan.planner).with_only(quirks)
    if not spec.plan.steps and not executor.has("input-passed-on"):
        return as_written.translate(spec.plan, spec.goal)
    if executor.planner != "sequential":
        return ReplyWriter(spec, executor).write_module()
    if executor.has_context:
        return ContextWriter(spec, executor).write_module()
    return TypedWriter(spec, executor).write_module()


def unpreservable_parameters(
    plan: Plan, old: Sequence[Contract], modern: Sequence[Contract]
) -> Iterator[str]:
    """Yield a sentence for each parameter where a preserving flow cannot promise the old behaviour.

    Each sentence names the function and the parameter, and gives the reason. Prompts, OpenAPI
    operations and functions that either side lacks are not checked.
    """
    one_step_per_function = {step.function: step for step in plan.steps}
    for step in one_step_per_function.values():
        old_contract = contract_for(step, old)
        modern_contract = contract_for(step, modern)
        if old_contract is None or modern_contract is None:
            continue
        if old_contract.is_prompt or old_contract.is_operation:
            continue
        for parameter in old_contract.as_ported(modern_contract).parameters:
            if parameter.name in _UNCHECKED_PARAMETERS:
                continue
            modern_parameter = modern_contract.parameter(parameter.name)
            label = f"{old_contract.name}({parameter.name})"
            if modern_parameter is None:
                yield f"{label} is a parameter on the old side only"
            elif modern_parameter.converted_to != parameter.converted_to:
                yield (
                    f"{label} is converted to {parameter.converted_to or 'nothing'} on the old "
                    f"side, and to {modern_parameter.converted_to or 'nothing'} on the modern side"
                )
            elif parameter.converted_to not in PLAIN_TYPES:
                yield f"{label} is {parameter.annotation or 'untyped'}, not str, int, float or bool"
