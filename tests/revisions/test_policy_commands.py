"""`jsvd policy` against a real daemon."""

import os
import pwd
import random
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from jsvd.history.record import read_record, unpack
from tests.rig.common import ROOT, wait_for
from tests.rig.daemon import running_daemon, write_files
from tests.rig.revisions import answer, put, revisions, run, says, version

OLD_JSV = """#!/bin/sh
while read -r word rest; do
  case $word in
    START) echo STARTED ;;
    BEGIN) echo "PARAM A $(cat account.txt)"; echo "RESULT STATE CORRECT" ;;
    QUIT) exit ;;
  esac
done
"""


def texts(shown):
    return {file["path"].rpartition("/")[2]: file["text"] for file in shown["files"]}


@pytest.fixture
def daemon():
    with running_daemon(says("first")) as started:
        yield started


def test_the_log_says_when_how_and_who_and_only_for_a_change(daemon):
    daemon.policy.write_text(says("second"))
    for _ in range(2):
        run(daemon, "reload", SUDO_USER="ann")
    daemon.policy.write_text("[[rule")
    run(daemon, "reload", status=2)
    daemon.policy.write_text(says("third"))
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.verify().text == "third")
    daemon.stop()
    daemon.start()
    log, me = answer(daemon, "policy", "log"), pwd.getpwuid(os.geteuid()).pw_name
    assert [(one["how"], one["user"], one["sudo_user"], one["in_force"]) for one in log] == [
        ("start", me, None, False),
        ("reload", me, "ann", False),
        ("reload", None, None, True),
    ]
    assert log[0]["replaced_at"] == log[1]["loaded_at"]
    done = run(daemon, "policy", "log", "-n", 2)
    assert f"ann as {me}" in done.stdout and "SIGHUP" in done.stdout and "2 of 3" in done.stderr


def test_show_at_gives_exactly_the_files_that_judged_each_job(daemon):
    time.sleep(1)  # so that a revision is in force at the start of the next one's second
    for word in "ab":
        put(daemon, version(word))
        assert daemon.verify(N=word).text == word * 3
    run(daemon, "policy", "rollback")
    assert daemon.verify(N="a").text == "aaa"

    def records():
        with daemon.connect() as client:
            found = unpack(client.control("log", limit=9)[1])["records"]
        return len(found) == 3 and [read_record(one)[-1] for one in found]

    for job in wait_for(records):
        shown = answer(daemon, "policy", "show", "--at", datetime.fromtimestamp(job.time).isoformat())
        assert (shown["revision"], texts(shown)) == (job.revision, version(job.params["N"]))
    assert "oldest came" in run(daemon, "policy", "show", "--at", "1d", status=1).stderr
    second = answer(daemon, "policy", "log")[1]["loaded_at"]
    assert "within that" in run(daemon, "policy", "show", "--at", second).stderr


def test_show_prints_a_file_as_it_was_even_if_it_takes_several_frames(daemon):
    beside = f"W = 'a'\r\n#{random.Random(1).randbytes(1_500_000).hex()}"
    put(daemon, version("a") | {"beside.py": beside})
    name = revisions(daemon)[-1][:5]
    daemon.load(says("last"))
    assert run(daemon, "policy", "show").stdout == says("last")
    assert f"==> {daemon.directory}/site.py <==\nimport beside" in run(daemon, "policy", "show", name).stdout
    assert run(daemon, "policy", "show", name, "--file", "beside.py").stdout_bytes == beside.encode()
    assert "It has: " in run(daemon, "policy", "show", name, "--file", "other.py", status=1).stderr


def test_diff_takes_revisions_and_files(daemon):
    daemon.load(says("second"))
    first, second = revisions(daemon)
    assert '-reject = "first"\n+reject = "second"\n' in run(daemon, "policy", "diff", first, status=1).stdout
    assert run(daemon, "policy", "diff", second, daemon.policy).stdout == ""
    write_files(daemon.directory, version("a"))
    found = answer(daemon, "policy", "diff", first, daemon.policy, status=1)
    assert [file["change"] for file in found["files"]] == ["changed", "added", "added"]


def test_bad_usage_and_unknown_revisions(daemon):
    for words in (["show", "ffff"], ["diff", "ffff"], ["rollback", "ffff"], ["rollback", ""]):
        assert "no stored revision" in run(daemon, "policy", *words, status=1).stderr
    assert "no earlier revision" in run(daemon, "policy", "rollback", status=1).stderr
    for words in (
        ["show", "ffff", "--at", "1h"],
        ["show", "--at", "2999-01-01"],
        ["diff", "no.toml"],
        ["diff"],
    ):
        run(daemon, "policy", *words, status=2)
    with daemon.connect() as client:
        for arguments in (
            {},
            {"offset": "x"},
            {"offset": 0, "number": -1},
            {"offset": 0, "at": float("nan")},
        ):
            assert client.control("policy-files", **arguments)[0] is False
    assert "Traceback" not in daemon.log


@pytest.mark.system
def test_only_trusted_peers_may_ask(daemon):
    with daemon.connect(pwd.getpwnam("nobody").pw_uid) as client:
        for command in ("policy-log", "policy-files", "rollback"):
            succeeded, message = client.control(command, limit=1, offset=0)
            assert not succeeded and message.startswith("Only root")


