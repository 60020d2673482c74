"""The plan as written, as a table of steps that each runtime's flow then wires together."""

from collections.abc import Sequence

from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import INDENT, lookup_arguments
from plandiff.plans.plan import Plan

# The source needs these, along with the runtime's own imports.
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


def flow_from(
    wiring: str,
    imports: Sequence[str],
    standard: Sequence[str],
    plan: Plan,
    goal: str,
    allow_missing: bool,
) -> str:
    """A flow's source. `wiring` is the runtime's part, and holds no text of the plan's."""
    heads = [[*STANDARD_IMPORTS, *standard], [*SDK_IMPORTS, *imports]]
    head = "\n\n".join("\n".join(sorted(set(group), key=_import_order)) for group in heads)
    table = "\n".join([f"GOAL = {py.literal(plan.first_input(goal))}", *_table(plan)])
    parts = [_STEP, table, _KNOWN_STEPS if allow_missing else _ALL_STEPS, _FIRST_VARIABLES, wiring]
    return head + "\n\n" + "\n\n\n".join(part.strip("\n") for part in parts) + "\n"


def _import_order(line: str) -> tuple[bool, str]:
    return line.startswith("from "), line.split()[1]


def _table(plan: Plan) -> list[str]:
    if not plan.steps:
        return ["STEPS: list[Step] = []"]
    lines = []
    for step in plan.steps:
        lines += [line for remark in step.comments for line in py.comment(remark, INDENT)]
        arguments = lookup_arguments(step.function)
        if step.arguments:
            entries = (f"{py.literal(k)}: {py.literal(v)}" for k, v in step.arguments.items())
            arguments.append("{" + ", ".join(entries) + "}")
        if step.saves:
            names = ", ".join(map(py.literal, step.saves))
            arguments.append(f"saves=({names}{',' * (len(step.saves) == 1)})")
        if step.values:
            arguments.append(f"values={py.value(step.values)}")
        lines += py.call(INDENT, "Step(", arguments, "),")
    lines += [line for remark in plan.closing_comments for line in py.comment(remark, INDENT)]
    return ["STEPS = [", *lines, "]"]
