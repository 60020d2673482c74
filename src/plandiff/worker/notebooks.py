"""Running a notebook's cells in IPython, for a run and for capture alike."""

import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from . import wire
from .sdk.adapter import sdk
from .tracing import anatomy, blind_spots, values

_INSTALLERS = ("pip", "conda", "mamba", "micromamba", "uv")
_INSTALLS = re.compile(rf"\s*(\S+ -m |\S*/)?({'|'.join(_INSTALLERS)})[\d.]*\s")
# What the SDK hands back for being set up. A cell that ends on one only echoes it.
_SETUP = re.compile("Kernel$|Plugin|Function(?!Result|Call)")


class _QuietHook(DisplayHook):  # type: ignore[misc]
    """A cell's value is compared as a value, so it is not printed."""

    def write_output_prompt(self) -> None: ...

    def write_format_data(self, *_: Any) -> None: ...

    def finish_displayhook(self) -> None: ...


class _Publisher(DisplayPublisher):  # type: ignore[misc]
    def publish(self, data: dict[str, Any], *_: Any, **__: Any) -> None:
        self.shell.displayed.append(data)

    def clear_output(self, wait: bool = False) -> None: ...


class _Shell(InteractiveShell):  # type: ignore[misc]
    def __init__(self, send: Callable[[wire.Event], None], folder: str) -> None:
        config = Config(HistoryManager={"enabled": False}, Completer={"use_jedi": False})
        super().__init__(
            config=config,
            ipython_dir=folder,
            displayhook_class=_QuietHook,
            display_pub_class=_Publisher,
        )
        self.label, self._send = "", send
        self.displayed: list[dict[str, Any]] = []
        for name in _INSTALLERS:
            self.register_magic_function(partial(self._skip, f"%{name} "), "line", name)

    def system(self, command: str) -> None:
        expanded = self.var_expand(command, depth=1)
        if _INSTALLS.match(expanded):
            self._skip("!", command)
        else:
            os.system(expanded)

    def _skip(self, mark: str, line: str) -> None:
        self._send(wire.Remarked(f"{self.label}: skipped `{mark}{line}`"))

    def init_virtualenv(self) -> None: ...

    def enable_matplotlib(self, gui: str | None = None) -> tuple[None, str]:
        """There is no screen, and a figure is not compared."""
        blind_spots.note("value", "a figure that matplotlib shows is not compared")
        return None, "agg"

    def showtraceback(self, *_: Any, **__: Any) -> None:
        """The error is raised to the caller instead."""

    showsyntaxerror = showindentationerror = showtraceback


def run(cells: list[wire.Cell], send: Callable[[wire.Event], None]) -> None:
    """Up to the first cell that raises, whose error is raised from here."""
    with tempfile.TemporaryDirectory() as profile:
        shell = _Shell.instance(send, profile)
    for cell in cells:
        shell.label, shell.displayed = f"cell {cell['number']}", []
        shell.compile.get_code_name = lambda *_, name=f"<{shell.label}>": name
        outcome = shell.run_cell(cell["source"], store_history=True)
        sys.stdout.flush()
        error = outcome.error_before_exec or outcome.error_in_exec
        content = {
            "displayed": shell.displayed or None,
            "value": _compared(outcome.result, shell.label),
            "error": type(error).__name__ if error and cell["may_raise"] else None,
        }
        shown = {key: values.encode(part) for key, part in content.items() if part is not None}
        text = "" if content["value"] is None else values.text(f"{content['value']}\n")
        send(wire.Shown(shell.label, shown, os.fstat(1).st_size, text))
        if error and not cell["may_raise"]:
            raise error


def _compared(value: Any, label: str) -> Any:
    if anatomy.counts_as_text(value):
        return sdk().text_of(value)
    kind = type(value)
    if kind in (list, tuple, dict):
        inner = [*value.values()] if kind is dict else value
        if any(_is_the_sdks(item) for item in inner):
            items = [_compared(item, label) for item in inner]
            is_an_echo = all(item is None for item in items)
            return (
                None
                if is_an_echo
                else kind(zip(value, items, strict=True) if kind is dict else items)
            )
    if not _is_the_sdks(value) or anatomy.is_content(value):
        return value
    if not _SETUP.search(kind.__name__):
        blind_spots.note("value", f"the SDK's own `{kind.__name__}` in {label} is not compared")
    return None


def _is_the_sdks(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "semantic_kernel"
