"""A cache that cannot grow without limit."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedCache(dict[K, V], Generic[K, V]):
    """A dictionary that forgets everything when it is full.

    Prefer `functools.lru_cache`. This is for a cache that an object owns: around a method, lru_cache makes a
    reference cycle, which would keep an old policy or snapshot in memory.
    """

    def __init__(self, limit: int = 2048) -> None:
        self._limit = limit

    def remember(self, key: K, value: V) -> V:
        if len(self) >= self._limit:
            self.clear()
        self[key] = value
        return value
