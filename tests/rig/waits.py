"""A busy cluster with one job for each reason to wait, and the command that removes that reason."""

import re
import shlex
from typing import NamedTuple

from tests.rig.offline_cluster import changed
from tests.rig.simulated import example_cluster

_COMPLEXES = [
    "h_vmem h_vmem MEMORY <= YES YES 0 0",
    "gpu g INT <= YES YES 0 0",
    "fpga fpga INT <= YES YES 0 0",
    "matlab ml INT <= YES JOB 0 0",
    "exclusive excl BOOL EXCL YES YES 0 0",
]
_HOSTS = {
    "global": "matlab=3",
    "fzn1": "NONE",
    "fzn2": "slots=4",
    "fzn3": "exclusive=true",
    "fzn4": "exclusive=true",
    "fzg1": "gpu=4",
    "fzg2": "gpu=2",
    "fzb1": "h_vmem=64G",
    "fzb2": "NONE",
    "fzx1": "NONE",
}
_QUEUES = {
    "main": {"slots": 99},
    "off": {},
    "paused": {},
    "night": {},
    "low": {"hostlist": "fzb2"},
    "high": {"hostlist": "fzb2"},
    "full": {"hostlist": "fzn1 fzx1", "slots": 2},
    "split": {"hostlist": "fzn1 fzx1"},
    "half": {"hostlist": "fzn1 fzx1", "slots": 1},
    "one": {"hostlist": "fzn2"},
    "two": {"hostlist": "fzn2"},
    "gpu": {"hostlist": "fzg1 fzg2"},
    "card": {"complex_values": "fpga=1"},
    "mem": {"hostlist": "fzb1"},
    "whole": {"hostlist": "fzn3 fzn4"},
    "shared": {},
    "booked": {"hostlist": "fzx1"},
}
_QUOTAS = {
    "people": "name each users {fzcat} to slots=3",
    "nodes": "name each queues shared.q hosts {*} to slots=2",
}


class Wait(NamedTuple):
    """`busy` are the jobs that run first; `cure` is a command, and by default deletes them."""

    args: str
    kinds: str
    says: str
    busy: tuple[str, ...] = ()
    cure: str = ""
    user: str = "fzann"


