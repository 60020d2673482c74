"""This module writes the modern flow that replaces a stepwise planner.

A stepwise planner has no plan. In its flow, the model gets the goal and calls functions by itself.
"""

from plandiff.plans.flows import any_goal
from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import with_imports

_CHAT = '''
async def chat(
    kernel: Kernel, arguments: KernelArguments, goal: str, tools: list[str], rounds: int
) -> str:
    """A function's error goes to the model, and not to the caller."""
    service = kernel.get_service(type=ChatCompletionClientBase)
    # By default the SDK stops after five rounds, in silence.
    behavior = FunctionChoiceBehavior.Auto(
        filters={"included_functions": tools}, maximum_auto_invoke_attempts=rounds
    )
    # To the SDK, an empty filter means every function.
    settings = service.instantiate_prompt_execution_settings(
        function_choice_behavior=behavior if tools else None
    )
    history = ChatHistory()
    history.add_user_message(goal)
    replies = await service.get_chat_message_contents(
        history, settings, kernel=for_the_model(kernel), arguments=arguments
    )
    return str(replies[0])
'''
_RUN = """\
GOAL = {goal}
# The planner's own limit.
MAX_ROUNDS = {rounds}


async def run(kernel: Kernel, arguments: KernelArguments) -> str:
    functions = kernel.get_full_list_of_function_metadata()
    tools = [function.fully_qualified_name for function in functions]
    return await chat(kernel, {arguments}, GOAL, tools, MAX_ROUNDS)

"""


def translate(planner: str, goal: str) -> str:
    """Return the source of a flow that replaces the named stepwise planner for one fixed goal."""
    # The original stepwise planner never showed its functions the caller's arguments.
    arguments = "KernelArguments()" if planner == "stepwise" else "arguments"
    rounds = max_rounds(planner)
    run_source = _RUN.format(goal=py.literal(goal), rounds=rounds, arguments=arguments)
    return with_imports(run_source + _CHAT + "\n" + any_goal.FOR_THE_MODEL)


def max_rounds(planner: str) -> int:
    """Return the named stepwise planner's own limit on rounds with the model."""
    return 100 if planner == "stepwise" else 15
