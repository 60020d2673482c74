"""Find and parse an app's Python files and notebooks, so that they can be written back as saved."""

import io
import json
import os
import re
import tokenize
from collections.abc import Iterator, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import Any

import libcst as cst

from plandiff.cases.loading import is_project_folder
from plandiff.cases.notebooks import MAGIC_LINE, parse_notebook
from plandiff.cases.paths import display_path
from plandiff.errors import UsageError
from plandiff.porting.saved import SavedFile

# This prefix turns a line of IPython magic into valid Python while its cell is being rewritten.
_MAGIC_PREFIX = "pass  # \ue000"


class Source:
    """A Source is a parsed Python file or notebook of the app."""

    def __init__(self, path: Path, content: bytes) -> None:
        """Parse `content`, or raise UsageError if it cannot be decoded or parsed."""
        self.path = path
        self.is_notebook = path.suffix.lower() == ".ipynb"
        # A Python file is one part, and a notebook has one part for each code cell.
        self.parts: list[cst.Module] = []
        # This holds each part's cell number, counted from 1, or None for a Python file.
        self.cell_numbers: list[int | None] = []
        try:
            encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0]
            self.saved = SavedFile(path, content, encoding)
            if self.is_notebook:
                self._read_cells()
            else:
                self.parts.append(cst.parse_module(self.saved.raw_text))
                self.cell_numbers.append(None)
        except cst.ParserSyntaxError as error:
            raise UsageError(f"line {error.editor_line} does not parse") from error
        except (SyntaxError, UnicodeDecodeError) as error:
            raise UsageError("it is not text in the encoding it declares") from error

    @cached_property
    def texts(self) -> list[str]:
        """Return the original code of each part."""
        return [part.code for part in self.parts] if self.is_notebook else [self.saved.raw_text]

    def text_for_diff(self, texts: Sequence[str]) -> str:
        """Join the code of the parts into one text for a diff, with a heading above each cell."""
        if self.is_notebook:
            cells = zip(self.cell_numbers, texts, strict=True)
            joined = "".join(f"# cell {number}\n{text}\n" for number, text in cells)
        else:
            joined = texts[0]
        return with_magics(joined).replace("\r\n", "\n")

    def _read_cells(self) -> None:
        """Add each code cell of the notebook as a part, or raise UsageError if it is malformed."""
        parse_notebook(self.saved.text, display_path(self.path))
        self._notebook: Any = json.loads(self.saved.text)
        if "cells" not in self._notebook:
            raise UsageError(
                f"{display_path(self.path)} is in an early notebook format; "
                "save it again in Jupyter"
            )
        for number, cell in enumerate(self._notebook["cells"], 1):
            text = "".join(cell["source"])
            if cell["cell_type"] == "code":
                self.parts.append(self._parse_cell(text, number))
                self.cell_numbers.append(number)

    def _parse_cell(self, text: str, number: int) -> cst.Module:
        """Parse a cell, hiding any magics in comments. Raise UsageError if it does not parse."""
        for python in text, MAGIC_LINE.sub(rf"\1{_MAGIC_PREFIX}\2", text):
            try:
                return cst.parse_module(python)
            except cst.ParserSyntaxError:
                continue
        if not text.lstrip().startswith("%%"):
            raise UsageError(f"cell {number} does not parse")
        # A cell magic such as %%bash holds another language, so every line is hidden.
        return cst.parse_module(re.sub("(?m)^", _MAGIC_PREFIX, text))

    def content_with(self, texts: Sequence[str]) -> bytes:
        """Return the bytes that the file would have with `texts` as the code of its parts."""
        if not self.is_notebook:
            return texts[0].encode(self.saved.encoding)
        cells = [*self._notebook["cells"]]
        for number, text in zip(filter(None, self.cell_numbers), texts, strict=True):
            cell, text = cells[number - 1], with_magics(text)
            if text != "".join(cell["source"]):
                is_saved_as_lines = isinstance(cell["source"], list)
                lines = re.findall(r"[^\n]*\n|[^\n]+", text)
                cells[number - 1] = cell | {"source": lines if is_saved_as_lines else text}
        return self.saved.with_json(self._notebook | {"cells": cells})


def with_magics(code: str) -> str:
    """Return a part's code as it is saved, with any magics that were hidden from the parser."""
    return code.replace(_MAGIC_PREFIX, "")


def find_files(paths: Sequence[Path], ignored: Set[Path]) -> list[Path]:
    """Return the given files and those below the given folders, sorted and absolute.

    Folders are searched without the paths that git ignores, which are in no commit, and are most
    often a copy or a build. Raise UsageError if one of `paths` does not exist.
    """
    if missing := [str(path) for path in paths if not path.exists()]:
        raise UsageError(f"there is no such file or folder: {', '.join(missing)}")
    files: set[Path] = set()
    for path in paths:
        if path.is_dir():
            files.update(_files_below(path.resolve(), ignored))
        else:
            files.add(path.resolve())
    return sorted(files)


def _files_below(top: Path, ignored: Set[Path]) -> Iterator[Path]:
    """Yield the files below a folder, except links and what is hidden, installed or ignored."""
    for folder, subfolder_names, file_names in os.walk(top):
        subfolders = (Path(folder, name) for name in subfolder_names)
        subfolder_names[:] = [
            path.name for path in subfolders if is_project_folder(path) and path not in ignored
        ]
        for name in file_names:
            file = Path(folder, name)
            is_skipped = name.startswith(".") or file in ignored
            if not is_skipped and file.is_file() and not file.is_symlink():
                yield file
