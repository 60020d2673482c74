"""This module compares a file with its version in a commit, and finds the lines that changed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from typing import Literal, NamedTuple

from plandiff.cases.notebooks import read_cells
from plandiff.changes.statements import Statements, statements_of_cell, statements_of_file
from plandiff.errors import UsageError

Kind = Literal["python", "notebook", "prompt"]

_CONTEXT_LINES = 2
# A diff is cut to this many rows on each side of the line that it is shown for.
_ROWS_AROUND_FOCUS = 12
_TEMPLATE_SUFFIXES = (".prompty", ".handlebars", ".hbs")
# A file with one of these suffixes is a prompt if its path matches `_PROMPT_PATH`.
_TEXT_SUFFIXES = (".txt", ".md", ".j2", ".jinja", ".jinja2")
_PROMPT_PATH = re.compile(r"(?i)prompt[^/]*$|/prompts/(?!readme)[^/]*$")
_YAML_TEMPLATE = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?template *:")


def kind_of(file: Path) -> Kind | None:
    """Return what kind of source a file is, or None if it is neither code nor a prompt."""
    suffix = file.suffix.lower()
    if suffix == ".py":
        return "python"
    if suffix == ".ipynb":
        return "notebook"
    is_prompt = (
        suffix in _TEMPLATE_SUFFIXES
        or (suffix in _TEXT_SUFFIXES and _PROMPT_PATH.search(file.as_posix()))
        or (file.name == "config.json" and file.with_name("skprompt.txt").exists())
        or (suffix in (".yaml", ".yml") and _YAML_TEMPLATE.search(file.read_bytes()))
    )
    return "prompt" if is_prompt else None


class DiffRow(NamedTuple):
    """A DiffRow is one line of a diff, with the numbers that it has or would have on each side."""

    sign: Literal[" ", "-", "+"]
    old_line: int
    line: int
    text: str


@dataclass
class ChangedSource:
    """A ChangedSource holds the old and the present text of a file, or of a notebook's cell."""

    file: Path
    kind: Kind
    old_text: str
    text: str
    cell: int | None = None
    # Whether the file could be decoded, and for a notebook whether it is well formed.
    is_readable: bool = True

    @cached_property
    def hunks(self) -> list[list[DiffRow]]:
        """Return the diff as groups of rows, each with a few unchanged rows around its changes."""
        old, new = _lines_of(self.old_text), _lines_of(self.text)
        hunks = []
        for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
            rows = []
            for action, old_start, old_stop, start, stop in group:
                if action == "equal":
                    shift = old_start - start
                    rows += [DiffRow(" ", i + shift + 1, i + 1, new[i]) for i in range(start, stop)]
                else:
                    rows += [
                        DiffRow("-", i + 1, start + 1, old[i]) for i in range(old_start, old_stop)
                    ]
                    rows += [DiffRow("+", old_stop + 1, i + 1, new[i]) for i in range(start, stop)]
            hunks.append(rows)
        return hunks

    @cached_property
    def statements(self) -> Statements | None:
        """Return the statements of the present code, or None for a prompt or for broken code."""
        if self.kind == "prompt" or not self.is_readable:
            return None
        return self._parse(self.text)

    def _parse(self, text: str) -> Statements | None:
        """Return the statements of one version of the code, or None if that does not compile."""
        try:
            return statements_of_cell(text) if self.cell else statements_of_file(text)
        except SyntaxError:
            return None

    @cached_property
    def changed_lines(self) -> list[int]:
        """Return the new and altered lines that hold code. In a prompt, every line counts."""
        lines = [row.line for hunk in self.hunks for row in hunk if row.sign == "+"]
        if self.statements is None:
            return lines or [1]
        return [line for line in lines if self.statements.start_of(line) in self.statements.counted]

    @cached_property
    def removal_lines(self) -> list[int]:
        """Return a line for each place where code was taken out, and no code came in its place.

        The line is in the block that the code was in, so a run that reaches it tries the removal.
        """
        rows = [row for hunk in self.hunks for row in hunk if row.sign == "-"]
        statements = self.statements
        if not (rows and statements and (old_statements := self._parse(self.old_text))):
            return []
        changed_statements = statements.starts_of(self.changed_lines)
        old_lines, lines = _lines_of(self.old_text), _lines_of(self.text)
        found = set()
        for row in rows:
            old_start = old_statements.start_of(row.old_line)
            if old_start not in old_statements.counted:
                continue
            indentation = _indentation(old_lines[old_start - 1])
            # A line may have gone from the middle of a statement, whose start is then still there.
            gap = row.line if old_start == row.old_line else statements.start_of(row.line)
            later = (n for n in range(gap, len(lines) + 1) if n in statements.executable)
            earlier = (n for n in range(gap - 1, 0, -1) if n in statements.executable)
            for candidates in (later, earlier):
                outer = (n for n in candidates if _indentation(lines[n - 1]) <= indentation)
                nearest = next(outer, None)
                if nearest and _indentation(lines[nearest - 1]) == indentation:
                    found.add(nearest)
                    break
        return sorted((found & statements.counted) - changed_statements)

    def diff_around(self, hunk: list[DiffRow], focus: int) -> str:
        """Return a hunk as a unified diff. A long one is cut to the rows around line `focus`."""
        middle = min(range(len(hunk)), key=lambda index: abs(hunk[index].line - focus))
        rows = hunk[max(middle - _ROWS_AROUND_FOCUS, 0) : middle + _ROWS_AROUND_FOCUS + 1]
        old_count = sum(row.sign != "+" for row in rows)
        count = sum(row.sign != "-" for row in rows)
        header = f"@@ -{rows[0].old_line},{old_count} +{rows[0].line},{count} @@"
        return "\n".join([header, *(row.sign + row.text for row in rows)])


