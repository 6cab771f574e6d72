"""The history and replay on a real cell."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.history.tools import data, text
from tests.rig.cell import running_cell
from tests.rig.common import ROOT, wait_for
from tests.rig.daemon import running_daemon
from tests.rig.engine import ENGINE
from tests.rig.shim import install_shim

TWENTY = (ROOT / "bench/twenty_rules.toml").read_text()
STRICTER = f"""{TWENTY}
[[rule]]
name = "stricter"
when = "l.h_vmem * slots > '16G' or tasks > 20 or (l.h_rt > '24:00:00' and project is None)"
reject = "Too much."
"""
JOBS = [
    f"{runtime} {shape}".split()
    for runtime in ("", "-l h_rt=24:00:00", "-l h_rt=24:00:01", "-l h_rt=200:00:00")
    for shape in ("", "-pe smp 8", "-pe smp 9-", "-pe smp 4 -l h_vmem=5G", "-t 1-20", "-t 1-42:2 -V -cwd")
]


@pytest.fixture(scope="module")
def cell():
    with running_cell() as started:
        yield started


@pytest.fixture
def daemon(cell):
    with running_daemon(TWENTY, cell=cell) as started:
        yield started
        cell.configure(jsv_url="none")
        cell.clear()


def replay(daemon, *options):
    """Where a binding is a constraint, `bind` needs the hosts' cores, which the history does not hold."""
    if ENGINE.is_one_of("ocs-9.1", "ocs-9.2"):
        saved = daemon.directory / "cluster.json"
        assert daemon.command("snapshot", saved).returncode == 0
        options += ("--cluster", saved)
    return data("replay", *options, daemon=daemon)


def test_why_explains_a_corrected_job_as_the_engine_has_it_and_a_rejected_one(cell, daemon):
    job = cell.submit("-l", "h_vmem=1M", "-pe", "smp", "2", "job.sh")
    assert cell.show(job)["hard resource_list"] in ("h_vmem=256M,h_rt=3600", "h_rt=3600,h_vmem=256M")
    output = daemon.command("why", job).stdout
    assert f'Job {job} ("job.sh") was accepted, with changes.' in output
    assert "Rule default-runtime:\n  set the run time limit (-l h_rt) to 1:00:00" in output
    assert "Rule memory-floor:\n  changed the memory limit (-l h_vmem) from 1M to 256M" in output
    reason = "At most 168 hours; you asked for 200:00:00."
    assert reason in cell.qsub("-l", "h_rt=200:00:00", "job.sh").stderr
    assert f"Rule week-at-most:\n  rejected the job: {reason}" in daemon.command("why").stdout


def test_replay_names_exactly_the_jobs_that_a_stricter_policy_then_rejects(cell, daemon):
    def submit_all():
        return [cell.qsub(*options, "job.sh").stdout.split(".")[0].strip() for options in JOBS]

    before = submit_all()
    same = replay(daemon)
    assert (same["jobs"], same["different"]) == (len(JOBS), 0)
    (daemon.directory / "new.toml").write_text(STRICTER)
    report = replay(daemon, "-c", daemon.directory / "new.toml")
    daemon.load(STRICTER)
    rejected = [int(was) for was, now in zip(before, submit_all(), strict=True) if was and not now]
    assert report["job_ids"]["newly_rejected"] == rejected
    assert report["different"] == len(rejected) == 12


def test_a_job_through_a_client_and_a_server_jsv_is_one_job(cell, daemon):
    daemon.load(TWENTY.replace("root =", 'nogroup = "x", root =').replace("'nobody'", "'noone'"))
    options = ["-jsv", daemon.shim, "-cwd", "-l", "mf=2.5g,s_rt=0:30:00", "-pe", "smp", "2", "-t", "1-4"]
    job = cell.submit(*options, "job.sh", "", "a b", user="nobody")
    cell.submit("-jsv", daemon.shim, "-b", "y", "true")
    assert [one["sides"] for one in data("log", daemon=daemon)] == [["client", "server"]] * 2
    assert data("stats", daemon=daemon)["total"]["correct"] == 2
    assert "Rule default-runtime, in the client JSV:" in text("why", job, daemon=daemon)
    report = replay(daemon)
    assert (report["jobs"], report["different"]) == (2, 0)


