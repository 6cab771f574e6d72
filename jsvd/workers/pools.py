"""All the workers of one policy: a pool for its Python rules, and one for each JSV."""

import asyncio
import functools
from collections.abc import Coroutine
from typing import Any

from jsvd.policy.errors import PolicyError
from jsvd.policy.evaluate import Call
from jsvd.policy.policy import Policy, SiteCode
from jsvd.workers.jsv import JsvWorker
from jsvd.workers.pool import Pool
from jsvd.workers.python import PythonRules, PythonWorker


class WorkerPools:
    def __init__(self, policy: Policy, size: int) -> None:
        self.pools: dict[str, Pool] = {}
        self._by_rule: dict[str, Pool] = {}
        site, growth = PythonRules(policy), float(policy.daemon.worker_memory)
        for rule in policy.rules:
            if rule.name in site.rules:
                pool = Pool(functools.partial(PythonWorker, site), size, growth)
                self._by_rule[rule.name] = self.pools.setdefault("python", pool)
            elif isinstance(rule.action, SiteCode):
                pool = Pool(functools.partial(JsvWorker, policy, rule), size, growth)
                self._by_rule[rule.name] = self.pools[f"jsv {rule.name}"] = pool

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

    def perform(self, call: Call, deadline: float, guest: int | None = None) -> Coroutine[Any, Any, None]:
        return self._by_rule[call.compiled.name].perform(call, deadline, guest)

    async def close(self) -> None:
        await asyncio.gather(*(pool.close() for pool in self.pools.values()))
