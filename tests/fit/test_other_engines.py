"""Bindings, scopes, and what is not judged on Univa."""

import pytest

from jsvd.cluster import parse
from jsvd.cluster.cores import BindingSettings
from jsvd.fit.explanation import rejection
from jsvd.fit.quota_starvation import narrowed
from jsvd.fit.request import CannotJudge, Request
from jsvd.fit.solver import Fit
from jsvd.job.binding import BindingRequest
from tests.rig.offline_cluster import changed, offline_snapshot, with_quota
from tests.rig.policy import decide
from tests.rig.simulated import example_cluster

ANN = Request("fzann", "fzphys", queues=("short.q@fzn1",), may_have_par=False)
BINDING = "enabled=true,implicit=false,default_unit=C,on_any_host=false,filter=NONE"


def bound(amount, unit="C", per_slot=True, filtered=False):
    return BindingRequest(amount, unit, per_slot, filtered)


def bound_cluster(topology="SCTTCTTSCTTCTT", binding=BINDING):
    objects = changed("host", "fzn1", load_values=f"m_topology={topology}")
    objects = changed("host", "fzn2", objects, load_values="load_avg=0.1")
    return offline_snapshot(objects, "ocs", banner="OCS 9.1.4", binding_params=binding)


def answer(cluster, **request):
    fit = Fit(cluster, ANN._replace(**request))
    return "runs" if fit.certain() else "may" if fit.possible() else "never"


@pytest.mark.parametrize(
    ("topology", "spare", "counts"),
    [
        ("SCTTCTTSCTTCTT", "NONE", (4, 8, 2, 0, 0, 0)),
        ("SCTTCTTSCTTCTT", "first_core", (3, 6, 1, 0, 0, 0)),
        ("SCC", "NONE", (2, 2, 1, 0, 0, 0)),
        ("NSXYCTTYCTTYEEEE", "NONE", (2, 4, 1, 4, 4, 1)),
        ("NONE", "NONE", (None,) * 6),
    ],
)
def test_the_units_of_a_topology(topology, spare, counts):
    host, settings = bound_cluster(topology).hosts["fzn1"], BindingSettings.read(f"filter={spare}")
    assert tuple(settings.units(host, unit) for unit in ("C", "T", "S", "E", "ET", "ES")) == counts


@pytest.mark.parametrize(
    ("binding", "pe", "slots", "expected"),
    [
        (bound(4), None, 1, "runs"),
        (bound(5), None, 1, "never"),
        (bound(8, "T"), None, 1, "runs"),
        (bound(3, "S"), None, 1, "never"),
        (bound(2, "X"), None, 1, "may"),
        (bound(2, filtered=True), None, 1, "may"),
        (bound(2), "smp", 2, "runs"),
        (bound(2), "smp", 3, "never"),
        (bound(4, per_slot=False), "smp", 8, "runs"),
        (bound(1), "mpi_rr", 2, "may"),
    ],
)
def test_a_binding_needs_its_units_on_the_host(binding, pe, slots, expected):
    assert answer(bound_cluster(), binding=binding, pe=pe, slots=slots) == expected


def test_the_settings_of_binding_count():
    def under(old, new, **request):
        return answer(bound_cluster(binding=BINDING.replace(old, new)), **request)

    elsewhere = {"binding": bound(99), "queues": ("short.q@fzn2",)}
    assert under("enabled=true", "enabled=false", binding=bound(99)) == "runs"
    assert (under("", "", **elsewhere), under("host=false", "host=true", **elsewhere)) == ("may", "runs")
    assert under("host=false", "host=true", binding=bound(99), queues=("short.q@fzn3",)) == "may"  # down
    assert [under("implicit=false", "implicit=true", pe="smp", slots=n) for n in (4, 5)] == ["runs", "may"]
    assert [under("unit=C", "unit=T", binding=bound(n)) for n in (4, 8, 9)] == ["runs", "may", "never"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("-bamount 5", "host fzn1 has 4 cores to bind, too few for a binding of 5 cores. Use -bamount 4"),
        (
            "-bamount 1 -bunit E",
            "has 0 efficiency cores to bind, too few for a binding of 1 efficiency core.",
        ),
        (
            "-bamount 3 -bunit T -pe smp 3",
            "8 threads to bind, enough for 2 slots with a binding of 3 threads",
        ),
    ],
)
def test_a_rejection_names_the_binding(args, words):
    rule = '[daemon]\nengine = "ocs-9.1"\n[[rule]]\nuse = "can-run"\n'
    decision = decide(rule, f"-q short.q@fzn1 {args} job.sh", user="fzann", cluster=bound_cluster())
    assert words in decision.results[0].rejections[0]


