"""What all preserving flows share: the look-ups, each step's call and text, and the helpers.

In a flow, `variables` holds what the executor carried from step to step, and each `step` starts
as a copy of it. So `step.setdefault` is an attribute that loses to a variable of the same name.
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
from plandiff.worker.wire import GROUPED_ARGUMENTS, INJECTED, Contract

PLAIN_TYPES = ("str", "int", "float", "bool")

_RESERVED = (*as_written.RESERVED, "variables", "step", "re", "json")


class Subject(NamedTuple):
    plan: Plan
    goal: str
    allow_missing: bool
    # The arguments for which a caller is known to pass a dict, whatever the contracts say.
    dicts: Set[str]
    old: Sequence[Contract]
    modern: Sequence[Contract]
    # Whether it is to give a FunctionResult, as a plan did, and not the text alone.
    gives_result: bool = False


class Writer(ABC):
    def __init__(self, subject: Subject, executor: Executor) -> None:
        self._subject, self._goal, self._executor = subject, subject.goal, executor
        self._steps = executor.read(subject.plan).steps
        self._old = {s.function: executor.find(s, subject.old) for s in self._steps}
        # By the name that the old side found it under.
        self._meant = {
            s.function: replace(s, function=found.name)
            if (found := self._old[s.function]) and not s.names(found.name)
            else s
            for s in self._steps
        }
        self._modern = {name: contract_for(s, subject.modern) for name, s in self._meant.items()}
        goes_on = subject.allow_missing or executor.has("late-lookup")
        called = [
            self._meant[s.function] for s in self._steps if self._old[s.function] or not goes_on
        ]
        self._functions = as_written.name_functions(called, py.Names([*_RESERVED, *helpers.NAMES]))
        self._lines: list[str] = []
        self._used: set[str] = set()
        # What the steps so far have put into `variables`.
        self._saved: set[str] = set()

    @abstractmethod
    def _start(self) -> None:
        """Make `variables`."""

    @abstractmethod
    def _bind(self, step: Step, contract: Contract | None) -> None:
        """Make `step`."""

    @abstractmethod
    def _save(self, step: Step, contract: Contract | None) -> None: ...

    @abstractmethod
    def _unknown(self, step: Step) -> bool:
        """Stand in for a step whose function the old side lacks. True if the flow ends there."""

    def module(self) -> str:
        if any(name != step.function for name, step in self._meant.items()):
            self._keep("function-case")
        for function, name in self._functions.items():
            self._call(f"{name} = kernel.get_function(", *as_written.lookup_arguments(function))
        self._start()
        for step in self._steps:
            self._lines.append("")
            self._remarks(step.comments)
            if self._meant[step.function].function in self._functions:
                self._step(step)
            elif self._unknown(step):
                break
        else:
            self._remarks(self._subject.plan.closing_comments)
            self._finish()
        sources = helpers.sources(self._executor, self._used)
        returns = "FunctionResult" if self._subject.gives_result else "str"
        return as_written.assemble(self._lines, sources, self._goal, returns)

    def _finish(self) -> None:
        text = "text"
        if "input" not in self._saved:
            text = 'str(variables.get("input", ""))' if self._keep("input-passed-on") else '""'
        self._line(f"return as_result({text})" if self._subject.gives_result else f"return {text}")

    def _step(self, step: Step) -> None:
        contract, function = self._old[step.function], self._meant[step.function].function
        self._bind(step, contract)
        local = self._callee(step, self._functions[function])
        call = f"kernel.invoke({local}, {self._spelt(contract, self._modern[step.function])})"
        if contract and self._is_grouped(step, contract) and self._keep("request-changed"):
            call = f"invoke_operation(kernel, {local}, step)"
        call = f"await attempt({call})" if self._keep("swallowed-error") else f"await {call}"
        opening = 'text = variables["input"] = '
        if self._keep("input-passed-on"):
            self._call(f"{opening}text_or_input(", call, "step")
        else:
            listy = contract and contract.may_return_list and self._keep("list-as-text")
            self._call(f"{opening}{'first_item' if listy else 'text_of'}(", call)
        self._save(step, contract)
        self._saved |= {"input", *map(self._executor.key, step.saves)}

    def _callee(self, step: Step, local: str) -> str:
        return local

    def _spelt(self, old: Contract | None, modern: Contract | None) -> str:
        """`step`, with each entry also under the name that the modern function has for it."""
        aliases = {}
        for name in [p.name for p in modern.parameters] if old and modern else ():
            assert old and modern
            is_the_text = name == old.text_name != "input" and not modern.parameter("input")
            if is_the_text and self._keep("input-by-position"):
                aliases[name] = "input"
            elif name != self._executor.key(name) and self._keep("name-case"):
                aliases[name] = name.lower()
        return f"renamed(step, {py.value(aliases)})" if aliases else "step"

    def _is_grouped(self, step: Step, contract: Contract) -> bool:
        modern, first = self._modern[step.function], GROUPED_ARGUMENTS[0]
        return bool(
            contract.is_operation
            and contract.parameter(first)
            and modern
            and not modern.parameter(first)
        )

    def _callers(self) -> str:
        """An expression for a copy of the caller's arguments, as the executor held them."""
        return "folded(arguments)" if self._keep("name-case") else "as_arguments(arguments)"

    def _keep_dicts_whole(self, holder: str, steps: Sequence[Step], dicts: Set[str]) -> None:
        """Those that can reach these steps, and that every function converts to a plain type."""
        plain: dict[str, bool] = {}
        for index, step in enumerate(steps):
            contract = self._old[step.function]
            for parameter in contract.parameters if contract else ():
                if index == 0 or parameter.name != "input":
                    is_plain = parameter.converted_to in PLAIN_TYPES
                    plain[parameter.name] = plain.get(parameter.name, True) and is_plain
        names = [n for n, is_plain in plain.items() if is_plain and n in dicts - set(INJECTED)]
        if names and self._keep("argument-coercion"):
            self._call("keep_dicts_whole(", holder, *map(py.literal, names))

    def _attribute(self, name: str, text: str, *, declared: bool) -> None:
        key, is_saved = py.literal(name), name in self._saved
        saved, given = (Attribute(name, text, declared, by) for by in ("variable", "caller"))
        if is_saved and self._is_dropped(saved):
            return
        is_literal = self._is_literal(Attribute(name, text, declared, None))
        is_dropped = self._is_dropped(given)
        if is_dropped and is_saved:
            value = py.literal(text) if is_literal else self._expanded(text)
            self._call(f"step[{key}] = arguments.get(", key, value)
        elif is_dropped:
            self._fall_back(name, py.literal(text) if is_literal else self._expanded(text))
        elif is_literal:
            self._assign(name, py.literal(text))
        elif self._is_literal(given):
            self._assign(name, py.literal(text))
            if not is_saved:
                value = self._expanded(text)
                self._line(f"if {key} not in variables:")
                self._assign(name, value, INDENT)
        else:
            self._assign(name, self._expanded(text))

    def _is_dropped(self, attribute: Attribute) -> bool:
        quirk, is_dropped = self._executor.bind(attribute)
        return bool(quirk and is_dropped and self._keep(quirk))

    def _is_literal(self, attribute: Attribute) -> bool:
        quirk = self._executor.bind(attribute).quirk
        return bool(quirk and VARIABLE.search(attribute.text) and self._keep(quirk))

    def _expanded(self, text: str) -> str:
        """An expression for an attribute's value. The comments that it needs are written first."""
        names = VARIABLE.findall(text)
        if not names:
            return py.literal(text)
        if len(names) > 1:
            self._keep("over-expanded")
        if "input" not in self._saved or set(names) != {"input"}:
            self._keep("non-text-variable")
        text, scope = self._with_input(text)
        return f"expand({py.literal(text)}, {scope})"

    def _with_input(self, text: str) -> tuple[str, str]:
        """The text and the scope in which `$INPUT` means what it is to."""
        if self._executor.has("name-case"):
            return text, "variables"
        names = set(VARIABLE.findall(text))
        lacks_goal = "input" not in self._saved and self._goal and {"input", "INPUT"} & names
        if not ("INPUT" in names or lacks_goal) or (
            self._keep("unexpanded-variable") | ("INPUT" in names and self._keep("input-shadowed"))
        ):
            return text, "variables"
        text = VARIABLE.sub(lambda found: "$input" if found[1] == "INPUT" else found[0], text)
        return text, '{"input": goal, **variables}' if lacks_goal else "variables"

    def _assign(self, name: str, value: str, indent: str = "") -> None:
        target = f"step[{py.literal(name)}] = "
        if value.startswith("expand("):
            self._lines += py.call(
                INDENT + indent, f"{target}expand(", [value[len("expand(") : -1]]
            )
        else:
            self._line(indent + target + value)

    def _fall_back(self, name: str, value: str) -> None:
        if value.startswith("expand("):
            # Not `setdefault`, which would expand the text, and perhaps raise, when it is not used.
            self._line(f"if {py.literal(name)} not in step:")
            self._assign(name, value, INDENT)
        else:
            self._call("step.setdefault(", py.literal(name), value)

    def _keep(self, cause: str) -> bool:
        """Whether this quirk is to be kept. If so, its comment stands above its first place."""
        if is_kept := self._executor.has(cause):
            if cause not in self._used:
                self._line(f"# {cause}: {QUIRKS[cause].comment}")
            self._used.add(cause)
        return is_kept

    def _line(self, text: str) -> None:
        self._lines.append(INDENT + text)

    def _call(self, opening: str, *arguments: str) -> None:
        self._lines += py.call(INDENT, opening, arguments)

    def _remarks(self, remarks: Sequence[str]) -> None:
        self._lines += [line for remark in remarks for line in py.comment(remark, INDENT)]
