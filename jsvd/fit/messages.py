"""Obstacles and budgets in a user's words."""

from __future__ import annotations

from collections.abc import Sequence

from jsvd.cluster.bits import lowest, union
from jsvd.cluster.model import Complex, Value
from jsvd.cluster.offers import Offer
from jsvd.fit.eligibility import Budget, Eligibility, Obstacle
from jsvd.fit.placement import Bound
from jsvd.fit.request import Request
from jsvd.fit.solver import Attempt
from jsvd.job.params import OPEN_RANGE
from jsvd.job.text import counted

_MAX_LOCAL = 3


def listed(names: Sequence[str], word: str = "and", most: int = 3) -> str:
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most + 1 else list(names)
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def job_title(request: Request) -> str:
    """`smp 9`, `mpi 4-16` or `This job`."""
    if request.pe is None:
        return "This job"
    return f"{request.pe[:100]} {slots_asked(request)}"


def slots_asked(request: Request) -> str:
    """`9`, `4-16` or `4-`."""
    if request.max_slots <= request.slots:
        return str(request.slots)
    return f"{request.slots}-{'' if request.max_slots >= OPEN_RANGE else int(request.max_slots)}"


def _amount(resource: Complex, value: Value) -> str:
    """`h_rt=4:00:00` or `8 slots`."""
    if resource.name == "slots":
        return counted(int(float(value)), "slot")
    return f"{resource.name}={resource.show(value)}"


def obstacle_text(attempt: Attempt, obstacle: Obstacle, places: int) -> str:
    """Why `places`, which all have this obstacle, refuse the job."""
    screen, request = attempt.screen, attempt.screen.request
    name, offer, pe = obstacle.resource or "", obstacle.offer, attempt.pe.name if attempt.pe else ""
    if offer and obstacle.kind == "value":
        return _value_text(screen, name, offer, places)
    if offer and obstacle.kind == "quota_on_parallel":
        limit = _amount(screen.cluster.complexes[name], offer.value)
        return (
            f"quota {offer.quota} limits {limit}, and under such a rule this Grid Engine starts no parallel "
            f"job that asks for {name}, whether for {_asked(screen, name)} or any other value"
        )
    if offer:
        return f"quota {offer.quota} takes only jobs that ask for {name}, a forced resource"
    if obstacle.gate:
        return _gate_text(screen, obstacle, places)
    if obstacle.kind == "missing" and not screen.cluster.index.offered.get(name):
        return f"no host or queue offers {name}"
    if obstacle.kind == "project_user":
        return f"project {screen.project} is closed to {request.user}"
    if obstacle.kind == "pe_user" and attempt.pe:
        access = attempt.pe.access
        barred = access.barred_by(request.user, request.group)
        return f"the parallel environment {pe} {_closed(barred, access.user_lists, request.user)}"
    index = screen.cluster.index
    everywhere = obstacle.places == index.everywhere and len(index.queues) > 1
    if everywhere and obstacle.kind == "hostname":
        return f"no queue is on a host that matches hostname={_asked(screen, name)}"
    if everywhere and obstacle.kind == "pe_list":
        return f"no queue offers the parallel environment {pe}"
    if everywhere and obstacle.kind == "forced":
        return f"every job has to ask for {name}, a forced resource"
    return (
        f"{_queue(screen, places, obstacle.places)} "
        + {
            "unlisted": "is not among the queues asked for with -q",
            "not_master": "is not among the queues asked for with -masterq",
            "hostname": f"is on no host that matches hostname={_asked(screen, 'hostname')}",
            "ambiguous": f"is unusable, because two host groups both set its {name}",
            "pe_list": f"does not offer the parallel environment {pe}",
            "qtype": f"takes no {'interactive' if request.immediate else 'serial batch'} jobs (qtype)",
            "checkpoint": f"does not offer the checkpointing environment {request.checkpoint}",
            "forced": f"takes only jobs that ask for {name}, a forced resource",
            "missing": f"does not offer {name}",
        }[obstacle.kind]
    )


def nowhere_text(attempt: Attempt, obstacle: Obstacle) -> str | None:
    """For a resource that has to be equal and stops the job in every place: the values that there are."""
    screen, name = attempt.screen, obstacle.subject
    same = [other for other in attempt.obstacles if other.subject == name]
    if any(o.kind not in ("value", "missing") or (o.offer and o.offer.quota) for o in same):
        return None
    resource = screen.cluster.complexes[name]
    values = [resource.show(value) for value in sorted({o.offer.value for o in same if o.offer})]
    if resource.relop != "==" or not values:
        return None
    return f"no queue instance has {name}={_asked(screen, name)}, only {listed(values, 'or', 8)}"


def shortage_text(attempt: Attempt, bound: Bound) -> str:
    """Why the slots of a parallel job do not fit."""
    assert attempt.pe
    pe = attempt.pe
    causes = [_budget_text(attempt, budget, budget.places & attempt.places) for budget in bound.shared[:3]]
    largest: dict[object, tuple[Budget, int]] = {}
    for budget, places in bound.local:
        key = budget.demand, budget.offer and (budget.offer.level, budget.offer.quota)
        if key not in largest or budget.slots > largest[key][0].slots:
            largest[key] = budget, places
    local = [_budget_text(attempt, budget, places) for budget, places in list(largest.values())[:_MAX_LOCAL]]
    if bound.hosts is not None:
        hosts = f"only {counted(bound.hosts, 'host')}" if bound.hosts else "no host"
        each = counted(attempt.step, "slot")
        text = f"{pe.name} puts {each} on each host, and {hosts} can take that for this job"
        return f"{text} ({'; '.join(local)})" if local else text
    if len(bound.shared) == 1 and not local and bound.shared[0].slots < attempt.needed:
        return causes[0]
    if pe.single_host and len(bound.local) == 1:
        offer = bound.local[0][0].offer
        explained = not offer or offer.level in ("quota", "global")
        return local[0] if explained else f"{pe.name} keeps a job on one host, and {local[0]}"
    room = "one host has room for" if pe.single_host else "the hosts that can take it have room for"
    if pe.name != attempt.screen.request.pe:
        room = f"under {pe.name}, {room}"
    return f"{room} {counted(bound.slots, 'slot')} at most ({'; '.join(dict.fromkeys(causes + local))})"


