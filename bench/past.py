"""What `past` adds to a job's time, and to the daemon's memory: python -m bench.past [JOBS_OF_EACH_KIND]"""

import contextlib
import random
import re
import sys
import time
from pathlib import Path

from bench.report import figure, section
from bench.submitting import TWENTY_RULES, in_turns
from jsvd.protocol.frames import frame
from tests.rig.common import descendants, open_directory, wait_for
from tests.rig.daemon import Client, Daemon, job_bytes, running_daemon
from tests.rig.past import G, line

KINDS = 100_000
_LETTERS = str.maketrans("0123456789", "abcdefghij")
_RULES = {
    "reads no past": "when = \"l.h_vmem > '99T'\"\nnote = 'Large.'",
    "reads past": "when = \"past.memory > '99T'\"\nnote = 'Large.'",
    "is right-size, with nothing to say": 'use = "right-size"\nwith = { min_jobs = 1, threshold = 0.00001 }',
    "is right-size, advising on memory and time": 'use = "right-size"\nwith.min_jobs = 1',
}


def _kind(number: int) -> tuple[str, str, str]:
    """Half are those of 1,000 users. The timed jobs are the others, whose user exists."""
    user = f"user{number // 2 % 1000}" if number % 2 else "daemon"
    return user, f"job_{str(number).translate(_LETTERS)}", f"h_rt={3600 + number // 500 * 60},h_vmem=2G"


def _write(path: Path, jobs_of_each: int) -> None:
    count, now = KINDS * jobs_of_each, int(time.time())
    with path.open("w") as file:
        for number in range(count):
            user, name, requests = _kind(number % KINDS)
            end = now - (count - number) * 29 * 86400 // count
            options = {"memory": G // 8, "end": end, "project": f"project{number % 50}"}
            print(line(user, f"{name}{number}", f"-l {requests}", **options), file=file)


def _usage(daemon: Daemon) -> dict:
    with daemon.connect() as client:
        return client.control("status")[1]["usage"]


def _round_trips(client: Client, numbers: list[int]) -> list[float]:
    """No job is like another, so the reply cache answers none."""
    times = []
    for user, name, requests in map(_kind, numbers):
        sent = frame(
            [
                1,
                "job",
                job_bytes(USER=user, GROUP="daemon", N=name, l_hard=requests, A=f"a{random.random()}"),
                3000,
            ]
        )
        started = time.perf_counter()
        client.socket.sendall(sent)
        reply = client.receive()
        times.append((time.perf_counter() - started) * 1e6)
        assert b"REJECT" not in reply[2], reply
    return times


def _cpu_microseconds(daemon: Daemon) -> float:
    return int(Path(f"/proc/{daemon.process.pid}/schedstat").read_text().split()[0]) / 1000


def _megabytes(daemon: Daemon) -> float:
    """The sum of each process's peak, with shared libraries counted for each."""
    pids = (daemon.process.pid, *descendants(daemon.process.pid))
    peaks = [re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()) for pid in pids]
    return sum(int(peak[1]) for peak in peaks if peak) * 1024 / 1e6


def run(jobs_of_each: int = 4) -> None:
    """Four jobs of a kind take as much room as forty."""
    section(f"A daemon with 20 rules and {KINDS:,} kinds of job, of {jobs_of_each} jobs each")
    with open_directory() as directory, contextlib.ExitStack() as stack:
        _write(directory / "accounting", jobs_of_each)
        usage = f'\n[usage]\naccounting = "{directory}/accounting"\n'
        policies = {title: f"{TWENTY_RULES}\n[[rule]]\n{rule}\n{usage}" for title, rule in _RULES.items()}
        daemon = stack.enter_context(running_daemon(policies["reads past"]))
        client = stack.enter_context(daemon.connect())
        started, slowest = time.monotonic(), 0.0
        while not _usage(daemon)["usable"]:
            assert not _usage(daemon)["error"], daemon.log
            slowest = max(slowest, *_round_trips(client, [0]))
            time.sleep(0.01)
        figure("from the start until there is a past", time.monotonic() - started, "s")
        figure("the slowest job meanwhile", slowest / 1000, "ms")
        assert _usage(daemon)["kinds"] == KINDS
        rng = random.Random(1)

        cpu: dict[str, list[float]] = {title: [] for title in policies}

        def turn(title: str) -> list[float]:
            daemon.load(policies[title])
            time.sleep(0.6)  # for the collection of the old policy
            numbers = rng.sample(range(0, KINDS, 2), 800)
            _round_trips(client, numbers[:200])
            before = _cpu_microseconds(daemon)
            times = _round_trips(client, numbers[200:])
            cpu[title].append((_cpu_microseconds(daemon) - before) / len(times))
            return times

        trips = in_turns({title: lambda title=title: turn(title) for title in policies})
        work = {title: min(values) for title, values in cpu.items()}
        for what, times in (("a round trip", trips), ("the daemon's CPU time for a job", work)):
            base = times.pop("reads no past")
            figure(f"{what}, if rule 21 reads no past", base, "µs")
            for title, taken in times.items():
                goal = 30 if title == "reads past" else None
                figure(f"  added if it {title}", taken - base, "µs", at_most=goal)
        wait_for(lambda: "Your last" in daemon.log, "advice in the log")
        figure("memory of the daemon and its children, at their peaks", _megabytes(daemon), "MB", at_most=250)


if __name__ == "__main__":
    run(*map(int, sys.argv[1:2]))
