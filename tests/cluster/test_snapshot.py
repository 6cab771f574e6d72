import json
import math

import pytest

from jsvd.cluster.cell import Cell, ClusterError
from jsvd.cluster.current_usage import Usage, usage_document
from jsvd.cluster.snapshot import Snapshot, load_snapshot, save_snapshot
from tests.rig.common import ROOT
from tests.rig.large_cluster import KINDS, large_cluster
from tests.rig.offline_cluster import changed, offline_snapshot


def test_a_saved_snapshot_loads_as_it_was(tmp_path):
    usage = Usage.from_document({"taken_at": 5, "queues": {}, "quotas": []})
    snapshot = offline_snapshot().with_usage(usage)
    save_snapshot(tmp_path / "cluster", snapshot)
    loaded = load_snapshot(tmp_path / "cluster")
    assert (loaded.queues, loaded.quotas, loaded.usage) == (snapshot.queues, snapshot.quotas, usage)
    assert dict(loaded.hosts) == dict(snapshot.hosts) and loaded.encode() == snapshot.encode()
    assert [file.name for file in tmp_path.iterdir()] == ["cluster"]


def test_a_file_of_version_1_still_loads():
    snapshot = load_snapshot(ROOT / "examples/cluster.json")
    assert snapshot.pes == offline_snapshot().pes and snapshot.usage.jobs_by_user == {"fzcat": 1}


def test_new_usage_leaves_the_old_snapshot_alone():
    old = offline_snapshot()
    new = old.with_usage(Usage.from_document({"taken_at": 5, "queues": {}, "quotas": []}))
    assert Snapshot.decode(old.encode()).usage is None and Snapshot.decode(new.encode()).usage.taken_at == 5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_passed_through_an_editor_still_loads(encoding):
    text = json.dumps(json.loads(offline_snapshot().encode()), indent=2).replace("\n", "\r\n")
    assert Snapshot.decode(text.encode(encoding)).queues == offline_snapshot().queues


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: b"\xff" * 9, "damaged"),
        (lambda data: b"[" * 100000, "damaged"),
        (lambda data: b"[1]", "not a cluster snapshot"),
        (lambda data: data.replace(b'"version":1', b'"version":2'), "version 2.*upgrade jsvd"),
        (lambda data: data.replace(b'"version":1', b'"version":"1"'), "version should be a whole number"),
        (lambda data: data.replace(b'"kinds":[0', b'"kinds":[99'), "damaged"),
        (lambda data: data.replace(b'"enabled":true', b'"enabled":1'), "enabled should be true or false"),
        (lambda data: data.replace(b'"usage":null', b'"usage":[]'), "usage should be a table"),
        (lambda data: data.replace(b'"taken_at":', b'"taken_at":NaN,"x":'), "taken_at should be a number"),
        (lambda data: data.replace(b"$pe_slots", b"9" * 400), "damaged.*too large"),
        (lambda data: data.replace(b'"pes"', b'"pez"'), "damaged.*pes is missing"),
        (
            lambda data: data.replace(b'"slots":"12"', b'"slots":12'),
            r"gpu.q.instances.0..slots should be text",
        ),
    ],
)
def test_a_bad_file_is_an_error_that_names_the_fix(tmp_path, damage, words):
    (tmp_path / "cluster").write_bytes(damage(offline_snapshot().encode()))
    with pytest.raises(ClusterError, match=f"{tmp_path}/cluster .*{words}.*jsvd snapshot"):
        load_snapshot(tmp_path / "cluster")


def test_a_name_that_is_not_utf_8_loads_from_a_file(tmp_path):
    save_snapshot(tmp_path / "cluster", offline_snapshot(default_projects={"ann\udcff": "ml\udcff"}))
    assert load_snapshot(tmp_path / "cluster").default_projects == {"ann\udcff": "ml\udcff"}


def test_a_missing_file_and_a_missing_program_are_named(tmp_path):
    with pytest.raises(ClusterError, match=r"cannot read the snapshot .*No such file"):
        load_snapshot(tmp_path / "none")
    with pytest.raises(ClusterError, match="qnothing is neither on PATH nor under"):
        Cell(str(tmp_path)).run("qnothing")


