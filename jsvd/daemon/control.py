"""The commands that `jsvd` sends to a running daemon. A reply is [version, succeeded, data or message]."""

import asyncio
import logging
import time
from pathlib import Path
from typing import Any

from jsvd.daemon import history, revisions
from jsvd.daemon.drain import drain_of, save_drain
from jsvd.daemon.errors import CommandRefused
from jsvd.daemon.first_policy import FirstPolicy
from jsvd.daemon.garbage import collect_soon
from jsvd.daemon.running_policy import RunningPolicy
from jsvd.daemon.service import Service
from jsvd.daemon.status import drain_status, status
from jsvd.policy.errors import Diagnostic, PolicyError
from jsvd.policy.schema import JOB_DEADLINE
from jsvd.process.threads import in_thread
from jsvd.protocol.frames import VERSION, frame
from jsvd.revisions.entry import LoadedBy, LoadReason, PolicyFiles, RevisionEntry
from jsvd.revisions.store import RevisionStore

_FIXED_AT_START = ("socket", "state_dir", "metrics")
_STORE_SECONDS = 2.0  # how long an answer waits for a revision to be written
_SIGNAL = LoadedBy()
_TRUSTED_COMMANDS = {
    "reload": "reload jsvd",
    "drain": "drain jsvd",
    "rollback": "roll the policy back",
    **dict.fromkeys(revisions.COMMANDS, "read stored revisions"),
}
_LOAD_SECONDS = 55.0  # so that one reload stuck on a dead file server does not hold up all later ones

_log = logging.getLogger(__name__)


