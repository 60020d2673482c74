"""Send the host what is observed in a captured program, as it happens."""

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

# This is the record of the running plan, if that plan is being captured.
invocation: ContextVar[wire.Invocation | None] = ContextVar("invocation", default=None)

_address = ""
# Each process has a connection of its own, since long lines would mingle on a shared one.
_channels: dict[int, Channel] = {}
_numbers = itertools.count(1)
# These are the hashes of what `send_once` has sent.
_sent_hashes: set[int] = set()

_MAX_DEPTH = 6
_MAX_ITEMS = 200
# A class with one of these attributes is a pydantic secret, a pydantic model or a dataclass.
_DATA_CLASS_ATTRIBUTES = ("get_secret_value", "model_fields", "__dataclass_fields__")


def open_log(address: str) -> None:
    """Set the address of the host's UNIX socket, and report the environment's variables."""
    global _address
    _address = address
    report_variables(os.environ)


def capture_folder() -> str:
    """Return the host's temporary folder for this capture."""
    return os.path.dirname(_address)


def send(event: wire.Event) -> None:
    """Send an event, connecting first if this process has not. Do nothing if the host is gone."""
    # A daemon may outlive the host, and goes on unobserved.
    with contextlib.suppress(OSError):
        if os.getpid() not in _channels:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(None)
                connection.connect(_address)
                _channels[os.getpid()] = Channel(connection.detach())
        _channels[os.getpid()].send(event)


def new_id() -> str:
    """Return an id that is unique among all of the program's processes."""
    # A forked child goes on counting from the same number.
    return f"{os.getpid()}-{next(_numbers)}"


def note(text: str) -> None:
    """Send the host a warning to show to the user."""
    send(wire.Observed("notes", text))


def note_failure(function: str, error: BaseException) -> None:
    """Warn the user that a function has failed, and that the case will expect the failure."""
    failure = str(describe_error(error)).partition("\n")[0]
    note(f"{function} failed, and the case will expect that: {failure}")


@contextlib.contextmanager
def contain_errors() -> Iterator[None]:
    """Catch an error in observing, so that it does not become the program's failure.

    The user is warned of the error, and a plan that is being captured gets a TODO.
    """
    try:
        yield
    except Exception as error:
        problem = f"part of the program could not be observed ({error!r})"
        if running_plan := invocation.get():
            running_plan.todos.append(f"{problem}; check the case against the program")
        note(problem)


def report_variables(variables: Mapping[str, str | None]) -> None:
    """Send the host the variables that have a value, so that it can look for secrets in them."""
    send_once("variables", {name: value for name, value in variables.items() if value})


def report_values(values: Any) -> None:
    """Send the host values that the program holds, only so that it can look for secrets in them."""
    send_once("values", _as_data(values, _MAX_DEPTH))


def send_once(kind: wire.Observation, content: Any) -> None:
    """Send an observation, unless this process has already sent the same one."""
    key = hash(repr((kind, content)))
    if key not in _sent_hashes:
        _sent_hashes.add(key)
        send(wire.Observed(kind, content))


def _as_data(value: Any, depth: int) -> Any:
    """Return the text and integers in a value, in nested lists and dicts up to `depth` deep.

    Only what can be read without running the program's code is kept. All else becomes None.
    """
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, str) or (type(value) is int and value.bit_length() < 128):
        return value
    value_type = type(value)
    if not depth or value_type.__module__.startswith("semantic_kernel."):
        return None
    if isinstance(value, (list, tuple)):
        return [_as_data(item, depth - 1) for item in value[:_MAX_ITEMS]]
    if any(hasattr(value_type, attribute) for attribute in _DATA_CLASS_ATTRIBUTES):
        value = getattr(value, "__dict__", None)
    if isinstance(value, dict):
        return {str(key): _as_data(item, depth - 1) for key, item in list(value.items())}
    return None
