"""What a record means on each engine, and that it does not matter where a file is cut into parts."""

import bz2
import contextlib
import errno
import gzip
import json
import math
import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsvd.accounting import pe_tasks
from jsvd.accounting.files import BROKEN_ARCHIVE, read_parts
from jsvd.accounting.lines import LINE_LIMIT, TOO_LONG, LineCutter, Tally, read_runs
from jsvd.accounting.meter import Meter, is_per_slot
from jsvd.accounting.parse import read_line
from jsvd.accounting.pe_tasks import PeTasks
from jsvd.accounting.reader import Reader
from jsvd.accounting.records import NONSENSE, NOT_A_RECORD, Unusable
from jsvd.cluster.model import Complex
from tests.rig.accounting import FORMS, GIB, START, record, site_records

every_form = pytest.mark.parametrize("form", FORMS)


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def read(*paths, **options):
    reader = Reader(paths, **options)
    return [run for batch in reader.map(list) for run in batch], reader


@every_form
def test_each_engines_units_give_seconds_and_bytes(form):
    line = record(form, queue="long.q", pe="smp", slots=4, runtime=90, cpu=12.5, maxvmem=3 * GIB, rss=GIB)
    run = read_line(line)
    assert (run.submitted, run.started, run.ended, run.runtime) == (START, START + 60, START + 150, 90)
    assert (run.queue, run.project, run.slots, run.parallel, run.pe_task) == (
        "long.q",
        "NONE",
        4,
        True,
        False,
    )
    assert (run.cpu, run.maxvmem, run.rss, run.ended_well) == (12.5, 3 * GIB, GIB, True)
    assert not read_line(record(form, status=1)).ended_well
    assert not read_line(record(form, failed=100)).ended_well


def test_json_reads_the_same_from_early_releases_and_from_tools():
    line = record("ocs")
    changed = json.loads(line) | {"job_number": 1.0, "slots": "1", "project": None, "new": [{}]}
    assert read_line(line.replace('"eusage"', '"usage"')) == read_line(json.dumps(changed)) == read_line(line)


@every_form
def test_bytes_that_are_not_utf8_are_kept(form):
    line = record(form, name="cafe").encode().replace(b"cafe", b"caf\xe9")
    assert [run.name for run in read_runs(line, Tally())] == ["caf\udce9"]


@every_form
@pytest.mark.parametrize(
    "values",
    [
        *({"runtime": -5}, {"runtime": 4294967295}, {"cpu": -1}, {"cpu": 18446744073.7}, {"slots": 0}),
        *({"maxvmem": 2**64}, {"maxvmem": -1}, {"rss": 2**64}, {"slots": 2**32 - 1}, {"submitted": -9}),
    ],
    ids=str,
)
def test_a_value_that_cannot_be_true_is_refused(form, values):
    with pytest.raises(Unusable, match=NONSENSE):
        read_line(record(form, **values))


@every_form
@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("key", ["cpu", "maxvmem", "runtime"])
def test_a_value_that_is_no_number_is_refused(form, key, value):
    with pytest.raises(Unusable):
        read_line(record(form, **{key: value}))


def test_a_very_large_job_is_believed():
    month, slots = 30 * 86400, 100_000
    line = record(pe="mpi", slots=slots, runtime=month, cpu=month * slots, maxvmem=4 * GIB * slots)
    assert read_line(line).cpu == month * slots


@every_form
@pytest.mark.parametrize("values", [{}, {"requests": "h_rt=1:00:00"}, {"pe_task": "1.n1"}], ids=str)
def test_a_line_that_is_still_being_written_never_gives_a_wrong_figure(form, values):
    line = record(form, **values)
    whole = read_line(line)
    for length in range(len(line)):
        with contextlib.suppress(Unusable):
            # Univa's maxrss comes after the fields that make a whole record elsewhere.
            assert read_line(line[:length]) in (whole, whole._replace(rss=1024 * 1024)), line[:length]


NUMBERS = st.floats() | st.integers() | st.sampled_from(["", "NONE", "1e999", "-0", "0x1", "\u0663", "1_0"])
_NUMERIC = ("submission_time", "start_time", "end_time", "slots", "task_number", "cpu", "maxvmem", "maxrss")


