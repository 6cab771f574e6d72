"""What a job waits for, where a cell test would be slow or cannot set the scene."""

import json
import time

import pytest

from jsvd.cluster.cell import ClusterError
from jsvd.cluster.current_usage import Usage
from jsvd.cluster.snapshot import load_snapshot
from jsvd.fit.request import Request
from jsvd.fit.waiting import waits_for
from tests.rig.common import ROOT
from tests.rig.offline_cluster import changed, offline_snapshot, with_quota
from tests.rig.waits import busy_cluster

JOB = Request("fzann", "fzphys", queues=("split.q",), immediate=False)


def cluster(first=("", 0), second=("", 0), age=0, objects=None, **levels):
    """split.q has 4 slots on each of two hosts. Each is given as its state and its slots in use."""
    rows = [[*first, 0, 4, "", "fzn1"], [*second, 0, 4, "", "fzx1"]]
    empty = {"global": {}, "on_hosts": {}, "in_queues": {}, "pe_slots": {}}
    occupancy = empty | levels | {"instances": {"split.q": rows}}
    usage = Usage.from_document(
        {"taken_at": time.time() - age, "queues": {}, "quotas": [], "occupancy": occupancy}
    )
    return offline_snapshot(objects or busy_cluster()).with_usage(usage)


def kinds(snapshot, **changes):
    return [reason.kind for reason in waits_for(snapshot, JOB._replace(**changes))]


def test_a_cause_that_leaves_room_elsewhere_is_not_named():
    assert kinds(cluster(("d", 0))) == ["turn"]
    assert kinds(cluster(("d", 0), **{"global": {"matlab": [0, False]}}), resources=(("ml", "1"),)) == [
        "shared"
    ]


def test_every_cause_that_is_enough_alone_is_named():
    assert kinds(cluster(("dE", 4), ("dE", 4))) == ["error", "disabled", "slots"]


def test_a_host_that_is_down_is_not_also_overloaded():
    assert kinds(cluster(("au", 0), ("au", 0))) == ["down"]


def test_causes_that_share_the_hosts_of_a_parallel_job():
    snapshot = cluster(("d", 0), ("", 1))
    assert [reason.text for reason in waits_for(snapshot, JOB._replace(pe="mpi", slots=4))] == [
        "It waits for an administrator to enable a queue: split.q is disabled on fzn1.",
        "Elsewhere it waits for 4 free slots: 3 of 4 are free in split.q on fzx1. "
        "That leaves room for at most 3 of its 4 slots.",
    ]
    assert kinds(snapshot, pe="mpi", slots=3, max_slots=8) == ["turn"]


def test_a_pattern_waits_only_if_every_environment_does():
    snapshot = cluster(pe_slots={"few": 8})
    assert (kinds(snapshot, pe="few", slots=2), kinds(snapshot, pe="*", slots=2)) == (["pe"], ["turn"])


def test_rounding_is_not_taken_for_a_shortage():
    snapshot = cluster(on_hosts={"h_vmem": [[1.205 * 2**30, False, "fzb1"]]})
    asking = [
        kinds(snapshot, queues=("mem.q",), resources=(("h_vmem", size),)) for size in ("1234M", "1235M")
    ]
    assert asking == [["turn"], ["consumable"]]


def test_a_maintenance_quota_is_a_wait_and_not_for_ever():
    shut = offline_snapshot(with_quota("users * to slots=0", objects=busy_cluster()))
    (reason,) = waits_for(shut.with_usage(cluster().usage), JOB)
    assert reason.kind == "limit" and "only/1" in reason.text and "never" not in reason.text


@pytest.mark.parametrize(("value", "kind"), [("true", "taken"), ("false", "turn")])
def test_a_place_that_offers_no_exclusive_use_is_not_taken(value, kind):
    """The engine shows 0 for both."""
    none_left, setting = {"exclusive": [[0, False, "fzn1"]]}, {"complex_values": f"exclusive={value}"}
    on_host = cluster(objects=changed("host", "fzn1", busy_cluster(), **setting), on_hosts=none_left)
    objects = changed("queue", "split", busy_cluster(), **setting)
    in_queue = cluster(objects=objects, in_queues={"split.q": none_left})
    assert kinds(on_host, queues=("split.q@fzn1",)) == kinds(in_queue, queues=("split.q@fzn1",)) == [kind]


def test_old_usage_is_not_given_as_the_present():
    assert kinds(cluster(("", 4), ("", 4), age=300)) == ["slots"]
    (reason,) = waits_for(cluster(("", 4), ("", 4), age=3600), JOB)
    assert reason.kind == "unknown" and "not been read for 60 minutes" in reason.text


def test_what_is_not_known_is_said():
    assert kinds(cluster(), queues=("new.q",)) == ["unknown"]
    older = load_snapshot(ROOT / "examples/cluster.json")
    assert older.occupancy is None and kinds(older, queues=()) == ["unknown"]


def test_a_file_keeps_the_states_and_a_damaged_one_is_refused(tmp_path):
    path, document = tmp_path / "cluster.json", json.loads(cluster(("d", 0), ("D", 0)).encode())
    path.write_text(json.dumps(document))
    assert kinds(load_snapshot(path)) == ["disabled", "calendar"]
    document["usage"]["occupancy"]["instances"]["split.q"][1][1] = "many"
    path.write_text(json.dumps(document))
    with pytest.raises(ClusterError, match=r"instances.split.q\[1\]\[1\] should be a whole number"):
        load_snapshot(path)
