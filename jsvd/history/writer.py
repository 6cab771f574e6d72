"""The daemon's child that writes and searches the history, so that neither holds up a job.

It reads msgpack messages on its standard input, and ends when that closes and all is written:

    ("settings", max_age, max_size, the site's resources)
    ("entries", [(untrusted_uid, packed (visible_env, variables read, entry)), ..])
    ("query", query_id, command, arguments, owner)

It writes ("state", written, dropped, errors, size, error), ("log", text) and ("answer", query_id, ok, data).
"""

import contextlib
import functools
import math
import os
import signal
import sqlite3
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgpack

from jsvd.history.backlog import Backlog, Waiting
from jsvd.history.database import FILE_NAME, ForeignFile, is_damage, is_full, open_for_reading, set_aside
from jsvd.history.queries import ANSWERS, BadQuery, Query
from jsvd.history.record import FORMAT, StoredDecision, pack, unpack
from jsvd.history.redaction import Redactor
from jsvd.history.store import HistoryStore
from jsvd.job.resources import Resources

_QUERY_SECONDS = 45
_BACKLOG_BYTES = 16 << 20
_BATCH_ENTRIES = 2000
_PRUNING_SECONDS = 0.2
_UNTRUSTED_SECONDS = 0.2  # of CPU, for each untrusted user in one batch
_RETRY_SECONDS, _IDLE_SECONDS, _CATCH_UP_SECONDS = 1, 60, 10
_NICENESS = 10

_redactor = functools.lru_cache(4)(Redactor)
_resources = functools.lru_cache(1)(lambda site: Resources(dict(site)))


