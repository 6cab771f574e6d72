"""Passes each decision to the metrics, the log and the history, in batches, after its reply is sent.

Done for each job, this work would compete for a core with the shim and qmaster just as they finish that job,
and would start with cold CPU caches every time.
"""

import asyncio
import logging
from pathlib import Path

from jsvd.daemon.counts import SubmissionCounts
from jsvd.daemon.decision_log import log_decision
from jsvd.daemon.history import History
from jsvd.daemon.reply_cache import decision_for
from jsvd.policy.decision import Decision
from jsvd.policy.facts import Facts
from jsvd.policy.policy import Policy

_DELAY = 0.1
_BATCH_JOBS, _BATCH_BYTES = 32, 256 << 10
# (decision, facts, policy, untrusted uid, seconds taken, job). `job` is set only for a reply from the cache:
# the decision is then the one made for an earlier job.
_Item = tuple[Decision, Facts, Policy, int | None, float, bytes | None]

_log = logging.getLogger(__name__)


class Recorder:
    """Collects decisions. Reading `counts` or `history` first records all that are still waiting."""

    def __init__(self, state_dir: Path, policy: Policy) -> None:
        self._counts, self._history = SubmissionCounts(), History(state_dir, policy)
        self._waiting: list[_Item] = []
        self._bytes = 0
        self._loop = asyncio.get_running_loop()

    @property
    def counts(self) -> SubmissionCounts:
        self._flush()
        return self._counts

    @property
    def history(self) -> History:
        self._flush()
        return self._history

    def record(
        self, decision: Decision, facts: Facts, policy: Policy, uid: int | None, seconds: float, size: int
    ) -> None:
        """`uid` is that of an untrusted peer, or None. `size` is the job's length in bytes."""
        self._add((decision, facts, policy, uid, seconds, None), size)

    def record_hit(self, cached: Decision, job: bytes, facts: Facts, policy: Policy, seconds: float) -> None:
        """Record a job that was answered from the reply cache."""
        self._add((cached, facts, policy, None, seconds, job), len(job))

    def _add(self, item: _Item, size: int) -> None:
        self._waiting.append(item)
        self._bytes += size
        if len(self._waiting) >= _BATCH_JOBS or self._bytes > _BATCH_BYTES:
            self._loop.call_soon(self._flush)
        elif len(self._waiting) == 1:
            self._loop.call_later(_DELAY, self._flush)

    async def close(self) -> None:
        await self.history.close()

    def _flush(self) -> None:
        batch, self._waiting, self._bytes = self._waiting, [], 0
        for decision, facts, policy, untrusted_uid, seconds, job in batch:
            try:
                if job is not None:
                    decision = decision_for(job, decision, policy)
                self._counts.count(decision, seconds, policy.daemon.metrics_by_user)
                log_decision(decision, policy)
                self._history.record(decision, facts, policy, untrusted_uid)
                decision.draft.cache.clear()  # a cycle, which would otherwise wait for the collector
            except Exception:
                _log.exception("a decision could not be recorded")
