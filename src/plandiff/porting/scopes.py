"""Index an app's syntax trees: each node's parent, and where each name is bound and used."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TypeVar

import libcst as cst

from plandiff.porting.sources import Source
from plandiff.porting.trees import children, dotted_name_of

N = TypeVar("N", bound=cst.CSTNode)

_COMPREHENSIONS = (cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp)
_SCOPE_TYPES = frozenset({cst.FunctionDef, cst.ClassDef, cst.Lambda, *_COMPREHENSIONS})
# The target of an assignment may be nested in nodes of these types, as in `a, (b, c) = ...`.
_UNPACKING_TYPES = frozenset({cst.Element, cst.StarredElement, cst.Tuple, cst.List})
# This gives the field in which each type of node binds a name.
_BINDING_FIELDS = {
    **dict.fromkeys((cst.AssignTarget, cst.AnnAssign, cst.AugAssign, cst.NamedExpr), "target"),
    **dict.fromkeys((cst.For, cst.CompFor), "target"),
    **dict.fromkeys((cst.Param, cst.FunctionDef, cst.ClassDef, cst.AsName), "name"),
}
# This gives the field in which each type of node has a name that is not a variable.
_LABEL_FIELDS = {cst.Attribute: "attr", cst.Arg: "keyword", cst.ImportFrom: "module"}

# A file's or a notebook's own scope is its Source.
Scope = cst.CSTNode | Source


class Scopes:
    """A Scopes answers questions about the structure of an app's code, and none about its values.

    LibCST's own scope analysis knows only one module at a time, whereas a notebook's cells share
    their names. It also copies the tree, which takes longer than all the rest of a port.
    """

    def __init__(self, sources: Iterable[Source]) -> None:
        self.parent: dict[cst.CSTNode, cst.CSTNode] = {}
        # This numbers the nodes of each source in the order of its text.
        self.order: dict[cst.CSTNode, int] = {}
        self.source: dict[cst.CSTNode, Source] = {}
        # These hold the calls by the last name of the callee, and the attributes by their name.
        self.calls: defaultdict[str, list[cst.Call]] = defaultdict(list)
        self.attributes: defaultdict[str, list[cst.Attribute]] = defaultdict(list)
        self.calls_in: defaultdict[Source, list[cst.Call]] = defaultdict(list)
        self.imports: defaultdict[Source, list[cst.ImportAlias]] = defaultdict(list)
        self.decorators: list[cst.Decorator] = []
        self.classes: list[cst.ClassDef] = []
        # These are the subscripts that are assigned to, as in `services["chat"] = ...`.
        self.item_targets: list[cst.Subscript] = []
        self._names: defaultdict[Source, dict[str, list[cst.Name]]] = defaultdict(dict)
        self._bindings = cache(self._find_bindings)
        for source in sources:
            for part in source.parts:
                self._index(part, source)

    def _index(self, node: cst.CSTNode, source: Source) -> None:
        """Add a node, and all the nodes below it, to the indexes."""
        self.order[node], self.source[node] = len(self.order), source
        # The types are compared exactly, since `isinstance` is slow for LibCST's abstract classes.
        if type(node) is cst.Name:
            self._names[source].setdefault(node.value, []).append(node)
            return
        if type(node) is cst.Attribute:
            self.attributes[node.attr.value].append(node)
        elif type(node) is cst.ImportAlias:
            self.imports[source].append(node)
        elif type(node) is cst.Decorator:
            self.decorators.append(node)
        elif type(node) is cst.ClassDef:
            self.classes.append(node)
        elif type(node) is cst.Subscript and self.is_binding(node):
            self.item_targets.append(node)
        elif type(node) is cst.Call:
            callee = node.func.attr if type(node.func) is cst.Attribute else node.func
            self.calls[dotted_name_of(callee)].append(node)
            self.calls_in[source].append(node)
        for child in children(node):
            self.parent[child] = node
            self._index(child, source)

    def adopt(self, call: cst.Call, like: cst.CSTNode) -> None:
        """Index a call that a rule has made up from the app's nodes, as if it stood at `like`."""
        self.parent[call], self.order[call] = self.parent[like], self.order[like]
        self.source[call] = self.source[like]

    def next_statement(self, node: cst.CSTNode) -> cst.BaseSmallStatement | None:
        """Return the simple statement on the line after a node's own, or None if there is none."""
        line = self.enclosing(node, cst.SimpleStatementLine)
        lines = [*getattr(self.parent[line], "body", ())] if line else []
        following = lines[lines.index(line) + 1 :] if line else []
        if following and type(following[0]) is cst.SimpleStatementLine:
            return following[0].body[0]
        return None

    def above(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """Yield a node's parent, then that node's parent, and so on up to the module."""
        while node in self.parent:
            node = self.parent[node]
            yield node

    def enclosing(self, node: cst.CSTNode, *types: type[N]) -> N | None:
        """Return the nearest node above `node` that has one of these types, or None."""
        for outer in self.above(node):
            if type(outer) in types:
                return outer  # type: ignore[return-value]
        return None

    def is_inside(self, node: cst.CSTNode, outer: cst.CSTNode) -> bool:
        """Check whether a node is `outer`, or lies below it."""
        return node is outer or any(each is outer for each in self.above(node))

    def scope_of(self, node: cst.CSTNode) -> Scope:
        """Return the function, class, comprehension or source in which a node is evaluated.

        A function's name, decorators and defaults belong to the scope around it. The names of its
        parameters belong to the function.
        """
        inner, is_a_parameter = node, type(self.parent.get(node)) is cst.Param
        for outer in self.above(node):
            if type(outer) in _SCOPE_TYPES:
                is_in_header = (
                    isinstance(outer, cst.FunctionDef | cst.ClassDef) and inner is not outer.body
                )
                if is_a_parameter or not is_in_header:
                    return outer
            inner = outer
        return self.source[node]

    def scopes_around(self, node: cst.CSTNode) -> Iterator[Scope]:
        """Yield the scopes in which a name at `node` is looked up, from the innermost."""
        scope = self.scope_of(node)
        yield scope
        while not isinstance(scope, Source):
            scope = self.scope_of(scope)
            # A method does not see the names of its class.
            if not isinstance(scope, cst.ClassDef):
                yield scope

    def names_in(self, source: Source) -> list[str]:
        """Return every identifier of a source once, in the order in which they first appear."""
        return [*self._names[source]]

    def is_taken(self, source: Source, name: str) -> bool:
        """Check whether a source has a variable of this name, in any scope."""
        return any(map(self.is_a_variable, self._names[source].get(name, ())))

    def is_a_variable(self, node: cst.Name) -> bool:
        """Check that a name is not an attribute's, a keyword's or that of a module after `from`."""
        outer = self.parent[node]
        return getattr(outer, _LABEL_FIELDS.get(type(outer), ""), None) is not node

    def is_binding(self, node: cst.CSTNode) -> bool:
        """Check whether a name, an attribute or an item is assigned, defined or imported here."""
        while type(outer := self.parent[node]) in _UNPACKING_TYPES:
            node = outer
        # `import a.b` binds only `a`.
        while type(outer) is cst.Attribute and self.enclosing(outer, cst.ImportAlias):
            if outer.value is not node:
                return False
            node, outer = outer, self.parent[outer]
        if type(outer) is cst.ImportAlias:
            return outer.asname is None
        return getattr(outer, _BINDING_FIELDS.get(type(outer), ""), None) is node

    def bindings(self, name: str, at: cst.CSTNode) -> list[cst.Name]:
        """Return every binding of the variable that `name` means at the node `at`."""
        by_scope = self._bindings(self.source[at], name)
        if not by_scope:
            return []
        return next((by_scope[scope] for scope in self.scopes_around(at) if scope in by_scope), [])

    def bindings_in(self, scope: Scope, name: str) -> list[cst.Name]:
        """Return the bindings of `name` that belong to one scope."""
        source = scope if isinstance(scope, Source) else self.source[scope]
        return self._bindings(source, name).get(scope, [])

    def bindings_anywhere(self, name: str) -> list[cst.Name]:
        """Return the bindings of `name` in all scopes of all sources."""
        by_scope = (self._bindings(source, name) for source in [*self._names])
        return [binding for each in by_scope for bindings in each.values() for binding in bindings]

    def uses(self, node: cst.Name | cst.Attribute) -> list[cst.Name | cst.Attribute]:
        """Return each place in the source that reads this variable, or an attribute spelt alike."""
        source = self.source[node]
        if isinstance(node, cst.Attribute):
            return [
                other
                for other in self.attributes[node.attr.value]
                if self.source[other] is source and dotted_name_of(other) == dotted_name_of(node)
                if not self.is_binding(other)
            ]
        own_bindings = self.bindings(node.value, node)
        return [
            other
            for other in self._names[source][node.value]
            if self.is_a_variable(other) and self.bindings(node.value, other) is own_bindings
            if not (self.is_binding(other) or type(self.parent[other]) is cst.NameItem)
        ]

    def _find_bindings(self, source: Source, name: str) -> dict[Scope, list[cst.Name]]:
        """Return the bindings of a name in a source, by the scope that each one binds it in."""
        by_scope: dict[Scope, list[cst.Name]] = {}
        # This maps a scope that declares the name `global` or `nonlocal` to the name's own scope.
        owners: dict[Scope, Scope] = {}
        for node in self._names[source].get(name, ()):
            scope, parent = self.scope_of(node), self.parent[node]
            if type(parent) is cst.NameItem:
                is_global = type(self.parent[parent]) is cst.Global
                owners[scope] = source if is_global else [*self.scopes_around(node), source][1]
            elif self.is_binding(node):
                by_scope.setdefault(owners.get(scope, scope), []).append(node)
        return by_scope
