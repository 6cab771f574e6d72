"""A real qmaster and scheduler over simulated hosts."""

import contextlib
import csv
import re
import shlex
import time
from pathlib import Path

from jsvd.cluster.cell import Cell as CellAddress
from jsvd.cluster.read import read_snapshot
from tests.rig.accounts import accounts
from tests.rig.cell import running_cell
from tests.rig.common import ROOT, wait_for

DATA = ROOT / "tests/data/cluster"
_FLAGS = {
    "userset": "-Au",
    "project": "-Aprj",
    "host": "-Ae",
    "hgrp": "-Ahgrp",
    "pe": "-Ap",
    "queue": "-Aq",
    "rqs": "-Arqs",
}
_REFUSED = re.compile(r"(?:no longer available for start of|free slots in queue \S+ for) job (\d+)")


def _table(name):
    with open(DATA / name, newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def cases():
    """qsub lines for the example cluster. `truth` is measured; `cause` is model-labelled.

    `named` holds the words in which a rejection has to give that cause.
    """
    named = {row["id"]: row["named"] for row in _table("causes.tsv")}
    return [
        row | {"args": shlex.split(row["qsub_args"]), "named": named.get(row["id"])}
        for row in _table("cases.tsv")
    ]


def example_cluster():
    """8 hosts, 4 queues, 5 PEs, 3 projects and 5 quota sets, as {directory: {name: text}}."""
    conf = DATA / "conf"
    objects = {kind: {f.name: f.read_text() for f in sorted((conf / kind).iterdir())} for kind in _FLAGS}
    return objects | {"complexes": (conf / "complexes.extra").read_text().splitlines()}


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
            for name, text in objects[kind].items():
                (cell.root / "object").write_text(text)
                done = cell.run("qconf", "-Me" if name == "global" else flag, cell.root / "object")
                # qconf adds a queue with ambiguous overrides, and still exits with 1.
                assert done.returncode == 0 or " added " in done.stderr, f"{done.stderr}\n{text}"
        yield cell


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
