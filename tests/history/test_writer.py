"""The history in a running daemon: its faults, its secrets, and who may read it."""

import contextlib
import itertools
import os
import pwd
import resource
import select
import signal
import sqlite3
import time

import pytest

from jsvd.history.record import pack
from jsvd.history.writer import _redacted
from jsvd.protocol.frames import frame
from tests.history.tools import ask, entry, rows, run, state, text, wait_until_written
from tests.rig.common import alive, wait_for
from tests.rig.daemon import running_daemon

POLICY = '[[rule]]\nname = "runtime"\ndefault.l.h_rt = "1:00:00"\n'
NOBODY = pwd.getpwnam("nobody").pw_uid
AS_NOBODY = {"uid": NOBODY, "USER": "nobody", "GROUP": "nogroup"}


@pytest.fixture
def daemon():
    with running_daemon(POLICY) as started:
        started.database = started.state_dir / "history.db"
        wait_for(lambda: state(started)["size"], "the history to open")
        yield started


def submit(daemon, ids, **job):
    with daemon.connect() as client:
        assert {client.verify(JOB_ID=job_id, **job).state for job_id in ids} == {"CORRECT"}


def job_ids(daemon):
    return sorted(entries[-1].job_id for entries in ask(daemon, "log")["jobs"])


def test_a_job_can_be_asked_about_at_once_and_outlives_a_restart(daemon):
    assert [daemon.metric(f"jsvd_history_{name}_total") for name in ("dropped", "errors")] == [0, 0]
    submit(daemon, [1])
    assert job_ids(daemon) == [1]
    submit(daemon, [2])
    writer = state(daemon)["pid"]
    os.kill(writer, signal.SIGTERM)  # as systemd does, to every process of the service
    daemon.stop()
    assert not alive(writer)
    daemon.start()
    assert job_ids(daemon) == [1, 2]


@pytest.mark.parametrize("both", [False, True])
def test_after_kill_9_the_database_opens_and_lacks_at_most_the_last_second(daemon, both):
    writer, answered = state(daemon)["pid"], []
    with daemon.connect() as client:
        while len(answered) < 2 or answered[-1] - answered[0] < 2:
            client.verify(JOB_ID=len(answered) + 1)
            answered.append(time.monotonic())
            time.sleep(0.002)
    if both:
        os.kill(writer, signal.SIGKILL)
    daemon.stop(signal.SIGKILL)
    wait_for(lambda: not alive(writer), "the writer to end")
    daemon.start()
    [(count, last)] = rows(daemon.database, "SELECT count(*), max(job_id) FROM jobs")
    assert count == last >= sum(moment < answered[-1] - 1 for moment in answered)
    assert rows(daemon.database, "PRAGMA integrity_check") == [("ok",)]


