"""The program that follows the accounting file for the daemon. It alone holds the runs.

Both send frames:

    The daemon                  This child
    "follow", its Task          "summaries": kinds, each followed by its summary, or by zeros if it has none
                                "state": after each poll and its summaries, a State and perhaps the projects
    "user", a name              "user": that name, and their totals by job name

The summaries are first sent when the whole window has been read, so the daemon never has half a past.
"""

import contextlib
import os
import select
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from jsvd.accounting.follow import Follower
from jsvd.accounting.meter import Measure, Meter
from jsvd.accounting.past import SUMMARY_BYTES, Kind, PastJobs
from jsvd.accounting.recent import RecentUsage
from jsvd.job.resources import Resources, ResourceType
from jsvd.protocol.frames import VERSION, FrameReader, frame

_KINDS_IN_A_FRAME = 500  # so that the daemon's event loop is held up for well under a millisecond
_NONE = bytes(SUMMARY_BYTES)
_LONGEST_BETWEEN_SWEEPS = 600.0  # seconds


class Task(NamedTuple):
    """All that the child's figures depend on. When any of it changes, the daemon starts another child."""

    paths: list[str]
    window: float
    refresh: float
    memory: str
    measure: Measure
    per_slot: bool
    resources: dict[str, tuple[ResourceType, str | None]]


class State(NamedTuple):
    accounting: str = ""  # the file that is followed
    error: str | None = None  # why the last poll failed
    lines: int = 0
    skipped: dict[str, int] = {}  # noqa: RUF012
    unreadable: dict[str, str] = {}  # noqa: RUF012
    last_end: float | None = None  # of any job that was read


def _send(*message: object) -> None:
    sys.stdout.buffer.write(frame([VERSION, *message]))
    sys.stdout.buffer.flush()


def _receive(frames: FrameReader, seconds: float) -> list[Any] | None:
    """The daemon's next message, if one comes in time."""
    while (message := frames.next()) is None and select.select([0], [], [], seconds)[0]:
        if not (data := os.read(0, 65536)):
            sys.exit()
        frames.feed(data)
    return message


class _Following:
    def __init__(self, task: Task, frames: FrameReader) -> None:
        meter = Meter(Resources(task.resources), task.memory, task.measure, task.per_slot)
        self._task, self._frames = task, frames
        self._follower = Follower(list(map(Path, task.paths)), task.window)
        self._past, self._recent = PastJobs(meter, task.window), RecentUsage(meter, task.window)
        self._last_end: float | None = None
        self._has_news = True  # of the projects

    def run(self) -> None:
        swept = time.monotonic()
        while True:
            if time.monotonic() - swept >= min(self._task.window / 100, _LONGEST_BETWEEN_SWEEPS):
                self._past.expire(time.time())
                self._recent.expire(time.time())
                swept, self._has_news = time.monotonic(), True
            self._report(self._poll())
            due = time.monotonic() + self._task.refresh
            while (left := due - time.monotonic()) > 0:
                self._answer(min(left, 3600))

    def _poll(self) -> str | None:
        try:
            for runs in self._follower.poll(time.time()):
                for run in runs:
                    self._past.learn(run)
                if runs:
                    self._recent.learn(runs)
                    self._last_end = max(self._last_end or 0, *(run.ended for run in runs))
                    self._has_news = True
                self._answer(0)
        except OSError as error:
            return f"cannot read {self._follower.path}: {error.strerror}"
        return None

    def _report(self, error: str | None) -> None:
        projects = None
        if error is None:
            changed, self._past.changed = self._past.changed, set()
            self._send_summaries(list(self._past if changed is None else changed))
            projects, self._has_news = self._recent.by_project() if self._has_news else None, False
        follower, tally = self._follower, self._follower.tally
        state = State(
            str(follower.path), error, tally.lines, tally.skipped, follower.unreadable, self._last_end
        )
        _send("state", state, projects)

    def _send_summaries(self, kinds: list[Kind]) -> None:
        now, summary = time.time(), self._past.summary
        for at in range(0, len(kinds), _KINDS_IN_A_FRAME):
            some = kinds[at : at + _KINDS_IN_A_FRAME]
            _send("summaries", b"".join([kind + (summary(now, kind) or _NONE) for kind in some]))

    def _answer(self, seconds: float) -> None:
        if message := _receive(self._frames, seconds):
            _send("user", message[2], self._recent.of_user(message[2]))


def main() -> None:
    os.nice(10)  # reading a month of a large site's jobs must not take a core from qmaster
    frames = FrameReader()
    if message := _receive(frames, 60):
        with contextlib.suppress(BrokenPipeError):
            _Following(Task(*message[2]), frames).run()


if __name__ == "__main__":
    main()
