import json
import os
import pty
import re
import subprocess
from datetime import datetime

import click
import pytest

from jsvd.analysis.replay import Replay
from jsvd.policy.facts import Facts
from tests.history.tools import CONTROL, ESCAPED, accounting_line, data, entry, part, run, text
from tests.rig.common import ROOT
from tests.rig.daemon import ENV, JSVD, jsvd, running_daemon
from tests.rig.policy import policy_of

TWENTY = (ROOT / "bench/twenty_rules.toml").read_text()
SAMPLE = ROOT / "tests/data/accounting.txt"
KINDS = ("newly_rejected", "newly_deferred", "newly_accepted", "differently_edited")


def rule(name, *lines):
    return "\n".join(["", "[[rule]]", f'name = "{name}"', *lines, ""])


def smp(slots):
    return {"pe_name": "smp", "pe_min": slots, "pe_max": slots}


@pytest.fixture(scope="module")
def daemon():
    with running_daemon(TWENTY) as started:
        started.verify(JOB_ID=1, USER="root")
        started.verify(JOB_ID=2, l_hard="h_rt=7200,h_vmem=4G", env={"OMP_NUM_THREADS": "2"}, **smp(4))
        started.verify(JOB_ID=3, USER="daemon", l_hard="h_rt=720000")
        started.verify(JOB_ID=4, USER="daemon", l_hard="h_vmem=1M", t_min=1, t_max=500, t_step=1, p=5)
        started.verify(JOB_ID=5, N=CONTROL, env={"QRSH_PORT": "login:1"}, l_hard="h_rt=36000", **smp(16))
        started.command("drain", "on")
        assert started.verify(JOB_ID=6).state == "REJECT_WAIT"
        started.command("drain", "off")
        yield started


def replayed(daemon, policy, *options, how=data):
    (daemon.directory / "new.toml").write_text(policy)
    return how("replay", "-c", daemon.directory / "new.toml", *options, daemon=daemon)


def ids(report):
    return {kind: found for kind, found in report["job_ids"].items() if found}


def blamed(report):
    return {row["rule"]: row["different"] for row in report["by_rule"]}


def direct(policy, *jobs, files=None, accounting=False):
    return Replay(policy_of(policy, files), Facts(0), accounting, 3).run(jobs)


def test_the_running_policy_shows_no_difference_and_replay_changes_nothing(daemon):
    before = data("log", daemon=daemon), daemon.metric("jsvd_submissions_total")
    report = replayed(daemon, TWENTY)
    assert (report["jobs"], report["different"]) == (5, 0)
    assert report["passed_over"] == {"deferred by a drain, before any rule": 1}
    assert [row["rule"] for row in report["unrecorded"]] == ["binding"]
    assert report["uncompared_variables"] == ["OMP_NUM_THREADS"]
    assert (data("log", daemon=daemon), daemon.metric("jsvd_submissions_total")) == before


def test_each_kind_of_difference_is_counted_by_rule_and_by_user(daemon):
    policy = TWENTY.replace("'168:00:00'", "'300:00:00'").replace('h_rt = "1:00:00"', 'h_rt = "2:00:00"')
    policy += rule("narrow", 'when = "slots > 8"', 'reject = "At most 8."')
    policy += rule("later", 'when = "tasks > 100"', 'defer = "Not now."')
    report = replayed(daemon, policy)
    assert ids(report) == dict(zip(KINDS, ([5], [4], [3], [1]), strict=True))
    assert blamed(report) == {"narrow": 1, "later": 1, "week-at-most": 1, "default-runtime": 1}
    assert [(row["user"], row["different"], row["jobs"]) for row in report["by_user"]] == [
        ("daemon", 2, 2),
        ("root", 2, 3),
    ]
    assert report["uncertain"] == 0
    output = click.unstyle(replayed(daemon, policy, how=text))
    assert "4 jobs of 2 users would be treated differently." in output
    assert re.search(r"job 3 of daemon, .*: qsub -l h_rt=720000 job.sh\n +was rejected: At most 168", output)
    assert "l.h_rt: 1:00:00 -> 2:00:00" in output
    assert f"qrsh -N '{ESCAPED}' -pe smp 16" in output
    assert output.replace("\n", "").isprintable()


def test_the_same_result_by_other_rules_or_spellings_is_no_difference(daemon):
    policy = TWENTY.replace('"default-runtime"', '"renamed"').replace('h_vmem = "2G"', 'h_vmem = "2048M"')
    first = rule("first", 'default.l.h_vmem = "2G"')
    assert replayed(daemon, policy.replace("[[rule]]", f"{first}[[rule]]", 1))["different"] == 0


