"""The daemon's side of the history. It only packs each decision, and the writer process does the rest.

`jsvd.history` has the theory of operation.
"""

import asyncio
import itertools
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgpack
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from jsvd.daemon.errors import CommandRefused
from jsvd.history.backlog import Backlog
from jsvd.history.record import SIZE_LIMIT, StoredDecision, pack, quick_pack, raw_entry, shortened
from jsvd.policy.decision import Decision
from jsvd.policy.facts import Facts
from jsvd.policy.policy import Policy
from jsvd.process.channel import Channel
from jsvd.process.child import Child

COMMANDS = ("why", "log", "stats", "span", "records")
_BATCH_SECONDS = 0.2
_RESTART_SECONDS = 1.0
_ANSWER_SECONDS = 55.0  # longer than the writer's limit for a query, and shorter than the command's
_CLOSE_SECONDS = 5.0
_BACKLOG_BYTES = 4 << 20
_QUERIES_EACH, _QUERIES_IN_ALL = 4, 64  # unanswered queries of untrusted peers
_NOT_ANSWERING = "The history is not answering. Please try again later."

_log = logging.getLogger(__name__)


class HistoryBusy(CommandRefused):
    """The same query may succeed in a moment."""


class _WriterProcess:
    """One run of the writer process, and the counts that it last reported. See `jsvd.history.writer`."""

    def __init__(self, state_dir: Path) -> None:
        self.sent = self.written = self.dropped = self.errors = self.size = 0
        self.error: str | None = None
        self.answers: dict[int, asyncio.Future[tuple[bool, Any]]] = {}
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._messages = msgpack.Unpacker(use_list=False, unicode_errors="surrogatepass")
        directory = str(state_dir.absolute())
        argv = [sys.executable, "-P", "-m", "jsvd.history.writer", directory]
        # Large sorts need temporary files. If the daemon is killed, the writer still stores what it has.
        self.child = Child(argv, env=os.environ | {"SQLITE_TMPDIR": directory}, outlives_parent=True)
        self.input = Channel(self.child.stdin, None)
        self._output = Channel(self.child.stdout, self._received)

    def send(self, *message: object) -> None:
        self.input.send(pack(message))

    def finish(self) -> None:
        """Close the writer's input once everything is sent. It then stores what it has, and exits."""
        self.input.on_drained = self.input.close
        if not self.input.unsent:
            self.input.close()

    def _received(self, data: bytes) -> None:
        self._messages.feed(data)
        for kind, *rest in self._messages:
            if kind == "state":
                self.written, self.dropped, self.errors, self.size, self.error = rest
            elif kind == "log":
                _log.warning("%s", rest[0])
            elif (answer := self.answers.get(rest[0])) and not answer.done():
                answer.set_result((rest[1], rest[2]))
        if not data:
            self.input.close()
            for answer in self.answers.values():
                if not answer.done():
                    answer.set_result((False, "The history's process ended. Please try again."))
            self.child.close()
            self._reap()
            self.ended.set_result(None)

    def _reap(self) -> None:
        if not self.child.reaped():
            asyncio.get_running_loop().call_later(0.05, self._reap)


