"""Record what a captured program reads from stdin, variables, the clock and random sources."""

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
from ..secrets import is_secret, suspicion_level
from ..tracing import clock, draws
from ..tracing.patching import Function, around, listen_to, when_imported
from . import log, stubs

# These modules only pass on another caller's look-up in the environment.
_FORWARDING_MODULES = ("os", "_collections_abc", "collections.abc")
# These methods go through the whole environment, and so ask for no variable in particular.
_SWEEPING_METHODS = ("__iter__", "copy")
# A prompt with these words asks for a secret, as does one with a word that names a secret.
_ASKS_FOR_A_SECRET = re.compile(
    r"(?i)\b(pin|otp|pass ?phrase|(api|secret|access|licen[cs]e) key)\b"
)
_MAX_RANDOM_BYTES = 64
# A program's first process sets this variable, so that the others know that they are children.
_IS_SEEDED = "PLANDIFF_SEEDED"

# These are the bytecode instructions that have listed the whole environment.
_sweeping_instructions: set[tuple[CodeType, int]] = set()


class _RecordedStdin(io.RawIOBase):
    """This raw stream reads the standard input, and sends the host a copy of all that it reads."""

    bytes_read = 0

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def isatty(self) -> bool:
        return os.isatty(0)

    def readinto(self, buffer: Any) -> int:
        data = os.read(0, len(buffer))
        buffer[: len(data)] = data
        self.report_input(data)
        return len(data)

    def report_input(self, data: bytes) -> None:
        """Send the host bytes that the program got as input, and add them to `bytes_read`."""
        self.bytes_read += len(data)
        # The data is sent as bytes, since a read may end in the middle of a character.
        log.send(wire.Observed("typed", data.hex()))


class _SecretWatchingStdin(io.TextIOWrapper):
    """This `sys.stdin` reports each line that answers a prompt for a secret."""

    question = ""

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        """Read a line, and report it as a secret if the last prompt asked for one."""
        line = super().readline(size)
        question = self.question
        self.question = ""
        if name := _secret_asked_for(question):
            log.report_values({name: line.rstrip("\r\n")})
        return line

    def note_printed(self, text: str) -> None:
        """Remember the last line of printed text, as the question that the next input answers."""
        # A bare prompt such as "> " leaves the question above it standing.
        if lines := [line for line in text.splitlines() if re.search(r"\w", line)]:
            self.question = lines[-1].strip()


def _secret_asked_for(question: str) -> str:
    """Return a name for the secret that a question asks for, or "" if it asks for none."""
    if len(question) > 100:
        return ""
    words: list[str] = re.findall(r"\w+", question)
    for word in words:
        if suspicion_level(word) == "certain":
            return word
    return "password" if _ASKS_FOR_A_SECRET.search(question) else ""


def watch(started: float, seed: int) -> None:
    """Seed the random generators, and record stdin, variables, random bytes and the clock."""
    if sys.stdin:
        _watch_stdin(_RecordedStdin())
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
    """Send the host a clock reading or random bytes, unless a stubbed function drew them."""
    if not stubs.is_in_stubbed_call():
        log.send(wire.Observed(kind, draw))


