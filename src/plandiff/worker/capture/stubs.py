"""Recording what the functions named by `--stub` do, and finding others that need a stub."""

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
    arguments: dict[str, Any]
    # The very objects that its `arguments` held, to tell which entries it has set.
    held: dict[str, Any]
    printed: str = ""
    files: dict[str, None] = field(default_factory=dict)


_names: set[str] = set()
_recordings: dict[Call, _Recording] = {}


def watch(names: Collection[str]) -> None:
    _names.update(names)
    blind_spots.audit_compiled_clients()
    sys.addaudithook(_audit)
    if names and sys.stdout:
        listen_to(sys.stdout, _note_printed)


def is_inside() -> bool:
    """Check whether this code runs for a stubbed function, and so will not run again."""
    return _current() is not None


def _current() -> _Recording | None:
    call = tracer.current_call.get() if _recordings else None
    while call and call not in _recordings:
        call = call.parent
    return _recordings[call] if call else None


def begin(call: Call) -> None:
    if call.name in _names and not is_inside():
        held = dict(dict.items(call.arguments))
        _recordings[call] = _Recording(stubbing.arguments_by_name(call), held)


def end(call: Call, value: Any = None, error: BaseException | None = None) -> None:
    if (recording := _recordings.pop(call, None)) is None:
        return
    todos: list[str] = []
    ending = _raised(error) if error else _returned(call, value, todos)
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
    """Return the arguments that it declares or has read. A context holds many others."""
    names = [*(call.context.declared if call.context else call.declared), *(call.read or ())]
    if call.context and call.context.text_name:
        names = [call.context.text_name, *(name for name in names if name != "input")]
    given = recording.arguments
    return {name: given[name.lower()] for name in names if name.lower() in given}


def _returned(call: Call, value: Any, todos: list[str]) -> dict[str, Any]:
    plain, _ = split_plain({"returns": value})
    if plain:
        return plain
    with contextlib.suppress(Exception):
        rebuilt = stubbing.evaluate(expression := repr(value), sdk().body_of(call.function))
        if values.encode(rebuilt) == values.encode(value):
            return {"expression": expression}
    kind = type(value).__name__
    todos.append(f"{call.name} returned a {kind} that its repr does not rebuild; mend its stub")
    return {"returns": str(value)}


def _raised(error: BaseException) -> dict[str, Any]:
    kind = type(error)
    name = f"{kind.__module__}:{kind.__qualname__}".removeprefix("builtins:")
    # A body that only reported a failure in its context has no exception of its own.
    if kind.__name__ == wire.CONTEXT_FAILURE or "<" in name:
        name = "RuntimeError"
    is_text = len(error.args) == 1 and isinstance(error.args[0], str)
    return {"raises": {"type": name, "message": error.args[0] if is_text else str(error)}}


def _entries_written(call: Call, recording: _Recording, todos: list[str]) -> dict[str, Any]:
    if call.context:
        return call.context.wrote
    now = dict.items(call.arguments)
    missing = object()
    plain, rest = split_plain({k: v for k, v in now if recording.held.get(k, missing) is not v})
    todos += [f"{call.name} set {name}, which is not plain data; mend its stub" for name in rest]
    return plain


def _files_written(call: Call, recording: _Recording, todos: list[str]) -> dict[str, str]:
    files = {}
    for path in filter(os.path.isfile, recording.files):
        try:
            with open(path, encoding="utf-8", newline="") as file:
                files[path] = file.read()
        except UnicodeDecodeError:
            todos.append(f"{call.name} wrote {path}, which is not text; add that under files")
    return files


def _note_printed(text: str) -> None:
    if recording := _current():
        recording.printed += text


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (recording := _current()):
        path, _, flags = arguments
        if not isinstance(path, int) and flags & (os.O_WRONLY | os.O_RDWR):
            relative = os.path.relpath(os.fsdecode(path))
            if not relative.startswith("..") and "__pycache__" not in relative:
                recording.files[relative] = None
    elif event in ("socket.connect", blind_spots.COMPILED_CLIENT_EVENT):
        with log.harmless():
            _note_socket(arguments[-1])


def _note_socket(address: Any) -> None:
    if http.is_sending() or is_inside() or ports.is_own(address) or blind_spots.is_an_inquiry():
        return
    place = f"{address[0]}:{address[1]}" if isinstance(address, tuple) else os.fsdecode(address)
    # The observer's own connection to the host comes by here too.
    if not place.startswith(log.folder()):
        call = tracer.current_call.get()
        log.send_once("sockets", (call.name if call else "", place))
