"""Finds the rules that depend on something that was not recorded, and says what replay uses instead."""

from collections.abc import Collection
from dataclasses import dataclass, field

from jsvd.job.fields import FIELDS
from jsvd.policy.policy import Policy


@dataclass
class UnrecordedInputs:
    """What one rule needs that a job's record may lack."""

    causes: list[str] = field(default_factory=list)  # for the report; these apply to every job
    variables: list[str] = field(default_factory=list)  # the variables that it reads; `*` means any
    reads_groups: bool = False
    skip_on_error: bool = False  # a missing input can make it fail on any job


def unrecorded_inputs(
    policy: Policy, accounting: bool, has_cluster: bool, lookups: Collection[str]
) -> dict[str, UnrecordedInputs]:
    """By rule name. `lookups` names the lookups that could be read."""
    by_rule = {}
    for rule in policy.rules:
        uses, site_code = rule.dependencies, rule.dependencies.site_code
        inputs = by_rule[rule.name] = UnrecordedInputs(reads_groups="groups" in uses.reads)
        if site_code:
            inputs.causes.append("whatever the site's own code reads, as it is today")
        if uses.cluster:
            inputs.causes.append(
                "the cluster, as in the given snapshot and not as it was"
                if has_cluster
                else "the cluster, which is not recorded: pass --cluster FILE"
            )
            inputs.skip_on_error = not has_cluster and not site_code
        if uses.counters:
            inputs.causes.append("counts of earlier jobs, made from only the replayed jobs")
        if uses.past and not accounting:
            inputs.causes.append("past, which is not recorded and so is absent: pass --accounting FILE")
        for name in sorted(uses.lookups):
            how = "as it is today" if name in lookups else "which could not be read"
            inputs.causes.append(f"the {name} lookup, {how}")
            inputs.skip_on_error |= name not in lookups
        inputs.variables = [] if accounting else sorted(uses.variables)
        fields = (uses.reads - uses.built_in_reads) | rule.condition.reads | uses.writes
        if accounting and (missing := sorted(name for name in fields if not FIELDS[name].in_accounting)):
            inputs.causes.append(f"{', '.join(missing)}, which accounting files lack or record only in part")
            inputs.skip_on_error |= not site_code
    return by_rule
