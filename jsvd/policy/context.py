"""What built-in rules and compiled expressions are handed beside the job."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from jsvd.expression.budget import Budget
from jsvd.expression.dependencies import Dependencies
from jsvd.job.draft import Change, Draft
from jsvd.job.errors import Unavailable
from jsvd.job.past import MEMBERS, Past
from jsvd.job.verdicts import Mode
from jsvd.policy.decision import RuleResult
from jsvd.policy.facts import Effect, Facts
from jsvd.policy.rule import Rule

if TYPE_CHECKING:
    from jsvd.cluster.snapshot import Snapshot
    from jsvd.policy.policy import Policy

T = TypeVar("T")


class RuleContext(Rule):
    """A Rule, with what only code inside the daemon can use: counters, effects and the dialect.

    One is made for each job, and serves all its rules in turn. A site's Python rule gets a plain Rule.
    """

    def __init__(self, policy: Policy, draft: Draft, facts: Facts, explaining: bool) -> None:
        super().__init__(facts, policy.data, policy.max_ages, explaining)
        self._draft, self._audit = draft, policy.audit
        self.facts, self.dialect, self.lets = facts, draft.dialect, self._lets
        self.budget = Budget(draft, functools.partial(_tables, policy, facts))
        self.timestamp = facts.now
        """`now`, in seconds since 1970."""

    let_value, lookup_value = Rule._let, Rule._lookup

    def begin(self, name: str, mode: Mode) -> RuleResult:
        """Start on the next rule that applies to the job."""
        self._result = RuleResult(name, mode)
        return self._result

    @property
    def result(self) -> RuleResult:
        """What the current rule has done so far."""
        return self._result

    def required_cluster(self) -> Snapshot:
        if self.facts.cluster is None:
            raise Unavailable("there is no fresh snapshot of the cluster")
        return self.facts.cluster

    _past_after: Change | None = None  # the job's last change when `_past` was found

    @property
    def past(self) -> Past:
        """Of the job as it now stands."""
        if (find := self.facts.past) is None:
            return Past()
        log = self._draft.change_log
        last = log[-1] if log else None
        if self._past is None or last is not self._past_after:
            self._past, self._past_after = find(self._draft), last
        return self._past

    def past_as_table(self) -> dict[str, object] | None:
        """`past` alone, in an expression."""
        past = self.past
        return {name: getattr(past, name) for name in MEMBERS} if past else None

    def counter(self, factory: Callable[[], T]) -> T:
        """This rule's state between jobs. Read it freely, but change it only in an effect's `commit`.

        Audit mode has a separate state, so what was counted there does not count once the rule is enforced.
        """
        return self.facts.counters.of(self.name, "audit" if self._audit else self._result.mode, factory)

    def on_accept(self, effect: Effect) -> None:
        """Have `effect` committed if the job is finally accepted."""
        self._result.add("effects", effect)

    @property
    def already_counted(self) -> bool:
        """Whether this job was counted before, and the engine or the shim has sent it again."""
        return self.facts.counters.has_counted(self._draft, self.facts.steady)


def _tables(policy: Policy, facts: Facts, sources: Dependencies) -> Iterator[object]:
    """The site's data that a rule can loop over."""
    yield policy.data
    yield from (reading.value for name, reading in facts.lookups.items() if name in sources.lookups)
    if sources.cluster and facts.cluster:
        yield from (facts.cluster.hosts, facts.cluster.queues, facts.cluster.usersets, facts.cluster.projects)
