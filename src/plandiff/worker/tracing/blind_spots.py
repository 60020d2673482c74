"""Noticing what a run does that its trace cannot hold. Python's audit events show most of it."""

import asyncio
import contextlib
import errno
import ipaddress
import os
import queue
import shlex
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from .. import ownership, wire
from ..channel import Channel
from . import values

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# They run a program only to ask about the machine.
_INQUIRERS = ("platform", "ctypes.util", "uuid")
_SYNCHRONISERS: tuple[Any, ...] = (
    *(asyncio.Event, asyncio.Lock, asyncio.Semaphore, asyncio.BoundedSemaphore),
    *(asyncio.Condition, asyncio.Queue, queue.Queue, threading.Event, threading.Condition),
    *(threading.Semaphore, threading.BoundedSemaphore, threading.Barrier),
    *filter(None, [getattr(asyncio, "Barrier", None)]),
)

# How often the run has opened a file of its folder, or done something that is noted here.
touches = 0

# Whether a process with this command and this environment is traced too. A fork has no command.
is_followed: Callable[[Sequence[str], Any], bool] = lambda *_: False  # noqa: E731

_channel: Channel | None = None
_own_folders: tuple[str, ...] = ()
_model: tuple[str | None, int | None] = None, None
_noted: set[tuple[str, str]] = set()
_ports_looked_up: set[Any] = set()
# The ports to which a traced request is on its way.
_excused: list[int | None] = []
_is_offline = False


def install() -> None:
    values.current.on_opaque = lambda: note("value")
    for kind in _SYNCHRONISERS:
        kind.__init__ = _noting_order(kind.__init__)
    loop: Any = asyncio.BaseEventLoop
    loop.create_future = _noting_order(loop.create_future)


def watch(job: wire.Job, channel: Channel, cache: str) -> None:
    """`cache` is a folder that the worker itself writes to."""
    global _channel, _own_folders, _model, _is_offline
    _is_offline = job["is_offline"]
    _channel, _own_folders = channel, (job["folder"] + os.sep, cache + os.sep, wire.beside(job))
    host, _, port = job["model"]["url"].split("/")[2].partition(":")
    _model = host, int(port)
    sys.addaudithook(_audit)


def note(kind: str, detail: str = "", new_file: str | None = None) -> None:
    global touches
    touches += 1
    if _channel and (kind, detail) not in _noted:
        _noted.add((kind, detail))
        _channel.send(wire.Blind(kind, values.text(detail), new_file))


@contextlib.contextmanager
def excusing(url: str, is_traced: bool) -> Iterator[None]:
    """The connection of a request that is compared is no blind spot, and nor is its proxy's."""
    from urllib.request import getproxies

    addresses = map(urlsplit, [url, *getproxies().values()] if is_traced and _channel else [])
    ports = [address.port or {"https": 443}.get(address.scheme, 80) for address in addresses]
    _excused.extend(ports)
    try:
        yield
    finally:
        for port in ports:
            _excused.remove(port)


class _OfflineError(ConnectionRefusedError):
    pass


