"""Whether a request fits the cluster's configuration, with nothing else running."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from jsvd.cluster.cores import UNITS
from jsvd.cluster.model import ParallelEnvironment
from jsvd.cluster.patterns import BadPattern, matches
from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.eligibility import Eligibility
from jsvd.fit.limits import SlotCap
from jsvd.fit.placement import Bound, Placement
from jsvd.fit.quota_leak import may_fit_through_leak
from jsvd.fit.request import CannotJudge, Request

_UNEQUAL_TASKS = ("ign_sreq_on_mhost", "master_forks_slaves", "daemon_forks_slaves")
"""An engine with scopes charges a request for all tasks to each slot even with these. Another might not."""
_ANY_SPLIT = "$round_robin"
"""The allocation rule whose bound holds for every rule."""
_ANYWHERE = -1
_MAX_CACHED_LENGTH, _MAX_CACHED_NAMES = 500, 32
_MAX_WILDCARDS, _MAX_NAMES = 32, 500
"""Each is matched against every host or value, so a job with more would take too long to check."""


class Attempt:
    """The request under one PE, or as a serial job.

    `possible` and `certain` are as in `Fit`. `within` limits a question to some instance groups.
    """

    def __init__(self, eligibility: Eligibility, pe: ParallelEnvironment | None) -> None:
        self.eligibility = eligibility
        self.cluster, self.index = eligibility.cluster, eligibility.cluster.index
        self.pe = pe
        self.obstacles, self.caps, self._doubts = eligibility.under(pe)
        closed = no_master = 0
        for obstacle in self.obstacles:
            if obstacle.master_only and pe:
                no_master |= obstacle.instances
            else:
                closed |= obstacle.instances
        self.instances = self.index.everywhere & ~closed
        """The instance groups that can take at least one slot."""
        self.masters = self.instances & ~no_master
        self.step = (pe and pe.slots_per_host) or 1
        request = eligibility.request
        self.needed = -(-request.slots // self.step) * self.step
        """The fewest slots that the allocation rule could give."""
        self.in_range = self.needed <= max(request.slots, request.max_slots)
        self._built: dict[int, int] = {}
        self._shortfalls: dict[int, Bound | None] = {}

    def possible(self, within: int = _ANYWHERE) -> bool:
        if not (self.masters & within and self.in_range):
            return False
        shortfall = self.shortfall(within)
        return shortfall is None or shortfall.slots >= self.needed

    def may_exceed_quota(self) -> bool:
        """Whether a fault may start the job although it does not fit. Every engine that was tried has it."""
        if not (self.pe and self.instances and self.in_range):
            return False
        return may_fit_through_leak(self.eligibility, self.pe, self.obstacles, self.caps, self.needed)

    def certain(self, within: int = _ANYWHERE) -> bool:
        return self.in_range and self.built(within & ~self.eligibility.uncertain) >= self.needed

    def built(self, within: int = _ANYWHERE) -> int:
        """The slots, up to those needed, that can really be placed."""
        if (instances := self.instances & within) not in self._built:
            self._built[instances] = self._build(instances, self.masters & within)
        return self._built[instances]

    def shortfall(self, within: int = _ANYWHERE) -> Bound | None:
        """The upper bound on the slots, if the needed slots could not be placed; otherwise None."""
        if self.pe and within not in self._shortfalls:
            placement = self._placement(self.pe, self.caps, self.instances & within, self.masters & within)
            built = placement.build(self.needed)
            if not self._doubts:
                self._built[self.instances & within] = built
            self._shortfalls[within] = placement.bound(built) if built < self.needed else None
        return self._shortfalls.get(within)

    def would_fit_with(self, extra: int, within: int = _ANYWHERE) -> bool:
        """Whether the needed slots could be placed if the `extra` instance groups took the job too."""
        return self._build(self.instances & within | extra, self.masters & within | extra) >= self.needed

    def _build(self, instances: int, masters: int) -> int:
        if not masters or not self.pe:
            return 1 if masters else 0
        return self._placement(self.pe, self.caps + self._doubts, instances, masters).build(self.needed)

    def _placement(
        self, pe: ParallelEnvironment, caps: list[SlotCap], instances: int, masters: int
    ) -> Placement:
        queues = self.index.of_queue.values()
        return Placement(pe, self.eligibility.selection.host_sets, caps, queues, instances, masters)


class Fit:
    """Answers whether one request fits one snapshot.

    The constructor raises CannotJudge if the snapshot cannot tell.
    """

    def __init__(self, cluster: Snapshot, request: Request) -> None:
        self.cluster = cluster
        self.request = request
        named = _names_and_values(request)
        if len(named) > _MAX_WILDCARDS:
            _check_size(named)
        length = len(named) + len(request.user) + len(request.group)
        self.is_small = length < _MAX_CACHED_LENGTH and named.count("|") < _MAX_CACHED_NAMES
        """The request takes so little memory that it may be kept as the key of a cache."""
        if request.binding and request.binding.unit not in UNITS:
            raise CannotJudge(f"the unit {request.binding.unit} of its binding")
        try:
            self.eligibility = Eligibility(cluster, request)
            self._pes = _candidates(cluster, request)
            # Parse every pattern now, so that a bad one cannot raise later, when a quota first reads it.
            for demand in (*self.eligibility.demands.values(), *self.eligibility.scoped.values()):
                if isinstance(demand.amount, str) and demand.resource.name != "hostname":
                    matches(demand.amount, "")
        except BadPattern as error:
            raise CannotJudge(str(error)) from None
        self._attempts: list[Attempt] = []

    def attempts(self) -> Iterator[Attempt]:
        """One for each PE that the job's pattern matches. Each is made when it is first needed."""
        if not self._attempts:
            self._attempts.append(Attempt(self.eligibility, self._pes[0]))
        return iter(self._attempts) if len(self._attempts) == len(self._pes) else self._each_attempt()

    def _each_attempt(self) -> Iterator[Attempt]:
        for number, pe in enumerate(self._pes):
            if number == len(self._attempts):
                self._attempts.append(Attempt(self.eligibility, pe))
            yield self._attempts[number]

    @cached_property
    def with_par(self) -> Fit | None:
        """The job with its slots split in any way, if it may have a `-par` that a JSV is not told of."""
        request, dialect = self.request, self.cluster.dialect
        if not (request.pe and request.may_have_par and (dialect.has_par or dialect.family is None)):
            return None
        return Fit(self.cluster, request._replace(allocation_rule=_ANY_SPLIT, may_have_par=False))

    def possible(self, queue: str | None = None) -> bool:
        """False only if the job can never run: anywhere, or with all its slots in `queue`."""
        return self.possible_without_par(queue) or bool(self.with_par and self.with_par.possible(queue))

    def possible_without_par(self, queue: str | None = None) -> bool:
        """As `possible`, for a job that keeps the allocation rule of its PE."""
        within = self.within(queue)
        for attempt in self.attempts():
            if attempt.possible(within):
                return True
        return queue is None and any(attempt.may_exceed_quota() for attempt in self.attempts())

    def certain(self, queue: str | None = None) -> bool:
        """True only if a placement was found that depends on nothing unknown."""
        within = self.within(queue)
        return any(attempt.certain(within) for attempt in self.attempts())

    def within(self, queue: str | None) -> int:
        """The instance groups of a queue, and those of `-masterq`, which `-q` does not restrict."""
        if queue is None:
            return _ANYWHERE
        instances = self.cluster.index.of_queue.get(queue, 0)
        return instances | self.eligibility.selection.masters if self.request.master_queues else instances


