"""Functions that took text or a context

Each entry that the body reads becomes a typed parameter, with its description and default, and the
text parameter is called `input`. A body that does more with its context gets `arguments` in its
place.
"""

from dataclasses import dataclass
from typing import Any

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting import kinds
from plandiff.porting.editor import ByHand, Editor
from plandiff.porting.rewrites.variables import Access, access
from plandiff.porting.trees import DROP, argument, dotted, walk, without
from plandiff.worker.wire import INJECTED

_DECORATORS = ("sk_function", "kernel_function")


@dataclass
class _Entry:
    description: str | None = None
    default: str | None = None

    def as_parameter(self, code: Editor, name: str, given: set[type]) -> str:
        """A context held whatever it was `given`, which the modern SDK converts to this type."""
        given = given | {str} if self.default not in (None, "None") or not given else given
        is_plain = len(given) == 1 and given <= {str, int, float, bool}
        kind = next(iter(given)).__name__ if is_plain else code.name("typing.Any")
        kind += " | None" * (self.default == "None" and is_plain)
        if self.description:
            kind = f"{code.name('typing.Annotated')}[{kind}, {self.description}]"
        return f"{name}: {kind}" + (f" = {self.default}" if self.default else "")


def is_old_style(code: Editor, function: cst.FunctionDef) -> bool:
    marks = (code.values.of(getattr(d.decorator, "func", None)) for d in function.decorators)
    return any(mark.leaf in _DECORATORS and not code.app.sdk.has(mark.name) for mark in marks)


def _function(code: Editor, function: cst.FunctionDef) -> cst.FunctionDef | None:
    if not (code.api.has_context and is_old_style(code, function)):
        return None
    own, text, context = _parameters(code, function)
    entries: dict[str, _Entry] = {}
    decorators = [new for old in function.decorators if (new := _decorator(code, old, entries))]
    settled: dict[cst.CSTNode, cst.CSTNode | str] = {}
    read = {"input"} if text else set()
    if text:
        settled |= dict.fromkeys(code.values.uses(text.name), "input")
    needs_arguments = bool(context) and _read_entries(code, context, entries, read, settled)
    # One that the body never asks for is kept for the model, and must not be demanded.
    entries = {
        name: entries.get(name, _Entry()) for name in [*["input"] * ("input" in read), *entries]
    }
    for name in entries.keys() - read:
        entries[name].default = entries[name].default or "None"
    _check(
        code, function, entries, read, renamed=text.name.value if text else "", adds=needs_arguments
    )

    ordered = sorted(entries, key=lambda name: entries[name].default is not None)
    listed = [
        entries[name].as_parameter(code, name, _given(code, function, name)) for name in ordered
    ]
    if needs_arguments:
        kind = code.sdk("KernelArguments")
        hidden = (
            f'{code.name("typing.Annotated")}[{kind}, {{"include_in_function_choices": False}}]'
        )
        listed.insert(
            sum(entry.default is None for entry in entries.values()), f"arguments: {hidden}"
        )
    code.settled |= settled
    parsed: Any = cst.parse_statement(f"def _({', '.join(listed)}): ...")
    made = parsed.params.params
    params = [
        p.with_changes(
            comma=cst.MaybeSentinel.DEFAULT, whitespace_after_param=cst.SimpleWhitespace("")
        )
        for p in (*own, *made)
    ]
    gives_context = code.values.declared(function.returns).kind == "variables"
    return function.with_changes(
        decorators=decorators,
        params=cst.Parameters(params),
        whitespace_before_params=cst.SimpleWhitespace(""),
        returns=cst.Annotation(cst.Name("str")) if gives_context else function.returns,
        body=code.new(function.body),
    )


