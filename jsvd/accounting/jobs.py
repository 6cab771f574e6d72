"""Reads accounting files as jobs, in the order of their submission.

Grid Engine writes a line when a run ends, so the lines of one job's tasks and reruns may be months apart.
The processes that parse the files join the runs that they see together. What is left is sorted in a temporary
SQLite database, which keeps memory use flat, and joined as it comes out.
"""

import math
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

from jsvd.accounting.files import PART_SIZE, Advance
from jsvd.accounting.lines import Tally
from jsvd.accounting.reader import AccountingError, Reader
from jsvd.accounting.rebuild import Rebuilder
from jsvd.accounting.records import Run
from jsvd.history.record import StoredDecision, quick_pack, unpack
from jsvd.job.dialect import Dialect
from jsvd.job.resources import Resources

Tasks = tuple[int, int, int]
"""The first and the last task that ran, and the greatest step that reaches them all: 0 for a single task."""

_ROWS_AT_ONCE = 1000
_new = tuple.__new__  # a third of the time of EndedJob(...)


class EndedJob(NamedTuple):
    """All the runs of one job. What it asked for is that of its first record."""

    submitted: float
    job_id: int
    name: str
    owner: str
    group: str
    account: str
    project: str
    category: str
    command_line: str
    slots: int  # the most that a run was granted
    tasks: Tasks | None
    core_seconds: int  # of all runs; whole, so that sums do not depend on their order
    ended_well: bool  # every run did
    runtime: float  # this and the rest are the greatest of any run; 0 is no reading
    cpu: float
    maxvmem: float
    rss: float


REQUEST = slice(EndedJob._fields.index("owner"), EndedJob._fields.index("core_seconds"))
"""All that a rebuilt job is made from, apart from its time, id and name."""


def _job_of(run: Run) -> EndedJob:
    task = run.task
    return _new(EndedJob, (
        run.submitted, run.job_id, run.name or "STDIN", run.owner, run.group, run.account, run.project,
        run.category, run.command_line, run.slots, (task, task, 0) if task else None,
        round(run.runtime * run.slots), run.ended_well, run.runtime, run.cpu, run.maxvmem, run.rss,
    ))  # fmt: skip


def _joined(parts: list[EndedJob]) -> EndedJob:
    if len(parts) == 1:
        return parts[0]
    *_, slots, ranges, core_seconds, ended_well, runtime, cpu, maxvmem, rss = zip(*parts, strict=True)
    tasks = None
    if any(ranges):
        firsts, lasts, steps = zip(*filter(None, ranges), strict=True)
        first = min(firsts)
        tasks = first, max(lasts), math.gcd(*steps, *[other - first for other in firsts])
    return _new(EndedJob, (
        *parts[0][: REQUEST.stop - 2], max(slots), tasks, sum(core_seconds), all(ended_well),
        max(runtime), max(cpu), max(maxvmem), max(rss),
    ))  # fmt: skip


