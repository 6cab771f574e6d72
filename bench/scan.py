"""A scan of 100,000 waiting jobs: its time, its memory, and what it costs the jobs that are being verified.

The 100,000 are not in a qmaster. The jobs of `SHAPES` are submitted to a real cell through the policy, and
what its qstat prints for them is repeated with other ids, users and run times. A script then stands in for
qstat and prints that. So the figures are jsvd's alone, and qmaster's own load is not measured. Everything
that reads the text is real, and so are qconf and the snapshot.

`python -m bench.scan JOBS` runs it at another size.
"""

import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.report import figure, section
from bench.submitting import TWENTY_RULES, round_trips
from tests.rig.cell import Cell, running_cell
from tests.rig.common import open_directory, wait_for
from tests.rig.daemon import ENV, JSVD, running_daemon
from tests.rig.scans import last_scan

SHAPES = (
    "-l h_rt=7777 job.sh",
    "-l h_rt=7777,h_vmem=4G -pe smp 4 -cwd -o out -j y job.sh",
    "-l h_rt=7777 -t 1-100 -N array -m ea job.sh input.txt",
    "-l h_rt=7777,h_vmem=8G -pe smp 2-16 -ac app=x -b y python run.py --seed 1",
)
USERS = ("root", "daemon", "bin", "sys", "games", "man", "lp", "mail", "news", "uucp")
RUN_TIMES = 499  # with the shapes and the users, about 10,000 different requests
RAISED = 100  # one job in so many is over the policy's limit
VARIABLES = {f"VARIABLE_{n}": "x" * 40 for n in range(20)}
QSTAT = """#!/bin/sh
case "$*" in
-j*) exec cat {directory}/details ;;
*"-s prs"*) exec cat {directory}/listing ;;
esac
exec {qstat} "$@"
"""


def _repeated(path: Path, xml: str, count: int) -> None:
    head, *jobs = xml.split("<JB_job_number>")
    between = re.split(r"</\w+>\s*(?=<[^<]*>\s*$)", jobs[0])[-1]  # the tag that opens the next job
    closing = "</djob_info>" if "</djob_info>" in jobs[-1] else "</job_info>"
    last, _, tail = jobs[-1].partition(closing)
    shapes = [job.partition("<")[2] for job in (*jobs[:-1], last + between)]
    with path.open("w") as file:
        file.write(head)
        for n in range(count):
            seconds = 200 * 3600 if n % RAISED == 0 else 3600 + 60 * (n % RUN_TIMES)
            text = shapes[n % len(shapes)].replace(">7777<", f">{seconds}<")
            text = text.replace("<JB_owner>root", f"<JB_owner>{USERS[n % len(USERS)]}")
            file.write(f"<JB_job_number>{n + 1}<{text.removesuffix(between) if n == count - 1 else text}")
        file.write(closing + tail)


def _stand_in(cell: Cell, directory: Path, count: int) -> dict[str, str]:
    """Returns the environment in which jsvd finds it."""
    directory.mkdir()
    _repeated(directory / "details", cell.must("qstat", "-j", "*", "-xml"), count)
    _repeated(directory / "listing", cell.must("qstat", "-u", "*", "-xml"), count)
    qstat = cell.must("sh", "-c", "command -v qstat").strip()
    (directory / "qstat").write_text(QSTAT.format(directory=directory, qstat=qstat))
    (directory / "qstat").chmod(0o755)
    return cell.env | {"PATH": f"{directory}:{cell.env['PATH']}"}


def _command(policy: Path, socket: Path, env: dict[str, str], count: int) -> tuple[float, float, float]:
    """The seconds, the CPU seconds and the megabytes of one `jsvd scan`."""
    started = time.perf_counter()
    argv = [*JSVD, "scan", "-c", policy, "--socket", socket]
    with subprocess.Popen(argv, env=ENV | env, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    assert re.search(rf"(?m)^{count:,} waiting jobs at .*: {count // RAISED:,} violate\.$", output), output[
        -999:
    ]
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def _peak_of_child(pid: int) -> float:
    peaks = [0.0]
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        try:
            if "scan_child" in Path(f"/proc/{child}/cmdline").read_text():
                peaks += map(int, re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{child}/status").read_text()))
        except OSError:
            continue
    return max(peaks) / 1024


def _in_the_daemon(env: dict[str, str], count: int) -> None:
    section(f"A round trip to the daemon while it scans {count:,} jobs")
    policy = TWENTY_RULES + "\n[history]\nenabled = false\n"
    with running_daemon(policy, env=env) as daemon, daemon.connect() as client:

        def paced() -> list[float]:
            time.sleep(0.02)
            return round_trips(client, 10)

        wait_for(lambda: daemon.status()["cluster"]["usable"], "a snapshot")
        alone = [taken for _ in range(100) for taken in paced()]
        daemon.load(policy + '[scan]\nevery = "1h"\n')
        started, during, memory = time.perf_counter(), [], 0.0
        while not ((scan := last_scan(daemon))["read_at"] or scan["error"]):
            during += paced()
            memory = max(memory, _peak_of_child(daemon.process.pid))
        assert scan["jobs"] == count, scan
        figure("the scan", time.perf_counter() - started, "s")
    figure("its process, at most", memory, "MB", at_most=300)
    figure("median with no scan", statistics.median(alone), "µs")
    figure("median during the scan", statistics.median(during), "µs")
    figure("during against none", statistics.median(during) / statistics.median(alone), "times", at_most=1.5)
    figure("slowest with no scan", max(alone) / 1000, "ms")
    figure("slowest during the scan", max(during) / 1000, "ms")


def run(count: int = 100_000) -> None:
    with (
        running_cell() as cell,
        open_directory() as directory,
        running_daemon(TWENTY_RULES, cell=cell) as daemon,
    ):
        for line in SHAPES:
            cell.submit("-v", ",".join(VARIABLES), *shlex.split(line), env=VARIABLES)
        sizes = {jobs: _stand_in(cell, directory / str(jobs), jobs) for jobs in (count // 10, count)}
        section("`jsvd scan` under twenty rules, with a script in place of qstat")
        figure(f"the XML of {count:,} jobs", (directory / f"{count}/details").stat().st_size / 2**20, "MB")
        small, large = (_command(daemon.policy, daemon.socket, env, jobs) for jobs, env in sizes.items())
        figure(f"{count // 10:,} jobs", small[0], "s")
        figure(f"{count:,} jobs", large[0], "s", at_most=20)
        figure("its CPU time", large[1], "s")
        figure("its memory", large[2], "MB", at_most=300)
        figure("ten times the jobs", large[0] / small[0], "times", at_most=15)
        _in_the_daemon(sizes[count], count)


if __name__ == "__main__":
    run(int(sys.argv[1]))
