"""A pool of worker processes of one kind, and the jobs that wait for them.

Theory of operation
-------------------

A site's own code may hang, crash or leak memory, and qmaster is waiting for the answer. So that code never
runs in the daemon. It runs in child processes that can be killed and replaced.

    worker     One long-lived child process. It handles one call at a time.
    call       One rule to be run on one job. The evaluator yields it, and continues when it is done.
    request    A call inside the pool, waiting or running, with its deadline and the future for its outcome.
    outcome    A function that applies the rule's edits and verdict to the job, or else an exception.
    timeout    How long the rule may run. It belongs to the worker, which is killed if it takes longer.
    deadline   When the job must have its answer. It covers all the job's rules, and any waiting.
    fault      Why a worker can no longer be used: it timed out, exited or broke the protocol.
    untrusted  A peer that may speak only for itself, usually a user's client JSV. qmaster is trusted.

The life of a call. `perform` gives the request to an idle worker, or puts it in a queue. The request ends
when the worker answers, when the worker has a fault, or at the deadline, whichever is first. A worker
never changes the job itself: `perform` applies the outcome, and only if it came in time. So a late answer
cannot touch a job that has already had its reply. A missed deadline does not kill the worker, because the
job may have spent its time elsewhere.

Size. The pool wants `size` workers, plus some extra ones. While a job has waited _GROW_AFTER, as it does
behind hung workers, extra workers are added one at a time, up to `size` of them. They are stopped when no
job has had to wait for _SHRINK_AFTER. Every event that changes the count ends in `_balance`, which starts
or stops workers until the count is right.

Replacement. A worker with a fault is removed at once. A worker whose memory has grown by more than
`growth` since it started is *oversized*. It keeps serving until its replacement is ready, so no job waits
for that. If a replacement fails to start, it is tried again after longer and longer pauses.

Fairness. Any user can submit jobs that hang or crash workers, and must not be able to stall qmaster that
way. So trusted requests have their own queue, which is served first. An untrusted uid holds at most one
worker, and gets it only if at least half of `size` stay alive and not held by untrusted uids.

Everything here runs on the event loop, so there are no locks.
"""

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
from jsvd.workers.worker import CallResult, Worker

_GROW_AFTER = 0.05  # seconds that a job waits before an extra worker is started
_SHRINK_AFTER = 60.0  # seconds in which no job has had to wait, before the extra workers are stopped
_MEASURE_EVERY = 0.05  # seconds between measurements of a busy worker's memory
_RETRY_FIRST, _RETRY_LAST = 0.25, 10.0  # the shortest and longest pause after a worker fails to start

_log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class _Request:
    call: Call
    untrusted_uid: int | None
    deadline: float
    outcome: asyncio.Future[CallResult]


