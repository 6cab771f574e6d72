"""Loads and saves which kind of job each kind of submission became after the policy's edits."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from pathlib import Path

from jsvd.accounting.outcomes_file import LaterVersion, load_outcomes, save_outcomes
from jsvd.accounting.past import Kind, Outcomes
from jsvd.process.threads import in_thread

_SAVE_EVERY = 300.0  # seconds. What a crash loses is learned again from the next such submissions.
_LAST_SAVE = 2.0  # seconds that the daemon's exit may wait
_LEARNED_AGAIN = "what it held will be learned again"

_log = logging.getLogger(__name__)


class KeptOutcomes:
    """`on_change` is called whenever `known` has changed, or is another object."""

    def __init__(self, state_dir: Path, on_change: Callable[[], None]) -> None:
        self.known = Outcomes()
        self._state_dir, self._on_change = state_dir, on_change
        self._task: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._is_unsaved = False

    def start(self) -> None:
        self._task = self._task or asyncio.create_task(self._keep())

    def add(self, user: str, submitted: Kind, accepted: Kind) -> None:
        if self.known.add(user, submitted, accepted):
            self._is_unsaved = True
            self._on_change()

    async def close(self) -> None:
        self._closing.set()
        if self._task:
            await asyncio.wait([self._task], timeout=_LAST_SAVE)

    async def _keep(self) -> None:
        try:
            stored = await in_thread(lambda: load_outcomes(self._state_dir))
        except LaterVersion as error:
            _log.warning("usage: %s, so it is neither read nor written", error)
            return
        except OSError as error:
            _log.warning("usage: cannot read %s: %s; %s", error.filename, error.strerror, _LEARNED_AGAIN)
        except ValueError as error:
            _log.warning("usage: %s; %s", error, _LEARNED_AGAIN)
            self._is_unsaved = True  # or each start would warn of it
        else:
            for entry in self.known:  # of the jobs that came meanwhile
                stored.add(*entry)
            self.known = stored
            self._on_change()
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), _SAVE_EVERY)
            await self._save()
            if self._closing.is_set():
                return

    async def _save(self) -> None:
        if self._is_unsaved:
            outcomes, self._is_unsaved = self.known.copy(), False
            try:
                await in_thread(lambda: save_outcomes(self._state_dir, outcomes))
            except OSError as error:
                _log.warning("usage: cannot write in %s: %s", self._state_dir, error.strerror)
                self._is_unsaved = True
