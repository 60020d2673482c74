"""This module writes the preserving flow for a basic or an action plan."""

from typing import Any

from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import INDENT
from plandiff.plans.flows.writer import Writer
from plandiff.plans.plan import Step
from plandiff.worker.wire import Contract


class ReplyWriter(Writer):
    """A ReplyWriter reproduces the basic or the action planner's executor.

    These plans are JSON replies, whose steps have plain values and no `$NAME` variables.
    """

    def _write_initial_variables(self) -> None:
        """Write `variables` as the caller's arguments, or as empty if the planner ignored those.

        If the executor altered the plan's values on reading them, a comment first says how.
        """
        values_as_read = [step.values for step in self._steps]
        values_as_written = [step.values for step in self._spec.plan.steps]
        if values_as_read != values_as_written:
            self._keep_quirk("garbled-text")
            self._keep_quirk("values-as-text")
        if self._keep_quirk("arguments-ignored"):
            initial = "KernelArguments()"
        else:
            initial = self._caller_arguments_expression()
        self._write_line(f"variables = {initial}")

    def _write_unknown_step(self, step: Step) -> bool:
        """Write a `raise` for the unknown function, and return True because the flow ends there."""
        self._keep_quirk("late-lookup")
        self._write_call("raise KernelFunctionNotFoundError(", py.literal(step.written_name))
        return True

    def _write_step_arguments(self, step: Step, contract: Contract | None) -> None:
        """Write `step` from `variables` and the step's values, with the executor's precedence."""
        values = {self._executor.variable_key(name): value for name, value in step.values.items()}
        if values.keys() != step.values.keys():
            self._keep_quirk("name-case")
        if self._keep_quirk("sticky-arguments"):
            # What a function writes to its arguments stays too, as all steps shared one context.
            self._write_line("step = variables")
        else:
            self._write_line("step = copy(variables)")

        if values and self._keep_quirk("caller-replaces-plan"):
            self._write_line("if not step:")
            self._write_values(values, INDENT)
        elif values and self._keep_quirk("caller-overrides-plan"):
            for name, value in values.items():
                if name == "input":
                    self._write_line(f'step["input"] = step.get("input") or {py.value(value)}')
                else:
                    self._write_fallback(name, py.value(value))
        else:
            self._write_values(values)

        # With `name-case`, the flow's `folded` helper has already supplied an empty input.
        has_input = (
            "input" in values or "input" in self._saved_names or self._executor.has("name-case")
        )
        if not has_input and self._keep_quirk("default-applied"):
            self._write_fallback("input", '""')
        if contract:
            self._write_keep_dicts_whole("step", [step], self._dict_argument_names())

    def _dict_argument_names(self) -> set[str]:
        """Return the names of the arguments for which the caller or any step passes a dict."""
        names = set(self._spec.dicts)
        for step in self._steps:
            names.update(name for name, value in step.values.items() if isinstance(value, dict))
        return names

    def _callee_expression(self, step: Step, local: str) -> str:
        """Return `local`, wrapped in `requiring` if only the old SDK required some parameters."""
        names = self._required_only_by_old_sdk(step)
        if names and self._keep_quirk("default-required"):
            return f"requiring({local}, {', '.join(map(py.literal, names))})"
        return local

    def _required_only_by_old_sdk(self, step: Step) -> list[str]:
        """Return the optional modern parameters that the old SDK required and a step may lack."""
        old = self._old_contracts[step.function]
        modern = self._modern_contracts[step.function]
        if not old or not modern or old.is_prompt:
            return []
        key = self._executor.variable_key
        may_be_missing = {*old.insists_on, *(p.name for p in old.parameters if p.required)}
        # If the caller's arguments can displace the step's, no argument is sure to be supplied.
        if not self._executor.has("caller-replaces-plan"):
            may_be_missing -= {*map(key, step.values), *self._saved_names}
        return [
            parameter.name
            for parameter in modern.parameters
            if key(parameter.name) in may_be_missing and not parameter.required
        ]

    def _write_values(self, values: dict[str, Any], indent: str = "") -> None:
        """Write an assignment to `step` for each value."""
        for name, value in values.items():
            self._write_assignment(name, py.value(value), indent)

    def _write_saves(self, step: Step, contract: Contract | None) -> None:
        """Write nothing, because these planners carry a result forward only as the next input."""