def test_a_removed_rule_and_a_new_exemption_are_named(daemon):
    assert blamed(replayed(daemon, TWENTY.replace("priority > 0", "false"))) == {"no-raised-priority": 1}
    report = replayed(daemon, TWENTY.replace("'hpcadmin' in groups", "l.h_rt > '100:00:00'"))
    assert (ids(report), blamed(report)) == ({"newly_accepted": [3]}, {"admins": 1, "week-at-most": 1})


def test_audit_rules_are_counted_apart_unless_enforced(daemon):
    policy = TWENTY + rule("trial", 'mode = "audit"', 'when = "slots > 1"', 'reject = "No."')
    report = replayed(daemon, policy)
    assert (report["different"], report["audit"]) == (0, [{"rule": "trial", "outcome": "reject", "jobs": 2}])
    assert ids(replayed(daemon, policy, "--enforce")) == {"newly_rejected": [2, 5]}


def test_warn_rules_are_listed_under_their_own_heading(daemon):
    staged = 'mode = "warn"', 'enforce_when = "slots > 8"', 'when = "slots > 1"', 'reject = "No."'
    policy = TWENTY + rule("trial", *staged)
    report = replayed(daemon, policy)
    assert (report["audit"], report["warn"]) == ([], [{"rule": "trial", "outcome": "reject", "jobs": 1}])
    assert ids(report) == {"newly_rejected": [5]}
    printed = replayed(daemon, policy, how=text)
    assert "Rules in warn mode" in printed and "audit" not in printed


def test_enforce_leaves_no_enforce_when_to_fail(daemon):
    policy = TWENTY + rule("trial", 'mode = "warn"', 'enforce_when = "1 / (slots - 1) > 0"', 'note = "Hi."')
    assert [len(replayed(daemon, policy, *how)["failures"]) for how in ([], ["--enforce"])] == [1, 0]


def test_filters_choose_the_jobs(daemon):
    assert replayed(daemon, TWENTY, "--user", "daemon", "--since", "1h")["jobs"] == 2
    assert "nothing was replayed" in replayed(daemon, TWENTY, "--until", "1h", how=text)


def test_a_rule_that_lacks_its_facts_is_named_and_does_not_hide_the_others(daemon):
    policy = '[lookup.gone]\nfile = "gone.json"\n' + TWENTY
    policy += rule("listed", 'when = "user in lookup.gone"', 'reject = "No."')
    policy += rule("queues", 'when = "len(cluster.queues) == 0"', 'reject = "No."')
    policy += rule(
        "reads", "when = \"env.QRSH_PORT != None and env.QRSH_PORT != 'login:1'\"", 'reject = "No."'
    )
    policy += rule("arrays", 'when = "tasks > 1"', 'reject = "No."')
    report = replayed(daemon, policy)
    assert {row["rule"]: row["uncertain"] for row in report["by_rule"]} == {"arrays": 0, "reads": 1}
    causes = {row["rule"]: " ".join(row["rests_on"]) for row in report["unrecorded"]}
    assert causes.keys() == {"binding", "listed", "queues", "reads"}
    assert "could not be read" in causes["listed"]
    assert "--cluster FILE" in causes["queues"]
    assert "QRSH_PORT" in causes["reads"]
    assert {row["rule"]: row["jobs"] for row in report["failures"]} == {"listed": 5, "queues": 5}


def test_a_job_is_evaluated_at_its_recorded_time():
    policy = rule("days", "when = \"during('Mon-Fri 08:00-18:00')\"", 'defer = "Later."')
    times = {1: "2026-03-02 10:00", 2: "2026-03-02 20:00", 3: "2026-03-07 10:00"}
    jobs = [[entry(datetime.fromisoformat(at).timestamp(), JOB_ID=number)] for number, at in times.items()]
    report = direct(policy, *jobs)
    assert ids(report) == {"newly_deferred": [1]}
    assert [period["jobs"] for period in report["by_time"]] == [2, 0, 0, 0, 0, 1]


def test_an_accounting_job_is_evaluated_at_its_time_of_submission(scratch):
    (scratch / "p.toml").write_text(
        rule("days", "when = \"during('Mon-Fri 08:00-18:00')\"", 'reject = "No."')
    )
    times = (int(datetime(2026, 3, 2, hour).timestamp()) for hour in (10, 20))
    (scratch / "a").write_text("\n".join(accounting_line(job, at=at) for job, at in enumerate(times, 1)))
    report = data("replay", "-c", scratch / "p.toml", "--accounting", scratch / "a")
    assert (ids(report), report["failures"]) == ({"newly_rejected": [1]}, [])


