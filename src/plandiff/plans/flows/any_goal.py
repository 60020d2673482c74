"""A module in which the model calls a kernel's functions, for whatever goal it is given."""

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


def module(source: str, chat: str, rounds: int) -> str:
    """`source` defines `chat`, which holds the conversation and gives its text."""
    parts = source, _RUN.format(chat=chat, rounds=rounds), as_written.AS_ARGUMENTS, AS_RESULT
    return as_written.with_imports("\n\n\n".join(part.strip() for part in parts) + "\n")
