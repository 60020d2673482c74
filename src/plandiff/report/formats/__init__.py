"""The files that a report can be written as.

Each is a module NAME_report.py with a `render`. Its first line is the help of the option --NAME.
"""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

# Read and not imported, so that --help is quick.
FORMATS = {
    file.name.removesuffix("_report.py"): file.read_text("utf-8").partition("\n")[0].strip('"')
    for file in sorted(Path(__file__).parent.glob("*_report.py"))
}


def render(name: str, report: object) -> Iterator[str]:
    yield from import_module(f"{__name__}.{name}_report").render(report)
