"""Logs what a worker prints, with secrets hidden and at a limited rate."""

import asyncio
import logging
from collections import deque

from jsvd.job.draft import Draft
from jsvd.job.text import printable
from jsvd.policy.policy import Policy
from jsvd.policy.secrets import hide_in_cut
from jsvd.process.channel import Channel

_LINES_A_SECOND = 100
_READS_A_SECOND = 1000
_LINE_BYTES = 16_384
_JOBS_BEHIND = 4  # whose secrets are hidden: a line may be read shortly after its job's verdict
_PAUSE = 0.003  # between reads that are thrown away

_log = logging.getLogger(__name__)


class StderrLog:
    """Reads one worker's stderr. Output above the limit is read slowly and discarded for that second."""

    def __init__(self, fd: int, title: str, policy: Policy) -> None:
        self.last_lines: deque[str] = deque(maxlen=3)
        self._title, self._policy = title, policy
        self._drafts: deque[Draft] = deque(maxlen=_JOBS_BEHIND)
        self._partial = b""
        self._torn = False  # the start of this line was thrown away, and the rest may be half a secret
        self._until, self._lines, self._reads, self._flooded = 0.0, 0, 0, False
        self._loop = asyncio.get_running_loop()
        self.channel = Channel(fd, self._on_data)

    def begin(self, title: str, draft: Draft) -> None:
        """Start a new job. An unfinished line is logged now, while its job's secrets are still known."""
        if self._partial:
            self._on_data(b"\n")
        self._title = title
        self._drafts.append(draft)

    def _on_data(self, data: bytes) -> None:
        flooded, now = self._flooded, self._loop.time()
        if now >= self._until:
            self._until, self._lines, self._reads, self._flooded = now + 1, 0, 0, False
        if flooded:  # the first read after a flood is dropped too: it may hold older jobs' secrets
            self.channel.read(not self._flooded)
            self._loop.call_later(_PAUSE, self.channel.read, True)
            self._torn = not data.endswith(b"\n")
            return
        *lines, partial = (self._partial + (data or b"\n")).split(b"\n")
        self._partial = partial[:_LINE_BYTES]
        if self._torn and lines:
            self._torn, lines = False, lines[1:]
        self._reads += 1
        for line in filter(None, lines):
            self._lines += 1
            if self._lines > _LINES_A_SECOND:
                break
            self._write(line)
        if self._lines > _LINES_A_SECOND or self._reads > _READS_A_SECOND:
            self._flooded, self._partial = True, b""
            _log.warning("%s printed more, which is left out", self._title)

    def _write(self, line: bytes) -> None:
        text = line[:_LINE_BYTES].decode(errors="surrogateescape")
        text = printable(self._hide(text) if len(line) < _LINE_BYTES else hide_in_cut(text, self._hide))
        self.last_lines.append(text[:300])
        _log.warning("%s printed: %s", self._title, text)

    def _hide(self, text: str) -> str:
        for draft in reversed(self._drafts):
            text = self._policy.secrets.hide_in(text, draft)
        return text
