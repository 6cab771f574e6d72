"""Submissions to real cells: jsvd beside no JSV and beside other JSVs."""

import contextlib
import os
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import chart
from bench.contenders import (
    AHEAD,
    ALL,
    BARE,
    EVERYTHING,
    FULL,
    NONE,
    OTHER,
    PERL,
    SHELL,
    TWENTY,
    C,
    Contender,
    running_contenders,
)
from bench.report import figure, section
from bench.submitting import JOB, in_turns, submit, submit_differing
from tests.rig.cell import Cell
from tests.rig.common import ROOT, pin

VARIABLES = {f"VARIABLE_{n}": f"/opt/software/package-{n}/bin:/usr/local/bin" for n in range(100)}
FEWER_JOBS = {C: 10, PERL: 10, SHELL: 50}  # a slow JSV needs fewer, since it hardly varies
SLEEP, STALL = 10, 500  # ms. With or without a JSV, one submission in some hundreds stalls for a second.
DIFFERING, IDENTICAL = "jobs that all differ", "identical jobs"
KINDS = {DIFFERING: submit_differing, IDENTICAL: submit}
Contenders = Mapping[str, Contender]
Times = dict[str, list[float]]


def _with_others(every: Contenders, names: Sequence[str]) -> list[str]:
    """`names`, with each jsvd followed by the other installation's, if that is being measured."""
    return [one for name in names for one in (name, OTHER.get(name)) if one in every]


def _race(
    every: Contenders,
    names: Sequence[str],
    measure: Callable[[Cell, int], list[float]],
    jobs: int,
    rounds: int,
) -> Times:
    """Each contender's times. They take short turns, so that noise affects them all equally.

    The order is reversed in every other round, so that none always follows the same neighbour.
    """
    names = _with_others(every, names)
    times: Times = {name: [] for name in names}
    for turn in range(rounds):
        for name in reversed(names) if turn % 2 else names:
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
    def pin_all(cpus: set[int]) -> None:
        for pid in (os.getpid(), *(pid for one in every.values() for pid in (one.cell.pid, *one.pids))):
            pin(pid, cpus)

    allowed = os.sched_getaffinity(0)
    pin_all({min(allowed)})
    try:
        yield
    finally:
        pin_all(allowed)


def _medians(times: Times) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in times.items()}


def _compare_installations(times: Mapping[str, float]) -> None:
    for name, other in OTHER.items():
        if other in times:
            figure(f"{name}: time / the other's time (under 1 is faster)", times[name] / times[other], "")


def _show(title: str, times: dict[str, float], rivals: list[str], goals: dict[str, float | None]) -> None:
    section(title)
    for name, taken in times.items():
        figure(name, taken, "ms")
    fastest = min(rivals, key=times.__getitem__)
    for name, goal in goals.items():
        figure(f"{name}: faster than {fastest}", times[fastest] / times[name], "times", at_least=goal)
    _compare_installations(times)


def _daemon_totals(every: Contenders) -> dict[str, list[float]]:
    return {
        name: [one.daemon.metric(f"jsvd_verify_duration_seconds_{part}") for part in ("sum", "count")]
        for name, one in every.items()
        if one.daemon
    }


def _one_submitter(every: Contenders, kind: str, names: Sequence[str], jobs: int) -> dict[str, float]:
    before = _daemon_totals(every)
    times = _race(every, names, KINDS[kind], jobs, 20)
    rivals = [name for name in (C, PERL, SHELL) if name in names]
    medians, goals = _medians(times), {TWENTY: 12, FULL: 12, EVERYTHING: 10}
    _show(f"Server JSV, through DRMAA, {kind} (medians)", medians, rivals, goals)
    for name in goals:
        figure(f"{name}: time / the {AHEAD}", medians[name] / medians[AHEAD], "", at_most=3)
    for name in _with_others(every, (NONE, AHEAD, *goals)):
        slow = sum(taken > SLEEP for taken in times[name])
        figure(f"{name}: submissions over {SLEEP} ms", 100 * slow / len(times[name]), "%")
    for name, (seconds, count) in _daemon_totals(every).items():
        mean = (seconds - before[name][0]) / (count - before[name][1]) * 1e6
        figure(f"{name}: the daemon's mean time per job", mean, "µs", at_most=150 if name == TWENTY else None)
    return medians


