"""Shell patterns, for `matches`.

A policy's own patterns become a regular expression when it loads. A pattern that comes from a job or a lookup
is matched here directly: compiling it would take far longer, and Python would keep it in a cache.
"""

import fnmatch
import re
from collections.abc import Iterable

from jsvd.expression.budget import CHARACTERS_PER_STEP, Budget

_WILD = re.compile(r"[*?[]")
_Choice = tuple[bool, str, list[tuple[str, str]]]  # of one character: negated, characters, ranges
_Piece = str | list[_Choice]  # what stands between two stars, which always has a fixed length


class Patterns:
    """Any number of patterns. A text matches if it matches one of them."""

    def __init__(self, budget: Budget | None, patterns: Iterable[str]) -> None:
        """With no budget, the patterns are the policy's own."""
        self._exact: set[str] = set()
        wild: list[str] = []
        for pattern in patterns:
            (wild.append if _WILD.search(pattern) else self._exact.add)(pattern)
        self._count = len(wild)
        self._parsed = [_parse(budget, pattern) for pattern in wild] if budget else []
        self._regex = re.compile("|".join(map(fnmatch.translate, wild))) if wild and not budget else None

    def match(self, budget: Budget, text: str) -> bool:
        if text in self._exact:
            return True
        if self._regex:
            budget.spend(self._count * (1 + len(text) // CHARACTERS_PER_STEP))
            return self._regex.match(text) is not None
        budget.spend(self._count * (10 + len(text) // CHARACTERS_PER_STEP))
        return any(_match(budget, pieces, text) for pieces in self._parsed)


def _parse(budget: Budget, pattern: str) -> list[_Piece]:
    if "?" not in pattern and "[" not in pattern:
        budget.spend(5 + pattern.count("*"))
        return list(pattern.split("*"))
    budget.spend(12 * len(pattern))
    pieces: list[list[_Choice]] = [[]]
    at, last_bracket = 0, pattern.rfind("]")
    while at < len(pattern):
        letter = pattern[at]
        at += 1
        first = at + pattern.startswith("!", at)  # the first character of a set may be ]
        if letter == "*":
            pieces.append([])
        elif letter == "[" and first < last_bracket:
            end = pattern.index("]", first + 1)
            ranges = re.findall("(?s)(.)-(.)", pattern[first:end])
            pieces[-1].append((first > at, re.sub("(?s).-.", "", pattern[first:end]), ranges))
            at = end + 1
        else:
            pieces[-1].append((True, "", []) if letter == "?" else (False, letter, []))
    return list(pieces)


def _match(budget: Budget, pieces: list[_Piece], text: str) -> bool:
    """Each piece takes the first place that fits. No later place is better, so nothing is tried twice."""
    first, last = pieces[0], pieces[-1]
    if len(pieces) == 1:
        return len(text) == len(first) and _fits(budget, first, text, 0)
    at, end = len(first), len(text) - len(last)
    if at > end or not _fits(budget, first, text, 0) or not _fits(budget, last, text, end):
        return False
    budget.spend(2 * len(pieces))
    for piece in pieces[1:-1]:
        if isinstance(piece, str):
            at = text.find(piece, at, end)
        else:
            places = range(at, end - len(piece) + 1)
            at = next((place for place in places if _fits(budget, piece, text, place)), -1)
        if at < 0:
            return False
        at += len(piece)
    return True


def _fits(budget: Budget, piece: _Piece, text: str, start: int) -> bool:
    if isinstance(piece, str):
        return text.startswith(piece, start)
    for at, (negated, letters, ranges) in enumerate(piece, start):
        budget.spend(20 + len(ranges) + len(letters) // CHARACTERS_PER_STEP)
        if negated == (text[at] in letters or any(low <= text[at] <= high for low, high in ranges)):
            return False
    return True
