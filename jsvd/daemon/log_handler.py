"""The daemon's log. A thread writes it, so that a stalled systemd journal cannot delay a job.

`logging.handlers.QueueListener` does not fit: its `stop` fails on a full queue, and waits without limit for a
blocked write. Both happen exactly when the journal has stalled.
"""

import contextlib
import logging
import os
import queue
import sys
import threading
from collections.abc import Iterator

from jsvd.job.text import printable

_BACKLOG = 10_000
LINE_LIMIT = 2000
_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


class _Handler(logging.Handler):
    """Queues each record as printable text. When the queue is full, records are dropped and counted."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: queue.Queue[str | None] = queue.Queue(_BACKLOG)
        self.dropped = 0
        self.under_systemd = "JOURNAL_STREAM" in os.environ
        # The journal adds the time itself, and takes the level from a "<priority>" prefix.
        prefix = "" if self.under_systemd else "%(asctime)s %(levelname)s "
        self.setFormatter(logging.Formatter(prefix + "%(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"<{_PRIORITIES.get(record.levelno, 3)}>" if self.under_systemd else ""
        lines = self.format(record).split("\n") if record.exc_info else [self.format(record)]
        lost = [f"{self.dropped} lines of the log were dropped"] if self.dropped else []
        text = "".join(f"{prefix}{printable(line[:LINE_LIMIT])}\n" for line in lost + lines)
        try:
            self.lines.put_nowait(text)
            self.dropped = 0
        except queue.Full:
            self.dropped += 1

    def write(self) -> None:
        while (text := self.lines.get()) is not None:
            with contextlib.suppress(OSError):
                data = text.encode()
                while data:
                    data = data[os.write(sys.stderr.fileno(), data) :]


@contextlib.contextmanager
def logging_to_stderr() -> Iterator[None]:
    handler = _Handler()
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    writer = threading.Thread(target=handler.write, daemon=True)
    writer.start()
    try:
        yield
    finally:
        with contextlib.suppress(queue.Full):
            handler.lines.put(None, timeout=1)
        writer.join(1)