def _noting_order(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def noted(*args: Any, **kwargs: Any) -> Any:
        if ownership.is_the_users(sys._getframe(1).f_code.co_filename):
            note("order")
        return method(*args, **kwargs)

    return noted


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _HANDLERS:
        # An exception here would be the operation's own, and so change the run.
        try:
            _HANDLERS[event](*arguments)
        except _OfflineError:
            raise
        except Exception:
            note("work", f"did something that plandiff could not follow ({event})")


def _changed(verb: str, path: Any, folder: int | None = None) -> None:
    if isinstance(path, int):
        return
    name = os.fsdecode(path)
    if folder is not None and folder >= 0:
        name = os.path.join(f"/proc/self/fd/{folder}", name)
    # To remove a link is not to touch what it points to.
    above, own = os.path.split(name) if verb == "removed" else (name, "")
    real = os.path.normpath(os.path.join(os.path.realpath(above), own))
    is_device = real.startswith(("/dev/", "/proc/")) and not real.startswith("/dev/shm/")
    if not (is_device or (real + os.sep).startswith(_own_folders) or ("", real) in _noted):
        _noted.add(("", real))
        new = None if os.path.lexists(real) else real
        note("file", f"{verb} {real}, outside the scratch folder", new_file=new)


def _opened(path: Any, mode: Any, flags: int) -> None:
    global touches
    if not isinstance(path, int):
        touches += not os.path.isabs(path) or os.fsdecode(path).startswith(_own_folders[0])
    # tempfile names the folder here, and the file after that.
    if flags & _WRITING and not os.path.isdir(path):
        _changed("wrote", path)


def _made_folder(path: Any, mode: int, folder: int) -> None:
    if not os.path.isdir(path):
        _changed("made", path, folder)


def _renamed(source: Any, target: Any, source_folder: int, target_folder: int) -> None:
    _changed("removed", source, source_folder)
    _changed("wrote", target, target_folder)


def _connected_to_database(database: Any) -> None:
    name = os.fsdecode(database)
    if name.startswith("file:"):
        address = urlsplit(name)
        is_harmless = parse_qs(address.query).get("mode") in (["ro"], ["memory"])
        name = "" if is_harmless else unquote(address.path)
    if name not in ("", ":memory:"):
        _changed("opened the database", name)


def _looked_up(host: Any, port: Any, *_: Any) -> None:
    """Where there is no network, a connection gets no further than this."""
    if host:
        _stay_on_this_machine(os.fsdecode(host))
    if host and port and port not in _excused:
        _connected(None, (os.fsdecode(host), port))
        _ports_looked_up.add(port if (host, port) != _model else None)


def _connected(connection: socket.socket | None, address: Any) -> None:
    if isinstance(address, tuple):
        _stay_on_this_machine(str(address[0]))
        is_told = address[1] in _excused or (connection and address[1] in _ports_looked_up)
        if address[:2] == _model or is_told:
            return
        address = f"{address[0]}:{address[1]}"
    if address:
        note("socket", f"connected to {os.fsdecode(address)}; what it sent is not compared")


def _stay_on_this_machine(host: str) -> None:
    if not _is_offline or host in ("", "localhost", socket.gethostname()):
        return
    with contextlib.suppress(ValueError):
        if (address := ipaddress.ip_address(host)).is_loopback or address.is_unspecified:
            return
    note("socket", f"was kept from connecting to {host}; what it would send is not compared")
    raise _OfflineError(
        errno.ECONNREFUSED, f"plandiff refused a connection to {host}, since `network` is `replay`"
    )


def _started(words: Sequence[str] = (), environment: Any = None) -> None:
    if is_followed(words, environment):
        return
    what = f"`{shlex.join(words)}`" if words else "a copy of its process"
    callers = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None)]
    if not any(caller in _INQUIRERS for caller in callers):
        note("process", f"started {what}; only what it leaves in the scratch folder is compared")


def _ran(program: Any, command: Any, *rest: Any) -> None:
    words = [command] if isinstance(command, (str, bytes, os.PathLike)) else command
    _started([*map(os.fsdecode, words)], rest[-1] if rest else None)


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.mkdir": _made_folder,
    "os.rename": _renamed,
    "os.remove": partial(_changed, "removed"),
    "os.rmdir": partial(_changed, "removed"),
    "os.truncate": lambda path, _: _changed("wrote", path),
    "os.chmod": lambda path, _, folder: _changed("changed", path, folder),
    "os.chown": lambda path, _, __, folder: _changed("changed", path, folder),
    "os.utime": lambda path, _, __, folder: _changed("changed", path, folder),
    "os.symlink": lambda _, path, folder: _changed("made", path, folder),
    "os.link": lambda _, path, __, folder: _changed("made", path, folder),
    "sqlite3.connect": _connected_to_database,
    "syslog.syslog": lambda *_: _connected(None, "syslog"),
    "socket.getaddrinfo": _looked_up,
    **dict.fromkeys(("socket.gethostbyname", "socket.gethostbyaddr"), _stay_on_this_machine),
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), _connected),
    **dict.fromkeys(("subprocess.Popen", "os.posix_spawn", "os.exec"), _ran),
    "os.system": partial(_ran, None),
    "os.fork": _started,
}
