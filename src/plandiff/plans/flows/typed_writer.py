"""A preserving flow for a sequential plan whose functions had typed parameters."""

from typing import Any

from plandiff.plans.executors.executor import Attribute
from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import INDENT
from plandiff.plans.flows.writer import PLAIN_TYPES, Writer
from plandiff.plans.plan import VARIABLE, Step
from plandiff.worker.wire import INJECTED, Contract, Parameter


class TypedWriter(Writer):
    def _start(self) -> None:
        self._line("variables = as_arguments(arguments)")
        self._keep_dicts_whole("variables", self._steps, self._subject.dicts)

    def _unknown(self, step: Step) -> bool:
        if self._keep("skipped-step"):
            self._line('text = variables["input"] = ""')
            self._saved.add("input")
        else:
            self._remarks([f"{step.function} is unknown, and is left out."])
        return False

    def _bind(self, step: Step, contract: Contract | None) -> None:
        self._line("step = copy(variables)")
        if contract:
            self._arguments(step, contract)

    def _save(self, step: Step, contract: Contract | None) -> None:
        for name in dict.fromkeys(step.saves):
            if name != "input" and self._keep("stale-variable"):
                self._call("variables.setdefault(", py.literal(name), "text")
            elif name != "input":
                self._line(f"variables[{py.literal(name)}] = text")

    def _arguments(self, step: Step, contract: Contract) -> None:
        self._input(step.arguments.get("input"), contract)
        # The executor's order, since the first variable that is not a string decides the error.
        for name in dict.fromkeys([*(p.name for p in contract.parameters), *step.arguments]):
            parameter, text = contract.parameter(name), step.arguments.get(name)
            if name == "input":
                continue
            if text is None and parameter and name not in INJECTED and name not in self._saved:
                self._unsupplied(step, contract, parameter)
            elif text is not None:
                self._attribute(name, text, declared=parameter is not None)

    def _input(self, text: str | None, contract: Contract) -> None:
        parameter, is_first = contract.parameter("input"), "input" not in self._saved
        if parameter is None and not contract.sees_every_argument:
            return
        held = Attribute("input", text or "", parameter is not None, "step before")
        if text is not None and not self._is_dropped(held):
            self._assign("input", self._input_value(text))
        elif parameter is None and self._keep("goal-as-input"):
            self._line('if not step.get("input"):')
            self._assign("input", "goal" if self._goal else "None", INDENT)
        elif not is_first:
            return
        elif text:
            self._fall_back("input", self._input_value(text))
        elif (
            text is None
            and parameter
            and parameter.default
            and _is_plain(parameter.default)
            and self._keep("default-applied")
        ):
            self._fall_back("input", py.value(parameter.default))
        elif self._goal:
            self._fall_back("input", "goal")
        elif self._keep("omitted-as-none"):
            self._fall_back("input", "None")

    def _input_value(self, text: str) -> str:
        is_literal = self._is_literal(Attribute("input", text, True, None))
        return py.literal(text) if is_literal else self._expanded(text)

    def _unsupplied(self, step: Step, contract: Contract, parameter: Parameter) -> None:
        default, modern = parameter.default, self._modern[step.function]
        twin = modern.parameter(parameter.name) if modern else None
        has_variable = isinstance(default, str) and VARIABLE.search(default)
        unchanged = parameter.converted_to in (None, type(default).__name__) and not has_variable
        left_to_python = twin is None or (not twin.required and repr(twin.default) == repr(default))
        if not _is_plain(default) or (unchanged and (left_to_python or contract.is_prompt)):
            return
        if self._keep("omitted-as-none" if default is None else "default-applied"):
            self._fall_back(
                parameter.name, self._expanded(default) if has_variable else py.value(default)
            )


def _is_plain(value: Any) -> bool:
    return value is None or type(value).__name__ in PLAIN_TYPES
