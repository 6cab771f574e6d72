"""No job is lost when qmaster starts a shim. `python -m bench.shim_starts` is the long version."""

import fcntl
import os
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cell.shim_starts import KINDS, Trial, restart_qmaster, set_worker_threads
from tests.rig.cell import running_cell
from tests.rig.common import wait_for
from tests.rig.engine import ENGINE
from tests.shim.stand_in import param


@pytest.fixture
def trial():
    """The daemon is slow, so that a thread is nearly always in a job when another starts its shim."""
    with running_cell(admin="sgeadmin") as cell:
        trial = Trial(cell, daemon_seconds=0.03)
        yield trial
        trial.daemon.stop()
        assert trial.refusals == []
        assert trial.wrong_verdicts() == []
        assert "jsvshim: " not in cell.messages and "JSV stderr" not in cell.messages


def input_pipe_size(connection):
    """Of the shim at the other end of this connection to the daemon."""
    pid, _, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    pipe = os.open(f"/proc/{pid}/fd/0", os.O_RDONLY | os.O_NONBLOCK)
    try:
        return fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)
    finally:
        os.close(pipe)


def shims_in_lockstep(trial, threads):
    """Have a job in each of that many threads at once, and count the shims that hold the engine."""

    def attempt():
        sizes = []

        def measure():
            connections = [one for one in trial.daemon.connections if one.fileno() >= 0]
            sizes.extend(map(input_pipe_size, connections))

        together = threading.Barrier(threads, measure, timeout=2)
        trial.on_job = lambda job: together.wait()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda _: trial.submit(), range(threads)))
        trial.on_job = None
        return sizes

    return wait_for(attempt, "a job in every thread").count(4096)


def test_restarts_and_changes_under_load_cost_no_job(trial):
    trial.restart(2)
    trial.change_url(5)
    trial.touch(2)
    assert trial.refusals == [] and len(trial.daemon.jobs) > 100


@pytest.mark.parametrize("threads", [2, 4])
def test_lockstep_begins_only_when_every_thread_has_a_shim(trial, threads):
    set_worker_threads(trial.cell, threads)
    restart_qmaster(trial.cell)
    trial.cell.configure(jsv_url=trial.shims[0])
    assert shims_in_lockstep(trial, threads - 1) == 0
    for shim in trial.shims:
        trial.cell.configure(jsv_url=shim)
        for _ in range(2):  # a shim that was already waiting for a job changes over after that job
            shims_in_lockstep(trial, threads)
        assert shims_in_lockstep(trial, threads) == threads


def test_usual_jobs_never_hold_the_engine_while_a_thread_has_no_shim(trial):
    """Among them are an argument of several lines, and a variable that is longer than a page."""
    set_worker_threads(trial.cell, ENGINE.shims + 1)  # one more than qmaster has
    trial.cell.configure(jsv_url=trial.shims[0])
    for _ in range(2 * len(KINDS)):
        assert shims_in_lockstep(trial, 1) == 0


def test_a_job_held_in_lockstep_survives_a_change_of_jsv_url(trial):
    trial.cell.configure(jsv_url=trial.shims[0])
    wait_for(lambda: shims_in_lockstep(trial, 2) == 2, "lock-step")
    held, released = threading.Event(), threading.Event()

    def hold(job):
        if param(job, "N") == b"held":
            held.set()
            released.wait(1.5)

    trial.on_job = hold
    with ThreadPoolExecutor() as pool:
        first = pool.submit(trial.cell.submit, "-N", "held", "job.sh")
        assert held.wait(30)
        trial.cell.configure(jsv_url=trial.shims[1])
        trial.submit()
        released.set()
        assert trial.cell.show(first.result())["account"] == "for_held"


def test_a_shim_leaves_lockstep_when_another_thread_stops_its_shim(trial):
    trial.cell.configure(jsv_url=trial.shims[0])
    wait_for(lambda: shims_in_lockstep(trial, ENGINE.shims) == ENGINE.shims, "lock-step")
    trial.cell.configure(jsv_url="none")
    trial.submit()  # only the thread that gets this job stops its shim

    def remaining():
        return [one for one in trial.daemon.connections if one.fileno() >= 0]

    wait_for(lambda: len(remaining()) == ENGINE.shims - 1, "one shim to exit")
    assert min(map(input_pipe_size, remaining())) > 4096
