"""Where each name of an app is bound, and where it is used."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TypeVar

import libcst as cst

from plandiff.porting.sources import Source
from plandiff.porting.trees import children, dotted_name_of

N = TypeVar("N", bound=cst.CSTNode)

_COMPREHENSIONS = (cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp)
_SCOPES = frozenset({cst.FunctionDef, cst.ClassDef, cst.Lambda, *_COMPREHENSIONS})
_PACKING = frozenset({cst.Element, cst.StarredElement, cst.Tuple, cst.List})
# For each kind of node, the field in which a name is bound, or is no variable at all.
_BINDS = {
    **dict.fromkeys((cst.AssignTarget, cst.AnnAssign, cst.AugAssign, cst.NamedExpr), "target"),
    **dict.fromkeys((cst.For, cst.CompFor), "target"),
    **dict.fromkeys((cst.Param, cst.FunctionDef, cst.ClassDef, cst.AsName), "name"),
}
_LABELS = {cst.Attribute: "attr", cst.Arg: "keyword", cst.ImportFrom: "module"}

Scope = cst.CSTNode | Source


class Scopes:
    def __init__(self, sources: Iterable[Source]) -> None:
        self.parent: dict[cst.CSTNode, cst.CSTNode] = {}
        # In the order of the text, within one source.
        self.order: dict[cst.CSTNode, int] = {}
        self.source: dict[cst.CSTNode, Source] = {}
        # By the last name of what is called, and by the attribute's name.
        self.calls: defaultdict[str, list[cst.Call]] = defaultdict(list)
        self.attributes: defaultdict[str, list[cst.Attribute]] = defaultdict(list)
        self.calls_in: defaultdict[Source, list[cst.Call]] = defaultdict(list)
        self.imports: defaultdict[Source, list[cst.ImportAlias]] = defaultdict(list)
        self._names: defaultdict[tuple[Source, str], list[cst.Name]] = defaultdict(list)
        self._spelt: defaultdict[Source, list[str]] = defaultdict(list)
        self._bindings = cache(self._find_bindings)
        for source in sources:
            for part in source.parts:
                self._index(part, source)

    def _index(self, node: cst.CSTNode, source: Source) -> None:
        self.order[node], self.source[node] = len(self.order), source
        if type(node) is cst.Name:
            self._spelt[source] += [node.value] * ((source, node.value) not in self._names)
            self._names[source, node.value].append(node)
            return
        if type(node) is cst.Attribute:
            self.attributes[node.attr.value].append(node)
        elif type(node) is cst.ImportAlias:
            self.imports[source].append(node)
        elif type(node) is cst.Call:
            callee = node.func.attr if type(node.func) is cst.Attribute else node.func
            self.calls[dotted_name_of(callee)].append(node)
            self.calls_in[source].append(node)
        for child in children(node):
            self.parent[child] = node
            self._index(child, source)

    def above(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while node in self.parent:
            yield (node := self.parent[node])

    def enclosing(self, node: cst.CSTNode, *kinds: type[N]) -> N | None:
        return next((outer for outer in self.above(node) if type(outer) in kinds), None)  # type: ignore[return-value]

    def is_inside(self, node: cst.CSTNode, outer: cst.CSTNode) -> bool:
        return node is outer or any(each is outer for each in self.above(node))

    def scope_of(self, node: cst.CSTNode) -> Scope:
        inner, is_a_parameter = node, type(self.parent.get(node)) is cst.Param
        for outer in self.above(node):
            is_in_head = type(outer) in (cst.FunctionDef, cst.ClassDef) and inner is not outer.body  # type: ignore[attr-defined]
            if type(outer) in _SCOPES and (is_a_parameter or not is_in_head):
                return outer
            inner = outer
        return self.source[node]

    def scopes_around(self, node: cst.CSTNode) -> Iterator[Scope]:
        yield (scope := self.scope_of(node))
        while not isinstance(scope, Source):
            if not isinstance(scope := self.scope_of(scope), cst.ClassDef):
                yield scope

    def names_in(self, source: Source) -> list[str]:
        return self._spelt[source]

    def is_taken(self, source: Source, name: str) -> bool:
        return any(map(self.is_a_variable, self._names.get((source, name), ())))

    def is_a_variable(self, node: cst.Name) -> bool:
        outer = self.parent[node]
        return getattr(outer, _LABELS.get(type(outer), ""), None) is not node

    def is_binding(self, node: cst.CSTNode) -> bool:
        """Of a name, an attribute or an item."""
        while type(outer := self.parent[node]) in _PACKING:
            node = outer
        while type(outer) is cst.Attribute and self.enclosing(outer, cst.ImportAlias):
            if outer.value is not node:
                return False
            node, outer = outer, self.parent[outer]
        if type(outer) is cst.ImportAlias:
            return outer.asname is None
        return getattr(outer, _BINDS.get(type(outer), ""), None) is node

    def bindings(self, name: str, at: cst.CSTNode) -> list[cst.Name]:
        """Those of the variable that this name means at that place."""
        found = self._bindings(self.source[at], name)
        return next((found[s] for s in self.scopes_around(at) if s in found), []) if found else []

    def bindings_in(self, scope: Scope, name: str) -> list[cst.Name]:
        source = scope if isinstance(scope, Source) else self.source[scope]
        return self._bindings(source, name).get(scope, [])

    def uses(self, node: cst.Name | cst.Attribute) -> list[cst.Name | cst.Attribute]:
        """Each place where this variable, or an attribute that is spelt alike, is read."""
        source = self.source[node]
        if isinstance(node, cst.Attribute):
            alike = (a for a in self.attributes[node.attr.value] if self.source[a] is source)
            return [
                a
                for a in alike
                if dotted_name_of(a) == dotted_name_of(node) and not self.is_binding(a)
            ]
        own = self.bindings(node.value, node)
        return [
            other
            for other in self._names[source, node.value]
            if self.is_a_variable(other) and self.bindings(node.value, other) is own
            if not (self.is_binding(other) or type(self.parent[other]) is cst.NameItem)
        ]

    def _find_bindings(self, source: Source, name: str) -> dict[Scope, list[cst.Name]]:
        found: dict[Scope, list[cst.Name]] = {}
        shared: dict[Scope, Scope] = {}
        for node in self._names.get((source, name), ()):
            scope = self.scope_of(node)
            if type(item := self.parent[node]) is cst.NameItem:
                is_global = type(self.parent[item]) is cst.Global
                shared[scope] = source if is_global else [*self.scopes_around(node), source][1]
            elif self.is_binding(node):
                found.setdefault(shared.get(scope, scope), []).append(node)
        return found