class AccountingJobs:
    """The jobs in some accounting files. In a `with` block, `read` them and then iterate `ended` or `jobs`.

    `lines` counts the records read, `skipped` counts the unusable ones by cause, and `locations` has
    the FILE:LINE of the first few for each cause.
    """

    def __init__(
        self,
        resources: Resources,
        dialect: Dialect,
        wanted: Callable[[Run], bool] = bool,
        for_past: Callable[[Run], bool] | None = None,
    ) -> None:
        """`wanted` chooses the runs of `ended` and `jobs`, and `for_past` those of `runs_by_end`."""
        self._tally = Tally()
        self.skipped, self.locations = self._tally.skipped, self._tally.locations
        self.unreadable: dict[str, str] = {}
        """The cause for each file."""
        self.rows = 0
        """How far the `advance` of `ended` will go: a little more than the number of jobs."""
        self._rebuilder, self._wanted, self._for_past = Rebuilder(resources, dialect), wanted, for_past
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE jobs (submitted, job_id, owner, job)")
        self._db.execute("CREATE TABLE runs (ended, run)")
        # Python handles a signal only while it runs Python, and a sort can take a minute.
        self._db.set_progress_handler(lambda: None, 100_000)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.OperationalError):
            if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
                raise KeyboardInterrupt from None
            raise AccountingError(f"Cannot sort the jobs: {error}. Set TMPDIR to a directory with more room.")

    def read(self, *paths: Path, advance: Advance = lambda count: None, part_size: int = PART_SIZE) -> Reader:
        """Add the files' runs. A file that cannot be read counts as one skipped line."""
        reader = Reader(paths, advance, self._check, part_size)
        with self._db:
            for jobs, runs in reader.map(self._rows_of):
                self._db.executemany("INSERT INTO jobs VALUES (?,?,?,?)", jobs)
                self._db.executemany("INSERT INTO runs VALUES (?,?)", runs)
                self.rows += len(jobs)
        self._tally.add(reader.tally)
        self.unreadable |= reader.unreadable
        for path, cause in reader.unreadable.items():
            self._tally.skip(f"the file cannot be read ({cause})", path, 1)
        return reader

    def _check(self, run: Run) -> None:
        if not run.pe_task:
            self._rebuilder.requests(run.category)

    def _rows_of(self, runs: Iterator[Run]) -> tuple[list[tuple[Any, ...]], list[tuple[float, bytes]]]:
        by_job: dict[tuple[float, int, str], list[EndedJob]] = {}
        by_end, pack = [], quick_pack()
        wanted, for_past = self._wanted, self._for_past
        for run in runs:
            if wanted(run):
                by_job.setdefault((run.submitted, run.job_id, run.owner), []).append(_job_of(run))
            if for_past and for_past(run):
                by_end.append((max(run.ended, run.submitted), pack(run)))  # the two hosts' clocks may differ
        # SQLite takes only text that is valid UTF-8. It is much slower to take bytes.
        rows = [
            (submitted, job_id, owner if owner.isascii() else pack(owner), pack(_joined(parts)))
            for (submitted, job_id, owner), parts in by_job.items()
        ]
        return rows, by_end

    @property
    def lines(self) -> int:
        return self._tally.lines

    def count(self) -> int:
        query = "SELECT count(*) FROM (SELECT 1 FROM jobs GROUP BY submitted, job_id, owner)"
        return int(self._db.execute(query).fetchone()[0])

    def ended(self, advance: Callable[[int], None] = lambda count: None) -> Iterator[EndedJob]:
        """Each job once, in the order of submission."""
        cursor = self._db.execute("SELECT job FROM jobs ORDER BY submitted, job_id, owner, rowid")
        held: EndedJob | None = None
        while rows := cursor.fetchmany(_ROWS_AT_ONCE):
            for (packed,) in rows:
                job = _new(EndedJob, unpack(packed))
                if held is None:
                    held = job
                elif job.job_id == held.job_id and (job.submitted, job.owner) == (held.submitted, held.owner):
                    held = _joined([held, job])
                else:
                    yield held
                    held = job
            advance(len(rows))
        if held:
            yield held

    def runs_by_end(self) -> Iterator[tuple[float, Run]]:
        """Each run with its end, in that order."""
        for ended, packed in self._db.execute("SELECT * FROM runs ORDER BY ended, rowid"):
            yield ended, _new(Run, unpack(packed))

    def jobs(self) -> Iterator[list[StoredDecision]]:
        return (self.decisions(job) for job in self.ended())

    def decisions(self, job: EndedJob) -> list[StoredDecision]:
        """The job as one decision to accept it unchanged, since the files show only its final state."""
        tasks = range(job.tasks[0], job.tasks[1] + 1, job.tasks[2] or 1) if job.tasks else None
        params, env, dialect = self._rebuilder.job(job, tasks)
        hidden = dict.fromkeys(env)  # the variables' names, without values
        return [
            StoredDecision(job.submitted, "", "accept", False, params, hidden, None, dialect.name, True, ())
        ]
