"""Parallel jobs that fit, but that Son of Grid Engine may leave waiting.

When it sizes a quota rule for a parallel job, it also compares the job's requests with the limits, name and
host of the first queue instance that it visits. A mismatch is remembered as the rule's answer for every
instance that shares the budget. Naming only those that match, with `-q`, keeps the others from being visited.
"""

from __future__ import annotations

from jsvd.cluster.bits import union
from jsvd.cluster.grouping import BUILT_IN
from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.eligibility import Obstacle
from jsvd.fit.request import CannotJudge, Request
from jsvd.fit.solver import Attempt, Fit

_MAX_LIST = 4000
"""Characters of one queue list, well below the longest line that the engine survives."""


def starving_quota(fit: Fit) -> str | None:
    """The quota rule through which the job may starve."""
    if fit.request.pe is None or not fit.cluster.dialect.has_quota_faults:
        return None
    index = fit.cluster.index
    for attempt in fit.attempts():
        if not (attempt.masters and (spoiling := _spoiling(attempt))):
            continue
        for limits, places in fit.screen.rules(attempt.pe, spoiling):
            offer = next((o for offers in limits.offers.values() for o in offers if o.capacity), None)
            if offer is None or not places & attempt.places:
                continue
            budgets = [places]
            for each, parts in (
                (offer.each_queue, index.of_queue.values()),
                (offer.each_host, index.of_kind),
            ):
                if each:
                    budgets = [b & part for b in budgets for part in parts if b & part & spoiling]
            if any(budget & attempt.places for budget in budgets):
                return limits.label
    return None


def narrowed(fit: Fit) -> Request | None:
    """The request with only the eligible instances in its queue lists, if that is seen to fit as well."""
    request = with_eligible_queues(fit, [attempt for attempt in fit.attempts() if attempt.possible()])
    if request is None:
        return None
    if max(len(",".join(entries)) for entries in (request.queues, request.master_queues)) > _MAX_LIST:
        return None
    try:
        return request if Fit(fit.cluster, request).possible() else None
    except CannotJudge:  # too many names
        return None


def with_eligible_queues(fit: Fit, attempts: list[Attempt], queue: str | None = None) -> Request | None:
    """The request with only the eligible instances, of all queues or of one, in its queue lists."""
    selection, request = fit.screen.selection, fit.request
    spoiling = union(_mismatched(attempt) for attempt in attempts)
    eligible = union(attempt.places for attempt in attempts) & ~spoiling
    queues = _entries(fit.cluster, selection.queues, selection.hosts, eligible & fit.within(queue), spoiling)
    masters = request.master_queues and _entries(
        fit.cluster, selection.master_queues, selection.hosts, eligible, spoiling
    )
    if not queues or bool(masters) != bool(request.master_queues):
        return None
    return request._replace(queues=queues, master_queues=masters)


def _built_in(obstacle: Obstacle) -> bool:
    offer = obstacle.offer
    return bool(offer and offer.level == "queue" and not offer.capacity and obstacle.resource in BUILT_IN)


def _mismatched(attempt: Attempt) -> int:
    return union(obstacle.places for obstacle in attempt.obstacles if _built_in(obstacle))


def _spoiling(attempt: Attempt) -> int:
    """The places that the scheduler may visit and find a mismatch in."""
    selection, kinds = attempt.screen.selection, attempt.screen.cluster.kinds
    places = _mismatched(attempt)
    if "hostname" in attempt.screen.demands:
        index = attempt.screen.cluster.index
        for hosts, named in (*selection.queues.items(), *selection.master_queues.items()):
            others = hosts & ~selection.hosts
            places |= named & union(
                own for k, own in zip(kinds, index.of_kind, strict=True) if k.mask & others
            )
    before = ("unlisted", "ambiguous", "user", "project", "pe_list", "forced")
    return places and places & ~union(o.places for o in attempt.obstacles if o.kind in before)


def _entries(
    cluster: Snapshot, named: dict[int, int], allowed: int, eligible: int, spoiling: int
) -> tuple[str, ...]:
    """A queue list for the eligible places, in the fewest words that take in no spoiling instance."""
    index = cluster.index
    kinds = list(zip(cluster.kinds, index.of_kind, strict=True))
    entries: list[str] = []
    for queue, places in index.of_queue.items():
        if not places & eligible:
            continue
        hosts = allowed & union(on for on, where in named.items() if where & places)
        wanted = hosts & union(kind.mask for kind, own in kinds if own & places & eligible)
        harmful = union(kind.mask for kind, own in kinds if own & places & spoiling)
        harmful |= index.hosts_of_queue[queue] & ~hosts
        if wanted and not harmful:
            entries.append(queue)
            continue
        groups = [g for g in cluster.host_groups.values() if g.mask & wanted and not g.mask & harmful]
        for group in sorted(groups, key=lambda g: (g.mask & wanted).bit_count(), reverse=True):
            if (group.mask & wanted).bit_count() > 1:
                entries.append(f"{queue}@{group.name}")
                wanted &= ~group.mask
        entries += (f"{queue}@{host}" for host in cluster.host_table.names_in(wanted))
    return tuple(entries)
