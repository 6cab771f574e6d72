"""How the daemon starts a child process, and makes sure that none is left behind."""

import contextlib
import fcntl
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class Child:
    """A child process that is killed, with everything that it started, when this process ends.

    The child leads its own process group, and inherits the reading end of the "lifeline", a pipe that nobody
    writes to. We ask the kernel to send SIGKILL to the group when the writing end closes, which happens
    however this process ends. Unlike a parent-death signal, this reaches grandchildren, and does not depend
    on the thread that started the child.
    """

    def __init__(
        self,
        argv: Sequence[str],
        directory: Path | None = None,
        env: Mapping[str, str] | None = None,
        inherited: Sequence[int] = (),
        outlives_parent: bool = False,
    ) -> None:
        """Start `argv`. The caller must close the descriptors `stdin`, `stdout` and `stderr`.

        `inherited` lists more descriptors to pass on. With `outlives_parent`, the child is not killed when
        this process ends, and must exit by itself when its input closes. It then shares our stderr, because a
        pipe would have no reader, and `stderr` is -1.
        """
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:

            def pipe(we_write: bool) -> tuple[int, int]:
                their_end, our_end = os.pipe()[:: 1 if we_write else -1]
                theirs.callback(os.close, their_end)
                ours.callback(os.close, our_end)
                return their_end, our_end

            stdin, self.stdin = pipe(True)
            stdout, self.stdout = pipe(False)
            stderr, self.stderr = (None, -1) if outlives_parent else pipe(False)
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
            fcntl.fcntl(lifeline, fcntl.F_SETFL, 0 if outlives_parent else os.O_ASYNC)  # O_ASYNC arms it
            ours.pop_all()  # our ends are closed only if the start fails

    def status(self) -> int | None:
        """The exit status, or minus the signal that ended it, or None while it runs.

        This does not reap the child, so its id cannot pass to another process before `kill`.
        """
        end = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return end and (end.si_status if end.si_code == os.CLD_EXITED else -end.si_status)

    def kill(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        """Kill the process group. Call this once, and then call `reaped` until it returns True."""
        self.kill()
        os.close(self._lifeline)

    def reaped(self) -> bool:
        return self._process.poll() is not None


def ending_text(status: int) -> str:
    return f"exit status {status}" if status >= 0 else f"signal {-status}, {signal.strsignal(-status)}"
