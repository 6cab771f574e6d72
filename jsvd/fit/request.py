"""What a job asks of the cluster."""

from __future__ import annotations

from typing import Literal, NamedTuple

from jsvd.job.binding import BindingRequest, binding_request
from jsvd.job.dialect import OCS_SCOPED
from jsvd.job.errors import JsvdError
from jsvd.job.job import Job, draft_of, slave_queues

Scope = Literal["global", "master", "slave"]
"""Which tasks of a parallel job a request is for, in the words of `qsub -scope`."""
Resources = tuple[tuple[str, str], ...]
"""(name or shortcut, value as typed). The last of a name wins."""

_UNMODELLED = ("par", "global_par", "master_par", "slave_par", "masterl", "petask", "jc")
"""Parameters of Univa, or of no engine yet, that can change where a job fits."""

REQUEST_FIELDS = frozenset(
    {
        *("user", "group", "project", "l", "queues", "master_queues", "pe", "slots", "max_slots"),
        *("interactive", "checkpoint", "advance_reservation", "binding"),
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
    resources: Resources = ()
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
    master_resources: Resources = ()
    slave_resources: Resources = ()
    slave_queues: tuple[str, ...] = ()
    """`-scope slave -q` of a job with no master queues. With those, it is `queues`."""
    binding: BindingRequest | None = None
    allocation_rule: str | None = None
    """One that overrides the PE's, as `-par` does. A JSV cannot see it."""
    may_have_par: bool = True
    """False if the job is known to have no `-par`."""

    def resources_in(self, scope: Scope) -> Resources:
        resources: Resources = getattr(self, resources_field(scope))
        return resources


def resources_field(scope: Scope) -> str:
    return "resources" if scope == "global" else f"{scope}_resources"


def request_of(job: Job, may_have_par: bool = True) -> Request:
    """The job as it now stands. Raises CannotJudge for one that the configuration alone does not decide."""
    params = draft_of(job).params
    if job.advance_reservation:
        raise CannotJudge("an advance reservation")
    if not params.keys().isdisjoint(_UNMODELLED):
        raise CannotJudge(f"its option -{next(name for name in _UNMODELLED if name in params)}")
    request = Request(
        job.user,
        job.group,
        job.project,
        _resources(params.get("l_hard")),
        slave_queues(job),
        job.master_queues if "masterq" in params else (),
        job.pe,
        job.slots,
        job.max_slots,
        job.interactive,
        job.checkpoint,
        binding=binding_request(params),
        may_have_par=may_have_par,
    )
    if params.keys().isdisjoint(OCS_SCOPED):
        return request
    if "slave_q_hard" in params and "masterq" not in params:
        request = request._replace(queues=(), slave_queues=request.queues)
    return request._replace(
        master_resources=_resources(params.get("master_l_hard")),
        slave_resources=_resources(params.get("slave_l_hard")),
    )


def _resources(text: str | None) -> Resources:
    resources = []
    for request in text.split(",") if text else ():
        if request:
            name, equals, value = request.partition("=")
            resources.append((name, value if equals else "true"))
    return tuple(resources)