class Control:
    """Carries out the commands: status, reload, rollback, drain, and queries of the history and revisions."""

    def __init__(self, service: Service) -> None:
        self._service = service
        policy = service.running.policy
        self.revisions = revisions.Revisions(RevisionStore(service.state_dir))
        self._path = policy.path.absolute()
        # What the policy's file said, at the start and when it last loaded. A rollback changes neither.
        self._settings_at_start = self._file_settings = policy.daemon
        self._reloading, self._draining = asyncio.Lock(), asyncio.Lock()
        self._loading: asyncio.Task[RunningPolicy] | None = None
        self._stopping = False
        self.retiring: set[asyncio.Task[None]] = set()
        self.metrics_error: str | None = None

    async def started(self, first: FirstPolicy) -> None:
        """Record the first policy, just before it answers jobs."""
        running, stored = self._service.running, first.stored
        self._service.usage.configure(running)
        self._path = first.path
        self._settings_at_start = self._file_settings = first.settings
        self._service.reload_succeeded = first.file_error is None
        running.is_rollback, running.is_fallback = first.is_rollback, first.file_error is not None
        if stored and first.is_rollback:
            entry = self._entry(running, "rollback", stored.by, stored.origin)
        elif stored:
            entry = self._entry(running, "fallback", first.user, stored.origin)
        else:
            entry = self._entry(running, "start", first.user)
        await self.revisions.write_ahead(entry, running.policy.files)
        self._record(running, entry)

    def stop(self) -> None:
        """Cancel any reload. It would delay the exit, while new jobs are waiting for the next daemon."""
        self._stopping = True
        if self._loading:
            self._loading.cancel()

    async def handle(self, command: str, arguments: dict[str, Any], uid: int) -> bytes:
        trusted = uid in self._service.running.trusted
        result: object
        try:
            if command == "status":
                if trusted:  # so that it says whether the policy in force is stored
                    await self.revisions.settle(_STORE_SECONDS)
                result = status(self._service, self._path, trusted, self.revisions.error, self.metrics_error)
            elif command in history.COMMANDS:
                caller = await self._user_name(uid)
                result = await self._service.recorder.history.query(command, arguments, caller, trusted)
            elif command not in _TRUSTED_COMMANDS:
                raise CommandRefused(f"jsvd has no command {command[:40]!r}: restart it after an upgrade.")
            elif not trusted:
                action = _TRUSTED_COMMANDS[command]
                raise CommandRefused(f"Only root, the daemon's user and trusted_users may {action}.")
            elif command == "drain":
                result = await self._drain(arguments)
            elif command in revisions.COMMANDS:
                result = await self.revisions.answer(command, arguments)
            else:
                sudo_user, name = (_short_text(arguments.get(key)) for key in ("sudo_user", "name"))
                by = LoadedBy(uid, await self._user_name(uid), sudo_user)
                result = await (self.reload(by) if command == "reload" else self._roll_back(name, by))
        except CommandRefused as refusal:
            return frame([VERSION, False, str(refusal)])
        return frame([VERSION, True, result])

    async def _user_name(self, uid: int) -> str | None:
        users = self._service.user_cache
        entry = users.cached(uid)
        system_user = entry.system_user if entry else await users.find(uid, JOB_DEADLINE)
        return system_user.name if system_user else None

    async def reload(self, by: LoadedBy = _SIGNAL) -> dict[str, Any]:
        """The new policy, its modules and its workers load fully before they replace the old."""
        service = self._service
        async with self._reloading:
            old = service.running
            try:
                new = await self._load(self._path, None)
            except CommandRefused:
                raise
            except Exception as error:
                service.reload_succeeded = False
                return {"reloaded": False, **self._not_loaded("reload", error)}
            self._file_settings = new.policy.daemon
            await self._replace(new, self._entry(new, "reload", by))
            service.reload_succeeded = True
        warnings = [
            f"the new {key} takes effect only at a restart"
            for key in _FIXED_AT_START
            if getattr(new.policy.daemon, key) != getattr(self._settings_at_start, key)
        ]
        warnings += new.warnings
        if old.policy.rules and not new.policy.rules:  # the file may have been only partly written
            warnings.append("the new policy has no rules, so every job is accepted")
        if old.is_rollback:
            warnings.append(f"this ends the rollback to revision {old.policy.revision}")
        risk = ", so a restart may bring the rollback back" if old.is_rollback else ""
        return {"reloaded": True, **await self._loaded(new, "is in force", warnings, risk)}

    async def _roll_back(self, name: str | None, by: LoadedBy) -> dict[str, Any]:
        """As a reload, but from stored files. Whether the policy's file loads stays as it was."""
        async with self._reloading:
            entry, files = await self.revisions.to_go_back_to(name)
            try:
                new = await self._load(next(iter(files)), files)
            except CommandRefused:
                raise
            except Exception as error:
                return {"rolled_back": False, **self._not_loaded("rollback", error)}
            new.is_rollback = True
            await self._replace(new, self._entry(new, "rollback", by, entry.origin))
        outcome, risk = "is in force by a rollback", ", so a restart would end the rollback"
        return {"rolled_back": True, **await self._loaded(new, outcome, new.warnings, risk)}

    async def _replace(self, new: RunningPolicy, entry: RevisionEntry) -> None:
        service = self._service
        await self.revisions.write_ahead(entry, new.policy.files)  # the old policy answers jobs meanwhile
        old, service.running = service.running, new
        old.ended_at = time.time()
        self._record(new, entry)
        service.counters.keep({rule.name for rule in new.policy.rules})
        service.user_cache.clear()
        service.recorder.history.configure(new.policy)
        service.usage.configure(new)
        task = asyncio.create_task(old.retire())
        self.retiring.add(task)
        task.add_done_callback(self.retiring.discard)
        task.add_done_callback(lambda _: collect_soon())

    def _entry(
        self, running: RunningPolicy, how: LoadReason, by: LoadedBy, origin: int | None = None
    ) -> RevisionEntry:
        return RevisionEntry(
            revision=running.policy.revision,
            at=time.time(),
            how=how,
            by=by,
            rules=len(running.policy.rules),
            files=len(running.policy.files),
            policy=str(self._path),
            socket=self._file_settings.socket,
            metrics=self._file_settings.metrics,
            origin=origin,
        )

    def _record(self, running: RunningPolicy, entry: RevisionEntry) -> None:
        """The exact time is taken here, between the last job of the old policy and the first of the new."""
        running.loaded_at = time.time()
        self.revisions.add(entry._replace(at=running.loaded_at), running.policy.files)

    async def _loaded(
        self, new: RunningPolicy, outcome: str, warnings: list[str], risk: str
    ) -> dict[str, Any]:
        """`risk` is what follows if the revision cannot be stored."""
        if problem := await self.revisions.settle(_STORE_SECONDS):
            warnings = [*warnings, f"this revision is not stored yet{risk}: {problem}"]
        revision = new.policy.revision
        _log.info("%s", "; ".join([f"revision {revision} {outcome}", *warnings]))
        return {"revision": revision, "rules": len(new.policy.rules), "warnings": warnings}

    def _not_loaded(self, command: str, error: Exception) -> dict[str, Any]:
        collect_soon()
        revision = self._service.running.policy.revision
        errors = list(map(str, error.mistakes)) if isinstance(error, PolicyError) else [repr(error)]
        _log.error("the %s failed, and revision %s stays in force", command, revision)
        for line in "\n".join(errors).splitlines():
            _log.error("%s", line)
        return {"revision": revision, "mistakes": errors}

    async def _load(self, path: Path, stored: PolicyFiles | None) -> RunningPolicy:
        old = self._service.running
        if not self._stopping:
            self._loading = loading = asyncio.create_task(RunningPolicy.load(path, stored, old))
            if not (await asyncio.wait([loading], timeout=_LOAD_SECONDS))[0]:
                loading.cancel()
                await asyncio.wait([loading])
            self._loading = None
            if not loading.cancelled():
                return loading.result()
        if self._stopping:
            raise CommandRefused("jsvd is stopping; it reads the policy when it starts again.")
        late = f"it did not load in {_LOAD_SECONDS:g} s: check the file servers and the directory service."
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
                problem = f"cannot write in {service.state_dir}: {error.strerror}"
                raise CommandRefused(f"Nothing changed: {problem}.") from None
            service.drain = drain
        _log.info("%s", f"draining: {drain.reason}" if drain else "the drain is off")
        return drain_status(drain)


def _short_text(argument: object) -> str | None:
    return None if argument is None else str(argument)[:64]
