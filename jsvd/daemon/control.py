"""The commands that `jsvd` sends to a running daemon. A reply is [version, succeeded, data or message]."""

import asyncio
import logging
import os
import time
from dataclasses import asdict
from typing import Any

from jsvd.daemon import history
from jsvd.daemon.drain import Drain, drain_of, save_drain
from jsvd.daemon.errors import CommandRefused
from jsvd.daemon.garbage import sweep_soon
from jsvd.daemon.running_policy import RunningPolicy
from jsvd.daemon.service import Service
from jsvd.policy.errors import Diagnostic, PolicyError
from jsvd.policy.schema import JOB_DEADLINE
from jsvd.process.threads import in_thread
from jsvd.protocol.frames import VERSION, frame

_FIXED_AT_START = ("socket", "state_dir", "metrics")
_LOAD_SECONDS = 55.0  # so that one reload stuck on a dead file server does not hold up all later ones

_log = logging.getLogger(__name__)


class Control:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._first = service.generation.policy.daemon
        self._reloading, self._draining = asyncio.Lock(), asyncio.Lock()
        self._loading: asyncio.Task[RunningPolicy] | None = None
        self._stopping = False
        self.retiring: set[asyncio.Task[None]] = set()
        self.metrics_error: str | None = None

    def stop(self) -> None:
        """Give up reloads, which would keep the daemon from ending while jobs wait for the next."""
        self._stopping = True
        if self._loading:
            self._loading.cancel()

    async def handle(self, command: str, arguments: dict[str, Any], uid: int) -> bytes:
        trusted = uid in self._service.generation.trusted
        result: object
        try:
            if command == "status":
                result = self.status(trusted)
            elif command in history.COMMANDS:
                result = await self._service.recorder.history.query(
                    command, arguments, await self._name(uid), trusted
                )
            elif command not in ("reload", "drain"):
                raise CommandRefused(
                    f"This daemon has no command {command[:40]!r}: restart it after an upgrade."
                )
            elif not trusted:
                raise CommandRefused(f"Only root, the daemon's user and trusted_users may {command} jsvd.")
            else:
                result = await (self.reload() if command == "reload" else self._drain(arguments))
        except CommandRefused as refusal:
            return frame([VERSION, False, str(refusal)])
        return frame([VERSION, True, result])

    async def _name(self, uid: int) -> str | None:
        accounts = self._service.user_cache
        entry = accounts.cached(uid)
        account = entry.account if entry else await accounts.find(uid, JOB_DEADLINE)
        return account.name if account else None

    async def reload(self) -> dict[str, Any]:
        """The new policy, its modules and its workers load fully before they replace the old."""
        service = self._service
        async with self._reloading:
            old = service.generation
            try:
                new = await self._load(old)
            except CommandRefused:
                raise
            except Exception as error:
                service.reload_succeeded = False
                sweep_soon()
                mistakes = list(map(str, error.mistakes)) if isinstance(error, PolicyError) else [repr(error)]
                _log.error("the reload failed, and revision %s stays in force", old.policy.revision)
                for line in "\n".join(mistakes).splitlines():
                    _log.error("%s", line)
                return {"reloaded": False, "revision": old.policy.revision, "mistakes": mistakes}
            service.generation, service.reload_succeeded = new, True
            service.counters.keep({rule.name for rule in new.policy.rules})
            service.user_cache.clear()
            service.recorder.history.configure(new.policy)
            task = asyncio.create_task(old.retire())
            self.retiring.add(task)
            task.add_done_callback(self.retiring.discard)
            task.add_done_callback(lambda _: sweep_soon())
        warnings = [
            f"the new {key} takes effect only at a restart"
            for key in _FIXED_AT_START
            if getattr(new.policy.daemon, key) != getattr(self._first, key)
        ]
        warnings += new.warnings
        if old.policy.rules and not new.policy.rules:  # as a file is while it is being written
            warnings.append("the new policy has no rules, so every job is accepted")
        _log.info("%s", "; ".join([f"revision {new.policy.revision} is in force", *warnings]))
        return {
            "reloaded": True,
            "revision": new.policy.revision,
            "rules": len(new.policy.rules),
            "warnings": warnings,
        }

    async def _load(self, old: RunningPolicy) -> RunningPolicy:
        path = old.policy.path
        if not self._stopping:
            self._loading = loading = asyncio.create_task(RunningPolicy.load(path, old))
            if not (await asyncio.wait([loading], timeout=_LOAD_SECONDS))[0]:
                loading.cancel()
                await asyncio.wait([loading])
            self._loading = None
            if not loading.cancelled():
                return loading.result()
        if self._stopping:
            raise CommandRefused("jsvd is stopping; it reads the policy when it starts again.")
        late = f"it did not load in {_LOAD_SECONDS:g} s: see to the file servers and the user directory."
        raise PolicyError([Diagnostic(str(path), None, None, "", late)])

    async def _drain(self, arguments: dict[str, Any]) -> dict[str, Any] | None:
        service = self._service
        try:
            drain = drain_of(arguments, time.time()) if arguments else None
        except (LookupError, TypeError, ValueError) as error:
            raise CommandRefused(f"The drain cannot be read: {error}.") from None
        async with self._draining:
            try:
                await in_thread(lambda: save_drain(service.state_dir, drain))
            except OSError as error:
                raise CommandRefused(
                    f"Nothing changed: cannot write in {service.state_dir}: {error.strerror}."
                ) from None
            service.drain = drain
        _log.info("%s", f"draining: {drain.reason}" if drain else "the drain is off")
        return _described(drain)

    def status(self, trusted: bool) -> dict[str, Any]:
        """What went wrong with a lookup may name a secret, so only trusted peers are told."""
        service, now = self._service, time.time()
        generation, drain = service.generation, service.draining(now)
        policy, readings, watcher = generation.policy, generation.readings, generation.watcher
        history_state = service.recorder.history.status()

        def told(error: str | None) -> str | None:
            return error if trusted or error is None else "(ask your administrator)"

        return {
            "pid": os.getpid(),
            "uid": os.geteuid(),
            "started_at": service.started_at,
            "trusted": trusted,
            "trusted_uids": sorted(generation.trusted),
            "deadline": JOB_DEADLINE,
            "state_dir": str(service.state_dir.absolute()),
            "policy": str(policy.path.absolute()),
            "revision": policy.revision,
            "mode": "audit" if policy.audit else "enforce",
            "rules": len(policy.rules),
            "loaded_at": generation.loaded_at,
            "last_reload_successful": service.reload_succeeded,
            "submissions": sum(service.recorder.counts.submissions.values()),
            "drain": _described(drain),
            "history": history_state | {"error": told(history_state["error"])},
            "metrics_error": self.metrics_error,
            "workers": {
                name: {
                    "size": pool.size,
                    "idle": len(pool.idle),
                    "busy": pool.busy,
                    "restarts": pool.restarts.total(),
                }
                for name, pool in generation.workers.pools.items()
            },
            "lookups": {
                name: {
                    "age": now - readings[name].at if name in readings else None,
                    "usable": name in readings and now - readings[name].at <= policy.max_ages[name],
                    "error": told(refresher.error),
                }
                for name, refresher in generation.refreshers.items()
            },
            "cluster": watcher
            and {
                "age": watcher.snapshot and now - watcher.snapshot.taken_at,
                "usable": generation.snapshot(now) is not None,
                "error": told(watcher.error),
            },
        }


def _described(drain: Drain | None) -> dict[str, Any] | None:
    return {**asdict(drain), "reason": drain.reason} if drain else None
