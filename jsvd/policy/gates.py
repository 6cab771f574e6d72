"""A *gate* is the `when` of an include. A job reaches a rule only through the gates above it."""

from jsvd.job.job import Job, draft_of
from jsvd.job.scopes import each_scope_alone
from jsvd.policy.context import RuleContext
from jsvd.policy.policy import CompiledRule, Gate

_NO, _IN_ONE_SCOPE, _YES = range(3)

Answers = dict[Gate, int | Exception]
"""For one job. A `when` is tried once, at the include's first rule, so those rules' edits cannot close it."""


def admits(compiled: CompiledRule, job: Job, rule: RuleContext, answers: Answers) -> bool:
    """If a `when` failed, each rule behind it gets the error, and its own `on_error` decides."""
    for gate in compiled.gates:
        answer = answers.get(gate)
        if answer is None:
            answer = answers[gate] = _try(gate, job, rule)
        if answer == _YES:
            continue
        if isinstance(answer, Exception):
            raise answer
        if answer == _NO or not compiled.refuses:  # in one scope, only refusals apply
            return False
    return True


def _try(gate: Gate, job: Job, rule: RuleContext) -> int | Exception:
    try:
        if gate.when(job, rule):
            return _YES
        draft = draft_of(job)
        scopes = each_scope_alone(draft) if draft.came_with_scopes() else ()
        return _IN_ONE_SCOPE if any(gate.when(Job(scope), rule) for scope in scopes) else _NO
    except Exception as error:
        return error
