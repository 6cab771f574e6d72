"""The directory `revisions` in the state directory.

Each entry is one file, `000012.revision`: a line of JSON, and then the policy's files as gzipped msgpack.
There is no index, so damage to one file loses nothing else. An empty `000012.pinned` beside the newest entry
says that it is a rollback which still lasts. It is a separate file so that a reload can remove it even on a
full disk.

An entry has the exact time at which its policy came into force, so it can be written only afterwards. So that
a crash in between does not lose it, a copy is written beforehand as `000012.ahead`, which only `recover`
reads.
"""

import contextlib
import json
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pydantic import TypeAdapter

from jsvd.revisions.entry import FILES_LIMIT, RevisionEntry, RevisionError, RevisionLog, unpack_files

FORMAT_VERSION = 1
MAX_ENTRIES, MAX_BYTES = 10_000, 256 << 20

_NAME = re.compile(r"([0-9]{6}|[1-9][0-9]{6,11})\.revision")
_HEADER_LIMIT = 1 << 16
_ENTRY = TypeAdapter(RevisionEntry)


class _LaterFormat(RevisionError):
    """A later release wrote the file, so it must be left as it is."""


class RevisionStore:
    """Every method waits for the disk. Those that read raise RevisionError, and those that write OSError."""

    def __init__(self, state_dir: Path) -> None:
        self.directory = state_dir / "revisions"

    def numbers(self) -> list[int]:
        """Oldest first; none if the directory cannot be read."""
        try:
            return self._numbers()
        except OSError:
            return []

    def _numbers(self) -> list[int]:
        return sorted(int(match[1]) for match in map(_NAME.fullmatch, os.listdir(self.directory)) if match)

    def log(self) -> RevisionLog:
        log: RevisionLog = dict.fromkeys(self.numbers())
        for number in log:
            with contextlib.suppress(RevisionError), self._open(number) as (entry, _):
                log[number] = entry
        return log

    def read(self, number: int) -> tuple[RevisionEntry, bytes]:
        """The entry and its packed files."""
        with self._open(number) as (entry, file):
            return entry, file.read(2 * FILES_LIMIT)

    def is_pinned(self, number: int) -> bool:
        return os.path.exists(self._path(number, "pinned"))

    def unpin(self) -> None:
        self.drop_ahead()  # which may be a rollback too
        for marker in self.directory.glob("*.pinned"):
            marker.unlink()
            self._sync()

    def write_ahead(self, entry: RevisionEntry, packed: bytes) -> None:
        """It need only outlive this process, so it does not wait for the disk to confirm it."""
        _write(self._path(self._next_number(), "ahead"), entry, packed, sync=False)

    def drop_ahead(self) -> None:
        for copy in self.directory.glob("*.ahead"):
            copy.unlink(missing_ok=True)

    def recover(self) -> None:
        """Add the entry that a daemon wrote ahead and did not live to add. Raises either kind of error."""
        number = max(self.numbers(), default=0) + 1
        if os.path.exists(self._path(number, "ahead")):
            with self._open(number, "ahead") as (entry, file):
                packed = file.read(2 * FILES_LIMIT)
            unpack_files(packed)  # the crash may have cut it short
            self.add(entry, packed)

    def add(self, entry: RevisionEntry, packed: bytes) -> None:
        """A power cut leaves either the whole entry or none of it."""
        number = self._next_number()
        draft, marker = self.directory / "draft", self._path(number, "pinned")
        try:
            _write(draft, entry, packed, sync=True)
            if entry.how == "rollback":
                marker.touch(0o600)
            else:
                marker.unlink(missing_ok=True)
            draft.replace(self._path(number))
        finally:
            draft.unlink(missing_ok=True)
        self._sync()
        with contextlib.suppress(OSError):  # the entry is stored, and the next one prunes again
            self._prune(number)
            self.drop_ahead()

    def _next_number(self) -> int:
        """Makes the directory. A failure to list it is raised, or the first entry would be overwritten."""
        self.directory.mkdir(0o700, exist_ok=True)
        self.directory.chmod(0o700)
        return max(self._numbers(), default=0) + 1

    def _prune(self, newest: int) -> None:
        """Remove old markers, and the oldest entries that are over the limits."""
        for marker in set(self.directory.glob("*.pinned")) - {self._path(newest, "pinned")}:
            marker.unlink()
        size = 0
        for count, number in enumerate(reversed(self.numbers()), 1):
            size += self._path(number).lstat().st_size
            if (
                number != newest
                and (count > MAX_ENTRIES or size > MAX_BYTES)
                and not self._has_later_format(number)
            ):
                with contextlib.suppress(OSError):
                    self._path(number).unlink()

    def _has_later_format(self, number: int) -> bool:
        try:
            with self._open(number):
                return False
        except RevisionError as error:
            return isinstance(error, _LaterFormat)

    @contextlib.contextmanager
    def _open(self, number: int, suffix: str = "revision") -> Iterator[tuple[RevisionEntry, BinaryIO]]:
        path = self._path(number, suffix)
        try:
            with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
                about = os.fstat(file.fileno())
                if not stat.S_ISREG(about.st_mode):
                    raise RevisionError(f"{path} is not a plain file")
                if about.st_uid not in (0, os.geteuid()):  # it holds code that this process would run
                    raise RevisionError(f"{path} belongs to another user")
                header = json.loads(file.readline(_HEADER_LIMIT))
                if (version := header.pop("version")) > FORMAT_VERSION:
                    raise _LaterFormat(
                        f"{path} has version {version} of the format, which needs a later jsvd"
                    )
                yield _ENTRY.validate_python(header), file
        except OSError as error:
            raise RevisionError(f"{path} cannot be read: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise RevisionError(f"{path} is damaged") from None

    def _path(self, number: int, suffix: str = "revision") -> Path:
        return self.directory / f"{number:06}.{suffix}"

    def _sync(self) -> None:
        directory = os.open(self.directory, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)


def _write(path: Path, entry: RevisionEntry, packed: bytes, sync: bool) -> None:
    header = {"version": FORMAT_VERSION, **entry._asdict(), "by": entry.by._asdict()}
    path.unlink(missing_ok=True)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.writelines([json.dumps(header).encode(), b"\n", packed])
        if sync:
            file.flush()
            os.fsync(file.fileno())
