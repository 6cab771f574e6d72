"""Keeps each lookup fresh in the background, holding on to its last good value."""

import asyncio
import logging
from pathlib import Path

from jsvd.job.text import printable
from jsvd.lookups.fetch import Fetcher
from jsvd.policy.facts import LookupReading
from jsvd.policy.schema import LookupSettings
from jsvd.process.clock import steady_time
from jsvd.process.threads import in_thread

_RETRY = 5.0

_log = logging.getLogger(__name__)


class Refresher:
    """Fetches one lookup again and again, and keeps `readings[name]` up to date until `stop`."""

    def __init__(
        self, name: str, settings: LookupSettings, directory: Path, readings: dict[str, LookupReading]
    ):
        self.name, self.settings, self.failures = name, settings, 0
        self.error: str | None = None
        self.tried = asyncio.Event()  # set once the first fetch has succeeded or failed
        self._fetcher, self._readings = Fetcher(settings, directory), readings
        self._task = asyncio.create_task(self._run())

    def stop(self) -> None:
        self._task.cancel()
        self._fetcher.abort()

    async def _run(self) -> None:
        while True:
            pause = float(self.settings.refresh)
            try:
                self._readings[self.name] = LookupReading(await in_thread(self._fetcher.fetch), steady_time())
            except Exception as error:
                self.failures += 1
                if (text := printable(str(error))) != self.error:
                    _log.warning("lookup %s failed: %s", self.name, text)
                self.error, pause = text, min(pause, _RETRY)
            else:
                if self.error:
                    _log.info("lookup %s works again", self.name)
                self.error = None
            self.tried.set()
            await asyncio.sleep(min(pause, 86400))
