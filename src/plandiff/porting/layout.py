"""Laying new code out as a formatter would, in the file's own indentation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import libcst as cst

from plandiff.plans.flows.python_text import WIDTH
from plandiff.porting.trees import rebuilt, replaced, walk

N = TypeVar("N", bound=cst.CSTNode)

_TIGHT = (cst.Attribute, cst.Subscript, cst.Call, cst.Await)
_WHOLE = (cst.Assign, cst.AnnAssign, cst.Return, cst.Expr)


class Layout:
    def __init__(self, module: cst.Module) -> None:
        self._module = module
        self._config = module.config_for_parsing
        self._depth = 0
        # The calls that a rewrite has made, and that no formatter has seen.
        self._new: set[cst.CSTNode] = set()

    @contextmanager
    def indented(self, is_deeper: bool) -> Iterator[None]:
        self._depth += is_deeper
        yield
        self._depth -= is_deeper

    def expression(self, text: str, old: Any, outer: cst.CSTNode | None) -> cst.BaseExpression:
        # In brackets, since it may hold the lines of an argument that stood in some.
        made = cst.parse_expression(f"({text})", self._config)
        made = made.with_changes(
            lpar=[*old.lpar, *made.lpar[1:]], rpar=[*made.rpar[:-1], *old.rpar]
        )
        if not made.lpar and _needs_brackets(type(made), type(outer)):
            made = made.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        return self._noted(made)

    def statement(self, text: str) -> cst.BaseStatement:
        indented = text.replace("\n\t", "\n" + self._module.default_indent)
        return self._noted(cst.parse_statement(indented, self._config))

    def fitted(self, statement: cst.CSTNode) -> cst.CSTNode:
        if type(statement) is cst.SimpleStatementLine:
            return self._broken_up(statement, 0)
        if type(statement) is cst.FunctionDef and _is_unspaced(statement.params):
            head = statement.with_changes(
                body=cst.IndentedBlock([]), decorators=(), leading_lines=()
            )
            if self._is_too_long(head, 0):
                return self._with_a_parameter_a_line(statement)
        return statement

    def _noted(self, made: N) -> N:
        self._new.update(node for node in walk(made) if type(node) is cst.Call and node.args)
        return made

    def _is_too_long(self, node: cst.CSTNode, level: int) -> bool:
        return not self._fits(self._module.code_for_node(node).partition("\n")[0], level)

    def _fits(self, line: str, level: int) -> bool:
        return 4 * (self._depth + level) + len(line.partition("  #")[0].rstrip()) <= WIDTH

    def _broken_up(self, node: N, level: int) -> N:
        """Its first new call is spread over several lines, if it begins on a long one."""
        call: Any = next((inner for inner in walk(node) if inner in self._new), None)
        if call is None:
            return node
        text, unit = self._module.code_for_node(node), self._module.default_indent
        start = self._module.code_for_node(call).partition("\n")[0]
        line = next((line for line in text.split("\n") if start in line), "")
        level += (len(line) - len(line.lstrip())) // len(unit)
        if self._fits(line.lstrip(), level):
            return node
        whole = call.with_changes(func=cst.Name("_"))
        is_one_line = "\n" not in self._module.code_for_node(whole)
        fits = is_one_line and not self._is_too_long(whole, level + 1)
        args = [a if fits else self._broken_up(a, level + 1) for a in call.args]
        if fits:
            args[-1] = args[-1].with_changes(whitespace_after_arg=self._break(level))
        else:
            args = self._one_a_line(args, level)
        broken = call.with_changes(args=args, whitespace_before_args=self._break(level + 1))
        return replaced(node, call, broken)

    def _with_a_parameter_a_line(self, function: cst.FunctionDef) -> cst.FunctionDef:
        params = function.params.with_changes(params=self._one_a_line(function.params.params, 0))
        return function.with_changes(params=params, whitespace_before_params=self._break(1))

    def _one_a_line(self, items: Any, level: int) -> list[Any]:
        levels = [level + 1] * (len(items) - 1) + [level]
        return [
            item.with_changes(comma=cst.Comma(whitespace_after=self._break(next_level)))
            for item, next_level in zip(items, levels, strict=True)
        ]

    def _break(self, level: int) -> cst.ParenthesizedWhitespace:
        space = cst.SimpleWhitespace(self._module.default_indent * level)
        return cst.ParenthesizedWhitespace(indent=True, last_line=space)


def _needs_brackets(inner: type, outer: type) -> bool:
    if inner is cst.Await:
        return outer in _TIGHT
    is_loose = not issubclass(
        inner, (*_TIGHT, cst.Name, cst.BaseString, cst.BaseNumber, cst.Dict, cst.List)
    )
    return is_loose and outer not in (*_WHOLE, *[cst.Arg] * (inner is not cst.Tuple))


def quoted_apart(new: Any, old: Any) -> Any:
    """Before Python 3.12, a string inside an f-string cannot have the same quotes."""
    other = "'" if old.end == '"' else '"'

    def requoted(node: Any) -> Any:
        is_alike = type(node) is cst.SimpleString and node.quote == old.end
        if is_alike and other not in node.raw_value:
            return node.with_changes(value=node.prefix + other + node.raw_value + other)
        return rebuilt(node, requoted)

    return old if new is old else requoted(new)


def _is_unspaced(parameters: cst.Parameters) -> bool:
    """The parser gives each parameter its comma, so these are a rewrite's."""
    return bool(parameters.params[1:]) and not isinstance(parameters.params[0].comma, cst.Comma)
