"""The configuration arranged for the fit solver: for each setting, the instance groups that have it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from jsvd.cluster.bits import union
from jsvd.cluster.configuration import Configuration
from jsvd.cluster.grouping import CHANGING_LOAD, FREE_MEMORY, STATIC_LOAD
from jsvd.cluster.model import Access, Host, Instances, Value
from jsvd.cluster.offers import Level, Offer, comparable, relation
from jsvd.cluster.quotas import Quotas
from jsvd.job.cache import BoundedCache


class Index:
    """Lookup tables that are built once for each snapshot.

    An instance group is one queue on one kind of host, and its bit is `kind * len(queues) + queue`. An int
    here is a set of instance groups unless it is described otherwise.
    """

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
        """Sets of hosts, not of instance groups."""
        self.of_pe: dict[str, int] = defaultdict(int)
        self.of_checkpoint: dict[str, int] = defaultdict(int)
        self.of_type: dict[str, int] = defaultdict(int)
        self.ambiguous: dict[str, int] = defaultdict(int)
        self.forced: dict[str, int] = defaultdict(int)
        self.maybe_forced: dict[str, int] = defaultdict(int)
        """Where a load sensor, which may fall silent, reports a forced resource."""
        self.seen_free: dict[str, dict[float, int]] = {}
        """For `mem_free` and the like: the instance groups by the most that one of their hosts had free."""
        self.stopped: dict[int, int] = {}
        """A set of hosts -> the instance groups that start no job on them. See `jsvd.fit.views`."""
        self.offered: dict[str, int] = defaultdict(int)
        """Where some level defines a resource."""
        self.maybe_offered: dict[str, int] = defaultdict(int)
        """Where a load value might define a resource, now or later."""
        self._restrictions: dict[tuple[Level, Access], int] = defaultdict(int)
        self._values: dict[tuple[str, Level, bool, Value], int] = defaultdict(int)

        width = len(self.queues)
        for column, queue in enumerate(cluster.queues.values()):
            for same in queue.instances:
                instances = union(1 << (kind * width + column) for kind in same.kinds)
                self.of_queue[queue.name] |= instances
                self._add_instances(same, instances)
        self.everywhere = union(self.of_queue.values())
        row = (1 << width) - 1
        self.of_kind = [self.everywhere & (row << (kind * width)) for kind in range(len(cluster.kinds))]
        self._kinds = [(kind.mask, own) for kind, own in zip(cluster.kinds, self.of_kind, strict=True)]
        self._examples = [(k.example, own) for k, own in zip(cluster.kinds, self.of_kind, strict=True) if own]
        self.reporting = union(own for host, own in self._examples if host.reports)
        """On hosts that are up."""
        self._binding = cluster.binding
        self._units = BoundedCache[frozenset[str], dict[tuple[int, int] | None, int]](32)
        self._add_host("global", cluster.global_host, self.everywhere)
        for kind, instances in zip(cluster.kinds, self.of_kind, strict=True):
            self._add_host("host", kind.example, instances)
        self._add_unreported_load(cluster)
        if (hostname := cluster.complexes.get("hostname")) and hostname.forced:
            self.forced["hostname"] = self.everywhere

        self.restrictions = [(*key, instances) for key, instances in self._restrictions.items() if instances]
        """Each distinct set of user and project lists, with its level and its instance groups."""
        self.offers: dict[str, list[Offer]] = {}
        """By resource, smallest first."""
        for (name, level, capacity, value), instances in self._values.items():
            if instances:  # a host may have no queue
                offer = Offer(level, value, instances, capacity, level != "global", level == "queue")
                self.offers.setdefault(name, []).append(offer)
        for offers in self.offers.values():
            offers.sort(key=lambda offer: offer.value)
        self.widest_step = float(max((pe.slots_per_host or 1 for pe in cluster.pes.values()), default=1))
        """The largest numeric allocation rule. As a float, an absurd one overflows here and not in a job."""
        self.most_slots_on_a_host = _most_slots_on_a_host(cluster)
        self.defaults = self._default_requests()
        self.unrequestable = {n for n in self.defaults if cluster.complexes[n].requestable == "NO"} - {
            "slots"
        }
        """Consumables that every job takes, and that none may ask for."""
        self.equipment = self._equipment()
        self.quotas = Quotas(cluster, self.of_queue, self.of_kind)
        self.closed = BoundedCache[tuple[str, str], list[tuple[Level, Access, int]]]()
        """A cache, by user and group, of the restrictions that refuse them."""

    def units(self, units: frozenset[str]) -> dict[tuple[int, int] | None, int]:
        """The instance groups by the fewest and the most that a host has of any of these binding units.

        None is for hosts that report no topology.
        """
        if (found := self._units.get(units)) is None:
            found = {}
            for host, instances in self._examples:
                counts = [n for unit in units if (n := self._binding.units(host, unit)) is not None]
                key = (min(counts), max(counts)) if counts else None
                found[key] = found.get(key, 0) | instances
            self._units.remember(units, found)  # only when it is whole, since a question's thread shares it
        return found

    def queue_at(self, position: int) -> str:
        return self.queues[position % len(self.queues)]

    def kind_at(self, position: int) -> int:
        return position // len(self.queues)

    def on_hosts(self, hosts: int) -> int:
        """The instance groups whose kind of host includes one of these hosts."""
        return union(instances for mask, instances in self._kinds if mask & hosts)

    def hosts_of(self, instances: int) -> int:
        """All hosts of the kinds that these instance groups are on."""
        return union(mask for mask, own in self._kinds if own & instances)

    def _add_instances(self, same: Instances, instances: int) -> None:
        for table, names in (
            (self.of_pe, same.pes),
            (self.of_checkpoint, same.checkpoints),
            (self.of_type, same.qtype),
            (self.ambiguous, (same.ambiguous,) if same.ambiguous else ()),
        ):
            for name in names:
                table[name] |= instances
        self._add_access("queue", same.access, instances)
        self._add_values("queue", {**same.resources, "slots": float(same.slots)}, instances, configured=True)
        self._add_values("queue", same.built_in, instances, configured=False)

    def _add_host(self, level: Level, host: Host, instances: int) -> None:
        self._add_access(level, host.access, instances)
        self._add_values(level, host.resources, instances, configured=True)
        # Where the relation is an equality, a configured value hides the reported one.
        load = {
            name: value
            for name, value in host.load.items()
            if name not in host.resources or self._complexes[name].relop not in ("==", "!=")
        }
        self._add_values(level, load, instances, configured=False)
        for name in host.reports:
            self.maybe_offered[name] = self.everywhere
        for name in (*host.load, *host.reports):
            if name in self._complexes and self._complexes[name].forced:
                always = level == "host" and name in (*STATIC_LOAD, *CHANGING_LOAD)
                (self.forced if always else self.maybe_forced)[name] |= instances
        for name, free in host.most_free.items():
            total = host.load.get(FREE_MEMORY.get(name, ""))
            if level == "host" and isinstance(free, float) and isinstance(total, float):
                self._values[name, level, False, float(total)] |= instances
                self.seen_free.setdefault(name, defaultdict(int))[float(free)] |= instances
        for name in self._complexes if host.unread else ():
            self.maybe_offered[name] |= instances

    def _add_access(self, level: Level, access: Access, instances: int) -> None:
        if access.user_lists or access.xuser_lists or access.projects or access.xprojects:
            self._restrictions[level, access] |= instances

    def _add_values(
        self, level: Level, values: Mapping[str, Value], instances: int, configured: bool
    ) -> None:
        for name, value in values.items():
            if (resource := self._complexes.get(name)) is None:
                continue
            self.offered[name] |= instances
            if resource.forced and (configured or level == "queue"):
                self.forced[name] |= instances
            if (offered := comparable(resource, value)) is not None:
                self._values[name, level, configured and resource.consumable != "NO", offered] |= instances

    def _add_unreported_load(self, cluster: Configuration) -> None:
        """A host that is down reports nothing, and neither does a load sensor that is failing."""
        for name in (*CHANGING_LOAD, *STATIC_LOAD):
            self.maybe_offered[name] = self.everywhere
        if cluster.settings.load_sensor:
            for name in self._complexes.keys() - self.offered.keys():
                self.maybe_offered[name] = self.everywhere

    def _equipment(self) -> dict[str, int]:
        """Where there is something, such as a GPU, for which a user might choose a queue."""
        found = {}
        for name, offers in self.offers.items():
            resource = self._complexes[name]
            counted = resource.consumable != "NO" and resource.type in ("INT", "RSMAP")
            if name not in self.defaults and (
                counted or (resource.type == "BOOL" and resource.relop == "==")
            ):
                found[name] = union(offer.instances for offer in offers if offer.value and name != "rerun")
        return found

    def _default_requests(self) -> dict[str, float]:
        """What a job takes of each consumable that it does not ask for."""
        defaults = {}
        for name, resource in self._complexes.items():
            if resource.consumable in ("YES", "JOB", "HOST") and resource.numeric and resource.relop == "<=":
                with suppress(ValueError):
                    defaults[name] = float(resource.read(resource.default))
        return {name: amount for name, amount in defaults.items() if amount > 0} | {"slots": 1.0}


def _most_slots_on_a_host(cluster: Configuration) -> int:
    slots = [0] * len(cluster.kinds)
    for queue in cluster.queues.values():
        for same in queue.instances:
            for kind in same.kinds:
                slots[kind] += same.slots
    limits = (kind.example.resources.get("slots") for kind in cluster.kinds)
    on_hosts = zip(slots, limits, strict=True)
    return int(max((min(n, limit) if isinstance(limit, float) else n for n, limit in on_hosts), default=0))
