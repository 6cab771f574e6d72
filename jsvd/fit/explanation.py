"""Chooses what to tell a user: why a job can never run, and whether it fits each queue."""

from __future__ import annotations

import math
from itertools import chain, islice

from jsvd.cluster.bits import lowest, union
from jsvd.fit import messages
from jsvd.fit.nearest import Blocked, Ranking
from jsvd.fit.remedy import remedies
from jsvd.fit.solver import Attempt, Fit
from jsvd.fit.views import open_now

_MAX_CAUSES = 6
_MAX_MISSED = 3
_MAX_PES = 3


def rejection(fit: Fit, narrowing: bool = False) -> str:
    """The causes and the remedies, for a job that is not `possible`."""
    request = fit.request
    where = f" in {messages.listed(request.queues, 'or')[:200]}" if request.queues else ""
    causes = why_not(fit)
    if any(map(_keeps_master_out, fit.attempts())):
        causes += " (this Grid Engine holds a request under -scope slave against the master task too)"
    return f"{messages.job_title(request)} can never run{where}: {causes}. {_advice(fit, narrowing)}."


def _keeps_master_out(attempt: Attempt) -> bool:
    """Whether requests for the other tasks are all that leaves the master task no place."""
    others = union(obstacle.instances for obstacle in attempt.obstacles if obstacle.scope != "slave")
    return not attempt.masters and bool(attempt.instances and attempt.index.everywhere & ~others)


def par_note(fit: Fit, narrowing: bool = False) -> str:
    """For a job that is `possible` only with an allocation rule other than its PE's."""
    causes = why_not(Fit(fit.cluster, fit.request._replace(may_have_par=False)))
    return (
        f"It can run only with -par, which a JSV cannot see. Without it, {causes}. {_advice(fit, narrowing)}."
    )


def closed_note(fit: Fit, narrowing: bool = False) -> str | None:
    """For a job that is `possible`, but only with queue instances that start no job now."""
    now = open_now(fit.cluster)
    if now is fit.cluster or (today := Fit(now, fit.request)).possible():
        return None
    usable = union(attempt.instances for attempt in (fit.with_par or fit).attempts())
    closed = usable & union(now.index.stopped.values())
    queues = messages.listed([name for name, own in now.index.of_queue.items() if own & closed])
    states = "disabled, down or closed by a calendar"
    note = f"It can run, but not now: it needs instances of {queues} that are {states}."
    advice = ", or ".join(remedy.text for remedy in remedies(today, narrowing) if not remedy.loses)
    return f"{note} To start sooner, {advice}." if advice else note


def _advice(fit: Fit, narrowing: bool) -> str:
    advice = ", or ".join(remedy.text for remedy in remedies(fit, narrowing))
    return advice[0].upper() + advice[1:] if advice else "Ask the cluster's administrators for help"


def slot_list_advice(fit: Fit, client: bool) -> str | None:
    """For a job that is not `possible`, but might be if its range is only one of a list, as in `2,64`.

    A client JSV is sent any one of the ranges. A server JSV is sent the lowest, so a later one can help only
    where the allocation rule is a number.
    """
    fit = fit.with_par or fit
    request = fit.request
    if not any(attempt.pe and (client or not attempt.in_range) for attempt in fit.attempts()):
        return None
    unseen = request._replace(slots=1 if client else request.slots, max_slots=math.inf)
    if not Fit(fit.cluster, unseen).possible():
        return None
    seen = messages.slots_asked(request)
    return f"If you gave a list of slot counts, only {seen} was judged: take that out of the list."


def why_not(fit: Fit, queue: str | None = None) -> str:
    """The causes that keep a job out of the cluster, or out of one queue."""
    fit = fit.with_par or fit  # give causes that -par would not remove
    within = fit.within(queue)
    if not fit.cluster.index.everywhere & within:
        return f"{queue} has no hosts" if queue else "the cluster has no queue instances"
    attempts = sorted(fit.attempts(), key=lambda attempt: not attempt.masters & within)[:_MAX_PES]
    causes = list(dict.fromkeys(cause for attempt in attempts for cause in _causes(attempt, within)))
    return "; ".join(causes[:_MAX_CAUSES] + ["and more"] * (len(causes) > _MAX_CAUSES))


