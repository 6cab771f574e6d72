"""Parallel jobs that fit, but that the scheduler may leave waiting.

When it sizes a quota rule for a parallel job, it also compares the job's requests with the limits, name and
host of the first queue instance that it visits. A mismatch is remembered as the rule's answer for every
instance that shares the allowance. If `-q` names only those that match, the others are not visited.

And once a rule has refused the job in one instance, the scheduler passes over the rule's whole queue or host.
It spares what an earlier rule covers, but overlooks one that has a `pes` filter. The same `-q` avoids that.
"""

from __future__ import annotations

from jsvd.cluster.bits import union
from jsvd.cluster.grouping import BUILT_IN
from jsvd.fit.limits import Obstacle
from jsvd.fit.request import CannotJudge, Request
from jsvd.fit.solver import Attempt, Fit

_MAX_LIST = 4000
"""Characters of one queue list, well below the longest line that the engine survives."""


def starving_quota(fit: Fit) -> str | None:
    """The name of the quota rule that may keep the job waiting for ever, if there is one."""
    if fit.request.pe is None or not fit.cluster.dialect.has_quota_faults:
        return None
    index = fit.cluster.index
    for attempt in fit.attempts():
        if attempt.masters and (overreaching := _overreaching(attempt)):
            return next(iter(overreaching))
        if not (attempt.masters and (mismatched := _visited_mismatches(attempt))):
            continue
        for limits, instances in fit.eligibility.rules(attempt.pe, mismatched):
            offer = next((o for offers in limits.offers.values() for o in offers if o.capacity), None)
            if offer is None or not instances & attempt.instances:
                continue
            # Each part is the instance groups that share one allowance of the rule, and so one answer.
            parts = [instances]
            if offer.each_queue:
                parts = [p & own for p in parts for own in index.of_queue.values() if p & own & mismatched]
            if offer.each_host:
                parts = [p & own for p in parts for own in index.of_kind if p & own & mismatched]
            if any(part & attempt.instances for part in parts):
                return limits.label
    return None


def narrowed(fit: Fit, checked: bool = True) -> Request | None:
    """The request with only the eligible instances in its queue lists; None if that is too long or fails.

    Unless `checked`, lists that keep all that the job could use are not tried, which is most of the work.
    """
    attempts = [attempt for attempt in (fit.with_par or fit).attempts() if attempt.possible()]
    request = with_eligible_queues(fit, attempts)
    if not request or max(len(",".join(request.queues)), len(",".join(request.master_queues))) > _MAX_LIST:
        return None
    # The lists leave out what suits only the other tasks, so it must be sure that they do not need it.
    loses_slots = any(attempt.instances & _mismatched(attempt) for attempt in attempts)
    if not (checked or loses_slots or request.master_queues):
        return request
    try:
        trial = Fit(fit.cluster, request)
        safe = trial.certain() and not fit.with_par if loses_slots else trial.possible()
        return request if safe else None
    except CannotJudge:  # too many names
        return None


def with_eligible_queues(fit: Fit, attempts: list[Attempt], queue: str | None = None) -> Request | None:
    """The request with only the eligible instances, of all queues or of one, in its queue lists."""
    selection, request = fit.eligibility.selection, fit.request
    if request.slave_queues:
        return None  # qmaster refuses -q beside it
    mismatched = union(_mismatched(attempt) for attempt in attempts)
    eligible = union(attempt.instances for attempt in attempts) & ~mismatched
    queues = _entries(fit, selection.queues, eligible & fit.within(queue), mismatched)
    masters = request.master_queues and _entries(fit, selection.master_queues, eligible, mismatched)
    if not queues or bool(masters) != bool(request.master_queues):
        return None
    return request._replace(queues=queues, master_queues=masters)


def _built_in(obstacle: Obstacle) -> bool:
    offer = obstacle.offer
    return bool(offer and offer.level == "queue" and not offer.capacity and obstacle.resource in BUILT_IN)


def _mismatched(attempt: Attempt) -> int:
    """The instance groups that the scheduler must be kept from visiting."""
    return _refused_by_built_in(attempt) | union(_overreaching(attempt).values())


def _refused_by_built_in(attempt: Attempt) -> int:
    """The instance groups whose built-in queue attributes, such as h_rt or qname, refuse the job."""
    return union([obstacle.instances for obstacle in attempt.obstacles if _built_in(obstacle)])


def _overreaching(attempt: Attempt) -> dict[str, int]:
    """The quota rules that may make the scheduler pass over instances that fit, and where each refuses."""
    found: dict[str, int] = {}
    if not (suspects := attempt.index.quotas.after_pe_rule):
        return found
    for obstacle in attempt.obstacles:
        rule = obstacle.offer and obstacle.offer.quota
        if rule in suspects and rule and attempt.eligibility.skipped_after(rule) & attempt.instances:
            found[rule] = found.get(rule, 0) | obstacle.instances
    return {rule: where for rule, where in found.items() if _visited(attempt, where)}


def _visited_mismatches(attempt: Attempt) -> int:
    """The instance groups that the scheduler may visit and find a mismatch in."""
    selection, index = attempt.eligibility.selection, attempt.index
    instances = _refused_by_built_in(attempt)
    if "hostname" in attempt.eligibility.demands:
        for hosts, named in (*selection.queues.items(), *selection.master_queues.items()):
            instances |= named & index.on_hosts(hosts & ~selection.hosts)
    return instances and _visited(attempt, instances)


def _visited(attempt: Attempt, instances: int) -> int:
    """The scheduler rules out an instance for some reasons before it looks at quotas."""
    before = ("unlisted", "ambiguous", "user", "project", "pe_list", "forced")
    return instances & ~union(o.instances for o in attempt.obstacles if o.kind in before)


def _entries(fit: Fit, named: dict[int, int], eligible: int, mismatched: int) -> tuple[str, ...]:
    """A short `-q` list that names the eligible instances and none of the mismatched ones.

    It uses a whole queue where it can, then host groups, then single hosts.
    """
    cluster, index, allowed = fit.cluster, fit.cluster.index, fit.eligibility.selection.hosts
    entries: list[str] = []
    for queue, instances in index.of_queue.items():
        if not instances & eligible:
            continue
        hosts = allowed & union(on for on, where in named.items() if where & instances)
        wanted = hosts & index.hosts_of(instances & eligible)
        harmful = index.hosts_of(instances & mismatched) | (index.hosts_of_queue[queue] & ~hosts)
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
