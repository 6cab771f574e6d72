"""The state of each queue instance, and what is left of hosts, consumables and PEs.

It is stored in the usage as rows, each for all the hosts that have the same values. A row's hosts are one
string, so that the daemon decodes a large cluster's quickly, and they become a set only when asked for.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from jsvd.cluster import markup
from jsvd.cluster.bits import union
from jsvd.cluster.hosts import HostTable
from jsvd.job.values import engine_number

STATES = {
    "u": "down",
    "E": "error",
    "d": "disabled",
    "s": "suspended",
    "o": "deleted",
    "c": "ambiguous",
    "D": "calendar",
    "C": "calendar",
    "S": "subordinate",
    "a": "overloaded",
    "A": "overloaded",
}
"""qstat's letters, the most lasting first. An instance with any of them starts no job."""
UNTIL_REPAIRED = "uEdsoc"
"""The states that do not pass by themselves."""

_RESOURCE = re.compile(r"""<resource(?:value)? name=.([^'"]+). \w+=.([ghq])([clL]).>([^<]*)""")
"""The letters are the level that has the least, and whether that is a consumable or a load value."""
_GRANTED_PE = re.compile(r'<granted_pe name="([^"]+)">([0-9]+)<')


class InstanceState(NamedTuple):
    """The instances of one cluster queue that are in the same state. Slots are those of one instance."""

    state: str
    """Letters of `STATES`; empty for an instance that is open."""
    used: int
    reserved: int
    total: int
    alarm: str
    """The engine's reason for a load alarm."""
    hosts: int


class FreeAmount(NamedTuple):
    """How much of a resource is free on each of some hosts, or in a queue's instance on each."""

    amount: float
    measured: bool
    """It is a load value. Otherwise it is a capacity, less what running jobs have asked for."""
    hosts: int


class Occupancy:
    """One reading, with hosts as sets in the order of `table`. Hosts that `table` lacks are left out.

    The engine shows only the level that has the least of a resource. So a level may be missing here, but
    only where a wider one limits a job at least as much.
    """

    def __init__(self, document: Mapping[str, Any], table: HostTable) -> None:
        self._document = document
        self._table = table
        self._instances: dict[str, list[InstanceState]] = {}
        self._free: dict[tuple[str, str | None], list[FreeAmount]] = {}
        self.pe_slots: Mapping[str, int] = document["pe_slots"]
        """By PE: the slots in use."""

    def instances(self, queue: str) -> list[InstanceState]:
        if queue not in self._instances:
            rows = self._document["instances"].get(queue, ())
            self._instances[queue] = [InstanceState._make((*row, self._hosts(names))) for *row, names in rows]
        return self._instances[queue]

    def stopped(self, queue: str, states: str = "".join(STATES)) -> int:
        """The hosts on which the queue is in one of these states.

        A job waits for this, in every queue, so the names of the other hosts are not looked up.
        """
        rows = self._document["instances"].get(queue, ())
        return union(self._hosts(names) for state, *_, names in rows if set(state) & set(states))

    def free(self, resource: str, queue: str | None = None) -> list[FreeAmount]:
        """What hosts have free of a resource or, with `queue`, what its instances have but for slots."""
        if (resource, queue) not in self._free:
            level = self._document["in_queues"].get(queue, {}) if queue else self._document["on_hosts"]
            rows = level.get(resource, ())
            self._free[resource, queue] = [FreeAmount(n, load, self._hosts(names)) for n, load, names in rows]
        return self._free[resource, queue]

    def free_in_cluster(self, resource: str) -> FreeAmount | None:
        """What the host `global` has free."""
        if (row := self._document["global"].get(resource)) is None:
            return None
        return FreeAmount(row[0], row[1], self._table.everything)

    def _hosts(self, names: str) -> int:
        if " " in names:
            return self._table.mask(names.split())
        position = self._table.position(names)
        return 0 if position is None else 1 << position


def occupancy_document(instances: str, hosts: str, running: str) -> dict[str, Any]:
    """From the XML of `qstat -f -explain a -F`, `qhost -F` and `qstat -s rs -r`."""
    states: dict[str, _Rows] = defaultdict(_Rows)
    in_queues: dict[str, dict[str, _Rows]] = defaultdict(lambda: defaultdict(_Rows))
    for element in markup.elements("Queue-List", instances):
        element = element.partition("<job_list")[0]
        shown = markup.fields(element)
        queue, _, host = shown["name"].partition("@")
        state = shown.get("state", "")
        slots = (int(shown.get(f"slots_{key}", 0)) for key in ("used", "resv", "total"))
        alarm = "" if "u" in state else " ".join(shown.get("load-alarm-reason", "").split())
        states[queue].add(host, state, *slots, alarm)
        for name, amount, measured in _resources(element, "q"):
            in_queues[queue][name].add(host, amount, measured)
    on_hosts: dict[str, _Rows] = defaultdict(_Rows)
    shared = {}
    for element in markup.elements("host", hosts):
        host = markup.attributes(element.partition(">")[0])["name"]
        if host == "global":
            shared = {name: [amount, measured] for name, amount, measured in _resources(element, "g")}
        for name, amount, measured in _resources(element, "h"):
            on_hosts[name].add(host, amount, measured)
    pe_slots: Counter[str] = Counter()
    for pe, granted in _GRANTED_PE.findall(running):
        pe_slots[pe] += int(granted)
    return {
        "instances": _stored(states),
        "global": shared,
        "on_hosts": _stored(on_hosts),
        "in_queues": {queue: _stored(resources) for queue, resources in in_queues.items()},
        "pe_slots": dict(pe_slots),
    }


class _Rows(dict[tuple[object, ...], list[str]]):
    """Host names by their values."""

    def add(self, host: str, *values: object) -> None:
        self.setdefault(values, []).append(host)


def _stored(table: Mapping[str, _Rows]) -> dict[str, list[list[object]]]:
    return {key: [[*row, " ".join(hosts)] for row, hosts in rows.items()] for key, rows in table.items()}


def _resources(element: str, level: str) -> Iterator[tuple[str, float, bool]]:
    for name, shown_level, source, text in _RESOURCE.findall(element):
        if shown_level == level:
            with suppress(ValueError):  # a load sensor can report any text
                amount = engine_number(text.partition("(")[0].strip().removeprefix("-"))
                yield name, -amount if text.lstrip().startswith("-") else amount, source != "c"
