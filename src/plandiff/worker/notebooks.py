"""This module runs a notebook's cells in ipykernel, for a run and for capture alike.

The Jupyter kernel has the main thread, as it does under Jupyter. A second thread plays the front
end: it sends each cell over the kernel's own sockets, and answers the kernel's requests for input.
"""

import contextlib
import getpass
import io
import json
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
from .tracing import blind_spots, object_parts, sites, values
from .tracing.patching import Function, around

_INSTALLERS = ("pip", "conda", "mamba", "micromamba", "uv")
_INSTALL_COMMAND = re.compile(rf"\s*(\S+ -m |\S*/)?({'|'.join(_INSTALLERS)})[\d.]*\s")
# This matches the classes that the SDK's set-up calls return. A cell that ends on such a call shows
# the object only by accident, so the object is no result.
_SETUP_CLASS = re.compile("Kernel$|Plugin|Function(?!Result|Call)")
# IPython compiles the code of `%time` and `%%time` under these file names.
_TIMED_CODE_NAMES = ("<timed exec>", "<timed eval>")
# This reply makes `input` raise EOFError in the Jupyter kernel.
_END_OF_INPUT = "\x04"


def run(file: str, cells: list[wire.Cell], send: Callable[[wire.Event], None], folder: str) -> None:
    """Run the cells of the notebook `file` in order, and `send` an event with what each shows.

    The first error in a cell that is not allowed to raise ends the notebook, and is raised from
    here. The Jupyter kernel keeps its profile and its sockets in `folder`.
    """
    app = _create_kernel(folder)
    notebook = _Notebook(file, app.shell, send)
    front_end = _FrontEnd(app)
    loop = IOLoop.current()

    def run_cells() -> None:
        """Send each cell to the Jupyter kernel, and then stop the kernel's event loop."""
        try:
            for cell in cells:
                notebook.begin_cell(cell)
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


def _create_kernel(folder: str) -> Any:
    """Return an initialised `IPKernelApp`, not yet started, that keeps its files in `folder`."""
    os.environ["IPYTHONDIR"] = folder
    # The kernel does without its debugger, which is slow to import and prints a warning.
    sys.modules.setdefault("debugpy", None)  # type: ignore[arg-type]
    app = IPKernelApp.instance(
        config=Config(HistoryManager={"enabled": False}),
        connection_file=os.path.join(folder, "kernel.json"),
        transport="ipc",
        ip=os.path.join(folder, "socket"),
        log_level="CRITICAL",
        # With these two settings all output reaches the real stdout, in order with the output of
        # child processes.
        quiet=False,
        capture_fd_output=False,
    )
    app.initialize([])
    return app


class _FrontEnd:
    """A _FrontEnd is a client of the Jupyter kernel, and speaks Jupyter's messaging protocol."""

    def __init__(self, app: Any) -> None:
        self._session = Session(key=app.session.key)
        self._context = zmq.Context()
        # The real functions are saved now, because the kernel replaces them while a cell runs.
        self._input, self._getpass = input, getpass.getpass
        self._stdin = self._connect(f"ipc://{app.ip}-{app.stdin_port}")
        self._shell = self._connect(f"ipc://{app.ip}-{app.shell_port}")

    def execute(self, source: str) -> None:
        """Have the kernel run a cell, answer its requests for input, and wait until it ends."""
        request = {"code": source, "silent": False, "allow_stdin": True, "stop_on_error": False}
        self._session.send(self._shell, "execute_request", request)
        while self._stdin in zmq.select([self._shell, self._stdin], [], [])[0]:
            question = self._session.recv(self._stdin)[1]["content"]
            self._session.send(self._stdin, "input_reply", {"value": self._read_input(question)})
        self._session.recv(self._shell)

    def close(self) -> None:
        self._context.destroy(linger=0)

    def _connect(self, address: str) -> Any:
        """Return a ZeroMQ socket that is connected to one of the kernel's addresses."""
        connection = self._context.socket(zmq.DEALER)
        # The kernel sends a request for input to the identity that the cell came from.
        connection.identity = self._session.bsession
        connection.connect(address)
        return connection

    def _read_input(self, question: dict[str, Any]) -> str:
        """Return the next line of real input, or `_END_OF_INPUT` if there is no more."""
        read_line = self._getpass if question["password"] else self._input
        try:
            return read_line(question["prompt"])
        except EOFError:
            return _END_OF_INPUT


