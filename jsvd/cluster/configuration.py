"""Builds the objects of the cluster's configuration from a snapshot's document."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from jsvd.cluster import parse
from jsvd.cluster.cores import BindingSettings
from jsvd.cluster.grouping import ACCESS, BUILT_IN
from jsvd.cluster.hosts import HostTable
from jsvd.cluster.model import (
    Access,
    Calendar,
    Complex,
    Host,
    HostGroup,
    HostKind,
    Hosts,
    Instances,
    ParallelEnvironment,
    Project,
    Queue,
    QuotaRule,
    QuotaSet,
    Userset,
    Value,
)
from jsvd.job.dialect import dialect_named, engine_of_banner


class Settings(NamedTuple):
    """What the global configuration and the bootstrap file say about where a job can run."""

    ignore_fqdn: bool
    default_domain: str | None
    enforce_project: bool
    default_project: str | None
    """The project of a user whom qmaster does not know yet."""
    secondary_groups: bool
    """Access lists also match a user's secondary groups."""
    load_sensor: bool
    """At least one host runs a load sensor."""


class Configuration:
    """The cluster's objects, as mappings by name. `queues` are in the order of their `seq_no`."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        self._read: dict[tuple[str, str], Value] = {}
        self.taken_at = float(document["taken_at"])
        # A file of version 1 may lack the keys that are read with `get`.
        banner = document.get("banner", "")
        self.dialect = dialect_named(engine_of_banner(banner) or document["engine"])
        self.engine: str | None = document["engine"]
        self.engine_version: str | None = next(iter(banner.split()[1:]), None)
        self.binding = BindingSettings.read(document.get("binding_params"))
        self.other_queue_keys = frozenset(document.get("other_queue_keys", ()))
        """The attributes of queues that are not modelled here, such as Univa's `d_rt`."""
        self.settings = Settings(**document["settings"])
        self.complexes = {
            name: Complex(name, **row, _refused_units="" if self.dialect.takes_terabytes else "Tt")
            for name, row in document["complexes"].items()
        }
        if "slots" not in self.complexes:
            raise ValueError("the complex slots is missing")
        self.usersets = {name: _userset(name, record) for name, record in document["usersets"].items()}
        self.default_projects: dict[str, str | None] = dict(document["default_projects"])
        self.open_to = self._access("NONE", "NONE", *document.get("project_lists", ()))
        """The global `projects` and `xprojects` lists. A file of version 1 may lack them."""
        self.projects = {name: self._project(name, record) for name, record in document["projects"].items()}
        self.pes = {name: self._pe(name, record) for name, record in document["pes"].items()}
        self.calendars = {name: _calendar(name, c) for name, c in document.get("calendars", {}).items()}
        self.job_limits = {key: int(text) for key, text in document.get("job_limits", {}).items()}
        """`maxujobs` and `max_aj_instances`: the most that a user, or an array, may run. 0 is any."""

        names = [name for kind in document["kinds"] for name in kind["hosts"]]
        self.host_table = HostTable(names, self.settings.ignore_fqdn, self.settings.default_domain)
        self.global_host = self._host("global", document["global"])
        self.kinds = self._kinds(document["kinds"])
        self.hosts = Hosts(self.host_table, self.kinds)
        self.host_groups = {name: self._host_group(name, g) for name, g in document["host_groups"].items()}
        queues = (self._queue(name, queue) for name, queue in document["queues"].items())
        self.queues = {queue.name: queue for queue in sorted(queues, key=lambda q: (q.seq_no, q.name))}
        self.quotas = {name: self._quota(name, quota) for name, quota in document["quotas"].items()}

    def project_of(self, user: str, project: str | None) -> str | None:
        """The project that qmaster gives a job: the one it names, else its user's default."""
        return project or self.default_projects.get(user, self.settings.default_project)

    def _values(self, texts: Mapping[str, str]) -> dict[str, Value]:
        """Parse resource values. A number that cannot be parsed stays text, and then limits no job."""
        for item in texts.items():
            if item not in self._read:
                self._read[item] = item[1]
                with suppress(KeyError, ValueError):
                    self._read[item] = self.complexes[item[0]].read(item[1])
        return {item[0]: self._read[item] for item in texts.items()}

    def _access(self, *lists: str) -> Access:
        allowed, barred, projects, xprojects = map(parse.names, (*lists, "NONE", "NONE")[:4])
        known = {name: self.usersets[name] for name in (*allowed, *barred)}
        return Access(allowed, barred, projects, xprojects, known)

    def _project(self, name: str, record: parse.Record) -> Project:
        access = self._access(record["acl"], record["xacl"])
        return Project(name, access.user_lists, access.xuser_lists, access)

    def _pe(self, name: str, record: parse.Record) -> ParallelEnvironment:
        def text(key: str) -> str | None:
            return None if record.get(key, "NONE").upper() == "NONE" else record[key]

        def flag(key: str) -> bool:
            return record.get(key, "").upper() == "TRUE"

        access = self._access(record["user_lists"], record["xuser_lists"])
        return ParallelEnvironment(
            name=name,
            slots=int(record["slots"]),
            user_lists=access.user_lists,
            xuser_lists=access.xuser_lists,
            start_proc_args=text("start_proc_args"),
            stop_proc_args=text("stop_proc_args"),
            allocation_rule=record["allocation_rule"].lower(),
            control_slaves=flag("control_slaves"),
            job_is_first_task=flag("job_is_first_task"),
            urgency_slots=record.get("urgency_slots", "min").lower(),
            qsort_args=text("qsort_args"),
            accounting_summary=flag("accounting_summary"),
            attributes=record,
            access=access,
        )

    def _host(self, name: str, record: Mapping[str, Any]) -> Host:
        resources, load = self._values(record["resources"]), self._values(record["load"])
        access = self._access(*(record[key] for key in ACCESS))
        free = self._values(record.get("most_free", {}))
        return Host(name, resources, load, tuple(record["reports"]), access, bool(record["unread"]), free)

    def _host_group(self, name: str, group: Mapping[str, Any]) -> HostGroup:
        mask = int(group["mask"], 16) & self.host_table.everything
        return HostGroup(name, tuple(group["members"]), mask, self.host_table)

    def _kinds(self, records: list[dict[str, Any]]) -> tuple[HostKind, ...]:
        kinds, first = [], 0
        for record in records:
            count = len(record["hosts"])
            kinds.append(HostKind(self._host(record["hosts"][0], record), ((1 << count) - 1) << first, count))
            first += count
        return tuple(kinds)

    def _positions(self, kinds: list[int]) -> tuple[int, ...]:
        if kinds and not 0 <= min(kinds) <= max(kinds) < len(self.kinds):
            raise ValueError("an unknown kind of host")
        return tuple(kinds)

    def _queue(self, name: str, queue: Mapping[str, Any]) -> Queue:
        instances = tuple(
            Instances(
                kinds=self._positions(record["kinds"]),
                slots=int(record["slots"]),
                qtype=parse.names(record["qtype"].upper()),
                pes=parse.names(record["pe_list"]),
                checkpoints=parse.names(record.get("ckpt_list", "")),
                built_in=self._values({key: record[key] for key in BUILT_IN if key in record}),
                resources=self._values(parse.pairs(record["complex_values"])),
                access=self._access(*(record[key] for key in ACCESS)),
                ambiguous=record.get("ambiguous"),
            )
            for record in queue["instances"]
        )
        return Queue(name, int(queue["seq_no"]), instances, self.kinds, self.global_host, self.host_table)

    def _quota(self, name: str, quota: Mapping[str, Any]) -> QuotaSet:
        rules = tuple(
            QuotaRule(
                name=rule["name"],
                limits=rule["limits"],
                kinds=self._positions(rule["kinds"]) if _understood(rule) else None,
                **{key: rule.get(key) for key in parse.FILTERS},
            )
            for rule in quota["rules"]
        )
        return QuotaSet(name, quota["description"], bool(quota["enabled"]), rules)


def _understood(rule: Mapping[str, Any]) -> bool:
    """Whether a quota rule's hosts could be read, and it has no filter of another engine, such as `jcs`."""
    return rule["kinds"] is not None and rule.keys() <= {"name", "limits", "kinds", *parse.FILTERS}


def _calendar(name: str, record: parse.Record) -> Calendar:
    year, week = (None if record[key].upper() == "NONE" else record[key] for key in ("year", "week"))
    return Calendar(name, year, week)


def _userset(name: str, record: parse.Record) -> Userset:
    entries = parse.entries(record["entries"])
    users = frozenset(entry for entry in entries if entry[0] != "@")
    groups = frozenset(entry[1:] for entry in entries if entry[0] == "@")
    return Userset(name, record["type"], entries, users, groups)
