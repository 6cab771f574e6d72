"""The history's file: its tables, its format, and setting a damaged one aside."""

import contextlib
import errno
import itertools
import sqlite3
import time
from pathlib import Path

from jsvd.history.record import FORMAT
from jsvd.job.errors import JsvdError

FILE_NAME = "history.db"
_APPLICATION = int.from_bytes(b"jsvd", "big")
_LOCK_SECONDS = 0.5
_WAL_KEPT = 4 << 20
_ROW_BYTES = "(length({0}.record) + length({0}.name || {0}.project || {0}.queues || {0}.rules) + 150)"

# The columns before `record` are copied from it for searching, with their text made printable. Triggers keep
# the approximate size of each untrusted peer's rows in `guests`. All these names are part of the format.
_FORMAT_1 = f"""
CREATE TABLE IF NOT EXISTS jobs (
    id INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    job_id INTEGER,
    user TEXT NOT NULL,
    guest INTEGER,            -- the uid of a peer that is not trusted
    side TEXT NOT NULL,
    verdict TEXT NOT NULL,
    name TEXT NOT NULL,
    project TEXT NOT NULL,
    queues TEXT NOT NULL,     -- joined by commas
    slots INTEGER NOT NULL,   -- of all its tasks
    rules TEXT NOT NULL,      -- a line "mode outcome name" for each rule that did something
    record BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS jobs_by_time ON jobs (time);
CREATE INDEX IF NOT EXISTS jobs_by_user ON jobs (user);
CREATE INDEX IF NOT EXISTS jobs_by_job_id ON jobs (job_id) WHERE job_id IS NOT NULL;
CREATE INDEX IF NOT EXISTS jobs_by_guest ON jobs (guest);
CREATE TABLE IF NOT EXISTS guests (uid INTEGER PRIMARY KEY, bytes INTEGER NOT NULL);
CREATE TRIGGER IF NOT EXISTS guest_added AFTER INSERT ON jobs WHEN new.guest IS NOT NULL BEGIN
    INSERT OR IGNORE INTO guests VALUES (new.guest, 0);
    UPDATE guests SET bytes = bytes + {_ROW_BYTES.format("new")} WHERE uid = new.guest;
END;
CREATE TRIGGER IF NOT EXISTS guest_removed AFTER DELETE ON jobs WHEN old.guest IS NOT NULL BEGIN
    UPDATE guests SET bytes = bytes - {_ROW_BYTES.format("old")} WHERE uid = old.guest;
END;
PRAGMA application_id = {_APPLICATION};
"""
# Format 2 adds the history's own clock, which `jsvd.history.store` explains. No row is rewritten, so this is
# quick for a file of any size.
_FORMAT_2 = """
ALTER TABLE jobs ADD COLUMN clock REAL;
CREATE TABLE clock (started REAL NOT NULL, now REAL NOT NULL);
INSERT INTO clock SELECT start, start FROM (
    SELECT min({now}, coalesce((SELECT time FROM jobs ORDER BY id DESC LIMIT 1), {now})) AS start
);
"""


class ForeignFile(JsvdError):
    """An undamaged database that this jsvd must not change: a newer format, or another program's."""


def pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _connect(path: Path, options: str) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{options}"
    return sqlite3.connect(uri, uri=True, timeout=_LOCK_SECONDS, isolation_level=None)


def _format_of(connection: sqlite3.Connection, path: Path) -> int:
    """0 for an empty database. Raises ForeignFile."""
    application, version = pragma(connection, "application_id"), pragma(connection, "user_version")
    if version > FORMAT:
        raise ForeignFile(
            f"{path.name} has format {version}, and this jsvd knows only {FORMAT}. "
            "It is left untouched: upgrade jsvd, or move the file away"
        )
    if (application != _APPLICATION or version < 1) and pragma(connection, "schema_version"):
        raise ForeignFile(f"{path.name} is another program's database. It is left untouched: move it away")
    return version if application == _APPLICATION else 0


def open_for_reading(path: Path) -> sqlite3.Connection:
    return _connect(path, "mode=ro")


def open_for_writing(path: Path) -> sqlite3.Connection:
    """Raises ForeignFile, sqlite3.Error or OSError."""
    version = 0
    if path.exists():
        # Check the format without changing anything. Closing a writing connection would move the write-ahead
        # log into the file, and even a read-only one creates the -wal and -shm files.
        options = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
        with contextlib.closing(_connect(path, options)) as probe:
            version = _format_of(probe, path)
        path.chmod(0o600)
    else:
        path.touch(0o600)  # SQLite gives the -wal and -shm files the same mode
    connection = _connect(path, "mode=rw")
    try:
        if not version:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # only possible before the first table
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")  # with WAL, a power cut loses commits, not the file
        connection.execute(f"PRAGMA journal_size_limit = {_WAL_KEPT}")
        if version < FORMAT:
            steps = "".join([_FORMAT_1, _FORMAT_2.format(now=time.time())][version:])
            connection.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {FORMAT}; COMMIT;")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def is_damage(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_full(error: BaseException) -> bool:
    """Whether the disk, or the user's quota, has no space. SQLite reports a quota as a failed write."""
    code = getattr(error, "sqlite_errorcode", None)
    no_space = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    return no_space or code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)


def set_aside(path: Path) -> Path:
    """Rename a closed database together with its write-ahead log, and return the new name."""
    stem = f"{path}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (Path(f"{stem}.{count}" if count else stem) for count in itertools.count())
    target = next(name for name in names if not name.exists())
    for suffix in ("-wal", "-shm", "-journal", ""):
        with contextlib.suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{target}{suffix}")
    return target
