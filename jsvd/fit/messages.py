"""Puts obstacles and caps into words for the user."""

from __future__ import annotations

from collections.abc import Sequence

from jsvd.cluster.bits import lowest, union
from jsvd.cluster.cores import COUNTED_UNITS, UNITS
from jsvd.cluster.model import Complex, Value
from jsvd.cluster.offers import Offer
from jsvd.fit.eligibility import Eligibility
from jsvd.fit.limits import Demand, Obstacle, SlotCap
from jsvd.fit.placement import Bound
from jsvd.fit.request import Request, Scope
from jsvd.fit.solver import Attempt
from jsvd.job.params import OPEN_RANGE
from jsvd.job.text import counted

_MAX_LOCAL = 3


def listed(names: Sequence[str], word: str = "and", most: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 4 more`."""
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most + 1 else list(names)
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def in_scope(scope: Scope) -> str:
    """Words to follow a request, which say where in the job it stands."""
    return "" if scope == "global" else f" under -scope {scope}"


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


def obstacle_text(attempt: Attempt, obstacle: Obstacle, instances: int) -> str:
    """Why `instances`, which all have this obstacle, refuse the job."""
    eligibility, request = attempt.eligibility, attempt.eligibility.request
    name, offer, pe = obstacle.resource or "", obstacle.offer, attempt.pe.name if attempt.pe else ""
    if offer and obstacle.kind == "value":
        return _value_text(eligibility, obstacle, offer, instances)
    if offer and obstacle.kind == "binding":
        return f"{_units_text(eligibility, offer, instances)}, too few for {_binding_text(request)}"
    if offer and obstacle.kind == "quota_on_parallel":
        limit = _amount(eligibility.cluster.complexes[name], offer.value)
        return (
            f"quota {offer.quota} limits {limit}, and under such a rule this Grid Engine starts no parallel "
            f"job that asks for {name}, whether for {_asked(eligibility, name)} or any other value"
        )
    if offer and obstacle.kind == "unrequestable":
        limit = _offer_text(eligibility, eligibility.cluster.complexes[name], offer, instances)
        jobs = "job" if offer.quota else "parallel job"
        return f"{limit}, which is not requestable, and under such a limit this Grid Engine starts no {jobs}"
    if offer:
        return f"quota {offer.quota} takes only jobs that ask for {name}, a forced resource"
    if obstacle.restriction:
        return _access_text(eligibility, obstacle, instances)
    if obstacle.kind == "missing" and not eligibility.cluster.index.offered.get(name):
        return f"no host or queue offers {name}"
    if obstacle.kind == "project_user":
        return f"project {eligibility.project} is closed to {request.user}"
    if obstacle.kind == "pe_user" and attempt.pe:
        access = attempt.pe.access
        barred = access.barred_by(request.user, request.group)
        return f"the parallel environment {pe} {_closed(barred, access.user_lists, request.user)}"
    index = eligibility.cluster.index
    everywhere = obstacle.instances == index.everywhere and len(index.queues) > 1
    if everywhere and obstacle.kind == "hostname":
        return f"no queue is on a host that matches hostname={_asked(eligibility, name)}"
    if everywhere and obstacle.kind == "pe_list":
        return f"no queue offers the parallel environment {pe}"
    if everywhere and obstacle.kind == "forced":
        return f"every job has to ask for {name}, a forced resource"
    reasons = {
        "unlisted": "is not among the queues asked for with -q",
        "not_master": "is not among the queues asked for with -masterq",
        "hostname": f"is on no host that matches hostname={_asked(eligibility, 'hostname')}",
        "ambiguous": f"is unusable, because two host groups both set its {name}",
        "stopped": "is disabled, down or closed by its calendar",
        "pe_list": f"does not offer the parallel environment {pe}",
        "qtype": f"takes no {'interactive' if request.immediate else 'serial batch'} jobs (qtype)",
        "checkpoint": f"does not offer the checkpointing environment {request.checkpoint}",
        "forced": f"takes only jobs that ask for {name}, a forced resource",
        "missing": f"does not offer {name}",
    }
    return f"{_queue(eligibility, instances, obstacle.instances)} {reasons[obstacle.kind]}"


def nowhere_text(attempt: Attempt, obstacle: Obstacle) -> str | None:
    """List the values that exist, for a resource that must be equal (such as arch) and matches nowhere."""
    eligibility, name = attempt.eligibility, obstacle.resource or ""
    same = [other for other in attempt.obstacles if other.subject == obstacle.subject]
    if any(o.kind not in ("value", "missing") or (o.offer and o.offer.quota) for o in same):
        return None
    resource = eligibility.cluster.complexes[name]
    values = [resource.show(value) for value in sorted({o.offer.value for o in same if o.offer})]
    if resource.relop != "==" or not values:
        return None
    asked = _asked(eligibility, name, obstacle.scope)
    return f"no queue instance has {name}={asked}, only {listed(values, 'or', 8)}"


def shortage_text(attempt: Attempt, bound: Bound) -> str:
    """Why the slots of a parallel job do not fit."""
    assert attempt.pe
    pe = attempt.pe
    causes = [_cap_text(attempt, b, b.instances & attempt.instances) for b in bound.shared[:3]]
    largest: dict[object, tuple[SlotCap, int]] = {}
    for cap, instances in bound.local:
        key = cap.demand, cap.offer and (cap.offer.level, cap.offer.quota)
        if key not in largest or cap.slots > largest[key][0].slots:
            largest[key] = cap, instances
    local = [_cap_text(attempt, *cause) for cause in list(largest.values())[:_MAX_LOCAL]]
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
    if pe.name != attempt.eligibility.request.pe:
        room = f"under {pe.name}, {room}"
    return f"{room} {counted(bound.slots, 'slot')} at most ({'; '.join(dict.fromkeys(causes + local))})"


def range_text(attempt: Attempt) -> str:
    """Why no count in the job's range suits an allocation rule that is a number."""
    assert attempt.pe
    name, step = attempt.pe.name, attempt.step
    return f"{name} puts exactly {step} slots on each host, so the count must be a multiple of {step}"


def _cap_text(attempt: Attempt, cap: SlotCap, instances: int) -> str:
    assert attempt.pe
    if cap.offer and not cap.demand:
        units, request = (
            _units_text(attempt.eligibility, cap.offer, instances),
            attempt.eligibility.request,
        )
        return f"{units}, enough for {counted(cap.slots, 'slot')} with {_binding_text(request)}"
    if cap.demand and not cap.offer:
        asked = f"{cap.demand.resource.name}={_demand_text(attempt.eligibility, cap.demand)}"
        slots = counted(cap.slots, "slot")
        return f"of the hosts that lack {asked}, only the master's can be used, for at most {slots}"
    if not (cap.offer and cap.demand):
        if cap.instances == attempt.index.everywhere and cap.slots == attempt.pe.slots:
            return f"the parallel environment {attempt.pe.name} has {counted(cap.slots, 'slot')} in all"
        return "a master queue outside -q takes only the master's one slot"
    text = _offer_text(attempt.eligibility, cap.demand.resource, cap.offer, instances)
    if cap.demand.resource.name == "slots":
        return text
    asked = _demand_text(attempt.eligibility, cap.demand)
    return f"{text}, enough for {counted(cap.slots, 'slot')} at {asked} each{in_scope(cap.demand.scope)}"


def _units_text(eligibility: Eligibility, offer: Offer, instances: int) -> str:
    """`host a has 4 cores to bind`."""
    assert eligibility.request.binding
    unit = eligibility.request.binding.unit
    host, others = example_host(eligibility, instances)
    where = f"hosts like {host} have" if others else f"host {host} has"
    at_most = "" if unit in COUNTED_UNITS and eligibility.cluster.binding.default_unit == "C" else "at most "
    return f"{where} {at_most}{counted(int(float(offer.value)), UNITS[unit])} to bind"


def _binding_text(request: Request) -> str:
    assert request.binding
    amount, unit, per_slot, _ = request.binding
    each = "" if not request.pe else " a slot" if per_slot else " a host"
    return f"a binding of {counted(amount, UNITS[unit])}{each}"


def _demand_text(eligibility: Eligibility, demand: Demand) -> str:
    resource, amount, explicit, _, scope = demand
    return (
        _asked(eligibility, resource.name, scope) if explicit else f"the default of {resource.show(amount)}"
    )


def _value_text(eligibility: Eligibility, obstacle: Obstacle, offer: Offer, instances: int) -> str:
    demand = eligibility.demand(obstacle.resource or "", obstacle.scope)
    assert demand
    text = _offer_text(eligibility, demand.resource, offer, instances)
    shared_quota = offer.level == "quota" and not (offer.each_queue or offer.each_host)
    if shared_quota and offer.instances != eligibility.cluster.index.everywhere:
        text += f" in {_queue(eligibility, instances, offer.instances)}"
    if obstacle.resource == "slots":
        return text
    return f"{text}, not {_demand_text(eligibility, demand)}{in_scope(demand.scope)}"


def _asked(eligibility: Eligibility, name: str, scope: Scope = "global") -> str:
    """The value as the user typed it. A time is formatted again, because qmaster sends it in seconds."""
    if (demand := eligibility.demand(name, scope)) is None:
        return ""
    if demand.resource.type in ("TIME", "BOOL"):
        return demand.resource.show(demand.amount)
    names = name, demand.resource.shortcut
    typed = [text for key, text in eligibility.request.resources_in(scope) if key in names][-1]
    octal = demand.resource.numeric and typed[0] == "0" and typed[1:].isdecimal()
    return typed[:100] + (f" (octal for {demand.resource.show(demand.amount)})" if octal else "")


def _offer_text(eligibility: Eligibility, resource: Complex, offer: Offer, instances: int) -> str:
    value = _amount(resource, offer.value)
    if offer.level == "quota":
        scope = (" in a queue" if offer.each_queue else "") + (" on a host" if offer.each_host else "")
        return f"quota {offer.quota} allows {value}{scope if offer.capacity else ''}"
    if offer.level == "global":
        return f"the cluster has {value}{' in all' if offer.capacity else ''}"
    if offer.level == "host":
        host, others = example_host(eligibility, instances)
        if resource.name in eligibility.cluster.index.seen_free and not offer.capacity:
            value = f"at most {value}"
        return f"hosts like {host} have {value}" if others else f"host {host} has {value}"
    if resource.relop != "<=":
        return f"{_queue(eligibility, instances, offer.instances)} has {value}"
    offers = eligibility.cluster.index.offers[resource.name]
    same = (o for o in offers if o.level == "queue" and o.capacity == offer.capacity)
    no_more = union(other.instances for other in same if float(other.value) <= float(offer.value))
    return f"{_queue(eligibility, instances, no_more)} allows {value}{' on a host' if offer.capacity else ''}"


def _access_text(eligibility: Eligibility, obstacle: Obstacle, instances: int) -> str:
    assert obstacle.restriction
    level, access = obstacle.restriction
    user, group = eligibility.request.user, eligibility.request.group
    where = "the cluster" if level == "global" else f"host {example_host(eligibility, instances)[0]}"
    if level == "queue":
        where = _queue(eligibility, instances, obstacle.instances)
    if obstacle.kind == "user":
        return f"{where} {_closed(access.barred_by(user, group), access.user_lists, user)}"
    if eligibility.project in access.xprojects:
        return f"{where} is closed to project {eligibility.project}"
    return f"{where} takes only jobs of project {listed(access.projects, 'or')}"


def _closed(barred_by: str | None, allowed: Sequence[str], user: str) -> str:
    if barred_by:
        return f"is closed to the access list {barred_by}, which holds {user}"
    return f"is open only to the access list {listed(allowed, 'or')}, not to {user}"


def _queue(eligibility: Eligibility, instances: int, true_of: int) -> str:
    """Name the first instance group: `queue` if the statement is `true_of` all of it, else `queue@host`."""
    index = eligibility.cluster.index
    name = index.queue_at(lowest(instances))
    if not index.of_queue[name] & ~true_of:
        return name
    return f"{name}@{example_host(eligibility, instances & index.of_queue[name])[0]}"


def example_host(eligibility: Eligibility, instances: int) -> tuple[str, bool]:
    """A host of the first instance group, and whether there are others. Prefers one that the job names."""
    cluster, selection = eligibility.cluster, eligibility.selection
    hosts = cluster.kinds[cluster.index.kind_at(lowest(instances))].mask
    lists = (*selection.queues.items(), *selection.master_queues.items())
    named = union(on for on, where in lists if where & instances & -instances)
    hosts = (hosts & selection.hosts & named) or hosts
    return cluster.host_table.names[lowest(hosts)], hosts.bit_count() > 1
