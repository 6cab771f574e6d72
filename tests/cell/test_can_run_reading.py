"""Reading a real cell."""

import asyncio
import dataclasses
import os
import signal

import pytest

from jsvd.cluster import read
from jsvd.cluster.cell import ClusterError, ProgramFailed
from jsvd.daemon.cluster import ClusterWatcher
from jsvd.fit.request import Request
from jsvd.fit.solver import Fit
from tests.rig.accounts import passing_host
from tests.rig.common import alive, descendants, free_port, wait_for
from tests.rig.offline_cluster import offline_snapshot
from tests.rig.simulated import (
    PE_FLAGS,
    address,
    example_cluster,
    jobs,
    schedule,
    simulated_cell,
    snapshot_of,
)


def possible(snapshot, **resources):
    return Fit(snapshot, Request("root", "root", resources=tuple(resources.items()))).possible()


class _AsUser:
    """A `Cell` whose programs another user runs."""

    def __init__(self, cell, user):
        self.directory, self._cell, self._user = address(cell).directory, cell, user

    def run(self, *argv):
        done = self._cell.run(*argv, user=self._user)
        if done.returncode:
            raise ProgramFailed(done.stderr, done.stdout, done.stderr.strip())
        return done.stdout


async def until(probe):
    async with asyncio.timeout(30):
        while not (value := probe()):
            await asyncio.sleep(0.01)
    return value


def test_a_fresh_cell_with_empty_lists_is_read(cell):
    where = address(cell)
    assert read.read_engine(where) == cell.engine
    assert (read.read_queue_names(where), read.read_pe_names(where)) == (["all.q"], ["smp"])
    assert read.read_complexes(where)["mem_free"].shortcut == "mf"
    assert read.read_configuration(where)["jsv_url"] == (
        "none" if cell.engine in ("soge", "ocs-9.0") else "NONE"
    )
    cell.must("qconf", "-dq", "all.q")
    cell.must("qconf", "-dp", "smp")
    snapshot = snapshot_of(cell)
    assert not (snapshot.queues or snapshot.pes or snapshot.quotas or snapshot.projects)
    built_in = {"@admin_hosts", "@exec_hosts", "@submit_hosts"} if cell.engine == "ocs-9.2" else set()
    assert set(snapshot.host_groups) == built_in
    assert snapshot.dialect.name == cell.engine and snapshot.engine_version in cell.must("qconf", "-help")
    assert not possible(snapshot)


def test_static_load_values_can_say_never_but_changing_ones_and_silent_hosts_cannot(cell):
    silent = snapshot_of(cell)
    assert not silent.usage.queues["all.q"].enabled
    assert possible(silent, arch="sol-sparc", mem_total="999T", num_proc="999")
    cell.start_execd()
    live = snapshot_of(cell)
    load = live.hosts["localhost"].load
    assert possible(
        live, arch=load["arch"], num_proc=f"{load['num_proc']:.0f}", mem_total=str(int(load["mem_total"]))
    )
    assert possible(live, mem_free=str(int(load["mem_total"])), mem_used="0")
    for resource in ({"arch": "sol-sparc"}, {"mem_total": "999T"}, {"mem_free": "999T"}, {"num_proc": "999"}):
        assert not possible(live, **resource)


def test_a_resource_that_nothing_offers_may_come_from_a_load_sensor(cell):
    cell.add_complexes("tokens tok INT <= YES NO 0 0")
    assert not possible(snapshot_of(cell), tokens="1")
    cell.load("-Aconf", "load_sensor /bin/false\n", "localhost")
    assert possible(snapshot_of(cell), tokens="1")


def test_a_host_whose_name_no_longer_resolves_does_not_stop_the_snapshot(cell):
    name = f"fzgone{os.getpid()}"
    with passing_host(name):
        cell.load(
            "-Ae",
            example_cluster()["host"]["global"]
            .replace("global", name)
            .replace("lic_job=5,lic_slot=20", "slots=1"),
        )
    snapshot = snapshot_of(cell)
    assert set(snapshot.hosts) == {name, "localhost"}
    assert not snapshot.hosts["localhost"].unread