def test_a_rollback_under_load_loses_no_job_and_lasts_until_a_reload(daemon):
    for word in "ab":
        put(daemon, version(word))
    stop, replies = threading.Event(), []

    def submit():
        with daemon.connect() as client:
            while not stop.wait(0.002):
                replies.append(client.verify().text)

    with ThreadPoolExecutor() as pool:
        submitters = [pool.submit(submit) for _ in range(3)]
        try:
            wait_for(lambda: replies)
            assert "until the next reload" in run(daemon, "policy", "rollback").stdout
            wait_for(lambda: "aaa" in replies)
        finally:
            stop.set()
    assert [one.exception() for one in submitters] == [None] * 3 and set(replies) == {"aaa", "bbb"}
    assert {name: (daemon.directory / name).read_text() for name in version("b")} == version("b")
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert daemon.verify().text == "aaa" and "rollback this stored" in run(daemon, "status").stdout
    assert (
        daemon.metric("jsvd_policy_rolled_back") == daemon.metric("jsvd_policy_last_reload_successful") == 1
    )
    daemon.policy.write_text("[[rule")
    run(daemon, "reload", status=2)
    daemon.stop()
    daemon.start()
    status = answer(daemon, "status")
    assert daemon.verify().text == "aaa" and status["rolled_back"] and status["fallback"]
    daemon.policy.write_text(version("b")["policy.toml"])
    assert "ends the rollback" in run(daemon, "reload").stderr
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert daemon.verify().text == "bbb" and daemon.metric("jsvd_policy_rolled_back") == 0
    assert [one["how"] for one in answer(daemon, "policy", "log")][-3:] == ["reload", "rollback", "reload"]


def test_relative_paths_work_after_a_rollback_and_a_missing_program_refuses_it(daemon):
    write_files(daemon.directory, {"old.sh": OLD_JSV, "account.txt": "lab", "words.txt": "old\n"})
    lookup = 'daemon.workers = 1\n[lookup.words]\nfile = "words.txt"\n'
    named = "[[rule]]\nset.name = \"{join(lookup.words, '')}\"\n"
    daemon.load(f'{lookup}{named}[[rule]]\nuse = "jsv"\ntimeout = "2s"\nwith.command = ["old.sh"]\n')
    daemon.load(says("later"))
    name = revisions(daemon)[1]
    (daemon.directory / "old.sh").unlink()
    result = answer(daemon, "policy", "rollback", status=2)
    assert not result["rolled_back"] and "old.sh" in result["mistakes"][0]
    assert daemon.verify().text == "later" and answer(daemon, "status")["last_reload_successful"]
    write_files(daemon.directory, {"old.sh": f"{OLD_JSV}# edited\n", "words.txt": "new\n"})
    assert "old.sh has changed" in run(daemon, "policy", "rollback", name).stderr
    assert sorted(daemon.verify().lines) == ["PARAM A lab", "PARAM N new"]
    assert texts(answer(daemon, "policy", "show"))["old.sh"].endswith("# edited\n")


def test_included_files_are_stored_and_a_rollback_does_not_see_later_ones(daemon):
    (daemon.directory / "policy.d").mkdir()
    files = {"policy.toml": '[[rule]]\ninclude = "policy.d/*.toml"\n', "policy.d/b.toml": says("old")}
    put(daemon, files)
    put(daemon, files | {"policy.d/a.toml": says("new"), "policy.d/b.toml": ""})
    assert daemon.verify().text == "new"
    run(daemon, "policy", "rollback")
    assert daemon.verify().text == "old"
    assert run(daemon, "policy", "show", "--file", "policy.d/b.toml").stdout == says("old")


def test_replay_and_compare_take_a_revision(daemon):
    daemon.load("")
    first, second = revisions(daemon)
    daemon.verify()
    wait_for(lambda: answer(daemon, "log"))
    assert answer(daemon, "replay", "-c", first[:6])["revision"] == first
    run(daemon, "compare", second, daemon.policy, "-n", 5)
    assert "first" in run(daemon, "compare", first, second, "-n", 5, status=1).stdout
    saved = run(daemon, "compare", first, second, "--save-tests", daemon.directory / "t.toml", status=2)
    assert "cannot be a revision" in saved.stderr


def test_a_store_that_cannot_be_written_stops_nothing_and_catches_up(daemon):
    daemon.load(says("second"))
    run(daemon, "policy", "rollback")
    (obstacle := daemon.state_dir / "revisions/draft").mkdir()
    daemon.policy.write_text(says("third"))
    assert "not stored yet, so a restart may bring the rollback back" in run(daemon, "reload").stderr
    assert daemon.verify().text == "third" and "is not stored" in run(daemon, "status").stdout
    assert run(daemon, "policy", "show").stdout == says("third")
    assert not list(obstacle.parent.glob("*.pinned"))
    assert "a restart would end the rollback" in run(daemon, "policy", "rollback").stderr
    log = answer(daemon, "policy", "log")
    obstacle.rmdir()
    wait_for(lambda: not answer(daemon, "status")["revisions_error"])
    daemon.stop()
    daemon.start()
    assert answer(daemon, "policy", "log") == log and daemon.verify().text == "first"


def test_the_stored_sample_of_version_1_opens_whole(daemon):
    daemon.stop()
    shutil.rmtree(daemon.state_dir / "revisions")
    shutil.copytree(ROOT / "tests/data/revisions-1", daemon.state_dir / "revisions")
    daemon.start()
    log = answer(daemon, "policy", "log")
    assert [(one["how"], one["sudo_user"]) for one in log] == [
        ("start", None),
        ("reload", "ann"),
        ("rollback", "ann"),
        ("start", None),
    ]
    stored = [texts(answer(daemon, "policy", "show", one["revision"])) for one in log[:2]]
    assert stored == [version("a"), version("b")]
    run(daemon, "policy", "rollback", log[1]["revision"])
    assert daemon.verify().text == "bbb"
