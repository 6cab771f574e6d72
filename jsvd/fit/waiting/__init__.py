"""What a job that fits the cluster is waiting for now.

The fit solver says where the job could run on an empty cluster. `shortages` compares that with the latest
usage, and finds each queue instance that has less room than the job needs. Shortages with the same origin,
such as one quota or the disabled queues, make one *cause*. `causes` places the job again under some of the
causes, to learn which of them really keep it out: a disabled queue does not, if another has room. `messages`
describes those. A cause is given only if the solver's upper bound proves it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.explanation import why_not
from jsvd.fit.request import CannotJudge, Request
from jsvd.fit.solver import Fit
from jsvd.fit.waiting import messages
from jsvd.fit.waiting.causes import CurrentPlacement
from jsvd.fit.waiting.shortages import Shortages
from jsvd.job.text import counted

_MAX_ATTEMPTS = 3
"""How many of the PEs that a pattern matches are described."""
_MAX_USAGE_AGE = 600
"""Seconds by which the usage may be older than the configuration."""


class Reason(NamedTuple):
    """`kind` is one of those in docs/waiting.md, and `text` is whole sentences."""

    kind: str
    text: str


def waits_for(
    cluster: Snapshot, request: Request, running_tasks: int = 0, task_limit: int = 0
) -> list[Reason]:
    """At least one reason, for a job that is not held. `task_limit` is an array's `-tc`; 0 is none."""
    if cluster.usage is None or cluster.occupancy is None:
        error = cluster.usage and cluster.usage.occupancy_error
        return [_unknown(f"the cluster's usage was not read{f' ({error})' if error else ''}")]
    # The daemon keeps the last usage for as long as later readings fail.
    if (age := cluster.taken_at - cluster.usage.taken_at) > _MAX_USAGE_AGE:
        return [_unknown(f"the cluster's usage has not been read for {age // 60:,.0f} minutes")]
    running_jobs = cluster.usage.jobs_by_user.get(request.user, 0)
    reasons = list(_counts(cluster, request.user, running_jobs, running_tasks, task_limit))
    try:
        fit = Fit(cluster, request)
    except CannotJudge as cause:
        return reasons or [_unknown(f"of {cause}")]
    if not fit.possible():
        # Whether that will last is for the caller to say: a maintenance quota is lifted again.
        return [Reason("limit", f"It waits for the cluster's limits to change: {why_not(fit)}.")]
    if fit.with_par and not fit.possible_without_par():
        fit = fit.with_par
    blocked: list[list[Reason]] = []
    for attempt in (attempt for attempt in fit.attempts() if attempt.possible()):
        shortages = Shortages(attempt, cluster.usage, cluster.occupancy)
        placement = CurrentPlacement(shortages)
        if not placement.blocks(shortages.causes):
            return reasons or [Reason("turn", messages.no_cause_text(shortages))]
        if len(blocked) < _MAX_ATTEMPTS:
            blocked.append([Reason(*said) for said in messages.explain(shortages, placement)])
    reasons += dict.fromkeys(reason for found in blocked for reason in found)
    return reasons or [Reason("quota", "It exceeds a quota. Only a fault of the scheduler could start it.")]


def _unknown(because: str) -> Reason:
    return Reason("unknown", f"What it waits for is not known, because {because}.")


def _counts(cluster: Snapshot, user: str, jobs: int, tasks: int, task_limit: int) -> Iterator[Reason]:
    """The limits on a number of running jobs or tasks that have been reached."""
    if 0 < (most := cluster.job_limits.get("maxujobs", 0)) <= jobs:
        limit = f"{user} has {counted(jobs, 'job')} running, and the cluster allows each user {most}"
        yield Reason("job_limit", f"It waits for another job to end: {limit} (maxujobs).")
    for most, origin in (
        (task_limit, "its -tc"),
        (cluster.job_limits.get("max_aj_instances", 0), "the cluster's max_aj_instances"),
    ):
        if 0 < most <= tasks:
            limit = f"it has {counted(tasks, 'task')} running, and {origin} allows {most}"
            yield Reason("task_limit", f"It waits for one of its tasks to end: {limit}.")
