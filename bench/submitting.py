"""Timed submissions, to a real cell or straight to a daemon."""

import itertools
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from jsvd.protocol.frames import frame
from tests.rig.cell import Cell
from tests.rig.daemon import Client, job_bytes
from tests.rig.engine import ENGINE

HERE = Path(__file__).parent
TWENTY_RULES = (HERE / "twenty_rules.toml").read_text()
JOB = "-b y -N bench%d -l h_rt=2:00:00 -pe smp 4"
_RUNTIMES = itertools.cycle(range(1, 80_000))


def compiled(cell: Cell, name: str) -> Path:
    """The program of bench/NAME.c."""
    program = cell.root / name
    if not program.exists():
        linking = ENGINE.drmaa_flags if name == "submit" else []
        subprocess.run(["cc", "-O2", "-o", program, HERE / f"{name}.c", *linking], check=True)
    return program


def submit(cell: Cell, count: int, spec: str = JOB, command: object = "/bin/true") -> list[float]:
    """The milliseconds that each of `count` DRMAA submissions took. All must be accepted."""
    lines = cell.must(compiled(cell, "submit"), count, spec, command, timeout=600).splitlines()
    refused = [line for line in lines if " refused " in line]
    assert not refused, refused[0]
    return [int(line.split()[0]) / 1000 for line in lines]


def submit_differing(cell: Cell, count: int) -> list[float]:
    """As `submit`, but the jobs' requests all differ, so the daemon evaluates each."""
    return submit(cell, count, JOB.replace("2:00:00", f"2:{next(_RUNTIMES) % 1000}:%d"))


def request(env: dict[str, str] | None = None, **params: str) -> bytes:
    """The frame that the shim sends for a job such as `JOB`. They all differ, so each is evaluated."""
    job = job_bytes(env, l_hard=f"h_rt={next(_RUNTIMES)}", pe_name="smp", pe_min=4, pe_max=4, **params)
    return frame([1, "job", job, 3000])


def round_trips(client: Client, count: int, env: dict[str, str] | None = None) -> list[float]:
    """The microseconds from a job's frame to its reply's, as the shim would see them."""
    times = []
    for sent in [request(env) for _ in range(count)]:
        started = time.perf_counter()
        client.socket.sendall(sent)
        reply = client.receive()
        times.append((time.perf_counter() - started) * 1e6)
        assert reply[2] == b"RESULT STATE CORRECT\n", reply
    return times


def in_turns(contenders: Mapping[str, Callable[[], list[float]]], rounds: int = 5) -> dict[str, float]:
    """Each contender's median. They take turns, so that noise affects them all equally."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            times[name] += measure()
    return {name: statistics.median(values) for name, values in times.items()}
