"""`jsvd compare` and `jsvd lint` with a JSV that misbehaves."""

import json
import os
import signal
import subprocess
import time
from datetime import datetime
from types import SimpleNamespace

import pytest

from jsvd.analysis.compare import jsv_faults, pair
from jsvd.analysis.compare.jobs import Circumstances, TypedJob
from jsvd.analysis.jsv_policy import policy_of_jsv
from tests.analysis.test_compare import compared, limit, lines
from tests.history.tools import run
from tests.rig.common import alive, descendants, wait_for
from tests.rig.daemon import JSVD, write_files

JSV = """#!/bin/sh
while read command name value; do
    case $command in
    START) echo STARTED; slots=1 ;;
    PARAM) [ $name = pe_min ] && slots=$value ;;
    BEGIN) count=$((count + 1)); if [ $slots -gt 16 ]; then {}; fi; echo RESULT STATE ACCEPT ;;
    QUIT) exit ;;
    esac
done
"""
NEW = limit("l.h_rt > '5h'")


@pytest.fixture(autouse=True)
def in_tmp_path_and_in_no_hurry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jsv_faults, "_SECONDS", 120)  # or a busy machine ends lint before it finds the fault


@pytest.mark.parametrize(
    ("misdeed", "fault", "is_compared"),
    [
        ("echo oops >&2; exit 3", "it ended with exit status 3", False),
        ("echo hello", "not of the protocol", False),
        ("sleep 60", "no answer in time", False),
        ("[ $((count % 2)) = 0 ] && echo PARAM R y", "does not always give this job the same answer", True),
        ("echo RESULT STATE ACCEPT", "a second verdict", True),
        ("echo oops >&2", "wrote to stderr", True),
    ],
)
def test_a_fault_is_shown_with_its_job_and_the_run_goes_on(
    tmp_path, monkeypatch, misdeed, fault, is_compared
):
    monkeypatch.setattr(pair, "ENGINE_TIMEOUT", 0.5 if "sleep" in misdeed else 10)
    write_files(tmp_path, {"old.sh": JSV.format(misdeed)})
    report = compared(policy_of_jsv(tmp_path / "old.sh"), NEW, 150)
    (found,) = report["faults"]
    assert fault in found["fault"] and found["which"] == "old" and int(found["qsub"].split()[3]) > 16
    assert found["stderr"] in (("oops", "oops oops") if "oops" in misdeed else (None,))
    assert report["generated"] == 150 and (report["jobs"] == 150) == is_compared
    assert [line[:13] for line in lines(report)] == ["qsub -l h_rt="]


def test_a_jsv_whose_clock_is_a_moment_behind_is_no_difference(tmp_path, monkeypatch):
    """Just after a second has begun, the JSV still refuses, as both do in the second before."""
    write_files(tmp_path, {"old.sh": JSV.format("echo RESULT STATE REJECT No.; continue").replace("16", "0")})
    now = datetime(2027, 1, 4, 12).timestamp() + 0.003
    monkeypatch.setattr(pair, "time", SimpleNamespace(time=lambda: now, monotonic=time.monotonic))
    old, new = policy_of_jsv(tmp_path / "old.sh"), limit("now < '2027-01-04 12:00'")
    report = compared(old, new, 0, [TypedJob(("qsub", "job.sh"), Circumstances())])
    assert (report["differences"], report["faults"], report["jobs"]) == ([], [], 1)


def test_a_jsv_that_fails_on_every_job_is_no_success(tmp_path):
    write_files(tmp_path, {"old.sh": JSV.format("exit").replace("16", "0"), "new.toml": NEW})
    done = run("compare", "old.sh", "new.toml", "-n", 20)
    assert done.exit_code == 1 and "No job could be compared." in done.stdout


def test_lint_warns_of_a_second_verdict(tmp_path):
    policy = '[[rule]]\nname = "old"\nuse = "jsv"\nwith.command = "old.sh"\ntimeout = 2'
    write_files(tmp_path, {"old.sh": JSV.format("echo RESULT STATE REJECT No"), "p.toml": policy})
    done = run("lint", "-c", "p.toml")
    assert (
        done.exit_code == 0 and "rule old: for `qsub -pe" in done.stderr and "second verdict" in done.stderr
    )


def test_lint_warns_of_a_jsv_that_gives_no_verdict_and_can_be_told_to_send_no_jobs(tmp_path):
    policy = '[[rule]]\nname = "old"\nuse = "jsv"\nwith.command = "old.sh"\ntimeout = 0.2'
    script = JSV.format("touch asked; continue").replace("16", "0")
    write_files(tmp_path, {"old.sh": script, "p.toml": policy})
    done = run("lint", "-c", "p.toml", "--no-jobs")
    assert (done.exit_code, done.stderr, (tmp_path / "asked").exists()) == (0, "", False)
    assert "no answer in time" in run("lint", "-c", "p.toml").stderr
    assert (tmp_path / "asked").exists()


@pytest.mark.parametrize(
    ("misdeed", "kind"), [("exit 3", "faults"), ("echo RESULT STATE REJECT No exit; continue", "differences")]
)
def test_a_word_of_the_job_that_is_in_the_message_by_chance_makes_no_second_group(tmp_path, misdeed, kind):
    write_files(tmp_path, {"old.sh": JSV.format(misdeed)})
    jobs = [
        TypedJob(("qsub", "-pe", "smp", "20", *name, "job.sh"), Circumstances())
        for name in ((), ("-N", "exit"))
    ]
    report = compared(policy_of_jsv(tmp_path / "old.sh"), limit("false"), 0, jobs)
    assert [(one["qsub"], one["jobs"]) for one in report[kind]] == [("qsub -pe smp 20 job.sh", 2)]


def test_ctrl_c_prints_the_findings_so_far_and_leaves_no_process(tmp_path):
    script = JSV.format(":").replace("BEGIN)", 'BEGIN) [ "$count" = 100 ] && touch far && sleep 60;')
    write_files(tmp_path, {"old.sh": script, "new.toml": limit("true")})
    # A suite that runs in the background has SIGINT ignored, and a child inherits that.
    argv = ["env", "--default-signal=INT", *JSVD, "compare", "old.sh", "new.toml", "--json"]
    with subprocess.Popen(argv, stdout=-1, stderr=-1, start_new_session=True) as process:
        wait_for((tmp_path / "far").exists)
        children = descendants(process.pid)
        os.killpg(process.pid, signal.SIGINT)
        output, errors = process.communicate()
    report = json.loads(output)
    assert (process.returncode, errors, report["finished"], lines(report)) == (1, b"", False, ["qsub job.sh"])
    wait_for(lambda: not any(map(alive, children)))
