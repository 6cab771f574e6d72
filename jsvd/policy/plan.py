"""Carries out a declarative rule's actions: first works out all its edits, and then makes them."""

from typing import Any

from jsvd.expression.budget import CHARACTERS_PER_STEP
from jsvd.job.draft import Draft
from jsvd.job.job import Job, has_field, set_default, set_field
from jsvd.policy.context import RuleContext
from jsvd.policy.policy import CompiledRule

_EDIT_STEPS = _MESSAGE_STEPS = 20  # of the budget

# Each edit is a field, a key within it, a value (None to remove it), and whether it is a default.
Plan = list[tuple[str, Any, Any, bool]]


def plan_actions(compiled: CompiledRule, job: Job, rule: RuleContext) -> Plan:
    """Record the rule's texts, and change nothing yet, so that all values see the job as it stood before."""
    plan: Plan = []
    for field, keys in compiled.removals:
        if keys is None:
            plan.append((field, None, None, False))
        else:
            plan += [(field, key, None, False) for key in keys(job, rule)]
    for field, key_of, value_of, is_default in compiled.assignments:
        key = None
        if key_of is not None and (key := key_of(job, rule)) is None:
            continue
        if is_default and not compiled.removals and has_field(job, field, key):
            continue
        if (value := value_of(job, rule)) is not None:
            plan.append((field, key, value, is_default))
    for record, text_of in compiled.messages:
        text = text_of(job, rule)
        rule.budget.spend(_MESSAGE_STEPS + len(text) // CHARACTERS_PER_STEP)
        record(rule, text)
    if compiled.accept:
        rule.accept()
    return plan


def steps_to_apply(plan: Plan) -> int:
    steps = len(plan) * _EDIT_STEPS
    for _, _, value, _ in plan:
        if isinstance(value, str):
            steps += len(value) // CHARACTERS_PER_STEP
        elif isinstance(value, tuple):
            steps += len(value) * _EDIT_STEPS
    return steps


def apply_in_order(plan: Plan, job: Job, draft: Draft) -> None:
    """For a rule with neither `unset` nor `each`: its plan is short, with only the defaults that apply."""
    for field, key, value, is_default in plan:
        if is_default:
            set_default(job, field, key, value)
        elif key is None:
            set_field(draft, field, value)
        else:
            getattr(job, field)[key] = value


def apply_in_stages(plan: Plan, job: Job, draft: Draft) -> None:
    """All removals, then all defaults, then the rest.

    Which defaults apply is settled before any is set, since one can fill another's field, as pe does slots.
    Of several defaults for one thing, the first counts.
    """
    _apply_together([edit for edit in plan if edit[2] is None], job, draft)
    defaults: dict[tuple[str, Any], tuple[str, Any, Any, bool]] = {}
    for edit in plan:
        field, key, _, is_default = edit
        if is_default and not has_field(job, field, key):
            name = draft.resources.shortcuts.get(key, key) if field in ("l", "soft") else key
            defaults.setdefault((field, name), edit)
    _apply_together(list(defaults.values()), job, draft)
    _apply_together([edit for edit in plan if edit[2] is not None and not edit[3]], job, draft)


def _apply_together(plan: Plan, job: Job, draft: Draft) -> None:
    """Each table is changed once: `l` and `ac` are single parameters, which every change writes out anew."""
    tables: dict[tuple[str, bool], dict[str, Any]] = {}
    for field, key, value, is_default in plan:
        if key is not None:
            tables.setdefault((field, is_default), {})[key] = value
        elif is_default:
            set_default(job, field, None, value)
        else:
            set_field(draft, field, value)
    for (field, is_default), values in tables.items():
        table = getattr(job, field)
        (table.fill_all if is_default else table.change_all)(values)
