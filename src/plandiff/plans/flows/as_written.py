"""The plan as written: a flow with one explicit `kernel.invoke` for each step."""

import ast
from collections.abc import Mapping, Sequence

from plandiff.plans.flows import python_text as py
from plandiff.plans.plan import VARIABLE, Plan, Step

INDENT = "    "

# `kernel.invoke` takes these itself, so a step's argument of such a name must go another way.
_INVOKES_OWN = {"self", "function", "arguments", "function_name", "plugin_name", "metadata"}

TEXT_OF = """
def text_of(result: FunctionResult | None) -> str:
    if result is None:
        raise RuntimeError("the step was cancelled")
    return str(result)
"""
AS_ARGUMENTS = """
def as_arguments(given: Mapping[str, Any]) -> KernelArguments:
    arguments = copy(given) if isinstance(given, KernelArguments) else KernelArguments()
    arguments.update(given)
    return arguments
"""
_MERGED = """
def merged(arguments: KernelArguments, more: Mapping[str, object]) -> KernelArguments:
    combined = copy(arguments)
    combined.update(more)
    return combined
"""
_FIND = """
def find(kernel: Kernel, plugin: str | None, name: str) -> KernelFunction | None:
    try:
        return kernel.get_function(plugin, name)
    except (KernelFunctionNotFoundError, KernelPluginNotFoundError):
        return None
"""
_STANDARD_LIBRARY = {
    "collections": ["UserDict"],
    "collections.abc": ["Awaitable", "Collection", "Mapping"],
    "copy": ["copy"],
    "typing": ["Any"],
}
_SDK = {
    "semantic_kernel": ["Kernel"],
    "semantic_kernel.connectors.ai": ["FunctionChoiceBehavior"],
    "semantic_kernel.connectors.ai.chat_completion_client_base": ["ChatCompletionClientBase"],
    "semantic_kernel.contents": ["ChatHistory", "FunctionResultContent"],
    "semantic_kernel.exceptions": [
        "KernelFunctionNotFoundError",
        "KernelInvokeException",
        "KernelPluginNotFoundError",
    ],
    "semantic_kernel.filters": ["AutoFunctionInvocationContext", "FilterTypes"],
    "semantic_kernel.functions": [
        "FunctionResult",
        "KernelArguments",
        "KernelFunction",
        "KernelFunctionMetadata",
    ],
}
RESERVED = ("kernel", "arguments", "goal", "run", "text", "result", "copy", "as_arguments")


def translate(plan: Plan, goal: str, allow_missing: bool = False) -> str:
    """The source of a module with `async def run(kernel, arguments)`."""
    return _Translator(plan, plan.first_input(goal), allow_missing).module()


def assemble(body: Sequence[str], helpers: Sequence[str], goal: str, returns: str = "str") -> str:
    """A module from the lines of `run` with the helpers and the imports that those use."""
    parameters = ["kernel: Kernel", "arguments: Mapping[str, Any]"]
    parameters += ["*", "goal: str = GOAL"] * bool(goal)
    signature = py.call("", "async def run(", parameters, f") -> {returns}:")
    constants = [f"GOAL = {py.literal(goal)}", ""] * bool(goal)
    run = "\n".join([*constants, "", *signature, *body, ""])
    used = _names_in(run)
    # Last first, since a helper may call one that stands before it.
    for helper in reversed(helpers):
        used |= _names_in(helper) if _name_of(helper) in used else set()
    return with_imports("\n\n".join([run, *(h[1:] for h in helpers if _name_of(h) in used)]))


def with_imports(code: str) -> str:
    used = _names_in(code)
    standard = [f"import {name}" for name in ("json", "re") if name in used] + _imports(
        _STANDARD_LIBRARY, used
    )
    groups = ["\n".join(group) for group in (standard, _imports(_SDK, used)) if group]
    return "\n\n".join([*groups, code])


def _names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def _name_of(helper: str) -> str:
    return helper.partition("(")[0].split()[-1]


def _imports(modules: Mapping[str, Sequence[str]], used: set[str]) -> list[str]:
    lines = []
    for module, offered in modules.items():
        if names := [name for name in offered if name in used]:
            line = f"from {module} import {', '.join(names)}"
            wrapped = [f"from {module} import (", *(f"{INDENT}{name}," for name in names), ")"]
            lines += [line] if len(line) <= py.WIDTH else wrapped
    return lines


def name_functions(steps: Sequence[Step], names: py.Names) -> dict[str, str]:
    functions = dict.fromkeys(step.function for step in steps)
    return {f: names.new(f.rpartition("-")[2], f) for f in functions}


def lookup_arguments(function: str) -> list[str]:
    plugin, dash, name = function.partition("-")
    return [py.literal(plugin), py.literal(name)] if dash else ["None", py.literal(plugin)]