def range_text(attempt: Attempt) -> str:
    assert attempt.pe
    step = attempt.step
    return (
        f"{attempt.pe.name} puts exactly {step} slots on each host, so the count must be a multiple of {step}"
    )


def _budget_text(attempt: Attempt, budget: Budget, places: int) -> str:
    assert attempt.pe
    if not (budget.offer and budget.demand):
        if budget.places == attempt.screen.cluster.index.everywhere and budget.slots == attempt.pe.slots:
            return f"the parallel environment {attempt.pe.name} has {counted(budget.slots, 'slot')} in all"
        return "a master queue outside -q takes only the master's one slot"
    resource, each, explicit, _ = budget.demand
    text = _offer_text(attempt.screen, resource, budget.offer, places)
    if resource.name == "slots":
        return text
    asked = _asked(attempt.screen, resource.name) if explicit else f"the default of {resource.show(each)}"
    return f"{text}, enough for {counted(budget.slots, 'slot')} at {asked} each"


def _value_text(screen: Eligibility, name: str, offer: Offer, places: int) -> str:
    resource, asked, explicit, _ = screen.demands[name]
    text = _offer_text(screen, resource, offer, places)
    index = screen.cluster.index
    if (
        offer.level == "quota"
        and not offer.each_queue
        and offer.places != index.everywhere
        and not offer.each_host
    ):
        text += f" in {_queue(screen, places, offer.places)}"
    if name == "slots":
        return text
    return f"{text}, not {_asked(screen, name) if explicit else f'the default of {resource.show(asked)}'}"


def _asked(screen: Eligibility, name: str) -> str:
    """As the user typed it; but the server sends a time in seconds."""
    if (demand := screen.demands.get(name)) is None:
        return ""
    if demand.resource.type in ("TIME", "BOOL"):
        return demand.resource.show(demand.amount)
    typed = [text for key, text in screen.request.resources if key in (name, demand.resource.shortcut)][-1]
    octal = demand.resource.numeric and typed[0] == "0" and typed[1:].isdecimal()
    return typed[:100] + (f" (octal for {demand.resource.show(demand.amount)})" if octal else "")


def _offer_text(screen: Eligibility, resource: Complex, offer: Offer, places: int) -> str:
    value = _amount(resource, offer.value)
    if offer.level == "quota":
        scope = ("", " on a host", " in a queue", " in a queue on a host")[
            offer.each_host + 2 * offer.each_queue
        ]
        return f"quota {offer.quota} allows {value}{scope if offer.capacity else ''}"
    if offer.level == "global":
        return f"the cluster has {value}{' in all' if offer.capacity else ''}"
    if offer.level == "host":
        host, others = _example(screen, places)
        return f"hosts like {host} have {value}" if others else f"host {host} has {value}"
    if resource.relop != "<=":
        return f"{_queue(screen, places, offer.places)} has {value}"
    offers = screen.cluster.index.offers[resource.name]
    same = (o for o in offers if o.level == "queue" and o.capacity == offer.capacity)
    no_more = union(other.places for other in same if float(other.value) <= float(offer.value))
    return f"{_queue(screen, places, no_more)} allows {value}{' on a host' if offer.capacity else ''}"


def _gate_text(screen: Eligibility, obstacle: Obstacle, places: int) -> str:
    assert obstacle.gate
    level, access = obstacle.gate
    user = screen.request.user
    where = "the cluster" if level == "global" else f"host {_example(screen, places)[0]}"
    if level == "queue":
        where = _queue(screen, places, obstacle.places)
    if obstacle.kind == "user":
        return f"{where} {_closed(access.barred_by(user, screen.request.group), access.user_lists, user)}"
    if screen.project in access.xprojects:
        return f"{where} is closed to project {screen.project}"
    return f"{where} takes only jobs of project {listed(access.projects, 'or')}"


def _closed(barred_by: str | None, allowed: Sequence[str], user: str) -> str:
    if barred_by:
        return f"is closed to the access list {barred_by}, which holds {user}"
    return f"is open only to the access list {listed(allowed, 'or')}, not to {user}"


def _queue(screen: Eligibility, places: int, true_of: int) -> str:
    """The queue of the first place; with a host, if what is said is not `true_of` the whole queue."""
    index = screen.cluster.index
    name = index.queue_at(lowest(places))
    if not index.of_queue[name] & ~true_of:
        return name
    return f"{name}@{_example(screen, places & index.of_queue[name])[0]}"


def _example(screen: Eligibility, places: int) -> tuple[str, bool]:
    """A host of the first place, if possible one that the job names; and whether there are more like it."""
    cluster, selection = screen.cluster, screen.selection
    hosts = cluster.kinds[cluster.index.kind_at(lowest(places))].mask
    lists = (*selection.queues.items(), *selection.master_queues.items())
    hosts = hosts & selection.hosts & union(on for on, where in lists if where & places & -places) or hosts
    return cluster.host_table.names[lowest(hosts)], hosts.bit_count() > 1