def changed_sources(file: Path, kind: Kind, old_file: Path | None) -> list[ChangedSource]:
    """Return the parts of a file that differ from `old_file`, which is None for a new file.

    A file that differs only in its line endings or its encoding has none. Nor has a notebook that
    differs only in its outputs.
    """
    try:
        parts = _parts_of(file, kind)
    except (OSError, SyntaxError, UnicodeDecodeError, UsageError):
        return [ChangedSource(file, kind, "", "", is_readable=False)]
    try:
        old_texts = [text for _, text in _parts_of(old_file, kind)] if old_file else []
    except (OSError, SyntaxError, UnicodeDecodeError, UsageError):
        old_texts = []
    sources = [
        ChangedSource(file, kind, old_text, parts[index][1], parts[index][0])
        for index, old_text in _earlier_versions([text for _, text in parts], old_texts)
    ]
    return [source for source in sources if source.hunks]


def _parts_of(file: Path, kind: Kind) -> list[tuple[int | None, str]]:
    """Return the number and the text of each cell of a notebook, or None and a file's text."""
    if kind == "notebook":
        return [(cell["number"], cell["source"]) for cell in read_cells(file, str(file))]
    if kind == "python":
        return [(None, decode_source(file.read_bytes()))]
    return [(None, file.read_text("utf-8-sig", errors="replace"))]


def _earlier_versions(texts: list[str], old_texts: list[str]) -> Iterator[tuple[int, str]]:
    """Yield the index of each changed part, with the old part that is most like it, or else ""."""
    matcher = SequenceMatcher(None, old_texts, texts, autojunk=False)
    for action, old_start, old_stop, start, stop in matcher.get_opcodes():
        if action == "equal":
            continue
        for index in range(start, stop):
            lines = set(_lines_of(texts[index]))
            replaced = old_texts[old_start:old_stop]
            yield index, max(replaced, key=lambda old: len(lines & set(_lines_of(old))), default="")


def _lines_of(text: str) -> list[str]:
    """Split a text at its line feeds alone, as Python numbers the lines of a file."""
    return text.removesuffix("\n").split("\n") if text else []


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
