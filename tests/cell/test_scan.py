"""`jsvd scan`, and a job's present state, on a real cell."""

import json
import shlex
import time

import pytest

from jsvd.cluster.cell import Cell
from jsvd.daemon.client import records_of_jobs
from jsvd.job.resources import STOCK
from jsvd.policy.load import load_policy
from jsvd.queued import qstat
from jsvd.queued.queued_job import parse_job
from jsvd.queued.read_state import read_state
from jsvd.queued.submitted import alterations
from jsvd.rules import BUILTINS
from tests.rig.cell import running_cell
from tests.rig.common import free_port, wait_for
from tests.rig.daemon import jsvd, running_daemon
from tests.rig.engine import ENGINE
from tests.rig.scans import ALLOWED, DAY_AT_MOST, found, scanned
from tests.rig.simulated import cases, simulated_cell

# It refuses -q and then chooses a queue, so it rejects every job that it has accepted.
OWN_QUEUE = (
    DAY_AT_MOST
    + """
[[rule]]
name = "no-queue"
when = "queues"
reject = "Leave out -q."

[[rule]]
name = "queue"
set.queues = "all.q"
"""
)
LINES = [
    "job.sh",
    "-b y -shell n echo a '' 'b  c' '<x>&amp;\"' ']]>' 'x\ny' '\udcff\x01</JB_job_args><JB_job_number>9'",
    "-N a<b&c -A acct -P p1 -p -5 -js 3 -R y -r y -notify -j y -cwd job.sh",
    "-r n -m bea -M a@b,c -ac x=<y>\udcff,z,w=a=b -wd /tmp job.sh",
    "-m n -o out -e localhost:err,e2 -i in -S /bin/sh job.sh",
    "-l h_rt=1:30:00,mf=2.5g,h_vmem=INFINITY,a=lx*|x -soft -l s_rt=5 -q all.q -hard -q *@localhost job.sh",
    "-pe smp 4 -masterq all.q job.sh",
    *(f"-pe smp {slots} job.sh" for slots in ("2-", "-4", "1,2", "2,4,6", "8,2", "1,2,4-8", "2-4,8")),
    *(f"-t {tasks} job.sh" for tasks in ("1", "1-1", "5", "1-10:4 -tc 2")),
    "-h -a 203001021800.30 -hold_jid 1,foo* job.sh",
    "-t 1-2 -hold_jid_ad none* job.sh",
]
SCOPED = "-pe smp 4 -l h_rt=60 -scope master -l h_vmem=1G -q all.q -scope slave -l h_vmem=2G -q all.q job.sh"


@pytest.fixture(scope="module")
def site():
    with running_cell() as cell, running_daemon(DAY_AT_MOST, cell=cell) as daemon:
        cell.configure(jsv_allowed_mod=ALLOWED)
        cell.load("-Aprj", "name p1\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n")
        yield cell, daemon


@pytest.fixture
def cell(site, monkeypatch):
    for name, value in site[0].env.items():
        monkeypatch.setenv(name, value)
    yield site[0]
    site[0].clear()


@pytest.fixture
def daemon(site):
    site[1].load(DAY_AT_MOST)
    return site[1]


def test_qstat_gives_back_the_job_that_the_jsv_accepted(cell, daemon):
    lines = {
        int(cell.submit(*shlex.split(line))): line for line in LINES + [SCOPED] * (ENGINE.family == "ocs")
    }
    records = records_of_jobs(daemon.socket, list(lines))
    differences = {
        lines[job_id]: list(
            map(str, alterations(records[job_id][-1][-1], parse_job(job_id, xml).params, STOCK))
        )
        for job_id, xml in qstat.detailed_jobs(Cell(), lines)
    }
    assert differences == {line: [] for line in lines.values()}


def test_a_job_raised_past_a_limit_is_found_and_the_remedy_puts_it_right(cell, daemon):
    job, _ = cell.submit("-N", "big", "-l", "h_rt=7200", "job.sh", user="nobody"), cell.submit("job.sh")
    cell.must("qalter", "-l", "h_rt=100:00:00", job, user="nobody")
    done = daemon.command("scan")
    lines = done.stdout.splitlines()
    assert done.returncode == 1 and lines[0].startswith(f"violates: job {job} (big) of nobody, submitted 20")
    assert lines[1:4] == [
        "  cause   At most 24 hours; you asked for 100:00:00. (day-at-most)",
        "  qalter  l.h_rt = 100:00:00 (was 2:00:00)",
        f"  remedy  Undo the change with `qalter -l h_rt=7200 {job}`, or delete it with `qdel {job}`.",
    ]
    assert lines[5].startswith("2 waiting jobs at ") and lines[5].endswith(": 1 violates.")
    assert scanned(daemon, "--user", "root")["jobs"] == 1
    cell.must(*shlex.split(lines[3].split("`")[1]), user="nobody")
    assert found(scanned(daemon)) == set()


