"""A stepwise planner's modern form: the model gets the goal, and calls functions by itself."""

from plandiff.plans.flows import python_text as py

_SOURCE = '''\
from semantic_kernel import Kernel
from semantic_kernel.connectors.ai.chat_completion_client_base import (
    ChatCompletionClientBase,
)
from semantic_kernel.connectors.ai.function_choice_behavior import (
    FunctionChoiceBehavior,
)
from semantic_kernel.contents import ChatHistory
from semantic_kernel.functions import KernelArguments

GOAL = {goal}
# The planner's own limit. By default the SDK stops after five rounds, in silence.
MAX_ROUNDS = {rounds}


async def run(kernel: Kernel, arguments: KernelArguments) -> str:
    """As with the planner, a function's error goes to the model and not to the caller."""
    service = kernel.get_service(type=ChatCompletionClientBase)
    behavior = FunctionChoiceBehavior.Auto(maximum_auto_invoke_attempts=MAX_ROUNDS)
    settings = service.instantiate_prompt_execution_settings(
        function_choice_behavior=behavior
    )
    history = ChatHistory()
    history.add_user_message(GOAL)
    replies = await service.get_chat_message_contents(
        history, settings, kernel=kernel, arguments={arguments}
    )
    return str(replies[0])
'''


def translate(planner: str, goal: str) -> str:
    # The first never showed its functions the caller's arguments.
    rounds, arguments = (100, "KernelArguments()") if planner == "stepwise" else (15, "arguments")
    return _SOURCE.format(goal=py.literal(goal), rounds=rounds, arguments=arguments)
