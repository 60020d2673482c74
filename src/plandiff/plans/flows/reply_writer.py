"""A preserving flow for a basic or an action plan, whose steps have values and no variables."""

from typing import Any

from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import INDENT
from plandiff.plans.flows.writer import Writer
from plandiff.plans.plan import Step
from plandiff.worker.wire import Contract


class ReplyWriter(Writer):
    def _start(self) -> None:
        if [s.values for s in self._steps] != [s.values for s in self._subject.plan.steps]:
            self._keep("garbled-text")
            self._keep("values-as-text")
        is_ignored = self._keep("arguments-ignored")
        self._line(f"variables = {'KernelArguments()' if is_ignored else self._callers()}")

    def _unknown(self, step: Step) -> bool:
        self._keep("late-lookup")
        self._call("raise KernelFunctionNotFoundError(", py.literal(step.written))
        return True

    def _bind(self, step: Step, contract: Contract | None) -> None:
        values = {self._executor.key(name): value for name, value in step.values.items()}
        if values.keys() != step.values.keys():
            self._keep("name-case")
        # A body's writes stay too, since all steps had the one context.
        self._line(
            "step = variables" if self._keep("sticky-arguments") else "step = copy(variables)"
        )
        if values and self._keep("caller-replaces-plan"):
            self._line("if not step:")
            self._set(values, INDENT)
        elif values and self._keep("caller-overrides-plan"):
            for name, value in values.items():
                if name == "input":
                    self._line(f'step["input"] = step.get("input") or {py.value(value)}')
                else:
                    self._fall_back(name, py.value(value))
        else:
            self._set(values)
        lacks_input = "input" not in {*values, *self._saved} and not self._executor.has("name-case")
        if lacks_input and self._keep("default-applied"):
            self._fall_back("input", '""')
        given = (entry for each in self._steps for entry in each.values.items())
        dicts = {name for name, value in given if isinstance(value, dict)} | self._subject.dicts
        if contract:
            self._keep_dicts_whole("step", [step], dicts)

    def _callee(self, step: Step, local: str) -> str:
        old, modern = self._old[step.function], self._modern[step.function]
        # The caller's arguments may displace the step's own.
        is_sure = not self._executor.has("caller-replaces-plan")
        key = self._executor.key
        required = {*old.insists_on, *(p.name for p in old.parameters if p.required)} if old else ()
        supplied = {*map(key, step.values), *self._saved} if is_sure else ()
        names = [
            py.literal(twin.name)
            for twin in (modern.parameters if old and modern and not old.is_prompt else ())
            if key(twin.name) in required and key(twin.name) not in supplied and not twin.required
        ]
        is_kept = names and self._keep("default-required")
        return f"requiring({local}, {', '.join(names)})" if is_kept else local

    def _set(self, values: dict[str, Any], indent: str = "") -> None:
        for name, value in values.items():
            self._assign(name, py.value(value), indent)

    def _save(self, step: Step, contract: Contract | None) -> None:
        """These planners save nothing but the input."""
