"""One long-lived child process, of either kind: its pipes, its stray output, its deadline and its end."""

import asyncio
import contextlib
import logging
import os
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jsvd.job.draft import Draft
from jsvd.job.text import printable
from jsvd.policy.errors import RuleFailure
from jsvd.policy.evaluate import Call
from jsvd.policy.policy import Policy
from jsvd.workers.channel import Channel

START_SECONDS = 20.0
_LINES_A_SECOND = 100
_READS_A_SECOND = 200

_log = logging.getLogger(__name__)


class Worker:
    """After a failure, `fault` says why, and the process is of no more use."""

    def __init__(
        self, title: str, policy: Policy, argv: Sequence[str], env: Mapping[str, str] | None = None
    ) -> None:
        self.title, self.policy = title, policy
        self.fault: str | None = None
        self.on_fault: Callable[[], None] = lambda: None
        self.last_lines: deque[str] = deque(maxlen=120)
        self._draft: Draft | None = None
        self._answer: asyncio.Future[Any] | None = None
        self._partial, self._second, self._lines, self._reads = b"", 0, 0, 0
        self._loop = asyncio.get_running_loop()
        pipe = subprocess.PIPE
        self._process = process = subprocess.Popen(
            argv,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=env,
            cwd=policy.path.absolute().parent,
            start_new_session=True,
        )
        assert process.stdin and process.stdout and process.stderr
        with process.stdin, process.stdout, process.stderr:
            self._input = Channel(os.dup(process.stdin.fileno()), None)
            self._output = Channel(os.dup(process.stdout.fileno()), self._on_output)
            self._errors = Channel(os.dup(process.stderr.fileno()), self._on_errors)
        self._statm = os.open(f"/proc/{process.pid}/statm", os.O_RDONLY)

    async def start(self) -> None:
        """Wait until it can take a job."""
        raise NotImplementedError

    async def perform(self, call: Call, seconds: float) -> None:
        raise NotImplementedError

    def received(self, data: bytes) -> None:
        """Read its standard output, and call `answer` or `fail`."""
        raise NotImplementedError

    async def post_mortem(self) -> str:
        """More about a failure, such as where the code stood."""
        return ""

    @property
    def resident(self) -> int:
        with contextlib.suppress(OSError):
            return int(os.pread(self._statm, 64, 0).split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return 0

    async def ask(self, data: bytes, seconds: float, draft: Draft | None = None) -> Any:
        self._draft = draft
        self._answer = answer = self._loop.create_future()
        timer = self._loop.call_later(seconds, self.fail, "timeout", f"it gave no answer in {seconds:.2g} s")
        self._input.send(data)
        try:
            return await answer
        except RuleFailure as failure:
            raise RuleFailure(f"{failure}{await self.post_mortem()}") from None
        finally:
            timer.cancel()

    def answer(self, value: object) -> None:
        if self._answer is None or self._answer.done():
            self.fail("protocol", "it spoke out of turn")
        else:
            self._answer.set_result(value)

    def fail(self, fault: str, message: str) -> None:
        if self.fault is None:
            self.fault = fault
            self._output.read(False)
            if self._answer is not None and not self._answer.done():
                self._answer.set_exception(RuleFailure(message))
            else:
                self.on_fault()

    async def ending(self) -> str:
        """How the process ended, once its last words are in; nothing if it still runs."""
        for _ in range(40):
            # It is not reaped until `stop`, so that its process group's id cannot go to another process.
            end = os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if end and self._errors.closed:
                break
            await asyncio.sleep(0.003)
        if end is None:
            return ""
        return (
            f"status {end.si_status}"
            if end.si_code == os.CLD_EXITED
            else str(signal.strsignal(end.si_status))
        )

    def signal(self, number: int) -> None:
        os.kill(self._process.pid, number)

    async def stop(self, farewell: bytes = b"") -> None:
        self.on_fault = lambda: None
        try:
            if self.fault is None:
                self._input.send(farewell)
                self._input.close()
                await self.ending()
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            for channel in (self._input, self._output, self._errors):
                channel.close()
            os.close(self._statm)
        for _ in range(200):
            if self._process.poll() is not None:
                return
            await asyncio.sleep(0.005)

    def _on_output(self, data: bytes) -> None:
        if data:
            self.received(data)
        else:
            self.fail("exit", "it ended with no verdict")

    def _on_errors(self, data: bytes) -> None:
        """What it prints goes to the log, at a rate that cannot flood the log or hold up the loop."""
        if (second := int(time.monotonic())) != self._second:
            self._second, self._lines, self._reads = second, 0, 0
        self._reads += len(data) > 4096
        if self._reads > _READS_A_SECOND:
            self._errors.read(False)
            self._loop.call_later(0.05, self._errors.read, True)
        *lines, self._partial = (self._partial + (data or b"\n")).split(b"\n")
        self._partial = self._partial[:4096]
        for line in filter(None, lines[-self.last_lines.maxlen :]):  # type: ignore[operator]
            text = line[:4096].decode(errors="surrogateescape")
            text = printable(self.policy.hide_secrets(text, self._draft) if self._draft else text)
            self.last_lines.append(text)
            self._lines += 1
            if self._lines <= _LINES_A_SECOND:
                _log.warning(
                    "%s: %s", self.title, text if self._lines < _LINES_A_SECOND else "(more is left out)"
                )
