"""How many slots of a parallel job an empty cluster can hold.

The scheduler places slots greedily, in an order that cannot be predicted. So there are two answers. `build`
makes one valid placement, which advice can rely on. `bound` gives a number that no placement exceeds, which a
rejection can rely on. The best placement lies between them.

Neither visits every host: one host of each host set is filled, and the result is multiplied.
"""

from __future__ import annotations

from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

from jsvd.cluster.bits import union
from jsvd.cluster.model import ParallelEnvironment
from jsvd.fit.limits import SlotCap
from jsvd.fit.selection import HostSet

_SLOTS = itemgetter(0)
"""The sort key for a SlotCap or a Bound."""
_MAX_PRUNED = 6
"""With more exhausted caps than this, the bound is not tightened by leaving some out."""


class Bound(NamedTuple):
    """An upper bound on a job's slots, with the caps that cause it."""

    slots: int
    shared: tuple[SlotCap, ...] = ()
    """The caps that several hosts share."""
    local: tuple[tuple[SlotCap, int], ...] = ()
    """The caps that limit one host, each with the instance groups where it does."""
    hosts: int | None = None
    """Set if the cause is that too few hosts can take the PE's fixed number of slots: how many can."""


class _UsableHosts(NamedTuple):
    """A host set, reduced to the instance groups that the job can use, with their caps."""

    size: int
    instances: int
    masters: int
    caps: list[SlotCap]


