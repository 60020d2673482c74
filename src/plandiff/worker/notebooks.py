"""Running a notebook's cells in ipykernel, for a run and for capture alike.

The kernel has the main thread, as it does under Jupyter. A second thread plays the front end: it
sends each cell over the kernel's own sockets, and answers its requests for input.
"""

import contextlib
import getpass
import io
import os
import re
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import zmq
from ipykernel.kernelapp import IPKernelApp
from jupyter_client.session import Session
from tornado.ioloop import IOLoop
from traitlets.config import Config

from . import wire
from .sdk.adapter import sdk
from .tracing import anatomy, blind_spots, values

_INSTALLERS = ("pip", "conda", "mamba", "micromamba", "uv")
_INSTALLS = re.compile(rf"\s*(\S+ -m |\S*/)?({'|'.join(_INSTALLERS)})[\d.]*\s")
# What the SDK hands back for being set up. A cell that ends on one only echoes it.
_SETUP = re.compile("Kernel$|Plugin|Function(?!Result|Call)")
# The reply that makes `input` raise EOFError in the kernel.
_END_OF_INPUT = "\x04"


def run(cells: list[wire.Cell], send: Callable[[wire.Event], None], folder: str) -> None:
    """Run the cells up to the first that raises, and raise its error from here.

    The kernel keeps its profile and its sockets in `folder`.
    """
    app = _new_kernel(folder)
    notebook = _Notebook(app.shell, send)
    front_end = _FrontEnd(app)
    loop = IOLoop.current()

    def run_cells() -> None:
        try:
            for cell in cells:
                notebook.begin(cell)
                front_end.execute(cell["source"])
                if notebook.error:
                    break
        except Exception as error:
            notebook.error = error
        finally:
            front_end.close()
            # A request to shut down would spend up to half a minute on the notebook's children.
            loop.add_callback(loop.stop)

    threading.Thread(target=run_cells, name="front end", daemon=True).start()
    app.start()
    if notebook.error:
        raise notebook.error


def _new_kernel(folder: str) -> Any:
    os.environ["IPYTHONDIR"] = folder
    # The kernel does without its debugger, which is slow to import and prints a warning.
    sys.modules.setdefault("debugpy", None)  # type: ignore[arg-type]
    app = IPKernelApp.instance(
        config=Config(HistoryManager={"enabled": False}),
        connection_file=os.path.join(folder, "kernel.json"),
        transport="ipc",
        ip=os.path.join(folder, "socket"),
        log_level="CRITICAL",
        # All output then reaches the real stdout, in order with that of child processes.
        quiet=False,
        capture_fd_output=False,
    )
    app.initialize([])
    return app


class _FrontEnd:
    """A client of the kernel, which speaks Jupyter's messaging protocol."""

    def __init__(self, app: Any) -> None:
        self._session = Session(key=app.session.key)
        self._context = zmq.Context()
        # While a cell runs, the kernel has put its own in their place.
        self._input, self._getpass = input, getpass.getpass
        self._stdin = self._connect(f"ipc://{app.ip}-{app.stdin_port}")
        self._shell = self._connect(f"ipc://{app.ip}-{app.shell_port}")

    def execute(self, source: str) -> None:
        request = {"code": source, "silent": False, "allow_stdin": True, "stop_on_error": False}
        self._session.send(self._shell, "execute_request", request)
        while self._stdin in zmq.select([self._shell, self._stdin], [], [])[0]:
            question = self._session.recv(self._stdin)[1]["content"]
            self._session.send(self._stdin, "input_reply", {"value": self._ask(question)})
        self._session.recv(self._shell)

    def close(self) -> None:
        self._context.destroy(linger=0)

    def _connect(self, address: str) -> Any:
        connection = self._context.socket(zmq.DEALER)
        # The kernel sends a request for input to the identity that the cell came from.
        connection.identity = self._session.bsession
        connection.connect(address)
        return connection

    def _ask(self, question: dict[str, Any]) -> str:
        try:
            return (self._getpass if question["password"] else self._input)(question["prompt"])
        except EOFError:
            return _END_OF_INPUT


class _Notebook:
    """Reports what each cell shows, and keeps the cells from installing packages."""

    def __init__(self, shell: Any, send: Callable[[wire.Event], None]) -> None:
        # The error that has ended the notebook.
        self.error: BaseException | None = None
        self._shell = shell
        self._send = send
        self._label = ""
        self._may_raise = False
        self._displayed: list[dict[str, Any]] = []
        shell.compile.get_code_name = lambda *_: f"<{self._label}>"
        shell.display_pub.publish = partial(self._publish, shell.display_pub.publish)
        shell.system = partial(self._run_command, shell.system)
        shell.events.register("post_run_cell", self._report)
        for name in _INSTALLERS:
            shell.register_magic_function(partial(self._skip, f"%{name} "), "line", name)

    def begin(self, cell: wire.Cell) -> None:
        self._label, self._may_raise = f"cell {cell['number']}", cell["may_raise"]
        self._displayed = []

    def _publish(self, publish: Any, data: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        if str(data.get("text/plain")).startswith("<Figure size "):
            blind_spots.note("value", "a figure that matplotlib shows is not compared")
        else:
            self._displayed.append(data)
        publish(data, *args, **kwargs)

    def _run_command(self, system: Callable[[str], None], command: str) -> None:
        # A command may name the variables of its caller, which IPython looks for by stack depth.
        expanded = self._shell.var_expand(command, depth=1)
        if _INSTALLS.match(expanded):
            self._skip("!", command)
            return
        # `system` expands its argument again, and this function is now the caller.
        with contextlib.redirect_stdout(io.StringIO()) as output:
            system("{expanded}")
        # The command runs on a terminal, which puts a carriage return before each newline.
        sys.stdout.write(output.getvalue().replace("\r\n", "\n"))

    def _skip(self, mark: str, line: str) -> None:
        self._send(wire.Remarked(f"{self._label}: skipped `{mark}{line}`"))

    def _report(self, outcome: Any) -> None:
        # A magic such as `%%capture` runs its code as a cell too, which is not in the history.
        if outcome is None or not outcome.info.store_history:
            return
        sys.stdout.flush()
        error = outcome.error_before_exec or outcome.error_in_exec
        if not self._may_raise:
            self.error = error
        content = {
            "displayed": self._displayed or None,
            "value": _compared(outcome.result, self._label),
            "error": type(error).__name__ if error and self._may_raise else None,
        }
        shown = {key: values.encode(part) for key, part in content.items() if part is not None}
        text = "" if content["value"] is None else values.text(f"{content['value']}\n")
        self._send(wire.Shown(self._label, shown, os.fstat(1).st_size, text))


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
