"""Walk and rebuild LibCST's trees. LibCST's visitors copy every node, and are far slower."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import dropwhile
from typing import Any, TypeVar

import libcst as cst

N = TypeVar("N", bound=cst.CSTNode)

# A rule returns this node to delete a small statement, and `without_dropped` then removes it.
DROP = cst.Pass()

# This matches the names of a node's fields that hold no code.
_LAYOUT_FIELD = re.compile(
    r".*whitespace.*|.*lines.*|[lr](par|bracket|brace)|comma|colon|semicolon|equal|dot|operator"
    r"|header|footer|indicator|star|asynchronous|encoding|.*indent|.*newline"
)


@cache
def _code_fields(node_type: type) -> tuple[str, ...]:
    """Return the names of the fields in which a type of node can hold code."""
    names = (field.name for field in dataclasses.fields(node_type))
    return tuple(name for name in names if not _LAYOUT_FIELD.fullmatch(name))


@cache
def _is_node_type(value_type: Any) -> bool:
    """Check for a type of node. This is cached, as `isinstance` is slow for an abstract class."""
    return issubclass(value_type, cst.CSTNode)


def children(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """Yield a node's direct children, without whitespace, punctuation and operators."""
    for name in _code_fields(type(node)):
        value = getattr(node, name)
        if type(value) in (tuple, list):
            yield from value
        elif _is_node_type(value.__class__):
            yield value


