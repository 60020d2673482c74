"""Add the imports that a rewritten source needs, and remove those that it no longer needs.

An alias is LibCST's node for one imported name. In `from a.b import c as d`, the full name is
`a.b.c`, and the local name is `d`.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import libcst as cst

from plandiff.porting.app import App
from plandiff.porting.layout import Layout
from plandiff.porting.sources import Source
from plandiff.porting.trees import DROP, children, dotted_name_of, map_children, without_dropped
from plandiff.porting.values import SDK

_IMPORT_STATEMENTS = (cst.Import, cst.ImportFrom)
# Imports stand in these groups, in this order.
_FUTURE_GROUP, _STDLIB_GROUP, _PACKAGE_GROUP, _OWN_GROUP = range(4)
_NO_LINE = cst.SimpleStatementLine([cst.Pass()])


class _SortKey(NamedTuple):
    """A _SortKey gives an import statement's place among the others."""

    group: int
    is_from_import: bool
    module: str


class Imports:
    """This class collects the names that the rules need in a source, and then fixes its imports."""

    def __init__(self, app: App, source: Source) -> None:
        self._app = app
        self._source = source
        self._aliases = app.values.imports[source]
        # For each part begun so far, this maps the local name of each new import to its full name.
        self._required: list[dict[str, str]] = []

    def begin_part(self) -> None:
        """Start on the next part of the source: the file itself, or a notebook's next cell."""
        self._required.append({})

    def require(self, full_name: str, preferred: str = "") -> str:
        """Return the local name to use for `full_name`, and plan an import if none exists.

        A new import is called `preferred`, or by its last name. If the source uses that name for
        something else, a class gets its package's initials, as in `SKKernel`, and the rest get `_`.
        """
        if existing := self._find_usable_import(full_name):
            return _local_name(existing)
        local = preferred or full_name.rpartition(".")[2]
        namesakes = [alias for alias in self._aliases if _local_name(alias) == local]
        can_take_over_name = bool(namesakes) and all(
            self.is_stale(alias) or self._full_name(alias) == full_name for alias in namesakes
        )
        if self._app.values.is_taken(self._source, local) and not can_take_over_name:
            initials = "".join(word[0] for word in full_name.partition(".")[0].split("_")).upper()
            local = f"{initials}{local}" if local[0].isupper() else f"{local}_"
        if not any(local in required for required in self._required):
            self._required[-1][local] = full_name
        return local

    def _find_usable_import(self, full_name: str) -> cst.ImportAlias | None:
        """Return a valid top-level import of `full_name` in this part or an earlier one, or None.

        A name of the SDK's also counts if it is imported from another of the SDK's modules.
        """
        parent, short_name = self._app.values.parent, full_name.rpartition(".")[2]
        parts_so_far = self._source.parts[: len(self._required)]
        for alias in self._aliases:
            line = parent[parent[alias]]
            is_top_level = parent[line] in parts_so_far
            imported = self._full_name(alias)
            are_both_from_sdk = full_name.startswith(SDK) and imported.startswith(SDK)
            is_same = imported == full_name or (
                are_both_from_sdk and imported.endswith(f".{short_name}")
            )
            if is_top_level and is_same and not self.is_stale(alias):
                return alias
        return None

    def is_stale(self, alias: cst.ImportAlias) -> bool:
        """Check whether an alias imports from the SDK something that the modern SDK lacks there."""
        name = self._full_name(alias)
        return name.partition(".")[0] == SDK and not self._app.modern_sdk.has(name)

    def finish(self, parts: Sequence[cst.Module], keeps_stale: bool) -> list[cst.Module]:
        """Return the rewritten parts with the new imports added, and the needless ones removed.

        An unused import goes only if it would fail, or the rewrites made it unused. A stale one
        that marked statements still use goes too, since it would only be one more place to mark,
        unless `keeps_stale` is set. A source with no change and no stale import stays as it is.
        """
        is_changed = any(new is not old for new, old in zip(parts, self._source.parts, strict=True))
        if not (is_changed or any(map(self.is_stale, self._aliases))):
            return list(parts)
        used_now, used_before = _names_used(parts), _names_used(self._source.parts)
        new_imports = [
            {local: full_name for local, full_name in required.items() if local in used_now}
            for required in self._required
        ]
        new_locals = {local for imports in new_imports for local in imports}
        removed = set()
        for alias in self._aliases:
            local, full_name = _local_name(alias), self._full_name(alias)
            is_stale, is_exported = self.is_stale(alias), self._is_exported(alias)
            # Other modules may import the name from this one, so it must stay available here.
            must_reimport = is_stale and is_exported and local not in new_locals
            if must_reimport and (modern_name := self._app.modern_sdk.find(local)):
                new_imports[0][local] = modern_name
                new_locals.add(local)
            is_unused = local not in used_now and (is_stale or local in used_before)
            is_valid_export = is_exported and not is_stale
            is_beyond_repair = is_stale and is_changed and not (keeps_stale or is_exported)
            is_replaced = is_stale and local in new_locals
            if (is_unused and not is_valid_export) or is_replaced or is_beyond_repair:
                removed.add((full_name, local))

        finished = [
            _prune_imports(self._add_imports(part, imports), lambda *names: names not in removed)
            for part, imports in zip(parts, new_imports, strict=True)
        ]
        # An `if TYPE_CHECKING:` block may have gone with its last import.
        if "TYPE_CHECKING" in used_before and "TYPE_CHECKING" not in _names_used(finished):
            return [
                _prune_imports(part, lambda _, local: local != "TYPE_CHECKING") for part in finished
            ]
        return finished

    def _add_imports(self, part: cst.Module, imports: dict[str, str]) -> cst.Module:
        """Return a part with `imports` added, which maps local names to full names.

        A name joins an existing `from` import of the same module where that is safe.
        """
        # The entry "" stands for `import module`, and any other for `from module import entry`.
        entries_by_module = defaultdict(list)
        for local, full_name in imports.items():
            module, _, name = full_name.rpartition(".")
            if module:
                entries_by_module[module].append(name if local == name else f"{name} as {local}")
            else:
                entries_by_module[full_name].append("")

        layout = Layout(part, self._source.path)
        body: list[Any] = [*part.body]
        for module, entries in sorted(entries_by_module.items()):
            existing = {i: line.body[0] for i, line in enumerate(body) if _is_import_line(line)}
            index = _find_import_to_extend(existing, module, part) if entries[0] else None
            if index is None:
                line = layout.format(_make_import_line(module, entries, layout), _NO_LINE)
                sort_keys = {i: self._sort_key(statement) for i, statement in existing.items()}
                _insert_import(body, line, self._sort_key(line.body[0]), sort_keys)
                continue
            for alias in existing[index].names:
                without_comma = alias.with_changes(comma=cst.MaybeSentinel.DEFAULT)
                entries.append(part.code_for_node(without_comma))
            merged = layout.format(_make_import_line(module, entries, layout), body[index])
            body[index] = body[index].with_changes(body=merged.body)
        return part.with_changes(body=body)

    def _sort_key(self, statement: Any) -> _SortKey:
        """Return the key by which an import statement is placed among the others."""
        module = _imported_module(statement)
        package, group = module.partition(".")[0], _PACKAGE_GROUP
        if package == "__future__":
            group = _FUTURE_GROUP
        elif package in sys.stdlib_module_names:
            group = _STDLIB_GROUP
        elif not package or (package != SDK and package in self._own_names):
            group = _OWN_GROUP
        return _SortKey(group, type(statement) is cst.ImportFrom, module)

    @cached_property
    def _own_names(self) -> set[str]:
        """Return the names of the app's own modules and folders, generated ones included."""
        paths = [*(source.path for source in self._app.values.imports), *self._app.new_modules]
        return {part for path in paths for part in path.with_suffix("").parts[-3:]}

    def _is_exported(self, alias: cst.ImportAlias) -> bool:
        """Check whether an alias is in an __init__.py, or another module imports it from here."""
        if self._source.path.stem == "__init__":
            return True
        return (self._source, _local_name(alias)) in self._app.values.taken_by_others

    def _full_name(self, alias: cst.ImportAlias) -> str:
        """Return the dotted name of what one of the source's aliases imports."""
        return _full_name_in(self._app.values.parent[alias], alias)


