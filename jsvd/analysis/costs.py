"""What a policy would have cost the jobs in accounting files: work refused, and jobs killed by its limits."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from jsvd.accounting.jobs import EndedJob
from jsvd.accounting.meter import Meter, is_per_slot
from jsvd.accounting.settings import counts_per_slot
from jsvd.analysis.differences import Difference
from jsvd.analysis.replay_report import ID_LIMIT
from jsvd.history.record import StoredDecision
from jsvd.job.resources import Resources
from jsvd.policy.policy import Policy

if TYPE_CHECKING:
    from jsvd.cluster.snapshot import Snapshot

# The requests at which the engine ends a job, each with the figure of an EndedJob that it limits.
_LIMITS = {"h_rt": "runtime", "s_rt": "runtime", "h_cpu": "cpu", "s_cpu": "cpu"}
_LIMITS |= {"h_vmem": "maxvmem", "s_vmem": "maxvmem"}
_LIMITS_BY_CGROUP = ("h_rss", "m_mem_free")  # only where a site has set that up
_LISTS = ("l_hard", "master_l_hard", "slave_l_hard")
_PARAMS = frozenset((*_LISTS, "pe_name", "pe_min", "pe_max"))
_REFUSED = {"newly_rejected": "rejected", "newly_deferred": "deferred"}


class Limit(NamedTuple):
    """A limit that a rule lowered, or gave to a job that had none."""

    rule: str
    resource: str
    figure: str  # the member of EndedJob that it limits
    amount: float  # for the whole job


class LimitFinder:
    def __init__(self, policy: Policy, resources: Resources, cluster: "Snapshot | None") -> None:
        complexes = cluster.complexes if cluster else None
        self._resources, self._figures = resources, dict(_LIMITS)
        per_slot = {
            name: figure != "runtime" and (figure == "cpu" or is_per_slot(name, complexes))
            for name, figure in _LIMITS.items()
        }
        if usage := policy.usage:
            memory = resources.shortcuts.get(usage.memory, usage.memory)
            if memory in (*_LIMITS_BY_CGROUP, "h_vmem", "s_vmem"):
                self._figures[memory], per_slot[memory] = usage.measure, counts_per_slot(usage, complexes)
        # A Meter adds up any one resource over a job's slots and scopes, as its `memory`.
        self._meters = {name: Meter(resources, name, per_slot=per_slot[name]) for name in self._figures}

    def lowered(self, decision: StoredDecision, slots: int) -> Iterator[Limit]:
        """Each with the last rule that lowered it. `slots` is what the job was granted."""
        if decision.answer != "correct":
            return
        stages = [("", decision.params)]  # the job after each rule that edited its requests
        for result in decision.enforced():
            edits = {
                name: new or "" for is_env, name, _, new in result.changes if not is_env and name in _PARAMS
            }
            if edits:
                stages.append((result.rule, stages[-1][1] | edits))
        if len(stages) == 1:
            return
        final = stages[-1][1]
        requested = {
            name for param in _LISTS if param in final for name in self._resources.split(final[param])
        }
        for name in sorted(requested & self._meters.keys()):
            amounts = [self._amount(name, decision.params, params, slots) for _, params in stages]
            if amounts[-1] < amounts[0]:
                last = max(at for at in range(1, len(stages)) if amounts[at] < amounts[at - 1])
                yield Limit(stages[last][0], name, self._figures[name], amounts[-1])

    def _amount(self, name: str, sent: Mapping[str, str], params: Mapping[str, str], slots: int) -> float:
        least, most = params.get("pe_min"), params.get("pe_max")
        if (least, most) != (sent.get("pe_min"), sent.get("pe_max")):
            slots = min(max(slots, int(least or 1)), int(most or 1))
        if amount := self._meters[name].asked_in(params, slots).memory:
            return amount
        # A Meter takes 0 for no request. But a rule can work out 0 as a limit, from jobs that took no time.
        was, now = (self._resources.split(one.get("l_hard", "")).get(name) for one in (sent, params))
        return 0 if now and now != was and self._resources.read(name, now[1]) == 0 else math.inf


@dataclass(slots=True)
class _Limited:
    """The jobs of which one rule lowered one limit."""

    jobs: int = 0
    unmeasured: int = 0
    killed: int = 0
    ended_well: int = 0
    core_seconds: int = 0
    samples: list[dict[str, Any]] = field(default_factory=list)


class Costs:
    """Adds up the costs in bounded memory. `data` is the report's `cost`."""

    def __init__(self, samples: int) -> None:
        self._sample_limit = samples
        self._core_seconds = self._killed = self._killed_core_seconds = 0
        self._refused: Counter[str] = Counter()  # core-seconds, by `rejected` and `deferred`
        self._refused_by: dict[str, Counter[str]] = defaultdict(Counter)
        self._limited: dict[tuple[str, str, str], _Limited] = defaultdict(_Limited)
        self._killed_ids: list[int] = []

    def add(self, job: EndedJob, difference: Difference | None, limits: tuple[Limit, ...]) -> None:
        self._core_seconds += job.core_seconds
        if difference and (refused := _REFUSED.get(difference.kind)):
            self._refused[refused] += job.core_seconds
            for rule in difference.rules:
                if rule not in difference.exempting:
                    self._refused_by[rule].update({"jobs": 1, refused: job.core_seconds})
        killed = False
        for limit in limits:
            limited, used = self._limited[limit[:3]], getattr(job, limit.figure)
            limited.jobs += 1
            if used > limit.amount:
                killed = True
                self._add_killed(limited, job, limit.amount, used)
            elif not used and limit.figure in ("maxvmem", "rss"):
                limited.unmeasured += 1
        if killed:
            self._killed += 1
            self._killed_core_seconds += job.core_seconds
            if len(self._killed_ids) < ID_LIMIT:
                self._killed_ids.append(job.job_id)

    def _add_killed(self, limited: _Limited, job: EndedJob, amount: float, used: float) -> None:
        limited.killed += 1
        limited.ended_well += job.ended_well
        limited.core_seconds += job.core_seconds
        if len(limited.samples) < self._sample_limit:
            about = {"job_id": job.job_id, "user": job.owner, "time": job.submitted}
            limited.samples.append(about | {"limit": amount, "used": used})

    def data(self) -> dict[str, Any]:
        refusing = sorted(
            self._refused_by.items(), key=lambda row: (-row[1]["rejected"] - row[1]["deferred"], row[0])
        )
        limiting = sorted(self._limited.items(), key=lambda row: (-row[1].killed, -row[1].jobs, row[0]))
        return {
            "core_hours": _hours(self._core_seconds),
            **_refused_hours(self._refused),
            "killed": self._killed,
            "killed_core_hours": _hours(self._killed_core_seconds),
            "killed_job_ids": self._killed_ids,
            "refusals": [
                {"rule": rule, "jobs": sums["jobs"], **_refused_hours(sums)} for rule, sums in refusing
            ],
            "limits": [
                {
                    "rule": rule,
                    "resource": resource,
                    "measure": figure,
                    "jobs": limited.jobs,
                    "unmeasured": limited.unmeasured,
                    "killed": limited.killed,
                    "killed_ended_well": limited.ended_well,
                    "killed_core_hours": _hours(limited.core_seconds),
                    "samples": limited.samples,
                }
                for (rule, resource, figure), limited in limiting
            ],
        }


def _refused_hours(sums: Counter[str]) -> dict[str, float]:
    return {f"{refused}_core_hours": _hours(sums[refused]) for refused in _REFUSED.values()}


def _hours(seconds: int) -> float:
    return round(seconds / 3600, 3)
