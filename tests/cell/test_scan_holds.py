"""`[scan]` in the daemon, and its holds, on a real cell."""

import json
import signal
import time

import pytest

from tests.rig.cell import running_cell
from tests.rig.common import free_port, wait_for
from tests.rig.daemon import running_daemon
from tests.rig.scans import ALLOWED, DAY_AT_MOST, held, last_scan, rescan, scan_since

HOLD = DAY_AT_MOST + '[scan]\nevery = "1h"\naction = "hold"\n'


@pytest.fixture(scope="module")
def site():
    with running_cell() as cell, running_daemon(HOLD, cell=cell) as daemon:
        yield cell, daemon


@pytest.fixture
def cell(site):
    site[0].configure(jsv_allowed_mod=ALLOWED)
    yield site[0]
    site[0].clear()


@pytest.fixture
def daemon(site):
    site[1].policy.write_text(HOLD)
    return site[1]


def raised(cell, *options):
    job = cell.submit(*options, "job.sh", user="nobody")
    cell.must("qalter", "-l", "h_rt=100:00:00", job, user="nobody")
    return job


def put_right(cell, *jobs):
    for job in jobs:
        cell.must("qalter", "-l", "h_rt=2:00:00", job, user="nobody")


def restart(daemon, how):
    daemon.stop(how)
    now = time.time()
    daemon.start()
    return scan_since(daemon, now)


def test_a_job_is_held_and_is_released_once_put_right_even_after_a_kill(cell, daemon):
    job, stranded = raised(cell), cell.submit("-pe", "smp", "1000", "job.sh")
    assert rescan(daemon, HOLD.replace('"hold"', '"report"'))["findings"]["violates"] == 1
    assert held(cell) == set()
    assert rescan(daemon, HOLD)["held"] == [int(job)] and held(cell) == {job}
    counts = [
        daemon.metric("jsvd_queued_findings", finding=kind) for kind in ("violates", "stranded", "starving")
    ]
    assert counts == [1, 1, 0] and "1 violates, 1 stranded; 1 held" in daemon.command("status").stdout
    assert restart(daemon, signal.SIGKILL)["held"] == [int(job)]
    put_right(cell, job)
    assert restart(daemon, signal.SIGTERM)["held"] == [] and held(cell) == set()
    assert {*cell.job_ids()} == {job, stranded} and f"job {job} of nobody no longer violates" in daemon.log


def test_an_administrators_hold_is_never_lifted(cell, daemon):
    before, after, with_the_fix, operator, again = (raised(cell) for _ in range(5))
    array, innocent = raised(cell, "-t", "1-9:2"), cell.submit("job.sh")
    cell.must("qhold", "-h", "s", before, innocent, f"{array}.5")
    assert rescan(daemon)["held"] == list(map(int, (after, with_the_fix, operator, again, array)))
    cell.must("qhold", "-h", "s", after)
    cell.must("qhold", "-h", "o", operator)
    cell.must("qrls", "-h", "s", again)
    cell.must("qhold", "-h", "s", again)
    rescan(daemon)
    cell.must("qhold", "-h", "s", with_the_fix)
    put_right(cell, before, after, with_the_fix, operator, again, array)
    scan = rescan(daemon)
    assert held(cell) == {before, after, with_the_fix, again, innocent, f"{array}.5"}
    assert held(cell, "o") == {operator}
    assert scan["left"] == list(map(int, (after, with_the_fix, again))) and f"qrls -h s {after}" in daemon.log
    assert daemon.metric("jsvd_queued_holds", state="left") == 3


def test_a_job_that_an_administrator_released_is_held_again_only_if_it_changes(cell, daemon):
    job = raised(cell)
    rescan(daemon)
    cell.must("qrls", "-h", "s", job)
    assert rescan(daemon)["held"] == rescan(daemon)["held"] == [] and held(cell) == set()
    cell.must("qalter", "-l", "h_rt=200:00:00", job, user="nobody")
    rescan(daemon)
    assert held(cell) == {job}


def test_over_max_holds_none_is_held_but_holds_are_still_lifted(cell, daemon):
    first = raised(cell)
    rescan(daemon, HOLD + "max_holds = 1\n")
    assert held(cell) == {first}
    raised(cell), raised(cell), put_right(cell, first)
    assert rescan(daemon)["withheld"] == 2 and held(cell) == set()
    assert daemon.metric("jsvd_queued_holds", state="withheld") == 2 and "more than max_holds" in daemon.log


def test_a_kill_between_storing_a_hold_and_confirming_it_leaves_it_to_an_administrator(cell, daemon):
    job = raised(cell)
    rescan(daemon)
    path = daemon.state_dir / "holds.json"
    path.write_text(path.read_text().replace('"held"', '"holding"'))
    put_right(cell, job)
    # Had the kill come before qhold, and an administrator's hold after it, all would look just like this.
    assert restart(daemon, signal.SIGKILL)["left"] == [int(job)] and held(cell) == {job}


def test_one_qalter_with_two_changes_does_not_hide_an_administrators_hold(cell, daemon):
    job = raised(cell)
    rescan(daemon)
    cell.must("qhold", "-h", "s", job)
    cell.must("qalter", "-h", "u", "-l", "h_rt=2:00:00", job, user="nobody")
    assert rescan(daemon)["left"] == [int(job)] and held(cell) == {job}


@pytest.mark.parametrize(("text", "cause"), [('{"version": 2}', "upgrade jsvd"), ('{"jobs', "is damaged")])
def test_holds_that_cannot_be_read_are_left_alone(cell, daemon, text, cause):
    raised(cell)
    path = daemon.state_dir / "holds.json"
    path.write_text(text)
    try:
        scan = rescan(daemon)
        assert cause in scan["error"] and scan["findings"]["violates"] == 1
        assert held(cell) == set() and path.read_text() == text
    finally:
        path.unlink()


def test_doctor_and_the_scan_say_when_holds_are_not_allowed(cell, daemon):
    def checks():
        findings = json.loads(daemon.command("doctor", "--json").stdout)["findings"]
        return [(one["level"], one["text"]) for one in findings if one["check"] == "holds"]

    assert [level for level, _ in checks()] == ["ok"]
    job = raised(cell)
    cell.configure(jsv_allowed_mod="l_hard,global_l_hard")
    assert checks() == [("error", "jsv_allowed_mod lacks h, so qmaster refuses every qhold and qrls.")]
    assert "jsv_allowed_mod" in rescan(daemon)["error"] and daemon.metric("jsvd_scan_last_successful") == 0
    cell.configure(jsv_allowed_mod=ALLOWED)
    cell.must("qhold", "-h", "s", job)
    put_right(cell, job)
    assert rescan(daemon)["error"] is None and held(cell) == {job}
    daemon.stop()  # doctor then asks about the service's user
    try:
        assert checks() == [
            ("error", 'action = "hold" needs system holds, and the daemon\'s user jsvd is not a manager.')
        ]
    finally:
        daemon.start()


def test_with_qmaster_down_there_are_no_findings_and_no_holds(cell, daemon):
    job = raised(cell)
    rescan(daemon)
    put_right(cell, job)
    daemon.load(f"{HOLD}[cluster]\nport = {free_port()}\n")
    wait_for(lambda: last_scan(daemon)["error"], "the scan to fail")
    assert daemon.metric("jsvd_queued_findings") == 0 and held(cell) == {job}
    assert (
        "no findings and no holds: the snapshot of the cluster is missing" in daemon.command("status").stdout
    )
    daemon.load(HOLD)
    wait_for(lambda: held(cell) == set(), "the release")
