"""One revision of the policy, with everything that runs for it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import pwd
import time
from pathlib import Path
from typing import TYPE_CHECKING

from jsvd.daemon.lookups import Refresher
from jsvd.daemon.reply_cache import ReplyCache
from jsvd.daemon.scans import Scans
from jsvd.policy.cell import cell_of
from jsvd.policy.facts import LookupReading
from jsvd.policy.load import load_policy
from jsvd.policy.policy import Policy
from jsvd.process.threads import in_thread
from jsvd.revisions.entry import PolicyFiles
from jsvd.rules import BUILTINS
from jsvd.workers.pools import WorkerPools

if TYPE_CHECKING:
    from jsvd.cluster.snapshot import Snapshot
    from jsvd.daemon.cluster import ClusterWatcher

# Seconds to wait for the first values of lookups and the first snapshot.
_FIRST_WAIT = 1.0  # at a start, jobs may already be waiting
_RELOAD_WAIT = 10.0  # at a reload, the old policy still answers them


class RunningPolicy:
    """A policy with its workers, lookups, cluster watcher, reply cache and trusted users.

    A reload starts a new one before it retires the old one. A job uses the one that was in force when it
    arrived, so no job sees parts of two policies.
    """

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.loaded_at = time.time()
        self.ended_at: float | None = None  # when another replaced it
        self.is_rollback = False
        self.is_fallback = False  # the daemon started from it, because the policy's file did not load
        self.workers = WorkerPools(policy, policy.daemon.workers)
        self.reply_cache = ReplyCache(policy)
        self.trusted = {0, os.geteuid()}
        self._trusted_names: dict[str, int] = {}
        self.readings: dict[str, LookupReading] = {}
        self.refreshers: dict[str, Refresher] = {}
        self.watcher: ClusterWatcher | None = None
        self.needs_groups = "groups" in policy.dependencies.reads
        self.in_flight = 0  # jobs that are waiting for a worker or for their user's groups
        self.scans = Scans()
        self.qmaster_turn = asyncio.Lock()
        """Held by the child that reads from qmaster, so that jsvd keeps at most one of its threads busy."""
        self.retired = asyncio.Event()
        self._watching: asyncio.Task[None] | None = None
        self._cluster_age = float(policy.cluster.max_age) if policy.cluster else 0.0

    @classmethod
    async def load(cls, path: Path, stored: PolicyFiles | None, previous: RunningPolicy) -> RunningPolicy:
        running = cls(await in_thread(lambda: load_policy(path, BUILTINS, stored)))
        await running.start(previous)
        return running

    async def start(self, previous: RunningPolicy | None = None) -> None:
        """Start the workers and refreshers. On failure, raise PolicyError and leave nothing running."""
        names = self.policy.daemon.trusted_users
        # An outage of the directory service looks like a deleted user. Keep the uids that we knew, so that
        # qmaster stays trusted.
        known = (previous._trusted_names if previous else {}) | await in_thread(lambda: _uids(names))
        self._trusted_names = {name: known[name] for name in names if name in known}
        self.trusted.update(self._trusted_names.values())
        if previous:
            self.scans, self.qmaster_turn = previous.scans, previous.qmaster_turn
        self._start_lookups(previous)
        self._start_watcher(previous)
        try:
            await self.workers.start()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_RELOAD_WAIT if previous else _FIRST_WAIT):
                    for refresher in self.refreshers.values():
                        await refresher.tried.wait()
                    while self.watcher and not (self.watcher.snapshot or self.watcher.error):
                        await asyncio.sleep(0.01)
        except BaseException:
            await self.retire()
            raise

    @property
    def warnings(self) -> list[str]:
        """Problems that did not stop the policy from loading."""
        settings = self.policy.daemon
        named = settings.trusted_users if "trusted_users" in settings.model_fields_set else []
        found = list(map(str, self.policy.warnings))
        found += [
            f"the trusted user {name} does not exist" for name in named if name not in self._trusted_names
        ]
        for name, refresher in self.refreshers.items():
            if refresher.error:
                found.append(f"lookup {name} failed: {refresher.error}")
            elif name not in self.readings:
                found.append(f"lookup {name} has not answered yet")
        if self.watcher and self.watcher.error:
            found.append(f"the cluster cannot be read: {self.watcher.error}")
        return found

    def snapshot(self, steady: float) -> Snapshot | None:
        """The cluster snapshot, unless it is stale at this time on the steady clock."""
        watcher = self.watcher
        return watcher.snapshot if watcher and steady - watcher.read_at <= self._cluster_age else None

    def has_usable(self, lookup: str, steady: float) -> bool:
        """Whether the lookup has loaded, and is not too old at this time on the steady clock."""
        return lookup in self.readings and steady - self.readings[lookup].at <= self.policy.max_ages[lookup]

    async def retire(self) -> None:
        """Wait for the jobs that still use this policy, and then stop everything."""
        self.retired.set()
        while self.in_flight:
            await asyncio.sleep(0.01)
        for refresher in self.refreshers.values():
            refresher.stop()
        await self.workers.close()
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])

    def _start_lookups(self, previous: RunningPolicy | None) -> None:
        """A lookup that reads the same thing in the same way keeps its last good value."""
        timing = {"refresh", "timeout", "max_age"}
        for name, settings in self.policy.lookups.items():
            old = previous.refreshers.get(name) if previous else None
            same = old and old.settings.model_dump(exclude=timing) == settings.model_dump(exclude=timing)
            if same and previous and name in previous.readings:
                self.readings[name] = previous.readings[name]
            directory = self.policy.path.absolute().parent
            self.refreshers[name] = Refresher(name, settings, directory, self.readings)
            self.refreshers[name].failures = old.failures if old else 0

    def _start_watcher(self, previous: RunningPolicy | None) -> None:
        if (settings := self.policy.cluster) is None:
            return
        from jsvd.daemon.cluster import ClusterWatcher

        cell = cell_of(self.policy)
        self.watcher = ClusterWatcher(
            cell, float(settings.refresh), float(settings.usage_refresh), self.qmaster_turn
        )
        old = previous.policy.cluster if previous else None
        same_cell = old and (old.root, old.cell, old.port) == (cell.root, cell.cell, cell.port)
        if same_cell and previous and previous.watcher:
            self.watcher.snapshot, self.watcher.read_at = previous.watcher.snapshot, previous.watcher.read_at
        self._watching = asyncio.create_task(self.watcher.run())


def _uids(names: list[str]) -> dict[str, int]:
    uids = {}
    for name in names:
        with contextlib.suppress(KeyError, ValueError):
            uids[name] = pwd.getpwnam(name).pw_uid
    return uids
