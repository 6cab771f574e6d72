"""Following the accounting file: each record is read once, whatever a site does to the file."""

import contextlib
import gzip
import os
import shutil

import pytest

from jsvd.accounting import repeats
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


def copy_compress_and_empty(live):
    live.with_name("accounting.1.gz").write_bytes(gzip.compress(live.read_bytes()))
    live.write_text("")


def drop_the_last_record_that_was_read(live):
    kept = live.read_text().splitlines(True)
    live.write_text("".join(kept[:2] + kept[3:]))


ROTATIONS = [rename, copy_and_empty, drop_the_first_record, replace_by_its_end]
ROTATIONS += [copy_compress_and_empty, drop_the_last_record_that_was_read]


@pytest.mark.parametrize("count", [1, 50], ids=["shorter", "longer"])
@pytest.mark.parametrize("rotate", ROTATIONS)
def test_rotation_loses_nothing_and_repeats_nothing(live, follower, rotate, count):
    names(follower)
    append(live, lines(1, name="before"))
    rotate(live)
    append(live, lines(count, name="after"))
    assert names(follower) == ["before", *["after"] * count]
    append(live, lines(1, name="later"))
    assert names(follower) == ["later"]


@pytest.mark.parametrize("remembered", [10, 1000])
@pytest.mark.parametrize("meanwhile", ["emptied", "half written", "renamed"])
def test_a_poll_while_the_file_is_written_anew_repeats_nothing(live, monkeypatch, meanwhile, remembered):
    monkeypatch.setattr(repeats, "_REMEMBERED", remembered)
    records = [lines(1, end=NOW - 1000 + second) for second in range(100)]
    records[98] = lines(1, end=NOW + 3600)  # from a host with a wrong clock
    live.write_text("".join(records))
    with contextlib.closing(Follower([live], DAY)) as follower:
        assert len(names(follower)) == 100
        if meanwhile == "renamed":
            live.rename(live.with_name("accounting.0"))
        else:
            live.write_text("".join(records[20:60]) if meanwhile == "half written" else "")
        assert names(follower) == []
        live.write_text("".join(records[20:]) + lines(1, name="late", end=NOW - 902) + lines(1, name="new"))
        assert names(follower) == ["late", "new"]


def test_a_damaged_last_line_may_be_removed(live, follower):
    good = live.read_text()
    append(live, "rubbish\n")
    names(follower)
    live.write_text(good + lines(1, name="after"))
    assert names(follower) == ["after"]


def test_two_rotations_between_polls_lose_nothing(live, follower):
    names(follower)
    for number, name in ((1, "second"), (0, "third")):
        live.rename(live.with_name(f"accounting.{number}"))
        append(live, lines(1, name=name))
    assert names(follower) == ["second", "third"]


def test_a_start_counts_once_what_a_copy_shares_with_the_trimmed_file(live, follower):
    shutil.copy(live, live.with_name("accounting.0"))
    drop_the_first_record(live)
    assert names(follower) == ["first"] * 2


def test_rotated_files_are_read_in_the_order_of_their_jobs(live, follower):
    for number in (1, 2):
        text = lines(1, end=NOW - 400 * DAY // number) + lines(2, name=f"old{number}", end=NOW - number)
        live.with_name(f"accounting.{number}").write_text(text)  # its first job's host had a wrong clock
        os.utime(live.with_name(f"accounting.{number}"), (NOW + number,) * 2)
    assert names(follower) == ["old2", "old2", "old1", "old1", "first", "first"]


def test_a_cell_that_changes_its_format_is_followed_to_the_other_file(live):
    os.utime(live, (NOW - DAY,) * 2)
    with contextlib.closing(Follower([live, live.with_name("accounting.jsonl")], DAY)) as follower:
        assert names(follower) == ["first"] * 2
        live.with_name("accounting.jsonl").write_text(lines(1, name="json"))
        assert names(follower) == ["json"]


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


def test_two_compressed_copies_between_polls_lose_nothing(live, follower):
    names(follower)
    for number, name in enumerate(["rest", "second"], 1):
        append(live, lines(1, name=name))
        copy = live.with_name(f"accounting-{number}.gz")
        copy.write_bytes(gzip.compress(live.read_bytes()))
        os.utime(copy, (NOW + number, NOW + number))
        live.write_text("")
    append(live, lines(1, name="third"))
    assert (names(follower), names(follower)) == (["rest", "second", "third"], [])


@pytest.mark.parametrize("empty", [lambda live: live.write_text(""), os.remove], ids=["empty", "missing"])
def test_jobs_that_end_and_are_rotated_between_two_polls_of_no_records_are_read(live, follower, empty):
    shutil.copy(live, live.with_name("accounting.2"))
    empty(live)
    assert names(follower) == ["first"] * 2
    append(live, lines(1, name="second"))
    shutil.copy(live, live.with_name("accounting.1"))
    empty(live)
    assert (names(follower), names(follower)) == (["second"], [])


def test_an_unreadable_file_that_was_deleted_is_no_longer_reported(live, follower):
    (damaged := live.with_name("accounting.1.bz2")).write_text("This is no archive.")
    names(follower)
    assert list(follower.unreadable) == [str(damaged)]
    damaged.unlink()
    assert (names(follower), follower.unreadable) == ([], {})
