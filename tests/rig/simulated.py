"""A real qmaster and scheduler over simulated hosts."""

import contextlib
import csv
import os
import re
import shlex
import signal
import time
from pathlib import Path

from jsvd.cluster.cell import Cell as CellAddress
from jsvd.cluster.read import read_snapshot
from tests.rig.accounts import accounts
from tests.rig.cell import running_cell
from tests.rig.common import ROOT, alive, wait_for
from tests.rig.engine import ENGINE

DATA = ROOT / "tests/data/cluster"
QUOTA_DATA = ROOT / "tests/data/quota-cluster"
_FLAGS = {
    "userset": "-Au",
    "project": "-Aprj",
    "host": "-Ae",
    "hgrp": "-Ahgrp",
    "pe": "-Ap",
    "ckpt": "-Ackpt",
    "calendar": "-Acal",
    "queue": "-Aq",
    "rqs": "-Arqs",
}
PE_FLAGS = ("ign_sreq_on_mhost", "master_forks_slaves", "daemon_forks_slaves")
BINDING_ENGINES = ("ocs-9.1", "ocs-9.2")
"""These have `-par`, and schedule bindings."""
_REFUSED = re.compile(r"(?:no longer available for start of|free slots in queue \S+ for) job (\d+)")


def _table(name):
    with open(DATA / name, newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def cases():
    """qsub lines for the example cluster. `truth` is measured; `cause` is model-labelled.

    `named` holds the words in which a rejection has to give that cause.
    """
    spelled = str if ENGINE.family == "soge" else without_terabytes
    named = {row["id"]: spelled(row["named"]) for row in _table("causes.tsv")}
    return [
        row | {"args": shlex.split(spelled(row["qsub_args"])), "named": named.get(row["id"])}
        for row in _table("cases.tsv")
    ]


def example_cluster(conf=DATA / "conf"):
    """8 hosts, 4 queues, 5 PEs, 3 projects and 5 quota sets, as {directory: {name: text}}."""
    objects = {kind: {f.name: f.read_text() for f in sorted((conf / kind).glob("*"))} for kind in _FLAGS}
    return objects | {"complexes": (conf / "complexes.extra").read_text().splitlines()}


def quota_cluster():
    """12 hosts, 16 queues by run time and memory, forced resources, 12 quota sets, and all.q disabled."""
    return example_cluster(QUOTA_DATA / "conf") | {"disabled": ["all.q"]}


def quota_cases():
    """qsub lines for `quota_cluster`. `truth` is measured; `cause` is model-labelled."""
    return _table(QUOTA_DATA / "cases.tsv")


@contextlib.contextmanager
def simulated_cell(objects=None):
    """A cell loaded with `objects` (by default the example cluster), and nothing else."""
    objects = objects or example_cluster()
    with accounts(), running_cell() as cell:
        cell.configure(qmaster_params="SIMULATE_EXECDS=true")
        scheduler = cell.must("qconf", "-ssconf")
        # Simulated hosts report no load; and the scheduler is to run only when it is told to.
        settings = {
            "job_load_adjustments": "NONE",
            "queue_sort_method": "seqno",
            "schedule_interval": "0:10:0",
        }
        for key, value in settings.items():
            scheduler = re.sub(rf"(?m)^{key}.*", f"{key} {value}", scheduler)
        cell.load("-Msconf", scheduler)
        cell.must("qconf", "-dq", "all.q")
        cell.must("qconf", "-dp", "smp")
        cell.add_complexes(*objects["complexes"])
        for kind, flag in _FLAGS.items():
            for name, text in objects.get(kind, {}).items():
                (cell.root / "object").write_text(_for_engine(kind, text))
                done = cell.run("qconf", "-Me" if name == "global" else flag, cell.root / "object")
                # qconf adds a queue with ambiguous overrides, and still exits with 1.
                assert done.returncode == 0 or " added " in done.stderr, f"{done.stderr}\n{text}"
        if ENGINE.is_one_of(*BINDING_ENGINES):
            for topology, hosts in objects.get("topologies", {}).items():
                _report_topology(cell, topology, hosts)
            if "binding_params" in objects:
                cell.configure(binding_params=objects["binding_params"])
        if objects.get("load"):
            _report_load(cell, objects["load"])
        for name in objects.get("disabled", ()):
            cell.run("qmod", "-d", name)
        yield cell


def _for_engine(kind, text):
    """Open Cluster Scheduler takes no size in T, and its PEs have other keys."""
    if ENGINE.family == "soge":
        return text
    if kind == "pe":
        text = re.sub(r"(?m)^qsort_args.*\n", "", text)
        text += "".join(f"{flag} FALSE\n" for flag in PE_FLAGS if flag not in text)
    return without_terabytes(text)


def without_terabytes(text):
    return re.sub(r"\b(\d+)T\b", lambda size: f"{int(size[1]) * 1024}G", text)


def _report_topology(cell, topology, hosts):
    """Give simulated hosts a topology of (sockets, cores on each, threads on each).

    Only an execd can report one. So a real one is started, with hwloc told to make up that topology, and
    qmaster copies its report to the hosts that name it as their `load_report_host`.
    """
    sockets, cores, threads = topology
    cell.add_complexes("load_report_host lrh STRING == YES NO NONE 0")
    cell.must("qconf", "-mattr", "exechost", "complex_values", "load_report_host=localhost", *hosts)
    cell.must("sge_execd", env={"HWLOC_SYNTHETIC": f"package:{sockets} core:{cores} pu:{threads}"})
    wait_for(lambda: all("m_topology" in cell.must("qconf", "-se", host) for host in hosts), "a report", 90)
    _kill_execd(cell)
    # A host that names any other keeps the load values that it has.
    cell.must("qconf", "-mattr", "exechost", "complex_values", "load_report_host=nowhere", *hosts)


def _report_load(cell, load):
    """Give simulated hosts load values, {host: {name: text}}, through the load sensor of a real execd."""
    lines = [f"{host}:{name}:{text}" for host, values in load.items() for name, text in values.items()]
    sensor = cell.root / "sensor"
    sensor.write_text(f"#!/bin/sh\nwhile read _; do printf '%s\\n' begin {' '.join(lines)} end; done\n")
    sensor.chmod(0o755)
    cell.configure(load_sensor=str(sensor), load_report_time="0:0:1")
    cell.must("sge_execd")
    for host, values in load.items():
        wait_for(
            lambda h=host, names=values: all(f"{n}=" in _load_values(cell, h) for n in names), "load", 90
        )
    _kill_execd(cell)
    cell.configure(load_sensor="none")


def _load_values(cell, host):
    return cell.must("qconf", "-se", host).partition("load_values")[2]


def _kill_execd(cell):
    """By force, so that qmaster keeps what it reported."""
    (pid_file,) = cell.root.glob("execd/*/execd.pid")
    pid = int(pid_file.read_text())
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not alive(pid), "the execd to stop")
    pid_file.unlink()


