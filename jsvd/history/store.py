"""Adds jobs to the database, and keeps it to its age and size.

A job's age is measured on the *history's clock*, which follows the monotonic clock while a HistoryStore is
open, and is saved in the file. So no setting of the system's clock can make a job look old, even across a
restart; the price is that time during which jsvd is stopped does not count. Rows of format 1 have no reading
of that clock. Their own time stands in for it, since the clock started at the time of the last of them.

Deleting rows needs free space too, for the write-ahead log. So a *reserve* file holds as much space as the
log needs to be moved into the database, and some more to work in. A batch is refused if the reserve cannot
grow with it, and the reserve is given up when the disk is full, whoever filled it.
"""

import contextlib
import functools
import itertools
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from time import monotonic

from jsvd.history.database import is_full, open_for_writing, pragma
from jsvd.history.pairing import Pairing
from jsvd.history.record import StoredDecision, quick_pack, read_record, verdict_of
from jsvd.job.dialect import SCOPES
from jsvd.job.resources import STOCK
from jsvd.job.text import printable
from jsvd.job.verdicts import Mode, RuleOutcome

_UNTRUSTED_SHARE = 0.1  # of a full history; until it is full, untrusted peers may use any free space
_PRUNE_ROWS = 500
_VACUUM_PAGES = 4  # for each row of a step of pruning
_WORKING_BYTES = 1 << 20  # enough to delete the largest row
_SAVE_SECONDS = 50  # how much of the history's clock a crash can lose


def label(text: str) -> str:
    """Text as it is stored in a search column: short and printable."""
    return printable(text[:200])


def _slots(params: dict[str, str]) -> int:
    get = params.get
    try:
        tasks = (int(get("t_max", 1)) - int(get("t_min", 1))) // int(get("t_step", 1)) + 1
        return max(0, min(tasks * (int(get("pe_min", 1)) if "pe_name" in params else 1), 1 << 32))
    except (ValueError, ZeroDivisionError):
        return 0


@functools.lru_cache(1024)
def _rule_line(mode: Mode, outcome: RuleOutcome, rule: str) -> str:
    return f"{mode} {outcome} {label(rule)}\n"


def _columns(entries: Sequence[StoredDecision], untrusted_uid: int | None) -> tuple[object, ...]:
    """The values of the columns between `id` and `record`."""
    last = entries[-1]
    params = last.edited(last.params)
    named = ",".join(params.get(param, "") for _, param in SCOPES.values())
    queues = {queue.partition("@")[0] or "*" for queue in named.split(",") if queue}
    rules = {
        _rule_line("audit" if entry.audit else result.mode, result.outcome, result.rule): None
        for entry in entries
        for result in entry.results
        if result.outcome != "unchanged"
    }
    return (
        *(last.time, last.job_id, printable(params["USER"]), untrusted_uid, params["CONTEXT"]),
        *(verdict_of(entries), label(params.get("N", "")), label(params.get("P", ""))),
        *(label(",".join(sorted(queues))), _slots(params), "".join(rules)),
    )


