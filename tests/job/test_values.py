import math
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsvd import Duration, Size
from jsvd.job.text import printable
from jsvd.job.values import engine_number


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[("2k", 2000), ("2K", 2048), ("2.5g", 2.5e9), ("1.5T", 1.5 * 2**40), ("0x10", 16), ("024", 20)],
        *[("::5", 5), ("25:61:00", 93660), ("1::", 3600), ("INFINITY", math.inf), ("TRUE", 1), ("1e3", 1000)],
    ],
)
def test_numbers_are_read_as_the_engine_reads_them(text, number):
    assert engine_number(text) == number


@pytest.mark.parametrize("text", ["", "nan", "4GB", "1:30", "1_000", "٣", "4 G"])
def test_other_text_is_no_number(text):
    with pytest.raises(ValueError, match="not a number"):
        engine_number(text)


@pytest.mark.parametrize(
    ("text", "seconds"), [("4:00:00", 14400), ("90", 90), ("1h30m", 5400), ("7d", 604800), ("250ms", 0.25)]
)
def test_durations_take_a_clock_or_units(text, seconds):
    assert Duration(text) == seconds


@given(st.integers(0, 2**50))
def test_a_size_is_written_exactly_and_with_a_unit(count):
    text = str(Size(count))
    assert text[-1] in "kmgtKMGT" and round(engine_number(text)) == count


def test_text_beside_an_amount_is_read_as_one():
    assert Size("2G") > "2g" and Size("2G") + "1G" == "3072M" and Size("3G") / "1G" == 3
    assert str(Duration("1h") * 1.5 - "5m") == "1:25:00"
    assert Size("INFINITY") * 0 == 0


def test_a_size_and_a_duration_do_not_mix():
    with pytest.raises(TypeError, match="expected a size, not the duration"):
        assert Size("1G") < Duration("1h")
    assert Size(60) != Duration(60)


def test_an_endless_duration_can_be_added_to_a_time():
    assert (datetime(2027, 1, 1).astimezone() + Duration("INFINITY")).year == 9000


@given(st.binary())
def test_any_bytes_are_printed_as_one_harmless_line(data):
    line = printable(data.decode(errors="surrogateescape"))
    assert len(line.splitlines()) <= 1 and b"\x1b" not in line.encode() and "\x9b" not in line