def address(cell, timeout=30.0):
    """The jsvd `Cell` that points to the rig's cell."""
    return CellAddress(str(cell.root), "default", cell.port, timeout)


def snapshot_of(cell):
    return read_snapshot(address(cell))


def schedule(cell):
    """Have the scheduler make one whole run."""
    log = Path(cell.root, "default/common/schedd_runlog")
    log.write_text("")
    cell.must("qconf", "-tsm")
    wait_for(lambda: "STOP-SCHEDULER-RUN" in log.read_text(errors="replace"), "a scheduler run", 60)
    time.sleep(0.03)


def jobs(cell):
    """Each job's name -> whether it has been started."""
    listing = cell.must("qstat", "-u", "*", "-xml")
    found = {}
    for state, name in re.findall(r'(?s)<job_list state="(\w+)">.*?<JB_name>(.*?)</JB_name>', listing):
        found[name] = found.get(name, False) or state == "running"
    return found


def drain(cell):
    """Run the scheduler and delete what starts, until nothing starts on the empty cluster. Returns the names.

    The scheduler can pick a master host that lacks a per-job consumable, or a queue instance with no slots.
    qmaster then refuses to start that job, in every run, and it would keep all the others waiting: so it is
    held until the end.
    """
    started, held, quiet = set(), set(), 0
    read = len(cell.messages)
    while quiet < 2:
        schedule(cell)
        running = [name for name, runs in jobs(cell).items() if runs]
        stuck = set(_REFUSED.findall(cell.messages[read:])) - held
        quiet = 0 if running or stuck else quiet + 1
        if running:
            cell.run("qdel", "-f", "-u", "*", *running)
        if stuck:
            cell.run("qhold", *stuck)
        started.update(running)
        held |= stuck
    if held:
        cell.run("qrls", *held)
    return started
