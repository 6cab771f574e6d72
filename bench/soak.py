"""`python -m bench.soak [JOBS]`: 8 submitters on a real cell, while everything that can fail does.

The daemon is killed only in the first half, so that the second shows whether one daemon's memory and open
files stay flat. The state directory is a small tmpfs, which is filled and emptied in turns.

Each job carries a tag, which its edits or its rejection must repeat. Half of the submitters give every job
a tag of its own and go through a Python rule; the others send bursts under one tag, for the reply cache.
"""

import contextlib
import os
import random
import re
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.submitting import TWENTY_RULES, compiled
from tests.rig.cell import Cell, running_cell
from tests.rig.common import alive, descendants, wait_for
from tests.rig.daemon import Daemon, running_daemon

SUBMITTERS, BATCH = 8, 250
TIME_LIMIT = 3600
POLICY = """
[[rule]]
name = "sevens"
when = "matches(ac.tag, '*7')"
reject = "No sevens: {ac.tag}."

[[rule]]
name = "marked"
set.ac.mark = "{ac.tag}"
set.ac.revision = "REVISION"

[[rule]]
name = "burst"
when = "matches(ac.tag, 'burst*')"
set.env.MARK = "{ac.tag}"

[[rule]]
name = "python"
when = "env.MARK is None"
use = "site.py:mark"

[[rule]]
name = "fit"
use = "can-run"
"""
SITE = "def mark(job, rule):\n    job.env['MARK'] = job.ac['tag']\n"


class Chaos:
    def __init__(self, cell: Cell, daemon: Daemon) -> None:
        self.cell, self.daemon = cell, daemon
        self.spares_daemon = False
        self.done: Counter[str] = Counter()
        self.stopping, self.turn = threading.Event(), threading.Lock()
        self._random = random.Random(1)

    def run(self) -> None:
        acts = [
            self.kill_daemon,
            self.kill_worker,
            self.kill_shim,
            self.reload,
            self.bad_reload,
            self.fill_disk,
        ]
        while not self.stopping.wait(self._random.uniform(0.2, 0.8)):
            with self.turn:
                act = self._random.choice(acts[self.spares_daemon :])
                self.done[act.__name__] += act()

    def kill_daemon(self) -> bool:
        self.daemon.stop(signal.SIGKILL)
        self.daemon.start()
        return True

    def kill_worker(self) -> bool:
        return self._kill_one(self.daemon.process.pid, "cmdline", "jsvd")

    def kill_shim(self) -> bool:
        return self._kill_one(self.cell.pid, "comm", "jsvshim")

    def _kill_one(self, parent: int, file: str, word: str) -> bool:
        with contextlib.suppress(OSError, IndexError):
            pids = [pid for pid in descendants(parent) if word in Path(f"/proc/{pid}/{file}").read_text()]
            os.kill(self._random.choice(pids), signal.SIGKILL)
            return True
        return False

    def reload(self) -> bool:
        self.daemon.load(TWENTY_RULES + POLICY.replace("REVISION", str(self.done.total())))
        return True

    def bad_reload(self) -> bool:
        good = self.daemon.policy.read_text()
        self.daemon.policy.write_text(good.replace("site.py:mark", "site.py:gone"))
        with self.daemon.connect() as client:
            assert not client.control("reload")[1]["reloaded"]
        self.daemon.policy.write_text(good)
        return True

    def fill_disk(self) -> bool:
        ballast = self.daemon.state_dir / "ballast"
        if ballast.exists():
            ballast.unlink()
            return False
        with contextlib.suppress(OSError), ballast.open("wb", buffering=0) as file:
            while file.write(bytes(1 << 16)):
                pass
        return True