class _Translator:
    def __init__(self, plan: Plan, goal: str, allow_missing: bool) -> None:
        self._plan = plan
        self._goal = goal
        # Then any step may be skipped, and only `arguments` can tell what has been saved.
        self._allow_missing = allow_missing
        self._names = py.Names([*RESERVED, "text_of", "merged", "find"])
        self._functions = name_functions(plan.steps, self._names)
        self._locals: dict[str, str] = {}
        self._last_read = {
            name: index
            for index, step in enumerate(plan.steps)
            for value in step.arguments.values()
            for name in VARIABLE.findall(value)
        }

    def module(self) -> str:
        return assemble(self._body(), [AS_ARGUMENTS, TEXT_OF, _MERGED, _FIND], self._goal)

    def _body(self) -> list[str]:
        steps = self._plan.steps
        if not steps:
            return [f'{INDENT}return ""']
        lines = []
        # Looked up first, so that an unknown function stops the flow before any step.
        for function, name in self._functions.items():
            lookup = lookup_arguments(function)
            if self._allow_missing:
                lines += py.call(INDENT, f"{name} = find(", ["kernel", *lookup])
            else:
                lines += py.call(INDENT, f"{name} = kernel.get_function(", lookup)
        lines.append("")
        lines.append(f"{INDENT}arguments = as_arguments(arguments)")
        if self._goal:
            lines.append(f'{INDENT}arguments.setdefault("input", goal)')
        if self._allow_missing:
            lines.append(f'{INDENT}text = ""')
        spacious = self._allow_missing or any(step.saves or step.comments for step in steps)
        for index, step in enumerate(steps):
            if spacious and lines[-1]:
                lines.append("")
            lines += self._step(index, step)
        for remark in self._plan.closing_comments:
            lines += py.comment(remark, INDENT)
        return [*lines, f"{INDENT}return text"]

    def _step(self, index: int, step: Step) -> list[str]:
        function = self._functions[step.function]
        lines = [line for remark in step.comments for line in py.comment(remark, INDENT)]
        indent = INDENT
        if self._allow_missing:
            lines.append(f"{INDENT}if {function}:")
            indent += INDENT
        has_text = index > 0 and not self._allow_missing
        values = {"input": "text"} if has_text else {}
        lookups: dict[str, str] = {}
        values |= {k: self._value(v, has_text, lookups) for k, v in step.arguments.items()}
        values |= {name: py.value(given) for name, given in step.values.items()}
        lines += [f"{indent}{local} = {code}" for code, local in lookups.items()]
        lines += self._invoke(indent, function, values)
        for name in dict.fromkeys([*step.saves, *["input"] * self._allow_missing]):
            targets = f"arguments[{py.literal(name)}]"
            if self._is_read_later(name, index):
                local = self._locals.get(name) or self._names.new(name, f"{name}_text")
                self._locals[name] = local
                targets += f" = {local}"
            lines.append(f"{indent}{targets} = text")
        return lines

    def _is_read_later(self, name: str, index: int) -> bool:
        if self._allow_missing or name in ("input", "INPUT"):
            return False
        return self._last_read.get(name, -1) > index

    def _invoke(self, indent: str, function: str, values: Mapping[str, str]) -> list[str]:
        awkward = {
            k: v for k, v in values.items() if k in _INVOKES_OWN or not py.is_keyword_argument(k)
        }
        shared = "copy(arguments)"
        if awkward:
            entries = ", ".join(f"{py.literal(name)}: {value}" for name, value in awkward.items())
            shared = f"merged(arguments, {{{entries}}})"
        arguments = [function, shared, *(f"{k}={v}" for k, v in values.items() if k not in awkward)]
        short = py.call(indent, "text = text_of(await kernel.invoke(", arguments, "))")
        if len(short) == 1:
            return short
        long = py.call(indent, "result = await kernel.invoke(", arguments)
        return [*long, f"{indent}text = text_of(result)"]

    def _value(self, template: str, has_text: bool, lookups: dict[str, str]) -> str:
        """An attribute's expression. What must be looked up ahead of it is added to `lookups`."""
        texts, names = VARIABLE.split(template)[::2], VARIABLE.findall(template)
        if not names:
            return py.literal(template)
        codes = [self._variable(name, has_text) for name in names]
        if texts == ["", ""]:
            return codes[0] if codes[0].isidentifier() else f"str({codes[0]})"
        for index, (name, code) in enumerate(zip(names, codes, strict=True)):
            if not code.isidentifier():
                if code not in lookups:
                    lookups[code] = self._names.new(name, f"{name}_value")
                codes[index] = lookups[code]
        return py.f_string(list(zip(texts, [*codes, ""], strict=True)))

    def _variable(self, name: str, has_text: bool) -> str:
        key = "input" if name == "INPUT" else name
        if key == "input" and has_text:
            return "text"
        if key == "input" and self._goal:
            return 'arguments["input"]'
        lookup = f"arguments.get({py.literal(key)}, {py.literal('$' + name)})"
        return self._locals.get(key, lookup)