def test_recorded_groups_are_used_and_todays_only_where_none_were():
    policy = rule("club", "when = \"'root' in groups\"", 'reject = "No."')
    recorded = (
        [entry(JOB_ID=1)._replace(groups=("root",))],
        [entry(JOB_ID=2, USER="root")._replace(groups=())],
    )
    report = direct(policy, *recorded)
    assert (ids(report), report["unrecorded"]) == ({"newly_rejected": [1]}, [])
    report = direct(policy, [entry(JOB_ID=3, USER="root")], [entry(JOB_ID=4, USER="long-gone")])
    assert (ids(report), report["uncertain"]) == ({"newly_rejected": [3]}, 1)
    today, unknown = report["unrecorded"][0]["rests_on"]
    assert ("today's" in today, "only the job's group" in unknown) == (True, True)


def test_past_is_marked_as_unrecorded_only_in_the_history():
    policy = "[usage]" + rule("first", 'when = "not past.jobs"', 'reject = "No."')
    report = direct(policy, [entry()])
    assert (report["uncertain"], "--accounting" in report["unrecorded"][0]["rests_on"][0]) == (1, True)
    assert direct(policy, [entry()], accounting=True)["unrecorded"] == []


def test_a_listed_variable_is_replayed_with_its_value():
    policy = '[daemon]\nvisible_env = ["MODE"]\n' + rule(
        "mode", "when = \"env.MODE == 'x'\"", 'reject = "No."'
    )
    report = direct(policy, *([entry(JOB_ID=n, env={"MODE": value})] for n, value in ((1, "x"), (2, "y"))))
    assert (ids(report), report["uncertain"], report["unrecorded"]) == ({"newly_rejected": [1]}, 0, [])


@pytest.mark.parametrize("listed", ["", '[daemon]\nvisible_env = ["MEM"]\n'])
def test_a_failing_rule_is_skipped_for_just_those_jobs_whose_variable_was_not_recorded(listed):
    policy = listed + rule("memory", 'set.l.h_vmem = "{env.MEM}"')
    jobs = ([entry(JOB_ID=n, env={"MEM": value})] for n, value in enumerate((None, "lots", None), 1))
    report = direct(policy, *jobs)
    assert (ids(report), report["failures"][0]["jobs"]) == ({"newly_deferred": [2]}, 3)


def test_periods_are_local_where_the_zone_is_half_an_hour_off(scratch):
    (scratch / "p.toml").write_text("[[rule]]\naccept = true")
    ten_past = int(datetime.fromisoformat("2026-03-02 10:10+05:30").timestamp())
    (scratch / "a").write_text(f"{accounting_line(1, at=ten_past)}\n{accounting_line(2, at=ten_past + 9600)}")
    done = jsvd("replay", "-c", "p.toml", "--accounting", "a", "--json", cwd=scratch, env={"TZ": "IST-5:30"})
    periods = [(row["period"][11:], row["jobs"]) for row in json.loads(done.stdout)["by_time"]]
    assert periods == [("10:00", 1), ("11:00", 0), ("12:00", 1)]


def test_setting_a_hidden_variable_to_what_it_may_have_been_is_no_difference():
    jobs = [entry(JOB_ID=1, env={"X": None})], [entry(JOB_ID=2)]
    assert ids(direct(rule("sets", 'set.env.X = "1"'), *jobs)) == {"differently_edited": [2]}
    assert ids(direct(rule("drops", 'unset = ["env.X"]'), *jobs)) == {"differently_edited": [1]}


def test_a_rate_limit_counts_the_replayed_jobs_at_their_times():
    policy = rule("rate", 'use = "rate-limit"', 'with = { limit = 2, window = "1m" }')
    jobs = [[entry(1772445600 + at, JOB_ID=number)] for number, at in enumerate((0, 1, 2, 100), 1)]
    assert ids(direct(policy, *jobs)) == {"newly_deferred": [3]}


def test_a_job_that_passed_both_jsvs_is_replayed_once_from_what_the_user_typed():
    default = part("runtime", changes=[(False, "l_hard", None, "h_rt=3600")])
    job = [entry(CONTEXT="client", verdict="correct", results=[default]), entry(JOB_ID=1, l_hard="h_rt=3600")]
    same = rule("runtime", 'default.l.h_rt = "1:00:00"')
    assert direct(same, job)["different"] == 0
    report = direct(same.replace("1:00", "2:00"), job)
    assert (report["jobs"], blamed(report)) == (1, {"runtime": 1})
    assert report["samples"][0]["edits"] == [{"field": "l.h_rt", "was": "1:00:00", "now": "2:00:00"}]
    assert blamed(direct(rule("needs", 'when = "l.h_rt is None"', 'reject = "No."'), job)) == {"needs": 1}
    assert blamed(direct(same + rule("srv", "when = \"side == 'server'\"", 'reject = "No."'), job)) == {
        "srv": 1
    }


