"""Follows the accounting file as qmaster writes it, like `tail -F`, from the start of a window of time.

Theory of operation

The *live* file is the one at the path. Its *rotated* files lie beside it, with a number or a date added to
its name. The first poll reads those of both that reach into the window, so nothing needs to be stored for a
restart. Each later poll opens the path again, which notices lost permissions and refreshes NFS's cache.

Our *place* is an offset and the bytes just before it. If the live file no longer has those bytes there, or is
another file, then a site has renamed it, copied and emptied it, or written it anew. We then read:

  1. The rest of the old file, which we still have open, or else of the rotated file that has our place. If
     none has, the latest rotated file that begins with records that we know: it may be a compressed copy.
  2. Any rotated file that we have not seen, since a poll may have failed for days.
  3. The live file, from the start of the window.

An empty or missing live file gives us no place. Then it is a change among the rotated files that tells.

Any of these may have records that we have read before, and `Repeats` passes over those.
"""

import contextlib
import os
import re
import stat
from collections.abc import Generator, Iterator, Sequence
from io import FileIO
from pathlib import Path

from jsvd.accounting.files import early_record, in_order_of_time, read_parts
from jsvd.accounting.lines import LineCutter, Tally, read_runs
from jsvd.accounting.pe_tasks import PeTasks
from jsvd.accounting.records import NONSENSE, Run, Unusable
from jsvd.accounting.repeats import Repeats

_PIECE = 1 << 18  # bytes for one batch of runs
_PLACE_BYTES = 1 << 14
_OUT_OF_ORDER = 86400.0  # seconds by which a record may be written late, or a host's clock be wrong
_ROTATED = r"[-._][0-9][-._0-9T:]*(\.gz|\.bz2|\.xz)?"


