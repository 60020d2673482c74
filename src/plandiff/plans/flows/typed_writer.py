"""This module writes the preserving flow for a sequential plan with typed functions."""

from typing import Any

from plandiff.plans.executors.executor import Attribute
from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import INDENT
from plandiff.plans.flows.writer import PLAIN_TYPES, Writer
from plandiff.plans.plan import VARIABLE, Step
from plandiff.worker.wire import INJECTED_PARAMETERS, Contract, Parameter


class TypedWriter(Writer):
    """A TypedWriter reproduces a sequential executor whose functions had typed parameters."""

    def _write_initial_variables(self) -> None:
        """Write `variables` as a copy of the caller's arguments, with any dicts kept whole."""
        self._write_line("variables = as_arguments(arguments)")
        self._write_keep_dicts_whole("variables", self._steps, self._spec.dicts)

    def _write_unknown_step(self, step: Step) -> bool:
        """Write code that blanks the input, or only a comment. Return False: the flow goes on."""
        if self._keep_quirk("skipped-step"):
            self._write_line('text = variables["input"] = ""')
            self._saved_names.add("input")
        else:
            self._write_comments([f"{step.function} is unknown, and is left out."])
        return False

    def _write_step_arguments(self, step: Step, contract: Contract | None) -> None:
        """Write `step` as a copy of `variables`, with the input, attributes and defaults added."""
        self._write_line("step = copy(variables)")
        if contract is None:
            return
        self._write_input(step.arguments.get("input"), contract)
        # This is the executor's order, which matters because the first variable that is not a
        # string decides the error.
        parameter_names = [parameter.name for parameter in contract.parameters]
        for name in dict.fromkeys([*parameter_names, *step.arguments]):
            if name == "input":
                continue
            parameter = contract.parameter(name)
            text = step.arguments.get(name)
            if text is not None:
                self._write_attribute(name, text, declared=parameter is not None)
            elif parameter and name not in INJECTED_PARAMETERS and name not in self._saved_names:
                self._write_default(step, contract, parameter)

    def _write_saves(self, step: Step, contract: Contract | None) -> None:
        """Write the step's text to each variable it saves. `stale-variable` keeps an old value."""
        for name in dict.fromkeys(step.saves):
            if name == "input":
                continue
            if self._keep_quirk("stale-variable"):
                self._write_call("variables.setdefault(", py.literal(name), "text")
            else:
                self._write_line(f"variables[{py.literal(name)}] = text")

    def _write_input(self, text: str | None, contract: Contract) -> None:
        """Write the code, if any, that sets `step["input"]`. `text` is the `input` attribute."""
        parameter = contract.parameter("input")
        if parameter is None and not contract.sees_every_argument:
            return
        attribute = Attribute("input", text or "", parameter is not None, "step before")
        if text is not None and not self._is_dropped(attribute):
            self._write_assignment("input", self._input_expression(text))
        elif parameter is None and self._keep_quirk("goal-as-input"):
            self._write_line('if not step.get("input"):')
            self._write_assignment("input", "goal" if self._goal else "None", INDENT)
        elif "input" not in self._saved_names:
            self._write_first_input(text, parameter)

    def _write_first_input(self, text: str | None, parameter: Parameter | None) -> None:
        """Write the input that the first step falls back to if the caller passes none.

        That is the `input` attribute, the parameter's default, the goal or None, in this order.
        """
        default = parameter.default if parameter else None
        can_use_default = text is None and bool(default) and _is_plain(default)
        if text:
            self._write_fallback("input", self._input_expression(text))
        elif can_use_default and self._keep_quirk("default-applied"):
            self._write_fallback("input", py.value(default))
        elif self._goal:
            self._write_fallback("input", "goal")
        elif self._keep_quirk("omitted-as-none"):
            self._write_fallback("input", "None")

    def _input_expression(self, text: str) -> str:
        """Return the expression for an `input` attribute, expanded unless a quirk prevents that."""
        if self._stays_literal(Attribute("input", text, declared=True, holder=None)):
            return py.literal(text)
        return self._expansion_expression(text)

    def _write_default(self, step: Step, contract: Contract, parameter: Parameter) -> None:
        """Write code that passes the old default of a parameter that the plan does not supply.

        Nothing is written if the default is not a plain value, or if passing it changes nothing.
        """
        default = parameter.default
        if not _is_plain(default):
            return
        has_variable = isinstance(default, str) and VARIABLE.search(default) is not None
        keeps_its_type = parameter.converted_to in (None, type(default).__name__)
        arrives_unchanged = keeps_its_type and not has_variable

        modern = self._modern_contracts[step.function]
        modern_parameter = modern.parameter(parameter.name) if modern else None
        modern_can_omit = modern_parameter is None or (
            not modern_parameter.required and repr(modern_parameter.default) == repr(default)
        )
        if arrives_unchanged and (modern_can_omit or contract.is_prompt):
            return

        quirk = "omitted-as-none" if default is None else "default-applied"
        if self._keep_quirk(quirk):
            value = self._expansion_expression(default) if has_variable else py.value(default)
            self._write_fallback(parameter.name, value)


def _is_plain(value: Any) -> bool:
    """Check whether a value is None, or exactly a str, an int, a float or a bool."""
    return value is None or type(value).__name__ in PLAIN_TYPES
