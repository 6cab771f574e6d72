"""Keeps the daemon's cluster snapshot fresh, from child processes, so that no job ever waits for qmaster."""

import asyncio
import json
import logging
import os
import sys
import time
from dataclasses import asdict

from jsvd.cluster.cell import Cell, ClusterError
from jsvd.cluster.idleness import carry_idle_times
from jsvd.cluster.snapshot import Snapshot
from jsvd.cluster.usage import Usage
from jsvd.process.channel import Channel
from jsvd.process.child import Child
from jsvd.process.clock import steady_time

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 10.0  # after a failure, unless the usual interval is shorter
# A whole refresh may take this many times the cell's timeout for one command, plus the child's own work.
_COMMANDS, _START_UP_SECONDS = 5, 10.0
_POLL_SECONDS = 0.02
_READER = (sys.executable, "-P", "-m", "jsvd.cluster.child")


class ClusterWatcher:
    """Reads two topics, the cluster's configuration and its usage, each at its own interval.

    `snapshot` is the last good snapshot. It is replaced and never modified, so a job can keep using the one
    that it started with. `error` says why the latest refresh of a topic failed.
    """

    def __init__(self, cell: Cell, refresh: float, usage_refresh: float) -> None:
        self.snapshot: Snapshot | None = None
        self.read_at = 0.0  # when the configuration was read, on the steady clock
        self.error: str | None = None
        self._cell = cell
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
        else:
            fresh = await asyncio.to_thread(Snapshot.decode, data)
            self.snapshot = fresh.with_usage(self.snapshot.usage) if self.snapshot else fresh
            self.read_at = _on_steady_clock(fresh.taken_at, started)

    async def _ask_child(self, topic: str) -> bytes:
        seconds = _COMMANDS * self._cell.timeout + _START_UP_SECONDS
        child = Child([*_READER, topic, json.dumps(asdict(self._cell))])
        os.close(child.stdin)
        output, errors = bytearray(), bytearray()
        stdout, stderr = Channel(child.stdout, output.extend), Channel(child.stderr, errors.extend)
        deadline = time.monotonic() + seconds
        try:
            while (status := child.status()) is None or not (stdout.closed and stderr.closed):
                if time.monotonic() > deadline:
                    fix = "check qmaster, or raise timeout under [cluster]"
                    raise ClusterError(f"reading took over {seconds:g} s: {fix}")
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            stdout.close()
            stderr.close()
            child.close()
            while not child.reaped():
                await asyncio.sleep(_POLL_SECONDS)
        if status:
            last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise ClusterError(last_line or f"the reading process ended with status {status}")
        return bytes(output)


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
