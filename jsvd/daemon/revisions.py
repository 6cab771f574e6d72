"""The daemon's side of the store of revisions. All work on the disk is done in threads, so no job waits."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from jsvd.daemon.errors import CommandRefused
from jsvd.process.threads import in_thread
from jsvd.revisions import find
from jsvd.revisions.entry import (
    PolicyFiles,
    RevisionEntry,
    RevisionError,
    RevisionLog,
    pack_files,
    unpack_files,
)
from jsvd.revisions.store import RevisionStore

T = TypeVar("T")
COMMANDS = ("policy-log", "policy-files")

_RETRY_SECONDS = 10.0
_DISK_SECONDS = 20.0
_AHEAD_SECONDS = 1.0
_STOP_SECONDS = 0.5
_MAX_UNSAVED = 100
_PAGE = 1 << 20

_log = logging.getLogger(__name__)


class Revision(NamedTuple):
    entry: RevisionEntry
    files: PolicyFiles


class Revisions:
    """Stores each policy that comes into force, and answers questions about them.

    A revision that cannot be written stays in memory, where commands still find it, and is tried again.
    `error` then says why.
    """

    def __init__(self, store: RevisionStore) -> None:
        self.error: str | None = None
        self._store = store
        self._unsaved: list[Revision] = []
        self._turn = asyncio.Lock()  # so that a reader sees each revision once: stored, or unsaved
        self._added, self._tried = asyncio.Event(), asyncio.Event()
        self._tried.set()
        self._writing: asyncio.Task[None] | None = None

    async def write_ahead(self, entry: RevisionEntry, files: PolicyFiles) -> None:
        """Call this just before the policy comes into force, and `add` just after, which reports failures."""

        def write() -> None:
            if not self._is_newest(entry, files):
                self._store.write_ahead(entry, pack_files(files))

        with contextlib.suppress(OSError, RevisionError, TimeoutError):
            async with asyncio.timeout(_AHEAD_SECONDS), self._turn:
                await in_thread(write)

    def add(self, entry: RevisionEntry, files: PolicyFiles) -> None:
        # When there are too many, the oldest stay, since one may be in the middle of being written.
        self._unsaved[_MAX_UNSAVED - 1 :] = []
        self._unsaved.append(Revision(entry, files))
        self._tried.clear()
        self._added.set()
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._keep_writing())

    async def close(self) -> None:
        """A short wait only, since jobs are waiting for the next daemon."""
        if self._unsaved:
            self._tried.clear()
            self._added.set()
            await self.settle(_STOP_SECONDS)
        if self._writing:
            self._writing.cancel()

    async def settle(self, seconds: float) -> str | None:
        """Wait for what was added to be written. Return the reason if it is not."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._tried.wait(), seconds)
        slow = f"{self._store.directory} is slow to write"
        return self.error or (slow if self._unsaved else None)

    async def _keep_writing(self) -> None:
        while self._unsaved:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._added.wait(), _RETRY_SECONDS)
            self._added.clear()
            async with self._turn:
                error = await self._write_unsaved()
            if error and error != self.error:
                _log.error("the policy in force is not stored: %s", error)
            elif self.error and not error:
                _log.info("revisions are stored again")
            self.error = error
            if not self._added.is_set():
                self._tried.set()

    async def _write_unsaved(self) -> str | None:
        error = None
        while self._unsaved:
            try:
                await in_thread(self._write_oldest)
                error = None
            except OSError as failure:
                if self._unsaved[-1].entry.how != "rollback":  # a restart must not bring an ended one back
                    with contextlib.suppress(OSError):
                        await in_thread(self._store.unpin)
                return f"cannot write in {self._store.directory}: {failure.strerror}"
            except RevisionError as failure:  # too large, so another try is of no use
                error = str(failure)
            del self._unsaved[0]
        return error

    def _write_oldest(self) -> None:
        entry, files = self._unsaved[0]
        if self._is_newest(entry, files):
            self._store.drop_ahead()
            return
        try:
            packed = pack_files(files)
        except RevisionError:
            self._store.add(entry, b"")  # or the entry before it would seem to be still in force
            raise
        self._store.add(entry, packed)

    def _is_newest(self, entry: RevisionEntry, files: PolicyFiles) -> bool:
        """A restart or a reload that changes nothing adds no entry, so it cannot push out the real ones."""
        with contextlib.suppress(RevisionError):
            number = max(self._store.numbers(), default=0)
            last, packed = self._store.read(number)
            same_pin = self._store.is_pinned(number) == (entry.how == "rollback")
            return same_pin and _essence(last) == _essence(entry) and unpack_files(packed) == files
        return False

    async def answer(self, command: str, arguments: dict[str, Any]) -> dict[str, Any]:
        match command, arguments:
            case "policy-log", {"limit": int(limit)} if limit > 0:
                log = await self._read(self._whole_log)
                entries = [_described(log, number) for number in list(log)[-limit:]]
                return {"entries": entries, "total": len(log), "error": self.error}
            case "policy-files", {"offset": int(offset), **which} if offset >= 0:
                return await self._read(lambda: self._page(which, offset))
        raise CommandRefused("The request cannot be read: restart jsvd after an upgrade.")

    async def to_go_back_to(self, name: str | None) -> Revision:
        """The named revision, or the previous one. Its entry's `origin` is always set."""

        def read() -> Revision:
            log = self._whole_log()
            number = find.previous(log) if name is None else find.named(log, name)
            entry, packed = self._packed(number)
            try:
                return Revision(entry._replace(origin=entry.origin or number), unpack_files(packed))
            except RevisionError as error:
                raise RevisionError(f"Revision {entry.revision} cannot be used: {error}.") from None

        return await self._read(read)

    async def _read(self, work: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(_DISK_SECONDS), self._turn:
                return await in_thread(work)
        except TimeoutError:
            raise CommandRefused(f"{self._store.directory} does not answer: check its file system.") from None
        except RevisionError as error:
            raise CommandRefused(str(error)) from None

    def _numbered_unsaved(self) -> dict[int, Revision]:
        return dict(enumerate(self._unsaved, max(self._store.numbers(), default=0) + 1))

    def _whole_log(self) -> RevisionLog:
        return {
            **self._store.log(),
            **{number: one.entry for number, one in self._numbered_unsaved().items()},
        }

    def _packed(self, number: int) -> tuple[RevisionEntry, bytes]:
        try:
            if unsaved := self._numbered_unsaved().get(number):
                return unsaved.entry, pack_files(unsaved.files)
            return self._store.read(number)
        except RevisionError as error:
            raise RevisionError(f"That revision is not available: {error}.") from None

    def _page(self, which: dict[Any, Any], offset: int) -> dict[str, Any]:
        """Part of a revision's packed files, since a frame is limited."""
        log = self._whole_log()
        match which:
            case {"number": int(number)}:
                pass
            case {"name": str(name)}:
                number = find.named(log, name)
            case {"at": int(moment) | float(moment)}:
                number = find.in_force_at(log, moment)
            case _:
                number = max(log, default=0)
        _, packed = self._packed(number)
        page = {"entry": _described(log, number), "part": packed[offset : offset + _PAGE]}
        return page | {"size": len(packed), "error": self.error}


def _essence(entry: RevisionEntry) -> tuple[object, ...]:
    how = "reload" if entry.how == "start" else entry.how
    return entry.revision, how, entry.origin, entry.policy, entry.socket, entry.metrics


def _described(log: RevisionLog, number: int) -> dict[str, Any]:
    """Only the number, for an entry that cannot be read."""
    if (entry := log.get(number)) is None:
        return {"number": number, "revision": None}
    following = log.get(number + 1)
    return {
        "number": number,
        "revision": entry.revision,
        "loaded_at": entry.at,
        "replaced_at": following and following.at,
        "in_force": number == next(reversed(log)),
        "how": entry.how,
        **entry.by._asdict(),
        "rules": entry.rules,
        "files": entry.files,
    }
