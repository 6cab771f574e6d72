"""The rows for `jsvd replay --accounting` in the benchmark `usage`, which makes the files and times qacct.

In its file, 5% of the jobs are the first with their user, slots and requests. Real logs had 3.7% (Indiana
University's Mason) and 8% (UCSF's Wynton).
"""

import json
import os
from pathlib import Path

from bench import report
from bench.measuring import Measured, measured
from tests.rig.accounting import START, YEAR, record, write_site
from tests.rig.daemon import ENV, JSVD

_TWENTY_RULES = Path(__file__).with_name("twenty_rules.toml")
_TRIM = """
[[rule]]
when = "past.measured >= 10 and 2 * past.memory < l.h_vmem * slots"
set.l.h_vmem = "{2 * past.memory / slots}"

[usage]
"""
_FEW = 30_000  # lines, for the slow cases


def _replay(path: Path, policy: Path = _TWENTY_RULES, memory: bool = False) -> Measured:
    argv = [*JSVD, "replay", "--json", "-c", policy, "--accounting", path]
    done = measured(argv, os.environ | ENV, path.with_name("output"), memory)
    found = json.loads(done.output)
    assert found["different"] > 0.9 * found["jobs"] and not found["skipped"] and not found["failures"]
    return done


def beside_qacct(path: Path, lines: int, qacct: Measured) -> None:
    done = _replay(path)
    report.figure("replay through 20 rules, the same file", lines / done.seconds, "lines/s")
    report.figure("replay / qacct -o", done.seconds / qacct.seconds, "x", at_most=12)
    report.figure("replay / qacct -o, in CPU time", done.cpu_seconds / qacct.cpu_seconds, "x")

    few, trimming = path.with_name("few"), path.with_name("trim.toml")
    trimming.write_text(_TWENTY_RULES.read_text() + _TRIM)
    few.write_text("".join(f"{_own_request(job)}\n" for job in range(1, _FEW + 1)))
    slower = {"jobs that all differ, a line each": _replay(few)}
    slower["with a rule that trims by past"] = _replay(write_site(few, _FEW), trimming)
    slower["Open Cluster Scheduler's JSON"] = _replay(write_site(few, _FEW, form="ocs"))
    for title, done in slower.items():
        report.figure(f"replay, {title}", _FEW / done.seconds, "lines/s")


def _own_request(job: int) -> str:
    requests = f"h_rt={3600 + job},h_vmem=4G"
    return record(job=job, owner=f"user{job % 500}", requests=requests, submitted=START + YEAR * job // _FEW)


def growth(million: Path, ten_million: Path) -> None:
    one, ten = (_replay(path, memory=True) for path in (million, ten_million))
    title = "replay through 20 rules, ten million lines"
    report.figure(title, ten.seconds, "s")
    report.figure(f"{title} / one million", ten.seconds / one.seconds, "x", at_most=15)
    report.figure(f"{title}, all processes", ten.megabytes, "MB", at_most=500)
