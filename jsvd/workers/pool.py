"""A fixed number of workers of one kind, each replaced when it fails or grows."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Callable, Coroutine
from typing import Any

from jsvd.policy.errors import PolicyError, Unavailable
from jsvd.policy.evaluate import Call
from jsvd.workers.worker import Worker

_log = logging.getLogger(__name__)


class Pool:
    """Untrusted users share half of the workers, one each, so that they cannot starve qmaster."""

    def __init__(self, spawn: Callable[[], Worker], size: int, growth: float) -> None:
        self.size = size
        self.restarts: Counter[str] = Counter()
        self.idle: list[Worker] = []
        self._spawn, self._growth = spawn, growth
        self._limits: dict[Worker, float] = {}  # every live worker, and the size at which it is recycled
        self._guests: set[int] = set()
        self._waiting: deque[tuple[int | None, asyncio.Future[Worker]]] = deque()
        self._outgrown: set[Worker] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> int:
        return len(self._limits) - len(self.idle)

    async def start(self) -> None:
        """Raises PolicyError. One goes first, so that a mistake is found, and told, once."""
        await self._add()
        for outcome in await asyncio.gather(
            *(self._add() for _ in range(self.size - 1)), return_exceptions=True
        ):
            if outcome is not None:
                raise outcome

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        workers, self._limits, self.idle = self._limits, {}, []
        await asyncio.gather(*(worker.stop() for worker in workers))

    async def perform(self, call: Call, deadline: float, guest: int | None) -> None:
        """`deadline` is on the loop's clock; `guest` is the uid of a peer that is not trusted."""
        loop = asyncio.get_running_loop()
        if loop.time() >= deadline:
            raise Unavailable("the time for checking it ran out")
        worker = self._take(guest) or await self._wait(guest, deadline)
        try:
            await worker.perform(call, min(call.compiled.timeout, max(0.0, deadline - loop.time())))
        except asyncio.CancelledError:
            worker.fault = worker.fault or "timeout"
            raise
        finally:
            self._release(worker, guest)

    def _take(self, guest: int | None) -> Worker | None:
        if not self.idle:
            return None
        if guest is not None:
            if guest in self._guests or len(self._guests) >= max(1, self.size // 2):
                return None
            self._guests.add(guest)
        return self.idle.pop()

    async def _wait(self, guest: int | None, deadline: float) -> Worker:
        turn: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
        entry = (guest, turn)
        (self._waiting.appendleft if guest is None and self._guests else self._waiting.append)(entry)
        try:
            await asyncio.wait([turn], timeout=deadline - asyncio.get_running_loop().time())
        finally:
            if not turn.done():
                self._waiting.remove(entry)
        if not turn.done():
            raise Unavailable("no worker came free in time")
        return turn.result()

    def _release(self, worker: Worker, guest: int | None = None) -> None:
        self._guests.discard(guest)
        if worker not in self._limits:
            return
        if worker.fault is not None:
            self._replace(worker)
        else:
            self.idle.append(worker)
            if worker not in self._outgrown and worker.resident > self._limits[worker]:
                self._outgrown.add(worker)
                self._background(self._recycle(worker))
        for entry in list(self._waiting):
            if free := self._take(entry[0]):
                self._waiting.remove(entry)
                entry[1].set_result(free)

    async def _add(self) -> None:
        worker = self._spawn()
        try:
            await worker.start()
        except BaseException:
            worker.fault = worker.fault or "start"
            await worker.stop()
            raise
        self._limits[worker] = worker.resident + self._growth
        worker.on_fault = lambda: self._replace(worker) if worker in self.idle else None
        self._release(worker)

    def _replace(self, worker: Worker) -> None:
        self._remove(worker, worker.fault or "exit")
        if worker not in self._outgrown:  # else its successor is on its way
            self._background(self._restore())

    def _remove(self, worker: Worker, reason: str) -> None:
        self.restarts[reason] += 1
        del self._limits[worker]
        if worker in self.idle:
            self.idle.remove(worker)
        self._background(worker.stop())

    async def _recycle(self, worker: Worker) -> None:
        """The new one starts before the old one retires."""
        await self._restore()
        while worker in self._limits and worker not in self.idle:
            await asyncio.sleep(0.001)
        if worker in self._limits:
            self._remove(worker, "memory")
        self._outgrown.discard(worker)

    async def _restore(self) -> None:
        pause = 0.1
        while True:
            try:
                return await self._add()
            except (PolicyError, OSError) as error:
                _log.error("cannot replace a worker: %s", error)
            await asyncio.sleep(pause := min(pause * 2, 10))

    def _background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.get_running_loop().create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
