"""Chooses the policy to start with: a rollback that lasts, the file, or the last one in force."""

import contextlib
import logging
import os
import pwd
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jsvd.daemon.running_policy import RunningPolicy
from jsvd.daemon.service import Service
from jsvd.job.errors import JsvdError
from jsvd.policy.errors import PolicyError
from jsvd.policy.files import Files
from jsvd.policy.load import load_policy
from jsvd.policy.policy import Policy
from jsvd.policy.schema import DaemonSettings
from jsvd.revisions.entry import LoadedBy, PolicyFiles, RevisionEntry, RevisionError, unpack_files
from jsvd.revisions.store import RevisionStore
from jsvd.rules import BUILTINS

# Loose, since the mistake may be in this very line. A wrong match holds no revision of this policy.
_STATE_DIR = re.compile(r"""(?m)^[^#\n]*?state[\w-]*["']?[ \t]*=[ \t]*(?:["']+([^"'\n]+)|([^\s#,}]+))""")
_POINTER = "state_dir"

_log = logging.getLogger(__name__)


class _Last(NamedTuple):
    """The newest entry of a store. Its `origin` is always set."""

    state_dir: Path
    entry: RevisionEntry
    files: PolicyFiles
    is_pinned: bool


class FirstPolicy:
    """`policy` is the one to try first, and `start` goes on to the other if its workers do not load.

    Raises the file's own error if there is nothing else to start from.
    """

    def __init__(self, path: Path, loaded: Policy | JsvdError, state_dir: Path | None) -> None:
        self.path = path
        self.file_error = None if isinstance(loaded, Policy) else loaded
        self.stored: RevisionEntry | None = None  # the entry that `policy` comes from, unless it is the file
        self.is_rollback = False
        self.user = LoadedBy(os.geteuid())
        self.settings: DaemonSettings  # the file's, as they were when it last loaded
        self._problems: list[str] = []
        with contextlib.suppress(KeyError):
            self.user = LoadedBy(os.geteuid(), pwd.getpwuid(os.geteuid()).pw_name)
        if isinstance(loaded, Policy):
            self.state_dir = state_dir or path.parent / loaded.daemon.state_dir
            self.settings = loaded.daemon
            last = self._last_in(self.state_dir)
        else:
            found = filter(None, map(self._last_in, [state_dir] if state_dir else _state_dirs(path)))
            if (last := max(found, key=lambda one: one.entry.at, default=None)) is None:
                raise self._failure()
            self.state_dir = last.state_dir
        self._choices = self._in_order(loaded if isinstance(loaded, Policy) else None, last)
        self.policy = self._next()
        if self.stored and not isinstance(loaded, Policy):
            addresses = {"socket": self.stored.socket, "metrics": self.stored.metrics}
            self.settings = self.policy.daemon.model_copy(update=addresses)

    async def start(self, service: Service) -> None:
        """`service.running` holds `policy`, and is not yet started."""
        while True:
            try:
                await service.running.start()
                break
            except PolicyError as error:
                if self.stored:
                    self._cannot_use(self.stored, error)
                else:
                    self.file_error = error
            self.policy = self._next()
            service.running = RunningPolicy(self.policy)
            service.recorder.history.configure(self.policy)
        self._leave_pointer()
        revision = self.policy.revision
        for problem in self._problems:
            _log.warning("%s", problem)
        if self.file_error:
            _log.error(
                "%s does not load, so jsvd starts from revision %s, the last in force", self.path, revision
            )
            for line in str(self.file_error).splitlines():
                _log.error("%s", line)
        if self.is_rollback:
            _log.warning("revision %s is in force by a rollback, until the next reload", revision)

    def _in_order(self, file: Policy | None, last: _Last | None) -> Iterator[Policy]:
        if last and last.is_pinned:
            yield from self._load(last)
        if file:
            self.stored, self.is_rollback = None, False
            yield file
        # The same files would only fail again.
        if last and not last.is_pinned and not (file and file.files == last.files):
            yield from self._load(last)

    def _load(self, last: _Last) -> Iterator[Policy]:
        try:
            policy = load_policy(next(iter(last.files)), BUILTINS, last.files)
        except PolicyError as error:
            self._cannot_use(last.entry, error)
        else:
            self.stored, self.is_rollback = last.entry, last.is_pinned
            yield policy

    def _next(self) -> Policy:
        if (policy := next(self._choices, None)) is None:
            raise self._failure()
        return policy

    def _failure(self) -> JsvdError:
        assert self.file_error
        for problem in self._problems:
            _log.error("%s", problem)
        return self.file_error

    def _cannot_use(self, entry: RevisionEntry, error: PolicyError) -> None:
        self._problems.append(f"revision {entry.revision}, the last in force, no longer loads:")
        self._problems += str(error).splitlines()

    def _last_in(self, state_dir: Path) -> _Last | None:
        """Only if it came from this policy file, so that a mistyped -c never starts some other policy."""
        store = RevisionStore(state_dir)
        try:
            store.recover()
        except (OSError, RevisionError) as error:
            self._problems.append(
                f"the revision that was coming into force at the last stop is lost: {error}"
            )
        for number in store.numbers()[-1:]:
            try:
                entry, packed = store.read(number)
                if os.path.realpath(entry.policy) == os.path.realpath(self.path):
                    entry = entry._replace(origin=entry.origin or number)
                    return _Last(state_dir, entry, unpack_files(packed), store.is_pinned(number))
            except (RevisionError, ValueError) as error:
                what = "rollback" if store.is_pinned(number) else "last revision"
                self._problems.append(f"the {what} in {state_dir} cannot be used: {error}")
        return None

    def _leave_pointer(self) -> None:
        """Link to the state directory from systemd's, which is known even if the policy's file is gone."""
        if own := _systemd_state_dir():
            with contextlib.suppress(OSError):
                if (own / _POINTER).is_symlink():
                    (own / _POINTER).unlink()
                if not own.samefile(self.state_dir):
                    (own / _POINTER).symlink_to(self.state_dir.absolute())


def _systemd_state_dir() -> Path | None:
    named = os.environ.get("STATE_DIRECTORY")
    return Path(named.partition(":")[0]) if named else None


def _state_dirs(path: Path) -> list[Path]:
    """Where the state may be, when the policy that names it does not load."""
    found = [Path(DaemonSettings().state_dir)]
    if own := _systemd_state_dir():
        found.append(Path(os.path.realpath(own / _POINTER)))
    with contextlib.suppress(OSError):
        text = os.fsdecode(Files().read(path)).replace("\0", "")
        found += [path.parent / (quoted.strip() or bare) for quoted, bare in _STATE_DIR.findall(text)[:10]]
    return list(dict.fromkeys(found))
