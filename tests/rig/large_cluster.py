"""A generated cluster of a large site, and jobs for it that do not repeat."""

import random

from jsvd.fit.request import Request
from tests.rig.random_cluster import record
from tests.rig.simulated import example_cluster

KINDS, QUEUES, SETS, RULES_IN_SET, USERS, GROUPS, PROJECTS = 20, 20, 20, 10, 2000, 50, 30
_PES = ("smp", "mpi", "mpi_rr", "mpi_8")


def large_cluster(hosts=5000):
    """Equal hosts differ as real ones do: in their load, their installed memory and their rack."""
    chance, example = random.Random(1), example_cluster()
    names = [f"node{number:04}.cluster.example" for number in range(hosts)]
    groups = {f"@kind{kind}": names[kind::KINDS] for kind in range(KINDS)}
    groups |= {f"@rack{rack}": names[start : start + 40] for rack, start in enumerate(range(0, hosts, 40))}
    groups["@all"] = [f"@kind{kind}" for kind in range(KINDS)]
    objects = example | {
        "userset": {
            f"lab{n}": record(example["userset"]["staff"], name=f"lab{n}", entries=f"@group{n},user{n}")
            for n in range(GROUPS)
        },
        "project": {f"p{n}": record(example["project"]["teach"], name=f"p{n}") for n in range(PROJECTS)},
        "host": {name: _host(example, name, number % KINDS, chance) for number, name in enumerate(names)},
        "hgrp": {
            name: f"group_name {name}\nhostlist {' '.join(members)}\n" for name, members in groups.items()
        },
        "pe": {name: record(example["pe"][name], slots=99999, xuser_lists="NONE") for name in _PES},
        "queue": {f"q{n}": _queue(example, n, chance) for n in range(QUEUES)},
        "rqs": {f"set{n}": _quota_set(n, chance) for n in range(SETS)},
    }
    objects["host"]["global"] = record(example["host"]["global"], complex_values="lic_job=50,lic_slot=500")
    return objects


def large_jobs(count):
    chance = random.Random(2)
    return [_job(chance) for _ in range(count)]


def _host(example, name, kind, chance):
    cores, memory = 16 + 8 * (kind % 7), 64 * (1 + kind % 8)
    values = f"slots={cores},h_vmem={memory}G,scratch={100 + 50 * kind}G,cpu_gen=gen{kind % 6},exclusive=true"
    load = (
        f"arch=lx-amd64,num_proc={cores},mem_total={memory * 1000 + chance.random():.6f}M,"
        f"load_avg={chance.random() * cores:.6f},mem_free={chance.random() * memory:.6f}G"
    )
    values += f",gpu={2 + kind % 4 * 2}" if kind >= 16 else ""
    return record(example["host"]["global"], hostname=name, complex_values=values) + f"load_values {load}\n"


def _queue(example, number, chance):
    kinds = chance.sample(range(KINDS), chance.choice([2, 5, 10, KINDS]))
    labs = " ".join(f"lab{n}" for n in chance.sample(range(GROUPS), 8))
    return record(
        example["queue"]["short.q"],
        qname=f"q{number}",
        seq_no=number,
        hostlist=" ".join(f"@kind{kind}" for kind in kinds),
        slots=",".join(["16", *(f"[@kind{kind}={16 + 8 * (kind % 7)}]" for kind in kinds)]),
        h_rt=f"{chance.choice([1, 4, 24, 72, 168])}:00:00",
        h_vmem=f"{chance.choice([8, 32, 128])}G,[@kind{kinds[0]}=256G]",
        user_lists=labs if number % 3 == 2 else "NONE",
        projects=f"p{number} p{number + 1}" if number % 7 == 6 else "NONE",
    )


def _quota_set(number, chance):
    def rule():
        lab, kind, queue = chance.randrange(GROUPS), chance.randrange(KINDS), chance.randrange(QUEUES)
        return chance.choice(
            [
                f"users {{@lab{lab}}} to slots={chance.choice([64, 256, 1000])}",
                f"users user{chance.randrange(USERS)},user{lab}* queues q{queue} to slots=32",
                f"projects p{chance.randrange(PROJECTS)} hosts @kind{kind} to slots=500,gpu=8",
                f"users {{*}} queues q{queue} to slots={chance.choice([100, 400])},h_vmem=2T",
                f"users {{*,!@lab{lab}}} hosts {{@kind{kind}}} to slots=$num_proc*0.5",
                f"users @lab{lab} pes mpi* queues {{*}} to slots=300",
            ]
        )

    last = f"users {{*}} to slots={2000 + number}" if number % 4 == 0 else rule()
    lines = "".join(f"limit {text}\n" for text in [*(rule() for _ in range(RULES_IN_SET - 1)), last])
    return f"{{\nname set{number}\nenabled TRUE\n{lines}}}\n"


def _job(chance):
    user = chance.randrange(USERS)
    resources = {
        "h_rt": str(int(60 * 12000 ** chance.random())),
        "h_vmem": f"{int(100 * 1500 ** chance.random())}M",
        "gpu": chance.random() < 0.1 and str(chance.choice([1, 1, 2, 4, 9])),
        "scratch": chance.random() < 0.15 and f"{chance.randint(1, 1200)}G",
        "cpu_gen": chance.random() < 0.1 and f"gen{chance.randrange(6)}|gen{chance.randrange(8)}",
        "hostname": chance.random() < 0.02 and f"node{chance.randrange(5000):04}",
    }
    where = chance.choice(["", "", "", "", "@@all", f"@@rack{chance.randrange(125)}"])
    request = Request(
        f"user{user}",
        f"group{user % GROUPS}",
        chance.choice([None, f"p{chance.randrange(PROJECTS)}"]),
        tuple((name, text) for name, text in resources.items() if text),
        (f"q{chance.randrange(QUEUES)}{where}",) if chance.random() < 0.4 else (),
    )
    if chance.random() < 0.5:
        return request
    pe = chance.choice([*_PES, "smp", "mpi*"])
    slots = int((80 if pe == "smp" else 2500) ** chance.random())
    slots = -(-slots // 8) * 8 if pe == "mpi_8" else slots
    return request._replace(pe=pe, slots=slots, max_slots=slots)
