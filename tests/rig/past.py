"""Single accounting lines, for the tests of `past`."""

import itertools
import time

G = 1 << 30
NOW = int(time.time())
_job_ids = itertools.count(1)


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
    times = f"{end - runtime - 1}:{end - runtime}:{end}"
    head = f"all.q:node:chem:{user}:{name}:{next(_job_ids)}:sge:0:{times}:0:{status}"
    usage = f"{runtime}{':0' * 17}:{project}:defaultdepartment:{pe}:{slots}:0:{cpu}:0:0"
    return f"{head}:{usage}:{category}:0:NONE:{memory}:0:0"


def lines(count, *args, **options):
    """The text of that many jobs."""
    return "".join(line(*args, **options) + "\n" for _ in range(count))


def append(path, text):
    with path.open("a") as file:
        file.write(text)
