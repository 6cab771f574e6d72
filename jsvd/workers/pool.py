"""Workers of one kind, each replaced when it fails or grows, and the jobs that wait for them."""

import asyncio
import functools
import logging
from collections import Counter, deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from jsvd.job.errors import Unavailable
from jsvd.policy.errors import PolicyError, RuleFailure
from jsvd.policy.evaluate import Call
from jsvd.process.alarm import Alarm
from jsvd.workers.worker import Outcome, Worker

_PATIENCE = 0.05  # jobs that wait this long get another worker,
_CALM = 60.0  # which goes when none has waited for this long
_WEIGH_EVERY = 0.05  # seconds between looks at a busy worker's size
_RETRY_FIRST, _RETRY_LAST = 0.25, 10.0

_log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class _Turn:
    call: Call
    guest: int | None
    deadline: float
    outcome: asyncio.Future[Outcome]


class Pool:
    """It keeps `size` workers, and up to as many again while jobs wait, as they do behind hung ones.

    An untrusted user holds one worker at a time, and gets it only if that leaves half of `size` alive and
    out of such hands. So they cannot starve qmaster, whether their jobs hang workers or crash them.
    """

    _loop: asyncio.AbstractEventLoop  # from `start` on; asking for it costs a system call

    def __init__(self, spawn: Callable[[], Worker], size: int, growth: float) -> None:
        self.size = size
        self.restarts: Counter[str] = Counter()
        self.idle: list[Worker] = []
        self._spawn, self._growth = spawn, growth
        self._limits: dict[Worker, float] = {}  # every live worker, and the size at which it is recycled
        self._weighed: dict[Worker, float] = {}  # when, for each that has had a job
        self._outgrown: set[Worker] = set()
        self._guests: set[int] = set()  # those who hold a worker
        self._running: set[_Turn] = set()
        self._alarm = Alarm(self._expire)
        self._waiting: deque[_Turn] = deque()
        self._waiting_guests: deque[_Turn] = deque()
        self._starting = self._extra = 0
        self._last_wait = 0.0
        self._closed = False
        self._watcher: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._stopping: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> int:
        return len(self._limits) - len(self.idle)

    async def start(self) -> None:
        """Raises PolicyError. One goes first, so that a mistake is found, and told, once."""
        self._loop, self._starting = asyncio.get_running_loop(), self.size
        for count in (1, self.size - 1):
            for error in await asyncio.gather(*(self._add() for _ in range(count)), return_exceptions=True):
                if error is not None:
                    raise error

    async def close(self) -> None:
        self._closed = True
        self._alarm.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for worker in list(self._limits):
            self._remove(worker)
        await asyncio.gather(*self._stopping)

    async def perform(self, call: Call, deadline: float, guest: int | None) -> None:
        """`deadline` is on the loop's clock; `guest` is the uid of a peer that is not trusted."""
        loop = self._loop
        if loop.time() >= deadline:
            raise Unavailable("the time for checking it ran out")
        turn = _Turn(call, guest, deadline, loop.create_future())
        if not self._begin(turn):
            self._queue(turn).append(turn)
            self._last_wait = loop.time()
            self._watcher = self._watcher or _keep(self._tasks, self._watch())
        self._alarm.ring_by(deadline)
        outcome = await turn.outcome
        if isinstance(outcome, Exception):
            raise outcome
        outcome()

    def _queue(self, turn: _Turn) -> deque[_Turn]:
        return self._waiting if turn.guest is None else self._waiting_guests

    def _expire(self, now: float) -> None:
        """A worker that has the job goes on to its own timeout: it is not to blame for a late start."""
        for turn in (*self._running, *self._waiting, *self._waiting_guests):
            if turn.deadline > now:
                self._alarm.ring_by(turn.deadline)
                continue
            if waiting := turn not in self._running:
                self._queue(turn).remove(turn)
            if not turn.outcome.done():
                cause = "no worker came free in time" if waiting else "the time for checking it ran out"
                turn.outcome.set_result(Unavailable(cause))

    def _begin(self, turn: _Turn) -> bool:
        if not self.idle:
            return False
        if turn.guest is not None:
            if turn.guest in self._guests or len(self._limits) - len(self._guests) <= (self.size + 1) // 2:
                return False
            self._guests.add(turn.guest)
        worker = self.idle.pop()
        self._running.add(turn)
        worker.begin(turn.call, functools.partial(self._finish, worker, turn))
        return True

    def _finish(self, worker: Worker, turn: _Turn, outcome: Outcome) -> None:
        if not turn.outcome.done():
            turn.outcome.set_result(outcome)
        elif isinstance(outcome, RuleFailure):
            text = worker.policy.secrets.hide_in(str(outcome), turn.call.draft)
            _log.error("rule %s failed after its job's time had run out: %s", turn.call.compiled.name, text)
        self._running.remove(turn)
        self._guests.discard(turn.guest)
        if worker.fault is not None:
            self._remove(worker, worker.fault)
            self._balance()
        else:
            self.idle.append(worker)
            if (now := self._loop.time()) - self._weighed.get(worker, -_WEIGH_EVERY) >= _WEIGH_EVERY:
                self._weighed[worker] = now
                self._loop.call_soon(self._weigh, worker)  # once the job has had its reply
            if self._outgrown or len(self._limits) > self.size:
                self._balance()
        self._serve_waiting()

    def _weigh(self, worker: Worker) -> None:
        if worker in self._limits and worker.resident > self._limits[worker]:
            self._outgrown.add(worker)
            self._balance()

    def _serve_waiting(self) -> None:
        while self._waiting and self._begin(self._waiting[0]):
            self._waiting.popleft()
        if self._waiting_guests and self.idle:
            self._waiting_guests = deque(turn for turn in self._waiting_guests if not self._begin(turn))

    async def _watch(self) -> None:
        """Add workers while jobs wait, and let them go afterwards."""
        while self._extra or self._waiting or self._waiting_guests:
            first = next(iter(self._waiting), None) or next(
                (turn for turn in self._waiting_guests if turn.guest not in self._guests), None
            )
            await asyncio.sleep(_PATIENCE)
            if first and first in self._queue(first) and not self._starting:
                self._extra = min(self._extra + 1, self.size)
            elif self._loop.time() - self._last_wait > _CALM:
                self._extra = 0
            self._balance()
        self._watcher = None

    def _balance(self, pause: float = 0) -> None:
        """Start what is missing, and retire what is over. An outgrown worker serves until relieved."""
        if self._closed:
            return
        wanted = self.size + self._extra
        while len(self._limits) - len(self._outgrown) + self._starting < wanted:
            self._starting += 1
            _keep(self._tasks, self._restore(pause))
        for worker in [worker for worker in self.idle if worker in self._outgrown or not self._outgrown]:
            if len(self._limits) > wanted:
                self._remove(worker, "memory" if worker in self._outgrown else None)

    async def _restore(self, pause: float) -> None:
        while True:
            await asyncio.sleep(pause)
            try:
                return await self._add()
            except (PolicyError, OSError) as error:
                _log.error("cannot start a worker: %s", error)
            pause = min(max(pause * 2, _RETRY_FIRST), _RETRY_LAST)

    async def _add(self) -> None:
        worker = self._spawn()
        try:
            await worker.start()
        except BaseException:
            worker.fault = worker.fault or "start"
            _keep(self._stopping, worker.stop())
            raise
        self._starting -= 1
        self._limits[worker] = worker.resident + self._growth
        self.idle.append(worker)
        worker.on_fault = lambda: self._lost(worker)
        if worker.fault:
            self._lost(worker)
        self._balance()
        self._serve_waiting()

    def _lost(self, worker: Worker) -> None:
        """One that fails before its first job is replaced slowly, since the next may do the same."""
        if worker in self.idle:
            _log.warning("an idle worker %s", "ended" if worker.fault == "exit" else "spoke out of turn")
            pause = 0 if worker in self._weighed else _RETRY_FIRST
            self._remove(worker, worker.fault)
            self._balance(pause)

    def _remove(self, worker: Worker, reason: str | None = None) -> None:
        if reason:
            self.restarts[reason] += 1
        del self._limits[worker]
        self._weighed.pop(worker, None)
        self._outgrown.discard(worker)
        if worker in self.idle:
            self.idle.remove(worker)
        _keep(self._stopping, worker.stop())


def _keep(tasks: set[asyncio.Task[None]], work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    task = asyncio.get_running_loop().create_task(work)
    tasks.add(task)
    task.add_done_callback(tasks.discard)
    return task
