"""Steps 4 to 7: whether a queue should take a job now, as busy as it is."""

import math
from collections import deque
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from jsvd.cluster.current_usage import idle_since
from jsvd.cluster.snapshot import Snapshot
from jsvd.job.text import counted
from jsvd.rules.pack.clock import moment_text
from jsvd.rules.pack.hosts import free_on_hosts
from jsvd.rules.pack.options import QueueOptions

_REMEMBERED = 10_000
_CHARGE_SECONDS = 900  # charges expire, or every queue would fill up when no new readings come


class Charge(NamedTuple):
    """One routed job. Its time, like every other in RoutedJobs, is on the steady clock."""

    at: float
    job_id: int | None
    queue: str
    user: str
    slots: int  # of each job
    jobs: int  # an array's tasks that may run at once
    early: float | None = None  # the end of the prime time that it cut short, on the system's clock


class RoutedJobs:
    """Totals of the jobs routed since the cluster's usage was last read, which that reading lacks."""

    def __init__(self) -> None:
        self.slots: dict[str, int] = {}
        self.jobs: dict[str, int] = {}
        self.jobs_of: dict[tuple[str, str], int] = {}  # by queue and user
        self.last_routed: dict[str, float] = {}
        self.early: dict[str, float] = {}  # by queue: the end of the last prime time that it left early
        self._since = 0.0
        self._oldest = math.inf
        self._recent: deque[Charge] = deque(maxlen=_REMEMBERED)

    def start_from(self, taken_at: float, now: float) -> None:
        """Keep the totals of only those jobs that came after the reading began."""
        if taken_at != self._since or now - self._oldest > _CHARGE_SECONDS:
            self._since, self._oldest = taken_at, math.inf
            self.slots, self.jobs, self.jobs_of = {}, {}, {}
            first = max(taken_at, now - _CHARGE_SECONDS / 2)
            for charge in takewhile(lambda charge: charge.at >= first, reversed(self._recent)):
                self._total(charge)

    def queue_of(self, job_id: int | None) -> str | None:
        return next((charge.queue for charge in reversed(self._recent) if charge.job_id == job_id), None)

    def add(self, charge: Charge) -> None:
        self._recent.append(charge)
        self.last_routed[charge.queue] = charge.at
        if charge.early:
            self.early[charge.queue] = charge.early
        self._total(charge)

    def remove(self, charge: Charge) -> None:
        if charge in self._recent:
            self._recent.remove(charge)
        self.last_routed = {other.queue: other.at for other in self._recent}
        self.early = {other.queue: other.early for other in self._recent if other.early}
        self._since = math.nan  # so that `start_from` works out the totals again

    def _total(self, charge: Charge) -> None:
        queue, who = charge.queue, (charge.queue, charge.user)
        self._oldest = min(self._oldest, charge.at)
        self.slots[queue] = self.slots.get(queue, 0) + charge.slots * charge.jobs
        self.jobs[queue] = self.jobs.get(queue, 0) + charge.jobs
        self.jobs_of[who] = self.jobs_of.get(who, 0) + charge.jobs


class Charging(NamedTuple):
    """The Effect that charges a job to its queue, once it is finally accepted."""

    routed: RoutedJobs
    charge: Charge

    def refusal(self) -> None:
        """A queue that filled up meanwhile is no reason to refuse the job: it waits there."""

    def commit(self) -> None:
        self.routed.add(self.charge)

    def retract(self) -> None:
        self.routed.remove(self.charge)


@lru_cache(256)
def _too_full(free: int, charged: int, slots: int) -> str:
    since = f", counting {charged} just routed there" if charged else ""
    return f"it has {counted(max(0, free), 'slot')} free{since}, and the job needs {slots}"


