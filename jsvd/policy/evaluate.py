"""Runs a policy's rules on one job. `serve`, `check`, `test` and `replay` all use this evaluation.

`evaluate` does no I/O and never waits. It is a generator: when a rule needs the site's own code, it yields a
Call. The *driver* (the daemon, or `drive`) runs that code in a worker and then resumes the generator, or
throws the failure into it. The generator's return value is the Decision.

Rules change the job's Draft directly. The Draft logs each change, so the changes of a rule that fails, or
that is not enforced, are undone by rolling the log back to where it was before the rule.
"""

import contextlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import NamedTuple

from jsvd.expression.budget import CHARACTERS_PER_STEP, ITEM_STEPS, OverBudget
from jsvd.expression.namespace import Expression
from jsvd.expression.operators import items
from jsvd.job.draft import Draft
from jsvd.job.edits import read_path
from jsvd.job.errors import JsvdError
from jsvd.job.job import Job
from jsvd.job.verdicts import Mode, RuleOutcome
from jsvd.policy.context import RuleContext
from jsvd.policy.decision import Decision, RuleResult
from jsvd.policy.each_scope import EachScope
from jsvd.policy.facts import Facts
from jsvd.policy.gates import Answers, admits
from jsvd.policy.on_error import result_of_failure
from jsvd.policy.plan import Plan, apply_in_order, apply_in_stages, plan_actions, steps_to_apply
from jsvd.policy.policy import CompiledRule, Policy, SiteCode

_EACH_LIMIT = 10_000
_BUILT_IN_STEPS = 200  # of the budget, for each item that a built-in rule is run on


class Call(NamedTuple):
    """A request to run a site's code. The driver applies its outcome to `draft` and `rule`, or throws."""

    compiled: CompiledRule
    draft: Draft
    rule: RuleContext


Evaluation = Generator[Call, None, Decision]


def evaluate(policy: Policy, draft: Draft, facts: Facts, explaining: bool = False) -> Evaluation:
    """With `explaining`, the decision also has a result for each rule whose `when` was false."""
    draft.groups = facts.groups
    if facts.cluster is not None:
        draft.take_from_cluster(facts.cluster.dialect, facts.cluster.complexes)
    job = Job(draft)
    rule = RuleContext(policy, draft, facts, explaining)
    change_log = draft.change_log
    each_scope = EachScope(job, rule) if draft.came_with_scopes() else None
    results: list[RuleResult] = []
    answers: Answers = {}
    ended: Path | None = None  # the last included file in which a rule accepted the job
    start = len(change_log)  # the changes before this point stand
    for compiled in policy.rules:
        rule.budget.renew(compiled.sources)
        try:
            if compiled.lets:  # also of a rule that is passed over, since those below may read them
                _compute_lets(compiled.lets, job, rule)
            if ended and ended in compiled.files:
                if explaining:
                    results.append(_passed_over(compiled, "unreached"))
                continue
            if compiled.gates and not admits(compiled, job, rule, answers):
                if explaining:
                    results.append(_passed_over(compiled, "unmatched"))
                continue
            applies = compiled.when is None or compiled.when(job, rule)
            if compiled.lets_after_when and (applies or each_scope):
                _compute_lets(compiled.lets_after_when, job, rule)
            if not applies and not (each_scope and each_scope.applies(compiled)):
                if explaining:
                    results.append(_unmatched(compiled, job))
                continue
            mode = compiled.mode
            if compiled.exemptions or compiled.enforce_when:
                if compiled.each and not _applies_to_an_item(compiled, job, rule):
                    if explaining:
                        results.append(_unmatched(compiled, job))
                    continue
                if excepted := _excepted(compiled, job, rule):
                    results.append(excepted)
                    continue
                mode = _mode(compiled, job, rule)
            result = rule.begin(compiled.name, mode)
            if compiled.each is None and compiled.action is None:
                apply = apply_in_stages if compiled.removals else apply_in_order
                apply(plan_actions(compiled, job, rule), job, draft)
            elif compiled.each is None and callable(compiled.action):  # a built-in, run once
                compiled.action(job, rule)
            elif not (yield from _run(compiled, job, rule, draft)):
                if explaining:
                    results.append(_unmatched(compiled, job))
                continue
        except Exception as error:
            draft.roll_back(start)
            result = _after_failure(compiled, job, rule, error)
            results.append(result)
            if result.deferrals and result.mode == "enforce":
                break  # so that an outage cannot turn into a later rule's rejection
            continue
        results.append(result)
        if len(change_log) > start:
            result.changes, result.outcome = tuple(change_log[start:]), "correct"
        if result.rejections or result.deferrals or result.accepts:
            result.outcome = "reject" if result.rejections else "defer" if result.deferrals else "accept"
        if compiled.description and (explaining or result.outcome != "unchanged"):
            result.add("details", compiled.description)
        if mode != "enforce":
            draft.roll_back(start)
            result.reasons_to_notes()
            continue
        start = len(change_log)
        if result.accepts:
            if len(compiled.files) < 2:
                break
            ended = compiled.files[-1]
            result.add("details", f"This skips only the rest of {ended.name}.")
    return Decision.of(draft, results, policy.audit)


