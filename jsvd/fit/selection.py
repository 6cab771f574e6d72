"""The instance groups and hosts that a job names with `-q`, `-masterq` and `-l hostname`."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from jsvd.cluster.bits import union
from jsvd.cluster.index import Index
from jsvd.cluster.patterns import glob, is_glob, matches, select
from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.request import CannotJudge, Request
from jsvd.job.cache import BoundedCache

_MAX_CACHED_LENGTH = 200
_selections: WeakKeyDictionary[Index, BoundedCache[tuple[str, ...], Selection]] = WeakKeyDictionary()


class HostSet(NamedTuple):
    """Hosts of one kind that the job's lists treat alike."""

    hosts: int
    size: int
    instances: int
    """The instance groups where `-q` allows slots."""
    masters: int
    """Where the master task may go, which need not be among `instances`."""


def selection_of(cluster: Snapshot, request: Request, hostname: str | None) -> Selection:
    """Most jobs name one of a few short lists of queues, so those are resolved once for each index."""
    queues, master_queues = request.queues, request.master_queues
    if hostname or master_queues or len(",".join(queues)) > _MAX_CACHED_LENGTH:
        return Selection(cluster, request, hostname)
    if (known := _selections.get(cluster.index)) is None:
        known = _selections[cluster.index] = BoundedCache(64)
    return known.get(queues) or known.remember(queues, Selection(cluster, request, None))


class Selection:
    """A request's lists of queues and hosts, resolved against a snapshot. Jobs share it, read-only.

    It keeps only parts of the snapshot, or the cache would keep every index alive.
    """

    def __init__(self, cluster: Snapshot, request: Request, hostname: str | None) -> None:
        self._kinds, self._of_kind = cluster.kinds, cluster.index.of_kind
        self._stopped, self._all_hosts = cluster.index.stopped, cluster.host_table.everything
        everywhere = cluster.index.everywhere
        self.hosts = self._all_hosts
        """The hosts that `-l hostname` allows."""
        self.listed = self.selected = self.masters = everywhere
        """Instance groups, each set within the one before: `listed` by `-q` or `-masterq`; `selected`, which
        are also on `hosts`; and `masters`, which may also run the master task.
        """
        self.queues: dict[int, int] = {self.hosts: everywhere}
        """`-q`, as a set of hosts -> the instance groups of the queues that it names on those hosts."""
        self.master_queues = self.queues
        if not (request.queues or request.master_queues or hostname):
            return
        if request.queues:
            self.queues = _read_list(cluster, request.queues)
        self.master_queues = (
            _read_list(cluster, request.master_queues) if request.master_queues else self.queues
        )
        if hostname:
            self.hosts = select(hostname, partial(_named_hosts, cluster), self.hosts)
        self.listed = _instances(cluster, self.queues, -1) | _instances(cluster, self.master_queues, -1)
        self.masters = _instances(cluster, self.master_queues, self.hosts)
        self.selected = _instances(cluster, self.queues, self.hosts) | self.masters

    @cached_property
    def host_sets(self) -> list[HostSet]:
        """Split the allowed hosts by the entries that name them, and then by kind."""
        subsets = [(self.hosts, 0, 0)]  # each is (hosts, instances of -q, instances of -masterq)
        for hosts in self.queues.keys() | self.master_queues.keys():
            instances, masters = self.queues.get(hosts, 0), self.master_queues.get(hosts, 0)
            inside = [(h & hosts, i | instances, m | masters) for h, i, m in subsets if h & hosts]
            subsets = inside + [(h & ~hosts, i, m) for h, i, m in subsets if h & ~hosts]
        for hosts, stopped in self._stopped.items():
            if not stopped & self.selected:
                continue
            inside = [(h & hosts, i & ~stopped, m & ~stopped) for h, i, m in subsets if h & hosts]
            subsets = inside + [(h & ~hosts, i, m) for h, i, m in subsets if h & ~hosts]
        host_sets = []
        for subset, instances, masters in subsets:
            for kind, own in zip(self._kinds, self._of_kind, strict=True):
                if own & (instances | masters) and (hosts := subset & kind.mask):
                    size = kind.count if hosts == kind.mask else hosts.bit_count()
                    host_sets.append(HostSet(hosts, size, own & instances, own & masters))
        return host_sets

    def stopped(self) -> int:
        """The instance groups that start no job on any of the hosts that the job could use there."""
        stopped = self._stopped
        whole = stopped.get(self._all_hosts, 0)
        if self.selected & union(stopped.values()) & ~whole:
            return whole | self.selected & ~union(s.instances | s.masters for s in self.host_sets)
        return whole


def _instances(cluster: Snapshot, entries: dict[int, int], within: int) -> int:
    found = 0
    for hosts, instances in entries.items():
        if (hosts := hosts & within) != cluster.host_table.everything:
            instances &= cluster.index.on_hosts(hosts)
        found |= instances
    return found


def _read_list(cluster: Snapshot, entries: Iterable[str]) -> dict[int, int]:
    """Resolve a queue list.

    qmaster refuses an entry that matches no instance, so an entry that matches none here must be newer
    than the snapshot.
    """
    index, everything = cluster.index, cluster.host_table.everything
    hosts_by_instances: dict[int, int] = {}
    for entry in entries:
        queue, at, where = entry.partition("@")
        names = [queue] if queue in index.of_queue else [q for q in index.queues if matches(queue, q)]
        hosts = _hosts(cluster, where) if at else everything
        if not any(index.hosts_of_queue[name] & hosts for name in names):
            raise CannotJudge(f"the queue {entry}, of which the snapshot holds no instance")
        instances = union(index.of_queue[name] for name in names)
        hosts_by_instances[instances] = hosts_by_instances.get(instances, 0) | hosts
    found: dict[int, int] = {}
    for instances, hosts in hosts_by_instances.items():
        found[hosts] = found.get(hosts, 0) | instances
    return found


def _hosts(cluster: Snapshot, where: str) -> int:
    groups = cluster.host_groups
    if not where.startswith("@"):
        if "@" in where:
            raise CannotJudge(f"the pattern {where}")
        return select(where, partial(_named_hosts, cluster), cluster.host_table.everything)
    if any(mark in where for mark in "|&!()"):
        raise CannotJudge(f"the pattern {where}")
    names = list(filter(glob(where), groups)) if is_glob(where) else [where] * (where in groups)
    if not names:
        raise CannotJudge(f"the host group {where}, which the snapshot does not hold")
    return union(groups[name].mask for name in names)


def _named_hosts(cluster: Snapshot, pattern: str) -> int:
    if not (hosts := cluster.host_table.matching(pattern)):
        raise CannotJudge(f"the host {pattern}, which the snapshot does not hold")
    return hosts
