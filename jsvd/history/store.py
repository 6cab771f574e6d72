"""Adds jobs to the database, and keeps it to its age and size."""

import contextlib
import functools
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jsvd.history.database import open_for_writing, pragma
from jsvd.history.pairing import Pairing
from jsvd.history.record import StoredDecision, quick_pack, read_record, verdict_of
from jsvd.job.text import printable
from jsvd.job.verdicts import Mode, RuleOutcome

_UNTRUSTED_SHARE = 0.1  # of a full history; until it is full, untrusted peers may use any free space
_PRUNE_ROWS = 500
_VACUUM_PAGES = 2000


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
    queues = {queue.partition("@")[0] or "*" for queue in params.get("q_hard", "").split(",") if queue}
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


class Store:
    """The connection that writes the database. Methods raise ForeignFile, sqlite3.Error or OSError."""

    def __init__(self, path: Path) -> None:
        self._path, self._db = path, open_for_writing(path)
        self._inode = path.stat().st_ino
        self._pairing, self._pack = Pairing(), quick_pack()

    def close(self) -> None:
        self._db.close()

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
            self._db.execute("COMMIT")
        except BaseException:
            self._pairing = Pairing()  # it remembers rows that were never written
            with contextlib.suppress(sqlite3.Error):  # after some errors SQLite has rolled back already
                self._db.execute("ROLLBACK")
            raise

    def add(self, batch: Iterable[tuple[int | None, StoredDecision]]) -> int:
        """Store (untrusted uid or None, entry) pairs in one transaction, and return how many."""
        count = 0
        with self._transaction():
            for untrusted_uid, entry in batch:
                entries = [*self._take_client_side(entry), entry]
                columns = (*_columns(entries, untrusted_uid), self._pack(entries))
                row = self._db.execute("INSERT INTO jobs VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?,?)", columns)
                self._pairing.remember(entry, row.lastrowid or 0)
                count += 1
        return count

    def _take_client_side(self, entry: StoredDecision) -> list[StoredDecision]:
        """One job has one row: remove its earlier one, and keep what a client JSV did."""
        if (row := self._pairing.earlier(entry)) is None:
            return []
        found = self._db.execute("SELECT record FROM jobs WHERE id = ? AND time = ?", row).fetchall()
        self._db.execute("DELETE FROM jobs WHERE id = ? AND time = ?", row)
        entries = read_record(found[0][0]) if found else []
        return [earlier for earlier in entries if earlier.params["CONTEXT"] == "client"]

    def prune(self, oldest: float, max_size: float) -> bool:
        """Delete a few rows that are beyond the limits, or shrink the file. True means call it again."""
        db = self._db
        page, pages, free = (pragma(db, name) for name in ("page_size", "page_count", "freelist_count"))
        rows = db.execute("SELECT id FROM jobs WHERE time < ? LIMIT ?", (oldest, _PRUNE_ROWS)).fetchall()
        if not rows and (excess := (pages - free) * page - max_size) > 0:
            rows = self._rows_to_evict(excess, max_size)
        if rows:
            with self._transaction():
                db.executemany("DELETE FROM jobs WHERE id = ?", rows)
            return True
        # Free pages are used again, so the file is cut only when it is too large or largely empty.
        if free and (pages * page > max_size or free > pages // 4):
            db.executescript(f"PRAGMA incremental_vacuum({_VACUUM_PAGES})")
            return pragma(db, "page_count") < pages
        return False

    def _rows_to_evict(self, excess: float, max_size: float) -> list[tuple[int]]:
        """The oldest rows to delete, to free about `excess` bytes.

        If untrusted peers have more than their share, the rows are those of the largest one. Otherwise they
        are those of trusted peers.
        """
        usage = self._db.execute("SELECT uid, bytes FROM guests WHERE bytes > 0 ORDER BY 2 DESC").fetchall()
        owners = [None, *(uid for uid, _ in usage[:1])]
        if sum(size for _, size in usage) > max_size * _UNTRUSTED_SHARE:
            owners.reverse()
        rows: list[tuple[int]] = []
        for owner in owners:
            query = "SELECT id, length(record) FROM jobs WHERE guest IS ? ORDER BY id LIMIT ?"
            for row, size in self._db.execute(query, (owner, _PRUNE_ROWS)).fetchall():
                if excess > 0:
                    rows.append((row,))
                    excess -= 2 * size + 1000  # an overestimate, so that too many rows are never deleted
            if rows:
                break
        return rows
