import math
import tomllib
from datetime import datetime
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsvd.expression.windows import Window
from jsvd.policy.options import window_text
from tests.rig.routing import stamp, time_zone

MONDAY = "2027-03-01"
DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@pytest.fixture(autouse=True, scope="module")
def berlin():
    """In 2027 its clocks skip 02:00-03:00 on 28 March, and repeat that hour on 31 October."""
    with time_zone("Europe/Berlin"):
        yield


def spans(text, since=MONDAY, count=2):
    found = islice(Window(text).spans(stamp(since)), count)
    return [" to ".join(f"{datetime.fromtimestamp(end):%a %d %H:%M}" for end in span) for span in found]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mon-Fri 08:00-18:00", ["Mon 01 08:00 to Mon 01 18:00", "Tue 02 08:00 to Tue 02 18:00"]),
        ("Sat,Sun", ["Sat 06 00:00 to Mon 08 00:00"]),
        ("Fri-Mon", ["Sun 28 00:00 to Tue 02 00:00", "Fri 05 00:00 to Tue 09 00:00"]),
        ("22:00-06:00", ["Sun 28 22:00 to Mon 01 06:00", "Mon 01 22:00 to Tue 02 06:00"]),
        ("Wed 18:00", ["Wed 03 18:00 to Wed 03 18:01"]),
        ("Tue 20:00-24:00; Wed 00:00-02:00", ["Tue 02 20:00 to Wed 03 02:00"]),
        ("2027-03-06", ["Sat 06 00:00 to Sun 07 00:00"]),
        ("2027-03-06 22:00-04:00", ["Sat 06 22:00 to Sun 07 04:00"]),
        ("2027-03-06 to 2027-03-07", ["Sat 06 00:00 to Mon 08 00:00"]),
    ],
)
def test_a_window_is_its_spans_in_order(text, expected):
    assert spans(text, count=len(expected)) == expected


@pytest.mark.parametrize(
    ("plain", "text"),
    [
        ("Mon-Fri 08:00-18:00", " monday - FRIDAY  8:00 \N{EN DASH} 18:00 "),
        ("Mon-Fri 08:00-18:00", "Mon, Tues, Wed-Fri 08:00:00-18:00:00"),
        ("Mon-Fri 08:00-18:00", ["Mon-Fri 08:00-12:00", "Mon-Fri 12:00-18:00"]),
        ("2027-03-06 08:00-20:00", "2027-03-06T08:00..2027-03-06T20:00"),
        ("2027-03-06 08:00-20:00", "2027-03-06 08:00:00 - 2027-03-06 20:00:00"),
        ("2027-03-06 08:00", "2027-03-06T08:00"),
    ],
)
def test_other_spellings_give_the_same_window(plain, text):
    assert spans(text, count=9) == spans(plain, count=9)


@pytest.mark.parametrize(
    ("toml", "plain"),
    [
        ("2027-03-06", "2027-03-06"),
        ("18:00:00", "18:00"),
        ("2027-03-06T08:00:00", "2027-03-06 08:00"),
        ("2027-03-06T07:00:00Z", "2027-03-06 08:00"),
        ('[2027-03-06, "Wed"]', "Wed; 2027-03-06"),
    ],
)
def test_an_option_takes_the_dates_and_times_of_toml(toml, plain):
    assert spans(window_text(tomllib.loads(f"x = {toml}")["x"])) == spans(plain)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "write it like"),
        ("Mon 8-18", "write it like"),
        ("Mon 08:00:30-09:00", "write it like"),
        ("Mo-Fr 08:00-18:00", "'Mo' is not a day"),
        ("Mon 08:00-25:00", "25:00 is not a time of day"),
        ("Mon 08:60-09:00", "08:60 is not a time of day"),
        ("Mon 08:00-08:00", "it is empty"),
        ("2027-02-30", "day"),
        ("2027-03-07 to 2027-03-06", "ends before it starts"),
        ("2027-03-28 02:10-02:50", "the clocks skip that time"),
    ],
)
def test_an_impossible_window_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=f"is not a time window: .*{cause}"):
        Window(text)


