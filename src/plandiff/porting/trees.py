"""Walking and rebuilding LibCST's trees. Its own visitors copy every node, and are far slower."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import dropwhile
from typing import Any, TypeVar

import libcst as cst

N = TypeVar("N", bound=cst.CSTNode)

# Stands for a small statement that is to go.
DROP = cst.Pass()

# A node's fields that hold no code.
_LAYOUT = re.compile(
    r".*whitespace.*|.*lines.*|[lr](par|bracket|brace)|comma|colon|semicolon|equal|dot|operator"
    r"|header|footer|indicator|star|asynchronous|encoding|.*indent|.*newline"
)


@cache
def _fields(kind: type) -> tuple[str, ...]:
    return tuple(f.name for f in dataclasses.fields(kind) if not _LAYOUT.fullmatch(f.name))


@cache
def _is_node(kind: Any) -> bool:
    # `isinstance` is slow for an abstract class.
    return issubclass(kind, cst.CSTNode)


def children(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    for name in _fields(type(node)):
        value = getattr(node, name)
        if type(value) in (tuple, list):
            yield from value
        elif _is_node(value.__class__):
            yield value


def walk(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed([*children(node)])


def rebuilt(node: N, change: Callable[[Any], Any]) -> N:
    """With each child changed, or the very same node if none is."""
    changes = {}
    for name in _fields(type(node)):
        value = getattr(node, name)
        if type(value) in (tuple, list):
            items = [*map(change, value)]
            if any(new is not old for new, old in zip(items, value, strict=True)):
                changes[name] = items
        elif _is_node(value.__class__) and (new := change(value)) is not value:
            changes[name] = new
    return node.with_changes(**changes) if changes else node


def replaced(root: N, old: cst.CSTNode, new: cst.CSTNode) -> N:
    def change(node: Any) -> Any:
        return new if node is old else rebuilt(node, change)

    return change(root)  # type: ignore[no-any-return]


def dotted(node: cst.CSTNode | None) -> str:
    """Of `a.b.c`. Empty for any other expression."""
    if isinstance(node, cst.Attribute):
        return (owner := dotted(node.value)) and f"{owner}.{node.attr.value}"
    return node.value if isinstance(node, cst.Name) else ""


def argument(call: cst.Call, position: int, *names: str) -> cst.BaseExpression | None:
    by_position = [given for given in call.args if not (given.keyword or given.star)]
    by_name = [given for given in call.args if given.keyword and given.keyword.value in names]
    return next((given.value for given in [*by_name, *by_position[position:]]), None)


def key_of(node: cst.Subscript) -> cst.BaseExpression | None:
    index = node.slice[0].slice
    return index.value if isinstance(index, cst.Index) and not node.slice[1:] else None


def without(items: Sequence[Any], *gone: object) -> list[Any]:
    """Of arguments or parameters. The last one holds the layout of the closing bracket."""
    kept = [item for item in items if item not in gone]
    names = "comma", "whitespace_after_arg", "whitespace_after_param"
    ending = {name: getattr(items[-1], name) for name in names if hasattr(items[-1], name)}
    return [*kept[:-1], *(item.with_changes(**ending) for item in kept[-1:])]


def without_dropped(block: Any) -> Any:
    """Of a line or a block. The comments above a line that has gone move to the next."""
    if type(block) in (cst.SimpleStatementLine, cst.SimpleStatementSuite):
        kept = [small for small in block.body if small is not DROP]
        last = [small.with_changes(semicolon=cst.MaybeSentinel.DEFAULT) for small in kept[-1:]]
        return block if len(kept) == len(block.body) else block.with_changes(body=kept[:-1] + last)
    body: list[Any] = []
    carried: list[cst.EmptyLine] = []
    for statement in block.body:
        lines = [*statement.leading_lines]
        is_only_space = not any(line.comment for line in carried)
        lines = lines if is_only_space and lines and not lines[0].comment else carried + lines
        if type(statement) is cst.SimpleStatementLine and not statement.body:
            comment = statement.trailing_whitespace.comment
            carried = lines + ([cst.EmptyLine(comment=comment)] if comment else [])
        else:
            if not body and statement is not block.body[0]:
                lines = [*dropwhile(lambda line: not line.comment, lines)]
            is_same = lines == [*statement.leading_lines]
            body.append(statement if is_same else statement.with_changes(leading_lines=lines))
            carried = []
    left = [line for line in carried if line.comment]
    return block.with_changes(body=body, footer=[*left, *block.footer])
