"""Calls

`run_async`, `run` and a function's own `invoke` become `kernel.invoke`, with `input_str` as
`input`. A chain hands each result on, and a context that is used again gets the result as its
`input`, as it did.
"""

from collections.abc import Sequence

import libcst as cst

from plandiff.porting.editor import ByHand, Editor
from plandiff.porting.trees import argument, dotted

_OWN = ("invoke", "invoke_async")


def awaited(code: Editor, call: cst.Call, text: str) -> str:
    """For a call that gave its result with no await."""
    function = code.values.enclosing(call, cst.FunctionDef, cst.Lambda)
    can_await = getattr(function, "asynchronous", None) if function else code.source.is_notebook
    return f"await {text}" if can_await else f"{code.name('asyncio')}.run({text})"


def blocks(code: Editor, call: cst.Call) -> bool:
    return code.api.calls_block and code.values.method(call, "function", "plan") != "invoke_async"


def _pipeline(code: Editor, call: cst.Call) -> str | None:
    if code.values.method(call, "kernel") not in ("run", "run_async"):
        return None
    functions = [given for given in call.args if not given.keyword and given.star != "**"]
    keywords = call.with_changes(args=[given for given in call.args if given not in functions])
    given = code.bind(keywords, "input|input_str variables|input_vars context|input_context")
    if "input" in given and given.keys() & {"variables", "context"}:
        raise ByHand("the variables' own input overrode `input_str` here; pass the one you mean")
    if not functions:
        raise ByHand("give `kernel.invoke` a function")
    if functions[1:] or functions[0].star:
        return _chain(code, call, code.receiver(call), functions, given)
    return _invoke(code, call, code.receiver(call), code.text(functions[0].value), given)


def _own(code: Editor, call: cst.Call) -> str | None:
    values = code.values
    function = call.func.value if values.method(call, "function") in _OWN else call.func  # type: ignore[attr-defined]
    if not code.api.has_context or values.of(function).kind != "function":
        return None
    if values.of(argument(call, 0, "kernel")).kind == "kernel":
        return None
    given = code.bind(call, "input variables context")
    text = _invoke(code, call, code.kernel_of(function, call), code.text(function), given)
    return awaited(code, call, text) if blocks(code, call) else text


def arguments_in(code: Editor, given: dict[str, cst.BaseExpression]) -> cst.BaseExpression | None:
    """The variables or the context among what a call was given."""
    holders = [given[key] for key in ("variables", "context") if key in given]
    if holders[1:] or any(code.values.of(holder).kind != "variables" for holder in holders):
        raise ByHand("pass `kernel.invoke` one KernelArguments, with all that the function needs")
    return next(iter(holders), None)


def _invoke(
    code: Editor, call: cst.Call, kernel: str, function: str, given: dict[str, cst.BaseExpression]
) -> str:
    holder = arguments_in(code, given)
    text = code.text(given["input"]) if "input" in given else None if holder else '""'
    shared = [code.text(holder)] if holder else []
    if holder:
        hand_back(code, call, holder)
    return code.call(f"{kernel}.invoke", function, *shared, input=text)


def hand_back(code: Editor, call: cst.Call, holder: cst.BaseExpression) -> None:
    """The old call left its result in the variables that it was given."""
    values, root = code.values, holder
    while isinstance(root, cst.Attribute) and root.attr.value == "variables":
        root = root.value
    if not isinstance(root, cst.Name | cst.Attribute) or not _is_used_again(code, root, call):
        return
    statement, target = code.statement_of(call), values.target_of(call)
    entry = f'{code.text(root)}["input"]'
    if target and dotted(target) != dotted(root) and statement:
        code.after(f"{entry} = str({code.text(target)})")
    elif statement:
        code.stores[statement] = entry
    elif not values.enclosing(call, cst.Return):
        raise ByHand(f"the old call also put its result into {entry}; assign it, and port again")


def _is_used_again(code: Editor, root: cst.Name | cst.Attribute, call: cst.Call) -> bool:
    values = code.values
    bindings = values.bindings(root.value, root) if isinstance(root, cst.Name) else []
    is_local = bool(bindings) and values.scope_of(bindings[0]) is values.scope_of(call)
    loop = values.enclosing(call, cst.For, cst.While)
    if not is_local or (loop and not all(values.is_inside(b, loop) for b in bindings)):
        return True
    is_the_callers = type(values.parent[bindings[0]]) is cst.Param
    later = (use for use in values.uses(root) if values.order[use] > values.order[call])
    return is_the_callers or any(not values.is_inside(use, call) for use in later)


def _stored(code: Editor, statement: cst.Expr | cst.Assign) -> cst.CSTNode | None:
    """A statement whose call turns out to be there for what it leaves in its variables."""
    call = statement.value.expression if isinstance(statement.value, cst.Await) else statement.value
    if not isinstance(call, cst.Call) or code.values.of(call).kind not in ("result", "variables"):
        return None
    made = code.inside(statement)
    if statement not in code.stores:
        return made
    target = cst.AssignTarget(cst.parse_expression(code.stores[statement]))  # type: ignore[arg-type]
    return cst.Assign([target], cst.Call(cst.Name("str"), [cst.Arg(made.value)]))


def _chain(
    code: Editor,
    call: cst.Call,
    kernel: str,
    functions: Sequence[cst.Arg],
    given: dict[str, cst.BaseExpression],
) -> str:
    last = functions[-1]
    if last.star or not code.statement_of(call) or type(code.values.parent[call]) is not cst.Await:
        raise ByHand("invoke these functions in turn, each with the one before's text as `input`")
    if holder := arguments_in(code, given):
        hand_back(code, call, holder)
    shared = code.text(holder) if holder else ""
    if not all(map(str.isidentifier, shared.split("."))):
        first = code.text(given["input"]) if "input" in given else '""'
        made = shared or code.call(code.sdk("KernelArguments"), input=first)
        shared = code.fresh("arguments", "a chain's")
        code.before(f"{shared} = {made}")

    def step(function: str) -> str:
        return f'{shared}["input"] = str(await {kernel}.invoke({function}, {shared}))'

    for earlier in functions[:-1]:
        each = code.fresh("function", "one of a chain")
        text = code.text(earlier.value)
        code.before(f"for {each} in {text}:\n\t{step(each)}" if earlier.star else step(text))
    return code.call(f"{kernel}.invoke", code.text(last.value), shared)


def _typed(code: Editor, call: cst.Call) -> cst.CSTNode | str | None:
    method = code.values.method(call, "kernel")
    if method not in ("invoke", "invoke_stream"):
        return None
    first = code.values.of(argument(call, 0, "functions")).origin
    if isinstance(first, cst.List):
        raise ByHand("`invoke` takes one function; invoke these in turn")
    # As a port by hand may have left it.
    if code.api.has_context and argument(call, len(call.args), "input_str"):
        return code.renamed(call, method, input_str="input")
    is_renamed = argument(call, len(call.args), "functions")
    return code.renamed(call, method, functions="function") if is_renamed else None


RULES = [
    *((cst.Call, rule) for rule in (_pipeline, _own, _typed)),
    *((kind, _stored) for kind in (cst.Expr, cst.Assign)),
]
