"""Keeps the daemon's cluster snapshot fresh, from child processes, so that no job ever waits for qmaster."""

import asyncio
import json
import logging
import time
from dataclasses import asdict

from jsvd.cluster.cell import Cell, ClusterError
from jsvd.cluster.current_usage import Usage, carry_idle_times
from jsvd.cluster.snapshot import Snapshot
from jsvd.daemon.reader import run_reader
from jsvd.process.clock import steady_time

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 10.0  # after a failure, unless the usual interval is shorter
# A whole refresh may take this many times the cell's timeout for one command, plus the child's own work.
_COMMANDS, _START_UP_SECONDS = 5, 10.0
_READER = "jsvd.cluster.child"


class ClusterWatcher:
    """Reads two topics, the cluster's configuration and its usage, each at its own interval.

    `snapshot` is the last good snapshot. It is replaced and never modified, so a job can keep using the one
    that it started with. `error` says why the latest refresh of a topic failed.
    """

    def __init__(
        self, cell: Cell, refresh: float, usage_refresh: float, qmaster_turn: asyncio.Lock | None = None
    ) -> None:
        self.snapshot: Snapshot | None = None
        self.read_at = 0.0  # when the configuration was read, on the steady clock
        self.error: str | None = None
        self._cell, self._qmaster_turn = cell, qmaster_turn or asyncio.Lock()
        self._intervals = {"configuration": refresh, "usage": usage_refresh}
        self._errors: dict[str, str] = {}

    async def run(self) -> None:
        """Refresh for ever, one topic at a time, so that at most one of qmaster's workers is kept busy."""
        due = dict.fromkeys(self._intervals, time.monotonic())
        while True:
            topic = min(due, key=due.__getitem__) if self.snapshot else "configuration"
            await asyncio.sleep(max(0.0, due[topic] - time.monotonic()))
            interval = self._intervals[topic]
            try:
                await self._refresh(topic)
            except (ClusterError, OSError, ValueError) as error:
                if self._errors.get(topic) != str(error):
                    _log.warning("cannot read the cluster's %s: %s", topic, error)
                self._errors[topic] = str(error)
                interval = min(interval, _RETRY_SECONDS)
            else:
                if self._errors.pop(topic, None):
                    _log.info("the cluster's %s can be read again", topic)
            self.error = self._errors.get("configuration") or self._errors.get("usage")
            due[topic] = time.monotonic() + interval

    async def _refresh(self, topic: str) -> None:
        started = steady_time()
        data = await self._ask_child(topic)
        # In a thread, a large cluster holds up the event loop only for the interpreter's switch interval.
        if self.snapshot and topic == "usage":
            previous = self.snapshot.usage
            usage = await asyncio.to_thread(_usage_of, data, previous, started)
            self.snapshot = self.snapshot.with_usage(usage)
            _log_occupancy(previous.occupancy_error if previous else None, usage.occupancy_error)
        else:
            fresh = await asyncio.to_thread(Snapshot.decode, data)
            self.snapshot = fresh.with_usage(self.snapshot.usage) if self.snapshot else fresh
            self.read_at = _on_steady_clock(fresh.taken_at, started)

    async def _ask_child(self, topic: str) -> bytes:
        seconds = _COMMANDS * self._cell.timeout + _START_UP_SECONDS
        async with self._qmaster_turn:
            return bytes(await run_reader(_READER, topic, json.dumps(asdict(self._cell)), seconds=seconds))


def _log_occupancy(error_before: str | None, error: str | None) -> None:
    """No rule needs the occupancy, so its failure shows nowhere else until a user asks why a job waits."""
    if error and error != error_before:
        _log.warning("cannot read what is in use on each host, so jobs' waits are not explained: %s", error)
    elif error_before and not error:
        _log.info("what is in use on each host can be read again")


def _on_steady_clock(taken_at: float, started: float) -> float:
    """When the child began to read. If the clock was set meanwhile, the time at which it was started."""
    now = steady_time()
    moment = now - (time.time() - taken_at)
    return moment if started <= moment <= now else started


def _usage_of(data: bytes, previous: Usage | None, started: float) -> Usage:
    """A reading's times are on the system's clock. Less its `clock_step`, they are on the steady clock."""
    document = carry_idle_times(json.loads(data), previous)
    step = document["clock_step"] = document["taken_at"] - _on_steady_clock(document["taken_at"], started)
    for queue in document["queues"].values():
        if previous and "idle_since" in queue:
            queue["idle_since"] += step - previous.document.get("clock_step", 0.0)
    return Usage.from_document(document)
