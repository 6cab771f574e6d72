"""Reads accounting files as jobs, in the order of their submission.

Grid Engine writes a line when a run ends, so the lines of one job's tasks and reruns may be months apart.
They are grouped and sorted in a temporary SQLite database, which keeps memory use flat.
"""

import math
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from jsvd.accounting.files import read_parts
from jsvd.accounting.lines import Tally, read_runs
from jsvd.accounting.reader import AccountingError
from jsvd.accounting.rebuild import Rebuilder
from jsvd.accounting.records import Run
from jsvd.history.record import StoredDecision, pack, unpack
from jsvd.job.dialect import Dialect
from jsvd.job.resources import Resources

_JOBS = "FROM runs GROUP BY submitted, job_id, owner"


class AccountingJobs:
    """The jobs in some accounting files. In a `with` block, `read` each file and then iterate `jobs`.

    `lines` counts the records read, `skipped` counts the unusable ones by cause, and `locations` has
    the FILE:LINE of the first few for each cause.
    """

    def __init__(self, resources: Resources, dialect: Dialect, wanted: Callable[[Run], bool] = bool) -> None:
        self._tally = Tally()
        self.skipped, self.locations = self._tally.skipped, self._tally.locations
        self._rebuilder, self._wanted = Rebuilder(resources, dialect), wanted
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE runs (submitted, job_id, owner, task, run)")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.OperationalError):
            raise AccountingError(f"Cannot sort the jobs: {error}. Set TMPDIR to a directory with more room.")

    def read(self, path: Path, advance: Callable[[int], None] = lambda count: None) -> None:
        """Add a file's runs. `advance` is called with the size of each block read. Raises OSError."""
        for part in read_parts(path, self._tally, advance):
            runs = read_runs(part.lines, self._tally, part.file, part.first_line, self._check)
            rows = (
                (run.submitted, run.job_id, pack(run.owner), run.task, pack(run))
                for run in runs
                if not run.pe_task and self._wanted(run)
            )
            with self._db:
                self._db.executemany("INSERT INTO runs VALUES (?,?,?,?,?)", rows)

    def _check(self, run: Run) -> None:
        if not run.pe_task:
            self._rebuilder.requests(run.category)

    @property
    def lines(self) -> int:
        return self._tally.lines

    def count(self) -> int:
        return int(self._db.execute(f"SELECT count(*) FROM (SELECT 1 {_JOBS})").fetchone()[0])

    def jobs(self) -> Iterator[list[StoredDecision]]:
        """Each job as one decision to accept it unchanged, since the files show only its final state."""
        # Beside a lone min(), SQLite takes a bare column from the row that has the minimum.
        columns = "min(rowid), run, group_concat(nullif(task, 0))"
        query = f"SELECT {columns} {_JOBS} ORDER BY submitted, job_id, owner"
        for _, packed, tasks in self._db.execute(query):
            run = Run._make(unpack(packed))
            params, env, dialect = self._rebuilder.job(run, _task_range(tasks) if tasks else None)
            hidden = dict.fromkeys(env)  # the variables' names, without values
            yield [
                StoredDecision(
                    run.submitted, "", "accept", False, params, hidden, None, dialect.name, True, ()
                )
            ]


def _task_range(listed: str) -> range:
    """The smallest array that has all these tasks."""
    tasks = list(map(int, listed.split(",")))
    first = min(tasks)
    return range(first, max(tasks) + 1, math.gcd(*{task - first for task in tasks}) or 1)
