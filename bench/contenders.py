"""The JSVs that the engine's benchmark compares, each in front of a real cell of its own."""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.submitting import TWENTY_RULES, compiled, request, submit
from jsvd.protocol.frames import frame
from tests.rig.cell import Cell, running_cell
from tests.rig.common import ROOT, open_directory, wait_for
from tests.rig.daemon import Daemon, write_files
from tests.rig.past import lines
from tests.rig.shim import install_shim

NONE, C, PERL, SHELL = "no JSV", "C JSV", "Perl JSV", "shell JSV"
TWENTY, FULL, EVERYTHING = "jsvd, 20 rules", "jsvd, full policy", "jsvd, everything on"
AHEAD, BARE = "JSV that answers in advance", "shim with a fixed reply"
ALL = (NONE, AHEAD, BARE, TWENTY, FULL, EVERYTHING, C, PERL, SHELL)
OTHER = {name: f"other {name}" for name in (TWENTY, FULL)}  # the same policies under another installation

_LIBRARY = "/usr/share/gridengine/util/resources/jsv"
_SCRIPTS = {
    PERL: f"""#!/usr/bin/perl
use lib "{_LIBRARY}";
use JSV qw(:DEFAULT);
jsv_on_start(sub {{}});
jsv_on_verify(sub {{ jsv_accept("ok"); }});
jsv_main();
""",
    SHELL: f"""#!/bin/bash
jsv_on_start() {{ :; }}
jsv_on_verify() {{ jsv_accept ok; }}
. {_LIBRARY}/jsv_include.sh
jsv_main
""",
}
_FULL_POLICY = (ROOT / "examples/university/policy.toml").read_text() + '\n[[rule]]\nuse = "can-run"\n'
_EVERYTHING_ELSE = """
[[rule]]
use = "right-size"
[daemon]
annotate = true
[scan]
action = "hold"
[usage]
accounting = "accounting"
"""
_POLICIES = {TWENTY: TWENTY_RULES, FULL: _FULL_POLICY, EVERYTHING: _FULL_POLICY + _EVERYTHING_ELSE}
# The identical jobs have a past, so each gets advice. A job that differs from all others cannot have one.
_ACCOUNTING = lines(40, "root", "bench", "-l h_rt=7200,h_vmem=2G -pe smp 4", slots=4)
_PROGRAMS = {C: "accept_all", AHEAD: "answer_ahead"}


@dataclass
class Contender:
    cell: Cell
    jsv: Path | None = None
    daemon: Daemon | None = None
    pids: tuple[int, ...] = ()  # of what answers the shim


class _OtherDaemon(Daemon):
    """The daemon and the shim of another installation, whose programs are in the directory `programs`."""

    def __init__(self, directory: Path, env: dict[str, str], programs: Path) -> None:
        # An empty PYTHONPATH, or the other installation's Python would import this checkout's code.
        super().__init__(directory, env | {"PYTHONPATH": ""})
        self._program = programs / "jsvd"
        shutil.copyfile(programs / "jsvshim", self.shim)

    def start(self) -> None:
        argv = [self._program, "serve", "-c", self.policy, "--socket", self.socket]
        argv += ["--state-dir", self.state_dir, "--metrics", f"127.0.0.1:{self.port}"]
        with open(self.directory / "log", "ab") as log:
            self.process = subprocess.Popen(argv, env=os.environ | self.env, stderr=log, cwd="/")
        wait_for(self._answers, "the other daemon to start")


@contextlib.contextmanager
def running_contenders(names: Sequence[str], other: Path | None = None) -> Iterator[dict[str, Contender]]:
    """Start the contenders in `names`, and with `other`, that installation's too.

    Each has a cell of its own, so they can take turns a few jobs at a time, and no JSV is ever restarted.
    """
    with contextlib.ExitStack() as stack:
        every = {name: Contender(_start_cell(stack)) for name in names}
        for name, contender in every.items():
            if name in _PROGRAMS:
                contender.jsv = compiled(contender.cell, _PROGRAMS[name])
            elif name in _SCRIPTS:
                write_files(contender.cell.root, {"jsv": _SCRIPTS[name]})
                contender.jsv = contender.cell.root / "jsv"
            elif name in _POLICIES:
                _start_jsvd(stack, contender, _POLICIES[name])
        if BARE in every:
            _start_canned(stack, every[BARE], like=every[TWENTY].daemon)
        if other:
            for name, other_name in OTHER.items():
                every[other_name] = Contender(_start_cell(stack))
                _start_jsvd(stack, every[other_name], _POLICIES[name], other)
        for contender in every.values():
            contender.cell.configure(jsv_url=contender.jsv or "none")
            submit(contender.cell, 10)  # each of qmaster's threads starts its JSV
        yield every


def _start_cell(stack: contextlib.ExitStack) -> Cell:
    cell: Cell = stack.enter_context(running_cell(admin="sgeadmin"))
    cell.load("-Aprj", "name ops\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n")
    for queue in ("short.q", "long.q", "highmem.q", "inter.q"):
        cell.load("-Aq", cell.must("qconf", "-sq", "all.q").replace("all.q", queue))
    # The scheduler's runs over thousands of waiting jobs would otherwise fall on some contenders only.
    scheduler = cell.must("qconf", "-ssconf")
    cell.load("-Msconf", re.sub(r"(?m)^schedule_interval.*", "schedule_interval 1:0:0", scheduler))
    return cell


def _start_jsvd(
    stack: contextlib.ExitStack, contender: Contender, policy: str, other: Path | None = None
) -> None:
    directory, env = stack.enter_context(open_directory()), contender.cell.env
    daemon = _OtherDaemon(directory, env, other) if other else Daemon(directory, env)
    files = {"projects.csv": "group,project\nroot,ops\n", "accounting": _ACCOUNTING}
    write_files(directory, {daemon.policy.name: policy, **files})
    stack.callback(daemon.stop)
    daemon.start()
    wait_for(lambda: daemon.metric("jsvd_cluster_snapshot_usable"), "a snapshot of the cluster")
    contender.jsv, contender.daemon, contender.pids = daemon.shim, daemon, (daemon.process.pid,)


def _start_canned(stack: contextlib.ExitStack, contender: Contender, like: Daemon) -> None:
    """The real shim, and in the daemon's place a program that repeats the reply that `like` gives."""
    socket, reply = contender.cell.root / "canned.sock", contender.cell.root / "reply"
    with like.connect() as client:
        client.socket.sendall(request())
        reply.write_bytes(frame(client.receive()))
    process = stack.enter_context(subprocess.Popen([compiled(contender.cell, "canned"), socket, reply]))
    stack.callback(process.kill)
    wait_for(socket.exists, "the stand-in to listen")
    contender.jsv, contender.pids = install_shim(contender.cell.root, socket=socket), (process.pid,)
