"""When the decision on one job also holds for another. The reply cache and `replay` both go by this.

A rule is *steady* if it counts no jobs, runs none of the site's code and does not read the exact time. A
decision can be reused only if no other rule applied. So of any other rule, only the condition matters.
"""

import math
from collections.abc import Hashable

from jsvd.expression.dependencies import Dependencies
from jsvd.job.fields import FIELDS
from jsvd.policy.policy import Policy

# The fields in which the jobs of a burst differ, and the parameters behind each.
PER_JOB_FIELDS = {name: field.per_job for name, field in FIELDS.items() if field.per_job}


class Reuse:
    """What the reusable decisions of one policy depend on."""

    def __init__(self, policy: Policy) -> None:
        self.steady_rules = {
            rule.name for rule in policy.rules if rule.dependencies.repeatable and not rule.dependencies.clock
        }
        self.uses = uses = Dependencies().add(
            *(
                rule.dependencies if rule.name in self.steady_rules else rule.condition
                for rule in policy.rules
            )
        )
        used = uses.reads | uses.writes
        self.ignored = {
            field: params for field, params in PER_JOB_FIELDS.items() if used.isdisjoint((field, "params"))
        }
        """The PER_JOB_FIELDS in which two jobs may differ. With `uses.past`, names only in their digits."""
        self._windows = list(uses.windows)
        self._exceptions_end = {exception.ends for exception in policy.exceptions}
        self._since, self._until = math.inf, -math.inf
        self._phase: Hashable = None

    def phase(self, now: float) -> Hashable:
        """All that the rules can tell of the time. It is quick for times in ascending order."""
        if self.uses.clock:
            return now
        if not self._since <= now < self._until:
            spans = [window.next_span(now) for window in self._windows]
            ends = [end for end in self._exceptions_end if now < end]
            minute = now // 60 if self.uses.minute else math.inf
            changes = [closes if opens <= now else opens for opens, closes in spans]
            self._since, self._until = now, min(*changes, *ends, (minute + 1) * 60, math.inf)
            self._phase = (minute, len(ends), *(opens <= now for opens, _ in spans))
        return self._phase
