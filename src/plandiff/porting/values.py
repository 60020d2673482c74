"""What an expression of the app is, through imports, aliases, attributes, parameters and returns.

Where two ways to it disagree, it is unknown, and no rewrite touches it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from plandiff.porting import kinds
from plandiff.porting.scopes import Scope, Scopes
from plandiff.porting.sources import Source
from plandiff.porting.trees import dotted_name_of, find_argument, walk

SDK = "semantic_kernel"
# They hand back what their coroutine does.
_RUNNERS = ("run", "run_until_complete", "wait_for")
_BRANCHES = (cst.If, cst.For, cst.While, cst.Try, cst.Match)


class Value(NamedTuple):
    # One of `kinds`, or sdk, foreign, module, def, class, instance, text, none or other.
    kind: str = ""
    # The node that made it, if there is just one.
    origin: cst.CSTNode | Source | None = None
    # The dotted name of something imported, the text of a text, or the class of an SDK's object.
    name: str = ""

    @property
    def leaf(self) -> str:
        """The SDK's own name for a class or a function of its."""
        return self.name.rpartition(".")[2] if self.kind == "sdk" else ""


UNKNOWN = Value()
_CIRCULAR = Value("none")


class Values(Scopes):
    def __init__(self, sources: Sequence[Source]) -> None:
        super().__init__(sources)
        self._known: dict[cst.CSTNode, Value] = {}
        self._by_name: defaultdict[str, list[Source]] = defaultdict(list)
        for source in sources:
            self._by_name[_module_path(source).name].append(source)
        # The modules that are imported by way of a package.
        self.in_packages = {
            module.origin
            for source, aliases in self.imports.items()
            for alias in aliases
            for name in _modules_named(self.parent[alias], alias)
            if (module := self._module(name, source)).kind == "module"
        }
        # The names that one of the app's modules imports from another.
        self.taken_by_others = {
            (self.module_of(statement).origin, dotted_name_of(alias.name))
            for aliases in self.imports.values()
            for alias in aliases
            if type(statement := self.parent[alias]) is cst.ImportFrom
        }

    @cached_property
    def patched(self) -> dict[str, cst.BaseExpression]:
        """What the app adds to the class of all kernels, by name."""
        targets = (a for each in self.attributes.values() for a in each)
        assigned = (a for a in targets if type(self.parent[a]) is cst.AssignTarget)
        return {
            a.attr.value: self.parent[self.parent[a]].value  # type: ignore[attr-defined]
            for a in assigned
            if dotted_name_of(a.value).endswith("Kernel") and self.of(a.value).leaf == "Kernel"
        }

    def of(self, node: cst.CSTNode | None) -> Value:
        if node is None or node not in self.source:
            return UNKNOWN
        if node not in self._known:
            self._known[node] = _CIRCULAR
            self._known[node] = self._evaluate(node)
        return self._known[node]

    def literal(self, node: cst.CSTNode | None) -> str | None:
        value = self.of(node)
        return value.name if value.kind == "text" and value.origin else None

    def method(self, node: cst.CSTNode, *owners: str) -> str:
        """The name of what is read or called on an object of one of these kinds, or nothing."""
        read = node.func if type(node) is cst.Call else node
        is_theirs = type(read) is cst.Attribute and self.of(read.value).kind in owners
        return read.attr.value if is_theirs else ""  # type: ignore[attr-defined]

    def kernel_behind(self, thing: cst.CSTNode) -> Value | None:
        """The kernel that a function, a plugin or a planner was made from."""
        origin = self.of(thing).origin
        if not isinstance(origin, cst.Call):
            return None
        if self.of(origin).kind == "kernel":
            return self.of(origin)
        candidates = map(self.of, [*walk(origin.func), *(given.value for given in origin.args)])
        return next((value for value in candidates if value.kind == "kernel"), None)

    def names_for(self, value: Value, at: cst.CSTNode) -> Iterator[str]:
        """The variables, and the attributes of `self`, that hold this very object at that place."""
        for name in self.names_in(self.source[at]):
            held = self.variable(name, at)
            if held == value:
                yield name
            elif name == "self" and held.kind == "instance":
                members = (n for n in self.names_in(self.source[at]) if n in self.attributes)
                yield from (f"self.{n}" for n in members if self._attribute(held, n) == value)

    def waited_for(self, node: cst.CSTNode) -> cst.CSTNode:
        """With the `await` or the `asyncio.run` around it."""
        while type(outer := self.parent[node]) is cst.Await or self._is_run_by(outer):
            node = outer if type(outer) is cst.Await else self.parent[outer]
        return node

    def target_of(self, node: cst.CSTNode) -> cst.Name | cst.Attribute | None:
        outer = self.parent[self.waited_for(node)]
        target = outer.target if type(outer) is cst.AnnAssign else None
        if type(outer) is cst.Assign and not outer.targets[1:]:
            target = outer.targets[0].target
        return target if isinstance(target, cst.Name | cst.Attribute) else None

    def _is_run_by(self, given: cst.CSTNode) -> bool:
        return type(given) is cst.Arg and self._is_a_runner(self.parent[given])

    def _is_a_runner(self, call: cst.CSTNode) -> bool:
        if type(call) is not cst.Call or not call.args:
            return False
        is_a_loops = type(call.func) is cst.Attribute and call.func.attr.value == _RUNNERS[1]
        return is_a_loops or self.of(call.func).name in [f"asyncio.{name}" for name in _RUNNERS]

    def _evaluate(self, node: cst.CSTNode) -> Value:
        match node:
            case cst.Name(value="None"):
                return Value("none")
            case cst.Name():
                return self._name(node)
            case cst.Attribute():
                return self._attribute(self.of(node.value), node.attr.value)
            case cst.Call():
                return self._result(node)
            case cst.Await():
                return self.of(node.expression)
            case cst.IfExp():
                return agreed(map(self.of, (node.body, node.orelse)))
            case cst.Subscript():
                owner = self.of(node.value)
                kind = kinds.ITEMS.get(owner.kind)
                return Value(kind, owner.origin) if kind else UNKNOWN
            case cst.SimpleString() | cst.ConcatenatedString():
                text = node.evaluated_value
                return Value("text", node, text) if isinstance(text, str) else Value("other", node)
        return Value("other", node)

    def _name(self, node: cst.Name) -> Value:
        if not self.is_a_variable(node):
            return UNKNOWN
        return self._bound(node) if self.is_binding(node) else self.variable(node.value, node)

    def variable(self, name: str, at: cst.CSTNode) -> Value:
        bindings = self.bindings(name, at)
        if bindings[1:] and self.scope_of(bindings[0]) is self.scope_of(at):
            bindings = self._reaching(bindings, at) or bindings
        return agreed(map(self.of, bindings))

    def _reaching(self, bindings: list[cst.Name], at: cst.CSTNode) -> list[cst.Name]:
        """Back to the last one that is sure to have run, with those that a loop comes round to."""
        loop = self.enclosing(at, cst.For, cst.While)
        later = [b for b in bindings if loop and self.is_inside(b, loop)]
        found = []
        for binding in reversed(bindings):
            statement = self.enclosing(binding, cst.Assign, cst.AnnAssign, cst.AugAssign)
            is_before = self.order[binding] < self.order[at]
            if is_before and not (statement and self.is_inside(at, statement)):
                found.append(binding)
                branch = self.enclosing(binding, *_BRANCHES)
                block = self.enclosing(binding, cst.IndentedBlock, cst.SimpleStatementSuite)
                if branch is None or (block and self.is_inside(at, block)):
                    return found if binding in later else found + later
        return found + later

    def _bound(self, target: cst.CSTNode) -> Value:
        match outer := self.parent[target]:
            case cst.AssignTarget():
                return self.of(self.parent[outer].value)  # type: ignore[attr-defined]
            case cst.AnnAssign():
                known = self.of(outer.value) if outer.value else Value("none")
                declared = self.declared(outer.annotation)
                return known if known.kind not in ("", "none") else agreed([declared])
            case cst.NamedExpr():
                return self.of(outer.value)
            case cst.FunctionDef():
                return Value("def", outer)
            case cst.ClassDef():
                return Value("class", outer)
            case cst.Param():
                return self._parameter(outer)
        alias = self.enclosing(target, cst.ImportAlias)
        return self.imported(alias) if alias else UNKNOWN

    def declared(self, annotation: cst.Annotation | None) -> Value:
        """An instance of the one class that it names, apart from None."""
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

    def spelt(self, name: str, at: cst.CSTNode) -> Value:
        """Of a dotted name that stands in a string."""
        first, *rest = name.split(".")
        return reduce(self._attribute, rest, self.variable(first, at))

    def _named_in_annotation(self, node: cst.CSTNode) -> Value:
        if type(node) is cst.SimpleString:
            return self.spelt(node.raw_value, node)
        is_code = type(node) is cst.Attribute or (
            type(node) is cst.Name and self.is_a_variable(node)
        )
        return self.of(node) if is_code else UNKNOWN

    def imported(self, alias: cst.ImportAlias) -> Value:
        statement, name = self.parent[alias], dotted_name_of(alias.name)
        if type(statement) is cst.ImportFrom:
            return self._attribute(self.module_of(statement), dotted_name_of(alias.name))
        return self._module(name if alias.asname else name.partition(".")[0], self.source[alias])

    def module_of(self, statement: cst.ImportFrom) -> Value:
        name, source = dotted_name_of(statement.module), self.source[statement]
        if not statement.relative:
            return self._module(name, source)
        package = source.path.parents[min(len(statement.relative), len(source.path.parents)) - 1]
        return self._module_at(package.joinpath(*name.split(".")))

    def _module(self, name: str, importer: Source) -> Value:
        parts = tuple(name.split("."))
        if parts[0] == SDK:
            return Value("sdk", name=name)
        paths = (_module_path(source) for source in self._by_name.get(parts[-1], ()))
        tops = {p: p.parents[len(parts) - 1] for p in paths if p.parts[-len(parts) :] == parts}
        near = [path for path, top in tops.items() if importer.path.is_relative_to(top)]
        if fitting := sorted(near, key=lambda path: len(path.parts))[-1:] or [*tops] * (
            len(tops) == 1
        ):
            return self._module_at(fitting[0])
        # It may be a package that has no __init__.py.
        return Value("foreign", importer, name)

    def _module_at(self, path: Path) -> Value:
        same = (s for s in self._by_name.get(path.name, ()) if _module_path(s) == path)
        return Value("module", next(same, None), str(path))

    def _attribute(self, owner: Value, name: str) -> Value:
        match owner:
            case Value("sdk"):
                return Value("sdk", name=f"{owner.name}.{name}")
            case Value("foreign", Source() as importer):
                return self._module(f"{owner.name}.{name}", importer)
            case Value("module", source):
                own = self.bindings_in(source, name) if source else []
                known = agreed(map(self.of, own))
                return known if known.kind else self._module_at(Path(owner.name, name))
            case Value("class" | "instance", cst.ClassDef() as kind):
                return agreed(self._members(kind, name))
        if kind_read := kinds.ATTRIBUTES.get((owner.kind, name)):
            return Value(kind_read, owner.origin, owner.name)
        return UNKNOWN

    def _members(self, kind: cst.ClassDef, name: str) -> Iterator[Value]:
        for binding in self.bindings_in(kind, name):
            member = self.of(binding)
            is_a_property = isinstance(member.origin, cst.FunctionDef) and any(
                dotted_name_of(d.decorator).endswith("property") for d in member.origin.decorators
            )
            yield self.returned(member.origin) if is_a_property else member  # type: ignore[arg-type]
        for attribute in self.attributes.get(name, ()):
            is_near = self.source[attribute] is self.source[kind]
            if is_near and self.is_binding(attribute) and self.of(attribute.value).origin is kind:
                yield self._bound(attribute)
        for base in (self.of(given.value) for given in kind.bases):
            if isinstance(base.origin, cst.ClassDef) and base.origin is not kind:
                yield from self._members(base.origin, name)

    def _result(self, call: cst.Call) -> Value:
        callee = self.of(call.func)
        match callee:
            case Value("class", cst.ClassDef() as kind):
                bases = (kinds.CLASSES.get(self.of(base.value).leaf) for base in kind.bases)
                return Value("kernel", call) if "kernel" in bases else Value("instance", kind)
            case Value("def", cst.FunctionDef() as function):
                return self.returned(function)
            case Value("sdk"):
                kind_made = kinds.CLASSES.get(callee.leaf) or kinds.FUNCTIONS.get(callee.leaf)
                return Value(kind_made or "other", call, callee.leaf)
            case Value("function" | "plan"):
                return self._outcome(call)
        if self._is_a_runner(call):
            return self.of(call.args[0].value)
        if type(call.func) is not cst.Attribute:
            return UNKNOWN
        owner, name = self.of(call.func.value), call.func.attr.value.removesuffix("_async")
        made = kinds.METHODS.get((owner.kind, name), "")
        if made == "result":
            return self._outcome(call)
        if owner.kind == "plugins":
            # Its origin is the kernel's, and a function's is to be a call that shows the kernel.
            return Value(made, call) if made else UNKNOWN
        is_new = made == "plan" or owner.kind == "kernel"
        name = owner.name if owner.kind in ("planner", "plan", "variables") else ""
        return Value(made, call if is_new else owner.origin, name) if made else UNKNOWN

    def _outcome(self, call: cst.Call) -> Value:
        """A call that is given a context hands back that very one."""
        context = find_argument(call, len(call.args), "context", "input_context")
        is_taken_back = (
            context and dotted_name_of(context) == dotted_name_of(self.target_of(call)) != ""
        )
        return self.of(context) if is_taken_back else Value("result", call)

    def returned(self, function: cst.FunctionDef) -> Value:
        returns = [n for n in walk(function.body) if type(n) is cst.Return and n.value]
        seen = agreed(self.of(n.value) for n in returns if self.scope_of(n) is function)
        return seen if seen.kind not in ("", "none") else self.declared(function.returns)

    def _parameter(self, parameter: cst.Param) -> Value:
        function = self.parent[self.parent[parameter]]
        if type(function) is not cst.FunctionDef:
            return UNKNOWN
        names = [p.name.value for p in (*function.params.posonly_params, *function.params.params)]
        owner: Scope = self.scope_of(function)
        is_static = any(dotted_name_of(d.decorator) == "staticmethod" for d in function.decorators)
        name = parameter.name.value
        if isinstance(owner, cst.ClassDef) and not is_static and names and names.pop(0) == name:
            return Value("instance", owner)
        if names[:1] == [name] and any(
            self.of(f).origin is function for f in self.patched.values()
        ):
            return Value("kernel")
        position = names.index(name) if name in names else len(names) + 1000
        given = [
            find_argument(call, position, name) or parameter.default
            for call in self.callers(function)
        ]
        seen, declared = agreed(map(self.of, given)), self.declared(parameter.annotation)
        # A framework may call it too, with any text.
        is_certain = seen.kind not in ("", "none") and not (
            seen.kind == "text" and function.decorators
        )
        return seen if is_certain else declared

    def callers(self, function: cst.FunctionDef) -> list[cst.Call]:
        owner = self.scope_of(function)
        is_initialiser = function.name.value == "__init__" and isinstance(owner, cst.ClassDef)
        callee = owner if is_initialiser else function
        calls = self.calls.get(callee.name.value, ())  # type: ignore[union-attr]
        return [call for call in calls if self.of(call.func).origin is callee]


def agreed(values: Iterable[Value]) -> Value:
    every = [*values]
    found = [value for value in every if value.kind != "none"]
    if not found or any(value.kind != found[0].kind for value in found):
        return Value("none") if every and not found else UNKNOWN
    first = found[0]
    is_one = all(value.origin is first.origin for value in found)
    is_alike = all(value.name == first.name for value in found)
    return Value(first.kind, first.origin if is_one else None, first.name if is_alike else "")


def _modules_named(statement: cst.CSTNode, alias: cst.ImportAlias) -> list[str]:
    """The dotted names of the modules that an import may mean."""
    above = dotted_name_of(getattr(statement, "module", None))
    return [
        name for name in (above, f"{above}.{dotted_name_of(alias.name)}".strip(".")) if "." in name
    ]


def _module_path(source: Source) -> Path:
    return source.path.parent if source.path.stem == "__init__" else source.path.with_suffix("")
