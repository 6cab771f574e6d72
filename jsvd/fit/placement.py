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
from jsvd.fit.limits import Budget
from jsvd.fit.selection import HostSet

_SLOTS = itemgetter(0)
"""The sort key for a Budget or a Bound."""
_MAX_PRUNED = 6
"""With more exhausted budgets than this, the bound is not tightened by leaving some out."""


class Bound(NamedTuple):
    """An upper bound on a job's slots, with the budgets that cause it."""

    slots: int
    shared: tuple[Budget, ...] = ()
    """The budgets that several hosts share."""
    local: tuple[tuple[Budget, int], ...] = ()
    """The budgets that limit one host, each with the instance groups where it does."""
    hosts: int | None = None
    """Set if the cause is that too few hosts can take the PE's fixed number of slots: how many can."""


class _UsableHosts(NamedTuple):
    """A host set, reduced to the instance groups that the job can use, with their budgets."""

    size: int
    instances: int
    masters: int
    budgets: list[Budget]


class Placement:
    """Places one job's slots in `instances`, with its master task in `masters`, within the budgets."""

    def __init__(
        self,
        pe: ParallelEnvironment,
        host_sets: list[HostSet],
        budgets: list[Budget],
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
        self._budgets = _relevant(budgets, instances, queues)
        self._left: dict[int, int] = {}
        """The slots left in each shared budget, by its `id`, after the last `build`."""
        self._with_room = instances
        """The instance groups that no exhausted budget covers."""

    def build(self, wanted: int) -> int:
        """Place up to `wanted` slots, and return how many were placed."""
        self._left = {id(budget): budget.slots for budget in self._budgets if not budget.each_host}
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
        whole = [b for b in self._budgets if not b.each_host and not self._instances & ~b.instances]
        tightest = min(whole, key=_SLOTS)
        if tightest.slots - tightest.slots % step <= built:
            return Bound(built, (tightest,))
        all_hosts = self._hosts_for_bound()
        alone = [_on_one_host(hosts.budgets, hosts.instances) for hosts in all_hosts]
        best = max((b for b, hosts in zip(alone, all_hosts, strict=True) if hosts.masters), key=_SLOTS)
        if self._single:
            return best
        if best.slots < step:
            return best._replace(slots=0, hosts=0)
        usable = [(hosts, one) for hosts, one in zip(all_hosts, alone, strict=True) if one.slots >= step]
        spent = [b for b in self._budgets if not b.each_host and self._left[id(b)] < step]
        # Any choice of shared budgets gives a valid bound. Try the likely choices, and keep the lowest.
        found = min((self._covered(usable, cover) for cover in ([], [tightest], spent)), key=_SLOTS)
        if found.slots > built and len(spent) <= _MAX_PRUNED:
            least = self._covered(usable, spent)
            for budget in spent.copy():
                fewer = [other for other in spent if other is not budget]
                if (trial := self._covered(usable, fewer)).slots <= least.slots:
                    least, spent = trial, fewer
            found = min(found, least, key=_SLOTS)
        if found.hosts is not None:
            small = [one for one in alone if one.slots < step]
            found = found._replace(local=tuple(cause for one in small for cause in one.local))
        return found

    def _covered(self, usable: list[tuple[_UsableHosts, Bound]], cover: list[Budget]) -> Bound:
        """One bound: the slots of the shared budgets in `cover`, plus what the hosts can take elsewhere."""
        step = self._step or 1
        outside = ~union(budget.instances for budget in cover)
        slots = 0
        for budget in cover:
            # If a budget covers every queue on its hosts, only whole steps of it can be used.
            inside = budget.instances
            whole = all(not h.instances & ~inside for h, _ in usable if h.instances & inside)
            slots += budget.slots - budget.slots % step if whole else budget.slots
        local: list[tuple[Budget, int]] = []
        for hosts, one in usable:
            if not (instances := hosts.instances & outside):
                continue
            if instances != hosts.instances:
                one = _on_one_host(hosts.budgets, instances)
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
            budgets = [budget for budget in self._budgets if budget.instances & instances]
            sole = masters.bit_count() == 1 if self._single else master_choices == 1 and not self._in_rounds
            if sole and masters & ~host_set.instances:
                budgets.append(Budget(1, masters, True, False))
            all_hosts.append(_UsableHosts(host_set.size, instances, masters, budgets))
        return all_hosts

    def _hosts_for_build(self, number: int) -> _UsableHosts:
        """One host set, with only the slots that the scheduler is sure to give."""
        if number not in self._hosts:
            host_set = self._host_sets[number]
            masters = host_set.masters & self._masters
            instances = (host_set.instances & self._instances) | masters
            budgets = [budget for budget in self._budgets if budget.instances & instances]
            if masters & ~host_set.instances:  # outside -q, only the master's own slot is sure
                budgets.append(Budget(1, masters & ~host_set.instances, True, False))
            self._hosts[number] = _UsableHosts(host_set.size, instances, masters, budgets)
        return self._hosts[number]

    def _spread(self, number: int, count: int, wanted: int, master: bool) -> int:
        """Fill up to `count` hosts of a host set, repeating one host's placement while the budgets last."""
        total, left = 0, self._left
        while count and total < wanted:
            slots, taken = self._fill(number, self._step or wanted - total, master)
            if slots < (self._step or 1):
                break
            times = min(count, (wanted - total) // slots, *(left[id(b)] // amount for b, amount in taken))
            for budget, amount in taken:
                left[id(budget)] -= amount * times
                if not left[id(budget)]:
                    self._with_room &= ~budget.instances
            count -= times
            total += slots * times
        return total

    def _fill(self, number: int, wanted: int, master: bool) -> tuple[int, list[tuple[Budget, int]]]:
        """The slots that fit on one host of host set `number`, and what they take from each shared budget."""
        hosts = self._hosts_for_build(number)
        instances = self._with_room & hosts.instances
        if not master:
            instances &= self._host_sets[number].instances
        slots, budgets, left = 0, hosts.budgets, self._left
        taken: dict[int, int] = {}
        while slots < wanted and (choice := instances if slots or not master else instances & hosts.masters):
            instance_group = choice & -choice
            instances ^= instance_group
            more, joint = wanted - slots, []
            for position, budget in enumerate(budgets):
                if budget.instances & instance_group:
                    room = budget.slots if budget.each_host else left[id(budget)]
                    if not budget.each_queue:
                        room -= taken.get(position, 0)
                        joint.append((position, room))
                    if room < more:
                        more = room
            slots += more
            for position, room in joint:
                taken[position] = taken.get(position, 0) + more
                if room == more:
                    instances &= ~budgets[position].instances
        return slots, [(budgets[n], used) for n, used in taken.items() if used and not budgets[n].each_host]


def _relevant(budgets: list[Budget], instances: int, queues: Iterable[int]) -> list[Budget]:
    """The budgets that can limit the job, tightest first.

    The list ends at the first shared budget that covers all of `instances`. A shared budget for `queues
    {...}` is split into one for each queue.
    """
    kept: list[Budget] = []
    for budget in sorted(budgets, key=_SLOTS):
        if not (own := budget.instances & instances):
            continue
        if budget.each_queue and not budget.each_host:
            pieces = (budget.instances & queue for queue in queues if own & queue)
            kept += (Budget(budget.slots, piece, False, False, *budget[4:]) for piece in pieces)
            continue
        kept.append(budget)
        if own == instances and not budget.each_host:
            break
    return kept


def _on_one_host(budgets: list[Budget], instances: int) -> Bound:
    """A bound for one host.

    Give each queue instance its tightest budget. Then, where one budget covers several instances and is no
    larger than their sum, use it instead.
    """
    budgets = sorted(budgets, key=_SLOTS)
    top = next(b for b in budgets if not b.each_queue and not instances & ~b.instances)
    if instances & ~union(budget.instances for budget in budgets if budget.slots < top.slots):
        return Bound(top.slots, local=((top, instances),))
    pieces: list[tuple[int, Budget]] = []
    rest = instances
    for budget in budgets:
        here = rest & budget.instances
        rest ^= here
        while here:
            pieces.append((here & -here, budget))
            here &= here - 1
    joint = (budget for budget in budgets if not budget.each_queue)
    for budget in sorted(joint, key=lambda budget: (budget.instances & instances).bit_count()):
        inside = [piece for piece in pieces if not piece[0] & ~budget.instances]
        if len(inside) > 1 and sum(piece[1].slots for piece in inside) >= budget.slots:
            pieces = [piece for piece in pieces if piece[0] & ~budget.instances]
            pieces.append((union(piece[0] for piece in inside), budget))
    return Bound(sum(budget.slots for _, budget in pieces), local=tuple((b, where) for where, b in pieces))
