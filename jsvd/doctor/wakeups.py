"""Finds a virtual machine whose host is so busy that the shim's handshake is slow.

qmaster and the shim take about 40 turns for each job. When they run on different CPUs, each turn wakes an
idle CPU, and a virtual CPU must then wait for its host. Not every host reports that time as "steal", so we
measure it: we pass a byte to another process and back, first between two CPUs and then on one.

Turns between CPUs are also slow when other work keeps those CPUs busy. The host is to blame only if both
CPUs were idle for most of the time, although one of the two processes was always ready to run.
"""

import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jsvd.cluster.cell import Cell
from jsvd.cluster.read import read_bootstrap
from jsvd.doctor.finding import Finding, warning

# In seconds. A quiet host needs under 0.00005 for a turn. At this limit, the turns add 8 ms to a job.
_SLOW_TURN = 0.0002
_LEAST_GAIN = 5  # of pinning, for it to be worth the advice
_LEAST_IDLE = 0.75  # then both CPUs were idle together for at least half of the time
_SAMPLES, _TURNS, _SAMPLE_SECONDS = 3, 200, 0.1
_CPU_TIMES = Path("/proc/stat")


class Turns(NamedTuple):
    """The mean seconds for a byte to reach another process and come back."""

    between_cpus: float
    on_one_cpu: float
    idle: float
    """The share of their time for which the two CPUs were idle, during the turns between them."""


def check_wakeups(cell: Cell) -> Iterator[Finding]:
    """Says nothing on another host than qmaster's, or if qmaster has only one CPU already."""
    pid = _qmaster_pid(cell)
    cpus = sorted(os.sched_getaffinity(pid) & os.sched_getaffinity(0)) if pid else []
    if pid and len(cpus) > 1:
        yield from judge(measure(cpus[-1], cpus[0]), pid, cpus[-1])


def judge(turns: Turns, pid: int, cpu: int) -> Iterator[Finding]:
    if turns.idle >= _LEAST_IDLE and turns.between_cpus > max(_SLOW_TURN, _LEAST_GAIN * turns.on_one_cpu):
        yield warning(
            "host",
            f"Waking a process takes {turns.between_cpus * 1e6:,.0f} µs on another CPU, and "
            f"{turns.on_one_cpu * 1e6:,.0f} µs on the same one, so jobs are verified slowly. "
            "This happens in a virtual machine whose host is busy.",
            "Reserve real CPUs for this machine. Or, if one CPU is enough for qmaster and its scheduler, run "
            f"`taskset -apc {cpu} {pid}`, and `touch` the file in jsv_url so that the shim starts again. "
            "That lasts until qmaster restarts.",
        )


def measure(here: int, there: int) -> Turns:
    """The best of a few samples, so that a short disturbance is not reported."""
    allowed = os.sched_getaffinity(0)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as echo:
        try:
            os.sched_setaffinity(0, {here})
            started, idle_before = time.perf_counter(), _idle_seconds(here, there)
            between_cpus = min(_sample(echo, there) for _ in range(_SAMPLES))
            idle = (_idle_seconds(here, there) - idle_before) / (time.perf_counter() - started)
            return Turns(between_cpus, min(_sample(echo, here) for _ in range(_SAMPLES)), idle)
        finally:
            os.sched_setaffinity(0, allowed)


def _sample(echo: "subprocess.Popen[bytes]", cpu: int) -> float:
    assert echo.stdin and echo.stdout
    os.sched_setaffinity(echo.pid, {cpu})
    started, taken, turns = time.perf_counter(), 0.0, 0
    while taken < _SAMPLE_SECONDS and turns < _TURNS:
        echo.stdin.write(b".")
        echo.stdout.read(1)
        taken, turns = time.perf_counter() - started, turns + 1
    return taken / turns


def _idle_seconds(*cpus: int) -> float:
    """The mean for these CPUs, since the machine started. A CPU that waits for a disk is idle too."""
    names, rows = {f"cpu{cpu}" for cpu in cpus}, map(str.split, _CPU_TIMES.read_text().splitlines())
    ticks = sum(int(row[4]) + int(row[5]) for row in rows if row[0] in names)
    return ticks / len(names) / os.sysconf("SC_CLK_TCK")


def _qmaster_pid(cell: Cell) -> int | None:
    """The spool directory may be shared, so its process id can be that of a qmaster on another host."""
    try:
        pid = int(Path(read_bootstrap(cell).get("qmaster_spool_dir", ""), "qmaster.pid").read_text())
        return pid if Path(f"/proc/{pid}/comm").read_text().startswith("sge_qmaster") else None
    except (OSError, ValueError):
        return None
