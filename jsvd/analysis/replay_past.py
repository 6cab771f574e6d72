"""What `past` knew at each moment of a replay."""

import functools
from collections.abc import Iterator, Mapping
from typing import cast

from jsvd.accounting.jobs import EndedJob
from jsvd.accounting.meter import Meter
from jsvd.accounting.past import Kind, PastJobs, Summary, find_past
from jsvd.accounting.records import Run
from jsvd.job.past import PastFinder

Summaries = Mapping[Kind, Summary | None]


class MovingPast:
    """Learns each run once the replay has passed its end. Ask it about jobs in the order of submission."""

    def __init__(self, meter: Meter, window: float, runs_by_end: Iterator[tuple[float, Run]]) -> None:
        self._past, self._window, self._runs = PastJobs(meter, window), window, runs_by_end
        self._next = next(runs_by_end, None)
        self._now = self._expired_at = 0.0

    def move_to(self, now: float) -> None:
        """A run that ended in this very second is not known yet: it may be the job's own."""
        self._now = now
        while self._next and self._next[0] < now:
            self._past.learn(self._next[1])
            self._next = next(self._runs, None)
        if now > self._expired_at + self._window:
            self._past.expire(now)
            self._expired_at = now

    def own(self, job: EndedJob) -> tuple[Kind, Summary | None]:
        """The job's kind as it was submitted, and what was known of that then."""
        self.move_to(job.submitted)
        kind = self._past.kinds.of_run(cast(Run, job))  # it reads only the owner, the name and the category
        return kind, self._past.summary(self._now, kind)

    def agrees(self, read: Summaries) -> bool:
        return all(self._past.summary(self._now, kind) == summary for kind, summary in read.items())

    def finder(self, read: dict[Kind, Summary | None], given: Summaries | None = None) -> PastFinder:
        """It notes in `read` all that the rules see. With `given`, nothing else is known."""
        summary_of = functools.partial(self._past.summary, self._now) if given is None else given.get

        def noting(kind: Kind) -> Summary | None:
            read[kind] = summary_of(kind)
            return read[kind]

        return functools.partial(find_past, self._past.kinds, noting, None)
