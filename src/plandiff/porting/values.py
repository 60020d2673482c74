"""Work out what each expression of an app stands for: a kernel, a plan, a name of the SDK's.

A value is followed through imports, variables, attributes, containers, parameters and returns. If
two ways to it disagree, it is unknown, and no rewrite touches it. What a capture or the type
checker has seen at a call comes in through `ReceiverKinds`.

A type checker alone would not do, since the rewrites need to know which kernel a function came from
and which call made a plan, and not only their types.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property, reduce
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from plandiff.porting import kinds
from plandiff.porting.receivers import ReceiverKinds
from plandiff.porting.scopes import Scopes
from plandiff.porting.sources import Source
from plandiff.porting.trees import (
    dotted_name_of,
    find_argument,
    keyword_argument,
    subscript_key,
    text_of_literal,
    walk,
)

SDK = "semantic_kernel"
# These functions return what the coroutine that they are given returns.
_ASYNCIO_RUNNERS = ("asyncio.run", "asyncio.wait_for")
_BRANCHES = (cst.If, cst.For, cst.While, cst.Try, cst.Match)
_CONTAINERS = (cst.Tuple, cst.List, cst.Set, cst.Dict, cst.ListComp, cst.GeneratorExp, cst.DictComp)


class Value(NamedTuple):
    """A Value says what an expression stands for. The empty Value is an unknown one."""

    # This is a kind of the SDK's objects, as in `kinds`, or else one of these: "sdk" for a name
    # that the SDK defines, "foreign" for one from another package, "module", "def", "class" and
    # "instance" for the app's own, "container", "text", "none" and "other".
    kind: str = ""
    # This is the node that made the value, if there is only one.
    origin: cst.CSTNode | Source | None = None
    # This is the dotted name of something imported, or the class of one of the SDK's objects.
    name: str = ""
    # These are the containers that the value may be, if there are several.
    alternatives: tuple["Value", ...] = ()

    @property
    def leaf(self) -> str:
        """Return the SDK's own name for one of its classes or functions, or else ""."""
        return self.name.rpartition(".")[2] if self.kind == "sdk" else ""


UNKNOWN = Value()
# `agreed` passes over None, since a variable often starts as None or False, to be set later.
_NONE = Value("none")


