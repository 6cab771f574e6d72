"""Tries a rule's `when` on a parallel job's master task alone, and on its other tasks alone.

A field has one value for the whole job, such as the largest `l.h_vmem` of any scope. That cannot also show
that some tasks ask for no memory, or for another host.
"""

from jsvd.job.job import Job, draft_of
from jsvd.job.scopes import each_scope_alone
from jsvd.policy.context import RuleContext
from jsvd.policy.policy import Assignment, CompiledRule

_SCOPED_FIELDS = frozenset(("l", "queues"))


class EachScope:
    """Serves the rules of one job that came with scopes."""

    def __init__(self, job: Job, rule: RuleContext) -> None:
        self._job, self._rule = job, rule
        self._alone: list[Job] = []
        self._last_change: object = None

    def applies(self, compiled: CompiledRule) -> bool:
        """For a rule whose `when` is false of the whole job.

        It applies if its `when` is true of one scope, and it refuses the job or supplies what that scope
        lacks. Any other rule would edit or accept all the tasks because of what is true of only some.
        """
        assert compiled.when is not None
        if _SCOPED_FIELDS.isdisjoint(compiled.condition.reads) or (compiled.accept and not compiled.refuses):
            return False
        assignments = compiled.assignments if compiled.each is None else ()  # or a name may need the item
        for tasks in self._one_job_per_scope():
            supplies = (_is_lacking(one, tasks, self._job, self._rule) for one in assignments)
            if (compiled.refuses or any(supplies)) and compiled.when(tasks, self._rule):
                return True
        return False

    def _one_job_per_scope(self) -> list[Job]:
        """Each is a copy of the job, so they are made again only after it has changed."""
        draft = draft_of(self._job)
        last_change = draft.change_log[-1] if draft.change_log else draft
        if last_change is not self._last_change:
            self._alone, self._last_change = list(map(Job, each_scope_alone(draft))), last_change
        return self._alone


def _is_lacking(assignment: Assignment, tasks: Job, job: Job, rule: RuleContext) -> bool:
    """Whether it sets something that the job asks for, but not for these tasks."""
    if assignment.field == "queues":
        return bool(job.queues) and not tasks.queues
    if assignment.field != "l" or assignment.key is None:
        return False
    name = assignment.key(job, rule)
    return name in job.l and name not in tasks.l