def _four_submitters(every: Contenders, kind: str) -> None:
    """From mean times, since a median would hide the jobs for which the engine slept."""

    def at_once(cell: Cell, count: int) -> list[float]:
        with ThreadPoolExecutor(4) as pool:
            return [taken for times in pool.map(KINDS[kind], [cell] * 4, [count] * 4) for taken in times]

    times = _race(every, [NONE, AHEAD, BARE, TWENTY, FULL, C], at_once, 100, 10)
    rates = {name: 4000 / statistics.mean(t for t in values if t < STALL) for name, values in times.items()}
    section(f"Server JSV, 4 submitters at once, {kind} (without the engine's stalls)")
    for name, rate in rates.items():
        figure(name, rate, "jobs/s")
    for name, goal in ((TWENTY, 0.5), (FULL, 0.5), (AHEAD, None), (BARE, None)):
        figure(f"{name}: share of the rate with no JSV", rates[name] / rates[NONE], "", at_least=goal)
    figure(f"{FULL}: faster than {C}", rates[FULL] / rates[C], "times")
    _compare_installations({name: 1 / rate for name, rate in rates.items()})


def _sizes(every: Contenders) -> None:
    section("After those submissions")
    for name, one in every.items():
        if daemon := one.daemon:
            assert daemon.metric("jsvd_submissions_total", verdict="accept") == 0, "a job was not edited"
            resident = daemon.metric("process_resident_memory_bytes") / 1e6
            figure(f"{name}: resident memory", resident, "MB", at_most=80)
    assert "Your last 40" in every[EVERYTHING].daemon.log, "right-size gave no advice"
    for name in _with_others(every, [TWENTY]):
        figure(f"{name}: the shim's size", every[name].jsv.stat().st_size / 1000, "kB", at_most=100)


def _as_client(every: Contenders) -> dict[str, float]:
    cell = every[NONE].cell
    options = {name: ["-jsv", every[name].jsv] for name in _with_others(every, (TWENTY, C, PERL, SHELL))}
    times = in_turns(
        {name: lambda jsv=jsv: _qsub(cell, 6, *jsv) for name, jsv in {NONE: [], **options}.items()}
    )
    _show("Client JSV, a whole `qsub -jsv`", times, [C, PERL], {TWENTY: 5})
    return times


def run(other: Path | None = None, server_only: bool = False) -> None:
    """`other` is the directory of another installation's programs. `server_only` is the short run."""
    names = [NONE, AHEAD, TWENTY, FULL, EVERYTHING, C] if server_only else ALL
    jobs = 25 if server_only else 100  # in each turn
    with running_contenders(names, other) as every:
        server = _one_submitter(every, DIFFERING, names, jobs)
        _one_submitter(every, IDENTICAL, names, jobs)
        if not server_only:
            for kind in KINDS:
                _four_submitters(every, kind)
        _sizes(every)
        if server_only:
            return
        exported = _race(every, [NONE, C, FULL], lambda cell, n: _qsub(cell, n, "-V", env=VARIABLES), 20, 10)
        _show("Server JSV, a whole `qsub -V` with 100 variables", _medians(exported), [C], {FULL: None})
        with _one_cpu(every):
            single = _race(every, [NONE, AHEAD, BARE, TWENTY, FULL, C], submit, 100, 10)
        _show(
            "Server JSV, identical jobs, everything on one CPU",
            _medians(single),
            [C],
            {TWENTY: None, FULL: None},
        )
        client = _as_client(every)
    panels = {f"Server JSV ({DIFFERING})": server, "Client JSV (qsub -jsv)": client}
    hidden = {BARE, *OTHER.values()}
    chart.write(
        ROOT / "build/speed.svg",
        {
            title: {name: times[name] for name in times if name not in hidden}
            for title, times in panels.items()
        },
    )
