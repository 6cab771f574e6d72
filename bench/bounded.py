"""No job holds up another: how work grows with a job's size, and others' jobs beside very large ones."""

import contextlib
import functools
import math
import pwd
import signal
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import report
from bench.submitting import request, submit
from bench.sweep import HEAD, Case, action_cases, function_cases, large_job, reading_cases
from jsvd.expression.functions import FUNCTIONS
from jsvd.policy.errors import PolicyError
from jsvd.policy.evaluate import drive, evaluate
from jsvd.policy.facts import Facts
from jsvd.policy.policy import Policy
from jsvd.protocol.decode import decode
from jsvd.protocol.frames import frame
from tests.rig.cell import Cell, running_cell
from tests.rig.daemon import Client, Daemon, running_daemon
from tests.rig.policy import policy_of

SMALL, LARGE, GOAL = 1000, 10_000, 15
GIVE_UP_MS = 500
POLICY = """
[[rule]]
name = "context"
each = "ac"
when = "len(ac[item]) > 100"
reject = "{item} is too long."

[[rule]]
name = "context-values"
when = "'secret' in values(ac)"
reject = "No secrets."

[[rule]]
name = "context-cleaned"
unset = ["ac.k*"]

[[rule]]
name = "variables"
when = "name == 'variables'"
each = "env"
note = "{item} is set."

[[rule]]
name = "architecture"
when = "l.arch is not None and not matches('lx-amd64', l.arch)"
reject = "No host has that architecture."

[[rule]]
name = "python"
when = "name == 'python'"
use = "site.py:check"

[[rule]]
name = "checked"
set.ac.checked = "yes"
"""
FILES = {"site.py": "def check(job, rule):\n    rule.note(f'{job.project}')\n"}
_job = functools.cache(large_job)
Measure = Callable[[bytes], float]  # the milliseconds of CPU that a job takes


def run() -> None:
    sweep_expressions()
    sweep_actions()
    beside_large_jobs()


def _valid(cases: Iterable[Case]) -> Iterator[tuple[Case, Policy]]:
    for case in cases:
        with contextlib.suppress(PolicyError):
            yield case, policy_of(HEAD + case.rule)


def _growth(case: Case, measure: Measure) -> tuple[float, float]:
    """How many times more the large job takes, and its time. Noise only adds, so a miss is measured again."""
    small = large = math.inf
    for _ in range(3):
        small = min(small, measure(_job(case.field, SMALL)))
        large = min(large, measure(_job(case.field, LARGE)))
        if large == math.inf:
            return math.inf, large
        if large <= GOAL * small:
            break
    return large / small, large


def _summarise(results: dict[Case, tuple[float, float]]) -> None:
    for case, (ratio, large) in results.items():
        if ratio > GOAL or large > 100:
            print(f"  {ratio:.0f} times, {large:.0f} ms: {case.rule.replace(chr(10), '; ')}")
    ratios, times = zip(*results.values(), strict=True)
    report.figure(
        f"{LARGE:,} entries against {SMALL:,}, median of {len(results)} rules",
        statistics.median(ratios),
        "times",
    )
    report.figure("the same, for the worst", max(ratios), "times", at_most=GOAL)
    report.figure(f"the most CPU for {LARGE:,} entries", max(times), "ms")


class _TooLong(BaseException):
    """Ends an evaluation that could take minutes. An Exception would only end one rule."""


def _give_up(*_: object) -> None:
    raise _TooLong


def _evaluation_time(policy: Policy, job: bytes) -> float:
    started = time.thread_time()
    draft = decode(job, policy.resources, policy.dialect)
    signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, GIVE_UP_MS / 1000)
    try:
        drive(evaluate(policy, draft, Facts(time.time(), ())), lambda call: None)
    except _TooLong:
        return math.inf
    signal.setitimer(signal.ITIMER_PROF, 0)
    return (time.thread_time() - started) * 1000


