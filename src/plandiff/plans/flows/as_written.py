"""This module translates a plan as written into a flow with one `kernel.invoke` for each step.

Such a flow has none of the old executor's quirks. The other flow writers also use this module, to
assemble a flow's source and its imports.
"""

import ast
from collections.abc import Mapping, Sequence

from plandiff.plans.flows import python_text as py
from plandiff.plans.plan import VARIABLE, Plan, Step

INDENT = "    "

# `kernel.invoke` has parameters of these names, so a step's argument cannot use one as a keyword.
INVOKE_PARAMETERS = {"self", "function", "arguments", "function_name", "plugin_name", "metadata"}

# These are the sources of the helper functions that a flow may include.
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

# These are the names that a flow may import, by module.
_STANDARD_LIBRARY_NAMES = {
    "collections": ["UserDict"],
    "collections.abc": ["Awaitable", "Collection", "Mapping"],
    "contextlib": ["suppress"],
    "copy": ["copy"],
    "typing": ["Any"],
}
_SDK_NAMES = {
    "semantic_kernel": ["Kernel"],
    "semantic_kernel.connectors.ai": ["FunctionChoiceBehavior"],
    "semantic_kernel.connectors.ai.chat_completion_client_base": ["ChatCompletionClientBase"],
    "semantic_kernel.contents": ["ChatHistory", "FunctionCallContent", "FunctionResultContent"],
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

# A flow uses these names itself, so no variable that is named after the plan may take one.
RESERVED_NAMES = ("kernel", "arguments", "goal", "run", "text", "result", "copy", "as_arguments")


def translate(plan: Plan, goal: str, allow_missing: bool = False) -> str:
    """Return the source of a module with `async def run(kernel, arguments)` that runs the plan.

    With `allow_missing`, the flow skips a step whose function is unknown. Without it, the flow
    fails before its first step.
    """
    return _Translator(plan, plan.first_input(goal), allow_missing).write_module()


def assemble_module(
    body: Sequence[str], helpers: Sequence[str], goal: str, return_type: str = "str"
) -> str:
    """Return a module's source, given the lines of its `run` function and the helpers' sources.

    Only the helpers and the imports that the code uses are included.
    """
    parameters = ["kernel: Kernel", "arguments: Mapping[str, Any]"]
    constants = []
    if goal:
        parameters += ["*", "goal: str = GOAL"]
        constants += [f"GOAL = {py.literal(goal)}", ""]
    signature = py.call("", "async def run(", parameters, f") -> {return_type}:")
    return assemble("\n".join([*constants, "", *signature, *body, ""]), helpers)


def assemble(run_source: str, helpers: Sequence[str]) -> str:
    """Return a flow's code together with those of the helpers and the imports that it uses."""
    used_names = _names_in(run_source)
    # The last helper is looked at first, since a helper may call one that stands before it.
    for helper in reversed(helpers):
        if _helper_name(helper) in used_names:
            used_names |= _names_in(helper)
    used_helpers = [h.removeprefix("\n") for h in helpers if _helper_name(h) in used_names]
    return with_imports("\n\n".join([run_source, *used_helpers]))


def with_imports(code: str) -> str:
    """Return `code` preceded by imports of the standard library and SDK names that it uses."""
    used_names = _names_in(code)
    standard_imports = [f"import {module}" for module in ("json", "re") if module in used_names]
    standard_imports += _import_lines(_STANDARD_LIBRARY_NAMES, used_names)
    sdk_imports = _import_lines(_SDK_NAMES, used_names)
    groups = ["\n".join(group) for group in (standard_imports, sdk_imports) if group]
    return "\n\n".join([*groups, code])


def _names_in(source: str) -> set[str]:
    """Return every bare name that some source reads or assigns."""
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def _helper_name(helper: str) -> str:
    """Return the name of the function that a helper's source defines."""
    return helper.partition("(")[0].split()[-1]


def _import_lines(names_by_module: Mapping[str, Sequence[str]], used_names: set[str]) -> list[str]:
    """Return the lines of the `from ... import` statements for the names that are used."""
    lines = []
    for module, module_names in names_by_module.items():
        names = [name for name in module_names if name in used_names]
        if not names:
            continue
        single_line = f"from {module} import {', '.join(names)}"
        if len(single_line) <= py.WIDTH:
            lines.append(single_line)
        else:
            lines += [f"from {module} import (", *(f"{INDENT}{name}," for name in names), ")"]
    return lines


def name_functions(steps: Sequence[Step], names: py.NameAllocator) -> dict[str, str]:
    """Return a new variable name from `names` for each function that the steps call."""
    function_locals = {}
    for function in dict.fromkeys(step.function for step in steps):
        without_plugin = function.rpartition("-")[2]
        function_locals[function] = names.new(without_plugin, function)
    return function_locals


def lookup_arguments(function: str) -> list[str]:
    """Return the source of the two arguments with which `kernel.get_function` finds a function.

    They are the plugin's name, which is `None` if `function` has no dash, and the function's name.
    """
    plugin, dash, name = function.partition("-")
    if not dash:
        return ["None", py.literal(function)]
    return [py.literal(plugin), py.literal(name)]


class _Translator:
    """A _Translator writes the flow for one plan as written."""

    def __init__(self, plan: Plan, goal: str, allow_missing: bool) -> None:
        self._plan = plan
        self._goal = goal
        # If missing functions are allowed, any step may be skipped. Saved values are then read
        # from `arguments`, because a local variable might never have been assigned.
        self._allow_missing = allow_missing
        self._names = py.NameAllocator([*RESERVED_NAMES, "text_of", "merged", "find"])
        # The flow's local variable for each function, and for each plan variable saved so far.
        self._function_locals = name_functions(plan.steps, self._names)
        self._saved_locals: dict[str, str] = {}
        # The index of the last step that reads each plan variable.
        self._last_read = {
            name: index
            for index, step in enumerate(plan.steps)
            for value in step.arguments.values()
            for name in VARIABLE.findall(value)
        }

    def write_module(self) -> str:
        """Return the source of the whole flow."""
        helpers = [AS_ARGUMENTS, TEXT_OF, _MERGED, _FIND]
        return assemble_module(self._body_lines(), helpers, self._goal)

    def _body_lines(self) -> list[str]:
        """Return the lines of the body of the flow's `run`."""
        steps = self._plan.steps
        if not steps:
            return [f'{INDENT}return ""']
        lines = []
        # Functions are looked up first, so that an unknown one stops the flow before any step.
        for function, local in self._function_locals.items():
            lookup = lookup_arguments(function)
            if self._allow_missing:
                lines += py.call(INDENT, f"{local} = find(", ["kernel", *lookup])
            else:
                lines += py.call(INDENT, f"{local} = kernel.get_function(", lookup)
        lines.append("")
        lines.append(f"{INDENT}arguments = as_arguments(arguments)")
        if self._goal:
            lines.append(f'{INDENT}arguments.setdefault("input", goal)')
        if self._allow_missing:
            lines.append(f'{INDENT}text = ""')
        needs_blank_lines = self._allow_missing or any(s.saves or s.comments for s in steps)
        for index, step in enumerate(steps):
            if needs_blank_lines and lines[-1]:
                lines.append("")
            lines += self._step_lines(index, step)
        for comment in self._plan.closing_comments:
            lines += py.comment(comment, INDENT)
        return [*lines, f"{INDENT}return text"]

    def _step_lines(self, index: int, step: Step) -> list[str]:
        """Return the lines for one step: its comments, its call, and the saving of its text."""
        function = self._function_locals[step.function]
        lines = [line for comment in step.comments for line in py.comment(comment, INDENT)]
        indent = INDENT
        if self._allow_missing:
            lines.append(f"{INDENT}if {function}:")
            indent += INDENT

        input_is_in_text = index > 0 and not self._allow_missing
        expressions = {"input": "text"} if input_is_in_text else {}
        lookups: dict[str, str] = {}
        for name, template in step.arguments.items():
            expressions[name] = self._attribute_expression(template, input_is_in_text, lookups)
        for name, value in step.values.items():
            expressions[name] = py.value(value)
        lines += [f"{indent}{local} = {lookup}" for lookup, local in lookups.items()]
        lines += self._invoke_lines(indent, function, expressions)

        saved_names = list(step.saves)
        if self._allow_missing:
            saved_names.append("input")
        for name in dict.fromkeys(saved_names):
            targets = f"arguments[{py.literal(name)}]"
            if self._needs_local(name, index):
                if name not in self._saved_locals:
                    self._saved_locals[name] = self._names.new(name, f"{name}_text")
                targets += f" = {self._saved_locals[name]}"
            lines.append(f"{indent}{targets} = text")
        return lines

    def _needs_local(self, name: str, index: int) -> bool:
        """Check whether a later step will read a variable saved by step `index` from a local."""
        if self._allow_missing or name in ("input", "INPUT"):
            return False
        return self._last_read.get(name, -1) > index

    def _invoke_lines(
        self, indent: str, function: str, expressions: Mapping[str, str]
    ) -> list[str]:
        """Return the lines that invoke a function and put its result in `text`.

        `expressions` has the source of each argument. An argument whose name cannot be a keyword
        is merged into a copy of `arguments` instead.
        """
        keywords = []
        merged_entries = []
        for name, expression in expressions.items():
            if name in INVOKE_PARAMETERS or not py.is_keyword_argument(name):
                merged_entries.append(f"{py.literal(name)}: {expression}")
            else:
                keywords.append(f"{name}={expression}")
        kernel_arguments = "copy(arguments)"
        if merged_entries:
            kernel_arguments = "merged(arguments, {" + ", ".join(merged_entries) + "})"
        arguments = [function, kernel_arguments, *keywords]
        nested_call = py.call(indent, "text = text_of(await kernel.invoke(", arguments, "))")
        if len(nested_call) == 1:
            return nested_call
        separate_call = py.call(indent, "result = await kernel.invoke(", arguments)
        return [*separate_call, f"{indent}text = text_of(result)"]

    def _attribute_expression(
        self, template: str, input_is_in_text: bool, lookups: dict[str, str]
    ) -> str:
        """Return the expression for an attribute's text with its `$NAME`s filled in.

        An f-string here holds only plain names. Any other expression that it needs is added to
        `lookups`, with a new local's name as its value, for the caller to assign beforehand.
        """
        names = VARIABLE.findall(template)
        if not names:
            return py.literal(template)
        expressions = [self._variable_expression(name, input_is_in_text) for name in names]
        texts_around_names = VARIABLE.split(template)[::2]
        is_lone_variable = texts_around_names == ["", ""]
        if is_lone_variable:
            (expression,) = expressions
            return expression if expression.isidentifier() else f"str({expression})"
        fields = []
        for name, expression in zip(names, expressions, strict=True):
            if expression.isidentifier():
                fields.append(expression)
            else:
                if expression not in lookups:
                    lookups[expression] = self._names.new(name, f"{name}_value")
                fields.append(lookups[expression])
        return py.f_string(list(zip(texts_around_names, [*fields, ""], strict=True)))

    def _variable_expression(self, name: str, input_is_in_text: bool) -> str:
        """Return the expression for one `$NAME`, which stays literal if nothing has that name.

        `input_is_in_text` says whether the flow's local `text` holds the step's input.
        """
        key = "input" if name == "INPUT" else name
        if key == "input" and input_is_in_text:
            return "text"
        if key == "input" and self._goal:
            return 'arguments["input"]'
        if key in self._saved_locals:
            return self._saved_locals[key]
        return f"arguments.get({py.literal(key)}, {py.literal('$' + name)})"