def assert_sane(line):
    with contextlib.suppress(Unusable):
        run = read_line(line)
        amounts = (
            run.submitted,
            run.started,
            run.ended,
            run.runtime,
            run.cpu,
            run.maxvmem,
            run.rss,
            run.slots,
        )
        assert all(0 <= amount < 2**70 for amount in amounts)
        assert run.ended <= 5e9


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from([8, 9, 10, 13, 16, 34, 35, 36, 42, 47]), NUMBERS.map(str), max_size=2))
def test_any_number_in_any_field_gives_sane_figures_or_a_cause(changes):
    assert_sane(":".join((dict(enumerate(record("univa").split(":"))) | changes).values()))


@settings(max_examples=200)
@given(
    st.sampled_from([*_NUMERIC, "usage"]),
    NUMBERS | st.none() | st.lists(st.none(), max_size=1),
    st.booleans(),
)
def test_any_value_under_any_key_gives_sane_figures_or_a_cause(key, value, ascii_only):
    fields = json.loads(record("ocs", name="café"))
    (fields if key in fields else fields["usage"]["eusage"])[key] = value
    assert_sane(json.dumps(fields, ensure_ascii=ascii_only))


@pytest.mark.parametrize("between", ["", "\r"])
def test_records_with_no_new_line_between_them_are_not_taken_for_one(between):
    with pytest.raises(Unusable, match=NOT_A_RECORD):
        read_line(between.join([record(job=1), record(job=2)]))


def test_json_that_is_nested_without_end_is_refused():
    with pytest.raises(Unusable, match=NOT_A_RECORD):
        read_line('{"a":' + "[" * 500_000)


@given(st.lists(st.binary(max_size=6) | st.just(b"\n"), max_size=12))
def test_pieces_of_any_size_give_the_same_whole_lines(pieces):
    cutter = LineCutter()
    wholes = [cutter.whole_lines(piece) for piece in pieces]
    assert b"".join(wholes) + cutter.rest == b"".join(pieces)
    assert all(whole[-1:] in (b"", b"\n") for whole in wholes) and b"\n" not in cutter.rest