def _parameters(code: Editor, function: cst.FunctionDef) -> tuple[list[cst.Param], Any, Any]:
    """`self` if it has one, then its text and its context."""
    params = [*function.params.params]
    own = [params.pop(0)] if params and code.values.of(params[0].name).kind == "instance" else []
    contexts = [p for p in params if code.values.declared(p.annotation).name in kinds.CONTEXTS]
    texts = [p for p in params if p not in contexts]
    is_plain = not any(
        map(function.params.__getattribute__, ("kwonly_params", "posonly_params", "star_kwarg"))
    )
    if texts[1:] or contexts[1:] or not is_plain or isinstance(function.params.star_arg, cst.Param):
        raise ByHand("give this function a typed parameter for each argument that it takes")
    if any(code.values.bindings(p.name.value, p.name)[1:] for p in contexts):
        raise ByHand("give this function a typed parameter for each entry that it reads")
    if contexts and code.values.callers(function):
        raise ByHand("this is also called directly; give it typed parameters, and mend those calls")
    return own, next(iter(texts), None), next(iter(contexts), None)


def _decorator(code: Editor, decorator: cst.Decorator, entries: dict[str, _Entry]) -> Any:
    """What takes its place, if anything. What it declares is added to `entries`."""
    call = decorator.decorator
    leaf = code.values.of(call.func).leaf if isinstance(call, cst.Call) else ""
    if not isinstance(call, cst.Call) or not leaf.startswith(_DECORATORS):
        return decorator
    given = code.bind(call, "", others=True)

    def part(name: str) -> str | None:
        is_given = name in given and code.values.literal(given[name]) != ""
        return code.text(given[name]) if is_given else None

    if leaf.endswith("context_parameter"):
        if (name := code.values.literal(given.get("name"))) is None:
            raise ByHand("give this function a typed parameter for each entry that it declares")
        entries[name.lower()] = _Entry(part("description"), part("default_value"))
        return None
    kept = [*call.args]
    if of_input := [a for a in kept if a.keyword and a.keyword.value.startswith("input_")]:
        entries["input"] = _Entry(part("input_description"), part("input_default_value"))
        kept = without(kept, *of_input)
    mark = cst.Name(code.sdk("kernel_function"))
    return decorator.with_changes(decorator=call.with_changes(func=mark, args=kept))


def _read_entries(
    code: Editor,
    context: cst.Param,
    entries: dict[str, _Entry],
    read: set[str],
    settled: dict[cst.CSTNode, cst.CSTNode | str],
) -> bool:
    """Settle each use of the context. True if the body needs more than parameters."""
    uses = {use: access(code, use) for use in code.values.uses(context.name)}
    writes = {found.key for found in uses.values() if found and found.kind == "write"}
    needs_arguments = False
    for use, found in uses.items():
        if type(code.values.parent[use]) is cst.Return:
            found = Access(use, "read", "input")
        name = found.key if found and found.kind in ("read", "get") else None
        if found and name and found.kind == "read" and _may_be_missing(code, use, name):
            # It is a parameter as well, or no model could pass it.
            entries.setdefault(name, _Entry())
            name = None
        if found and name and _can_be_a_parameter(name) and not writes & {name, None}:
            settled[found.node] = _as_read(
                code, found, name, entries.setdefault(name, _Entry()), name in read
            )
            read.add(name)
        else:
            is_returned = found and found.node is use
            settled[use] = 'arguments["input"]' if is_returned else "arguments"
            needs_arguments = True
    return needs_arguments


def _may_be_missing(code: Editor, use: cst.CSTNode, name: str) -> bool:
    """Whether the body is ready for the KeyError."""
    block = code.values.enclosing(use, cst.Try, cst.FunctionDef)
    return name != "input" and isinstance(block, cst.Try) and code.values.is_inside(use, block.body)


def _given(code: Editor, function: cst.FunctionDef, entry: str) -> set[type]:
    """The types of what the captured plans pass for it."""
    calls = (d.decorator for d in function.decorators if isinstance(d.decorator, cst.Call))
    marks = (c for c in calls if code.values.of(c.func).leaf in _DECORATORS)
    name = code.values.literal(argument(next(marks), 0, "name")) or function.name.value
    steps = (step for each in code.app.captured for step in each.plan.steps)
    own = (step for step in steps if step.function.lower().endswith(f"-{name.lower()}"))
    passed = (pair for step in own for pair in (step.values | step.arguments).items())
    return {type(value) for key, value in passed if key.lower() == entry and value is not None}


