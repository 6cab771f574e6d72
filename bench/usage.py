"""How long `jsvd usage` takes beside `qacct -o` on the same file, and how it grows with the file.

`python -m bench.usage --ten-million` also compares ten million lines with one million. That needs 3 GB in
TMPDIR and a few minutes.
"""

import argparse
import contextlib
import json
import os
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from bench import report
from tests.rig.accounting import write_site
from tests.rig.cell import running_cell
from tests.rig.common import descendants, open_directory
from tests.rig.daemon import ENV, JSVD

MILLION = 1_000_000
_ROUNDS = 3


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


def _usage(path: Path, *options: str, memory: bool = False) -> Measured:
    argv = [*JSVD, "usage", "--json", "--accounting", path, *options]
    return measured(argv, os.environ | ENV, path.with_name("output"), memory)


def run(ten_million: bool = False) -> None:
    report.section("What jobs used")
    with open_directory() as folder:
        path = write_site(folder / "accounting", MILLION)
        _beside_qacct(path)
        lines = MILLION // 5
        as_json = _usage(write_site(folder / "accounting.jsonl", lines, form="ocs"))
        report.figure(f"usage, {lines:,} lines of Open Cluster Scheduler's JSON", as_json.seconds, "s")
        if ten_million:
            _growth(path, folder / "ten")


def _beside_qacct(path: Path) -> None:
    with running_cell() as cell:  # qacct will not start without one
        argv, output = ["qacct", "-f", path, "-o"], path.with_name("output")
        turns = [(measured(argv, cell.env, output), _usage(path)) for _ in range(_ROUNDS)]
    qacct, usage = (sorted(results)[_ROUNDS // 2] for results in zip(*turns, strict=True))
    theirs = sum(float(row.split()[4]) for row in qacct.output.splitlines() if row.startswith("user"))
    ours = json.loads(usage.output)["total"]["cpu_hours"] * 3600
    assert abs(ours / theirs - 1) < 1e-4, f"the CPU seconds differ: {ours} and qacct's {theirs}"
    report.figure("qacct -o, a million lines", qacct.seconds, "s")
    report.figure("usage, the same file", usage.seconds, "s")
    report.figure("usage / qacct -o", usage.seconds / qacct.seconds, "x", at_most=3)
    report.figure("usage / qacct -o, in CPU time", usage.cpu_seconds / qacct.cpu_seconds, "x")


def _growth(million: Path, path: Path) -> None:
    write_site(path, 10 * MILLION)
    for by in ("user", "name"):  # most jobs have a name of their own
        one, ten = (_usage(file, "--by", by, memory=True) for file in (million, path))
        title = f"usage --by {by}, ten million lines"
        report.figure(title, ten.seconds, "s")
        report.figure(f"{title} / one million", ten.seconds / one.seconds, "x", at_most=15)
        report.figure(f"{title}, memory of all processes", ten.megabytes, "MB", at_most=500)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.usage", description=__doc__)
    parser.add_argument("--ten-million", action="store_true", help="also measure ten million lines")
    run(parser.parse_args().ten_million)
