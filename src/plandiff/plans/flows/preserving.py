"""The plan as the old executor ran it: a flow that keeps those of its quirks that can touch it.

In the flow, `variables` holds what the executor carried from step to step, and each `step` starts
as a copy of it. So `step.setdefault` is an attribute that loses to a variable of the same name.
"""

from collections.abc import Iterator, Sequence, Set
from typing import Any, NamedTuple

from plandiff.errors import UsageError
from plandiff.plans.executors import QUIRKS, executor_for
from plandiff.plans.executors.executor import Attribute, Executor
from plandiff.plans.flows import as_written
from plandiff.plans.flows import preserving_helpers as helpers
from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import INDENT
from plandiff.plans.plan import VARIABLE, Plan, Step, contract_for
from plandiff.trace import Trace
from plandiff.worker.wire import GROUPED_ARGUMENTS, INJECTED, Contract, Parameter

PLAIN_TYPES = ("str", "int", "float", "bool")

_RESERVED = (
    *("kernel", "arguments", "run", "variables", "step", "result", "text", "copy", "re"),
    *("text_of", "attempt", "first_item", "expand", "keep_dicts_whole", "invoke_operation", "json"),
)


class Subject(NamedTuple):
    plan: Plan
    goal: str
    allow_missing: bool
    # The arguments for which a caller is known to pass a dict, whatever the contracts say.
    dicts: Set[str]


def preserve(subject: Subject, old: Trace, modern: Trace, quirks: Set[str]) -> str:
    """The source of a module with `async def run(kernel, arguments)`. The traces hold contracts."""
    executor = executor_for(old.sdk)
    if old.sdk not in executor.proved_on:
        raise UsageError(
            f"--preserve keeps the quirks of the {' or '.join(executor.proved_on)} executor, but "
            f"the old side is {old.sdk}. Leave it out, and see what differs with `plandiff run`."
        )
    if not subject.plan.steps:
        return as_written.translate(subject.plan, subject.goal)
    return _Writer(subject, old, modern, executor.keeping(quirks)).module()


def beyond_repair(plan: Plan, old: Sequence[Contract], modern: Sequence[Contract]) -> Iterator[str]:
    """The parameters for which a preserving flow cannot promise the old behaviour."""
    for step in {step.function: step for step in plan.steps}.values():
        was, now = contract_for(step, old), contract_for(step, modern)
        if was is None or now is None or was.is_prompt or was.is_operation:
            continue
        for parameter in was.parameters:
            twin, place = now.parameter(parameter.name), f"{was.name}({parameter.name})"
            if parameter.name in INJECTED[:3]:
                continue
            if twin is None:
                yield f"{place} is a parameter on the old side only"
            elif twin.converted_to != parameter.converted_to:
                yield (
                    f"{place} is converted to {parameter.converted_to or 'nothing'} on the old "
                    f"side, and to {twin.converted_to or 'nothing'} on the modern side"
                )
            elif parameter.converted_to not in PLAIN_TYPES:
                yield f"{place} is {parameter.annotation or 'untyped'}, not str, int, float or bool"


