"""Sort a cluster's hosts into kinds, so that later work grows with the kinds and not with the hosts.

Two hosts are of one kind when they have the same settings, the same instances of every queue, and pass the
same host filters of quota rules. This is the slow part of taking a snapshot; its result is what is stored.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from jsvd.cluster import parse
from jsvd.cluster.bits import bits, lowest, union
from jsvd.cluster.hosts import HostTable
from jsvd.cluster.model import LIMITS
from jsvd.cluster.parse import Record
from jsvd.cluster.patterns import BadPattern, Filter, glob
from jsvd.job.values import engine_number

INSTALLED_MEMORY = ("mem_total", "swap_total", "virtual_total")
"""These differ by a few pages between equal machines. A kind has the largest, which errs towards "fits"."""
FREE_MEMORY = {"mem_free": "mem_total", "swap_free": "swap_total", "virtual_free": "virtual_total"}
"""Load values that change, each with the installed memory that it cannot exceed."""
STATIC_LOAD = ("arch", "num_proc", "m_core", "m_socket", "m_thread", "m_topology", *INSTALLED_MEMORY)
CHANGING_LOAD = (
    *(f"{scale}load_{span}" for scale in ("", "np_") for span in ("avg", "short", "medium", "long")),
    *(f"{memory}_{state}" for memory in ("mem", "swap", "virtual") for state in ("free", "used")),
    *("cpu", "swap_rate", "swap_rsvd", "m_topology_inuse", "display_win_gui"),
)
ACCESS = ("user_lists", "xuser_lists", "projects", "xprojects")
BUILT_IN = (*LIMITS, "qname", "tmpdir", "seq_no", "rerun", "calendar", "min_cpu_interval")
_QUEUE_KEYS = (*ACCESS, *BUILT_IN, "slots", "qtype", "pe_list", "ckpt_list", "complex_values")
_SAME_MEMORY = 1.02
"""Memory sizes are rounded to powers of this number, so hosts within about 2% can be of one kind."""


def group_hosts(found: Mapping[str, Any]) -> dict[str, Any]:
    """A snapshot's document, from the records that qconf printed."""
    hosts: dict[str, Record] = {name: record for name, record in found["hosts"].items() if name != "global"}
    naming = found["settings"]["ignore_fqdn"], found["settings"]["default_domain"]
    table = HostTable(sorted(hosts), *naming)
    members = {name: parse.names(group["hostlist"]) for name, group in found["host_groups"].items()}
    groups = _flatten(members, table)
    described = [_describe(hosts[name], found["complexes"]) for name in table.names]
    same_settings: dict[str, list[str]] = {}
    for name, host in zip(table.names, described, strict=True):
        same_settings.setdefault(_grouping_key(host), []).append(name)

    instances = {name: _resolve(queue, table, groups) for name, queue in found["queues"].items()}
    rules = [rule for quota in found["quotas"].values() for rule in quota["rules"]]
    filters = {rule.get("hosts"): _filtered(rule.get("hosts"), table, groups) for rule in rules}
    cuts = [mask for same in instances.values() for mask, _ in same] + [m for m in filters.values() if m]
    kinds = sorted(_split(map(table.mask, same_settings.values()), cuts), key=lowest)

    def kinds_in(mask: int | None) -> list[int] | None:
        return None if mask is None else [position for position, kind in enumerate(kinds) if kind & mask]

    ordered = HostTable([name for kind in kinds for name in table.names_in(kind)], *naming)
    return {
        **{key: value for key, value in found.items() if key != "hosts"},
        "other_queue_keys": sorted({key for q in found["queues"].values() for key in q} - {*_QUEUE_KEYS}),
        "global": _describe(found["hosts"]["global"], found["complexes"]),
        "kinds": [
            {"hosts": table.names_in(kind), **_largest([described[host] for host in bits(kind)])}
            for kind in kinds
        ],
        "host_groups": {
            name: {"members": members[name], "mask": f"{mask:x}"}
            for name, mask in _flatten(members, ordered).items()
        },
        "queues": {
            name: {
                "seq_no": parse.overrides(found["queues"][name].get("seq_no", "0"))[0],
                "instances": [{**record, "kinds": kinds_in(mask)} for mask, record in same],
            }
            for name, same in instances.items()
        },
        "quotas": {
            name: quota
            | {"rules": [r | {"kinds": kinds_in(filters[r.get("hosts")])} for r in quota["rules"]]}
            for name, quota in found["quotas"].items()
        },
    }


def _flatten(members: Mapping[str, tuple[str, ...]], table: HostTable) -> dict[str, int]:
    """The hosts of each host group, with nested groups resolved."""

    @cache
    def visit(name: str) -> int:
        nested = (visit(member) for member in members[name] if member.startswith("@"))
        return table.mask(members[name]) | union(nested)

    return {name: visit(name) for name in members}


