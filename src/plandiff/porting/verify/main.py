"""Check the old code on its packages and the port on the new ones, and list what is newly wrong."""

import ast
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

from plandiff.environments.api import api_of
from plandiff.environments.history import ReleaseBehavior
from plandiff.environments.removed import advice_for
from plandiff.environments.type_checker import Checked, Diagnostic, Imports, Script, check
from plandiff.porting.verify.api_changes import ApiChanges
from plandiff.porting.verify.behaviors import Behaviors
from plandiff.porting.verify.taint import Taint

_LONGEST_MESSAGE = 200


class MovedPackage(NamedTuple):
    """A MovedPackage is a package that the app imports, and whose version the port changes."""

    # This is the dotted name by which the package is imported.
    module: str
    # This is the package's name and new version, for messages.
    label: str
    # These are the unpacked releases. There is no new one if the package is no longer installed.
    old: Path
    new: Path | None


class Finding(NamedTuple):
    """A Finding is a line of the ported code that is, or may be, broken."""

    file: Path
    cell: int | None
    line: int
    advice: str


class Check(Protocol):
    """A Check looks for one kind of fault that the type checker cannot see by itself."""

    def probes(self, tree: ast.Module) -> Iterator[ast.expr]:
        """Yield the expressions whose types `findings` needs."""

    def findings(
        self, tree: ast.Module, types: Mapping[ast.expr, str]
    ) -> Iterator[tuple[int, str]]:
        """Yield the line and the advice for each fault in one script."""


@dataclass
class Verifier:
    """A Verifier checks the port of one service, whose files all move between the same releases."""

    old_release: str
    old_scripts: Mapping[Path, Script]
    # The SDK comes first.
    packages: Sequence[MovedPackage]
    # These are the app's folders that its imports start from.
    roots: Sequence[Path]
    modern_python: Path
    # These are the texts of the app's prompt files and of its samples of environment variables.
    other_texts: Sequence[str]
    # These are the destination's own checks.
    checks: Sequence[Check] = ()

    @cached_property
    def _changes(self) -> dict[str, ApiChanges]:
        """Return what differs in each package that is still installed, by the package's module."""
        words = {
            word for script in self.old_scripts.values() for word in re.findall(r"\w+", script.text)
        }
        return {
            package.module: ApiChanges(
                api_of(package.old),
                api_of(package.new),
                words,
                package.label,
                is_sdk=package is self.packages[0],
            )
            for package in self.packages
            if package.new
        }

    def findings(self, scripts: Mapping[Path, Script]) -> list[Finding]:
        """Return what is wrong, or may be, in the ported scripts and was not in the old ones."""
        texts = [*(script.text for script in scripts.values()), *self.other_texts]
        trees = {path: script.tree for path, script in scripts.items() if script.tree}
        checks = [*self.checks]
        if self.packages[0].new:
            checks.append(Behaviors(ReleaseBehavior(self.old_release), texts, trees.values()))
        old_imports = Imports(self.roots, [p.old for p in self.packages], self.modern_python)
        imports = Imports(self.roots, [p.new for p in self.packages if p.new], self.modern_python)
        # Parsing changes the filters for warnings, which is not safe to do on two threads.
        old_trees = {path: script.tree for path, script in self.old_scripts.items()}
        with ThreadPoolExecutor() as threads:
            old_check = threads.submit(check, self.old_scripts, old_imports)
            probers: list[ApiChanges | Check] = [*self._changes.values(), *checks]
            results = check(
                scripts,
                imports,
                lambda tree: [node for each in probers for node in each.probes(tree)],
            )
        old_results = old_check.result()
        taints = {module: Taint(trees, [module]) for module in self._changes}
        findings = []
        for path, script in scripts.items():
            old, types = self.old_scripts.get(path), results[path].types
            old_errors = old_results[path].errors if old else []
            errors = [
                error
                for error in results[path].errors
                if not (self._is_refuted(error) or _is_about_stream(error, script))
            ]
            new_errors = _new_errors(old, old_errors, script, errors)
            found = [(error.line, self._advice_on(error)) for error in new_errors]
            found += self._unimported_submodules(script, results[path])
            if script.tree and old and (old_tree := old_trees[path]):
                calls = (node for node in ast.walk(old_tree) if isinstance(node, ast.Call))
                old_calls = {ast.dump(node) for call in calls for node in (call, call.func)}
                for module, changes in self._changes.items():
                    found += changes.findings(script.tree, types, taints[module], old_calls)
                    if module in old.text:
                        for old_try, new_try in _paired_try_statements(old_tree, script.tree):
                            found += changes.stale_handlers(old_try, new_try)
                for each in checks:
                    found += each.findings(script.tree, types)
            elif old and self.packages[0].module in script.text:
                found.append(
                    (1, "plandiff's Python cannot parse this file, so only its types were checked")
                )
            findings += [Finding(path, *script.place_of(line), advice) for line, advice in found]
        return findings

    def _advice_on(self, error: Diagnostic) -> str:
        """Return the checker's message, and what to write instead if that is known."""
        message = textwrap.shorten(error.message, _LONGEST_MESSAGE, placeholder=" ...")
        text = f"with the new packages, the type checker says: {message}"
        advice = self._remedy_for(error.message)
        return f"{text}; {advice}" if advice else text

    def _remedy_for(self, message: str) -> str | None:
        """Return what to write for a text that has become an enum, or for a name that is gone."""
        if given := re.search(r'Expected `(\w+)`, found `Literal\[(".*")\]`', message):
            apis = (api_of(package.new) for package in self.packages if package.new)
            is_enum = any("Enum" in api.ancestry(given[1]) for api in apis)
            return f"pass `{given[1]}({given[2]})`" if is_enum else None
        if "`azure.ai.projects.models` has no member" in message:
            return "what belongs to agents is now in `azure.ai.agents.models`"
        missing = re.search(r"(?:no (?:attribute|member)|Argument|Name) `(\w+)`", message)
        return advice_for(missing[1]) if missing else None

    def _is_refuted(self, error: Diagnostic) -> bool:
        """Check whether the checker misses a member that another package's source shows to exist.

        Azure's packages put a class in the place of another at import time, which it cannot follow.
        """
        missing = re.search(r"type `(\w+)` has no attribute `(\w+)`", error.message)
        apis = (api_of(package.new) for package in self.packages[1:] if package.new)
        return missing is not None and any(missing[2] in api.members(missing[1]) for api in apis)

    def _unimported_submodules(self, script: Script, result: Checked) -> Iterator[tuple[int, str]]:
        """Yield a finding for each use such as `sk.memory` of a submodule that is not imported.

        The old release may have imported it in passing, which a type checker cannot tell.
        """
        sdk = self.packages[0]
        for line, name in result.submodules:
            is_imported = re.search(rf"(from|import) {sdk.module}\.{name}\b", script.text)
            if sdk.new and (sdk.new / sdk.module / name).is_dir() and not is_imported:
                yield line, f"the SDK may no longer load this itself; import {sdk.module}.{name}"


