"""A rewritten source's imports: those that it now needs, and none that it no longer does."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import libcst as cst

from plandiff.plans.flows.python_text import WIDTH
from plandiff.porting.app import App
from plandiff.porting.sources import Source
from plandiff.porting.trees import DROP, children, dotted, rebuilt, without_dropped
from plandiff.porting.values import SDK

_STATEMENTS = (cst.Import, cst.ImportFrom)
_NONE = cst.MaybeSentinel.DEFAULT
_OTHERS = 2


class Imports:
    def __init__(self, app: App, source: Source) -> None:
        self._app, self._source = app, source
        self._aliases = app.values.imports[source]
        # For each part, what it needs, by the name that it is to have.
        self._wanted: list[dict[str, str]] = []

    def begin_part(self) -> None:
        self._wanted.append({})

    def name(self, wanted: str, wish: str = "") -> str:
        values, leaf = self._app.values, wanted.rpartition(".")[2]
        for alias in self._aliases:
            is_at_the_top = values.parent[values.parent[values.parent[alias]]] in self._earlier()
            known = self._full_name(alias)
            is_its_twin = (
                wanted.startswith(SDK) and known.startswith(SDK) and known.endswith(f".{leaf}")
            )
            if is_at_the_top and (known == wanted or is_its_twin) and not self.is_stale(alias):
                return _local(alias)
        local = wish or leaf
        bindings = [alias for alias in self._aliases if _local(alias) == local]
        is_ours = bindings and all(
            self.is_stale(a) or self._full_name(a) == wanted for a in bindings
        )
        if values.is_taken(self._source, local) and not is_ours:
            local = f"SK{local}" if local[0].isupper() else f"{local}_"
        if not any(local in earlier for earlier in self._wanted):
            self._wanted[-1][local] = wanted
        return local

    def is_stale(self, alias: cst.ImportAlias) -> bool:
        name = self._full_name(alias)
        return name.partition(".")[0] == SDK and not self._app.sdk.has(name)

    def finish(self, parts: Sequence[cst.Module]) -> list[cst.Module]:
        is_changed = any(new is not old for new, old in zip(parts, self._source.parts, strict=True))
        if not (is_changed or any(map(self.is_stale, self._aliases))):
            return list(parts)
        used, before = _names_used(parts), _names_used(self._source.parts)
        wanted = [{k: v for k, v in own.items() if k in used} for own in self._wanted]
        replaced = {local for own in wanted for local in own}
        dropped = set()
        for alias in self._aliases:
            local, is_the_sdks = _local(alias), self._full_name(alias).startswith(SDK)
            # Other modules may take it from here.
            is_owed = self.is_stale(alias) and local not in replaced and self._is_offered(alias)
            if is_owed and (home := self._app.sdk.find(local)):
                wanted[0][local] = home
                replaced.add(local)
            is_idle = local not in used and (is_the_sdks or local in before)
            is_kept = self._is_offered(alias) and not self.is_stale(alias)
            if (is_idle and not is_kept) or (self.is_stale(alias) and local in replaced):
                dropped.add((self._full_name(alias), local))
        pairs = zip(parts, wanted, strict=True)
        made = [_pruned(_with(part, own), lambda *a: a not in dropped) for part, own in pairs]
        # Its `if` may have gone with the last import under it.
        if "TYPE_CHECKING" in before and "TYPE_CHECKING" not in _names_used(made):
            return [_pruned(part, lambda _, local: local != "TYPE_CHECKING") for part in made]
        return made

    def _earlier(self) -> list[cst.Module]:
        return self._source.parts[: len(self._wanted)]

    def _is_offered(self, alias: cst.ImportAlias) -> bool:
        values, local = self._app.values, _local(alias)
        is_a_package = self._source.path.stem == "__init__"
        return is_a_package or (self._source, local) in values.taken_by_others

    def _full_name(self, alias: cst.ImportAlias) -> str:
        return _name_in(self._app.values.parent[alias], alias)


def _name_in(statement: Any, alias: cst.ImportAlias) -> str:
    if type(statement) is cst.Import:
        return dotted(alias.name)
    return f"{_module_of(statement)}.{dotted(alias.name)}"


def _local(alias: cst.ImportAlias) -> str:
    return dotted(alias.asname.name if alias.asname else alias.name).partition(".")[0]


def _module_of(statement: Any) -> str:
    if type(statement) is cst.Import:
        return dotted(statement.names[0].name)
    return "." * len(statement.relative) + dotted(statement.module)


def _names_used(nodes: Iterable[Any], *, in_annotation: bool = False) -> set[str]:
    names: set[str] = set()
    for node in nodes:
        kind = type(node)
        if kind is cst.Name:
            names.add(node.value)
        elif kind is cst.SimpleString and in_annotation:
            names.update(re.findall(r"\w+", node.raw_value))
        elif kind not in _STATEMENTS:
            inner = [node.value] if kind in (cst.Attribute, cst.Arg) else children(node)
            names |= _names_used(inner, in_annotation=in_annotation or kind is cst.Annotation)
    return names


def _group(module: str) -> int:
    """The standard library comes first, then the SDK, then the rest."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        return -(top == "__future__")
    return 1 if top == SDK else _OTHERS


