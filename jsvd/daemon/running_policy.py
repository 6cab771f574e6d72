"""One revision of the policy with all that runs for it. A reload starts the next before retiring this one."""

from __future__ import annotations

import asyncio
import contextlib
import os
import pwd
import time
from pathlib import Path
from typing import TYPE_CHECKING

from jsvd.cluster.cell import Cell
from jsvd.daemon.lookups import Refresher
from jsvd.daemon.reply_cache import ReplyCache
from jsvd.policy.facts import Reading
from jsvd.policy.load import load_policy
from jsvd.policy.policy import Policy
from jsvd.process.threads import in_thread
from jsvd.rules import BUILTINS
from jsvd.workers.pools import WorkerPools

if TYPE_CHECKING:
    from jsvd.cluster.snapshot import Snapshot
    from jsvd.daemon.cluster import ClusterWatcher

_FIRST_WAIT = 1.0  # for lookups and the snapshot at a start, when jobs may already be waiting
_RELOAD_WAIT = 10.0  # and at a reload, when the old policy still answers


class RunningPolicy:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.loaded_at = time.time()
        self.workers = WorkerPools(policy, policy.daemon.workers)
        self.reply_cache = ReplyCache(policy)
        self.trusted = {0, os.geteuid()}
        self.trusted_names: dict[str, int] = {}
        self.readings: dict[str, Reading] = {}
        self.refreshers: dict[str, Refresher] = {}
        self.watcher: ClusterWatcher | None = None
        self.needs_groups = "groups" in policy.dependencies.reads
        self.in_flight = 0
        self._watching: asyncio.Task[None] | None = None
        self._cluster_age = float(policy.cluster.max_age) if policy.cluster else 0.0

    @classmethod
    async def load(cls, path: Path, previous: RunningPolicy) -> RunningPolicy:
        generation = cls(await in_thread(lambda: load_policy(path, BUILTINS)))
        await generation.start(previous)
        return generation

    async def start(self, previous: RunningPolicy | None = None) -> None:
        """Raises PolicyError, leaving nothing running."""
        names = self.policy.daemon.trusted_users
        # An outage of the directory looks like a deleted user, and must not cost qmaster its trust.
        known = (previous.trusted_names if previous else {}) | await in_thread(lambda: _uids(names))
        self.trusted_names = {name: known[name] for name in names if name in known}
        self.trusted.update(self.trusted_names.values())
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
        """What is amiss in a policy that loaded."""
        settings = self.policy.daemon
        named = settings.trusted_users if "trusted_users" in settings.model_fields_set else []
        found = [
            f"the trusted user {name} does not exist" for name in named if name not in self.trusted_names
        ]
        for name, refresher in self.refreshers.items():
            if refresher.error:
                found.append(f"lookup {name} failed: {refresher.error}")
            elif name not in self.readings:
                found.append(f"lookup {name} has not answered yet")
        if self.watcher and self.watcher.error:
            found.append(f"the cluster cannot be read: {self.watcher.error}")
        return found

    def snapshot(self, now: float) -> Snapshot | None:
        """The cluster snapshot, unless it is stale."""
        snapshot = self.watcher.snapshot if self.watcher else None
        return snapshot if snapshot and now - snapshot.taken_at <= self._cluster_age else None

    async def retire(self) -> None:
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
            self.refreshers[name] = Refresher(
                name, settings, directory, self.readings, old.failures if old else 0
            )

    def _start_watcher(self, previous: RunningPolicy | None) -> None:
        if (settings := self.policy.cluster) is None:
            return
        from jsvd.daemon.cluster import ClusterWatcher

        cell = Cell(settings.root, settings.cell, settings.port, float(settings.timeout))
        self.watcher = ClusterWatcher(cell, float(settings.refresh), float(settings.usage_refresh))
        old = previous.policy.cluster if previous else None
        if (
            previous
            and previous.watcher
            and old
            and (old.root, old.cell, old.port) == (cell.root, cell.cell, cell.port)
        ):
            self.watcher.snapshot = previous.watcher.snapshot
        self._watching = asyncio.create_task(self.watcher.run())


def _uids(names: list[str]) -> dict[str, int]:
    uids = {}
    for name in names:
        with contextlib.suppress(KeyError, ValueError):
            uids[name] = pwd.getpwnam(name).pw_uid
    return uids
