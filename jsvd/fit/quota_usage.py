"""Quotas that a job fits, but that are too full for it now."""

from __future__ import annotations

from collections.abc import Iterator

from jsvd.cluster.bits import bits, union
from jsvd.cluster.current_usage import QuotaUsage, Usage
from jsvd.cluster.quotas import IndexedRule
from jsvd.fit.solver import Attempt, Fit

_MAX_HOSTS = 64
"""A per-host quota is checked only if the job can use at most this many hosts."""


def full_quotas(fit: Fit) -> list[str]:
    """A phrase for each quota that keeps the job waiting; none if the job has room somewhere."""
    usage = fit.cluster.usage
    if usage is None or not usage.quotas:
        return []
    labelled, demands = fit.cluster.index.quotas.labelled, fit.eligibility.demands
    tight = union(
        labelled.get(rule, 0)
        for (rule, name), room in usage.least_room.items()
        if name in demands and room < (demands[name].enough or 0)
    )
    phrases: dict[str, str] = {}
    for attempt in fit.attempts() if tight else ():
        if not attempt.possible():
            continue
        free = attempt.masters
        for limits, instances in fit.eligibility.rules(attempt.pe, attempt.instances, tight):
            for line, full in _full(attempt, usage, limits, instances & attempt.instances):
                free &= ~full
                phrases.setdefault(limits.label, _phrase(fit, line))
        if free:
            return []
    return list(phrases.values())


def _full(
    attempt: Attempt, usage: Usage, limits: IndexedRule, instances: int
) -> Iterator[tuple[QuotaUsage, int]]:
    """The qquota lines of this rule that have no room for the job, each with its instance groups."""
    eligibility, rule = attempt.eligibility, limits.rule
    index = eligibility.cluster.index
    if not (instances and (lines := usage.allowances(limits.label, braces := rule.braces()))):
        return
    own = (eligibility.request.user, eligibility.project, attempt.pe.name if attempt.pe else None)
    user, project, pe = (member if each else None for member, each in zip(own, braces, strict=False))
    single_host = attempt.pe and attempt.pe.single_host
    for name, offers in limits.offers.items():
        demand = eligibility.demands.get(name)
        if not (demand and offers and offers[0].capacity):
            continue
        each_queue, each_host = offers[0].each_queue, offers[0].each_host
        queues = index.of_queue.items() if each_queue else [(None, instances)]
        for queue, covered in ((queue, instances & own) for queue, own in queues if instances & own):
            # The job needs all its slots from this allowance only if it can use no other.
            whole = not attempt.instances & ~covered and (single_host or not each_host)
            slots = attempt.needed if whole and demand.resource.consumable == "YES" else 1
            found = None
            for host in _hosts(attempt, covered) if each_host else [None]:
                found = lines.get((name, user, project, pe, queue, host))
                if found is None or found.used + slots * float(demand.amount) <= found.limit:
                    break
            else:
                if found:
                    yield found._replace(queue=queue, host=host), covered


def _hosts(attempt: Attempt, instances: int) -> list[str | None]:
    host_sets = [s for s in attempt.eligibility.selection.host_sets if (s.instances | s.masters) & instances]
    if sum(host_set.size for host_set in host_sets) > _MAX_HOSTS:
        return []
    names = attempt.cluster.host_table.names
    return [names[position] for host_set in host_sets for position in bits(host_set.hosts)]


def _phrase(fit: Fit, line: QuotaUsage) -> str:
    resource = fit.cluster.complexes[line.resource]
    where = "".join(f" {word} {name}" for word, name in (("in", line.queue), ("on", line.host)) if name)
    used, limit = resource.show(line.used), resource.show(line.limit)
    return f"quota {line.rule} has {used} of {limit} {line.resource} in use{where}"
