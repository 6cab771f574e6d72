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

_GUEST_SHARE = 0.1  # of a full history; while it is not full, they may use what qmaster leaves
_ROWS_A_TURN = 500
_PAGES_A_TURN = 2000


def label(text: str) -> str:
    """Text as it stands in a column."""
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


def _columns(entries: Sequence[StoredDecision], guest: int | None) -> tuple[object, ...]:
    """Those between the id and the record."""
    last = entries[-1]
    params = last.edited(last.params)
    queues = {queue.partition("@")[0] or "*" for queue in params.get("q_hard", "").split(",") if queue}
    rules = {
        _rule_line("audit" if entry.audit else part.mode, part.outcome, part.rule): None
        for entry in entries
        for part in entry.results
        if part.outcome != "unchanged"
    }
    return (
        *(last.time, last.job_id, printable(params["USER"]), guest, params["CONTEXT"], verdict_of(entries)),
        *(label(params.get("N", "")), label(params.get("P", "")), label(",".join(sorted(queues)))),
        *(_slots(params), "".join(rules)),
    )


class Store:
    """Its methods raise ForeignFile, sqlite3.Error or OSError."""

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
        """All or none; returns how many. Each entry comes with its peer's uid, unless that is trusted."""
        count = 0
        with self._transaction():
            for guest, entry in batch:
                entries = [*self._take_client_side(entry), entry]
                columns = (*_columns(entries, guest), self._pack(entries))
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
        return [
            one for (record,) in found for one in read_record(record) if one.params["CONTEXT"] == "client"
        ]

    def prune(self, oldest: float, max_size: float) -> bool:
        """Do one short turn of the work, and say whether there may be more."""
        db = self._db
        page, pages, free = (pragma(db, name) for name in ("page_size", "page_count", "freelist_count"))
        doomed = db.execute("SELECT id FROM jobs WHERE time < ? LIMIT ?", (oldest, _ROWS_A_TURN)).fetchall()
        if not doomed and (excess := (pages - free) * page - max_size) > 0:
            doomed = self._in_the_way(excess, max_size)
        if doomed:
            with self._transaction():
                db.executemany("DELETE FROM jobs WHERE id = ?", doomed)
            return True
        # Free pages are used again, so the file is cut only when it is too large or largely empty.
        if free and (pages * page > max_size or free > pages // 4):
            db.executescript(f"PRAGMA incremental_vacuum({_PAGES_A_TURN})")
            return pragma(db, "page_count") < pages
        return False

    def _in_the_way(self, excess: float, max_size: float) -> list[tuple[int]]:
        """The oldest rows of whoever has more than a fair share."""
        guests = self._db.execute("SELECT uid, bytes FROM guests WHERE bytes > 0 ORDER BY 2 DESC").fetchall()
        owners = [None, *(uid for uid, _ in guests[:1])]
        if sum(size for _, size in guests) > max_size * _GUEST_SHARE:
            owners.reverse()
        doomed: list[tuple[int]] = []
        for owner in owners:
            query = "SELECT id, length(record) FROM jobs WHERE guest IS ? ORDER BY id LIMIT ?"
            for row, size in self._db.execute(query, (owner, _ROWS_A_TURN)).fetchall():
                if excess > 0:
                    doomed.append((row,))
                    excess -= 2 * size + 1000  # no less than its share of pages, so that none goes needlessly
            if doomed:
                break
        return doomed
