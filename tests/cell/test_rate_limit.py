"""`rate-limit` behind a real qmaster, and what that does with job numbers."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

from tests.rig.common import alive, wait_for
from tests.rig.daemon import running_daemon

NUMBERS = """
[[rule]]
name = "number"
note = "seen {job_id} {name}"

[[rule]]
name = "bad"
when = "name == 'bad'"
reject = "No."

[[rule]]
name = "lost"
when = "name == 'lost'"
set.queues = "none.q"
"""


def limit(jobs):
    return (
        f'{NUMBERS}[[rule]]\nname = "rate"\nuse = "rate-limit"\nwith = {{ limit = {jobs}, window = "1h" }}\n'
    )


def seen(cell):
    """The JOB_ID and the name of each job that the JSV was sent."""
    return re.findall(r"seen (\d+) (\w+)", cell.messages)


def test_parallel_submitters_get_exactly_the_limit_and_read_when_to_come_back(cell):
    with running_daemon(limit(10), cell=cell) as daemon, ThreadPoolExecutor(4) as pool:
        done = list(pool.map(lambda _: cell.qsub("-jsv", daemon.shim, "job.sh"), range(24)))
    refused = [one.stderr for one in done if one.returncode]
    assert len(cell.job_ids()) == 10 and len(refused) == 14
    assert all(re.search(r"10 jobs in 1 hour.*Try again in \d+ minutes, at \d\d:", text) for text in refused)


def test_qmaster_does_not_reuse_the_number_of_a_job_refused_by_or_after_the_jsv(cell):
    cell.configure(loglevel="log_info")
    with running_daemon(limit(100), cell=cell):
        for name in ("bad", "good", "lost", "good"):
            assert (cell.qsub("-N", name, "job.sh").returncode == 0) == (name == "good")
    assert seen(cell) == [("1", "bad"), ("2", "good"), ("3", "lost"), ("4", "good")]


def test_a_job_that_qmaster_refuses_as_submitted_or_only_verifies_is_not_counted(cell):
    with running_daemon(limit(1), cell=cell):
        for options in (["-q", "none.q"], ["-l", "unknown=1"], ["-w", "e", "-l", "arch=none"], ["-w", "v"]):
            cell.qsub(*options, "job.sh")
        assert cell.job_ids() == []
        assert [cell.qsub("job.sh").returncode != 0 for _ in range(2)] == [False, True]


def test_a_number_that_qmaster_gives_out_again_after_a_crash_lets_no_job_pass_uncounted(cell):
    cell.configure(loglevel="log_info")
    with running_daemon(limit(1), cell=cell):
        saved = cell.root / "qmaster/jobseqnum"
        number = cell.submit("-N", "first", "job.sh")
        cell.clear()
        os.kill(pid := cell.pid, signal.SIGKILL)
        wait_for(lambda: not alive(pid), "qmaster to end")
        saved.unlink(missing_ok=True)  # it is written on a timer, which may just have fired
        cell.start_qmaster()
        done = cell.qsub("-N", "second", "job.sh")
    assert seen(cell) == [(number, "first"), (number, "second")]
    assert done.returncode != 0 and "1 job in 1 hour" in done.stderr
