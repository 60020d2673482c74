"""Find uses of what differs between two releases' APIs, where the type checker sees no error.

Those are members of objects whose type is unknown, arguments that a modern signature would swallow,
and handlers of errors that are no longer raised.
"""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

from plandiff.environments.api import Api, Member, last_name
from plandiff.environments.removed import advice_for
from plandiff.environments.type_checker import union_members
from plandiff.porting.verify.taint import Taint

_UNKNOWN_TYPES = ("Unknown", "Any", "object", "Divergent")
# A member with one of these names says nothing, since any text, list or dict has it too.
_EVERYDAY_MEMBERS = {name for kind in (str, list, dict, set) for name in dir(kind)} - {
    "__getitem__"
}
_CATCH_ALLS = ("Exception", "BaseException", "")
# An error counts as a function's if it is raised within this many calls from it.
_RAISE_DEPTH = 1


class _Change(NamedTuple):
    """A _Change is an old member, and the modern one of the same class and name if there is one."""

    class_name: str
    old: Member
    modern: Member | None


class ApiChanges:
    """ApiChanges holds the differences between two releases of a package that an app can meet."""

    def __init__(
        self, old: Api, modern: Api, words: Set[str], release: str, *, is_sdk: bool
    ) -> None:
        """`words` are the identifiers in the app's old code. `release` names the modern release."""
        self._old, self._modern, self._words, self._release = old, modern, words, release
        self._is_sdk = is_sdk

    @cached_property
    def _changes(self) -> dict[str, list[_Change]]:
        """Return the changed members that the app names, of each class that it may meet."""
        classes = [name for name in self._old.classes if name in self._words]
        classes += [
            given
            for name, f in self._old.functions.items()
            if name in self._words
            for given in f.gives
        ]
        changes = defaultdict(list)
        for class_name in classes:
            modern_members = self._modern.members(class_name)
            for name, member in self._old.members(class_name).items():
                if name in self._words or name == "__getitem__":
                    classes += [given for given in member.gives if given not in classes]
                    modern = modern_members.get(name)
                    # Another package's class that is gone has most often moved to a package of its
                    # own. Its methods may have changed on the way, but hardly its plain fields.
                    if not (self._is_sdk or modern_members or member.is_callable):
                        continue
                    if modern is None or _signature(modern) != _signature(member):
                        changes[name].append(_Change(class_name, member, modern))
        return dict(changes)

    def probes(self, tree: ast.Module) -> Iterator[ast.expr]:
        """Yield the expressions whose types `findings` needs: the changed members' receivers."""
        for receiver, name, _ in _member_uses(tree):
            if name in self._changes and name not in _EVERYDAY_MEMBERS:
                yield receiver

    def findings(
        self, tree: ast.Module, types: Mapping[ast.expr, str], taint: Taint, old_calls: Set[str]
    ) -> Iterator[tuple[int, str]]:
        """Yield the line and the advice for each use of a member that may still be the old one.

        `old_calls` holds the `ast.dump` of each call that the file had before the port, and of
        each of those calls' callees.
        """
        for receiver, name, use in _member_uses(tree):
            if name not in self._changes or name in _EVERYDAY_MEMBERS:
                continue
            classes = {*union_members(types.get(receiver, "Unknown"))} - {"None"}
            is_unknown = not classes or any(
                name in _UNKNOWN_TYPES or name.startswith("@Todo") for name in classes
            )
            if is_unknown and not (taint.may_hold(receiver) or self._is_distinctive(name)):
                continue
            # A method that the modern release has, and that was not called here before, is its.
            is_new_call = isinstance(use, ast.Call) and ast.dump(use.func) not in old_calls
            if is_unknown and is_new_call and name in self._modern.definitions:
                continue
            for change in self._changes[name]:
                if not (is_unknown or change.class_name in classes) or not _fits(use, change.old):
                    continue
                owner = "the SDK's" if self._is_sdk else "the package's"
                subject = (
                    f"if this is {owner} {change.class_name}, it"
                    if is_unknown
                    else change.class_name
                )
                if change.modern is None and is_unknown and not _is_ordinary_entry(use):
                    shown = "entries in []" if name == "__getitem__" else f"`{name}`"
                    yield (
                        use.lineno,
                        f"{subject} has no {shown} in {self._release}; "
                        f"{self._advice_on(change.class_name, name)}",
                    )
                    break
                is_old_call = isinstance(use, ast.Call) and ast.dump(use) in old_calls
                if is_old_call and (problem := self._argument_problem(use, name, change)):
                    yield use.lineno, f"{subject} {problem}"
                    break

    def _advice_on(self, class_name: str, name: str) -> str:
        """Return what to write in place of a member that is gone."""
        if name == "__getitem__":
            return "use `str(result)` for the text"
        if self._is_sdk and (advice := advice_for(name) or advice_for(class_name)):
            return advice
        members = [each for each in self._modern.members(class_name) if not each.startswith("_")]
        if similar := get_close_matches(name, members, n=2):
            return f"see whether `{'` or `'.join(similar)}` takes its place"
        return "look up its successor in that release's changelog"

    def _argument_problem(self, call: ast.expr, name: str, change: _Change) -> str | None:
        """Return the words for an argument that the modern member would misread, or None."""
        assert isinstance(call, ast.Call)
        modern = change.modern
        if modern is None or not (parameter := _misdirected_argument(call, change.old, modern)):
            return None
        signature = ", ".join([*modern.positional, *modern.keyword_only])
        return f"takes no `{parameter}` here in {self._release}; its `{name}` now has ({signature})"

    def _is_distinctive(self, name: str) -> bool:
        """Check whether a removed name is too particular to be any other package's."""
        return (
            name.count("_") > 1
            and not name.startswith("_")
            and name not in self._modern.definitions
        )

    def stale_handlers(self, old_try: ast.Try, new_try: ast.Try) -> Iterator[tuple[int, str]]:
        """Yield the line and the advice for each `except` whose error may no longer be raised."""
        old_calls, new_calls = (_calls_in(statement.body) for statement in (old_try, new_try))
        for handler in new_try.handlers:
            caught = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
            names = [last_name(node) for node in caught]
            if any(name in _CATCH_ALLS for name in names):
                return
            # A handler that has been given another error has been seen to.
            if not {*names} <= _caught_by(old_try):
                continue
            for name in names:
                raisers = [
                    call
                    for call in old_calls
                    if self._may_raise(self._old, call, name, _RAISE_DEPTH)
                ]
                # A function that took another's place may raise the same class for other reasons.
                lost = [
                    call
                    for call in raisers
                    if call not in new_calls
                    or not self._may_raise(self._modern, call, name, _RAISE_DEPTH + 1)
                ]
                if lost:
                    now = sorted(
                        {
                            e
                            for call in new_calls
                            for e in self._modern.raised_by(call, _RAISE_DEPTH)
                        }
                    )
                    own = [error for error in now if error in self._modern.classes]
                    candidates = " or ".join(own[:4]) or "anything"
                    yield (
                        handler.lineno,
                        (
                            f"the old `{lost[0]}` raised {name}, and in {self._release} this "
                            f"code may raise another error; see whether to catch {candidates}"
                        ),
                    )

    def _may_raise(self, api: Api, function: str, caught: str, depth: int) -> bool:
        """Check whether a function of a release raises an error that `except caught` would take."""
        if function in _EVERYDAY_MEMBERS or hasattr(builtins, function):
            return False
        for error in api.raised_by(function, depth):
            names = api.ancestry(error)
            builtin_bases = [
                base.__name__
                for name in names
                for base in getattr(getattr(builtins, name, None), "__mro__", ())
            ]
            if caught in (*names, *builtin_bases):
                return True
        return False