def by_queue(fit: Fit) -> list[str]:
    """One line for each cluster queue, saying whether the job fits in that queue alone."""
    lines = []
    for queue, instances in fit.cluster.index.of_queue.items():
        if instances and not instances & fit.eligibility.selection.listed:
            lines.append(f"{queue}: no: it is not among the queues asked for")
        elif not fit.possible(queue):
            lines.append(f"{queue}: no: {why_not(fit, queue)}")
        elif not fit.possible_without_par(queue):
            lines.append(f"{queue}: only with -par")
        elif fit.certain(queue):
            lines.append(f"{queue}: fits{_hosts(fit, instances)}")
        else:
            lines.append(f"{queue}: may fit, depending on load values, -now or the order of placement")
    if fit.possible() and not any(map(fit.possible, fit.cluster.queues)):
        lines.append(f"several queues together: {'fits' if fit.certain() else 'may fit'}")
    return lines


def _hosts(fit: Fit, instances: int) -> str:
    hosts = 0
    for attempt in fit.attempts():
        for host_set in fit.eligibility.selection.host_sets if attempt.possible(instances) else ():
            if (host_set.instances | host_set.masters) & attempt.instances & instances:
                hosts |= host_set.hosts
    names = fit.cluster.host_table.names_in(hosts)
    return f", and may use {messages.listed(names)}" if names else ""


def _causes(attempt: Attempt, within: int) -> list[str]:
    """Why one attempt fails: nowhere to start, a count that the PE cannot give, or too few slots."""
    index, selection = attempt.index, attempt.eligibility.selection
    if not attempt.masters & within:
        wanted = selection.masters & within or selection.listed & within or index.everywhere & within
        named = wanted & ~union(o.instances for o in attempt.obstacles if o.resource == "qname")
        return _refusals(attempt, named or wanted)
    if not attempt.in_range:
        return [messages.range_text(attempt)]
    bound = attempt.shortfall(within)
    assert bound
    return [messages.shortage_text(attempt, bound), *_missed(attempt, within)]


def _missed(attempt: Attempt, within: int) -> list[str]:
    """The obstacles of other instance groups that would have supplied the missing slots.

    Those in queues that the job can already use are tried first.
    """
    ranking = Ranking(attempt.obstacles)
    missed = attempt.eligibility.selection.selected & within & ~attempt.masters
    same = union(queue for queue in attempt.index.of_queue.values() if queue & attempt.instances)
    nearest = chain(ranking.nearest_first(missed & same), ranking.nearest_first(missed & ~same))
    for blocked in islice(nearest, _MAX_MISSED):
        # Each limit of 0 slots is a separate cause, so do not join those instance groups.
        empty = any(obstacle.resource == "slots" for obstacle in blocked.obstacles)
        extra = blocked.instances if empty else missed & ranking.only(blocked)
        if attempt.would_fit_with(extra, within):
            return _texts(attempt, blocked)
    return []


def _refusals(attempt: Attempt, instances: int) -> list[str]:
    """For each queue, nearest first, the obstacles of its nearest instances.

    A queue that has all the obstacles of a nearer one, and more, is left out.
    """
    index = attempt.index
    ranking = Ranking(attempt.obstacles)
    blocked = ranking.nearest(instances)
    if general := [obstacle for obstacle in blocked.obstacles if obstacle.instances == index.everywhere]:
        return _texts(attempt, Blocked(blocked.instances, general))
    for obstacle in blocked.obstacles:
        everywhere = ranking.subjects[obstacle.subject] == index.everywhere
        if everywhere and (text := messages.nowhere_text(attempt, obstacle)):
            return [text]
    causes: list[str] = []
    lacking: dict[str, list[str]] = {}
    while instances and len(causes) < _MAX_CAUSES:
        queue = index.queue_at(lowest(ranking.nearest(instances).instances))
        own = instances & index.of_queue[queue]
        instances &= ~own
        for blocked in islice(ranking.nearest_first(own), 2):
            first, *more = blocked.obstacles
            if first.kind == "missing" and not more and not index.of_queue[queue] & ~first.instances:
                lacking.setdefault(first.resource or "", []).append(queue)
            else:
                causes += _texts(attempt, blocked)
            instances &= ~ranking.further(blocked)
    for name, queues in lacking.items():
        causes.append(f"{messages.listed(queues)} {'do' if queues[1:] else 'does'} not offer {name}")
    return causes


def _texts(attempt: Attempt, blocked: Blocked) -> list[str]:
    """A phrase for each obstacle. Of several limits on one resource, only the tightest is given."""
    worst = {(obstacle.subject, obstacle.kind): obstacle for obstacle in reversed(blocked.obstacles)}
    return [messages.obstacle_text(attempt, obstacle, blocked.instances) for obstacle in worst.values()]