def test_the_configuration_and_usage_are_those_of_the_cell():
    with simulated_cell() as cell:
        cell.submit("-pe", "mpi", "3", "-q", "long.q", "-b", "y", "sleep", "3600", user="fzbob")
        cell.submit("-t", "1-2", "-q", "short.q", "-N", "a<&b", "-b", "y", "sleep", "3600", user="fzcat")
        schedule(cell)
        wait_for(lambda: all(jobs(cell).values()), "the jobs to start")
        cell.must("qmod", "-d", "gpu.q")
        snapshot = snapshot_of(cell)
        unprivileged = read.read_snapshot(_AsUser(cell, "fzgus"))
    assert (unprivileged.queues, unprivileged.quotas) == (snapshot.queues, snapshot.quotas)
    assert unprivileged.usage == dataclasses.replace(snapshot.usage, taken_at=unprivileged.usage.taken_at)
    paper = offline_snapshot()
    if cell.engine != "soge":  # its PEs have other keys
        for pe in snapshot.pes.values():
            assert [pe.attributes.pop(flag) for flag in PE_FLAGS] == ["FALSE"] * 3
            pe.attributes["qsort_args"] = "NONE"
    assert snapshot.pes == paper.pes and snapshot.projects == paper.projects
    assert {name: (q.hosts, q.limits) for name, q in snapshot.queues.items()} == {
        name: (q.hosts, q.limits) for name, q in paper.queues.items()
    }
    queues = snapshot.usage.queues
    assert (queues["long.q"].used, queues["long.q"].free, queues["long.q"].total) == (3, 33, 36)
    assert queues["short.q"].jobs_by_user == {"fzcat": 2} and queues["short.q"].running_jobs == 2
    assert queues["short.q"].usable and not queues["gpu.q"].enabled and queues["gpu.q"].free == 0
    assert snapshot.usage.jobs_by_user == {"fzbob": 1, "fzcat": 2}
    assert ("user_slots/student", "slots", 2, 12, "fzcat") in [line[:5] for line in snapshot.usage.quotas]


def test_a_qmaster_that_is_not_there_is_an_error_and_not_an_empty_cluster(cell):
    with pytest.raises(ClusterError, match="check that qmaster is running"):
        read.read_queue_names(dataclasses.replace(address(cell), port=free_port()))


def test_with_a_root_the_cells_own_programs_come_before_those_on_the_path(cell, scratch, monkeypatch):
    (scratch / "qconf").write_text("#!/bin/sh\necho other.q\n")
    (scratch / "qconf").chmod(0o755)
    for name, value in (cell.env | {"PATH": f"{scratch}:{cell.env['PATH']}"}).items():
        monkeypatch.setenv(name, value)
    assert read.read_queue_names(address(cell)) == ["all.q"]
    assert read.read_queue_names(dataclasses.replace(address(cell), root=None)) == ["other.q"]


async def test_the_watcher_keeps_the_last_snapshot_and_leaves_no_child(cell):
    watcher = ClusterWatcher(address(cell, timeout=1), 0.05, 0.05)
    task = asyncio.create_task(watcher.run())
    try:
        await until(lambda: watcher.snapshot and watcher.snapshot.usage)
        os.kill(cell.pid, signal.SIGSTOP)
        await until(lambda: watcher.error)
        assert "gave no answer" in watcher.error and "all.q" in watcher.snapshot.queues
        os.kill(cell.pid, signal.SIGCONT)
        await until(lambda: watcher.error is None)
        os.kill(cell.pid, signal.SIGSTOP)
        children = await until(lambda: len(found := descendants(os.getpid())) > 1 and found)
    finally:
        task.cancel()
        await asyncio.wait([task])
    await until(lambda: not any(map(alive, children)))