class _Writer:
    def __init__(self, subject: Subject, old: Trace, modern: Trace, executor: Executor) -> None:
        plan, self._goal, allow_missing, self._dicts = subject
        self._plan, self._executor = plan, executor
        self._old = {step.function: contract_for(step, old.contracts) for step in plan.steps}
        self._modern = {step.function: contract_for(step, modern.contracts) for step in plan.steps}
        called = [s for s in plan.steps if self._old[s.function] or not allow_missing]
        self._functions = as_written.name_functions(called, py.Names(_RESERVED))
        self._lines: list[str] = []
        self._used: set[str] = set()
        self._expands = False
        # What the steps so far have put into `variables`.
        self._saved: set[str] = set()

    def module(self) -> str:
        for function, name in self._functions.items():
            self._call(f"{name} = kernel.get_function(", *as_written.lookup_arguments(function))
        self._line("variables = copy(arguments)")
        names = [name for name in self._plain_parameters() if name in self._dicts]
        if names and self._keep("argument-coercion"):
            self._call("keep_dicts_whole(", "variables", *map(py.literal, names))
        for step in self._plan.steps:
            self._lines.append("")
            self._remarks(step.comments)
            self._step(step)
        self._remarks(self._plan.closing_comments)
        self._line("return text" if "input" in self._saved else 'return ""')
        return as_written.assemble(self._lines, self._helpers())

    def _helpers(self) -> list[str]:
        swallows = "swallowed-error" in self._used
        wanted = [
            (helpers.ATTEMPT, swallows),
            (helpers.TEXT_OR_BLANK if swallows else as_written.TEXT_OF, bool(self._functions)),
            (helpers.FIRST_ITEM, "list-as-text" in self._used),
            (helpers.expand(self._executor), self._expands),
            (helpers.INVOKE_OPERATION, "request-changed" in self._used),
            (helpers.DICTS_WHOLE, "argument-coercion" in self._used),
        ]
        return [source for source, needed in wanted if needed]

    def _plain_parameters(self) -> list[str]:
        """Those that the caller can reach, and that every function converts to a plain type."""
        plain: dict[str, bool] = {}
        for index, step in enumerate(self._plan.steps):
            contract = self._old[step.function]
            for parameter in contract.parameters if contract else ():
                if index == 0 or parameter.name != "input":
                    is_plain = parameter.converted_to in PLAIN_TYPES
                    plain[parameter.name] = plain.get(parameter.name, True) and is_plain
        return [name for name, is_plain in plain.items() if is_plain and name not in INJECTED]

    def _step(self, step: Step) -> None:
        if step.function not in self._functions:
            if self._keep("skipped-step"):
                self._line('text = variables["input"] = ""')
                self._saved.add("input")
            else:
                self._remarks([f"{step.function} is unknown, and is left out."])
            return
        contract = self._old[step.function]
        self._line("step = copy(variables)")
        if contract:
            self._arguments(step, contract)
        call = f"kernel.invoke({self._functions[step.function]}, step)"
        if contract and self._is_grouped(step, contract) and self._keep("request-changed"):
            call = f"invoke_operation(kernel, {self._functions[step.function]}, step)"
        call = f"await attempt({call})" if self._keep("swallowed-error") else f"await {call}"
        listy = contract and contract.may_return_list and self._keep("list-as-text")
        opening = f'text = variables["input"] = {"first_item" if listy else "text_of"}('
        self._call(opening, call)
        for name in dict.fromkeys(step.saves):
            if name != "input" and self._keep("stale-variable"):
                self._call("variables.setdefault(", py.literal(name), "text")
            elif name != "input":
                self._line(f"variables[{py.literal(name)}] = text")
        self._saved |= {"input", *step.saves}

    def _is_grouped(self, step: Step, contract: Contract) -> bool:
        modern, first = self._modern[step.function], GROUPED_ARGUMENTS[0]
        return bool(
            contract.is_operation
            and contract.parameter(first)
            and modern
            and not modern.parameter(first)
        )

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
            self._line(f'{INDENT}step["input"] = {_value(self._goal or None)}')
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
            self._fall_back("input", _value(parameter.default))
        elif self._goal:
            self._fall_back("input", py.literal(self._goal))
        elif self._keep("omitted-as-none"):
            self._fall_back("input", "None")

    def _input_value(self, text: str) -> str:
        is_literal = self._is_literal(Attribute("input", text, True, None))
        return py.literal(text) if is_literal else self._expanded(text)

    def _attribute(self, name: str, text: str, *, declared: bool) -> None:
        key, is_saved = py.literal(name), name in self._saved
        saved, given = (Attribute(name, text, declared, by) for by in ("variable", "caller"))
        if is_saved and self._is_dropped(saved):
            return
        if self._is_dropped(given):
            if is_saved:
                self._call(f"step[{key}] = arguments.get(", key, self._expanded(text))
            else:
                self._fall_back(name, self._expanded(text))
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
                parameter.name, self._expanded(default) if has_variable else _value(default)
            )

    def _expanded(self, text: str) -> str:
        """An expression for an attribute's value. The comments that it needs are written first."""
        names = VARIABLE.findall(text)
        if not names:
            return py.literal(text)
        self._expands = True
        is_first = "input" not in self._saved
        if len(names) > 1:
            self._keep("over-expanded")
        if is_first or set(names) != {"input"}:
            self._keep("non-text-variable")
        lacks_goal = is_first and self._goal and {"input", "INPUT"} & set(names)
        scope = "variables"
        if ("INPUT" in names or lacks_goal) and not (
            self._keep("unexpanded-variable") | ("INPUT" in names and self._keep("input-shadowed"))
        ):
            text = VARIABLE.sub(lambda found: "$input" if found[1] == "INPUT" else found[0], text)
            scope = f'{{"input": {py.literal(self._goal)}, **variables}}' if lacks_goal else scope
        return f"expand({py.literal(text)}, {scope})"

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


def _is_plain(value: Any) -> bool:
    return value is None or type(value).__name__ in PLAIN_TYPES


def _value(value: Any) -> str:
    return py.literal(value) if isinstance(value, str) else repr(value)
