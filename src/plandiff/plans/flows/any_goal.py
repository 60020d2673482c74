"""This module holds the code with which a model calls a kernel's functions to reach a goal."""

from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import with_imports
from plandiff.plans.flows.preserving_helpers import AS_RESULT
from plandiff.worker.wire import INJECTED_PARAMETERS

# Every flow that offers tools gives the model its functions through this helper.
FOR_THE_MODEL = f'''
def for_the_model(kernel: Kernel) -> Kernel:
    """Return a kernel whose functions do not ask the model for what the SDK fills in."""
    injected = {", ".join(map(py.literal, INJECTED_PARAMETERS))}
    offered = kernel.model_copy(update={{"plugins": {{}}}})
    for name, plugin in kernel.plugins.items():
        for function in offered.add_functions(name, list(plugin)):
            for parameter in function.parameters:
                if parameter.name in injected:
                    parameter.include_in_function_choices = False
                    parameter.is_required = False
    return offered
'''

INSTRUCTIONS = """\
INSTRUCTIONS = (
    "Reach the goal by calling the tools, one at a time. "
    "The result of your last call is the answer."
)
"""

_RUN = '''
async def run(
    kernel: Kernel,
    arguments: Mapping[str, Any] | None = None,
    *,
    goal: str,
    service_id: str | None = None,
    excluded_plugins: Collection[str] = (),
    excluded_functions: Collection[str] = (),
    max_rounds: int = 20,
    stepwise: bool = False,
) -> FunctionResult:
    """Have the model reach the goal with the kernel's functions.

    As with a plan, the last call's result is the answer, and a failed call raises. If
    `stepwise` is set, the model is told of a failure, and words the answer itself.
    """
    given = dict(arguments or {})
    tools = [
        function.fully_qualified_name
        for function in kernel.get_full_list_of_function_metadata()
        if function.plugin_name not in excluded_plugins
        and function.name not in excluded_functions
    ]
    service = kernel.get_service(service_id, ChatCompletionClientBase)
    settings = service.instantiate_prompt_execution_settings()
    # To the SDK, an empty filter means every function.
    if tools:
        settings.function_choice_behavior = FunctionChoiceBehavior.Auto(
            auto_invoke=False, filters={"included_functions": tools}
        )
    history = ChatHistory()
    if stepwise:
        history.add_user_message(goal)
    else:
        shown = json.dumps(given, ensure_ascii=False, default=str)
        history.add_system_message(INSTRUCTIONS)
        history.add_user_message(f"Goal: {goal}\\nArguments: {shown}")

    offered, text = for_the_model(kernel), None
    for _ in range(max_rounds):
        reply, *_ = await service.get_chat_message_contents(history, settings, kernel=offered)
        calls = [item for item in reply.items if isinstance(item, FunctionCallContent)]
        if not calls:
            return as_result(str(reply) if stepwise or text is None else text)
        history.add_message(reply)
        for call in calls:
            try:
                if call.name not in tools:
                    raise RuntimeError(f"the model asked for {call.name}, which is not on offer")
                step = KernelArguments()
                step.update(given | call.to_kernel_arguments())
                function = kernel.get_function(call.plugin_name, call.function_name)
                text = str(await kernel.invoke(function, step))
            except Exception as error:
                if not stepwise:
                    raise
                reason = error.__cause__ or error
                text = f"An error occurred while invoking the function {call.name}: {reason}"
            result = FunctionResultContent.from_function_call_content_and_result(call, text)
            history.add_message(result.to_chat_message_content())
    if stepwise:
        return as_result("")
    raise RuntimeError(f"the model was not done after {max_rounds} rounds")
'''
_DOCSTRING = '"""Let the model choose the functions to call, in place of a planner."""'


def write_module() -> str:
    """Return the source of a module whose `run` takes the place of any planner, for any goal."""
    parts = [INSTRUCTIONS, _RUN, FOR_THE_MODEL, AS_RESULT]
    code = with_imports("\n\n\n".join(part.strip() for part in parts) + "\n")
    return f"{_DOCSTRING}\n\n{code}"
