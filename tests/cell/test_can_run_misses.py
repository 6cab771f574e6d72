"""Configurations that mislead: the rule's verdicts and advice, beside what the real scheduler does."""

import shlex

import pytest

from jsvd.fit.quota_starvation import narrowed, starving_quota
from jsvd.fit.remedy import remedies
from jsvd.fit.request import request_of
from jsvd.fit.solver import Fit
from jsvd.job.job import Job
from tests.cell.test_can_run_corners import SLEEP, check, judging
from tests.cell.test_can_run_scheduler import request
from tests.rig.accounts import USERS
from tests.rig.common import wait_for
from tests.rig.differential import observe, runs_alone
from tests.rig.offline_cluster import with_quota
from tests.rig.policy import draft_of
from tests.rig.routing import plain_cluster
from tests.rig.simulated import drain, quota_cases, quota_cluster, simulated_cell, snapshot_of


def test_overlapping_overrides_free_memory_and_forced_and_unrequestable_resources():
    queues = {"a.q": {"complex_values": "lic=1,[@g1=gpu=1],[@g2=lic=2]"}, "b.q": {"complex_values": "seat=9"}}
    complexes = ["gpu gpu INT <= YES YES 0 0", "lic lic INT <= YES YES 0 0", "seat seat INT <= NO JOB 1 0"]
    objects = plain_cluster(queues, [*complexes, "hostname h HOST == FORCED NO NONE 0"])
    objects["hgrp"] = {name: f"group_name {name}\nhostlist fzn1\n" for name in ("@g1", "@g2")}
    objects["load"] = {"fzn1": {"mem_total": "64G", "mem_free": "60G"}}
    check(
        with_quota("users fzbob to seat=9", objects=objects),
        """
        runs  fzann -l h=fzn1,lic=1 -q a.q
        never fzann -l h=fzn1,lic=2 -q a.q
        never fzann -l h=fzn1,gpu=1 -q a.q
        never fzann -q a.q@fzn1
        runs  fzann -l h=fzn1,mem_free=60G
        never fzann -l h=fzn1,mem_free=500G
        runs  fzann -l h=fzn1 -q b.q
        never fzann -l h=fzn1 -q b.q -pe smp 2
        runs  fzann -l h=fzn1 -q a.q -pe smp 2
        never fzbob -l h=fzn1
        """,
    )


def test_a_job_that_a_later_quota_rule_starves_is_warned_of_in_why_and_starts_when_narrowed():
    asked = request("fzann", "", "mpi", 4, queues=("short.q",))
    with simulated_cell(with_quota("pes mpi hosts fzn3 to slots=10", "queues short.q to slots=0")) as cell:
        fit = Fit(snapshot_of(cell), asked)
        assert starving_quota(fit) == "only/2" and narrowed(fit).queues == ("short.q@fzn3",)
        for queue in ("short.q", "short.q@fzn3"):
            cell.submit("-pe", "mpi", "4", "-q", queue, *SLEEP, user="fzann")
            assert bool(drain(cell)) == ("@" in queue)
            cell.clear()
        with judging(cell) as daemon:
            cell.configure(jsv_url=daemon.shim)
            for _ in range(2):  # the second answer is a remembered one
                job = cell.submit("-pe", "mpi", "4", "-q", "short.q", *SLEEP, user="fzann")
                why = wait_for(
                    lambda j=job: (d := daemon.command("why", j)).returncode == 0 and d.stdout,
                    "the job's record",
                )
                assert "Use -q short.q@fzn3" in " ".join(why.split())


@pytest.mark.not_on("ocs", reason="the cases were measured on Son of Grid Engine")
def test_on_a_cluster_ruled_by_quotas_every_remedy_starts_and_no_rejected_job_does():
    with simulated_cell(quota_cluster()) as cell:
        snapshot, fits = snapshot_of(cell), []
        for case in (case for case in quota_cases() if case["truth"] != "qmaster-rejects"):
            words, user = [*shlex.split(case["qsub_args"]), "job.sh"], case["user"]
            fit = Fit(snapshot, request_of(Job(draft_of(words, user=user, group=USERS[user]))))
            assert fit.possible() or case["truth"] == "never", case
            fits += [fit] * (not fit.possible())
        advice = [remedy.request for fit in fits for remedy in remedies(fit)]
        asked = [*advice, *(fit.request for fit in fits)]
        seen = observe(cell, snapshot, asked)
        suspects = [number for number in range(len(advice), len(asked)) if seen[number]]
        # Beside other jobs, the scheduler now and then starts one in breach of a limit.
        assert [asked[number] for number in suspects if runs_alone(cell, snapshot, asked, number)] == []
    assert [one for one, runs in zip(advice, seen, strict=False) if not runs] == []
    assert len(fits) >= 40 and len(advice) >= 40
