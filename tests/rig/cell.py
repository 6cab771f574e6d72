"""A real, throwaway Grid Engine cell."""

import contextlib
import os
import re
import signal
import subprocess
from datetime import datetime
from pathlib import Path

from tests.rig.common import alive, as_user, descendants, free_port, open_directory, wait_for
from tests.rig.engine import ENGINE

_SPACED = ("hard resource_list", "soft resource_list", "parallel environment")


def read_shown(listing):
    """The lines of `qstat -j`, by name. Son of Grid Engine's names work on every engine."""
    parts = (line.partition(":") for line in listing.splitlines())
    shown = {key.strip(): value.strip() for key, _, value in parts}
    return shown | {name: shown[key] for name in _SPACED if (key := name.replace(" ", "_")) in shown}


def shown_time(text):
    """A time as `qstat -j` prints it."""
    if ENGINE.family == "soge":
        return datetime.strptime(text, "%a %b %d %H:%M:%S %Y")
    return datetime.fromisoformat(text)


def shown_binding(cores):
    """How `qstat -j` prints the binding that a rule writes as `linear:CORES`."""
    if ENGINE.is_one_of("soge", "ocs-9.0"):
        return f"set linear:{cores}"
    return f"bamount={cores},binstance=set,bstrategy=packed,btype=host,bunit=C"


class Cell:
    def __init__(self, root):
        self.root = root
        self.port = free_port(2)
        self.work = root / "work"
        self.env = {
            "SGE_ROOT": str(root),
            "SGE_CELL": "default",
            "SGE_QMASTER_PORT": str(self.port),
            "SGE_EXECD_PORT": str(self.port + 1),
            "SGE_SINGLE_LINE": "1",
            "HOME": str(self.work),
            **ENGINE.env,
        }

    def start(self, admin=""):
        self.work.mkdir()
        self.work.chmod(0o1777)
        (self.work / "job.sh").write_text("#!/bin/sh\ntrue\n")
        self.must("bash", Path(__file__).with_name("cell.sh"), self.root, self.port, admin, ENGINE.root)
        self._await_threads()

    def start_qmaster(self):
        """Start it again, after it was stopped or killed."""
        self.must("sge_qmaster")
        self._await_threads()

    def _await_threads(self):
        """qmaster answers before all its threads have started, and the scheduler's is the last.

        Each new thread switches the whole process to the admin user. If qmaster is just then starting a JSV,
        for which it must be root, it exits: "can't initialize groups for user".
        """
        wait_for(lambda: "scheduler" in self.run("qconf", "-secl").stdout, "qmaster's scheduler", 120)

    def stop(self):
        for file in [*self.root.glob("execd/*/execd.pid"), *self.root.glob("qmaster/qmaster.pid")]:
            pid = int(file.read_text())
            for victim in [pid, *descendants(pid)]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(victim, signal.SIGKILL)
            wait_for(lambda pid=pid: not alive(pid), "the cell to stop")

    @property
    def engine(self):
        """`soge`, `ocs-9.0`, `ocs-9.1` or `ocs-9.2`."""
        return ENGINE.name

    @property
    def pid(self):
        """qmaster's process id."""
        return int((self.root / "qmaster/qmaster.pid").read_text())

    @property
    def messages(self):
        return (self.root / "qmaster/messages").read_text(errors="replace")

    def run(self, *argv, user=None, env=None, timeout=60):
        return subprocess.run(
            [str(arg) for arg in argv],
            env=self.env | (env or {}),
            cwd=self.work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=timeout,
            **as_user(user),
        )

    def must(self, *argv, **options):
        """Run a command that has to succeed, and return its output."""
        done = self.run(*argv, **options)
        assert done.returncode == 0, f"{argv}: {done.stdout}{done.stderr}"
        return done.stdout

    def load(self, flag, text, name="object"):
        """`qconf FLAG FILE` for a file holding `text`."""
        (self.root / name).write_text(text)
        self.must("qconf", flag, self.root / name)

    def configure(self, **settings):
        """Change keys of the global configuration, such as `jsv_url`."""
        lines = self.must("qconf", "-sconf").splitlines()[1:]
        merged = dict(line.split(None, 1) for line in lines if line.strip()) | settings
        self.load("-Mconf", "".join(f"{key} {value}\n" for key, value in merged.items()), "global")

    def add_complexes(self, *lines):
        """Add or replace complexes, each a line of `qconf -sc`."""
        rows = [*self.must("qconf", "-sc").splitlines(), *lines]
        self.load("-Mc", "\n".join({r.split()[0]: r for r in rows if r[0] != "#"}.values()) + "\n")

    def start_execd(self):
        """Start a real execution daemon, and have the scheduler run every second."""
        self.must("qconf", "-rattr", "queue", "load_thresholds", "NONE", "all.q")
        scheduler = self.must("qconf", "-ssconf")
        self.load("-Msconf", re.sub(r"(?m)^schedule_interval.*", "schedule_interval 0:0:1", scheduler))
        self.must("sge_execd")
        wait_for(lambda: self.run("qselect", "-qs", "u").stdout == "", "the execd to report", 90)
        if not ENGINE.is_one_of("soge", "ocs-9.0"):  # later ones limit a new host's slots to its cores
            self.must("qconf", "-mattr", "exechost", "complex_values", "slots=64", "localhost")

    def qsub(self, *args, **options):
        return self.run("qsub", "-terse", *args, **options)

    def submit(self, *args, **options):
        """Submit a job that has to be accepted, and return its id."""
        return self.must("qsub", "-terse", *args, **options).split()[-1].split(".")[0]

    def show(self, job_id):
        """`qstat -j` as a dictionary."""
        if ENGINE.family == "ocs":  # it answers from a copy, which can lag behind another user's qsub
            wait_for(lambda: self.run("qstat", "-j", job_id).returncode == 0, f"job {job_id} to show", 5)
        return read_shown(self.must("qstat", "-j", job_id))

    def job_ids(self):
        return [line.split()[0] for line in self.must("qstat", "-u", "*").splitlines()[2:]]

    def clear(self):
        self.run("qdel", "-f", "-u", "*")


@contextlib.contextmanager
def running_cell(admin=""):
    """With `admin`, qmaster and its JSVs run as that user, as an installer leaves a cell."""
    with open_directory() as root:
        cell = Cell(root)
        try:
            cell.start(admin)
            yield cell
        finally:
            cell.stop()
