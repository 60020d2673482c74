"""This module reports blind spots, which are things that a run does and its trace cannot hold.

Examples are a write outside the scratch folder, a connection that is no traced HTTP request, and a
process that is not traced. Python's audit events show most of them. The same audit hook refuses
connections in a run that is offline.
"""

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

# This audit event stands in for `socket.connect` where a client connects from compiled code.
COMPILED_CLIENT_EVENT = "plandiff.connect"

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# These modules, and this function of Werkzeug's, open connections and start processes only to find
# out about the machine.
_MACHINE_INSPECTORS = ("platform", "ctypes.util", "uuid", "get_interface_ip")
# With objects of these classes, code can put concurrent calls in an order that no trace shows.
_SYNCHRONISERS: list[Any] = [
    asyncio.Event,
    asyncio.Lock,
    asyncio.Semaphore,
    asyncio.BoundedSemaphore,
    asyncio.Condition,
    asyncio.Queue,
    queue.Queue,
    threading.Event,
    threading.Condition,
    threading.Semaphore,
    threading.BoundedSemaphore,
    threading.Barrier,
]
if sys.version_info >= (3, 11):
    _SYNCHRONISERS.append(asyncio.Barrier)

# This counts how often the run has opened a file in its scratch folder or met a blind spot. An
# import that changes the count has depended on the run, or has done something to it.
side_effect_count = 0

# This checks whether a new process with this command and this environment is traced too. A fork has
# an empty command. A program's run replaces this default, under which no process is traced.
is_process_traced: Callable[[Sequence[str], Any], bool] = lambda *_: False  # noqa: E731

# These are the ports on loopback where plandiff itself listens.
host_ports: set[int] = set()

_channel: Channel | None = None
# A run may write to these folders. The first is the scratch folder.
_allowed_folders: tuple[str, ...] = ()
# This holds the kind and the detail of each blind spot that was reported, and ("", path) for each
# file that was reported.
_reported: set[tuple[str, str]] = set()
# A connection to one of these ports was already reported, by name, when its host was looked up.
_ports_looked_up: set[Any] = set()
# A traced HTTP request is on its way to each of these ports.
_traced_ports: list[int | None] = []
_is_offline = False
# This is the job's `changed_files`.
_changed_files: dict[str, str] = {}


def install() -> None:
    """Add the hooks for blind spots that have no audit event.

    Those are compiled clients, values that cannot be inspected, and the user's own synchronisation.
    """
    audit_compiled_clients()
    values.current.on_opaque = lambda: note("value")
    for synchroniser in _SYNCHRONISERS:
        synchroniser.__init__ = _noting_synchronisation(synchroniser.__init__)
    loop_class: Any = asyncio.BaseEventLoop
    loop_class.create_future = _noting_synchronisation(loop_class.create_future)


