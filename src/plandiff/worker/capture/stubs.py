"""Record what the functions named by `--stub` do, and find other functions that need a stub."""

import contextlib
import os
import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from .. import wire
from ..sdk.adapter import sdk
from ..tracing import blind_spots, http, ports, stubbing, tracer, values
from ..tracing.patching import listen_to
from ..tracing.tracer import Call
from . import log
from .data import split_plain


@dataclass
class _Recording:
    """A _Recording holds what a stubbed function was given, and what it has done so far."""

    arguments: dict[str, Any]
    # These are the very objects that the call's arguments held at its start, by name. They show
    # which entries the function has set since.
    initial_values: dict[str, Any]
    printed: str = ""
    # The keys are the paths that the function opened for writing, in order.
    files: dict[str, None] = field(default_factory=dict)


_stubbed_names: set[str] = set()
_recordings: dict[Call, _Recording] = {}


def watch(names: Collection[str]) -> None:
    """Start to watch what the named functions print and write, and all network connections."""
    _stubbed_names.update(names)
    blind_spots.audit_compiled_clients()
    sys.addaudithook(_audit)
    if names and sys.stdout:
        listen_to(sys.stdout, _note_printed)


def is_in_stubbed_call() -> bool:
    """Check whether a stubbed function is running, in which case a run will skip the caller."""
    return _current_recording() is not None


def _current_recording() -> _Recording | None:
    """Return the recording of the stubbed call that is running or encloses this one, or None."""
    call = tracer.current_call.get() if _recordings else None
    while call and call not in _recordings:
        call = call.parent
    return _recordings[call] if call else None


def start_recording(call: Call) -> None:
    """Start to record a call, if its function is stubbed and no stubbed call encloses it."""
    if call.name in _stubbed_names and not is_in_stubbed_call():
        initial_values = dict(dict.items(call.arguments))
        _recordings[call] = _Recording(stubbing.arguments_by_name(call), initial_values)


def finish_recording(call: Call, value: Any = None, error: BaseException | None = None) -> None:
    """Turn a call's recording, if it has one, into a stub entry.

    The entry joins the record of the plan that is being captured, or else goes to the host.
    """
    if (recording := _recordings.pop(call, None)) is None:
        return
    todos: list[str] = []
    ending = _describe_raise(error) if error else _describe_return(call, value, todos)
    effects = {
        "wrote": _entries_written(call, recording, todos),
        "prints": recording.printed,
        "files": _files_written(call, recording, todos),
    }
    entry = {"arguments": _arguments_used(call, recording), **ending}
    entry |= {key: effect for key, effect in effects.items() if effect}
    seen = wire.SeenStubCall(call.name, entry, todos)
    if invocation := log.invocation.get():
        invocation.stubbed.append(seen)
    else:
        log.send(wire.Observed("stubbed", seen))


def _arguments_used(call: Call, recording: _Recording) -> dict[str, Any]:
    """Return the arguments that a function declares or has read. A context holds many others."""
    declared = call.context.declared if call.context else call.declared
    names = [*declared, *(call.read or ())]
    if call.context and call.context.text_name:
        names = [call.context.text_name, *(name for name in names if name != "input")]
    arguments = recording.arguments
    return {name: arguments[name.lower()] for name in names if name.lower() in arguments}


def _describe_return(call: Call, value: Any, todos: list[str]) -> dict[str, Any]:
    """Return a stub entry's `returns` for plain data, or else an `expression` for the value.

    If the value's `repr` does not rebuild it, `returns` holds its text, and a TODO is added.
    """
    plain, _ = split_plain({"returns": value})
    if plain:
        return plain
    with contextlib.suppress(Exception):
        expression = repr(value)
        rebuilt = stubbing.evaluate(expression, sdk().body_of(call.function))
        if values.encode(rebuilt) == values.encode(value):
            return {"expression": expression}
    type_name = type(value).__name__
    todos.append(
        f"{call.name} returned a {type_name} that its repr does not rebuild; "
        "in its stub, replace `returns` with an `expression` that builds the value"
    )
    return {"returns": str(value)}


def _describe_raise(error: BaseException) -> dict[str, Any]:
    """Return a stub entry's `raises`, with RuntimeError for a class that a run could not import."""
    error_class = type(error)
    name = f"{error_class.__module__}:{error_class.__qualname__}".removeprefix("builtins:")
    # A body that only reported a failure in its context has no exception of its own.
    if error_class.__name__ == wire.CONTEXT_FAILURE or "<" in name:
        name = "RuntimeError"
    is_text = len(error.args) == 1 and isinstance(error.args[0], str)
    return {"raises": {"type": name, "message": error.args[0] if is_text else str(error)}}


def _entries_written(call: Call, recording: _Recording, todos: list[str]) -> dict[str, Any]:
    """Return the entries that a call set in its context or its arguments.

    An argument that was set to anything but plain data is left out, and gets a TODO.
    """
    if call.context:
        return call.context.wrote
    missing = object()
    changed = {
        name: value
        for name, value in dict.items(call.arguments)
        if recording.initial_values.get(name, missing) is not value
    }
    plain, rest = split_plain(changed)
    for name in rest:
        todos.append(
            f"{call.name} set {name}, which is not plain data; "
            "in its stub, give a plain value for that under `wrote`"
        )
    return plain


def _files_written(call: Call, recording: _Recording, todos: list[str]) -> dict[str, str]:
    """Return the text of each file that a call wrote, by path. Add a TODO for a binary file."""
    files = {}
    for path in filter(os.path.isfile, recording.files):
        try:
            with open(path, encoding="utf-8", newline="") as file:
                files[path] = file.read()
        except UnicodeDecodeError:
            todos.append(f"{call.name} wrote {path}, which is not text; add that under files")
    return files


def _note_printed(text: str) -> None:
    """Add printed text to the recording of the running stubbed call, if there is one."""
    if recording := _current_recording():
        recording.printed += text


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    """Handle an audit event: note a file that a stubbed call writes, or a network connection."""
    if event == "open" and (recording := _current_recording()):
        path, _, flags = arguments
        if not isinstance(path, int) and flags & (os.O_WRONLY | os.O_RDWR):
            relative = os.path.relpath(os.fsdecode(path))
            if not relative.startswith("..") and "__pycache__" not in relative:
                recording.files[relative] = None
    elif event in ("socket.connect", blind_spots.COMPILED_CLIENT_EVENT):
        with log.contain_errors():
            _note_socket(arguments[-1])


def _note_socket(address: Any) -> None:
    """Report a connection that a run could not replay, with the function that made it, if any."""
    if (
        http.is_sending()
        or is_in_stubbed_call()
        or ports.is_own_address(address)
        or blind_spots.is_inspecting_machine()
    ):
        return
    destination = (
        f"{address[0]}:{address[1]}" if isinstance(address, tuple) else os.fsdecode(address)
    )
    # The observer's own connection to the host is audited too, and must not be reported.
    if not destination.startswith(log.capture_folder()):
        call = tracer.current_call.get()
        log.send_once("sockets", (call.name if call else "", destination))
