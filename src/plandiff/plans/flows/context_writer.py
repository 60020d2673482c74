"""This module writes the preserving flow for a sequential plan whose functions took a context."""

from plandiff.plans.executors.executor import Attribute
from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import INDENT
from plandiff.plans.flows.writer import Writer
from plandiff.plans.plan import Step
from plandiff.worker.wire import Contract


class ContextWriter(Writer):
    """A ContextWriter reproduces a sequential executor whose variables lived in a context."""

    def _write_initial_variables(self) -> None:
        """Write `variables` as a copy of the caller's arguments."""
        self._write_line(f"variables = {self._caller_arguments_expression()}")

    def _write_unknown_step(self, step: Step) -> bool:
        """Write the old executor's AttributeError, and return True because the flow ends there.

        If the `unknown-step` quirk is not kept, write only a comment and return False.
        """
        if not self._keep_quirk("unknown-step"):
            self._write_comments([f"{step.function} is unknown, and is left out."])
            return False
        message = f"'NoneType' object has no attribute '{self._executor.missing_attribute}'"
        self._write_call("raise AttributeError(", py.literal(message))
        return True

    def _write_step_arguments(self, step: Step, contract: Contract | None) -> None:
        """Write `step` as a copy of `variables`, with the input, attributes and defaults added."""
        self._write_line("step = copy(variables)")
        defaults = {p.name: p.default for p in contract.parameters} if contract else {}
        attributes = {
            self._executor.variable_key(name): text for name, text in step.arguments.items()
        }
        self._write_input(attributes.get("input"), defaults.get("input"))
        for name, text in (defaults | attributes).items():
            if name == "input":
                continue
            if name in attributes:
                self._write_attribute(name, text, declared=name in defaults)
            elif name not in self._saved_names and self._keep_quirk("default-applied"):
                is_literal = self._stays_literal(Attribute(name, text, declared=True, holder=None))
                value = py.literal(text) if is_literal else self._expansion_expression(text)
                self._write_fallback(name, value)

    def _write_input(self, text: str | None, default: str | None) -> None:
        """Write the code, if any, that sets `step["input"]`.

        The input comes from the `input` attribute (`text`), the parameter's default or the goal.
        """
        if text is None and default and self._keep_quirk("default-applied"):
            text = default
        is_first = "input" not in self._saved_names
        attribute = Attribute("input", text or "", declared=True, holder=None)
        if text is not None and not self._is_dropped(attribute):
            self._write_assignment("input", self._expansion_expression(text))
        elif (self._goal or is_first) and self._keep_quirk("goal-as-input"):
            self._write_line('if not step.get("input"):')
            self._write_assignment("input", "goal" if self._goal else '""', INDENT)
        elif self._goal and is_first:
            self._write_fallback("input", "goal")

    def _write_saves(self, step: Step, contract: Contract | None) -> None:
        """Write an assignment to each variable that the step saves, other than `input`.

        A variable gets the step's text. With `stale-variable` or `context-write`, an entry of the
        same name in `step` beats that text.
        """
        takes_context = contract is not None and contract.takes_context
        for name in step.saves:
            key = py.literal(self._executor.variable_key(name))
            prefers_step_entry = False
            # The executor looked for the name as written among the step's entries, whose names
            # are all in lower case.
            if name == name.lower() and name != "input":
                # Both quirks are asked for before either is tested, so that each gets its comment.
                keeps_write = takes_context and self._keep_quirk("context-write")
                keeps_stale = self._keep_quirk("stale-variable")
                prefers_step_entry = keeps_write or keeps_stale
            if prefers_step_entry:
                self._write_call(f"variables[{key}] = step.get(", key, "text")
            elif self._executor.variable_key(name) != "input":
                self._write_line(f"variables[{key}] = text")
