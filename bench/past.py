"""What `past` adds to a job's time, and to the daemon's memory: python -m bench.past [JOBS_OF_EACH_KIND]"""

import contextlib
import itertools
import random
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.report import figure, section
from bench.submitting import TWENTY_RULES, in_turns
from jsvd.job.text import counted
from jsvd.protocol.frames import frame
from tests.rig.common import descendants, open_directory, wait_for
from tests.rig.daemon import Client, Daemon, job_bytes, running_daemon
from tests.rig.past import G, line

KINDS = 100_000
_NUMBERS = itertools.count()
_LETTERS = str.maketrans("0123456789", "abcdefghij")
# A job's account chooses one of these rules, so that one daemon serves all the cases.
_CASES = {
    "reads": "one read of past",
    "silent": "right-size, with nothing to say",
    "advises": "right-size, advising",
}
_WITHOUT = "".join(
    f"\n[[rule]]\nwhen = \"account == '{case}' and l.h_vmem > '99T'\"\nnote = 'Large.'" for case in _CASES
)
_WITH = """
[[rule]]
when = "account == 'reads' and past.memory > '99T'"
note = "Large."
[[rule]]
when = "account == 'silent'"
use = "right-size"
with = { min_jobs = 1, threshold = 0.00001 }
[[rule]]
when = "account == 'advises'"
use = "right-size"
with.min_jobs = 1
[usage]
"""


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


def _round_trip(client: Client, number: int, case: str) -> list[float]:
    """No job is like another, so the reply cache answers none."""
    user, name, requests = _kind(number)
    job = job_bytes(USER=user, GROUP=user, N=name, l_hard=requests, A=case, ac=f"n={next(_NUMBERS)}")
    sent, started = frame([1, "job", job, 3000]), time.perf_counter()
    client.socket.sendall(sent)
    reply = client.receive()
    taken = (time.perf_counter() - started) * 1e6
    assert b"REJECT" not in reply[2] and (b"Your last" not in reply[1] or case == "advises"), reply
    return [taken]


def _megabytes(daemon: Daemon) -> float:
    """The sum of each process's peak, with shared libraries counted for each."""
    pids = (daemon.process.pid, *descendants(daemon.process.pid))
    peaks = [re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()) for pid in pids]
    return sum(int(peak[1]) for peak in peaks if peak) * 1024 / 1e6


def run(jobs_of_each: int = 4) -> None:
    """Four jobs of a kind take as much room as forty."""
    section(f"A daemon with 20 rules and {KINDS:,} kinds of job, with {counted(jobs_of_each, 'job')} of each")
    with open_directory() as directory, contextlib.ExitStack() as stack:
        _write(directory / "accounting", jobs_of_each)
        plain = stack.enter_context(running_daemon(TWENTY_RULES + _WITHOUT))
        policy = f'{TWENTY_RULES}{_WITH}accounting = "{directory}/accounting"'
        daemon = stack.enter_context(running_daemon(policy))
        client = stack.enter_context(daemon.connect())
        started, slowest = time.monotonic(), 0.0
        while not _usage(daemon)["usable"]:
            assert not _usage(daemon)["error"], daemon.log
            slowest = max(slowest, *_round_trip(client, 0, "reads"))
            time.sleep(0.01)
        figure("from the start until there is a past", time.monotonic() - started, "s")
        figure("the slowest job meanwhile", slowest / 1000, "ms")
        assert _usage(daemon)["kinds"] == KINDS
        rng, other = random.Random(1), stack.enter_context(plain.connect())

        def trip(to: Client, case: str) -> Callable[[], list[float]]:
            return lambda: _round_trip(to, rng.randrange(0, KINDS, 2), case)

        for case, title in _CASES.items():
            times = in_turns({"without": trip(other, case), "with": trip(client, case)}, rounds=2000)
            if case == "reads":
                figure("a round trip to a daemon with no [usage]", times["without"], "µs")
            added = times["with"] - times["without"]
            figure(f"added by {title}", added, "µs", at_most=30 if case == "reads" else None)
        wait_for(lambda: "Your last" in daemon.log, "advice in the log")
        figure("memory of the daemon and its children, at their peaks", _megabytes(daemon), "MB", at_most=250)


if __name__ == "__main__":
    run(*map(int, sys.argv[1:2]))
