"""Noticing what a run does that its trace cannot hold. Python's audit events show most of it."""

import asyncio
import contextlib
import errno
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
from . import ports, values
from .patching import Function, around

COMPILED_CLIENT_EVENT = "plandiff.connect"

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# These modules, and this function of Werkzeug's, reach out only to ask about the machine.
_INQUIRERS = ("platform", "ctypes.util", "uuid", "get_interface_ip")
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

# The ports on loopback where plandiff itself listens.
host_ports: set[int] = set()

_channel: Channel | None = None
_own_folders: tuple[str, ...] = ()
_noted: set[tuple[str, str]] = set()
_ports_looked_up: set[Any] = set()
# The ports to which a traced request is on its way.
_excused: list[int | None] = []
_is_offline = False
_changed_files: dict[str, str] = {}


def install() -> None:
    audit_compiled_clients()
    values.current.on_opaque = lambda: note("value")
    for kind in _SYNCHRONISERS:
        kind.__init__ = _noting_order(kind.__init__)
    loop: Any = asyncio.BaseEventLoop
    loop.create_future = _noting_order(loop.create_future)


def audit_compiled_clients() -> None:
    """Raise an audit event for the common clients that connect from compiled code."""

    def connect_to_postgres(connect: Function, /, *args: Any, **kwargs: Any) -> Any:
        sys.audit(COMPILED_CLIENT_EVENT, "PostgreSQL")
        return connect(*args, **kwargs)

    def create_connection(
        create: Function,
        loop: Any,
        factory: Any,
        /,
        host: Any = None,
        port: Any = None,
        **more: Any,
    ) -> Any:
        if host:
            port = ports.moved_port(port) if ports.is_local(host) else port
            sys.audit(COMPILED_CLIENT_EVENT, (host, port))
        return create(loop, factory, host, port, **more)

    around("psycopg2:connect", connect_to_postgres)
    around("psycopg.connection:Connection.connect", connect_to_postgres)
    around("psycopg.connection_async:AsyncConnection.connect", connect_to_postgres)
    around("uvloop:Loop.create_connection", create_connection)


def watch(job: wire.Job, channel: Channel, cache: str) -> None:
    """`cache` is a folder that the worker itself writes to."""
    global _channel, _own_folders, _is_offline
    _is_offline = job["is_offline"]
    _changed_files.update(job["changed_files"])
    _channel, _own_folders = channel, (job["folder"] + os.sep, cache + os.sep, wire.beside(job))
    host_ports.add(int(job["model"]["url"].split("/")[2].partition(":")[2]))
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
        if not flags & (os.O_WRONLY | os.O_TRUNC):
            _note_reading(os.fsdecode(path))
    # tempfile names the folder here, and the file after that.
    if flags & _WRITING and not os.path.isdir(path):
        _changed("wrote", path)


def _note_reading(path: str) -> None:
    may_be_changed = _changed_files and not path.startswith(ownership.INSTALLED)
    if _channel and may_be_changed and (name := _changed_files.get(os.path.realpath(path))):
        _channel.send(wire.ReadChangedFile(name))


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
        _note_reading(unquote(address.path))
        is_harmless = parse_qs(address.query).get("mode") in (["ro"], ["memory"])
        name = "" if is_harmless else unquote(address.path)
    if name not in ("", ":memory:"):
        _note_reading(name)
        _changed("opened the database", name)


def _looked_up(host: Any, port: Any, *_: Any) -> None:
    """Where there is no network, a connection gets no further than this."""
    if not host:
        return
    # A server looks up its own address too, so a local one counts only once it is connected to.
    if not ports.is_local(host):
        _refuse_if_offline(os.fsdecode(host))
        if port and port not in _excused:
            _note_connection(f"{os.fsdecode(host)}:{port}")
            _ports_looked_up.add(port)


def _connected(connection: socket.socket | None, address: Any) -> None:
    if not address or ports.is_own(address):
        return
    if not isinstance(address, tuple):
        _refuse_if_offline(os.fsdecode(address))
        _note_connection(os.fsdecode(address))
        return
    host, port = os.fsdecode(address[0]), address[1]
    if host == "127.0.0.1" and port in host_ports:
        return
    _refuse_if_offline(f"{host}:{port}" if ports.is_local(host) else host)
    if port not in _excused and port not in _ports_looked_up:
        _note_connection(f"{host}:{port}")


def _note_connection(place: str) -> None:
    if not is_an_inquiry():
        note("socket", f"connected to {place}; what it sent is not compared")


def _refuse_if_offline(place: str) -> None:
    if not _is_offline:
        return
    if not is_an_inquiry():
        note("socket", f"was kept from connecting to {place}; what it would send is not compared")
    raise _OfflineError(
        errno.ECONNREFUSED, f"plandiff refused a connection to {place}, since `network` is `replay`"
    )


def is_an_inquiry() -> bool:
    """Check whether the caller is a library's function that only asks about this machine."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") in _INQUIRERS or frame.f_code.co_name in _INQUIRERS:
            return True
    return False


def _started(words: Sequence[str] = (), environment: Any = None) -> None:
    if is_followed(words, environment):
        return
    what = f"`{shlex.join(words)}`" if words else "a copy of its process"
    if not is_an_inquiry():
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
    "syslog.syslog": lambda *_: _note_connection("syslog"),
    "socket.getaddrinfo": _looked_up,
    COMPILED_CLIENT_EVENT: partial(_connected, None),
    "socket.gethostbyname": lambda host: _looked_up(host, None),
    "socket.gethostbyaddr": lambda host: _looked_up(host, None),
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), _connected),
    **dict.fromkeys(("subprocess.Popen", "os.posix_spawn", "os.exec"), _ran),
    "os.system": partial(_ran, None),
    "os.fork": _started,
}
