"""What the observer tells the host, sent as things happen."""

import contextlib
import itertools
import os
import socket
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from .. import wire
from ..channel import Channel
from ..tracing.failures import describe_error

# The plan that is running, if it is being captured.
invocation: ContextVar[wire.Invocation | None] = ContextVar("invocation", default=None)

_address = ""
# Each process has a connection of its own, since long lines would mingle on a shared one.
_channels: dict[int, Channel] = {}
_numbers = itertools.count(1)
_shown: set[int] = set()

_DEEPEST = 6
_MOST_ITEMS = 200
_SIGNS_OF_DATA = ("get_secret_value", "model_fields", "__dataclass_fields__")


def open_log(address: str) -> None:
    global _address
    _address = address
    show_variables(os.environ)


def folder() -> str:
    """Return the host's temporary folder for this capture."""
    return os.path.dirname(_address)


def send(event: wire.Event) -> None:
    # A daemon may outlive the host, and goes on unobserved.
    with contextlib.suppress(OSError):
        if os.getpid() not in _channels:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(None)
                connection.connect(_address)
                _channels[os.getpid()] = Channel(connection.detach())
        _channels[os.getpid()].send(event)


def new_id() -> str:
    # A forked child goes on counting from the same number.
    return f"{os.getpid()}-{next(_numbers)}"


def note(text: str) -> None:
    send(wire.Observed("notes", text))


def note_failure(function: str, error: BaseException) -> None:
    failure = str(describe_error(error)).partition("\n")[0]
    note(f"{function} failed, and the case will expect that: {failure}")


@contextlib.contextmanager
def harmless() -> Iterator[None]:
    """Keep a failure to observe from becoming the program's failure, and from going unsaid."""
    try:
        yield
    except Exception as error:
        problem = f"part of the program could not be observed ({error!r})"
        if seen := invocation.get():
            seen.todos.append(f"{problem}; check the case against the program")
        note(problem)


def show_variables(variables: Mapping[str, str | None]) -> None:
    send_once("variables", {name: value for name, value in variables.items() if value})


def show_values(values: Any) -> None:
    """Let the host look for secrets in what the program holds, though no case will."""
    send_once("values", _as_data(values, _DEEPEST))


def send_once(kind: wire.Observation, content: Any) -> None:
    if (key := hash(repr((kind, content)))) not in _shown:
        _shown.add(key)
        send(wire.Observed(kind, content))


def _as_data(value: Any, depth: int) -> Any:
    """Only what can be read without running the program's code."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, str) or (type(value) is int and value.bit_length() < 128):
        return value
    kind = type(value)
    if not depth or kind.__module__.startswith("semantic_kernel."):
        return None
    if isinstance(value, (list, tuple)):
        return [_as_data(item, depth - 1) for item in value[:_MOST_ITEMS]]
    if any(hasattr(kind, sign) for sign in _SIGNS_OF_DATA):
        value = getattr(value, "__dict__", None)
    if isinstance(value, dict):
        return {str(key): _as_data(item, depth - 1) for key, item in list(value.items())}
    return None
