"""The engine that the offline commands stand in for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jsvd.job.dialect import Dialect
from jsvd.job.draft import Draft
from jsvd.job.qmaster import REQUEST_LISTS, refusal
from jsvd.job.resources import Resources, ResourceType
from jsvd.policy.decision import Decision
from jsvd.policy.policy import Policy

if TYPE_CHECKING:
    from jsvd.cluster.snapshot import Snapshot

_TYPES: dict[str, ResourceType] = {"INT": "int", "DOUBLE": "double", "MEMORY": "memory", "TIME": "time"}
_TYPES |= {"BOOL": "bool", "RSMAP": "int"}


def engine_of(policy: Policy, cluster: Snapshot | None) -> tuple[Dialect, Resources]:
    """Its dialect, from the policy or else from the snapshot, and the resources as its qmaster knows them."""
    if cluster is None:
        return policy.dialect, policy.resources
    known = dict(policy.site_resources)
    known |= {one.name: (_TYPES.get(one.type, "string"), one.shortcut) for one in cluster.complexes.values()}
    exact = cluster.dialect
    return exact if policy.dialect.covers(exact.name) else policy.dialect, Resources(known)


def refusal_after(decision: Decision, complexes: Resources) -> str | None:
    """Why qmaster would refuse a job as the client JSV leaves it, if it would."""
    draft = decision.draft
    if draft.sent["CONTEXT"] != "client":
        return None
    return refusal(draft.params, True, complexes, draft.dialect)  # an array of one does not show


def missing_objects(draft: Draft, cluster: Snapshot) -> list[str]:
    """What a job names that the snapshot lacks. These are only warnings, since a snapshot may be old."""
    resources = [name for param in REQUEST_LISTS for name in draft.requests(param)]
    missing = [f"resource {name}" for name in resources if name not in cluster.complexes]
    for kind, param, objects in (("project", "P", cluster.projects), ("PE", "pe_name", cluster.pes)):
        named = draft.sent.get(param)
        if named and named not in objects and {*named}.isdisjoint("*?[|&!"):
            missing.append(f"{kind} {named}")
    return [f"the snapshot has no {what[:80]}, so qmaster would refuse the job first" for what in missing]