class Values(Scopes):
    """A Values knows what the expressions of an app's sources stand for."""

    def __init__(self, sources: Sequence[Source], receivers: ReceiverKinds | None = None) -> None:
        super().__init__(sources)
        self.sources = sources
        self._receivers = receivers or ReceiverKinds()
        self._known: dict[cst.CSTNode, Value] = {}
        # These nodes are being evaluated, or have a value that rests on one that is.
        self._unsettled: set[cst.CSTNode] = set()
        self._guess_count = 0
        self._modules_by_name: defaultdict[str, list[Source]] = defaultdict(list)
        for source in sources:
            self._modules_by_name[_module_path(source).name].append(source)
        # These are the app's modules that are imported by way of a package.
        # Each has the folder that such an import starts from.
        self.in_packages = {
            module.origin: Path(module.name).parents[name.count(".")]
            for source, aliases in self.imports.items()
            for alias in aliases
            for name in _modules_named(self.parent[alias], alias)
            if (module := self._module(name, source)).kind == "module"
        }
        # Each entry is one of the app's modules, and a name that another module imports from it.
        self.taken_by_others = {
            (self.module_of(statement).origin, dotted_name_of(alias.name))
            for aliases in self.imports.values()
            for alias in aliases
            if type(statement := self.parent[alias]) is cst.ImportFrom
        }

    @cached_property
    def patched(self) -> dict[str, cst.BaseExpression]:
        """Return what the app assigns to attributes of the class `Kernel`, by their names."""
        patches = {}
        for name, attributes in self.attributes.items():
            for attribute in attributes:
                if dotted_name_of(attribute.value).endswith("Kernel"):
                    statement = self.parent[self.parent[attribute]]
                    is_assigned = type(self.parent[attribute]) is cst.AssignTarget
                    if is_assigned and self.of(attribute.value).leaf == "Kernel":
                        assert isinstance(statement, cst.Assign)
                        patches[name] = statement.value
        return patches

    def of(self, node: cst.CSTNode | None) -> Value:
        """Return what an expression stands for. A node that is not the app's is unknown."""
        if node is None or node not in self.source:
            return UNKNOWN
        if node in self._known:
            if node in self._unsettled:
                self._guess_count += 1
            return self._known[node]
        # A value that depends on itself, as `x` does after `x = x`, adds nothing to itself.
        is_outermost, guesses = not self._unsettled, self._guess_count
        self._known[node] = _NONE
        self._unsettled.add(node)
        value = self._known[node] = self._with_receiver_kind(node, self._evaluate(node))
        if is_outermost or self._guess_count == guesses:
            self._unsettled.remove(node)
        if is_outermost:
            # These were worked out from a stand-in for a value that is now known.
            for other in self._unsettled:
                del self._known[other]
            self._unsettled.clear()
        return value

    def _with_receiver_kind(self, node: cst.CSTNode, inferred: Value) -> Value:
        """Return a value as a capture saw it, or as the type checker does if it is still unknown.

        This applies only to the `x` of `x.member`.
        """
        member = self.parent.get(node)
        if not (type(member) is cst.Attribute and member.value is node):
            return inferred
        # A plan's step is a Plan too, and the evidence cannot tell the two apart.
        if inferred.kind == "step":
            return inferred
        source = self.source[node]
        kind = self._receivers.captured(source, member)
        if kind is None and inferred.kind in ("", "none"):
            kind = self._receivers.checked(source, member)
        return inferred if kind is None or kind == inferred.kind else Value(kind)

    def checked_classes(self, passing: cst.Arg | cst.Assign) -> Set[str]:
        """Return the classes that the type checker infers for a kernel function's argument."""
        return self._receivers.of_argument(self.source[passing], passing)

    def constant(self, node: cst.CSTNode | None) -> str | None:
        """Return the text of an expression that provably always has that text, or else None.

        That is a literal, or a variable to which nothing but such a text is ever assigned. A
        parameter is not one, and nor is an attribute of a class: a caller, a subclass or an
        instance may give it any value.
        """
        return self._constant(node, frozenset()) if node in self.source else None

    def _constant(self, node: cst.CSTNode | None, visiting: frozenset[cst.CSTNode]) -> str | None:
        """Do the work of `constant`. `visiting` holds the bindings that have led to `node`."""
        if isinstance(node, cst.Name) and self.is_a_variable(node):
            bindings = self._reaching_bindings(node.value, node)
        elif isinstance(node, cst.Attribute):
            bindings = self._bindings_in_module(self.of(node.value), node.attr.value)
        else:
            return text_of_literal(node)
        texts = {self._constant_bound_by(binding, visiting) for binding in bindings}
        return texts.pop() if len(texts) == 1 else None

    def _constant_bound_by(self, binding: cst.Name, visiting: frozenset[cst.CSTNode]) -> str | None:
        """Return the constant that one assignment or import gives a variable, or else None."""
        scope = self.scope_of(binding)
        if binding in visiting or isinstance(scope, cst.ClassDef):
            return None
        # Other modules may assign to a module's variable, as in `settings.GOAL = argv[1]`.
        if isinstance(scope, Source) and any(
            self.is_binding(attribute) and self.of(attribute.value).origin is scope
            for attribute in self.attributes.get(binding.value, ())
        ):
            return None
        visiting |= {binding}
        alias = self.enclosing(binding, cst.ImportAlias)
        if alias and isinstance(statement := self.parent[alias], cst.ImportFrom):
            bindings = self._bindings_in_module(
                self.module_of(statement), dotted_name_of(alias.name)
            )
            texts = {self._constant_bound_by(other, visiting) for other in bindings}
            return texts.pop() if len(texts) == 1 else None
        assignment = self.parent[binding]
        if isinstance(assignment, cst.AssignTarget):
            assignment = self.parent[assignment]
        if isinstance(assignment, cst.Assign | cst.AnnAssign):
            return self._constant(assignment.value, visiting)
        return None

    def _bindings_in_module(self, module: Value, name: str) -> list[cst.Name]:
        """Return the bindings of a global of one of the app's modules, or none for other values."""
        is_own_module = module.kind == "module" and isinstance(module.origin, Source)
        return self.bindings_in(module.origin, name) if is_own_module and module.origin else []

    def method(self, node: cst.CSTNode, *owners: str) -> str:
        """Return the name of the member that is used on one of these kinds, or else ""."""
        member = node.func if type(node) is cst.Call else node
        if type(member) is cst.Attribute and self.of(member.value).kind in owners:
            return member.attr.value
        return ""

    def kernel_behind(self, made: cst.CSTNode) -> Value | None:
        """Return the kernel that a function, a plugin or a planner was made from, if known."""
        origin = self.of(made).origin
        if not isinstance(origin, cst.Call):
            return None
        if self.of(origin).kind == "kernel":
            return self.of(origin)
        candidates = map(self.of, [*walk(origin.func), *(given.value for given in origin.args)])
        return next((value for value in candidates if value.kind == "kernel"), None)

    def names_for(self, value: Value, at: cst.CSTNode) -> Iterator[str]:
        """Yield the variables and attributes of `self` that hold this very object at a node."""
        names = self.names_in(self.source[at])
        for name in names:
            held = self.variable(name, at)
            if held == value:
                yield name
            elif name == "self" and held.kind == "instance":
                for member in names:
                    if member in self.attributes and self._attribute(held, member) == value:
                        yield f"self.{member}"

    def assigned_expression(self, node: cst.BaseExpression) -> cst.BaseExpression:
        """Return what a variable with a single assignment was given, or else the node itself."""
        is_variable = type(node) is cst.Name and node in self.source
        bindings = self._reaching_bindings(dotted_name_of(node), node) if is_variable else []
        statement = self.enclosing(bindings[0], cst.Assign, cst.AnnAssign) if bindings else None
        value: cst.BaseExpression | None
        if len(bindings) == 1 and (value := getattr(statement, "value", None)):
            return value if self.target_of(value) is bindings[0] else node
        return node

    def iterated_call(self, node: cst.CSTNode) -> cst.Call | None:
        """Return the call whose items a loop's variable takes, or None for any other node."""
        if type(node) is not cst.Name or not self.is_a_variable(node) or self.is_binding(node):
            return None
        loops = [self.parent[binding] for binding in self._reaching_bindings(node.value, node)]
        if len(loops) != 1 or not isinstance(loops[0], cst.For | cst.CompFor):
            return None
        iterable = self.assigned_expression(loops[0].iter)
        return iterable if isinstance(iterable, cst.Call) else None

    def loops_over(self, call: cst.Call) -> list[cst.For | cst.CompFor]:
        """Return the loops over a call's result, or none if the result has any other use too."""
        users = [self.parent[use] for use in self.uses_of_value(call)]
        loops = [user for user in users if isinstance(user, cst.For | cst.CompFor)]
        are_plain = all(type(loop.target) is cst.Name for loop in loops)
        return loops if len(loops) == len(users) and are_plain else []

    def uses_of_value(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """Return the expressions that stand for a node's value: its variable's uses, or itself.

        A use that only some other assignment can reach is left out.
        """
        target = self.target_of(node)
        if target is None:
            return [self.waited_for(node)]
        return [
            use
            for use in self.uses(target)
            if isinstance(use, cst.Attribute) or target in self._reaching_bindings(use.value, use)
        ]

    def is_in_reach(self, expression: cst.CSTNode, at: cst.CSTNode) -> bool:
        """Check whether an expression can be copied to `at`, since its variables are the same."""
        names = (node for node in walk(expression) if type(node) is cst.Name)
        return all(
            self.bindings(name.value, name) == self.bindings(name.value, at)
            and (self.source[name] is self.source[at] or name.value in ("True", "False", "None"))
            for name in names
            if self.is_a_variable(name)
        )

    def calls_of(self, kind: str, *methods: str) -> list[cst.Call]:
        """Return the app's calls of these methods on objects of one kind."""
        calls = (call for method in methods for call in self.calls.get(method, ()))
        return [call for call in calls if self.method(call, kind)]

    def calls_to(self, *names: str) -> list[cst.Call]:
        """Return the app's calls of the SDK's classes and functions that have these names."""
        calls = (call for name in names for call in self.calls.get(name, ()))
        return [call for call in calls if self.of(call.func).leaf]

    def waited_for(self, node: cst.CSTNode) -> cst.CSTNode:
        """Return a node together with any `await` or `asyncio.run(...)` that is around it."""
        while True:
            outer = self.parent[node]
            if type(outer) is cst.Await:
                node = outer
            elif type(outer) is cst.Arg and self._runs_a_coroutine(self.parent[outer]):
                node = self.parent[outer]
            else:
                return node

    def target_of(self, node: cst.CSTNode) -> cst.Name | cst.Attribute | None:
        """Return the one variable or attribute that a node's value is assigned to, or else None."""
        statement, target = self.parent[self.waited_for(node)], None
        if type(statement) is cst.AnnAssign:
            target = statement.target
        elif type(statement) is cst.Assign and len(statement.targets) == 1:
            target = statement.targets[0].target
        return target if isinstance(target, cst.Name | cst.Attribute) else None

    def _runs_a_coroutine(self, call: cst.CSTNode) -> bool:
        """Check whether a call runs its first argument, and returns that coroutine's result."""
        if type(call) is not cst.Call or not call.args:
            return False
        if type(call.func) is cst.Attribute and call.func.attr.value == "run_until_complete":
            return True
        return self.of(call.func).name in _ASYNCIO_RUNNERS

    def _evaluate(self, node: cst.CSTNode) -> Value:
        """Infer what a node stands for from the app's code alone."""
        match node:
            case cst.Name(value="None" | "False"):
                return _NONE
            case cst.Name() if not self.is_a_variable(node):
                return UNKNOWN
            case cst.Name():
                return (
                    self._bound(node) if self.is_binding(node) else self.variable(node.value, node)
                )
            case cst.Attribute():
                owner = self.of(node.value)
                if owner.kind in ("", "foreign") and (stored := self._stored_in_session(node)).kind:
                    return stored
                return self._attribute(owner, node.attr.value)
            case cst.Call():
                return self._result_of(node)
            case cst.Await():
                return self.of(node.expression)
            case cst.IfExp():
                return agreed(map(self.of, (node.body, node.orelse)))
            case cst.Subscript() if (key := subscript_key(node)) is not None:
                owner = self.of(node.value)
                if kind := kinds.ITEMS.get(owner.kind):
                    return Value(kind, owner.origin)
                if owner.kind in ("", "foreign"):
                    return self._stored_in_session(node)
                return self._item(owner, self._key_of(key))
            case cst.Subscript():
                return UNKNOWN
            case cst.SimpleString() | cst.ConcatenatedString():
                return Value("text", node)
        return Value("container" if type(node) in _CONTAINERS else "other", node)

    def variable(self, name: str, at: cst.CSTNode) -> Value:
        """Return what the variable `name` stands for at the node `at`."""
        return agreed(map(self.of, self._reaching_bindings(name, at)))

    def _reaching_bindings(self, name: str, at: cst.CSTNode) -> list[cst.Name]:
        """Return a variable's bindings that can reach a use, including later ones in a loop."""
        bindings = self.bindings(name, at)
        scope = self.scope_of(at)
        # A binding in another function may run at any time.
        if len(bindings) < 2 or any(self.scope_of(binding) is not scope for binding in bindings):
            return bindings
        loop = self.enclosing(at, cst.For, cst.While)
        in_loop = [binding for binding in bindings if loop and self.is_inside(binding, loop)]
        reaching = []
        for binding in reversed(bindings):
            statement = self.enclosing(binding, cst.Assign, cst.AnnAssign, cst.AugAssign)
            if self.order[binding] > self.order[at] or (
                statement and self.is_inside(at, statement)
            ):
                continue
            reaching.append(binding)
            branch = self.enclosing(binding, *_BRANCHES)
            block = self.enclosing(binding, cst.IndentedBlock, cst.SimpleStatementSuite)
            is_sure_to_have_run = branch is None or (block and self.is_inside(at, block))
            if is_sure_to_have_run:
                return reaching if binding in in_loop else reaching + in_loop
        return reaching + in_loop or bindings

    def _bound(self, target: cst.CSTNode) -> Value:
        """Return the value that a binding gives its name, attribute or item."""
        match outer := self.parent[target]:
            case cst.AssignTarget():
                statement = self.parent[outer]
                assert isinstance(statement, cst.Assign)
                return self.of(statement.value)
            case cst.AnnAssign():
                assigned = self.of(outer.value) if outer.value else _NONE
                return (
                    self.declared(outer.annotation) if assigned.kind in ("", "none") else assigned
                )
            case cst.NamedExpr():
                return self.of(outer.value)
            case cst.FunctionDef():
                return Value("def", outer)
            case cst.ClassDef():
                return Value("class", outer)
            case cst.Param():
                return self._parameter(outer)
            case cst.For() | cst.CompFor():
                iterable = self.of(outer.iter)
                # A loop over a dict gives its keys.
                is_a_dict = isinstance(iterable.origin, cst.Dict | cst.DictComp)
                return UNKNOWN if is_a_dict else self._item(iterable, None)
            case cst.Element():
                targets = self.parent[outer]
                assert isinstance(targets, cst.Tuple | cst.List)
                has_star = any(type(element) is cst.StarredElement for element in targets.elements)
                position = None if has_star else targets.elements.index(outer)
                return self._item(self._bound(targets), position)
            case cst.AsName() if isinstance(item := self.parent[outer], cst.WithItem):
                return self._entered(item.item)
        alias = self.enclosing(target, cst.ImportAlias)
        return self.imported(alias) if alias else UNKNOWN

    def _entered(self, manager: cst.BaseExpression) -> Value:
        """Return what `with manager as ...` gives, if the manager is one of the app's own."""
        function = self.of(manager.func).origin if isinstance(manager, cst.Call) else None
        if isinstance(function, cst.FunctionDef) and _is_decorated_with(function, "contextmanager"):
            yields = [node for node in walk(function.body) if type(node) is cst.Yield]
            return agreed(self.of(node.value) for node in yields if self.scope_of(node) is function)
        for name in ("__enter__", "__aenter__"):
            if isinstance(
                method := self._attribute(self.of(manager), name).origin, cst.FunctionDef
            ):
                return self.returned(method)
        return UNKNOWN

    def _key_of(self, key: cst.BaseExpression | None) -> str | int | None:
        """Return the constant text or number of a key, or None if it may be anything."""
        return key.evaluated_value if type(key) is cst.Integer else self.constant(key)

    def _item(self, container: Value, key: str | int | None) -> Value:
        """Return an item of a container, or what all its items have in common if `key` is None.

        Whatever the app puts into the container later counts too.
        """
        literal = container.origin
        if container.alternatives:
            return agreed(self._item(each, key) for each in container.alternatives)
        if container.kind == "steps":
            return Value("step", container.origin)
        if container.kind == "enumeration" and isinstance(literal, cst.Call):
            return Value("numbered", literal)
        if container.kind == "numbered" and isinstance(literal, cst.Call) and key == 1:
            return self._item(self.of(literal.args[0].value), None)
        if container.kind != "container" or not isinstance(literal, cst.CSTNode):
            return UNKNOWN
        added = [
            self.of(call.args[-1].value)
            for name in ("append", "insert", "add", "setdefault")
            for call in self._calls_on(literal, name)
            if call.args
        ]
        if any(self._calls_on(literal, name) for name in ("extend", "update")):
            return UNKNOWN
        for target in self.item_targets:
            target_key = self._key_of(subscript_key(target))
            if self.of(target.value).origin is literal and (
                key is None or target_key in (key, None)
            ):
                added.append(self._bound(target))
        is_reordered = any(
            self._calls_on(literal, name) for name in ("pop", "sort", "reverse", "remove")
        )
        if isinstance(key, int) and (added or is_reordered):
            key = None
        return agreed([*self._first_items(literal, key), *added])

    def _calls_on(self, container: cst.CSTNode, method: str) -> list[cst.Call]:
        """Return the app's calls of a method on the container that a node makes."""
        return [
            call
            for call in self.calls.get(method, ())
            if type(call.func) is cst.Attribute and self.of(call.func.value).origin is container
        ]

    def _first_items(self, literal: cst.CSTNode, key: str | int | None) -> list[Value]:
        """Return the items that a container is made with, as far as `key` may stand for them."""
        match literal:
            case cst.ListComp() | cst.GeneratorExp():
                return [self.of(literal.elt)]
            case cst.DictComp():
                return [self.of(literal.value)]
            case cst.Dict():
                return [
                    self.of(entry.value) if isinstance(entry, cst.DictElement) else UNKNOWN
                    for entry in literal.elements
                    if key is None or self._key_of(getattr(entry, "key", None)) in (key, None)
                ]
            case cst.Call():
                # With `return_exceptions`, an item of `gather` may be an error.
                parts = [(bool(arg.star), arg.value) for arg in literal.args]
                if keyword_argument(literal, "return_exceptions"):
                    return [UNKNOWN]
            case _:
                assert isinstance(literal, cst.Tuple | cst.List | cst.Set)
                parts = [(type(e) is cst.StarredElement, e.value) for e in literal.elements]
        items = [
            self._item(self.of(node), None) if is_starred else self.of(node)
            for is_starred, node in parts
        ]
        if isinstance(key, int) and key < len(items) and not any(starred for starred, _ in parts):
            return [items[key]]
        return items

    def _stored_in_session(self, place: cst.Attribute | cst.Subscript) -> Value:
        """Return the SDK's object that the app keeps in another package's object, or else UNKNOWN.

        Such a place, as `app.state.kernel` or `session["kernel"]`, is known only by its spelling.
        """
        owner = dotted_name_of(place.value)
        if not owner:
            return UNKNOWN
        targets: list[cst.Attribute] | list[cst.Subscript]
        if isinstance(place, cst.Attribute):
            targets = [t for t in self.attributes[place.attr.value] if self.is_binding(t)]
        else:
            key = self._key_of(subscript_key(place))
            targets = [
                t for t in self.item_targets if self._key_of(subscript_key(t)) in (key, None)
            ]
        stored = agreed(self._bound(t) for t in targets if dotted_name_of(t.value) == owner)
        return stored if stored.kind in kinds.CLASSES.values() else UNKNOWN

    def declared(self, annotation: cst.Annotation | None) -> Value:
        """Return an instance of the one class that an annotation names, apart from None."""
        found = []
        for node in walk(annotation) if annotation else ():
            named = self._named_in_annotation(node)
            if named.leaf in kinds.CLASSES:
                found.append(Value(kinds.CLASSES[named.leaf], name=named.leaf))
            elif named.kind == "class":
                found.append(Value("instance", named.origin))
            elif type(node) is cst.Subscript and not dotted_name_of(node.value).endswith(
                "Optional"
            ):
                return UNKNOWN
        return agreed(found)

    def resolve_quoted_name(self, name: str, at: cst.CSTNode) -> Value:
        """Resolve a dotted name inside a string annotation."""
        first, *rest = name.split(".")
        return reduce(self._attribute, rest, self.variable(first, at))

    def _named_in_annotation(self, node: cst.CSTNode) -> Value:
        """Return what one node of an annotation names, whether it is code or a string."""
        if type(node) is cst.SimpleString:
            return self.resolve_quoted_name(node.raw_value, node)
        if type(node) is cst.Attribute or (type(node) is cst.Name and self.is_a_variable(node)):
            return self.of(node)
        return UNKNOWN

    def imported(self, alias: cst.ImportAlias) -> Value:
        """Return what one name of an import statement stands for."""
        statement, name = self.parent[alias], dotted_name_of(alias.name)
        if type(statement) is cst.ImportFrom:
            return self._attribute(self.module_of(statement), name)
        return self._module(name if alias.asname else name.partition(".")[0], self.source[alias])

    def module_of(self, statement: cst.ImportFrom) -> Value:
        """Return the module that a `from` import reads from."""
        name, source = dotted_name_of(statement.module), self.source[statement]
        if not statement.relative:
            return self._module(name, source)
        package = source.path.parents[min(len(statement.relative), len(source.path.parents)) - 1]
        return self._module_at(package.joinpath(*name.split(".")))

    def _module(self, name: str, importer: Source) -> Value:
        """Return the SDK's, the app's or another package's module of this dotted name.

        Of the app's modules with that name, the nearest to the importer is taken. If none lies in a
        folder above the importer, there has to be exactly one.
        """
        parts = tuple(name.split("."))
        if parts[0] == SDK:
            return Value("sdk", name=name)
        paths = map(_module_path, self._modules_by_name.get(parts[-1], ()))
        candidates = [path for path in paths if path.parts[-len(parts) :] == parts]
        near = [
            path
            for path in candidates
            if importer.path.is_relative_to(path.parents[len(parts) - 1])
        ]
        if near:
            return self._module_at(max(near, key=lambda path: len(path.parts)))
        if len(candidates) == 1:
            return self._module_at(candidates[0])
        # This may still be a package of the app's that has no __init__.py.
        return Value("foreign", importer, name)

    def _module_at(self, path: Path) -> Value:
        """Return the app's module at a path with no suffix. An unread one has no origin."""
        sources = self._modules_by_name.get(path.name, ())
        return Value(
            "module", next((s for s in sources if _module_path(s) == path), None), str(path)
        )

    def _attribute(self, owner: Value, name: str) -> Value:
        """Return what the attribute `name` of a value stands for."""
        match owner:
            case Value("sdk"):
                return Value("sdk", name=f"{owner.name}.{name}")
            case Value("foreign", Source() as importer):
                return self._module(f"{owner.name}.{name}", importer)
            case Value("module"):
                variable = agreed(map(self.of, self._bindings_in_module(owner, name)))
                return variable if variable.kind else self._module_at(Path(owner.name, name))
            case Value("class" | "instance", cst.ClassDef() as definition):
                # The object may be of a subclass, which can override the member.
                family = [*self.ancestry(definition)]
                if owner.kind == "instance":
                    family += [c for c in self.classes if definition in [*self.ancestry(c)][1:]]
                return agreed(member for each in family for member in self._own_members(each, name))
        if kind := kinds.ATTRIBUTES.get((owner.kind, name)):
            return Value(kind, owner.origin, owner.name)
        return UNKNOWN

    def ancestry(self, definition: cst.ClassDef, depth: int = 20) -> Iterator[cst.ClassDef]:
        """Yield one of the app's classes, and then those of its bases that are the app's too."""
        yield definition
        for base in definition.bases:
            origin = self.of(base.value).origin
            if isinstance(origin, cst.ClassDef) and origin is not definition and depth > 0:
                yield from self.ancestry(origin, depth - 1)

    def _own_members(self, definition: cst.ClassDef, name: str) -> Iterator[Value]:
        """Yield each value that a class's body, or an assignment on the class, gives a member."""
        for binding in self.bindings_in(definition, name):
            member = self.of(binding)
            function = member.origin
            if isinstance(function, cst.FunctionDef) and _is_decorated_with(function, "property"):
                yield self.returned(function)
            else:
                yield member
        for attribute in self.attributes.get(name, ()):
            if self.is_binding(attribute) and self.of(attribute.value).origin is definition:
                yield self._bound(attribute)

    def _result_of(self, call: cst.Call) -> Value:
        """Return what a call returns."""
        callee = self.of(call.func)
        match callee:
            case Value("class", cst.ClassDef() as definition):
                bases = (kinds.CLASSES.get(self.of(base.value).leaf) for base in definition.bases)
                return Value("kernel", call) if "kernel" in bases else Value("instance", definition)
            case Value("def", cst.FunctionDef() as function):
                return self.returned(function)
            case Value("sdk"):
                kind = kinds.CLASSES.get(callee.leaf) or kinds.FUNCTIONS.get(callee.leaf)
                return Value(kind or "other", call, callee.leaf)
            case Value("settings_class"):
                return Value("settings", call)
            case Value("function" | "plan"):
                return self._result_of_invocation(call)
            case Value("foreign", name="asyncio.gather"):
                return Value("container", call)
        if dotted_name_of(call.func) == "enumerate" and call.args:
            return Value("enumeration", call)
        if self._runs_a_coroutine(call):
            return self.of(call.args[0].value)
        if type(call.func) is not cst.Attribute:
            return UNKNOWN
        owner, method = self.of(call.func.value), call.func.attr.value.removesuffix("_async")
        if owner.kind == "container" and method == "get" and len(call.args) == 1:
            return self._item(owner, self._key_of(call.args[0].value))
        kind = kinds.METHODS.get((owner.kind, method))
        if kind is None:
            return UNKNOWN
        if kind == "result":
            return self._result_of_invocation(call)
        # `kernel_behind` looks for the kernel in the call that is a value's origin.
        shows_its_kernel = kind in ("plan", "settings") or owner.kind in ("kernel", "plugins")
        class_name = owner.name if owner.kind in ("planner", "plan", "variables") else ""
        return Value(kind, call if shows_its_kernel else owner.origin, class_name)

    def _result_of_invocation(self, call: cst.Call) -> Value:
        """Return a result, or the context itself for a call like `context = f(context=context)`."""
        context = keyword_argument(call, "context", "input_context")
        name = dotted_name_of(context)
        if name and name == dotted_name_of(self.target_of(call)):
            return self.of(context)
        return Value("result", call)

    def returned(self, function: cst.FunctionDef) -> Value:
        """Return what a function's `return` statements agree on, or else what it is declared to."""
        returns = [node for node in walk(function.body) if type(node) is cst.Return and node.value]
        found = agreed(self.of(node.value) for node in returns if self.scope_of(node) is function)
        return self.declared(function.returns) if found.kind in ("", "none") else found

    def _parameter(self, parameter: cst.Param) -> Value:
        """Return what a function's callers agree on for a parameter, or else its declared class."""
        function = self.parent[self.parent[parameter]]
        if type(function) is not cst.FunctionDef:
            return UNKNOWN
        name, owner = parameter.name.value, self.scope_of(function)
        names = [p.name.value for p in (*function.params.posonly_params, *function.params.params)]
        is_method = isinstance(owner, cst.ClassDef) and not _is_decorated_with(
            function, "staticmethod"
        )
        if is_method and names and names.pop(0) == name:
            return Value("instance", owner)
        is_patch = any(self.of(patch).origin is function for patch in self.patched.values())
        if is_patch and names[:1] == [name]:
            return Value("kernel")
        passed = []
        for call in self.callers(function):
            if any(arg.star for arg in call.args) or parameter.star:
                passed.append(UNKNOWN)
            else:
                position = names.index(name) if name in names else len(call.args)
                passed.append(self.of(find_argument(call, position, name) or parameter.default))
        found = agreed(passed)
        # A framework may call a decorated function too, with any text.
        if found.kind in ("", "none") or (found.kind == "text" and function.decorators):
            return self.declared(parameter.annotation)
        return found

    def callers(self, function: cst.FunctionDef) -> list[cst.Call]:
        """Return the calls known to reach a function. Those of `__init__` name its class."""
        callee: cst.FunctionDef | cst.ClassDef = function
        owner = self.scope_of(function)
        if function.name.value == "__init__" and isinstance(owner, cst.ClassDef):
            callee = owner
        calls = self.calls.get(callee.name.value, ())
        return [call for call in calls if self.of(call.func).origin is callee]


def agreed(values: Iterable[Value]) -> Value:
    """Return what several values have in common, which is UNKNOWN if their kinds differ."""
    every = [*values]
    found = [value for value in every if value.kind != "none"]
    if not found:
        return _NONE if every else UNKNOWN
    first = found[0]
    if any(value.kind != first.kind for value in found):
        return UNKNOWN
    has_one_origin = all(value.origin is first.origin for value in found)
    has_one_name = all(value.name == first.name for value in found)
    if first.kind == "container" and not (has_one_origin and first.origin):
        return Value(first.kind, alternatives=tuple(found))
    if len(found) == 1:
        return first
    return Value(
        first.kind, first.origin if has_one_origin else None, first.name if has_one_name else ""
    )


def _is_decorated_with(function: cst.FunctionDef, ending: str) -> bool:
    """Check whether the name of one of a function's decorators has this ending."""
    return any(dotted_name_of(each.decorator).endswith(ending) for each in function.decorators)


def _modules_named(statement: cst.CSTNode, alias: cst.ImportAlias) -> list[str]:
    """Return the dotted names of the modules inside a package that an import may mean."""
    package = dotted_name_of(getattr(statement, "module", None))
    names = package, f"{package}.{dotted_name_of(alias.name)}".strip(".")
    return [name for name in names if "." in name]


def _module_path(source: Source) -> Path:
    """Return the path that stands for a source's module: a package's folder, or a file's stem."""
    return source.path.parent if source.path.stem == "__init__" else source.path.with_suffix("")
