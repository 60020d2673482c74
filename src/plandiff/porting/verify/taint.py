"""Find the expressions of an app that may hold an object from a package, by any route at all.

This errs on the side of yes. It goes by names alone, and ignores the order of statements. Whatever
is made from such an object, or is stored beside one, may hold one too.
"""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from plandiff.environments.api import last_name

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
# A variable is known by its scope and its name. Attributes and functions have None as their scope,
# since they are known across the whole app.
_Key = tuple[object, str]

# These give plain data, whatever they are given.
_PLAIN_RESULTS = (
    "str",
    "repr",
    "len",
    "int",
    "float",
    "bool",
    "isinstance",
    "print",
    "loads",
    "dumps",
)

# These methods keep their argument in their object, also when they are handed on as callbacks.
_STORING_METHODS = (
    "append",
    "appendleft",
    "add",
    "extend",
    "insert",
    "update",
    "setdefault",
    "put",
    "put_nowait",
    "set_result",
    "__setitem__",
)


class Taint:
    """A Taint knows which names of an app may hold an object from one of some packages."""

    def __init__(self, trees: Mapping[Path, ast.Module], packages: Collection[str]) -> None:
        """`packages` are the names by which those packages are imported."""
        self._tainted: set[_Key] = set()
        self._scopes: dict[ast.AST, tuple[ast.AST, ...]] = {}
        self._locals: defaultdict[ast.AST, set[str]] = defaultdict(set)
        self._functions: defaultdict[str, list[_Function]] = defaultdict(list)
        # Each flow says that the keys get the value of the expression.
        flows: list[tuple[ast.AST, list[_Key]]] = []
        for tree in trees.values():
            self._index(tree, (tree,))
        for node in self._scopes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._seed(node, packages)
            flows += self._flows_in(node)
        while True:
            count = len(self._tainted)
            for value, keys in flows:
                if not self._tainted.issuperset(keys) and self.may_hold(value):
                    self._tainted.update(keys)
            if len(self._tainted) == count:
                break

    def may_hold(self, node: ast.AST | None) -> bool:
        """Check whether an expression may be, or contain, an object from the packages."""
        match node:
            case None | ast.Constant() | ast.JoinedStr() | ast.Compare():
                return False
            case ast.Name():
                return self._key_of(node) in self._tainted
            case ast.Attribute():
                return (None, node.attr) in self._tainted or self.may_hold(node.value)
            case ast.Call() if last_name(node) in _PLAIN_RESULTS:
                return False
        return any(map(self.may_hold, ast.iter_child_nodes(node)))

    def _index(self, node: ast.AST, scopes: tuple[ast.AST, ...]) -> None:
        """Note the scopes around every node, the names that each scope binds, and the functions."""
        self._scopes[node] = scopes
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            self._locals[scopes[-1]].add(node.id)
        elif isinstance(node, ast.MatchAs | ast.MatchStar) and node.name:
            self._locals[scopes[-1]].add(node.name)
        elif isinstance(node, ast.arg):
            self._locals[scopes[-1]].add(node.arg)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            self._functions[node.name].append(node)
        elif isinstance(node, ast.ClassDef):
            self._functions[node.name] += [
                f for f in node.body if isinstance(f, ast.FunctionDef) and f.name == "__init__"
            ]
        for child in ast.iter_child_nodes(node):
            self._index(child, (*scopes, node) if isinstance(node, _Function) else scopes)
        if isinstance(node, _Function):
            shared = (
                inner for inner in ast.walk(node) if isinstance(inner, ast.Global | ast.Nonlocal)
            )
            self._locals[node].difference_update(*(statement.names for statement in shared))

    def _key_of(self, node: ast.Name) -> _Key:
        return self._key_at(node.id, node)

    def _key_at(self, name: str, node: ast.AST) -> _Key:
        """Return a variable's key. A module's variables can be imported, so they have no scope."""
        functions = reversed(self._scopes[node][1:])
        return next((scope for scope in functions if name in self._locals[scope]), None), name

    def _seed(self, statement: ast.Import | ast.ImportFrom, packages: Collection[str]) -> None:
        """Taint the names that a statement imports from the packages."""
        for alias in statement.names:
            full_name = (
                f"{statement.module}.{alias.name}"
                if isinstance(statement, ast.ImportFrom)
                else alias.name
            )
            if any(f"{full_name}.".startswith(f"{package}.") for package in packages):
                self._tainted.add((None, alias.asname or alias.name.partition(".")[0]))

    def _flows_in(self, node: ast.AST) -> Iterator[tuple[ast.AST, list[_Key]]]:
        """Yield each expression whose value a node hands on, with the keys that may get it."""
        match node:
            case ast.Assign(targets=targets, value=value):
                yield value, [key for target in targets for key in self._keys_in(target)]
            case ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr():
                for source in node.value, getattr(node, "annotation", None):
                    if source:
                        yield source, self._keys_in(node.target)
            case ast.For() | ast.AsyncFor() | ast.comprehension():
                yield node.iter, self._keys_in(node.target)
            case ast.Match():
                patterns = (inner for case in node.cases for inner in ast.walk(case.pattern))
                names = (getattr(pattern, "name", None) for pattern in patterns)
                yield node.subject, [self._key_at(name, node) for name in names if name]
            case ast.withitem(optional_vars=ast.expr() as target):
                yield node.context_expr, self._keys_in(target)
            case ast.arg(annotation=ast.expr() as annotation):
                yield annotation, [(self._scopes[node][-1], node.arg)]
            case ast.arguments():
                defaults = filter(None, [*node.defaults, *node.kw_defaults])
                yield ast.Tuple(list(defaults)), self._parameters_of(self._scopes[node][-1])
            case ast.alias(asname=str(local)):
                yield ast.Attribute(ast.Constant(None), node.name), [(None, local)]
            case ast.Return(value=ast.expr() as value) | ast.Yield(value=ast.expr() as value):
                yield value, self._results_of(self._scopes[node][-1])
            case ast.Call():
                yield from self._flows_of_call(node)

    def _results_of(self, function: ast.AST) -> list[_Key]:
        """Return the keys for a function's result: its name, or a special method's class."""
        name = getattr(function, "name", "")
        if not name.startswith("__"):
            return [(None, name)]
        classes = (node for node in self._scopes if isinstance(node, ast.ClassDef))
        return [(None, definition.name) for definition in classes if function in definition.body]

    def _flows_of_call(self, call: ast.Call) -> Iterator[tuple[ast.AST, list[_Key]]]:
        """Yield a call's flows into the callee's parameters, its callbacks and its receiver."""
        values = [*call.args, *(keyword.value for keyword in call.keywords)]
        given = ast.Tuple(values)
        callees = self._functions.get(last_name(call), [])
        for callee in callees:
            yield from self._bind(call, callee)
        callbacks = [value for value in values if isinstance(value, ast.Lambda)]
        named = (
            last_name(value) for value in values if isinstance(value, ast.Name | ast.Attribute)
        )
        for callback in [*callbacks, *(f for name in named for f in self._functions.get(name, ()))]:
            # The callee may hand a callback any of the other arguments, or an object of its own.
            yield call, self._parameters_of(callback)
            yield ast.Attribute(ast.Constant(None), last_name(call)), self._parameters_of(callback)
        for value in values:
            if isinstance(value, ast.Attribute) and value.attr in _STORING_METHODS:
                yield call, self._keys_in(value.value)
        if isinstance(call.func, ast.Lambda):
            yield given, self._parameters_of(call.func)
        elif last_name(call) == "setattr" and call.args:
            yield given, self._keys_in(call.args[0])
        elif isinstance(call.func, ast.Attribute) and not callees:
            yield given, self._keys_in(call.func.value)
        elif isinstance(call.func, ast.Name) and not callees:
            # This may call a callback. Whoever passed that is reached through this function's name.
            yield (
                given,
                self._results_of(self._scopes[call][-1]) if self._key_of(call.func)[0] else [],
            )

    def _bind(self, call: ast.Call, callee: _Function) -> Iterator[tuple[ast.AST, list[_Key]]]:
        """Yield each of a call's arguments with the parameter that takes it, or all if in doubt."""
        everything = self._parameters_of(callee)
        names = [
            p.arg
            for p in (*callee.args.posonlyargs, *callee.args.args)
            if p.arg not in ("self", "cls")
        ]
        is_plain = not any(isinstance(arg, ast.Starred) for arg in call.args)
        for position, arg in enumerate(call.args):
            yield (
                arg,
                [(callee, names[position])] if is_plain and position < len(names) else everything,
            )
        for keyword in call.keywords:
            key = callee, keyword.arg or ""
            yield keyword.value, [key] if key in everything else everything

    def _parameters_of(self, function: ast.AST) -> list[_Key]:
        """Return the keys of a function's parameters, without `self`."""
        parameters = (
            node
            for node in ast.walk(getattr(function, "args", ast.Pass()))
            if isinstance(node, ast.arg)
        )
        return [
            (function, parameter.arg)
            for parameter in parameters
            if parameter.arg not in ("self", "cls")
        ]

    def _keys_in(self, target: ast.AST) -> list[_Key]:
        """Return the keys of the variables and attributes that storing into `target` fills."""
        match target:
            case ast.Name():
                return [self._key_of(target)]
            case ast.Attribute():
                return [(None, target.attr)]
            case ast.Subscript(value=inner) | ast.Starred(value=inner) | ast.Call(func=inner):
                return self._keys_in(inner)
            case ast.Tuple() | ast.List():
                return [key for element in target.elts for key in self._keys_in(element)]
        return []
