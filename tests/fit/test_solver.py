import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsvd.fit.explanation import by_queue, rejection
from jsvd.fit.limits import SlotCap
from jsvd.fit.placement import Placement
from jsvd.fit.remedy import remedies
from jsvd.fit.request import CannotJudge, Request
from jsvd.fit.selection import HostSet
from jsvd.fit.solver import Fit
from tests.rig.offline_cluster import changed, offline_snapshot, with_quota
from tests.rig.random_cluster import RandomCluster

ANN = Request("fzann", "fzphys")
PES = offline_snapshot(changed("pe", "hybrid", allocation_rule="2")).pes


@pytest.mark.parametrize(
    ("filters", "changes", "binds"),
    [
        ("users @physics", {}, True),
        ("users @fzphys", {}, False),
        ("users @st*", {}, True),
        ("users !fzann,fzann", {}, False),
        ("users !fzbob", {}, True),
        ("projects *", {}, False),
        ("projects !*", {}, True),
        ("projects !ml", {}, True),
        ("projects *,!ml", {}, False),
        ("projects {*,!ml}", {"project": "astro"}, True),
        ("pes *", {}, False),
        ("pes s*", {"pe": "smp"}, True),
        ("queues short.q@fzn1", {"queues": ("short.q@fzn1",)}, False),
        ("queues !long.q", {"queues": ("short.q",)}, True),
        ("hosts FZN1", {"queues": ("*@fzn1",)}, True),
        ("hosts @c*", {}, True),
        ("hosts @cpu,!fzn3", {}, False),
    ],
)
def test_quota_filters(filters, changes, binds):
    snapshot = offline_snapshot(with_quota(f"{filters} to slots=0"))
    assert Fit(snapshot, ANN._replace(**changes)).possible() != binds


def test_a_matching_rule_hides_later_ones_that_limit_something_else():
    assert Fit(offline_snapshot(with_quota("users fzann to gpu=1", "to slots=0")), ANN).possible()


@pytest.mark.parametrize(
    "limits", [("hosts {*} to slots=$m_core",), ("users [[:alpha:]]* to gpu=1", "to slots=0")]
)
def test_a_quota_that_cannot_be_worked_out_stops_no_job(limits):
    assert Fit(offline_snapshot(with_quota(*limits)), ANN._replace(pe="smp", slots=32)).certain()


def test_a_default_request_binds_capacities_and_quotas_but_not_queue_limits():
    assert Fit(offline_snapshot(changed("queue", "short.q", h_vmem="512M")), ANN).certain("short.q")
    fit = Fit(offline_snapshot(with_quota("to h_vmem=512M")), ANN)
    assert "allows h_vmem=512M, not the default of 1G. Ask for at most h_vmem=512M." in rejection(fit)


def test_settings_that_change_how_the_scheduler_counts_are_not_judged():
    with pytest.raises(CannotJudge, match="secondary groups"):
        Fit(offline_snapshot(secondary_groups=True), ANN)
    with pytest.raises(CannotJudge, match="charges resources"):
        Fit(offline_snapshot(changed("pe", "mpi", master_forks_slaves="TRUE")), ANN._replace(pe="mpi"))


def test_routing_asks_about_one_queue():
    snapshot = offline_snapshot(changed("queue", "long.q", qtype="INTERACTIVE"))
    batch = Fit(snapshot, ANN._replace(immediate=False))
    assert [batch.possible(queue) for queue in snapshot.queues] == [True, False, False, False]
    assert Fit(snapshot, ANN._replace(immediate=True)).possible("long.q")
    wide = Fit(snapshot, ANN._replace(pe="mpi", slots=40, project="astro"))
    assert wide.possible("short.q") and not wide.possible("long.q")


@pytest.mark.parametrize("seed", range(8))
def test_every_verdict_is_explained_and_every_remedy_fits(seed):
    cluster = RandomCluster(random.Random(seed))
    snapshot = offline_snapshot(cluster.objects)
    for _ in range(100):
        try:
            fit = Fit(snapshot, cluster.job())
        except CannotJudge:
            continue
        assert [line.split(":")[0] for line in by_queue(fit)][: len(snapshot.queues)] == list(snapshot.queues)
        assert fit.possible() or not any(fit.possible(queue) for queue in snapshot.queues)
        if not fit.possible():
            assert not fit.certain() and ": . " not in rejection(fit) and len(rejection(fit)) < 1500
            assert all(Fit(snapshot, remedy.request).certain() for remedy in remedies(fit))


QUEUES = (0b0101, 0b1010)
HOSTS = (0b0011, 0b0011, 0b1100)  # two of one kind, one of another; two queues on each
caps = st.builds(SlotCap, st.integers(1, 5), st.integers(1, 15), st.booleans(), st.booleans())


def _most_slots(pe, caps, masters):
    """By trying every placement."""
    spots = [
        (host, queue, own & instances)
        for host, own in enumerate(HOSTS)
        for queue, instances in enumerate(QUEUES)
    ]
    best = 0
    for counts in itertools.product(range(3), repeat=len(spots)):
        on_hosts = [n for host in range(3) if (n := sum(counts[2 * host : 2 * host + 2]))]
        if sum(counts) <= best or (pe.single_host and len(on_hosts) > 1):
            continue
        if pe.slots_per_host and set(on_hosts) != {pe.slots_per_host}:
            continue
        used = {}
        for (host, queue, instance_group), count in zip(spots, counts, strict=True):
            for number, cap in enumerate(caps):
                key = number, cap.each_host and host, cap.each_queue and queue
                used[key] = used.get(key, 0) + (count if cap.instances & instance_group else 0)
        led = any(
            count and instance_group & masters
            for (_, _, instance_group), count in zip(spots, counts, strict=True)
        )
        if led and all(count <= caps[key[0]].slots for key, count in used.items()):
            best = sum(counts)
    return best


@given(st.sampled_from(["smp", "mpi", "hybrid"]), st.lists(caps, max_size=5), st.integers(1, 15))
def test_the_best_placement_lies_between_the_one_built_and_the_bound(name, caps, masters):
    caps = [*caps, SlotCap(2, 15, True, True), SlotCap(99, 15, False, False)]
    host_sets = [HostSet(0b011, 2, 0b0011, 0b0011), HostSet(0b100, 1, 0b1100, 0b1100)]
    placement = Placement(PES[name], host_sets, caps, QUEUES, 15, masters)
    built = placement.build(50)
    assert built <= _most_slots(PES[name], caps, masters) <= placement.bound(built).slots
