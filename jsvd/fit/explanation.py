"""What a user is told: why a job can never run, and how it fares in each queue."""

from __future__ import annotations

import math
from itertools import chain, islice

from jsvd.cluster.bits import lowest, union
from jsvd.fit.messages import (
    job_title,
    listed,
    nowhere_text,
    obstacle_text,
    range_text,
    shortage_text,
    slots_asked,
)
from jsvd.fit.nearest import Near, Ranking
from jsvd.fit.remedy import remedies
from jsvd.fit.solver import Attempt, Fit

_MAX_CAUSES = 6
_MAX_MISSED = 3
_MAX_PES = 3


def rejection(fit: Fit, narrowing: bool = False) -> str:
    """The causes and the remedies, for a job that is not `possible`."""
    request = fit.request
    where = f" in {listed(request.queues, 'or')[:200]}" if request.queues else ""
    advice = ", or ".join(remedy.text for remedy in remedies(fit, narrowing))
    advice = advice[0].upper() + advice[1:] if advice else "Ask the cluster's administrators for help"
    return f"{job_title(request)} can never run{where}: {why_not(fit)}. {advice}."


def slot_list_advice(fit: Fit, client: bool) -> str | None:
    """For a job that is not `possible`, but might be if its range is only one of a list, as in `2,64`.

    A client JSV is sent any one of the ranges. A server JSV is sent the lowest, so a later one can help only
    where the allocation rule is a number.
    """
    request = fit.request
    if not any(attempt.pe and (client or not attempt.in_range) for attempt in fit.attempts()):
        return None
    unseen = request._replace(slots=1 if client else request.slots, max_slots=math.inf)
    if not Fit(fit.cluster, unseen).possible():
        return None
    seen = slots_asked(request)
    return f"If you gave a list of slot counts, only {seen} was judged: take that out of the list."


def why_not(fit: Fit, queue: str | None = None) -> str:
    """The causes that keep a job out of the cluster, or out of one queue."""
    within = fit.within(queue)
    if not fit.cluster.index.everywhere & within:
        return f"{queue} has no hosts" if queue else "the cluster has no queue instances"
    attempts = sorted(fit.attempts(), key=lambda attempt: not attempt.masters & within)[:_MAX_PES]
    causes = list(dict.fromkeys(cause for attempt in attempts for cause in _causes(attempt, within)))
    return "; ".join(causes[:_MAX_CAUSES] + ["and more"] * (len(causes) > _MAX_CAUSES))


def by_queue(fit: Fit) -> list[str]:
    """A line for each cluster queue, taken alone."""
    lines = []
    for queue, places in fit.cluster.index.of_queue.items():
        if places and not places & fit.screen.selection.listed:
            lines.append(f"{queue}: no: it is not among the queues asked for")
        elif not fit.possible(queue):
            lines.append(f"{queue}: no: {why_not(fit, queue)}")
        elif fit.certain(queue):
            lines.append(f"{queue}: fits{_hosts(fit, places)}")
        else:
            lines.append(f"{queue}: may fit, depending on load values, -now or the order of placement")
    if fit.possible() and not any(map(fit.possible, fit.cluster.queues)):
        lines.append(f"several queues together: {'fits' if fit.certain() else 'may fit'}")
    return lines


def _hosts(fit: Fit, places: int) -> str:
    hosts = 0
    for attempt in fit.attempts():
        for share in fit.screen.selection.shares if attempt.possible(places) else ():
            hosts |= share.hosts if (share.places | share.masters) & attempt.places & places else 0
    names = fit.cluster.host_table.names_in(hosts)
    return f", and may use {listed(names)}" if names else ""


def _causes(attempt: Attempt, within: int) -> list[str]:
    screen = attempt.screen
    index, selection = screen.cluster.index, screen.selection
    if not attempt.masters & within:
        wanted = selection.masters & within or selection.listed & within or index.everywhere & within
        named = wanted & ~union(o.places for o in attempt.obstacles if o.resource == "qname")
        return _refusals(attempt, named or wanted)
    if not attempt.in_range:
        return [range_text(attempt)]
    shortfall = attempt.shortfall(within)
    assert shortfall
    causes = [shortage_text(attempt, shortfall[1])]
    return causes + _missed(attempt, within)


def _missed(attempt: Attempt, within: int) -> list[str]:
    """Places that would have made up the difference are part of the cause; first those in the same queues."""
    ranking = Ranking(attempt.obstacles)
    missed = attempt.screen.selection.selected & within & ~attempt.masters
    same = union(queue for queue in attempt.screen.cluster.index.of_queue.values() if queue & attempt.places)
    nearest = chain(ranking.each_kind(missed & same), ranking.each_kind(missed & ~same))
    for near in islice(nearest, _MAX_MISSED):
        # Places that allow no slots do so each for a cause of its own.
        empty = any(obstacle.resource == "slots" for obstacle in near.obstacles)
        extra = near.places if empty else missed & ranking.only(near)
        if attempt.build(attempt.places & within | extra, attempt.masters & within | extra) >= attempt.needed:
            return _texts(attempt, near)
    return []


def _refusals(attempt: Attempt, places: int) -> list[str]:
    """For each queue, nearest first, what stands against its nearest instances.

    A queue that has all the obstacles of a nearer one, and more, adds nothing and is left out.
    """
    index = attempt.screen.cluster.index
    ranking = Ranking(attempt.obstacles)
    near = ranking.nearest(places)
    if general := [obstacle for obstacle in near.obstacles if obstacle.places == index.everywhere]:
        return _texts(attempt, Near(near.places, general))
    for obstacle in near.obstacles:
        if ranking.subjects[obstacle.subject] == index.everywhere and (
            text := nowhere_text(attempt, obstacle)
        ):
            return [text]
    causes: list[str] = []
    lacking: dict[str, list[str]] = {}
    while places and len(causes) < _MAX_CAUSES:
        queue = index.queue_at(lowest(ranking.nearest(places).places))
        own = places & index.of_queue[queue]
        places &= ~own
        for near in islice(ranking.each_kind(own), 2):
            first, *more = near.obstacles
            if first.kind == "missing" and not more and not index.of_queue[queue] & ~first.places:
                lacking.setdefault(first.subject, []).append(queue)
            else:
                causes += _texts(attempt, near)
            places &= ~ranking.further(near)
    for name, queues in lacking.items():
        causes.append(f"{listed(queues)} {'do' if queues[1:] else 'does'} not offer {name}")
    return causes


def _texts(attempt: Attempt, near: Near) -> list[str]:
    """Of several limits on one resource, only the tightest."""
    worst = {(obstacle.subject, obstacle.kind): obstacle for obstacle in reversed(near.obstacles)}
    return [obstacle_text(attempt, obstacle, near.places) for obstacle in worst.values()]
