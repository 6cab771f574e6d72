"""Evaluation without a daemon, for `check`, `test`, `lint` and `replay`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from jsvd.job.draft import Draft
from jsvd.policy.decision import Decision
from jsvd.policy.evaluate import Call, drive, evaluate
from jsvd.policy.facts import Facts
from jsvd.policy.policy import Policy, SiteCode

if TYPE_CHECKING:
    import asyncio

    from jsvd.workers.pools import WorkerPools

_WORKER_START_TIMEOUT = 30.0  # each rule's own timeout applies too, as it does in the daemon


class OfflineEvaluator:
    """Decides jobs with the daemon's own evaluator, but synchronously.

    Use it in a `with` block. Entering starts the policy's workers, if it has any, and may raise PolicyError.
    """

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._workers: tuple[asyncio.Runner, WorkerPools] | None = None

    def __enter__(self) -> Self:
        if any(isinstance(rule.action, SiteCode) for rule in self.policy.rules):
            import asyncio

            from jsvd.workers.pools import WorkerPools

            runner, workers = asyncio.Runner(loop_factory=asyncio.new_event_loop), WorkerPools(self.policy, 1)
            self._workers = runner, workers
            try:
                runner.run(workers.start())
            except BaseException:
                runner.close()
                raise
        return self

    def __exit__(self, *error: object) -> None:
        if self._workers:
            runner, workers = self._workers
            runner.run(workers.close())
            runner.close()

    def decide(self, draft: Draft, facts: Facts, explaining: bool = False) -> Decision:
        return drive(evaluate(self.policy, draft, facts, explaining), self._perform)

    def _perform(self, call: Call) -> None:
        assert self._workers
        runner, workers = self._workers
        loop = runner.get_loop()
        loop.run_until_complete(workers.perform(call, loop.time() + _WORKER_START_TIMEOUT))