def test_a_line_without_end_takes_bounded_memory_and_spares_the_next():
    cutter, tally = LineCutter(), Tally()
    for _ in range(8):
        assert cutter.whole_lines("é".encode() * (LINE_LIMIT // 4)) == b""
        assert len(cutter.rest) <= LINE_LIMIT + 1
    [run] = read_runs(cutter.whole_lines(f"\n{record(job=7)}\n".encode()), tally)
    assert (run.job_id, tally.lines, tally.skipped) == (7, 2, {TOO_LONG: 1})


@every_form
def test_the_tasks_of_a_parallel_job_add_to_their_own_run_only(form):
    def line(**values):
        return read_line(record(form, pe="mpi", slots=4, maxvmem=GIB, **values))

    records = [
        line(task=1, pe_task="1.n1", cpu=1, submitted=0, wait=START),
        line(task=2, pe_task="1.n1", cpu=2),
        line(task=1, pe_task="1.n2", cpu=4),
        line(task=1, pe_task="1.n1", cpu=8, owner="bob"),
        line(task=1, cpu=16, failed=25),
        line(task=1, cpu=32),
        line(task=2, cpu=64, submitted=START + 30 * 86400),  # the number has been given out again
    ]
    tasks = PeTasks()
    merged = [(run.cpu, run.maxvmem / GIB, run.runtime) for run in tasks.merged(records)]
    assert merged == [(21, 3, 3600), (32, 1, 3600), (64, 1, 3600)]
    assert [run.owner for run in tasks.waiting()] == ["bob"]


def test_tasks_whose_jobs_never_end_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(pe_tasks, "_MOST_WAITING", 10)
    tasks = PeTasks()
    assert not list(tasks.merged(read_line(record(job=job, pe_task="1.n1")) for job in range(1, 100)))
    assert len(tasks.waiting()) <= 10 and tasks.waiting()[-1].job_id == 99


def overlapping_parallel_jobs():
    """In order of their ends, as an engine writes them: a job's tasks are spread over all of its run."""
    chance, ends = random.Random(1), []
    for job in range(1, 301):
        submitted, runtime = START + 600 * job, chance.choice([100, 3000, 100_000])
        same = {"job": job, "pe": "mpi", "slots": 4, "submitted": submitted}
        ends.append((submitted + runtime, 1, record(runtime=runtime, cpu=1, **same)))
        for number in (1, 2, 3):
            ran = chance.randint(1, runtime)
            ends.append((submitted + ran, 0, record(runtime=ran, cpu=10, pe_task=f"{number}.n1", **same)))
    return [line for *_, line in sorted(ends)]


@pytest.mark.parametrize("part_size", [700, 9000, 150_000, 1 << 22])
def test_a_job_gets_its_tasks_from_earlier_parts_and_rotated_files(scratch, part_size):
    lines = overlapping_parallel_jobs()
    oldest = scratch / "accounting.1.gz"
    oldest.write_bytes(gzip.compress(write(scratch / "plain", lines[:100]).read_bytes()))
    paths = (
        write(scratch / "accounting", lines[300:]),
        write(scratch / "accounting.0", lines[100:300]),
        oldest,
    )
    runs, reader = read(*paths, part_size=part_size)
    assert sorted((run.job_id, run.cpu) for run in runs) == [(job, 31) for job in range(1, 301)]
    assert (reader.tally.lines, reader.unfinished) == (1200, 0)


@every_form
def test_all_cores_give_what_one_pass_gives_and_name_the_same_lines(scratch, form):
    lines = list(site_records(600, form))
    lines[5:5], lines[400:400], lines[500:500] = ["# comment", ""], ["junk"], [record(cpu=-1)]
    path, tally = write(scratch / "a", lines), Tally()
    expected = list(PeTasks().merged(read_runs(path.read_bytes(), tally, str(path))))
    runs, reader = read(path, part_size=20_000)
    assert [run[:16] for run in sorted(runs)] == [run[:16] for run in sorted(expected)]
    assert [run.cpu for run in sorted(runs)] == pytest.approx([run.cpu for run in sorted(expected)])
    assert reader.tally == tally
    assert tally.locations == {NOT_A_RECORD: [f"{path}:401"], NONSENSE: [f"{path}:501"]}


def test_files_that_cannot_be_read_spare_the_others(scratch):
    good = write(scratch / "good", [record()])
    (scratch / "link").symlink_to(good)
    for name in ("a.gz", "a.bz2", "a.xz"):
        (scratch / name).write_text("not an archive at all\n")
    paths = [scratch / name for name in ("gone", ".", "a.gz", "a.bz2", "a.xz", "good", "link")]
    runs, reader = read(*paths)
    assert (len(runs), reader.tally.skipped) == (1, {BROKEN_ARCHIVE: 2})
    assert reader.unreadable == {
        str(paths[0]): "No such file or directory",
        str(paths[1]): "Is a directory",
        str(paths[3]): "Invalid data stream",
    }


def test_a_file_counts_up_to_an_io_error_and_the_cause_says_so(scratch):
    path = write(scratch / "accounting", [record()] * 3)

    def failing_at_the_end(count):
        if not count:
            raise OSError(errno.EIO, "Input/output error")

    reader = Reader([path], failing_at_the_end)
    assert sum(reader.map(lambda runs: len(list(runs)))) == 3
    assert reader.unreadable == {
        str(path): "Input/output error after 3 lines; only what came before is counted"
    }


@every_form
def test_nul_bytes_spoil_a_record_unless_they_come_before_it(form):
    good, tally = record(form), Tally()
    spoiled = [good[:at] + "\0" + good[at:] for at in range(1, len(good) + 1)]
    text = "\n".join([*spoiled, "\0" * 9, "\0" * 9 + good])
    assert list(read_runs(text.encode(), tally)) == [read_line(good)]
    assert tally.skipped == {NOT_A_RECORD: len(spoiled) + 1}


@pytest.mark.parametrize("escape", ["\\u0000", "\\ud800", "é\\ud800"])
def test_json_escapes_for_what_is_no_text_spoil_a_record(escape):
    line = next(line for line in map(record, FORMS) if line.startswith("{"))
    assert read_line(line.replace("all.q", "\\u00e9")).queue == "é"
    with pytest.raises(Unusable, match=NOT_A_RECORD):
        read_line(line.replace("all.q", escape))


def test_a_bz2_file_counts_up_to_its_damage_like_the_other_archives(scratch):
    lines = "".join(f"{line}\n" for line in site_records(2000))
    packed = bz2.compress(lines.encode(), 1)  # in blocks of 100 kB
    (scratch / "a.bz2").write_bytes(packed[:-2000] + bytes(1000) + packed[-1000:])
    runs, reader = read(scratch / "a.bz2")
    assert (reader.unreadable, reader.tally.skipped[BROKEN_ARCHIVE]) == ({}, 1)
    assert len(runs) > 1000


@pytest.mark.parametrize("how", ["renamed", "truncated"])
def test_a_file_that_is_rotated_while_it_is_read_gives_only_true_records(scratch, how):
    path, tally = write(scratch / "a", [record(job=job) for job in range(1, 1001)]), Tally()
    parts = read_parts(path, tally, size=1000)
    first = next(parts)
    if how == "renamed":
        path.rename(scratch / "a.0")
    write(path, [record(job=5000)])
    ids = [run.job_id for part in (first, *parts) for run in read_runs(part.lines, tally)]
    assert ids == list(range(1, len(ids) + 1))
    assert (len(ids) == 1000, tally.skipped.total() <= 1) == (how == "renamed", True)


def test_a_pipe_is_read_once(scratch):
    reading, writing = os.pipe()
    os.write(writing, f"{record(job=1)}\n".encode())
    os.close(writing)
    runs, _ = read(scratch / f"/dev/fd/{reading}", write(scratch / "a", [record(job=2)]))
    os.close(reading)
    assert sorted(run.job_id for run in runs) == [1, 2]


@pytest.mark.parametrize(
    ("category", "memory", "runtime"),
    [
        ("NONE", None, None),
        ("-U a -l h_rt=1:00:00,h_vmem=2G -pe smp 4", 8 * GIB, 3600),
        ("-l h_vmem=2g,s_rt=60", 8e9, 60),
        ("-l h_rt=90,s_rt=60,h_vmem=1073741824", 4 * GIB, 90),
        ("-l h_rt=60 -soft -l h_vmem=2G", None, 60),
        ("-l h_rt=INFINITY,h_vmem=infinity", None, None),
        ("-l h_rt=0,h_vmem=0", None, None),
        ("-l h_rt=soon,h_vmem=nan", None, None),
        ("-l h_rt=-5,h_vmem", None, None),
        ("-l", None, None),
        ("-scope global -hard -l h_rt=5 -scope global -soft -l h_vmem=9G", None, 5),
        ("-scope master -hard -l h_vmem=5G -scope slave -hard -l h_vmem=1G", 8 * GIB, None),
        ("-scope global -hard -l h_vmem=1G -scope master -hard -l h_vmem=5G,h_rt=7", 8 * GIB, 7),
        ("-scope master -hard -l h_vmem=5G", None, None),
    ],
)
def test_what_a_job_of_four_slots_asked_for(category, memory, runtime):
    assert Meter().asked(read_line(record(slots=4))._replace(category=category)) == (memory, runtime)


@pytest.mark.parametrize(
    ("name", "consumable", "gib"),
    [
        ("mem_free", "YES", 8),
        ("mem_free", "NO", 2),
        ("h_vmem", "NO", 8),
        ("h_vmem", "JOB", 2),
        ("h_vmem", "HOST", 2),
    ],
)
def test_the_complex_says_whether_a_request_is_for_each_slot(name, consumable, gib):
    complexes = {name: Complex(name, name, "MEMORY", "<=", "YES", consumable, "0", "0")}
    meter = Meter(memory=name, per_slot=is_per_slot(name, complexes))
    assert meter.asked(read_line(record(slots=4, requests="mf=2G,h_vmem=2G"))).memory == gib * GIB


WORDS = [
    "-l",
    "-soft",
    "-hard",
    "-scope",
    "master",
    "slave",
    "h_vmem=1G",
    "h_rt=1e400",
    "h_vmem=2(",
    "{",
    ",=",
]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=8).map(" ".join))
def test_any_category_asks_for_an_amount_or_for_nothing(category):
    asked = Meter().asked(read_line(record(slots=2))._replace(category=category))
    assert all(amount is None or 0 < amount < math.inf for amount in asked)
