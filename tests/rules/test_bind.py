import functools

import pytest

from tests.rig.offline_cluster import changed, offline_snapshot
from tests.rig.policy import decide, edits, mistakes_of, policy_of
from tests.rig.simulated import example_cluster

example = functools.cache(offline_snapshot)


def text(options="", engine="soge"):
    options = ", ".join(filter(None, (options, "may_wait = true" * (engine == "ocs"))))
    return f'[daemon]\nengine = "{engine}"\n[[rule]]\nname = "cores"\nuse = "bind"\nwith = {{ {options} }}\n'


def decided(line, options="", engine="soge", cluster=example):
    cluster = cluster() if callable(cluster) else cluster
    return decide(text(options, engine), f"{line} job.sh", cluster=cluster)


def bound(*args, **options):
    decision = decided(*args, **options)
    assert decision.verdict in ("accept", "correct")
    return edits(decision).get("binding")


def in_form_of(engine, binding):
    """Where -par can change a job's slots on a host, a parallel job is bound per slot."""
    return "linear:1 per slot" if engine == "ocs" and binding not in (None, "linear:1") else binding


@pytest.mark.parametrize("engine", ["soge", "ocs"])
@pytest.mark.parametrize(
    ("line", "binding"),
    [
        ("", "linear:1"),
        ("-t 1-10", "linear:1"),
        ("-pe smp 6", "linear:6"),
        ("-pe 's*' 6", "linear:6"),
        ("-pe mpi 1", "linear:1"),
        ("-pe mpi_8 32", "linear:8"),
        ("-pe mpi_8 8-32", "linear:8"),
        ("-pe hybrid 16", "linear:4"),
        ("-pe mpi 16", None),
        ("-pe mpi 4-16", None),
        ("-pe mpi_rr 16", None),
        ("-pe 'mpi*' 16", None),
        ("-pe '[m' 16", None),
        ("-pe newer 4", None),
    ],
)
def test_binding_counts_the_slots_on_one_host(engine, line, binding):
    assert bound(line, engine=engine) == in_form_of(engine, binding)


@pytest.mark.parametrize("cluster", [example, None])
@pytest.mark.parametrize("slots", ["2-8", "2-"])
def test_a_range_is_bound_only_where_the_engine_binds_per_slot(cluster, slots):
    assert bound(f"-pe smp {slots}", cluster=cluster) is None
    assert bound(f"-pe smp {slots}", "cores_per_slot = 2", "ocs", cluster) == "linear:2 per slot"


def test_a_range_is_never_given_more_than_max_cores():
    assert bound("-pe smp 2-8", "max_cores = 8", "ocs") == "linear:1 per slot"
    assert bound("-pe smp 2-9", "max_cores = 8", "ocs") is None


@pytest.mark.parametrize("engine", ["soge", "ocs"])
def test_without_a_snapshot_only_the_named_pes_are_known_to_keep_to_one_host(engine):
    lines = ("", "-pe smp 4", "-pe threads 4", "-pe mpi_8 16")
    four = in_form_of(engine, "linear:4")
    assert [bound(line, "", engine, None) for line in lines] == ["linear:1", four, None, None]
    named = [bound(line, 'single_host = "omp, threads"', engine, None) for line in lines]
    assert named == ["linear:1", None, four, None]


def test_the_snapshot_outranks_a_name():
    assert (
        bound("-pe smp 4", cluster=offline_snapshot(changed("pe", "smp", allocation_rule="$fill_up"))) is None
    )


@pytest.mark.parametrize(
    ("line", "options", "binding"),
    [
        ("", "cores_per_slot = 2", "linear:2"),
        ("-pe mpi_8 16", "cores_per_slot = 2", "linear:16"),
        ("-pe smp 6", "cores_per_slot = 2, max_cores = 8", "linear:8"),
        ("-pe smp 3", "cores_per_slot = 2, max_cores = 8", "linear:6"),
        ("-pe smp 999999", "", "linear:99999"),
    ],
)
def test_the_options_scale_and_cap_the_cores(line, options, binding):
    assert bound(line, options) == binding


@pytest.mark.parametrize("binding", ["linear:2", "env linear:1", "striding:2:4", "explicit:0,0:0,1"])
def test_a_users_binding_is_left_alone(binding):
    assert edits(decided(f"-pe smp 4 -binding {binding}")) == {}


def test_check_says_why_a_job_is_not_bound():
    assert decided("-pe mpi 16").results[0].details == (
        "Not bound: the slots that mpi will put on each host are not known.",
    )


def test_the_rule_has_the_daemon_read_the_cluster():
    assert policy_of(text()).cluster is not None


@pytest.mark.parametrize(
    "options", ["cores_per_slot = 0", "max_cores = 0", "max_cores = 100000", "cores = 1"]
)
def test_a_bad_option_is_a_mistake(options):
    assert options.split()[0] in str(mistakes_of(text(options))[0])


def with_topology(topology):
    """The example cluster with hosts of 64 cores, but for one of gpu.q that has this topology."""
    objects = example_cluster()
    for host in objects["host"]:
        own = topology if host == "fzg1" else "S" + "C" * 64
        objects = changed("host", host, objects, load_values=f"m_topology={own}")
    return offline_snapshot(objects, engine="ocs")


@pytest.mark.parametrize(
    ("topology", "line", "is_bound"),
    [
        *[("S" + "C" * 64, "", True), ("SCTT", "", False), ("SCTT", "-q gpu.q", False)],
        *[("SCTT", "-q 'g*@*'", False), ("SCTT", "-q short.q", True)],
    ],
)
def test_where_a_binding_is_a_constraint_a_job_is_bound_only_if_every_slot_has_a_core(
    topology, line, is_bound
):
    decision = decided(line, engine="ocs-9.2", cluster=with_topology(topology))
    assert ("binding" in edits(decision)) == is_bound
    assert is_bound or "a host of gpu.q" in decision.results[0].details[0]


@pytest.mark.parametrize(
    ("load", "is_bound"),
    [("num_proc=64", True), ("num_proc=2", False), ("num_proc=64,m_topology=NONE", False)],
)
def test_a_host_that_is_down_counts_as_its_like_and_does_not_stop_all_binding(load, is_bound):
    objects = example_cluster()
    for host in objects["host"]:
        own = load if host == "fzg1" else "num_proc=64,m_topology=S" + "C" * 64
        objects = changed("host", host, objects, load_values=own)
    cluster = offline_snapshot(objects, engine="ocs")
    cluster.binding = cluster.binding._replace(on_any_host=False)  # as it is installed
    assert ("binding" in edits(decided("", engine="ocs-9.2", cluster=cluster))) == is_bound


def test_on_any_host_does_not_vouch_for_a_host_that_is_down():
    cluster = offline_snapshot(changed("host", "fzg1", example_cluster(), load_values="NONE"), engine="ocs")
    assert cluster.binding.on_any_host
    assert "binding" not in edits(decided("-q gpu.q", engine="ocs-9.2", cluster=cluster))


def test_with_no_snapshot_a_job_is_bound_only_where_that_cannot_make_it_wait():
    found = [bound("-l h_rt=5", "", engine, None) for engine in ("ocs-9.0", "ocs-9.1")]
    assert found == ["linear:1", None]


def test_check_says_why_9_0_does_not_bind_a_job():
    assert "-l or a -q" in decided("", engine="ocs-9.0", cluster=None).results[0].details[0]
