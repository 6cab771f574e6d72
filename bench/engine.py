"""Submissions to a real cell: jsvd beside no JSV and beside other JSVs."""

import contextlib
import os
import re
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import chart
from bench.report import figure, section
from bench.submitting import JOB, TWENTY_RULES, compiled, in_turns, submit
from tests.rig.cell import Cell, running_cell
from tests.rig.common import ROOT, descendants, wait_for
from tests.rig.daemon import Daemon, running_daemon

LIBRARY = "/usr/share/gridengine/util/resources/jsv"
STOCK_JSVS = {
    "Perl": f"""#!/usr/bin/perl
use lib "{LIBRARY}";
use JSV qw(:DEFAULT);
jsv_on_start(sub {{}});
jsv_on_verify(sub {{ jsv_accept("ok"); }});
jsv_main();
""",
    "shell": f"""#!/bin/bash
jsv_on_start() {{ :; }}
jsv_on_verify() {{ jsv_accept ok; }}
. {LIBRARY}/jsv_include.sh
jsv_main
""",
}
UNIVERSITY = ROOT / "examples/university"
FULL_POLICY = (UNIVERSITY / "policy.toml").read_text() + '\n[[rule]]\nname = "fit"\nuse = "can-run"\n'
VARIABLES = {f"VARIABLE_{n}": f"/opt/software/package-{n}/bin:/usr/local/bin" for n in range(100)}
NONE, C, TWENTY, FULL = "no JSV", "C JSV that accepts all", "jsvd, 20 rules", "jsvd, full site policy"
Measure = Callable[[int], list[float]]


class Contest:
    """One cell, and every JSV that takes its turn on it."""

    def __init__(self, cell: Cell, twenty: Daemon, full: Daemon) -> None:
        self.cell = cell
        self.jsvs: dict[str, Path | None] = {NONE: None, C: compiled(cell, "accept_all")}
        for name, text in STOCK_JSVS.items():
            self.jsvs[name] = script = cell.root / f"{name}.jsv"
            script.write_text(text)
            script.chmod(0o755)
        self.jsvs |= {TWENTY: twenty.shim, FULL: full.shim}

    def as_server(self, names: list[str], measure: Measure, jobs: int = 200) -> dict[str, float]:
        def turn(name: str) -> list[float]:
            self.cell.configure(jsv_url=self.jsvs[name] or "none")
            self.cell.clear()
            submit(self.cell, 6)  # each of qmaster's threads starts its JSV
            return measure(jobs // {C: 10, "Perl": 10, "shell": 50}.get(name, 1))

        return in_turns({name: lambda name=name: turn(name) for name in names})

    def qsub(self, count: int, *options: object, env: dict[str, str] | None = None) -> list[float]:
        times = []
        for _ in range(count):
            started = time.perf_counter()
            self.cell.submit(*options, *JOB.replace("%d", "").split(), "/bin/true", env=env)
            times.append((time.perf_counter() - started) * 1000)
        return times

    def four_at_once(self, count: int) -> list[float]:
        with ThreadPoolExecutor(4) as pool:
            return [
                taken for times in pool.map(lambda _: submit(self.cell, count), range(4)) for taken in times
            ]


@contextlib.contextmanager
def _contest() -> Iterator[tuple[Contest, Daemon, Daemon]]:
    with running_cell() as cell:
        cell.load("-Aprj", "name ops\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n")
        for queue in ("short.q", "long.q", "highmem.q", "inter.q"):
            cell.load("-Aq", cell.must("qconf", "-sq", "all.q").replace("all.q", queue))
        # The scheduler's runs over thousands of waiting jobs would otherwise fall on some contenders only.
        scheduler = re.sub(
            r"(?m)^schedule_interval.*", "schedule_interval 1:0:0", cell.must("qconf", "-ssconf")
        )
        cell.load("-Msconf", scheduler)
        with (
            running_daemon(TWENTY_RULES, env=cell.env) as twenty,
            running_daemon(FULL_POLICY, {"projects.csv": "group,project\nroot,ops\n"}, env=cell.env) as full,
        ):
            wait_for(lambda: full.status()["cluster"]["usable"], "a snapshot of the cluster")
            yield Contest(cell, twenty, full), twenty, full


@contextlib.contextmanager
def _one_cpu(*pids: int) -> Iterator[None]:
    def pin(cpus: set[int]) -> None:
        for pid in (os.getpid(), *pids, *(child for parent in pids for child in descendants(parent))):
            for thread in Path(f"/proc/{pid}/task").glob("*"):
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread.name), cpus)

    every = os.sched_getaffinity(0)
    pin({min(every)})
    try:
        yield
    finally:
        pin(every)


