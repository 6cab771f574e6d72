"""The process in which the daemon scans the queued jobs: `python -m jsvd.daemon.scan_child`.

Its input is the task, as msgpack. It prints one line of JSON, and then the table of states; or, with exit
status 1, the error on stderr.
"""

import functools
import json
import os
import sys
import time
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgpack

from jsvd.cluster.cell import ClusterError
from jsvd.cluster.snapshot import Snapshot
from jsvd.daemon.client import records_of_jobs
from jsvd.daemon.scans import ScanSummary
from jsvd.fit.request import Request
from jsvd.job.errors import JsvdError
from jsvd.policy.cell import cell_of
from jsvd.policy.load import load_policy
from jsvd.policy.policy import Policy
from jsvd.queued import qstat
from jsvd.queued.finding import Finding, Report
from jsvd.queued.held_jobs import HoldsError
from jsvd.queued.holds import HoldOutcome, Holds
from jsvd.queued.queued_job import QueuedJob
from jsvd.queued.scan import scan
from jsvd.queued.state import QstatState, running_state, waiting_state
from jsvd.queued.state_table import StateTableBuilder
from jsvd.rules import BUILTINS

_NICENESS = 10  # so that the daemon and qmaster get the CPU first


class _Scan:
    """One scan, with its holds and the state of every job."""

    def __init__(self, policy: Policy, cluster: Snapshot, state_dir: Path) -> None:
        self._policy, self._cluster, self._cell = policy, cluster, cell_of(policy)
        self._states = StateTableBuilder()
        self._outcome = HoldOutcome()
        self._holds: Holds | None = None
        try:
            self._holds = Holds(self._cell, cluster.dialect, state_dir)
        except HoldsError as error:
            self._outcome.errors.append(str(error))
        self._read_at = time.time()
        self._rows = qstat.list_jobs(self._cell)
        is_any_held = any("h" in row.letters for rows in self._rows.values() for row in rows)
        self._held = qstat.list_holds(self._cell) if is_any_held else {}

    def run(self, socket_path: Path) -> tuple[dict[str, Any], list[bytes]]:
        history = functools.partial(records_of_jobs, socket_path)
        report = scan(
            self._cell, self._rows, self._read_at, self._policy, self._cluster, history, self._observe
        )
        self._apply_holds(report)
        self._complete_states(report)
        outcome = self._outcome
        summary = ScanSummary(
            read_at=report.read_at,
            jobs=report.jobs,
            findings={str(kind): count for kind, count in report.counts().items()},
            unreadable=len(report.unreadable),
            held=outcome.held,
            left=outcome.left,
            withheld=outcome.withheld,
            error=outcome.errors[0] if outcome.errors else None,
        )
        return {"summary": asdict(summary), "events": outcome.events}, self._states.parts()

    def _observe(self, job: QueuedJob, request: Request | None) -> None:
        holds = [kind for kind, jobs in self._held.items() if job.job_id in jobs]
        qstat_state = waiting_state(job, self._rows[job.job_id], holds, request, self._read_at)
        self._states.put(job.job_id, job.user, job.submitted, qstat_state)
        if self._holds:
            self._holds.observe(job)

    def _apply_holds(self, report: Report) -> None:
        settings = self._policy.scan
        assert settings
        if self._holds is None:
            return
        system_held = {
            job_id
            for job_id, rows in self._held.get("system", {}).items()
            if {*rows} >= {row for row in self._rows.get(job_id, ()) if row.waits}
        }
        try:
            self._holds.apply(report, system_held, settings.max_holds if settings.action == "hold" else None)
        except (ClusterError, HoldsError) as error:
            self._holds.outcome.errors.append(str(error))
        self._outcome = self._holds.outcome

    def _complete_states(self, report: Report) -> None:
        findings: dict[int, list[Finding]] = defaultdict(list)
        for finding in report.findings:
            findings[finding.job_id].append(finding)
        held = {*self._outcome.held}
        for job_id, own in findings.items():
            qstat_state = self._states.get(job_id).with_findings(own, job_id in held)
            self._states.put(job_id, own[0].user, own[0].submitted, qstat_state)
        for job_id, rows in self._rows.items():
            if job_id not in self._states:
                qstat_state = QstatState("waiting") if any(row.waits for row in rows) else running_state(rows)
                self._states.put(job_id, rows[0].owner, 0, qstat_state)


def _main() -> None:
    os.nice(_NICENESS)
    task = msgpack.unpackb(sys.stdin.buffer.read(), unicode_errors="surrogateescape")
    state_dir = Path(task["state_dir"])
    try:
        # The files on disk may have been edited since the daemon loaded them.
        files = {Path(path): content for path, content in task["files"].items()}
        policy = load_policy(Path(task["policy"]), BUILTINS, files)
        header, parts = _Scan(policy, Snapshot.decode(task["snapshot"]), state_dir).run(Path(task["socket"]))
    except JsvdError as error:
        sys.exit(" ".join(str(error).split()))
    sys.stdout.buffer.writelines([json.dumps(header).encode(), b"\n", *parts])


if __name__ == "__main__":
    _main()
