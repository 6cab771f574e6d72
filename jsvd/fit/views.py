"""Two views of a snapshot, which the solver takes as it takes the snapshot itself.

A rejection is final, so it rests on the `LastingLimits` view, which lacks the limits that are about to
change. Advice should start the job soon, so it rests on `open_now`, which lacks the instances that start no
job.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from weakref import WeakKeyDictionary

from jsvd.cluster.bits import union
from jsvd.cluster.index import Index
from jsvd.cluster.occupancy import UNTIL_REPAIRED
from jsvd.cluster.snapshot import Snapshot

_CLOSED = f"{UNTIL_REPAIRED}DC"
"""qstat's states that can last, as a load alarm does not. D and C are a calendar's."""

_Views = WeakKeyDictionary[Snapshot, Snapshot | None]
"""None stands for the snapshot itself, which would keep its own entry alive."""
_open_views = _Views()


class LastingLimits:
    """Takes the limits that will pass out of snapshots. The arguments are those keys of `[cluster]`."""

    def __init__(self, changing_resources: Sequence[str] = (), temporary_quotas: Sequence[str] = ()) -> None:
        self._resources, self._quotas = changing_resources, temporary_quotas
        self._views = _Views()

    def of(self, cluster: Snapshot) -> Snapshot:
        """The snapshot itself, if all its limits last."""
        if cluster not in self._views:
            self._views[cluster] = self._view(cluster)
        return self._views[cluster] or cluster

    def _view(self, cluster: Snapshot) -> Snapshot | None:
        index = cluster.index
        resources = {index.resources[name].name for name in _named(index.resources, self._resources)}
        sets = _named(index.quotas.of_set, self._quotas)
        # No site closes its whole cluster permanently, so a limit that does is taken to be maintenance.
        empty = union(offer.instances for offer in index.offers.get("slots", ()) if float(offer.value) < 1)
        if not (rest := index.everywhere & ~empty):
            resources.add("slots")
        shutting = {name: shut for name, shut in index.quotas.shut.items() if shut and name not in sets}
        if not rest & ~union(shutting.values()):
            alone = [name for name, shut in shutting.items() if not rest & ~shut]
            others = union(shut for name, shut in shutting.items() if name not in alone)
            sets += alone if rest & ~others else shutting
        if not (resources or sets):
            return None
        view = _with_own_index(cluster)
        _lift(view.index, resources, sets)
        return view


def _named(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _lift(index: Index, resources: set[str], sets: list[str]) -> None:
    """A changing resource has any value where it is defined, and may come to be defined anywhere."""
    index.offers = {name: offers for name, offers in index.offers.items() if name not in resources}
    index.maybe_offered = index.maybe_offered | dict.fromkeys(resources, index.everywhere)
    index.quotas = copy.copy(index.quotas)
    index.quotas.lifted = union(index.quotas.of_set[name] for name in sets)


def open_now(cluster: Snapshot) -> Snapshot:
    """Without the instances that are disabled, down or closed by a calendar. The snapshot, if none is."""
    if cluster.index.stopped:
        return cluster
    if cluster not in _open_views:
        stopped: dict[int, int] = defaultdict(int)
        for queue, instances in cluster.index.of_queue.items():
            if hosts := _stopped_hosts(cluster, queue):
                # A whole kind of host counts as all hosts, so that it splits no host set.
                whole = instances & ~cluster.index.on_hosts(~hosts)
                stopped[cluster.host_table.everything] |= whole
                if hosts := hosts & ~cluster.index.hosts_of(whole):
                    stopped[hosts] |= instances
        view = None
        if stopped:
            view = _with_own_index(cluster)
            view.index.stopped = dict(stopped)
        _open_views[cluster] = view
    return _open_views[cluster] or cluster


def closed_queues(cluster: Snapshot) -> set[str]:
    """Those of which `open_now` leaves no instance."""
    index = open_now(cluster).index
    stopped = index.stopped.get(cluster.host_table.everything, 0)
    return (
        {queue for queue, own in index.of_queue.items() if own and not own & ~stopped} if stopped else set()
    )


def _stopped_hosts(cluster: Snapshot, queue: str) -> int:
    if cluster.occupancy:
        return cluster.occupancy.stopped(queue, _CLOSED)
    usage = cluster.usage.queues.get(queue) if cluster.usage else None
    return cluster.index.hosts_of_queue[queue] if usage and not usage.enabled else 0


def _with_own_index(cluster: Snapshot) -> Snapshot:
    view = copy.copy(cluster)
    view.index = copy.copy(cluster.index)
    return view
