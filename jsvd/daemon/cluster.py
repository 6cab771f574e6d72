"""Keeps the daemon's cluster snapshot fresh, from child processes, so that no job ever waits for qmaster."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import asdict

from jsvd.cluster.cell import Cell, ClusterError
from jsvd.cluster.idleness import continuing
from jsvd.cluster.snapshot import Snapshot
from jsvd.cluster.usage import Usage

_log = logging.getLogger(__name__)

_RETRY = 10.0
"""After a failure, in seconds, unless the interval itself is shorter."""
_COMMANDS = 5
"""A whole refresh may take as long as this many commands, each of which has the cell's timeout..."""
_START_UP = 10.0
"""...and this long for the child's own work."""


class ClusterWatcher:
    """`snapshot` is the last good one, replaced and never changed. `error` is the last refresh's failure."""

    def __init__(self, cell: Cell, refresh: float, usage_refresh: float) -> None:
        self.snapshot: Snapshot | None = None
        self.error: str | None = None
        self._cell = cell
        self._intervals = {"configuration": refresh, "usage": usage_refresh}
        self._errors: dict[str, str] = {}

    async def run(self) -> None:
        """Refresh for ever, one part at a time, so that at most one of qmaster's workers is kept busy."""
        due = dict.fromkeys(self._intervals, time.monotonic())
        while True:
            part = min(due, key=due.__getitem__) if self.snapshot else "configuration"
            await asyncio.sleep(max(0.0, due[part] - time.monotonic()))
            interval = self._intervals[part]
            try:
                await self._refresh(part)
            except (ClusterError, OSError, ValueError) as error:
                self._failed(part, str(error))
                interval = min(interval, _RETRY)
            else:
                if self._errors.pop(part, None):
                    _log.info("the cluster's %s can be read again", part)
            self.error = self._errors.get("configuration") or self._errors.get("usage")
            due[part] = time.monotonic() + interval

    def _failed(self, part: str, problem: str) -> None:
        if self._errors.get(part) != problem:
            _log.warning("cannot read the cluster's %s: %s", part, problem)
        self._errors[part] = problem

    async def _refresh(self, part: str) -> None:
        data = await self._ask_child(part)
        # In a thread, a large cluster holds up the event loop only for the interpreter's switch interval.
        if self.snapshot and part == "usage":
            previous = self.snapshot.usage
            usage = await asyncio.to_thread(
                lambda: Usage.from_document(continuing(json.loads(data), previous))
            )
            self.snapshot = self.snapshot.with_usage(usage)
        else:
            fresh = await asyncio.to_thread(Snapshot.decode, data)
            self.snapshot = fresh.with_usage(self.snapshot.usage) if self.snapshot else fresh

    async def _ask_child(self, part: str) -> bytes:
        deadline = _COMMANDS * self._cell.timeout + _START_UP
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "jsvd.cluster.child", part, json.dumps(asdict(self._cell))),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        try:
            async with asyncio.timeout(deadline):
                output, complaint = await child.communicate()
        except TimeoutError:
            raise ClusterError(
                f"reading took over {deadline:g} s: see to qmaster, or raise timeout under [cluster]"
            ) from None
        finally:
            if child.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                await child.wait()
        if child.returncode:
            last_line = complaint.decode(errors="replace").strip().rpartition("\n")[2]
            raise ClusterError(last_line or f"the reading process ended with status {child.returncode}")
        return output
