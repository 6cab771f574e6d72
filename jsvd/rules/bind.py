"""`bind`: one core for each slot, counted per host as Grid Engine counts it."""

from __future__ import annotations

import math
import weakref
from typing import TYPE_CHECKING

from pydantic import Field

from jsvd.cluster.patterns import BadPattern, matches, may_match
from jsvd.expression.dependencies import Dependencies
from jsvd.job.job import Job
from jsvd.policy.context import RuleContext
from jsvd.policy.options import NameList, Options
from jsvd.policy.policy import Action
from jsvd.policy.setup import Setup

if TYPE_CHECKING:  # these are slow to import, and `jsvd check` mostly runs with no snapshot
    from jsvd.cluster.index import Index
    from jsvd.cluster.model import Host
    from jsvd.cluster.snapshot import Snapshot

_ONE_HOST = "$pe_slots"
_ENGINE_IN_DOUBT = (
    "Open Cluster Scheduler 9.0 needs a reply that crashes other engines, and it is sent only if "
    "the policy or the snapshot names that engine and the job has a -l or a -q"
)
_MOST_CORES = 99999  # the largest amount that a binding can have


class _Options(Options):
    cores_per_slot: int = Field(default=1, ge=1, le=1024, description="The cores to bind for each slot.")
    max_cores: int | None = Field(
        default=None,
        ge=1,
        le=_MOST_CORES,
        description="The most cores on one host. A larger job is bound to this many. Where the count is "
        "per slot, a job that could need more is not bound.",
    )
    single_host: NameList = Field(
        default=["smp"],
        description="Used when there is no fresh snapshot, or the job's parallel environment is not in "
        "it. The rule then assumes that those listed here use `$pe_slots`, and does not bind "
        "a job with any other.",
    )
    may_wait: bool = Field(default=False, description="Bind a job even where it may then wait for cores.")


def build(setup: Setup) -> Action:
    options = setup.options(_Options)
    reads = {"binding", "pe", "slots", "max_slots", "queues"}
    setup.declare(Dependencies(reads=reads, writes={"binding"}, cluster=True))
    # For each configuration of the cluster.
    short_of_cores: weakref.WeakKeyDictionary[Index, list[str]] = weakref.WeakKeyDictionary()

    def why_it_could_wait(job: Job, cluster: Snapshot | None) -> str | None:
        if cluster is None:
            return "there is no snapshot to show that every slot has a core"
        if cluster.index not in short_of_cores:
            short_of_cores[cluster.index] = _queues_short_of_cores(cluster, options.cores_per_slot)
        for queue in short_of_cores[cluster.index]:
            if _may_use(job, queue, cluster):
                return f"a host of {queue} is not known to have cores for all its slots"
        return None

    def bind(job: Job, rule: RuleContext) -> None:
        if job.binding is not None:
            return
        binding, reason = _binding_for(job, rule, options)
        must_not_wait = binding and rule.dialect.binding_is_constraint and not options.may_wait
        if must_not_wait and (cause := why_it_could_wait(job, rule.cluster)):
            binding, reason = None, f"it could make the job wait, as {cause}"
        if not binding:
            rule.explain(f"Not bound: {reason}.")
            return
        job.binding = binding
        if rule.dialect.binding_needs_empty_list and job.binding is None:  # see Draft.set_binding
            rule.explain(f"Not bound: {_ENGINE_IN_DOUBT}.")

    return bind


def _binding_for(job: Job, rule: RuleContext, options: _Options) -> tuple[str | None, str]:
    """The binding, or why there is none."""
    is_serial = job.pe is None or job.max_slots == 1
    allocation = "1" if job.pe is None or is_serial else _allocation_rule(job.pe, rule, options)
    per_host = int(allocation) if allocation.isdecimal() else 0
    # Where -par can override the allocation rule unseen, only a count per slot is sure to be right.
    per_slot = rule.dialect.binds_per_slot and not is_serial
    if allocation == _ONE_HOST and (per_slot or job.slots == job.max_slots):
        per_host = int(min(job.max_slots, _MOST_CORES))
    if not per_host:
        return None, f"the slots that {job.pe} will put on each host are not known"
    cores = per_host * options.cores_per_slot
    if not per_slot:
        return f"linear:{min(cores, options.max_cores or _MOST_CORES)}", ""
    if options.max_cores and cores > options.max_cores:
        return None, "it could take more than max_cores"
    return f"linear:{options.cores_per_slot} per slot", ""


def _queues_short_of_cores(cluster: Snapshot, cores_per_slot: int) -> list[str]:
    """Those with a host whose cores could run out before its slots do, counting all the host's queues."""
    slots = [0] * len(cluster.kinds)
    kinds = {}
    for name, queue in cluster.queues.items():
        kinds[name] = {kind for same in queue.instances if same.slots for kind in same.kinds}
        for same in queue.instances:
            for kind in same.kinds:
                slots[kind] += same.slots
    short = set()
    for position, host in enumerate(kind.example for kind in cluster.kinds):
        cores = _cores(host, cluster)
        usable = min(slots[position], float(host.resources.get("slots", math.inf)))
        # The scheduler remembers the topology of a host that is down.
        runs_unbound = cluster.binding.on_any_host and bool(host.reports)
        is_enough = runs_unbound if cores is None else cores >= usable * cores_per_slot
        if not is_enough:
            short.add(position)
    return [name for name in kinds if kinds[name] & short]


def _cores(host: Host, cluster: Snapshot) -> int | None:
    """A host that is down shows no topology. It counts as the least of those with as many processors."""
    if "m_topology" in host.load or "num_proc" not in host.load:
        return cluster.binding.units(host, "C")
    hosts = (kind.example for kind in cluster.kinds)
    alike = (other for other in hosts if other.load.get("num_proc") == host.load["num_proc"])
    return min(filter(None, (cluster.binding.units(other, "C") for other in alike)), default=None)


def _may_use(job: Job, queue: str, cluster: Snapshot) -> bool:
    """False only where the job's PE or its -q certainly keeps it out of the queue."""
    if job.pe in cluster.pes and job.pe not in cluster.queues[queue].pes:
        return False
    asked = (name.partition("@")[0] or "*" for name in job.queues)
    return not job.queues or any(may_match(pattern, queue) for pattern in asked)


def _allocation_rule(pe: str, rule: RuleContext, options: _Options) -> str:
    """The allocation rule of the PEs that `pe` matches. Empty if they differ, or none is known."""
    pes = rule.cluster.pes if rule.cluster else {}
    if pe in pes:
        return pes[pe].allocation_rule
    try:
        found = {known.allocation_rule for name, known in pes.items() if matches(pe, name)}
    except BadPattern:
        return ""
    if not found and pe in options.single_host:
        return _ONE_HOST
    return found.pop() if len(found) == 1 else ""
