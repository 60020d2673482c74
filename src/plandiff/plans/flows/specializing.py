"""This module turns a preserving flow into a short one for a single, known call site.

A preserving flow has to be right for any arguments, so it keeps them in dictionaries and tests them
as it runs. Once the names of the caller's arguments are known, nearly all of those tests can be
decided beforehand. This module runs the general flow's statements on symbols in place of values,
and writes down what is left: one call for each step, and the quirks that depend on a value.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from plandiff.plans.executors import QUIRKS, executor_for
from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import INDENT, INVOKE_PARAMETERS, assemble
from plandiff.plans.flows.preserving import write_preserving_flow
from plandiff.plans.flows.preserving_helpers import sources
from plandiff.plans.flows.writer import FlowSpec
from plandiff.plans.plan import VARIABLE, Step, contract_for
from plandiff.worker.wire import Contract

# In a plan's text, a name between two of these characters stands for a parameter of the flow.
HOLE = "\ue001"
_RESERVED_NAMES = (
    "kernel",
    "goal",
    "result",
    "suppress",
    "as_result",
    "first_item",
    "text_of",
    "str",
    "GOAL",
)


class CallSite(NamedTuple):
    """A CallSite holds what is known of the one place from which a flow is called."""

    function_name: str
    # These are the names of all the arguments that the caller passes.
    arguments: Sequence[str]
    # These are the arguments that are known not to be text.
    untyped: Sequence[str] = ()
    # These are the names in the plan's holes. If `goal` is not fixed, it is a parameter too.
    holes: Sequence[str] = ()
    is_goal_fixed: bool = True
    # If this is set, a prompt's template may hand all its arguments on to another function.
    prompts_call_functions: bool = True
    # If this is set, a function may write to the arguments that it is given.
    functions_write_arguments: bool = True


class ShortFlow(NamedTuple):
    """A ShortFlow holds a flow's source, and the names of its parameters after `kernel`."""

    source: str
    parameters: list[str]


class _TooGeneral(Exception):
    """This is raised where a flow does something that needs its dictionaries."""


class _Symbol(NamedTuple):
    """A _Symbol stands for a value of the flow."""

    code: str
    # This is the value itself, in a tuple, if the plan fixes it.
    constant: tuple[object, ...] = ()
    # These are the quirks that the code reproduces.
    quirks: tuple[str, ...] = ()


@dataclass
class _Call:
    """A _Call is one step of the short flow."""

    function: list[str]
    arguments: dict[str, _Symbol]
    name: str
    swallows_error: bool
    # This is the step's text if it has none of its own: its input, or else an empty string.
    fallback: _Symbol | None = None
    may_give_none: bool = False
    takes_first_item: bool = False
    comments: list[str] = field(default_factory=list)


def write_short_flow(spec: FlowSpec, release: str, site: CallSite) -> ShortFlow | None:
    """Return a flow that does at one call site what a release's executor did there.

    Return None if the plan needs the general form, as it does for an OpenAPI operation, an unknown
    function, or a function that writes to its context for later steps.
    """
    general = write_preserving_flow(spec._replace(gives_result=False), release, QUIRKS.keys())
    (run,) = (node for node in ast.parse(general).body if getattr(node, "name", "") == "run")
    assert isinstance(run, ast.AsyncFunctionDef)
    try:
        specializer = _Specializer(spec, release, site)
        specializer.execute(run.body)
        return specializer.write()
    except _TooGeneral:
        return None


def _constant(value: object) -> _Symbol:
    """Return the symbol for a value in the plan, which may be a text with holes."""
    if isinstance(value, str) and HOLE in value:
        parts = value.split(HOLE)
        return _formatted(parts[::2], parts[1::2])
    return _Symbol(py.value(value), (value,))


def _formatted(texts: Sequence[str], fields: Sequence[str]) -> _Symbol:
    """Return the symbol for some literal texts with an expression between each two."""
    if [*texts] == ["", ""]:
        return _Symbol(fields[0])
    plain_fields = [re.sub(r"^str\((\w+)\)$", r"\1", code) for code in fields]
    if not all(code.isidentifier() for code in plain_fields):
        raise _TooGeneral
    return _Symbol(py.f_string([*zip(texts, [*plain_fields, ""], strict=True)]))


