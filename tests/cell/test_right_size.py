"""From real jobs, through the engine's own accounting file, to advice in `qstat -j`."""

import re
import shutil

from tests.rig.accounts import accounts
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


def test_after_ten_jobs_that_used_little_the_eleventh_has_the_advice(cell):
    def submit(number, *options, user=ANN):
        line = ["-N", f"step{number}", "-l", "h_vmem=4G,mf=1M", "-o", "/dev/null", "-j", "y", "-wd", "/tmp"]
        return cell.submit(*line, *options, "-b", "y", "sleep", "3", user=user)

    def qwhy(*args, user=ANN):
        return cell.must("sh", cell.root / "qwhy", *args, user=user)

    shutil.copy(ROOT / "qwhy", cell.root)
    cell.configure(reporting_params="accounting=true reporting=false accounting_flush_time=00:00:00")
    with accounts(), running_daemon(POLICY.format(figures="true"), cell=cell) as daemon:
        cell.start_execd()
        assert "advice" not in cell.show(submit(0, "-h"))["context"]
        for number in range(1, 11):
            submit(number)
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
