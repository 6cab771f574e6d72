"""Follows the accounting file as qmaster writes it, like `tail -F`, from the start of a window of time.

Theory of operation

The *live* file is the one at the path. Its *rotated* files lie beside it, with a number or a date added to
its name. The first poll reads those of both that reach into the window, so nothing needs to be stored for a
restart. Each later poll opens the path again, which notices lost permissions and refreshes NFS's cache.

Our *place* is an offset and the bytes just before it. If the live file no longer has those bytes there, or is
another file, then a site did one of these:

  - Renamed it. We still have it open, and read it to its end.
  - Copied it and emptied it. The copy is the rotated file that has our place, and we read that to its end.
  - Wrote it anew without its oldest lines. Then it has the last line that we read, and we go on after that.
"""

import contextlib
import os
import re
import stat
from collections.abc import Iterator, Sequence
from io import FileIO
from pathlib import Path

from jsvd.accounting.files import read_parts
from jsvd.accounting.lines import LineCutter, Tally, read_runs
from jsvd.accounting.pe_tasks import PeTasks
from jsvd.accounting.records import NONSENSE, Run, Unusable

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
        self._cutter, self._tasks = LineCutter(), PeTasks()
        self._has_begun = False
        self._now = 0.0

    def close(self) -> None:
        if self._file:
            self._file.close()

    def poll(self, now: float) -> Iterator[list[Run]]:
        """The new runs that ended within the window, in small batches. Raises OSError; poll again later."""
        self._now = now
        if not self._has_begun:
            self.path = max(self._paths, key=_last_written)
        with contextlib.ExitStack() as stack:
            try:
                live = stack.enter_context(_open(self.path))
            except FileNotFoundError:
                if not self._rotated():
                    raise
                live = None  # qmaster makes it again when the next job ends
            if not self._has_begun:
                yield from self._read_rotated(live)
                self._has_begun = True
                self._offset = self._start_of_window(live) if live else 0
            elif self._file and not (live and _is_same(live, self._file) and self._has_place(live)):
                yield from self._finish_old_file(self._file)
                self._offset, self._before = self._after_last_line(live) if live else (0, b"")
                self._cutter = LineCutter()
            self.close()
            self._file = live
            stack.pop_all()
        if live:
            yield from self._read_on(live)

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
        runs = self._tasks.merged(read_runs(lines, self.tally, check=self._check))
        return [run for run in runs if run.ended >= start]

    def _check(self, run: Run) -> None:
        if run.ended > self._now + _OUT_OF_ORDER:  # it would never leave the window
            raise Unusable(NONSENSE)

    def _has_place(self, file: FileIO) -> bool:
        return os.pread(file.fileno(), len(self._before), self._offset - len(self._before)) == self._before

    def _finish_old_file(self, old: FileIO) -> Iterator[list[Run]]:
        with contextlib.suppress(OSError):  # on NFS, a file that another host removed is stale
            if self._has_place(old):
                yield from self._read_on(old)
                return
        for path in reversed(self._rotated()):
            with contextlib.suppress(OSError), _open(path) as copy:
                if self._has_place(copy):
                    yield from self._read_on(copy)
                    return

    def _after_last_line(self, file: FileIO) -> tuple[int, bytes]:
        """The place in a new file: after the last whole line that we read, or else at its start."""
        whole = self._before[: self._before.rfind(b"\n") + 1]
        last = whole[whole.rfind(b"\n", 0, -1) + 1 :]
        if any(read_runs(last, Tally())):  # and not a comment, which any file may have
            for offset in range(0, os.fstat(file.fileno()).st_size, _PIECE):
                if (at := os.pread(file.fileno(), _PIECE + len(last), offset).rfind(last)) >= 0:
                    return offset + at + len(last), last
        return 0, b""

    def _rotated(self) -> list[Path]:
        """Those that were written within the window, the oldest first."""
        return [path for written, path in _rotated_files(self.path) if written >= self._now - self._window]

    def _read_rotated(self, live: FileIO | None) -> Iterator[list[Run]]:
        """A file with the same first record as a later one is a copy, as while it is being compressed."""
        firsts = {_first_run(os.pread(live.fileno(), _PIECE, 0)) if live else None}
        paths = []
        for path in reversed(self._rotated()):
            with self._noting_failure(path):
                first = _first_run(next(read_parts(path, Tally(), size=_PIECE)).lines)
                if first is None or first not in firsts:
                    paths.append(path)
                firsts.add(first)
        for path in reversed(paths):
            with self._noting_failure(path):
                for part in read_parts(path, self.tally, size=_PIECE):
                    yield self._runs(part.lines)

    @contextlib.contextmanager
    def _noting_failure(self, path: Path) -> Iterator[None]:
        try:
            yield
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


def _first_run(lines: bytes) -> Run | None:
    return next(read_runs(lines, Tally()), None)
