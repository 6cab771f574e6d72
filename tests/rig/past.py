"""Single accounting lines, for the tests of `past`."""

import time

G = 1 << 30
NOW = int(time.time())


def line(
    user="alice",
    name="align1",
    category="-l h_rt=3600,h_vmem=16G",
    *,
    memory=G,
    runtime=60,
    cpu=30,
    end=NOW,
    status=0,
    slots=1,
    project="NONE",
):
    pe = "smp" if "-pe " in category else "NONE"
    head = f"all.q:node:chem:{user}:{name}:1:sge:0:{end - runtime - 1}:{end - runtime}:{end}:0:{status}"
    usage = f"{runtime}{':0' * 17}:{project}:defaultdepartment:{pe}:{slots}:0:{cpu}:0:0"
    return f"{head}:{usage}:{category}:0:NONE:{memory}:0:0"
