"""A configuration turned on its side: for each distinct setting, the places that have it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from jsvd.cluster.bits import union
from jsvd.cluster.configuration import Configuration
from jsvd.cluster.grouping import STATIC_LOAD
from jsvd.cluster.model import Access, Host, Instances, Value
from jsvd.cluster.offers import Level, Offer, plain, relation
from jsvd.cluster.quotas import Quotas
from jsvd.job.cache import BoundedCache

_CHANGING_LOAD = (
    *(f"{scale}load_{span}" for scale in ("", "np_") for span in ("avg", "short", "medium", "long")),
    *(f"{memory}_{part}" for memory in ("mem", "swap", "virtual") for part in ("free", "used")),
    *("cpu", "swap_rate", "swap_rsvd", "m_topology_inuse", "display_win_gui"),
)


class Index:
    """Place number `kind * len(queues) + queue`. Every int here is a set of places."""

    def __init__(self, cluster: Configuration) -> None:
        self._complexes = cluster.complexes
        self.queues = list(cluster.queues)
        self.resources = {c.shortcut: c for c in cluster.complexes.values()} | cluster.complexes
        """By name and by shortcut."""
        self.relations = {name: relation(resource) for name, resource in cluster.complexes.items()}
        self.of_queue = dict.fromkeys(self.queues, 0)
        self.hosts_of_queue = {
            name: union(cluster.kinds[kind].mask for same in queue.instances for kind in same.kinds)
            for name, queue in cluster.queues.items()
        }
        """Sets of hosts, unlike the rest."""
        self.of_pe: dict[str, int] = defaultdict(int)
        self.of_checkpoint: dict[str, int] = defaultdict(int)
        self.of_type: dict[str, int] = defaultdict(int)
        self.ambiguous: dict[str, int] = defaultdict(int)
        self.forced: dict[str, int] = defaultdict(int)
        self.offered: dict[str, int] = defaultdict(int)
        """Where some level defines a resource."""
        self.perhaps: dict[str, int] = defaultdict(int)
        """Where a load value may define it at another time."""
        self._gates: dict[tuple[Level, Access], int] = defaultdict(int)
        self._values: dict[tuple[str, Level, bool, Value], int] = defaultdict(int)

        width = len(self.queues)
        for column, queue in enumerate(cluster.queues.values()):
            for same in queue.instances:
                places = union(1 << (kind * width + column) for kind in same.kinds)
                self.of_queue[queue.name] |= places
                self._add_instances(same, places)
        self.everywhere = union(self.of_queue.values())
        row = (1 << width) - 1
        self.of_kind = [self.everywhere & (row << (kind * width)) for kind in range(len(cluster.kinds))]
        self._add_host("global", cluster.global_host, self.everywhere)
        for kind, places in zip(cluster.kinds, self.of_kind, strict=True):
            self._add_host("host", kind.example, places)
        self._add_doubts(cluster)

        self.gates = [(level, access, places) for (level, access), places in self._gates.items() if places]
        self.offers: dict[str, list[Offer]] = {}
        """Smallest first."""
        for (name, level, capacity, value), places in self._values.items():
            offer = Offer(level, value, places, capacity, level != "global", level == "queue")
            self.offers.setdefault(name, []).append(offer)
        for offers in self.offers.values():
            offers.sort(key=lambda offer: offer.value)
        self.widest_step = max((pe.slots_per_host or 1 for pe in cluster.pes.values()), default=1)
        self.defaults = self._default_requests()
        self.quotas = Quotas(cluster, self.of_queue, self.of_kind)
        self.closed = BoundedCache[tuple[str, str], list[tuple[Level, Access, int]]]()
        """Remembered for each user and group: the gates that are closed to them."""

    def queue_at(self, place: int) -> str:
        return self.queues[place % len(self.queues)]

    def kind_at(self, place: int) -> int:
        return place // len(self.queues)

    def _add_instances(self, same: Instances, places: int) -> None:
        for table, names in (
            (self.of_pe, same.pes),
            (self.of_checkpoint, same.checkpoints),
            (self.of_type, same.qtype),
            (self.ambiguous, (same.ambiguous,) if same.ambiguous else ()),
        ):
            for name in names:
                table[name] |= places
        self._add_gate("queue", same.access, places)
        self._add_values("queue", {**same.resources, "slots": float(same.slots)}, places, configured=True)
        self._add_values("queue", same.built_in, places, configured=False)

    def _add_host(self, level: Level, host: Host, places: int) -> None:
        self._add_gate(level, host.access, places)
        self._add_values(level, host.resources, places, configured=True)
        # Where the relation is an equality, a configured value hides the reported one.
        load = {
            name: value
            for name, value in host.load.items()
            if name not in host.resources or self._complexes[name].relop not in ("==", "!=")
        }
        self._add_values(level, load, places, configured=False)
        for name in host.reports:
            self.perhaps[name] = self.everywhere
        for name in self._complexes if host.unread else ():
            self.perhaps[name] |= places

    def _add_gate(self, level: Level, access: Access, places: int) -> None:
        if access.user_lists or access.xuser_lists or access.projects or access.xprojects:
            self._gates[level, access] |= places

    def _add_values(self, level: Level, values: Mapping[str, Value], places: int, configured: bool) -> None:
        for name, value in values.items():
            if (resource := self._complexes.get(name)) is None:
                continue
            self.offered[name] |= places
            if resource.forced and (configured or level == "queue"):
                self.forced[name] |= places
            if (offered := plain(resource, value)) is not None:
                self._values[name, level, configured and resource.consumable != "NO", offered] |= places

    def _add_doubts(self, cluster: Configuration) -> None:
        """A host that is down reports nothing, and neither does a load sensor that is failing."""
        for name in (*_CHANGING_LOAD, *STATIC_LOAD):
            self.perhaps[name] = self.everywhere
        if cluster.settings.load_sensor:
            for name in self._complexes.keys() - self.offered.keys():
                self.perhaps[name] = self.everywhere

    def _default_requests(self) -> dict[str, float]:
        """What a job takes of each consumable that it does not ask for."""
        defaults = {}
        for name, resource in self._complexes.items():
            if resource.consumable != "NO" and resource.numeric and resource.relop == "<=":
                with suppress(ValueError):
                    defaults[name] = float(resource.read(resource.default))
        return {name: amount for name, amount in defaults.items() if amount > 0} | {"slots": 1.0}
