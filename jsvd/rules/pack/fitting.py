"""Step 1: whether a job lies within a queue's limits, the policy's and the cluster's own."""

import math
from contextlib import suppress

from jsvd.cluster.model import Queue
from jsvd.cluster.patterns import BadPattern, matches
from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.explanation import why_not
from jsvd.fit.request import CannotJudge, Request, request_of
from jsvd.fit.solver import Fit
from jsvd.fit.views import closed_queues, open_now
from jsvd.job.cache import BoundedCache
from jsvd.job.job import Job
from jsvd.job.text import counted
from jsvd.job.values import Size
from jsvd.rules.pack.clock import YEAR, span_text
from jsvd.rules.pack.options import QueueOptions


def _range(least: float | None, most: float | None, cap: float = math.inf) -> tuple[float, float]:
    return float(least or 0), min(float(cap), math.inf if most is None else float(most))


def _whole(seconds: float) -> float:
    """Round a runtime up to whole seconds. A century or more counts as unlimited."""
    return max(1, math.ceil(seconds)) if seconds < 100 * YEAR else math.inf


class Bounds:
    """A queue's minima, maxima and access list under one configuration of the cluster."""

    def __init__(self, options: QueueOptions, cluster: Snapshot | None, memory_resource: str) -> None:
        self.name = options.name
        self.queue = cluster.queues.get(options.name) if cluster else None
        self.missing = cluster is not None and self.queue is None
        limits = {name: float(value) for name, value in self.queue.limits.items()} if self.queue else {}
        hard, soft = limits.get("h_rt", math.inf), limits.get("s_rt", math.inf)
        self.slots = _range(options.min_slots, options.max_slots)
        self.runtime = {
            "h_rt": _range(options.min_runtime, options.max_runtime, hard),
            "s_rt": _range(options.min_runtime, options.max_runtime, soft),
        }
        self.memory = _range(options.min_memory, options.max_memory, limits.get(memory_resource, math.inf))
        self.open = options.users is None and options.groups is None
        self.users, self.groups = frozenset(options.users or ()), frozenset(options.groups or ())
        # With no snapshot and no max_runtime, assume the shortest time, so that an outage refuses no job.
        self.longest = _whole(min(hard, soft) if cluster else float(options.max_runtime or 0))
        """How long a job that asks for no runtime may run."""
        self.possible = BoundedCache[Request, bool](64)
        """Recent requests that the fit solver found possible here. Jobs often repeat one request."""


class Fitting:
    """Checks one job against the Bounds of one queue after another."""

    def __init__(self, job: Job, cluster: Snapshot | None, memory_resource: str, whole: bool) -> None:
        self._job, self._cluster, self._memory_resource = job, cluster, memory_resource
        self.whole = whole
        """The master task is routed with the others."""
        requests = job.l
        self._slots = job.slots
        self._memory = float(requests.get(memory_resource, 0))
        self._limit, asked = "h_rt", requests.get("h_rt")
        if asked is None:
            self._limit, asked = "s_rt", requests.get("s_rt")
        self.asked: float | None = None if asked is None else _whole(float(asked))
        """The runtime that the job asks for."""
        self._fit: Fit | None = None

    def allow_for_par(self) -> bool:
        """From now on, allow for a `-par` that a JSV cannot see. False if that could change nothing."""
        if self._fit is None or self._fit.request.may_have_par:
            return False
        self._fit = Fit(self._fit.cluster, self._fit.request._replace(may_have_par=True))
        return self._fit.with_par is not None

    def outside(self, bounds: Bounds) -> str | None:
        """Which limit of the queue the job does not meet, if any. This is quick."""
        if bounds.missing:
            return "the cluster has no such queue"
        least, most = bounds.slots
        if not least <= self._slots <= most:
            word, limit = ("least", least) if self._slots < least else ("most", most)
            return f"it takes at {word} {counted(int(limit), 'slot')}, not {self._slots}"
        least, most = bounds.runtime[self._limit]
        asked = self.asked
        runtime = asked or bounds.longest
        if not least <= runtime <= most and (asked or bounds.queue):
            word, limit = ("least", least) if runtime < least else ("most", most)
            own = f"not {self._limit}={span_text(asked)}" if asked else "and the job asks for no h_rt"
            return f"it takes a runtime of at {word} {span_text(limit)}, {own}"
        least, most = bounds.memory
        if not least <= self._memory <= most:
            word, limit = ("least", least) if self._memory < least else ("most", most)
            own = f"not {Size(self._memory)}" if self._memory else "and the job asks for none"
            return f"it takes {self._memory_resource} of at {word} {Size(limit)}, {own}"
        job = self._job
        if bounds.open or job.user in bounds.users or (bounds.groups and bounds.groups & {*job.groups}):
            return None
        return f"it is not open to {job.user}"

    def impossible(self, bounds: Bounds) -> str | None:
        """Why the fit solver says that the job can never run in the queue, if it does. This is slow."""
        job, cluster = self._job, self._cluster
        if cluster is None or bounds.queue is None:
            return None
        try:
            request = self._request()
            if request in bounds.possible:
                return None
            fit = self._fit = self._fit or Fit(cluster, request)
        except CannotJudge:
            return _refused_by_queue(job, cluster, bounds.queue)
        if not fit.possible(bounds.name):
            return why_not(fit, bounds.name)
        if fit.is_small:
            bounds.possible.remember(request, True)
        return None

    def closed(self, bounds: Bounds) -> bool:
        """Whether the job needs instances of the queue that are disabled, down or closed by a calendar."""
        if self._cluster is None:
            return False
        now = open_now(self._cluster)
        if not any(
            stopped & now.index.of_queue.get(bounds.name, 0) for stopped in now.index.stopped.values()
        ):
            return False
        try:
            return not Fit(now, self._request()).possible(bounds.name)
        except CannotJudge:
            return bounds.name in closed_queues(self._cluster)

    def _request(self) -> Request:
        if self._fit:
            return self._fit.request
        job = self._job
        request = request_of(job, may_have_par=False)._replace(immediate=job.interactive)
        return request._replace(queues=job.queues, master_queues=()) if self.whole else request


def _refused_by_queue(job: Job, cluster: Snapshot, queue: Queue) -> str | None:
    """For a request that the solver cannot decide, check the queue's access lists and PEs only."""
    project = cluster.project_of(job.user, job.project)
    if not cluster.settings.secondary_groups and not queue.admits(job.user, job.group, project):
        return f"it is not open to {job.user}" + (f" in project {project}" if project else "")
    with suppress(BadPattern):
        known = [name for name in cluster.pes if matches(job.pe, name)] if job.pe else []
        if known and {*known}.isdisjoint(queue.pes):
            return f"it does not offer the parallel environment {job.pe}"
    return None
