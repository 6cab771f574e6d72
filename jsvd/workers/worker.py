"""One long-lived child process, of either kind: its pipes, its timeout and its end.

A call is driven by callbacks, because every task, timer and pass of the event loop would add to the time
of every submission. Only rare events, such as a fault, use a task.
"""

import abc
import asyncio
import contextlib
import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Any

from jsvd.policy.evaluate import Call
from jsvd.policy.policy import Policy
from jsvd.process.alarm import Alarm
from jsvd.process.channel import Channel
from jsvd.process.child import Child
from jsvd.workers.stderr_log import StderrLog

CallResult = Callable[[], None] | Exception
"""The result of a call: a function that applies its edits and verdict to the job, or its error."""

_PAGE = os.sysconf("SC_PAGE_SIZE")
_EXIT_SECONDS = 0.5  # seconds for a process to end by itself


class Worker(abc.ABC):
    """The daemon's handle on a child process. A subclass supplies the protocol.

    A call goes `begin` -> `_send` -> `_received` -> `_answered` -> `_done`, and may send several messages.
    Any problem goes to `_fail` instead. `fault` then says what it was (`timeout`, `exit` or `protocol`),
    and the process cannot be used again.
    """

    quit_message = b""

    def __init__(
        self,
        title: str,
        policy: Policy,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        inherited: Sequence[int] = (),
        directory: Path | None = None,
    ) -> None:
        self.policy = policy
        self.fault: str | None = None
        self.on_fault: Callable[[], None] = lambda: None  # called on a fault between jobs
        self._finish: Callable[[Any], None] | None = None  # gets the outcome of the current call
        self._on_answer: Callable[[Any], None] | None = None  # gets the answer to the last message
        self._due = self._allowed = 0.0
        self._alarm = Alarm(self._check_time)
        self._task: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()
        # A stored revision may have outlived the policy's directory.
        directory = directory or next(filter(os.path.isdir, policy.path.absolute().parents))
        self._child = child = Child(argv, directory, env, inherited)
        self._input = Channel(child.stdin, None)
        self._output = Channel(child.stdout, self._on_output)
        self._stderr_log = StderrLog(child.stderr, title, policy)

    @abc.abstractmethod
    async def start(self) -> None:
        """Wait until it can take a job. Raises PolicyError."""

    def begin(self, call: Call, finish: Callable[[CallResult], None]) -> None:
        """Start the call. `finish` is called once, later, with its outcome.

        The job is not changed here, because its deadline may pass before the worker answers.
        """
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
    async def _diagnose(self, message: str) -> CallResult:
        """The outcome of a call that ended in a fault: usually an error, with any details of the cause."""

    @property
    def resident(self) -> int:
        """The process's resident memory in bytes, or 0 if it has ended."""
        with contextlib.suppress(OSError), open(f"/proc/{self._child.pid}/statm", "rb", 0) as file:
            return int(file.read(64).split()[1]) * _PAGE
        return 0

    async def stop(self) -> None:
        """Give a healthy process a moment to quit. Then kill what is left, and reap it."""
        self.on_fault, self._finish = lambda: None, None
        self._alarm.cancel()
        if self._task:
            self._task.cancel()
        try:
            if self.fault is None:
                self._input.send(self.quit_message)
                self._input.close()
                await self._exit_status()
        finally:
            self._child.close()
            for channel in (self._input, self._output, self._stderr_log.channel):
                channel.close()
        await self._wait_until(5, self._child.reaped)

    async def _handshake(self, data: bytes, seconds: float) -> Any:
        """Send the first message. Returns the answer, or returns (does not raise) the error."""
        answer: asyncio.Future[Any] = self._loop.create_future()
        self._finish = lambda value: None if answer.done() else answer.set_result(value)
        self._send(data, self._done, seconds)
        return await answer

    def _send(self, data: bytes, then: Callable[[Any], None], seconds: float, used: float = 0) -> None:
        """Send a message, and call `then` with the answer. It has `seconds`, less those already `used`."""
        self._input.send(data)
        self._on_answer, self._allowed, self._due = then, seconds, self._loop.time() + seconds - used
        self._alarm.ring_by(self._due)

    def _answered(self, value: object) -> None:
        then, self._on_answer = self._on_answer, None
        if then is None:
            self._fail("protocol", "it sent an answer when none was expected")
        else:
            then(value)

    def _done(self, outcome: object) -> None:
        finish, self._finish = self._finish, None
        if finish:
            finish(outcome)

    def _check_time(self, now: float) -> None:
        # If the daemon itself was stalled, the answer may be waiting: the loop runs timers before pipes.
        self._output.catch_up()
        if self._on_answer and now >= self._due:
            self._fail("timeout", f"it gave no answer in {self._allowed:g} s")
        elif self._on_answer:
            self._alarm.ring_by(self._due)

    def _fail(self, fault: str, message: str) -> None:
        if self.fault is None:
            self.fault, self._on_answer = fault, None
            self._output.read(False)
            if self._finish:
                self._continue_with(self._report(message))
            else:
                self.on_fault()

    async def _report(self, message: str) -> None:
        self._done(await self._diagnose(message))

    def _continue_with(self, work: Coroutine[Any, Any, None]) -> None:
        if self._task:
            self._task.cancel()
        self._task = self._loop.create_task(work)

    async def _exit_status(self) -> int | None:
        """Wait briefly for the process to end and its stderr to be read. None if it still runs."""
        await self._wait_until(_EXIT_SECONDS, lambda: self._child.status() is not None)
        await self._wait_until(0.02, lambda: self._stderr_log.channel.closed)
        return self._child.status()

    async def _wait_until(self, seconds: float, condition: Callable[[], bool]) -> None:
        deadline = self._loop.time() + seconds
        while not condition() and self._loop.time() < deadline:
            await asyncio.sleep(0.002)

    def _on_output(self, data: bytes) -> None:
        if data:
            self._received(data)
        else:
            self._fail("exit", "it ended")
