"""What peers that are not trusted may use, each and together, so that qmaster never goes short."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Protocol

from jsvd.protocol.frames import FRAME_LIMIT

CONNECTIONS_EACH, CONNECTIONS_IN_ALL = 128, 768
BYTES_EACH, BYTES_IN_ALL = 2 * FRAME_LIMIT, 6 * FRAME_LIMIT
_SHARE = 0.25  # of the event loop's time, for one user
_BURST = 0.02  # seconds of it that may be spent at once


class Held(Protocol):
    uid: int

    def drop(self, reason: str) -> None: ...


@dataclass
class _Guest:
    connections: dict[Held, int] = field(default_factory=dict)  # the bytes that each holds, oldest first
    size: int = 0
    free_at: float = 0.0


class UntrustedPeers:
    """Over a limit, the user who holds most loses a connection; a shim then connects again."""

    def __init__(self) -> None:
        self._guests: dict[int, _Guest] = {}
        self._count = self._size = 0

    def admit(self, connection: Held) -> None:
        guest = self._guests.setdefault(connection.uid, _Guest())
        guest.connections[connection] = 0
        self._count += 1
        if self._count > CONNECTIONS_IN_ALL:
            guest = max(self._guests.values(), key=lambda other: len(other.connections))
        if self._count > CONNECTIONS_IN_ALL or len(guest.connections) > CONNECTIONS_EACH:
            next(iter(guest.connections)).drop("limit")

    def leave(self, connection: Held) -> None:
        guest = self._guests[connection.uid]
        size = guest.connections.pop(connection)
        guest.size, self._size, self._count = guest.size - size, self._size - size, self._count - 1

    def hold(self, connection: Held, size: int) -> None:
        guest = self._guests[connection.uid]
        growth = size - guest.connections[connection]
        guest.connections[connection], guest.size, self._size = size, guest.size + growth, self._size + growth
        while guest.size > BYTES_EACH or self._size > BYTES_IN_ALL:
            holder = (
                guest if guest.size > BYTES_EACH else max(self._guests.values(), key=lambda other: other.size)
            )
            next(held for held, count in holder.connections.items() if count).drop("limit")

    def charge(self, uid: int, seconds: float) -> None:
        guest = self._guests[uid]
        guest.free_at = max(guest.free_at, time.monotonic() - _BURST / _SHARE) + seconds / _SHARE

    def delay(self, uid: int) -> float:
        """How long this user must wait for the loop's time."""
        return self._guests[uid].free_at - time.monotonic()
