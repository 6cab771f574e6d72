"""`python -m bench.soak [JOBS]`: a real cell with everything on, while everything that can fail does.

A run is made of rounds. In each, 8 submitters send jobs while users ask questions, jobs are raised with
qalter, the accounting file grows and faults happen. Then all is still, and everything is checked.

The rounds fall into three phases of equal length, so that a leak cannot hide behind a restart:

    kills     every kind of fault
    reloads   the daemon and its children are not killed; memory is measured from here on
    steady    no reloads or rollbacks either, since they replace the workers

The state directory is a small tmpfs, which is filled and emptied in turns.
"""

import argparse
import contextlib
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_args

from bench.soak import jobs
from bench.soak.faults import Faults, Phase
from bench.soak.holds import Holds
from bench.soak.memory import Memory
from bench.soak.policy import FILES, USERS, policy_text
from bench.soak.questions import Questions
from bench.soak.usage import Accounting
from bench.submitting import compiled
from tests.rig.accounts import accounts
from tests.rig.cell import Cell, running_cell
from tests.rig.common import alive
from tests.rig.daemon import Daemon, running_daemon
from tests.rig.scans import ALLOWED

_LARGEST_ROUND = 2000
_FEWEST_ROUNDS = 5  # of each phase, for the memory to be judged


class Soak:
    def __init__(self, cell: Cell, daemon: Daemon, accounting: Path) -> None:
        self._cell, self._daemon = cell, daemon
        self._faults = Faults(cell, daemon, accounting)
        self._accounting = Accounting(cell, accounting)
        self._holds, self._questions, self._memory = Holds(cell, daemon), Questions(cell), Memory()
        self._answers: Counter[str] = Counter()
        self._last_jobs: list[jobs.Submitted] = []
        self._last_phase: Phase = "kills"

    def run(self, total: int) -> None:
        started, rounds = time.monotonic(), max(_FEWEST_ROUNDS, total // (3 * _LARGEST_ROUND))
        each = max(1, total // (3 * rounds * jobs.SUBMITTERS))
        for number, phase in enumerate(phase for phase in get_args(Phase) for _ in range(rounds)):
            if number == rounds:
                self._warm_up(total // 2)
            self._round(number, phase, each)
            if phase != "kills":
                self._memory.sample(self._daemon.process.pid, self._cell.pid)
            print(f"\r{self._answers.total():,} jobs", end="", file=sys.stderr, flush=True)
        self._report(time.monotonic() - started)
        judged = sum(self._answers[kind] for kind in (jobs.ACCEPTED, jobs.WITH_PAST, jobs.REJECTED))
        assert judged > self._answers.total() * 0.9, "the faults refused too many jobs"
        assert self._answers[jobs.WITH_PAST], "no job had a past"
        assert all(self._faults.done.values()), "a kind of fault never happened: give more jobs"
        self._questions.check_coverage()
        self._memory.check()

    def _warm_up(self, count: int) -> None:
        """A new daemon's caches take many jobs to fill. Straight to its socket is the quickest way."""

        def send(first: int, user: str) -> None:
            with self._daemon.connect() as client:
                for number in range(first, count, len(USERS)):
                    own = {"N": f"warm{number}", "ac": f"tag=own{number}", "JOB_ID": 9_000_000 + number}
                    client.verify(USER=user, GROUP=USERS[user], **own)

        with ThreadPoolExecutor(len(USERS)) as pool:
            list(pool.map(send, range(len(USERS)), USERS))

    def _round(self, number: int, phase: Phase, each: int) -> None:
        self._holds.prepare()
        stopping = threading.Event()
        with ThreadPoolExecutor(4) as pool:
            beside = [
                pool.submit(self._faults.run, phase, stopping),
                pool.submit(self._questions.run, self._last_jobs, stopping),
                pool.submit(self._accounting.run, number, stopping),
                pool.submit(self._holds.alter),
            ]
            try:
                self._last_jobs = jobs.submit_round(self._cell, number, each)
            finally:
                stopping.set()
        for work in beside:
            work.result()
        assert alive(self._cell.pid), "qmaster crashed"
        queued = jobs.queued_jobs(self._cell)
        self._answers += jobs.check_round(self._last_jobs, queued, self._faults.were_in_force)
        self._questions.check_queue(queued)
        self._holds.check(may_doubt=self._last_phase != "steady")
        self._accounting.check()
        self._last_phase = phase
        jobs.delete_round(self._cell)

    def _report(self, seconds: float) -> None:
        print(f"\n{self._answers.total():,} jobs in {seconds:.0f} s.")
        for title, counts in {
            "Jobs": self._answers,
            "Faults": self._faults.done,
            "Accounting": self._accounting.counts,
            "Holds": self._holds.counts,
            "Questions": self._questions.counts,
        }.items():
            print(title, *(f"{count:8,}  {what}" for what, count in sorted(counts.items())), sep="\n")


@contextlib.contextmanager
def _on_small_disk(daemon: Daemon) -> Iterator[None]:
    daemon.stop()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m,mode=700", "soak", daemon.state_dir], check=True)
    try:
        daemon.start()
        yield
    except BaseException:
        print("\nThe end of the daemon's log:", *daemon.log.splitlines()[-15:], sep="\n", file=sys.stderr)
        raise
    finally:
        daemon.stop()
        subprocess.run(["umount", "--lazy", daemon.state_dir], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description="A long run with faults.")
    parser.add_argument("jobs", type=int, nargs="?", default=60_000, help="how many (default: %(default)s)")
    total = parser.parse_args().jobs
    with accounts(), running_cell("sgeadmin") as cell:
        accounting = cell.root / "soak-accounting"
        accounting.touch()
        compiled(cell, "submit")
        cell.configure(jsv_allowed_mod=ALLOWED)
        with running_daemon(policy_text(0, accounting), FILES, cell) as daemon, _on_small_disk(daemon):
            Soak(cell, daemon, accounting).run(total)


if __name__ == "__main__":
    main()
