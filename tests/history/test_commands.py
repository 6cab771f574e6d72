"""`jsvd why`, `log` and `stats`."""

import re
import shlex
import subprocess
import sys

import click
import pytest

from jsvd.history.explanation import explain
from jsvd.job.qsub_line import qsub_line
from jsvd.job.resources import STOCK
from tests.history.tools import CONTROL, ESCAPED, MARKUP, data, entry, part, run, text
from tests.rig.common import ROOT
from tests.rig.daemon import running_daemon
from tests.rig.policy import draft_of

POLICY = """
[resources]
scratch = "memory"

[[rule]]
name = "admins"
when = "user == 'dave'"
accept = true

[[rule]]
name = "defaults"
default.l.h_rt = "1:00:00"
default.env.OMP_NUM_THREADS = "{slots}"

[[rule]]
name = "cap"
when = "l.scratch > '1G'"
set.l.scratch = "1G"
set.reserve = true
note = "Scratch is scarce."

[[rule]]
name = "week"
when = "l.h_rt > '168:00:00'"
reject = "At most 168 hours for {name}; you asked for {l.h_rt}."

[[rule]]
name = "wide"
mode = "audit"
when = "slots > 8"
reject = "At most 8 slots."

[[rule]]
name = "binding"
when = "pe == 'mpi'"
use = "bind"
"""
MPI = {"pe_name": "mpi", "pe_min": 16, "pe_max": 16}


@pytest.fixture(scope="module")
def daemon():
    with running_daemon(POLICY) as started:
        started.verify(JOB_ID=1, USER="dave", N="old")
        started.verify(JOB_ID=1, USER="alice", l_hard="scratch=5368709120", P="chem", q_hard="a.q@n1,b.q")
        started.verify(JOB_ID=2, USER="bob", l_hard="h_rt=720000", N="long")
        started.verify(JOB_ID=3, USER="bob", t_min=1, t_max=10, t_step=1, q_hard="b.q", **MPI)
        started.verify(JOB_ID=4, USER=CONTROL, N=CONTROL + MARKUP, P=CONTROL, l_hard="h_rt=720000")
        started.verify(CONTEXT="client", N="mine")
        yield started


def plain(daemon, line):
    return click.unstyle(text(*shlex.split(line), daemon=daemon))


def test_why_tells_each_change_with_before_and_after(daemon):
    output = plain(daemon, "why 1")
    assert re.sub(r"at [-0-9: ]+,|revision \w+", "_", output) == (
        'Job 1 ("job.sh") was accepted, with changes.\n'
        "Submitted by alice _ as:\n"
        "  qsub -P chem -l scratch=5368709120 -q a.q@n1,b.q job.sh\n\n"
        "Rule defaults:\n"
        "  set the run time limit (-l h_rt) to 1:00:00\n"
        "  set the environment variable OMP_NUM_THREADS; its value is not kept\n\n"
        "Rule cap:\n"
        "  changed the request -l scratch from 5G to 1G\n"
        "  turned on resource reservation (-R)\n"
        "  notes: Scratch is scarce.\n\n"
        "Policy _.\n"
        "1 earlier job had this id too: see --all.\n"
    )
    assert "exempted the job from the rules after it" in plain(daemon, "why 1 --all")


def test_why_gives_a_rejections_reason_and_claims_no_edit(daemon):
    output = plain(daemon, "why 2")
    assert "Rule week:\n  rejected the job: At most 168 hours for long; you asked for 200:00:00." in output
    assert "would have set the environment variable" in output
    assert data("why", 2, daemon=daemon)["edits"] == []


def test_why_shows_audit_outcomes_and_what_built_ins_explain(daemon):
    output = plain(daemon, "why 3.1-10:1")
    assert (
        "Rule wide (in audit mode, so with no effect):\n  would have rejected the job: At most 8 slots."
        in output
    )
    assert "Rule binding:\n  Not bound: the slots that mpi will put on each host are not known." in output


@pytest.mark.system
def test_why_alone_is_the_callers_latest_submission(daemon):
    assert plain(daemon, "why").startswith('The job "mine" was accepted')
    assert plain(daemon, "why --user bob").startswith("Job 3 ")


def test_why_as_json_has_all_that_is_recorded(daemon):
    found = data("why", 1, daemon=daemon)
    assert {"field": "l.scratch", "before": "5G", "after": "1G"} in found["edits"]
    assert [rule["name"] for rule in found["rules"]] == ["defaults", "cap"]
    assert (found["verdict"], found["params"]["P"]) == ("correct", "chem")
    assert found["revision"] == daemon.status()["revision"]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("why 99", 1, "no job 99 in the history, which begins at"),
        ("why job.sh", 2, "jsvd log --name"),
        ("log --since soon", 2, "not a time: write '7d'"),
        ("log --since 1h --until 2h", 2, "earlier than --until"),
        ("stats --socket /nonexistent", 1, "Cannot reach jsvd"),
        ("replay accounting", 2, "does not exist"),
    ],
)
def test_a_question_without_an_answer_names_the_cause(daemon, line, status, message):
    done = run(*line.split(), daemon=daemon)
    assert (done.exit_code, message in done.stderr) == (status, True), done.stderr


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ("", [1, 1, 2, 3, 4, None]),
        ("-n 2", [4, None]),
        ("--user bob", [2, 3]),
        ("--verdict reject", [2, 4]),
        ("--verdict rejected --verdict accept", [1, 2, 4]),
        ("--rule cap", [1]),
        ("--rule ca", []),
        ("--audit", [3]),
        ("--project chem", [1]),
        ("--queue b.q", [1, 3]),
        ("--name 'l*'", [2]),
        ("--side client", [None]),
        ("--since yesterday --user dave", [1]),
        ("--since 2100-01-01", []),
        ("--until 1h", []),
    ],
)
def test_log_filters(daemon, options, ids):
    assert [job["job_id"] for job in data("log", *shlex.split(options), daemon=daemon)] == ids


