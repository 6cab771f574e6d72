"""Finds a virtual machine whose host is so busy that the shim's handshake is slow.

qmaster and the shim take about 40 turns for each job. When they run on different CPUs, each turn wakes an
idle CPU, and a virtual CPU must then wait for its host. Not every host reports that time as "steal", so we
measure it: we pass a byte to another process and back, first between two CPUs and then on one.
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
_LEAST_GAIN = 5  # a machine that is simply busy is as slow on one CPU, and pinning would not help it
_SAMPLES, _TURNS, _SAMPLE_SECONDS = 3, 200, 0.1


class Turns(NamedTuple):
    """The mean seconds for a byte to reach another process and come back."""

    between_cpus: float
    on_one_cpu: float


def check_wakeups(cell: Cell) -> Iterator[Finding]:
    """Says nothing on another host than qmaster's, or if qmaster has only one CPU already."""
    pid = _qmaster_pid(cell)
    cpus = sorted(os.sched_getaffinity(pid) & os.sched_getaffinity(0)) if pid else []
    if pid and len(cpus) > 1:
        yield from judge(measure(cpus[-1], cpus[0]), pid, cpus[-1])


def judge(turns: Turns, pid: int, cpu: int) -> Iterator[Finding]:
    if turns.between_cpus > max(_SLOW_TURN, _LEAST_GAIN * turns.on_one_cpu):
        yield warning(
            "host",
            f"Waking a process takes {turns.between_cpus * 1e6:,.0f} µs on another CPU, and "
            f"{turns.on_one_cpu * 1e6:,.0f} µs on the same one, so jobs are verified slowly. "
            "This happens in a virtual machine whose host is busy.",
            "Reserve real CPUs for this machine. Or run qmaster and its shims on one CPU: "
            f"taskset -apc {cpu} {pid}, then `touch` the shim.",
        )


def measure(here: int, there: int) -> Turns:
    """The best of a few samples, so that a short disturbance is not reported."""
    allowed = os.sched_getaffinity(0)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as echo:
        try:
            os.sched_setaffinity(0, {here})
            return Turns(*(min(_sample(echo, cpu) for _ in range(_SAMPLES)) for cpu in (there, here)))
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


def _qmaster_pid(cell: Cell) -> int | None:
    """The spool directory may be shared, so its process id can be that of a qmaster on another host."""
    try:
        pid = int(Path(read_bootstrap(cell).get("qmaster_spool_dir", ""), "qmaster.pid").read_text())
        return pid if Path(f"/proc/{pid}/comm").read_text().startswith("sge_qmaster") else None
    except (OSError, ValueError):
        return None
