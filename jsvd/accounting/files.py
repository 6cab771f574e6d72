"""Reads an accounting file, compressed or not, as parts that end where a line does."""

import bz2
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jsvd.accounting.lines import LineCutter, Tally
from jsvd.accounting.records import CELL_FILES

BROKEN_ARCHIVE = "the compressed file is cut off or damaged here"
PART_SIZE = 1 << 20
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


def read_parts(
    path: Path, tally: Tally, advance: Advance = lambda count: None, size: int = PART_SIZE
) -> Iterator[Part]:
    """Raises OSError. The file stays open throughout, so it may be rotated meanwhile."""
    cutter, number = LineCutter(), 1
    pieces: list[bytes] = []
    held, broken = 0, False
    with io.BufferedReader(_ProgressFile(path, advance), 1 << 16) as raw:
        stream = _OPENERS[path.suffix](raw) if path.suffix in _OPENERS else raw
        try:
            while piece := stream.read1(size - held):
                pieces.append(piece)
                held += len(piece)
                if held >= size:
                    lines, pieces, held = cutter.whole_lines(b"".join(pieces)), [], 0
                    yield Part(lines, str(path), number)
                    number += lines.count(b"\n")
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile):
            broken = True
        except OSError as error:  # bz2 has no error of its own for damage
            if error.errno or not (held or number > 1):
                raise
            broken = True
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
