"""Output of qstat that is damaged, cut short or late. tests/cell/test_scan.py has the real thing."""

import time

import pytest

from jsvd.cluster.cell import Cell, ClusterError
from jsvd.cluster.snapshot import load_snapshot
from jsvd.queued import qstat
from jsvd.queued.scan import scan
from tests.rig.common import ROOT
from tests.rig.policy import policy_of

JOB = """<element><JB_job_number>{0}</JB_job_number><JB_submission_time>1798277917</JB_submission_time>
<JB_owner>root</JB_owner><JB_group>root</JB_group><JB_job_name>{1}</JB_job_name><JB_version>0</JB_version>
<JB_priority>{2}</JB_priority><JB_type>0</JB_type></element>"""
WAITING = [qstat.Row("root", "qw", "", "")]


def cell_that_prints(root, text, then="", timeout=30):
    (root / "default/common").mkdir(parents=True)
    (root / "bin/any").mkdir(parents=True)
    (root / "output").write_bytes(text.encode("utf-8", "surrogateescape"))
    (root / "bin/any/qstat").write_text(f'#!/bin/sh\ncat "$SGE_ROOT/output"\n{then}\n')
    (root / "bin/any/qstat").chmod(0o755)
    return Cell(str(root), timeout=timeout)


def document(*jobs):
    return f"<detailed_job_info><djob_info>{''.join(jobs)}</djob_info></detailed_job_info>\n"


def test_a_job_that_cannot_be_read_is_counted_and_passed_over(tmp_path):
    jobs = [
        JOB.format(1, "a", "high"),
        JOB.format(2, "\udcff\0\x1b%lt;&amp;lt;", 1024),
        JOB.format(3, "c", 1024)[:90],
    ]
    cell = cell_that_prints(tmp_path, document(*jobs))
    policy, cluster = policy_of('[[rule]]\nreject = "No."'), load_snapshot(ROOT / "examples/cluster.json")
    report = scan(cell, dict.fromkeys((1, 2, 3), WAITING), time.time(), policy, cluster, lambda ids: {})
    assert (report.jobs, report.unreadable) == (3, [1, 3])
    assert [one.name for one in report.findings if one.kind == "violates"] == ["\udcff\0\x1b<&lt;"]


@pytest.mark.parametrize("size", [1, 7, 16, 100])
def test_jobs_are_the_same_wherever_the_blocks_end(size):
    text = document(*(JOB.format(n, "é" * n, 1024) for n in range(1, 5)))
    data = text.encode()
    blocks = (data[at : at + size] for at in range(0, len(data), size))
    assert list(qstat._split(blocks)) == text.split("<JB_job_number>")


@pytest.mark.parametrize(
    ("text", "then", "cause"),
    [
        (document(JOB.format(1, "a", 1024))[:-30], "", "cut short"),
        ("", "", "cut short"),
        ("", "echo 'error: no qmaster' >&2; exit 1", "failed: error: no qmaster"),
        ("<job_info>", "exec sleep 60", "no answer in 1 s"),
    ],
)
def test_output_that_is_not_whole_is_an_error_and_not_an_empty_queue(tmp_path, text, then, cause):
    cell = cell_that_prints(tmp_path, text, then, timeout=1 if "sleep" in then else 30)
    with pytest.raises(ClusterError, match=cause):
        list(qstat.detailed_jobs(cell, [1]))