class Placement:
    """Places one job's slots in `instances`, with its master task in `masters`, within the caps."""

    def __init__(
        self,
        pe: ParallelEnvironment,
        host_sets: list[HostSet],
        caps: list[SlotCap],
        queues: Iterable[int],
        instances: int,
        masters: int,
    ) -> None:
        self._single = pe.single_host
        self._step = pe.slots_per_host
        self._in_rounds = not (pe.single_host or pe.slots_per_host or pe.allocation_rule == "$fill_up")
        self._instances = instances
        self._masters = masters
        self._host_sets = [s for s in host_sets if (s.instances | s.masters) & instances]
        self._hosts: dict[int, _UsableHosts] = {}
        self._caps = _relevant(caps, instances, queues)
        self._left: dict[int, int] = {}
        """The slots left in each shared cap, by its `id`, after the last `build`."""
        self._with_room = instances
        """The instance groups that no exhausted cap covers."""

    def build(self, wanted: int) -> int:
        """Place up to `wanted` slots, and return how many were placed."""
        self._left = {id(cap): cap.slots for cap in self._caps if not cap.each_host}
        self._with_room = self._instances
        with_master = [n for n, host_set in enumerate(self._host_sets) if host_set.masters & self._masters]
        if self._single:
            best = 0
            for number in with_master:
                best = max(best, self._fill(number, wanted, True)[0])
                if best == wanted:
                    break
            return best
        # The master's host comes first, and then all the others.
        for first in with_master:
            if total := self._spread(first, 1, wanted, True):
                break
        else:
            return 0
        for number, host_set in enumerate(self._host_sets):
            if total >= wanted:
                break
            if host_set.instances & self._with_room:
                total += self._spread(number, host_set.size - (number == first), wanted - total, False)
        return total

    def bound(self, built: int) -> Bound:
        """A bound that no placement exceeds. Call it after a `build` that fell short, with that result."""
        step = self._step or 1
        whole = [b for b in self._caps if not b.each_host and not self._instances & ~b.instances]
        tightest = min(whole, key=_SLOTS)
        if tightest.slots - tightest.slots % step <= built:
            return Bound(built, (tightest,))
        all_hosts = self._hosts_for_bound()
        alone = [_on_one_host(hosts.caps, hosts.instances) for hosts in all_hosts]
        best = max((b for b, hosts in zip(alone, all_hosts, strict=True) if hosts.masters), key=_SLOTS)
        if self._single:
            return best
        if best.slots < step:
            return best._replace(slots=0, hosts=0)
        usable = [(hosts, one) for hosts, one in zip(all_hosts, alone, strict=True) if one.slots >= step]
        spent = [b for b in self._caps if not b.each_host and self._left[id(b)] < step]
        # Any choice of shared caps gives a valid bound. Try the likely choices, and keep the lowest.
        found = min((self._covered(usable, cover) for cover in ([], [tightest], spent)), key=_SLOTS)
        if found.slots > built and len(spent) <= _MAX_PRUNED:
            least = self._covered(usable, spent)
            for cap in spent.copy():
                fewer = [other for other in spent if other is not cap]
                if (trial := self._covered(usable, fewer)).slots <= least.slots:
                    least, spent = trial, fewer
            found = min(found, least, key=_SLOTS)
        if found.hosts is not None:
            small = [one for one in alone if one.slots < step]
            found = found._replace(local=tuple(cause for one in small for cause in one.local))
        return found

    def _covered(self, usable: list[tuple[_UsableHosts, Bound]], cover: list[SlotCap]) -> Bound:
        """One bound: the slots of the shared caps in `cover`, plus what the hosts can take elsewhere."""
        step = self._step or 1
        outside = ~union(cap.instances for cap in cover)
        slots = 0
        for cap in cover:
            # If a cap covers every queue on its hosts, only whole steps of it can be used.
            inside = cap.instances
            whole = all(not h.instances & ~inside for h, _ in usable if h.instances & inside)
            slots += cap.slots - cap.slots % step if whole else cap.slots
        local: list[tuple[SlotCap, int]] = []
        for hosts, one in usable:
            if not (instances := hosts.instances & outside):
                continue
            if instances != hosts.instances:
                one = _on_one_host(hosts.caps, instances)
            slots += hosts.size * min(one.slots, self._step or one.slots)
            local += () if self._step else one.local
        count = sum(hosts.size for hosts, _ in usable) if self._step and not cover else None
        return Bound(slots - slots % step, tuple(cover), tuple(local), count)

    def _hosts_for_bound(self) -> list[_UsableHosts]:
        """The host sets, with a generous view of instances that only `-masterq` names.

        Once the master task is placed, the scheduler may give other tasks to such instances. So one is
        limited to a single slot only if it must take the master task and is not visited again.
        """
        master_choices = sum(s.size * (s.masters & self._masters).bit_count() for s in self._host_sets)
        all_hosts = []
        for number, host_set in enumerate(self._host_sets):
            if not host_set.masters & ~host_set.instances:
                all_hosts.append(self._hosts_for_build(number))
                continue
            instances = (host_set.instances | host_set.masters) & self._instances
            masters = host_set.masters & self._masters
            caps = [cap for cap in self._caps if cap.instances & instances]
            sole = masters.bit_count() == 1 if self._single else master_choices == 1 and not self._in_rounds
            if sole and masters & ~host_set.instances:
                caps.append(SlotCap(1, masters, True, False))
            all_hosts.append(_UsableHosts(host_set.size, instances, masters, caps))
        return all_hosts

    def _hosts_for_build(self, number: int) -> _UsableHosts:
        """One host set, with only the slots that the scheduler is sure to give."""
        if number not in self._hosts:
            host_set = self._host_sets[number]
            masters = host_set.masters & self._masters
            instances = (host_set.instances & self._instances) | masters
            caps = [cap for cap in self._caps if cap.instances & instances]
            if masters & ~host_set.instances:  # outside -q, only the master's own slot is sure
                caps.append(SlotCap(1, masters & ~host_set.instances, True, False))
            self._hosts[number] = _UsableHosts(host_set.size, instances, masters, caps)
        return self._hosts[number]

    def _spread(self, number: int, count: int, wanted: int, master: bool) -> int:
        """Fill up to `count` hosts of a host set, repeating one host's placement while the caps last."""
        total, left = 0, self._left
        while count and total < wanted:
            slots, taken = self._fill(number, self._step or wanted - total, master)
            if slots < (self._step or 1):
                break
            times = min(count, (wanted - total) // slots, *(left[id(b)] // amount for b, amount in taken))
            for cap, amount in taken:
                left[id(cap)] -= amount * times
                if not left[id(cap)]:
                    self._with_room &= ~cap.instances
            count -= times
            total += slots * times
        return total

    def _fill(self, number: int, wanted: int, master: bool) -> tuple[int, list[tuple[SlotCap, int]]]:
        """The slots that fit on one host of host set `number`, and what they take from each shared cap."""
        hosts = self._hosts_for_build(number)
        instances = self._with_room & hosts.instances
        if not master:
            instances &= self._host_sets[number].instances
        slots, caps, left = 0, hosts.caps, self._left
        taken: dict[int, int] = {}
        while slots < wanted and (choice := instances if slots or not master else instances & hosts.masters):
            instance_group = choice & -choice
            instances ^= instance_group
            more, joint = wanted - slots, []
            for position, cap in enumerate(caps):
                if cap.instances & instance_group:
                    room = cap.slots if cap.each_host else left[id(cap)]
                    if not cap.each_queue:
                        room -= taken.get(position, 0)
                        joint.append((position, room))
                    if room < more:
                        more = room
            slots += more
            for position, room in joint:
                taken[position] = taken.get(position, 0) + more
                if room == more:
                    instances &= ~caps[position].instances
        return slots, [(caps[n], used) for n, used in taken.items() if used and not caps[n].each_host]


def _relevant(caps: list[SlotCap], instances: int, queues: Iterable[int]) -> list[SlotCap]:
    """The caps that can limit the job, tightest first.

    The list ends at the first shared cap that covers all of `instances`. A shared cap for `queues
    {...}` is split into one for each queue.
    """
    kept: list[SlotCap] = []
    for cap in sorted(caps, key=_SLOTS):
        if not (own := cap.instances & instances):
            continue
        if cap.each_queue and not cap.each_host:
            pieces = (cap.instances & queue for queue in queues if own & queue)
            kept += (SlotCap(cap.slots, piece, False, False, *cap[4:]) for piece in pieces)
            continue
        kept.append(cap)
        if own == instances and not cap.each_host:
            break
    return kept


def _on_one_host(caps: list[SlotCap], instances: int) -> Bound:
    """A bound for one host.

    Give each queue instance its tightest cap. Then, where one cap covers several instances and is no
    larger than their sum, use it instead.
    """
    caps = sorted(caps, key=_SLOTS)
    top = next(b for b in caps if not b.each_queue and not instances & ~b.instances)
    if instances & ~union(cap.instances for cap in caps if cap.slots < top.slots):
        return Bound(top.slots, local=((top, instances),))
    pieces: list[tuple[int, SlotCap]] = []
    rest = instances
    for cap in caps:
        here = rest & cap.instances
        rest ^= here
        while here:
            pieces.append((here & -here, cap))
            here &= here - 1
    joint = (cap for cap in caps if not cap.each_queue)
    for cap in sorted(joint, key=lambda cap: (cap.instances & instances).bit_count()):
        inside = [piece for piece in pieces if not piece[0] & ~cap.instances]
        if len(inside) > 1 and sum(piece[1].slots for piece in inside) >= cap.slots:
            pieces = [piece for piece in pieces if piece[0] & ~cap.instances]
            pieces.append((union(piece[0] for piece in inside), cap))
    return Bound(sum(cap.slots for _, cap in pieces), local=tuple((b, where) for where, b in pieces))
