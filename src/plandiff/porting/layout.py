"""Lay out the statements that rewrites change, with ruff's formatter.

If the project has settings for ruff or black, every changed statement follows them. Otherwise a
statement is laid out afresh only if the rewrite would leave it too long, and it keeps its quotes.
"""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import libcst as cst
from ruff.__main__ import find_ruff_bin

from plandiff.environments.declared import read_toml
from plandiff.errors import UsageError
from plandiff.plans.flows.python_text import WIDTH
from plandiff.porting.trees import map_children

# These expressions bind more tightly than any binary operator.
_TIGHT_EXPRESSIONS = (cst.Attribute, cst.Subscript, cst.Call, cst.Await)
_ATOMS = (cst.Name, cst.BaseString, cst.BaseNumber, cst.Dict, cst.List, cst.ListComp)
# These take any expression but a tuple, without parentheses.
_LOOSE_PARENTS = (cst.Arg, cst.If, cst.While, cst.For, cst.Element)
# These statements take any expression as their value, without parentheses.
_VALUE_STATEMENTS = (cst.Assign, cst.AnnAssign, cst.Return, cst.Expr)
# Of these statements, only the line before the block is laid out.
_HEADED_STATEMENTS = (cst.FunctionDef, cst.If, cst.For, cst.While, cst.With)
_BLOCK_FIELDS = ("body", "orelse")
_EMPTY_BLOCK = cst.IndentedBlock([cst.SimpleStatementLine([cst.Pass()])])
# A statement that was written wider than usual may stay as wide, up to this.
_WIDEST = 120


class Layout:
    """A Layout parses generated code for one module, and formats the statements that change."""

    def __init__(self, module: cst.Module, path: Path) -> None:
        self._module = module
        self._config = module.config_for_parsing
        self._path = path
        # This is the number of indents of the statement being rewritten.
        self._depth = 0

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
        if not node.lpar and _needs_parentheses(node, parent):
            node = node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        return node

    def parse_statement(self, text: str) -> cst.BaseStatement:
        """Parse a generated statement, in which a tab at the start of a line means one indent."""
        indented = text.replace("\n\t", "\n" + self._module.default_indent)
        return cst.parse_statement(indented, self._config)

    def parse_definition(self, code: str) -> cst.BaseStatement:
        """Parse a generated top-level statement, laid out as a generated module would be."""
        return cst.parse_module(format_module(code, self._path)).body[0]

    def format(self, statement: Any, original: Any) -> Any:
        """Return a statement that takes the place of `original`, laid out afresh if it needs to be.

        The result has no leading lines. A block that the user wrote is never touched.
        """
        statement = statement.with_changes(leading_lines=())
        has_own_block = type(statement) is type(original) and type(original) in _HEADED_STATEMENTS
        if not has_own_block and type(original) is not cst.SimpleStatementLine:
            return statement
        shown = _header_of(statement) if has_own_block else statement
        old = _header_of(original) if has_own_block else original.with_changes(leading_lines=())
        code, old_code = self._indented_code(shown), self._indented_code(old)
        options = project_options(self._path.parent) or _options_if_untidy(code, old_code)
        if code == old_code or not options:
            return statement

        indent = self._module.default_indent
        style = "tab" if indent == "\t" else "space"
        options = (
            *options,
            f"--config=indent-width={len(indent.expandtabs(4))}",
            f"--config=format.indent-style='{style}'",
            "--config=format.line-ending='auto'",
        )
        formatted: Any = cst.parse_module(_run_ruff(code, self._path, options))
        for _ in range(self._depth):
            formatted = formatted.body[0].body
        if len(formatted.body) != 1:
            # The formatter has split a line of several statements.
            return statement
        if not has_own_block:
            return formatted.body[0]
        kept = {
            name: getattr(statement, name) for name in _BLOCK_FIELDS if hasattr(statement, name)
        }
        return formatted.body[0].with_changes(**kept)

    def _indented_code(self, statement: Any) -> str:
        """Return a statement's code inside as many blocks as it stands in."""
        for _ in range(self._depth):
            statement = cst.If(cst.Name("_"), cst.IndentedBlock([statement]))
        return self._module.code_for_node(statement)


def _header_of(statement: Any) -> Any:
    """Return a compound statement with nothing but `pass` in its block."""
    header = statement.with_changes(body=_EMPTY_BLOCK, leading_lines=())
    return header.with_changes(orelse=None) if hasattr(header, "orelse") else header


def _options_if_untidy(code: str, old_code: str) -> tuple[str, ...]:
    """Return ruff's options if a rewrite has made a line too long, and otherwise none."""
    old_lines = old_code.expandtabs(4).splitlines()
    width = min(max(WIDTH, *map(len, old_lines)), _WIDEST)
    allowed = max(width, *map(len, old_lines))
    if all(len(line) <= allowed for line in code.expandtabs(4).splitlines()):
        return ()
    return "--isolated", f"--line-length={width}", "--config=format.quote-style='preserve'"


@cache
def project_options(folder: Path) -> tuple[str, ...]:
    """Return the options under which ruff formats a folder's code as its project does.

    Return none if no folder from there up to the repository's top has settings for ruff or black.
    """
    for name in ".ruff.toml", "ruff.toml":
        if (folder / name).is_file():
            return (f"--config={folder / name}",)
    tools: Any = {}
    with suppress(OSError, ValueError, UsageError):
        tools = read_toml(folder / "pyproject.toml").get("tool", {})
    if "black" in tools and "format" not in tools.get("ruff", {}):
        black = {key.replace("_", "-"): value for key, value in tools["black"].items()}
        quotes = "preserve" if black.get("skip-string-normalization") else "double"
        skips_comma = "true" if black.get("skip-magic-trailing-comma") else "false"
        return (
            "--isolated",
            f"--line-length={black.get('line-length', WIDTH)}",
            f"--config=format.quote-style='{quotes}'",
            f"--config=format.skip-magic-trailing-comma={skips_comma}",
        )
    if "ruff" in tools:
        return (f"--config={folder / 'pyproject.toml'}",)
    is_top = (folder / ".git").exists() or folder.parent == folder
    return () if is_top else project_options(folder.parent)


def format_module(code: str, path: Path) -> str:
    """Return the code of a module that is generated at `path`, in the project's own style."""
    return _run_ruff(code, path, project_options(path.parent) or ["--isolated"])


def _run_ruff(code: str, path: Path, options: Sequence[str]) -> str:
    """Return code as ruff formats it, or unchanged if ruff cannot read it or the settings."""
    command = find_ruff_bin(), "format", "--no-cache", "--no-force-exclude", *options
    done = subprocess.run(
        [*command, f"--stdin-filename={path.with_suffix('.py')}", "-"],
        input=code.encode(errors="surrogatepass"),
        capture_output=True,
    )
    return code if done.returncode else done.stdout.decode()


def _needs_parentheses(node: cst.BaseExpression, parent: cst.CSTNode | None) -> bool:
    """Check whether an expression may need parentheses inside another node."""
    if isinstance(node, cst.Await):
        return isinstance(parent, _TIGHT_EXPRESSIONS)
    if isinstance(node, (*_TIGHT_EXPRESSIONS, *_ATOMS)):
        return False
    if isinstance(parent, _LOOSE_PARENTS):
        return isinstance(node, cst.Tuple)
    if isinstance(node, cst.Comparison) and isinstance(parent, cst.IfExp | cst.BooleanOperation):
        return False
    return not isinstance(parent, _VALUE_STATEMENTS)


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
