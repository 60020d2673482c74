"""This module holds the source of the helper functions that a preserving flow may include.

A preserving flow is generated code that reproduces an old executor's quirks. The words NOT_NONE,
KEY, VALUE and PART in the sources are placeholders, which `sources` fills in.
"""

from collections.abc import Set

from plandiff.plans.executors.executor import Executor
from plandiff.plans.flows.as_written import AS_ARGUMENTS, TEXT_OF

# These are the helpers' names, which the flow's variables must avoid.
NAMES = (
    "attempt",
    "text_of",
    "text_or_input",
    "first_item",
    "folded",
    "renamed",
    "expand",
    "requiring",
    "invoke_operation",
    "keep_dicts_whole",
    "as_result",
)

AS_RESULT = """
def as_result(text: str) -> FunctionResult:
    plan = KernelFunctionMetadata(name="plan", is_prompt=False)
    return FunctionResult(function=plan, value=text)
"""

_ATTEMPT = """
async def attempt(call: Awaitable[FunctionResult | None]) -> FunctionResult | None:
    try:
        return await call
    except KernelInvokeException:
        return None
"""

_TEXT_OR_BLANK = """
def text_of(result: FunctionResult | None) -> str:
    return "" if result is None else str(result)
"""

_FIRST_ITEM = """
def first_item(result: FunctionResult | None) -> str:
    value = result and result.value
    return str(value[0]) if isinstance(value, list) and value else text_of(result)
"""

_TEXT_OR_INPUT = """
def text_or_input(result: FunctionResult | None, step: KernelArguments) -> str:
    return str(step["input"] if result is None or result.value is None else result)
"""

_FOLDED = """
def folded(arguments: Mapping[str, Any]) -> KernelArguments:
    variables = KernelArguments(input="")
    variables.update({k.lower(): v for k, v in arguments.items() if v is not None})
    return variables
"""

_RENAMED = """
def renamed(step: KernelArguments, names: Mapping[str, str]) -> KernelArguments:
    more = copy(step)
    more.update({new: step[old] for new, old in names.items() if old in step})
    return more
"""

_REQUIRING = """
def requiring(function: KernelFunction, *names: str) -> KernelFunction:
    stricter = function.function_copy()
    for parameter in stricter.parameters:
        parameter.is_required = parameter.is_required or parameter.name in names
    return stricter
"""

_DICTS_WHOLE = '''
def keep_dicts_whole(variables: KernelArguments, *names: str) -> None:
    """Have the SDK convert a dict with `str(value)`, not `str(**value)`."""
    # Named so that a failed conversion is worded as before.
    wrapper = type("dict", (UserDict,), {})
    for name in names:
        if isinstance(variables.get(name), dict):
            variables[name] = wrapper(variables[name])
'''

_INVOKE_OPERATION = """
async def invoke_operation(
    kernel: Kernel, operation: KernelFunction, step: KernelArguments
) -> FunctionResult | None:
    named = KernelArguments()
    keys = "path_params", "query_params", "headers", "request_body"
    given = [step[key] for key in keys if step.get(key)NOT_NONE]
    try:
        groups = [json.loads(g) if isinstance(g, str) else g for g in given]
    except ValueError as error:
        raise KernelInvokeException(f"{operation.name} got no JSON") from error
    while groups:
        for name, value in (groups.pop() or {}).items():
            if isinstance(value, dict):
                groups.append(value)
            else:
                named[re.sub(r"[^0-9A-Za-z_]+", "_", name)] = value
    return await kernel.invoke(operation, named)
"""

_EXPAND_BY_REPLACING = r'''
def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replace each $NAME wherever it occurs, longest name first."""
    for name in sorted(re.findall(r"\$(\w+)", text), key=len, reverse=True):
        if KEY in variables:
            text = text.replace(f"${name}", VALUE)
    return text
'''

_EXPAND_ONCE = r"""
def expand(text: str, variables: Mapping[str, str]) -> str:
    parts = re.split(r"(\$\w+)", text)
    for index, part in enumerate(parts):
        if index % 2 and (name := PART) in variables:
            parts[index] = VALUE
    return "".join(parts)
"""


def sources(executor: Executor, kept_quirks: Set[str]) -> list[str]:
    """Return the source of every helper that a flow could call, in the form its quirks need."""
    text_of = _TEXT_OR_BLANK if "swallowed-error" in kept_quirks else TEXT_OF
    # In a context, a group of OpenAPI arguments that was not given is empty text, and not None.
    group_test = "" if executor.has_context else " is not None"
    return [
        AS_ARGUMENTS,
        AS_RESULT,
        _ATTEMPT,
        text_of,
        _TEXT_OR_INPUT,
        _FIRST_ITEM,
        _FOLDED,
        _RENAMED,
        _REQUIRING,
        _expand_source(executor),
        _INVOKE_OPERATION.replace("NOT_NONE", group_test),
        _DICTS_WHOLE,
    ]


def _expand_source(executor: Executor) -> str:
    """Return the source of the `expand` helper, which replaces `$NAME`s as this executor does."""
    needs_text = executor.has("non-text-variable")
    lower_call = ".lower()" if executor.has("name-case") else ""
    if executor.has("over-expanded"):
        value = "variables[KEY]" if needs_text else "str(variables[KEY])"
        return _EXPAND_BY_REPLACING.replace("VALUE", value).replace("KEY", f"name{lower_call}")
    # `str.replace` is what raised the old executor's TypeError.
    value = "part.replace(part, variables[name])" if needs_text else "str(variables[name])"
    return _EXPAND_ONCE.replace("VALUE", value).replace("PART", f"part[1:]{lower_call}")
