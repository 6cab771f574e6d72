"""Reuses a reply for identical jobs that arrive within the same second.

A burst of submissions is mostly one request, repeated with other names and paths.

Invariant: a cached reply is exactly what evaluating the job would give. Two jobs have the same key only if
they differ in nothing but the values of parameters that no rule reads or writes. For `past`, their names may
differ only in digits. The facts (groups, lookups, snapshot and usage) must be the same too. A reply is not
cached if a rule failed, used a counter, ran the site's code, or read the time more precisely than to the
minute.
"""

import asyncio
import operator
import re
from dataclasses import replace
from typing import NamedTuple

from jsvd.job.past import without_digits
from jsvd.policy.decision import Decision
from jsvd.policy.facts import Facts
from jsvd.policy.policy import Policy
from jsvd.policy.reuse import Reuse
from jsvd.protocol.decode import decode

_MAX_ENTRIES, _MAX_JOB_BYTES = 128, 32 << 10

_NAMES = re.compile(rb"\0PARAM N ([^\0]*)").findall

CacheKey = tuple[bytes, ...]


class CachedReply(NamedTuple):
    """A reply, the decision and facts behind it, and when it expires on the steady clock."""

    decision: Decision
    facts: Facts
    reply: bytes
    until: float

    def is_valid(self, facts: Facts) -> bool:
        then = self.facts
        return (
            facts.steady < self.until
            and facts.now // 1 == then.now // 1  # time windows follow the system's clock
            and facts.groups == then.groups
            and facts.cluster is then.cluster
            and facts.past is then.past  # the daemon makes a new one whenever it learns something
            # `map` ignores a lookup that first loaded later, which comes last. That is safe: a rule that read
            # it would have failed, and the reply would not have been cached.
            and all(map(operator.is_, facts.lookups.values(), then.lookups.values()))
        )


class ReplyCache:
    """The cached replies of one policy. Only jobs from trusted peers use it."""

    def __init__(self, policy: Policy) -> None:
        reuse = Reuse(policy)
        self._steady_rules, ignored = reuse.steady_rules, "|".join(reuse.ignored.values())
        self._split = re.compile(rf"\0PARAM ({ignored}) [^\0]*".encode()).split
        self._name_for_past = reuse.uses.past and "name" in reuse.ignored
        self._enabled = bool(ignored) and not reuse.uses.clock
        self._max_ages = policy.max_ages
        self._replies: dict[CacheKey, CachedReply] = {}
        self.find = self._replies.get

    def key_of(self, payload: bytes) -> CacheKey | None:
        """The job without the values that no rule uses, or None if its reply cannot be cached.

        The names of those parameters stay in the key, because a job that sends one twice is refused.
        """
        if not self._enabled or len(payload) > _MAX_JOB_BYTES:
            return None
        key = self._split(payload)
        if self._name_for_past:
            key += map(without_digits, _NAMES(payload))
        return tuple(key)

    def store(self, key: CacheKey, decision: Decision, facts: Facts, reply: bytes) -> None:
        if len(self._replies) >= _MAX_ENTRIES:
            return
        for result in decision.results:
            if result.error is not None or result.rule not in self._steady_rules:
                return
        if not self._replies:
            asyncio.get_running_loop().call_later(1, self._replies.clear)
        stale = [reading.at + self._max_ages[name] for name, reading in facts.lookups.items()]
        self._replies[key] = CachedReply(decision, facts, reply, min([facts.steady + 1, *stale]))


def decision_for(payload: bytes, cached: Decision, policy: Policy) -> Decision:
    """Apply a cached decision to the job that reused it, so that the job is recorded as itself."""
    draft = decode(payload, policy.resources, policy.dialect)
    draft.groups, draft.dialect = cached.draft.groups, cached.draft.dialect
    for is_env, name, _, value in cached.draft.change_log:
        draft.put(is_env, name, value)
    return replace(cached, draft=draft)
