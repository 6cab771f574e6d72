"""All the workers of one policy: a pool for its Python rules, and one for each JSV."""

import asyncio
import functools
from collections.abc import Awaitable

from jsvd.policy.errors import PolicyError
from jsvd.policy.evaluate import Call
from jsvd.policy.policy import Policy, SiteCode
from jsvd.workers.jsv import JsvWorker
from jsvd.workers.pool import Pool
from jsvd.workers.python import PythonRules, PythonWorker


class WorkerPools:
    """Sends each call to its rule's pool. The keys of `pools` are the names in status and metrics."""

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
        """Start every pool. If any fails, stop them all and raise one PolicyError with all the errors."""
        try:
            starts = [pool.start() for pool in self.pools.values()]
            outcomes = await asyncio.gather(*starts, return_exceptions=True)
            diagnostics = []
            for outcome in filter(None, outcomes):
                if not isinstance(outcome, PolicyError):
                    raise outcome
                diagnostics += outcome.mistakes
            if diagnostics:
                raise PolicyError(diagnostics)
        except BaseException:
            await self.close()
            raise

    def perform(self, call: Call, deadline: float, untrusted_uid: int | None = None) -> Awaitable[None]:
        """See `Pool.perform`. This is not `async`, which saves a coroutine for each job."""
        return self._by_rule[call.compiled.name].perform(call, deadline, untrusted_uid)

    async def close(self) -> None:
        await asyncio.gather(*(pool.close() for pool in self.pools.values()))
