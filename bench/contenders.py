"""The JSVs that the engine's benchmark compares, each in front of a real cell of its own."""

import contextlib
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.submitting import TWENTY_RULES, compiled, request, submit
from jsvd.protocol.frames import frame
from tests.rig.cell import Cell, running_cell
from tests.rig.common import ROOT, wait_for
from tests.rig.daemon import Daemon, running_daemon
from tests.rig.shim import install_shim

NONE, C, PERL, SHELL = "no JSV", "C JSV that accepts all", "Perl", "shell"
TWENTY, FULL, BARE = "jsvd, 20 rules", "jsvd, full site policy", "the handshake alone"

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
_POLICIES = {TWENTY: TWENTY_RULES, FULL: _FULL_POLICY}


@dataclass
class Contender:
    cell: Cell
    jsv: Path | None = None
    daemon: Daemon | None = None
    pids: tuple[int, ...] = ()  # of what answers the shim


@contextlib.contextmanager
def running_contenders() -> Iterator[dict[str, Contender]]:
    """With a cell each, they can take turns a few jobs at a time, and no JSV is ever restarted."""
    with contextlib.ExitStack() as stack:
        every = {name: Contender(_site(stack)) for name in (NONE, C, PERL, SHELL, TWENTY, FULL, BARE)}
        every[C].jsv = compiled(every[C].cell, "accept_all")
        for name, text in _SCRIPTS.items():
            every[name].jsv = script = every[name].cell.root / "jsv"
            script.write_text(text)
            script.chmod(0o755)
        daemons = {name: _start_jsvd(stack, every[name], policy) for name, policy in _POLICIES.items()}
        _start_canned(stack, every[BARE], like=daemons[TWENTY])
        for contender in every.values():
            contender.cell.configure(jsv_url=contender.jsv or "none")
            submit(contender.cell, 10)  # each of qmaster's threads starts its JSV
        yield every


def _site(stack: contextlib.ExitStack) -> Cell:
    cell: Cell = stack.enter_context(running_cell(admin="sgeadmin"))
    cell.load("-Aprj", "name ops\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n")
    for queue in ("short.q", "long.q", "highmem.q", "inter.q"):
        cell.load("-Aq", cell.must("qconf", "-sq", "all.q").replace("all.q", queue))
    # The scheduler's runs over thousands of waiting jobs would otherwise fall on some contenders only.
    scheduler = cell.must("qconf", "-ssconf")
    cell.load("-Msconf", re.sub(r"(?m)^schedule_interval.*", "schedule_interval 1:0:0", scheduler))
    return cell


def _start_jsvd(stack: contextlib.ExitStack, contender: Contender, policy: str) -> Daemon:
    files = {"projects.csv": "group,project\nroot,ops\n"}
    daemon: Daemon = stack.enter_context(running_daemon(policy, files, env=contender.cell.env))
    wait_for(lambda: daemon.status()["cluster"]["usable"], "a snapshot of the cluster")
    contender.jsv, contender.daemon, contender.pids = daemon.shim, daemon, (daemon.process.pid,)
    return daemon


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
