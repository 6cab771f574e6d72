"""The rules that a scan cannot run again, and the policy without them."""

import dataclasses

from jsvd.policy.policy import CompiledRule, Policy
from jsvd.policy.rule import Rule
from jsvd.queued.queued_job import UNSHOWN_FIELDS


def may_enforce(rule: CompiledRule) -> bool:
    return rule.mode == "enforce" or rule.enforce_when is not None


def left_out_rules(policy: Policy) -> dict[str, str]:
    """By rule name: why, in words that follow "it"."""
    return {rule.name: why for rule in filter(may_enforce, policy.rules) if (why := _why_left_out(rule))}


def _why_left_out(rule: CompiledRule) -> str | None:
    uses = rule.dependencies
    if uses.site_code:
        return "runs the site's own code, which may read what qstat does not show"
    if uses.counters:
        return "routes jobs" if "queues" in uses.writes else "counts jobs"
    if uses.cluster:
        return "reads the cluster, which may have changed since a job was submitted"
    if unshown := sorted(uses.reads & UNSHOWN_FIELDS):
        return f"reads {', '.join(unshown)}, which qstat does not show as the JSV saw it"
    if uses.past:
        return "reads past, which changes as other jobs end"
    return None


def policy_for_scan(policy: Policy) -> Policy:
    """The same rules in the same order. Of one that is left out or never enforced, only the lets remain."""
    left_out = left_out_rules(policy)
    rules = [
        _lets_of(rule) if rule.name in left_out or not may_enforce(rule) else rule for rule in policy.rules
    ]
    needed = {name for rule in rules for name in rule.dependencies.lookups}
    lookups = {name: lookup for name, lookup in policy.lookups.items() if name in needed}
    return dataclasses.replace(policy, rules=rules, lookups=lookups)


def _lets_of(rule: CompiledRule) -> CompiledRule:
    idle = CompiledRule(
        rule.name, rule.line, "enforce", "skip", rule.timeout, when=lambda job, context: False
    )
    return dataclasses.replace(idle, lets=rule.lets, sources=rule.sources, files=rule.files)


def up_to_last_rejection(policy: Policy) -> Policy:
    """Without the rules after the last one that can reject. They only edit, which takes most of the time."""
    can_reject = (
        count
        for count, rule in enumerate(policy.rules, 1)
        if rule.action or any(record is Rule.reject for record, _ in rule.messages)
    )
    return dataclasses.replace(policy, rules=policy.rules[: max(can_reject, default=0)])
