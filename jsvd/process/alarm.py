"""A timer for deadlines that are nearly always met, so that a job need not make and cancel one."""

import asyncio
import math
from collections.abc import Callable


class Alarm:
    """One timer shared by many deadlines.

    It calls `ring(now)` once, at the earliest time given to `ring_by`. `ring` must handle the deadlines that
    have passed, and call `ring_by` again for the others.
    """

    def __init__(self, ring: Callable[[float], None]) -> None:
        self._ring, self._at = ring, math.inf
        self._timer: asyncio.TimerHandle | None = None

    def ring_by(self, at: float) -> None:
        if at < self._at:
            self.cancel()
            self._at, self._timer = at, asyncio.get_running_loop().call_at(at, self._fire)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._at, self._timer = math.inf, None

    def _fire(self) -> None:
        now = max(self._at, asyncio.get_running_loop().time())  # a loop's timers may be a little early
        self._at, self._timer = math.inf, None
        self._ring(now)
