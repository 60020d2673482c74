"""This module says why no run reached a line, and what would reach it."""

import ast
from collections.abc import Collection, Iterator
from typing import NamedTuple

from plandiff.changes.statements import Statements

_Function = ast.FunctionDef | ast.AsyncFunctionDef

_HTTP_METHODS = ("get", "post", "put", "patch", "delete", "head", "options")


class Obstacle(NamedTuple):
    """An Obstacle is the outermost place that kept every run from a line."""

    # The first line that no run reached, of the block around the line.
    line: int
    hint: str


def find_obstacle(
    statements: Statements, line: int, ran: set[int], stubbed: Collection[str]
) -> Obstacle:
    """Return what kept the runs from the statement that starts on `line`.

    `ran` has the statements that did run, and `stubbed` the names of the stubbed kernel functions.
    """
    if not ran:
        return Obstacle(0, "no run loaded this code")
    block_start = 1
    for owner, field, block in _blocks_around(statements.tree, line):
        lines = range(_first_line(block[0]), (block[-1].end_lineno or 0) + 1)
        in_block = [number for number in lines if number in statements.executable]
        if in_block and ran.isdisjoint(in_block):
            return Obstacle(in_block[0], _why_not_entered(owner, field, stubbed))
        block_start = lines.start
    last_run = max((number for number in ran if block_start <= number < line), default=None)
    if last_run is None:
        return Obstacle(line, "")
    return Obstacle(last_run + 1, f"no run got past line {last_run}")


def unentered_blocks(
    statements: Statements, ran: set[int], stubbed: Collection[str]
) -> Iterator[tuple[range, range, Obstacle]]:
    """Yield the header's lines, the body's lines and the obstacle of each block that was passed by.

    These are the functions that were defined and never called, and the like.
    """
    for node in ast.walk(statements.tree):
        if isinstance(node, _Function | ast.If | ast.For | ast.AsyncFor | ast.While):
            header = range(_first_line(node), _first_line(node.body[0]))
            body = range(header.stop, (node.body[-1].end_lineno or 0) + 1)
            counted = [line for line in body if line in statements.counted]
            if node.lineno in ran and counted and ran.isdisjoint(body):
                yield header, body, Obstacle(counted[0], _why_not_entered(node, "body", stubbed))


def function_around(statements: Statements, line: int) -> range:
    """Return the lines of the innermost function that holds `line`, or else that line alone."""
    lines = range(line, line + 1)
    for node in ast.walk(statements.tree):
        # The walk is breadth first, so an inner function comes after the one that holds it.
        if isinstance(node, _Function) and _first_line(node) <= line <= (node.end_lineno or 0):
            lines = range(_first_line(node), (node.end_lineno or 0) + 1)
    return lines


def _blocks_around(node: ast.AST, line: int) -> Iterator[tuple[ast.AST, str, list[ast.stmt]]]:
    """Yield the owner, the field's name and the statements of each block around a line, inwards."""
    for field, children in ast.iter_fields(node):
        if not (isinstance(children, list) and children):
            continue
        if isinstance(children[0], ast.stmt):
            if not _first_line(children[0]) <= line <= children[-1].end_lineno:
                continue
            yield node, field, children
        for child in children:
            if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
                yield from _blocks_around(child, line)
            # The line of an `except` clause runs only if the `try` has raised.
            if isinstance(child, ast.ExceptHandler) and child.lineno == line:
                yield child, "body", child.body


def _first_line(statement: ast.stmt) -> int:
    """Return the line on which a statement starts, which is that of its first decorator if any."""
    decorators = getattr(statement, "decorator_list", [])
    return min([statement.lineno, *(decorator.lineno for decorator in decorators)])


def _why_not_entered(owner: ast.AST, field: str, stubbed: Collection[str]) -> str:
    """Return a sentence on why no run entered a block of `owner`, or "" if that is not plain."""
    match owner:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return _why_not_called(owner, stubbed)
        case ast.If(lineno=line):
            return (
                f"the condition on line {line} was never {'true' if field == 'body' else 'false'}"
            )
        case ast.For(lineno=line) | ast.AsyncFor(lineno=line) | ast.While(lineno=line) if (
            field == "body"
        ):
            return f"the loop on line {line} never went round"
        case ast.ExceptHandler(lineno=line):
            return (
                f"nothing raised what line {line} catches; a case's `faults` can make a call fail"
            )
        case ast.match_case(pattern=pattern):
            return f"nothing matched the case on line {pattern.lineno}"
    return ""


def _why_not_called(function: _Function, stubbed: Collection[str]) -> str:
    """Return a sentence on what would call a function, going by its decorators."""
    for decorator in function.decorator_list:
        call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        decorator_name = ast.unparse(call.func).rpartition(".")[2]
        if decorator_name == "kernel_function":
            name = next(_texts_in(keywords.get("name")), function.name)
            if name in stubbed:
                return f"`{name}` is stubbed; a run without that stub would try its body"
            return f"no plan or run called the kernel function `{name}`; capture a run that does"
        path = next(_texts_in(call.args[0] if call.args else keywords.get("path")), None)
        if decorator_name in (*_HTTP_METHODS, "route", "api_route") and path is not None:
            methods = [*_texts_in(keywords.get("methods"))] or ["get"]
            method = decorator_name if decorator_name in _HTTP_METHODS else methods[0]
            return f"no visit asked for {method.upper()} {path}; capture one, or add it to `visits`"
    return f"no run called `{function.name}`"


def _texts_in(node: ast.AST | None) -> Iterator[str]:
    """Yield the string literals in an expression, such as a name or a list of methods."""
    for inner in ast.walk(node) if node else ():
        if isinstance(inner, ast.Constant) and isinstance(inner.value, str):
            yield inner.value
