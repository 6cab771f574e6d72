"""Scans of a real cell, by the command and by the daemon."""

import json
import time

from tests.rig.common import wait_for

# Lets qalter change what these tests change, in the words of every engine.
ALLOWED = "ac,h,N,p,P,l_hard,q_hard,global_l_hard,global_q_hard,pe_name,pe_min,pe_max"
DAY_AT_MOST = """
[[rule]]
name = "defaults"
default.l.h_rt = "1:00:00"

[[rule]]
name = "day-at-most"
when = "l.h_rt > '24:00:00'"
reject = "At most 24 hours; you asked for {l.h_rt}."
"""


def scanned(daemon, *options):
    """The report of `jsvd scan --json`, whose exit status must agree with it."""
    done = daemon.command("scan", "--json", *options)
    assert done.returncode in (0, 1) and done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == bool(report["findings"])
    return report


def found(report):
    return {(str(finding["job_id"]), finding["finding"]) for finding in report["findings"]}


def last_scan(daemon):
    with daemon.connect() as client:
        return client.control("status")[1]["scan"]


def scan_since(daemon, moment):
    def done():
        scan = last_scan(daemon)
        assert scan["read_at"] or not scan["error"], scan["error"]
        return scan if (scan["read_at"] or 0) > moment else None

    return wait_for(done, "a scan", 90)


def rescan(daemon, policy=None):
    """Have the daemon scan once, as it does after each reload, and return the result."""
    now = time.time()
    daemon.load(policy or daemon.policy.read_text())
    return scan_since(daemon, now)


def held(cell, kind="s"):
    """The jobs, and an array's tasks, that have this kind of hold."""
    rows = (line.split() for line in cell.must("qstat", "-u", "*", "-s", f"h{kind}").splitlines()[2:])
    return {row[0] + "".join(f".{tasks}" for tasks in row[8:]) for row in rows}
