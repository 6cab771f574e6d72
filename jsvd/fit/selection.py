"""The places and hosts that a job names with `-q`, `-masterq` and `-l hostname`."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from jsvd.cluster.bits import union
from jsvd.cluster.patterns import glob, is_glob, matches, select
from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.request import CannotJudge, Request


class Share(NamedTuple):
    """Hosts of one kind that the job's lists treat alike."""

    hosts: int
    size: int
    places: int
    """Where `-q` allows slots."""
    masters: int
    """Where the master task may go, which need not be among `places`."""


class Selection:
    def __init__(self, cluster: Snapshot, request: Request, hostname: str | None) -> None:
        self._cluster = cluster
        everywhere = cluster.index.everywhere
        self.hosts = cluster.host_table.everything
        """Those that `-l hostname` allows."""
        self.listed = self.selected = self.masters = everywhere
        """`listed` by `-q` or `-masterq`; of those, `selected` on `hosts`; of those, fit for `masters`."""
        self.queues: dict[int, int] = {self.hosts: everywhere}
        """`-q`, as hosts -> the places of the queues named for them."""
        self.master_queues = self.queues
        if not (request.queues or request.master_queues or hostname):
            return
        if request.queues:
            self.queues = self._read(request.queues)
        self.master_queues = self._read(request.master_queues) if request.master_queues else self.queues
        if hostname:
            self.hosts = select(hostname, self._named_hosts, self.hosts)
        self.listed = self._places(self.queues, -1) | self._places(self.master_queues, -1)
        self.masters = self._places(self.master_queues, self.hosts)
        self.selected = self._places(self.queues, self.hosts) | self.masters

    @cached_property
    def shares(self) -> list[Share]:
        parts = [(self.hosts, 0, 0)]
        for hosts in self.queues.keys() | self.master_queues.keys():
            places, masters = self.queues.get(hosts, 0), self.master_queues.get(hosts, 0)
            inside = [(part & hosts, p | places, m | masters) for part, p, m in parts]
            parts = [part for part in (*inside, *((part & ~hosts, p, m) for part, p, m in parts)) if part[0]]
        shares = []
        for part, places, masters in parts:
            for kind, own in zip(self._cluster.kinds, self._cluster.index.of_kind, strict=True):
                if own & (places | masters) and (hosts := part & kind.mask):
                    size = kind.count if hosts == kind.mask else hosts.bit_count()
                    shares.append(Share(hosts, size, own & places, own & masters))
        return shares

    def _places(self, entries: dict[int, int], within: int) -> int:
        cluster = self._cluster
        found = 0
        for hosts, places in entries.items():
            if (hosts := hosts & within) != cluster.host_table.everything:
                kinds = zip(cluster.kinds, cluster.index.of_kind, strict=True)
                places &= union(own for kind, own in kinds if kind.mask & hosts)
            found |= places
        return found

    def _read(self, entries: Iterable[str]) -> dict[int, int]:
        """qmaster refuses an entry that names no instance, so such a one is newer than the snapshot."""
        index, everything = self._cluster.index, self._cluster.host_table.everything
        hosts_by_places: dict[int, int] = {}
        for entry in entries:
            queue, at, where = entry.partition("@")
            names = [queue] if queue in index.of_queue else [q for q in index.queues if matches(queue, q)]
            hosts = self._hosts(where) if at else everything
            if not any(index.hosts_of_queue[name] & hosts for name in names):
                raise CannotJudge(f"the queue {entry}, of which the snapshot holds no instance")
            places = union(index.of_queue[name] for name in names)
            hosts_by_places[places] = hosts_by_places.get(places, 0) | hosts
        found: dict[int, int] = {}
        for places, hosts in hosts_by_places.items():
            found[hosts] = found.get(hosts, 0) | places
        return found

    def _hosts(self, where: str) -> int:
        groups = self._cluster.host_groups
        if not where.startswith("@"):
            if "@" in where:
                raise CannotJudge(f"the pattern {where}")
            return select(where, self._named_hosts, self._cluster.host_table.everything)
        if any(mark in where for mark in "|&!()"):
            raise CannotJudge(f"the pattern {where}")
        names = list(filter(glob(where), groups)) if is_glob(where) else [where] * (where in groups)
        if not names:
            raise CannotJudge(f"the host group {where}, which the snapshot does not hold")
        return union(groups[name].mask for name in names)

    def _named_hosts(self, pattern: str) -> int:
        if not (hosts := self._cluster.host_table.matching(pattern)):
            raise CannotJudge(f"the host {pattern}, which the snapshot does not hold")
        return hosts
