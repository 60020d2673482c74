"""Read the cells of a Jupyter notebook."""

import ast
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from plandiff.cases.paths import display_path
from plandiff.cases.text import read_text
from plandiff.errors import UsageError
from plandiff.worker.wire import Cell

# This matches a line that holds an IPython magic or a shell command. Group 1 is its indentation.
MAGIC_LINE = re.compile(r"(?m)^([ \t]*)((?:[%!]|[\w, ]+= *[%!]).*)$")


def cell_as_python(text: str) -> str:
    """Return a cell as Python of the same lines, with `pass` for magics and other languages."""
    text = text.replace("\r\n", "\n")
    for python in text, MAGIC_LINE.sub(r"\1pass", text):
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            ast.parse(python)
            return python
    return "\n" * text.count("\n")


def parse_notebook(text: str, name: Path) -> Any:
    """Return the notebook in `text` as nbformat reads it. Messages call the file `name`.

    Raise UsageError if the notebook is malformed, or is not in Python.
    """
    # nbformat is slow to import, and few projects have a notebook.
    import nbformat

    try:
        with warnings.catch_warnings(action="ignore"):
            read: Any = nbformat.reads
            notebook = read(text, as_version=4, capture_validation_error={})
        language = notebook.metadata.get("kernelspec", {}).get("language", "python")
        # Reading these fields makes a malformed cell fail here, where the error is explained.
        for cell in notebook.cells:
            cell.cell_type, cell.source.strip(), cell.metadata.keys()
    except Exception as error:
        # nbformat raises whatever a malformed file happens to cause. Its message is not shown,
        # because it quotes the file.
        reason = error.__cause__ or type(error).__name__
        raise UsageError(f"{name} cannot be read as a notebook: {reason}") from error
    if str(language).lower() != "python":
        raise UsageError(f"{name} is a notebook in {language}, and plandiff runs only Python")
    return notebook


def read_cells(file: Path, name: str) -> list[Cell]:
    """Return the cells to run: the code cells that are neither empty nor tagged `skip-execution`.

    Each is numbered by its position among all the cells, as an editor shows them. Raise UsageError,
    calling the file `name`, if it is not a Python notebook.
    """
    notebook = parse_notebook(read_text(file), display_path(Path(name)))
    cells = []
    for number, cell in enumerate(notebook.cells, 1):
        tags = cell.metadata.get("tags") or ()
        if cell.cell_type == "code" and cell.source.strip() and "skip-execution" not in tags:
            may_raise = "raises-exception" in tags
            cells.append(Cell(number=number, source=cell.source, may_raise=may_raise))
    return cells
