"""Parallel jobs that do not fit, but that the scheduler may start all the same.

When a quota rule closes a whole queue to a parallel job, the scheduler stops checking that queue's other
instances, and yet leaves each marked as good for one slot, which may be the master's. It takes such a slot on
any host where another queue has room, though never more slots there than the other queues have.
"""

from __future__ import annotations

from jsvd.cluster.bits import union
from jsvd.cluster.model import ParallelEnvironment
from jsvd.fit.eligibility import Eligibility
from jsvd.fit.limits import Obstacle, SlotCap
from jsvd.fit.placement import Placement
from jsvd.fit.selection import HostSet


def may_fit_through_leak(
    eligibility: Eligibility,
    pe: ParallelEnvironment,
    obstacles: list[Obstacle],
    caps: list[SlotCap],
    slots: int,
) -> bool:
    """Whether the job might get its slots with the help of the instances that were left unchecked."""
    index = eligibility.cluster.index
    rules, leaks = set(), 0
    for obstacle in obstacles:
        if obstacle.offer and (closed := _closed_whole(eligibility, obstacle, obstacle.offer.quota)):
            rules.add(obstacle.offer.quota)
            leaks |= closed
    if not leaks:
        return False
    checked = [o for o in obstacles if not _unchecked(o, rules)]
    instances = index.everywhere & ~union(o.instances for o in obstacles if not o.master_only)
    leaks &= ~union(o.instances for o in checked if not o.master_only)
    leaks &= union(kind for kind in index.of_kind if kind & instances) if leaks else 0
    masters = instances & ~union(o.instances for o in obstacles)
    masters |= leaks & ~union(o.instances for o in checked)
    if not (leaks and masters):
        return False

    def holds(host_sets: list[HostSet], limits: list[SlotCap], instances: int, masters: int) -> bool:
        if not any(host_set.masters & masters for host_set in host_sets):
            return False
        placement = Placement(pe, host_sets, limits, index.of_queue.values(), instances, masters)
        built = placement.build(slots)
        return built >= slots or placement.bound(built).slots >= slots

    host_sets = eligibility.selection.host_sets
    others = [cap for cap in caps if not (cap.offer and cap.offer.quota in rules)]
    with_leaks = [*others, SlotCap(1, leaks, True, True)]
    # The scheduler adds up the other queues' slots on a host as if they shared no quota.
    apart = [b._replace(each_host=True, each_queue=True) if b.offer and b.offer.quota else b for b in caps]
    anywhere = [s._replace(instances=(both := s.instances | s.masters), masters=both) for s in host_sets]
    scopes = [kind for kind in index.of_kind if kind & leaks] if pe.single_host else [index.everywhere]
    return any(
        holds(anywhere, apart, instances & scope, instances & scope)
        and holds(host_sets, with_leaks, (instances | leaks) & scope, masters & scope)
        for scope in scopes
    )


def _closed_whole(eligibility: Eligibility, obstacle: Obstacle, rule: str | None) -> int:
    """The instance groups that this quota rule leaves unchecked.

    There are none if the obstacle is a consumable that the job asks for explicitly.
    """
    demand = eligibility.demand(obstacle.resource or "", obstacle.scope)
    if rule is None or (obstacle.kind == "value" and demand and demand.explicit):
        return 0
    return obstacle.instances & eligibility.cluster.index.quotas.closes[rule]


def _unchecked(obstacle: Obstacle, rules: set[str | None]) -> bool:
    """What the scheduler would have found only by looking at the instance."""
    if (offer := obstacle.offer) is None:
        return obstacle.kind == "missing"
    return offer.level == "queue" or offer.quota in rules or (offer.level == "quota" and obstacle.master_only)
