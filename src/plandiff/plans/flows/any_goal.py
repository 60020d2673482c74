"""This module writes a flow in which a model calls a kernel's functions to reach any goal."""

from plandiff.plans.flows import as_written
from plandiff.plans.flows.preserving_helpers import AS_RESULT

_RUN = '''
async def run(
    kernel: Kernel,
    arguments: Mapping[str, Any],
    *,
    goal: str,
    excluded_plugins: Collection[str] = (),
    excluded_functions: Collection[str] = (),
    max_rounds: int = {rounds},
) -> FunctionResult:
    """Have the model reach the goal with the kernel's functions."""
    tools = [
        function.fully_qualified_name
        for function in kernel.get_full_list_of_function_metadata()
        if function.plugin_name not in excluded_plugins
        and function.name not in excluded_functions
    ]
    text = await {chat}(kernel, as_arguments(arguments), goal, tools, max_rounds)
    return as_result(text)
'''


def write_module(chat_source: str, chat_name: str, rounds: int) -> str:
    """Return the source of a module whose `run` takes the goal as a keyword argument.

    `chat_source` defines the coroutine `chat_name`, which holds the conversation with the model
    and returns the resulting text. `rounds` is the default limit on rounds of function calls.
    """
    run_source = _RUN.format(chat=chat_name, rounds=rounds)
    parts = [chat_source, run_source, as_written.AS_ARGUMENTS, AS_RESULT]
    return as_written.with_imports("\n\n\n".join(part.strip() for part in parts) + "\n")