def walk(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """Yield a node and all the code below it, depth first, with each parent before its children."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed([*children(node)])


def map_children(node: N, transform: Callable[[Any], Any]) -> N:
    """Return a node with `transform` applied to each child, or the same node if none changes."""
    changes = {}
    for name in _code_fields(type(node)):
        value = getattr(node, name)
        if type(value) in (tuple, list):
            items = [*map(transform, value)]
            if any(new is not old for new, old in zip(items, value, strict=True)):
                changes[name] = items
        elif _is_node_type(value.__class__) and (new := transform(value)) is not value:
            changes[name] = new
    return node.with_changes(**changes) if changes else node


def replace_node(root: N, old: cst.CSTNode, new: cst.CSTNode) -> N:
    """Return the tree `root` with the node `old` replaced by `new`."""

    def transform(node: Any) -> Any:
        return new if node is old else map_children(node, transform)

    return transform(root)  # type: ignore[no-any-return]


def dotted_name_of(node: cst.CSTNode | None) -> str:
    """Return the text of a name such as `a` or `a.b.c`, or "" for any other expression."""
    if isinstance(node, cst.Attribute):
        owner = dotted_name_of(node.value)
        return f"{owner}.{node.attr.value}" if owner else ""
    return node.value if isinstance(node, cst.Name) else ""


def text_of_literal(node: cst.CSTNode | None) -> str | None:
    """Return the text of a string literal, or of an f-string with no fields, or else None."""
    if isinstance(node, cst.SimpleString):
        return node.evaluated_value if isinstance(node.evaluated_value, str) else None
    if isinstance(node, cst.ConcatenatedString):
        left, right = text_of_literal(node.left), text_of_literal(node.right)
        return None if left is None or right is None else left + right
    if not isinstance(node, cst.FormattedString):
        return None
    texts = [part.value for part in node.parts if isinstance(part, cst.FormattedStringText)]
    if len(texts) < len(node.parts):
        return None
    content = "".join(texts).replace("{{", "{").replace("}}", "}")
    return text_of_literal(
        cst.SimpleString(node.prefix.replace("f", "") + node.quote + content + node.quote)
    )


def find_argument(call: cst.Call, position: int, *names: str) -> cst.BaseExpression | None:
    """Return what a call passes under one of `names`, or else at `position`, or else None."""
    if by_name := keyword_argument(call, *names):
        return by_name
    positional = [arg.value for arg in call.args if not (arg.keyword or arg.star)]
    return positional[position] if position < len(positional) else None


def keyword_argument(call: cst.Call, *names: str) -> cst.BaseExpression | None:
    """Return what a call passes under one of these keywords, or None."""
    return next(
        (arg.value for arg in call.args if arg.keyword and arg.keyword.value in names), None
    )


def keywords_of(call: cst.Call) -> list[str | None]:
    """Return the keyword of each argument of a call, with None for an argument that has none."""
    return [arg.keyword.value if arg.keyword else None for arg in call.args]


def subscript_key(node: cst.Subscript) -> cst.BaseExpression | None:
    """Return the `key` of `x[key]`, or None if the brackets hold a slice or several items."""
    index = node.slice[0].slice
    return index.value if isinstance(index, cst.Index) and len(node.slice) == 1 else None


def without_items(items: Sequence[Any], *removed: object) -> list[Any]:
    """Return a list of arguments or parameters without the `removed` ones.

    The last item holds the layout of the closing bracket, so the new last item inherits that.
    """
    kept = [item for item in items if item not in removed]
    fields = "comma", "whitespace_after_arg", "whitespace_after_param"
    ending = {name: getattr(items[-1], name) for name in fields if hasattr(items[-1], name)}
    if kept:
        kept[-1] = kept[-1].with_changes(**ending)
    return kept


def with_argument(call: cst.Call, new: cst.Arg, replacing: str) -> cst.Call:
    """Return a call with `new` in the place of the keyword `replacing`, or else at the end.

    In a call that has a line for each argument, a new one gets a line too.
    """
    args = [*call.args]
    if replacing in keywords_of(call):
        index = keywords_of(call).index(replacing)
        args[index] = args[index].with_changes(keyword=new.keyword, value=new.value)
    elif args and isinstance(opening := call.whitespace_before_args, cst.ParenthesizedWhitespace):
        last = args[-1]
        has_comma = isinstance(last.comma, cst.Comma)
        ending: Any = last.comma.whitespace_after if has_comma else last.whitespace_after_arg  # type: ignore[union-attr]
        # A comment at the end of the last argument's line stays there.
        line_end = getattr(ending, "first_line", cst.TrailingWhitespace())
        between: cst.BaseParenthesizableWhitespace = opening.with_changes(
            first_line=line_end, empty_lines=()
        )
        shares_line = len(args) > 1 and not isinstance(
            getattr(args[-2].comma, "whitespace_after", None), cst.ParenthesizedWhitespace
        )
        if shares_line and not line_end.comment:
            between = cst.SimpleWhitespace(" ")
        if isinstance(ending, cst.ParenthesizedWhitespace):
            ending = ending.with_changes(first_line=cst.TrailingWhitespace())
        args[-1] = last.with_changes(
            comma=cst.Comma(whitespace_after=between), whitespace_after_arg=cst.SimpleWhitespace("")
        )
        if has_comma:
            args.append(new.with_changes(comma=cst.Comma(whitespace_after=ending)))
        else:
            args.append(new.with_changes(whitespace_after_arg=ending))
    elif args:
        last = args.pop()
        separator = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
        args += [
            last.with_changes(comma=separator, whitespace_after_arg=cst.SimpleWhitespace("")),
            new.with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg),
        ]
    else:
        args.append(new)
    return call.with_changes(args=args)


def with_keywords_for(call: cst.Call, parameters: Sequence[str], start: int = 0) -> cst.Call:
    """Return a call that passes by name what it passed by position, from the position `start`."""
    no_space = cst.SimpleWhitespace("")
    args = [*call.args]
    for position, (arg, name) in enumerate(zip(call.args, parameters, strict=False)):
        if position >= start and not (arg.keyword or arg.star):
            equal = cst.AssignEqual(no_space, no_space)
            args[position] = arg.with_changes(keyword=cst.Name(name), equal=equal)
    return call if args == [*call.args] else call.with_changes(args=args)


def without_keywords(call: cst.Call, *names: str) -> cst.Call:
    """Return a call without the arguments that have these keywords."""
    removed = [arg for arg in call.args if arg.keyword and arg.keyword.value in names]
    if len(removed) == len(call.args):
        return call.with_changes(args=(), whitespace_before_args=cst.SimpleWhitespace(""))
    return call.with_changes(args=without_items(call.args, *removed)) if removed else call


def without_dropped(node: Any) -> Any:
    """Return a line without its DROP statements, or a block without the lines left empty."""
    if type(node) not in (cst.SimpleStatementLine, cst.SimpleStatementSuite):
        return _without_empty_lines(node)
    kept = [statement for statement in node.body if statement is not DROP]
    if len(kept) == len(node.body):
        return node
    if kept:
        kept[-1] = kept[-1].with_changes(semicolon=cst.MaybeSentinel.DEFAULT)
    return node.with_changes(body=kept)


def _without_empty_lines(block: Any) -> Any:
    """Return a block without the lines whose statements were all dropped.

    The comments and blank lines of a removed line move to the next statement. Comments that no
    statement follows move to the end of the block.
    """
    body: list[Any] = []
    carried: list[cst.EmptyLine] = []
    for statement in block.body:
        lines = [*statement.leading_lines]
        starts_with_blank_line = bool(lines) and not lines[0].comment
        if any(line.comment for line in carried) or not starts_with_blank_line:
            lines = carried + lines
        if type(statement) is cst.SimpleStatementLine and not statement.body:
            carried = lines
            if comment := statement.trailing_whitespace.comment:
                carried.append(cst.EmptyLine(comment=comment))
            continue
        if not body and statement is not block.body[0]:
            # This statement has become the block's first, so it needs no blank lines above it.
            lines = [*dropwhile(lambda line: not line.comment, lines)]
        is_unchanged = lines == [*statement.leading_lines]
        body.append(statement if is_unchanged else statement.with_changes(leading_lines=lines))
        carried = []
    last_comments = [line for line in carried if line.comment]
    return block.with_changes(body=body, footer=[*last_comments, *block.footer])
