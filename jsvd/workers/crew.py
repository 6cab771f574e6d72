"""All the workers of one policy: a pool for its Python rules, and one for each JSV."""

import asyncio
import functools

from jsvd.policy.errors import PolicyError
from jsvd.policy.evaluate import Call
from jsvd.policy.policy import External, Policy
from jsvd.workers.jsv import JsvWorker
from jsvd.workers.pool import Pool
from jsvd.workers.python import PythonWorker


class Crew:
    def __init__(self, policy: Policy, size: int) -> None:
        self.pools: dict[str, Pool] = {}
        self._by_rule: dict[str, Pool] = {}
        for rule in policy.rules:
            if isinstance(rule.action, External):
                python = rule.action.function is not None
                spawn = (
                    functools.partial(PythonWorker, policy)
                    if python
                    else functools.partial(JsvWorker, policy, rule)
                )
                pool = Pool(spawn, size, float(policy.daemon.worker_memory))
                self._by_rule[rule.name] = self.pools.setdefault(
                    "python" if python else f"jsv {rule.name}", pool
                )

    async def start(self) -> None:
        """Raises PolicyError with every pool's mistakes, leaving nothing running."""
        try:
            outcomes = await asyncio.gather(
                *(pool.start() for pool in self.pools.values()), return_exceptions=True
            )
            mistakes = []
            for outcome in filter(None, outcomes):
                if not isinstance(outcome, PolicyError):
                    raise outcome
                mistakes += outcome.mistakes
            if mistakes:
                raise PolicyError(mistakes)
        except BaseException:
            await self.close()
            raise

    async def perform(self, call: Call, deadline: float, guest: int | None = None) -> None:
        await self._by_rule[call.compiled.name].perform(call, deadline, guest)

    async def close(self) -> None:
        await asyncio.gather(*(pool.close() for pool in self.pools.values()))
