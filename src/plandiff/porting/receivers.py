"""Hold what captures and the type checker say of the object before each dot in an app's code."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cache
from pathlib import Path

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from plandiff.cases import call_sites
from plandiff.environments.api import last_name
from plandiff.environments.type_checker import Imports, Script, check, union_members
from plandiff.porting import kinds
from plandiff.porting.sources import Source

# This names a member's use by its cell, the line that the member's name is on, and that name.
# An argument for a kernel function is named in the same way, with `=` after its name.
MemberUse = tuple[int | None, int, str]
# This holds the classes of the objects that each member was used on, by file.
ClassesByUse = Mapping[Path, Mapping[MemberUse, Set[str]]]


class ReceiverKinds:
    """A ReceiverKinds gives the kind of the `x` in `x.member`, where it has evidence for one."""

    def __init__(
        self, captured: ClassesByUse | None = None, checked: ClassesByUse | None = None
    ) -> None:
        self._captured = captured or {}
        self._checked = checked or {}
        self._uses_in = cache(_find_uses)

    def captured(self, source: Source, member: cst.Attribute) -> str | None:
        """Return the kind that the captured runs saw, "" if they saw several, or None if none."""
        classes = self._classes(self._captured, source, member)
        return "" if len(classes) > 1 else _kind_of(classes)

    def checked(self, source: Source, member: cst.Attribute) -> str | None:
        """Return the kind that the type checker infers on the old release, or else None."""
        return _kind_of(self._classes(self._checked, source, member))

    def of_argument(self, source: Source, passing: cst.Arg | cst.Assign) -> Set[str]:
        """Return the classes that the type checker infers for a keyword's or an entry's value."""
        by_use = self._checked.get(source.path, {})
        if not any(name.endswith("=") for _, _, name in by_use):
            return set()
        use = self._uses_in(source).get(passing)
        return by_use.get(use, set()) if use else set()

    def _classes(self, evidence: ClassesByUse, source: Source, member: cst.Attribute) -> Set[str]:
        """Return the classes that some evidence has for the receiver of one member."""
        by_use = evidence.get(source.path, {})
        # Finding a source's positions is slow, and most sources have no evidence that is needed.
        if not any(name == member.attr.value for _, _, name in by_use):
            return set()
        return by_use.get(self._uses_in(source)[member], set())


def captured_classes(cases: Iterable[Path]) -> ClassesByUse:
    """Return the classes that the captures of these cases saw each method called on."""
    classes: defaultdict[Path, defaultdict[MemberUse, set[str]]] = defaultdict(
        lambda: defaultdict(set)
    )
    for case in cases:
        for file, site in call_sites.load(case):
            classes[file][site.cell, site.line, site.method].update(site.classes)
    return classes


def checked_classes(scripts: Mapping[Path, Script], imports: Imports) -> ClassesByUse:
    """Return the SDK's classes that the type checker infers for the receivers in some scripts."""
    own_classes = {
        name for script in scripts.values() for name in re.findall(r"\bclass\s+(\w+)", script.text)
    }
    results = check(scripts, imports, lambda tree: (node for node, _, _ in _probes(tree)))
    classes: defaultdict[Path, dict[MemberUse, set[str]]] = defaultdict(dict)
    for path, script in scripts.items():
        for node, line, label in _probes(script.tree) if script.tree else ():
            names = set(union_members(results[path].types.get(node, ""))) - {"None"}
            use = (*script.place_of(line), label)
            # Two uses on one line cannot be told apart, so their classes are joined.
            classes[path].setdefault(use, set()).update(
                "" if name in own_classes else name for name in names
            )
    return classes


def _probes(tree: ast.Module) -> Iterator[tuple[ast.expr, int, str]]:
    """Yield each expression whose class is wanted, with the line and the name of its use."""
    for member in _members(tree):
        yield member.value, member.end_lineno or member.lineno, member.attr
    for node in ast.walk(tree):
        match node:
            case ast.Call() if re.fullmatch(r"KernelArguments|invoke\w*", last_name(node)):
                for keyword in node.keywords:
                    yield keyword.value, keyword.lineno, f"{keyword.arg}="
            case ast.Assign(targets=[ast.Subscript(slice=ast.Constant(value=str()))]):
                yield node.value, node.lineno, "="


def _members(tree: ast.Module) -> Iterator[ast.Attribute]:
    """Yield each `x.member` whose `x` may be one of the SDK's objects."""
    imported = {
        alias.asname or alias.name
        for node in ast.walk(tree)
        if isinstance(node, ast.Import)
        for alias in node.names
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") not in (
            "self",
            *imported,
        ):
            yield node


def _kind_of(classes: Set[str]) -> str | None:
    """Return the kind of the one class in `classes`, or None if that does not settle a kind.

    An old context was both a call's variables and its result, which are now different things.
    """
    if len(classes) != 1 or not classes.isdisjoint(kinds.CONTEXTS):
        return None
    return kinds.CLASSES.get(next(iter(classes)))


def _find_uses(source: Source) -> dict[cst.CSTNode, MemberUse]:
    """Return the place and the name of every attribute, keyword and assignment in a source."""
    uses: dict[cst.CSTNode, MemberUse] = {}
    for cell, part in zip(source.cell_numbers, source.parts, strict=True):
        positions = MetadataWrapper(part, unsafe_skip_copy=True).resolve(PositionProvider)
        for node in positions:
            if type(node) is cst.Attribute:
                uses[node] = cell, positions[node.attr].start.line, node.attr.value
            elif type(node) is cst.Arg and node.keyword:
                uses[node] = cell, positions[node].start.line, f"{node.keyword.value}="
            elif type(node) is cst.Assign:
                uses[node] = cell, positions[node].start.line, "="
    return uses