def _describe(host: Record, complexes: Mapping[str, Record]) -> dict[str, Any]:
    """A host's settings that affect a job. A load value that changes or is scaled keeps only its name."""
    reported = parse.pairs(host.get("load_values", ""))
    load = {name: text for name, text in reported.items() if name in complexes}
    scaled = parse.pairs(host.get("load_scaling", ""))
    static = {
        name: text
        for name, text in sorted(load.items())
        if name in STATIC_LOAD
        and name not in scaled
        and (name not in INSTALLED_MEMORY or complexes[name]["relop"] == "<=")
    }
    return {
        "resources": dict(sorted(parse.pairs(host.get("complex_values", "")).items())),
        "load": static,
        "reports": sorted(load.keys() - static.keys()),
        "most_free": {
            free: load[free]
            for free, total in FREE_MEMORY.items()
            if free in load and total in static and free not in scaled and complexes[free]["relop"] == "<="
            if _at_most(load[free], static[total])
        },
        **{key: host.get(key, "NONE") for key in ACCESS},
        "unread": not host,
    }


def _at_most(free: str, total: str) -> bool:
    """False where a load sensor has given the name another meaning."""
    with suppress(ValueError):
        return engine_number(free) <= engine_number(total)
    return False


def _grouping_key(host: dict[str, Any]) -> str:
    load = {
        name: round(math.log(engine_number(text) + 1, _SAME_MEMORY)) if name in INSTALLED_MEMORY else text
        for name, text in host["load"].items()
    }
    return repr(host | {"load": load, "most_free": None})


def _largest(hosts: list[dict[str, Any]]) -> dict[str, Any]:
    """One description for a kind of host: the first host's, with the largest memory sizes of all."""
    load = dict(hosts[0]["load"])
    for name in load.keys() & INSTALLED_MEMORY:
        load[name] = max((host["load"][name] for host in hosts), key=engine_number)
    free = {
        name: max((host["most_free"][name] for host in hosts), key=engine_number)
        for name in FREE_MEMORY
        if all(name in host["most_free"] for host in hosts)
    }
    return hosts[0] | {"load": load, "most_free": free}


def _resolve(queue: Record, table: HostTable, groups: Mapping[str, int]) -> list[tuple[int, Record]]:
    """A cluster queue's instances as (hosts, settings). A host's own value beats a group's."""

    def hosts_of(name: str) -> int:
        return groups[name] if name.startswith("@") else table.mask([name])

    everywhere = union(map(hosts_of, parse.names(queue["hostlist"])))
    parts: list[tuple[int, Record]] = [(everywhere, {})] if everywhere else []
    for key, text in queue.items():
        default, special = parse.overrides(text)
        own = table.mask(name for name in special if not name.startswith("@"))
        values: dict[str, int] = {}
        taken = ambiguous = 0
        for name, value in special.items():
            hosts = hosts_of(name) & ~own if name.startswith("@") else hosts_of(name)
            values[value] = values.get(value, 0) | (hosts & ~taken)
            ambiguous |= hosts & taken
            taken |= hosts
        if key == "complex_values":  # the engine takes the default, and leaves the instance usable
            values = {value: hosts & ~ambiguous for value, hosts in values.items()}
            taken, ambiguous = taken & ~ambiguous, 0
        values[default] = values.get(default, 0) | (everywhere & ~taken)
        if key in _QUEUE_KEYS:
            parts = [(m & hosts, r | {key: v}) for m, r in parts for v, hosts in values.items() if m & hosts]
        if ambiguous:
            marked = [(mask & ambiguous, record | {"ambiguous": key}) for mask, record in parts]
            parts = [part for part in [*((m & ~ambiguous, r) for m, r in parts), *marked] if part[0]]
    return parts


def _filtered(text: str | None, table: HostTable, groups: Mapping[str, int]) -> int | None:
    """The hosts that a quota rule's `hosts` filter matches; None if its pattern cannot be read."""

    def item(pattern: str) -> int:
        if not pattern.startswith("@"):
            return table.matching(pattern)
        return union(groups[name] for name in filter(glob(pattern), groups))

    try:
        return Filter.read(text).select(item, table.everything)
    except BadPattern:
        return None


def _split(masks: Iterable[int], cuts: Iterable[int]) -> list[int]:
    """Divide the sets until each lies wholly inside or wholly outside every cut."""
    parts = list(masks)
    for cut in set(cuts):
        parts = [side for part in parts for side in (part & cut, part & ~cut) if side]
    return parts
