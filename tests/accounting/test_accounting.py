import bz2
import contextlib
import gzip
import json
import lzma
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsvd.accounting import records as accounting
from jsvd.accounting.files import BROKEN_ARCHIVE
from jsvd.accounting.jobs import AccountingJobs
from jsvd.accounting.lines import LINE_LIMIT, TOO_LONG
from jsvd.accounting.parse import read_line
from jsvd.accounting.rebuild import Rebuilder
from jsvd.accounting.records import Unusable
from jsvd.job.dialect import UNKNOWN_ENGINE
from jsvd.job.job import Job
from jsvd.job.qsub_line import qsub_line
from jsvd.job.resources import STOCK
from tests.history.tools import accounting_line, data, run
from tests.rig.common import ROOT, open_directory

SAMPLE = (ROOT / "tests/data/accounting.txt").read_bytes()
OCS = {
    "job_number": 10,
    "task_number": 1,
    "owner": "alice",
    "group": "chem",
    "account": "sge",
    "job_name": "sim",
    "submission_time": 1772445600874519,
    "submit_cmd_line": "qsub -b y -t 1-50 -tc 5 -l h_rt=1:00:00 -v A=1 sim 'two words'",
    "category": "-scope global -hard -l h_rt=3600,h_vmem=1G -scope master -hard -l h_vmem=4G -pe mpi 8",
}


def read(*contents, name="accounting"):
    """The jobs by id, and the reader."""
    with open_directory() as folder, AccountingJobs(STOCK, UNKNOWN_ENGINE) as reader:
        for content in contents:
            (folder / name).write_bytes(
                content if isinstance(content, bytes) else "\n".join(content).encode()
            )
            reader.read(folder / name)
        entries = [entry for (entry,) in reader.jobs()]
        assert reader.count() == len(entries)
        return entries, reader


def lines_of(entries):
    return [(entry.job_id, entry.params["USER"], qsub_line(entry.params, entry.env)) for entry in entries]


def test_each_form_in_the_sample_is_read_correctly():
    entries, reader = read(SAMPLE)
    assert lines_of(entries) == [
        (101, "alice", "qsub -l h_rt=3600,h_vmem=2G job.sh"),
        (102, "bob", "qsub -P chem -l h_cpu=86400,h_rt=86400 job.sh"),
        (103, "alice", "qsub -pe smp 4 -q long.q job.sh"),
        (104, "bob", "qsub -t 1-3 -l h_rt=600 job.sh"),
        (105, "carol", "qsub -pe mpi 16-32 -soft -l arch=lx-amd64 -hard job.sh"),
        (106, "dave", "qsub -l h_rt=7200,m_mem_free=4G 'caf\udce9.sh'"),
    ]
    assert {datetime.fromtimestamp(entry.time, UTC).isoformat() for entry in entries} == {
        "2026-03-02T10:00:00+00:00"
    }
    locations = {
        cause: [where.rpartition(":")[2] for where in named] for cause, named in reader.locations.items()
    }
    assert locations == {accounting.NO_TIME: ["14"], accounting.NOT_A_RECORD: ["15"]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.gz", gzip.compress(SAMPLE)),
        ("a.bz2", bz2.compress(SAMPLE)),
        ("a.xz", lzma.compress(SAMPLE)),
        ("a", b"\xef\xbb\xbf" + SAMPLE.replace(b"\n", b" \r\n\r\n")),
    ],
    ids=["gzip", "bzip2", "xz", "windows"],
)
def test_a_file_reads_the_same_however_it_was_saved(name, content):
    entries, reader = read(content, name=name)
    assert (entries, reader.skipped.total()) == (read(SAMPLE)[0], 2)


