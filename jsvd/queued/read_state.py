"""Reads one job's state from qmaster now, for `jsvd why`."""

import time
from collections.abc import Sequence

from jsvd.cluster.cell import ClusterError
from jsvd.cluster.read import read_snapshot
from jsvd.fit.request import Request
from jsvd.history.record import StoredDecision
from jsvd.policy.cell import cell_of
from jsvd.policy.policy import Policy
from jsvd.queued import qstat
from jsvd.queued.queued_job import QueuedJob
from jsvd.queued.scan import scan
from jsvd.queued.state import FINISHED, JobState, running_state, waiting_state
from jsvd.queued.submitted import SAME_JOB_SECONDS


def read_state(policy: Policy | None, record: Sequence[StoredDecision]) -> JobState:
    """`record` is an accepted job's in the history. With no policy, nothing violates. Raises ClusterError."""
    entry, cell, read_at = record[-1], cell_of(policy), time.time()
    job_id, user = entry.job_id or 0, entry.params["USER"]
    rows = [row for row in qstat.list_jobs(cell, user).get(job_id, ()) if row.owner == user]
    if not any(row.waits for row in rows):
        return (running_state(rows) if rows else FINISHED).state_at(read_at, None)
    held = qstat.list_holds(cell, user) if any("h" in row.letters for row in rows) else {}
    cluster = read_snapshot(cell)
    seen: list[tuple[QueuedJob, Request | None]] = []
    history = {job_id: [record]}
    report = scan(
        cell, {job_id: rows}, read_at, policy, cluster, lambda _: history, lambda *job: seen.append(job)
    )
    if report.unreadable:
        raise ClusterError(f"jsvd cannot read what qstat shows of job {job_id}: see `qstat -j {job_id}`")
    if not seen or abs(seen[0][0].submitted - entry.time) >= SAME_JOB_SECONDS:
        return FINISHED.state_at(read_at, None)  # a later job may have its id
    job, request = seen[0]
    qstat_state = waiting_state(
        job, rows, [kind for kind, jobs in held.items() if job_id in jobs], request, read_at
    )
    return qstat_state.with_findings(report.findings).state_at(read_at, cluster)
