"""Run the type checker ty on an app's code, against any set of packages.

The code is copied to a temporary folder, so it need not be saved, and the app's own settings for ty
have no say. The checker can also be asked for the type of chosen expressions.
"""

import ast
import json
import re
import subprocess
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from typing import Any, NamedTuple

from ty import find_ty_bin

from plandiff import temporary
from plandiff.cases.notebooks import cell_as_python
from plandiff.errors import PlandiffError

# The checker takes the modern SDK's `FunctionResult | None` at its word, though it is None only if
# a call was cancelled. These patterns find the errors that say nothing else.
_ONLY_ABOUT_NONE = re.compile(
    r"not defined on `None` in|(?:[Oo]bject|instance) of type `None`|`None` is not"
    r"|\| None` (?:is|may) not"
)
# `add_function` is declared to give a function or a plugin, and gives a plugin only on request. A
# kernel's settings are declared as the base class, and are of the service's own.
_ONLY_ABOUT_DECLARATION = re.compile(
    r"not defined on `KernelPlugin` in union `KernelFunction \| KernelPlugin`"
    r"|Unresolved attribute `(max_tokens|temperature|logit_bias)` on type `PromptExecutionSettings`"
)
_EXPECTED_AND_FOUND = re.compile(r"[Ee]xpected `(.*)`, found `(.*)`")

# What reads a tree is recursive, and a deeper tree would exhaust Python's stack.
_DEEPEST_CODE = 150


class Script:
    """A Script is a Python file, or a notebook's cells joined into one text."""

    def __init__(self, path: Path, content: bytes) -> None:
        """Decode a file's content. Raise ValueError if it is neither Python text nor a notebook."""
        # This holds the number of each cell, and the line of `text` on which it starts.
        self._cells: list[tuple[int | None, int]] = []
        try:
            if path.suffix.lower() == ".ipynb":
                self.text = self._join_cells(json.loads(content)["cells"])
            else:
                self.text = decode_source(content)
        except (SyntaxError, LookupError, TypeError) as error:
            raise ValueError(str(error)) from error

    def _join_cells(self, cells: list[dict[str, str]]) -> str:
        """Return the code cells as one text, and note where each starts."""
        text = ""
        for number, cell in enumerate(cells, 1):
            if cell["cell_type"] == "code":
                self._cells.append((number, text.count("\n") + 1))
                text += cell_as_python("".join(cell["source"])) + "\n"
        return text

    def place_of(self, line: int) -> tuple[int | None, int]:
        """Return the cell that a line of `text` is in, or None in a file, and its line there."""
        cell, start = next(
            ((n, start) for n, start in self._cells[::-1] if start <= line), (None, 1)
        )
        return cell, line - start + 1

    @cached_property
    def tree(self) -> ast.Module | None:
        """Return the parsed code, or None if it is too deep, or too new for plandiff's Python."""
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.text)
        except (SyntaxError, ValueError, RecursionError):
            return None
        level: list[ast.AST] = [tree]
        for _ in range(_DEEPEST_CODE):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        return None if level else tree


class Diagnostic(NamedTuple):
    """A Diagnostic is an error that the checker has found on a line of a script's text."""

    line: int
    rule: str
    message: str


@dataclass
class Checked:
    """Checked holds what the checker has to say about one script."""

    errors: list[Diagnostic] = field(default_factory=list)
    # These are the lines that read a submodule as an attribute of its package, with its name.
    submodules: list[tuple[int, str]] = field(default_factory=list)
    # This holds the checker's text for the type of each expression that was asked about.
    types: dict[ast.expr, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Imports:
    """Imports says where the checked code's imports are looked for, in the order of the fields."""

    # These are folders of the app, by their real paths.
    roots: Sequence[Path]
    # These are folders of unpacked packages.
    packages: Sequence[Path]
    python: Path


# This picks the expressions of a parsed script whose types are wanted.
Probe = Callable[[ast.Module], Iterable[ast.expr]]


def check(
    scripts: Mapping[Path, Script], imports: Imports, probe: Probe = lambda _: ()
) -> dict[Path, Checked]:
    """Type-check some scripts together, and return the result for each.

    Raise PlandiffError if the checker itself fails.
    """
    results = {path: Checked() for path in scripts}
    if not scripts:
        return results
    with temporary.folder() as folder:
        paths_by_copy, probes = {}, {}
        for path, script in scripts.items():
            copy = _copy_of(path, folder)
            text, probes[path] = _with_probes(script, probe(script.tree) if script.tree else ())
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text, encoding="utf-8", errors="replace")
            paths_by_copy[copy] = path
        for item in _run_ty(folder, imports):
            location = item["location"]
            if folder / location["path"] not in paths_by_copy:
                continue
            path = paths_by_copy[folder / location["path"]]
            start, rule = location["positions"]["begin"], item["check_name"]
            message = item["description"].removeprefix(f"{rule}: ")
            if rule == "revealed-type":
                if node := probes[path].get((start["line"], start["column"])):
                    results[path].types[node] = message.removeprefix("Revealed type: ").strip("`")
            elif rule == "possibly-missing-submodule":
                results[path].submodules.append((start["line"], message.split("`")[1]))
            elif item["severity"] not in ("info", "minor") and not _is_noise(message, path):
                results[path].errors.append(Diagnostic(start["line"], rule, message))
    return results


