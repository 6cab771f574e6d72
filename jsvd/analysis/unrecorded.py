"""Which rules rest on something that was not recorded, and what replay gives them instead."""

from collections.abc import Collection
from dataclasses import dataclass, field

from jsvd.job.fields import FIELDS
from jsvd.policy.policy import Policy


@dataclass
class UnrecordedInputs:
    """About one rule."""

    causes: list[str] = field(default_factory=list)  # those that hold for every job
    variables: list[str] = field(default_factory=list)  # which it reads; `*` for any
    reads_groups: bool = False
    blind: bool = False  # any job may make it fail for want of a fact, which says nothing about the job


def unrecorded_inputs(
    policy: Policy, accounting: bool, has_cluster: bool, lookups: Collection[str]
) -> dict[str, UnrecordedInputs]:
    """`lookups` are those that could be read."""
    doubts = {}
    for rule in policy.rules:
        uses, external = rule.dependencies, rule.dependencies.site_code
        doubt = doubts[rule.name] = UnrecordedInputs(reads_groups="groups" in uses.reads)
        if external:
            doubt.causes.append("whatever the site's own code reads, as it is today")
        if uses.cluster:
            doubt.causes.append(
                "the cluster, as in the given snapshot and not as it was"
                if has_cluster
                else "the cluster, which is not recorded: pass --cluster FILE"
            )
            doubt.blind = not has_cluster and not external
        if uses.counters:
            doubt.causes.append("counts of earlier jobs, made anew from the replayed jobs alone")
        for name in sorted(uses.lookups):
            how = "as it is today" if name in lookups else "which could not be read"
            doubt.causes.append(f"the {name} lookup, {how}")
            doubt.blind |= name not in lookups
        doubt.variables = [] if accounting else sorted(uses.variables)
        fields = uses.reads | uses.writes
        if accounting and (missing := sorted(name for name in fields if not FIELDS[name].in_accounting)):
            doubt.causes.append(f"{', '.join(missing)}, which accounting files lack or only hint at")
            doubt.blind |= not external
    return doubts
