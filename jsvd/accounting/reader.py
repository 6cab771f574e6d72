"""Reads accounting files as jobs, in the order of their submission.

Grid Engine writes a line when a run ends, so the lines of one job's tasks and reruns may be months apart.
They are grouped and sorted in a temporary SQLite database, which keeps memory use flat.
"""

import bz2
import gzip
import io
import lzma
import math
import sqlite3
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from jsvd.accounting.rebuild import Rebuilder
from jsvd.accounting.records import Run, Unusable, read_line
from jsvd.history.record import StoredDecision, pack, unpack
from jsvd.job.dialect import Dialect
from jsvd.job.errors import JsvdError
from jsvd.job.resources import Resources

LINE_LIMIT = 1 << 20
TOO_LONG = f"over the limit of {LINE_LIMIT >> 20} MiB for a line"
BROKEN_ARCHIVE = "the compressed file is cut off or damaged here"
_LOCATIONS_KEPT = 10  # for each cause of skipping a line
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_JOBS = "FROM runs GROUP BY submitted, job_id, owner"


class AccountingError(JsvdError):
    """The files cannot be read or sorted. The text names the cause."""


class AccountingJobs:
    """The jobs in some accounting files. In a `with` block, `read` each file and then iterate `jobs`.

    `lines` counts the records read, `skipped` counts the unusable ones by cause, and `locations` has
    the FILE:LINE of the first few for each cause.
    """

    def __init__(self, resources: Resources, dialect: Dialect, wanted: Callable[[Run], bool] = bool) -> None:
        self.lines = 0
        self.skipped: Counter[str] = Counter()
        self.locations: dict[str, list[str]] = {}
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
        with io.BufferedReader(_ProgressFile(path, advance), 1 << 18) as raw:
            opened = _OPENERS[path.suffix](raw) if path.suffix in _OPENERS else raw
            with io.TextIOWrapper(opened, "utf-8-sig", "surrogateescape") as text, self._db:
                self._db.executemany("INSERT INTO runs VALUES (?,?,?,?,?)", self._rows(text, path))

    def _rows(self, text: io.TextIOWrapper, path: Path) -> Iterator[tuple[object, ...]]:
        number = 0
        try:
            while line := text.readline(LINE_LIMIT):
                number += 1
                too_long = len(line) == LINE_LIMIT
                while too_long and line[-1:] not in ("", "\n"):
                    line = text.readline(LINE_LIMIT)
                line = line.strip()
                if not too_long and (not line or line[0] == "#"):
                    continue
                self.lines += 1
                try:
                    if too_long:
                        raise Unusable(TOO_LONG)
                    if (run := read_line(line)) is None:
                        continue
                    self._rebuilder.requests(run.category)  # fail now, while the line number is known
                except Unusable as cause:
                    self._skip(str(cause), path, number)
                    continue
                if self._wanted(run):
                    yield run.submitted, run.job_id, pack(run.owner), run.task, pack(run)
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile):
            self.lines += 1
            self._skip(BROKEN_ARCHIVE, path, number + 1)

    def _skip(self, cause: str, path: Path, number: int) -> None:
        self.skipped[cause] += 1
        if self.skipped[cause] <= _LOCATIONS_KEPT:
            self.locations.setdefault(cause, []).append(f"{path}:{number}")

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


class _ProgressFile(io.FileIO):
    def __init__(self, path: Path, advance: Callable[[int], None]) -> None:
        super().__init__(path)
        self._advance = advance

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        self._advance(count)
        return count
