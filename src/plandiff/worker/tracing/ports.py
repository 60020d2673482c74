"""This module moves the ports that a program listens on, so that its copies can all run at once.

A server that asks for a fixed port gets a free port on loopback. The program is not told: its
sockets report the port that it asked for, and its own connections to that port follow the move.

The program's processes and the host learn of each move from a folder that has one file for each
address.
"""

import contextlib
import ipaddress
import json
import os
import socket
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from .patching import Function

_INTERNET_FAMILIES = socket.AF_INET, socket.AF_INET6
_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}


class Binding(NamedTuple):
    """A Binding holds the address that a program asked for, and the address that it really has.

    For a UNIX socket, the host is the socket's path and the port is 0.
    """

    asked_host: str
    asked_port: int
    host: str
    port: int

    @property
    def is_moved(self) -> bool:
        """Check whether the real port differs from the port that the program asked for."""
        return self.asked_port != self.port


# This is the folder with a file for each binding. It is empty while ports are not being moved.
_bindings_folder = ""
_on_move: Callable[[Binding], None] | None = None
# These sockets are bound but never listen. They keep any other run from getting the same ports.
_reservations: list[socket.socket] = []
_real_bind = socket.socket.bind
_real_getsockname = socket.socket.getsockname


def start_moving(folder: str, on_move: Callable[[Binding], None] | None = None) -> None:
    """Start to move the ports that this process binds, and to record each binding in `folder`.

    `on_move` is called with each move. It is for a host that will itself listen on the port that
    the program asked for. `install` must have been called too.
    """
    global _bindings_folder, _on_move
    _bindings_folder, _on_move = folder, on_move


def bindings_in(folder: str) -> list[Binding]:
    """Return the bindings that are recorded in a folder, oldest first, or none if it is missing."""
    try:
        names = sorted(name for name in os.listdir(folder) if name.endswith(".json"))
    except FileNotFoundError:
        return []
    bindings = []
    for name in names:
        with open(os.path.join(folder, name), "rb") as file:
            bindings.append(Binding(*json.load(file)))
    return bindings


def is_own_address(address: Any) -> bool:
    """Check whether the program itself listens at an internet address or a UNIX socket's path."""
    if not _bindings_folder:
        return False
    bindings = bindings_in(_bindings_folder)
    if not isinstance(address, tuple):
        return any(binding.host == _unix_socket_path(address) for binding in bindings)
    own_ports = {str(port) for binding in bindings for port in (binding.asked_port, binding.port)}
    return is_local(address[0]) and str(address[1]) in own_ports


def is_own_url(url: str) -> bool:
    """Check whether a URL leads to the program itself."""
    address = urlsplit(url)
    return is_own_address((address.hostname, address.port or 80))


def is_local(host: Any) -> bool:
    """Check whether a host is empty, a loopback or wildcard address, or this machine's name."""
    name = os.fsdecode(host or "")
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(name)
        return address.is_loopback or address.is_unspecified
    return name in ("", "localhost", socket.gethostname())


def install() -> None:
    """Patch the methods of `socket.socket`. They act as usual until `start_moving` is called."""
    socket_class: Any = socket.socket
    socket_class.bind = _bind_to_free_port
    socket_class.getsockname = _getsockname_as_asked
    socket_class.listen = _recording_listeners(socket_class.listen)
    socket_class.connect = _following_moves(socket_class.connect)
    socket_class.connect_ex = _following_moves(socket_class.connect_ex)


def _bind_to_free_port(server: socket.socket, address: Any) -> None:
    """Bind a TCP socket that asks for a fixed port to a free port instead, and record the move.

    A port that was moved before gets the same free port again. Any other socket is bound as usual.
    """
    is_tcp = server.family in _INTERNET_FAMILIES and server.type == socket.SOCK_STREAM
    if not (_bindings_folder and is_tcp and address[1]):
        _real_bind(server, address)
        return
    asked_host, asked_port = address[0], address[1]
    earlier = _find_binding(asked_port)
    if _on_move and earlier is None:
        # If the port that it asked for is taken, the program must fail as it would on its own.
        with socket.socket(server.family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            _real_bind(probe, address)
    port = earlier.port if earlier else _reserve_free_port()
    binding = Binding(asked_host, asked_port, _LOOPBACK[server.family], port)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    _real_bind(server, (binding.host, binding.port))
    _record_binding(binding)
    if _on_move:
        _on_move(binding)


def _find_binding(asked_port: int) -> Binding | None:
    """Return the first binding for a port that the program asked for, or None if there is none."""
    if _bindings_folder:
        for binding in bindings_in(_bindings_folder):
            if binding.asked_port == asked_port:
                return binding
    return None


def _reserve_free_port() -> int:
    """Return a free port on loopback. On Linux it stays reserved until this process ends."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    _real_bind(reservation, (_LOOPBACK[socket.AF_INET], 0))
    port: int = _real_getsockname(reservation)[1]
    # Other systems would not let the server share the port with its reservation.
    if sys.platform == "linux":
        _reservations.append(reservation)
    else:
        reservation.close()
    return port


def _record_binding(binding: Binding) -> None:
    """Write a binding to a new file in the folder of bindings."""
    os.makedirs(_bindings_folder, exist_ok=True)
    # Other processes read the folder meanwhile, so a file gets its suffix only once it is complete.
    draft = os.path.join(_bindings_folder, f"{time.monotonic_ns():020}-{os.getpid()}")
    with open(draft, "w", encoding="utf-8") as file:
        json.dump(binding, file)
    os.rename(draft, f"{draft}.json")


def _recording_listeners(listen: Function) -> Function:
    """Return a `listen` that records the unmoved listeners: those on port 0, and UNIX sockets."""

    def listen_and_record(server: socket.socket, *args: Any) -> None:
        listen(server, *args)
        if not _bindings_folder:
            return
        address = _real_getsockname(server)
        if is_own_address(address):
            return
        if isinstance(address, tuple):
            host, port = address[:2]
        else:
            host, port = _unix_socket_path(address), 0
        _record_binding(Binding(host, port, host, port))

    return listen_and_record


def _getsockname_as_asked(connection: socket.socket) -> Any:
    """Return a socket's own address, with the port that was asked for in place of a moved one."""
    address = _real_getsockname(connection)
    if _bindings_folder and connection.family in _INTERNET_FAMILIES:
        for binding in bindings_in(_bindings_folder):
            if binding.port == address[1]:
                return address[0], binding.asked_port, *address[2:]
    return address


def _following_moves(connect: Function) -> Function:
    """Return a `connect` that sends a connection for a moved local port to the real port."""

    def connect_to_real_port(client: socket.socket, address: Any) -> Any:
        if _bindings_folder and client.family in _INTERNET_FAMILIES and is_local(address[0]):
            address = address[0], real_port(address[1]), *address[2:]
        return connect(client, address)

    return connect_to_real_port


def real_port(asked_port: int) -> int:
    """Return the port to which a port was moved, or the same port if it was not moved."""
    binding = _find_binding(asked_port)
    return binding.port if binding else asked_port


def _unix_socket_path(address: Any) -> str:
    """Return the absolute path of a UNIX socket's address."""
    path = os.fsdecode(address)
    # A name that starts with NUL is in Linux's abstract namespace, and is no file.
    return path if path.startswith("\0") else os.path.abspath(path)
