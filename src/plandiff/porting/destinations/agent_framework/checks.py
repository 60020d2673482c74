"""Find what may still treat one of the framework's objects as the SDK's, and shows no type error.

Like the rest of verifying, this knows nothing of the rewrites.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from plandiff.environments.api import Api, api_of, last_name
from plandiff.environments.requirements import SDK
from plandiff.environments.type_checker import Script, union_members
from plandiff.environments.unpacked import unpack
from plandiff.porting.verify.taint import Taint

_OLD_CLASSES = (
    *("Kernel", "KernelPlugin", "FunctionResult", "ChatHistory", "ChatMessageContent"),
    *("ChatCompletionAgent", "AgentResponseItem", "OpenAIChatCompletion"),
)
# The framework's objects, or any list or text, have these members of the old classes too.
_KEPT_MEMBERS = {
    *("role", "text", "client", "name", "id", "description", "arguments", "function", "items"),
    *("get_response", "messages", "invoke"),
    *(name for kind in (str, list, dict) for name in dir(kind)),
}
_UNKNOWN_TYPES = {"Unknown", "Any", "object"}
_TEXT_FUNCTIONS = ("print", "str", "format")
_PRINTS_AS_ITS_CLASS = re.compile(r"\b(Message|AgentSession)\b")


class LeftoverObjects:
    """This check finds the SDK's members on objects of unknown type, and printed messages."""

    def __init__(self, release: str, scripts: Mapping[Path, Script]) -> None:
        trees = {path: script.tree for path, script in scripts.items() if script.tree}
        self._taint = Taint(trees, ["agent_framework", "semantic_kernel"])
        old: Api = api_of(unpack(SDK, release))
        members = {name for each in _OLD_CLASSES for name in old.members(each)}
        own = {name for tree in trees.values() for name in _own_members(tree)}
        self._gone = {name for name in members - _KEPT_MEMBERS - own if not name.startswith("_")}

    def probes(self, tree: ast.Module) -> Iterator[ast.expr]:
        yield from (member.value for member in self._suspects(tree))
        yield from _shown(tree)

    def findings(
        self, tree: ast.Module, types: Mapping[ast.expr, str]
    ) -> Iterator[tuple[int, str]]:
        """Yield the line and the advice for each such use in one script."""
        for member in self._suspects(tree):
            classes = {*union_members(types.get(member.value, "Unknown"))} - {"None"}
            is_unknown = not classes or not _UNKNOWN_TYPES.isdisjoint(classes)
            if is_unknown and (self._taint.may_hold(member.value) or member.attr.count("_") > 1):
                yield (
                    member.lineno,
                    f"if this was one of the SDK's objects, it has no `{member.attr}` like this "
                    "now; annotate it with the SDK's class, and port the old code again",
                )
        for node in _shown(tree):
            if _PRINTS_AS_ITS_CLASS.search(types.get(node, "")):
                yield node.lineno, "a `Message` does not print as its text; use its `text`"

    def _suspects(self, tree: ast.Module) -> Iterator[ast.Attribute]:
        """Yield each member that only the SDK's objects have, or that is used in their way."""
        users = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        for node, user in users.items():
            if not isinstance(node, ast.Attribute) or _is_openai_choice(node.value):
                continue
            if node.attr in self._gone or _is_old_use(node, user):
                yield node


def _is_openai_choice(node: ast.expr) -> bool:
    """Check for `x.choices[i]`, which is part of OpenAI's own reply and never the SDK's object."""
    return isinstance(node, ast.Subscript) and last_name(node.value) == "choices"


def _is_old_use(member: ast.Attribute, user: ast.AST) -> bool:
    """Check for the SDK's way to use a member whose name the framework has too."""
    if member.attr == "messages":
        return not (isinstance(user, ast.Subscript) or last_name(user) == "extend")
    keywords = {keyword.arg for keyword in getattr(user, "keywords", ())}
    if member.attr == "get_response":
        return not keywords.isdisjoint(["messages", "thread"])
    return member.attr == "invoke" and "skip_parsing" not in keywords


def _own_members(tree: ast.Module) -> Iterator[str]:
    """Yield the names of the methods and the attributes that a script's own classes define."""
    for definition in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        for node in ast.walk(definition):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and "_" in node.name:
                yield node.name
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                yield node.attr


def _shown(tree: ast.Module) -> Iterator[ast.expr]:
    """Yield the expressions that a script prints or formats."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FormattedValue):
            yield node.value
        elif isinstance(node, ast.Call) and last_name(node) in _TEXT_FUNCTIONS:
            yield from (arg for arg in node.args if not isinstance(arg, ast.Starred))
