"""Scoped requests and bindings, edited by a policy, as a real Open Cluster Scheduler then holds them."""

import pytest

from tests.rig.cell import running_cell, shown_binding
from tests.rig.common import alive, wait_for
from tests.rig.daemon import running_daemon
from tests.rig.engine import ENGINE
from tests.rig.scopes import CASES, RESOURCES

pytestmark = pytest.mark.not_on("soge", reason="it has no scopes, and one form of binding")
before_9_1 = pytest.mark.not_on("ocs-9.1", "ocs-9.2", reason="9.0 has the older form of binding")
from_9_1 = pytest.mark.not_on("ocs-9.0", reason="9.0 has the older form of binding")

SHOWN = {
    "hard_resource_list": "l_hard",
    "master_hard_resource_list": "master_l_hard",
    "slave_hard_resource_list": "slave_l_hard",
    "hard_queue_list": "q_hard",
    "master_hard_queue_list": "masterq",
    "slave_hard_queue_list": "slave_q_hard",
}


@pytest.fixture(scope="module")
def site():
    with running_cell() as cell, running_daemon("", cell=cell) as daemon:
        cell.add_complexes("lic lic INT <= YES JOB 0 0", "scratch scratch MEMORY <= YES HOST 0 0")
        yield cell, daemon


def load(site, rule, engine="ocs"):
    site[1].load(f'[daemon]\nengine = "{engine}"\n{RESOURCES}[[rule]]\n{rule}\n')


def shown(site, rule, options, engine="ocs", side="server"):
    cell, daemon = site
    load(site, rule, engine)
    jsv = ["-jsv", daemon.shim] * (side == "client")
    return cell.show(cell.submit(*jsv, "-h", *options.split(), "job.sh"))


def lists(job):
    return {param: job[line] for line, param in SHOWN.items() if line in job}


@pytest.mark.parametrize("side", ["server", "client"])
@pytest.mark.parametrize(("action", "options", "expected"), CASES)
def test_each_edit_goes_to_a_scope_that_takes_it(site, side, action, options, expected):
    assert lists(shown(site, action, f"-pe smp 4 {options}", side=side)) == expected


def test_a_serial_job_has_its_master_queues_as_its_queues(site):
    assert lists(shown(site, "set.master_queues = 'all.q'", "")) == {"q_hard": "all.q"}


@pytest.mark.parametrize("options", ["-q all.q -masterq all.q", "-scope slave -q all.q", "-masterq all.q"])
def test_no_scope_gets_round_a_rule_on_queues(site, options):
    load(site, "when = \"'all.q' in queues\"\nreject = 'It is closed.'", "auto")
    assert "It is closed.\n" in site[0].qsub("-pe", "smp", 2, *options.split(), "job.sh").stderr


def test_a_pe_that_cannot_be_removed_is_the_rules_error(site):
    job = shown(site, "unset = 'pe'\non_error = 'skip'", "-pe smp 2 -masterq all.q")
    assert job["parallel environment"] == "smp range: 2"


@pytest.mark.parametrize("engine", ["auto", "soge", "univa", "ocs", "ocs-9.0", "ocs-9.1", "ocs-9.2"])
@pytest.mark.parametrize("options", ["", "-l h_rt=5"])
def test_no_setting_crashes_qmaster(site, engine, options):
    for rule in ("set.binding = 'linear:1'", "reject = '%s%s%s%s%s%s%s%n'"):
        load(site, rule, engine)
        assert site[0].qsub("-h", *options.split(), "job.sh").returncode in (0, 1) and alive(site[0].pid)


@pytest.mark.parametrize("side", ["server", "client"])
@pytest.mark.parametrize("engine", ["ocs", ENGINE.name])
def test_a_job_is_bound(site, engine, side):
    assert shown(site, "set.binding = 'linear:2'", "-l h_rt=5", engine, side)["binding"] == shown_binding(2)


@before_9_1
@pytest.mark.parametrize(
    ("engine", "options"), [("ocs-9.0", ""), ("soge", "-l h_rt=5"), ("auto", "-q all.q")]
)
def test_where_9_0_is_in_doubt_the_job_is_taken_unbound(site, engine, options):
    assert shown(site, "set.binding = 'linear:2'", options, engine)["binding"] == "NONE"


@before_9_1
def test_a_binding_that_the_client_would_remove_cannot_crash_the_server(site):
    rules = "when = \"side == 'client'\"\nunset = 'binding'\n[[rule]]\nwhen = \"side == 'server'\"\n"
    job = shown(site, f"{rules}set.binding = 'linear:2'", "-l h_rt=5 -binding linear:1", side="client")
    assert job["binding"] == "set linear:2"


@before_9_1
def test_a_job_whose_binding_a_rule_would_remove_cannot_crash_qmaster_when_resubmitted(site):
    cell, _ = site
    job = shown(site, "unset = 'binding'", "-l h_rt=5 -binding linear:1")
    load(site, "set.binding = 'linear:2'")
    assert cell.show(cell.must("qresub", job["job_number"]).split()[2])["binding"] == "set linear:2"


@from_9_1
@pytest.mark.parametrize(
    ("action", "options", "parts"),
    [
        ("set.binding = 'env linear:2T per slot'", "", "bamount=2 binstance=env btype=slot bunit=T"),
        ("set.params.bunit = 'T'\nset.params.bamount = '2'", "", "bamount=2 bunit=T"),
        ("set.params.bamount = '2'\nset.params.bunit = 'T'", "", "bamount=2 bunit=T"),
        ("set.params.bunit = 'S'", "-bamount 1", "bamount=1 bunit=S"),
        ("set.params.bfilter = 'SCc'\nset.binding = 'linear:1'", "", "bamount=1 bfilter=SCc btype=host"),
        ("set.binding = 'linear:1'", "-bamount 2 -bunit T -bfilter SCc", "bamount=1 bunit=C bfilter=SCc"),
        ("unset = 'binding'", "-bamount 2 -bunit T", "NONE"),
    ],
)
def test_a_binding_keeps_its_unit_and_options(site, action, options, parts):
    assert set(shown(site, action, options)["binding"].split(",")) >= set(parts.split())


def test_bind_makes_no_job_wait_on_a_host_with_more_slots_than_cores():
    with running_cell() as cell:
        cell.start_execd()
        cores = int(cell.must("qconf", "-se", "localhost").partition("m_core=")[2].split(",")[0].split()[0])

        def bindings(slots, *jobs):
            cell.must("qconf", "-mattr", "exechost", "complex_values", f"slots={slots}", "localhost")
            with running_daemon('[[rule]]\nuse = "bind"\n', cell=cell) as daemon:
                wait_for(lambda: daemon.status()["cluster"]["age"] is not None, "a snapshot")
                ids = [cell.submit("-q", "all.q", *job.split(), "-b", "y", "sleep", 60) for job in jobs]
            running = lambda: cell.must("qstat", "-s", "r").splitlines()[2:]  # noqa: E731
            wait_for(lambda: len(running()) == len(ids), "every job to start")
            found = [cell.show(job_id)["binding"] != "NONE" for job_id in ids]
            cell.clear()
            wait_for(lambda: not running(), "the jobs to end")
            return found

        is_advisory = ENGINE.is_one_of("ocs-9.0")
        assert bindings(cores + 2, f"-pe smp {cores + 1}", "") == [is_advisory] * 2
        assert bindings(cores, f"-pe smp {cores}") == [True]
