"""The nearest requests that would fit. Each is judged like any other job before it is offered."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from jsvd.cluster.bits import lowest, union
from jsvd.cluster.model import Complex, Value
from jsvd.fit.eligibility import Obstacle
from jsvd.fit.messages import listed
from jsvd.fit.nearest import Near, Ranking
from jsvd.fit.quota_starvation import narrowed, starving_quota, with_eligible_queues
from jsvd.fit.request import CannotJudge, Request
from jsvd.fit.solver import Attempt, Fit
from jsvd.job.text import counted

_MOST = 2
"""Remedies in one message."""
_TRIALS = 5
"""Requests judged in the search for them."""
_MAX_STEPS = 4
_MAX_ENTRIES = 4


class Remedy(NamedTuple):
    steps: tuple[str, ...]
    """Each a phrase such as `ask for at most 8 slots`."""
    request: Request

    @property
    def text(self) -> str:
        return listed(self.steps, most=len(self.steps))

    def then(self, step: str, **changes: object) -> Remedy:
        return Remedy((*self.steps, step), self.request._replace(**changes))  # type: ignore[arg-type]


def remedies(fit: Fit, narrowing: bool = False) -> list[Remedy]:
    """For a job that can never run. There are none where only an administrator can help.

    `narrowing` says that a job which could starve will have its queues named for it.
    """
    found: dict[str, Remedy] = {}
    for trial, candidate in enumerate(_candidates(fit), 1):
        if found and (len(candidate.steps) > 1 or candidate.steps[0].startswith("leave out -l")):
            continue  # a second remedy is worth reading only if it is as good as the first
        if (remedy := _checked(fit, candidate, not found, narrowing)) and len(remedy.steps) <= (
            2 if found else _MAX_STEPS
        ):
            found.setdefault(remedy.text, remedy)
        if len(found) == _MOST or trial >= _TRIALS:
            break
    return sorted(found.values(), key=lambda remedy: len(remedy.steps))


def _checked(fit: Fit, remedy: Remedy, may_shrink: bool, narrowing: bool) -> Remedy | None:
    """The remedy, if it fits: with fewer slots or named queues, where it needs them."""
    try:
        trial = Fit(fit.cluster, remedy.request)
        if not trial.certain():
            may_shrink = may_shrink and remedy.request.slots == fit.request.slots
            if not (may_shrink and (fewer := _fewer_slots(trial, remedy))):
                return None
            remedy, trial = fewer, Fit(fit.cluster, fewer.request)
            if not trial.certain():
                return None
        if not starving_quota(trial) or (narrowing and narrowed(trial)):
            return remedy
        safe = _in_few_queues(trial)
    except CannotJudge:
        return None
    if safe is None:
        return None
    steps = [step for step in remedy.steps if not step.startswith("use -q ")]
    return Remedy((*steps, f"use -q {','.join(safe.queues)}"), safe)


def _in_few_queues(fit: Fit) -> Request | None:
    """A request that cannot starve, with a queue list short enough to type: if possible, of one queue."""
    attempt = next(attempt for attempt in fit.attempts() if attempt.certain())
    queues = (queue for queue, places in fit.cluster.index.of_queue.items() if places & attempt.masters)
    alone = (queue for queue in queues if attempt.certain(fit.within(queue)))
    for queue in chain(islice(alone, 2), [None]):
        request = with_eligible_queues(fit, [attempt], queue)
        if request and request.master_queues == fit.request.master_queues:
            request = request._replace(queues=request.queues[:_MAX_ENTRIES])
            trial = Fit(fit.cluster, request)
            if trial.certain() and not starving_quota(trial):
                return request
    return None


def _candidates(fit: Fit) -> Iterator[Remedy]:
    unchanged = Remedy((), fit.request)
    if fewer := _fewer_slots(fit, unchanged):
        yield fewer
    attempts = sorted(fit.attempts(), key=lambda attempt: not attempt.masters)
    attempt = next(
        (a for a in attempts if Ranking(a.obstacles).lasting != fit.cluster.index.everywhere), None
    )
    if attempt and attempt.masters and not attempt.in_range:
        yield _with_slots(unchanged, f"ask for {counted(attempt.needed, 'slot')}", attempt.needed)
    elif attempt:
        if attempt.masters:
            yield from _less_for_each_slot(attempt, unchanged)
        yield from _in_other_places(attempt, unchanged)
    yield from _other_pes(fit, unchanged)


def _in_other_places(attempt: Attempt, remedy: Remedy) -> Iterator[Remedy]:
    """Places that lack something the job asks for come last: the job presumably needs it."""
    ranking = Ranking(attempt.obstacles)
    places = attempt.screen.cluster.index.everywhere & ~ranking.lasting
    lacking = union(obstacle.places for obstacle in attempt.obstacles if obstacle.kind == "missing")
    nearest = ranking.each_kind(places & ~lacking)
    for near in chain(islice(nearest, _TRIALS), islice(ranking.each_kind(places & lacking), 1)):
        if attempt.masters and not near.places & ~attempt.screen.selection.selected:
            more = ranking.only(near) | near.places
            if (
                near.places & lacking
                or attempt.build(attempt.places | more, attempt.masters | more) < attempt.needed
            ):
                continue
        yield from _without(attempt, near, remedy)


def _fewer_slots(fit: Fit, remedy: Remedy) -> Remedy | None:
    best = step = 0
    for attempt in fit.attempts():
        if attempt.pe and attempt.masters:
            slots = min(attempt.built(), attempt.needed - attempt.step)
            if slots > best:
                best, step = slots, attempt.step
    if not best or best >= fit.request.slots:
        return None
    return _with_slots(
        remedy, f"ask for {'at most ' if step == 1 and best > 1 else ''}{counted(best, 'slot')}", best
    )


def _with_slots(remedy: Remedy, step: str, slots: int) -> Remedy:
    return remedy.then(step, slots=slots, max_slots=slots)


def _less_for_each_slot(attempt: Attempt, remedy: Remedy) -> Iterator[Remedy]:
    """Keep the slots, and divide among them the consumable that runs out."""
    if not (shortfall := attempt.shortfall()):
        return
    bound = shortfall[1]
    for budget in (*bound.shared, *(budget for budget, _ in bound.local)):
        if budget.demand and budget.offer and budget.demand.resource.name != "slots":
            resource, each, *_ = budget.demand
            alone = budget in bound.shared or (attempt.pe and attempt.pe.single_host)
            share = float(budget.offer.value) / (attempt.needed if alone else attempt.step)
            if not alone and attempt.step == 1:
                share = float(each) * bound.slots / attempt.needed
            if 0 < (share := _rounded_down(resource, share)) < float(each):
                yield _asking(remedy, resource, share, "ask for at most {} a slot")
            return


def _rounded_down(resource: Complex, value: float) -> float:
    if resource.type == "DOUBLE":
        return math.floor(value * 100) / 100
    unit = 2**20 if resource.type == "MEMORY" and value >= 2**24 else 1
    return float(value // unit * unit)


def _without(attempt: Attempt, near: Near, remedy: Remedy) -> Iterator[Remedy]:
    """Remove each obstacle of these places."""
    cluster = attempt.screen.cluster
    place = near.places & -near.places
    queue = cluster.index.queue_at(lowest(place))
    by_subject: dict[str, Obstacle] = {}
    for obstacle in near.obstacles:  # the worst of each subject comes first
        by_subject.setdefault(obstacle.subject, obstacle)
    for obstacle in by_subject.values():
        changed: Remedy | None
        if obstacle.resource:
            changed = _resource_change(attempt, obstacle, place, remedy)
        elif obstacle.kind == "unlisted":
            changed = remedy.then(f"use -q {queue}", queues=(queue,))
        elif obstacle.kind == "not_master":
            changed = remedy.then("leave out -masterq", master_queues=())
        else:
            changed = (
                remedy
                if remedy.request.project != attempt.screen.request.project
                else _other_project(attempt, place, remedy)
            )
        if changed is None:
            return
        remedy = changed
    yield remedy


def _resource_change(attempt: Attempt, obstacle: Obstacle, place: int, remedy: Remedy) -> Remedy | None:
    assert obstacle.resource
    cluster = attempt.screen.cluster
    resource = cluster.complexes[obstacle.resource]
    if obstacle.kind in ("forced", "quota_on_forced"):
        offers = [
            o
            for o in (*cluster.index.offers.get(resource.name, ()), obstacle.offer)
            if o and o.places & place
        ]
        if not offers:
            return None
        value = min(offer.value for offer in offers)
        if resource.type == "BOOL" or resource.relop != "<=":
            return _asking(remedy, resource, value, "add -l {}")
        if any(offer.capacity for offer in offers) or value == math.inf:
            value = cluster.index.defaults.get(resource.name) or {"MEMORY": 2**30, "TIME": 3600}.get(
                resource.type, 1
            )
            return _asking(remedy, resource, float(value), f"ask for {resource.name}, as in -l {{}}")
        return _asking(remedy, resource, value, "ask for at most {}")
    if obstacle.kind == "value" and obstacle.offer and resource.relop in ("<=", "==", ">="):
        value = obstacle.offer.value
        if resource.relop != "<=":
            return _asking(remedy, resource, value, "ask for {}")
        if value := _rounded_down(resource, float(value)):
            return _asking(remedy, resource, value, "ask for at most {}")
    return remedy.then(f"leave out -l {resource.name}", resources=_others(remedy.request, resource))


def _asking(remedy: Remedy, resource: Complex, value: Value, phrase: str) -> Remedy:
    text = resource.show(value)
    resources = (*_others(remedy.request, resource), (resource.name, text))
    return remedy.then(phrase.replace("{}", f"{resource.name}={text}"), resources=resources)


def _others(request: Request, resource: Complex) -> tuple[tuple[str, str], ...]:
    return tuple(pair for pair in request.resources if pair[0] not in (resource.name, resource.shortcut))


def _other_project(attempt: Attempt, place: int, remedy: Remedy) -> Remedy | None:
    cluster, request = attempt.screen.cluster, remedy.request
    gates = [cluster.open_to, *(access for _, access, places in cluster.index.gates if places & place)]
    if request.project and not cluster.settings.enforce_project:
        default = cluster.project_of(request.user, None)
        if default != request.project and all(gate.admits_project(default) for gate in gates):
            return remedy.then("leave out -P", project=None)
    for name, project in cluster.projects.items():
        admitted = all(gate.admits_project(name) for gate in gates)
        if admitted and project.access.admits_user(request.user, request.group):
            return remedy.then(f"use -P {name}", project=name)
    return None


def _other_pes(fit: Fit, remedy: Remedy) -> Iterator[Remedy]:
    """Only where the PE itself is refused; and never from one host to several."""
    attempts = list(fit.attempts())
    if any(not a.pe or a.places or not any(o.kind.startswith("pe_") for o in a.obstacles) for a in attempts):
        return
    tried = {attempt.pe.name: attempt.pe.single_host for attempt in attempts if attempt.pe}
    for pe in fit.cluster.pes.values():
        usable = pe.access.admits_user(fit.request.user, fit.request.group)
        if usable and pe.name not in tried and pe.single_host in tried.values():
            yield remedy.then(f"use -pe {pe.name}", pe=pe.name)
