"""Nothing is counted, or shown as answered, that the shim did not get."""

import select
import signal
import subprocess

import pytest

from tests.history.tools import ask, data, text
from tests.rig.common import wait_for
from tests.rig.daemon import job_bytes, running_daemon
from tests.rig.shim import install_shim

LIMIT = '[[rule]]\nuse = "rate-limit"\nwith = { limit = 1, window = "1h" }\n'
SLOW = """
import os, time

def slow(job, rule):
    open(rule.options["dir"] + "/started", "w").close()
    while job.name == "slow" and not os.path.exists(rule.options["dir"] + "/go"):
        time.sleep(0.01)
"""


def through_shim(daemon, on_failure, **job):
    settings = {"socket": daemon.socket, "timeout_ms": 100, "on_failure": on_failure, "handshake": "plain"}
    shim = install_shim(daemon.directory / "impatient", **settings)
    messages = b"START\n" + job_bytes(**job).replace(b"\0", b"\n") + b"\nBEGIN\nQUIT\n"
    (daemon.directory / "messages").write_bytes(messages)
    with open(daemon.directory / "messages") as file:
        return subprocess.run([shim], stdin=file, capture_output=True, text=True, timeout=30).stdout


def assert_unanswered(daemon, job_id, answered=0):
    wait_for(lambda: daemon.metric("jsvd_unanswered_total", side="server") == 1, "the job to be recorded")
    output = text("why", job_id, daemon=daemon)
    assert "was not answered in time." in output
    assert not any(word in output for word in ("accepted", "rejected", "deferred", "Rule "))
    assert data("why", job_id, daemon=daemon)["verdict"] == "unanswered"
    assert daemon.metric("jsvd_submissions_total") == answered
    daemon.wait_for_log(f"job {job_id} of root: not answered in time")


@pytest.mark.parametrize(("on_failure", "rule"), [("defer", ""), ("accept", '[[rule]]\nreject = "No."\n')])
def test_the_shim_gives_up_on_a_stopped_daemon(on_failure, rule):
    with running_daemon(LIMIT + rule) as daemon:
        daemon.process.send_signal(signal.SIGSTOP)
        assert "did not answer within 100 ms" in through_shim(daemon, on_failure, JOB_ID=7)
        daemon.process.send_signal(signal.SIGCONT)
        assert_unanswered(daemon, 7)
        assert "rejected" not in daemon.log
        assert [job["job_id"] for job in data("log", "--verdict", "unanswered", daemon=daemon)] == [7]
        assert " unanswered" in text("log", daemon=daemon)
        assert "unanswered" in text("stats", daemon=daemon)
        assert "Unanswered" in text("stats", "--by", "user", daemon=daemon)
        assert ask(daemon, "records")["jobs"] == []
        daemon.load(LIMIT)
        assert [daemon.verify(JOB_ID=number).state for number in (8, 9)] == ["ACCEPT", "REJECT_WAIT"]


@pytest.mark.parametrize("policy", [LIMIT, '[[rule]]\nset.account = "a"\n'], ids=["counted", "cached"])
def test_the_shim_gives_up_just_as_the_reply_arrives(policy):
    with running_daemon(policy) as daemon:
        with daemon.connect() as client:
            client.verify(JOB_ID=6, USER="root" if policy != LIMIT else "bob")
            client.send(JOB_ID=7)
            assert select.select([client.socket], [], [], 30)[0]
            assert daemon.metric("jsvd_submissions_total") == 1
        assert_unanswered(daemon, 7, answered=1)
        assert daemon.verify(JOB_ID=8).state in ("ACCEPT", "CORRECT")


def test_a_reply_that_is_read_late_counts_when_it_is_read():
    with running_daemon(LIMIT) as daemon, daemon.connect() as client:
        client.send(JOB_ID=7)
        assert select.select([client.socket], [], [], 30)[0]
        assert daemon.metric("jsvd_submissions_total") == 0
        assert daemon.verify(JOB_ID=8).state == "REJECT_WAIT"
        assert client.reply().state == "ACCEPT"
        assert "was accepted" in text("why", 7, daemon=daemon)


def test_the_shim_gives_up_while_its_job_is_with_a_worker(scratch):
    rule = f'[[rule]]\nuse = "site.py:slow"\ntimeout = "2s"\nwith.dir = "{scratch}"\n'
    with running_daemon(LIMIT + rule, {"site.py": SLOW}) as daemon:
        with daemon.connect() as client:
            client.send(JOB_ID=7, N="slow")
            wait_for((scratch / "started").exists, "the rule to start")
        (scratch / "go").touch()
        assert_unanswered(daemon, 7)
        assert [daemon.verify(JOB_ID=number).state for number in (8, 9)] == ["ACCEPT", "REJECT_WAIT"]


def test_a_job_that_is_sent_again_and_answered_has_one_record_and_counts_once():
    with running_daemon(LIMIT) as daemon:
        with daemon.connect() as client:
            client.send(JOB_ID=7)
            assert select.select([client.socket], [], [], 30)[0]
        assert_unanswered(daemon, 7)
        assert [daemon.verify(JOB_ID=number).state for number in (7, 8)] == ["ACCEPT", "REJECT_WAIT"]
        assert [job["verdict"] for job in data("log", daemon=daemon)] == ["accept", "defer"]