def _names_and_values(request: Request) -> str:
    words = [*request.queues, *request.master_queues, *request.slave_queues, request.pe or ""]
    for _, text in request.resources + request.master_resources + request.slave_resources:
        words.append(text)
    return "|".join(words)


def _check_size(named: str) -> None:
    if sum(map(named.count, "*?[")) > _MAX_WILDCARDS:
        raise CannotJudge(f"more than {_MAX_WILDCARDS} wildcards")
    if named.count("|") + named.count("&") > _MAX_NAMES:
        raise CannotJudge(f"more than {_MAX_NAMES} names and values")


def _candidates(cluster: Snapshot, request: Request) -> list[ParallelEnvironment | None]:
    scoped = request.master_resources or request.slave_resources or request.slave_queues
    if scoped and not (request.pe and cluster.dialect.scopes):
        raise CannotJudge("requests for only some of its tasks")
    if request.pe is None:
        if request.master_queues or request.slots != 1:
            raise CannotJudge("a master queue or several slots without a parallel environment")
        return [None]
    names = [request.pe] if request.pe in cluster.pes else [n for n in cluster.pes if matches(request.pe, n)]
    if not names:
        raise CannotJudge(f"the parallel environment {request.pe}, which the snapshot does not hold")
    if request.slots < 1:
        raise CannotJudge("a range that starts below one slot")
    for name in () if cluster.dialect.scopes else names:
        for key in _UNEQUAL_TASKS:
            if cluster.pes[name].attributes.get(key, "").upper() == "TRUE":
                raise CannotJudge(f"the way in which {name} charges resources to its tasks")
    if request.allocation_rule:
        return [replace(cluster.pes[name], allocation_rule=request.allocation_rule) for name in names]
    return [cluster.pes[name] for name in names]