def _either(first: _Symbol | None, second: _Symbol, quirk: str) -> _Symbol:
    """Return the symbol for `first or second`."""
    if first is None or (first.constant and not first.constant[0]):
        return second
    if first.constant or first.code.endswith(f" or {second.code}"):
        return first
    return _Symbol(f"{first.code} or {second.code}", quirks=(*first.quirks, quirk))


class _Specializer:
    """A _Specializer executes the statements of a general flow's `run` on symbols."""

    def __init__(self, spec: FlowSpec, release: str, site: CallSite) -> None:
        self._spec, self._site = spec, site
        self._executor = executor_for(release, spec.plan.planner)
        self._parameters = [*map(self._executor.variable_key, site.arguments), *site.holes]
        names = [*(name for name in self._parameters if name != "goal"), *_RESERVED_NAMES]
        are_distinct = len({*names}) == len(names) and "goal" not in map(str.lower, site.arguments)
        if not (are_distinct and all(map(py.is_keyword_argument, names))):
            raise _TooGeneral
        self._names = py.NameAllocator([*_RESERVED_NAMES, *self._parameters, site.function_name])
        keys = map(self._executor.variable_key, site.arguments)
        self._dicts = {"arguments": {key: _Symbol(key) for key in keys}}
        self._functions: dict[str, list[str]] = {}
        self._calls: list[_Call] = []
        self._text = _constant("")
        # This is set while `step` may hold what the last function wrote to it.
        self._may_be_written = False

    def execute(self, statements: Sequence[ast.stmt]) -> None:
        """Execute some of the general flow's statements."""
        for statement in statements:
            match statement:
                case ast.Assign(
                    [ast.Name(name)], ast.Call(ast.Attribute(_, "get_function"), names)
                ):
                    self._functions[name] = [ast.literal_eval(each) for each in names]
                case ast.Assign([ast.Name("variables" | "step" as name)], value):
                    self._dicts[name] = self._dict(value)
                case ast.Assign([ast.Subscript(ast.Name(name), ast.Constant(str(key)))], value):
                    self._dicts[name][key] = self._value(value)
                case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "setdefault"), [key, value])):
                    self._dicts[name].setdefault(ast.literal_eval(key), self._value(value))
                case ast.Assign([ast.Name("text"), _], ast.Call(ast.Name(to_text), [call, *_])):
                    self._text = self._dicts["variables"]["input"] = self._step(to_text, call)
                case ast.If(test, body):
                    self._branch(test, body)
                case ast.Return(ast.Name("text")):
                    pass
                case _:
                    raise _TooGeneral

    def _branch(self, test: ast.expr, body: list[ast.stmt]) -> None:
        """Execute an `if`, all of which test whether an entry is missing or empty."""
        match test, body:
            case ast.Compare(ast.Constant(key), [ast.NotIn()], [ast.Name(name)]), _:
                if key not in self._dicts[name]:
                    self.execute(body)
            case ast.UnaryOp(ast.Not(), ast.Name(name)), _:
                if not self._dicts[name]:
                    self.execute(body)
            case ast.UnaryOp(ast.Not(), ast.Call()), [ast.Assign(_, value)]:
                step = self._dicts["step"]
                step["input"] = _either(step.get("input"), self._value(value), "goal-as-input")
            case _:
                raise _TooGeneral

    def _dict(self, node: ast.expr) -> dict[str, _Symbol]:
        """Evaluate an expression that gives the flow's variables, or a step's arguments."""
        match node:
            case ast.Name("variables"):
                if self._may_be_written:
                    raise _TooGeneral
                return self._dicts["variables"]
            case ast.Name("step"):
                return self._dicts["step"]
            case ast.Call(ast.Name("copy" | "as_arguments"), [ast.Name(name)]):
                self._may_be_written = False
                return {**self._dicts[name]}
            case ast.Call(ast.Name("folded")):
                return {"input": _constant(""), **self._dicts["arguments"]}
            case ast.Call(ast.Name("KernelArguments")):
                return {}
            case ast.Call(ast.Name("renamed"), [_, names]):
                step, aliases = self._dicts["step"], ast.literal_eval(names)
                return step | {new: step[old] for new, old in aliases.items() if old in step}
        raise _TooGeneral

    def _value(self, node: ast.expr) -> _Symbol:
        """Evaluate an expression that gives one value."""
        match node:
            case ast.Name("goal"):
                is_fixed = self._site.is_goal_fixed
                return _Symbol("GOAL", (self._spec.goal,)) if is_fixed else _Symbol("goal")
            case ast.Name("text"):
                return self._text
            case ast.Call(ast.Name("expand"), [ast.Constant(str(text)), ast.Name("variables")]):
                return self._expansion(text)
            case ast.Call(ast.Attribute(ast.Name(name), "get"), [ast.Constant(str(key)), default]):
                if name == "step" and self._may_be_written:
                    raise _TooGeneral
                return self._dicts[name].get(key) or self._value(default)
            case ast.BoolOp(ast.Or(), [ast.Call(), second]):
                given = self._dicts["step"].get("input")
                return _either(given, self._value(second), "caller-overrides-plan")
        try:
            return _constant(ast.literal_eval(node))
        except ValueError:
            raise _TooGeneral from None

    def _expansion(self, text: str) -> _Symbol:
        """Return the symbol for a text with each `$NAME` replaced as the executor did that."""
        variables, key = self._dicts["variables"], self._executor.variable_key
        names = [name for name in VARIABLE.findall(text) if key(name) in variables]
        symbols = [variables[key(name)] for name in names]
        if not names:
            return _constant(text)
        if HOLE in text or any(
            each.constant and not isinstance(each.constant[0], str) for each in symbols
        ):
            raise _TooGeneral
        if len(names) > 1 and self._executor.has("over-expanded"):
            pairs = sorted(zip(names, symbols, strict=True), key=lambda pair: -len(pair[0]))
            calls = (f".replace({py.literal('$' + name)}, {each.code})" for name, each in pairs)
            return _Symbol(py.literal(text) + "".join(calls), quirks=("over-expanded",))
        holes = {name: f"{HOLE}{index}{HOLE}" for index, name in enumerate(names)}
        parts = self._executor.expand(text, holes).split(HOLE)
        used = [symbols[int(index)] for index in parts[1::2]]
        if all(each.constant for each in used):
            parts[1::2] = [str(each.constant[0]) for each in used]
            return _constant("".join(parts))
        return _formatted(parts[::2], [each.code for each in used])

    def _step(self, to_text: str, call: ast.expr) -> _Symbol:
        """Record a step's call, and return the symbol for its text."""
        swallows_error = False
        match call:
            case ast.Await(ast.Call(ast.Name("attempt"), [inner])):
                call, swallows_error = ast.Await(inner), True
        match call:
            case ast.Await(ast.Call(ast.Attribute(_, "invoke"), [callee, arguments])):
                given = self._dict(arguments)
                function = self._function(callee, given)
            case _:
                raise _TooGeneral
        step = self._spec.plan.steps[len(self._calls)]
        old = self._executor.find_contract(step, self._spec.old)
        modern = contract_for(Step("-".join(filter(None, function))), self._spec.modern)
        if old is None or modern is None:
            raise _TooGeneral
        passed = {name: value for name, value in given.items() if self._can_see(old, modern, name)}
        if any(
            not py.is_keyword_argument(name) or name in (*INVOKE_PARAMETERS, "settings")
            for name in passed
        ):
            raise _TooGeneral
        can_write = old.takes_context or old.parameter("arguments") is not None
        self._may_be_written = can_write and self._site.functions_write_arguments

        name = self._names.new(*step.saves[:1], function[1], f"{function[1]}_result")
        record = _Call(function, passed, name, swallows_error, comments=[*step.comments])
        record.takes_first_item = to_text == "first_item"
        record.may_give_none = to_text == "text_or_input" and old.may_return_none
        record.fallback = given.get("input") if to_text == "text_or_input" else None
        self._calls.append(record)
        is_text = swallows_error or record.may_give_none or record.takes_first_item
        return _Symbol(name if is_text else f"str({name})")

    def _function(self, callee: ast.expr, given: dict[str, _Symbol]) -> list[str]:
        """Return the names of the plugin and the function that a step calls with some arguments."""
        match callee:
            case ast.Name(local):
                return self._functions[local]
            case ast.Call(ast.Name("requiring"), [ast.Name(local), *names]):
                if all(ast.literal_eval(name) in given for name in names):
                    return self._functions[local]
        raise _TooGeneral

    def _can_see(self, old: Contract, modern: Contract, name: str) -> bool:
        """Check whether an argument of some name can make any difference to a function."""
        if old.is_prompt and not self._site.prompts_call_functions:
            return modern.parameter(name) is not None
        return old.sees_every_argument or modern.parameter(name) is not None

    def write(self) -> ShortFlow:
        """Return the short flow for the statements that have been executed."""
        if not self._calls:
            raise _TooGeneral
        text = self._text.code
        lines = [f"return as_result({text})" if self._spec.gives_result else f"return {text}"]
        quirks: list[str] = []
        for call in reversed(self._calls):
            is_used = call.name in _names_in(lines)
            lines[:0] = _lines_of(call, is_used)
            quirks[:0] = _quirks_of(call, is_used)
        comments = [f"# {name}: {QUIRKS[name].comment}" for name in dict.fromkeys(quirks)]
        body = [INDENT + line for line in (*comments, *lines)]

        used = _names_in(lines)
        parameters = [*self._parameters]
        if "goal" in used and "goal" not in parameters:
            parameters.append("goal")
        types = dict.fromkeys(map(self._executor.variable_key, self._site.untyped), "Any")
        declared = ["kernel: Kernel", *(f"{name}: {types.get(name, 'str')}" for name in parameters)]
        return_type = "FunctionResult" if self._spec.gives_result else "str"
        opening = f"async def {self._site.function_name}("
        signature = py.call("", opening, declared, f") -> {return_type}:")
        constants = [f"GOAL = {py.literal(self._spec.goal)}", ""] if "GOAL" in used else []
        code = "\n".join([*constants, "", *signature, *body, ""])
        return ShortFlow(assemble(code, sources(self._executor, {"swallowed-error"})), parameters)