def test_programs_are_found_under_the_root_and_given_the_cell(tmp_path):
    for directory in ("bin/lx-any", "west/common"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "bin/lx-any/qwhere").write_text('#!/bin/sh\necho "$SGE_CELL $SGE_QMASTER_PORT $1"\n')
    (tmp_path / "bin/lx-any/qwhere").chmod(0o755)
    assert Cell(str(tmp_path), "west", 7).run("qwhere", "$x *") == "west 7 $x *\n"


def test_hosts_that_differ_only_in_load_rack_and_a_few_pages_of_memory_are_one_kind():
    snapshot = offline_snapshot(large_cluster(hosts=400))
    assert len(snapshot.hosts) == 400 and len(snapshot.kinds) == KINDS
    assert len(snapshot.host_groups["@rack3"].hosts) == 40 and len(snapshot.host_groups["@all"].hosts) == 400
    assert snapshot.hosts["NODE0021"].name == "node0021.cluster.example"


def test_host_names_keep_their_domain_where_the_cell_says_so():
    snapshot = offline_snapshot(ignore_fqdn=False, default_domain="lab.example")
    assert "fzn1.lab.example" in snapshot.hosts and "fzn1.other.example" not in snapshot.hosts


def test_a_queue_has_the_largest_limits_of_its_instances():
    queues = offline_snapshot().queues
    assert list(queues) == ["short.q", "long.q", "gpu.q", "himem.q"]
    long = queues["long.q"]
    assert (long.h_rt, long.h_vmem, long.s_rt, long.slots, long.total_slots) == (
        "7d",
        "32G",
        math.inf,
        12,
        36,
    )
    assert long.pes == ("hybrid", "mpi", "smp")


def test_a_queue_admits_by_primary_group_project_and_host():
    queues = offline_snapshot(changed("host", "fzb1", xuser_lists="guests")).queues
    assert not queues["himem.q"].admits("fzgus", "fzphys", None)
    assert queues["himem.q"].admits("fzeve", "fzphys", None) and queues["himem.q"].admits("fzbob", "x", None)
    assert not queues["himem.q"].admits("fzdan", "fzchem", None)
    assert not queues["himem.q"].admits("fzeve", "fzphys", "teach")
    assert not queues["gpu.q"].admits("fzgus", "fzext", None)
    assert queues["gpu.q"].admits("fzgus", "fzext", "ml")


@pytest.mark.parametrize(
    ("setting", "low", "high", "slots"),
    [
        ("min", 4, 9, 4),
        ("max", 4, 9, 9),
        ("avg", 4, 9, 6),
        ("7", 4, 9, 7),
        ("7", 4, 4, 4),
        ("max", 4, math.inf, 100),
    ],
)
def test_urgency_slots_of_a_range(setting, low, high, slots):
    assert (
        offline_snapshot(changed("pe", "mpi", urgency_slots=setting)).pes["mpi"].urgency(low, high) == slots
    )


def test_a_pe_is_kept_whole():
    pe = offline_snapshot(changed("pe", "hybrid", start_proc_args="/bin/go $pe_hostfile", newer="FALSE")).pes[
        "hybrid"
    ]
    assert (pe.slots_per_host, pe.single_host, pe.user_lists) == (4, False, ("physics",))
    assert (pe.start_proc_args, pe.stop_proc_args, pe.newer) == ("/bin/go $pe_hostfile", None, "FALSE")


def test_a_job_name_that_is_not_xml_does_not_hide_the_usage():
    summary = "".join(
        f"<{tag}>{value}</{tag}>"
        for tag, value in {"name": "a.q", "used": 1, "available": 1, "total": 2}.items()
    )
    summary += "<temp_disabled>0</temp_disabled><manual_intervention>0</manual_intervention>"
    job = "<JB_name>\x01\udcff</JB_name><JB_owner>ann</JB_owner><queue_name>a.q@n1</queue_name>"
    document = usage_document(
        0,
        f"<cluster_queue_summary>{summary}</cluster_queue_summary>",
        f'<job_list state="r">{job}</job_list>',
        "",
    )
    assert Usage.from_document(document).queues["a.q"].jobs_by_user == {"ann": 1}
