"""Makes qmaster start new shims while jobs are being submitted, and finds the jobs that this costs."""

import contextlib
import itertools
import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.rig.common import alive, wait_for
from tests.rig.shim import install_shim
from tests.shim.stand_in import StandIn, param, reply

SUBMITTERS = 12
SCRIPT = "echo one\necho two"
VARIABLES = {f"VARIABLE_{n}": f"/opt/package-{n}/bin" for n in range(100)} | {"LONG": "x" * 5000}
KINDS = [["job.sh"], ["-b", "y", "sh", "-c", SCRIPT], ["-V", "job.sh"]]


def set_worker_threads(cell, count):
    """qmaster reads this when it starts."""
    bootstrap = cell.root / "default/common/bootstrap"
    bootstrap.write_text(re.sub(r"(?m)^worker_threads.*", f"worker_threads {count}", bootstrap.read_text()))


def restart_qmaster(cell):
    cell.stop()
    cell.start_qmaster()


def name_of(job):
    return param(job, "N") or b"unknown"  # the engine can skip any message


class Trial:
    """Two copies of a shim in a cell, and a stand-in daemon that writes each job's name into its account."""

    def __init__(self, cell, executable=None, daemon_seconds=0):
        self.cell = cell
        self.daemon_seconds = daemon_seconds
        self.daemon = StandIn(cell.root / "sock", self._mark).start()
        self.shims = [install_shim(cell.root / name, socket=self.daemon.path) for name in "ab"]
        for shim in self.shims if executable else []:
            shim.write_bytes(executable.read_bytes())
        self.on_job = None
        self.submitted = 0
        self.refusals = []
        self._numbers = itertools.count()

    def _mark(self, job):
        time.sleep(self.daemon_seconds)
        if self.on_job:
            with contextlib.suppress(threading.BrokenBarrierError):
                self.on_job(job)
        return reply(b"PARAM A for_%s\n" % name_of(job))

    def submit(self):
        number = next(self._numbers)
        done = self.cell.qsub("-N", f"job{number}", *KINDS[number % len(KINDS)], env=VARIABLES)
        if done.returncode or not done.stdout.strip().isdigit():
            self.refusals.append(done.stdout + done.stderr)
        self.submitted += 1

    @contextlib.contextmanager
    def _submitters(self):
        together, finished = threading.Barrier(SUBMITTERS), threading.Event()

        def keep_submitting():
            together.wait()
            while not finished.is_set():
                self.submit()

        with ThreadPoolExecutor(SUBMITTERS) as pool:
            running = [pool.submit(keep_submitting) for _ in range(SUBMITTERS)]
            try:
                yield
            finally:
                finished.set()
        for submitter in running:
            submitter.result()

    def _let_jobs_through(self):
        """More jobs than can be in progress, so that some of them meet the new shims."""
        enough = self.submitted + SUBMITTERS + 4
        wait_for(lambda: self.submitted >= enough, "jobs to be answered", 60)
        assert alive(self.cell.pid), f"qmaster has died: {self.cell.messages[-500:]}"

    def restart(self, times):
        """Submitters pause while qmaster is down: with any JSV, or none, their jobs would fail then."""
        self.cell.configure(jsv_url=self.shims[0])
        for _ in range(times):
            restart_qmaster(self.cell)
            with self._submitters():
                self._let_jobs_through()

    def change_url(self, times):
        first, second = self.shims
        self.cell.configure(jsv_url=first)
        with self._submitters():
            for url in itertools.islice(itertools.cycle([second, "none", first, second, first]), times):
                self.cell.configure(jsv_url=url)
                self._let_jobs_through()

    def touch(self, times):
        shim = self.shims[0]
        self.cell.configure(jsv_url=shim)
        with self._submitters():
            for _ in range(times):
                os.utime(shim, (0, shim.stat().st_mtime + 1))
                self._let_jobs_through()

    def wrong_verdicts(self):
        """The queued jobs that were misread or did not get their own reply."""
        verified = {name_of(job).decode(): job for job in self.daemon.jobs}
        wrong = []
        for shown in self.cell.must("qstat", "-j", "*").split("=" * 20 + "\n")[1:]:
            fields = {key: value.strip() for key, _, value in (f.partition(":") for f in shown.splitlines())}
            name = fields["job_name"]
            job = verified.get(name)  # none was verified while jsv_url was "none"
            misread = job and param(job, "CMDARG1") not in (None, SCRIPT.encode())
            if misread or fields["account"] != (f"for_{name}" if job else "sge"):
                wrong.append(name)
        return wrong
