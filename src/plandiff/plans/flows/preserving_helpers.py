"""The helpers that a preserving flow may carry, as source."""

from collections.abc import Set

ATTEMPT = '''
async def attempt(call: Awaitable[FunctionResult | None]) -> FunctionResult | None:
    """A failed step gives no result, and the flow goes on. The SDK logs the error."""
    try:
        return await call
    except KernelInvokeException:
        return None
'''

TEXT_OR_BLANK = """
def text_of(result: FunctionResult | None) -> str:
    return "" if result is None else str(result)
"""

FIRST_ITEM = """
def first_item(result: FunctionResult | None) -> str:
    if result and isinstance(result.value, list) and result.value:
        return str(result.value[0])
    return text_of(result)
"""

DICTS_WHOLE = '''
def keep_dicts_whole(variables: KernelArguments, *names: str) -> None:
    """Have the SDK convert a dict with `str(value)`, not `str(**value)`."""
    # Named so that a failed conversion is worded as before.
    wrapper = type("dict", (UserDict,), {})
    for name in names:
        if isinstance(variables.get(name), dict):
            variables[name] = wrapper(variables[name])
'''

_EXPAND_BY_REPLACING = r'''
def expand(text: str, variables: Mapping[str, Any]) -> str:
    """Replace each $NAME wherever it occurs, longest name first."""
    for name in sorted(re.findall(r"\$(\w+)", text), key=len, reverse=True):
        if name in variables:
            text = text.replace(f"${name}", VALUE)
    return text
'''

_EXPAND_ONCE = r"""
def expand(text: str, variables: Mapping[str, Any]) -> str:
    parts = re.split(r"(\$\w+)", text)
    for index, part in enumerate(parts):
        if index % 2 and (name := part[1:]) in variables:
            parts[index] = VALUE
    return "".join(parts)
"""


def expand(quirks: Set[str]) -> str:
    strict = "non-text-variable" in quirks
    if "over-expanded" in quirks:
        value = "variables[name]" if strict else "str(variables[name])"
        return _EXPAND_BY_REPLACING.replace("VALUE", value)
    # `str.replace` is what raised the old executor's TypeError.
    value = "part.replace(part, variables[name])" if strict else "str(variables[name])"
    return _EXPAND_ONCE.replace("VALUE", value)
