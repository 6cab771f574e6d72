"""One scan of the waiting jobs."""

import time
from collections.abc import Callable, Mapping, Sequence

from jsvd.cluster.cell import Cell, ClusterError
from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.request import Request
from jsvd.fit.views import LastingLimits
from jsvd.job.errors import BadRequest
from jsvd.job.values import Duration
from jsvd.policy.policy import Policy
from jsvd.policy.schema import ClusterSettings
from jsvd.queued import qstat
from jsvd.queued.finding import KINDS, Report
from jsvd.queued.qstat import Row
from jsvd.queued.queued_job import QueuedJob, parse_job
from jsvd.queued.stranding import StrandedJobs
from jsvd.queued.violations import History, Violations

Rows = Mapping[int, Sequence[Row]]
_AUDIT = "The policy is in audit mode and rejects nothing, so no job violates it."


def require_fresh(cluster: Snapshot, policy: Policy) -> None:
    """Raises ClusterError. The waiting jobs are today's, so an old snapshot would strand the wrong ones."""
    age, limit = time.time() - cluster.taken_at, (policy.cluster or ClusterSettings()).max_age
    if age > float(limit):
        raise ClusterError(
            f"the snapshot is stale: it is {Duration(int(age))} old, and max_age under [cluster] is {limit}; "
            "take a new one with `jsvd snapshot FILE`, or leave out --cluster"
        )


def scan(
    cell: Cell,
    rows: Rows,
    read_at: float,
    policy: Policy | None,
    cluster: Snapshot,
    history: History,
    observe: Callable[[QueuedJob, Request | None], None] | None = None,
) -> Report:
    """Judge the jobs that wait in `rows`, a listing begun at `read_at`. Raises ClusterError.

    `observe` is called for each of them that can be read.
    """
    report = Report(read_at)
    given = policy and policy.cluster
    lasting = LastingLimits(given.changing_resources, given.temporary_quotas) if given else LastingLimits()
    stranded, violations = StrandedJobs(lasting.of(cluster), report), None
    if policy and policy.audit:
        report.notes.append(_AUDIT)
    elif policy:
        violations = Violations(policy, cluster, history, report)
    waiting = {job_id for job_id, own in rows.items() if any(row.waits for row in own)}
    for job_id, xml in qstat.detailed_jobs(cell, waiting):
        report.jobs += 1
        try:
            job = parse_job(job_id, xml)
            request = stranded.add(job)
            if observe:
                observe(job, request)
        except (ValueError, BadRequest):
            report.unreadable.append(job_id)
            continue
        if violations:
            violations.add(job)
    if violations:
        violations.finish()
    report.findings.sort(key=lambda finding: (KINDS.index(finding.kind), finding.job_id))
    return report
