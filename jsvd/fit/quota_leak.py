"""Parallel jobs that do not fit, but that Son of Grid Engine may start all the same.

When a quota rule closes a whole queue to a parallel job, the scheduler stops checking that queue's other
instances, and yet leaves each marked as good for one slot, which may be the master's. It takes such a slot on
any host where another queue has room, though never more slots there than the other queues have.
"""

from __future__ import annotations

from jsvd.cluster.bits import union
from jsvd.cluster.model import ParallelEnvironment
from jsvd.fit.eligibility import Budget, Eligibility, Obstacle
from jsvd.fit.placement import Placement
from jsvd.fit.selection import Share


def may_slip_through(
    screen: Eligibility,
    pe: ParallelEnvironment,
    obstacles: list[Obstacle],
    budgets: list[Budget],
    needed: int,
) -> bool:
    """Whether the needed slots might be found with the help of such instances."""
    index = screen.cluster.index
    rules, leaks = set(), 0
    for obstacle in obstacles:
        if obstacle.offer and (closed := _closed_whole(screen, obstacle, obstacle.offer.quota)):
            rules.add(obstacle.offer.quota)
            leaks |= closed
    if not leaks:
        return False
    checked = [o for o in obstacles if not _unchecked(o, rules)]
    places = index.everywhere & ~union(o.places for o in obstacles if not o.master_only)
    leaks &= ~union(o.places for o in checked if not o.master_only)
    leaks &= union(kind for kind in index.of_kind if kind & places) if leaks else 0
    masters = places & ~union(o.places for o in obstacles) | leaks & ~union(o.places for o in checked)
    if not (leaks and masters):
        return False

    def holds(shares: list[Share], limits: list[Budget], places: int, masters: int) -> bool:
        if not any(share.masters & masters for share in shares):
            return False
        placement = Placement(pe, shares, limits, index.of_queue.values(), places, masters)
        built = placement.build(needed)
        return built >= needed or placement.bound(built).slots >= needed

    shares = screen.selection.shares
    others = [budget for budget in budgets if not (budget.offer and budget.offer.quota in rules)]
    with_leaks = [*others, Budget(1, leaks, True, True)]
    # What the other queues have on a host is summed with no thought for the quotas that they share.
    apart = [b._replace(each_host=True, each_queue=True) if b.offer and b.offer.quota else b for b in budgets]
    anywhere = [s._replace(places=s.places | s.masters, masters=s.places | s.masters) for s in shares]
    parts = [kind for kind in index.of_kind if kind & leaks] if pe.single_host else [index.everywhere]
    return any(
        holds(anywhere, apart, places & part, places & part)
        and holds(shares, with_leaks, (places | leaks) & part, masters & part)
        for part in parts
    )


def _closed_whole(screen: Eligibility, obstacle: Obstacle, rule: str | None) -> int:
    """A consumable that the job asks for itself leaves no such instance."""
    if rule is None or (obstacle.kind == "value" and screen.demands[obstacle.subject].explicit):
        return 0
    return obstacle.places & screen.cluster.index.quotas.closes[rule]


def _unchecked(obstacle: Obstacle, rules: set[str | None]) -> bool:
    """What the scheduler would have found only by looking at the instance."""
    if (offer := obstacle.offer) is None:
        return obstacle.kind == "missing"
    return offer.level == "queue" or offer.quota in rules or (offer.level == "quota" and obstacle.master_only)
