"""A setting that takes a number: how it is written, and which numbers are worth trying."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from jsvd.analysis.compare.constants import Constants
from jsvd.job.values import UNITS, Duration

_CANDIDATE_LIMIT = 150
_DAY = 86400
_COUNT_UNITS = (1000, 100, 10, 1)
_TIME_UNITS = (_DAY, 3600, 60, 1)


@dataclass
class Axis:
    key: str
    text: Callable[[int], str]
    units: Sequence[int]  # what round numbers are multiples of, the coarsest first
    least: int
    most: int
    candidates: list[int]  # the numbers that the policies may mean, sorted, with `least` and `most`
    written: list[int]  # those of them that a policy spells as a value of this kind
    thresholds: dict[int, None] = field(
        default_factory=dict
    )  # each number that behaved differently from the next one

    def around(self, numbers: Iterable[int]) -> set[int]:
        """At, just under and just over each."""
        near = (number + step for number in numbers for step in (-1, 0, 1))
        return {number for number in near if self.least <= number <= self.most}

    def between(self, low: int, high: int, candidates: Sequence[int]) -> int:
        """The next number to try in a bisection.

        A threshold is nearly always a candidate or a round number. So those are bisected first, and then the
        number next to one is tried, which usually ends the search.
        """
        first, last = bisect.bisect_right(candidates, low), bisect.bisect_left(candidates, high)
        if first < last:
            return candidates[(first + last) // 2]
        if low in candidates or high in candidates:
            return low + 1 if low in candidates else high - 1
        for unit in self.units:
            first, last = low // unit + 1, (high - 1) // unit
            if first <= last:
                return (first + last) // 2 * unit
            if low % unit == 0 or high % unit == 0:
                break
        return low + 1 if low % unit == 0 else high - 1


def _axis(
    key: str,
    text: Callable[[int], str],
    units: Sequence[int],
    span: tuple[int, int],
    written: Iterable[int],
    guessed: Iterable[int] = (),
) -> Axis:
    least, most = span
    written = [number for number in dict.fromkeys(written) if least <= number <= most]
    candidates = [number for number in dict.fromkeys((*written, *guessed)) if least <= number <= most]
    candidates = sorted({least, most, *candidates[: max(_CANDIDATE_LIMIT, len(written))]})
    return Axis(key, text, units, least, most, candidates, written)


def count_axis(key: str, found: Constants, least: int, most: int) -> Axis:
    return _axis(key, str, _COUNT_UNITS, (least, most), found.counts, (1, 2, 4, 16, 64, 1000, -100))


def size_axis(key: str, found: Constants) -> Axis:
    """A bare number in a script may be bytes, megabytes or gigabytes."""
    guessed = (count * unit for count in (1, 16, *found.counts) for unit in (UNITS["G"], UNITS["M"], 1))
    units = [*(UNITS[unit] for unit in "TGM"), 1]
    least = min([UNITS["M"], *(size - 1 for size in found.sizes if size > 1)])
    return _axis(key, _size_text, units, (least, 64 * UNITS["T"]), found.sizes, guessed)


def time_axis(key: str, found: Constants) -> Axis:
    guessed = (count * unit for count in (1, 24, *found.counts) for unit in (1, 3600, 60, _DAY))
    return _axis(key, _time_text, _TIME_UNITS, (1, 1000 * _DAY), found.times, guessed)


def moment_axis(key: str, found: Constants, start: float) -> Axis:
    """Each time of day that was found, on each date that was found and each day of the week after `start`."""
    week = [datetime.fromtimestamp(start + day * _DAY).replace(hour=0) for day in range(1, 8)]
    days = [*week, *list(found.dates)[:20]]
    clocks = [0, *list(found.clocks)[:24], 12 * 3600]
    moments = [
        int(day.replace(hour=clock // 3600, minute=clock // 60 % 60).timestamp())
        for day in days
        for clock in clocks
    ]
    span = min(moments) - _DAY, max(moments) + 2 * _DAY
    if key == "at":
        return _axis(key, str, _TIME_UNITS, span, moments)
    return _axis(key, _date_text, _TIME_UNITS, span, (), moments)


def _size_text(size: int) -> str:
    """In a form that every engine takes: Open Cluster Scheduler has no T."""
    return next((f"{size // UNITS[unit]}{unit}" for unit in "GMgm" if size % UNITS[unit] == 0), str(size))


def _time_text(seconds: int) -> str:
    return str(Duration(seconds))


def _date_text(moment: int) -> str:
    return f"{datetime.fromtimestamp(moment):%Y%m%d%H%M.%S}".removesuffix(".00")
