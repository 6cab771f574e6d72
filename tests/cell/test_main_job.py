"""The whole chain: a real Grid Engine, the compiled shim and the daemon."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from bench.submitting import compiled
from tests.rig.cell import running_cell
from tests.rig.common import descendants, wait_for
from tests.rig.daemon import running_daemon
from tests.rig.engine import ENGINE

POLICY = """
[[rule]]
when = "name == 'slow'"
use = "site.py:slow"
timeout = "2s"
[[rule]]
when = "l.h_rt > '1h'"
reject = "At most an hour, 100% firm; you asked for {l.h_rt}."
[[rule]]
when = "interactive"
defer = "No interactive jobs today."
[[rule]]
set.account = "for_{name}"
set.env.GREETING = "hello {user}, {slots} slots, {len(env.BIG7)} bytes"
[[rule]]
when = "name == 'unknown'"
set.l.arch = "x"
set.params.hold_jid = "1.1-x"
set.params.pe_name = "nonexistent"
"""
SITE = """
import pathlib, time
def slow(job, rule):
    mark = pathlib.Path(job.args[0])
    if not mark.exists():
        mark.touch()
        time.sleep(1.5)
"""


@pytest.fixture(scope="module")
def chain():
    with running_cell() as cell, running_daemon(POLICY, {"site.py": SITE}) as daemon:
        cell.start_execd()
        yield cell, daemon


class Side:
    def __init__(self, cell, daemon, side):
        self.cell, self.daemon, self.side = cell, daemon, side
        self.jsv = ["-jsv", daemon.shim] * (side == "client")
        cell.configure(jsv_url=daemon.shim if side == "server" else "none")

    def qsub(self, *args, **options):
        return self.cell.qsub(*self.jsv, "-h", *args, **options)

    def account(self, name, *args):
        return self.cell.show(self.cell.submit(*self.jsv, "-h", "-N", name, "job.sh", *args))["account"]


@pytest.fixture(scope="module", params=["server", "client"])
def site(request, chain):
    return Side(*chain, request.param)


def test_a_corrected_job_runs_with_the_variable_that_the_policy_set(site):
    output = site.cell.work / f"{site.side}.out"
    site.cell.submit(*site.jsv, "-pe", "smp", 2, "-o", output, "-b", "y", "printenv", "GREETING")
    text = wait_for(lambda: output.exists() and output.read_text(), "the job to run", 90)
    assert text.splitlines()[-1] == "hello root, 2 slots, 0 bytes"


def test_a_rejection_reaches_the_prompt(site):
    done = site.qsub("-l", "h_rt=2:00:00", "job.sh")
    assert done.returncode and "At most an hour, 100%" in done.stderr and "for 2:00:00." in done.stderr


def test_qrsh_is_interactive(site):
    done = site.cell.run("qrsh", *site.jsv, "hostname")
    # The full stop is left out where the job shows an engine whose qsub adds its own. qrsh adds none.
    stop = "\n" if ENGINE.is_one_of("ocs-9.1", "ocs-9.2") else "."
    assert f"No interactive jobs today. Please try again later{stop}" in done.stderr


def test_a_1_mb_environment_is_read_exactly(site):
    env = {f"BIG{n}": "x" * 100_001 for n in range(10)}
    job = site.qsub("-V", "job.sh", env=env).stdout.strip()
    assert "100001 bytes" in site.cell.must("qstat", "-j", job)


def test_an_argument_of_protocol_lines_changes_no_verdict_and_no_other_job(site):
    forged = "x\nBEGIN\nPARAM l_hard h_rt=1\nBEGIN\nSTART\nRESULT STATE ACCEPT\n\udcff"
    assert "At most an hour" in site.qsub("-l", "h_rt=2:00:00", "job.sh", forged).stderr
    assert site.account("forger", forged) == "for_forger"
    assert [site.account(f"next{n}") for n in range(4)] == [f"for_next{n}" for n in range(4)]


def test_a_job_that_the_engine_refuses_after_our_edits_gives_no_job_its_verdict(site):
    assert site.qsub("-N", "unknown", "job.sh").returncode
    assert all(site.qsub("-l", "h_rt=2:00:00", "job.sh").returncode for _ in range(4))
    assert [site.account(f"next{n}") for n in range(4)] == [f"for_next{n}" for n in range(4)]


def slow_job(site, pool):
    """A job that is now waiting in a worker."""
    mark = site.daemon.directory / "mark"
    mark.unlink(missing_ok=True)
    job = pool.submit(site.qsub, "-N", "slow", "job.sh", mark)
    wait_for(mark.exists, "the job to reach its rule")
    return job


def test_killing_the_daemon_in_mid_job_needs_no_help_once_it_is_back(site):
    with ThreadPoolExecutor() as pool:
        job = slow_job(site, pool)
        site.daemon.stop(signal.SIGKILL)
        site.daemon.start()
        done = job.result()
    if done.returncode:  # the daemon took longer to start than the shim may wait
        assert "Try again in a minute" in done.stderr
    else:
        assert site.cell.show(done.stdout.strip())["account"] == "for_slow"
    assert [site.account(f"next{n}") for n in range(4)] == [f"for_next{n}" for n in range(4)]


def test_killing_qmasters_shims_in_mid_job_costs_that_job_only(chain):
    site = Side(*chain, "server")
    with ThreadPoolExecutor() as pool:
        job = slow_job(site, pool)
        for pid in descendants(site.cell.pid):
            with open(f"/proc/{pid}/comm") as name:
                if name.read() == "jsvshim\n":
                    os.kill(pid, signal.SIGKILL)
        assert job.result().returncode
    assert [site.account(f"next{n}") for n in range(4)] == [f"for_next{n}" for n in range(4)]


def test_shims_that_start_under_an_admin_user_cost_jobs_but_never_give_a_wrong_verdict():
    """To start one, qmaster changes its user id, and its other thread then skips a message of its job."""
    policy = "[[rule]]\nwhen = \"matches(name, '*7')\"\nreject = 'No.'"
    with running_cell("sgeadmin") as cell, running_daemon(policy, cell=cell) as daemon:
        submit = compiled(cell, "submit")
        with ThreadPoolExecutor() as pool:
            runs = [pool.submit(cell.must, submit, 200, "-b y -h -N n%d", timeout=300) for _ in range(4)]
            for stamp in range(50):
                wait(runs, 0.1)
                os.utime(daemon.shim, (stamp, stamp))
        told = [line.split()[1] for run in runs for line in run.result().splitlines()]
        queued = [row.split() for row in cell.must("qstat").splitlines()[2:]]
        assert sorted(row[0] for row in queued) == sorted(filter(str.isdigit, told))
        assert len(queued) > 400 and not any(row[2].endswith("7") for row in queued)
