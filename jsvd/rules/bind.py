"""`bind`: one core for each slot, counted per host as Grid Engine counts it."""

from pydantic import Field

from jsvd.job.job import Job
from jsvd.policy.options import Options, Texts
from jsvd.policy.policy import Action
from jsvd.policy.rule import Rule
from jsvd.policy.setup import Setup


class _Options(Options):
    cores_per_slot: int = Field(default=1, ge=1, le=1024)
    max_cores: int | None = Field(default=None, ge=1)
    single_host: Texts = Field(default=["smp"])  # for a PE that the snapshot, if there is one, lacks


def build(setup: Setup) -> Action:
    options = setup.options(_Options)
    setup.need("cluster")
    setup.writes.add("binding")

    def slots_per_host(job: Job, rule: Rule) -> int | None:
        if job.pe is None or job.max_slots == 1:
            return 1
        pe = rule.cluster.pes.get(job.pe) if rule.cluster else None
        if pe is not None and not pe.single_host:
            return pe.slots_per_host
        single_host = pe is not None or job.pe in options.single_host
        return job.slots if single_host and job.slots == job.max_slots else None

    def bind(job: Job, rule: Rule) -> None:
        if job.binding is not None:
            return
        slots = slots_per_host(job, rule)
        if slots is not None:
            cores = slots * options.cores_per_slot
            job.binding = f"linear:{min(cores, options.max_cores or 99999)}"
        elif job._draft.ocs and options.max_cores is None:
            job.binding = f"linear:{options.cores_per_slot} per slot"
        else:
            rule.explain(f"Not bound: the slots that {job.pe} will put on each host are not known.")

    return bind