class Room:
    """Checks one job against the last usage plus the charges. A check passes if usage is unknown."""

    def __init__(
        self, cluster: Snapshot | None, routed: RoutedJobs, user: str, slots: int, pe: str | None, now: float
    ) -> None:
        """`now` is on the steady clock."""
        self._cluster, self._routed, self._user, self._slots = cluster, routed, user, slots
        self._usage = cluster.usage if cluster else None
        self._queues = self._usage.queues if self._usage else {}
        self._pe, self._now = pe, now
        # The daemon notes in each reading how far the system's clock was from the steady one.
        self._step: float = self._usage.document.get("clock_step", 0.0) if self._usage else 0.0
        if self._usage:
            routed.start_from(self._usage.taken_at - self._step, now)

    def idle(self, queue: QueueOptions, wait: float) -> bool:
        """Whether the queue will have had no job for `idle_for`, after `wait` seconds."""
        since = idle_since(self._usage, queue.name) if self._usage else None
        if since is None or self._routed.jobs.get(queue.name):
            return False
        since = max(since - self._step, self._routed.last_routed.get(queue.name, -math.inf))
        return max(0.0, self._now + wait - since) >= float(queue.idle_for or 0)

    def objection(self, queue: QueueOptions, start: float, runtime: float) -> str | None:
        name, slots, routed = queue.name, self._slots, self._routed
        if (usage := self._queues.get(name)) is None:
            return self._draining(queue, start, runtime, math.inf) if queue.drain_by else None
        if not usage.enabled:
            return "it is disabled, or its hosts are down"
        charged = routed.slots.get(name, 0)
        free = usage.free - charged
        if free < slots:
            return _too_full(free, charged, slots)
        if self._cluster and (hosts := free_on_hosts(self._cluster)):
            if (on_hosts := hosts.slots(name, routed.slots)) < slots:
                return f"its hosts have {counted(max(0, on_hosts), 'slot')} free, and the job needs {slots}"
            free = min(free, on_hosts)
            pe = self._cluster.pes.get(self._pe or "")
            step = pe and (slots if pe.single_host else pe.slots_per_host)
            if step and hosts.with_room(name, step) * step < slots:
                return f"too few of its hosts have {counted(step, 'slot')} free"
        jobs = usage.running_jobs + routed.jobs.get(name, 0)
        if queue.max_jobs and jobs >= queue.max_jobs:
            return f"it has {counted(jobs, 'job')}, and the limit is {queue.max_jobs}"
        if queue.drain_by and (draining := self._draining(queue, start, runtime, free)):
            return draining
        if most := queue.max_jobs_per_user:
            own = usage.jobs_by_user.get(self._user, 0) + routed.jobs_of.get((name, self._user), 0)
            if own >= most:
                return f"{self._user} has {counted(own, 'job')} there, and the limit for a user is {most}"
        if queue.avoid_fragments and queue.max_jobs:
            further_jobs = queue.max_jobs - jobs - 1
            if free - slots > (usable := further_jobs * self._largest_job(queue)):
                return (
                    f"the job would leave {counted(free - slots, 'slot')} free, and the "
                    f"{counted(further_jobs, 'job')} that may follow it can use only {usable}"
                )
        return None

    def _draining(self, queue: QueueOptions, start: float, runtime: float, free: float) -> str | None:
        assert queue.drain_by
        by, reserved = queue.drain_by.next_span(start)[0], queue.reserved_slots
        if start + runtime <= by or (reserved is not None and self._slots <= free - reserved):
            return None
        text = f"it is draining, and the job would not end by {moment_text(by)}"
        return text if reserved is None else f"{text} or fit beside the {counted(reserved, 'slot')} reserved"

    def _largest_job(self, options: QueueOptions) -> int:
        assert self._cluster
        queue, pes = self._cluster.queues[options.name], self._cluster.pes
        spread = any(name not in pes or not pes[name].single_host for name in queue.pes)
        largest = queue.total_slots if spread else queue.slots if queue.pes else 1
        return min(largest, options.max_slots or largest)