def _full_name_in(statement: Any, alias: cst.ImportAlias) -> str:
    """Return the dotted name of what an alias of this import statement imports."""
    if type(statement) is cst.Import:
        return dotted_name_of(alias.name)
    return f"{_imported_module(statement)}.{dotted_name_of(alias.name)}"


def _local_name(alias: cst.ImportAlias) -> str:
    """Return the variable that an alias binds, which is `a` for `import a.b`."""
    return dotted_name_of(alias.asname.name if alias.asname else alias.name).partition(".")[0]


def _imported_module(statement: Any) -> str:
    """Return the module after `from`, with its leading dots, or the first one after `import`."""
    if type(statement) is cst.Import:
        return dotted_name_of(statement.names[0].name)
    return "." * len(statement.relative) + dotted_name_of(statement.module)


def _names_used(nodes: Iterable[Any], *, in_annotation: bool = False) -> set[str]:
    """Return the names that the code mentions outside imports, also in quoted annotations.

    The names of attributes and the keywords of arguments do not count.
    """
    names: set[str] = set()
    for node in nodes:
        node_type = type(node)
        if node_type is cst.Name:
            names.add(node.value)
        elif node_type is cst.SimpleString and in_annotation:
            names.update(re.findall(r"\w+", node.raw_value))
        elif node_type not in _IMPORT_STATEMENTS:
            inner = [node.value] if node_type in (cst.Attribute, cst.Arg) else children(node)
            names |= _names_used(inner, in_annotation=in_annotation or node_type is cst.Annotation)
    return names