def _with(part: cst.Module, wanted: dict[str, str]) -> cst.Module:
    by_module = defaultdict(list)
    for local, name in wanted.items():
        module, _, leaf = name.rpartition(".")
        by_module[module or name].append(leaf + f" as {local}" * (local != leaf) if module else "")
    body: list[Any] = [*part.body]
    for module, names in sorted(by_module.items()):
        heads = {index: line.body[0] for index, line in enumerate(body) if _is_an_import(line)}
        twins = (
            index
            for index, statement in heads.items()
            if type(statement) is cst.ImportFrom and _module_of(statement) == module
            if names[0] and not re.search("[#*]", part.code_for_node(statement))
        )
        if (index := next(twins, None)) is not None:
            names += [part.code_for_node(a.with_changes(comma=_NONE)) for a in heads[index].names]
            body[index] = body[index].with_changes(body=_line(module, names, part).body)
        else:
            _insert(body, _line(module, names, part), {i: _rank(s) for i, s in heads.items()})
    return part.with_changes(body=body)


def _rank(statement: Any) -> tuple[int, bool, str]:
    module = _module_of(statement)
    return _group(module), type(statement) is cst.ImportFrom, module


def _insert(body: list[Any], line: Any, ranks: dict[int, tuple[int, bool, str]]) -> None:
    """Among the imports of its group, or else as a group of its own."""
    rank, blank = _rank(line.body[0]), [cst.EmptyLine(indent=False)]
    peers = [index for index, other in ranks.items() if other[0] == rank[0]]
    later = [index for index in peers if ranks[index] > rank and rank[0] != _OTHERS]
    if later:
        index = later[0]
        line = line.with_changes(leading_lines=body[index].leading_lines)
        body[index] = body[index].with_changes(leading_lines=())
    elif peers:
        index = peers[-1] + 1
    else:
        has_docstring = body and cst.Module(body[:1]).get_docstring() is not None
        index = max([bool(has_docstring), *(i + 1 for i, r in ranks.items() if r[0] < rank[0])])
        line = line.with_changes(leading_lines=blank * (index > 0))
        if body[index:] and not body[index].leading_lines:
            body[index] = body[index].with_changes(leading_lines=blank)
    body.insert(index, line)


def _is_an_import(line: Any) -> bool:
    is_alone = type(line) is cst.SimpleStatementLine and not line.body[1:]
    return is_alone and type(line.body[0]) in _STATEMENTS


def _line(module: str, names: list[str], part: cst.Module) -> Any:
    names = sorted(set(names))
    text = f"from {module} import {', '.join(names)}" if names[0] else f"import {module}"
    if len(text) > WIDTH:
        listed = "".join(f"{part.default_indent}{name},\n" for name in names)
        text = f"from {module} import (\n{listed})"
    return cst.parse_statement(text.replace("\n", part.default_newline), part.config_for_parsing)


def _pruned(node: Any, is_kept: Callable[[str, str], bool]) -> Any:
    """Without the aliases that are not kept, each known by its full name and its local one."""
    if type(node) in _STATEMENTS and not isinstance(node.names, cst.ImportStar):
        kept = [a for a in node.names if is_kept(_name_in(node, a), _local(a))]
        if kept and kept[-1] is not node.names[-1]:
            kept[-1] = kept[-1].with_changes(comma=node.names[-1].comma)
        return (
            DROP if not kept else node if kept == [*node.names] else node.with_changes(names=kept)
        )
    if isinstance(node, cst.BaseExpression | cst.BaseSmallStatement):
        return node
    new = rebuilt(node, lambda child: _pruned(child, is_kept))
    if new is node or not isinstance(new.body, list | tuple):
        is_hollow = type(new) is cst.If and new is not node and not new.body.body and not new.orelse
        is_idle = is_hollow and dotted(new.test).endswith("TYPE_CHECKING")
        return cst.SimpleStatementLine([], new.leading_lines) if is_idle else new
    return without_dropped(new)
