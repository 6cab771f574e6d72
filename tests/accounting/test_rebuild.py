"""Jobs rebuilt from the accounting records of real Open Cluster Scheduler cells."""

import pytest

from jsvd.accounting.jobs import AccountingJobs
from jsvd.accounting.parse import read_line
from jsvd.accounting.rebuild import recorded_words
from jsvd.job.dialect import dialect_named
from jsvd.job.job import Job
from jsvd.job.resources import STOCK
from tests.rig.common import ROOT


@pytest.mark.parametrize(
    "words",
    [
        ("echo it's 'a b'", ["echo", "it's", "a b"]),
        ("-l 'a=x*' 'it's here' x", ["-l", "a=x*", "it's here", "x"]),
        ("a  'b' ' c' 'tis", ["a", "", "'b'", " c", "'tis"]),
        ('a\\b "c', ["a\\b", '"c']),
    ],
)
def test_a_recorded_line_is_split_as_the_engine_joined_it(words):
    assert recorded_words(words[0]) == words[1]


@pytest.mark.parametrize("setting", ["auto", "ocs", None])
@pytest.mark.parametrize(
    ("version", "engine"), [("9.0.13", "ocs-9.0"), ("9.1.4", "ocs-9.1"), ("9.2.0pre", "ocs-9.2")]
)
def test_every_record_is_read_with_its_command_line(version, engine, setting):
    with AccountingJobs(STOCK, dialect_named(setting or engine)) as reader:
        reader.read(ROOT / "tests/data/ocs" / version / "accounting.jsonl")
        entries = [entry for (entry,) in reader.jobs()]
    assert not reader.skipped and len(entries) > 18
    assert all(entry.params["b"] == "y" for entry in entries if entry.params["N"] != "j12")
    jobs = {entry.params["N"]: Job(entry.draft(STOCK)) for entry in entries}
    assert (jobs["j13"].args, jobs["j13"].ac["note"]) == (("it's", "a b"), "two words")
    assert (jobs["j6"].priority, jobs["j6"].args) == (-5, ("-x",))
    assert (jobs["j1"].tasks, jobs["j1"].task_limit, jobs["jr"].interactive) == (3, 2, True)
    assert (jobs["j2"].params["master_l_hard"], jobs["j2"].params["slave_l_hard"]) == (
        "h_vmem=8G",
        "h_vmem=2G",
    )
    assert (jobs["j3"].params["masterq"], jobs["j3"].params["slave_q_hard"]) == ("all.q", "all.q")
    assert (jobs["j10"].params["l_hard"], jobs["j12"].l["h_rt"]) == ("mem_free=1M", 99)
    if engine == "ocs-9.0":
        assert (jobs["j9"].params["binding_amount"], "bamount" in jobs["j9"].params) == ("1", False)
    else:
        assert (jobs["j5"].slots, jobs["j5"].priority, jobs["j8"].binding) == (2, -5, "linear:1")


def test_whole_numbers_may_have_a_point():
    run = read_line('{"job_number": 7.0, "owner": "a", "slots": 1.0, "submission_time": 1.7724456e15}')
    assert (run.job_id, run.submitted) == (7, 1772445600)
