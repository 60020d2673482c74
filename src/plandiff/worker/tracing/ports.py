"""Moving the ports that a program listens on, so that its copies can all run at once.

A server that asks for a fixed port gets a free one on loopback. The program is not told: its
sockets report the port that it asked for, and its own connections to that port follow the move.

Its processes, and the host, learn of each move from a folder with one file for each address.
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

_INTERNET = socket.AF_INET, socket.AF_INET6
_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}


class Binding(NamedTuple):
    """The address that the program asked for, and the one that it really has."""

    asked_host: str
    asked_port: int
    host: str
    port: int

    @property
    def is_moved(self) -> bool:
        return self.asked_port != self.port


_folder = ""
_announce: Callable[[Binding], None] | None = None
# Bound and never listening, these keep any other run from being given the same ports.
_reservations: list[socket.socket] = []
_bind = socket.socket.bind
_getsockname = socket.socket.getsockname


def move_from_now(folder: str, announce: Callable[[Binding], None] | None = None) -> None:
    """Move this process's ports. `announce` is for a host that will listen on the real ones."""
    global _folder, _announce
    _folder, _announce = folder, announce


def bindings_in(folder: str) -> list[Binding]:
    """Return a program's addresses, in the order in which it bound them."""
    try:
        names = sorted(name for name in os.listdir(folder) if name.endswith(".json"))
    except FileNotFoundError:
        return []
    found = []
    for name in names:
        with open(os.path.join(folder, name), "rb") as file:
            found.append(Binding(*json.load(file)))
    return found


def is_own(address: Any) -> bool:
    """Check whether the program itself listens at an internet address or a UNIX socket's path."""
    if not _folder:
        return False
    if not isinstance(address, tuple):
        return any(own.host == _path_of(address) for own in bindings_in(_folder))
    ports = {port for own in bindings_in(_folder) for port in (own.asked_port, own.port)}
    return is_local(address[0]) and str(address[1]) in map(str, ports)


def serves(url: str) -> bool:
    """Check whether a URL leads to the program itself."""
    address = urlsplit(url)
    return is_own((address.hostname, address.port or 80))


def is_local(host: Any) -> bool:
    name = os.fsdecode(host or "")
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(name)
        return address.is_loopback or address.is_unspecified
    return name in ("", "localhost", socket.gethostname())


def install() -> None:
    kind: Any = socket.socket
    kind.bind, kind.getsockname = _bind_elsewhere, _name_as_asked
    kind.listen = _noting_listener(kind.listen)
    kind.connect, kind.connect_ex = _following(kind.connect), _following(kind.connect_ex)


def _bind_elsewhere(server: socket.socket, address: Any) -> None:
    is_tcp = server.family in _INTERNET and server.type == socket.SOCK_STREAM
    if not (_folder and is_tcp and address[1]):
        _bind(server, address)
        return
    port = next((own.port for own in bindings_in(_folder) if own.asked_port == address[1]), 0)
    if _announce and not port:
        # If the real port is taken, the program is to find that out as it would alone.
        with socket.socket(server.family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            _bind(probe, address)
    binding = Binding(address[0], address[1], _LOOPBACK[server.family], port or _reserve())
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    _bind(server, (binding.host, binding.port))
    _record(binding)
    if _announce:
        _announce(binding)


def _reserve() -> int:
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    _bind(reservation, (_LOOPBACK[socket.AF_INET], 0))
    port: int = _getsockname(reservation)[1]
    # Other systems would not let the server share the port with its reservation.
    if sys.platform == "linux":
        _reservations.append(reservation)
    else:
        reservation.close()
    return port


def _record(binding: Binding) -> None:
    os.makedirs(_folder, exist_ok=True)
    # Others are reading meanwhile, so a file gets its name only once it is whole.
    draft = os.path.join(_folder, f"{time.monotonic_ns():020}-{os.getpid()}")
    with open(draft, "w", encoding="utf-8") as file:
        json.dump(binding, file)
    os.rename(draft, f"{draft}.json")


def _noting_listener(listen: Function) -> Function:
    """Record the listeners that were not moved: those on port 0, and UNIX sockets."""

    def noted(server: socket.socket, *args: Any) -> None:
        listen(server, *args)
        if _folder and not is_own(address := _getsockname(server)):
            host, port = address[:2] if isinstance(address, tuple) else (_path_of(address), 0)
            _record(Binding(host, port, host, port))

    return noted


def _name_as_asked(connection: socket.socket) -> Any:
    address = _getsockname(connection)
    if _folder and connection.family in _INTERNET:
        for own in bindings_in(_folder):
            if own.port == address[1]:
                return address[0], own.asked_port, *address[2:]
    return address


def _following(connect: Function) -> Function:
    def followed(client: socket.socket, address: Any) -> Any:
        if _folder and client.family in _INTERNET and is_local(address[0]):
            address = address[0], moved_port(address[1]), *address[2:]
        return connect(client, address)

    return followed


def moved_port(asked: int) -> int:
    """Return the port on which the program really listens, for one that it asked for."""
    moved = (
        own.port for own in (bindings_in(_folder) if _folder else ()) if own.asked_port == asked
    )
    return next(moved, asked)


def _path_of(address: Any) -> str:
    path = os.fsdecode(address)
    # A name that starts with NUL is in Linux's abstract namespace, and is no file.
    return path if path.startswith("\0") else os.path.abspath(path)
