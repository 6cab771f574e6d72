"""Runs a command, and measures its time and the memory of all its processes."""

import contextlib
import os
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from tests.rig.common import descendants


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def measured(argv: list[object], env: dict[str, str], output: Path, memory: bool = False) -> Measured:
    """With `memory`, also the peak of the resident memory of all its processes, which takes time to watch."""
    before, started, peak = os.times(), time.perf_counter(), 0
    with output.open("w") as file, subprocess.Popen(list(map(str, argv)), env=env, stdout=file) as child:
        while memory and child.poll() is None:
            peak = max(peak, sum(map(_resident, [child.pid, *descendants(child.pid)])))
            time.sleep(0.1)
    seconds, after = time.perf_counter() - started, os.times()
    assert child.returncode == 0, argv
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Measured(seconds, cpu, peak / 1e6, output.read_text())


def _resident(pid: int) -> int:
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0