def test_an_archive_that_is_cut_off_gives_what_it_has():
    whole = gzip.compress("\n".join(accounting_line(job) for job in range(1, 5001)).encode())
    entries, reader = read(whole[: len(whole) // 2], name="a.gz")
    assert 1000 < len(entries) < 5000
    assert reader.skipped == {BROKEN_ARCHIVE: 1}


def test_tasks_and_reruns_across_files_are_one_job_and_jobs_come_in_order_of_submission():
    first = [
        accounting_line(9, at=2000, task=6),
        accounting_line(5, at=3000),
        accounting_line(9, at=2000, task=2),
    ]
    second = [accounting_line(9, at=2000, task=14), accounting_line(5, at=3000), accounting_line(9, at=1000)]
    assert lines_of(read(first, second)[0]) == [
        (9, "alice", "qsub job.sh"),
        (9, "alice", "qsub -t 2-14:4 job.sh"),
        (5, "alice", "qsub job.sh"),
    ]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (accounting_line(category="-U a,b -u alice -I y -l h_rt=60"), "qrsh -l h_rt=60 job.sh"),
        (accounting_line(category="-l h_cpu=1:00:00"), "qsub -l h_cpu=3600 job.sh"),
        (accounting_line(category="-pe sm* 2-9999999", pe="smp:56"), "qsub -pe 'sm*' 2- job.sh"),
        (accounting_line(category="-pe smp 2-4,8"), "qsub -pe smp 2-4 job.sh"),
        (accounting_line(category="-binding no_job_binding -new x", pe="smp:4"), "qsub -pe smp 4 job.sh"),
        (accounting_line(category="-masterq m.q -ckpt c -ar 3"), "qsub -ar 3 -ckpt c -masterq m.q job.sh"),
        (accounting_line(category="", task=4294967295), "qsub job.sh"),
    ],
)
def test_a_category_gives_the_jobs_requests(line, expected):
    assert lines_of(read([line])[0]) == [(1, "alice", expected)]


def test_open_cluster_schedulers_json_lines_are_read_with_or_without_a_type():
    records = [
        OCS,
        OCS | {"type": "acct", "task_number": 2},
        OCS | {"pe_taskid": "1.n1"},
        {"type": "job_log"},
    ]
    [entry], reader = read(list(map(json.dumps, records)))
    job = Job(entry.draft(STOCK))
    assert (job.tasks, job.task_limit, job.args, job.slots, job.l["h_vmem"]) == (
        50,
        5,
        ("two words",),
        8,
        "4G",
    )
    assert (int(entry.time), entry.env, reader.skipped) == (
        1772445600,
        {"A": None},
        {accounting.OTHER_TYPE: 1},
    )


def test_unusable_lines_are_counted_and_the_first_are_named():
    glued = accounting_line(category="-l h_rt=3600")[:-28] + accounting_line(2)
    lines = [glued, "x" * (2 * LINE_LIMIT + 5), accounting_line(category="-l h_rt=soon"), *["{"] * 30]
    entries, reader = read([*lines, accounting_line(3)])
    assert [entry.job_id for entry in entries] == [3]
    assert reader.skipped == {accounting.NOT_A_RECORD: 31, TOO_LONG: 1, accounting.BAD_REQUEST: 1}
    assert len(reader.locations[accounting.NOT_A_RECORD]) == 10
    assert reader.locations[accounting.BAD_REQUEST][0].endswith("accounting:3")


def test_a_replay_that_is_interrupted_ends_quietly(scratch):
    (scratch / "a").write_bytes(SAMPLE)
    with AccountingJobs(STOCK, UNKNOWN_ENGINE) as reader:
        reader.read(scratch / "a")
        jobs = reader.jobs()
        assert next(jobs)
    jobs.close()


def test_several_files_and_filters(scratch):
    (scratch / "p.toml").write_text("")
    (scratch / "a").write_text(accounting_line(1) + "\n" + accounting_line(2, "bob", at=1800000000))
    (scratch / "b").write_text(accounting_line(3, "bob"))
    command = ("replay", "-c", scratch / "p.toml", "--accounting", scratch / "a", scratch / "b")
    options = ([], ["--user", "bob"], ["--since", "2026-06-01"], ["--until", "2020-01-01"])
    assert [data(*command, *more)["jobs"] for more in options] == [3, 2, 1, 0]


@pytest.mark.parametrize("content", [b"qname        all.q\nhostname     n1\n", gzip.compress(SAMPLE)])
def test_a_file_with_no_usable_line_is_an_error_that_names_the_fix(scratch, content):
    (scratch / "p.toml").write_text("")
    (scratch / "a").write_bytes(content)
    done = run("replay", "-c", scratch / "p.toml", "--accounting", scratch / "a")
    assert (done.exit_code, "No line can be used" in done.stderr, ".gz" in done.stderr) == (2, True, True)


