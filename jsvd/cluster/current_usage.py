"""How busy the cluster is now: the part of a snapshot that is refreshed often.

Policies read it as `cluster.usage`. What finished jobs used, as `jsvd usage` reports it, is another thing:
see `jsvd.accounting`.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jsvd.cluster import markup
from jsvd.cluster.parse import FILTERS
from jsvd.job.values import engine_number


@dataclass(frozen=True, slots=True)
class QueueUsage:
    """One cluster queue, in slots. A job counts in its master queue, and each array task as a job."""

    name: str
    free: int
    used: int
    reserved: int
    total: int
    enabled: bool
    """Some instance is neither disabled or suspended by hand, nor in error, nor on a host that is down."""
    usable: bool
    """Some instance is also free of load alarms and open by its calendar."""
    running_jobs: int
    jobs_by_user: Mapping[str, int]


class QuotaUsage(NamedTuple):
    """One line of qquota. `user` to `host` hold a member where the rule has braces, else the filter."""

    rule: str
    resource: str
    used: float
    limit: float
    user: str | None
    project: str | None
    pe: str | None
    queue: str | None
    host: str | None


_Allowances = dict[tuple[str | None, ...], QuotaUsage]


@dataclass(frozen=True)
class Usage:
    """One reading of qstat and qquota. `document` is its stored form."""

    taken_at: float
    queues: Mapping[str, QueueUsage]
    jobs_by_user: Mapping[str, int]
    quotas: tuple[QuotaUsage, ...]
    least_room: Mapping[tuple[str, str], float] = field(repr=False, compare=False)
    """By rule and resource: what is left of its fullest allowance."""
    document: Mapping[str, Any] = field(repr=False, compare=False)
    _allowances: dict[str, _Allowances] = field(default_factory=dict, repr=False, compare=False)

    @property
    def occupancy_error(self) -> str | None:
        """Why the reading lacks the state of each queue instance, if an attempt to read that failed."""
        return self.document.get("occupancy_error")

    def allowances(self, rule: str, braces: Sequence[bool]) -> _Allowances:
        """A rule's lines by (resource, user, project, pe, queue, host); None for a filter without braces."""
        if rule not in self._allowances:
            found: _Allowances = {}
            for line in self.quotas:
                if line.rule == rule:
                    members = (name if each else None for name, each in zip(line[4:], braces, strict=True))
                    found[line.resource, *members] = line
            self._allowances[rule] = found  # only when it is whole, since a question's thread shares it
        return self._allowances[rule]

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Usage:
        queues = {}
        everyone: Counter[str] = Counter()
        for name, queue in document["queues"].items():
            jobs = {str(user): int(count) for user, count in queue["jobs_by_user"].items()}
            everyone.update(jobs)
            free, busy, reserved, total = (int(queue[key]) for key in ("free", "used", "reserved", "total"))
            enabled, usable, running = bool(queue["enabled"]), bool(queue["usable"]), sum(jobs.values())
            queues[name] = QueueUsage(name, free, busy, reserved, total, enabled, usable, running, jobs)
        quotas = tuple(map(QuotaUsage._make, document["quotas"]))
        room: dict[tuple[str, str], float] = {}
        for rule, resource, used, limit, *_ in quotas:
            room[rule, resource] = min(limit - used, room.get((rule, resource), limit))
        return cls(float(document["taken_at"]), queues, dict(everyone), quotas, room, document)


def usage_document(taken_at: float, summary: str, running: str, quotas: str) -> dict[str, Any]:
    """From the XML of `qstat -g c`, `qstat -s rs` and `qquota`."""
    jobs: dict[str, Counter[str]] = {}
    for job in map(markup.fields, markup.elements("job_list", running)):
        jobs.setdefault(job.get("queue_name", "").partition("@")[0], Counter())[job["JB_owner"]] += 1
    queues = {}
    for queue in map(markup.fields, markup.elements("cluster_queue_summary", summary)):
        total, stopped = int(queue["total"]), int(queue["manual_intervention"])
        queues[queue["name"]] = {
            "free": int(queue["available"]),
            "used": int(queue["used"]),
            "reserved": int(queue.get("resv", 0)),
            "total": total,
            "enabled": stopped < total,
            "usable": stopped + int(queue["temp_disabled"]) < total,
            "jobs_by_user": dict(jobs.get(queue["name"], {})),
        }
    lines = []
    for rule in markup.elements("qquota_rule", quotas):
        members = [markup.fields(rule).get(key) for key in FILTERS]
        name = markup.attributes(rule.partition(">")[0])["name"]
        for limit in map(markup.attributes, re.findall(r"<limit ([^>]*)>", rule)):
            if "value" in limit:
                amounts = [engine_number(limit[key].strip()) for key in ("value", "limit")]
                lines.append([name, limit["resource"], *amounts, *members])
    return {"taken_at": taken_at, "queues": queues, "quotas": lines}


def idle_since(usage: Usage, queue: str) -> float | None:
    """The time of the first reading since which no slot has been in use; None for a busy queue."""
    if queue not in usage.queues or usage.queues[queue].used:
        return None
    return float(usage.document["queues"][queue].get("idle_since", usage.taken_at))


def carry_idle_times(document: dict[str, Any], previous: Usage | None) -> dict[str, Any]:
    """Only a series of readings tells how long a queue has been idle, so copy that from the previous one."""
    for name, queue in document["queues"].items():
        if previous and not queue["used"] and (since := idle_since(previous, name)) is not None:
            queue["idle_since"] = since
    return document
