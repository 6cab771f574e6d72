"""Edits of jobs with scoped requests, and the lists that Open Cluster Scheduler must then hold."""

from typing import NamedTuple

from jsvd.job.dialect import SCOPES
from jsvd.job.resources import selection

BOTH = "-scope master -l h_vmem=8G -scope slave -l h_vmem=2G"
MASTER, SLAVE = "-scope master -l ", "-scope slave -l "
RESOURCES = '[resources]\nlic = "int"\nscratch = "memory"\n'  # one per job, and one per host
LISTS = ("l_hard", "master_l_hard", "slave_l_hard", "q_hard", "masterq", "slave_q_hard")

# A rule's action, the options that follow `-pe smp 4`, and the job's lists.
CASES = [
    ("set.l.h_vmem = '1T'", "", {"l_hard": "h_vmem=1024G"}),
    ("set.l.h_vmem = '1t'", "", {"l_hard": "h_vmem=1000g"}),
    ("set.l.h_vmem = '4G'", BOTH, {"master_l_hard": "h_vmem=4G", "slave_l_hard": "h_vmem=2G"}),
    ("set.l.h_vmem = '1G'", BOTH, {"master_l_hard": "h_vmem=1G", "slave_l_hard": "h_vmem=1G"}),
    ("unset = 'l.h_vmem'", BOTH, {}),
    ("unset = 'l.h_*'", f"-l arch=x {MASTER}h_vmem=1G {SLAVE}h_vmem=2G", {"l_hard": "arch=x"}),
    ("set.l.h_vmem = '2G'", f"{MASTER}h_vmem=8G", {"l_hard": "h_vmem=2G"}),
    ("set.l.h_rt = '3'", f"{SLAVE}h_rt=3", {"l_hard": "h_rt=3"}),
    ("set.l.lic = 1", f"{MASTER}lic=2", {"l_hard": "lic=1"}),
    ("default.l.h_rt = '1h'", f"{SLAVE}h_rt=3", {"master_l_hard": "h_rt=3600", "slave_l_hard": "h_rt=3"}),
    ("default.l.h_rt = '1h'", f"{MASTER}h_rt=3", {"master_l_hard": "h_rt=3", "slave_l_hard": "h_rt=3600"}),
    (
        "default.l.h_vmem = '2G'",
        f"{MASTER}h_vmem=8G",
        {"master_l_hard": "h_vmem=8G", "slave_l_hard": "h_vmem=2G"},
    ),
    ("default.l.h_vmem = '1G'", BOTH, {"master_l_hard": "h_vmem=8G", "slave_l_hard": "h_vmem=2G"}),
    ("default.l.h_rt = '60'", f"{MASTER}arch=x", {"l_hard": "h_rt=60", "master_l_hard": "arch=x"}),
    ("default.l.lic = 1", f"{MASTER}lic=2", {"l_hard": "lic=2"}),
    ("default.l.lic = 0", f"{MASTER}lic=2", {"master_l_hard": "lic=2"}),
    ("default.l.scratch = '1G'", f"{SLAVE}scratch=5G", {"l_hard": "scratch=5G"}),
    ("set.queues = '*.q'", "-masterq all.q", {"masterq": "all.q", "slave_q_hard": "*.q"}),
    ("set.queues = '*.q'", "-q all.q -masterq all.q", {"masterq": "all.q", "slave_q_hard": "*.q"}),
    ("set.queues = 'all.q'", "-scope slave -q all.q", {"q_hard": "all.q"}),
    ("default.queues = '*.q'", "-masterq all.q", {"masterq": "all.q", "slave_q_hard": "*.q"}),
    ("default.queues = '*.q'", "-scope slave -q all.q", {"masterq": "*.q", "slave_q_hard": "all.q"}),
    (
        "default.queues = '*.q'",
        "-scope master -q all.q -scope slave -q all.q",
        {"masterq": "all.q", "slave_q_hard": "all.q"},
    ),
    ("set.master_queues = '*.q'", "-q all.q", {"masterq": "*.q", "slave_q_hard": "all.q"}),
    ("default.master_queues = '*.q'", "-scope slave -q all.q", {"masterq": "*.q", "slave_q_hard": "all.q"}),
    ("unset = 'master_queues'", "-q all.q -masterq *.q", {"q_hard": "all.q"}),
    ("unset = 'queues'", "-q all.q -masterq *.q", {}),
    ("set.queues = 'all.q'", "-masterq *.q", {"q_hard": "all.q"}),
    ("set.queues = 'all.q'", "-q *.q -masterq *,all.q", {"masterq": "all.q", "slave_q_hard": "all.q"}),
    ("set.params.global_q_hard = '*.q'", "-masterq all.q", {"masterq": "all.q", "slave_q_hard": "*.q"}),
    ("set.params.global_l_hard = 'h_rt=5'", "-l h_rt=9", {"l_hard": "h_rt=5"}),
]


class Scope(NamedTuple):
    """The hard requests of one scope."""

    resources: tuple[tuple[str, str], ...]
    """Each one's full name, and its value as typed."""
    queues: tuple[str, ...]
    selecting: tuple[str, ...]
    """The resources of which it asks for certain units, as in `gpu=2[affinity=true]`."""


def scoped_requests(draft):
    """By "global", "master" and "slave", as the engine holds them. The last two only if they hold any."""
    found = {}
    for scope, (resources, queues) in SCOPES.items():
        if scope == "global" or resources in draft.params or queues in draft.params:
            requests = draft.requests(resources)
            found[scope] = Scope(
                tuple((name, value) for name, (_, value) in requests.items()),
                tuple(filter(None, draft.params.get(queues, "").split(","))),
                tuple(name for name, request in requests.items() if selection(request)),
            )
    return found
