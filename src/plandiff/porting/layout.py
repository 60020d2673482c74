"""Lay out the code that rewrites generate as a formatter would, in the file's indentation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import libcst as cst

from plandiff.plans.flows.python_text import WIDTH
from plandiff.porting.trees import map_children, replace_node, walk

N = TypeVar("N", bound=cst.CSTNode)

# These expressions bind more tightly than any binary operator.
_TIGHT_EXPRESSIONS = (cst.Attribute, cst.Subscript, cst.Call, cst.Await)
_ATOMS = (cst.Name, cst.BaseString, cst.BaseNumber, cst.Dict, cst.List)
# These statements take any expression as their value, without parentheses.
_VALUE_STATEMENTS = (cst.Assign, cst.AnnAssign, cst.Return, cst.Expr)


class Layout:
    """A Layout parses generated code for one module, and wraps the lines that it makes too long.

    A `level` counts the indents beyond that of the statement being rewritten.
    """

    def __init__(self, module: cst.Module) -> None:
        self._module = module
        self._config = module.config_for_parsing
        # This is the number of indents of the statement being rewritten.
        self._depth = 0
        # These are the calls that a rewrite has generated, and that no formatter has seen.
        self._generated_calls: set[cst.CSTNode] = set()

    @contextmanager
    def inside_block(self, is_indented: bool) -> Iterator[None]:
        """Count one more indent during the `with` statement, if the block is an indented one."""
        extra_depth = 1 if is_indented else 0
        self._depth += extra_depth
        yield
        self._depth -= extra_depth

    def parse_expression(
        self, text: str, original: Any, parent: cst.CSTNode | None
    ) -> cst.BaseExpression:
        """Parse an expression that is to replace `original`, a child of `parent`.

        The result has the original's parentheses, or new ones if its place requires them.
        """
        # The text may have line breaks from an argument list, which parse only in parentheses.
        node = cst.parse_expression(f"({text})", self._config)
        node = node.with_changes(
            lpar=[*original.lpar, *node.lpar[1:]], rpar=[*node.rpar[:-1], *original.rpar]
        )
        if not node.lpar and _needs_parentheses(type(node), type(parent)):
            node = node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        self._record_calls(node)
        return node

    def parse_statement(self, text: str) -> cst.BaseStatement:
        """Parse a generated statement, in which a tab at the start of a line means one indent."""
        indented = text.replace("\n\t", "\n" + self._module.default_indent)
        node = cst.parse_statement(indented, self._config)
        self._record_calls(node)
        return node

    def wrap(self, statement: cst.CSTNode) -> cst.CSTNode:
        """Return a statement with a generated call or parameter list wrapped, if it is too long."""
        if type(statement) is cst.SimpleStatementLine:
            return self._wrap_first_call(statement, 0)
        if type(statement) is cst.FunctionDef and _are_generated(statement.params):
            signature = statement.with_changes(
                body=cst.IndentedBlock([]), decorators=(), leading_lines=()
            )
            if self._is_first_line_too_long(signature, 0):
                return self._wrap_parameters(statement)
        return statement

    def _record_calls(self, generated: cst.CSTNode) -> None:
        """Remember the calls with arguments in generated code, since only those may be wrapped."""
        self._generated_calls.update(
            node for node in walk(generated) if type(node) is cst.Call and node.args
        )

    def _is_first_line_too_long(self, node: cst.CSTNode, level: int) -> bool:
        return not self._fits(self._module.code_for_node(node).partition("\n")[0], level)

    def _fits(self, line: str, level: int) -> bool:
        """Check whether a line fits the width, counting 4 columns an indent and no comment."""
        return 4 * (self._depth + level) + len(line.partition("  #")[0].rstrip()) <= WIDTH

    def _wrap_first_call(self, node: N, level: int) -> N:
        """Return a node with its first generated call wrapped, if that begins on a long line.

        The arguments share the next line if they fit there, and otherwise get a line each.
        """
        call: Any = next((inner for inner in walk(node) if inner in self._generated_calls), None)
        if call is None:
            return node
        lines = self._module.code_for_node(node).split("\n")
        call_start = self._module.code_for_node(call).partition("\n")[0]
        line = next((line for line in lines if call_start in line), "")
        level += (len(line) - len(line.lstrip())) // len(self._module.default_indent)
        if self._fits(line.lstrip(), level):
            return node

        arguments_only = call.with_changes(func=cst.Name("_"))
        is_one_line = "\n" not in self._module.code_for_node(arguments_only)
        if is_one_line and not self._is_first_line_too_long(arguments_only, level + 1):
            args = [*call.args]
            args[-1] = args[-1].with_changes(whitespace_after_arg=self._line_break(level))
        else:
            args = [self._wrap_first_call(arg, level + 1) for arg in call.args]
            args = self._one_per_line(args, level)
        wrapped = call.with_changes(args=args, whitespace_before_args=self._line_break(level + 1))
        return replace_node(node, call, wrapped)

    def _wrap_parameters(self, function: cst.FunctionDef) -> cst.FunctionDef:
        """Return a function with each parameter on a separate line."""
        params = function.params.with_changes(params=self._one_per_line(function.params.params, 0))
        return function.with_changes(params=params, whitespace_before_params=self._line_break(1))

    def _one_per_line(self, items: Any, level: int) -> list[Any]:
        """Return arguments or parameters with a comma and a line break after each."""
        # The closing bracket follows the last item, and is indented less than the items are.
        next_levels = [level + 1] * (len(items) - 1) + [level]
        return [
            item.with_changes(comma=cst.Comma(whitespace_after=self._line_break(next_level)))
            for item, next_level in zip(items, next_levels, strict=True)
        ]

    def _line_break(self, level: int) -> cst.ParenthesizedWhitespace:
        """Return whitespace that ends a line inside brackets, and indents the next to `level`."""
        indent = cst.SimpleWhitespace(self._module.default_indent * level)
        return cst.ParenthesizedWhitespace(indent=True, last_line=indent)


def _needs_parentheses(node_type: type, parent_type: type) -> bool:
    """Check whether an expression of one type may need parentheses inside a node of another."""
    if node_type is cst.Await:
        return parent_type in _TIGHT_EXPRESSIONS
    if issubclass(node_type, (*_TIGHT_EXPRESSIONS, *_ATOMS)):
        return False
    if parent_type is cst.Arg:
        return node_type is cst.Tuple
    return parent_type not in _VALUE_STATEMENTS


def requote_nested_strings(rewritten: Any, original: Any) -> Any:
    """Return a rewritten f-string in which the nested strings have the other kind of quotes.

    Before Python 3.12, a string inside an f-string cannot have the same quotes as the f-string.
    An f-string that no rewrite has changed is returned as it is.
    """
    other_quote = "'" if original.end == '"' else '"'

    def requote(node: Any) -> Any:
        has_same_quote = type(node) is cst.SimpleString and node.quote == original.end
        if has_same_quote and other_quote not in node.raw_value:
            return node.with_changes(value=node.prefix + other_quote + node.raw_value + other_quote)
        return map_children(node, requote)

    return original if rewritten is original else requote(rewritten)


def _are_generated(parameters: cst.Parameters) -> bool:
    """Check whether there are several parameters, and a rewrite has generated them.

    The parser gives each parameter its comma, whereas a rewrite leaves the commas implicit.
    """
    return len(parameters.params) > 1 and not isinstance(parameters.params[0].comma, cst.Comma)