class Pool:
    """Keeps workers running, and hands calls to them.

    `spawn` starts one worker. `growth` is in bytes. `restarts` counts the replaced workers by reason.
    """

    _loop: asyncio.AbstractEventLoop  # kept, because get_running_loop() makes a system call

    def __init__(self, spawn: Callable[[], Worker], size: int, growth: float) -> None:
        self.size = size
        self.restarts: Counter[str] = Counter()
        self.idle: list[Worker] = []
        self._spawn, self._growth = spawn, growth
        self._workers: dict[Worker, float] = {}  # every live worker, and its memory limit in bytes
        self._measured: dict[Worker, float] = {}  # when; a worker with no job yet is not listed
        self._oversized: set[Worker] = set()
        self._holders: set[int] = set()  # the untrusted uids that hold a worker now
        self._running: set[_Request] = set()
        self._alarm = Alarm(self._expire)
        self._trusted_queue: deque[_Request] = deque()
        self._untrusted_queue: deque[_Request] = deque()
        self._starting = self._extra = 0
        self._last_wait = 0.0
        self._closed = False
        self._resizer: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._stopping: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> int:
        return len(self._workers) - len(self.idle)

    async def start(self) -> None:
        """Start the workers, or raise PolicyError. One starts first, so that an error is reported once."""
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
        for worker in list(self._workers):
            self._remove(worker)
        await asyncio.gather(*self._stopping)

    async def perform(self, call: Call, deadline: float, untrusted_uid: int | None) -> None:
        """Run the call in a worker and apply its outcome, or raise its error.

        `deadline` is on the event loop's clock. `untrusted_uid` is None for a trusted peer.
        """
        loop = self._loop
        if loop.time() >= deadline:
            raise Unavailable("the time for checking it ran out")
        request = _Request(call, untrusted_uid, deadline, loop.create_future())
        if not self._begin(request):
            self._queue_for(request).append(request)
            self._last_wait = loop.time()
            self._resizer = self._resizer or _start_task(self._tasks, self._resize())
        self._alarm.ring_by(deadline)
        outcome = await request.outcome
        if isinstance(outcome, Exception):
            raise outcome
        outcome()

    def _queue_for(self, request: _Request) -> deque[_Request]:
        return self._trusted_queue if request.untrusted_uid is None else self._untrusted_queue

    def _expire(self, now: float) -> None:
        """Fail the requests whose deadline has passed. Their workers go on until the rule's own timeout."""
        for request in (*self._running, *self._trusted_queue, *self._untrusted_queue):
            if request.deadline > now:
                self._alarm.ring_by(request.deadline)
                continue
            if waiting := request not in self._running:
                self._queue_for(request).remove(request)
            if not request.outcome.done():
                cause = "no worker came free in time" if waiting else "the time for checking it ran out"
                request.outcome.set_result(Unavailable(cause))

    def _begin(self, request: _Request) -> bool:
        """Give the request to a worker. Returns False if it has to wait."""
        if not self.idle:
            return False
        if request.untrusted_uid is not None:
            not_held = len(self._workers) - len(self._holders)
            if request.untrusted_uid in self._holders or not_held <= (self.size + 1) // 2:
                return False
            self._holders.add(request.untrusted_uid)
        worker = self.idle.pop()
        self._running.add(request)
        worker.begin(request.call, functools.partial(self._finish, worker, request))
        return True

    def _finish(self, worker: Worker, request: _Request, outcome: CallResult) -> None:
        if not request.outcome.done():
            request.outcome.set_result(outcome)
        elif isinstance(outcome, RuleFailure):
            compiled, draft, _ = request.call
            text = worker.policy.secrets.hide_in(str(outcome), draft)
            _log.error("rule %s failed after its job's time had run out: %s", compiled.name, text)
        self._running.remove(request)
        self._holders.discard(request.untrusted_uid)
        if worker.fault is not None:
            self._remove(worker, worker.fault)
            self._balance()
        else:
            self.idle.append(worker)
            if (now := self._loop.time()) - self._measured.get(worker, -_MEASURE_EVERY) >= _MEASURE_EVERY:
                self._measured[worker] = now
                self._loop.call_soon(self._measure, worker)  # later, so as not to delay the reply
            if self._oversized or len(self._workers) > self.size:
                self._balance()
        self._serve_waiting()

    def _measure(self, worker: Worker) -> None:
        if worker in self._workers and worker.resident > self._workers[worker]:
            self._oversized.add(worker)
            self._balance()

    def _serve_waiting(self) -> None:
        while self._trusted_queue and self._begin(self._trusted_queue[0]):
            self._trusted_queue.popleft()
        if self._untrusted_queue and self.idle:
            self._untrusted_queue = deque(one for one in self._untrusted_queue if not self._begin(one))

    async def _resize(self) -> None:
        """Add extra workers while jobs wait, and stop them afterwards.

        A request whose uid already holds a worker does not count: another worker would not help it.
        """
        while self._extra or self._trusted_queue or self._untrusted_queue:
            eligible = (one for one in self._untrusted_queue if one.untrusted_uid not in self._holders)
            first = next(iter(self._trusted_queue), None) or next(eligible, None)
            await asyncio.sleep(_GROW_AFTER)
            if first and first in self._queue_for(first) and not self._starting:
                self._extra = min(self._extra + 1, self.size)
            elif self._loop.time() - self._last_wait > _SHRINK_AFTER:
                self._extra = 0
            self._balance()
        self._resizer = None

    def _balance(self, pause: float = 0) -> None:
        """Start missing workers, after `pause` seconds. Stop surplus idle ones, the oversized first."""
        if self._closed:
            return
        wanted = self.size + self._extra
        while len(self._workers) - len(self._oversized) + self._starting < wanted:
            self._starting += 1
            _start_task(self._tasks, self._add_with_retries(pause))
        for worker in [worker for worker in self.idle if worker in self._oversized or not self._oversized]:
            if len(self._workers) > wanted:
                self._remove(worker, "memory" if worker in self._oversized else None)

    async def _add_with_retries(self, pause: float) -> None:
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
            _start_task(self._stopping, worker.stop())
            raise
        self._starting -= 1
        self._workers[worker] = worker.resident + self._growth
        self.idle.append(worker)
        worker.on_fault = lambda: self._on_idle_fault(worker)
        if worker.fault:
            self._on_idle_fault(worker)
        self._balance()
        self._serve_waiting()

    def _on_idle_fault(self, worker: Worker) -> None:
        """If it never had a job, the next worker may fail in the same way, so pause before starting it."""
        if worker in self.idle:
            _log.warning("an idle worker %s", "ended" if worker.fault == "exit" else "sent unexpected output")
            pause = 0 if worker in self._measured else _RETRY_FIRST
            self._remove(worker, worker.fault)
            self._balance(pause)

    def _remove(self, worker: Worker, reason: str | None = None) -> None:
        if reason:
            self.restarts[reason] += 1
        del self._workers[worker]
        self._measured.pop(worker, None)
        self._oversized.discard(worker)
        if worker in self.idle:
            self.idle.remove(worker)
        _start_task(self._stopping, worker.stop())


def _start_task(tasks: set[asyncio.Task[None]], work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """Run `work` as a task, and keep it in `tasks` until it ends."""
    task = asyncio.get_running_loop().create_task(work)
    tasks.add(task)
    task.add_done_callback(tasks.discard)
    return task
