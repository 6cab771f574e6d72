"""Cuts an accounting file's bytes into whole lines, and reads those as runs. No I/O."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from jsvd.accounting.parse import read_line
from jsvd.accounting.records import NOT_A_RECORD, Run, Unusable

LINE_LIMIT = 1 << 20
TOO_LONG = f"over the limit of {LINE_LIMIT >> 20} MiB for a line"
_LOCATIONS_KEPT = 10  # for each cause of skipping a line

Check = Callable[[Run], object]
"""Raises Unusable for a run that its caller cannot use, while the number of its line is still known."""


@dataclass(slots=True)
class Tally:
    """How many records were read, and what was passed over."""

    lines: int = 0
    """Comments and empty lines are not counted."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The number of lines for each cause."""
    locations: dict[str, list[str]] = field(default_factory=dict)
    """The FILE:LINE of the first few for each cause."""

    def skip(self, cause: str, file: str, number: int) -> None:
        self.skipped[cause] += 1
        if self.skipped[cause] <= _LOCATIONS_KEPT:
            self.locations.setdefault(cause, []).append(f"{file}:{number}")

    def add(self, other: "Tally") -> None:
        self.lines += other.lines
        self.skipped += other.skipped
        for cause, more in other.locations.items():
            self.locations[cause] = (self.locations.get(cause, []) + more)[:_LOCATIONS_KEPT]


class LineCutter:
    """Takes a file's bytes in pieces of any size, and gives back the whole lines."""

    def __init__(self) -> None:
        self.rest = b""
        """The line that has not ended yet. One that is over the limit is replaced by a filler that is too."""

    def whole_lines(self, piece: bytes) -> bytes:
        end = piece.rfind(b"\n") + 1
        whole, rest = (self.rest + piece[:end], piece[end:]) if end else (b"", self.rest + piece)
        self.rest = rest if len(rest) <= LINE_LIMIT else b"x" * (LINE_LIMIT + 1)
        return whole


def read_runs(
    lines: bytes, tally: Tally, file: str = "", first_line: int = 1, check: Check | None = None
) -> Iterator[Run]:
    """The usable records in some whole lines. The tasks of parallel jobs are still among them."""
    pieces = lines.decode("utf-8-sig", "surrogateescape").split("\n")
    records = len(pieces)
    for number, piece in enumerate(pieces, first_line):
        try:
            if len(piece) > LINE_LIMIT:
                raise Unusable(TOO_LONG)
            line = piece.strip()
            if not line or line[0] == "#":
                records -= 1
                continue
            # A crash of a file server leaves NULs in place of lost bytes. A whole record may follow them.
            if "\0" in line and "\0" in (line := line.lstrip("\0")):
                raise Unusable(NOT_A_RECORD)
            run = read_line(line)
            if check:
                check(run)
        except Unusable as cause:
            tally.skip(str(cause), file, number)
            continue
        yield run
    tally.lines += records
