"""Reads an accounting file, compressed or not, as parts that end where a line does."""

import bz2
import contextlib
import gzip
import io
import lzma
import math
import os
import zlib
from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from jsvd.accounting.lines import LineCutter, Tally, read_runs
from jsvd.accounting.records import CELL_FILES, Run
from jsvd.job.text import counted

BROKEN_ARCHIVE = "the compressed file is cut off or damaged here"
PART_SIZE = 1 << 20
_PIECE_SIZE = 1 << 16  # a read that meets damage in an archive loses all that it had unpacked
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

Advance = Callable[[int], None]
"""Is told the size of each block that is read from a file, for a progress bar."""


class Part(NamedTuple):
    lines: bytes
    file: str
    first_line: int


def cell_files(directory: Path) -> list[Path]:
    """The accounting files of the cell in `$SGE_ROOT/$SGE_CELL`. One that changed its format has two."""
    paths = (directory / "common" / name for name in CELL_FILES)
    return [path for path in paths if os.path.lexists(path)]


def early_record(path: Path) -> Run | None:
    """The middle one by its end of the first few, since one host's clock may be wrong."""
    runs = []
    with contextlib.suppress(OSError):  # it is reported when the file's turn comes
        if path.is_file():  # a pipe can be read only once
            lines = next(read_parts(path, Tally(), size=1 << 14)).lines
            runs = sorted([run for run in read_runs(lines, Tally()) if run.ended], key=attrgetter("ended"))
    return runs[(len(runs) - 1) // 2] if runs else None


def in_order_of_time(paths: list[Path]) -> list[Path]:
    """By when their first jobs ended, which neither their names nor their own times are sure to show."""
    return sorted(paths, key=lambda path: run.ended if (run := early_record(path)) else math.inf)


def read_parts(
    path: Path, tally: Tally, advance: Advance = lambda count: None, size: int = PART_SIZE
) -> Iterator[Part]:
    """Raises OSError, after the lines that could be read. The file stays open, so it may be rotated."""
    cutter, number = LineCutter(), 1
    pieces: list[bytes] = []
    held, broken = 0, False
    with io.BufferedReader(_ProgressFile(path, advance), 1 << 16) as raw:
        stream = _OPENERS[path.suffix](raw) if path.suffix in _OPENERS else raw
        try:
            while piece := stream.read1(min(size - held, _PIECE_SIZE)):
                pieces.append(piece)
                held += len(piece)
                if held >= size:
                    lines, pieces, held = cutter.whole_lines(b"".join(pieces)), [], 0
                    yield Part(lines, str(path), number)
                    number += lines.count(b"\n")
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile):
            broken = True
        except OSError as error:
            if not (held or number > 1):
                raise
            if error.errno:
                lines = cutter.whole_lines(b"".join(pieces))
                yield Part(lines, str(path), number)
                read = counted(number - 1 + lines.count(b"\n"), "line", commas=True)
                cause = f"{error.strerror} after {read}; only what came before is counted"
                raise OSError(error.errno, cause) from None
            broken = True  # bz2 has no error of its own for damage
    lines = cutter.whole_lines(b"".join(pieces))
    if broken:
        tally.lines += 1
        tally.skip(BROKEN_ARCHIVE, str(path), number + lines.count(b"\n"))
    # A last line with no end is read like any other: a record that is cut off is known by its form.
    yield Part(lines if broken else lines + cutter.rest, str(path), number)


class _ProgressFile(io.FileIO):
    def __init__(self, path: Path, advance: Advance) -> None:
        super().__init__(path)
        self._advance = advance

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        self._advance(count)
        return count
