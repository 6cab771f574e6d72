"""Places a job under some of its shortages, to find the causes that really keep it waiting."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from jsvd.cluster.bits import bits, union
from jsvd.fit.limits import SlotCap
from jsvd.fit.placement import Placement
from jsvd.fit.selection import HostSet
from jsvd.fit.waiting.shortages import Cause, HostsByQueue, Shortage, Shortages


class CurrentPlacement:
    """An attempt on the cluster as it is now.

    Hosts of one kind differ in what is running on them. So they are sorted again, into *parts* that have the
    same shortages, and here an instance group is one queue on one part.
    """

    def __init__(self, shortages: Shortages) -> None:
        self._attempt = attempt = shortages.attempt
        self._causes = list(shortages.causes)
        self._columns = {queue: column for column, queue in enumerate(shortages.queue_hosts)}
        merged = {cause: _merged(found) for cause, found in shortages.causes.items()}
        host_sets = attempt.eligibility.selection.host_sets
        subsets = {hosts for found in merged.values() for one in found for hosts in one.queue_hosts.values()}
        self._parts = _parts(union(shortages.queue_hosts.values()), [*subsets, *(s.hosts for s in host_sets)])
        self._part_of = {host: number for number, part in enumerate(self._parts) for host in bits(part)}
        self._first_column: dict[int, int] = {}
        """A cache, by set of hosts, of their instance groups in the first queue."""
        everywhere = self._groups(shortages.queue_hosts)
        self._queues = [self._groups({queue: hosts}) for queue, hosts in shortages.queue_hosts.items()]
        self._instances, self._masters = everywhere, self._groups(shortages.queue_hosts_of(attempt.masters))

        listed, as_master = (self._listed(host_sets, field) for field in ("instances", "masters"))
        self._masters &= as_master
        row = (1 << len(self._columns)) - 1
        rows = (everywhere & row << number * len(self._columns) for number in range(len(self._parts)))
        self._host_sets = [
            HostSet(hosts, hosts.bit_count(), own & listed, own & as_master)
            for hosts, own in zip(self._parts, rows, strict=True)
        ]
        self._caps = [
            cap._replace(instances=self._groups(shortages.queue_hosts_of(cap.instances & attempt.instances)))
            for cap in attempt.caps
            if cap.instances & attempt.instances
        ]
        self._found = {
            cause: [(one, self._groups(one.queue_hosts)) for one in found] for cause, found in merged.items()
        }

    def slots(self, causes: Iterable[Cause]) -> int:
        """An upper bound, up to what the job needs, on the slots that it could have under these causes."""
        instances, masters, caps = self._instances, self._masters, self._caps.copy()
        for shortage, groups in (pair for cause in causes for pair in self._found[cause]):
            if shortage.slots:
                each_queue = shortage.each_host and shortage.queue is not None
                caps.append(SlotCap(shortage.slots, groups, shortage.each_host, each_queue))
            else:
                masters &= ~groups
                instances &= -1 if shortage.master_only else ~groups
        pe, needed = self._attempt.pe, self._attempt.needed
        if not (masters and pe):
            return 1 if masters else 0
        placement = Placement(pe, self._host_sets, caps, self._queues, instances, masters)
        built = placement.build(needed)
        return needed if built >= needed else min(needed, placement.bound(built).slots)

    def blocks(self, causes: Collection[Cause]) -> bool:
        return bool(causes) and self.slots(causes) < self._attempt.needed

    def blocking(self) -> Iterator[list[Cause]]:
        """Sets of causes, each enough to keep the job waiting, and with no member to spare.

        Without all of them the job has room. A cause that is enough alone is a set of its own.
        """
        rest = []
        for cause in self._causes:
            if self.blocks([cause]):
                yield [cause]
            else:
                rest.append(cause)
        while self.blocks(rest):
            needed = rest
            # Slots are kept if they will do, since a host with none free is usually short of memory too.
            kept_first = sorted(rest, key=lambda cause: cause.kind != "slots")
            for cause in reversed(kept_first):
                if self.blocks(fewer := [other for other in needed if other != cause]):
                    needed = fewer
            yield needed
            rest = [cause for cause in rest if cause not in needed]

    def _groups(self, queue_hosts: HostsByQueue) -> int:
        groups = 0
        for queue, hosts in queue_hosts.items():
            if hosts not in self._first_column:
                numbers = set(map(self._part_of.__getitem__, bits(hosts)))
                self._first_column[hosts] = union(1 << number * len(self._columns) for number in numbers)
            groups |= self._first_column[hosts] << self._columns[queue]
        return groups

    def _listed(self, host_sets: list[HostSet], field: str) -> int:
        """The instance groups that `-q`, or that `-masterq`, allows."""
        queue_hosts: HostsByQueue = defaultdict(int)
        for host_set in host_sets:
            for position in bits(getattr(host_set, field) & self._attempt.instances):
                queue_hosts[self._attempt.index.queue_at(position)] |= host_set.hosts
        return self._groups(queue_hosts)


def _merged(shortages: list[Shortage]) -> list[Shortage]:
    """Join the shortages that allow as many slots on each of their hosts. There are then few."""
    joined: dict[tuple[int, str | None, bool], HostsByQueue] = defaultdict(lambda: defaultdict(int))
    for shortage in shortages:
        for queue, hosts in shortage.queue_hosts.items() if shortage.each_host else ():
            joined[shortage.slots, shortage.queue, shortage.master_only][queue] |= hosts
    local = [
        Shortage(queue_hosts, slots, True, queue, master)
        for (slots, queue, master), queue_hosts in joined.items()
    ]
    return local + [shortage for shortage in shortages if not shortage.each_host]


def _parts(hosts: int, subsets: list[int]) -> list[int]:
    """Divide the hosts so that each part lies wholly inside or wholly outside every subset."""
    inside: dict[int, int] = dict.fromkeys(bits(hosts), 0)
    for number, subset in enumerate(subsets):
        for position in bits(subset & hosts):
            inside[position] |= 1 << number
    parts: dict[int, int] = defaultdict(int)
    for position, key in inside.items():
        parts[key] |= 1 << position
    return list(parts.values())
