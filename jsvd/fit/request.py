"""What a job asks of the cluster."""

from __future__ import annotations

from typing import NamedTuple

from jsvd.job.errors import JsvdError
from jsvd.job.job import Job, draft_of

_SCOPED = ("master_l_hard", "slave_l_hard", "slave_q_hard", "par", "global_par", "master_par", "slave_par")
"""Open Cluster Scheduler's requests for only some tasks, and its allocation rules by job."""


REQUEST_FIELDS = frozenset(
    {
        *("user", "group", "project", "l", "queues", "master_queues", "pe", "slots", "max_slots"),
        *("interactive", "checkpoint", "advance_reservation"),
    }
)
"""The fields of a job that `request_of` reads."""


class CannotJudge(JsvdError):
    """The snapshot gives no certain answer for this request. The text completes "because of ..."."""


class Request(NamedTuple):
    """The hard requests of a job, or of one array task. Nothing else can stop a job for ever."""

    user: str
    group: str
    project: str | None = None
    resources: tuple[tuple[str, str], ...] = ()
    """(name or shortcut, value as typed). The last of a name wins."""
    queues: tuple[str, ...] = ()
    master_queues: tuple[str, ...] = ()
    pe: str | None = None
    slots: int = 1
    max_slots: float = 0
    """Anything below `slots` means `slots`."""
    interactive: bool = False
    checkpoint: str | None = None
    immediate: bool | None = None
    """`-now`. A JSV cannot see it, so None means unknown: likely for an interactive job, possible for any."""


def request_of(job: Job) -> Request:
    """The job as it now stands. Raises CannotJudge for one that the configuration alone does not decide."""
    params = draft_of(job).params
    if job.advance_reservation:
        raise CannotJudge("an advance reservation")
    if not params.keys().isdisjoint(_SCOPED):
        raise CannotJudge("requests for only some of its tasks")
    asked = (request.partition("=") for request in params.get("l_hard", "").split(",") if request)
    return Request(
        user=job.user,
        group=job.group,
        project=job.project,
        resources=tuple((name, value if equals else "true") for name, equals, value in asked),
        queues=job.queues,
        master_queues=job.master_queues,
        pe=job.pe,
        slots=job.slots,
        max_slots=job.max_slots,
        interactive=job.interactive,
        checkpoint=job.checkpoint,
    )