def _find_import_to_extend(existing: dict[int, Any], module: str, part: cst.Module) -> int | None:
    """Return the index of the first `from module import` with no `*` or inner comment, or None."""
    for index, statement in existing.items():
        is_from_module = type(statement) is cst.ImportFrom and _imported_module(statement) == module
        if is_from_module and not re.search("[#*]", part.code_for_node(statement)):
            return index
    return None


def _insert_import(
    body: list[Any], line: Any, key: _SortKey, sort_keys: dict[int, _SortKey]
) -> None:
    """Insert an import line into `body`, in sorted order among its group, or as a new group.

    `sort_keys` holds the key of each import in `body`, by index. An import from the SDK stays with
    the SDK's others, even if the file's imports are not sorted.
    """
    blank_line = [cst.EmptyLine(indent=False)]
    same_group = [index for index, other in sort_keys.items() if other.group == key.group]
    if key.module.startswith(SDK):
        same_group = [i for i in same_group if sort_keys[i].module.startswith(SDK)] or same_group
    sorted_later = [index for index in same_group if sort_keys[index] > key]
    if sorted_later:
        index = sorted_later[0]
        line = line.with_changes(leading_lines=body[index].leading_lines)
        body[index] = body[index].with_changes(leading_lines=())
    elif same_group:
        index = same_group[-1] + 1
    else:
        earlier_groups = [index for index, other in sort_keys.items() if other.group < key.group]
        if earlier_groups:
            index = max(earlier_groups) + 1
        elif body and cst.Module(body[:1]).get_docstring() is not None:
            index = 1
        else:
            index = 0
        line = line.with_changes(leading_lines=blank_line if index > 0 else [])
        if index < len(body) and not body[index].leading_lines:
            body[index] = body[index].with_changes(leading_lines=blank_line)
    body.insert(index, line)


def _is_import_line(line: Any) -> bool:
    """Check whether a line consists of a single import statement."""
    is_one_statement = type(line) is cst.SimpleStatementLine and len(line.body) == 1
    return is_one_statement and type(line.body[0]) in _IMPORT_STATEMENTS


def _make_import_line(module: str, entries: list[str], layout: Layout) -> Any:
    """Return the statement `from module import entries`, or `import module` for the entry ""."""
    entries = sorted(set(entries))
    text = f"from {module} import {', '.join(entries)}" if entries[0] else f"import {module}"
    return layout.parse_statement(text)


def _prune_imports(node: Any, is_kept: Callable[[str, str], bool]) -> Any:
    """Return a tree with only the aliases for which `is_kept(full name, local name)` is true.

    An import statement or an `if TYPE_CHECKING:` block that is left empty is removed too.
    """
    if type(node) in _IMPORT_STATEMENTS and not isinstance(node.names, cst.ImportStar):
        return _prune_statement(node, is_kept)
    if isinstance(node, cst.BaseExpression | cst.BaseSmallStatement):
        return node
    pruned = map_children(node, lambda child: _prune_imports(child, is_kept))
    if pruned is node:
        return node
    if isinstance(pruned.body, list | tuple):
        return without_dropped(pruned)
    is_empty_if = type(pruned) is cst.If and not pruned.body.body and not pruned.orelse
    if is_empty_if and dotted_name_of(pruned.test).endswith("TYPE_CHECKING"):
        # The enclosing block removes a line that has no statement, and keeps its comments.
        return cst.SimpleStatementLine([], pruned.leading_lines)
    return pruned


def _prune_statement(statement: Any, is_kept: Callable[[str, str], bool]) -> Any:
    """Return an import statement with only the aliases to keep, or DROP if there are none."""
    aliases = [*statement.names]
    kept = [a for a in aliases if is_kept(_full_name_in(statement, a), _local_name(a))]
    if not kept:
        return DROP
    if kept == aliases:
        return statement
    if kept[-1] is not aliases[-1]:
        kept[-1] = kept[-1].with_changes(comma=aliases[-1].comma)
    return statement.with_changes(names=kept)
