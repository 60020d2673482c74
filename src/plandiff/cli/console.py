"""Results go to stdout. Progress and complaints go to stderr."""

import sys
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


@cache
def stdout() -> "Console":
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def progress(message: str) -> None:
    print(_printable(message), file=sys.stderr, flush=True)


def complain(message: str) -> None:
    progress(f"error: {message}")


def _printable(message: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in message)