def test_a_secret_in_a_jobs_environment_is_in_no_file_of_jsvds(cell, daemon):
    job = cell.submit("-V", "-v", "OTHER=s3cr3t-two", "job.sh", env={"PLAIN": "s3cr3t-one"})
    assert "s3cr3t-one" in cell.show(job)["env_list"]
    assert {"PLAIN": None, "OTHER": None}.items() <= data("why", job, daemon=daemon)["env"].items()
    written = b"".join(file.read_bytes() for file in daemon.directory.rglob("*") if file.is_file())
    assert (b"PLAIN" in written, b"s3cr3t" in written) == (True, False)


def test_the_cells_own_accounting_file_replays(cell, scratch):
    cell.configure(
        reporting_params="accounting=true reporting=false flush_time=0:0:1 accounting_flush_time=0:0:0"
    )
    cell.start_execd()
    requests = {
        "serial": "-A grant -l h_rt=3600,mem_free=10M -soft -l arch=any -hard",
        "array": "-t 2-10:4 -q all.q",
        "parallel": "-pe smp 2-4 -l h_vmem=1G",
    }
    ids = [int(cell.submit("-N", name, *line.split(), "-b", "y", "true")) for name, line in requests.items()]
    name, record = ("accounting", "\nall.q:") if cell.engine == "soge" else ("accounting.jsonl", '"all.q"')
    file = cell.root / "default/common" / name
    wait_for(lambda: file.exists() and file.read_text().count(record) >= 5, "the jobs to end", 90)
    (scratch / "p.toml").write_text('[[rule]]\nname = "all"\nreject = "{slots} x {tasks}"\n')
    report = data("replay", "-c", scratch / "p.toml", "--accounting", file)
    assert (report["job_ids"]["newly_rejected"], report["skipped"]) == (ids, [])
    assert [(sample["qsub"], *sample["reasons"]) for sample in report["samples"]] == [
        # Open Cluster Scheduler records the whole command line.
        (f"qsub {line} {name}" if cell.engine == "soge" else f"qsub -N {name} {line} -b y true", reason)
        for (name, line), reason in zip(requests.items(), ("1 x 1", "1 x 3", "2 x 1"), strict=True)
    ]


def test_each_of_twelve_like_jobs_at_once_has_its_own_line(cell, daemon):
    def submit(number):
        return cell.submit("-jsv", daemon.shim, "-o", f"/tmp/out{number}", "-p", f"-{number}", "job.sh")

    for _ in range(4):  # so that qmaster's shims have started
        cell.qsub("job.sh")
    with ThreadPoolExecutor(12) as pool:
        jobs = dict(zip(range(1, 13), pool.map(submit, range(1, 13)), strict=True))
    for number, job in jobs.items():
        record = data("why", job, daemon=daemon)
        assert record["sides"] == ["client", "server"]
        assert f"-p -{number} " in record["qsub"] and f"/tmp/out{number} " in record["qsub"]


def test_a_job_that_was_queued_without_an_answer_is_not_shown_as_rejected(cell, daemon):
    settings = {"socket": daemon.socket, "timeout_ms": 300, "on_failure": "accept"}
    cell.configure(jsv_url=install_shim(daemon.directory / "impatient", **settings))
    daemon.process.send_signal(signal.SIGSTOP)
    job = cell.submit("-l", "h_rt=200:00:00", "job.sh")
    daemon.process.send_signal(signal.SIGCONT)
    daemon.wait_for_log("not answered in time")
    assert f'Job {job} ("job.sh") was not answered in time.' in text("why", job, daemon=daemon)
    assert (job in cell.job_ids(), daemon.metric("jsvd_submissions_total")) == (True, 0)