class History:
    """Sends decisions and queries to the writer, and starts a new writer if it dies. It never blocks."""

    def __init__(self, state_dir: Path, policy: Policy) -> None:
        self._state_dir = state_dir
        self._loop = asyncio.get_running_loop()
        self._pack = quick_pack()
        self._backlog = Backlog(_BACKLOG_BYTES)
        self._timer: asyncio.TimerHandle | None = None
        self._writer: _WriterProcess | None = None
        self._writers: set[_WriterProcess] = set()  # the current one, and any that are still finishing
        self._counts: Counter[str] = Counter()  # counts of ended writers, and the daemon's own
        self._error: str | None = None
        self._overflowing = False
        self._query_ids = itertools.count()
        self._open_queries: Counter[str | None] = Counter()  # unanswered queries, by owner
        self.configure(policy)

    def configure(self, policy: Policy) -> None:
        """Apply a policy's [history] settings, starting or stopping the writer if needed."""
        self._enabled = policy.history.enabled
        site = dict(policy.site_resources)
        self._settings = (float(policy.history.max_age), float(policy.history.max_size), site)
        if not self._enabled:
            self._stop()
        elif self._writer:
            self._writer.send("settings", *self._settings)
        else:
            self._start()

    def _start(self) -> None:
        if self._writer or not self._enabled:
            return
        try:
            self._writer = writer = _WriterProcess(self._state_dir)
        except OSError as error:
            self._retry(f"its process cannot be started: {error.strerror}")
            return
        self._writers.add(writer)
        writer.ended.add_done_callback(lambda _: self._ended(writer))
        writer.send("settings", *self._settings)

    def _stop(self) -> None:
        self._enabled = False
        self._flush()
        self._counts["dropped"] += len(self._backlog.items)
        self._backlog.release(len(self._backlog.items))
        if self._writer:
            self._writer.finish()
        self._writer = self._error = None

    def _ended(self, writer: _WriterProcess) -> None:
        self._writers.remove(writer)
        lost = writer.sent - writer.written
        self._counts.update(written=writer.written, dropped=lost, errors=writer.errors)
        if lost > writer.dropped:
            _log.warning("%d decisions did not reach the history", lost - writer.dropped)
        if writer is self._writer:
            self._writer = None
            self._retry("its process ended")

    def _retry(self, error: str) -> None:
        if error != self._error:
            _log.error("the history cannot be written: %s; trying again", error)
        self._error = error
        self._counts["errors"] += 1
        self._loop.call_later(_RESTART_SECONDS, self._start)

    def record(
        self, decision: Decision, facts: Facts, policy: Policy, untrusted_uid: int | None, delivered: bool
    ) -> None:
        if not self._enabled:
            return
        visible, read = policy.secrets.visible, policy.secrets.read
        entry = raw_entry(decision, facts, policy, delivered)
        data = self._pack((visible, read, entry))
        if len(data) > SIZE_LIMIT:
            data = self._pack((visible, read, shortened(StoredDecision.of(entry))))
        if not self._backlog.admit(untrusted_uid, data):
            self._counts["dropped"] += 1
            if untrusted_uid is None and not self._overflowing:
                self._overflowing = True
                _log.warning("the history is not keeping up, and decisions are being dropped")
        if self._timer is None:
            self._timer = self._loop.call_later(_BATCH_SECONDS, self._flush_when_ready)

    def _flush_when_ready(self) -> None:
        self._timer = None
        if self._writer and not self._writer.input.unsent:
            self._flush()
        elif self._enabled:
            self._timer = self._loop.call_later(_BATCH_SECONDS, self._flush_when_ready)

    def _flush(self) -> None:
        if self._writer and (items := self._backlog.items):
            self._writer.send("entries", items)
            self._writer.sent += len(items)
            self._backlog.release(len(items))
            self._overflowing = False

    async def query(
        self, command: str, arguments: dict[str, Any], caller: str | None, trusted: bool
    ) -> bytes:
        """Ask the writer. An untrusted `caller` sees only their own jobs.

        The answer stays packed, so that a long one costs the event loop no more than a copy.
        """
        if not self._enabled:
            raise CommandRefused("This jsvd keeps no history: its policy has [history] enabled = false.")
        if len(arguments) > 20 or not all(_is_plain(one) for item in arguments.items() for one in item):
            raise CommandRefused("The query is not valid: its values must be numbers or short strings.")
        if command == "why" and arguments.get("job_id") is None and arguments.get("user") is None:
            arguments = arguments | {"user": caller}
            trusted = trusted and caller is not None
        if not trusted and caller is None:
            raise CommandRefused("Your user name could not be looked up, so jsvd cannot find your jobs.")
        writer, owner = self._writer, None if trusted else caller
        if writer is None or len(writer.input.unsent) > _BACKLOG_BYTES:
            raise HistoryBusy(_NOT_ANSWERING)
        if owner and (self._open_queries[owner] >= _QUERIES_EACH or len(writer.answers) >= _QUERIES_IN_ALL):
            raise HistoryBusy("The history is busy with earlier questions. Please try again shortly.")
        self._flush()
        query_id = next(self._query_ids)
        answer = writer.answers[query_id] = self._loop.create_future()
        self._open_queries[owner] += 1
        writer.send("query", query_id, command, arguments, owner)
        try:
            succeeded, data = await asyncio.wait_for(answer, _ANSWER_SECONDS)
        except TimeoutError:
            raise HistoryBusy(_NOT_ANSWERING) from None
        finally:
            self._open_queries[owner] -= 1
            del writer.answers[query_id]
        if not succeeded:
            raise CommandRefused(data)
        packed: bytes = data
        return packed

    def status(self) -> dict[str, Any]:
        writer = self._writer
        if writer and (writer.size or writer.error):
            self._error = None
        counts = {
            name: self._counts[name] + sum(getattr(one, name) for one in self._writers)
            for name in ("written", "dropped", "errors")
        }
        error = "it is not keeping up" if self._overflowing else self._error
        return {
            "enabled": self._enabled,
            "error": (writer and writer.error) or error,
            "size": writer.size if writer else 0,
            "pid": writer and writer.child.pid,
            **counts,
        }

    def collect(self) -> Iterator[Metric]:
        status = self.status()
        for name, help in (
            ("written", "Decisions written to the history."),
            ("dropped", "Decisions lost to the history."),
            ("errors", "Failures to open or write the history."),
        ):
            yield CounterMetricFamily(f"jsvd_history_{name}", help, value=status[name])
        yield GaugeMetricFamily("jsvd_history_size_bytes", "Size of the history.", value=status["size"])

    async def close(self) -> None:
        self._stop()
        writers = list(self._writers)
        if writers:
            await asyncio.wait([writer.ended for writer in writers], timeout=_CLOSE_SECONDS)
        for writer in writers:
            writer.child.kill()
        deadline = self._loop.time() + 1
        while not all(writer.child.reaped() for writer in writers) and self._loop.time() < deadline:
            await asyncio.sleep(0.005)


def _is_plain(value: object) -> bool:
    if isinstance(value, list):  # of job ids
        return len(value) <= 1000 and all(type(one) is int for one in value)
    return len(value) <= 1000 if isinstance(value, str) else isinstance(value, int | float | None)
