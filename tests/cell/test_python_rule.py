"""Python rules and lookups behind a real qmaster."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig.cell import running_cell, shown_binding
from tests.rig.common import wait_for
from tests.rig.daemon import running_daemon
from tests.rig.engine import ENGINE

POLICY = """
lookup.accounts = { file = "accounts.csv", key = "user", value = "account" }

[[rule]]
name = "site"
use = "site.py:judge"
timeout = 2.4
"""
SITE = """
import os, pathlib, time

def judge(job, rule):
    if job.name == "hangs":
        pathlib.Path("hanging").touch()
        time.sleep(600)
    if job.name == "crashes":
        os.abort()
    if job.name == "unwanted":
        rule.reject(f"Not {job.name}, {job.user}.")
    print("judging", job.name)
    job.account = rule.lookup.accounts[job.user]
    job.l["h_rt"] = job.l.get("h_rt", 1800) * 2
    job.l.pop("h_data", None)
    job.queues += ("all.q",)
    job.ac["side"] = job.side
    job.env["THREADS"] = str(job.slots)
    job.env.pop("TOKEN", None)
    job.binding = f"linear:{job.slots}"
"""
FILES = {"site.py": SITE, "accounts.csv": "\ufeffuser;account\r\nroot;physics\r\n\r\nnobody;guests\r\n"}


@pytest.fixture(scope="module")
def cell():
    with running_cell() as started:
        yield started


@pytest.fixture(scope="module", autouse=True)
def daemon(cell):
    with running_daemon(f'daemon.engine = "{ENGINE.name}"{POLICY}', FILES, cell) as started:
        yield started


def test_its_edits_are_in_the_job(cell):
    shown = cell.show(
        cell.submit("-pe", "smp", "2", "-l", "h_rt=0:10:00,h_data=1G", "-v", "TOKEN=x", "job.sh")
    )
    assert (shown["account"], shown["hard resource_list"]) == ("physics", "h_rt=1200")
    assert (shown["hard_queue_list"], shown["context"]) == ("all.q", "side=server")
    assert shown["binding"] == shown_binding(2)
    assert "THREADS=2" in shown["env_list"] and "TOKEN" not in shown["env_list"]


def test_it_serves_an_untrusted_users_client_jsv(cell, daemon):
    cell.configure(jsv_url="none")
    try:
        shown = cell.show(cell.submit("-jsv", daemon.shim, "job.sh", user="nobody"))
    finally:
        cell.configure(jsv_url=daemon.shim)
    assert (shown["account"], shown["context"]) == ("guests", "side=client")


def test_the_submitter_reads_its_reason(cell):
    assert "Not unwanted, root." in cell.qsub("-N", "unwanted", "job.sh").stderr


def test_a_crash_defers_one_job(cell):
    assert "rule site failed. Please try again later" in cell.qsub("-N", "crashes", "job.sh").stderr
    cell.submit("job.sh")


def test_jobs_are_taken_while_another_jobs_rule_hangs(cell, daemon):
    with ThreadPoolExecutor() as threads:
        hung = threads.submit(cell.qsub, "-N", "hangs", "job.sh")
        wait_for((daemon.directory / "hanging").exists)
        for _ in range(3):
            cell.submit("job.sh")
        assert not hung.done()
        assert "could not be checked" in hung.result().stderr
    daemon.wait_for_log("site.py:7 in judge")