def test_a_window_holds_its_start_and_not_its_end_in_any_order_of_asking():
    window = Window("Mon 08:00-18:00")
    clocks = {"18:00:00": False, "17:59:59": True, "07:59:59": False, "08:00:00": True}
    assert {clock: stamp(f"{MONDAY} {clock}") in window for clock in clocks} == clocks


def test_a_window_may_never_close_or_never_open_again():
    assert Window("00:00-24:00").next_span(stamp(MONDAY))[1] == math.inf
    assert Window("2027-02-01").next_span(stamp(MONDAY)) == (math.inf, math.inf)


@pytest.mark.parametrize(
    ("text", "day", "opens", "closes"),
    [
        ("08:00-18:00", "03-27", "08:00+01:00", "18:00+01:00"),
        ("08:00-18:00", "03-28", "08:00+02:00", "18:00+02:00"),
        ("08:00-18:00", "10-31", "08:00+01:00", "18:00+01:00"),
        ("01:00-04:00", "03-28", "01:00+01:00", "04:00+02:00"),
        ("01:00-04:00", "10-31", "01:00+02:00", "04:00+01:00"),
        ("02:30-04:00", "03-28", "03:00+02:00", "04:00+02:00"),
        ("01:00-02:30", "03-28", "01:00+01:00", "03:00+02:00"),
        ("02:30-04:00", "10-31", "02:30+02:00", "04:00+01:00"),
        ("01:00-02:30", "10-31", "01:00+02:00", "02:30+02:00"),
    ],
)
def test_a_window_follows_the_wall_clock_across_daylight_saving(text, day, opens, closes):
    expected = stamp(f"2027-{day} {opens}"), stamp(f"2027-{day} {closes}")
    assert Window(text).next_span(stamp(f"2027-{day}")) == expected


def test_a_weekly_window_that_the_clocks_skip_is_left_out_that_week():
    assert spans("Sun 02:10-02:50", "2027-03-22", 1) == ["Sun 04 02:10 to Sun 04 02:50"]


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("Mon 08:00-12:00; Mon 12:00-18:00", None),
        ("Mon 08:00-12:01; Mon-Fri 12:00-18:00", "Mon 12:00"),
        ("Sun 22:00-06:00; Mon 06:00-08:00", None),
        ("Sun 22:00-06:00; Mon 05:00-08:00", "Mon 05:00"),
        ("2027-03-06; 2027-03-07", None),
        ("2027-03-01 to 2027-03-09; 2027-03-07", "2027-03-07 00:00"),
        ("2027-03-06 12:00-20:00; Sat 08:00-12:00", None),
        ("2027-03-06 11:00-20:00; Sat 08:00-12:00", "2027-03-06 11:00"),
        ("2027-03-04 to 2027-03-08; Sat 08:00-12:00", "2027-03-06 08:00"),
    ],
)
def test_parts_overlap_only_where_they_share_a_time(text, shared):
    assert Window(text).overlap() == shared


PARTS = st.tuples(st.sets(st.integers(0, 6), min_size=1), st.integers(0, 23), st.integers(1, 23))


@given(st.lists(PARTS, min_size=1, max_size=3), st.sampled_from(["2027-03-24", "2027-10-27", MONDAY]))
def test_a_window_holds_a_moment_when_the_wall_clock_says_so(parts, since):
    window = Window(
        [f"{','.join(DAYS[d] for d in days)} {hour}:00-{(hour + span) % 24}:00" for days, hour, span in parts]
    )
    hours = {(day * 24 + hour + n) % 168 for days, hour, span in parts for day in days for n in range(span)}
    for moment in range(int(stamp(since)), int(stamp(since)) + 8 * 86400, 1800):
        wall = datetime.fromtimestamp(moment)
        assert (moment in window) == (wall.weekday() * 24 + wall.hour in hours)
