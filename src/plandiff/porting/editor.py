"""Applying the rewrites to one source, from the outside in. One that is unsure leaves a mark."""

import io
import tokenize
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import libcst as cst

from plandiff.porting.app import App
from plandiff.porting.imports import Imports
from plandiff.porting.layout import Layout, quoted_apart
from plandiff.porting.sources import Source
from plandiff.porting.trees import dotted, rebuilt, replaced, without_dropped

N = TypeVar("N", bound=cst.CSTNode)

MARK = "# TODO(port): "
_HERE = "_plandiff_is_here"

# From a node to what takes its place, as a node or an expression's text. None passes it on.
Rule = Callable[["Editor", Any], cst.CSTNode | str | None]


class ByHand(Exception):
    """The node stays as it is. The message says what to do."""


@dataclass
class _Edit:
    """What is to stand around the statement that is being rewritten."""

    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)


class Editor:
    def __init__(self, app: App, source: Source, rules: Mapping[type, Sequence[Rule]]) -> None:
        self.app, self.api, self.values, self.source = app, app.api, app.values, source
        self.imports = Imports(app, source)
        # What an outer rewrite has settled for nodes inside it.
        self.settled: dict[cst.CSTNode, cst.CSTNode | str] = {}
        # The statements whose value is to go, as text, into this entry.
        self.stores: dict[cst.CSTNode, str] = {}
        self._rules = rules
        self._edit = _Edit()
        self._fresh: defaultdict[str, dict[object, str]] = defaultdict(dict)

    def run(self) -> list[str]:
        """The new code of each of its parts."""
        parts = []
        for part in self.source.parts:
            self._part, self._layout = part, Layout(part)
            self.imports.begin_part()
            parts.append(self.new(self._part))
        parts = self.imports.finish(parts)
        return self.source.texts if parts == self.source.parts else [part.code for part in parts]

    def new(self, node: N) -> N:
        if type(node) in (cst.Module, cst.IndentedBlock):
            return self._block(node)  # type: ignore[no-any-return]
        if type(node) in (cst.SimpleStatementLine, cst.SimpleStatementSuite):
            return without_dropped(self.inside(node))  # type: ignore[no-any-return]
        if node in self.settled:
            return self._as_node(self.settled[node], node)
        if type(node) is cst.FormattedString:
            return quoted_apart(self.inside(node), node)  # type: ignore[no-any-return]
        for rule in self._rules.get(type(node), ()):
            sizes = len(self._edit.before), len(self._edit.after)
            try:
                made = rule(self, node)
            except ByHand as advice:
                del self._edit.before[sizes[0] :], self._edit.after[sizes[1] :]
                self.mark(str(advice))
                return self._only_settled(node)
            if made is not None:
                return self._as_node(made, node)
        return self.inside(node)

    def _only_settled(self, node: N) -> N:
        if node in self.settled:
            return self._as_node(self.settled[node], node)
        return rebuilt(node, self._only_settled)

    def inside(self, node: N) -> N:
        """With only its children rewritten."""
        return rebuilt(node, self.new)

    def text(self, node: cst.CSTNode) -> str:
        return self.as_written(self.new(node))

    def as_argument(self, node: cst.CSTNode) -> str:
        """Its text without the brackets that it needed where it stood."""
        new = self.new(node)
        return self.as_written(
            new.with_changes(lpar=(), rpar=()) if type(new) is cst.Await else new
        )

    def as_written(self, node: cst.CSTNode) -> str:
        return self._part.code_for_node(node)

    def name(self, dotted: str) -> str:
        """What the code is to call this, which is imported if need be."""
        return self.imports.name(dotted)

    def sdk(self, leaf: str) -> str:
        return self.name(str(self.app.sdk.find(leaf)))

    def fresh(self, wish: str, purpose: object) -> str:
        """A name that the source does not use, and the same one for the same purpose."""
        given = self._fresh[wish]
        if purpose not in given:
            names = (wish if number == 1 else f"{wish}_{number}" for number in range(1, 10**6))
            free = (n for n in names if not self.values.is_taken(self.source, n))
            given[purpose] = next(name for name in free if name not in given.values())
        return given[purpose]

    def call(self, function: str, /, *args: str, **keywords: str | None) -> str:
        named = [f"{name}={given}" for name, given in keywords.items() if given is not None]
        return f"{function}({', '.join([*args, *named])})"

    def bind(self, call: cst.Call, names: str, *, others: bool = False) -> dict[str, Any]:
        """Its arguments by name. A name's other spellings follow it after `|`."""
        spellings = [name.split("|") for name in names.split()]
        known = {spelling: each[0] for each in spellings for spelling in each}
        bound = {}
        for position, given in enumerate(call.args):
            name = given.keyword.value if given.keyword else ""
            if given.star or not (name or position < len(spellings)):
                raise ByHand("pass these arguments by name, and run `plandiff port` again")
            if name and name not in known and not others:
                raise ByHand(f"the modern SDK has nothing like `{name}` here")
            if self.values.of(given.value).kind != "none" or name not in ("", *known):
                bound[known.get(name, name) if name else spellings[position][0]] = given.value
        return bound

    def assignment(self, target: str, value: str, like: cst.BaseExpression) -> cst.Assign:
        name: Any = cst.parse_expression(target)
        return cst.Assign([cst.AssignTarget(name)], self._layout.expression(value, like, None))

    def receiver(self, call: cst.Call) -> str:
        assert isinstance(call.func, cst.Attribute)
        return self.text(call.func.value)

    def renamed(self, call: cst.Call, method: str, /, **keywords: str) -> cst.Call:
        """With another method, and other names for these arguments, but laid out as it was."""
        assert isinstance(call.func, cst.Attribute)
        function = call.func.with_changes(value=self.new(call.func.value), attr=cst.Name(method))
        args = [
            given.with_changes(keyword=cst.Name(keywords[given.keyword.value]))
            if given.keyword and given.keyword.value in keywords
            else given
            for given in map(self.new, call.args)
        ]
        return call.with_changes(func=function, args=args)

    def earlier_calls(self, call: cst.Call, fits: Callable[[cst.Call], object]) -> list[cst.Call]:
        """Those on the same object that are sure to have run, in this function or at the top."""
        values, found = self.values, []
        for other in filter(fits, values.calls_in[self.source]):
            block = values.enclosing(other, cst.IndentedBlock)
            is_on_the_way = block is None or values.is_inside(call, block)
            if is_on_the_way and values.order[other] < values.order[call]:
                found.append(other)
        owner = dotted(call.func).rpartition(".")[0]
        return [other for other in found if dotted(other.func).rpartition(".")[0] == owner]

    def kernel_of(self, thing: cst.CSTNode, at: cst.CSTNode) -> str:
        """What the kernel that made this function or planner is called at that place."""
        kernel = self.values.kernel_behind(thing)
        for name in self.values.names_for(kernel, at) if kernel else ():
            return name
        raise ByHand("this needs the kernel; pass it here, and run `plandiff port` again")

    def position_of(self, node: cst.CSTNode) -> tuple[int, int | None]:
        """Its line in the old code, and its cell."""
        part = [*self.values.above(node)][-1]
        assert isinstance(part, cst.Module)
        marked = replaced(part, node, cst.Name(_HERE)).code
        return marked[: marked.index(_HERE)].count("\n") + 1, self.source.cells[
            self.source.parts.index(part)
        ]

    def statement_of(self, node: cst.CSTNode) -> cst.BaseSmallStatement | None:
        """The statement that has a line to itself and that this is the whole value of, if any."""
        outer = self.values.parent[self.values.waited_for(node)]
        line = self.values.parent.get(outer)
        is_alone = type(line) is cst.SimpleStatementLine and not line.body[1:]
        return outer if is_alone and type(outer) in (cst.Expr, cst.Assign, cst.AnnAssign) else None  # type: ignore[return-value]

    def before(self, statement: str) -> None:
        self._edit.before.append(statement)

    def after(self, statement: str) -> None:
        self._edit.after.append(statement)

    def mark(self, advice: str) -> None:
        self._edit.marks.append(advice)

    def _as_node(self, made: cst.CSTNode | str, original: N) -> N:
        if isinstance(made, str):
            made = self._layout.expression(made, original, self.values.parent.get(original))
        return made  # type: ignore[return-value]

    def _block(self, block: Any) -> Any:
        with self._layout.indented(type(block) is cst.IndentedBlock):
            body = [made for statement in block.body for made in self._statement(statement)]
        return block if body == [*block.body] else without_dropped(block.with_changes(body=body))

    def _statement(self, statement: Any) -> list[Any]:
        lines = [*statement.leading_lines]
        above = [*self._part.header, *lines] if self._part.body[0] is statement else lines
        is_marked = any(line.comment and line.comment.value.startswith(MARK) for line in above)
        if is_marked and type(statement) in (cst.SimpleStatementLine, cst.FunctionDef):
            return [statement]
        outer, self._edit = self._edit, _Edit()
        new, edit, self._edit = self.new(statement), self._edit, outer
        if new is statement and edit == _Edit():
            return [statement]
        made = [*map(self._layout.statement, edit.before), new]
        made += map(self._layout.statement, edit.after)
        advice = [MARK + _harmless(text) for text in dict.fromkeys(edit.marks) if not is_marked]
        comments = [*self._lost_comments(statement, made), *advice]
        lines += [cst.EmptyLine(comment=cst.Comment(text)) for text in comments]
        made = [self._layout.fitted(each).with_changes(leading_lines=()) for each in made]
        return [made[0].with_changes(leading_lines=lines), *made[1:]]

    def _lost_comments(self, old: cst.CSTNode, made: Sequence[cst.CSTNode]) -> Iterator[str]:
        """Those that stood among the arguments of a call that is written anew."""
        is_a_line = type(old) is cst.SimpleStatementLine
        if not (is_a_line or type(old) is cst.FunctionDef):
            return
        head = {"leading_lines": ()} | ({} if is_a_line else {"body": cst.IndentedBlock([])})
        if "#" in (was := self.as_written(old.with_changes(**head))):
            now = "".join(map(self.as_written, made))
            tokens = tokenize.generate_tokens(io.StringIO(was).readline)
            yield from (
                t.string for t in tokens if t.type == tokenize.COMMENT and t.string not in now
            )


def _harmless(text: str) -> str:
    """On one line and in ASCII, which any file's encoding has."""
    return text.encode("unicode_escape").decode()