class HistoryStore:
    """The connection that writes the database. Methods raise ForeignFile, sqlite3.Error or OSError."""

    def __init__(self, path: Path) -> None:
        self._path, self._reserve = path, Path(f"{path}-reserve")
        self._reserve.unlink(missing_ok=True)  # even opening needs space
        self._db = open_for_writing(path)
        self._inode = path.stat().st_ino
        self._pairing, self._pack = Pairing(), quick_pack()
        self.resources = STOCK  # for the shortcuts in a client JSV's jobs
        self._started, self._saved = self._db.execute("SELECT started, now FROM clock").fetchone()
        self._clock_offset: float = self._saved - monotonic()
        self._step = _PRUNE_ROWS  # fewer while the disk is full

    def close(self) -> None:
        with contextlib.suppress(sqlite3.Error), self._transaction():
            pass  # it saves the clock
        self._db.close()

    @property
    def _clock(self) -> float:
        return monotonic() + self._clock_offset

    @property
    def moved(self) -> bool:
        """Whether someone has removed or replaced the file."""
        return not self._path.exists() or self._path.stat().st_ino != self._inode

    @property
    def size(self) -> int:
        return pragma(self._db, "page_count") * pragma(self._db, "page_size")

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._saved = self._clock
            self._db.execute("UPDATE clock SET now = ?", (self._saved,))
            self._db.execute("COMMIT")
        except BaseException:
            with contextlib.suppress(sqlite3.Error):  # after some errors SQLite has rolled back already
                self._db.execute("ROLLBACK")
            raise

    def add(self, batch: Iterable[tuple[int | None, StoredDecision]]) -> int:
        """Store (untrusted uid or None, entry) pairs in one transaction, and return how many."""
        try:
            return self._add(batch)
        except BaseException:
            self._pairing = Pairing()  # it remembers rows that were never written
            raise

    def _add(self, batch: Iterable[tuple[int | None, StoredDecision]]) -> int:
        count, clock = 0, self._clock
        with self._transaction():
            for untrusted_uid, entry in batch:
                entries = [*self._take_client_side(entry), entry]
                columns = (*_columns(entries, untrusted_uid), self._pack(entries), clock)
                row = self._db.execute("INSERT INTO jobs VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?,?,?)", columns)
                self._pairing.remember(entry, row.lastrowid or 0, self.resources)
                count += 1
            self._hold_reserve()
        return count

    def _hold_reserve(self) -> None:
        size = max(0, self.size - self._path.stat().st_size) + _WORKING_BYTES
        with open(os.open(self._reserve, os.O_RDWR | os.O_CREAT, 0o600), "wb") as file:
            os.posix_fallocate(file.fileno(), 0, size)
            file.truncate(size)

    def make_room(self) -> None:
        """On a full disk: give up the reserve, and empty the write-ahead log."""
        self._reserve.unlink(missing_ok=True)
        with contextlib.suppress(sqlite3.OperationalError):  # it may work after some pruning
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _take_client_side(self, entry: StoredDecision) -> list[StoredDecision]:
        """One job has one row: remove its earlier one, and keep what a client JSV did."""
        if (row := self._pairing.earlier(entry, self.resources)) is None:
            return []
        found = self._db.execute("SELECT record FROM jobs WHERE id = ? AND time = ?", row).fetchall()
        self._db.execute("DELETE FROM jobs WHERE id = ? AND time = ?", row)
        entries = read_record(found[0][0]) if found else []
        return [earlier for earlier in entries if earlier.params["CONTEXT"] == "client"]

    def prune(self, max_age: float, max_size: float) -> bool:
        """Delete a few rows that are beyond the limits, or shrink the file. True means call it again."""
        try:
            more = self._prune(self._clock - max_age, max_size)
        except sqlite3.OperationalError as error:
            if not is_full(error):
                raise
            self.make_room()
            if self._step == 1:
                self._step = _PRUNE_ROWS
                raise
            self._step = max(1, self._step // 4)
            return True
        self._step = min(_PRUNE_ROWS, self._step + 1 + self._step // 4)
        if not more and not self._reserve.exists():
            with contextlib.suppress(OSError):  # before another program takes the space
                self._hold_reserve()
        return more

    def _expired(self, oldest: float) -> list[tuple[int]]:
        """The history's clock never goes back, so these are the first rows."""
        query = "SELECT id, coalesce(clock, min(time, ?)) FROM jobs ORDER BY id LIMIT ?"
        with contextlib.closing(self._db.execute(query, (self._started, self._step))) as rows:
            return [(row,) for row, _ in itertools.takewhile(lambda found: found[1] < oldest, rows)]

    def _prune(self, oldest: float, max_size: float) -> bool:
        db = self._db
        page, pages, free = (pragma(db, name) for name in ("page_size", "page_count", "freelist_count"))
        rows = self._expired(oldest)
        if not rows and (excess := (pages - free) * page - max_size) > 0:
            rows = self._rows_to_evict(excess, max_size)
        if rows or self._clock - self._saved > _SAVE_SECONDS:
            with self._transaction():
                db.executemany("DELETE FROM jobs WHERE id = ?", rows)
            return True
        # Free pages are used again, so the file is cut only when it is too large or largely empty.
        if free and (pages * page > max_size or free > pages // 4):
            db.executescript(f"PRAGMA incremental_vacuum({_VACUUM_PAGES * self._step})")
            return pragma(db, "page_count") < pages
        return False

    def _rows_to_evict(self, excess: float, max_size: float) -> list[tuple[int]]:
        """The oldest rows to delete, to free about `excess` bytes.

        If untrusted peers have more than their share, the rows are those of the largest one. Otherwise they
        are those of trusted peers.
        """
        sizes = self._db.execute("SELECT uid, bytes FROM guests WHERE bytes > 0 ORDER BY 2 DESC").fetchall()
        owners = [None, *(uid for uid, _ in sizes[:1])]
        if sum(size for _, size in sizes) > max_size * _UNTRUSTED_SHARE:
            owners.reverse()
        rows: list[tuple[int]] = []
        for owner in owners:
            query = "SELECT id, length(record) FROM jobs WHERE guest IS ? ORDER BY id LIMIT ?"
            for row, size in self._db.execute(query, (owner, self._step)).fetchall():
                if excess > 0:
                    rows.append((row,))
                    excess -= 2 * size + 1000  # an overestimate, so that too many rows are never deleted
            if rows:
                break
        return rows