def test_a_sites_python_is_replayed_and_its_failures_are_shown(scratch):
    (scratch / "site.py").write_text("def check(job, rule):\n    assert job.pe is None, 'no PEs'\n")
    (scratch / "p.toml").write_text(rule("site", 'use = "site.py:check"'))
    report = data("replay", "-c", scratch / "p.toml", "--accounting", SAMPLE)
    assert ids(report) == {"newly_deferred": [103, 105]}
    assert "no PEs" in report["failures"][0]["first_error"]


def test_a_built_in_is_not_skipped_on_error_for_the_fields_that_it_declares(scratch):
    policy = rule("fits", 'use = "can-run"', 'on_error = "reject"', 'when = "1 / (slots - slots) > 0"')
    (scratch / "p.toml").write_text(policy)
    (scratch / "a").write_text(accounting_line())
    cluster = ROOT / "examples/cluster.json"
    report = data("replay", "-c", scratch / "p.toml", "--accounting", scratch / "a", "--cluster", cluster)
    (causes,) = (one["rests_on"] for one in report["unrecorded"])
    assert causes == ["the cluster, as in the given snapshot and not as it was"]
    assert [sample["kind"] for sample in report["samples"]] == ["newly_rejected"]


def test_rules_that_read_what_accounting_files_lack_are_named_even_through_a_let():
    policy = rule("names", "let.home = \"[under(cwd, p) for p in ['/home']]\"")
    policy += rule("folders", 'when = "any(let.home)"', 'reject = "No."')
    policy += rule("slots", 'when = "slots > 4 and l.h_rt > 60"', 'reject = "No, {user}."')
    found = direct(policy, [entry()], accounting=True)["unrecorded"]
    assert [(row["rule"], row["rests_on"][0].split(",")[0]) for row in found] == [("folders", "cwd")]


def test_samples_show_different_users_where_there_are_any():
    jobs = [[entry(JOB_ID=number, USER=user)] for number, user in enumerate("aaaabacd", 1)]
    report = direct(rule("none", 'reject = "No."'), *jobs)
    assert [sample["job_id"] for sample in report["samples"]] == [1, 5, 7]


def test_a_sample_gives_way_only_to_another_users_job():
    jobs = [[entry(JOB_ID=number, USER=user)] for number, user in enumerate("aabab", 1)]
    assert [sample["job_id"] for sample in direct(rule("none", 'reject = "No."'), *jobs)["samples"]] == [
        1,
        2,
        3,
    ]


def test_a_difference_is_uncertain_for_a_job_with_a_secret_in_its_options():
    jobs = [entry(JOB_ID=1, A="(hidden)")], [entry(JOB_ID=2, A="grant")]
    report = direct(rule("none", 'reject = "No."'), *jobs)
    assert [sample["certain"] for sample in report["samples"]] == [False, True]


def test_a_rejection_is_not_counted_under_a_rule_that_only_defers():
    policy = rule("later", 'defer = "Not now."') + rule("none", 'reject = "No."')
    assert blamed(direct(policy, [entry()])) == {"none": 1}


def test_a_whole_policy_in_audit_mode_accepts_then_and_now():
    strict = rule("none", 'reject = "No."')
    tried = entry(JOB_ID=1, verdict="reject", results=[part("none", "reject", reasons=["No."])])
    assert ids(direct(strict, [tried._replace(audit=True)])) == {"newly_rejected": [1]}
    assert ids(direct(f'mode = "audit"\n{strict}', [tried])) == {"newly_accepted": [1]}


def test_the_page_never_overwrites_an_input_and_a_bad_path_fails_before_the_work(scratch):
    (scratch / "p.toml").write_text("")
    (scratch / "a").write_text(accounting_line())
    for page, message in ((scratch / "a", "overwrite"), (scratch / "no/page.html", "not a directory")):
        done = run("replay", "-c", scratch / "p.toml", "--accounting", scratch / "a", "--html", page)
        assert (done.exit_code, message in done.stderr, done.stdout) == (2, True, "")
    assert (scratch / "a").read_text() == accounting_line()


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(scratch):
    (scratch / "p.toml").write_text("[[rule]]\naccept = true")
    argv = [*JSVD, "replay", "-c", scratch / "p.toml", "--accounting", SAMPLE]
    env = os.environ | ENV | {"TERM": "xterm"}
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb"):
        subprocess.run(argv, env=env, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
        assert b"Reading" in shown.read(4000)
    assert subprocess.run(argv, env=env, capture_output=True, check=True).stderr == b""


def test_the_manuals_commands_for_the_history_run(daemon, monkeypatch):
    monkeypatch.chdir(daemon.directory)
    (daemon.directory / "new.toml").write_text(TWENTY)
    lines = re.findall(r"(?m)^jsvd (replay .*?)(?: +#.*)?$", (ROOT / "docs/replay.md").read_text())
    assert lines
    for line in lines:
        assert text(*line.replace("/opt/sge/default/common/accounting*", str(SAMPLE)).split(), daemon=daemon)
