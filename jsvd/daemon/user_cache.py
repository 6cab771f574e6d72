"""A cache of users' groups. Only a user's first job in an hour waits; others refresh it in the background."""

import asyncio
import time
from typing import NamedTuple

from jsvd.lookups.users import SystemUser, find_user
from jsvd.process.threads import in_thread

_WAIT_SECONDS = 1.0
_FRESH = 300.0  # seconds until a user is looked up again
_RETRY = 5.0  # the same, after a failure
# An entry is used this long even if lookups fail, because an outage of the directory service looks the same
# as a deleted user.
_KEPT = 3600.0
_SIZE = 50_000
_THREADS = 16  # for names and for uids separately, so that untrusted peers cannot take qmaster's threads


class CachedUser(NamedTuple):
    system_user: SystemUser | None  # None if the lookup failed
    found_at: float
    due: float  # when to look the user up again


class UserCache:
    """Finds users by name for a trusted peer's jobs, and by uid for untrusted peers."""

    def __init__(self) -> None:
        self._entries: dict[str | int, CachedUser] = {}
        self._pending: dict[str | int, asyncio.Future[SystemUser | None]] = {}

    def cached(self, user: str | int) -> CachedUser | None:
        """The entry, without waiting. An old one is still returned while it is refreshed."""
        entry = self._entries.get(user)
        if entry is not None and (now := time.monotonic()) > entry.due:
            if entry.system_user is None or now - entry.found_at > _KEPT:
                del self._entries[user]
                return None
            self._start(user)
        return entry

    async def find(self, user: str | int, seconds: float) -> SystemUser | None:
        try:
            async with asyncio.timeout(min(seconds, _WAIT_SECONDS)):
                while not (lookup := self._start(user)):  # all threads are in use
                    await asyncio.wait(list(self._pending.values()), return_when=asyncio.FIRST_COMPLETED)
                await asyncio.wait([lookup])
        except TimeoutError:
            if user not in self._entries:  # so that this user's next jobs do not hold up qmaster as well
                now = time.monotonic()
                self._keep(user, CachedUser(None, now, now + _RETRY))
        entry = self._entries.get(user)
        return entry.system_user if entry else None

    def clear(self) -> None:
        self._entries.clear()

    def _start(self, user: str | int) -> asyncio.Future[SystemUser | None] | None:
        if user not in self._pending and sum(type(other) is type(user) for other in self._pending) < _THREADS:
            lookup = self._pending[user] = in_thread(lambda: find_user(user))
            lookup.add_done_callback(lambda _: self._store(user))
        return self._pending.get(user)

    def _store(self, user: str | int) -> None:
        lookup, now = self._pending.pop(user), time.monotonic()
        found, old = None if lookup.exception() else lookup.result(), self._entries.pop(user, None)
        if found is None and old is not None and now - old.found_at < _KEPT:
            self._keep(user, old._replace(due=now + _RETRY))
        else:
            self._keep(user, CachedUser(found, now, now + (_FRESH if found else _RETRY)))

    def _keep(self, user: str | int, entry: CachedUser) -> None:
        self._entries[user] = entry
        if len(self._entries) > _SIZE:
            del self._entries[next(iter(self._entries))]
