"""This module has the part of the SDK adapter that answers questions about a kernel function."""

from typing import Any

from ..tracing import tracer
from ..wire import PLAN_CALL

FUNCTIONS_PACKAGE = "semantic_kernel.functions"

# The stepwise planners register these functions for their own use. Only the calls that these
# functions go on to make are traced.
_PLANNER_FUNCTIONS = (
    "StepwisePlanner-ExecutePlan",
    "StepwisePlanner-StepwiseStep",
    "sequential_planner-create_plan",
)


class Functions:
    """This part of the adapter reads the name, the kind and the body of the SDK's functions."""

    # The ending of the names of the SDK's coroutines, which is "_async" in early releases.
    async_suffix = ""

    def __init__(self) -> None:
        # The random names that the SDK has given to unnamed prompts. They must not show up as a
        # difference between the sides.
        self.made_up_names: set[str] = set()

    def plugin_of(self, function: Any) -> str:
        """Return the name of a function's plugin, or "" if it has none."""
        return str(function.plugin_name or "")

    def has_generated_name(self, function: Any) -> bool:
        """Check whether a function is an unnamed prompt, for which the SDK made up a name."""
        return function.name in self.made_up_names

    def name_of(self, function: Any) -> str:
        """Return a function's name in a trace: `Plugin-function`, or "prompt" if it is unnamed."""
        if self.has_generated_name(function):
            return "prompt"
        return join_name(self.plugin_of(function), "-", function.name)

    def is_prompt(self, function: Any) -> bool:
        """Check whether a function is a prompt template, and not Python code."""
        return bool(function.is_prompt)

    def body_of(self, function: Any) -> Any:
        """Return a function's Python method or prompt template, or None if it has neither.

        The body stays the same object when the SDK copies the function.
        """
        return function.prompt_template if function.is_prompt else getattr(function, "method", None)

    def is_operation(self, function: Any) -> bool:
        """Check whether the SDK made a function from an operation in an OpenAPI file."""
        return getattr(self.body_of(function), "__name__", "") == "run_openapi_operation"

    def is_traced(self, function: Any) -> bool:
        """Check whether a call of a function now belongs in the trace, as a planner's does not."""
        is_planning = tracer.current_planner_label().startswith(PLAN_CALL)
        return not is_planning and self.name_of(function) not in _PLANNER_FUNCTIONS

    def functions_in(self, plugin: Any) -> list[Any]:
        """Return the functions of a plugin object or of a dict by name. None has no functions."""
        functions_by_name = getattr(plugin, "functions", plugin or {})
        return list(functions_by_name.values())


def join_name(plugin_name: str, separator: str, function_name: str) -> str:
    """Return a function's full name, with no separator if either part is empty."""
    return separator.join(part for part in (plugin_name, function_name) if part)