def test_log_has_a_line_for_each_job(daemon):
    _, rejected, changed = plain(daemon, "log --user bob").splitlines()
    assert re.search(r" 2 +bob +long +rejected +At most 168 hours", rejected)
    assert changed.endswith("l.h_rt=1:00:00, env.OMP_NUM_THREADS set (audit: wide would reject)")


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("verdict", {"correct": 3, "reject": 2, "accept": 1}),
        ("user", {"bob": 2, "alice": 1, "dave": 1, "root": 1, ESCAPED: 1}),
        ("project", {None: 4, "chem": 1, ESCAPED: 1}),
        ("queue", {None: 4, "a.q,b.q": 1, "b.q": 1}),
        ("rule", {"defaults": 5, "week": 2, "admins": 1, "cap": 1, "wide": 1}),
    ],
)
def test_stats_counts_each_job_once(daemon, by, expected):
    found = data("stats", "--since", "1h", "--by", by, daemon=daemon)
    assert {row[by]: row["jobs"] for row in found["rows"]} == expected
    assert found["total"] == {"jobs": 6, "slots": 165, "accept": 1, "correct": 3, "reject": 2, "defer": 0}


def test_stats_by_hour_has_the_whole_day(daemon):
    found = data("stats", "--by", "hour", daemon=daemon)
    assert [row["hour"] for row in found["rows"]] == [f"{hour:02}:00" for hour in range(24)]
    busy = {row["hour"] for row in found["rows"] if row["jobs"]}
    assert busy == {f"{found[end][11:13]}:00" for end in ("first", "last")}


def test_stats_draws_bars_in_proportion_and_says_what_it_leaves_out(daemon):
    lines = plain(daemon, "stats --by user -n 2").splitlines()
    assert [line.count("█") for line in lines[3:5]] == [24, 12]
    assert lines[5] == "... and 3 more; -n shows them."
    assert "wide (audit)" in plain(daemon, "stats --by rule")


@pytest.mark.parametrize("line", ["why 4", "log", "stats --by user", "stats --by project"])
def test_job_text_stays_text_in_the_terminal(daemon, line):
    output = re.sub(r"\x1b\[[0-9]+m", "", text(*line.split(), daemon=daemon))
    assert ESCAPED in output
    assert output.replace("\n", "").isprintable()


def test_a_long_log_comes_in_pages():
    with running_daemon("") as daemon, daemon.connect() as client:
        for job_id in range(1, 41):
            client.verify(JOB_ID=job_id, CMDARGS=1, CMDARG0="x" * 50_000)
        assert [job["job_id"] for job in data("log", "-n", 30, daemon=daemon)] == list(range(11, 41))
        assert data("replay", daemon=daemon)["jobs"] == 40


@pytest.mark.system
def test_the_commands_in_the_manual_run(daemon):
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("history.md", "replay.md"))
    lines = re.findall(r"(?m)^jsvd ((?:why|log|stats) ?.*?)(?: +#.*)?$", pages)
    assert len(lines) > 5
    for line in lines:
        assert plain(daemon, line.replace("4711", "3"))


@pytest.mark.parametrize(
    "line",
    [
        "-N a -P p -A acct -pe smp 4- -t 2-10:4 -tc 2 -l h_rt=60 -q a.q -soft -l a=x -q b.q job.sh 'a b' ''",
        "-b y -h -notify -R y -p -5 -wd /tmp -o out -j y -ac k=v -binding pe linear:2 -a 203001021000 x",
    ],
)
def test_a_sample_line_submits_the_same_job(line):
    params = draft_of(line).sent
    assert draft_of(qsub_line(params)).sent == params


def test_check_imports_none_of_the_history():
    code = "import sys, jsvd.cli.check, jsvd.analysis.offline; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "jsvd.cli.check" in modules
    assert "jsvd.history" not in modules
    assert "sqlite3" not in modules


@pytest.mark.parametrize(
    ("engine", "params", "label"),
    [
        ("soge", {"binding_strategy": "linear_automatic", "binding_amount": "2"}, "binding (-binding) to"),
        ("ocs-9.0", {"binding_strategy": "linear_automatic", "binding_amount": "2"}, "binding (-binding) to"),
        ("ocs-9.1", {"bamount": "2"}, "binding to"),
        ("ocs-9.2", {"bamount": "2"}, "binding to"),
    ],
)
def test_why_names_the_option_of_a_binding_only_where_qsub_has_it(engine, params, label):
    changes = [(False, name, None, value) for name, value in params.items()]
    stored = entry(verdict="correct", results=[part(changes=changes)])._replace(engine=engine)
    assert any(line.text.startswith(f"  set the core {label}") for line in explain([stored], STOCK))
