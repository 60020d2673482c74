"""This module writes the part of a flow that the workflow runtimes share.

That part is the plan as written, as a table of steps. Each target adds its own wiring: the code
that joins the steps together on its runtime.
"""

from collections.abc import Sequence

from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import INDENT, lookup_arguments
from plandiff.plans.plan import Plan

# The shared code below needs these imports. Each target adds those that its wiring needs.
STANDARD_IMPORTS = (
    "import re",
    "from dataclasses import dataclass, field",
    "from typing import Any",
)
SDK_IMPORTS = (
    "from semantic_kernel import Kernel",
    "from semantic_kernel.functions import KernelArguments",
)

_STEP = r"""
# The run's arguments, the saved variables and `input`: all that passes from step to step.
Variables = dict[str, Any]


@dataclass(frozen=True)
class Step:
    plugin: str | None
    function: str
    attributes: dict[str, str] = field(default_factory=dict)
    saves: tuple[str, ...] = ()
    # Arguments in which nothing is expanded.
    values: Variables = field(default_factory=dict)

    def arguments(self, variables: Variables) -> KernelArguments:
        def expand(found: re.Match[str]) -> str:
            name = "input" if found[1] == "INPUT" else found[1]
            return str(variables.get(name, found[0]))

        arguments = KernelArguments()
        arguments.update(variables | self.values)
        for name, text in self.attributes.items():
            arguments[name] = re.sub(r"\$(\w+)", expand, text)
        return arguments

    def after(self, variables: Variables, text: str) -> Variables:
        return variables | dict.fromkeys([*self.saves, "input"], text)

    async def perform(self, kernel: Kernel, variables: Variables) -> Variables:
        function = kernel.get_function(self.plugin, self.function)
        result = await kernel.invoke(function, self.arguments(variables))
        if result is None:
            raise RuntimeError("the step was cancelled")
        return self.after(variables, str(result))
"""

_ALL_STEPS = '''
def steps_for(kernel: Kernel) -> list[Step]:
    """An unknown function is rejected here, before any step runs."""
    for step in STEPS:
        kernel.get_function(step.plugin, step.function)
    return STEPS
'''

_KNOWN_STEPS = '''
def steps_for(kernel: Kernel) -> list[Step]:
    """A step whose function is unknown is left out."""
    known = {
        (plugin, function.name)
        for function in kernel.get_full_list_of_function_metadata()
        for plugin in (function.plugin_name, None)
    }
    return [step for step in STEPS if (step.plugin, step.function) in known]
'''

_FIRST_VARIABLES = """
def first_variables(arguments: KernelArguments) -> Variables:
    return {"input": GOAL, **arguments} if GOAL else dict(arguments)
"""


def write_flow(
    wiring: str,
    runtime_imports: Sequence[str],
    standard_imports: Sequence[str],
    plan: Plan,
    goal: str,
    allow_missing: bool,
) -> str:
    """Return a flow's source: the imports, the shared code, the plan's steps, and then `wiring`.

    The first three arguments are the target's own, and hold no text from the plan. With
    `allow_missing`, the flow leaves out a step whose function is unknown, and does not fail.
    """
    import_blocks = [
        _import_block([*STANDARD_IMPORTS, *standard_imports]),
        _import_block([*SDK_IMPORTS, *runtime_imports]),
    ]
    table = "\n".join([f"GOAL = {py.literal(plan.first_input(goal))}", *_step_table(plan)])
    steps_for = _KNOWN_STEPS if allow_missing else _ALL_STEPS
    parts = [_STEP, table, steps_for, _FIRST_VARIABLES, wiring]
    body = "\n\n\n".join(part.strip("\n") for part in parts)
    return "\n\n".join([*import_blocks, body]) + "\n"


def _import_block(statements: Sequence[str]) -> str:
    """Return import statements as one sorted block, without duplicates."""
    return "\n".join(sorted(set(statements), key=_import_sort_key))


def _import_sort_key(statement: str) -> tuple[bool, str]:
    """Return a key that sorts `import` statements before `from` ones, and each by module."""
    return statement.startswith("from "), statement.split()[1]


def _step_table(plan: Plan) -> list[str]:
    """Return the lines that define `STEPS`, with a `Step(...)` for each step and its comments."""
    if not plan.steps:
        return ["STEPS: list[Step] = []"]
    lines = []
    for step in plan.steps:
        for comment in step.comments:
            lines += py.comment(comment, INDENT)
        arguments = lookup_arguments(step.function)
        if step.arguments:
            arguments.append(py.value(step.arguments))
        if step.saves:
            names = ", ".join(map(py.literal, step.saves))
            trailing_comma = "," if len(step.saves) == 1 else ""
            arguments.append(f"saves=({names}{trailing_comma})")
        if step.values:
            arguments.append(f"values={py.value(step.values)}")
        lines += py.call(INDENT, "Step(", arguments, "),")
    for comment in plan.closing_comments:
        lines += py.comment(comment, INDENT)
    return ["STEPS = [", *lines, "]"]
