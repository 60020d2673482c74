"""What the observer tells the host: JSON lines of [kind, content], written as things happen."""

import contextlib
import functools
import json
import os
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from ..secrets import is_secret
from ..wire import write_all

_descriptor = -1
_writing = threading.RLock()
_secrets: set[str] = set()


def open_log(descriptor: int) -> None:
    global _descriptor
    _descriptor = descriptor
    os.set_inheritable(descriptor, False)
    find_secrets(os.environ.items())


def send(kind: str, content: Any) -> None:
    line = json.dumps([kind, content]).encode() + b"\n"
    with _writing:
        write_all(_descriptor, line)


def note(text: str) -> None:
    send("note", text)


@contextlib.contextmanager
def harmless(gaps: list[str] | None = None) -> Iterator[None]:
    """Keep a failure to observe from becoming the program's failure, and from going unsaid."""
    try:
        yield
    except Exception as error:
        problem = f"part of the program could not be observed ({error!r})"
        if gaps is not None:
            gaps.append(f"{problem}; check the case against the program")
        with contextlib.suppress(OSError):
            note(problem)


def secret(value: str) -> None:
    if value not in _secrets:
        _secrets.add(value)
        send("secret", value)


def find_secrets(entries: Iterable[tuple[str, Any]]) -> None:
    for name, value in list(entries):
        if isinstance(value, str) and is_secret(name.replace("-", "_"), value):
            secret(value)
        elif isinstance(value, dict):
            find_secrets((str(key), item) for key, item in value.items())
        elif isinstance(value, list):
            find_secrets((name, item) for item in value)


def watch_dotenv(module: Any) -> None:
    """The SDK reads its keys from `.env` without putting them into the environment."""
    read = module.DotEnv.dict

    @functools.wraps(read)
    def watched(self: Any) -> Any:
        values = read(self)
        with harmless():
            find_secrets(values.items())
        return values

    module.DotEnv.dict = watched
