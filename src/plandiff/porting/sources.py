"""An app's Python, in files and notebooks, read so that it can be written back as it was saved."""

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

from plandiff.cases.loading import is_the_projects_own
from plandiff.cases.notebooks import parse_notebook
from plandiff.cases.paths import shown
from plandiff.errors import UsageError
from plandiff.porting.saved import Saved

_MAGIC = re.compile(r"(?m)^([ \t]*)((?:[%!]|[\w, ]+= *[%!]).*)$")
# What a magic is, for as long as its cell has to be Python.
_STAND_IN = "pass  # \ue000"


class Source:
    """Raises UsageError if it does not parse."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self.is_notebook = path.suffix.lower() == ".ipynb"
        # A file is one part, and a notebook has one for each cell of Python.
        self.parts: list[cst.Module] = []
        # The number of each part's cell.
        self.cells: list[int | None] = []
        try:
            encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0]
            self.saved = Saved(path, content, encoding)
            if self.is_notebook:
                self._read_cells()
            else:
                self.parts.append(cst.parse_module(self.saved.exact))
                self.cells.append(None)
        except cst.ParserSyntaxError as error:
            raise UsageError(f"{shown(path)}:{error.editor_line} does not parse") from error
        except (SyntaxError, UnicodeDecodeError) as error:
            raise UsageError(f"{shown(path)} is not text in the encoding it declares") from error

    @cached_property
    def texts(self) -> list[str]:
        return [part.code for part in self.parts] if self.is_notebook else [self.saved.exact]

    def as_shown(self, texts: Sequence[str]) -> str:
        cells = zip(self.cells, texts, strict=True)
        whole = (
            "".join(f"# cell {n}\n{text}\n" for n, text in cells) if self.is_notebook else texts[0]
        )
        return whole.replace(_STAND_IN, "").replace("\r\n", "\n")

    def _read_cells(self) -> None:
        parse_notebook(self.saved.text, shown(self.path))
        self._notebook: Any = json.loads(self.saved.text)
        if "cells" not in self._notebook:
            raise UsageError(f"{shown(self.path)} is in an early format; save it in Jupyter")
        for number, cell in enumerate(self._notebook["cells"], 1):
            text = "".join(cell["source"])
            if cell["cell_type"] == "code":
                self.parts.append(self._parse_cell(text, number))
                self.cells.append(number)

    def _parse_cell(self, text: str, number: int) -> cst.Module:
        for python in text, _MAGIC.sub(rf"\1{_STAND_IN}\2", text):
            try:
                return cst.parse_module(python)
            except cst.ParserSyntaxError:
                continue
        if not text.lstrip().startswith("%%"):
            raise UsageError(f"cell {number} of {shown(self.path)} does not parse")
        # In another language.
        return cst.parse_module(re.sub("(?m)^", _STAND_IN, text))

    def content_with(self, texts: Sequence[str]) -> bytes:
        """`texts` are the code of its parts."""
        if not self.is_notebook:
            return texts[0].encode(self.saved.encoding)
        cells = [*self._notebook["cells"]]
        for number, text in zip(filter(None, self.cells), texts, strict=True):
            cell, text = cells[number - 1], text.replace(_STAND_IN, "")
            if text != "".join(cell["source"]):
                is_listed = isinstance(cell["source"], list)
                lines = re.findall(r"[^\n]*\n|[^\n]+", text)
                cells[number - 1] = cell | {"source": lines if is_listed else text}
        return self.saved.with_json(self._notebook | {"cells": cells})


def files_in(paths: Sequence[Path], ignored: Set[Path]) -> list[Path]:
    """What git ignores is in no commit, and is most often a copy or a build."""
    if missing := [str(path) for path in paths if not path.exists()]:
        raise UsageError(f"there is no such file or folder: {', '.join(missing)}")
    found = (
        _below(path.resolve(), ignored) if path.is_dir() else [path.resolve()] for path in paths
    )
    return sorted({file for files in found for file in files})


def _below(top: Path, ignored: Set[Path]) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        inner = (Path(folder, name) for name in folders)
        folders[:] = [p.name for p in inner if is_the_projects_own(p) and p not in ignored]
        for file in (Path(folder, name) for name in names if not name.startswith(".")):
            if file not in ignored and file.is_file() and not file.is_symlink():
                yield file
