"""What the observer tells the host: JSON lines of [kind, content], written as things happen."""

import contextlib
import functools
import json
import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from ..wire import write_all

_descriptor = -1
_writing = threading.RLock()
_shown: set[int] = set()

_DEEPEST = 6
_MOST_ITEMS = 200
_SIGNS_OF_DATA = ("get_secret_value", "model_fields", "__dataclass_fields__")


def open_log(descriptor: int) -> None:
    global _descriptor
    _descriptor = descriptor
    os.set_inheritable(descriptor, False)
    show_variables(os.environ)


def send(kind: str, content: Any) -> None:
    line = json.dumps([kind, content]).encode() + b"\n"
    with _writing:
        write_all(_descriptor, line)


def note(text: str) -> None:
    send("note", text)


@contextlib.contextmanager
def harmless(todos: list[str] | None = None) -> Iterator[None]:
    """Keep a failure to observe from becoming the program's failure, and from going unsaid."""
    try:
        yield
    except Exception as error:
        problem = f"part of the program could not be observed ({error!r})"
        if todos is not None:
            todos.append(f"{problem}; check the case against the program")
        with contextlib.suppress(OSError):
            note(problem)


def show_variables(variables: Mapping[str, str | None]) -> None:
    _send_once("variables", {name: value for name, value in variables.items() if value})


def show_values(values: Any) -> None:
    """Let the host look for secrets in what the program holds, though no case will."""
    _send_once("values", _as_data(values, _DEEPEST))


def _send_once(kind: str, content: Any) -> None:
    if (key := hash(repr(content))) not in _shown:
        _shown.add(key)
        send(kind, content)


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


def watch_dotenv(module: Any) -> None:
    """The SDK reads its keys from `.env` without putting them into the environment."""
    read = module.DotEnv.dict

    @functools.wraps(read)
    def watched(self: Any) -> Any:
        values = read(self)
        with harmless():
            show_variables(values)
        return values

    module.DotEnv.dict = watched
