"""Puts the causes of a wait into words for the job's owner."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from jsvd.cluster.bits import bits, lowest, union
from jsvd.cluster.current_usage import QuotaUsage
from jsvd.cluster.model import Complex, Instances, Value
from jsvd.fit.limits import Demand
from jsvd.fit.messages import listed
from jsvd.fit.waiting.causes import CurrentPlacement
from jsvd.fit.waiting.shortages import Cause, HostsByQueue, Shortage, Shortages
from jsvd.job.text import counted
from jsvd.job.values import engine_number

_STOPPED = {
    "error": ("an administrator to clear an error", "is in an error state"),
    "disabled": ("an administrator to enable a queue", "is disabled"),
    "suspended": ("an administrator to resume a queue", "is suspended"),
    "deleted": ("an administrator to restore a queue", "has been removed"),
    "ambiguous": ("an administrator to repair a queue", "has conflicting settings"),
    "calendar": ("a queue to open", "is closed by its calendar"),
    "subordinate": ("jobs in another queue to end", "gives way to another queue"),
    "overloaded": ("the load to fall", "is overloaded"),
    "reservation": ("an advance reservation to end", "is reserved"),
    "taken": ("another job to end", "is kept for a job with exclusive use"),
    "exclusive": ("exclusive use", "is shared with running jobs"),
}
"""By kind: what the job waits for, and what is true of a queue."""
_ALARM = re.compile(r"alarm \w[lLc]:(\S+?)= ?(\S+) load-threshold=(\S+)")
"""Not for a fixed value: a threshold on one raises the alarm whatever the value is."""
_MAX_QUEUES = 4


def explain(shortages: Shortages, placement: CurrentPlacement) -> Iterator[tuple[str, str]]:
    """The kind and the text of each reason."""
    attempt = shortages.attempt
    for causes in placement.blocking():
        queue_hosts = shortages.queue_hosts
        for number, cause in enumerate(causes, 1):
            found = [
                s._replace(queue_hosts=_common(s.queue_hosts, queue_hosts)) for s in shortages.causes[cause]
            ]
            found = [shortage for shortage in found if shortage.queue_hosts] or shortages.causes[cause]
            awaited = _CauseText(shortages, found, queue_hosts).of(cause)
            text = f"{'Elsewhere it' if number > 1 else 'It'} waits for {awaited}."
            slots = placement.slots(causes) if number == len(causes) and attempt.needed > 1 else 0
            if slots and (len(causes) > 1 or cause.kind not in ("slots", "pe", "quota", "shared")):
                text += f" That leaves room for at most {slots} of its {attempt.needed} slots."
            yield cause.kind, text
            # The next cause is described only where this one leaves room.
            closed = _joined(s for s in found if not s.slots and not (s.master_only and attempt.pe))
            queue_hosts = {q: hosts for q, own in queue_hosts.items() if (hosts := own & ~closed.get(q, 0))}


def no_cause_text(shortages: Shortages) -> str:
    """For a job that has room: what jsvd cannot see."""
    cluster, request = shortages.cluster, shortages.attempt.eligibility.request
    unseen = ["jobs with a higher priority go first", "the room is being kept for a reservation"]
    instances = (same for queue in shortages.queue_hosts for same in cluster.queues[queue].instances)
    if any(same.built_in.get("calendar") in cluster.calendars for same in instances):
        unseen.append("it would not end before a queue's calendar closes it")
    if cluster.binding.enabled and (request.binding or cluster.binding.implicit):
        unseen.append("the cores that it is bound to are in use")
    return (
        "Nothing that jsvd can see is in its way, so it may start when the scheduler next runs. "
        f"If it does not, it may be that {', or that '.join(unseen)}."
    )


class _CauseText:
    """Describes the shortages of one cause, within `queue_hosts`. Each text completes "It waits for"."""

    def __init__(self, shortages: Shortages, found: list[Shortage], queue_hosts: HostsByQueue) -> None:
        self._cluster, self._occupancy = shortages.cluster, shortages.occupancy
        self._attempt = shortages.attempt
        self._found, self._queue_hosts = found, queue_hosts or shortages.queue_hosts

    def of(self, cause: Cause) -> str:
        if cause.kind in _STOPPED:
            return self._stopped(cause.kind)
        if cause.kind in ("consumable", "load"):
            return self._local(cause.kind == "load")
        return {"down": self._down, "quota": self._quota, "pe": self._pe, "shared": self._shared}.get(
            cause.kind, self._slots
        )()

    def _down(self) -> str:
        hosts = union(_joined(self._found).values())
        verb = "is" if hosts.bit_count() == 1 else "are"
        return f"a host to come back: {self._hosts(hosts)} {verb} down or out of reach"

    def _stopped(self, kind: str) -> str:
        awaited, state = _STOPPED[kind]
        parts = [
            f"{queue} {state} on {self._hosts(hosts)}{self._detail(kind, queue, hosts)}"
            for queue, hosts in _joined(self._found).items()
        ]
        return f"{awaited}: {_first_few(parts)}"

    def _detail(self, kind: str, queue: str, hosts: int) -> str:
        if kind == "calendar":
            name = str(self._settings(queue, lowest(hosts)).built_in.get("calendar"))
            if calendar := self._cluster.calendars.get(name):
                return f" ({name}: {' '.join(filter(None, (calendar.year, calendar.week)))})"
        for shortage in self._found if kind == "overloaded" else ():
            if queue in shortage.queue_hosts and (alarm := _ALARM.search(str(shortage.detail))):
                host = f" on {self._name(shortage.queue_hosts[queue])}" if hosts.bit_count() > 1 else ""
                value = re.sub(r"\.0+(?!\d)|(\.\d*[1-9])0+(?!\d)", r"\1", alarm[2])
                return f" ({alarm[1]} is {value}{host}, and the threshold is {alarm[3]})"
        if kind == "reservation":
            rows = [(same, (same.hosts & hosts).bit_count()) for same in self._occupancy.instances(queue)]
            reserved, total = sum(s.reserved * n for s, n in rows), sum(s.total * n for s, n in rows)
            return f" ({reserved} of {counted(total, 'slot')})"
        return ""

    def _quota(self) -> str:
        best = max(self._found, key=lambda shortage: shortage.free)
        assert best.demand and isinstance(best.detail, QuotaUsage)
        line, resource = best.detail, best.demand.resource
        rule_set, _, name = line.rule.partition("/")
        rule = next(rule for rule in self._cluster.quotas[rule_set].rules if rule.name == name)
        each_user, each_project, *_ = rule.braces()
        project = f"project {line.project}"
        whose = (
            f"{line.user}'s jobs"
            if each_user
            else f"the jobs of {project}"
            if each_project
            else "running jobs"
        )
        where = "".join(f" {word} {name}" for word, name in (("in", line.queue), ("on", line.host)) if name)
        others = f", and it is at least as full in {counted(len(self._found) - 1, 'other place')}"
        return (
            f"room in the quota {line.rule}: {whose} use {_number(resource, line.used)} of the "
            f"{_amount(resource, line.limit)} that it allows{where}{others * (len(self._found) > 1)}. "
            f"This job needs {self._need(best.demand, not best.each_host)}"
        )

    def _pe(self) -> str:
        pe = self._attempt.pe
        assert pe
        used = self._occupancy.pe_slots.get(pe.name, 0)
        return (
            f"slots of the parallel environment {pe.name}: running jobs use {used} of its {pe.slots}, "
            f"and this job needs {self._attempt.needed}"
        )

    def _shared(self) -> str:
        (shortage, *_) = self._found
        demand = shortage.demand
        assert demand
        capacity = self._cluster.global_host.resources.get(demand.resource.name)
        free = _free_text(demand.resource, shortage.free, capacity)
        need = self._need(demand, True)
        return f"{demand.resource.name}, which the whole cluster shares: {free}, and it needs {need}"

    def _local(self, measured: bool) -> str:
        best = max(self._found, key=lambda shortage: shortage.free)
        demand = best.demand
        assert demand
        name, own = demand.resource.name, union(best.queue_hosts.values())
        offers = (
            self._settings(best.queue, lowest(own)) if best.queue else self._cluster.hosts[self._name(own)]
        )
        free = _free_text(demand.resource, best.free, None if measured else offers.resources.get(name))
        hosts = union(_joined(self._found).values())
        where = f"{f'in {best.queue} ' if best.queue else ''}on {self._name(own)}"
        if hosts.bit_count() > 1:
            where += f", which has the most of {counted(hosts.bit_count(), 'host')}"
        return f"{name}: it needs {self._need(demand, False)}, and {free} {where}"

    def _slots(self) -> str:
        """A host's free slots are those of the job's queues on it, or its own if those are fewer."""
        free: Counter[int] = Counter()
        total: Counter[int] = Counter()
        for queue, hosts in self._queue_hosts.items():
            for same in self._occupancy.instances(queue):
                for host in bits(same.hosts & hosts):
                    free[host] += max(0, same.total - same.used)
                    total[host] += same.total
        hosts, in_queues = union(self._queue_hosts.values()), free.copy()
        for kind in self._cluster.kinds:
            if isinstance(most := kind.example.resources.get("slots"), float):
                for host in bits(kind.mask & hosts):
                    total[host] = int(min(total[host], most))
        for left in self._occupancy.free("slots"):
            for host in bits(left.hosts & hosts):
                free[host] = int(min(free[host], max(0, left.amount)))
        needed, pe = self._attempt.needed, self._attempt.pe
        queues = listed(list(self._queue_hosts))
        step = needed if pe and pe.single_host else self._attempt.step
        if step == 1:
            text = "a free slot" if needed == 1 else f"{needed} free slots"
            text += f": {free.total()} of {total.total()} are free in {queues} on {self._hosts(hosts)}"
        else:
            best = max(bits(hosts), key=free.__getitem__)
            where = "one host" if step == needed else f"each of {needed // step} hosts"
            text = f"{step} free slots on {where}: "
            if enough := sum(slots >= step for slots in free.values()):
                text += f"that many are free on only {enough} of the {len(total)} hosts of {queues}"
            else:
                text += f"the most in {queues} is {free[best]} of {total[best]}, on {self._name(1 << best)}"
        shared = any(free[host] < min(slots, total[host]) for host, slots in in_queues.items())
        return text + (". Jobs in a host's other queues use up its slots too" if shared else "")

    def _need(self, demand: Demand, in_all: bool) -> str:
        """`2`, or `32G (4G for each of 8 slots)`. Unless `in_all`, that is what it needs on one host."""
        resource, amount, pe = demand.resource, float(demand.amount), self._attempt.pe
        per_slot = resource.consumable == "YES" and not demand.master_only
        slots = self._attempt.needed if in_all or (pe and pe.single_host) else self._attempt.step
        each, notes = _number(resource, amount), []
        if not per_slot or self._attempt.needed == 1:
            text = each
        elif resource.name == "slots":
            text = str(self._attempt.needed)
        elif slots == 1:
            text = f"{each} for each slot"
        else:
            text = _number(resource, amount * slots)
            notes.append(f"{each} for each of {slots} slots")
        if not demand.explicit and resource.name != "slots":
            notes.append("the default")
        return f"{text} ({', '.join(notes)})" if notes else text

    def _settings(self, queue: str, host: int) -> Instances:
        kind = next(number for number, kind in enumerate(self._cluster.kinds) if kind.mask >> host & 1)
        return next(same for same in self._cluster.queues[queue].instances if kind in same.kinds)

    def _hosts(self, hosts: int) -> str:
        names = self._cluster.host_table.names_in(hosts)
        return listed(names) if len(names) <= 4 else f"{len(names):,} hosts"

    def _name(self, hosts: int) -> str:
        return self._cluster.host_table.names[lowest(hosts)]


def _joined(shortages: Iterable[Shortage]) -> HostsByQueue:
    queue_hosts: HostsByQueue = defaultdict(int)
    for shortage in shortages:
        for queue, hosts in shortage.queue_hosts.items():
            queue_hosts[queue] |= hosts
    return queue_hosts


def _common(queue_hosts: HostsByQueue, others: HostsByQueue) -> HostsByQueue:
    return {queue: both for queue, hosts in queue_hosts.items() if (both := hosts & others.get(queue, 0))}


def _first_few(parts: list[str]) -> str:
    more = len(parts) - _MAX_QUEUES
    return "; ".join(parts[:_MAX_QUEUES]) + (
        f"; and so on for {counted(more, 'more queue')}" if more > 0 else ""
    )


def _number(resource: Complex, value: float) -> str:
    """The engine rounds a size to three decimals, so one that is not whole is given as roughly."""
    text = resource.show(value)
    if resource.type == "MEMORY" and len(text) > 5:
        unit = next((unit for unit in "GMK" if value >= engine_number(f"1{unit}")), "")
        return f"{round(value / engine_number(f'1{unit}'), 2):g}{unit}"
    return text


def _amount(resource: Complex, value: float) -> str:
    """`8 slots` or `64G of h_vmem`."""
    if resource.name == "slots":
        return counted(int(value), "slot")
    return f"{_number(resource, value)}{' of' * (resource.type == 'MEMORY')} {resource.name}"


def _free_text(resource: Complex, free: float, capacity: Value | None) -> str:
    """`1 of 4 is free`."""
    whole = f" of {_number(resource, capacity)}" if isinstance(capacity, float) else ""
    verb = "is" if free == 1 or resource.type == "MEMORY" else "are"
    return f"{_number(resource, free)}{whole} {verb} free"
