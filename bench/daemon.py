"""The daemon alone: long policies, large jobs, many untrusted peers; and how fast `jsvd check` starts."""

import contextlib
import pwd
import re
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.report import figure, section
from bench.submitting import TWENTY_RULES, in_turns, round_trips
from tests.rig.common import ROOT, open_directory
from tests.rig.daemon import running_daemon


def _lengthened(times: int) -> str:
    head, _, rules = TWENTY_RULES.partition("[[rule]]")
    return head + "".join("[[rule]]" + re.sub('(?m)^name = "', f'name = "{n}-', rules) for n in range(times))


def _policy_lengths() -> None:
    section("A round trip to the daemon, by the length of the policy")
    with contextlib.ExitStack() as stack:
        daemons = {n: stack.enter_context(running_daemon(_lengthened(n // 20))) for n in (20, 200, 2000)}
        clients = {n: stack.enter_context(daemon.connect()) for n, daemon in daemons.items()}
        times = in_turns({str(n): lambda c=client: round_trips(c, 100) for n, client in clients.items()})
    for rules, taken in times.items():
        figure(f"{int(rules):,} rules", taken, "µs")
    figure("2,000 rules against 200", times["2000"] / times["200"], "times", at_most=10)
    figure("200 rules against 20", times["200"] / times["20"], "times", at_most=10)


def _large_jobs_and_untrusted_peers() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with running_daemon(TWENTY_RULES) as daemon, daemon.connect() as qmaster, contextlib.ExitStack() as stack:
        section("A round trip, by the size of the job's environment")
        for count in (0, 100, 10_000):
            env = {f"VARIABLE_{n}": "x" * 90 for n in range(count)}
            figure(f"{count:,} variables", statistics.median(round_trips(qmaster, 100, env)), "µs")

        section("A round trip while a user opens 2,000 connections and leaves them idle or half written")
        alone = statistics.median(round_trips(qmaster, 2000))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE))
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))
        crowded = []
        for count in range(2000):
            peer = stack.enter_context(daemon.connect(pwd.getpwnam("nobody").pw_uid))
            with contextlib.suppress(ConnectionError):
                peer.socket.sendall(b"\0\0\1" * (count % 2))
            crowded += round_trips(qmaster, 1)
        figure("alone", alone, "µs")
        figure("as they arrive", statistics.median(crowded), "µs")
        figure("once they stand", statistics.median(round_trips(qmaster, 2000)), "µs")


def _start_of_check() -> None:
    def timed(*argv: object) -> list[float]:
        started = time.perf_counter()
        subprocess.run(list(map(str, argv)), check=True, stdout=subprocess.DEVNULL, env=env)
        return [(time.perf_counter() - started) * 1000]

    section("From start to answer")
    check = [Path(sys.executable).with_name("jsvd"), "check", "--groups", "chem", "-c"]
    with open_directory() as cache:
        env = {"PYTHONPYCACHEPREFIX": str(cache), "PATH": "/usr/bin:/bin"}  # compiled once, as pip would
        contenders = {
            "python": lambda: timed(sys.executable, "-c", ""),
            "check": lambda: timed(*check, ROOT / "examples/university/policy.toml", "--", "-b", "y", "true"),
        }
        times = in_turns(contenders, rounds=15)
    figure("python, doing nothing", times["python"], "ms")
    figure("jsvd check, on the university's policy", times["check"], "ms", at_most=300)


def run() -> None:
    _policy_lengths()
    _large_jobs_and_untrusted_peers()
    _start_of_check()
