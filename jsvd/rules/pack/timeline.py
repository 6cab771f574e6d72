"""A time window as a sorted list of spans, so that each question about it is a binary search.

A *span* is one unbroken period in which the window is open: (opens, closes), in seconds since 1970.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache

from jsvd.expression.windows import Span, Window

_NEVER = (math.inf, math.inf)
_EPOCH = 32 * 86400


class Timeline:
    """The spans from one moment on, worked out as far as they are asked for."""

    def __init__(self, spans: Iterator[Span]) -> None:
        self._coming = spans
        self._spans: list[Span] = []
        self._closes = [-math.inf]  # one ahead of the other two lists
        self._before: list[float] = []  # the seconds in all earlier spans
        self._total = 0.0

    def _index(self, moment: float) -> int:
        closes = self._closes
        while closes[-1] <= moment:
            span = next(self._coming, _NEVER)
            self._spans.append(span)
            closes.append(span[1])
            self._before.append(self._total)
            self._total += span[1] - span[0]
        return bisect_right(closes, moment) - 1

    def span(self, moment: float) -> Span:
        """The span that contains `moment`, or else the next one. Both ends are infinite if there is none."""
        return self._spans[self._index(moment)]

    def seconds(self, start: float, end: float) -> float:
        """How much of the time from `start` to `end` lies in spans."""
        first, last = self._index(start), self._index(end)
        before, spans = self._before, self._spans
        return before[last] + max(0, end - spans[last][0]) - before[first] - max(0, start - spans[first][0])


class Calendar:
    """A window, less the days in `holidays`."""

    def __init__(self, window: Window, holidays: Window | None = None) -> None:
        self._window, self._holidays = window, holidays
        self.last_date = max(window.last_date, holidays.last_date if holidays else -math.inf)
        self._timelines = lru_cache(4)(self._timeline)
        self._asked, self._answer = math.nan, _NEVER

    def span(self, moment: float) -> Span:
        """As `Timeline.span`. Each queue asks this about the same second."""
        if moment != self._asked:
            self._asked, self._answer = moment, self.since(moment).span(moment)
        return self._answer

    def since(self, moment: float) -> Timeline:
        """A timeline that covers `moment` onwards. Nearby moments share one, so that it can be cached."""
        return self._timelines(moment // _EPOCH * _EPOCH)

    def _timeline(self, origin: float) -> Timeline:
        spans = self._window.spans(origin)
        return Timeline(_without(spans, self._holidays.spans(origin)) if self._holidays else spans)


def _without(spans: Iterator[Span], gaps: Iterator[Span]) -> Iterator[Span]:
    gap = next(gaps, _NEVER)
    for opens, closes in spans:
        while gap[0] < closes:
            if opens < gap[0]:
                yield opens, gap[0]
            opens = max(opens, gap[1])
            if gap[1] > closes:
                break
            gap = next(gaps, _NEVER)
        if opens < closes:
            yield opens, closes