def sweep_expressions() -> None:
    report.section("Every function, and reading every table and list (CPU to decode and evaluate)")
    cases = list(_valid(reading_cases()))
    for name in FUNCTIONS:
        valid = list(_valid(function_cases(name)))
        assert valid, f"bench/sweep.py makes no valid call of {name}"
        cases += valid
    _summarise({case: _growth(case, functools.partial(_evaluation_time, policy)) for case, policy in cases})


def _cpu_used(daemon: Daemon) -> float:
    """Milliseconds, by the event loop's thread."""
    return int(Path(f"/proc/{daemon.process.pid}/schedstat").read_text().split()[0]) / 1e6


def _daemon_time(daemon: Daemon, client: Client, job: bytes) -> float:
    before = _cpu_used(daemon)
    # A new variable keeps the job out of the reply cache.
    client.socket.sendall(frame([1, "job", job + b"\0ENV ADD RUN %d" % time.monotonic_ns(), 3000]))
    client.reply()
    client.control("status")  # the daemon records the jobs that it has answered before it answers this
    return _cpu_used(daemon) - before


def sweep_actions() -> None:
    report.section("Every action on every table and list (the daemon's CPU, with its log and history)")
    results = {}
    with running_daemon("") as daemon, daemon.connect() as client:
        for case, _ in _valid(action_cases()):
            daemon.load(HEAD + case.rule)
            results[case] = _growth(case, functools.partial(_daemon_time, daemon, client))
    _summarise(results)


def _large_jobs(cell: Cell, peer: Client) -> dict[str, Callable[[int], object]]:
    """Each submits one large job as the user nobody."""

    def qsub(*options: str) -> None:
        done = cell.qsub(*options, "-b", "y", "true", user="nobody")
        assert done.returncode == 0 or "No host has" in done.stderr, done.stderr[:300]

    def direct(turn: int) -> None:
        variables = {f"V{n}": f"value-{turn}-{n}" for n in range(20_000)}
        reply = peer.verify(env=variables, USER="nobody", GROUP="nogroup", N="python", P="p" * 400_000)
        assert reply.state == "CORRECT", reply.text

    context = ",".join(f"k{n}=1" for n in range(9000))
    variables = ",".join(f"V{n}=value-{n}" for n in range(3000))
    return {
        "-ac with 9,000 entries": lambda turn: qsub("-ac", context),
        "-v with 3,000 variables, each noted": lambda turn: qsub("-N", "variables", "-v", variables),
        "20,000 variables and a 400 kB project": direct,
        "distinct 2,000-character patterns": lambda turn: qsub("-l", f"arch={turn}{'x' * 2000}"),
    }


def _waits(client: Client) -> list[float]:
    time.sleep(0.005)
    started = time.perf_counter()
    client.socket.sendall(request())
    assert client.reply().state == "CORRECT"
    return [(time.perf_counter() - started) * 1000]


def _during(load: Callable[[int], object], measure: Callable[[], list[float]]) -> list[float]:
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(lambda: [load(turn) for turn in range(1, 6)])
        times = measure()
        while not loading.done():
            times += measure()
        loading.result()
    return times


def beside_large_jobs() -> None:
    """qmaster has work of its own for a large job, so jsvd's share is also measured at its socket."""
    with (
        running_cell() as cell,
        running_daemon(POLICY, FILES, cell=cell) as daemon,
        daemon.connect() as client,
        daemon.connect(pwd.getpwnam("nobody").pw_uid) as peer,
    ):
        submit(cell, 20)  # this starts the shims
        for title, load in {"none": lambda turn: time.sleep(0.1), **_large_jobs(cell, peer)}.items():
            report.section(f"Another user's jobs on a real cell; large jobs: {title}")
            before = _cpu_used(daemon)
            load(0)
            client.control("status")
            report.figure("the daemon's CPU for one large job", _cpu_used(daemon) - before, "ms")
            waits = _during(load, lambda: _waits(client))
            report.figure(f"the longest of {len(waits)} answers from jsvd", max(waits), "ms", at_most=100)
            times = _during(load, lambda: submit(cell, 10))
            report.figure(f"the longest of {len(times)} submissions, none refused", max(times), "ms")
            cell.clear()
