"""The metrics, the log and the history of decisions, kept in batches.

Kept job by job, they would compete with the shim and qmaster for a core just as those finish the job, and
start from cold caches each time.
"""

import asyncio
import logging
from pathlib import Path

from jsvd.daemon.counts import SubmissionCounts
from jsvd.daemon.decision_log import log_decision
from jsvd.daemon.history import History
from jsvd.daemon.reply_cache import decision_on
from jsvd.policy.decision import Decision
from jsvd.policy.facts import Facts
from jsvd.policy.policy import Policy

_DELAY = 0.1
_BATCH_JOBS, _BATCH_BYTES = 32, 256 << 10
# The last part is the job, where the decision is that on one like it.
_Item = tuple[Decision, Facts, Policy, int | None, float, bytes | None]

_log = logging.getLogger(__name__)


class Recorder:
    """Whoever reads `counts` or `history` finds every job in them that has been answered."""

    def __init__(self, state_dir: Path, policy: Policy) -> None:
        self._tally, self._history = SubmissionCounts(), History(state_dir, policy)
        self._waiting: list[_Item] = []
        self._bytes = 0
        self._loop = asyncio.get_running_loop()

    @property
    def counts(self) -> SubmissionCounts:
        self._settle()
        return self._tally

    @property
    def history(self) -> History:
        self._settle()
        return self._history

    def enter(
        self, decision: Decision, facts: Facts, policy: Policy, guest: int | None, seconds: float, size: int
    ) -> None:
        self._add((decision, facts, policy, guest, seconds, None), size)

    def enter_like(self, like: Decision, job: bytes, facts: Facts, policy: Policy, seconds: float) -> None:
        self._add((like, facts, policy, None, seconds, job), len(job))

    def _add(self, item: _Item, size: int) -> None:
        self._waiting.append(item)
        self._bytes += size
        if len(self._waiting) >= _BATCH_JOBS or self._bytes > _BATCH_BYTES:
            self._loop.call_soon(self._settle)
        elif len(self._waiting) == 1:
            self._loop.call_later(_DELAY, self._settle)

    async def close(self) -> None:
        await self.history.close()

    def _settle(self) -> None:
        batch, self._waiting, self._bytes = self._waiting, [], 0
        for decision, facts, policy, guest, seconds, job in batch:
            try:
                if job is not None:
                    decision = decision_on(job, decision, policy)
                self._tally.count(decision, seconds, policy.daemon.metrics_by_user)
                log_decision(decision, policy)
                self._history.record(decision, facts, policy, guest)
                decision.draft.cache.clear()  # a cycle, which would otherwise wait for the collector
            except Exception:
                _log.exception("a decision could not be recorded")
