"""The daemon's side of the history: it only packs each decision, and a child process does the rest."""

import asyncio
import contextlib
import itertools
import logging
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgpack
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from jsvd.daemon.errors import CommandRefused
from jsvd.history.backlog import Backlog
from jsvd.history.record import SIZE_LIMIT, StoredDecision, pack, quick_pack, raw_results, shortened
from jsvd.job.dialect import (
    OCS,
)
from jsvd.policy.decision import Decision
from jsvd.policy.facts import Facts
from jsvd.policy.policy import Policy
from jsvd.process.channel import Channel

COMMANDS = ("why", "log", "stats", "span", "records")
_BATCH_SECONDS = 0.2
_RESTART_SECONDS = 1.0
_ANSWER_SECONDS = 55.0  # the child gives up before that, and `jsvd` after
_CLOSE_SECONDS = 5.0
_ROOM = 4 << 20
_QUERIES_EACH, _QUERIES_IN_ALL = 4, 64  # under way for callers that are not trusted

_log = logging.getLogger(__name__)


class _WriterProcess:
    """One life of the child process; see `jsvd.history.writer` for its messages."""

    def __init__(self, state_dir: Path) -> None:
        self.sent = self.written = self.dropped = self.errors = self.size = 0
        self.error: str | None = None
        self.answers: dict[int, asyncio.Future[tuple[bool, Any]]] = {}
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._messages = msgpack.Unpacker(use_list=False, unicode_errors="surrogatepass")
        folder = str(state_dir.absolute())
        self.process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", "jsvd.history.writer", folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"SQLITE_TMPDIR": folder},  # for large sorts: it may write nowhere else
        )
        assert process.stdin and process.stdout
        with process.stdin, process.stdout:
            self.input = Channel(os.dup(process.stdin.fileno()), None)
            self._output = Channel(os.dup(process.stdout.fileno()), self._received)

    def send(self, *message: object) -> None:
        self.input.send(pack(message))

    def finish(self) -> None:
        """It ends once it has written all that it was sent."""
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
            self._reap()
            self.ended.set_result(None)

    def _reap(self) -> None:
        if self.process.poll() is None:
            asyncio.get_running_loop().call_later(0.05, self._reap)


