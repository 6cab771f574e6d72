"""Puts a system hold on the jobs that violate the policy, and lifts only the holds that jsvd set.

Theory of operation

A task has one system hold, whoever sets it: a second `qhold -h s` changes nothing, and one `qrls -h s` lifts
it. So jsvd has to work out for itself whose a hold is.

- It holds only the tasks that have no system hold, and stores them before it runs qhold (`held_jobs`).
- An administrator may hold the job afterwards. The only trace is the job's *version*, which rises with every
  qalter, qhold and qrls, even one that changes nothing. So jsvd also stores the version and the job's
  *marks*: its options, its user holds and its operator holds. If they have changed by the next scan, that
  explains one step of the version, and no more, since one qalter can change them all. Any further step may
  have been an administrator's hold. The hold is then *shared*, and jsvd never lifts it.
- If jsvd was stopped before it heard qhold's answer, the hold may be its own or a later one: shared too.
- If the hold is gone, an administrator has *released* the job. jsvd holds it again only if its options
  change.

A scan may be minutes old when it ends, so each job is read again just before it is held or released.
"""

import contextlib
import hashlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from jsvd.cluster.cell import Cell, ProgramFailed
from jsvd.job.dialect import Dialect
from jsvd.job.text import plural
from jsvd.queued import qstat
from jsvd.queued.finding import Finding, Report
from jsvd.queued.held_jobs import HeldJob, load_held_jobs, save_held_jobs
from jsvd.queued.qstat import Row, task_numbers
from jsvd.queued.queued_job import QueuedJob, parse_job, started_tasks


@dataclass
class HoldOutcome:
    held: list[int] = field(default_factory=list)
    """The jobs that have a hold which jsvd will lift."""
    left: list[int] = field(default_factory=list)
    """Jobs that no longer violate, whose hold is shared and so needs an administrator."""
    withheld: int = 0
    """The jobs that were not held because there were more than max_holds."""
    errors: list[str] = field(default_factory=list)
    events: list[str] = field(default_factory=list)
    """For the log."""


