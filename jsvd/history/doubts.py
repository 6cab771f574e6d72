"""Which rules rest on something that was not recorded, and what replay gives them instead."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from jsvd.job.fields import FIELDS
from jsvd.policy.policy import CompiledRule, External, Policy

_IN_ACCOUNTING = {
    *("user", "group", "groups", "side", "job_id", "name", "project", "account"),
    *("l", "soft", "queues", "master_queues", "pe", "slots", "max_slots"),
    *("tasks", "first_task", "last_task", "task_step", "checkpoint", "advance_reservation"),
}


@dataclass
class Doubt:
    """About one rule."""

    causes: list[str] = field(default_factory=list)  # those that hold for every job
    variables: list[str] = field(default_factory=list)  # which it reads; `*` for any
    reads_groups: bool = False
    blind: bool = False  # any job may make it fail for want of a fact, which says nothing about the job


def doubts_about(
    policy: Policy, accounting: bool, has_cluster: bool, lookups: Collection[str]
) -> dict[str, Doubt]:
    """`lookups` are those that could be read."""
    doubts, lets = {}, dict[str, set[str]]()
    for rule in policy.rules:
        doubt = doubts[rule.name] = Doubt(reads_groups="groups" in rule.needs)
        external = isinstance(rule.action, External)
        if external:
            doubt.causes.append("whatever the site's own code reads, as it is today")
        if "cluster" in rule.needs:
            doubt.causes.append(
                "the cluster, as in the given snapshot and not as it was"
                if has_cluster
                else "the cluster, which is not recorded: pass --cluster FILE"
            )
            doubt.blind = not has_cluster and not external
        if "counters" in rule.needs:
            doubt.causes.append("counts of earlier jobs, made anew from the replayed jobs alone")
        for need in sorted(rule.needs):
            kind, _, name = need.partition(".")
            if kind == "lookup":
                how = "as it is today" if name in lookups else "which could not be read"
                doubt.causes.append(f"the {name} lookup, {how}")
                doubt.blind |= name not in lookups
            elif kind == "env" and not accounting:
                doubt.variables.append(name)
        fields = _fields_of(rule, lets)
        if accounting and (missing := sorted(fields - _IN_ACCOUNTING)):
            doubt.causes.append(f"{', '.join(missing)}, which accounting files lack or only hint at")
            doubt.blind |= not external
    return doubts


def _fields_of(rule: CompiledRule, lets: dict[str, set[str]]) -> set[str]:
    """The job's fields that a rule reads or writes. `lets` gains those of the values that it names."""
    for name, expression in (*rule.lets, *rule.item_lets):
        lets[name] = set(_read_by(expression, lets))
    expressions = [
        *(rule.when, rule.each, rule.item_when),
        *(keys for _, keys in rule.removals),
        *(part for assignment in rule.assignments for part in (assignment.key, assignment.value)),
        *(text for _, text in rule.messages),
    ]
    return {*rule.writes, *(name for one in expressions if one for name in _read_by(one, lets))}


def _read_by(expression: Any, lets: dict[str, set[str]]) -> Iterator[str]:
    """A compiled expression reads a field as `job.NAME`, and a let by a constant that holds its name."""
    codes: list[CodeType] = [expression.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        for name in code.co_names:
            constant = expression.__globals__.get(name)
            if name in FIELDS:
                yield name
            elif "_let" in code.co_names and isinstance(constant, str):
                yield from lets.get(constant, ())