class Follower:
    """Follows whichever of `paths` was written last. With `user`, most other users' lines are not parsed."""

    def __init__(self, paths: Sequence[Path], window: float, user: str | None = None) -> None:
        self.tally = Tally()
        self.unreadable: dict[str, str] = {}
        """The cause, for each rotated file that could not be read."""
        self.path, self._paths, self._window = paths[0], paths, window
        self._wanted = user.encode(errors="surrogateescape") if user and user.isascii() else None
        self._file: FileIO | None = None
        self._offset, self._before = 0, b""
        self._cutter, self._tasks, self._repeats = LineCutter(), PeTasks(), Repeats()
        self._rotated_before: list[tuple[float, Path]] | None = None  # as they were when we last read them
        self._now = 0.0

    def close(self) -> None:
        if self._file:
            self._file.close()

    def poll(self, now: float) -> Iterator[list[Run]]:
        """The new runs that ended within the window, in small batches. Raises OSError; poll again later."""
        self._now = now
        self.path = max(self._paths, key=_last_written)
        self.unreadable = {path: cause for path, cause in self.unreadable.items() if os.path.lexists(path)}
        with contextlib.ExitStack() as stack:
            try:
                live = stack.enter_context(_open(self.path))
            except FileNotFoundError:
                if not self._rotated():
                    raise
                live = None  # qmaster makes it again when the next job ends
            if not self._goes_on_in(live):
                rotated = _rotated_files(self.path)
                is_finished = yield from self._finish_old_file()
                yield from self._read_rotated(with_latest=not is_finished)
                self._repeats.begin_file()
                self._offset, self._before = self._start_of_window(live) if live else 0, b""
                self._cutter, self._rotated_before = LineCutter(), rotated
            self.close()
            self._file = live
            stack.pop_all()
        if live:
            yield from self._read_on(live)

    def _goes_on_in(self, live: FileIO | None) -> bool:
        if not self._before and _rotated_files(self.path) != self._rotated_before:
            return False
        if live and self._file:
            return _is_same(live, self._file) and self._has_place(live)
        return not (live or self._file)

    def _read_on(self, file: FileIO) -> Iterator[list[Run]]:
        size = os.fstat(file.fileno()).st_size
        # The place is checked for each piece, since the file may be emptied while we read it.
        while self._offset < size and (piece := os.pread(file.fileno(), _PIECE, self._offset)):
            if not self._has_place(file):
                return
            self._offset, self._before = self._offset + len(piece), (self._before + piece)[-_PLACE_BYTES:]
            yield self._runs(self._cutter.whole_lines(piece))

    def _runs(self, lines: bytes) -> list[Run]:
        if self._wanted:
            lines = b"\n".join([line for line in lines.split(b"\n") if self._wanted in line])
        start = self._now - self._window
        records = self._repeats.new(read_runs(lines, self.tally, check=self._check))
        return [run for run in self._tasks.merged(records) if run.ended >= start]

    def _check(self, run: Run) -> None:
        if run.ended > self._now + _OUT_OF_ORDER:  # it would never leave the window
            raise Unusable(NONSENSE)

    def _has_place(self, file: FileIO) -> bool:
        return os.pread(file.fileno(), len(self._before), self._offset - len(self._before)) == self._before

    def _finish_old_file(self) -> Generator[list[Run], None, bool]:
        """Returns whether nothing of it can be left unread."""
        if self._file is None:
            return True
        with contextlib.suppress(OSError):  # on NFS, a file that another host removed is stale
            if self._has_place(self._file):
                yield from self._read_on(self._file)
                return True
        for path in reversed(self._rotated()):
            with contextlib.suppress(OSError), _open(path) as copy:
                if self._has_place(copy):
                    yield from self._read_on(copy)
                    return True
        return False

    def _rotated(self) -> list[Path]:
        """Those that were written within the window, the oldest first."""
        return [path for written, path in _rotated_files(self.path) if written >= self._now - self._window]

    def _read_rotated(self, with_latest: bool) -> Iterator[list[Run]]:
        self._repeats.begin_file()
        rotated = self._rotated()
        known = [path for path in rotated if (early := early_record(path)) and early in self._repeats]
        passed_over = known[:-1] if with_latest else known
        unread = [path for path in rotated if path not in passed_over]
        for path in in_order_of_time(unread):
            self._repeats.begin_file()
            self.unreadable.pop(str(path), None)
            try:
                for part in read_parts(path, self.tally, size=_PIECE):
                    yield self._runs(part.lines)
            except OSError as error:
                self.unreadable[str(path)] = error.strerror or str(error)

    def _start_of_window(self, file: FileIO) -> int:
        """Found by halving, since records are written as jobs end, and a file may hold many years."""
        low, high = 0, os.fstat(file.fileno()).st_size
        while high - low > _PIECE:
            middle = (low + high) // 2
            cut, _, lines = os.pread(file.fileno(), _PIECE // 4, middle).partition(b"\n")
            latest = max((run.ended for run in read_runs(lines, Tally())), default=0)
            if 0 < latest < self._now - self._window - _OUT_OF_ORDER:
                low = middle + len(cut) + 1
            else:
                high = middle
        return low


def _rotated_files(live: Path) -> list[tuple[float, Path]]:
    """Each with the time of its last write, the oldest first."""
    found, name = [], re.compile(re.escape(live.name) + _ROTATED)
    with contextlib.suppress(OSError):
        for path in live.parent.iterdir():
            with contextlib.suppress(OSError):
                if name.fullmatch(path.name) and stat.S_ISREG((status := path.stat()).st_mode):
                    found.append((status.st_mtime, path))
    return sorted(found)


def _last_written(live: Path) -> float:
    with contextlib.suppress(OSError):
        return live.stat().st_mtime
    return max((written for written, _ in _rotated_files(live)), default=0.0)


def _open(path: Path) -> FileIO:
    """Without O_NONBLOCK, opening a named pipe would wait for ever."""
    file = FileIO(str(path), opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(0, "Not a regular file", str(path))
    return file


def _is_same(one: FileIO, other: FileIO) -> bool:
    try:
        return os.path.sameopenfile(one.fileno(), other.fileno())
    except OSError:
        return False
