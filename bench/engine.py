"""Submissions to real cells: jsvd beside no JSV and beside other JSVs."""

import contextlib
import os
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import chart
from bench.contenders import BARE, FULL, NONE, PERL, SHELL, TWENTY, C, Contender, running_contenders
from bench.report import figure, section
from bench.submitting import JOB, in_turns, submit, submit_unlike
from tests.rig.cell import Cell
from tests.rig.common import ROOT, descendants

VARIABLES = {f"VARIABLE_{n}": f"/opt/software/package-{n}/bin:/usr/local/bin" for n in range(100)}
FEWER_JOBS = {C: 10, PERL: 10, SHELL: 50}  # a slow JSV needs fewer, since it hardly varies
SLEEP, STALL = 10, 500  # ms. With or without a JSV, one submission in some hundreds stalls for a second.
BURST, UNLIKE = "a burst of one request", "no two requests alike"
KINDS = {BURST: submit, UNLIKE: submit_unlike}
Contenders = Mapping[str, Contender]
Times = dict[str, list[float]]


def _race(
    every: Contenders, names: list[str], measure: Callable[[Cell, int], list[float]], jobs: int, rounds: int
) -> Times:
    """Each contender's times. They take short turns, so that a noisy spell falls on all alike."""
    times: Times = {name: [] for name in names}
    for turn in range(rounds):
        for name in names:
            if turn % 5 == 0:
                every[name].cell.clear()
            times[name] += measure(every[name].cell, max(1, jobs // FEWER_JOBS.get(name, 1)))
    return times


def _qsub(cell: Cell, count: int, *options: object, env: dict[str, str] | None = None) -> list[float]:
    times = []
    for _ in range(count):
        started = time.perf_counter()
        cell.submit(*options, *JOB.replace("%d", "").split(), "/bin/true", env=env)
        times.append((time.perf_counter() - started) * 1000)
    return times


@contextlib.contextmanager
def _one_cpu(every: Contenders) -> Iterator[None]:
    def pin(cpus: set[int]) -> None:
        parents = [pid for one in every.values() for pid in (one.cell.pid, *one.pids)]
        for pid in (os.getpid(), *parents, *(child for parent in parents for child in descendants(parent))):
            for thread in Path(f"/proc/{pid}/task").glob("*"):
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread.name), cpus)

    allowed = os.sched_getaffinity(0)
    pin({min(allowed)})
    try:
        yield
    finally:
        pin(allowed)


def _medians(times: Times) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in times.items()}


def _show(title: str, times: dict[str, float], rivals: list[str], goals: dict[str, float | None]) -> None:
    section(title)
    for name, taken in times.items():
        figure(name, taken, "ms")
    fastest = min(rivals, key=times.__getitem__)
    for name, goal in goals.items():
        figure(f"{name}: faster than {fastest}", times[fastest] / times[name], "times", at_least=goal)


def _daemon_totals(every: Contenders) -> dict[str, list[float]]:
    return {
        name: [one.daemon.metric(f"jsvd_verify_duration_seconds_{part}") for part in ("sum", "count")]
        for name, one in every.items()
        if one.daemon
    }


def _one_submitter(every: Contenders, kind: str, names: list[str]) -> dict[str, float]:
    before = _daemon_totals(every)
    times = _race(every, names, KINDS[kind], 100, 20)
    rivals = [name for name in (C, PERL, SHELL) if name in names]
    _show(f"Server JSV, by DRMAA, {kind} (medians)", _medians(times), rivals, {TWENTY: 12, FULL: 12})
    for name in (NONE, TWENTY, FULL):
        slow = sum(taken > SLEEP for taken in times[name])
        figure(f"{name}: submissions over {SLEEP} ms", 100 * slow / len(times[name]), "%")
    for name, (seconds, count) in _daemon_totals(every).items():
        mean = (seconds - before[name][0]) / (count - before[name][1]) * 1e6
        figure(f"{name}: the daemon's mean time a job", mean, "µs", at_most=150 if name == TWENTY else None)
    return _medians(times)


def _four_submitters(every: Contenders, kind: str) -> None:
    """From mean times, since a median would hide the jobs for which the engine slept."""

    def at_once(cell: Cell, count: int) -> list[float]:
        with ThreadPoolExecutor(4) as pool:
            return [taken for times in pool.map(KINDS[kind], [cell] * 4, [count] * 4) for taken in times]

    times = _race(every, [NONE, C, TWENTY, FULL, BARE], at_once, 100, 10)
    rates = {name: 4000 / statistics.mean(t for t in values if t < STALL) for name, values in times.items()}
    section(f"Server JSV, 4 submitters at once, {kind} (without the engine's stalls)")
    for name, rate in rates.items():
        figure(name, rate, "jobs/s")
    for name, goal in ((TWENTY, 0.5), (FULL, 0.5), (BARE, None)):
        figure(f"{name}: share of the throughput with no JSV", rates[name] / rates[NONE], "", at_least=goal)
    figure(f"{FULL}: faster than {C}", rates[FULL] / rates[C], "times")


def _sizes(every: Contenders) -> None:
    section("After those submissions")
    for name, one in every.items():
        if daemon := one.daemon:
            assert daemon.metric("jsvd_submissions_total", verdict="accept") == 0, "a job was not edited"
            resident = daemon.metric("process_resident_memory_bytes") / 1e6
            figure(f"{name}: resident", resident, "MB", at_most=80)
            shim = daemon.shim
    figure("the shim's size", shim.stat().st_size / 1000, "kB", at_most=100)


def _as_client(every: Contenders) -> dict[str, float]:
    cell = every[NONE].cell
    options = {name: ["-jsv", every[name].jsv] for name in (C, PERL, SHELL, TWENTY)}
    times = in_turns(
        {name: lambda jsv=jsv: _qsub(cell, 6, *jsv) for name, jsv in {NONE: [], **options}.items()}
    )
    _show("Client JSV, a whole `qsub -jsv`", times, [PERL], {TWENTY: 5})
    return times


def run() -> None:
    with running_contenders() as every:
        server = _one_submitter(every, BURST, list(every))
        _one_submitter(every, UNLIKE, [NONE, C, TWENTY, FULL])
        for kind in KINDS:
            _four_submitters(every, kind)
        _sizes(every)
        exported = _race(every, [NONE, C, FULL], lambda cell, n: _qsub(cell, n, "-V", env=VARIABLES), 20, 10)
        _show("Server JSV, a whole `qsub -V` with 100 variables", _medians(exported), [C], {FULL: None})
        with _one_cpu(every):
            single = _race(every, [NONE, C, TWENTY, FULL, BARE], submit, 100, 10)
        _show("Server JSV, everything on one CPU", _medians(single), [C], {TWENTY: None, FULL: None})
        client = _as_client(every)
    del server[BARE]
    chart.write(
        ROOT / "build/speed.svg",
        {"Server JSV (a burst through DRMAA)": server, "Client JSV (qsub -jsv)": client},
    )