class History:
    def __init__(self, state_dir: Path, policy: Policy) -> None:
        self._state_dir = state_dir
        self._loop = asyncio.get_running_loop()
        self._pack = quick_pack()
        self._backlog = Backlog(_ROOM)
        self._timer: asyncio.TimerHandle | None = None
        self._keeper: _WriterProcess | None = None
        self._keepers: set[_WriterProcess] = set()  # with those that are finishing
        self._past: Counter[str] = Counter()  # what was counted outside the living keepers
        self._error: str | None = None
        self._overflowing = False
        self._numbers = itertools.count()
        self._asking: Counter[str | None] = Counter()
        self.configure(policy)

    def configure(self, policy: Policy) -> None:
        self._enabled = policy.history.enabled
        shortcuts = {name: shortcut for shortcut, name in policy.resources.shortcuts.items()}
        site = {name: (policy.resources.types[name], shortcuts.get(name)) for name in policy.site_resources}
        self._settings = (float(policy.history.max_age), float(policy.history.max_size), site)
        if not self._enabled:
            self._stop()
        elif self._keeper:
            self._keeper.send("settings", *self._settings)
        else:
            self._start()

    def _start(self) -> None:
        if self._keeper or not self._enabled:
            return
        try:
            self._keeper = keeper = _WriterProcess(self._state_dir)
        except OSError as error:
            self._retry(f"its process cannot be started: {error.strerror}")
            return
        self._keepers.add(keeper)
        keeper.ended.add_done_callback(lambda _: self._ended(keeper))
        keeper.send("settings", *self._settings)

    def _stop(self) -> None:
        self._enabled = False
        self._flush()
        self._past["dropped"] += len(self._backlog.items)
        self._backlog.release(len(self._backlog.items))
        if self._keeper:
            self._keeper.finish()
        self._keeper = self._error = None

    def _ended(self, keeper: _WriterProcess) -> None:
        self._keepers.remove(keeper)
        lost = keeper.sent - keeper.written
        self._past.update(written=keeper.written, dropped=lost, errors=keeper.errors)
        if lost > keeper.dropped:
            _log.warning("%d decisions did not reach the history", lost - keeper.dropped)
        if keeper is self._keeper:
            self._keeper = None
            self._retry("its process ended")

    def _retry(self, error: str) -> None:
        if error != self._error:
            _log.error("the history cannot be written: %s; trying again", error)
        self._error = error
        self._past["errors"] += 1
        self._loop.call_later(_RESTART_SECONDS, self._start)

    def record(self, decision: Decision, facts: Facts, policy: Policy, guest: int | None) -> None:
        if not self._enabled:
            return
        visible, read = policy.secrets.visible, policy.secrets.read
        draft = decision.draft
        entry = (
            *(facts.now, policy.revision, decision.verdict, decision.audit),
            *(
                draft.sent,
                draft.sent_env,
                facts.groups,
                draft.dialect is OCS,
                True,
                raw_results(decision.results),
            ),
        )
        data = self._pack((visible, read, entry))
        if len(data) > SIZE_LIMIT:
            data = self._pack((visible, read, shortened(StoredDecision.of(entry))))
        if not self._backlog.admit(guest, data):
            self._past["dropped"] += 1
            if guest is None and not self._overflowing:
                self._overflowing = True
                _log.warning("the history is not keeping up, and decisions are being dropped")
        if self._timer is None:
            self._timer = self._loop.call_later(_BATCH_SECONDS, self._tick)

    def _tick(self) -> None:
        self._timer = None
        if self._keeper and not self._keeper.input.unsent:
            self._flush()
        elif self._enabled:
            self._timer = self._loop.call_later(_BATCH_SECONDS, self._tick)

    def _flush(self) -> None:
        if self._keeper and (items := self._backlog.items):
            self._keeper.send("entries", items)
            self._keeper.sent += len(items)
            self._backlog.release(len(items))
            self._overflowing = False

    async def query(
        self, command: str, arguments: dict[str, Any], caller: str | None, trusted: bool
    ) -> object:
        """The answer stays packed, so that a long one costs the event loop no more than a copy."""
        if not self._enabled:
            raise CommandRefused(
                "This jsvd keeps no history: its policy has enabled = false under [history]."
            )
        if len(arguments) > 20 or not all(_is_plain(one) for item in arguments.items() for one in item):
            raise CommandRefused("The question cannot be read: its values must be numbers or short texts.")
        if command == "why" and arguments.get("job_id") is None and arguments.get("user") is None:
            arguments = arguments | {"user": caller}
            trusted = trusted and caller is not None
        if not trusted and caller is None:
            raise CommandRefused(
                "Your account could not be looked up, so jsvd cannot tell which jobs are yours."
            )
        keeper, owner = self._keeper, None if trusted else caller
        if keeper is None or len(keeper.input.unsent) > _ROOM:
            raise CommandRefused("The history is not answering. Please try again later.")
        if owner and (self._asking[owner] >= _QUERIES_EACH or len(keeper.answers) >= _QUERIES_IN_ALL):
            raise CommandRefused(
                "The history is busy with earlier questions. Please try again when those end."
            )
        self._flush()
        number = next(self._numbers)
        answer = keeper.answers[number] = self._loop.create_future()
        self._asking[owner] += 1
        keeper.send("query", number, command, arguments, owner)
        try:
            succeeded, data = await asyncio.wait_for(answer, _ANSWER_SECONDS)
        except TimeoutError:
            raise CommandRefused("The history is not answering. Please try again later.") from None
        finally:
            self._asking[owner] -= 1
            del keeper.answers[number]
        if not succeeded:
            raise CommandRefused(data)
        return data

    def status(self) -> dict[str, Any]:
        keeper = self._keeper
        if keeper and (keeper.size or keeper.error):
            self._error = None
        counts = {
            name: self._past[name] + sum(getattr(one, name) for one in self._keepers)
            for name in ("written", "dropped", "errors")
        }
        error = "it is not keeping up" if self._overflowing else self._error
        return {
            "enabled": self._enabled,
            "error": (keeper and keeper.error) or error,
            "size": keeper.size if keeper else 0,
            "pid": keeper and keeper.process.pid,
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
        keepers = list(self._keepers)
        if keepers:
            await asyncio.wait([keeper.ended for keeper in keepers], timeout=_CLOSE_SECONDS)
        for keeper in keepers:
            keeper.process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                keeper.process.wait(1)


def _is_plain(value: object) -> bool:
    return len(value) <= 1000 if isinstance(value, str) else isinstance(value, int | float | None)
