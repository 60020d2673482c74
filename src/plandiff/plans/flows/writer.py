"""This module has the base class for writing preserving flows.

A preserving flow is a Python module that runs a plan on the modern SDK, and reproduces the quirks
of the old executor. The base class writes the function look-ups, each step's call and result, and
the helpers. Subclasses write how each step gets its arguments.

In the generated code, `variables` holds what the executor carried from step to step, and `step`
holds one step's arguments, starting as a copy of `variables`. So `step.setdefault` stands for an
attribute that loses to a variable of the same name.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from plandiff.plans.executors import QUIRKS
from plandiff.plans.executors.executor import Attribute, Executor
from plandiff.plans.flows import as_written
from plandiff.plans.flows import preserving_helpers as helpers
from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import INDENT
from plandiff.plans.plan import VARIABLE, Plan, Step, contract_for
from plandiff.worker.wire import GROUPED_ARGUMENTS, INJECTED_PARAMETERS, Contract

PLAIN_TYPES = ("str", "int", "float", "bool")

_RESERVED_NAMES = (*as_written.RESERVED_NAMES, "variables", "step", "re", "json")


class FlowSpec(NamedTuple):
    """A `FlowSpec` holds the plan and the other facts from which a preserving flow is written."""

    plan: Plan
    goal: str
    # Whether the old parser was told to allow steps whose function is unknown.
    allow_missing: bool
    # The names of the arguments for which a caller is known to pass a dict, whatever their type.
    dicts: Set[str]
    # The contracts (the signatures) of the kernel's functions on the old side and the modern side.
    old: Sequence[Contract]
    modern: Sequence[Contract]
    # Whether the flow is to return a FunctionResult, as a plan did, and not only the text.
    gives_result: bool = False


class Writer(ABC):
    """A Writer writes the source of one preserving flow, reproducing the quirks of `executor`.

    The order of calls matters. Any method that calls `_keep_quirk` may write a comment line, even
    if its main job is to return an expression or an answer.
    """

    def __init__(self, spec: FlowSpec, executor: Executor) -> None:
        self._spec = spec
        self._goal = spec.goal
        self._executor = executor
        self._steps = executor.interpret(spec.plan).steps

        # These three dicts are keyed by `Step.function`.
        self._old_contracts = {
            step.function: executor.find_contract(step, spec.old) for step in self._steps
        }
        self._resolved_steps = {step.function: self._resolve(step) for step in self._steps}
        self._modern_contracts = {
            function: contract_for(step, spec.modern)
            for function, step in self._resolved_steps.items()
        }

        starts_despite_unknown = spec.allow_missing or executor.has("late-lookup")
        steps_to_look_up = [
            self._resolved_steps[step.function]
            for step in self._steps
            if self._old_contracts[step.function] or not starts_despite_unknown
        ]
        names = py.NameAllocator([*_RESERVED_NAMES, *helpers.NAMES])
        # The flow's local variable for each function that it looks up, by resolved name.
        self._function_locals = as_written.name_functions(steps_to_look_up, names)

        # The lines of the body of the flow's `run`.
        self._lines: list[str] = []
        self._kept_quirks: set[str] = set()
        # The names that the steps written so far put into `variables`.
        self._saved_names: set[str] = set()

    def _resolve(self, step: Step) -> Step:
        """Return a step with its function's name in the case that the old side found it in."""
        contract = self._old_contracts[step.function]
        if contract and not step.refers_to(contract.name):
            return replace(step, function=contract.name)
        return step

    @abstractmethod
    def _write_initial_variables(self) -> None:
        """Write the code that creates `variables`, before the first step."""

    @abstractmethod
    def _write_step_arguments(self, step: Step, contract: Contract | None) -> None:
        """Write the code that creates `step`. `contract` is the old side's, if it has one."""

    @abstractmethod
    def _write_saves(self, step: Step, contract: Contract | None) -> None:
        """Write the code that stores a step's result in the variables that the step names."""

    @abstractmethod
    def _write_unknown_step(self, step: Step) -> bool:
        """Write what replaces a step that the old side has no function for.

        Return True if the flow ends at that step.
        """

    def write_module(self) -> str:
        """Return the source of the whole flow. Call this only once on a Writer."""
        if any(function != step.function for function, step in self._resolved_steps.items()):
            self._keep_quirk("function-case")
        for function, local in self._function_locals.items():
            lookup = as_written.lookup_arguments(function)
            self._write_call(f"{local} = kernel.get_function(", *lookup)
        self._write_initial_variables()
        self._write_steps()
        helper_sources = helpers.sources(self._executor, self._kept_quirks)
        return_type = "FunctionResult" if self._spec.gives_result else "str"
        return as_written.assemble_module(self._lines, helper_sources, self._goal, return_type)

    def _write_steps(self) -> None:
        """Write every step and then the `return`, unless an unknown step ends the flow first."""
        for step in self._steps:
            self._lines.append("")
            self._write_comments(step.comments)
            if self._resolved_steps[step.function].function in self._function_locals:
                self._write_step(step)
            else:
                ends_flow = self._write_unknown_step(step)
                if ends_flow:
                    return
        self._write_comments(self._spec.plan.closing_comments)
        self._write_return()

    def _write_return(self) -> None:
        """Write the statement that returns the last step's text, or a stand-in if no step ran."""
        if "input" in self._saved_names:
            text = "text"
        elif self._keep_quirk("input-passed-on"):
            text = 'str(variables.get("input", ""))'
        else:
            text = '""'
        if self._spec.gives_result:
            self._write_line(f"return as_result({text})")
        else:
            self._write_line(f"return {text}")

    def _write_step(self, step: Step) -> None:
        """Write one step: its arguments, the call of its function, and the saving of its text."""
        contract = self._old_contracts[step.function]
        function = self._resolved_steps[step.function].function
        self._write_step_arguments(step, contract)

        callee = self._callee_expression(step, self._function_locals[function])
        arguments = self._arguments_expression(contract, self._modern_contracts[step.function])
        call = f"kernel.invoke({callee}, {arguments})"
        needs_ungrouping = contract is not None and self._needs_ungrouping(step, contract)
        if needs_ungrouping and self._keep_quirk("request-changed"):
            call = f"invoke_operation(kernel, {callee}, step)"
        if self._keep_quirk("swallowed-error"):
            call = f"attempt({call})"
        call = f"await {call}"

        assignment = 'text = variables["input"] = '
        if self._keep_quirk("input-passed-on"):
            self._write_call(f"{assignment}text_or_input(", call, "step")
        elif contract and contract.may_return_list and self._keep_quirk("list-as-text"):
            self._write_call(f"{assignment}first_item(", call)
        else:
            self._write_call(f"{assignment}text_of(", call)
        self._write_saves(step, contract)
        self._saved_names |= {"input", *map(self._executor.variable_key, step.saves)}

    def _callee_expression(self, step: Step, local: str) -> str:
        """Return the expression for the function to invoke, which the variable `local` holds."""
        return local

    def _arguments_expression(self, old: Contract | None, modern: Contract | None) -> str:
        """Return the expression for a call's arguments.

        It is `step`, with an entry added wherever the modern function has another name for one.
        """
        if not old or not modern:
            return "step"
        aliases = {}
        for parameter in modern.parameters:
            name = parameter.name
            is_renamed_input = (
                name == old.text_name and name != "input" and not modern.parameter("input")
            )
            if is_renamed_input and self._keep_quirk("input-by-position"):
                aliases[name] = "input"
            elif name != self._executor.variable_key(name) and self._keep_quirk("name-case"):
                aliases[name] = name.lower()
        return f"renamed(step, {py.value(aliases)})" if aliases else "step"

    def _needs_ungrouping(self, step: Step, old: Contract) -> bool:
        """Check whether a step calls an OpenAPI operation whose arguments only the old SDK groups.

        The groups are `path_params`, `query_params` and so on.
        """
        modern = self._modern_contracts[step.function]
        if not old.is_operation or modern is None:
            return False
        first_group = GROUPED_ARGUMENTS[0]
        return old.parameter(first_group) is not None and modern.parameter(first_group) is None

    def _caller_arguments_expression(self) -> str:
        """Return the expression for a copy of the caller's arguments, as the executor held them.

        If the executor has the `name-case` quirk, keep it, which may write its comment first.
        """
        return "folded(arguments)" if self._keep_quirk("name-case") else "as_arguments(arguments)"

    def _write_keep_dicts_whole(
        self, local: str, steps: Sequence[Step], dict_names: Set[str]
    ) -> None:
        """Write a call that makes the modern SDK convert the dicts in `local` as the old SDK did.

        The call covers each of `dict_names` that can reach `steps`, and that all of their
        functions convert to a plain type. Nothing is written if there is no such name.
        """
        is_always_plain: dict[str, bool] = {}
        for index, step in enumerate(steps):
            contract = self._old_contracts[step.function]
            if contract is None:
                continue
            for parameter in contract.parameters:
                # After the first step, `input` is the text of the step before.
                if index > 0 and parameter.name == "input":
                    continue
                is_always_plain.setdefault(parameter.name, True)
                if parameter.converted_to not in PLAIN_TYPES:
                    is_always_plain[parameter.name] = False
        names = [
            name
            for name, is_plain in is_always_plain.items()
            if is_plain and name in dict_names and name not in INJECTED_PARAMETERS
        ]
        if names and self._keep_quirk("argument-coercion"):
            self._write_call("keep_dicts_whole(", local, *map(py.literal, names))

    def _write_attribute(self, name: str, text: str, *, declared: bool) -> None:
        """Write the code that puts an attribute other than `input` into `step`.

        The code must be right whether or not the flow's caller passes an argument of the same
        name. Nothing is assigned if a saved variable of that name beats the attribute.
        """
        key = py.literal(name)
        is_saved = name in self._saved_names
        with_variable = Attribute(name, text, declared, "variable")
        with_caller_value = Attribute(name, text, declared, "caller")
        if is_saved and self._is_dropped(with_variable):
            return
        is_literal = self._stays_literal(Attribute(name, text, declared, None))
        loses_to_caller = self._is_dropped(with_caller_value)
        if loses_to_caller:
            value = py.literal(text) if is_literal else self._expansion_expression(text)
            if is_saved:
                self._write_call(f"step[{key}] = arguments.get(", key, value)
            else:
                self._write_fallback(name, value)
        elif is_literal:
            self._write_assignment(name, py.literal(text))
        elif self._stays_literal(with_caller_value):
            # The attribute is expanded only if no value of its name exists when the flow runs.
            self._write_assignment(name, py.literal(text))
            if not is_saved:
                value = self._expansion_expression(text)
                self._write_line(f"if {key} not in variables:")
                self._write_assignment(name, value, INDENT)
        else:
            self._write_assignment(name, self._expansion_expression(text))

    def _is_dropped(self, attribute: Attribute) -> bool:
        """Check whether a quirk makes the executor ignore an attribute.

        If so, record that the flow keeps the quirk. The first time that a quirk is kept, this also
        writes the comment that explains it into the flow.
        """
        quirk, is_dropped = self._executor.bind(attribute)
        if not quirk or not is_dropped:
            return False
        return self._keep_quirk(quirk)

    def _stays_literal(self, attribute: Attribute) -> bool:
        """Check whether a quirk of the executor leaves an attribute's `$NAME`s unexpanded.

        If so, record that the flow keeps the quirk. The first time that a quirk is kept, this also
        writes the comment that explains it into the flow.
        """
        quirk = self._executor.bind(attribute).quirk
        if not quirk or not VARIABLE.search(attribute.text):
            return False
        return self._keep_quirk(quirk)

    def _expansion_expression(self, text: str) -> str:
        """Return the expression for an attribute's text with its `$NAME`s expanded.

        The comments for the quirks that can affect the expansion are written first.
        """
        names = VARIABLE.findall(text)
        if not names:
            return py.literal(text)
        if len(names) > 1:
            self._keep_quirk("over-expanded")
        uses_only_previous_text = "input" in self._saved_names and set(names) == {"input"}
        if not uses_only_previous_text:
            self._keep_quirk("non-text-variable")
        text, scope = self._resolve_input_variable(text)
        return f"expand({py.literal(text)}, {scope})"

    def _resolve_input_variable(self, text: str) -> tuple[str, str]:
        """Return the text to expand, and the expression for the variables to expand it from.

        Unless a kept quirk decides what they mean, `$INPUT` becomes `$input`, and `$input` falls
        back to the goal before the first step has run.
        """
        if self._executor.has("name-case"):
            return text, "variables"
        names = set(VARIABLE.findall(text))
        uses_input = "input" in names or "INPUT" in names
        needs_goal = uses_input and bool(self._goal) and "input" not in self._saved_names
        if "INPUT" not in names and not needs_goal:
            return text, "variables"
        # Both quirks are asked for before either is tested, so that each gets its comment.
        keeps_unexpanded = self._keep_quirk("unexpanded-variable")
        keeps_shadowed = "INPUT" in names and self._keep_quirk("input-shadowed")
        if keeps_unexpanded or keeps_shadowed:
            return text, "variables"
        text = VARIABLE.sub(lambda match: "$input" if match[1] == "INPUT" else match[0], text)
        scope = '{"input": goal, **variables}' if needs_goal else "variables"
        return text, scope

    def _write_assignment(self, name: str, value: str, indent: str = "") -> None:
        """Write `step[name] = value`, where `value` is an expression, with any extra `indent`."""
        assignment = f"step[{py.literal(name)}] = "
        if value.startswith("expand("):
            arguments = value[len("expand(") : -1]
            self._lines += py.call(INDENT + indent, f"{assignment}expand(", [arguments])
        else:
            self._write_line(indent + assignment + value)

    def _write_fallback(self, name: str, value: str) -> None:
        """Write code that sets `step[name]` to the expression `value` only if it is not yet set."""
        if value.startswith("expand("):
            # `setdefault` would expand the text, and perhaps raise, even when it is not used.
            self._write_line(f"if {py.literal(name)} not in step:")
            self._write_assignment(name, value, INDENT)
        else:
            self._write_call("step.setdefault(", py.literal(name), value)

    def _keep_quirk(self, name: str) -> bool:
        """Check whether the flow is to reproduce the named quirk, and if so record that it does.

        The first time that a quirk is kept, write the comment that explains it.
        """
        if not self._executor.has(name):
            return False
        if name not in self._kept_quirks:
            self._write_line(f"# {name}: {QUIRKS[name].comment}")
            self._kept_quirks.add(name)
        return True

    def _write_line(self, text: str) -> None:
        """Add one line to the body of the flow's `run`."""
        self._lines.append(INDENT + text)

    def _write_call(self, opening: str, *arguments: str) -> None:
        """Add a call, wrapped if it is long. `opening` ends with the opening parenthesis."""
        self._lines += py.call(INDENT, opening, arguments)

    def _write_comments(self, comments: Sequence[str]) -> None:
        """Add each text as a Python comment, wrapped if it is long."""
        for comment in comments:
            self._lines += py.comment(comment, INDENT)
