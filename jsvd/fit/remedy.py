"""Suggests the nearest requests that would fit. Each is checked like any job before it is suggested."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from jsvd.cluster.bits import lowest, union
from jsvd.cluster.model import Complex, Value
from jsvd.fit.limits import Obstacle
from jsvd.fit.messages import example_host, in_scope, listed
from jsvd.fit.nearest import Blocked, Ranking
from jsvd.fit.quota_starvation import narrowed, starving_quota, with_eligible_queues
from jsvd.fit.request import CannotJudge, Request, Resources, Scope, resources_field
from jsvd.fit.solver import Attempt, Fit
from jsvd.fit.views import open_now
from jsvd.job.text import counted

_MAX_REMEDIES = 2
"""Remedies in one message."""
_MAX_TRIALS = 5
"""Candidate requests that are checked for one message."""
_MAX_CHANGES = 4
"""Changes in one remedy."""
_MAX_ENTRIES = 4
"""Entries in a suggested `-q` list."""
_EXAMPLE_AMOUNTS = {"MEMORY": 2**30, "TIME": 3600}
"""What to suggest for a forced resource that has no default, by its type."""


class Remedy(NamedTuple):
    """A changed request, and the words that describe the changes."""

    phrases: tuple[str, ...]
    """One for each change, such as `ask for at most 8 slots`."""
    request: Request
    loses: bool = False
    """The job does without something that it asked for, by name or by its choice of queue."""
    waits: bool = False
    """It fits only in queue instances that are closed now."""

    @property
    def text(self) -> str:
        wait = " (it will wait: the queue is closed now)" if self.waits else ""
        return listed(self.phrases, most=len(self.phrases)) + wait

    def then(self, phrase: str, **changes: object) -> Remedy:
        """This remedy with one more change, given as fields of the request."""
        request = self.request._replace(**changes)  # type: ignore[arg-type]
        return self._replace(phrases=(*self.phrases, phrase), request=request)


def remedies(fit: Fit, narrowing: bool = False) -> list[Remedy]:
    """Requests to suggest for a job that can never run; none if only an administrator can help.

    `narrowing` means that the rule sets `-q` itself for a job that could starve, so a remedy need not.
    """
    now = open_now(fit.cluster)
    if now is fit.cluster:
        return _search(fit, narrowing)
    found = _search(Fit(now, fit.request), narrowing)
    if found and not found[0].loses:
        return found
    # The job's own kind of queue may be closed only for the night. It is never sent to a closed one.
    kept = (r for r in _search(fit, narrowing) if not r.loses and r.request.queues == fit.request.queues)
    return [r._replace(waits=not Fit(now, r.request).possible()) for r in islice(kept, 1)] + found[:1]


def _search(fit: Fit, narrowing: bool) -> list[Remedy]:
    found: dict[str, Remedy] = {}
    for trial, candidate in enumerate(_losses_last(_candidates(fit)), 1):
        drops = candidate.loses or candidate.phrases[0].startswith("leave out -l")
        if found and (len(candidate.phrases) > 1 or drops):
            continue  # a second remedy is worth reading only if it is as good as the first
        remedy = _checked(fit, candidate, not found, narrowing)
        if remedy and len(remedy.phrases) <= (2 if found else _MAX_CHANGES):
            found.setdefault(remedy.text, remedy)
        if len(found) == _MAX_REMEDIES or trial >= _MAX_TRIALS:
            break
    return sorted(found.values(), key=lambda remedy: len(remedy.phrases))


def _losses_last(candidates: Iterator[Remedy]) -> Iterator[Remedy]:
    """The last trial is kept for one that loses something, if there is any."""
    losing: list[Remedy] = []
    for number, candidate in enumerate(candidates):
        if candidate.loses:
            losing.append(candidate)
        else:
            yield candidate
        if losing and number + 2 - len(losing) >= _MAX_TRIALS:
            break
    yield from losing


def _checked(fit: Fit, remedy: Remedy, may_shrink: bool, narrowing: bool) -> Remedy | None:
    """The remedy if it is certain to fit, after lowering its slots or naming queues where needed."""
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
    phrases = [phrase for phrase in remedy.phrases if not phrase.startswith("use -q ")]
    return remedy._replace(phrases=(*phrases, _use_queues(fit, safe.queues)), request=safe)


def _use_queues(fit: Fit | Attempt, queues: tuple[str, ...]) -> str:
    """qmaster refuses a plain `-q` beside `-scope master -q`, which a JSV cannot tell from `-masterq`."""
    scoped = fit.cluster.dialect.scopes and fit.eligibility.request.master_queues
    return f"use -q {','.join(queues)}" + (" (under -scope slave, if you use -scope)" if scoped else "")


def _in_few_queues(fit: Fit) -> Request | None:
    """A request that cannot starve, with a queue list short enough to type: if possible, of one queue."""
    attempt = next(attempt for attempt in fit.attempts() if attempt.certain())
    queues = (queue for queue, instances in fit.cluster.index.of_queue.items() if instances & attempt.masters)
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
    """Unchecked remedies, starting with those that change the job least."""
    unchanged = Remedy((), fit.request)
    if fewer := _fewer_slots(fit, unchanged):
        yield fewer
    attempts = sorted(fit.attempts(), key=lambda attempt: not attempt.masters)
    everywhere = fit.cluster.index.everywhere
    attempt = next((a for a in attempts if Ranking(a.obstacles).permanent != everywhere), None)
    larger = (a.needed for a in attempts if a.masters and not a.in_range and a.built() >= a.needed)
    if slots := min(larger, default=0):
        yield _with_slots(unchanged, f"ask for {counted(slots, 'slot')}", slots)
    if attempt and (attempt.in_range or not attempt.masters):
        if attempt.masters:
            yield from _less_for_each_slot(attempt, unchanged)
        yield from _on_other_instances(attempt, unchanged)
    yield from _other_pes(fit, unchanged)


def _on_other_instances(attempt: Attempt, remedy: Remedy) -> Iterator[Remedy]:
    """Remedies that open other instance groups to the job.

    Those that lack a requested resource come last, because the job probably needs it.
    """
    ranking = Ranking(attempt.obstacles)
    instances = attempt.index.everywhere & ~ranking.permanent
    lacking = union(obstacle.instances for obstacle in attempt.obstacles if obstacle.kind == "missing")
    lacking |= _unequipped(attempt)
    nearest = ranking.nearest_first(instances & ~lacking)
    for blocked in chain(islice(nearest, _MAX_TRIALS), islice(ranking.nearest_first(instances & lacking), 1)):
        if attempt.masters and not blocked.instances & ~attempt.eligibility.selection.selected:
            more = ranking.only(blocked) | blocked.instances
            if blocked.instances & lacking or not attempt.would_fit_with(more):
                continue
        yield from _without(attempt, blocked, remedy)


def _unequipped(attempt: Attempt) -> int:
    """The queues that lack something, such as a GPU, that the job would find wherever its `-q` sends it."""
    index, named = attempt.index, attempt.eligibility.selection.listed
    needs = [where for where in index.equipment.values() if not named & ~where]
    return union(queue for queue in index.of_queue.values() if not all(queue & where for where in needs))


def _fewer_slots(fit: Fit, remedy: Remedy) -> Remedy | None:
    best = step = 0
    for attempt in fit.attempts():
        if attempt.pe and attempt.masters:
            slots = min(attempt.built(), attempt.needed - attempt.step)
            if slots > best:
                best, step = slots, attempt.step
    if not best or best >= fit.request.slots:
        return None
    at_most = "at most " if step == 1 and best > 1 else ""
    return _with_slots(remedy, f"ask for {at_most}{counted(best, 'slot')}", best)


def _with_slots(remedy: Remedy, phrase: str, slots: int) -> Remedy:
    return remedy.then(phrase, slots=slots, max_slots=slots)


def _less_for_each_slot(attempt: Attempt, remedy: Remedy) -> Iterator[Remedy]:
    """Keep the slots, and divide among them the consumable that runs out."""
    if not (bound := attempt.shortfall()):
        return
    for cap in (*bound.shared, *(cap for cap, _ in bound.local)):
        if cap.demand and cap.offer and cap.demand.resource.name != "slots":
            resource, each, _, _, scope = cap.demand
            alone = cap in bound.shared or (attempt.pe and attempt.pe.single_host)
            per_slot = float(cap.offer.value) / (attempt.needed if alone else attempt.step)
            if not alone and attempt.step == 1:
                per_slot = float(each) * bound.slots / attempt.needed
            if 0 < (per_slot := _rounded_down(resource, per_slot)) < float(each):
                yield _asking(remedy, resource, per_slot, "ask for at most {} a slot", scope)
            return


def _rounded_down(resource: Complex, value: float) -> float:
    if resource.type == "DOUBLE":
        return math.floor(value * 100) / 100
    unit = 2**20 if resource.type == "MEMORY" and value >= 2**24 else 1
    return float(value // unit * unit)


def _without(attempt: Attempt, blocked: Blocked, remedy: Remedy) -> Iterator[Remedy]:
    """Yield the remedy that removes every obstacle of these instance groups, if there is one."""
    target = blocked.instances & -blocked.instances  # the first instance group
    queue = attempt.index.queue_at(lowest(target))
    by_subject: dict[str, Obstacle] = {}
    for obstacle in blocked.obstacles:  # the worst of each subject comes first
        by_subject.setdefault(obstacle.subject, obstacle)
    for obstacle in by_subject.values():
        changed: Remedy | None
        if obstacle.resource:
            changed = _resource_change(attempt, obstacle, target, remedy)
        elif obstacle.kind == "binding":
            changed = _smaller_binding(obstacle, remedy)
        elif obstacle.kind == "unlisted":
            changed = remedy.then(_use_queues(attempt, (queue,)), queues=(queue,))
            changed = changed._replace(loses=remedy.loses or bool(target & _unequipped(attempt)))
        elif obstacle.kind == "not_master":
            changed = _any_master_queue(attempt, remedy)
        elif remedy.request.project == attempt.eligibility.request.project:
            changed = _other_project(attempt, target, remedy)
        else:
            continue  # an earlier obstacle has already changed the project
        if changed is None:
            return
        remedy = changed
    yield remedy


def _any_master_queue(attempt: Attempt, remedy: Remedy) -> Remedy:
    """A JSV cannot tell which of the two options the user gave."""
    option = "-masterq (or the -q of -scope master)" if attempt.cluster.dialect.scopes else "-masterq"
    return remedy.then(f"leave out {option}", master_queues=())


def _smaller_binding(obstacle: Obstacle, remedy: Remedy) -> Remedy:
    assert obstacle.offer and remedy.request.binding
    if not (most := int(float(obstacle.offer.value))):
        return remedy.then("leave out the binding", binding=None)
    return remedy.then(f"use -bamount {most}", binding=remedy.request.binding._replace(amount=most))


def _resource_change(attempt: Attempt, obstacle: Obstacle, target: int, remedy: Remedy) -> Remedy | None:
    """Add, change or drop the request for the resource that this obstacle is about."""
    assert obstacle.resource
    cluster = attempt.cluster
    resource, scope = cluster.complexes[obstacle.resource], obstacle.scope
    seen = cluster.index.seen_free.get(resource.name, {}).items()
    free = next((_whole_units(amount) for amount, where in seen if where & target), None)
    if obstacle.kind == "forced" and resource.name == "hostname":
        return _asking(remedy, resource, example_host(attempt.eligibility, target)[0], "add -l {}")
    if obstacle.kind in ("forced", "quota_on_forced"):
        known = (*cluster.index.offers.get(resource.name, ()), obstacle.offer)
        offers = [offer for offer in known if offer and offer.instances & target]
        if not offers:
            return None
        value = min(offer.value for offer in offers)
        if resource.type == "BOOL" or resource.relop != "<=":
            return _asking(remedy, resource, value, "add -l {}")
        if any(offer.capacity for offer in offers) or value == math.inf or free is not None:
            value = cluster.index.defaults.get(resource.name) or _EXAMPLE_AMOUNTS.get(resource.type, 1)
            return _asking(remedy, resource, float(value), f"ask for {resource.name}, as in -l {{}}")
        return _asking(remedy, resource, value, "ask for at most {}")
    if obstacle.kind == "value" and obstacle.offer and resource.relop in ("<=", "==", ">="):
        value = obstacle.offer.value
        if resource.relop != "<=":
            return _asking(remedy, resource, value, "ask for {}", scope)
        demand = attempt.eligibility.demand(resource.name, scope)
        if demand and attempt.eligibility.may_count_twice(demand):
            capacities = (
                o for o in (*cluster.index.offers.get(resource.name, ()), obstacle.offer) if o.capacity
            )
            value = min(
                float(value), *(float(o.value) / 2 for o in capacities if o.instances & target), math.inf
            )
        if free and free < float(value):  # no host ever has all of its memory free
            return _asking(remedy, resource, free, "ask for less, such as {}", scope)
        if value := _rounded_down(resource, float(value)):
            return _asking(remedy, resource, value, "ask for at most {}", scope)
    others = {resources_field(scope): _others(remedy.request, resource, scope)}
    remedy = remedy._replace(loses=remedy.loses or resource.name not in ("hostname", "qname"))
    return remedy.then(f"leave out -l {resource.name}{in_scope(scope)}", **others)


def _whole_units(size: float) -> float:
    """Rounded down to whole gigabytes, or megabytes, since it is a reading that varies."""
    unit = 2**30 if size >= 2**30 else 2**20
    return size // unit * unit


def _asking(remedy: Remedy, resource: Complex, value: Value, phrase: str, scope: Scope = "global") -> Remedy:
    text = resource.show(value)
    changed = {resources_field(scope): (*_others(remedy.request, resource, scope), (resource.name, text))}
    return remedy.then(phrase.replace("{}", f"{resource.name}={text}") + in_scope(scope), **changed)


def _others(request: Request, resource: Complex, scope: Scope) -> Resources:
    names = resource.name, resource.shortcut
    return tuple(pair for pair in request.resources_in(scope) if pair[0] not in names)


def _other_project(attempt: Attempt, target: int, remedy: Remedy) -> Remedy | None:
    cluster, request = attempt.cluster, remedy.request
    lists = [cluster.open_to, *(access for _, access, where in cluster.index.restrictions if where & target)]
    if request.project and not cluster.settings.enforce_project:
        default = cluster.project_of(request.user, None)
        if default != request.project and all(access.admits_project(default) for access in lists):
            return remedy.then("leave out -P", project=None)
    for name, project in cluster.projects.items():
        admitted = all(access.admits_project(name) for access in lists)
        if admitted and project.access.admits_user(request.user, request.group):
            return remedy.then(f"use -P {name}", project=name)
    return None


def _other_pes(fit: Fit, remedy: Remedy) -> Iterator[Remedy]:
    """Suggest other PEs, but only if the PE itself is the obstacle.

    A job for one host is never moved to a PE for several hosts, or the reverse.
    """
    attempts = list(fit.attempts())
    for a in attempts:
        if not a.pe or a.instances or not any(obstacle.kind.startswith("pe_") for obstacle in a.obstacles):
            return
    tried = {attempt.pe.name: attempt.pe.single_host for attempt in attempts if attempt.pe}
    for pe in fit.cluster.pes.values():
        usable = pe.access.admits_user(fit.request.user, fit.request.group)
        if usable and pe.name not in tried and pe.single_host in tried.values():
            yield remedy.then(f"use -pe {pe.name}", pe=pe.name)
