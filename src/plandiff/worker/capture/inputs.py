"""What a captured program reads from its standard input and its environment."""

import io
import os
import sys
from collections.abc import Mapping
from typing import Any

from .. import ownership, wire
from ..secrets import MODEL_PLACEHOLDERS
from ..tracing.patching import Function, around
from . import log

# These only pass a look-up on.
_GO_BETWEENS = ("os", "_collections_abc", "collections.abc")
_SWEEPS = ("__iter__", "copy")


class _Typed(io.RawIOBase):
    count = 0

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def isatty(self) -> bool:
        return os.isatty(0)

    def readinto(self, buffer: Any) -> int:
        data = os.read(0, len(buffer))
        buffer[: len(data)] = data
        self.tell_host(data)
        return len(data)

    def tell_host(self, data: bytes) -> None:
        self.count += len(data)
        # As bytes, since a read may end in the middle of a character.
        log.send(wire.Observed("typed", data.hex()))


def watch() -> None:
    if sys.stdin:
        _watch_stdin(_Typed())
    # The SDK and its clients read these.
    note_read({name: os.environ[name] for name in MODEL_PLACEHOLDERS if name in os.environ})
    around("os:_Environ.__getitem__", _read_variable)


def _watch_stdin(typed: _Typed) -> None:
    def ask_in_secret(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        before = typed.count
        log.show_values({"password": (answer := original(*args, **kwargs))})
        # It asks the terminal where there is one. In a run there is none, and it reads stdin.
        if typed.count == before:
            typed.tell_host(f"{answer}\n".encode())
        return answer

    encoding, errors = sys.stdin.encoding, sys.stdin.errors
    sys.stdin = io.TextIOWrapper(io.BufferedReader(typed), encoding, errors, newline="\n")
    around("getpass:getpass", ask_in_secret)


def _read_variable(original: Function, variables: Any, name: Any) -> Any:
    value = original(variables, name)
    if isinstance(name, str) and _is_named_by_the_user():
        note_read({name: value})
    return value


def note_read(variables: Mapping[str, str | None]) -> None:
    log.show_variables(variables)
    for name, value in variables.items():
        log.send_once("read", (name, value or ""))


def _is_named_by_the_user() -> bool:
    frame: Any = sys._getframe(3)
    while frame and frame.f_globals.get("__name__") in _GO_BETWEENS:
        if frame.f_code.co_name in _SWEEPS:
            return False
        frame = frame.f_back
    return bool(frame) and ownership.is_the_users(frame.f_code.co_filename)
