"""What there is to know of one of the SDK's functions."""

from typing import Any

from ..tracing import tracer
from ..wire import PLAN_CALL

FUNCTIONS = "semantic_kernel.functions"

# A stepwise planner's own. Only the calls that it goes on to make count.
_PLANNERS_OWN = (
    "StepwisePlanner-ExecutePlan",
    "StepwisePlanner-StepwiseStep",
    "sequential_planner-create_plan",
)


class Functions:
    # How the names of the SDK's coroutines end.
    suffix = ""

    def __init__(self) -> None:
        # The random names that the SDK has given to unnamed prompts. They are no difference.
        self.made_up_names: set[str] = set()

    def plugin_of(self, function: Any) -> str:
        return str(function.plugin_name or "")

    def is_nameless(self, function: Any) -> bool:
        return function.name in self.made_up_names

    def name_of(self, function: Any) -> str:
        if self.is_nameless(function):
            return "prompt"
        return "-".join(filter(None, [self.plugin_of(function), function.name]))

    def is_prompt(self, function: Any) -> bool:
        return bool(function.is_prompt)

    def body_of(self, function: Any) -> Any:
        """What stays the same object when the SDK copies a function."""
        return function.prompt_template if function.is_prompt else getattr(function, "method", None)

    def is_operation(self, function: Any) -> bool:
        """Whether the SDK made it from an OpenAPI file."""
        return getattr(self.body_of(function), "__name__", "") == "run_openapi_operation"

    def is_traced(self, function: Any) -> bool:
        is_planning = tracer.planners_label().startswith(PLAN_CALL)
        return not is_planning and self.name_of(function) not in _PLANNERS_OWN

    def functions_in(self, plugin: Any) -> list[Any]:
        return list(getattr(plugin, "functions", plugin or {}).values())
