"""What a target is, and how its inputs are damaged."""

import random
import re
from collections.abc import Callable
from typing import NamedTuple

_PIECES = re.compile(rb"""([\s,=<>'"\[\]{}:]+)""")
_WORDS = [
    *(b"", b"NONE", b"0", b"-1", b"1.5", b"1e999", b"nan", b"INFINITY", b"inf", b"true", b"null", b"1:2"),
    *(b"9" * digits for digits in (10, 13, 20, 400, 5000)),
    *(text.encode() for text in ("\u0663", "\u00b2", "\u00a0", "\u2028", "\ufeff", "\u0130")),
    *(b"\xff", b"\x1b[2J", b"\\ud800", b"%s", b"..", b"[" * 2000, b"x" * 10_000),
    *(bytes([byte]) for byte in b"{}[]()!*?,=|&\\<>\n\r\t\0 '\"#@$/.-:;%"),
]


class Target(NamedTuple):
    read: Callable[[bytes], object]
    seeds: Callable[[], list[bytes]]
    """Inputs that `read` takes without an error."""
    errors: tuple[type[Exception], ...] = ()
    runs: int = 300
    """In the test suite."""

    def takes(self, data: bytes) -> bool:
        """Any error but the target's own is raised."""
        try:
            self.read(data)
        except self.errors as error:
            assert str(error), "the error has no message"
            return False
        return True


def text_of(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def mutated(data: bytes, seeds: list[bytes], chance: random.Random) -> bytes:
    """Whole words are replaced, since a change of one byte seldom gets past a format's first check."""
    pieces = _PIECES.split(data)
    for _ in range(chance.choice([1, 1, 2, 3])):
        others = _PIECES.split(chance.choice(seeds))
        at, source = chance.randrange(len(pieces)), chance.randrange(len(others))
        if chance.random() < 0.7:  # a word, and not what separates two
            at, source = at & ~1, source & ~1
        new = (
            [chance.choice(_WORDS)] if chance.random() < 0.6 else others[source:][: chance.choice([1, 1, 7])]
        )
        pieces[at : at + chance.choice([0, 1, 1, 1, 1, 1, 4, 30, len(pieces)])] = new
    return b"".join(pieces)