def _names_in(lines: Sequence[str]) -> set[str]:
    """Return the variables that some statements of a flow read."""
    tree = ast.parse("\n".join(lines))
    reads = (n for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load))
    return {node.id for node in reads}


def _quirks_of(call: _Call, is_used: bool) -> list[str]:
    """Return the names of the quirks that a step's code reproduces."""
    quirks = [quirk for symbol in call.arguments.values() for quirk in symbol.quirks]
    if call.swallows_error:
        quirks.append("swallowed-error")
    if is_used and call.fallback and (call.may_give_none or call.swallows_error):
        quirks.append("input-passed-on")
    if is_used and call.takes_first_item:
        quirks.append("list-as-text")
    return quirks


def _lines_of(call: _Call, is_used: bool) -> list[str]:
    """Return the statements for one step. `is_used` says whether anything reads its text."""
    function = f"kernel.get_function({', '.join(map(py.value, call.function))})"
    keywords = (f"{name}={symbol.code}" for name, symbol in call.arguments.items())
    invocation = f"await kernel.invoke({', '.join([function, *keywords])})"
    fallback = call.fallback.code if call.fallback else '""'
    if not is_used:
        statements = [invocation]
    elif call.may_give_none:
        choice = f"result if result and result.value is not None else {fallback}"
        statements = [f"result = {invocation}", f"{call.name} = str({choice})"]
    elif call.takes_first_item:
        statements = [f"{call.name} = first_item({invocation})"]
    elif call.swallows_error:
        statements = [f"{call.name} = str({invocation})"]
    else:
        statements = [f"{call.name} = {invocation}"]
    if call.swallows_error:
        initial = f"str({fallback})" if call.fallback and not call.fallback.constant else fallback
        guarded = ["with suppress(KernelInvokeException):", *(INDENT + s for s in statements)]
        statements = [f"{call.name} = {initial}", *guarded] if is_used else guarded
    return [*(line for text in call.comments for line in py.comment(text, "")), *statements]
