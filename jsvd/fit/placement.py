"""How many slots of a parallel job an empty cluster can hold.

The scheduler places greedily, in an order that cannot be foreseen. So there are two answers: a placement that
was really built, which a remedy may rely on, and a bound that no placement exceeds, which "never" relies on.
"""

from __future__ import annotations

from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

from jsvd.cluster.bits import union
from jsvd.cluster.model import ParallelEnvironment
from jsvd.fit.eligibility import Budget
from jsvd.fit.selection import Share

_MAX_PRUNED = 6
"""With more exhausted budgets than this, the bound is not tightened by leaving some out."""


class Bound(NamedTuple):
    slots: int
    shared: tuple[Budget, ...] = ()
    """The budgets over several hosts that set it."""
    local: tuple[tuple[Budget, int], ...] = ()
    """Those on one host that set it, each with the places where it does."""
    hosts: int | None = None
    """Under a fixed number of slots a host: how many hosts can take that, where this sets the bound."""


class _Hosts(NamedTuple):
    size: int
    places: int
    masters: int
    budgets: list[Budget]


class Placement:
    def __init__(
        self,
        pe: ParallelEnvironment,
        shares: list[Share],
        budgets: list[Budget],
        queues: Iterable[int],
        places: int,
        masters: int,
    ) -> None:
        self._single = pe.single_host
        self._step = pe.slots_per_host
        self._in_rounds = not (pe.single_host or pe.slots_per_host or pe.allocation_rule == "$fill_up")
        self._places = places
        self._masters = masters
        self._shares = [share for share in shares if (share.places | share.masters) & places]
        self._hosts: dict[int, _Hosts] = {}
        self._budgets = _that_matter(budgets, places, queues)
        self._left: dict[int, int] = {}
        """Of each shared budget, by its id, after the last `build`."""
        self._with_room = places
        """The places that no exhausted budget covers."""

    def build(self, wanted: int) -> int:
        """The slots of a placement that holds, up to `wanted`."""
        self._left = {id(budget): budget.slots for budget in self._budgets if not budget.each_host}
        self._with_room = self._places
        leading = (n for n, share in enumerate(self._shares) if share.masters & self._masters)
        if self._single:
            best = 0
            for number in leading:
                best = max(best, self._fill(number, wanted, True)[0])
                if best == wanted:
                    break
            return best
        for first in leading:
            if total := self._spread(first, 1, wanted, True):
                break
        else:
            return 0
        for number in range(len(self._shares)):
            share = self._shares[number]
            if total >= wanted:
                break
            if share.places & self._with_room:
                total += self._spread(number, share.size - (number == first), wanted - total, False)
        return total

    def bound(self, built: int) -> Bound:
        """No placement holds more. Call it after a `build` that fell short, with that result."""
        step = self._step or 1
        whole = [b for b in self._budgets if not b.each_host and not self._places & ~b.places]
        tightest = min(whole, key=lambda budget: budget.slots)
        if tightest.slots - tightest.slots % step <= built:
            return Bound(built, (tightest,))
        groups = self._widest()
        alone = [_on_one_host(hosts.budgets, hosts.places) for hosts in groups]
        best = max(
            (b for b, hosts in zip(alone, groups, strict=True) if hosts.masters), key=lambda b: b.slots
        )
        if self._single:
            return best
        if best.slots < step:
            return best._replace(slots=0, hosts=0)
        usable = [(hosts, one) for hosts, one in zip(groups, alone, strict=True) if one.slots >= step]
        spent = [b for b in self._budgets if not b.each_host and self._left[id(b)] < step]
        found = min(
            (self._covered(usable, cover) for cover in ([], [tightest], spent)), key=lambda b: b.slots
        )
        if found.slots > built and len(spent) <= _MAX_PRUNED:
            least = self._covered(usable, spent)
            for budget in spent.copy():
                fewer = [other for other in spent if other is not budget]
                if (trial := self._covered(usable, fewer)).slots <= least.slots:
                    least, spent = trial, fewer
            found = min(found, least, key=lambda b: b.slots)
        if found.hosts is not None:
            small = [one for one in alone if one.slots < step]
            found = found._replace(local=tuple(cause for one in small for cause in one.local))
        return found

    def _covered(self, usable: list[tuple[_Hosts, Bound]], cover: list[Budget]) -> Bound:
        """A bound: the slots of these shared budgets, plus all that the hosts can take outside them."""
        step = self._step or 1
        outside = ~union(budget.places for budget in cover)
        slots = 0
        for budget in cover:
            # A budget that holds its hosts whole is taken in whole steps.
            whole = all(not h.places & ~budget.places for h, _ in usable if h.places & budget.places)
            slots += budget.slots - budget.slots % step if whole else budget.slots
        local: list[tuple[Budget, int]] = []
        for hosts, one in usable:
            if not (places := hosts.places & outside):
                continue
            if places != hosts.places:
                one = _on_one_host(hosts.budgets, places)
            slots += hosts.size * min(one.slots, self._step or one.slots)
            local += () if self._step else one.local
        count = sum(hosts.size for hosts, _ in usable) if self._step and not cover else None
        return Bound(slots - slots % step, tuple(cover), tuple(local), count)

    def _widest(self) -> list[_Hosts]:
        """The hosts as the bound has to see them.

        Once the master is placed, the scheduler gives other tasks to instances that only `-masterq` names.
        So such an instance is held to one slot only if it has to be the master's, and is not visited again.
        """
        leaders = sum(share.size * (share.masters & self._masters).bit_count() for share in self._shares)
        groups = []
        for number, share in enumerate(self._shares):
            if not share.masters & ~share.places:
                groups.append(self._group(number))
                continue
            places, masters = (share.places | share.masters) & self._places, share.masters & self._masters
            budgets = [budget for budget in self._budgets if budget.places & places]
            sole = masters.bit_count() == 1 if self._single else leaders == 1 and not self._in_rounds
            if sole and masters & ~share.places:
                budgets.append(Budget(1, masters, True, False))
            groups.append(_Hosts(share.size, places, masters, budgets))
        return groups

    def _group(self, number: int) -> _Hosts:
        if number not in self._hosts:
            share = self._shares[number]
            masters = share.masters & self._masters
            places = (share.places & self._places) | masters
            budgets = [budget for budget in self._budgets if budget.places & places]
            if masters & ~share.places:  # of a master queue outside -q, only the master's own slot is sure
                budgets.append(Budget(1, masters & ~share.places, True, False))
            self._hosts[number] = _Hosts(share.size, places, masters, budgets)
        return self._hosts[number]

    def _spread(self, number: int, count: int, wanted: int, master: bool) -> int:
        """Fill up to `count` hosts of a share, repeating one host's placement while the budgets last."""
        total, left = 0, self._left
        while count and total < wanted:
            slots, taken = self._fill(number, self._step or wanted - total, master)
            if slots < (self._step or 1):
                break
            times = min(count, (wanted - total) // slots, *(left[id(b)] // amount for b, amount in taken))
            for budget, amount in taken:
                left[id(budget)] -= amount * times
                if not left[id(budget)]:
                    self._with_room &= ~budget.places
            count -= times
            total += slots * times
        return total

    def _fill(self, number: int, wanted: int, master: bool) -> tuple[int, list[tuple[Budget, int]]]:
        """Slots on one host of a share, and what they take from each shared budget."""
        hosts = self._group(number)
        places = self._with_room & (hosts.places if master else hosts.places & self._shares[number].places)
        slots, budgets, left = 0, hosts.budgets, self._left
        taken: dict[int, int] = {}
        while slots < wanted and (choice := places if slots or not master else places & hosts.masters):
            place = choice & -choice
            places ^= place
            more, joint = wanted - slots, []
            for position, budget in enumerate(budgets):
                if budget.places & place:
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
                    places &= ~budgets[position].places
        return slots, [
            (budgets[n], amount) for n, amount in taken.items() if amount and not budgets[n].each_host
        ]


def _that_matter(budgets: list[Budget], places: int, queues: Iterable[int]) -> list[Budget]:
    """Tightest first, up to one that covers all the places. One for `queues {}` becomes one a queue."""
    kept: list[Budget] = []
    for budget in sorted((budget for budget in budgets if budget.places & places), key=itemgetter(0)):
        own = budget.places & places
        if budget.each_queue and not budget.each_host:
            parts = (budget.places & queue for queue in queues if own & queue)
            kept += (Budget(budget.slots, part, False, False, *budget[4:]) for part in parts)
            continue
        kept.append(budget)
        if own == places and not budget.each_host:
            break
    return kept


def _on_one_host(budgets: list[Budget], places: int) -> Bound:
    """A bound for one host: each place's tightest budget, and then budgets over several places."""
    budgets = sorted(budgets, key=itemgetter(0))
    top = next(b for b in budgets if not b.each_queue and not places & ~b.places)
    if places & ~union(budget.places for budget in budgets if budget.slots < top.slots):
        return Bound(top.slots, local=((top, places),))
    parts: list[tuple[int, Budget]] = []
    rest = places
    for budget in budgets:
        here = rest & budget.places
        rest ^= here
        while here:
            parts.append((here & -here, budget))
            here &= here - 1
    joint = (budget for budget in budgets if not budget.each_queue)
    for budget in sorted(joint, key=lambda budget: (budget.places & places).bit_count()):
        inside = [part for part in parts if not part[0] & ~budget.places]
        if len(inside) > 1 and sum(part[1].slots for part in inside) >= budget.slots:
            parts = [part for part in parts if part[0] & ~budget.places]
            parts.append((union(part[0] for part in inside), budget))
    return Bound(sum(budget.slots for _, budget in parts), local=tuple((b, where) for where, b in parts))
