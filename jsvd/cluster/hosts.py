"""Sets of hosts, held as the bits of an integer, and the names and patterns that select them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from jsvd.cluster.bits import bits
from jsvd.cluster.patterns import glob, is_glob
from jsvd.job.cache import BoundedCache


class HostTable:
    """The hosts in a fixed order. Names compare as the cell's bootstrap file says."""

    def __init__(self, names: Sequence[str], ignore_fqdn: bool, default_domain: str | None) -> None:
        self.names = names
        self.everything = (1 << len(names)) - 1
        self._ignore_fqdn = ignore_fqdn
        self._suffix = f".{default_domain.lower()}" if default_domain else ""
        self._positions = {self._key(name): position for position, name in enumerate(names)}
        self._globbed = BoundedCache[str, int]()

    def position(self, name: str) -> int | None:
        return self._positions.get(self._key(name))

    def mask(self, names: Iterable[str]) -> int:
        """The set of these hosts. A name that is not an execution host is ignored."""
        return self._mask(position for name in names if (position := self.position(name)) is not None)

    def matching(self, pattern: str) -> int:
        if is_glob(pattern):
            found = self._globbed.get(pattern)
            return self._globbed.remember(pattern, self._glob(pattern)) if found is None else found
        position = self.position(pattern)
        return 0 if position is None else 1 << position

    def names_in(self, mask: int) -> tuple[str, ...]:
        return tuple(sorted(self.names[position] for position in bits(mask)))

    def _key(self, name: str) -> str:
        if self._ignore_fqdn:
            return name.lower().partition(".")[0]
        return name.lower() if "." in name else name.lower() + self._suffix

    def _glob(self, pattern: str) -> int:
        return self._mask(map(self._positions.__getitem__, filter(glob(self._key(pattern)), self._positions)))

    def _mask(self, positions: Iterable[int]) -> int:
        digits = bytearray(b"0" * (len(self.names) + 1))
        for position in positions:
            digits[position] = ord("1")
        return int(digits[::-1], 2)
