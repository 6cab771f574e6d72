"""A binding as a constraint: from 9.1 on, Open Cluster Scheduler starts a job only where it can bind it."""

from __future__ import annotations

from jsvd.cluster.cores import COUNTED_UNITS
from jsvd.cluster.model import ParallelEnvironment
from jsvd.cluster.offers import Offer
from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.limits import Limits, Obstacle, SlotCap
from jsvd.fit.request import Request
from jsvd.job.binding import BindingRequest


def check_binding(cluster: Snapshot, request: Request, pe: ParallelEnvironment | None, limits: Limits) -> int:
    """Add the binding's obstacles and caps. Returns the instance groups where it is in doubt."""
    settings = cluster.binding
    # A JSV cannot tell `-bamount 0` from no binding, so the implicit one is never a cause of rejection.
    implicit = BindingRequest(1, settings.default_unit, True, False) if settings.implicit else None
    binding = request.binding or implicit
    if binding is None:
        return 0
    # It is also sent the unit C for a job that gave none, and that will get the default unit.
    readings = {binding.unit, settings.default_unit if binding.unit == "C" else binding.unit}
    exact = binding.unit in COUNTED_UNITS and not binding.filtered
    uncertain = 0
    for counts, instances in cluster.index.units(frozenset(readings)).items():
        if counts is None:  # qconf shows no topology while a host is down, but the scheduler remembers it
            uncertain |= instances & ~cluster.index.reporting if settings.on_any_host else instances
            continue
        fewest, most = counts
        if not exact or fewest < binding.amount:
            uncertain |= instances
        if binding.per_slot and pe:
            # A fault: under $round_robin, the scheduler binds no second slot on a host.
            sure = min(fewest // binding.amount, 1 if pe.allocation_rule == "$round_robin" else fewest)
            limits.doubts.append(SlotCap(sure, instances, True, False))
        if not request.binding:
            continue
        offer = Offer("host", float(most), instances, True, True, False)
        if most < binding.amount:
            limits.obstacles.append(Obstacle("binding", instances, offer=offer, gap=-most))
        elif binding.per_slot and pe:
            limits.caps.append(SlotCap(most // binding.amount, instances, True, False, None, offer))
    return uncertain
