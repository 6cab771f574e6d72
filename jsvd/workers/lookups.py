"""Fetches a lookup. It blocks for at most the lookup's timeout, so the daemon calls it from a thread."""

import contextlib
import os
import select
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

from jsvd.policy.facts import Reading
from jsvd.policy.lookups import SIZE_LIMIT, parse_lookup
from jsvd.policy.policy import Policy
from jsvd.policy.schema import LookupSettings


class Fetcher:
    def __init__(self, settings: LookupSettings, directory: Path) -> None:
        self.settings, self._directory = settings, directory
        self._last: tuple[bytes, Any] | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def fetch(self) -> Any:
        """The same content gives the very same value. Raises ValueError, naming the cause."""
        settings = self.settings
        # A file is read by a child too, since one on a dead file server cannot be given up otherwise.
        argv = settings.command or ["cat", "--", settings.file or ""]
        try:
            content = self._output(argv)
            if self._last is None or content != self._last[0]:
                self._last = content, parse_lookup(content, settings.form, settings.key, settings.value)
        except (OSError, ValueError) as error:
            cause = str(error).removeprefix(f"exit status 1: cat: {settings.file}: ")
            raise ValueError(f"{settings.file or argv[0]}: {cause}") from None
        return self._last[1]

    def abort(self) -> None:
        if (process := self._process) and process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

    def _output(self, argv: list[str]) -> bytes:
        deadline, pipe = time.monotonic() + float(self.settings.timeout), subprocess.PIPE
        self._process = process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            cwd=self._directory,
            start_new_session=True,
        )
        assert process.stdout and process.stderr
        output, complaint = bytearray(), bytearray()
        streams = {process.stdout.fileno(): output, process.stderr.fileno(): complaint}
        poll = select.poll()
        for fd in streams:
            poll.register(fd, select.POLLIN)
        try:
            while streams and (left := deadline - time.monotonic()) > 0:
                for fd, _ in poll.poll(min(left, 3600) * 1000):
                    streams[fd] += (data := os.read(fd, 65536))
                    if not data:
                        poll.unregister(fd)
                        del streams[fd]
                del complaint[:-1000]
                if len(output) > SIZE_LIMIT:
                    raise ValueError(f"it is over the limit of {SIZE_LIMIT >> 20} MiB")
            if streams:
                raise subprocess.TimeoutExpired(argv, 0)
            status = process.wait(max(0.01, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            raise ValueError(f"no answer in {float(self.settings.timeout):g} s") from None
        finally:
            self.abort()
            process.stdout.close()
            process.stderr.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
        if status:
            last_line = complaint.decode(errors="replace").strip().rpartition("\n")[2]
            raise ValueError(f"exit status {status}: {last_line}".removesuffix(": "))
        return bytes(output)


def fetch_all(policy: Policy, now: float) -> tuple[dict[str, Reading], dict[str, str]]:
    """Each lookup as if read at `now`, and the error of each that could not be."""
    readings, errors = {}, {}
    for name, settings in policy.lookups.items():
        try:
            readings[name] = Reading(Fetcher(settings, policy.path.absolute().parent).fetch(), now)
        except ValueError as error:
            errors[name] = str(error)
    return readings, errors
