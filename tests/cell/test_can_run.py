"""`can-run` through real qsub, the shim and the daemon, on the example cluster."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig.accounts import HOSTS
from tests.rig.common import descendants, wait_for
from tests.rig.daemon import jsvd, running_daemon
from tests.rig.simulated import cases, drain, jobs, schedule, simulated_cell

SLEEP = ("-b", "y", "sleep", "3600")
TOO_WIDE = ("-pe", "smp", "9", "-q", "gpu.q", "-P", "ml")


def policy(narrow="false", cluster=""):
    options = f"with.narrow_queues = {narrow}\nwith.assume_no_par = true"
    return f'[cluster]\n{cluster}\n[[rule]]\nname = "fit"\nuse = "can-run"\n{options}\n'


def status(daemon):
    with daemon.connect() as client:
        return client.control("status")[1]["cluster"]


def load(daemon, text):
    daemon.load(text)
    wait_for(lambda: status(daemon)["usable"], "a snapshot")


@pytest.fixture(scope="module")
def site():
    with simulated_cell() as cell, running_daemon(policy(), cell=cell) as daemon:
        yield cell, daemon


@pytest.fixture
def cell(site):
    yield site[0]
    site[0].clear()


@pytest.fixture
def daemon(site):
    load(site[1], policy())
    return site[1]


@pytest.mark.parametrize("side", ["server", "client"])
def test_only_jobs_that_never_run_are_rejected_and_each_with_its_cause(cell, daemon, side):
    client = ("-jsv", daemon.shim) if side == "client" else ()
    wrong = []
    for case in cases():
        before = daemon.metric("jsvd_submissions_total", verdict="reject", side=side) if case["named"] else 0
        done = cell.qsub(*client, *case["args"], *SLEEP, user=case["user"])
        said = " ".join(done.stderr.split())
        if case["truth"] == "qmaster-rejects":
            right = done.returncode != 0
        elif case["truth"] == "runs" or "QUIRK-B" in case["cause"]:
            right = done.returncode == 0
        else:
            right = done.returncode != 0 and "can never run" in said and case["named"] in said
            right &= daemon.metric("jsvd_submissions_total", verdict="reject", side=side) == (before or 0) + 1
        if not right:
            wrong.append((case["id"], case["qsub_args"], said))
    assert wrong == []


def test_a_rejection_reads_as_cause_and_remedy(cell, daemon):
    said = " ".join(cell.qsub(*TOO_WIDE, *SLEEP, user="fzann").stderr.split())
    assert (
        "smp 9 can never run in gpu.q: quota host_share/gpu_hosts allows 8 slots on a host. "
        "Ask for at most 8 slots."
    ) in said


def test_jobs_that_the_scheduler_would_starve_run_with_narrow_queues(cell, daemon):
    starved = [case for case in cases() if case["cause"].startswith("QUIRK-B")]
    never = {case["id"] for case in starved if case["truth"] == "never"}

    def started():
        for case in starved:
            cell.submit("-N", case["id"], *case["args"], *SLEEP, user=case["user"])
        return drain(cell)

    assert never and not started() & never
    cell.clear()
    load(daemon, policy(narrow="true"))
    assert started() == {case["id"] for case in starved}


def test_a_change_to_the_cluster_is_followed(cell, daemon):
    load(daemon, policy(cluster='refresh = "0.2s"'))
    line = ("-q", "short.q", "-l", "h_rt=5:00:00", *SLEEP)
    assert cell.qsub(*line, user="fzann").returncode
    cell.must("qconf", "-mattr", "queue", "h_rt", "5:00:00", "short.q")
    try:
        wait_for(lambda: cell.qsub(*line, user="fzann").returncode == 0, "the new limit")
    finally:
        cell.must("qconf", "-mattr", "queue", "h_rt", "4:00:00", "short.q")
        wait_for(lambda: cell.qsub(*line, user="fzann").returncode, "the old limit")


def test_names_newer_than_the_snapshot_and_disabled_queues_are_no_cause(cell, daemon):
    load(daemon, policy(cluster='refresh = "9m"'))
    cell.must("qmod", "-d", "*")
    queue = cell.must("qconf", "-sq", "short.q").replace("short.q", "new.q").replace("4:00:00", "INFINITY")
    cell.load("-Aq", queue)
    try:
        cell.submit("-q", "new.q", "-l", "h_rt=999:00:00", *SLEEP, user="fzann")
        cell.submit("-q", "long.q", *SLEEP, user="fzann")
    finally:
        cell.clear()
        cell.must("qconf", "-dq", "new.q")
        cell.must("qmod", "-e", "*")


def test_eight_submitters_get_their_verdicts_during_constant_refreshes(cell, daemon):
    load(daemon, policy(cluster='refresh = "0.05s"\nusage_refresh = "0.05s"'))
    refreshed = set()

    def submit(number):
        done = cell.qsub(*(TOO_WIDE if number % 2 else ()), *SLEEP, user="fzann", timeout=30)
        return "can never run" in done.stderr if number % 2 else done.returncode == 0

    def round_of_eight():
        assert all(pool.map(submit, range(32)))
        refreshed.update(descendants(daemon.process.pid))
        return len(refreshed) > 3 and status(daemon)["error"] is None

    with ThreadPoolExecutor(8) as pool:
        wait_for(round_of_eight, "refreshes beside the submissions", 60)


def test_with_qmaster_stopped_the_last_snapshot_answers_until_it_is_stale(cell, daemon):
    job = {"USER": "fzann", "GROUP": "fzphys", "pe_name": "smp", "pe_min": 33, "pe_max": 33}
    settings = 'refresh = "0.2s"\ntimeout = "1s"\nmax_age = "{}"'
    load(daemon, policy(cluster=settings.format("10m")))
    os.kill(cell.pid, signal.SIGSTOP)
    try:
        wait_for(lambda: "gave no answer in 1 s" in (status(daemon)["error"] or ""), "a refresh to fail")
        assert daemon.verify(**job).state == "REJECT"
        assert daemon.metric("jsvd_cluster_snapshot_age_seconds") > 1
        daemon.load(policy(cluster=settings.format("1s")))
        assert daemon.verify(**job).state == "ACCEPT"
    finally:
        os.kill(cell.pid, signal.SIGCONT)
    load(daemon, policy())
    assert daemon.verify(**job).state == "REJECT"


def test_a_full_quota_is_not_now_in_check_and_why(cell, daemon, scratch):
    cell.submit("-pe", "mpi", "11", *SLEEP, user="fzcat")
    schedule(cell)
    wait_for(lambda: any(jobs(cell).values()), "the job to start")
    words = "not now: quota user_slots/student has 11 of 12 slots in use"

    saved = daemon.command("snapshot", scratch / "cluster.json", "--json")
    assert json.loads(saved.stdout)["hosts"] == len([host for host in HOSTS if host < "fzx"]) + 1
    check = ("check", "--cluster", scratch / "cluster.json", "--user", "fzcat", "--")
    checked = daemon.command(*check, "-pe", "smp", "2", *SLEEP)
    said = " ".join(checked.stdout.split())
    assert checked.returncode == 0 and words in said
    assert "short.q: fits" in said and "long.q: no: long.q is closed to the access list students" in said
    assert "not now" not in daemon.command(*check, *SLEEP).stdout

    load(daemon, policy(cluster='usage_refresh = "0.1s"'))

    def why():
        job_id = cell.submit("-pe", "smp", "2", *SLEEP, user="fzcat")
        return wait_for(lambda: (done := daemon.command("why", job_id)).returncode == 0 and done.stdout)

    wait_for(lambda: words in " ".join(why().split()), "the usage to be read")


def test_snapshot_says_what_is_wrong_and_keeps_the_old_file(cell, scratch):
    (scratch / "old").write_text("kept")
    done = jsvd("snapshot", scratch / "old")
    assert done.returncode == 1 and "no Grid Engine cell at /nonexistent/default" in done.stderr
    assert (scratch / "old").read_text() == "kept"
    done = jsvd("snapshot", scratch / "no/such", env=cell.env)
    assert done.returncode == 2 and "cannot write the snapshot" in done.stderr


def test_the_policy_names_the_cell_for_snapshot(cell, scratch):
    (scratch / "policy.toml").write_text(policy(cluster=f'root = "{cell.root}"\nport = {cell.port}'))
    done = jsvd("snapshot", "-c", scratch / "policy.toml", scratch / "cluster.json")
    assert done.returncode == 0 and "queues 4" in done.stderr