def _caught_by(statement: ast.Try) -> set[str]:
    """Return the last name of everything in the `except` clauses of a `try`."""
    types = (handler.type for handler in statement.handlers if handler.type)
    return {last_name(node) for caught in types for node in ast.walk(caught)}


def _is_ordinary_entry(use: ast.expr) -> bool:
    """Check whether a use is an entry in brackets other than `input`, which any dict may have."""
    return isinstance(use, ast.Subscript) and ast.unparse(use.slice).lower() != "'input'"


def _signature(member: Member) -> object:
    return member.is_callable, [*member.positional], member.keyword_only


def _calls_in(statements: list[ast.stmt]) -> list[str]:
    """Return the last name of whatever these statements call."""
    nodes = (node for statement in statements for node in ast.walk(statement))
    return [last_name(node) for node in nodes if isinstance(node, ast.Call)]


def _member_uses(tree: ast.Module) -> Iterator[tuple[ast.expr, str, ast.expr]]:
    """Yield the receiver, the name and the whole expression of each read of a member or an entry.

    The expression is the call if the member is called. Annotations are left out.
    """
    calls = {node.func: node for node in ast.walk(tree) if isinstance(node, ast.Call)}
    in_annotations = {
        inner
        for node in ast.walk(tree)
        for annotation in (getattr(node, "annotation", None), getattr(node, "returns", None))
        if annotation
        for inner in ast.walk(annotation)
    }
    for node in ast.walk(tree):
        if node in in_annotations or not isinstance(getattr(node, "ctx", None), ast.Load):
            continue
        if isinstance(node, ast.Attribute):
            yield node.value, node.attr, calls.get(node, node)
        elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            yield node.value, "__getitem__", node


def _fits(use: ast.expr, member: Member) -> bool:
    """Check whether a use has a form that an old member allowed, as `future.result()` has not."""
    if not isinstance(use, ast.Call):
        return True
    if not member.is_callable:
        return False
    fits_by_position = member.takes_any_positional or len(use.args) <= len(member.positional)
    is_unpacked = any(isinstance(arg, ast.Starred) for arg in use.args) or not all(
        keyword.arg for keyword in use.keywords
    )
    if len(use.args) + len(use.keywords) < member.required_count and not is_unpacked:
        return False
    keywords = (keyword.arg for keyword in use.keywords if keyword.arg)
    return fits_by_position and (
        member.takes_any_keyword or all(map(member.has_parameter, keywords))
    )


def _misdirected_argument(call: ast.Call, old: Member, modern: Member) -> str | None:
    """Return an old parameter that a call fills, and whose argument would now go elsewhere."""
    for keyword in call.keywords:
        if keyword.arg and old.has_parameter(keyword.arg) and not modern.has_parameter(keyword.arg):
            return keyword.arg
    for _, old_name, name in zip(call.args, old.positional, modern.positional, strict=False):
        has_moved = modern.has_parameter(old_name) or old.has_parameter(name)
        # A parameter that was only renamed still takes some of the same types.
        is_another = {*old.positional[old_name]}.isdisjoint(modern.positional[name])
        if old_name != name and (has_moved or is_another):
            return old_name
    return None
