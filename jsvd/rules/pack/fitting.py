"""Step 1: whether a job lies within a queue's limits, the policy's and the cluster's own."""

import math
from contextlib import suppress

from jsvd.cluster.account import why_not
from jsvd.cluster.fit import Fit
from jsvd.cluster.model import Queue
from jsvd.cluster.patterns import Unreadable, matches
from jsvd.cluster.request import Unmodelled, request_of
from jsvd.cluster.snapshot import Snapshot
from jsvd.cluster.wording import counted
from jsvd.job.job import Job
from jsvd.job.values import Size
from jsvd.rules.pack.clock import span_text
from jsvd.rules.pack.options import QueueOptions


def _range(least: float | None, most: float | None) -> tuple[float, float]:
    return float(least or 0), math.inf if most is None else float(most)


class Bounds:
    """A queue's minima, maxima and access list in the policy."""

    def __init__(self, queue: QueueOptions) -> None:
        self.name = queue.name
        self.slots = _range(queue.min_slots, queue.max_slots)
        self.runtime = _range(queue.min_runtime, queue.max_runtime)
        self.memory = _range(queue.min_memory, queue.max_memory)
        self.open = queue.users is None and queue.groups is None
        self.users, self.groups = frozenset(queue.users or ()), frozenset(queue.groups or ())


class Fitting:
    """One job, held against one queue after another."""

    def __init__(self, job: Job, cluster: Snapshot | None, memory_resource: str) -> None:
        self._job, self._cluster, self._memory_resource = job, cluster, memory_resource
        requests = job.l
        self._slots = job.slots
        self._memory = float(requests.get(memory_resource, 0))
        self._limit, asked = "h_rt", requests.get("h_rt")
        if asked is None:
            self._limit, asked = "s_rt", requests.get("s_rt")
        self.asked: float | None = None if asked is None else _whole(float(asked))
        """The runtime that the job asks for."""
        self._fit: Fit | None = None
        if cluster:
            with suppress(Unmodelled):
                self._fit = Fit(cluster, request_of(job)._replace(immediate=job.interactive))

    def runtime(self, bounds: Bounds) -> float:
        """How long the job may run in a queue that it fits: without a request, as long as the queue allows.

        Where only a snapshot could tell, it is one second, so that an outage refuses no job.
        """
        if self.asked is not None:
            return self.asked
        if self._cluster:
            limits = self._cluster.queues[bounds.name].limits
            return _whole(min(float(limits["h_rt"]), float(limits["s_rt"])))
        return _whole(bounds.runtime[1]) if bounds.runtime[1] < math.inf else 1

    def objection(self, bounds: Bounds) -> str | None:
        queue = self._cluster.queues.get(bounds.name) if self._cluster else None
        if self._cluster and queue is None:
            return "the cluster has no such queue"
        least, most = bounds.slots
        if not least <= self._slots <= most:
            limit = (
                f"at least {counted(int(least))}" if self._slots < least else f"at most {counted(int(most))}"
            )
            return f"it takes {limit}, not {self._slots}"
        least, most = bounds.runtime
        if (asked := self.asked) is not None:
            if queue:
                most = min(most, float(queue.limits[self._limit]))
            if not least <= asked <= most:
                limit = f"at least {span_text(least)}" if asked < least else f"at most {span_text(most)}"
                return f"it takes a runtime of {limit}, not {self._limit}={span_text(asked)}"
        elif queue and not least <= (runtime := self.runtime(bounds)) <= most:
            limit = f"at least {span_text(least)}" if runtime < least else f"at most {span_text(most)}"
            return f"it takes a runtime of {limit}, and the job asks for no h_rt"
        least, most = bounds.memory
        if queue:
            most = min(most, float(queue.limits.get(self._memory_resource, most)))
        if not least <= self._memory <= most:
            limit = f"at least {Size(least)}" if self._memory < least else f"at most {Size(most)}"
            own = f"not {Size(self._memory)}" if self._memory else "and the job asks for none"
            return f"it takes {self._memory_resource} of {limit}, {own}"
        job = self._job
        if not (bounds.open or job.user in bounds.users or (bounds.groups and bounds.groups & {*job.groups})):
            return f"it is not open to {job.user}"
        if self._fit:
            return None if self._fit.possible(bounds.name) else why_not(self._fit, bounds.name)
        return self._plain_objection(queue) if queue else None

    def _plain_objection(self, queue: Queue) -> str | None:
        """For a request that `can-run` does not judge: what is certain all the same."""
        assert self._cluster
        job, cluster = self._job, self._cluster
        project = cluster.project_of(job.user, job.project)
        if not cluster.settings.secondary_groups and not queue.admits(job.user, job.group, project):
            return f"it is not open to {job.user}" + (f" in project {project}" if project else "")
        with suppress(Unreadable):
            known = [name for name in cluster.pes if matches(job.pe, name)] if job.pe else []
            if known and {*known}.isdisjoint(queue.pes):
                return f"it does not offer the parallel environment {job.pe}"
        return None


def _whole(seconds: float) -> float:
    return max(1, math.ceil(seconds)) if seconds < math.inf else seconds