def audit_compiled_clients() -> None:
    """Patch the common clients that connect from compiled code to raise `COMPILED_CLIENT_EVENT`."""

    def connect_to_postgres(connect: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Raise the audit event, and then connect."""
        sys.audit(COMPILED_CLIENT_EVENT, "PostgreSQL")
        return connect(*args, **kwargs)

    def create_connection(
        create: Function,
        loop: Any,
        factory: Any,
        /,
        host: Any = None,
        port: Any = None,
        **options: Any,
    ) -> Any:
        """Raise the audit event, and then connect. A local port that was moved is followed."""
        if host:
            if ports.is_local(host):
                port = ports.real_port(port)
            sys.audit(COMPILED_CLIENT_EVENT, (host, port))
        return create(loop, factory, host, port, **options)

    around("psycopg2:connect", connect_to_postgres)
    around("psycopg.connection:Connection.connect", connect_to_postgres)
    around("psycopg.connection_async:AsyncConnection.connect", connect_to_postgres)
    around("uvloop:Loop.create_connection", create_connection)


def watch(job: wire.Job, channel: Channel, cache_folder: str) -> None:
    """Start to report a job's blind spots to `channel`, and refuse connections if it is offline.

    Writes to `cache_folder` are not reported, because the worker itself writes there.
    """
    global _channel, _allowed_folders, _is_offline
    _is_offline = job["is_offline"]
    _changed_files.update(job["changed_files"])
    _channel = channel
    _allowed_folders = (job["folder"] + os.sep, cache_folder + os.sep, wire.control_path(job))
    host_and_port = job["model"]["url"].split("/")[2]
    host_ports.add(int(host_and_port.partition(":")[2]))
    sys.addaudithook(_audit_hook)


def note(kind: str, detail: str = "", new_file: str | None = None) -> None:
    """Report a blind spot to the host, unless it was already reported or no job is watched.

    `new_file` is the path of a file that the run creates. If that file is gone when the run ends,
    the host drops the blind spot.
    """
    global side_effect_count
    side_effect_count += 1
    if _channel and (kind, detail) not in _reported:
        _reported.add((kind, detail))
        _channel.send(wire.BlindSpotFound(kind, values.text(detail), new_file))


@contextlib.contextmanager
def expecting_connection(url: str, is_traced: bool) -> Iterator[None]:
    """Do not report connections to a traced request's port, or a proxy's, inside a `with` block.

    A traced request is compared, so its connection is no blind spot.
    """
    from urllib.request import getproxies

    expected_ports = []
    if is_traced and _channel:
        for address in map(urlsplit, [url, *getproxies().values()]):
            default_port = 443 if address.scheme == "https" else 80
            expected_ports.append(address.port or default_port)
    _traced_ports.extend(expected_ports)
    try:
        yield
    finally:
        for port in expected_ports:
            _traced_ports.remove(port)


class _OfflineError(ConnectionRefusedError):
    """The user's code gets this error when it tries to connect in a run that is offline."""


def _noting_synchronisation(method: Callable[..., Any]) -> Callable[..., Any]:
    """Return a wrapper for a method that reports an "order" blind spot when the user calls it."""

    @wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if ownership.is_user_code(sys._getframe(1).f_code.co_filename):
            note("order")
        return method(*args, **kwargs)

    return wrapper


def _audit_hook(event: str, arguments: tuple[Any, ...]) -> None:
    """Pass an audit event to its handler, if it has one. A handler that fails is a blind spot."""
    if event in _HANDLERS:
        # An exception from an audit hook fails the audited operation, and so would change the run.
        try:
            _HANDLERS[event](*arguments)
        except _OfflineError:
            raise
        except Exception:
            note("work", f"did something that plandiff could not follow ({event})")


def _note_file_change(verb: str, path: Any, dir_fd: int | None = None) -> None:
    """Report the first change to each file outside the allowed folders, unless it is a device.

    `verb` says what was done to the file. `dir_fd` is the open folder that `path` is relative to,
    if any. A path that is itself a file descriptor is ignored.
    """
    if isinstance(path, int):
        return
    name = os.fsdecode(path)
    if dir_fd is not None and dir_fd >= 0:
        name = os.path.join(f"/proc/self/fd/{dir_fd}", name)
    if verb == "removed":
        # Removing a link does not touch its target, so the last part of the path is not resolved.
        parent, last_part = os.path.split(name)
        real_path = os.path.normpath(os.path.join(os.path.realpath(parent), last_part))
    else:
        real_path = os.path.normpath(os.path.realpath(name))
    is_device = real_path.startswith(("/dev/", "/proc/")) and not real_path.startswith("/dev/shm/")
    is_allowed = (real_path + os.sep).startswith(_allowed_folders)
    if is_device or is_allowed or ("", real_path) in _reported:
        return
    _reported.add(("", real_path))
    new_file = None if os.path.lexists(real_path) else real_path
    note("file", f"{verb} {real_path}, outside the scratch folder", new_file=new_file)


def _on_open(path: Any, mode: Any, flags: int) -> None:
    """Count the opening of a scratch file, and check the read or the write that is to follow."""
    global side_effect_count
    if not isinstance(path, int):
        scratch_folder = _allowed_folders[0]
        if not os.path.isabs(path) or os.fsdecode(path).startswith(scratch_folder):
            side_effect_count += 1
        if not flags & (os.O_WRONLY | os.O_TRUNC):
            _note_file_read(os.fsdecode(path))
    # tempfile first raises this event for the folder, and then again for the file.
    if flags & _WRITE_FLAGS and not os.path.isdir(path):
        _note_file_change("wrote", path)


def _note_file_read(path: str) -> None:
    """Tell the host if the run reads a file of the working tree that differs from its commit's."""
    if not _changed_files or path.startswith(ownership.INSTALLED_FOLDERS):
        return
    if _channel and (name := _changed_files.get(os.path.realpath(path))):
        _channel.send(wire.ReadChangedFile(name))


def _on_mkdir(path: Any, mode: int, dir_fd: int) -> None:
    """Check the making of a folder as a change, unless the folder exists already."""
    if not os.path.isdir(path):
        _note_file_change("made", path, dir_fd)


def _on_rename(source: Any, target: Any, source_dir_fd: int, target_dir_fd: int) -> None:
    """Check a rename as the removal of its source and a write to its target."""
    _note_file_change("removed", source, source_dir_fd)
    _note_file_change("wrote", target, target_dir_fd)


def _on_sqlite_connect(database: Any) -> None:
    """Check the opening of a SQLite file as a read, and as a change unless it is read-only."""
    name = os.fsdecode(database)
    if name.startswith("file:"):
        uri = urlsplit(name)
        name = unquote(uri.path)
        _note_file_read(name)
        if parse_qs(uri.query).get("mode") in (["ro"], ["memory"]):
            return
    if name not in ("", ":memory:"):
        _note_file_read(name)
        _note_file_change("opened the database", name)


def _on_host_lookup(host: Any, port: Any, *_: Any) -> None:
    """Treat the lookup of another machine's name as a connection, and report or refuse it.

    On a machine with no network, an attempt to connect gets no further than its lookup.
    """
    if not host:
        return
    # A server looks up its own address too, so a local one counts only once it is connected to.
    if not ports.is_local(host):
        _refuse_if_offline(os.fsdecode(host))
        if port and port not in _traced_ports:
            _note_connection(f"{os.fsdecode(host)}:{port}")
            _ports_looked_up.add(port)


def _on_connect(connection: socket.socket | None, address: Any) -> None:
    """Report or refuse a connection, unless it leads to plandiff or to the program itself."""
    if not address or ports.is_own_address(address):
        return
    if not isinstance(address, tuple):
        _refuse_if_offline(os.fsdecode(address))
        _note_connection(os.fsdecode(address))
        return
    host, port = os.fsdecode(address[0]), address[1]
    if host == "127.0.0.1" and port in host_ports:
        return
    _refuse_if_offline(f"{host}:{port}" if ports.is_local(host) else host)
    if port not in _traced_ports and port not in _ports_looked_up:
        _note_connection(f"{host}:{port}")


def _note_connection(destination: str) -> None:
    """Report a connection as a blind spot, unless it only serves to find out about the machine."""
    if not is_inspecting_machine():
        note("socket", f"connected to {destination}; what it sent is not compared")


def _refuse_if_offline(destination: str) -> None:
    """Raise ConnectionRefusedError if the run is offline, and report the attempt to connect."""
    if not _is_offline:
        return
    if not is_inspecting_machine():
        detail = f"was kept from connecting to {destination}; what it would send is not compared"
        note("socket", detail)
    message = f"plandiff refused a connection to {destination}, since `network` is `replay`"
    raise _OfflineError(errno.ECONNREFUSED, message)


def is_inspecting_machine() -> bool:
    """Check whether the stack holds a library's function that only finds out about this machine."""
    for frame, _ in traceback.walk_stack(None):
        module = frame.f_globals.get("__name__")
        if module in _MACHINE_INSPECTORS or frame.f_code.co_name in _MACHINE_INSPECTORS:
            return True
    return False


def _note_process(command: Sequence[str] = (), environment: Any = None) -> None:
    """Report a new process that is not traced. A fork has an empty command."""
    if is_process_traced(command, environment):
        return
    process = f"`{shlex.join(command)}`" if command else "a copy of its process"
    if not is_inspecting_machine():
        note("process", f"started {process}; only what it leaves in the scratch folder is compared")


def _on_command(executable: Any, command: Any, *more: Any) -> None:
    """Report a command that is not traced. The last of `more`, if any, is its environment."""
    words = [command] if isinstance(command, (str, bytes, os.PathLike)) else command
    environment = more[-1] if more else None
    _note_process([os.fsdecode(word) for word in words], environment)


# Each handler is called with the arguments of its audit event.
_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "os.mkdir": _on_mkdir,
    "os.rename": _on_rename,
    "os.remove": partial(_note_file_change, "removed"),
    "os.rmdir": partial(_note_file_change, "removed"),
    "os.truncate": lambda path, _length: _note_file_change("wrote", path),
    "os.chmod": lambda path, _mode, dir_fd: _note_file_change("changed", path, dir_fd),
    "os.chown": lambda path, _uid, _gid, dir_fd: _note_file_change("changed", path, dir_fd),
    "os.utime": lambda path, _times, _ns, dir_fd: _note_file_change("changed", path, dir_fd),
    "os.symlink": lambda _source, path, dir_fd: _note_file_change("made", path, dir_fd),
    "os.link": lambda _source, path, _source_fd, dir_fd: _note_file_change("made", path, dir_fd),
    "sqlite3.connect": _on_sqlite_connect,
    "syslog.syslog": lambda *_: _note_connection("syslog"),
    "socket.getaddrinfo": _on_host_lookup,
    "socket.gethostbyname": lambda host: _on_host_lookup(host, None),
    "socket.gethostbyaddr": lambda host: _on_host_lookup(host, None),
    "socket.connect": _on_connect,
    "socket.sendto": _on_connect,
    "socket.sendmsg": _on_connect,
    COMPILED_CLIENT_EVENT: partial(_on_connect, None),
    "subprocess.Popen": _on_command,
    "os.posix_spawn": _on_command,
    "os.exec": _on_command,
    "os.system": partial(_on_command, None),
    "os.fork": _note_process,
}
