"""Fetches a lookup. It blocks for at most the lookup's timeout, so the daemon calls it from a thread."""

import os
import select
import time
from pathlib import Path
from typing import Any

from jsvd.lookups.parse import SIZE_LIMIT, parse_lookup
from jsvd.policy.facts import LookupReading
from jsvd.policy.policy import Policy
from jsvd.policy.schema import LookupSettings
from jsvd.process.child import Child, ending_text

_STDERR_BYTES = 1000
_OUTPUT_HELD = "; it ended, but something that it started holds its output"


class Fetcher:
    """Reads one lookup again and again, and parses it only when its content has changed."""

    def __init__(self, settings: LookupSettings, directory: Path) -> None:
        self.settings, self._directory = settings, settings.directory or directory
        self._content: bytes | None = None
        self._value: Any = None
        self._problem = ""
        self._child: Child | None = None

    def fetch(self) -> Any:
        """The lookup's value. Raises ValueError, naming the cause.

        Unchanged content gives the same object as before, so Python workers need not be sent it again.
        """
        settings = self.settings
        # A file is read by a child too, because only a process can be killed if a file server hangs.
        argv = settings.command or ["/bin/cat", "--", settings.file or ""]
        try:
            content = self._output(argv)
            if content != self._content:
                self._parse(content)
            if not self._problem:
                return self._value
            cause = self._problem
        except OSError as error:
            cause = f"it cannot be run: {error.strerror}; check the file and its #! line"
        except ValueError as error:
            cause = str(error).rpartition(": ")[2] if settings.file else str(error)
        raise ValueError(f"{settings.file or argv[0]}: {cause}")

    def abort(self) -> None:
        """Make a `fetch` in another thread end now."""
        if child := self._child:
            child.kill()

    def _parse(self, content: bytes) -> None:
        settings = self.settings
        try:
            self._value = parse_lookup(content, settings.form, settings.key, settings.value)
            self._problem = ""
        except ValueError as error:
            self._value, self._problem = None, str(error)
        self._content = content

    def _output(self, argv: list[str]) -> bytes:
        self._child = child = Child(argv, self._directory)
        try:
            os.close(child.stdin)
            return _collect(child, float(self.settings.timeout))
        finally:
            self._child = None
            child.close()
            os.close(child.stdout)
            os.close(child.stderr)
            deadline = time.monotonic() + 1
            while not child.reaped() and time.monotonic() < deadline:
                time.sleep(0.002)


def _collect(child: Child, seconds: float) -> bytes:
    """Read the child's stdout to its end, and check its exit status.

    This does not wait for the end of stderr, which a background process such as ssh's master may hold.
    """
    deadline = time.monotonic() + seconds
    output, stderr = bytearray(), bytearray()
    streams = {child.stdout: output, child.stderr: stderr}
    poll = select.poll()
    for fd in streams:
        poll.register(fd, select.POLLIN)
    status = None
    while status is None:
        if (left := deadline - time.monotonic()) <= 0:
            cause = "" if child.status() is None else _OUTPUT_HELD
            raise ValueError(f"no answer in {seconds:g} s{cause}")
        if child.stdout not in streams:
            status = child.status()
        for fd, _ in poll.poll(min(left, 1 if child.stdout in streams else 0.002) * 1000):
            streams[fd] += (data := os.read(fd, 65536))
            if not data:
                poll.unregister(fd)
                del streams[fd]
        del stderr[:-_STDERR_BYTES]
        if len(output) > SIZE_LIMIT:
            raise ValueError(f"it is over the limit of {SIZE_LIMIT >> 20} MiB")
    if status:
        last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ValueError(f"{ending_text(status)}: {last_line}".removesuffix(": "))
    return bytes(output)


def fetch_all(policy: Policy, now: float) -> tuple[dict[str, LookupReading], dict[str, str]]:
    """Read every lookup once, dated `now`. Returns the readings, and the errors of those that failed."""
    readings, errors = {}, {}
    for name, settings in policy.lookups.items():
        try:
            readings[name] = LookupReading(Fetcher(settings, policy.path.absolute().parent).fetch(), now)
        except ValueError as error:
            errors[name] = str(error)
    return readings, errors
