"""A throwaway host: a real systemd as PID 1, in namespaces of its own, with a real cell."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

from tests.rig.cell import Cell
from tests.rig.common import ROOT, descendants, open_directory, wait_for
from tests.rig.engine import ENGINE

CHECKOUT = "/usr/src/jsvd"
_NAMESPACES = ("--mount", "--pid", "--net", "--ipc", "--uts", "--cgroup")


class Host(Cell):
    """Its commands run on the host, and `path` reaches the host's files from outside."""

    def __init__(self, init):
        super().__init__(Path("/srv/sge"))
        self.init = init
        self.env["PATH"] = f"/usr/local/bin:{self.env['PATH']}"

    def path(self, name):
        return Path(f"/proc/{self.init}/root{name}")

    def run(self, *argv, user=None, env=None, timeout=300, online=False):
        """With `online` it has this machine's network and settings, which pip needs."""
        namespaces = [name for name in _NAMESPACES if not (online and name == "--net")]
        become = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"] if user else []
        return subprocess.run(
            ["nsenter", f"--target={self.init}", *namespaces, *become, *map(str, argv)],
            env=(dict(os.environ) if online else {}) | self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=timeout,
        )

    def start(self):
        """Start the cell, with sgeadmin as its admin user, as an installer leaves it."""
        self.must("bash", f"{CHECKOUT}/tests/rig/cell.sh", self.root, self.port, "sgeadmin", ENGINE.root)
        # With this, doctor does not time the host's wake-ups, which depend on the moment.
        self.shell(f"taskset -pc {min(os.sched_getaffinity(0))} $(cat {self.root}/qmaster/qmaster.pid)")

    @property
    def messages(self):
        return self.path(self.root / "qmaster/messages").read_text(errors="replace")

    def load(self, flag, text, name="object"):
        self.path(self.root / name).write_text(text)
        self.must("qconf", flag, self.root / name)

    def write(self, name, text):
        """Replace a file in one step."""
        draft = self.path(f"{name}.new")
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text)
        draft.chmod(0o755 if text.startswith("#!") else 0o644)
        draft.replace(self.path(name))

    def receive(self, *files):
        """Copy these files of this machine to /root."""
        for file in files:
            shutil.copy(file, self.path("/root"))

    def shell(self, script):
        """Run a script that has to succeed in /root, and return all that it prints."""
        return self.must("bash", "-ec", f"cd /root; exec 2>&1\n{script}", env={"EDITOR": "/srv/editor"})

    def set_up_editor(self, shim):
        """Make `qconf -mconf` set jsv_url. qconf takes a file for edited only if its time has changed."""
        edit = f"""sed -i 's|^jsv_url.*|jsv_url {shim}|' "$1" && touch -d '+5 seconds' "$1\""""
        self.write("/srv/editor", f"#!/bin/sh\n{edit}\n")

    def unit(self, key, name="jsvd.service"):
        return self.must("systemctl", "show", "--value", "-p", key, name).strip()

    @property
    def journal(self):
        return self.must("journalctl", "--no-pager", "-o", "cat", "-u", "jsvd")


@contextlib.contextmanager
def _control_group(name):
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    top = next(mount[1] for mount in mounts if mount[2] == "cgroup2")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    group = Path(top + own, name)
    group.mkdir()
    try:
        yield group
    finally:
        wait_for(lambda: "populated 0" in (group / "cgroup.events").read_text(), "the host to end")
        for directory, _, _ in os.walk(group, topdown=False):
            os.rmdir(directory)


@contextlib.contextmanager
def running_host(base="/", cell=True):
    """The host starts with a copy of the files under `base`. With `cell`, a cell is running on it."""
    with open_directory() as directory, _control_group(directory.name) as group:
        boot = ["bash", Path(__file__).with_name("host.sh"), directory, ROOT, base]
        unshare = ["unshare", *_NAMESPACES, "--fork", "--kill-child", *boot]
        # setpriv ends the host if the tests are killed.
        joined = ["sh", "-c", 'echo $$ >"$0" && exec setpriv --pdeathsig KILL "$@"', group / "cgroup.procs"]
        with subprocess.Popen([*joined, *unshare], stdin=subprocess.DEVNULL) as process:
            try:
                host = Host(wait_for(lambda: descendants(process.pid), "the namespaces")[0])

                def booted():
                    assert process.poll() is None, "systemd cannot run in namespaces on this machine"
                    if Path(f"/proc/{host.init}/comm").read_text() == "systemd\n":
                        return host.run("systemctl", "is-active", "multi-user.target").returncode == 0

                wait_for(booted, "systemd to boot")
                if cell:
                    host.start()
                yield host
            finally:
                process.send_signal(signal.SIGKILL)
