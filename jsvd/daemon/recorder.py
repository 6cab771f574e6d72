"""Passes each decision to the metrics, the log and the history, in batches, once the shim has its reply.

Done for each job, this work would compete for a core with the shim and qmaster just as they finish that job,
and would start with cold CPU caches every time.
"""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from jsvd.daemon.counts import SubmissionCounts
from jsvd.daemon.decision_log import log_decision, log_unanswered
from jsvd.daemon.history import History
from jsvd.daemon.receipt import Receipt
from jsvd.daemon.reply_cache import decision_for
from jsvd.job.verdicts import Side, Verdict
from jsvd.policy.decision import Decision
from jsvd.policy.facts import Facts
from jsvd.policy.policy import Policy

_DELAY = 0.1
_BATCH_JOBS, _BATCH_BYTES = 32, 256 << 10
# An untrusted peer could fill the daemon's memory by never reading its replies. So the reply to one of its
# jobs that is larger than this counts as delivered once it is written.
_UNTRUSTED_BYTES = 32 << 10
# A job's receipt; whether to wait for it; and a function with its arguments, to which `delivered` is added.
_Item = tuple[Receipt, bool, Callable[..., None], tuple[object, ...]]

_log = logging.getLogger(__name__)


class Recorder:
    """Collects decisions. Reading `counts` or `history` first records all that are still waiting."""

    def __init__(self, state_dir: Path, policy: Policy) -> None:
        self._counts, self._history = SubmissionCounts(), History(state_dir, policy)
        self._waiting: list[_Item] = []
        self._unread: list[_Item] = []  # replies that the shim has not read yet: one for a connection at most
        self._bytes = 0
        self._timer: asyncio.TimerHandle | None = None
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
        self,
        receipt: Receipt,
        decision: Decision,
        facts: Facts,
        policy: Policy,
        uid: int | None,
        seconds: float,
        size: int,
    ) -> None:
        """`uid` is that of an untrusted peer, or None. `size` is the job's length in bytes."""
        waits = uid is None or size <= _UNTRUSTED_BYTES
        self._add((receipt, waits, self._record, (decision, facts, policy, uid, seconds)), size)

    def record_hit(
        self, receipt: Receipt, cached: Decision, job: bytes, facts: Facts, policy: Policy, seconds: float
    ) -> None:
        """Record a job that was answered from the reply cache. `cached` was made for an earlier job."""
        self._add((receipt, True, self._record_hit, (cached, job, facts, policy, seconds)), len(job))

    def record_refusal(self, receipt: Receipt, verdict: Verdict, side: Side) -> None:
        """Count a job that was refused before it had a decision."""
        self._add((receipt, True, self._counts.count_refusal, (verdict, side)), 0)

    def _add(self, item: _Item, size: int) -> None:
        self._waiting.append(item)
        self._bytes += size
        if len(self._waiting) >= _BATCH_JOBS or self._bytes > _BATCH_BYTES:
            self._loop.call_soon(self._flush)
        self._flush_later()

    async def close(self) -> None:
        await self.history.close()

    def _flush_later(self) -> None:
        if self._timer is None:
            self._timer = self._loop.call_later(_DELAY, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._flush()

    def _flush(self) -> None:
        batch, self._unread, self._waiting, self._bytes = self._unread + self._waiting, [], [], 0
        for item in batch:
            receipt, waits, record, arguments = item
            try:
                if (delivered := receipt.check()) is None and waits:
                    self._unread.append(item)
                    self._flush_later()
                else:
                    record(*arguments, delivered is not False)
            except Exception:
                _log.exception("a decision could not be recorded")

    def _record_hit(
        self, cached: Decision, job: bytes, facts: Facts, policy: Policy, seconds: float, delivered: bool
    ) -> None:
        self._record(decision_for(job, cached, policy), facts, policy, None, seconds, delivered)

    def _record(
        self,
        decision: Decision,
        facts: Facts,
        policy: Policy,
        uid: int | None,
        seconds: float,
        delivered: bool,
    ) -> None:
        if delivered:
            self._counts.count(decision, seconds, policy.daemon.metrics_by_user)
            log_decision(decision, policy)
        else:
            self._counts.unanswered[decision.draft.sent["CONTEXT"]] += 1
            log_unanswered(decision, policy)
        self._history.record(decision, facts, policy, uid, delivered)
        decision.draft.cache.clear()  # a cycle, which would otherwise wait for the collector
