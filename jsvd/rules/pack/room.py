"""Steps 4 to 7: whether a queue should take a job now, as busy as it is."""

import math
from functools import lru_cache

from jsvd.cluster.idleness import idle_since
from jsvd.cluster.snapshot import Snapshot
from jsvd.job.text import counted
from jsvd.rules.pack.clock import moment_text
from jsvd.rules.pack.options import QueueOptions
from jsvd.rules.pack.routed_jobs import RoutedJobs


@lru_cache(256)
def _too_full(free: int, charged: int, slots: int) -> str:
    since = f", counting {charged} just routed there" if charged else ""
    return f"it has {counted(max(0, free), 'slot')} free{since}, and the job needs {slots}"


class Room:
    """One job's view of the last reading, with the jobs routed since. What was not read passes."""

    def __init__(
        self, cluster: Snapshot | None, routed: RoutedJobs, user: str, slots: int, now: float
    ) -> None:
        self._cluster, self._ledger, self._user, self._slots = cluster, routed, user, slots
        self._usage = cluster.usage if cluster else None
        self._queues = self._usage.queues if self._usage else {}
        if self._usage:
            routed.start_from(self._usage.taken_at, now)

    def idle(self, queue: QueueOptions, now: float) -> bool:
        """Whether the queue has had no job for `idle_for`."""
        since = idle_since(self._usage, queue.name) if self._usage else None
        if since is None or self._ledger.jobs.get(queue.name):
            return False
        since = max(since, self._ledger.last_routed.get(queue.name, since))
        return max(0.0, now - since) >= float(queue.idle_for or 0)

    def objection(self, queue: QueueOptions, start: float, runtime: float) -> str | None:
        name, slots, routed = queue.name, self._slots, self._ledger
        if (usage := self._queues.get(name)) is None:
            return self._draining(queue, start, runtime, math.inf) if queue.drain_by else None
        if not usage.enabled:
            return "it is disabled, or its hosts are down"
        charged = routed.slots.get(name, 0)
        free = usage.free - charged
        if free < slots:
            return _too_full(free, charged, slots)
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
            places = queue.max_jobs - jobs - 1
            if free - slots > (usable := places * self._largest_job(queue)):
                return (
                    f"the job would leave {counted(free - slots, 'slot')} free, and the "
                    f"{counted(places, 'job')} that may follow it can use only {usable}"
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
