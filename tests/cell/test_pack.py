"""`pack` through real qsub, the shim and the daemon, with the real scheduler over simulated hosts."""

import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta

import pytest

from tests.rig.cell import shown_time
from tests.rig.common import wait_for
from tests.rig.daemon import running_daemon
from tests.rig.routing import plain_cluster
from tests.rig.simulated import jobs, schedule, simulated_cell

QUEUES = {"a.q": {"slots": 10}, "b.q": {"slots": 15, "hostlist": "fzn2"}, "c.q": {"slots": 40}}
SLEEP = ("-b", "y", "sleep", "3600")
PROBE = """
[[rule]]
when = "name == 'probe'"
reject = "{'unread' if cluster.usage is None else 'read'}"
"""


@pytest.fixture(scope="module")
def site():
    with simulated_cell(plain_cluster(QUEUES)) as cell, running_daemon("", cell=cell) as daemon:
        yield cell, daemon


@pytest.fixture
def cell(site):
    yield site[0]
    site[0].clear()
    if site[0].engine == "ocs-9.0":  # its qstat shows a job deleted by force until the scheduler's next run
        schedule(site[0])
    wait_for(lambda: not site[0].job_ids(), "the jobs to go")


@pytest.fixture
def daemon(site):
    return site[1]


def load(daemon, options="", usage_refresh="9m"):
    """A new rule, with a reading of the cluster that was begun after this call."""
    daemon.load("")
    daemon.load(
        f'[cluster]\nusage_refresh = "{usage_refresh}"\n{PROBE}[[rule]]\nname = "route"\nuse = "pack"\n'
        f"[rule.with]\nqueues = {list(QUEUES)}\n{options}\n"
    )
    wait_for(lambda: daemon.verify(N="probe").text.startswith("read"), "a reading of the cluster's usage")


def queue_of(cell, *options):
    return cell.show(cell.submit(*options, *SLEEP))["hard_queue_list"]


def prime_now():
    """Prime time from an hour ago until about three hours from now, and that end."""
    closes = (datetime.now() + timedelta(hours=3)).replace(second=0, microsecond=0)
    return f'prime = "{closes - timedelta(hours=4):%a %H:%M}-{closes:%H:%M}"', closes


def test_a_burst_of_100_jobs_fills_the_queues_in_order_and_all_start(cell, daemon):
    load(daemon)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: cell.submit("-N", f"j{number}", *SLEEP), range(100)))
    wait_for(lambda: schedule(cell) or all(jobs(cell).values()), "all jobs to start")
    running = Counter(re.findall(r"<queue_name>([^@<]+)@", cell.must("qstat", "-xml")))
    assert running == {"a.q": 20, "b.q": 15, "c.q": 65}


def test_a_queue_that_is_really_full_or_disabled_is_passed_over_and_why_says_so(cell, daemon):
    load(daemon)
    assert queue_of(cell, "-pe", "mpi", "20") == "a.q"
    wait_for(lambda: schedule(cell) or all(jobs(cell).values()), "the job to start")
    cell.must("qmod", "-d", "b.q")
    try:
        load(daemon)
        job_id = cell.submit(*SLEEP)
    finally:
        cell.must("qmod", "-e", "b.q")
    assert cell.show(job_id)["hard_queue_list"] == "c.q"
    told = wait_for(
        lambda: (done := daemon.command("why", job_id)).returncode == 0 and done.stdout, "the history"
    )
    for line in ("a.q: not now: it has 0 slots free, and", "b.q: not now: it is disabled", "c.q: chosen"):
        assert line in told


def test_a_long_job_in_prime_time_shows_its_start_in_qstat_and_waits_for_it(cell, daemon):
    prime, closes = prime_now()
    load(daemon, f'{prime}\nprime_runtime = "30m"')
    long, short = (cell.submit("-N", f"m{m}", "-l", f"h_rt={m * 60}", *SLEEP) for m in (600, 30))
    start = shown_time(cell.show(long)["execution_time"])
    assert start.timestamp() == closes.timestamp() - 1800
    assert "execution_time" not in cell.show(short)
    wait_for(lambda: schedule(cell) or jobs(cell)["m30"], "the short job to start")
    assert not jobs(cell)["m600"]


@pytest.mark.parametrize("day", ["01-31", "07-15", "12-31"])
def test_the_users_own_start_and_the_one_set_keep_their_month(cell, daemon, day):
    day = date.fromisoformat(f"{date.today().year + 1}-{day}")
    load(daemon, f'dedicated = "{day} 08:00-24:00"')
    shown = cell.show(cell.submit("-a", f"{day:%Y%m%d}0730", "-l", "h_rt=3600", *SLEEP))
    assert shown_time(shown["execution_time"]).ctime() == (day + timedelta(days=1)).ctime()


def test_a_queue_is_idle_for_as_long_as_the_readings_say_though_no_job_came_to_see_them(cell, daemon):
    load(daemon, f'{prime_now()[0]}\nprime_runtime = 0\nearly_nonprime = "5h"\nidle_for = "4s"', "0.2s")
    read = time.time()
    wait_for(lambda: time.time() > read + 4, "idle_for to pass")
    first, second = (cell.show(cell.submit("-q", "a.q", "-l", "h_rt=60", *SLEEP)) for _ in range(2))
    assert "execution_time" not in first and "execution_time" not in second


def test_qmaster_takes_the_hosts_that_are_left_of_a_wildcard(cell, daemon):
    load(daemon)
    assert queue_of(cell, "-q", "*@fzn1,*@fzn2", "-pe", "smp", "12") == "b.q@fzn2"
    assert queue_of(cell, "-q", "*@fzn1", "-pe", "smp", "12") == "c.q@fzn1"
    assert queue_of(cell, "-l", "q=c.q") == "c.q"


def test_a_job_that_fits_nowhere_reads_why_at_the_prompt(cell, daemon):
    load(daemon, 'max_runtime = "1h"')
    done = cell.qsub("-l", "h_rt=2:00:00", *SLEEP)
    assert done.returncode != 0
    assert "a.q: it takes a runtime of at most 1:00:00, not h_rt=2:00:00" in done.stderr


@pytest.mark.not_on("soge", "ocs-9.0", reason="its qsub has no -par")
def test_a_job_that_fits_only_with_par_is_routed_and_starts(cell, daemon):
    load(daemon)
    assert queue_of(cell, "-N", "spread", "-pe", "smp", "60", "-par", "30") == "c.q"
    wait_for(lambda: schedule(cell) or jobs(cell)["spread"], "the job to start")
    assert "No queue takes this job" in cell.qsub("-pe", "smp", "600", *SLEEP).stderr
