"""Entries that wait to be written."""

Waiting = tuple[int | None, bytes]  # an untrusted peer's uid or None, and a packed entry


class Backlog:
    """A queue that is bounded in bytes, with space for trusted peers that no other user can take."""

    def __init__(self, limit: int) -> None:
        """Trusted peers may queue `limit` bytes. Each other user gets an eighth, and all of them half."""
        self.items: list[Waiting] = []
        self._limit = limit
        self._held: dict[int | None, int] = {}
        self._untrusted_bytes = 0

    def admit(self, untrusted_uid: int | None, data: bytes) -> bool:
        """Add an entry. Return False if there is no space for it."""
        held = self._held.get(untrusted_uid, 0)
        if untrusted_uid is None:
            if held >= self._limit:
                return False
        elif held >= self._limit // 8 or self._untrusted_bytes >= self._limit // 2:
            return False
        else:
            self._untrusted_bytes += len(data)
        self._held[untrusted_uid] = held + len(data)
        self.items.append((untrusted_uid, data))
        return True

    def release(self, count: int) -> None:
        """Forget the oldest `count` items."""
        rest = self.items[count:]
        self.items, self._held, self._untrusted_bytes = [], {}, 0
        for untrusted_uid, data in rest:
            self.admit(untrusted_uid, data)
