"""Jobs that qalter raises past the policy's limit, and that their owner puts right in the next round.

The daemon holds and releases them among the faults. Once a round is over, a whole scan must leave just the
right jobs held.
"""

import time
from collections import Counter
from typing import NamedTuple

from tests.rig.cell import Cell
from tests.rig.common import wait_for
from tests.rig.daemon import Daemon
from tests.rig.scans import held, last_scan

_USER = "fzann"


class _Set(NamedTuple):
    """The jobs of one round. All but `innocent` are raised."""

    plain: list[str]
    held_before: str  # an administrator holds it before jsvd does
    held_after: str
    innocent: str  # only an administrator holds it

    @property
    def raised(self) -> list[str]:
        return [*self.plain, self.held_before, self.held_after]

    @property
    def administrators(self) -> list[str]:
        return [self.held_before, self.held_after, self.innocent]


class Holds:
    def __init__(self, cell: Cell, daemon: Daemon) -> None:
        self._cell, self._daemon = cell, daemon
        self._sets: list[_Set] = []  # the last round's, and this one's
        self.counts: Counter[str] = Counter()

    def prepare(self) -> None:
        """Call this before the faults begin, since they may refuse a job."""
        job = ("-ac", "tag=held", "-l", "h_rt=2:00:00", "job.sh")
        first, second, *others = (self._cell.submit(*job, user=_USER) for _ in range(5))
        self._sets.append(_Set([first, second], *others))

    def alter(self) -> None:
        *old, new = self._sets
        self._cell.must("qhold", "-h", "s", new.held_before, new.innocent, *(one.held_after for one in old))
        self._set_runtime(new.raised, "200:00:00")
        for one in old:
            self._set_runtime(one.raised, "2:00:00")

    def _set_runtime(self, jobs: list[str], runtime: str) -> None:
        for job in jobs:
            self._cell.must("qalter", "-l", f"h_rt={runtime},h_vmem=2G", job, user=_USER)

    def check(self, may_doubt: bool) -> None:
        """A scan that is stopped during qhold cannot know whose the hold is. `may_doubt` allows for that."""
        *old, new = self._sets
        scan, found = self._whole_scan(), held(self._cell)
        violating, administrators = {*new.raised}, {new.innocent}.union(*(one.administrators for one in old))
        put_right = {job for one in old for job in one.plain}
        left = put_right & {*map(str, scan["left"])} if may_doubt else set()
        assert violating <= found, f"jobs that violate the policy are not held: {violating - found}"
        assert administrators <= found, f"an administrator's hold was lifted: {administrators - found}"
        assert not put_right & found - left, f"jobs that were fixed are still held: {put_right & found}"
        assert not (others := found - violating - administrators - left), f"innocent jobs are held: {others}"
        self.counts["held by jsvd"] += len(new.plain) + 1
        self.counts["released by jsvd"] += len(put_right - left)
        self.counts["left to an administrator after a fault"] += len(left)
        for one in old:
            self.counts["administrator's holds kept"] += len(one.administrators)
            self._cell.must("qdel", *one.raised, one.innocent)
        self._sets = [new]

    def _whole_scan(self) -> dict:
        since = time.time()

        def done() -> dict | None:
            time.sleep(0.1)
            scan = last_scan(self._daemon)
            return scan if (scan["read_at"] or 0) > since and not scan["error"] else None

        return wait_for(done, "a scan that succeeds", 120)