def _is_about_stream(error: Diagnostic, script: Script) -> bool:
    """Check whether an error is only that a piece of a stream, as in `piece[0]`, may be a result.

    The SDK declares that for every stream, but gives a result only to a caller who asks for one.
    """
    if "`FunctionResult` with no `__getitem__`" not in error.message or script.tree is None:
        return False
    nodes = [*ast.walk(script.tree)]
    loops = (n for n in nodes if isinstance(n, ast.AsyncFor) or getattr(n, "is_async", False))
    pieces = {f"{ast.unparse(loop.target)}[0]" for loop in loops if hasattr(loop, "target")}
    on_line = (n for n in nodes if isinstance(n, ast.Subscript) and n.lineno == error.line)
    return any(ast.unparse(node) in pieces for node in on_line)


def _new_errors(
    old: Script | None, old_errors: Sequence[Diagnostic], new: Script, errors: Sequence[Diagnostic]
) -> Iterator[Diagnostic]:
    """Yield each of the checker's errors that the old code lacked.

    On a line that the port left as it was, any old error of the same rule is taken to be the same
    one, since a message names types that may have been renamed. Elsewhere, the whole message has
    to match.
    """
    old_line_of = _unchanged_lines(old.text, new.text) if old and errors else {}
    kept_lines = set(old_line_of.values())
    known = Counter(
        _identity(error, error.line if error.line in kept_lines else None) for error in old_errors
    )
    for error in errors:
        identity = _identity(error, old_line_of.get(error.line))
        if known[identity] > 0:
            known[identity] -= 1
        else:
            yield error


def _identity(error: Diagnostic, unchanged_line: int | None) -> tuple[str, object]:
    """Return a key that is equal for an old error and a new one that count as the same."""
    if unchanged_line is None:
        return error.rule, error.message
    # The last name in a message is the missing attribute or module, which does not get renamed.
    names = re.findall(r"`([^`]*)`", error.message)
    is_about_a_name = error.rule in ("missing-attribute", "unresolved-import")
    return error.rule, (unchanged_line, names[-1] if names and is_about_a_name else "")


def _unchanged_lines(old: str, new: str) -> dict[int, int]:
    """Return the old number of each line of the new text that the old text has too."""
    blocks = SequenceMatcher(
        None, old.split("\n"), new.split("\n"), autojunk=False
    ).get_matching_blocks()
    return {
        start + n: old_start + n for old_start, start, size in blocks for n in range(1, size + 1)
    }


def _paired_try_statements(old: ast.Module, new: ast.Module) -> Iterator[tuple[ast.Try, ast.Try]]:
    """Yield each old `try` with its ported form. They are matched by their order."""
    old_tries, new_tries = (
        sorted(
            (node for node in ast.walk(tree) if isinstance(node, ast.Try)),
            key=lambda node: node.lineno,
        )
        for tree in (old, new)
    )
    if len(old_tries) == len(new_tries):
        yield from zip(old_tries, new_tries, strict=True)
        return
    old_keys, new_keys = (
        [len(node.handlers) for node in tries] for tries in (old_tries, new_tries)
    )
    for old_start, start, size in SequenceMatcher(None, old_keys, new_keys).get_matching_blocks():
        yield from zip(
            old_tries[old_start : old_start + size], new_tries[start : start + size], strict=True
        )
