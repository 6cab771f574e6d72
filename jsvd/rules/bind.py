"""`bind`: one core for each slot, counted per host as Grid Engine counts it."""

from pydantic import Field

from jsvd.cluster.patterns import BadPattern, matches
from jsvd.expression.dependencies import Dependencies
from jsvd.job.job import Job
from jsvd.policy.context import RuleContext
from jsvd.policy.options import NameList, Options
from jsvd.policy.policy import Action
from jsvd.policy.setup import Setup

_ONE_HOST = "$pe_slots"
_MOST_CORES = 99999  # the largest amount that a binding can have


class _Options(Options):
    cores_per_slot: int = Field(default=1, ge=1, le=1024)
    max_cores: int | None = Field(default=None, ge=1, le=_MOST_CORES)
    single_host: NameList = Field(default=["smp"])  # PEs assumed to use $pe_slots if no snapshot has them


def build(setup: Setup) -> Action:
    options = setup.options(_Options)
    reads = {"binding", "pe", "slots", "max_slots"}
    setup.declare(Dependencies(reads=reads, writes={"binding"}, cluster=True))

    def bind(job: Job, rule: RuleContext) -> None:
        if job.binding is not None:
            return
        allocation = "1" if job.pe is None or job.max_slots == 1 else _allocation_rule(job.pe, rule, options)
        if allocation == _ONE_HOST and job.slots == job.max_slots:
            allocation = str(job.slots)
        if allocation.isdecimal() and int(allocation):
            cores = int(allocation) * options.cores_per_slot
            job.binding = f"linear:{min(cores, options.max_cores or _MOST_CORES)}"
        elif allocation != _ONE_HOST or not rule.dialect.binds_per_slot:
            rule.explain(f"Not bound: the slots that {job.pe} will put on each host are not known.")
        elif options.max_cores and job.max_slots * options.cores_per_slot > options.max_cores:
            rule.explain("Not bound: the top of its slot range would take more than max_cores.")
        else:
            job.binding = f"linear:{options.cores_per_slot} per slot"

    return bind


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