def _show(title: str, times: dict[str, float], rivals: list[str], goals: dict[str, float | None]) -> None:
    section(title)
    for name, taken in times.items():
        figure(name, taken, "ms")
    fastest = min(rivals, key=times.__getitem__)
    for name, goal in goals.items():
        figure(f"{name}: faster than {fastest}", times[fastest] / times[name], "times", at_least=goal)


def _daemon_time(daemon: Daemon, work: Callable[[], object]) -> float:
    """The mean of the daemon's own measure, from a job's arrival to its reply, in microseconds."""

    def totals() -> list[float]:
        return [daemon.metric(f"jsvd_verify_duration_seconds_{part}") for part in ("sum", "count")]

    seconds, count = totals()
    work()
    seconds_after, count_after = totals()
    return (seconds_after - seconds) / (count_after - count) * 1e6


def run() -> None:
    with _contest() as (contest, twenty, full):
        cell, ours = contest.cell, {TWENTY: None, FULL: None}
        server = contest.as_server(list(contest.jsvs), lambda count: submit(cell, count))
        _show("Server JSV, by DRMAA (medians)", server, [C, *STOCK_JSVS], {TWENTY: 12, FULL: 12})

        section("The daemon, under those submissions")
        for name, daemon, goal in ((TWENTY, twenty, 150), (FULL, full, None)):
            cell.configure(jsv_url=daemon.shim)
            means = [_daemon_time(daemon, lambda: submit(cell, 200)) for _ in range(5)]
            figure(f"{name}: time a job", statistics.median(means), "µs", at_most=goal)
            figure(
                f"{name}: resident", daemon.metric("process_resident_memory_bytes") / 1e6, "MB", at_most=80
            )
            assert daemon.metric("jsvd_submissions_total", verdict="accept") == 0, "a job was not edited"
        figure("the shim's size", twenty.shim.stat().st_size / 1000, "kB", at_most=100)

        crowd = contest.as_server([NONE, C, TWENTY, FULL], contest.four_at_once)
        _show("Server JSV, 4 submitters at once", crowd, [C], ours)
        for name in ours:
            figure(
                f"{name}: share of the throughput with no JSV", crowd[NONE] / crowd[name], "", at_least=0.5
            )

        exported = contest.as_server([NONE, C, FULL], lambda n: contest.qsub(n, "-V", env=VARIABLES), jobs=50)
        _show("Server JSV, a whole `qsub -V` with 100 variables", exported, [C], {FULL: None})

        with _one_cpu(cell.pid, twenty.process.pid, full.process.pid):
            single = contest.as_server([NONE, C, TWENTY, FULL], lambda count: submit(cell, count))
        _show("Server JSV, everything on one CPU", single, [C], ours)

        cell.configure(jsv_url="none")
        options = {name: ["-jsv", jsv] if jsv else [] for name, jsv in contest.jsvs.items() if name != FULL}
        client = in_turns({name: lambda jsv=jsv: contest.qsub(6, *jsv) for name, jsv in options.items()})
        _show("Client JSV, a whole `qsub -jsv`", client, ["Perl"], {TWENTY: 5})
    chart.write(ROOT / "build/speed.svg", {"Server JSV (DRMAA)": server, "Client JSV (qsub -jsv)": client})
