"""One long-lived child process, of either kind: its pipes, its deadline and its end.

A job goes through by callbacks, since each task, timer and turn of the loop would add to every submission.
"""

import abc
import asyncio
import contextlib
import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any

from jsvd.policy.evaluate import Call
from jsvd.policy.policy import Policy
from jsvd.process.alarm import Alarm
from jsvd.process.channel import Channel
from jsvd.process.child import Child
from jsvd.workers.stderr_log import StderrLog

Outcome = Callable[[], None] | Exception  # what makes a call's edits and records its verdict, or its error

_PAGE = os.sysconf("SC_PAGE_SIZE")
_LAST_WORDS = 0.5  # seconds for a process to end by itself


class Worker(abc.ABC):
    """After a failure, `fault` says why (`timeout`, `exit` or `protocol`), and the process is of no use."""

    farewell = b""

    def __init__(
        self,
        title: str,
        policy: Policy,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        inherited: Sequence[int] = (),
    ) -> None:
        self.policy = policy
        self.fault: str | None = None
        self.on_fault: Callable[[], None] = lambda: None  # for a failure between jobs
        self._finish: Callable[[Any], None] | None = None  # takes the outcome of the work in hand
        self._then: Callable[[Any], None] | None = None  # takes the answer that is due
        self._due = self._allowed = 0.0
        self._alarm = Alarm(self._check_time)
        self._task: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._child = child = Child(argv, policy.path.absolute().parent, env, inherited)
        self._input = Channel(child.stdin, None)
        self._output = Channel(child.stdout, self._on_output)
        self._stderr_log = StderrLog(child.stderr, title, policy)

    @abc.abstractmethod
    async def start(self) -> None:
        """Wait until it can take a job. Raises PolicyError."""

    def begin(self, call: Call, finish: Callable[[Outcome], None]) -> None:
        """`finish` is called once. The call is not changed, since its job may be answered before that."""
        self._finish = finish
        try:
            self._begin(call)
        except Exception as error:
            self._loop.call_soon(self._done, error)

    @abc.abstractmethod
    def _begin(self, call: Call) -> None:
        """`_send` the job, and in the end call `_done`."""

    @abc.abstractmethod
    def _received(self, data: bytes) -> None:
        """Read its standard output, and call `_answered` or `_fail`."""

    @abc.abstractmethod
    async def _post_mortem(self, message: str) -> Outcome:
        """What comes of a failure: as a rule an error, with what more can be learnt of it."""

    @property
    def resident(self) -> int:
        with contextlib.suppress(OSError), open(f"/proc/{self._child.pid}/statm", "rb", 0) as file:
            return int(file.read(64).split()[1]) * _PAGE
        return 0

    async def stop(self) -> None:
        self.on_fault, self._finish = lambda: None, None
        self._alarm.cancel()
        if self._task:
            self._task.cancel()
        try:
            if self.fault is None:
                self._input.send(self.farewell)
                self._input.close()
                await self._ending()
        finally:
            self._child.close()
            for channel in (self._input, self._output, self._stderr_log.channel):
                channel.close()
        await self._within(5, self._child.reaped)

    async def _greet(self, data: bytes, seconds: float) -> Any:
        """The first exchange. Its result is the answer, or else the error."""
        answer: asyncio.Future[Any] = self._loop.create_future()
        self._finish = lambda value: None if answer.done() else answer.set_result(value)
        self._send(data, self._done, seconds)
        return await answer

    def _send(self, data: bytes, then: Callable[[Any], None], seconds: float, used: float = 0) -> None:
        self._input.send(data)
        self._then, self._allowed, self._due = then, seconds, self._loop.time() + seconds - used
        self._alarm.ring_by(self._due)

    def _answered(self, value: object) -> None:
        then, self._then = self._then, None
        if then is None:
            self._fail("protocol", "it spoke out of turn")
        else:
            then(value)

    def _done(self, outcome: object) -> None:
        finish, self._finish = self._finish, None
        if finish:
            finish(outcome)

    def _check_time(self, now: float) -> None:
        self._output.catch_up()  # after a stall of this process, timers ring before pipes are read
        if self._then and now >= self._due:
            self._fail("timeout", f"it gave no answer in {self._allowed:g} s")
        elif self._then:
            self._alarm.ring_by(self._due)

    def _fail(self, fault: str, message: str) -> None:
        if self.fault is None:
            self.fault, self._then = fault, None
            self._output.read(False)
            if self._finish:
                self._go_on_with(self._report(message))
            else:
                self.on_fault()

    async def _report(self, message: str) -> None:
        self._done(await self._post_mortem(message))

    def _go_on_with(self, work: Coroutine[Any, Any, None]) -> None:
        if self._task:
            self._task.cancel()
        self._task = self._loop.create_task(work)

    async def _ending(self) -> int | None:
        """The process's status, once its last words are in; None if it still runs."""
        await self._within(_LAST_WORDS, lambda: self._child.status() is not None)
        await self._within(0.02, lambda: self._stderr_log.channel.closed)
        return self._child.status()

    async def _within(self, seconds: float, condition: Callable[[], bool]) -> None:
        deadline = self._loop.time() + seconds
        while not condition() and self._loop.time() < deadline:
            await asyncio.sleep(0.002)

    def _on_output(self, data: bytes) -> None:
        if data:
            self._received(data)
        else:
            self._fail("exit", "it ended")
