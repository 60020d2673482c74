"""What the helpdesk ran before its migration."""

from semantic_kernel.functions import kernel_function
from semantic_kernel.planners.sequential_planner.sequential_planner_parser import (
    SequentialPlanParser,
)


class Hours:
    @kernel_function
    def promise(self, input: str, hours: int) -> str:
        return f"{input}, and we will answer within {hours:d} hours"


async def run_cached_plan(kernel, arguments):
    """Take the nearest plan from memory, and try it until it gives an answer."""
    cached = await kernel.invoke(
        plugin_name="Memory",
        function_name="recall",
        ask=arguments["input"],
        collection="plans",
        relevance=0.3,
    )
    while True:
        plan = SequentialPlanParser.to_plan_from_xml(str(cached), arguments["input"], kernel)
        if answer := str(await plan.invoke(kernel)):
            return answer
