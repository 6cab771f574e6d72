"""One long-lived child process, of either kind: its pipes, its deadline and its end."""

import abc
import asyncio
import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jsvd.policy.errors import RuleFailure
from jsvd.policy.evaluate import Call
from jsvd.policy.policy import Policy
from jsvd.workers.channel import Channel
from jsvd.workers.chatter import Chatter
from jsvd.workers.child import Child

Outcome = Callable[[], None]  # makes a call's edits and records its verdict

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
        self._answer: asyncio.Future[Any] | None = None
        self._loop = asyncio.get_running_loop()
        self._child = child = Child(argv, policy.path.absolute().parent, env, inherited)
        self._input = Channel(child.stdin, None)
        self._output = Channel(child.stdout, self._on_output)
        self._chatter = Chatter(child.stderr, title, policy)

    @abc.abstractmethod
    async def start(self) -> None:
        """Wait until it can take a job. Raises PolicyError."""

    @abc.abstractmethod
    async def run(self, call: Call) -> Outcome:
        """Changes nothing in the call, whose job may have been answered by the time that this returns."""

    @abc.abstractmethod
    def _received(self, data: bytes) -> None:
        """Read its standard output, and call `_answered` or `_fail`."""

    @abc.abstractmethod
    async def _post_mortem(self, message: str) -> RuleFailure:
        """The error for a failure, with what more can be learnt of it."""

    @property
    def resident(self) -> int:
        with contextlib.suppress(OSError), open(f"/proc/{self._child.pid}/statm", "rb", 0) as file:
            return int(file.read(64).split()[1]) * _PAGE
        return 0

    async def stop(self) -> None:
        self.on_fault = lambda: None
        try:
            if self.fault is None:
                self._input.send(self.farewell)
                self._input.close()
                await self._ending()
        finally:
            self._child.close()
            for channel in (self._input, self._output, self._chatter.channel):
                channel.close()
        await self._within(5, self._child.reaped)

    async def _ask(self, data: bytes, seconds: float, allowed: float | None = None) -> Any:
        """`allowed` is the limit to speak of, where `seconds` is only what is left of it."""
        if self.fault:
            raise await self._post_mortem("it ended")
        self._answer = answer = self._loop.create_future()
        self._input.send(data)
        timer = self._loop.call_later(seconds, self._time_out, allowed or seconds)
        try:
            return await answer
        except RuleFailure as failure:
            raise await self._post_mortem(str(failure)) from None
        finally:
            timer.cancel()

    def _answered(self, value: object) -> None:
        if self._answer is None or self._answer.done():
            self._fail("protocol", "it spoke out of turn")
        else:
            self._answer.set_result(value)

    def _time_out(self, seconds: float) -> None:
        if self._answer is not None and not self._answer.done():
            self._fail("timeout", f"it gave no answer in {seconds:g} s")

    def _fail(self, fault: str, message: str) -> None:
        if self.fault is None:
            self.fault = fault
            self._output.read(False)
            if self._answer is not None and not self._answer.done():
                self._answer.set_exception(RuleFailure(message))
            else:
                self.on_fault()

    async def _ending(self) -> int | None:
        """The process's status, once its last words are in; None if it still runs."""
        await self._within(_LAST_WORDS, lambda: self._child.status() is not None)
        await self._within(0.02, lambda: self._chatter.channel.closed)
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
