"""What the history costs a submission, and how replay and `why` scale."""

import os
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import report
from bench.submitting import TWENTY_RULES, in_turns, submit
from jsvd.history.database import FILE_NAME, open_for_writing
from tests.history.tools import ask, state
from tests.rig.cell import running_cell
from tests.rig.common import wait_for
from tests.rig.daemon import ENV, JSVD, Daemon, running_daemon

OFF = f"[history]\nenabled = false\n{TWENTY_RULES}"
RECORDED = 20_000
MILLION = 1_000_000


def run() -> None:
    report.section("The history")
    _submitting()
    with running_daemon(TWENTY_RULES) as daemon:
        _replaying(daemon)
        _asking_why(daemon)
        _searching(daemon)


def _submitting() -> None:
    with running_cell() as cell, running_daemon(OFF, cell=cell) as daemon:

        def measure(policy: str) -> list[float]:
            daemon.load(policy)
            wait_for(lambda: state(daemon)["size"] or policy == OFF, "the history to open")
            times = submit(cell, 350)[50:]
            cell.clear()
            return times

        medians = in_turns({"off": lambda: measure(OFF), "on": lambda: measure(TWENTY_RULES)})
    report.figure("submit with 20 rules, history off", medians["off"], "ms")
    report.figure("submit with 20 rules, history on", medians["on"], "ms")
    report.figure("cost of the history", 100 * (medians["on"] / medians["off"] - 1), "%", at_most=10)


def _jsvd(*args: object) -> tuple[float, float]:
    """The seconds that a command takes, and its peak memory in MB."""
    started, peak = time.perf_counter(), 0
    with subprocess.Popen([*JSVD, *map(str, args)], env=os.environ | ENV, stdout=subprocess.DEVNULL) as child:
        # Not ru_maxrss, which a child inherits from this process.
        while child.poll() is None:
            peak = max(peak, _memory(child.pid, "VmHWM"))
            time.sleep(0.02)
    assert child.returncode == 0, args
    return time.perf_counter() - started, peak / 1024


def _memory(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(field))


def _replaying(daemon: Daemon) -> None:
    chance = random.Random(1)
    with daemon.connect() as client:
        for job_id in range(1, RECORDED + 1):
            slots, runtime = chance.choice((1, 2, 4, 16, 40)), chance.randrange(60, 700_000)
            job = {"pe_name": "smp", "pe_min": slots, "pe_max": slots, "l_hard": f"h_rt={runtime}"}
            client.verify(JOB_ID=job_id, N=f"job{job_id}", **job)
    assert ask(daemon, "span")["jobs"] == RECORDED
    report.figure("size of a decision on disk", state(daemon)["size"] / RECORDED, "bytes")
    report.figure("memory of the history's process", _memory(state(daemon)["pid"], "VmHWM") / 1024, "MB")
    edited = daemon.directory / "edited.toml"
    edited.write_text(TWENTY_RULES.replace('"2G"', '"3G"'))
    for title, policy in (("the same 20 rules", daemon.policy), ("20 rules that edit each job anew", edited)):
        seconds, _ = _jsvd("replay", "-c", policy, "--socket", daemon.socket)
        report.figure(f"replay through {title}", RECORDED / seconds, "jobs/s", at_least=4000)


def multiply(daemon: Daemon, recorded: int, wanted: int) -> None:
    """Copy the recorded jobs under further ids and users."""
    daemon.stop()
    db = open_for_writing(daemon.state_dir / FILE_NAME)
    db.execute("PRAGMA journal_mode = OFF")
    db.execute("PRAGMA cache_size = -100000")
    for offset in range(recorded, wanted, recorded):
        db.execute(
            "INSERT INTO jobs SELECT NULL, time + ?1 / 1e4, job_id + ?1, 'user' || (id % 500), guest, side, "
            "verdict, name, project, queues, slots, rules, record, clock FROM jobs WHERE id <= ?2",
            (offset, recorded),
        )
    db.close()
    daemon.start()


def _asking_why(daemon: Daemon) -> None:
    multiply(daemon, RECORDED, MILLION)
    assert ask(daemon, "span")["jobs"] == MILLION
    chance, times = random.Random(2), []
    for _ in range(200):
        arguments = chance.choice(({"job_id": chance.randint(1, MILLION)}, {"limit": 1}))
        started = time.perf_counter()
        assert ask(daemon, "why", **arguments)["jobs"]
        times.append(1000 * (time.perf_counter() - started))
    report.figure("why among a million decisions, round trip, median", statistics.median(times), "ms")
    report.figure("why among a million decisions, round trip, worst of 200", max(times), "ms", at_most=50)


def _searching(daemon: Daemon) -> None:
    with daemon.connect() as client, ThreadPoolExecutor(1) as asker:

        def verify() -> float:
            time.sleep(0.002)
            started = time.perf_counter()
            client.verify()
            return time.perf_counter() - started

        alone = statistics.median(verify() for _ in range(300))
        started, stats = time.perf_counter(), asker.submit(ask, daemon, "stats", by="user")
        beside = statistics.median(verify() for _ in iter(stats.done, True))
    assert stats.result()["total"]["jobs"] > MILLION
    report.figure("stats by user of a million decisions", time.perf_counter() - started, "s")
    report.figure("verification meanwhile, against none running", beside / alone, "times")