class _Notebook:
    """A _Notebook hooks into IPython to report what each cell shows, and to skip installations."""

    def __init__(self, file: str, shell: Any, send: Callable[[wire.Event], None]) -> None:
        # This is the error that has ended the notebook, if any.
        self.error: BaseException | None = None
        self._shell = shell
        self._send = send
        self._label = ""
        self._may_raise = False
        self._displayed: list[dict[str, Any]] = []
        self._file = file
        self._cell = wire.Cell(number=0, source="", may_raise=False)
        # These are the notebook, the number and the source of each cell that may be compiled now:
        # the running cell, and the cells of any notebook that it has given to `%run`.
        self._known_cells: list[tuple[str, int, str]] = []
        self._nested_count = 0
        self._last_transformed = ""
        around("codeop:Compile.__call__", self._compile)
        # This is set on the class, since `%run` makes a compiler of its own.
        shell.compiler_class.get_code_name = self._name_code
        shell.transform_cell = partial(self._transform, shell.transform_cell)
        shell.safe_execfile_ipy = partial(self._run_notebook, shell.safe_execfile_ipy)
        shell.display_pub.publish = partial(self._publish, shell.display_pub.publish)
        shell.system = partial(self._run_command, shell.system)
        shell.events.register("post_run_cell", self._report_cell)
        for name in _INSTALLERS:
            shell.register_magic_function(partial(self._skip_install, f"%{name} "), "line", name)

    def begin_cell(self, cell: wire.Cell) -> None:
        """Note which cell is about to run, and forget what the previous cell displayed."""
        self._label, self._may_raise = f"cell {cell['number']}", cell["may_raise"]
        self._displayed = []
        self._cell, self._known_cells = cell, [(self._file, cell["number"], cell["source"])]

    def _name_code(self, source: str, *_: Any) -> str:
        """Return the file name for the code of a cell, or of a cell that a magic runs inside it."""
        name = f"<{self._label}>"
        if source != self._cell["source"]:
            self._nested_count += 1
            name = f"<{self._label}, magic {self._nested_count}>"
        self._note_source(name, source)
        return name

    def _transform(self, transform: Callable[[str], str], source: str) -> str:
        """Turn IPython's syntax into Python, and note the source in case `%%time` is to run it."""
        self._last_transformed = source
        return transform(source)

    def _compile(
        self, original: Function, compiler: Any, code: Any, name: str, *args: Any, **kwargs: Any
    ) -> Any:
        """Compile code for IPython, under a name of its own if `%%time` is to run it."""
        if name in _TIMED_CODE_NAMES:
            name = self._name_code(self._last_transformed)
        return original(compiler, code, name, *args, **kwargs)

    def _run_notebook(self, run_file: Any, file: Any, *args: Any, **kwargs: Any) -> None:
        """Run a file for `%run`, and first note its cells if it is a notebook."""
        path = os.path.abspath(file)
        # IPython itself reports a file that is missing or malformed.
        with (
            contextlib.suppress(OSError, ValueError, LookupError, TypeError),
            open(path, "rb") as f,
        ):
            for number, cell in enumerate(json.load(f)["cells"], 1):
                self._known_cells.append((path, number, "".join(cell["source"])))
        run_file(file, *args, **kwargs)

    def _note_source(self, name: str, source: str) -> None:
        """Note which known cell ends with `source`, so that code of this name is traced to it."""
        # IPython drops the empty lines at the top of what it runs.
        code = source.strip()
        ending_with_code = [cell for cell in self._known_cells if cell[2].rstrip().endswith(code)]
        if code and ending_with_code:
            notebook, number, text = min(ending_with_code, key=lambda cell: len(cell[2]))
            skipped_lines = text.rstrip().count("\n") - code.count("\n")
            sites.cell_sources[name] = sites.CellSource(notebook, number, skipped_lines)

    def _publish(self, publish: Any, data: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        """Record what a cell displays, and pass it on. A figure is only noted as a blind spot."""
        if str(data.get("text/plain")).startswith("<Figure size "):
            blind_spots.note("value", "a figure that matplotlib shows is not compared")
        else:
            self._displayed.append(data)
        publish(data, *args, **kwargs)

    def _run_command(self, system: Callable[[str], None], command: str) -> None:
        """Run a cell's `!` shell command, unless the command calls a package installer."""
        # A command may name the variables of its caller, which IPython looks for by stack depth.
        expanded = self._shell.var_expand(command, depth=1)
        if _INSTALL_COMMAND.match(expanded):
            self._skip_install("!", command)
            return
        # `system` expands its argument again, with this function's local variables. Naming the
        # variable keeps the command's own text from being expanded twice.
        with contextlib.redirect_stdout(io.StringIO()) as output:
            system("{expanded}")
        # The command runs on a terminal, which puts a carriage return before each newline.
        sys.stdout.write(output.getvalue().replace("\r\n", "\n"))

    def _skip_install(self, prefix: str, line: str) -> None:
        """Tell the host that an installer's command was skipped. `prefix` is `!` or the magic."""
        self._send(wire.RemarkMade(f"{self._label}: skipped `{prefix}{line}`"))

    def _report_cell(self, outcome: Any) -> None:
        """Send what a finished cell showed, and keep its error if that ends the notebook."""
        # A magic such as `%%capture` runs its code as a cell too, which is not in the history.
        if outcome is None or not outcome.info.store_history:
            return
        sys.stdout.flush()
        error = outcome.error_before_exec or outcome.error_in_exec
        if not self._may_raise:
            self.error = error
        content = {
            "displayed": self._displayed or None,
            "value": _comparable_value(outcome.result, self._label),
            "error": type(error).__name__ if error and self._may_raise else None,
        }
        shown = {key: values.encode(part) for key, part in content.items() if part is not None}
        text = "" if content["value"] is None else values.text(f"{content['value']}\n")
        last_line = self._cell["source"].rstrip().count("\n") + 1
        site = wire.Site(self._file, last_line, self._cell["number"], sites.now())
        self._send(wire.OutputShown(self._label, shown, os.fstat(1).st_size, text, site))


def _comparable_value(value: Any, label: str) -> Any:
    """Return the part of a cell's value that the sides can be compared on, or None if none.

    A result of the SDK becomes its text, and a message stays as it is. The SDK's other objects
    differ between releases, so each becomes None, and is noted as a blind spot unless it comes
    from a set-up call. `label` names the cell in that note.
    """
    if object_parts.counts_as_text(value):
        return sdk().text_of(value)
    value_type = type(value)
    if value_type in (list, tuple, dict):
        items = list(value.values()) if value_type is dict else value
        if any(_is_sdk_object(item) for item in items):
            comparable_items = [_comparable_value(item, label) for item in items]
            if all(item is None for item in comparable_items):
                return None
            if value_type is dict:
                return dict(zip(value, comparable_items, strict=True))
            return value_type(comparable_items)
    if not _is_sdk_object(value) or object_parts.is_content(value):
        return value
    class_name = value_type.__name__
    if not _SETUP_CLASS.search(class_name):
        blind_spots.note("value", f"the SDK's own `{class_name}` in {label} is not compared")
    return None


def _is_sdk_object(value: Any) -> bool:
    """Check whether the SDK defines a value's class."""
    return type(value).__module__.partition(".")[0] == "semantic_kernel"
