"""How long `jsvd usage` and `replay` take beside `qacct -o` on the same file, and how they grow with it.

`python -m bench.usage --ten-million` also compares ten million lines with one million. That needs 5 GB in
TMPDIR and ten minutes.
"""

import argparse
import json
import os
from pathlib import Path

from bench import replay, report
from bench.measuring import Measured, measured
from tests.rig.accounting import write_site
from tests.rig.cell import running_cell
from tests.rig.common import open_directory
from tests.rig.daemon import ENV, JSVD

MILLION = 1_000_000
_ROUNDS = 3


def _usage(path: Path, *options: str, memory: bool = False) -> Measured:
    argv = [*JSVD, "usage", "--json", "--accounting", path, *options]
    return measured(argv, os.environ | ENV, path.with_name("output"), memory)


def run(ten_million: bool = False) -> None:
    report.section("What jobs used")
    with open_directory() as directory:
        path = write_site(directory / "accounting", MILLION)
        _beside_qacct(path)
        lines = MILLION // 5
        as_json = _usage(write_site(directory / "accounting.jsonl", lines, form="ocs"))
        report.figure(f"usage, {lines:,} lines of Open Cluster Scheduler's JSON", as_json.seconds, "s")
        if ten_million:
            _growth(path, directory / "ten")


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
    replay.beside_qacct(path, MILLION, qacct)


def _growth(million: Path, path: Path) -> None:
    write_site(path, 10 * MILLION)
    for by in ("user", "name"):  # most jobs have a name of their own
        one, ten = (_usage(file, "--by", by, memory=True) for file in (million, path))
        title = f"usage --by {by}, ten million lines"
        report.figure(title, ten.seconds, "s")
        report.figure(f"{title} / one million", ten.seconds / one.seconds, "x", at_most=15)
        report.figure(f"{title} / one million, in CPU time", ten.cpu_seconds / one.cpu_seconds, "x")
        report.figure(f"{title}, memory of all processes", ten.megabytes, "MB", at_most=500)
    replay.growth(million, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.usage", description=__doc__)
    parser.add_argument("--ten-million", action="store_true", help="also measure ten million lines")
    run(parser.parse_args().ten_million)
