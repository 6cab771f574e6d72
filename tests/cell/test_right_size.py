"""From real jobs, through the engine's own accounting file, to advice in `qstat -j`."""

import re
import shutil

import pytest

from tests.rig.accounts import accounts
from tests.rig.cell import running_cell
from tests.rig.common import ROOT, wait_for
from tests.rig.daemon import running_daemon

ANN, BOB = "fzann", "fzbob"
POLICY = """
[daemon]
annotate = true

[usage]
refresh = "100ms"

[[rule]]
name = "before"
default.l.h_rt = "8:00:00"

[[rule]]
name = "advice"
use = "right-size"
with.figures = {figures}

[[rule]]
name = "after"
default.l.h_stack = "16M"
"""
ADVICE = r"Your last 10 such jobs used at most [0-9.]+M of the 4G that you ask for; consider -l h_vmem=256M\."


@pytest.fixture(scope="module")
def running():
    with accounts(), running_cell() as cell:
        cell.configure(reporting_params="accounting=true reporting=false accounting_flush_time=00:00:00")
        cell.configure(load_report_time="00:00:02")
        cell.start_execd()
        yield cell


@pytest.fixture
def cell(running):
    """With no accounting file, as a new cell has none. Only held jobs outlast a test."""
    for file in (running.root / "default/common").glob("accounting*"):
        file.unlink()
    return running


def test_after_ten_jobs_that_used_little_the_eleventh_has_the_advice(cell):
    def submit(number, *options, user=ANN):
        line = ["-N", f"step{number}", "-l", "h_vmem=4G,mf=1M", "-o", "/dev/null", "-j", "y", "-wd", "/tmp"]
        return cell.submit(*line, *options, "-S", "/bin/sh", script, user=user)

    def is_measured(job):
        return re.search("maxvmem=[0-9.]*[1-9]", cell.must("qstat", "-j", job))

    def qwhy(*args, user=ANN):
        return cell.must("sh", cell.root / "qwhy", *args, user=user)

    # The jobs run until the engine has read their memory, however long that takes.
    script, finish = cell.root / "step.sh", cell.root / "finish"
    script.write_text(f"until [ -e {finish} ]; do sleep 0.5; done\n")
    shutil.copy(ROOT / "qwhy", cell.root)
    with running_daemon(POLICY.format(figures="true"), cell=cell) as daemon:
        assert "advice" not in cell.show(submit(0, "-h"))["context"]
        jobs = [submit(number) for number in range(1, 11)]
        wait_for(lambda: all(map(is_measured, jobs)), "a reading of each job's memory", 120)
        finish.touch()
        wait_for(lambda: daemon.metric("jsvd_usage_jobs") == 10, "ten jobs to end", 120)

        context = cell.show(submit(11, "-h"))["context"]
        assert re.search(f"advice notes: {ADVICE}", context), context
        assert "of the 8:00:00 that you ask for; consider -l h_rt=0:15:00." in context
        assert "advice" not in cell.show(submit(11, "-h", user=BOB))["context"]
        assert qwhy("--usage").startswith("10 jobs of yours ended in the last 30 days.\n  Memory (h_vmem)")
        assert qwhy("--usage", user=BOB) == "No job of yours has ended in the last 30 days.\n"

        daemon.load(POLICY.format(figures="false"))
        job = submit(12, "-h")
        context = cell.show(job)["context"]
        assert "needed far less memory" in context and "at most" not in context
        wait_for(lambda: re.search(ADVICE, cell.run("sh", cell.root / "qwhy", job, user=ANN).stdout))
        assert f"The daemon follows {cell.root}/default/common/accounting" in daemon.command("doctor").stdout


def test_a_job_finds_its_own_record_however_the_engine_spells_its_requests(cell):
    lines = {
        "range": "-pe smp 2-3 -l h_vmem=1.3G,h_rt=0:10:00",
        "open": "-pe smp 2- -l mf=1000k,s_rt=500",
        "array": "-t 1-2 -l h=localhost -soft -l arch=none",
        "plain": "-q all.q",
    }
    policy = '[daemon]\nannotate = true\n[usage]\nrefresh = "100ms"\n[[rule]]\nnote = "{past.jobs} before"'

    def submit(name, *options):
        line = ["-N", name, *lines[name].split(), *options, "-o", "/dev/null", "-j", "y", "-wd", "/tmp"]
        return cell.submit(*line, "-b", "y", "true", user=ANN)

    with running_daemon(policy, cell=cell) as daemon:
        for name in lines:
            submit(name)
        wait_for(lambda: daemon.metric("jsvd_usage_jobs") == 5, "the jobs to end", 120)
        found = {name: cell.show(submit(name, "-h"))["context"].split()[-2] for name in lines}
    assert found == {"range": "1", "open": "1", "array": "2", "plain": "1"}
