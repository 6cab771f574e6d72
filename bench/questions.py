"""What `annotate` costs a submission, and what a question costs the user who asks and the others."""

import contextlib
import functools
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator

from bench import report
from bench.history import MILLION, multiply
from bench.submitting import JOB, TWENTY_RULES, in_turns, submit, submit_differing
from tests.history.tools import ask
from tests.rig.accounts import accounts
from tests.rig.cell import Cell, running_cell
from tests.rig.common import ROOT, as_user
from tests.rig.daemon import Daemon, running_daemon

ANNOTATING = f"[daemon]\nannotate = true\n{TWENTY_RULES}"
USER = "fzann"
RECORDED = 2000
QSUB = ("qsub", "-terse", "-b", "y", "true")


def run(decisions: int = MILLION, rounds: int = 5) -> None:
    report.section("Annotations and questions")
    with accounts(), running_cell() as cell, running_daemon(TWENTY_RULES, cell=cell) as daemon:
        _annotating(cell, daemon, rounds)
    with accounts(), running_cell() as cell, running_daemon(ANNOTATING, cell=cell) as daemon:
        with daemon.connect() as client:
            for job_id in range(1, RECORDED + 1):
                client.verify(JOB_ID=job_id, l_hard=f"h_rt={job_id}")
        multiply(daemon, RECORDED, decisions)
        assert ask(daemon, "span")["jobs"] == decisions
        _asking(cell, rounds, decisions)
        _beside_a_loop(cell, rounds)


def _annotating(cell: Cell, daemon: Daemon, rounds: int) -> None:
    ways = {
        "qsub": lambda: _timed(cell, ("qsub", *JOB.replace("%d", "").split(), "true"), 20),
        "DRMAA, identical jobs": lambda: submit(cell, 250)[50:],
        "DRMAA, jobs that all differ": lambda: submit_differing(cell, 250)[50:],
    }

    def measure(policy: str, way: str) -> list[float]:
        daemon.load(policy)
        times = ways[way]()
        assert ("jsvd=" in cell.show(cell.job_ids()[0]).get("context", "")) == (policy == ANNOTATING)
        cell.clear()
        return times

    for way in ways:
        policies = {"off": TWENTY_RULES, "on": ANNOTATING}
        medians = in_turns({k: functools.partial(measure, v, way) for k, v in policies.items()}, rounds)
        report.figure(f"{way}, without annotate", medians["off"], "ms")
        report.figure(f"{way}, cost of annotate", 100 * (medians["on"] / medians["off"] - 1), "%", at_most=5)


def _timed(cell: Cell, argv: tuple[object, ...], count: int, pause: float = 0.0) -> list[float]:
    times = []
    for _ in range(count):
        time.sleep(pause)
        started = time.perf_counter()
        cell.must(*argv, user=USER)
        times.append(1000 * (time.perf_counter() - started))
    return times


def _asking(cell: Cell, rounds: int, decisions: int) -> None:
    """With pauses, so that the user stays within their share of the time."""
    qwhy = shutil.copy(ROOT / "qwhy", cell.root)
    commands = {
        "qsub": QSUB,
        "qwhy": (qwhy,),
        "qwhy JOB_ID": (qwhy, cell.submit(*QSUB[2:], user=USER)),
        "qwhy --check": (qwhy, "--check", *QSUB[2:]),
    }
    timers = {name: functools.partial(_timed, cell, argv, 8, 0.03) for name, argv in commands.items()}
    medians = in_turns(timers, rounds)
    report.figure("a plain qsub", plain := medians.pop("qsub"), "ms")
    for name, median in medians.items():
        report.figure(f"{name} among {decisions:,} decisions, beyond that", median - plain, "ms", at_most=20)


@contextlib.contextmanager
def _looping(cell: Cell, command: str) -> Iterator[None]:
    """Four loops of one user."""
    script = f"for n in 1 2 3 4; do while :; do {command}; done >/dev/null 2>&1 & done; wait"
    options = {"env": cell.env, "cwd": cell.work, "start_new_session": True, **as_user(USER)}
    with subprocess.Popen(["sh", "-c", script], **options) as loops:
        try:
            yield
        finally:
            os.killpg(loops.pid, signal.SIGKILL)


def _beside_a_loop(cell: Cell, rounds: int) -> None:
    """The questions are asked with qsub, which unlike qwhy does not pause when jsvd is busy."""

    def measure(options: str) -> list[float]:
        with _looping(cell, f"qsub {options} -b y true"):
            times = submit(cell, 150)[30:]
        cell.clear()
        return times

    loops = {"jobs": "", "questions": "-ac jsvd_ask=last", "checks": "-ac jsvd_ask=check"}
    medians = in_turns({name: functools.partial(measure, one) for name, one in loops.items()}, rounds)
    report.figure("a submission beside another user's loops of jobs", jobs := medians.pop("jobs"), "ms")
    for name, median in medians.items():
        report.figure(f"beside loops of {name}, against that", median / jobs, "times", at_most=1)
