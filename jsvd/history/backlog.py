"""Entries that wait to be written. Trusted peers have room that no other user can take."""

Waiting = tuple[int | None, bytes]  # the uid of a peer that is not trusted, and what it sent


class Backlog:
    def __init__(self, room: int) -> None:
        """`room` is in bytes, for trusted peers. The others have half as much, and each a quarter of that."""
        self.items: list[Waiting] = []
        self._room = room
        self._held: dict[int | None, int] = {}
        self._guests = 0

    def admit(self, guest: int | None, data: bytes) -> bool:
        held = self._held.get(guest, 0)
        if guest is None:
            if held >= self._room:
                return False
        elif held >= self._room // 8 or self._guests >= self._room // 2:
            return False
        else:
            self._guests += len(data)
        self._held[guest] = held + len(data)
        self.items.append((guest, data))
        return True

    def release(self, count: int) -> None:
        """Forget the oldest `count` items."""
        rest = self.items[count:]
        self.items, self._held, self._guests = [], {}, 0
        for guest, data in rest:
            self.admit(guest, data)