def _watch_stdin(raw_stdin: _RecordedStdin) -> None:
    """Replace `sys.stdin` and wrap `getpass`, so that the host learns all that is typed."""

    def recording_getpass(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Call `getpass`, and report its answer both as a secret and as input."""
        bytes_before = raw_stdin.bytes_read
        answer = original(*args, **kwargs)
        log.report_values({"password": answer})
        # `getpass` reads the terminal if there is one. A run has none, so there it will read stdin.
        if raw_stdin.bytes_read == bytes_before:
            raw_stdin.report_input(f"{answer}\n".encode())
        return answer

    encoding, errors = sys.stdin.encoding, sys.stdin.errors
    sys.stdin = text_stdin = _SecretWatchingStdin(
        io.BufferedReader(raw_stdin), encoding, errors, newline="\n"
    )
    for stream in (sys.stdout, sys.stderr):
        if stream:
            listen_to(stream, text_stdin.note_printed)
    around("getpass:getpass", recording_getpass)


def _read_variable(original: Function, variables: Any, name: Any) -> Any:
    """Return a variable's value, and report the read if a case may have to set the variable.

    That is so if the user's code asks for it by name, or if any code does and it is a secret.
    """
    reader = _find_reader(sys._getframe(2))
    file = ""
    if isinstance(name, str) and reader and _instruction(reader) not in _sweeping_instructions:
        file = reader.f_code.co_filename
    if file and ownership.is_user_code(file):
        log.send_once("read", (name, file))
    value = original(variables, name)
    # A run inherits the variables that a library reads, unless they are secrets.
    if file and value and is_secret(name, value):
        log.send_once("read", (name, ""))
    return value


def _list_variables(original: Function, variables: Any) -> Any:
    """Iterate over the environment, and remember the instruction that asked for the listing."""
    # `dict(os.environ)` lists the names and then asks for each, all in one instruction.
    if reader := _find_reader(sys._getframe(2), through_sweeps=True):
        _sweeping_instructions.add(_instruction(reader))
    return original(variables)


def _find_reader(frame: FrameType | None, *, through_sweeps: bool = False) -> FrameType | None:
    """Return the frame of the code that uses the environment, skipping those that pass it on.

    Return None if the use is part of a sweep of all variables, unless `through_sweeps` is set.
    """
    while frame and frame.f_globals.get("__name__") in _FORWARDING_MODULES:
        if frame.f_code.co_name in _SWEEPING_METHODS and not through_sweeps:
            return None
        frame = frame.f_back
    return frame


def _instruction(frame: FrameType) -> tuple[CodeType, int]:
    """Return the code object and the offset of the instruction that a frame is executing."""
    return frame.f_code, frame.f_lasti


class _WatchedVariables(dict[str, Any]):
    """This is pydantic-settings' copy of the environment. It reports each variable that is used."""

    def get(self, name: str, default: Any = None, /) -> Any:
        if name in self:
            for variable in list(os.environ):
                if variable.lower() == name.lower():
                    log.send_once("read", (variable, ""))
        return super().get(name, default)


def _load_settings(load: Function, source: Any) -> _WatchedVariables:
    """Load the environment for pydantic-settings, as a mapping that reports what is read."""
    return _WatchedVariables(load(source))


def _seed(seed: int) -> None:
    """Seed `random` and numpy as a run will, here and in each fork. Each capture has a new seed."""

    # A daemon may start a child when the host, and its folder, are gone.
    @log.contain_errors()
    def seed_child() -> None:
        seed_with(draws.seed_of_child(seed, log.capture_folder()))

    def seed_with(process_seed: int) -> None:
        random.seed(process_seed)
        when_imported("numpy.random", lambda module: module.seed(process_seed % 2**32))

    if _IS_SEEDED in os.environ:
        seed_child()
    else:
        os.environ[_IS_SEEDED] = "1"
        seed_with(seed)
    # `random` reseeds itself in a fork. Its hook was registered first, so this hook runs later.
    os.register_at_fork(after_in_child=seed_child)


def _watch_random_bytes() -> None:
    """Patch `os.urandom` and `uuid.uuid4` to report the bytes that the program draws."""
    real_urandom: Callable[[int], bytes] = os.urandom
    real_uuid4 = uuid.uuid4

    def note(site: draws.DrawSite, data: bytes) -> bytes:
        """Report a draw, without its bytes if they are many, and return the bytes."""
        recorded = data.hex() if len(data) <= _MAX_RANDOM_BYTES else ""
        _note_draw("random", (str(site), recorded))
        return data

    def uuid4() -> uuid.UUID:
        drawn = real_uuid4()
        if site := draws.site_of(sys._getframe(1)):
            note(site, drawn.bytes)
        return drawn

    draws.intercept_urandom(lambda site, size: note(site, real_urandom(size)))
    uuid.uuid4 = uuid4
