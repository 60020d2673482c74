"""Read the public API of one release of a package from its source, without importing it."""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from pydantic import BaseModel

from plandiff.files import write_atomically

# The summary of a release is kept beside it under this name. The number changes with its content.
_CACHE_NAME = "api-3.json"


class Member(BaseModel):
    """A Member is a function, a method, a property or a field."""

    is_callable: bool = False
    # The parameters that can be passed by position, each with the names in its annotation.
    positional: dict[str, list[str]] = {}
    keyword_only: list[str] = []
    # The number of positional parameters that have no default.
    required_count: int = 0
    takes_any_positional: bool = False
    takes_any_keyword: bool = False
    # The names in the annotation of what it returns or holds.
    gives: list[str] = []
    # The exceptions that its own body raises, and the names of what that body calls.
    raises: list[str] = []
    calls: list[str] = []
    is_deprecated: bool = False

    def has_parameter(self, name: str) -> bool:
        return name in self.positional or name in self.keyword_only


class _Class(BaseModel):
    bases: list[str] = []
    members: dict[str, Member] = {}
    is_deprecated: bool = False


class Api(BaseModel):
    """An Api holds a release's classes and functions by their bare names."""

    classes: dict[str, _Class] = {}
    functions: dict[str, Member] = {}

    def ancestry(self, class_name: str) -> list[str]:
        """Return a class's name and those of all its bases, including bases from other packages."""
        names = [class_name]
        for name in names:
            names += [base for base in self.classes.get(name, _Class()).bases if base not in names]
        return names

    def members(self, class_name: str) -> dict[str, Member]:
        """Return a class's own and inherited members. A class that this release lacks has none."""
        found: dict[str, Member] = {}
        for name in reversed(self.ancestry(class_name)):
            found |= self.classes.get(name, _Class()).members
        return found

    def signature(self, owner: str, name: str) -> Member | None:
        """Return a class's method, a constructor or a function, or None if there is no such thing.

        `owner` is the class of a method. For the other two, it may be anything else.
        """
        if name in self.classes:
            return self.members(name).get("__init__")
        return self.members(owner).get(name) if owner in self.classes else self.functions.get(name)

    @cached_property
    def definitions(self) -> dict[str, list[Member]]:
        """Return every function and member, of whatever class, by its name."""
        by_name = defaultdict(list, {name: [member] for name, member in self.functions.items()})
        for class_name, definition in self.classes.items():
            for name, member in definition.members.items():
                by_name[class_name if name == "__init__" else name].append(member)
        return dict(by_name)

    def deprecated_names(self) -> set[str]:
        """Return the deprecated classes, and the names of which every definition is deprecated."""
        classes = {name for name, definition in self.classes.items() if definition.is_deprecated}
        definitions = self.definitions.items()
        return classes | {name for name, each in definitions if all(m.is_deprecated for m in each)}

    def raised_by(self, name: str, depth: int) -> set[str]:
        """Return what the functions of this name raise, or their callees `depth` calls down."""
        members = self.definitions.get(name, [])
        raised = {error for member in members for error in member.raises}
        if depth > 0:
            callees = {callee for member in members for callee in member.calls}
            raised.update(*(self.raised_by(callee, depth - 1) for callee in callees))
        return raised


@cache
def api_of(folder: Path) -> Api:
    """Return the API of the packages in a folder from `unpack`, and keep a summary of it there."""
    summary = folder.with_name(_CACHE_NAME)
    if summary.exists():
        return Api.model_validate_json(summary.read_bytes())
    api = Api()
    for file in sorted(folder.rglob("*.py")):
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(file.read_bytes())
        except (SyntaxError, ValueError):
            continue
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                # Classes that share a name count as one, which can only make a member seem to stay.
                definition = api.classes.setdefault(node.name, _Class())
                definition.bases += [last_name(base) for base in node.bases]
                definition.members |= dict(_members_of(node))
                definition.is_deprecated = _is_deprecated(node)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                api.functions[node.name] = _read_function(node, is_method=False)
            else:
                for name, original in _class_aliases(node):
                    api.classes.setdefault(name, _Class()).bases.append(original)
    write_atomically(summary, api.model_dump_json(exclude_defaults=True))
    return api


def _class_aliases(statement: ast.stmt) -> Iterator[tuple[str, str]]:
    """Yield both names of `OldName = NewName`, or of `from module import NewName as OldName`."""
    match statement:
        case (
            ast.Assign(targets=[ast.Name(id=name)], value=value)
            | ast.AnnAssign(target=ast.Name(id=name), value=value)
        ):
            if isinstance(value, ast.Name | ast.Attribute) and name[0].isupper():
                yield name, last_name(value)
        case ast.ImportFrom(names=aliases):
            for alias in aliases:
                if alias.name[0].isupper() and alias.asname not in (None, alias.name):
                    yield str(alias.asname), alias.name


def last_name(node: ast.AST | None) -> str:
    """Return the `c` of `c`, `a.b.c`, `c[int]` or `c(...)`, or "" for any other expression."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(value=inner) | ast.Call(func=inner):
            return last_name(inner)
    return ""


def _members_of(definition: ast.ClassDef) -> Iterator[tuple[str, Member]]:
    """Yield the name and the description of each member that a class itself defines."""
    for node in ast.walk(definition):
        if (
            isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and last_name(node.value) == "self"
        ):
            yield node.attr, Member()
    for node in definition.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            decorators = [last_name(decorator) for decorator in node.decorator_list]
            if any(name.endswith("property") for name in decorators):
                yield node.name, Member(gives=_names_in(node.returns))
            elif "setter" not in decorators:
                yield node.name, _read_function(node, is_method="staticmethod" not in decorators)
        elif isinstance(node, ast.AnnAssign):
            yield last_name(node.target), Member(gives=_names_in(node.annotation))
        elif isinstance(node, ast.Assign):
            yield from ((last_name(target), Member()) for target in node.targets)


def _read_function(node: ast.FunctionDef | ast.AsyncFunctionDef, *, is_method: bool) -> Member:
    """Describe a function. A method's first parameter is left out."""
    positional = [*node.args.posonlyargs, *node.args.args]
    body = [inner for statement in node.body for inner in ast.walk(statement)]
    return Member(
        is_callable=True,
        is_deprecated=_is_deprecated(node),
        positional={p.arg: _names_in(p.annotation) for p in positional[1 if is_method else 0 :]},
        keyword_only=[parameter.arg for parameter in node.args.kwonlyargs],
        required_count=max(len(positional) - len(node.args.defaults) - (1 if is_method else 0), 0),
        takes_any_positional=node.args.vararg is not None,
        takes_any_keyword=node.args.kwarg is not None,
        gives=_names_in(node.returns),
        raises=sorted(
            {last_name(inner.exc) for inner in body if isinstance(inner, ast.Raise)} - {""}
        ),
        calls=sorted({last_name(inner) for inner in body if isinstance(inner, ast.Call)} - {""}),
    )


def _is_deprecated(node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    return any(last_name(decorator) == "deprecated" for decorator in node.decorator_list)


def _names_in(annotation: ast.AST | None) -> list[str]:
    """Return the names in an annotation, whether or not it is quoted."""
    return (
        sorted(set(re.findall(r"\w+", ast.unparse(annotation))) - {"None", "Optional"})
        if annotation
        else []
    )