def test_an_empty_file_is_reported_as_empty(scratch):
    (scratch / "p.toml").write_text("")
    (scratch / "a").write_text("# Version: 8.1.9\n")
    assert "no record in" in run("replay", "-c", scratch / "p.toml", "--accounting", scratch / "a").stdout


def rebuilt(line):
    """Any line gives a job that can be shown, or nothing, or a cause."""
    with contextlib.suppress(Unusable):
        if found := read_line(line):
            params, env, _ = Rebuilder(STOCK, UNKNOWN_ENGINE).job(found, None)
            assert params["USER"]
            assert 1970 <= datetime.fromtimestamp(found.submitted, UTC).year < 2200
            assert qsub_line(params, env).startswith("q")
            return found


WORDS = st.sampled_from(
    [
        *(
            "-l",
            "-pe",
            "-q",
            "-soft",
            "-scope",
            "-ar",
            "-t",
            "-a",
            "-binding",
            "-c",
            "-@",
            "-v",
            "-I",
            "y",
            "master",
        ),
        *(
            "h_rt=1:2:3",
            "h_vmem=-1",
            "{~",
            ",",
            "=",
            "0",
            "4-",
            "1-0",
            "9" * 30,
            "NONE",
            "1.n1",
            "'",
            "\udcff",
            ":",
        ),
    ]
)
PHRASES = st.lists(WORDS | st.text(max_size=4), max_size=6).map(" ".join)
VALUES = st.recursive(st.none() | st.integers() | st.floats() | PHRASES, st.lists, max_leaves=2)


@settings(max_examples=60)
@given(st.text() | st.lists(PHRASES, min_size=38, max_size=46).map(":".join))
def test_any_text_is_a_job_or_has_a_cause(line):
    rebuilt(line)


@settings(max_examples=600)
@given(st.dictionaries(st.sampled_from([2, 3, 4, 5, 6, 8, 31, 33, 34, 35, 39, 39, 41]), PHRASES, max_size=2))
def test_a_record_with_any_field_replaced_is_a_job_or_has_a_cause(changes):
    fields = dict(enumerate(accounting_line().split(":"))) | changes
    rebuilt(":".join(fields.values()))


@settings(max_examples=600)
@given(st.dictionaries(st.sampled_from([*OCS, "type", "slots", "granted_pe"]), VALUES, max_size=2))
def test_a_json_record_with_any_value_replaced_is_a_job_or_has_a_cause(changes):
    rebuilt(json.dumps(OCS | changes))


@given(
    st.lists(
        st.from_regex(r"h_(rt|cpu)=[0-9]{1,3}(:[0-9]{2}:[0-9]{2})?", fullmatch=True), min_size=1, max_size=4
    ),
    st.sampled_from([1, 1000, 1000_000]),
    st.sampled_from([":0:0", "", ":0:0:NONE:NONE:0:NONE:login1:qsub -l h_rt=1:00:00 x:1.5:NONE:7"]),
    st.data(),
)
def test_colons_units_and_extra_fields_never_shift_a_reading_and_a_cut_never_changes_one(
    requests, unit, tail, choice
):
    category = f"-l {','.join(requests)}"
    line = accounting_line(7, category=category, at=1772445600 * unit).removesuffix(":0:0") + tail
    whole = read_line(line)
    assert (whole.job_id, whole.submitted, whole.category) == (7, 1772445600, category)
    assert rebuilt(line[: choice.draw(st.integers(0, len(line)))]) in (None, whole)


@pytest.mark.parametrize("category", ["NONE", "-l h_rt=1:00:00 -pe smp 4"])
def test_a_record_written_onto_a_broken_one_never_makes_a_third_job(category):
    broken, whole = accounting_line(1, "alice", category), accounting_line(2, "bob", category)
    true = (None, read_line(broken), read_line(whole))
    for length in range(len(broken)):
        found = rebuilt(broken[:length] + whole)  # a fragment with no colon becomes part of the first field
        assert (found and found._replace(queue="all.q")) in true, broken[:length]


@given(st.lists(st.binary(max_size=30) | st.sampled_from(SAMPLE.splitlines()), max_size=12))
def test_any_bytes_among_the_lines_lose_no_good_job(lines):
    entries, _ = read(b"\n".join([*lines, accounting_line(999).encode()]))
    assert entries[-1].job_id == 999
