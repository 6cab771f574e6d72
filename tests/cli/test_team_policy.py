"""Everything that reads a policy understands includes, exceptions and staged rules."""

import json
import time

import pytest

from jsvd.doctor.qalter import check_qalter
from jsvd.job.dialect import dialect_named
from jsvd.queued.left_out import left_out_rules, policy_for_scan
from tests.rig.common import wait_for
from tests.rig.daemon import jsvd, running_daemon, write_files
from tests.rig.policy import decide, policy_of

POLICY = """
[[rule]]
include = "part-*.toml"
when = "not regex(name, '^free')"

[[exception]]
rules = ["week"]
projects = ["thesis"]
reason = "Thesis runs."
"""
PART = """
[[rule]]
name = "week"
description = "Agreed by the committee."
when = "l.h_rt > '168h'"
reject = "A week at most."
mode = "warn"
enforce_when = "account == 'strict'"
"""
FILES = {"part-1.toml": PART}
LONG = {"l_hard": "h_rt=999999"}


@pytest.fixture(scope="module")
def daemon():
    with running_daemon(POLICY, FILES) as daemon:
        jobs = [{}, {"A": "strict"}, {"A": "strict", "P": "thesis"}, {"A": "strict", "N": "free1"}]
        with daemon.connect() as client:  # in one burst, so that the reply cache is tried
            daemon.replies = [client.verify(JOB_ID=n, **LONG, **job) for n, job in enumerate(jobs * 2, 1)]
        wait_for(lambda: daemon.command("why", "8").returncode == 0, "the history")
        yield daemon


def test_replies_and_metrics(daemon):
    assert [reply.state for reply in daemon.replies] == ["ACCEPT", "REJECT", "ACCEPT", "ACCEPT"] * 2
    assert "A week at most." in str(daemon.replies[0].lines) and not daemon.replies[2].lines
    for outcome, mode in [("reject", "warn"), ("reject", "enforce"), ("excepted", "warn")]:
        assert daemon.metric("jsvd_rule_outcomes_total", rule="week", outcome=outcome, mode=mode) == 2


def test_why_log_and_stats(daemon):
    warned, refused, excepted = (daemon.command("why", job).stdout for job in "123")
    assert "was accepted" in warned and "A week at most." in warned and "rejected the job" not in warned
    assert "Agreed by the committee." in refused
    assert "An exception spares this job: Thesis runs." in excepted
    assert len(daemon.command("log", "--rule", "week").stdout.splitlines()) == 1 + 6
    rows = json.loads(daemon.command("stats", "--by", "rule", "--json").stdout)["rows"]
    assert {row["mode"]: (row["reject"], row["excepted"]) for row in rows} == {
        "warn": (2, 2),
        "enforce": (2, 0),
    }
    table = daemon.command("stats", "--by", "rule").stdout
    assert "week (warn)" in table and "Excepted" in table


def test_check_and_test(daemon):
    done = daemon.command("check", "--json", "--", "-P", "thesis", "-l", "h_rt=999999", "-b", "y", "true")
    assert json.loads(done.stdout)["rules"][0]["outcome"] == "excepted"
    case = '[[case]]\nname = "x"\nqsub = "qsub -P {} -l h_rt=999999 x"\n'
    case += 'verdict = "accept"\nrules.week = "excepted"'
    for project, status in [("thesis", 0), ("other", 1)]:
        (table := daemon.directory / "tests.toml").write_text(case.format(project))
        assert daemon.command("test", table).returncode == status


def test_a_rule_that_was_only_passed_over_is_untested(tmp_path):
    first = '[[rule]]\nname = "out"\nwhen = "not project"\naccept = true\n'
    case = '[[case]]\nname = "{0}"\nqsub = "qsub {0} -l h_rt=999999 x"\nverdict = "accept"\n'
    cases = case.format("-cwd") + case.format("-P thesis")
    write_files(tmp_path, {"policy.toml": POLICY, "part-1.toml": first + PART, "tests.toml": cases})
    report = json.loads(jsvd("test", "--json", tmp_path / "tests.toml").stdout)
    assert (report["passed"], list(report["unreached"].values())) == (2, [["week"]])


def test_replay_finds_what_an_exception_was_for(daemon):
    (other := daemon.directory / "other.toml").write_text(POLICY.partition("[[exception]]")[0])
    same, changed = (
        json.loads(daemon.command("replay", "-c", path, "--json").stdout) for path in (daemon.policy, other)
    )
    assert (same["newly_rejected"], changed["newly_rejected"]) == (0, 2)


def test_compare_finds_the_job_that_an_exception_spares(tmp_path):
    files = {"old.toml": POLICY, "new.toml": POLICY.partition("[[exception]]")[0]}
    write_files(tmp_path, files | FILES)
    done = jsvd("compare", tmp_path / "old.toml", tmp_path / "new.toml", "-n", "3000")
    assert done.returncode == 1 and "-P thesis" in done.stdout and "-A strict" in done.stdout, done.stdout


def test_a_reload_takes_all_the_files_or_none_and_an_exception_ends_on_time():
    with running_daemon(POLICY, FILES) as daemon:
        (daemon.directory / "part-1.toml").write_text(PART.replace("warn", "enforce"))
        (daemon.directory / "part-2.toml").write_text("\n[[rule]\n")
        done = daemon.command("reload")
        assert done.returncode and "part-2.toml:2: not valid TOML" in done.stderr
        assert daemon.verify(**LONG).state == "ACCEPT"
        (daemon.directory / "part-2.toml").unlink()
        ends = int(time.time()) + 3
        daemon.load(POLICY + time.strftime("until = %FT%T", time.localtime(ends)))
        with daemon.connect() as client:
            while (before := time.time()) < ends + 0.2:
                state = client.verify(P="thesis", **LONG).state
                assert time.time() >= ends if state == "REJECT" else before < ends
                time.sleep(0.05)
            assert client.verify(P="thesis", **LONG).state == "REJECT"


def test_doctor_knows_what_qalter_can_get_round():
    found = check_qalter(policy_of(POLICY, FILES), {"jsv_allowed_mod": "A,N,P"}, dialect_named("soge"))
    assert 'rule "week" with qalter, which may change account, name, project.' in found[0].text


def test_a_scan_runs_a_rule_that_is_enforced_for_some_jobs():
    policy = policy_of(POLICY, FILES)
    assert left_out_rules(policy) == {}
    lines = [f"{options} -l h_rt=999999 x" for options in ("", "-A strict", "-A strict -P thesis")]
    assert [decide(policy_for_scan(policy), line).verdict for line in lines] == ["accept", "reject", "accept"]
