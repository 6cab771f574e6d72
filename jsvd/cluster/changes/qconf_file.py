"""The lines of a file for qconf, with their numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jsvd.job.errors import JsvdError
from jsvd.job.text import printable

_MAX_BYTES = 16 * 2**20
_MAX_MESSAGE = 400


class QconfFileError(JsvdError):
    """A file cannot be read, or qconf would refuse it."""


class Line(NamedTuple):
    """A line, with those that continue it, as its first word and the rest."""

    path: Path
    number: int
    key: str
    value: str

    def error(self, problem: str) -> QconfFileError:
        problem = problem if len(problem) <= _MAX_MESSAGE else f"{problem[:200]} ... {problem[-150:]}"
        return QconfFileError(printable(f"{self.path}:{self.number}: {problem}"))


class QconfFile:
    """A file's `lines`, without comments and empty lines. There is at least one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
        except OSError as error:
            raise QconfFileError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        if len(data) > _MAX_BYTES:
            raise QconfFileError(
                f"{path} is over {_MAX_BYTES >> 20} MB, which is too large for a file for qconf."
            )
        self.text = data.decode(errors="surrogateescape")
        self._check_characters()
        self.lines = list(self._lines())
        if not self.lines:
            raise self.error(1, "the file is empty. Start from the output of qconf, such as qconf -sq all.q.")

    def error(self, number: int, problem: str) -> QconfFileError:
        return Line(self.path, number, "", "").error(problem)

    def _check_characters(self) -> None:
        for pattern, problem in (
            ("\0", "the file is not plain text, and qconf cannot read it. Save it as UTF-8."),
            ("\\A\ufeff", "qconf cannot read a byte order mark. Save the file as UTF-8 without one."),
            ("(?m)^ *+\\w*+ *+\xa0", "the line has a no-break space, which qconf does not take for a space."),
            ("\r", "the line ends in a carriage return, which qconf cannot read. Run dos2unix on the file."),
        ):
            if found := re.search(pattern, self.text):
                raise self.error(self.text.count("\n", 0, found.start()) + 1, problem)

    def _lines(self) -> Iterator[Line]:
        pieces: list[str] = []
        for number, text in enumerate([*self.text.split("\n"), ""], 1):
            pieces.append(text.removesuffix("\\").lstrip(" \t"))
            if not text.endswith("\\"):
                key, *rest = re.split(r"[ \t]+", "".join(pieces).strip(" \t"), maxsplit=1)
                if key and not key.startswith("#"):
                    yield Line(self.path, number - len(pieces) + 1, key, "".join(rest))
                pieces = []
