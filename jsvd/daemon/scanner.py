"""Scans the queued jobs as `[scan]` asks. A child process does the work (`scan_child`)."""

import asyncio
import json
import logging

import msgpack

from jsvd.cluster.cell import ClusterError
from jsvd.daemon.reader import run_reader
from jsvd.daemon.running_policy import RunningPolicy
from jsvd.daemon.scans import ScanSummary
from jsvd.daemon.service import Service
from jsvd.job.text import counted, printable
from jsvd.process.clock import steady_time

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 60.0  # after a failure, unless the usual interval is shorter
_COMMANDS = 30  # a whole scan may take this many times the cell's timeout for one command


class Scanner:
    def __init__(self, service: Service, socket_path: str) -> None:
        self._service, self._socket_path = service, socket_path

    async def run(self) -> None:
        """A reload stops the scan that is under way, so that a replaced policy holds no job."""
        while True:
            running = self._service.running
            if running.policy.scan is None:
                running.scans.summary, running.scans.states = ScanSummary(), None
                await running.retired.wait()
                continue
            scanning = asyncio.create_task(self._scan_for_ever(running, float(running.policy.scan.every)))
            try:
                await running.retired.wait()
            finally:
                scanning.cancel()
                await asyncio.wait([scanning])

    async def _scan_for_ever(self, running: RunningPolicy, every: float) -> None:
        scans = running.scans
        while running.watcher and not (running.watcher.snapshot or running.watcher.error):
            await asyncio.sleep(0.1)
        while True:
            before = scans.summary
            try:
                await self._scan(running)
            except (ClusterError, OSError, ValueError) as error:
                scans.summary = ScanSummary(held=before.held, left=before.left, error=str(error))
                scans.states = None
            _log_changes(before, scans.summary)
            await asyncio.sleep(min(every, _RETRY_SECONDS) if scans.summary.error else every)

    async def _scan(self, running: RunningPolicy) -> None:
        from jsvd.queued.state_table import StateTable

        policy = running.policy
        assert policy.cluster and running.watcher
        async with running.qmaster_turn:
            if (snapshot := running.snapshot(steady_time())) is None:
                cause = f" ({running.watcher.error})" if running.watcher.error else ""
                raise ClusterError(f"the snapshot of the cluster is missing or stale{cause}")
            task = {
                "policy": str(policy.path),
                "files": {str(path): content for path, content in policy.files.items()},
                "snapshot": snapshot.with_usage(None).encode(),
                "socket": self._socket_path,
                "state_dir": str(self._service.state_dir),
            }
            given = msgpack.packb(task, unicode_errors="surrogateescape")
            seconds = _COMMANDS * float(policy.cluster.timeout)
            output = await run_reader("jsvd.daemon.scan_child", seconds=seconds, given=given)
        end = output.index(b"\n")
        header = json.loads(output[:end])
        running.scans.summary = summary = ScanSummary(**header["summary"])
        running.scans.states = StateTable(summary.read_at or 0.0, memoryview(output)[end + 1 :])
        for event in header["events"]:
            _log.info("scan: %s", printable(event))


def _log_changes(before: ScanSummary, now: ScanSummary) -> None:
    """Only what is new, since the same findings may stand for days."""
    if now.error and now.error != before.error:
        what = "holds cannot be set or lifted" if now.read_at else "no findings and no holds, since it failed"
        _log.warning("scan: %s: %s", what, printable(now.error))
    if now.read_at and (now.findings, now.unreadable) != (before.findings, before.unreadable):
        counts = ", ".join(f"{kind} {count:,}" for kind, count in now.findings.items())
        unreadable = f"; {now.unreadable:,} cannot be read" if now.unreadable else ""
        _log.info("scan: %s: %s%s", counted(now.jobs, "waiting job", commas=True), counts, unreadable)
    if now.withheld and now.withheld != before.withheld:
        _log.warning(
            "scan: none is held, since more than max_holds jobs violate the policy: %d", now.withheld
        )
    for job_id in sorted({*now.left} - {*before.left}):
        advice = f"if no administrator holds it, run `qrls -h s {job_id}`"
        _log.warning(
            "scan: job %d no longer violates, but its hold may not be jsvd's alone: %s", job_id, advice
        )
