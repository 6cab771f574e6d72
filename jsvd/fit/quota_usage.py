"""Quotas that a job fits, but that are too full for it now."""

from __future__ import annotations

from collections.abc import Iterator

from jsvd.cluster.bits import bits, union
from jsvd.cluster.quotas import Limits
from jsvd.cluster.usage import QuotaUsage, Usage
from jsvd.fit.solver import Attempt, Fit

_MAX_HOSTS = 64
"""A quota for each host is looked at only for a job that can use this few."""


def full_quotas(fit: Fit) -> list[str]:
    """A phrase for each quota that keeps the job waiting; none if it has somewhere with room."""
    usage = fit.cluster.usage
    if usage is None or not usage.quotas:
        return []
    labelled, demands = fit.cluster.index.quotas.labelled, fit.screen.demands
    tight = union(
        labelled.get(rule, 0)
        for (rule, name), room in usage.least_room.items()
        if name in demands and room < (demands[name].ample or 0)
    )
    phrases: dict[str, str] = {}
    for attempt in fit.attempts() if tight else ():
        if not attempt.possible():
            continue
        free = attempt.masters
        for limits, places in fit.screen.rules(attempt.pe, attempt.places, tight):
            for line, full in _full(attempt, usage, limits, places & attempt.places):
                free &= ~full
                phrases.setdefault(limits.label, _phrase(fit, line))
        if free:
            return []
    return list(phrases.values())


def _full(attempt: Attempt, usage: Usage, limits: Limits, places: int) -> Iterator[tuple[QuotaUsage, int]]:
    """The rule's budgets that lack room, each with its places."""
    screen, rule = attempt.screen, limits.rule
    index = screen.cluster.index
    if not (places and (lines := usage.budgets(limits.label, braces := rule.braces()))):
        return
    own = (screen.request.user, screen.project, attempt.pe.name if attempt.pe else None)
    user, project, pe = (member if each else None for member, each in zip(own, braces, strict=False))
    for name, offers in limits.offers.items():
        demand = screen.demands.get(name)
        if not (demand and offers and offers[0].capacity):
            continue
        each_queue, each_host = offers[0].each_queue, offers[0].each_host
        queues = index.of_queue.items() if each_queue else [(None, places)]
        for queue, part in ((queue, places & own) for queue, own in queues if places & own):
            whole = not attempt.places & ~part and (not each_host or (attempt.pe and attempt.pe.single_host))
            slots = attempt.needed if whole and demand.resource.consumable == "YES" else 1
            found = None
            for host in _hosts(attempt, part) if each_host else [None]:
                found = lines.get((name, user, project, pe, queue, host))
                if found is None or found.used + slots * float(demand.amount) <= found.limit:
                    break
            else:
                if found:
                    yield found._replace(queue=queue, host=host), part


def _hosts(attempt: Attempt, places: int) -> list[str | None]:
    shares = [share for share in attempt.screen.selection.shares if (share.places | share.masters) & places]
    if sum(share.size for share in shares) > _MAX_HOSTS:
        return []
    names = attempt.screen.cluster.host_table.names
    return [names[position] for share in shares for position in bits(share.hosts)]


def _phrase(fit: Fit, line: QuotaUsage) -> str:
    resource = fit.cluster.complexes[line.resource]
    where = "".join(f" {word} {name}" for word, name in (("in", line.queue), ("on", line.host)) if name)
    used, limit = resource.show(line.used), resource.show(line.limit)
    return f"quota {line.rule} has {used} of {limit} {line.resource} in use{where}"
