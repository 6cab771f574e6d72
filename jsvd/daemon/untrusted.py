"""Limits on untrusted peers, for each user and in total, so that they cannot starve qmaster."""

import time
from dataclasses import dataclass, field
from typing import Protocol

from jsvd.protocol.frames import FRAME_LIMIT

CONNECTIONS_EACH, _CONNECTIONS_IN_ALL = 128, 768
_BYTES_EACH, _BYTES_IN_ALL = 2 * FRAME_LIMIT, 6 * FRAME_LIMIT
_SHARE = 0.25  # of the event loop's time, for one user
_BURST = 0.02  # seconds of it that may be spent at once


class Connection(Protocol):
    uid: int

    def drop(self, reason: str) -> None: ...


@dataclass
class _PeerLoad:
    # The bytes that each connection has buffered, oldest connection first.
    connections: dict[Connection, int] = field(default_factory=dict)
    size: int = 0
    free_at: float = 0.0  # when this user's next request may be served


class UntrustedPeers:
    """Counts the connections, buffered bytes and event loop time of each untrusted user.

    Over a limit on connections or bytes, the user who has most loses their oldest connection, and the shim
    connects again. Over the limit on time, the user's next request waits.
    """

    def __init__(self) -> None:
        self._users: dict[int, _PeerLoad] = {}
        self._count = self._size = 0

    def admit(self, connection: Connection) -> None:
        load = self._users.setdefault(connection.uid, _PeerLoad())
        load.connections[connection] = 0
        self._count += 1
        if self._count > _CONNECTIONS_IN_ALL:
            load = max(self._users.values(), key=lambda other: len(other.connections))
        if self._count > _CONNECTIONS_IN_ALL or len(load.connections) > CONNECTIONS_EACH:
            next(iter(load.connections)).drop("limit")

    def leave(self, connection: Connection) -> None:
        load = self._users[connection.uid]
        size = load.connections.pop(connection)
        load.size, self._size, self._count = load.size - size, self._size - size, self._count - 1

    def hold(self, connection: Connection, size: int) -> None:
        """Note that a connection now has `size` bytes buffered."""
        load = self._users[connection.uid]
        growth = size - load.connections[connection]
        load.connections[connection], load.size, self._size = size, load.size + growth, self._size + growth
        while load.size > _BYTES_EACH or self._size > _BYTES_IN_ALL:
            over = [load] if load.size > _BYTES_EACH else self._users.values()
            largest = max(over, key=lambda other: other.size)
            next(one for one, count in largest.connections.items() if count).drop("limit")

    def charge(self, uid: int, seconds: float) -> None:
        """Count time spent on this user. Unused time is saved up, but only up to `_BURST`."""
        load = self._users[uid]
        load.free_at = max(load.free_at, time.monotonic() - _BURST / _SHARE) + seconds / _SHARE

    def delay(self, uid: int) -> float:
        """How long this user must wait for the loop's time."""
        return self._users[uid].free_at - time.monotonic()
