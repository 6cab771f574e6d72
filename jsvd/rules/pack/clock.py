"""Steps 2 and 3: when dedicated time and prime time let a job start. Times are whole seconds."""

import math
import time
from datetime import datetime
from functools import lru_cache

from jsvd.job.text import plural
from jsvd.job.values import Duration
from jsvd.rules.pack.options import QueueOptions
from jsvd.rules.pack.timeline import Calendar, Timeline

YEAR = 366 * 86400
_FORTNIGHT = 15 * 86400  # holds a whole week in which the clocks do not change


@lru_cache(256)
def moment_text(moment: float) -> str:
    return time.strftime("%a %Y-%m-%d %H:%M:%S", time.localtime(moment)).removesuffix(":00")


@lru_cache(256)
def span_text(seconds: float) -> str:
    return str(Duration(seconds))


class Clock:
    """The times at which one queue lets jobs start. An `exempt` job ignores prime time."""

    def __init__(self, queue: QueueOptions, dedicated: Calendar | None, prime: Calendar | None) -> None:
        allowed = math.inf if queue.prime_runtime is None else float(queue.prime_runtime)
        self._allowed = allowed if math.isinf(allowed) else math.floor(allowed)
        self._drains = bool(queue.drain_before_nonprime)
        self._early = float(queue.early_nonprime or 0)
        self._dedicated = dedicated
        self._prime = prime if self._drains or self._allowed < math.inf else None
        self._last_date = max((one.last_date for one in (dedicated, self._prime) if one), default=0.0)
        # For each value of `exempt`: a runtime, and a period in which no job that long can start.
        # It saves repeating a long search for every job of a burst.
        self._failed_search: dict[bool, tuple[float, float, float]] = {}

    def near_nonprime(self, moment: float) -> float | None:
        """The end of prime time, if `moment` is within `early_nonprime` of it."""
        if not (self._early and self._prime):
            return None
        opens, closes = self._prime.span(moment)
        return closes if opens <= moment and closes - moment <= self._early else None

    def objection(self, start: float, runtime: float, exempt: bool) -> str | None:
        """Why the job cannot start at `start`."""
        if self._dedicated:
            opens, closes = self._dedicated.span(start)
            if opens < start + runtime:
                until = f"until {moment_text(closes)}" if closes < math.inf else "without end"
                if opens <= start:
                    return f"it is in dedicated time {until}"
                return f"the job would not end before dedicated time, from {moment_text(opens)} {until}"
        if exempt or not self._prime:
            return None
        if runtime > self._allowed:
            spent = self._prime.since(start).seconds(start, start + min(runtime, YEAR))
            if spent > self._allowed:
                share = f"run {span_text(spent)}" if runtime <= YEAR else "run without end"
                return f"the job would {share} in prime time, and the limit is {span_text(self._allowed)}"
        if self._drains:
            opens, closes = self._prime.span(start)
            if opens <= start and closes < start + runtime:
                return f"a job that starts in prime time must end in it, by {moment_text(closes)}"
        return None

    def earliest(self, start: float, runtime: float, exempt: bool) -> float | None:
        """The first start from `start` on that meets no objection; None if there is none within a year."""
        dedicated = self._dedicated.since(start) if self._dedicated else None
        prime = self._prime.since(start) if self._prime and not exempt else None
        horizon = min(max(start, self._last_date) + _FORTNIGHT, start + YEAR)
        first = start
        shortest, since, until = self._failed_search.get(exempt, (math.inf, 0, 0))
        if runtime >= shortest and since <= start < until:
            if until > horizon:
                return None
            start = until
        while start <= horizon:
            if dedicated and (window := dedicated.span(start))[0] < start + runtime:
                start = window[1]
            elif prime and (wait := self._prime_wait(prime, start, runtime)):
                start += wait
            elif _repeated(start):
                start = start // 60 * 60 + 60
            else:
                return start
        self._failed_search[exempt] = runtime, first, start
        return None

    def lasting_objection(self, start: float, runtime: float, exempt: bool) -> str:
        """For a job that has no `earliest` start: the limit that waiting does not help with."""
        if self.earliest(start, runtime, True) is None:
            return "it would always run into dedicated time"
        limits = [f"at most {span_text(self._allowed)} in prime time"] if self._allowed < runtime else []
        limits += ["a job that starts in prime time must end in it"] if self._drains else []
        limits += ["no job runs in dedicated time"] if self._dedicated else []
        return f"no start time meets its {plural('limit', len(limits) or 1)} ({', and '.join(limits)})"

    def _prime_wait(self, prime: Timeline, start: float, runtime: float) -> float:
        """How far the search can skip ahead without missing an allowed start. 0 if `start` is allowed."""
        opens, closes = prime.span(start)
        if self._drains and opens <= start and closes < start + runtime:
            return closes - start
        end = start + min(runtime, YEAR)
        excess = prime.seconds(start, end) - self._allowed
        if excess <= 0:
            return 0
        # The excess shrinks only while the start moves through prime time and the end does not.
        if start < opens:
            return opens - start
        end_opens, end_closes = prime.span(end)
        return min(closes - start, end_closes - end if end_opens <= end else min(excess, end_opens - end))


def _repeated(moment: float) -> bool:
    """Whether the clocks show this time twice. `-a` is a wall-clock time, and cannot say which is meant."""
    wall = datetime.fromtimestamp(moment)
    return wall.replace(fold=0).timestamp() != wall.replace(fold=1).timestamp()
