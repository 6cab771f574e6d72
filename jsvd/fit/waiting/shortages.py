"""Finds the queue instances that have less room now than a job needs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from jsvd.cluster.bits import bits, union
from jsvd.cluster.current_usage import QuotaUsage, Usage
from jsvd.cluster.occupancy import STATES, FreeAmount, Occupancy
from jsvd.cluster.quotas import IndexedRule
from jsvd.fit.limits import Demand
from jsvd.fit.solver import Attempt

HostsByQueue = dict[str, int]
"""Queue instances: for each cluster queue, a set of hosts."""


class Cause(NamedTuple):
    """What some shortages have in common. `kind` is that of a `Reason`."""

    kind: str
    resource: str = ""
    quota: str = ""


class Shortage(NamedTuple):
    """The job can have only `slots` slots in these queue instances: in total, or in each if `each_host`."""

    queue_hosts: HostsByQueue
    slots: int = 0
    each_host: bool = True
    queue: str | None = None
    """Set if the limit is that of one queue's instances. Otherwise a host's queues share it."""
    master_only: bool = False
    demand: Demand | None = None
    free: float = 0
    detail: str | QuotaUsage = ""
    """An alarm's reason, or a quota's line."""


class Shortages:
    """The shortages of one attempt, by cause. The causes come in the order in which to give them."""

    def __init__(self, attempt: Attempt, usage: Usage, occupancy: Occupancy) -> None:
        self.attempt, self.cluster, self.occupancy = attempt, attempt.cluster, occupancy
        self.queue_hosts = self.queue_hosts_of(attempt.instances)
        """Where the job could have a slot on an empty cluster."""
        self.causes: dict[Cause, list[Shortage]] = defaultdict(list)
        eligibility = attempt.eligibility
        self._demands = [*eligibility.demands.values(), *eligibility.scoped.values()]
        self._check_states()
        for limits, instances in eligibility.rules(attempt.pe, attempt.instances):
            self._check_quota(usage, limits, self.queue_hosts_of(instances & attempt.instances))
        if attempt.pe:
            free = max(0, attempt.pe.slots - occupancy.pe_slots.get(attempt.pe.name, 0))
            self._add(Cause("pe"), Shortage(self.queue_hosts, free, each_host=False, free=free))
        for resource in self.cluster.complexes.values():
            if resource.relop == "EXCL":
                self._check_exclusive(resource.name)
        self._check_slots()
        for demand in self._demands:
            self._check_resource(demand)

    def queue_hosts_of(self, instances: int) -> HostsByQueue:
        """The queue instances of these instance groups that the job's lists of queues and hosts allow."""
        queue_hosts: HostsByQueue = defaultdict(int)
        for host_set in self.attempt.eligibility.selection.host_sets:
            for position in bits((host_set.instances | host_set.masters) & instances):
                queue_hosts[self.cluster.index.queue_at(position)] |= host_set.hosts
        return {queue: queue_hosts[queue] for queue in self.cluster.queues if queue in queue_hosts}

    def _add(self, cause: Cause, shortage: Shortage) -> None:
        if shortage.queue_hosts and shortage.slots < self.attempt.needed:
            self.causes[cause].append(shortage)

    def _check_states(self) -> None:
        for letter, kind in STATES.items():
            for queue in self.queue_hosts:
                for same in self.occupancy.instances(queue):
                    # A host that is down reports no load, which also raises an alarm.
                    if letter in same.state and not (kind == "overloaded" and "u" in same.state):
                        queue_hosts = _restricted_to(self.queue_hosts, same.hosts, queue)
                        self._add(Cause(kind), Shortage(queue_hosts, queue=queue, detail=same.alarm))

    def _check_quota(self, usage: Usage, limits: IndexedRule, queue_hosts: HostsByQueue) -> None:
        eligibility, pe = self.attempt.eligibility, self.attempt.pe
        braces = limits.rule.braces()
        own = (eligibility.request.user, eligibility.project, pe.name if pe else None)
        mine = [member if each else None for member, each in zip(own, braces, strict=False)]
        for (name, *members, queue, host), line in usage.allowances(limits.label, braces).items():
            for demand in self._demands if members == mine else ():
                if demand.resource.name == name and demand.resource.consumable != "NO":
                    hosts = self.cluster.host_table.matching(host) if host else -1
                    found = self._shortage(
                        demand, FreeAmount(line.limit - line.used, False, hosts), queue, queue_hosts
                    )
                    detail = line._replace(queue=queue, host=host)
                    cause = Cause("quota", demand.resource.name, limits.label)
                    self._add(cause, found._replace(each_host=host is not None, detail=detail))

    def _check_exclusive(self, name: str) -> None:
        """The engine shows 0 where a job has exclusive use, and 1 elsewhere, even if other jobs run there.

        It also shows 0 where the resource is set to false, and there it keeps no job out.
        """
        occupancy = self.occupancy
        offers = self.cluster.index.offers.get(name, ())
        wanted = next((d for d in self._demands if d.resource.name == name and d.amount), None)
        busy = {
            q: union(same.hosts for same in occupancy.instances(q) if same.used) for q in self.cluster.queues
        }
        for queue, left in self._levels(name):
            if left.amount <= 0:
                level = "queue" if queue else "host"
                offered = union(offer.instances for offer in offers if offer.value and offer.level == level)
                queue_hosts = _restricted_to(
                    self.queue_hosts_of(self.attempt.instances & offered), left.hosts, queue
                )
                self._add(Cause("taken", name), Shortage(queue_hosts, queue=queue))
            elif wanted:
                hosts = left.hosts & (busy[queue] if queue else union(busy.values()))
                queue_hosts = _restricted_to(self.queue_hosts, hosts, queue)
                self._add(Cause("exclusive", name), Shortage(queue_hosts, 0, True, queue, wanted.master_only))

    def _check_slots(self) -> None:
        for queue in self.queue_hosts:
            for same in self.occupancy.instances(queue):
                queue_hosts = _restricted_to(self.queue_hosts, same.hosts, queue)
                if same.reserved:
                    free = max(0, same.total - same.reserved)
                    self._add(Cause("reservation"), Shortage(queue_hosts, free, queue=queue, free=free))
        for queue in self.queue_hosts:
            for same in self.occupancy.instances(queue):
                queue_hosts, free = (
                    _restricted_to(self.queue_hosts, same.hosts, queue),
                    max(0, same.total - same.used),
                )
                self._add(Cause("slots", "slots"), Shortage(queue_hosts, free, queue=queue, free=free))

    def _check_resource(self, demand: Demand) -> None:
        name = demand.resource.name
        if demand.resource.relop != "<=" or isinstance(demand.amount, str):
            return
        shared = self.occupancy.free_in_cluster(name)
        if shared and (demand.explicit or not shared.measured):
            self._add(
                Cause("shared", name),
                self._shortage(demand, shared, None, self.queue_hosts)._replace(each_host=False),
            )
        for queue, left in self._levels(name):
            if demand.explicit or not left.measured:
                kind = "slots" if name == "slots" else "load" if left.measured else "consumable"
                self._add(Cause(kind, name), self._shortage(demand, left, queue, self.queue_hosts))

    def _levels(self, name: str) -> Iterator[tuple[str | None, FreeAmount]]:
        for queue in (None, *self.queue_hosts):
            for left in self.occupancy.free(name, queue):
                yield queue, left

    def _shortage(self, demand: Demand, left: FreeAmount, queue: str | None, among: HostsByQueue) -> Shortage:
        slots = min(_slots_in(demand, left.amount), self.attempt.needed)
        queue_hosts = _restricted_to(among, left.hosts, queue) if slots < self.attempt.needed else {}
        return Shortage(queue_hosts, int(slots), True, queue, demand.master_only, demand, max(0, left.amount))


def _restricted_to(queue_hosts: HostsByQueue, hosts: int, queue: str | None = None) -> HostsByQueue:
    """Those of the queue instances that are on these hosts, and in this queue if one is given."""
    return {name: own & hosts for name, own in queue_hosts.items() if own & hosts and queue in (None, name)}


def _slots_in(demand: Demand, free: float) -> float:
    """An upper bound on the job's slots that `free` of a resource is enough for."""
    resource, amount = demand.resource, float(demand.amount)
    if not amount or not math.isfinite(free) or resource.relop != "<=":
        return math.inf
    if resource.type == "MEMORY" and free >= 1:  # the engine rounds it to three decimals of its unit
        free += 0.0005 * 1024 ** int(math.log(free, 1024))
    if resource.consumable == "YES" and not demand.master_only:
        return max(0, free / amount + 1e-9) // 1 + (demand.scope == "slave")
    return math.inf if amount <= free or demand.scope == "slave" else 0