def _copy_of(path: Path, folder: Path) -> Path:
    """Return the place in the temporary folder for a file or a folder of the app."""
    copy = folder / "app" / path.relative_to(path.anchor)
    return copy.with_name(f"{copy.stem}_ipynb.py") if path.suffix.lower() == ".ipynb" else copy


def _run_ty(folder: Path, imports: Imports) -> list[Any]:
    """Check all the files in the temporary folder, and return ty's report in GitLab's format."""
    roots = [copy for root in imports.roots if (copy := _copy_of(root, folder)).is_dir()]
    settings = folder / "ty.toml"
    # A `type: ignore` that was written for the old release must not hide a new error.
    settings.write_text("[analysis]\nrespect-type-ignore-comments = false\n", encoding="utf-8")
    command = [
        *(find_ty_bin(), "check", "app", f"--config-file={settings}", "--output-format=gitlab"),
        *(
            "--exit-zero",
            "--no-respect-ignore-files",
            "--exclude=!**/*",
            "--ignore=undefined-reveal",
        ),
        f"--python={imports.python}",
        *(f"--extra-search-path={path}" for path in [*roots, *imports.packages]),
    ]
    # In a GitLab job, this variable would change the paths in the report.
    done = subprocess.run(
        command, cwd=folder, capture_output=True, env={"CI_PROJECT_DIR": str(folder)}
    )
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()[-500:]
        raise PlandiffError(f"the type checker failed: {reason}")
    report: list[Any] = json.loads(done.stdout or b"[]")
    return report


def _with_probes(
    script: Script, nodes: Iterable[ast.expr]
) -> tuple[str, dict[tuple[int, int], ast.expr]]:
    """Return a script's text with `reveal_type(...)` around some expressions.

    Each expression is also returned by its new line and column, at which ty will report its type.
    No line changes its number.
    """
    lines = [line.encode(errors="replace") for line in script.text.split("\n")]
    # Each insertion has its column, its rank among those at that column, and any node it opens.
    insertions: defaultdict[int, list[tuple[int, tuple[int, int, int], ast.expr | None]]] = (
        defaultdict(list)
    )
    for node in dict.fromkeys(nodes):
        if node.end_lineno and node.end_col_offset is not None and _has_true_position(node, lines):
            outer_first = 1, -node.end_lineno, -node.end_col_offset
            insertions[node.lineno].append((node.col_offset, outer_first, node))
            insertions[node.end_lineno].append((node.end_col_offset, (0, 0, 0), None))
    probes = {}
    for number, inserted in insertions.items():
        line, text, done = lines[number - 1], "", 0
        for column, _, opened in sorted(inserted, key=lambda insertion: insertion[:2]):
            text += line[done:column].decode() + ("reveal_type(" if opened else ")")
            done = column
            if opened:
                probes[number, len(text) + 1] = opened
        lines[number - 1] = text.encode() + line[done:]
    return b"\n".join(lines).decode(), probes


def _has_true_position(node: ast.expr, lines: Sequence[bytes]) -> bool:
    """Check that a node is where it says, which before Python 3.12 it may not be in an f-string."""
    if node.end_lineno != node.lineno:
        return True
    try:
        with warnings.catch_warnings(action="ignore"):
            there = ast.parse(
                b"(%s)" % lines[node.lineno - 1][node.col_offset : node.end_col_offset], mode="eval"
            )
    except (SyntaxError, ValueError):
        return False
    return ast.dump(there.body) == ast.dump(node)


def _is_noise(message: str, path: Path) -> bool:
    """Check whether an error is about code that may well be right.

    That is an `await` at the top of a notebook, a value that might be None, a dict whose keys are
    known only to be strings, or a union of which one member fits. The SDK declares such unions
    where the arguments decide which member it returns.
    """
    if path.suffix.lower() == ".ipynb" and "outside of an asynchronous function" in message:
        return True
    if types := _EXPECTED_AND_FOUND.search(message):
        if types[1].startswith("dict[Literal[") and types[2].startswith("dict[str, "):
            return True
        expected, found = (set(union_members(text)) for text in types.groups())
        known = found - {"None", "Unknown"}
        return len(found) > 1 and (not known or not known.isdisjoint(expected))
    return bool(_ONLY_ABOUT_NONE.search(message) or _ONLY_ABOUT_DECLARATION.search(message))


def union_members(type_text: str) -> list[str]:
    """Return the names of the types in one of ty's unions, without their parameters."""
    outer = type_text
    while (shorter := re.sub(r"\[[^][]*]", "", outer)) != outer:
        outer = shorter
    # ty writes a narrowed type like `(Unknown & ~None)`, and may give a class its module.
    members = (member.strip("() ").partition(" &")[0] for member in outer.split(" | "))
    return [member.rpartition(".")[2] for member in members]