WAITS = {
    "disabled": Wait("-q off.q", "disabled", "off.q is disabled on fzn1", cure="qmod -e off.q"),
    "suspended": Wait("-q paused.q", "suspended", "paused.q is suspended on fzn1", cure="qmod -usq paused.q"),
    "calendar": Wait(
        "-q night.q",
        "calendar",
        "night.q is closed by its calendar on fzn1 (shut: mon-sun=off)",
        cure="qconf -mattr queue calendar NONE night.q",
    ),
    "subordinate": Wait(
        "-q low.q", "subordinate", "low.q gives way to another queue on fzb2", ("-q high.q",)
    ),
    "slots": Wait(
        "-q full.q", "slots", "0 of 4 are free in full.q on fzn1 and fzx1", ("-q full.q -pe mpi 4",)
    ),
    "fragments": Wait(
        "-q split.q -pe smp 3",
        "slots",
        "3 free slots on one host: the most in split.q is 2 of 4, on fzx1",
        ("-q split.q@fzn1 -pe smp 3", "-q split.q@fzx1 -pe smp 2"),
    ),
    "mixed": Wait(
        "-q half.q",
        "disabled slots",
        "disabled on fzx1. Elsewhere it waits for a free slot: 0 of 1 are free in half.q on fzn1.",
        ("-q half.q@fzn1",),
        cure="qmod -e half.q@fzx1",
    ),
    "host": Wait(
        "-q two.q",
        "slots",
        "0 of 4 are free in two.q on fzn2. Jobs in a host's other",
        ("-q one.q -pe smp 4",),
    ),
    "gpu": Wait(
        "-q gpu.q -l gpu=2",
        "consumable",
        "gpu: it needs 2, and 1 of 4 is free on fzg1, which has the most of 2 hosts",
        ("-q gpu.q@fzg1 -l gpu=3", "-q gpu.q@fzg2 -l gpu=2"),
    ),
    "card": Wait(
        "-q card.q -l fpga=1", "consumable", "0 of 1 are free in card.q on fzn1", ("-q card.q -l fpga=1",)
    ),
    "memory": Wait(
        "-q mem.q -pe smp 2 -l h_vmem=16G",
        "consumable",
        "it needs 32G (16G for each of 2 slots), and 24G of 64G is free on fzb1",
        ("-q mem.q -l h_vmem=40G",),
    ),
    "licence": Wait(
        "-q main.q -l matlab=2",
        "shared",
        "matlab, which the whole cluster shares: 1 of 3 is free, and it needs 2",
        ("-q main.q -l matlab=2",),
    ),
    "pe": Wait(
        "-q main.q -pe few 4",
        "pe",
        "few: running jobs use 5 of its 8, and this job needs 4",
        ("-q main.q -pe few 5",),
    ),
    "quota": Wait(
        "-q main.q -pe smp 2",
        "quota",
        "people/each: fzcat's jobs use 2 of the 3 slots that it allows. This job needs 2",
        ("-q main.q -pe smp 2",),
        user="fzcat",
    ),
    "host_quota": Wait(
        "-q shared.q",
        "quota",
        "nodes/each: running jobs use 2 of the 2 slots that it allows on fzn1",
        ("-q shared.q -t 1-2",),
    ),
    "exclusive": Wait(
        "-q whole.q@fzn3 -l excl", "exclusive", "shared with running jobs on fzn3", ("-q whole.q@fzn3",)
    ),
    "taken": Wait(
        "-q whole.q@fzn4", "taken", "a job with exclusive use on fzn4", ("-q whole.q@fzn4 -l excl",)
    ),
    "reservation": Wait("-q booked.q", "reservation", "reserved on fzx1 (4 of 4 slots)", cure="qrdel -f 1"),
}
SETUP = (
    "qmod -d off.q half.q@fzx1",
    "qmod -sq paused.q",
    "qconf -mattr queue calendar shut night.q",
    "qconf -mattr queue subordinate_list low.q=1 high.q",
    "qrsub -q booked.q -pe smp 4 -d 1:0:0",
)


def busy_cluster():
    """The objects, as `simulated_cell` takes them."""
    example = example_cluster()

    def like(kind, name, **values):
        return changed(kind, name, example, **values)[kind][name]

    plain = {
        "hostlist": "fzn1",
        "slots": 4,
        "pe_list": "smp mpi few",
        "h_rt": "INFINITY",
        "h_vmem": "INFINITY",
    }
    return {
        "complexes": _COMPLEXES,
        "userset": {},
        "project": {},
        "hgrp": {},
        "host": {name: like("host", "fzg2", hostname=name, complex_values=v) for name, v in _HOSTS.items()},
        "pe": {"smp": example["pe"]["smp"], "mpi": example["pe"]["mpi"]}
        | {"few": like("pe", "mpi", pe_name="few", slots=8)},
        "queue": {q: like("queue", "short.q", **plain | own, qname=f"{q}.q") for q, own in _QUEUES.items()},
        "rqs": {name: f"{{\nname {name}\nenabled TRUE\nlimit {rule}\n}}\n" for name, rule in _QUOTAS.items()},
    }


def submit(cell, name, args, user="fzann"):
    """A simulated job runs for as many seconds as its first argument says."""
    return cell.submit("-N", name, *shlex.split(args), "-b", "y", "sleep", "3600", user=user)


def states(cell):
    """Each job's name -> the states of its lines in qstat, such as {"r", "qw"}."""
    found = {}
    for name, state in re.findall(
        r"(?s)<JB_name>(\w+)<.*?<state>(\w+)<", cell.must("qstat", "-u", "*", "-xml")
    ):
        found.setdefault(name, set()).add(state.replace("t", "r"))
    return found