class Holds:
    """One pass over the holds, after a scan. The caller makes sure that only one runs at a time."""

    def __init__(self, cell: Cell, dialect: Dialect, state_dir: Path) -> None:
        """Raises HoldsError."""
        self._cell, self._dialect, self._state_dir = cell, dialect, state_dir
        self._stored = load_held_jobs(state_dir)
        self.outcome = HoldOutcome()
        self._jobs: dict[int, QueuedJob | None] = {}  # None: it cannot be read
        self._rows: dict[int, list[Row]] = {}
        self._holds: dict[qstat.Hold, dict[int, list[Row]]] = {}
        self._judged: dict[int, dict[str, str]] = {}
        """The parameters with which the scan saw each job that is stored."""

    def observe(self, job: QueuedJob) -> None:
        if job.job_id in self._stored:
            self._judged[job.job_id] = job.params

    def apply(self, report: Report, system_held: Collection[int], limit: int | None) -> None:
        """With `limit` None, set no hold. `system_held` are the jobs whose waiting tasks all have one.

        Raises ClusterError or HoldsError.
        """
        violating = {one.job_id: one for one in report.findings if one.kind == "violates"}
        wanted = {
            job_id: finding
            for job_id, finding in violating.items()
            if limit is not None and job_id not in system_held and not self._was_released(job_id)
        }
        if limit is not None and len(wanted) > limit:
            self.outcome.withheld, wanted = len(wanted), {}
        if self._stored or wanted:
            self._read_again(wanted)
            for job_id in list(self._stored):
                self._review(job_id, job_id in violating or self._in_doubt(job_id, report))
            self._save()
            for finding in wanted.values():
                self._hold(finding)

    def _was_released(self, job_id: int) -> bool:
        held = self._stored.get(job_id)
        return bool(held and held.status == "released" and held.options == _digest(self._judged.get(job_id)))

    def _in_doubt(self, job_id: int, report: Report) -> bool:
        """Whether the job may still break a rule for which it was held."""
        job = self._jobs.get(job_id)
        if job is None or job.params != self._judged.get(job_id):
            return True
        return not {*report.in_doubt.get(job_id, ())}.isdisjoint(self._stored[job_id].rules)

    def _read_again(self, wanted: dict[int, Finding]) -> None:
        """The versions are read last, so that they count every hold that the listings may have missed."""
        owners = {one.user for one in wanted.values()} | {one.user for one in self._stored.values()}
        users = ",".join(sorted(owners)) if len(owners) < 100 else "*"
        self._rows, self._holds = qstat.list_jobs(self._cell, users), qstat.list_holds(self._cell, users)
        for job_id, xml in qstat.detailed_jobs(self._cell, wanted.keys() | self._stored.keys()):
            try:
                self._jobs[job_id] = parse_job(job_id, xml)
            except ValueError:
                self._jobs[job_id] = None

    def _tasks(self, job_id: int, hold: qstat.Hold) -> set[int]:
        return task_numbers(self._holds[hold].get(job_id, ()))

    def _waiting_tasks(self, job_id: int) -> set[int]:
        return task_numbers(row for row in self._rows.get(job_id, ()) if row.waits)

    def _marks(self, job: QueuedJob) -> list[str]:
        params = job.params
        if self._dialect.family != "ocs":  # there alone, qalter -p raises the version
            params = {name: value for name, value in params.items() if name != "p"}
        holds = (sorted(self._tasks(job.job_id, kind)) for kind in ("user", "operator"))
        return [_digest(params), *map(_digest, holds)]

    def _review(self, job_id: int, may_violate: bool) -> None:
        """Bring a stored hold up to date, and lift it if it is jsvd's alone and the job was fixed."""
        held, job = self._stored[job_id], self._jobs.get(job_id)
        if job is None and job_id in self._jobs:
            return
        if job is None or (job.user, job.submitted) != (held.user, held.submitted):
            del self._stored[job_id]
            return
        if not (tasks := held.tasks_among(self._tasks(job_id, "system"))):
            self._note_release(job, held, may_violate)
            return
        marks = self._marks(job)
        if held.status == "released":  # so this hold is a new one, and not jsvd's
            del self._stored[job_id]
            return
        if held.status != "shared" and not _is_only_ours(held, job.version, marks):
            held.status = "shared"
            self.outcome.events.append(f"job {job_id} may have an administrator's hold too, so it stays held")
        elif held.status != "shared":
            held.status = "held"
        held.version, held.marks = job.version, marks
        if may_violate:
            return
        if held.status == "shared":
            self.outcome.left.append(job_id)
        elif tasks := tasks & self._waiting_tasks(job_id):
            self._lift(job, tasks)

    def _note_release(self, job: QueuedJob, held: HeldJob, may_violate: bool) -> None:
        if held.status in ("holding", "lifting") or not may_violate:
            del self._stored[job.job_id]
        elif held.status != "released":
            held.status, held.options = "released", _digest(job.params)
            self.outcome.events.append(f"an administrator released job {job.job_id}, so it is not held again")

    def _lift(self, job: QueuedJob, tasks: set[int]) -> None:
        if self._unchanged_xml(job) is None:
            return
        held = self._stored[job.job_id]
        held.status = "lifting"
        self._save()
        if self._run("qrls", job, tasks) is None:
            held.status = "held"
        else:
            del self._stored[job.job_id]
            self.outcome.events.append(f"job {job.job_id} of {job.user} no longer violates, and is released")
        self._save()

    def _hold(self, finding: Finding) -> None:
        job_id, job = finding.job_id, self._jobs.get(finding.job_id)
        if job is None or (job.version, job.submitted) != (finding.version, finding.submitted):
            return  # it has changed since it was judged
        earlier = self._stored.get(job_id)
        tasks = self._waiting_tasks(job_id) - self._tasks(job_id, "system")
        if not tasks or (earlier and (earlier.status != "released" or self._was_released(job_id))):
            return
        xml = self._unchanged_xml(job)
        if xml is None or not (tasks := tasks - started_tasks(xml)):
            return
        ranges = list(_ranges(tasks, job))
        held = self._stored[job_id] = HeldJob(
            user=job.user,
            submitted=job.submitted,
            tasks=ranges,
            rules=list(finding.rules),
            status="holding",
            version=job.version + len(ranges),
            marks=self._marks(job),
        )
        self._save()
        output = self._run("qhold", job, tasks)
        if not output:  # qhold names each task that it changed: it was refused, or another's hold came first
            del self._stored[job_id]
        else:
            held.status = "held"
            rules = f"{plural('rule', len(finding.rules))} {', '.join(finding.rules)}"
            self.outcome.events.append(f"job {job_id} of {job.user} is held, for {rules}")
        self._save()

    def _run(self, program: str, job: QueuedJob, tasks: set[int]) -> str | None:
        """What it printed; None if it was refused."""
        is_array = any(row.tasks for row in self._rows.get(job.job_id, ()))
        names = [f"{job.job_id}.{a}-{b}:{step}" for a, b, step in _ranges(tasks, job)]
        try:
            return self._cell.run(program, "-h", "s", *(names if is_array else [str(job.job_id)])).strip()
        except ProgramFailed as failure:
            if self._is_gone(job):
                return ""
            self.outcome.errors.append(f"`{program} -h s {job.job_id}` failed: {failure.complaint}")
            return None

    def _unchanged_xml(self, job: QueuedJob) -> str | None:
        """A last look, since the jobs before it took time. None if it was changed or held, or is gone."""
        for job_id, xml in qstat.detailed_jobs(self._cell, [job.job_id]):
            with contextlib.suppress(ValueError):
                return xml if parse_job(job_id, xml).version == job.version else None
        return None

    def _is_gone(self, job: QueuedJob) -> bool:
        return not list(qstat.detailed_jobs(self._cell, [job.job_id]))

    def _save(self) -> None:
        self.outcome.held = sorted(job_id for job_id, held in self._stored.items() if held.status == "held")
        save_held_jobs(self._state_dir, self._stored)


def _is_only_ours(held: HeldJob, version: int, marks: list[str]) -> bool:
    """Whether nobody else can have set the system hold that the job has now."""
    if held.status == "holding":
        return False
    # A hold that was being lifted is still jsvd's only if qrls never reached the job.
    explained = 1 if marks != held.marks and held.status != "lifting" else 0
    return version - held.version <= explained


def _digest(value: object) -> str:
    """A job's options may hold a secret, so only this is stored."""
    text = ascii(sorted(value.items()) if isinstance(value, dict) else value)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _ranges(tasks: set[int], job: QueuedJob) -> Iterator[tuple[int, int, int]]:
    step = int(job.params.get("t_step", 1))
    for first in sorted(task for task in tasks if task - step not in tasks):
        last = first
        while last + step in tasks:
            last += step
        yield first, last, step
