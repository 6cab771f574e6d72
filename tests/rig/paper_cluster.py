"""A snapshot straight from files for qconf, with no qmaster: for clusters too many or too large to start."""

import time
from pathlib import Path

from jsvd.cluster import parse
from jsvd.cluster.grouping import group_hosts
from jsvd.cluster.snapshot import Snapshot
from tests.rig.simulated import example_cluster

_STOCK = Path("/usr/share/gridengine/util/resources/centry")
_COLUMNS = ("name", "shortcut", "type", "relop", "requestable", "consumable", "default", "urgency")
_SETTINGS = {
    "ignore_fqdn": True,
    "default_domain": None,
    "enforce_project": False,
    "default_project": None,
    "secondary_groups": False,
    "load_sensor": False,
}


def complexes_text(objects):
    """Grid Engine's stock complexes and the cluster's own, as `qconf -sc` lists them."""
    stock = [parse.settings(file.read_text()) for file in sorted(_STOCK.iterdir())]
    rows = [" ".join(record[column] for column in _COLUMNS) for record in stock]
    return "\n".join([*rows, *objects["complexes"]])


def paper_snapshot(objects=None, engine="soge", default_projects=(), **settings):
    """`objects` as `simulated_cell` takes them; by default the example cluster."""
    objects = objects or example_cluster()

    def read(kind, key):
        return {record[key]: record for record in parse.records("\n".join(objects[kind].values()))}

    found = {
        "taken_at": time.time(),
        "engine": engine,
        "settings": _SETTINGS | settings,
        "complexes": parse.complexes(complexes_text(objects)),
        "default_projects": dict(default_projects),
        "usersets": read("userset", "name"),
        "projects": read("project", "name"),
        "hosts": read("host", "hostname"),
        "host_groups": read("hgrp", "group_name"),
        "pes": read("pe", "pe_name"),
        "queues": read("queue", "qname"),
        "quotas": parse.quota_sets("\n".join(objects["rqs"].values())),
    }
    return Snapshot.decode(Snapshot(group_hosts(found)).encode())


def changed(kind, name, objects=None, **values):
    """The example cluster, or `objects`, with some keys of one object set."""
    objects = objects or example_cluster()
    record = parse.settings(objects[kind][name]) | values
    text = "".join(f"{key} {value}\n" for key, value in record.items())
    return objects | {kind: objects[kind] | {name: text}}


def with_quota(*limits, objects=None):
    """The example cluster, or `objects`, with one quota set, `only`, in place of its own."""
    lines = "".join(f"limit {limit}\n" for limit in limits)
    return (objects or example_cluster()) | {"rqs": {"only": f"{{\nname only\nenabled TRUE\n{lines}}}\n"}}