def test_a_locked_database_is_counted_and_nothing_is_lost(daemon):
    with contextlib.closing(sqlite3.connect(daemon.database, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        submit(daemon, [1, 2])
        daemon.wait_for_log("cannot be written: database is locked")
        submit(daemon, [3])
        wait_for(lambda: daemon.metric("jsvd_history_errors_total"))
        assert "latest jobs are missing" in run("log", daemon=daemon).stderr
    wait_until_written(daemon, 3)
    assert (job_ids(daemon), state(daemon)["error"], state(daemon)["dropped"]) == ([1, 2, 3], None, 0)


def test_with_no_room_on_the_disk_jobs_go_on_and_losses_are_counted(daemon):
    writer, unlimited = state(daemon)["pid"], resource.RLIM_INFINITY
    resource.prlimit(writer, resource.RLIMIT_FSIZE, (100_000, unlimited))
    submit(daemon, range(1, 301), CMDARGS=1, CMDARG0="x" * 100_000)
    daemon.wait_for_log("cannot be written")
    wait_for(lambda: state(daemon)["dropped"] and state(daemon)["errors"])
    resource.prlimit(writer, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_for(lambda: (now := state(daemon))["written"] + now["dropped"] == 300, "every job to be counted")
    assert rows(daemon.database, "SELECT count(*) FROM jobs") == [(state(daemon)["written"],)]
    daemon.wait_for_log("is being written again")


@pytest.mark.parametrize("sound_bytes", [0, 4096])
def test_a_damaged_file_is_set_aside_and_a_new_one_started(daemon, sound_bytes):
    submit(daemon, range(1, 100))
    daemon.stop()
    damaged = daemon.database.read_bytes()[:sound_bytes].ljust(daemon.database.stat().st_size, b"\xa5")
    daemon.database.write_bytes(damaged)
    daemon.start()
    submit(daemon, [100])
    wait_until_written(daemon, 1)
    [aside] = daemon.state_dir.glob("history.db.damaged-*[0-9]")
    assert aside.read_bytes() == damaged
    assert f"set aside as {aside}" in daemon.log
    assert (job_ids(daemon), daemon.metric("jsvd_history_errors_total")) == ([100], 1)


def test_damage_that_only_a_search_meets_is_set_aside_too(daemon):
    submit(daemon, range(1, 300), N="n" * 500)
    daemon.stop()
    content = bytearray(daemon.database.read_bytes())
    start = content.index(b"n" * 500, len(content) // 2) // 4096 * 4096
    content[start : start + 4096] = b"\xa5" * 4096
    daemon.database.write_bytes(content)
    daemon.start()
    assert "damaged" in ask(daemon, "stats")
    daemon.wait_for_log("set aside as")
    submit(daemon, [500])
    assert job_ids(daemon) == [500]


def test_a_newer_database_is_refused_untouched_and_jobs_go_on(daemon):
    daemon.stop()
    rows(daemon.database, "PRAGMA user_version = 7")
    before = daemon.database.read_bytes()
    daemon.start()
    submit(daemon, [1, 2])
    done = run("why", 1, daemon=daemon)
    assert (done.exit_code, "format 7" in done.stderr, "upgrade jsvd" in done.stderr) == (1, True, True)
    wait_for(lambda: daemon.metric("jsvd_history_dropped_total") == 2)
    daemon.stop()
    files = [file for file in daemon.state_dir.iterdir() if file.name != "revisions"]
    assert {file.name: file.read_bytes() for file in files} == {"history.db": before}
    assert daemon.log.count("format 7") == 1


def test_a_removed_file_is_created_again(daemon):
    submit(daemon, [1])
    wait_until_written(daemon, 1)
    daemon.database.unlink()
    submit(daemon, [2])
    assert job_ids(daemon) == [2]


def test_a_stuck_writer_holds_up_no_job_and_a_dead_one_is_replaced(daemon):
    writer = state(daemon)["pid"]
    os.kill(writer, signal.SIGSTOP)
    try:
        submit(daemon, range(1, 201), CMDARGS=1, CMDARG0="x" * 100_000)
        assert state(daemon)["dropped"] > 0
    finally:
        os.kill(writer, signal.SIGKILL)
    wait_for(lambda: (now := state(daemon))["written"] + now["dropped"] == 200, "every job to be counted")
    wait_for(lambda: state(daemon)["pid"] not in (None, writer), "a new writer")
    submit(daemon, [999])
    assert ask(daemon, "why", job_id=999)["jobs"]
    assert (state(daemon)["errors"], state(daemon)["error"]) == (1, None)


def test_a_reload_applies_new_limits_and_turns_the_history_off_and_on(daemon):
    submit(daemon, [1])
    writer = state(daemon)["pid"]
    daemon.load(f"[history]\nenabled = false\n{POLICY}")
    submit(daemon, [2])
    assert "enabled = false" in ask(daemon, "log")
    wait_for(lambda: not alive(writer), "the writer to end")
    daemon.load(POLICY)
    submit(daemon, [3])
    assert job_ids(daemon) == [1, 3]
    daemon.load(f'[history]\nmax_age = "1s"\n{POLICY}')
    wait_for(lambda: submit(daemon, [4]) or job_ids(daemon) == [4], "the old jobs to go")


@pytest.mark.parametrize("variables", [0, 2000])
def test_a_huge_job_is_remembered_in_part(daemon, variables):
    submit(daemon, [1], CMDARGS=1, CMDARG0="x" * 3_000_000, env={f"V{n}": "v" for n in range(variables)})
    assert " changed " in text("log", daemon=daemon)
    assert "too large to be kept whole" in text("why", 1, daemon=daemon)
    assert "1 job too large to be kept whole" in text("replay", daemon=daemon)
    assert state(daemon)["size"] < 100_000


def test_a_secret_in_a_jobs_environment_is_in_no_file():
    policy = """
        [daemon]
        visible_env = ["SHOWN"]
        [[rule]]
        name = "copies"
        set.account = "{env.PLAIN}"
        set.env.COPY = "{env.PLAIN}"
        unset = ["env.*_TOKEN"]
        note = "saw {env.PLAIN}"
        [[rule]]
        name = "quotes"
        when = "name == 'bad'"
        reject = "No {account}."
        [[rule]]
        name = "raises"
        use = "site.py:fail"
        on_error = "skip"
    """
    site = "def fail(job, rule):\n    rule.explain(job.env['OTHER'])\n    raise KeyError(job.env['OTHER'])\n"
    env = {"PLAIN": "s3cr3t-one", "A_TOKEN": "s3cr3t-two", "OTHER": "s3cr3t-three", "SHOWN": "for-all-to-see"}
    with running_daemon(policy, {"site.py": site}) as daemon:
        assert "PARAM A s3cr3t-one" in daemon.verify(JOB_ID=1, env=env).lines
        assert "s3cr3t-one" in daemon.verify(JOB_ID=2, N="bad", env=env).text
        daemon.verify(JOB_ID=3, env=env, CMDARGS=1, CMDARG0="x" * 500_000)
        wait_until_written(daemon, 3)
        text("replay", "--html", daemon.directory / "page.html", daemon=daemon)
        daemon.stop(signal.SIGKILL)
        written = b"".join(file.read_bytes() for file in daemon.directory.rglob("*") if file.is_file())
    assert b"for-all-to-see" in written
    assert b"s3cr3t" not in written


@pytest.mark.system
def test_a_user_reads_only_their_own_jobs_and_not_the_sites_errors(daemon):
    daemon.load(
        f'{POLICY}[[rule]]\nname = "slip"\nwhen = "1 / (slots - 1) > 0"\nreject = "x"\non_error = "skip"'
    )
    submit(daemon, [1], USER="nobody")
    submit(daemon, [2])
    for command in ("why", "log", "records"):
        [[found]] = ask(daemon, command, NOBODY)["jobs"]
        assert (found.job_id, found.results[-1].outcome, found.results[-1].error) == (1, "error", None)
    assert ask(daemon, "why", job_id=1)["jobs"][0][0].results[-1].error
    assert ask(daemon, "why", NOBODY, job_id=2)["jobs"] == []
    assert ask(daemon, "span", NOBODY, user=None)["jobs"] == 1
    assert [row[0] for row in ask(daemon, "stats", NOBODY, by="user")["rows"]] == ["nobody"]
    for command in ("why", "log", "stats", "span", "records"):
        assert "only your own" in ask(daemon, command, NOBODY, user="root")
        assert "could not be looked up" in ask(daemon, command, 54321)


@pytest.mark.system
def test_a_users_own_client_job_is_recorded_in_their_name(daemon):
    daemon.verify(JOB_ID=5, **AS_NOBODY)
    [[found]] = ask(daemon, "why", NOBODY)["jobs"]
    assert (found.job_id, found.params["CONTEXT"]) == (None, "client")
    assert rows(daemon.database, "SELECT guest FROM jobs") == [(NOBODY,)]


@pytest.mark.system
def test_a_user_has_few_questions_under_way_and_jobs_and_root_do_not_wait_for_them(daemon):
    writer = state(daemon)["pid"]
    os.kill(writer, signal.SIGSTOP)
    with contextlib.ExitStack() as stack:
        stack.callback(os.kill, writer, signal.SIGCONT)
        clients = [stack.enter_context(daemon.connect(NOBODY)) for _ in range(5)]
        for client in clients:
            client.socket.sendall(frame([1, "control", "stats", {}]))
        [refused], _, _ = select.select([client.socket for client in clients], [], [], 30)
        assert b"busy with earlier questions" in refused.recv(999)
        submit(daemon, [1])
        os.kill(writer, signal.SIGCONT)
        assert job_ids(daemon) == [1]


def test_a_user_whose_jobs_are_slow_to_search_loses_only_their_own(monkeypatch):
    monkeypatch.setattr(time, "thread_time", itertools.count(step=0.15).__next__)
    batch = [(uid, pack(((), (), entry()))) for uid in (7, 7, 7, None, None, None, 8)]
    assert [uid for uid, _ in _redacted(batch)] == [7, 7, None, None, None, 8]


def test_the_time_to_store_a_users_job_counts_too(monkeypatch):
    stored = []
    monkeypatch.setattr(time, "thread_time", lambda: 0.15 * len(stored))
    for uid, _ in _redacted([(uid, pack(((), (), entry()))) for uid in (7, 7, 7, None)]):
        stored.append(uid)
    assert stored == [7, 7, None]


def test_a_rule_is_searched_by_its_whole_name(daemon):
    daemon.load(POLICY.replace("runtime", "long jobs"))
    submit(daemon, [1])
    assert [len(ask(daemon, "log", rule=name)["jobs"]) for name in ("long jobs", "jobs", "long")] == [1, 0, 0]


def test_a_malformed_question_is_refused_and_harms_nothing(daemon):
    submit(daemon, [1])
    for arguments in ({"job_id": "1"}, {"job_id": 2**63}, {"x; DROP": 1}, {"limit": -1}, {"user": ["a"]}):
        assert isinstance(ask(daemon, "log", **arguments), str), arguments
    assert "Statistics are by" in ask(daemon, "stats", by="record")
    assert ask(daemon, "log", user="' OR 1 --\udcff", name="[", since=float("nan"))["jobs"] == []
    assert (job_ids(daemon), state(daemon)["errors"]) == ([1], 0)