def test_the_policys_own_edits_are_no_finding_with_or_without_the_history(cell, daemon):
    no_context = '[[rule]]\nwhen = "len(ac) > 0"\nreject = "No context."\n'
    daemon.load(f"[daemon]\nannotate = true\n{no_context}{OWN_QUEUE}")
    _, renamed, raised, moved = (cell.submit("job.sh") for _ in range(4))
    assert cell.show(renamed)["context"].startswith("jsvd=")
    cell.must("qalter", "-N", "other", renamed)
    cell.must("qalter", "-l", "h_rt=100:00:00", raised)
    cell.must("qalter", "-q", "all.q@localhost", moved)
    rules = {str(one["job_id"]): one["rules"] for one in scanned(daemon)["findings"]}
    assert rules == {raised: ["day-at-most"], moved: ["no-queue"]}

    alone = scanned(daemon, "--socket", "/nonexistent")
    assert [(one["rules"], one["altered"]) for one in alone["findings"]] == [(["day-at-most"], None)]
    assert [one["jobs"] for one in alone["not_judged"]] == [3] and "history" in alone["notes"][0]


def test_the_edit_of_a_later_rule_that_is_left_out_is_no_finding(cell, daemon):
    policy = OWN_QUEUE + "when = \"'ANYWHERE' not in env\"\n"
    daemon.load(policy)
    _, renamed, moved = (cell.submit("job.sh") for _ in range(3))
    cell.must("qalter", "-N", "other", renamed)
    cell.must("qalter", "-q", "all.q@localhost", moved)
    daemon.load(policy + '[[rule]]\nnote = "Another revision."\n')
    assert found(scanned(daemon)) == {(moved, "violates")}


def test_a_limit_that_the_policy_says_will_pass_strands_no_job(cell, daemon):
    cell.add_complexes("licence licence INT <= YES YES 0 0")
    cell.must("qconf", "-mattr", "exechost", "complex_values", "licence=1", "global")
    cell.load("-Arqs", "{\nname pause\nenabled TRUE\nlimit users nobody to slots=0\n}\n")
    try:
        licensed = (cell.submit("-l", "licence=2", "job.sh"), "stranded")
        paused = (cell.submit("job.sh", user="nobody"), "stranded")
        assert found(scanned(daemon)) == {licensed, paused}
        daemon.load(DAY_AT_MOST + '[cluster]\nchanging_resources = ["lic*"]\n')
        assert found(scanned(daemon)) == {paused}
        daemon.load(DAY_AT_MOST + '[cluster]\ntemporary_quotas = ["pause"]\n')
        assert found(scanned(daemon)) == {licensed}
    finally:
        cell.must("qconf", "-drqs", "pause")


def test_a_users_text_does_not_reach_the_terminal_raw(cell, daemon):
    job = cell.submit("job.sh")
    cell.must("qalter", "-l", "h_rt=100:00:00", "-ac", "x=\x1b[2J", job)
    printed = daemon.command("scan").stdout
    assert "[2J" in printed and "\x1b" not in printed


def test_a_stricter_policy_finds_older_jobs_and_names_the_rules_that_it_leaves_out(cell, daemon):
    job = cell.submit("-l", "h_rt=20:00:00", "job.sh")
    left_out = """
[[rule]]
name = "rate"
use = "rate-limit"
with = { limit = 1, window = "1h" }
[[rule]]
name = "token"
when = "'TOKEN' not in env"
reject = "No token."
"""
    daemon.load(left_out + DAY_AT_MOST.replace("'24:", "'12:"))
    report = scanned(daemon)
    assert [(str(one["job_id"]), one["rules"], one["altered"]) for one in report["findings"]] == [
        (job, ["day-at-most"], [])
    ]
    assert [one["rule"] for one in report["left_out"]] == ["rate", "token"]


def test_a_job_is_judged_at_its_own_submission_time(cell, daemon):
    cell.submit("job.sh")
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(time.time() + 1))
    daemon.load(f"[[rule]]\nwhen = \"now >= '{moment}'\"\nreject = 'Closed.'\n")
    wait_for(lambda: cell.qsub("-N", "late", "job.sh").returncode, "the rule to apply")
    assert found(scanned(daemon)) == set()