def drive(evaluation: Evaluation, perform: Callable[[Call], None]) -> Decision:
    """Run an evaluation to its end, waiting for each call."""
    try:
        call = next(evaluation)
        while True:
            try:
                perform(call)
            except Exception as error:
                call = evaluation.throw(error)
            else:
                call = next(evaluation)
    except StopIteration as end:
        decision: Decision = end.value
        return decision


def _compute_lets(
    lets: list[tuple[str, Expression]], job: Job, rule: RuleContext, per_item: bool = False
) -> None:
    """A let that fails is an error only of a rule that reads it, so `when` can guard one."""
    for name, expression in lets:
        try:
            rule.lets[name] = expression(job, rule)
        except Exception as error:
            if per_item and isinstance(error, OverBudget):
                raise
            rule.lets[name] = error


def _applies_to_an_item(compiled: CompiledRule, job: Job, rule: RuleContext) -> bool:
    """Asked first, since an exception or `enforce_when` can fail, as when groups cannot be looked up."""
    applies = any(_items(compiled, job, rule))
    rule.budget.renew(compiled.sources)  # the rule goes through its items again
    return applies


def _excepted(compiled: CompiledRule, job: Job, rule: RuleContext) -> RuleResult | None:
    exemption = compiled.exemptions and compiled.exemptions.find(job, rule.timestamp)
    return _passed_over(compiled, "excepted", exemption.text) if exemption else None


def _mode(compiled: CompiledRule, job: Job, rule: RuleContext) -> Mode:
    return "enforce" if compiled.enforce_when and compiled.enforce_when(job, rule) else compiled.mode


def _items(compiled: CompiledRule, job: Job, rule: RuleContext) -> Iterator[bool]:
    """Stops at each item that the rule applies to, with `rule.item` and its lets in place."""
    elements = (None,) if compiled.each is None else tuple(items(compiled.each(job, rule)))
    if len(elements) > _EACH_LIMIT:
        raise OverBudget(f"each has {len(elements):,} items, over the limit of {_EACH_LIMIT:,}")
    rule.budget.spend(len(elements) * ITEM_STEPS)
    for rule.item in elements:
        if compiled.item_lets:
            _compute_lets(compiled.item_lets, job, rule, per_item=True)
        if compiled.item_when is None or compiled.item_when(job, rule):
            yield True


def _run(compiled: CompiledRule, job: Job, rule: RuleContext, draft: Draft) -> Generator[Call, None, bool]:
    """A rule with `each`, or with the site's own code. Returns whether it applied to anything."""
    plan: Plan = []
    matched = False
    action_steps = _built_in_steps(draft) if callable(compiled.action) else 0
    rule.options = compiled.options
    for _ in _items(compiled, job, rule):
        matched = True
        if compiled.action is None:
            edits = plan_actions(compiled, job, rule)
            rule.budget.spend(steps_to_apply(edits))
            plan += edits
        elif isinstance(compiled.action, SiteCode):
            yield Call(compiled, draft, rule)
        else:
            rule.budget.spend(action_steps)
            compiled.action(job, rule)
    if plan:
        apply_in_stages(plan, job, draft)
    return matched


def _built_in_steps(draft: Draft) -> int:
    """A built-in may go through the whole job each time that it runs."""
    characters = sum(map(len, draft.params.values()))
    return (
        _BUILT_IN_STEPS
        + (len(draft.params) + len(draft.env)) * ITEM_STEPS
        + characters // CHARACTERS_PER_STEP
    )


def _passed_over(compiled: CompiledRule, outcome: RuleOutcome, *details: str) -> RuleResult:
    result = RuleResult(compiled.name, compiled.mode)
    result.outcome, result.details = outcome, details
    return result


def _unmatched(compiled: CompiledRule, job: Job) -> RuleResult:
    result = _passed_over(compiled, "unmatched")
    result.details = tuple(
        f"The job passes this limit only because it does not ask for {path}."
        for path in compiled.limits
        if read_path(job, path) is None
    )
    return result


def _after_failure(compiled: CompiledRule, job: Job, rule: RuleContext, error: Exception) -> RuleResult:
    """The rule may have failed before its exceptions and its mode were looked at, and they still count."""
    with contextlib.suppress(JsvdError):
        if excepted := _excepted(compiled, job, rule):
            return excepted
    rule.budget.renew(compiled.sources)
    try:
        mode = _mode(compiled, job, rule)
    except Exception:
        mode = "enforce"  # or a job that makes enforce_when fail would get round the rule
    result = result_of_failure(compiled, mode, error)
    if result.outcome == "reject":
        result.reasons_to_notes()
    return result
