"""Timed submissions to a real cell."""

import statistics
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

from tests.rig.cell import Cell

HERE = Path(__file__).parent
TWENTY_RULES = (HERE / "twenty_rules.toml").read_text()
JOB = "-b y -N bench%d -l h_rt=2:00:00 -pe smp 4"
_LINKING = {"submit": ["-ldrmaa", "-Wl,-rpath,/usr/lib/gridengine-drmaa/lib"]}


def compiled(cell: Cell, name: str) -> Path:
    """The program of bench/NAME.c."""
    program = cell.root / name
    if not program.exists():
        subprocess.run(["cc", "-O2", "-o", program, HERE / f"{name}.c", *_LINKING.get(name, [])], check=True)
    return program


def submit(cell: Cell, count: int, spec: str = JOB, command: object = "/bin/true") -> list[float]:
    """The milliseconds that each of `count` DRMAA submissions took. All must be accepted."""
    lines = cell.must(compiled(cell, "submit"), count, spec, command, timeout=600).splitlines()
    refused = [line for line in lines if " refused " in line]
    assert not refused, refused[0]
    return [int(line.split()[0]) / 1000 for line in lines]


def in_turns(contenders: Mapping[str, Callable[[], list[float]]], rounds: int = 5) -> dict[str, float]:
    """Each contender's median. They take turns, so that a noisy spell falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            times[name] += measure()
    return {name: statistics.median(values) for name, values in times.items()}
