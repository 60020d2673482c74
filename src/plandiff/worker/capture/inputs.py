"""What a captured program reads from its standard input, its environment, the clock and chance."""

import contextlib
import io
import os
import random
import re
import sys
import uuid
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from .. import ownership, wire
from ..secrets import is_secret, suspicion
from ..tracing import clock, draws
from ..tracing.patching import Function, around, listen_to, when_imported
from . import log, stubs

# These only pass a look-up on.
_GO_BETWEENS = ("os", "_collections_abc", "collections.abc")
_SWEEPS = ("__iter__", "copy")
# The words by which a question asks for a secret, besides those that would name one.
_ASKS_FOR_A_SECRET = re.compile(
    r"(?i)\b(pin|otp|pass ?phrase|(api|secret|access|licen[cs]e) key)\b"
)
_MOST_RANDOM_BYTES = 64
# Set by the first process of a program, so that the others know that they are its children.
_IS_SEEDED = "PLANDIFF_SEEDED"

# The instructions that have listed the whole environment.
_sweeps: set[tuple[CodeType, int]] = set()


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


class _Answers(io.TextIOWrapper):
    """The standard input. It notes each line that answers a question for a secret."""

    question = ""

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = super().readline(size)
        question, self.question = self.question, ""
        if name := _secret_asked_for(question):
            log.show_values({name: line.rstrip("\r\n")})
        return line

    def note_printed(self, text: str) -> None:
        # A bare prompt such as "> " leaves the question above it standing.
        if lines := [line for line in text.splitlines() if re.search(r"\w", line)]:
            self.question = lines[-1].strip()


def _secret_asked_for(question: str) -> str:
    """Return a name for the secret that a question asks for, or nothing if it asks for none."""
    if len(question) > 100:
        return ""
    words = re.findall(r"\w+", question)
    named = (word for word in words if suspicion(word) == "certain")
    return next(named, "password" if _ASKS_FOR_A_SECRET.search(question) else "")


def watch(started: float, seed: int) -> None:
    if sys.stdin:
        _watch_stdin(_Typed())
    around("os:_Environ.__getitem__", _read_variable)
    around("os:_Environ.__iter__", _list_variables)
    around("pydantic_settings:EnvSettingsSource._load_env_vars", _load_settings)
    _seed(seed)
    _watch_random_bytes()
    # An interpreter of the user's own may lack time-machine. Its case then has no `clock`.
    with contextlib.suppress(ImportError):
        zone = clock.local_zone()
        clock.record(started, lambda *reading: _note_draw("clock", reading))
        log.send_once("zone", zone)


def _note_draw(kind: wire.Observation, draw: tuple[object, ...]) -> None:
    if not stubs.is_inside():
        log.send(wire.Observed(kind, draw))


def _watch_stdin(typed: _Typed) -> None:
    def ask_in_secret(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        before = typed.count
        log.show_values({"password": (answer := original(*args, **kwargs))})
        # It asks the terminal where there is one. In a run there is none, and it reads stdin.
        if typed.count == before:
            typed.tell_host(f"{answer}\n".encode())
        return answer

    encoding, errors = sys.stdin.encoding, sys.stdin.errors
    sys.stdin = answers = _Answers(io.BufferedReader(typed), encoding, errors, newline="\n")
    for stream in filter(None, [sys.stdout, sys.stderr]):
        listen_to(stream, answers.note_printed)
    around("getpass:getpass", ask_in_secret)


def _read_variable(original: Function, variables: Any, name: Any) -> Any:
    reader = _asker(sys._getframe(2))
    is_by_name = isinstance(name, str) and reader and _instruction(reader) not in _sweeps
    file = reader.f_code.co_filename if reader and is_by_name else ""
    if file and ownership.is_the_users(file):
        log.send_once("read", (name, file))
    value = original(variables, name)
    # A run inherits the variables that a library reads, unless they are secrets.
    if file and value and is_secret(name, value):
        log.send_once("read", (name, ""))
    return value


def _list_variables(original: Function, variables: Any) -> Any:
    # `dict(os.environ)` lists the names and then asks for each, all in one instruction.
    if reader := _asker(sys._getframe(2), through_sweeps=True):
        _sweeps.add(_instruction(reader))
    return original(variables)


def _asker(frame: FrameType | None, *, through_sweeps: bool = False) -> FrameType | None:
    """Return the frame of the code that turns to the environment, unless it sweeps all of it."""
    while frame and frame.f_globals.get("__name__") in _GO_BETWEENS:
        if frame.f_code.co_name in _SWEEPS and not through_sweeps:
            return None
        frame = frame.f_back
    return frame


def _instruction(frame: FrameType) -> tuple[CodeType, int]:
    return frame.f_code, frame.f_lasti


class _Settings(dict[str, Any]):
    """The copy of the environment in which pydantic-settings looks up each field."""

    def get(self, name: str, default: Any = None, /) -> Any:
        for variable in list(os.environ) if name in self else ():
            if variable.lower() == name.lower():
                log.send_once("read", (variable, ""))
        return super().get(name, default)


def _load_settings(load: Function, source: Any) -> _Settings:
    return _Settings(load(source))


def _seed(seed: int) -> None:
    """Seed `random` and numpy as a run will. The seed is new for each capture."""

    # A daemon may start a child when the host, and its folder, are gone.
    @log.harmless()
    def seed_child() -> None:
        seed_with(draws.seed_of_child(seed, log.folder()))

    def seed_with(own: int) -> None:
        random.seed(own)
        when_imported("numpy.random", lambda module: module.seed(own % 2**32))

    if _IS_SEEDED in os.environ:
        seed_child()
    else:
        os.environ[_IS_SEEDED] = "1"
        seed_with(seed)
    # `random` reseeds itself in a fork. It was imported first, so this comes after that.
    os.register_at_fork(after_in_child=seed_child)


def _watch_random_bytes() -> None:
    real_urandom: Callable[[int], bytes] = os.urandom
    real_uuid4 = uuid.uuid4

    def note(site: draws.Site, data: bytes) -> bytes:
        kept = data.hex() if len(data) <= _MOST_RANDOM_BYTES else ""
        _note_draw("random", (str(site), kept))
        return data

    def uuid4() -> uuid.UUID:
        drawn = real_uuid4()
        if site := draws.site_of(sys._getframe(1)):
            note(site, drawn.bytes)
        return drawn

    draws.intercept_urandom(lambda site, size: note(site, real_urandom(size)))
    uuid.uuid4 = uuid4
