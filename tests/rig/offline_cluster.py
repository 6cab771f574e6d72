"""A snapshot straight from files for qconf, with no qmaster: for clusters too many or too large to start."""

import time
from pathlib import Path

from jsvd.cluster import parse
from jsvd.cluster.grouping import group_hosts
from jsvd.cluster.snapshot import Snapshot
from tests.rig.simulated import DATA, example_cluster

_STOCK = Path("/usr/share/gridengine/util/resources/centry")
_COLUMNS = ("name", "shortcut", "type", "relop", "requestable", "consumable", "default", "urgency")
_FLAGS = {
    "host": ("-sel", "-se"),
    "hgrp": ("-shgrpl", "-shgrp"),
    "queue": ("-sql", "-sq"),
    "pe": ("-spl", "-sp"),
    "project": ("-sprjl", "-sprj"),
    "userset": ("-sul", "-su"),
}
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


def offline_snapshot(
    objects=None, engine="soge", default_projects=(), banner="", binding_params=None, **settings
):
    """`objects` as `simulated_cell` takes them; by default the example cluster."""
    objects = objects or example_cluster()

    def read(kind, key):
        return {record[key]: record for record in parse.records("\n".join(objects[kind].values()))}

    found = {
        "taken_at": time.time(),
        "engine": engine,
        "banner": banner,
        "binding_params": binding_params,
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


class FakeCell:
    """Stands in for a `Cell`. `answers` holds what each program prints, as {"qconf -sq all.q": text}."""

    def __init__(self, objects=None, answers=None, banner="SGE 8.1.9"):
        self.answers = answers or _answers(objects, banner)
        self.directory = DATA

    def run(self, program, *args):
        if program != "qconf" or len(args) == 1:
            return self.answers[f"{program} {args[0]}"]
        return "".join(self.answers[f"qconf {args[0]} {name}"] for name in args[1::2])


def _answers(objects, banner):
    answers = {"-sc": complexes_text(objects), "-srqs": "".join(objects["rqs"].values()), "-help": banner}
    answers |= {"-sconf": "load_sensor none", "-sconfl": "", "-suserl": "", "-scall": "", "-ssconf": ""}
    for kind, (list_flag, show_flag) in _FLAGS.items():
        answers[list_flag] = "\n".join(name for name in objects[kind] if name != "global")
        for name, text in objects[kind].items():
            answers[f"{show_flag} {text.split()[1] if kind == 'hgrp' else name}"] = text
    answers["-shgrpl"] = "\n".join(text.split()[1] for text in objects["hgrp"].values())
    idle = {"qstat -g": "", "qstat -u": "", "qstat -f": "", "qhost -F": "", "qquota -u": ""}
    return {f"qconf {flags}": text for flags, text in answers.items()} | idle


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
