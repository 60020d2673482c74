"""Apply the rewrite rules to one file or notebook, from the outermost nodes inwards.

A rule that cannot rewrite a node safely leaves a TODO comment above the node's statement.
"""

import io
import tokenize
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile
from typing import Any, TypeVar

import libcst as cst

from plandiff.porting.app import App
from plandiff.porting.imports import Imports
from plandiff.porting.layout import Layout, requote_nested_strings
from plandiff.porting.sources import Source
from plandiff.porting.trees import (
    dotted_name_of,
    map_children,
    replace_node,
    with_argument,
    without_dropped,
)

N = TypeVar("N", bound=cst.CSTNode)

# This starts each comment that tells the user what to port by hand.
TODO_PREFIX = "# TODO(port): "
# Advice ends in this phrase if a second port can finish the job. A statement that still has its
# TODO comment is not rewritten.
PORT_AGAIN = "then delete the TODO and run `plandiff port` again"
_POSITION_PLACEHOLDER = "_plandiff_is_here"

# A rule takes a node of the old tree, and returns its replacement: a node, or the code of an
# expression. The rule returns None to leave the node to the next rule.
Rule = Callable[["Editor", Any], cst.CSTNode | str | None]


class CannotRewrite(Exception):
    """A rule raises this to leave its node as it is. The message becomes a TODO comment."""


@dataclass
class _Additions:
    """This holds the statements and TODO comments to add around the statement being rewritten."""

    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    todos: list[str] = field(default_factory=list)
    # These statements of the user's are to follow, as they are laid out.
    following: list[Any] = field(default_factory=list)
    # This is the `except` clause of a `try` to put around the statement and its additions.
    handler: str = ""
    is_loop: bool = field(default=False, compare=False)
    is_in_marked_loop: bool = field(default=False, compare=False)


