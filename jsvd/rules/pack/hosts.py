"""The slots that each queue can really give, where queues share the slots of their hosts."""

import math
from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

from jsvd.cluster.bits import union
from jsvd.cluster.occupancy import Occupancy
from jsvd.cluster.snapshot import Snapshot


class _Free(NamedTuple):
    """One queue's open instances."""

    rows: list[tuple[int, int]]
    """The slots that the queue can give on each of some hosts, and those hosts."""
    slots: int
    limited: int
    """The hosts that have a limit of their own."""
    for_all_queues: int
    """What all its hosts have free, in this queue or another."""


class FreeOnHosts:
    """From one reading of usage. A queue is worked out when a job first asks about it."""

    def __init__(self, occupancy: Occupancy) -> None:
        self._occupancy = occupancy
        self._queues: dict[str, _Free] = {}
        self._shared: dict[tuple[str, str], int] = {}

    def slots(self, queue: str, charged: Mapping[str, int]) -> int:
        """`charged` are the slots routed to each queue since the reading.

        Those of another queue count here only as far as its other hosts cannot hold them.
        """
        free, own = self._free(queue), charged.get(queue, 0)
        spilled = 0
        for other, slots in charged.items() if free.limited else ():
            if other != queue and (shared := self._on_hosts_of(other, queue)):
                spilled += min(shared, max(0, slots - (self._free(other).slots - shared)))
        in_cluster = self._occupancy.free_in_cluster("slots")
        overall = in_cluster.amount - sum(charged.values()) if in_cluster else math.inf
        return int(min(free.slots - own, free.for_all_queues - spilled - own, overall))

    def with_room(self, queue: str, slots: int) -> int:
        """How many hosts had this many slots free in the queue."""
        return sum(hosts.bit_count() for free, hosts in self._free(queue).rows if free >= slots)

    def _on_hosts_of(self, other: str, queue: str) -> int:
        """The free slots of `other` that are on hosts whose limit `queue` shares."""
        if (other, queue) not in self._shared:
            limited, rows = self._free(queue).limited, self._free(other).rows
            self._shared[other, queue] = sum(free * (hosts & limited).bit_count() for free, hosts in rows)
        return self._shared[other, queue]

    def _free(self, queue: str) -> _Free:
        if queue not in self._queues:
            limits = self._occupancy.free("slots")
            limited = union(left.hosts for left in limits)
            rows, opened, for_all = [], 0, 0
            for same in self._occupancy.instances(queue):
                if not same.state and (free := same.total - same.used - same.reserved) > 0:
                    opened |= same.hosts
                    parts = [(max(0, int(left.amount)), left.hosts & same.hosts) for left in limits]
                    parts.append((free, same.hosts & ~limited))
                    rows += [(min(free, left), hosts) for left, hosts in parts if hosts]
                    for_all += sum(left * hosts.bit_count() for left, hosts in parts)
            slots = sum(free * hosts.bit_count() for free, hosts in rows)
            self._queues[queue] = _Free(rows, slots, opened & limited, for_all)
        return self._queues[queue]


_readings = WeakKeyDictionary[Snapshot, FreeOnHosts]()


def free_on_hosts(cluster: Snapshot) -> FreeOnHosts | None:
    """None if the usage does not tell."""
    if cluster.occupancy is None:
        return None
    return _readings.get(cluster) or _readings.setdefault(cluster, FreeOnHosts(cluster.occupancy))
