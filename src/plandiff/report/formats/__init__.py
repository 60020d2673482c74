"""This package holds the file formats that a report can be written in.

Each format is a module NAME_report.py with a `render` function. The first line of that module's
docstring is shown to users, as the help of the option --NAME.
"""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

# This maps each format's name to its help. The modules are read as text and not imported, so that
# --help stays quick.
FORMATS = {
    file.name.removesuffix("_report.py"): file.read_text("utf-8").partition("\n")[0].strip('"')
    for file in sorted(Path(__file__).parent.glob("*_report.py"))
}


def render(name: str, report: object) -> Iterator[str]:
    """Yield the text of a `Report` in the named format, in pieces that are to be joined."""
    yield from import_module(f"{__name__}.{name}_report").render(report)
