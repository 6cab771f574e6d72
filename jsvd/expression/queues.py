"""`may_use`: whether a job's own requests leave a queue open to it."""

from jsvd.cluster.patterns import is_literal, may_match
from jsvd.expression.budget import Budget
from jsvd.job.job import Job, draft_of
from jsvd.job.scopes import each_scope_alone

QUEUE_FIELDS = frozenset(("queues", "master_queues", "l"))
_STEPS_PER_CHARACTER = 100  # of a pattern, which has to be compiled


def may_use(budget: Budget, job: Job, queue: str) -> bool:
    """True if any of its tasks may run there. Hosts are left aside: `gpu.q@node1` counts as `gpu.q`."""
    queue, draft = queue.partition("@")[0], draft_of(job)
    if draft.came_with_scopes():
        return any(_is_open(budget, Job(scope), queue) for scope in each_scope_alone(draft))
    return _is_open(budget, job, queue)


def _is_open(budget: Budget, job: Job, queue: str) -> bool:
    entries = job.queues
    if entries and not any(_may_match(budget, entry.partition("@")[0] or "*", queue) for entry in entries):
        return False
    return not (qname := job.l.get("qname")) or _may_match(budget, str(qname), queue)


def _may_match(budget: Budget, pattern: str, queue: str) -> bool:
    budget.spend(5 if is_literal(pattern) else _STEPS_PER_CHARACTER * len(pattern))
    return may_match(pattern, queue)
