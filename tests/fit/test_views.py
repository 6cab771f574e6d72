"""Limits that will pass cause no rejection, and advice avoids what is closed or lacks what the job wanted."""

import gc
import weakref

import pytest

from jsvd.fit.request import Request
from jsvd.fit.solver import Fit
from jsvd.fit.views import open_now
from tests.rig.accounts import USERS
from tests.rig.offline_cluster import changed, offline_snapshot, with_quota
from tests.rig.policy import decide
from tests.rig.random_cluster import record
from tests.rig.routing import in_use, plain_cluster
from tests.rig.simulated import example_cluster, quota_cases, quota_cluster

RULE = '[[rule]]\nuse = "can-run"\n'
PACK = '[[rule]]\nuse = "pack"\nwith.queues = ["a.q"]\n'
PLAIN = plain_cluster({"a.q": {}, "b.q": {}}, ["licence lic INT <= YES JOB 0 0"], "licence=0")


def judged(objects, line="", policy=RULE, user="fzann", disabled=()):
    cluster = in_use(offline_snapshot(objects), 0, {name: {"enabled": False} for name in disabled})
    (result,) = decide(policy, f"{line} job.sh", user=user, groups=(USERS[user],), cluster=cluster).results
    return " ".join(result.rejections), " ".join(result.details)


@pytest.mark.parametrize("rule", [RULE, PACK])
@pytest.mark.parametrize(
    ("objects", "line", "key"),
    [
        (PLAIN, "-l lic=1", 'changing_resources = "lic*"'),
        (with_quota("users !root to slots=0", objects=PLAIN), "", 'temporary_quotas = ["only"]'),
    ],
)
def test_a_limit_that_is_named_as_passing_causes_no_rejection(rule, objects, line, key):
    named = f"[cluster]\n{key}\n{rule}"
    assert judged(objects, line, rule)[0]
    rejection, notes = judged(objects, line, named)
    assert not rejection and (rule == PACK or "It can run, but not now" in notes)
    assert judged(objects, f"{line} -pe smp 99", named)[0]


@pytest.mark.parametrize(
    "objects",
    [
        with_quota("users * to slots=0", objects=PLAIN),
        with_quota("users {*} hosts {*} to slots=0", objects=PLAIN),
        with_quota("queues a.q to slots=0", "queues b.q to slots=0", objects=PLAIN),
        changed("host", "global", PLAIN, complex_values="licence=0,slots=0"),
    ],
)
def test_what_shuts_the_whole_cluster_is_taken_for_maintenance(objects):
    rejection, notes = judged(objects)
    assert not rejection and "0 slots" in notes
    assert "licence=0" in judged(objects, "-l lic=1")[0]


@pytest.mark.parametrize("limits", [["users fzann to slots=0"], ["users fzbob to slots=9", "to slots=0"]])
def test_a_quota_that_lets_someone_run_lasts(limits):
    assert "allows 0 slots" in judged(with_quota(*limits, objects=PLAIN))[0]


@pytest.mark.parametrize(
    ("disabled", "advised"), [((), "b.q,c.q"), (("b.q",), "c.q"), (("b.q", "c.q"), "b.q,c.q")]
)
def test_a_warning_of_starvation_names_a_closed_queue_only_if_it_has_no_other(disabled, advised):
    queues = plain_cluster({"a.q": {"h_rt": "60"}, "b.q": {}, "c.q": {}})
    _, notes = judged(
        with_quota("users * to slots=9", objects=queues), "-pe mpi 2 -l h_rt=99", disabled=disabled
    )
    assert f"Use -q {advised}, or set narrow_queues" in notes


def test_advice_names_no_disabled_queue():
    objects = changed("queue", "a.q", PLAIN, h_rt="1:00:00")
    assert "use -q b.q" in judged(objects, "-q a.q -l h_rt=7200")[0]
    assert judged(objects, "-q a.q -l h_rt=7200", disabled=["b.q"])[0].endswith("most h_rt=1:00:00.")
    assert "To start sooner, use -q a.q." in judged(objects, "-q b.q", disabled=["b.q"])[1]


@pytest.mark.parametrize(
    ("disabled", "more"), [([], "."), (["gpu.q"], " (it will wait: the queue is closed")]
)
def test_advice_keeps_a_job_with_its_gpus(disabled, more):
    rejection, _ = judged(example_cluster(), "-P ml -q gpu.q -pe smp 9", disabled=disabled)
    assert f"Ask for at most 8 slots{more}" in rejection


def test_advice_gives_the_nearest_sizes_and_only_values_that_a_queue_has():
    assert "Ask for 6 slots, or ask for 8 slots." in judged(quota_cluster(), "-q mThC.q -pe h* 7")[0]
    starved = judged(quota_cluster(), "-l h_rt=100:00:00 -pe mthread 8", disabled=["all.q"])[1]
    assert "Use -q mThC.q,lThC.q, or" in starved
    objects = example_cluster()
    objects["host"]["fzx1"] = record(objects["host"]["fzn1"], hostname="fzx1", complex_values="num_proc=999")
    rejection, _ = judged(objects, "-l num_proc=7")
    assert "no queue instance has num_proc=7, only" in rejection and "999" not in rejection


@pytest.mark.parametrize(
    ("free", "scaling", "bounded"),
    [("60.5G", "NONE", True), ("60G", "mem_free=9", False), ("99G", "NONE", False)],
)
def test_free_memory_is_bounded_only_by_what_is_installed(free, scaling, bounded):
    objects = plain_cluster({"a.q": {"hostlist": "fzn1"}})
    objects["host"]["fzn1"] += f"load_values mem_total=64G,mem_free={free}\n"
    objects = changed("host", "fzn1", objects, load_scaling=scaling)
    assert not judged(objects, "-l mem_free=64G")[0]
    assert ("Ask for less, such as mem_free=60G" in judged(objects, "-l mem_free=65G")[0]) == bounded


def test_no_job_that_runs_on_the_quota_cluster_is_rejected():
    cluster = offline_snapshot(quota_cluster())
    for case in (case for case in quota_cases() if case["truth"] == "runs"):
        who = {"user": case["user"], "groups": (USERS[case["user"]],)}
        assert decide(RULE, f"{case['qsub_args']} job.sh", cluster=cluster, **who).verdict == "accept", case


def test_a_resolved_list_of_queues_is_shared_by_jobs_but_not_by_views_and_keeps_no_snapshot_alive():
    cluster = in_use(offline_snapshot(PLAIN), 0, {"a.q": {"enabled": False}})
    request = Request("fzann", "chem", queues=("a.q",))
    first, second = Fit(cluster, request), Fit(cluster, request._replace(resources=(("h_rt", "60"),)))
    assert first.eligibility.selection is second.eligibility.selection
    assert first.possible() and not Fit(open_now(cluster), request).possible()
    index = weakref.ref(cluster.index)
    del cluster, first, second
    gc.collect()
    assert index() is None
