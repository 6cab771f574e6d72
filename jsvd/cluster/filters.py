"""The filters of a quota rule: `users {*,!@staff}`."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple


class Filter(NamedTuple):
    wanted: tuple[str, ...]
    unwanted: tuple[str, ...]

    @classmethod
    def read(cls, text: str | None) -> Filter:
        items = [item for item in (text or "").strip("{}").split(",") if item]
        return cls(
            tuple(item for item in items if item[0] != "!"),
            tuple(item[1:] for item in items if item[0] == "!"),
        )

    def select(self, item: Callable[[str], int], everything: int) -> int:
        """The members, as bits, that pass. `item` gives those that one item matches; `!` wins."""
        chosen = 0 if self.wanted else everything
        for wanted in self.wanted:
            chosen |= item(wanted)
        for unwanted in self.unwanted:
            chosen &= ~item(unwanted)
        return chosen
