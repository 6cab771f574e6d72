"""Time windows in local wall-clock time: `Mon-Fri 08:00-18:00`, `2027-03-06 08:00-20:00`."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta

Span = tuple[float, float]

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::00)?"
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_REPEATING = re.compile(
    rf"(?:({_DATE})(?:T(?=[0-9]))?|([A-Za-z][A-Za-z, -]*?))? ?(?:({_CLOCK})(?: ?- ?({_CLOCK}))?)?"
)
_BETWEEN = re.compile(rf"({_DATE})(?:[ T]({_CLOCK}))? ?(?:\.\.|to|-) ?({_DATE})(?:[ T]({_CLOCK}))?")
_FORMS = "'Mon-Fri 08:00-18:00', 'Sat,Sun', '22:00-06:00' or '2027-03-06 08:00 to 2027-03-07 20:00'"


class Window:
    """A set of times. It includes each start and excludes each end; parts are joined by `;` or in a list.

    A time of day alone (`18:00`, `Sat 08:00`) is that minute.
    """

    def __init__(self, text: str | Sequence[str]) -> None:
        self.text = text if isinstance(text, str) else "; ".join(text)
        self._weekly: list[tuple[frozenset[int], int, int]] = []
        self._dated: list[Span] = []
        self._last_answer = (0.0, 0.0, 0.0)  # of next_span: the time asked about, and the span found
        for part in self.text.split(";"):
            try:
                self._add(" ".join(part.replace("\N{EN DASH}", "-").split()))
            except (ValueError, OverflowError) as error:
                raise ValueError(f"{part.strip()!r} is not a time window: {error}") from None
        self._dated.sort()
        self.steps = 20 + 100 * len(self._weekly) + len(self._dated) * (1 + 10 * len(self._weekly))
        """About how much work next_span can be: see `budget`."""

    def __str__(self) -> str:
        return self.text

    @property
    def repeats(self) -> bool:
        return bool(self._weekly)

    @property
    def last_date(self) -> float:
        """When the last dated part ends: from then on, every week is the same."""
        return max((end for _, end in self._dated), default=-math.inf)

    def overlap(self) -> str | None:
        """A time that two parts share, in words. Parts that only touch share none."""
        week = sorted(
            (day * 1440 + start - shift, day * 1440 + end - shift)
            for days, start, end in self._weekly
            for day in days
            for shift in (0, 7 * 1440)
        )
        for (_, end), (start, _) in itertools.pairwise(week):
            if start < end:
                day, minute = divmod(start % (7 * 1440), 1440)
                return f"{_DAYS[day][:3].title()} {minute // 60:02}:{minute % 60:02}"
        shared = [later for (_, end), (later, _) in itertools.pairwise(self._dated) if later < end]
        for opens, closes in self._dated:
            weekly = next((span for span in self._weekly_spans(opens) if span[1] > opens), None)
            shared += [max(opens, weekly[0])] if weekly and weekly[0] < closes else []
        return f"{datetime.fromtimestamp(min(shared)):%Y-%m-%d %H:%M}" if shared else None

    def _add(self, part: str) -> None:
        if match := _BETWEEN.fullmatch(part):
            opens = _at(date.fromisoformat(match[1]), _minutes(match[2] or "0:00"))
            closes = _at(date.fromisoformat(match[3]), _minutes(match[4] or "24:00"))
            if closes <= opens:
                raise ValueError("it ends before it starts")
            self._dated.append((opens, closes))
            return
        match = _REPEATING.fullmatch(part)
        if not part or not match:
            raise ValueError(f"write it like {_FORMS}")
        start = _minutes(match[3] or "0:00")
        end = _minutes(match[4]) if match[4] else start + 1 if match[3] else 1440
        if start in (end, 1440):
            raise ValueError("it is empty; for a whole day write 00:00-24:00")
        end += 1440 if end < start else 0
        if match[1]:
            day = date.fromisoformat(match[1])
            if (opens := _at(day, start)) == (closes := _at(day, end)):
                raise ValueError("the clocks skip that time")
            self._dated.append((opens, closes))
        else:
            self._weekly.append((_weekdays(match[2] or "Mon-Sun"), start, end))

    def __contains__(self, moment: float) -> bool:
        return self.next_span(moment)[0] <= moment

    def next_span(self, moment: float) -> Span:
        """The span that holds `moment`, else the next, else two infinities."""
        since, opens, closes = self._last_answer
        if not since <= moment < closes:
            opens, closes = next(self.spans(moment), (math.inf, math.inf))
            self._last_answer = (moment, opens, closes)
        return opens, closes

    def spans(self, moment: float) -> Iterator[Span]:
        """Each unbroken span that ends after `moment`, in order. One that never closes ends at infinity."""
        opens = closes = -math.inf
        dated, weekly = iter(self._dated), self._weekly_spans(moment)
        never = (math.inf, math.inf)
        next_dated, next_weekly = next(dated, never), next(weekly, never)
        dated_until = moment
        while (span := min(next_dated, next_weekly)) is not never:
            start, end = span
            if start > closes:
                if closes > moment:
                    yield opens, closes
                opens = start
            closes = max(closes, end)
            if span is next_dated:
                next_dated, dated_until = next(dated, never), max(dated_until, end)
                if end > max(start, moment) + 3 * 86400:  # skip the weeks inside it, which may be many
                    weekly = self._weekly_spans(end - 86400)
                    next_weekly = next(weekly, never)
            else:
                next_weekly = next(weekly, never)
            if closes > max(dated_until, opens) + 16 * 86400:  # the weekly parts alone leave no gap
                yield opens, math.inf
                return
        if closes > moment:
            yield opens, closes

    def _weekly_spans(self, moment: float) -> Iterator[Span]:
        first = date.fromtimestamp(moment) - timedelta(days=1)
        for day in (first + timedelta(days=count) for count in itertools.count()) if self._weekly else ():
            minutes = [(start, end) for days, start, end in self._weekly if day.weekday() in days]
            today = [(_at(day, start), _at(day, end)) for start, end in minutes]
            yield from sorted(span for span in today if span[0] < span[1])


def _at(day: date, minutes: int) -> float:
    """A time that the clocks skip is the moment of the jump; one that they repeat is its first pass."""
    wall = datetime(day.year, day.month, day.day) + timedelta(minutes=minutes)
    while datetime.fromtimestamp(stamp := wall.timestamp()) != wall:
        wall += timedelta(minutes=1)
    return stamp


def _minutes(clock: str) -> int:
    hours, minutes = map(int, clock.split(":")[:2])
    if minutes > 59 or hours * 60 + minutes > 1440:
        raise ValueError(f"{clock} is not a time of day")
    return hours * 60 + minutes


def _weekdays(text: str) -> frozenset[int]:
    days: set[int] = set()
    for run in text.split(","):
        first, dash, last = run.partition("-")
        start, end = _weekday(first), _weekday(last if dash else first)
        days |= {(start + step) % 7 for step in range((end - start) % 7 + 1)}
    return frozenset(days)


def _weekday(name: str) -> int:
    name = name.strip()
    for index, day in enumerate(_DAYS):
        if len(name) >= 3 and day.startswith(name.lower()):
            return index
    raise ValueError(f"{name!r} is not a day: use Mon, Tue, Wed, Thu, Fri, Sat or Sun")
