"""Finds the queued jobs that the cluster can no longer run, and those that the scheduler may pass over."""

import re
from typing import NamedTuple

from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.explanation import why_not
from jsvd.fit.quota_starvation import narrowed, starving_quota
from jsvd.fit.remedy import remedies
from jsvd.fit.request import REQUEST_FIELDS, CannotJudge, Request, request_of
from jsvd.fit.solver import Fit
from jsvd.job.cache import BoundedCache
from jsvd.job.dialect import SCOPES
from jsvd.job.fields import FIELDS
from jsvd.job.job import Job
from jsvd.job.params import OPEN_RANGE
from jsvd.job.resources import STOCK
from jsvd.queued.finding import Finding, Kind, Report
from jsvd.queued.queued_job import SHOWN_FIELDS, QueuedJob

_REQUEST_PARAMS = (
    *{param for name in REQUEST_FIELDS & SHOWN_FIELDS for param in FIELDS[name].params},
    *SCOPES["master"],
    *SCOPES["slave"],
)
_CACHED = 20_000  # requests
_CACHED_LENGTH = 1000
_ADMINISTRATOR = "change the cluster's configuration"


class _Problem(NamedTuple):
    kind: Kind
    cause: str
    remedy: str


def _queued_request(job: QueuedJob, cluster: Snapshot) -> Request:
    """Unlike a JSV, qstat shows `-now` and whether there is a `-par`. Raises CannotJudge."""
    request = request_of(Job(job.draft(STOCK, cluster.dialect)), may_have_par=job.has_par)
    if len(job.slot_ranges) > 1:  # the gaps between them can only make it harder to place
        least, most = min(low for low, _ in job.slot_ranges), max(high for _, high in job.slot_ranges)
        request = request._replace(slots=least, max_slots=float("inf") if most == OPEN_RANGE else most)
    return request._replace(immediate=job.immediate)


class StrandedJobs:
    def __init__(self, cluster: Snapshot, report: Report) -> None:
        self._cluster, self._report = cluster, report
        self._known: BoundedCache[object, tuple[Request, _Problem | None]] = BoundedCache(_CACHED)

    def add(self, job: QueuedJob) -> Request | None:
        """Report what keeps the job from running. Returns its request, if the solver can judge that."""
        texts = tuple(map(job.params.get, _REQUEST_PARAMS))
        key = (texts, job.slot_ranges, job.interactive, job.immediate, job.has_par)
        request, problem = self._known.get(key, (None, None))
        try:
            if request is None:
                request = _queued_request(job, self._cluster)
                problem = self._judge(request)
                if sum(map(len, filter(None, texts))) < _CACHED_LENGTH:
                    self._known.remember(key, (request, problem))
        except CannotJudge as cause:
            if not (problem := request and self._deleted_queues(job, request)):
                self._report.doubts[f"the cluster cannot be asked about {str(cause)[:200]}"] += 1
            request = None
        if problem:
            about = (job.job_id, job.user, job.params.get("N", ""), job.submitted, job.version)
            self._report.findings.append(Finding(problem.kind, *about, problem.cause, problem.remedy))
        return request

    def _judge(self, request: Request) -> _Problem | None:
        fit = Fit(self._cluster, request)
        if not fit.possible():
            advice = ", or ".join(remedy.text for remedy in remedies(fit))
            remedy = (
                f"With qalter, {advice}; or {_ADMINISTRATOR}."
                if advice
                else f"Delete it, or {_ADMINISTRATOR}."
            )
            return _Problem("stranded", f"It can never run: {why_not(fit)}.", remedy)
        if quota := starving_quota(fit):
            cause = f"The scheduler may hold another queue instance's limits against quota {quota}."
            if safe := narrowed(fit):
                masters = f" -masterq {','.join(safe.master_queues)}" if safe.master_queues else ""
                options = f"-q {','.join(safe.queues)}{masters}"
                return _Problem("starving", cause, f"Name only the queues that fit: qalter {options}.")
            return _Problem("starving", cause, f"Give quota {quota} a rule for each queue and host.")
        return None

    def _deleted_queues(self, job: QueuedJob, request: Request) -> _Problem | None:
        """qmaster checks that a job's queues exist, but lets a queue be deleted while jobs still name it.

        For a JSV, a queue that the snapshot lacks may be a new one. Here it is not, if the job is older.
        """
        names = dict.fromkeys(entry.partition("@")[0] for entry in request.queues)
        is_deleted = (name not in self._cluster.queues and re.fullmatch(r"[\w.-]+", name) for name in names)
        if not (names and all(is_deleted) and job.submitted < self._cluster.taken_at):
            return None
        cause = f"It can never run: there is no queue {' or '.join(names)[:200]}."
        return _Problem("stranded", cause, f"With qalter -q, name a queue that exists; or {_ADMINISTRATOR}.")
