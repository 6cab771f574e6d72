"""Compares the fit solver's answers with what the real scheduler does."""

import re
import subprocess
import sys

import pytest

from jsvd.fit.request import Request
from jsvd.fit.solver import Fit
from jsvd.job.binding import BindingRequest
from tests.rig.accounts import USERS
from tests.rig.common import ROOT
from tests.rig.differential import observe
from tests.rig.offline_cluster import changed, with_quota
from tests.rig.simulated import drain, example_cluster, jobs, simulated_cell, snapshot_of


def request(user, resources="", pe=None, slots=2, **more):
    pairs = tuple(tuple(pair.split("=")) for pair in resources.split(",") if pair)
    return Request(
        user, USERS[user], resources=pairs, pe=pe, slots=slots if pe else 1, may_have_par=False, **more
    )


@pytest.mark.not_on("ocs", reason="its goal differs: run tests.rig.differential")
def test_a_random_cluster_runs_just_the_jobs_that_are_not_rejected():
    argv = [sys.executable, "-m", "tests.rig.differential", "1", "100", "7002"]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = {name: int(number) for name, number in re.findall(r"(?m)^([a-z ]+): (\d+)$", done.stdout)}
    assert counts["false rejections"] == 0 and counts["missed"] <= 0.03 * (
        counts["caught"] + counts["missed"]
    )
    assert counts["failed remedies"] <= 1  # the order in which the scheduler visits hosts can spoil one
    assert min(counts[name] for name in ("ran", "caught", "remedies")) >= 20


def test_quotas_on_what_is_not_consumable_and_other_corners():
    objects = example_cluster()
    objects["complexes"] += ["up up INT >= YES NO 0 0", "badge badge BOOL == FORCED NO 0 0"]
    objects = changed("host", "global", objects, complex_values="up=5")
    objects = changed(
        "queue", "gpu.q", objects, projects="NONE", h_rt="24:00:00,[@gpu=1:00:00],[@cpu=1:00:00]"
    )
    objects = changed(
        "queue", "long.q", objects, h_rt="168:00:00,[@std=9:00:00],[@cpu=9:00:00],[fzn1=8:00:00]"
    )
    objects = with_quota(
        "users fzann to cpu_gen=zen2",
        "users fzbob to up=10",
        "users fzcat to badge=true",
        "users fzdan to hostname=fzn1",
        "users fzgus hosts {*} to slots=$num_proc*0.5+1-2",
        objects=objects,
    )
    asked = [
        *(("fzann", "cpu_gen=zen*"), ("fzann", "cpu_gen=icelake"), ("fzbob", "up=20"), ("fzbob", "up=6")),
        *(
            ("fzcat", ""),
            ("fzdan", "h=fzn1"),
            ("fzdan", "h=fzn2"),
            ("fzeve", "g=1,gpu=9"),
            ("fzeve", "gpu=9,g=1"),
        ),
    ]
    requests = [request(*ask, pe) for ask in asked for pe in (None, "smp")]
    requests += [request("fzgus", "", "smp", slots) for slots in (15, 16)]
    requests += [request("fzeve", queues=(f"long.q@{host}",)) for host in ("fzn1", "fzn2")]
    with simulated_cell(objects) as cell:
        snapshot = snapshot_of(cell)
        seen = observe(cell, snapshot, requests)
    assert [Fit(snapshot, request).possible() for request in requests] == seen
    assert 5 < sum(seen) < len(seen) - 5


def test_jobs_that_run_by_what_a_jsv_is_not_told_are_let_through():
    """-now y opens a queue that is only interactive, and a default project opens gpu.q."""
    objects = changed("queue", "long.q", qtype="INTERACTIVE")
    with simulated_cell(objects) as cell:
        cell.load("-Auser", "name fzbob\noticket 0\nfshare 0\ndelete_time 0\ndefault_project ml\n")
        snapshot = snapshot_of(cell)
        cell.submit("-N", "default", "-q", "gpu.q", "-b", "y", "sleep", "3600", user="fzbob")
        assert drain(cell) == {"default"} and not jobs(cell)
        verified = cell.run("qsub", "-w", "v", "-now", "y", "-q", "long.q", "-b", "y", "true", user="fzann")
    assert "found suitable" in verified.stdout + verified.stderr
    assert Fit(snapshot, request("fzbob", queues=("gpu.q",))).certain()
    assert not Fit(snapshot, request("fzann", queues=("gpu.q",))).possible()
    assert Fit(snapshot, request("fzann", queues=("long.q",))).possible()


