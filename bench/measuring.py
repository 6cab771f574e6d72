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
    """With `memory`, also the peak of `megabytes_of` it, which takes time to watch."""
    before, started, peak = os.times(), time.perf_counter(), 0.0
    with output.open("w") as file, subprocess.Popen(list(map(str, argv)), env=env, stdout=file) as child:
        while memory and child.poll() is None:
            peak = max(peak, megabytes_of(child.pid))
            time.sleep(0.1)
    seconds, after = time.perf_counter() - started, os.times()
    assert child.returncode == 0, argv
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Measured(seconds, cpu, peak, output.read_text())


def megabytes_of(pid: int) -> float:
    """The resident memory of a process and all below it, with shared pages counted once (PSS)."""
    total = 0
    for one in (pid, *descendants(pid)):
        with contextlib.suppress(OSError, IndexError):
            total += int(Path(f"/proc/{one}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
    return total * 1024 / 1e6