def test_requests_for_some_tasks():
    cluster = offline_snapshot(changed("pe", "mpi", ign_sreq_on_mhost="TRUE"), "ocs", banner="OCS 9.1.4")
    memory = {"master_resources": (("h_vmem", "16G"),), "slave_resources": (("h_vmem", "8G"),)}
    assert [answer(cluster, pe="smp", slots=n, **memory) for n in (7, 8)] == ["runs", "never"]
    assert answer(cluster, pe="mpi", slots=8, **memory) == "may"
    lacking = ANN._replace(pe="mpi", queues=(), slave_resources=(("h_rt", "9999:00:00"),))
    assert Fit(cluster, lacking._replace(slots=32)).possible()
    assert "only the master's can be used, for at most 32" in rejection(
        Fit(cluster, lacking._replace(slots=33))
    )
    assert "under -scope slave" in rejection(Fit(cluster, ANN._replace(pe="smp", slots=8, **memory)))
    with pytest.raises(CannotJudge, match="only some of its tasks"):
        Fit(offline_snapshot(), ANN._replace(pe="smp", **memory))


def test_only_the_versions_that_were_tried_hold_a_slave_request_against_the_master():
    long_slaves = ANN._replace(pe="mpi", slots=3, slave_resources=(("h_rt", "10:00:00"),))
    request = long_slaves._replace(queues=("long.q",), master_queues=("short.q",), project="astro")
    tried, later = (Fit(offline_snapshot(None, "ocs", banner=b), request) for b in ("OCS 9.2.0", "OCS 9.3.0"))
    assert not tried.possible() and "against the master task too" in rejection(tried)
    assert later.possible() and not later.certain()


def test_queues_that_suit_only_the_other_tasks_are_kept_for_a_job_that_may_have_par():
    cluster = offline_snapshot(None, "ocs", banner="OCS 9.2.0")
    master = (("h_rt", "10:00:00"),)
    request = ANN._replace(queues=(), project="astro", pe="mpi", slots=4, master_resources=master)
    assert narrowed(Fit(cluster, request)).queues[0].startswith("long.q")
    assert narrowed(Fit(cluster, request._replace(may_have_par=True))) is None


def univa(args, objects):
    cluster = offline_snapshot(objects, None, banner="UGE 8.6.17")
    rule = '[daemon]\nengine = "univa"\n[[rule]]\nuse = "can-run"\n'
    decision = decide(rule, f"{args} job.sh", user="fzann", groups=("fzphys",), cluster=cluster)
    return decision.verdict, " ".join(decision.results[0].details)


@pytest.mark.parametrize(
    "args", ["-l d_rt=1:00:00", "-l 'gpu=9[affinity=true]'", "-l 'gpu=9(gpu0)'", "-l odd=2"]
)
def test_a_request_that_is_univas_own_is_not_judged(args):
    objects = example_cluster()
    objects["complexes"] += ["d_rt d_rt TIME <= YES NO 0:0:0 0", "odd odd INT <= YES TASK 0 0"]
    objects = changed("queue", "short.q", objects, d_rt="INFINITY")
    objects = changed("host", "fzn1", objects, complex_values="d_rt=60,odd=1")
    verdict, notes = univa(args, objects)
    assert verdict == "accept" and notes.startswith("Not judged")


def test_a_quota_with_an_unknown_filter_is_not_judged_and_the_rest_still_is():
    objects = with_quota("jcs nightly to slots=0")
    verdict, notes = univa("", objects)
    assert verdict == "accept" and "Not judged: the quota set only" in notes
    assert univa("-l h_rt=9999:00:00", objects)[0] == "reject"
    assert univa("-pe smp 64", objects)[0] == "accept"  # it has -par too


def test_a_resource_map_with_properties_is_one_value():
    devices = "2(gpu0[device=/dev/a,slots=0] gpu1[device=/dev/b,cuda_id=1])"
    assert parse.pairs(f"gpu={devices},lic=1") == {"gpu": devices, "lic": "1"}