def test_jobs_are_stranded_by_a_lower_limit_and_by_a_deleted_queue(cell, daemon, tmp_path):
    cell.load("-Aq", cell.must("qconf", "-sq", "all.q").replace("all.q", "b.q"))
    long, short = (cell.submit("-q", "b.q", "-l", f"h_rt={hours}:0:0", "job.sh") for hours in (10, 1))
    assert daemon.command("snapshot", tmp_path / "before.json").returncode == 0
    cell.must("qconf", "-mattr", "queue", "h_rt", "5:00:00", "b.q")
    (finding,) = scanned(daemon)["findings"]
    assert (str(finding["job_id"]), finding["finding"]) == (long, "stranded")
    assert "5:00:00" in finding["cause"] and "h_rt=5:00:00" in finding["remedy"]
    assert found(scanned(daemon, "--cluster", tmp_path / "before.json")) == set()
    cell.must("qconf", "-dq", "b.q")
    assert found(scanned(daemon)) == {(long, "stranded"), (short, "stranded")}


def test_a_stale_snapshot_or_a_dead_qmaster_gives_no_findings_and_says_why(cell, daemon, tmp_path):
    cell.submit("-pe", "smp", "1000", "job.sh")
    path = tmp_path / "old.json"
    daemon.command("snapshot", path)
    assert len(scanned(daemon, "--cluster", path)["findings"]) == 1
    down = jsvd(
        "scan", "-c", daemon.policy, "--cluster", path, env=cell.env | {"SGE_QMASTER_PORT": str(free_port())}
    )
    path.write_text(json.dumps(json.loads(path.read_text()) | {"taken_at": time.time() - 3600}))
    stale = daemon.command("scan", "--cluster", path)
    assert (stale.returncode, stale.stdout) == (down.returncode, down.stdout) == (2, "")
    assert "No job was judged: the snapshot is stale" in stale.stderr
    assert "No job was judged" in down.stderr and "check that qmaster is running" in down.stderr


def test_a_job_that_the_scheduler_would_starve_is_found(tmp_path):
    case = next(case for case in cases() if case["cause"].startswith("QUIRK-B") and case["truth"] == "never")
    (tmp_path / "policy.toml").write_text(DAY_AT_MOST.replace("'24:", "'2400:"))
    with simulated_cell() as cell:

        def findings():
            done = jsvd("scan", "--json", "-c", tmp_path / "policy.toml", env=cell.env)
            return json.loads(done.stdout)["findings"]

        job = cell.submit(*case["args"], "-b", "y", "sleep", "60", user=case["user"])
        (finding,) = findings()
        assert finding["finding"] == "starving"
        cell.must(*finding["remedy"].partition(": ")[2].rstrip(".").split(), job)
        assert findings() == []


def test_the_present_state_of_a_job(monkeypatch):
    with running_cell() as cell, running_daemon(DAY_AT_MOST, cell=cell) as daemon:
        cell.configure(jsv_allowed_mod=ALLOWED)
        for name, value in cell.env.items():
            monkeypatch.setenv(name, value)
        sleep = ("-b", "y", "sleep", "600")
        jobs = {"held": cell.submit("-h", *sleep), "running": cell.submit(*sleep)}
        jobs["dependent"] = cell.submit("-hold_jid", jobs["held"], *sleep)
        jobs["delayed"] = cell.submit("-a", "203001021800", *sleep)
        jobs["error"] = cell.submit("-o", "/nonexistent/out", *sleep)
        jobs["stranded"] = cell.submit("-pe", "smp", "1000", *sleep)
        jobs["violates"] = cell.submit("-h", *sleep)
        jobs["finished"] = cell.submit("-h", *sleep)
        cell.must("qalter", "-l", "h_rt=100:00:00", jobs["violates"])
        cell.must("qdel", jobs["finished"])
        cell.start_execd()
        wait_for(lambda: {"Eqw", "r"} <= {*cell.must("qstat").split()}, "jobs to start", 60)
        jobs["waiting"] = cell.submit("-pe", "smp", "64", *sleep)
        records = records_of_jobs(daemon.socket, list(map(int, jobs.values())))
        policy = load_policy(daemon.policy, BUILTINS)
        states = {name: read_state(policy, records[int(job)][-1]) for name, job in jobs.items()}
    assert {name: state.state for name, state in states.items()} == {name: name for name in jobs}
    said = {name: " ".join(state.lines) for name, state in states.items()}
    assert said["held"] == f"It has a user hold, which `qrls {jobs['held']}` lifts."
    assert said["running"] == "It is running in all.q@localhost."
    assert said["dependent"] == f"It waits for job {jobs['held']} to end."
    assert said["delayed"] == "It waits for its start time, 2030-01-02 18:00:00."
    assert (
        said["waiting"].startswith("It is waiting. ") and "64" in said["waiting"] and "63" in said["waiting"]
    )
    assert "/nonexistent/out" in said["error"] and "qmod -cj" in said["error"]
    assert "l.h_rt = 100:00:00 (was 1:00:00)" in said["violates"] and "user hold" in said["violates"]
