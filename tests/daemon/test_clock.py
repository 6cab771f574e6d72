"""Setting the system's clock changes no age and no window, and erases no history."""

import contextlib
import json
import shutil
import time

import pytest

from jsvd.daemon import cluster
from jsvd.history.record import read_record
from jsvd.history.store import HistoryStore
from jsvd.process.clock import steady_time
from tests.history.tools import data, entry, rows, state
from tests.rig.common import ROOT, open_directory, wait_for
from tests.rig.daemon import running_daemon

DAY = 86400
# Python imports this in the daemon and in each of its children.
SITE = """
import os, time
real = time.time
time.time = lambda: real() + float(os.readlink(os.path.dirname(__file__) + "/step"))
"""


@contextlib.contextmanager
def daemon_with_clock(policy, files=None):
    with open_directory() as directory:

        def set_clock(step):
            (directory / "new").symlink_to(str(step))
            (directory / "new").replace(directory / "step")

        set_clock(0)
        (directory / "sitecustomize.py").write_text(SITE)
        with running_daemon(policy, files, env={"PYTHONPATH": f"{directory}:{ROOT}"}) as daemon:
            yield daemon, set_clock


def test_no_step_erases_history_even_across_a_restart():
    with daemon_with_clock("") as (daemon, set_clock):
        steps = [0, 40 * DAY, 0, -40 * DAY, 0, 40 * DAY, -40 * DAY, 0]
        for number, step in enumerate(steps):
            set_clock(step)
            if number > 4:
                daemon.stop()
                daemon.start()
            daemon.verify(JOB_ID=number)
            assert [job["job_id"] for job in data("log", daemon=daemon)] == [*range(number + 1)]
        assert state(daemon)["errors"] == 0
        daemon.stop()
        times = rows(daemon.state_dir / "history.db", "SELECT time FROM jobs ORDER BY id")
        assert [round((at - time.time()) / DAY) * DAY for (at,) in times] == steps


def test_a_rate_limit_a_resent_job_and_pairing_ignore_the_clock():
    policy = '[[rule]]\nuse = "rate-limit"\nwith = { limit = 1, window = "1h" }'
    with daemon_with_clock(policy) as (daemon, set_clock):
        daemon.verify(CONTEXT="client")
        for step in (DAY, -DAY, 40 * DAY):
            set_clock(step)
            assert daemon.verify(JOB_ID=1).state == "ACCEPT"
            refusal = daemon.verify(JOB_ID=2, N="other").text
            assert "Try again in 60 minutes" in refusal
        assert [job["sides"] for job in data("log", daemon=daemon)] == [["client", "server"], ["server"]]
        daemon.load(policy.replace("1h", "1s"))
        set_clock(-3600)
        wait_for(lambda: daemon.verify(JOB_ID=3).state == "ACCEPT", "the window to pass")


def test_a_python_rule_and_the_status_see_a_lookups_real_age():
    policy = '[lookup.n]\nfile = "n.json"\nrefresh = "1h"\nmax_age = "2h"\n[[rule]]\nuse = "site.py:rule"'
    files = {"n.json": "5", "site.py": "def rule(job, rule):\n    job.account = str(rule.lookup.n)\n"}
    with daemon_with_clock(policy, files) as (daemon, set_clock):
        for step in (DAY, -DAY):
            set_clock(step)
            assert daemon.verify().lines == ["PARAM A 5"]
            assert 0 <= daemon.metric("jsvd_lookup_age_seconds") < 600


def test_a_reading_of_usage_keeps_its_idle_time_across_a_step(monkeypatch):
    now, usage = steady_time(), None
    queue = {"used": 0}
    monkeypatch.setattr(cluster.Usage, "from_document", lambda document: document)
    monkeypatch.setattr(cluster, "carry_idle_times", lambda new, old: new)
    monkeypatch.setattr(cluster, "steady_time", lambda: now)
    monkeypatch.setattr(cluster.time, "time", lambda: now + DAY)
    previous = type("Previous", (), {"document": {"clock_step": 0.0}})
    document = {"taken_at": now + DAY - 1, "queues": {"a.q": queue | {"idle_since": now - 60}}}
    usage = cluster._usage_of(json.dumps(document), previous, now - 2)
    assert usage["taken_at"] - usage["clock_step"] == pytest.approx(now - 1, abs=0.01)
    assert usage["queues"]["a.q"]["idle_since"] - usage["clock_step"] == pytest.approx(now - 60, abs=0.01)


def test_jobs_of_format_1_keep_their_content_and_age_from_where_they_were(scratch, monkeypatch):
    path = scratch / "history.db"
    shutil.copy(ROOT / "tests/data/state-1/history.db", path)
    before = rows(path, "SELECT * FROM jobs")
    real, start = time.time(), time.monotonic()
    monkeypatch.setattr(time, "time", lambda: real + 4000 * DAY)
    for days, left in ((0, len(before)), (29, len(before) + 1), (31, 2)):
        with contextlib.closing(HistoryStore(path)) as store:
            monkeypatch.setattr("jsvd.history.store.monotonic", lambda days=days: start + days * DAY)
            while store.prune(30 * DAY, 1 << 30):
                pass
            if not days:
                assert [row[:-1] for row in rows(path, "SELECT * FROM jobs")] == before
                assert {one.dialect.name for row in before for one in read_record(row[-1])} == {"auto"}
            elif days == 29:
                store.add([(None, entry(JOB_ID=98))])
            else:
                store.add([(None, entry(JOB_ID=99))])
            assert rows(path, "SELECT count(*) FROM jobs") == [(left,)]
    assert rows(path, "PRAGMA user_version") == [(2,)]
