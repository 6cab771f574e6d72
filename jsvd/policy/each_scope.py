"""Tries a rule's `when` on a parallel job's master task alone, and on its other tasks alone.

A field has one value for the whole job, such as the largest `l.h_vmem` of any scope. That cannot also show
that some tasks ask for no memory, or for another host.
"""

from jsvd.job.job import Job, draft_of
from jsvd.job.scopes import each_scope_alone
from jsvd.policy.context import RuleContext
from jsvd.policy.policy import Assignment, CompiledRule

_SCOPED_FIELDS = frozenset(("l", "queues"))


def holds_in_one_scope(compiled: CompiledRule, job: Job, rule: RuleContext) -> bool:
    """For a rule whose `when` is false of the whole job.

    Only a rule that refuses the job, or that supplies what one scope lacks, applies for that scope's sake.
    Any other would edit or accept all the tasks for what is true of only some.
    """
    assert compiled.when is not None
    if _SCOPED_FIELDS.isdisjoint(compiled.condition.reads) or (compiled.accept and not compiled.refuses):
        return False
    assignments = compiled.assignments if compiled.each is None else ()  # or a name may need the item
    for tasks in map(Job, each_scope_alone(draft_of(job))):
        supplies = (_is_lacking(assignment, tasks, job, rule) for assignment in assignments)
        if (compiled.refuses or any(supplies)) and compiled.when(tasks, rule):
            return True
    return False


def _is_lacking(assignment: Assignment, tasks: Job, job: Job, rule: RuleContext) -> bool:
    """Whether it sets something that the job asks for, but not for these tasks."""
    if assignment.field == "queues":
        return bool(job.queues) and not tasks.queues
    if assignment.field != "l" or assignment.key is None:
        return False
    name = assignment.key(job, rule)
    return name in job.l and name not in tasks.l
