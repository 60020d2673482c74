"""This module writes the code that runs a list of functions as a plan built by hand ran them."""

from plandiff.plans.executors import QUIRKS
from plandiff.plans.executors.executor import Executor
from plandiff.plans.flows.as_written import INDENT, assemble
from plandiff.plans.flows.preserving_helpers import sources

_DOCSTRING = '"""Call some functions in turn, in place of a Plan."""'
_SIGNATURE = '''
async def run_in_turn(
    kernel: Kernel, steps: list[Any], arguments: Mapping[str, Any], goal: str = ""
) -> FunctionResult:
    """Give each function the text of the one before as its input, and return the last text."""
'''


def write_module(executor: Executor) -> str:
    """Return the source of a module with `run_in_turn`, which keeps an executor's quirks."""

    def comment_on(quirk: str) -> list[str]:
        return [f"# {quirk}: {QUIRKS[quirk].comment}"] if executor.has(quirk) else []

    call = "kernel.invoke(function, step)"
    if executor.has("swallowed-error"):
        call = f"attempt({call})"
    if executor.has("input-passed-on"):
        text = f"text_or_input(await {call}, step)"
    else:
        text = f"{'first_item' if executor.has('list-as-text') else 'text_of'}(await {call})"
    first_input = ['step.setdefault("input", goal or None)']
    if executor.has_context:
        first_input = [*comment_on("goal-as-input"), 'step["input"] = step["input"] or goal']
    step = [
        "step = copy(variables)",
        *first_input,
        *(
            line
            for quirk in ("swallowed-error", "list-as-text", "input-passed-on")
            for line in comment_on(quirk)
        ),
        f'text = variables["input"] = {text}',
    ]
    body = [
        f"variables = {'folded' if executor.has_context else 'as_arguments'}(arguments)",
        'text = ""',
        "for function in steps:",
        *(INDENT + line for line in step),
        "return as_result(text)",
    ]
    code = _SIGNATURE + "".join(f"{INDENT}{line}\n" for line in body)
    kept_quirks = {quirk.name for quirk in executor.quirks}
    return f"{_DOCSTRING}\n\n{assemble(code, sources(executor, kept_quirks))}"
