"""Following the accounting file: each record is read once, whatever a site does to the file."""

import contextlib
import gzip
import os
import shutil

import pytest

from jsvd.accounting.follow import Follower
from jsvd.accounting.records import NONSENSE, NOT_A_RECORD
from tests.rig.past import NOW, append, lines

DAY = 86400


@pytest.fixture
def live(tmp_path):
    (tmp_path / "accounting").write_text("# Version: 8.1.9\n" + lines(2, name="first"))
    return tmp_path / "accounting"


@pytest.fixture
def follower(live):
    with contextlib.closing(Follower([live], 30 * DAY)) as following:
        yield following


def names(follower):
    return [run.name for runs in follower.poll(NOW) for run in runs]


def test_a_line_that_is_being_written_waits_for_its_end(live, follower):
    assert names(follower) == ["first"] * 2
    text = lines(1, name="second")
    append(live, text[:-5])
    assert names(follower) == []
    append(live, text[-5:])
    assert (names(follower), names(follower), follower.tally.skipped) == (["second"], [], {})


def rename(live):
    live.rename(live.with_name("kept.elsewhere"))


def copy_and_empty(live):
    shutil.copy(live, live.with_name("accounting.1"))
    live.write_text("")


def drop_the_first_record(live):
    live.write_text("".join(live.read_text().splitlines(True)[2:]))


def replace_by_its_end(live):
    live.with_name("new").write_text("".join(live.read_text().splitlines(True)[2:]))
    live.with_name("new").replace(live)


@pytest.mark.parametrize("count", [1, 50], ids=["shorter", "longer"])
@pytest.mark.parametrize("rotate", [rename, copy_and_empty, drop_the_first_record, replace_by_its_end])
def test_rotation_loses_nothing_and_repeats_nothing(live, follower, rotate, count):
    names(follower)
    append(live, lines(1, name="before"))
    rotate(live)
    append(live, lines(count, name="after"))
    assert names(follower) == ["before", *["after"] * count]
    append(live, lines(1, name="later"))
    assert names(follower) == ["later"]


def test_a_file_that_is_emptied_in_the_middle_of_a_line(live, follower):
    append(live, lines(1)[:40])
    names(follower)
    live.write_text("# Version: 8.1.9\n" + lines(9, name="after"))
    assert (names(follower), follower.tally.skipped) == (["after"] * 9, {})


def test_after_a_rotation_there_is_no_file_until_a_job_ends(live, follower):
    names(follower)
    append(live, lines(1, name="before"))
    live.rename(live.with_name("accounting.0"))
    assert (names(follower), names(follower)) == (["before"], [])
    append(live, lines(1, name="after"))
    assert names(follower) == ["after"]


def test_a_file_that_is_away_for_a_while_is_read_on_from_the_same_place(live, follower):
    names(follower)
    rename(live)
    with pytest.raises(FileNotFoundError):
        names(follower)
    live.with_name("kept.elsewhere").rename(live)
    append(live, lines(1, name="after"))
    assert names(follower) == ["after"]


def test_a_start_reads_the_rotated_files_of_the_window_once_each(live, follower):
    older, old = lines(1, name="older"), lines(1, name="old")
    files = {
        "accounting.9": (40, lines(1, name="expired")),
        "accounting-20270101.gz": (3, older),
        "accounting.0": (2, old),
        "accounting.0.gz": (1, old),
        "accounting.20270302": (1, live.read_text()),
        "accounting.bak": (1, lines(1, name="unknown")),
    }
    for name, (age, text) in files.items():
        live.with_name(name).write_bytes(gzip.compress(text.encode()) if ".gz" in name else text.encode())
        os.utime(live.with_name(name), (NOW - age * DAY,) * 2)
    assert names(follower) == ["older", "old", "first", "first"]


def test_years_before_the_window_are_not_read(live, follower):
    live.write_text(lines(20_000, end=NOW - 400 * DAY) + lines(3000, name="recent"))
    assert names(follower) == ["recent"] * 3000
    assert follower.tally.lines < 6000 and not follower.tally.skipped


def test_bad_lines_are_counted_and_passed_over(live, follower):
    append(live, "rubbish\n" + lines(1, end=NOW + 9 * DAY) + lines(1, name="good"))
    assert names(follower) == ["first", "first", "good"]
    assert follower.tally.skipped == {NOT_A_RECORD: 1, NONSENSE: 1}


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_what_is_no_regular_file_is_refused_at_once(live, follower, make):
    live.unlink()
    make(live)
    with pytest.raises(OSError, match=r"regular file|directory"):
        names(follower)


def test_of_a_cells_two_files_the_one_in_use_is_followed(live):
    os.utime(live, (NOW - DAY,) * 2)
    live.with_name("accounting.jsonl").write_text(lines(1, name="json"))
    with contextlib.closing(Follower([live, live.with_name("accounting.jsonl")], DAY)) as follower:
        assert names(follower) == ["json"]