@pytest.mark.not_on("ocs", reason="there it takes only the master, and the rule lets such a job through")
def test_a_master_queue_outside_the_queue_list_can_take_more_than_the_master():
    sizes = [("mpi", 9), ("mpi", 10), ("mpi_rr", 9), ("mpi_rr", 10), ("smp", 9), ("smp", 10)]
    requests = [
        request("fzann", "", pe, slots, queues=("long.q@fzn2",), master_queues=(masters,), project="astro")
        for pe, slots in sizes
        for masters in ("short.q@fzn2", "short.q@@std")
    ]
    with simulated_cell(changed("queue", "long.q", pe_list="smp mpi mpi_rr")) as cell:
        snapshot = snapshot_of(cell)
        seen = observe(cell, snapshot, requests)
    assert [Fit(snapshot, request).possible() for request in requests] == seen
    assert seen[2:4] == [False, True]


@pytest.mark.not_on("soge", reason="it has no scopes")
def test_requests_for_some_tasks_and_the_flags_of_a_pe():
    def memory(pe, slots, master, slave):
        scoped = {"master_resources": (("h_vmem", master),), "slave_resources": (("h_vmem", slave),)}
        return request("fzann", "", pe, slots, queues=("short.q@fzn1",), **scoped)

    objects = changed("pe", "mpi", master_forks_slaves="TRUE", daemon_forks_slaves="TRUE")
    objects = changed("pe", "mpi_rr", objects, ign_sreq_on_mhost="TRUE", allocation_rule="$pe_slots")
    requests = [memory("smp", 7, "16G", "8G"), memory("smp", 8, "16G", "8G"), memory("smp", 1, "1G", "99G")]
    requests += [request("fzann", "h_vmem=8G", "mpi", slots, queues=("short.q@fzn1",)) for slots in (8, 9)]
    requests += [memory("mpi_rr", 8, "16G", "99G")]
    with simulated_cell(objects) as cell:
        snapshot = snapshot_of(cell)
        seen = observe(cell, snapshot, requests)
    assert [Fit(snapshot, r).possible() for r in requests] == seen == [True, False, False, True, False, True]


@pytest.mark.not_on("soge", "ocs-9.0", reason="a binding keeps no job waiting there")
def test_bindings_on_a_host_of_two_sockets_four_cores_and_eight_threads():
    def bound(amount, unit, pe=None, slots=1, per_slot=True):
        binding = BindingRequest(amount, unit, per_slot, False)
        return request("fzann", "", pe, slots, queues=("short.q@fzn1",), binding=binding)

    runs = [
        bound(4, "C"),
        bound(8, "T"),
        bound(2, "S"),
        bound(2, "C", "smp", 2),
        bound(4, "C", "smp", 8, False),
    ]
    never = [bound(5, "C"), bound(9, "T"), bound(3, "S"), bound(2, "C", "smp", 3), bound(1, "E")]
    in_rounds = bound(1, "C", "mpi_rr", 2)
    with simulated_cell(example_cluster() | {"topologies": {(2, 2, 2): ["fzn1"]}}) as cell:
        snapshot = snapshot_of(cell)
        seen = observe(cell, snapshot, [*runs, *never, in_rounds])
    assert seen == [True] * len(runs) + [False] * (len(never) + 1)
    assert all(Fit(snapshot, r).certain() for r in runs) and not any(
        Fit(snapshot, r).possible() for r in never
    )
    assert not Fit(snapshot, in_rounds).certain()
