import json

import pytest

from tests.rig.common import ROOT
from tests.rig.daemon import jsvd

UNIVERSITY = ROOT / "examples/university/policy.toml"


def check(*args, **options):
    return jsvd("check", "-c", UNIVERSITY, "--user", "alice", "--groups", "chem", *args, **options)


def test_json_has_the_verdict_the_edits_and_each_rules_result(tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/sh\n#$ -l h_vmem=100M\n")
    done = check("--json", "--", "qsub", "job.sh", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert (done.returncode, done.stderr, result["verdict"], result["reasons"]) == (0, "", "correct", [])
    edit = {"field": "l.h_vmem", "before": "100M", "after": "256M"}
    assert edit in result["edits"]
    assert [rule["name"] for rule in result["rules"] if edit in rule["edits"]] == ["memory-floor"]


def test_a_rejection_exits_1_and_job_text_stays_text():
    done = check("--", "-P", "\x1b[2J[bold]", "-b", "y", "true")
    assert done.returncode == 1 and r"You are not in project \x1b[2J[bold]." in done.stdout


def test_a_missing_script_is_reported_and_checked_without_directives():
    done = check("--", "missing.sh")
    assert done.returncode == 0 and "missing.sh: No such file" in done.stderr


@pytest.mark.parametrize(
    ("at", "status"), [("2027-03-02 17:59", 1), ("2027-03-02 18:00", 0), ("Sat 12:00", 0)]
)
def test_at_sets_the_clock(at, status):
    policy = {"JSVD_POLICY": str(ROOT / "examples/time-of-day/policy.toml")}
    assert (
        jsvd("check", "--at", at, "--", "-pe", "mpi", 65, "-b", "y", "true", env=policy).returncode == status
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--", "-lh_rt=5"], "no option -lh_rt=5"),
        (["--at", "soon", "--", "x"], "not a time"),
        ([], "QSUB-ARGS"),
    ],
)
def test_bad_usage_exits_2(args, message):
    done = check(*args)
    assert done.returncode == 2 and message in done.stderr


def test_lint_passes_a_good_policy_and_lists_the_mistakes_of_a_bad_one(tmp_path):
    assert "no mistakes in 16 rules" in jsvd("lint", "-c", UNIVERSITY).stdout
    (tmp_path / "p.toml").write_text("[[rule]]\nwhen = 'slot'\nset.user = 'x'\n")
    done = jsvd("lint", "-c", tmp_path / "p.toml")
    assert done.returncode == 2 and done.stderr.endswith("2 mistakes.\n")
    mistakes = json.loads(jsvd("lint", "--json", "-c", tmp_path / "p.toml").stdout)["mistakes"]
    assert [mistake["line"] for mistake in mistakes] == [2, 3]


def test_every_command_has_help():
    listing = jsvd("--help").stdout.partition("Commands:")[2].strip().splitlines()
    assert len(listing) == 19
    for name in (line.split()[0] for line in listing):
        assert jsvd(name, "--help").stdout.startswith(f"Usage: jsvd {name}")


def test_an_empty_policy_is_valid_and_pointed_out(tmp_path):
    (tmp_path / "p.toml").touch()
    done = jsvd("check", "-c", tmp_path / "p.toml", "--", "-b", "y", "true")
    assert done.returncode == 0 and "has no rules, so it accepts every job" in done.stderr


def test_text_that_the_terminal_cannot_show_is_escaped():
    done = check("--", "-P", "\u5316\u5b66", "-b", "y", "true", env={"PYTHONIOENCODING": "latin-1"})
    assert (done.returncode, done.stderr) == (1, "") and r"not in project \u5316\u5b66." in done.stdout


def test_lint_warns_of_an_empty_policy_in_json_too(tmp_path):
    (tmp_path / "policy.toml").touch()
    (warning,) = json.loads(jsvd("lint", "--json", "-c", tmp_path / "policy.toml").stdout)["warnings"]
    assert "no rules" in warning
