import json
import re
from collections.abc import Awaitable, Mapping
from copy import copy

from semantic_kernel import Kernel
from semantic_kernel.exceptions import KernelInvokeException
from semantic_kernel.functions import FunctionResult, KernelArguments, KernelFunction


async def run(kernel: Kernel, arguments: KernelArguments) -> str:
    list_pets = kernel.get_function("Pets", "listPets")
    reserve_pet = kernel.get_function("Pets", "reservePet")
    variables = copy(arguments)

    step = copy(variables)
    # caller-overrides-plan: the caller's value beats the plan's
    step.setdefault("query_params", '{"kind": "cat"}')
    # request-changed: an operation's parameters go by name, not in groups
    # swallowed-error: if this fails, go on with empty text
    text = variables["input"] = text_of(await attempt(invoke_operation(kernel, list_pets, step)))

    step = copy(variables)
    step.setdefault("path_params", '{"petId": "7"}')
    # non-text-variable: a variable that is not a string raises TypeError
    if "request_body" not in step:
        step["request_body"] = expand('{"customer": "$NAME", "days": 2}', variables)
    text = variables["input"] = text_of(await attempt(invoke_operation(kernel, reserve_pet, step)))
    return text


async def attempt(call: Awaitable[FunctionResult | None]) -> FunctionResult | None:
    try:
        return await call
    except KernelInvokeException:
        return None


def text_of(result: FunctionResult | None) -> str:
    return "" if result is None else str(result)


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replace each $NAME wherever it occurs, longest name first."""
    for name in sorted(re.findall(r"\$(\w+)", text), key=len, reverse=True):
        if name in variables:
            text = text.replace(f"${name}", variables[name])
    return text


async def invoke_operation(
    kernel: Kernel, operation: KernelFunction, step: KernelArguments
) -> FunctionResult | None:
    named = KernelArguments()
    keys = "path_params", "query_params", "headers", "request_body"
    given = [step[key] for key in keys if step.get(key) is not None]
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
