"""The jobs routed since the cluster's usage was last read, which that reading does not show."""

import math
from collections import deque
from itertools import takewhile
from typing import NamedTuple

_REMEMBERED = 10_000
_LAPSE = 900  # seconds; or a replay, or readings that fail, would fill every queue for good


class Charge(NamedTuple):
    at: float
    job_id: int | None
    queue: str
    user: str
    slots: int  # of each job
    jobs: int  # an array's tasks that may run at once


class RoutedJobs:
    def __init__(self) -> None:
        self.slots: dict[str, int] = {}
        self.jobs: dict[str, int] = {}
        self.jobs_of: dict[tuple[str, str], int] = {}  # by queue and user
        self.last_routed: dict[str, float] = {}
        self._since = 0.0
        self._oldest = math.inf
        self._recent: deque[Charge] = deque(maxlen=_REMEMBERED)

    def start_from(self, taken_at: float, now: float) -> None:
        """Keep the totals of only those jobs that came after the reading began."""
        if taken_at != self._since or now - self._oldest > _LAPSE:
            self._since, self._oldest = taken_at, math.inf
            self.slots, self.jobs, self.jobs_of = {}, {}, {}
            first = max(taken_at, now - _LAPSE / 2)
            for charge in takewhile(lambda charge: charge.at >= first, reversed(self._recent)):
                self._total(charge)

    def queue_of(self, job_id: int | None) -> str | None:
        return next((charge.queue for charge in reversed(self._recent) if charge.job_id == job_id), None)

    def add(self, charge: Charge) -> None:
        self._recent.append(charge)
        self.last_routed[charge.queue] = charge.at
        self._total(charge)

    def _total(self, charge: Charge) -> None:
        queue, who = charge.queue, (charge.queue, charge.user)
        self._oldest = min(self._oldest, charge.at)
        self.slots[queue] = self.slots.get(queue, 0) + charge.slots * charge.jobs
        self.jobs[queue] = self.jobs.get(queue, 0) + charge.jobs
        self.jobs_of[who] = self.jobs_of.get(who, 0) + charge.jobs


class Charging(NamedTuple):
    """The effect of routing a job."""

    routed: RoutedJobs
    charge: Charge

    def refusal(self) -> None:
        """A queue that filled up meanwhile is no reason to refuse the job: it waits there."""

    def commit(self) -> None:
        self.routed.add(self.charge)
