"""The replies to the jobs of this second, for the next ones that are like them.

A burst of submissions is mostly one request, again and again, under other names and paths.

Invariant: following a precedent gives what evaluating the job would. Two jobs are alike only if they differ
in nothing but the values of parameters that no rule reads or writes. The facts must be the very same, and no
rule may have failed, counted, run a site's code, or read the time more finely than to the minute.
"""

import asyncio
import math
import operator
import re
from dataclasses import replace
from typing import NamedTuple

from jsvd.expression.dependencies import Dependencies
from jsvd.job.fields import FIELDS
from jsvd.policy.decision import Decision
from jsvd.policy.facts import Facts
from jsvd.policy.policy import Policy
from jsvd.protocol.decode import decode

# The fields in which the jobs of a burst differ, and the parameters behind each.
PER_JOB_FIELDS = {name: field.per_job for name, field in FIELDS.items() if field.per_job}
_MOST, _LARGEST = 128, 32 << 10

CacheKey = tuple[bytes, ...]


class CachedReply(NamedTuple):
    decision: Decision
    facts: Facts
    reply: bytes
    until: float

    def holds(self, facts: Facts) -> bool:
        then = self.facts
        return (
            then.now <= facts.now < self.until
            and facts.groups == then.groups
            and facts.cluster is then.cluster
            # A lookup that has loaded since comes last, and a rule that read it then would have failed.
            and all(map(operator.is_, facts.lookups.values(), then.lookups.values()))
        )


class ReplyCache:
    def __init__(self, policy: Policy) -> None:
        # No reply is kept if a rule applies that is not repeatable, so only such a rule's condition matters.
        self._repeatable = {rule.name for rule in policy.rules if rule.dependencies.repeatable}
        uses = Dependencies().add(
            *(rule.dependencies if rule.name in self._repeatable else rule.condition for rule in policy.rules)
        )
        used = uses.reads | uses.writes
        free = "|".join(params for field, params in PER_JOB_FIELDS.items() if field not in used)
        self._split = re.compile(rf"\0PARAM ({free}) [^\0]*".encode()).split
        self._possible = bool(free) and "params" not in used and not uses.clock
        self._max_ages = policy.max_ages
        self._kept: dict[CacheKey, CachedReply] = {}
        self.find = self._kept.get

    def likeness(self, payload: bytes) -> CacheKey | None:
        """The job without the values that cannot matter. Their names stay, since one twice is ambiguous."""
        return tuple(self._split(payload)) if self._possible and len(payload) <= _LARGEST else None

    def keep(self, likeness: CacheKey, decision: Decision, facts: Facts, reply: bytes) -> None:
        if len(self._kept) >= _MOST:
            return
        for step in decision.results:
            if step.error is not None or step.rule not in self._repeatable:
                return
        if not self._kept:
            asyncio.get_running_loop().call_later(1, self._kept.clear)
        stale = [reading.at + self._max_ages[name] for name, reading in facts.lookups.items()]
        self._kept[likeness] = CachedReply(decision, facts, reply, min([math.floor(facts.now) + 1, *stale]))


def decision_on(payload: bytes, like: Decision, policy: Policy) -> Decision:
    """The decision on a job that followed a precedent, as its own."""
    draft = decode(payload, policy.resources, policy.dialect)
    draft.groups = like.draft.groups
    for is_env, name, _, value in like.draft.change_log:
        draft.put(is_env, name, value)
    return replace(like, draft=draft)
