"""A preserving flow for a sequential plan whose functions took a context."""

from plandiff.plans.executors.executor import Attribute
from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import INDENT
from plandiff.plans.flows.writer import Writer
from plandiff.plans.plan import VARIABLE, Step
from plandiff.worker.wire import Contract


class ContextWriter(Writer):
    def _start(self) -> None:
        self._line(f"variables = {self._callers()}")

    def _unknown(self, step: Step) -> bool:
        if not self._keep("unknown-step"):
            self._remarks([f"{step.function} is unknown, and is left out."])
            return False
        message = f"'NoneType' object has no attribute '{self._executor.fails_on}'"
        self._call("raise AttributeError(", py.literal(message))
        return True

    def _bind(self, step: Step, contract: Contract | None) -> None:
        self._line("step = copy(variables)")
        defaults = {p.name: p.default for p in contract.parameters} if contract else {}
        given = {self._executor.key(name): text for name, text in step.arguments.items()}
        self._input(given.get("input"), defaults.get("input"))
        for name, text in (defaults | given).items():
            if name in given.keys() - {"input"}:
                self._attribute(name, text, declared=name in defaults)
            elif name not in {"input", *self._saved} and self._keep("default-applied"):
                is_literal = self._is_literal(Attribute(name, text, True, None))
                self._fall_back(name, py.literal(text) if is_literal else self._expanded(text))

    def _input(self, text: str | None, default: str | None) -> None:
        if text is None and default and self._keep("default-applied"):
            text = default
        if text is not None and not self._is_dropped(Attribute("input", text, True, None)):
            self._assign(
                "input", self._expanded(text) if VARIABLE.search(text) else py.literal(text)
            )
        elif (self._goal or "input" not in self._saved) and self._keep("goal-as-input"):
            self._line('if not step.get("input"):')
            self._assign("input", "goal" if self._goal else '""', INDENT)
        elif self._goal and "input" not in self._saved:
            self._fall_back("input", "goal")

    def _save(self, step: Step, contract: Contract | None) -> None:
        for name in step.saves:
            key = py.literal(self._executor.key(name))
            # It looked among the step's entries, which are in lower case, for the name as written.
            looks = name == name.lower() != "input"
            may_write = (
                looks and contract and contract.takes_context and self._keep("context-write")
            )
            if (looks and self._keep("stale-variable")) or may_write:
                self._call(f"variables[{key}] = step.get(", key, "text")
            elif self._executor.key(name) != "input":
                self._line(f"variables[{key}] = text")
