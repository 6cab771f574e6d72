"""The real daemon as a child process, and a stand-in for the shim's side of its socket."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from jsvd.protocol.frames import FrameReader, frame
from tests.rig.common import ROOT, free_port, open_directory, wait_for
from tests.rig.shim import install_shim

JSVD = [sys.executable, "-m", "jsvd"]
# Without a cell of its own, a daemon must not find one that this machine happens to have.
ENV = {"PYTHONPATH": str(ROOT), "SGE_ROOT": "/nonexistent"}


def jsvd(*args, cwd=None, env=None, timeout=120):
    """Run the `jsvd` command."""
    argv = [*JSVD, *map(str, args)]
    environ = os.environ | ENV | (env or {})
    return subprocess.run(argv, cwd=cwd, env=environ, capture_output=True, text=True, timeout=timeout)


def job_bytes(env=None, **params):
    """A job as the shim forwards it: a server-side job of root unless `params` say otherwise."""
    base = {"VERSION": "1.0", "CONTEXT": "server", "CLIENT": "qmaster", "USER": "root", "GROUP": "root"}
    params = base | {"CMDNAME": "job.sh", "CMDARGS": "0", "N": "job.sh"} | params
    messages = [f"PARAM {name} {value}" for name, value in params.items()]
    messages += [f"ENV ADD {name} {value}" for name, value in (env or {}).items()]
    return "\0".join(messages).encode("utf-8", "surrogateescape")


class Reply(NamedTuple):
    state: str  # ACCEPT, CORRECT, REJECT or REJECT_WAIT
    text: str
    lines: list


class Client:
    """One connection. With `uid`, the daemon sees that user as its peer."""

    def __init__(self, path, uid=None):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(30)
        self.frames = FrameReader()
        with contextlib.ExitStack() as stack:
            if uid is not None:
                os.seteuid(uid)
                stack.callback(os.seteuid, 0)
            self.socket.connect(str(path))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.socket.close()

    def receive(self):
        """The next message, or None if the daemon closed the connection."""
        while (message := self.frames.next()) is None:
            try:
                data = self.socket.recv(1 << 20)
            except ConnectionResetError:
                return None
            if not data:
                return None
            self.frames.feed(data)
        return message

    def send(self, env=None, timeout_ms=3000, **params):
        self.socket.sendall(frame([1, "job", job_bytes(env, **params), timeout_ms]))

    def reply(self):
        _, lines, result = self.receive()
        state, _, text = result.decode().removeprefix("RESULT STATE ").rstrip("\n").partition(" ")
        return Reply(state, text, lines.decode("utf-8", "surrogateescape").split("\n")[:-1])

    def verify(self, **job):
        self.send(**job)
        return self.reply()

    def control(self, command, **arguments):
        """(succeeded, the data or the message)"""
        self.socket.sendall(frame([1, "control", command, arguments]))
        return tuple(self.receive()[1:])


class Daemon:
    def __init__(self, directory, env=None):
        self.directory = directory
        self.policy = directory / "policy.toml"
        self.socket = directory / "jsvd.sock"
        self.state_dir = directory / "state"
        self.port = free_port()
        self.env = ENV | (env or {})
        self.shim = install_shim(directory, socket=self.socket)
        self.process = None

    def start(self):
        options = [
            "--socket",
            self.socket,
            "--state-dir",
            self.state_dir,
            "--metrics",
            f"127.0.0.1:{self.port}",
        ]
        with open(self.directory / "log", "ab") as log:
            argv = [*JSVD, "serve", "-c", self.policy, *options]
            self.process = subprocess.Popen(argv, env=os.environ | self.env, stderr=log, cwd="/")
        wait_for(self._answers, "the daemon to start")

    def _answers(self):
        assert self.process.poll() is None, self.log
        with contextlib.suppress(OSError), self.connect() as client:
            return client.control("status")

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.send_signal(signal.SIGCONT)
        return self.process and self.process.wait(30)

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def wait_for_log(self, text):
        wait_for(lambda: text in self.log, f"{text!r} in the log", 10)

    def connect(self, uid=None):
        return Client(self.socket, uid)

    def verify(self, uid=None, **job):
        with self.connect(uid) as client:
            return client.verify(**job)

    def command(self, *args):
        """Run a `jsvd` command against this daemon."""
        return jsvd(*args, env=self.env | {"JSVD_SOCKET": str(self.socket), "JSVD_POLICY": str(self.policy)})

    def status(self):
        return json.loads(self.command("status", "--json").stdout)

    def load(self, policy):
        """Put another policy in force."""
        self.policy.write_text(policy)
        with self.connect() as client:
            _, result = client.control("reload")
        assert result["reloaded"], "\n".join(result["mistakes"])

    def scrape(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}/metrics", timeout=30) as response:
            return response.read().decode()

    def metric(self, name, **labels):
        """The sum of the samples that have these labels; None if there are none."""
        samples = [
            sample for family in text_string_to_metric_families(self.scrape()) for sample in family.samples
        ]
        values = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
        return sum(values) if values else None


@contextlib.contextmanager
def running_daemon(policy, files=None, cell=None, env=None):
    """`policy` is the text of one, and `files` go beside it. With a cell, it is that cell's server JSV."""
    with open_directory() as directory:
        daemon = Daemon(directory, (cell.env if cell else {}) | (env or {}))
        daemon.policy.write_text(policy)
        write_files(directory, files)
        try:
            daemon.start()
            if cell:
                cell.configure(jsv_url=daemon.shim)
            yield daemon
        finally:
            daemon.stop()


def write_files(directory, files):
    for name, text in (files or {}).items():
        Path(directory, name).write_text(text)
        Path(directory, name).chmod(0o755)
