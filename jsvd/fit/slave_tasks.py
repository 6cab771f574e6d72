"""What Open Cluster Scheduler makes of `-scope slave -l`: requests for all tasks but the master."""

from __future__ import annotations

from jsvd.cluster.model import ParallelEnvironment
from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.limits import Demand, Limits, SlotCap


def add_slave_limits(
    cluster: Snapshot,
    pe: ParallelEnvironment,
    demand: Demand,
    master: Demand | None,
    found: Limits,
    limits: Limits,
) -> None:
    """`found` has the limits that `demand` would have if all tasks made it. Add its real ones to `limits`.

    `master` is what the master task needs of the same resource.

    The scheduler refuses an instance that fails the request even to the master task, so the obstacles stand.
    A cap may hold one slot more, the master's, or fewer, because of what the master uses. With
    `ign_sreq_on_mhost` the request may not count at all on the master's host, so the instances that fail it
    can have the slots of one host. The same is assumed of a version that may have fixed that refusal.
    """
    exempt = pe.attributes.get("ign_sreq_on_mhost", "").upper() == "TRUE"
    exempt |= not cluster.dialect.holds_master_to_slave_requests
    failing = 0
    for obstacle in found.obstacles:
        if exempt and not (obstacle.offer and obstacle.offer.level == "global"):
            failing |= obstacle.instances
        else:
            limits.obstacles.append(obstacle)
    if failing:
        limits.doubts.append(SlotCap(0, failing, True, False))
        one_host = pe.slots_per_host or cluster.index.most_slots_on_a_host
        limits.caps.append(SlotCap(one_host, failing, False, False, demand))
    for cap in found.caps:
        assert cap.offer and cap.demand
        left = float(cap.offer.value) - (float(master.amount) if master else 0)
        beside_master = int(max(left, 0) / float(cap.demand.amount)) + pe.job_is_first_task
        limits.doubts.append(cap._replace(slots=min(cap.slots, beside_master)))
        if not exempt:
            holds_master = pe.single_host and cap.offer.level in ("host", "global")
            most = beside_master if holds_master else cap.slots + pe.job_is_first_task
            limits.caps.append(cap._replace(slots=most))
