"""This target uses automatic function calling: a model gets the goal, and chooses the steps."""

from collections.abc import Iterable, Sequence
from functools import partial

from plandiff.plans.flows import any_goal
from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import INDENT, lookup_arguments, with_imports
from plandiff.plans.plan import Plan
from plandiff.plans.targets._target import MinimumRelease, Target
from plandiff.trace import CauseAndDetail, Trace

_CALLS = '''
class Calls:
    """A filter that makes the model's calls, and lets a failure reach the caller."""

    def __init__(self, history: ChatHistory, max_rounds: int) -> None:
        self.history = history
        self.max_rounds = max_rounds
        self.made: set[str | None] = set()
        self.last_text = ""

    async def __call__(self, context: AutoFunctionInvocationContext, next) -> None:
        if context.chat_history is not self.history:
            # A function is holding a chat of its own.
            await next(context)
            return
        self.check()
        if context.request_sequence_index + 1 >= self.max_rounds:
            raise RuntimeError(f"the model was not done after {self.max_rounds} rounds")
        # `next` would catch the function's error, and send its text to the model.
        result = await context.kernel.invoke(context.function, context.arguments)
        if result is None:
            raise RuntimeError("the step was cancelled")
        self.made.add(context.function_call_content.id)
        self.last_text = str(result)
        # Otherwise the model would read the repr of a prompt function's reply.
        context.function_result = FunctionResult(
            function=context.function.metadata, value=self.last_text
        )

    def check(self) -> None:
        """The SDK tells only the model when it refuses a call's name or arguments."""
        for message in self.history.messages:
            for item in message.items:
                if isinstance(item, FunctionResultContent) and item.id not in self.made:
                    raise RuntimeError(f"{item.name} was not called: {item.result}")


async def call_tools(
    kernel: Kernel, arguments: KernelArguments, goal: str, tools: list[str], rounds: int
) -> str:
    if not tools:
        # To the SDK, an empty filter means every function.
        return ""
    kernel = for_the_model(kernel)
    service = kernel.get_service(type=ChatCompletionClientBase)
    settings = service.instantiate_prompt_execution_settings(
        function_choice_behavior=FunctionChoiceBehavior.Auto(
            filters={"included_functions": tools},
            maximum_auto_invoke_attempts=rounds,
        )
    )
    given = json.dumps(dict(arguments), ensure_ascii=False, default=str)
    history = ChatHistory()
    history.add_system_message(INSTRUCTIONS)
    history.add_user_message(f"Goal: {goal}\\nArguments: {given}")

    calls = Calls(history, rounds)
    kernel.add_filter(FilterTypes.AUTO_FUNCTION_INVOCATION, calls)
    try:
        replies = await service.get_chat_message_contents(
            history, settings, kernel=kernel, arguments=arguments
        )
    finally:
        kernel.remove_filter(FilterTypes.AUTO_FUNCTION_INVOCATION, id(calls))
    calls.check()
    return calls.last_text if calls.made else str(replies[0])
'''

_FOR_A_PLAN = '''

def tools_of(kernel: Kernel) -> list[str]:
    """An unknown function is rejected here, before the model is asked."""
    for plugin, name in NEEDED:
        kernel.get_function(plugin, name)
    if TOOLS is None:
        functions = kernel.get_full_list_of_function_metadata()
    else:
        functions = [kernel.get_function(*tool).metadata for tool in TOOLS]
    return [function.fully_qualified_name for function in functions]


async def run(kernel: Kernel, arguments: KernelArguments) -> str:
    return await call_tools(kernel, arguments, GOAL, tools_of(kernel), MAX_ROUNDS)
'''

# A flow allows the model this many more rounds than the plan has steps.
_SPARE_ROUNDS = 10


def _translate(
    plan: Plan, goal: str, allow_missing: bool, tools: Sequence[str] | None = None
) -> str:
    """Return the source of a flow in which a model reaches the plan's goal by calling functions.

    The model is offered `tools`, or all of the kernel's functions if that is None. Unless
    `allow_missing` is set, the flow first checks that each function in the plan exists.
    """
    needed = [] if allow_missing else [step.function for step in plan.steps]
    constants = [
        f"GOAL = {py.literal(goal)}",
        "# The functions that the plan called.",
        f"NEEDED: list[tuple[str | None, str]] = {_function_list(needed)}",
        "# The functions on offer. None offers all of the kernel's.",
        f"TOOLS: list[tuple[str | None, str]] | None = {_function_list(tools)}",
        "# By default the SDK stops after five rounds, in silence.",
        f"MAX_ROUNDS = {len(plan.steps) + _SPARE_ROUNDS}",
    ]
    helpers = f"{any_goal.INSTRUCTIONS}\n{_CALLS}\n{any_goal.FOR_THE_MODEL}"
    return with_imports("\n".join([*constants, helpers]) + _FOR_A_PLAN)


def _function_list(functions: Iterable[str] | None) -> str:
    """Return the source of a list with a (plugin, name) pair per distinct function, or `None`."""
    if functions is None:
        return "None"
    rows = []
    for function in dict.fromkeys(functions):
        plugin, name = lookup_arguments(function)
        rows.append(f"{INDENT}({plugin}, {name}),")
    return "\n".join(["[", *rows, "]"]) if rows else "[]"


def _find_false_success(old: Trace, modern: Trace) -> CauseAndDetail | None:
    """Return a finding if a function-calling flow reported success although it went wrong.

    The cause is `error-sent-to-model` if only the model was told of a step's failure, and
    `step-cap` if the SDK's limit on rounds cut the steps short. Return None in any other case.
    """
    rounds = [event for event in modern.events if isinstance(event, dict) and "round" in event]
    if not rounds or modern.status != "completed":
        return None
    for step in modern.steps:
        if step.error and any(step.function in event["told_of_failure"] for event in rounds):
            return "error-sent-to-model", (
                f"{step.function} failed ({step.error}), but only the model was told, "
                "and the flow reported success"
            )
    if not rounds[-1]["tools"] and len(modern.steps) < len(old.steps):
        return "step-cap", (
            f"the SDK took the tools away after {len(rounds) - 1} rounds, with "
            f"{len(modern.steps)} of {len(old.steps)} steps done, and the flow reported success"
        )
    return None


TARGET = Target(
    translate=_translate,
    translator_for_tools=lambda tools: partial(_translate, tools=tools),
    cannot_resume="its only state is the chat, and a model decides anew how to go on from it",
    find_pitfall=_find_false_success,
    minimum_releases=(
        MinimumRelease("1.32.0", "which does not tell a filter what call it is making"),
    ),
)