class Editor:
    """An Editor offers each node of one source to the rules, and helps them to write new code."""

    def __init__(self, app: App, source: Source, rules: Sequence[tuple[type, Rule]]) -> None:
        self.app = app
        self.api = app.api
        self.values = app.values
        self.source = source
        self.imports = Imports(app, source)
        # These are the replacements that the rule for an outer node has fixed for inner nodes.
        # No rule is asked about those inner nodes.
        self.overrides: dict[cst.CSTNode, cst.CSTNode | str] = {}
        # This maps a statement to the code of a target, such as `context["input"]`, that the
        # statement's value is to be assigned to as text.
        self.result_targets: dict[cst.CSTNode, str] = {}
        # This maps a block to the statements that it is to begin with.
        self.block_openings: defaultdict[cst.CSTNode, list[str]] = defaultdict(list)
        self._rules: defaultdict[type, list[Rule]] = defaultdict(list)
        for node_type, rule in rules:
            self._rules[node_type].append(rule)
        # This holds the code of each top-level statement that `define` has been given, and whether
        # it has been put in yet.
        self._definitions: dict[str, bool] = {}
        # This holds the part that each statement from `insert_after_imports` is for.
        self._openings: dict[str, cst.Module] = {}
        self._additions = _Additions()
        # This holds the index of the rule that is at work on each node.
        self._active_rules: dict[cst.CSTNode, int] = {}
        # These are the names that `unique_name` has handed out, by preferred name and purpose.
        self._unique_names: defaultdict[str, dict[object, str]] = defaultdict(dict)

    def run(self) -> list[str]:
        """Rewrite the source, and return the new code of each part: the file, or each cell."""
        # This is set once a TODO comment asks for another port, which will need the old imports.
        self._awaits_second_port = False
        parts = []
        for part in self.source.parts:
            self._part, self._layout = part, Layout(part, self.source.path)
            self.imports.begin_part()
            parts.append(self._with_openings(self.rewrite(part)))
        parts = self.imports.finish(parts, self._awaits_second_port)
        return self.source.texts if parts == self.source.parts else [part.code for part in parts]

    def _with_openings(self, new: cst.Module) -> cst.Module:
        """Return a rewritten part with the statements that are to follow its imports."""
        codes = [code for code, part in self._openings.items() if part is self._part]
        if not codes:
            return new
        start = len([*takewhile(_is_import_or_docstring, new.body)])
        gap = [cst.EmptyLine(indent=False)]
        added = [
            self._layout.parse_statement(code).with_changes(leading_lines=gap) for code in codes
        ]
        return new.with_changes(body=[*new.body[:start], *added, *new.body[start:]])

    def rewrite(self, node: N) -> N:
        """Return what the first rule that answers makes of a node.

        If no rule answers, the node's children are rewritten. If a rule raises CannotRewrite, the
        statement gets a TODO comment, and only the `overrides` are applied to the node. A rule
        may call this for its own node, to get what the rules after it make of that.
        """
        if type(node) in (cst.Module, cst.IndentedBlock):
            return self._rewrite_block(node)  # type: ignore[no-any-return]
        if type(node) in (cst.SimpleStatementLine, cst.SimpleStatementSuite):
            return without_dropped(self.rewrite_children(node))  # type: ignore[no-any-return]
        if node in self.overrides:
            return self._as_node(self.overrides[node], node)
        # A rule may have made this name, and then it is not the app's to rewrite.
        if type(node) is cst.Name and node not in self.values.source:
            return node
        if type(node) is cst.FormattedString:
            return requote_nested_strings(self.rewrite_children(node), node)  # type: ignore[no-any-return]
        rules, active = self._rules.get(type(node), ()), self._active_rules.get(node, -1)
        for index in range(active + 1, len(rules)):
            self._active_rules[node] = index
            count_before, count_after = len(self._additions.before), len(self._additions.after)
            try:
                replacement = rules[index](self, node)
            except CannotRewrite as advice:
                # The statements that the rule added before it gave up are taken back.
                del self._additions.before[count_before:]
                del self._additions.after[count_after:]
                self.add_todo(str(advice))
                return self._apply_overrides(node)
            finally:
                self._active_rules[node] = active
            if replacement is not None:
                return self._as_node(replacement, node)
        return self.rewrite_children(node)

    def _apply_overrides(self, node: N) -> N:
        """Return a node with the `overrides` applied to it and below it, but no rule."""
        if node in self.overrides:
            return self._as_node(self.overrides[node], node)
        return map_children(node, self._apply_overrides)

    def rewrite_children(self, node: N) -> N:
        """Return a node with its children rewritten, without offering the node itself to a rule."""
        return map_children(node, self.rewrite)

    def new_code(self, node: cst.CSTNode) -> str:
        """Rewrite a node, and return the resulting code."""
        return self.code_of(self.rewrite(node))

    def new_argument_code(self, node: cst.CSTNode) -> str:
        """Rewrite a node, and return its code for use as an argument: an `await` loses its ()."""
        rewritten = self.rewrite(node)
        if type(rewritten) is cst.Await:
            rewritten = rewritten.with_changes(lpar=(), rpar=())
        return self.code_of(rewritten)

    def new_receiver_code(self, call: cst.Call) -> str:
        """Rewrite the `receiver` of `receiver.method(...)`, and return the resulting code."""
        assert isinstance(call.func, cst.Attribute)
        return self.new_code(call.func.value)

    def code_of(self, node: cst.CSTNode) -> str:
        """Return a node's code as it stands, without rewriting it."""
        return self._part.code_for_node(node)

    def import_name(self, full_name: str) -> str:
        """Import a dotted name if need be, and return the name that the code is to use for it."""
        return self.imports.require(full_name)

    def import_from_sdk(self, short_name: str) -> str:
        """Import a class or a function of the modern SDK if need be, and return its local name."""
        return self.import_name(str(self.app.modern_sdk.find(short_name)))

    def unique_name(self, preferred: str, purpose: object) -> str:
        """Return a name that the source does not use: `preferred`, with a number if need be.

        The same purpose always gets the same name, and different purposes get different names.
        """
        by_purpose = self._unique_names[preferred]
        if purpose not in by_purpose:
            names = (preferred if n == 1 else f"{preferred}_{n}" for n in range(1, 10**6))
            unused = (name for name in names if not self.values.is_taken(self.source, name))
            by_purpose[purpose] = next(name for name in unused if name not in by_purpose.values())
        return by_purpose[purpose]

    def format_call(self, function: str, /, *args: str, **keywords: str | None) -> str:
        """Return the code of a call, given the code of its parts. A None keyword is left out."""
        named = [f"{name}={value}" for name, value in keywords.items() if value is not None]
        return f"{function}({', '.join([*args, *named])})"

    def bind_arguments(
        self, call: cst.Call, signature: str, *, allow_unknown: bool = False
    ) -> dict[str, Any]:
        """Return a call's argument expressions by parameter name, without parameters given None.

        `signature` lists the parameters in order, separated by spaces. In `name|alias`, the alias
        is another keyword for the same parameter. Raise CannotRewrite for `*` or `**`, for too
        many positional arguments, and for any other keyword unless `allow_unknown` is set.
        """
        parameters = [parameter.split("|") for parameter in signature.split()]
        name_by_keyword = {keyword: names[0] for names in parameters for keyword in names}
        bound = {}
        for position, arg in enumerate(call.args):
            if arg.star or (not arg.keyword and position >= len(parameters)):
                raise CannotRewrite(
                    "it is unclear which parameters these arguments are for; "
                    f"pass each by name, {PORT_AGAIN}"
                )
            keyword = arg.keyword.value if arg.keyword else parameters[position][0]
            is_unknown = keyword not in name_by_keyword
            if is_unknown and not allow_unknown:
                raise CannotRewrite(
                    f"the modern SDK has nothing like `{keyword}` here; "
                    f"remove that argument, {PORT_AGAIN}"
                )
            if dotted_name_of(arg.value) != "None" or is_unknown:
                bound[name_by_keyword.get(keyword, keyword)] = arg.value
        return bound

    def with_keyword(
        self, call: cst.Call, keyword: str, code: str, replacing: str = ""
    ) -> cst.Call:
        """Return a call with `keyword=code`, in the place of the keyword `replacing` or at the end.

        The other arguments keep their layout and their comments.
        """
        new: Any = self._layout.parse_expression(f"_({keyword}={code})", cst.Name("_"), None)
        return with_argument(call, new.args[0], replacing or keyword)

    def make_statement(self, code: str) -> cst.BaseSmallStatement:
        """Parse the code of one simple statement."""
        line = self._layout.parse_statement(code)
        assert isinstance(line, cst.SimpleStatementLine)
        return line.body[0]

    def make_assignment(self, target: str, value: str, original: cst.BaseExpression) -> cst.Assign:
        """Return the statement `target = value`, with the parentheses of `original` on `value`."""
        target_node: Any = cst.parse_expression(target)
        value_node = self._layout.parse_expression(value, original, None)
        return cst.Assign([cst.AssignTarget(target_node)], value_node)

    def rename_method(self, call: cst.Call, method: str, /, **new_keywords: str) -> cst.Call:
        """Return a call of `method` on the same object, laid out as the old call was.

        The object and the arguments are rewritten, and `new_keywords` maps old keywords to new.
        """
        assert isinstance(call.func, cst.Attribute)
        func = call.func.with_changes(value=self.rewrite(call.func.value), attr=cst.Name(method))
        args = []
        for arg in map(self.rewrite, call.args):
            if arg.keyword and arg.keyword.value in new_keywords:
                arg = arg.with_changes(keyword=cst.Name(new_keywords[arg.keyword.value]))
            args.append(arg)
        return call.with_changes(func=func, args=args)

    def earlier_calls(
        self, call: cst.Call, is_relevant: Callable[[cst.Call], object]
    ) -> list[cst.Call]:
        """Return the relevant calls on the same object that are sure to have run before `call`.

        Such a call comes earlier in the source, at the top level or in a block around `call`.
        """
        values = self.values
        earlier = []
        for other in filter(is_relevant, values.calls_in[self.source]):
            block = values.enclosing(other, cst.IndentedBlock)
            is_sure_to_run = block is None or values.is_inside(call, block)
            if is_sure_to_run and values.order[other] < values.order[call]:
                earlier.append(other)
        receiver = dotted_name_of(call.func).rpartition(".")[0]
        return [
            other for other in earlier if dotted_name_of(other.func).rpartition(".")[0] == receiver
        ]

    def kernel_name_for(self, function_or_planner: cst.CSTNode, at: cst.CSTNode) -> str:
        """Return the name, at the node `at`, of the kernel that made a function or a planner.

        Raise CannotRewrite if the kernel is unknown, or no variable holds it there.
        """
        if kernel := self.values.kernel_behind(function_or_planner):
            name = next(self.values.names_for(kernel, at), None)
            if name is not None:
                return name
        raise CannotRewrite(
            "the modern call needs the kernel, and no variable here is known to hold it; "
            f"pass the kernel in, {PORT_AGAIN}"
        )

    def position_of(self, node: cst.CSTNode) -> tuple[int, int | None]:
        """Return a node's line in the old code, and its cell's number if it is in a notebook."""
        part = [*self.values.above(node)][-1]
        assert isinstance(part, cst.Module)
        code = replace_node(part, node, cst.Name(_POSITION_PLACEHOLDER)).code
        line = code[: code.index(_POSITION_PLACEHOLDER)].count("\n") + 1
        return line, self.source.cell_numbers[self.source.parts.index(part)]

    def standalone_statement(self, node: cst.CSTNode) -> cst.BaseSmallStatement | None:
        """Return the assignment or expression statement whose whole value is `node`.

        The node may be awaited. Return None if there is no such statement, or it shares its line.
        """
        statement = self.values.parent[self.values.waited_for(node)]
        line = self.values.parent.get(statement)
        is_alone = isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1
        if is_alone and isinstance(statement, cst.Expr | cst.Assign | cst.AnnAssign):
            return statement
        return None

    def insert_before(self, statement: str, *, once: bool = False) -> None:
        """Add the code of a statement above the statement being rewritten, or only if it is new."""
        if not (once and statement in self._additions.before):
            self._additions.before.append(statement)

    def insert_after(self, statement: str) -> None:
        """Add the code of a statement below the statement being rewritten."""
        self._additions.after.append(statement)

    def define(self, code: str) -> None:
        """Add a statement at the top level, before the one being rewritten, and only once."""
        self._definitions.setdefault(code, False)

    def insert_after_imports(self, statement: str) -> None:
        """Add a statement below the imports that the file or the cell begins with, once."""
        self._openings.setdefault(statement, self._part)

    def unwrap(self, block: cst.IndentedBlock) -> None:
        """Rewrite the statements of a block, and put them after the statement being rewritten."""
        self._additions.following += self.rewrite(block).body

    def catch(self, header: str, statement: str) -> None:
        """Put the statement being rewritten into a `try`, with an `except` of one statement."""
        self._additions.handler = f"{header}\n\t{statement}"

    def add_todo(self, advice: str) -> None:
        """Add a TODO comment above the statement being rewritten, which gets only its first."""
        if PORT_AGAIN in advice:
            self._awaits_second_port = True
        self._additions.todos.append(advice)

    def _as_node(self, replacement: cst.CSTNode | str, original: N) -> N:
        """Return the replacement for `original` as a node, parsing it if it is code."""
        if isinstance(replacement, str):
            parent = self.values.parent.get(original)
            replacement = self._layout.parse_expression(replacement, original, parent)
        return replacement  # type: ignore[return-value]

    def _rewrite_block(self, block: Any) -> Any:
        """Rewrite each statement of a module or a block. Return the same node if none changes."""
        with self._layout.inside_block(type(block) is cst.IndentedBlock):
            body = [*map(self._layout.parse_statement, self.block_openings.get(block, ()))]
            for old in block.body:
                statements = self._rewrite_statement(old)
                body += self._after_definitions(statements) if block is self._part else statements
        return block if body == [*block.body] else without_dropped(block.with_changes(body=body))

    def _after_definitions(self, statements: list[Any]) -> list[Any]:
        """Return the statements that replace a top-level one, after what was defined meanwhile."""
        pending = [code for code, is_put in self._definitions.items() if not is_put]
        if not pending:
            return statements
        self._definitions.update(dict.fromkeys(pending, True))
        gap = [cst.EmptyLine(indent=False)] * 2
        definitions = [self._layout.parse_definition(code) for code in pending]
        first, *rest = statements
        comments = dropwhile(lambda line: not line.comment, first.leading_lines)
        return [
            *(definition.with_changes(leading_lines=gap) for definition in definitions),
            first.with_changes(leading_lines=[*gap, *comments]),
            *rest,
        ]

    def _rewrite_statement(self, statement: Any) -> list[Any]:
        """Return a statement rewritten, with the statements and comments that the rules added.

        A simple statement or a function that has a TODO comment from an earlier port is returned
        unchanged. Any other statement with such a comment is rewritten, but gets no second one.
        """
        has_todo = self._has_todo(statement)
        if has_todo and type(statement) in (cst.SimpleStatementLine, cst.FunctionDef):
            self._awaits_second_port = True
            return [statement]

        outer_additions = self._additions
        # The mark on a `for` loop stands for its body too.
        is_in_marked_loop = outer_additions.is_in_marked_loop or bool(
            outer_additions.is_loop and outer_additions.todos
        )
        additions = _Additions(
            is_loop=type(statement) is cst.For, is_in_marked_loop=is_in_marked_loop
        )
        self._additions = additions
        if has_todo and additions.is_loop:
            additions.is_in_marked_loop = True
        rewritten = self.rewrite(statement)
        self._additions = outer_additions
        if rewritten is statement and additions == _Additions():
            return [statement]

        parse = self._layout.parse_statement
        statements = [*map(parse, additions.before), rewritten, *map(parse, additions.after)]
        comments = [*self._lost_comments(statement, statements)]
        if additions.todos and type(statement) is cst.FunctionDef:
            self._awaits_second_port = True
        if additions.todos and not (has_todo or is_in_marked_loop):
            comments.append(TODO_PREFIX + escape_comment(additions.todos[0]))
        comment_lines = [cst.EmptyLine(comment=cst.Comment(text)) for text in comments]
        first, *rest = self._laid_out(statements, statement, additions.handler)
        first = first.with_changes(leading_lines=[*statement.leading_lines, *comment_lines])
        return [first, *rest, *additions.following]

    def _laid_out(self, statements: Sequence[Any], original: Any, handler: str) -> list[Any]:
        """Return the statements that replace `original`, formatted, and in a `try` if need be."""
        if handler:
            guard: Any = self._layout.parse_statement(f"try:\n\tpass\n{handler}")
            body = [statement.with_changes(leading_lines=()) for statement in statements]
            statements = [guard.with_changes(body=guard.body.with_changes(body=body))]
        # A line whose statements were all dropped is removed with its block's other changes.
        return [
            self._layout.format(new, original) if new.body else new.with_changes(leading_lines=())
            for new in statements
        ]

    def _has_todo(self, statement: Any) -> bool:
        """Check whether an earlier port left a TODO comment above a statement."""
        lines = statement.leading_lines
        if self._part.body[0] is statement:
            # LibCST keeps the comments above a module's first statement in the module's header.
            lines = [*self._part.header, *lines]
        return any(line.comment and line.comment.value.startswith(TODO_PREFIX) for line in lines)

    def _lost_comments(self, old: cst.CSTNode, new: Sequence[cst.CSTNode]) -> Iterator[str]:
        """Yield the comments of a simple statement or a signature that the new statements lack.

        Such comments stood among the arguments of a call that a rule generated afresh.
        """
        if type(old) is cst.SimpleStatementLine:
            old_code = self.code_of(old.with_changes(leading_lines=()))
        elif type(old) is cst.FunctionDef:
            old_code = self.code_of(old.with_changes(leading_lines=(), body=cst.IndentedBlock([])))
        else:
            return
        if "#" not in old_code:
            return
        new_code = "".join(map(self.code_of, new))
        for token in tokenize.generate_tokens(io.StringIO(old_code).readline):
            if token.type == tokenize.COMMENT and token.string not in new_code:
                yield token.string


def _is_import_or_docstring(line: cst.CSTNode) -> bool:
    match line:
        case cst.SimpleStatementLine(
            [cst.Import() | cst.ImportFrom() | cst.Expr(cst.SimpleString())]
        ):
            return True
    return False


def escape_comment(text: str) -> str:
    """Escape a comment's text so that it is one line of ASCII, which any file's encoding has."""
    return text.encode("unicode_escape").decode()
