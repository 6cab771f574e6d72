"""A job's present state, in words. They name no other user's job, except one that it waits for."""

import time
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.request import Request
from jsvd.fit.waiting import waits_for
from jsvd.job.params import read_date
from jsvd.job.text import counted
from jsvd.queued.finding import Finding, Kind
from jsvd.queued.qstat import Hold, Row
from jsvd.queued.queued_job import QueuedJob

State = Literal["running", "finished", "held", "dependent", "delayed", "error", "waiting", Kind]

_LISTED = 5
_HOLDS: dict[Hold, str] = {
    "user": "It has a user hold, which `qrls {}` lifts.",
    "operator": "It has an operator hold, which only an administrator can lift.",
    "system": "It has a system hold, which only an administrator can lift.",
}
_FINDINGS: dict[Kind, str] = {
    "violates": "It is waiting, and the policy would reject it as it stands.",
    "stranded": "It is stranded: the cluster can no longer run it.",
    "starving": "It fits the cluster, but may wait for ever.",
}
_HELD_BY_JSVD = "jsvd has put a system hold on it, and lifts that at the first scan after it is fixed."


class JobState(NamedTuple):
    state: State
    lines: tuple[str, ...]
    """Whole sentences, which may hold a user's text."""
    read_at: float
    """When qstat was started."""

    def as_json(self) -> dict[str, object]:
        return {"state": self.state, "lines": list(self.lines), "read_at": self.read_at}


class QstatState(NamedTuple):
    """What qstat says of a job. For one that is `waiting`, the cluster's usage has the rest."""

    state: State
    lines: tuple[str, ...] = ()
    request: Request | None = None
    tasks: tuple[int, int] = (0, 0)
    """Of an array: the tasks that run, and its -tc or 0."""

    def with_findings(self, findings: Sequence[Finding], held_by_jsvd: bool = False) -> "QstatState":
        if not findings:
            return self
        lines: list[str] = []
        for finding in findings:
            lines += [_FINDINGS[finding.kind], finding.cause]
            if finding.altered:
                lines.append(f"Changed since it was accepted: {'; '.join(map(str, finding.altered))}.")
            lines.append(finding.remedy)
        own = [line for line in self.lines if not (held_by_jsvd and line == _HOLDS["system"])]
        return QstatState(findings[0].kind, (*lines, *[_HELD_BY_JSVD] * held_by_jsvd, *own))

    def state_at(self, read_at: float, cluster: Snapshot | None) -> JobState:
        lines = self.lines
        if self.state == "waiting":
            lines = (*_waits_for(self.request, self.tasks, cluster), *lines)
        return JobState(self.state, lines, read_at)


FINISHED = QstatState("finished", ("It is no longer queued or running: it has finished, or was deleted.",))


def running_state(rows: Sequence[Row]) -> QstatState:
    """For the rows of a job, or of an array's tasks, that do not wait."""
    if all("d" in row.letters for row in rows):
        return QstatState("finished", ("It is being deleted.",))
    queues = _first_few(sorted({row.queue for row in rows if row.queue}))
    if rows[0].tasks:
        return QstatState("running", (f"It has {counted(len(rows), 'task')} running, in {queues}.",))
    doing = "running" if {*rows[0].letters}.isdisjoint("sST") else "suspended"
    return QstatState("running", (f"It is {doing} in {queues}.",))


def waiting_state(
    job: QueuedJob, rows: Sequence[Row], holds: Collection[Hold], request: Request | None, now: float
) -> QstatState:
    """For a job of which some task waits."""
    waiting, others = [row for row in rows if row.waits], [row for row in rows if not row.waits]
    causes: list[tuple[State, str]] = []
    if any("E" in row.letters for row in waiting):
        why = f": {job.error[:500].rstrip('.')}" if job.error else ""
        causes.append(("error", f"It is in an error state{why}. Fix that, and run `qmod -cj {job.job_id}`."))
    if any("h" in row.letters for row in waiting):
        causes += [("held", _HOLDS[kind].format(job.job_id)) for kind in holds]
        if job.predecessors:
            causes.append(("dependent", f"It waits for job {_first_few(job.predecessors)} to end."))
        elif not holds:
            causes.append(("held", "It is held."))
    free = any({*row.letters}.isdisjoint("hE") for row in waiting)
    if "a" in job.params and (start := read_date(job.params["a"]).timestamp()) > now:
        moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(start))
        causes.append(("delayed", f"It waits for its start time, {moment}."))
        free = False
    lines = [line for _, line in causes]
    if free and lines:
        lines.append("That is so for only some of its tasks.")
    if others:
        lines += running_state(others).lines
    if not free:
        return QstatState(causes[0][0], tuple(lines))
    return QstatState("waiting", tuple(lines), request, (len(others), int(job.params.get("tc", 0))))


def _first_few(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more


def _waits_for(request: Request | None, tasks: tuple[int, int], cluster: Snapshot | None) -> Sequence[str]:
    if request is None:
        return ["It is waiting, and jsvd cannot tell for what. `qalter -w p` may say."]
    if cluster is None:
        return ["It is waiting. jsvd has no fresh snapshot of the cluster, and so cannot tell for what."]
    return ["It is waiting.", *(reason.text for reason in waits_for(cluster, request, *tasks))]