class HistoryWriter:
    """The writer process.

    The main thread only reads messages, so the pipe never fills while the disk is slow. One thread writes the
    database. Queries run in thread pools, each on its own read-only connection.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._store: HistoryStore | None = None
        self._max_age = self._max_size = math.inf
        self._resources: Any = None
        self._sending = threading.Lock()
        self._changed = threading.Condition()  # guards the attributes below
        self._backlog = Backlog(_BACKLOG_BYTES)
        # Counts of entries. `_released` is how many of those admitted have left the backlog, written or not.
        self._admitted = self._released = self._written = self._dropped = self._errors = self._size = 0
        self._error: str | None = None
        self._damage: str | None = None  # SQLite's error, until the damaged file is set aside
        self._batch_entries = _BATCH_ENTRIES  # fewer while the disk is full
        self._readers = 0
        self._readable = self._due = self._ending = False

    def run(self) -> None:
        writer = threading.Thread(target=self._write_loop, daemon=True)
        writer.start()
        # Four thread pools, so that `why` never waits for a long search, nor an administrator for users.
        pools = {
            (trusted, quick): ThreadPoolExecutor(2, initializer=None if quick else _lower_priority)
            for trusted in (True, False)
            for quick in (True, False)
        }
        messages = msgpack.Unpacker(use_list=False, unicode_errors="surrogatepass")
        while data := os.read(0, 1 << 20):
            messages.feed(data)
            for kind, *rest in messages:
                with self._changed:
                    if kind == "query":
                        pool = pools[rest[3] is None, rest[1] == "why"]
                        pool.submit(self._answer, self._admitted, time.monotonic() + _QUERY_SECONDS, *rest)
                        continue
                    if kind == "settings":
                        self._max_age, self._max_size, self._resources = rest
                    else:
                        admitted = sum(self._backlog.admit(*waiting) for waiting in rest[0])
                        self._admitted += admitted
                        self._dropped += len(rest[0]) - admitted
                    self._due = True
                    self._changed.notify_all()
        with self._changed:
            self._ending = True
            self._changed.notify_all()
        writer.join()

    def _send(self, *message: object) -> None:
        data = memoryview(pack(message))
        with self._sending, contextlib.suppress(BrokenPipeError):  # the daemon was killed
            while data:
                data = data[os.write(1, data) :]

    def _write_loop(self) -> None:
        more = False
        while True:
            with self._changed:
                if self._error:
                    self._changed.wait_for(lambda: self._ending, _RETRY_SECONDS)
                elif not more:
                    self._changed.wait_for(lambda: self._due or self._ending, _IDLE_SECONDS)
                self._due, ending = False, self._ending
            more = self._write_batch()
            with self._changed:
                self._changed.notify_all()
                waiting = bool(self._backlog.items)
                state = (self._written, self._dropped, self._errors, self._size, self._error)
            self._send("state", *state)
            if ending and (self._error or not waiting):
                self._close()
                return
            more = more or waiting

    def _write_batch(self, again: bool = False) -> bool:
        """Write one batch, prune, and return True if there is more to prune.

        After an error that may pass, the batch stays in the backlog to be tried again.
        """
        try:
            store = self._open()
            try:
                self._add(store)
            except (sqlite3.OperationalError, OSError) as error:
                if not is_full(error):
                    raise
                store.make_room()
                self._prune(store)
                self._batch_entries = max(1, self._batch_entries // 8)
                self._add(store)
            more = self._prune(store)
        except Exception as error:
            if is_damage(error) and not again:
                self._damage = str(error)
                return self._write_batch(again=True)
            if not isinstance(error, sqlite3.OperationalError | OSError):  # waiting would not help
                self._release(len(self._backlog.items), written=0)
            self._fail(_describe(error))
            return False
        if self._error:
            self._send("log", "the history is being written again")
            self._error = None
        return more

    def _add(self, store: HistoryStore) -> None:
        with self._changed:
            batch = self._backlog.items[: self._batch_entries]
        if batch:
            store.resources = _resources(tuple((self._resources or {}).items()))
            self._release(len(batch), written=store.add(_redacted(batch)))
            self._batch_entries = min(_BATCH_ENTRIES, 2 * self._batch_entries)

    def _prune(self, store: HistoryStore) -> bool:
        deadline, more = time.monotonic() + _PRUNING_SECONDS, True
        while more and time.monotonic() < deadline:
            more = store.prune(self._max_age, self._max_size)
        self._size = store.size
        return more

    def _open(self) -> HistoryStore:
        if self._store and self._store.moved:
            self._close()
            self._damage = None
        if self._damage:
            self._close()
            target = set_aside(self._path)
            self._errors += 1
            self._send("log", f"the history was damaged ({self._damage}); it is set aside as {target}")
            self._damage = None
        if self._store is None:
            self._store = HistoryStore(self._path)
            self._readable = True
        return self._store

    def _close(self) -> None:
        """A file must not be renamed or replaced while any connection has it open."""
        with self._changed:
            self._readable = False
            self._changed.wait_for(lambda: not self._readers)
        if self._store:
            self._store.close()
            self._store = None

    def _release(self, count: int, written: int) -> None:
        with self._changed:
            self._backlog.release(count)
            self._released += count
            self._written += written
            self._dropped += count - written
            self._changed.notify_all()

    def _fail(self, error: str) -> None:
        self._errors += 1
        if error != self._error:
            self._send("log", f"the history in {self._path.parent} cannot be written: {error}")
        self._error = error

    @contextlib.contextmanager
    def _reading(self, admitted: int, deadline: float) -> Iterator[sqlite3.Connection]:
        with self._changed:
            # Someone who has just submitted a job expects to find it.
            self._changed.wait_for(
                lambda: self._error or (self._readable and self._released >= admitted), _CATCH_UP_SECONDS
            )
            if not self._readable:
                raise BadQuery(f"The history cannot be read: {self._error or 'it is still being opened'}.")
            self._readers += 1
        try:
            with contextlib.closing(open_for_reading(self._path)) as db:
                db.set_progress_handler(lambda: time.monotonic() > deadline or not self._readable, 100_000)
                yield db
        finally:
            with self._changed:
                self._readers -= 1
                self._changed.notify_all()

    def _answer(
        self,
        admitted: int,
        deadline: float,
        query_id: int,
        command: str,
        arguments: Mapping[str, Any],
        owner: str | None,
    ) -> None:
        try:
            with self._reading(admitted, deadline) as db:
                found = ANSWERS[command](Query(db, arguments, owner))
            about = {"format": FORMAT, "resources": self._resources, "owner": owner, "error": self._error}
            self._send("answer", query_id, True, pack(found | about))
        except BadQuery as refusal:
            self._send("answer", query_id, False, str(refusal))
        except Exception as error:
            text = f"The history cannot be read: {_describe(error)}."
            if time.monotonic() > deadline:
                text = f"The search took over {_QUERY_SECONDS} s. Narrow it with --since."
            elif is_damage(error):
                text = "The history is damaged. jsvd is setting it aside and starting a new one."
                with self._changed:
                    self._damage, self._due = str(error), True
                    self._changed.notify_all()
            self._send("answer", query_id, False, text)


def _redacted(batch: list[Waiting]) -> Iterator[tuple[int | None, StoredDecision]]:
    """Redact a batch. A user whose entries take too long to redact and store loses the rest of theirs.

    The time is measured across the `yield`, so it includes the caller's work on the entry.
    """
    spent: dict[int, float] = defaultdict(float)
    for untrusted_uid, data in batch:
        if untrusted_uid is None:
            yield untrusted_uid, _redact(data)
        elif spent[untrusted_uid] < _UNTRUSTED_SECONDS:
            started = time.thread_time()
            yield untrusted_uid, _redact(data)
            spent[untrusted_uid] += time.thread_time() - started


def _redact(data: bytes) -> StoredDecision:
    visible, read, raw = unpack(data)
    return _redactor(visible, read).redact(StoredDecision.of(raw))


def _describe(error: Exception) -> str:
    """An error as text that any user may read: without paths, and without text from a job."""
    if isinstance(error, sqlite3.Error | ForeignFile):
        return str(error)
    return error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__


def _lower_priority() -> None:
    with contextlib.suppress(OSError):
        os.nice(_NICENESS)  # on Linux, for this thread alone


def main() -> None:
    # systemd may signal every process of a service, and this one must outlast the daemon's last job.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.umask(0o077)
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))  # so that waking up preempts no one
    HistoryWriter(Path(sys.argv[1], FILE_NAME)).run()
    os._exit(0)  # without waiting for searches that no one will read


if __name__ == "__main__":
    main()
