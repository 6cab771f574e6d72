"""A child process that, with all that it starts, cannot outlive this process."""

import contextlib
import fcntl
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class Child:
    """It leads a process group of its own, and inherits the reading end of a pipe that nobody writes to.

    The kernel is told to send the group SIGKILL when that pipe's other end closes, which it does however
    this process ends. Unlike a parent-death signal, that reaches grandchildren, and is tied to no thread.
    """

    def __init__(
        self,
        argv: Sequence[str],
        directory: Path,
        env: Mapping[str, str] | None = None,
        inherited: Sequence[int] = (),
    ) -> None:
        """The caller owns the descriptors `stdin`, `stdout` and `stderr`."""
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:

            def pipe(we_write: bool) -> tuple[int, int]:
                their_end, our_end = os.pipe()[:: 1 if we_write else -1]
                theirs.callback(os.close, their_end)
                ours.callback(os.close, our_end)
                return their_end, our_end

            stdin, self.stdin = pipe(True)
            stdout, self.stdout = pipe(False)
            stderr, self.stderr = pipe(False)
            lifeline, self._lifeline = pipe(True)
            self._process = subprocess.Popen(
                argv,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=directory,
                env=env,
                pass_fds=(lifeline, *inherited),
                start_new_session=True,
            )
            self.pid = self._process.pid
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -self.pid)
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
            ours.pop_all()

    def status(self) -> int | None:
        """Its exit status, or minus its signal. It stays unreaped, so its id cannot go to another process."""
        end = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return end and (end.si_status if end.si_code == os.CLD_EXITED else -end.si_status)

    def kill(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        """Call it once, and then `reaped` until that is true."""
        self.kill()
        os.close(self._lifeline)

    def reaped(self) -> bool:
        return self._process.poll() is not None


def ending_text(status: int) -> str:
    return f"exit status {status}" if status >= 0 else f"signal {-status}, {signal.strsignal(-status)}"