def _as_read(code: Editor, found: Access, name: str, entry: _Entry, is_read_already: bool) -> str:
    if found.kind == "read" or name == "input":
        return name
    fallback = code.text(found.other) if found.other else "None"
    is_constant = found.other is None or code.values.of(found.other).origin is found.other
    is_text = fallback == "None" or code.values.literal(found.other) is not None
    if entry.default is None and not is_read_already:
        entry.default = fallback if is_constant and is_text else "None"
    is_covered = entry.default != "None" or fallback == "None"
    return name if is_covered else f"{fallback} if {name} is None else {name}"


def _can_be_a_parameter(name: str) -> bool:
    return py.is_keyword_argument(name) and name not in (*INJECTED, "self")


def _check(
    code: Editor,
    function: cst.FunctionDef,
    entries: dict[str, _Entry],
    read: set[str],
    *,
    renamed: str,
    adds: bool,
) -> None:
    values = code.values
    if odd := [name for name in entries if not _can_be_a_parameter(name)]:
        raise ByHand(f"`{odd[0]}` cannot be a parameter; rename it here and where it is passed")
    if any(dotted(alias.name) == "annotations" for alias in values.imports[code.source]):
        raise ByHand(
            "the modern SDK misreads postponed annotations; drop that import, and port again"
        )
    for node in walk(function.body):
        is_a_variable = type(node) is cst.Name and values.is_a_variable(node)
        name = dotted(node) if is_a_variable else ""
        if name == renamed and name not in ("", "input") and values.is_binding(node):
            code.settled[node] = "input"
        elif name in (*read, *["arguments"] * adds) and name != renamed:
            # `count = context["count"]` may go on hiding the parameter, but nothing else may.
            own = values.bindings_in(function, name)
            if not own or not _is_taken_from_its_entry(code, own[0], name):
                raise ByHand(f"`{name}` is both an entry and a variable here; rename the variable")
    for call in values.callers(function) if renamed not in ("", "input") else ():
        if any(given.keyword for given in call.args):
            raise ByHand(f"call `{renamed}` `input`, here and where it is passed by name")


def _is_taken_from_its_entry(code: Editor, binding: cst.Name, name: str) -> bool:
    """And that entry is not read again, when the variable may hold something else."""
    values, function = code.values, code.values.scope_of(binding)
    assert isinstance(function, cst.FunctionDef)
    contexts = [p.name for p in function.params.params if values.of(p.name).kind == "variables"]
    uses = (access(code, use) for context in contexts for use in values.uses(context))
    reads = [found.node for found in uses if found and found.key == name]
    statement = values.enclosing(binding, cst.SimpleStatementLine)
    return bool(statement) and all(
        values.order[read] < values.order[binding] or values.is_inside(read, statement or binding)
        for read in reads
    )


def _echo(code: Editor, statement: cst.Assign) -> cst.CSTNode | None:
    """`count = context["count"]` would become `count = count`."""
    target = statement.targets[0].target
    is_idle = not statement.targets[1:] and code.settled.get(statement.value) == (
        dotted(target) or None
    )
    return DROP if is_idle and statement.value in code.settled else None


def _base(code: Editor, kind: cst.ClassDef) -> cst.ClassDef | None:
    """It only marked a class as one that the old SDK's models might hold."""
    marks = [base for base in kind.bases if code.values.of(base.value).leaf == "PydanticField"]
    if not marks:
        return None
    bare = dict.fromkeys(("lpar", "rpar"), cst.MaybeSentinel.DEFAULT)
    return code.inside(kind.with_changes(bases=without(kind.bases, *marks), **bare))


RULES = [(cst.ClassDef, _base), (cst.FunctionDef, _function), (cst.Assign, _echo)]