def _round(cell: Cell, number: int, counts: Counter[str]) -> None:
    """Submit, then compare what qmaster has queued with what each submitter was told."""

    tags = {}

    def submit(submitter: int) -> list[tuple[str, str]]:
        name = f"r{number}s{submitter}n%d"
        tag = f"burst{submitter}x{number + submitter}" if submitter % 2 else name
        spec = f"-b y -h -N {name} -ac tag={tag} -l h_rt=2:00:00 -pe smp 4"
        lines = cell.must(compiled(cell, "submit"), BATCH, spec, timeout=600).splitlines()
        tags.update({name % index: tag.replace("%d", str(index)) for index in range(BATCH)})
        return [(name % index, line.partition(" ")[2]) for index, line in enumerate(lines)]

    with ThreadPoolExecutor(SUBMITTERS) as pool:
        answers = [answer for answers in pool.map(submit, range(SUBMITTERS)) for answer in answers]
    queued = {}
    for block in cell.run("qstat", "-j", "*").stdout.split("=" * 62)[1:]:
        job = {key: value.strip() for key, _, value in (line.partition(":") for line in block.splitlines())}
        name = queued[job["job_number"]] = job["job_name"]
        assert not tags[name].endswith("7"), f"a job that the policy rejects is queued: {job}"
        own = f"mark={tags[name]}," in job["context"] and f"MARK={tags[name]}," in job["env_list"] + ","
        assert own and job["account"] == "ops.root", f"a job lacks its own edits: {job}"
    assert queued == {answer: name for name, answer in answers if answer.isdigit()}
    for name, answer in answers:
        if "No sevens" in answer:
            assert f"No sevens: {tags[name]}." in answer, f"{name} got another job's verdict: {answer}"
        kind = re.sub(r"/tmp/\S+|\d+", "_", answer.replace(tags[name], "_"))[:150]
        counts["accepted" if answer.isdigit() else kind] += 1
    cell.clear()
    wait_for(lambda: not cell.job_ids(), "the jobs to be deleted", 120)


def _footprint(pids: list[int]) -> tuple[float, int]:
    """Megabytes resident, and open files."""
    pages = files = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            pages += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            files += len(os.listdir(f"/proc/{pid}/fd"))
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6, files


def _soak(cell: Cell, daemon: Daemon, rounds: int) -> None:
    chaos, counts, started = Chaos(cell, daemon), Counter[str](), time.monotonic()
    footprints: dict[str, list[tuple[float, int]]] = {"daemon": [], "its children": [], "shims": []}
    with ThreadPoolExecutor(1) as pool:
        acting = pool.submit(chaos.run)
        try:
            for number in range(rounds):
                with chaos.turn:
                    chaos.spares_daemon = number >= rounds // 2
                _round(cell, number, counts)
                assert alive(cell.pid) and time.monotonic() - started < TIME_LIMIT
                assert not acting.done(), acting.exception()
                with chaos.turn:
                    time.sleep(0.3)  # for a retiring policy's workers to end
                    pid = daemon.process.pid
                    for series, pids in zip(
                        footprints.values(), ([pid], descendants(pid), descendants(cell.pid)), strict=True
                    ):
                        series += [_footprint(pids)] * chaos.spares_daemon
                print(f"\r{counts.total():,} jobs", end="", file=sys.stderr, flush=True)
        finally:
            chaos.stopping.set()

    print(
        f"\n{counts.total():,} jobs in {time.monotonic() - started:.0f} s; each queued job had its own edits."
    )
    for answer, count in counts.most_common():
        print(f"{count:8,}  {answer}")
    print(", ".join(f"{act.replace('_', ' ')}: {count}" for act, count in sorted(chaos.done.items())))
    print(f"history errors of the last daemon: {daemon.metric('jsvd_history_errors_total'):.0f}")
    assert counts["accepted"] > counts.total() * 0.8
    for name, series in footprints.items():
        third = max(1, len(series) // 3)
        early, late = (
            [*map(statistics.median, zip(*part, strict=True))] for part in (series[:third], series[-third:])
        )
        print(f"{name}: {early[0]:.1f} to {late[0]:.1f} MB, {early[1]:.0f} to {late[1]:.0f} open files")
        assert late[0] < early[0] * 1.15 + 1 and late[1] < early[1] + 10, f"{name} grew"


def main() -> None:
    jobs = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with (
        running_cell("sgeadmin") as cell,
        running_daemon(TWENTY_RULES + POLICY, {"site.py": SITE}, cell) as daemon,
    ):
        compiled(cell, "submit")
        daemon.stop()
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=48m,mode=700", "soak", daemon.state_dir], check=True
        )
        try:
            daemon.start()
            _soak(cell, daemon, max(2, jobs // (SUBMITTERS * BATCH)))
        finally:
            daemon.stop()
            subprocess.run(["umount", "--lazy", daemon.state_dir], check=True)


if __name__ == "__main__":
    main()
