"""Makes up accounting records and files, in the form of each engine."""

import json
import random

START = 1772445600
YEAR = 365 * 86400
GIB = 1 << 30
FORMS = ("soge", "univa", "ocs")


def record(
    form="soge",
    *,
    job=1,
    task=0,
    owner="alice",
    group="users",
    project="NONE",
    queue="all.q",
    name="job.sh",
    requests="",
    pe="NONE",
    slots=1,
    pe_task="NONE",
    submitted=START,
    wait=60,
    runtime=3600,
    cpu=1800,
    maxvmem=GIB,
    rss=GIB // 2,
    failed=0,
    status=0,
):
    """One line, without its end. `requests` is a hard -l list."""
    options = [f"-l {requests}"] * bool(requests) + [f"-pe {pe} {slots}"] * (pe != "NONE")
    unit = {"soge": 1, "univa": 1000, "ocs": 1000_000}[form]
    times = [stamp * unit for stamp in (submitted, submitted + wait, submitted + wait + runtime)]
    if form == "ocs":
        counters = "ixrss ismrss idrss isrss minflt majflt nswap inblock oublock msgsnd msgrcv nsignals nvcsw"
        system = {"ru_wallclock": runtime, "ru_utime": cpu, "ru_stime": 0.25, "ru_maxrss": 1024}
        engine = {"wallclock": runtime + 0.5, "cpu": cpu, "mem": 12.5, "io": 0.01, "iow": 0.0}
        fields = {
            "job_number": job, "task_number": task, "start_time": times[1], "end_time": times[2],
            "owner": owner, "group": group, "account": "sge", "qname": queue, "hostname": "n1",
            "project": project, "department": "defaultdepartment", "granted_pe": pe, "slots": slots,
            "job_name": name, "priority": 0, "submission_time": times[0],
            "submit_cmd_line": " ".join(["qsub", *options, name]), "pe_taskid": pe_task,
            "category": " ".join(options).replace("-l ", "-scope global -hard -l "),
            "failed": failed, "exit_status": status,
            "usage": {
                "rusage": system | {f"ru_{counter}": 0 for counter in counters.split()},
                "eusage": engine | {"maxvmem": maxvmem, "maxrss": rss},
            },
        }  # fmt: skip
        return json.dumps({k: v for k, v in fields.items() if v != "NONE"}, separators=(",", ":"))
    line = (
        f"{queue}:n1:{group}:{owner}:{name}:{job}:sge:0:{times[0]}:{times[1]}:{times[2]}:{failed}:{status}:"
        f"{runtime}:{cpu:f}:0.250000:{rss // 1024 if form == 'soge' else 1024:f}:0:0:0:0:27515:1:0:256:"
        f"24:0:0:0:276:68:{project}:defaultdepartment:{pe}:{slots}:{task}:{cpu:f}:12.500000:0.010000:"
        f"{' '.join(options) or 'NONE'}:0.000000:{pe_task}:{maxvmem:f}:0:0"
    )
    return line if form == "soge" else f"{line}:NONE:NONE:{rss}:0:login1:/home:qsub {name}:{runtime}.500:7"


def site_records(lines, form="soge", distinct=0.05, seed=1):
    """A year of a large site, in about the order of the jobs' ends.

    It has serial jobs, arrays, and parallel jobs with and without records of their tasks. `distinct` is the
    share of jobs that are the first with their user, slots and requests; two real logs had 4% and 8%.
    """
    chance, kinds, made, job = random.Random(seed), [], 0, 0
    while made < lines:
        job += 1
        if not kinds or chance.random() < distinct:
            kinds = [*kinds[-1999:], _kind(chance)]
        kind, memory, limit, share = chance.choice(kinds)
        tasks = range(1, chance.randint(2, 30)) if chance.random() < 0.08 and kind["slots"] == 1 else (0,)
        name = f"{kind['name']}_{job}" if chance.random() < 0.6 else kind["name"]
        typical = max(1, int(limit * share * chance.random() ** 2))
        submitted = START + YEAR * made // lines - typical
        for task in tasks:
            runtime = max(1, int(typical * chance.uniform(0.8, 1)))
            run = kind | {"job": job, "task": task, "name": name, "submitted": submitted, "runtime": runtime}
            processes = 4 if kind["pe"] == "mpi" else 1
            for process in reversed(range(processes)):
                if made < lines:
                    made += 1
                    yield record(
                        form,
                        **run,
                        pe_task=f"{process}.n1" if process else "NONE",
                        cpu=round(runtime * kind["slots"] * chance.uniform(share, 1) / processes, 3),
                        maxvmem=int(memory * share * chance.uniform(0.6, 1) / processes),
                        status=int(chance.random() < 0.05),
                    )


def _kind(chance):
    user = int(500 * chance.random() ** 2)
    pe = chance.choices(["NONE", "smp", "mpi"], [70, 25, 5])[0]
    slots = 1 if pe == "NONE" else chance.choice([4, 8, 16, 32])
    gib, limit = chance.choice([1, 2, 4, 8, 16, 32]), 1800 * chance.randint(1, 96)
    requests = [f"h_rt={limit}"] * (chance.random() < 0.9) + [f"h_vmem={gib}G"] * (chance.random() < 0.9)
    kind = {
        "owner": f"user{user:03}", "group": f"lab{user % 40}", "project": f"project{user % 25}",
        "queue": "long.q" if limit > 86400 else "all.q", "name": chance.choice(["align", "sim", "fit.sh"]),
        "requests": ",".join(requests), "pe": pe, "slots": slots,
    }  # fmt: skip
    return kind, gib * GIB * slots, limit, chance.uniform(0.02, 1)


def write_site(path, lines, **options):
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in site_records(lines, **options))
    return path
