"""Other readers of the snapshot, through real qsub and the daemon: `bind`, expressions and Python rules."""

import pytest

from tests.rig.common import free_port, wait_for
from tests.rig.daemon import running_daemon
from tests.rig.simulated import schedule, simulated_cell

SLEEP = ("-b", "y", "sleep", "3600")
BIND = '[[rule]]\nname = "cores"\nuse = "bind"\n'
READERS = """
[cluster]
refresh = "0.3s"
usage_refresh = "0.1s"

[[rule]]
name = "expression"
when = "pe is not None"
set.ac.hosts = "{slots // cluster.pes[pe].slots_per_host}"
set.ac.longest = "{cluster.queues['long.q'].h_rt:s}"

[[rule]]
name = "python"
use = "site.py:describe"
"""
SITE = """
def describe(job, rule):
    cluster = rule.cluster
    if cluster is None:
        rule.defer("No snapshot.")
    elif job.pe:
        pe = cluster.pes[job.pe]
        job.ac["pe"] = f"{pe.allocation_rule}/{pe.slots}/{pe.urgency(job.slots, job.max_slots)}"
        job.ac["busy"] = str(cluster.usage.queues["short.q"].used if cluster.usage else "unknown")
"""


def cluster_status(daemon):
    with daemon.connect() as client:
        return client.control("status")[1]["cluster"]


@pytest.fixture(scope="module")
def site():
    with simulated_cell() as cell, running_daemon(BIND, {"site.py": SITE}, cell=cell) as daemon:
        yield cell, daemon


def loaded(site, policy):
    cell, daemon = site
    cell.clear()
    daemon.load(policy)
    wait_for(lambda: cluster_status(daemon)["usable"], "a snapshot")
    return site


@pytest.mark.not_on("ocs", reason="these are Son of Grid Engine's bindings")
@pytest.mark.parametrize(
    ("line", "binding"),
    [
        ("", "set linear:1"),
        ("-pe smp 6", "set linear:6"),
        ("-pe mpi_8 32", "set linear:8"),
        ("-pe mpi 16", "NONE"),
        ("-pe smp 2-8", "NONE"),
        ("-pe smp 4 -binding env striding:2:4", "env striding:2:4"),
    ],
)
def test_qmaster_holds_the_binding_for_the_pes_allocation_rule(site, line, binding):
    cell, _ = loaded(site, BIND)
    assert cell.show(cell.submit(*line.split(), *SLEEP, user="fzann")).get("binding", "NONE") == binding


@pytest.mark.not_on("ocs", reason="the daemon would take its dialect from the cell")
def test_binding_is_written_in_each_engines_dialect(site):
    _, daemon = loaded(site, BIND)
    wide = {"pe_name": "mpi_8", "pe_min": 16, "pe_max": 16}
    ocs = {"bamount": 0, "btype": "slot", "bunit": "C", "binstance": "set"}
    assert sorted(daemon.verify(**wide).lines) == [
        "PARAM binding_amount 8",
        "PARAM binding_strategy linear_automatic",
        "PARAM binding_type set",
    ]
    loaded(site, BIND + "with.may_wait = true\n")
    assert daemon.verify(**wide, **ocs).lines == ["PARAM bamount 1"]
    assert daemon.verify(pe_name="smp", pe_min=2, pe_max=8, **ocs).lines == ["PARAM bamount 1"]


def test_expressions_and_python_rules_follow_the_configuration_and_the_usage(site):
    cell, _ = loaded(site, READERS)

    def context():
        job = cell.submit("-h", "-pe", "mpi_8", "16-32", *SLEEP, user="fzann")
        return dict(pair.split("=") for pair in cell.show(job)["context"].split(","))

    wait_for(lambda: context()["busy"] == "0", "the usage")
    assert context() == {"hosts": "2", "longest": "604800", "pe": "8/999/16", "busy": "0"}
    cell.must("qconf", "-mattr", "pe", "urgency_slots", "max", "mpi_8")
    cell.submit("-q", "short.q", *SLEEP, user="fzann")
    schedule(cell)
    wait_for(lambda: {"pe": "8/999/32", "busy": "1"}.items() <= context().items(), "the changes")


def test_with_qmaster_unreachable_from_the_start_every_rule_answers(site):
    cell, _ = site
    unreachable = f"[cluster]\nport = {free_port()}\n"
    fit = '[[rule]]\nname = "fit"\nuse = "can-run"\n'
    job = {"pe_name": "smp", "pe_min": 999, "pe_max": 999}
    with running_daemon(unreachable + fit + BIND, {"site.py": SITE}, env=cell.env) as daemon:
        assert "check that qmaster is running" in wait_for(
            lambda: cluster_status(daemon)["error"], "an error"
        )
        reply = daemon.verify(**job)
        assert reply.state == "CORRECT" and "PARAM binding_amount 999" in reply.lines
        assert daemon.metric("jsvd_cluster_snapshot_usable") == 0
        daemon.load(READERS.replace("[cluster]\n", unreachable))
        assert daemon.verify(**job).state == "REJECT_WAIT"
        assert "No snapshot." in daemon.verify().text
