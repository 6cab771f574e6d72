"""The earliest start, against a search that tries every minute and knows nothing of spans."""

import functools
import itertools
import random
from datetime import datetime

import pytest

from jsvd.analysis.offline import OfflineEvaluator
from jsvd.job.job import Job
from jsvd.policy.facts import Facts
from tests.rig.policy import draft_of, policy_of
from tests.rig.routing import stamp, time_zone

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
DAY, WEEK = 1440, 7 * 1440
SEARCHED = 15 * DAY


@functools.cache
def wall_clock(zone, first_day):
    """For each minute of five weeks: what the clock shows, and the minute of the week."""
    origin = int(stamp(first_day))
    shown = [datetime.fromtimestamp(origin + 60 * minute) for minute in range(5 * WEEK)]
    return origin, shown, [wall.weekday() * DAY + wall.hour * 60 + wall.minute for wall in shown]


def weekly(chance, days, longest):
    """A window's text, and its minutes of the week. No edge lies in an hour that the clocks change."""
    chosen = chance.sample(range(7), days)
    while True:
        opens, length = chance.randrange(DAY), chance.randint(1, longest)
        if all(not 60 <= edge % DAY <= 180 for edge in (opens, opens + length)):
            break
    clocks = "-".join(f"{edge // 60 % 24}:{edge % 60:02}" for edge in (opens, opens + length))
    minutes = {(day * DAY + opens + n) % WEEK for day in chosen for n in range(length)}
    return f"{','.join(DAYS[day] for day in chosen)} {clocks}", minutes


@pytest.mark.parametrize(
    ("zone", "first_day"),
    [
        ("UTC", "2027-03-01"),
        ("Europe/Berlin", "2027-03-23"),
        ("Europe/Berlin", "2027-10-26"),
        ("America/New_York", "2027-11-02"),
        ("Australia/Lord_Howe", "2027-03-30"),
    ],
)
def test_the_earliest_start_is_the_first_minute_that_every_limit_allows(zone, first_day):
    chance, kinds = random.Random(zone + first_day), set()
    with time_zone(zone):
        origin, shown, of_week = wall_clock(zone, first_day)
        twice = {wall for wall in shown if wall.fold}
        for _ in range(25):
            prime_text, prime_minutes = weekly(chance, chance.randint(1, 7), 20 * 60)
            dedicated_text, dedicated_minutes = weekly(chance, chance.randint(1, 2), 12 * 60)
            holidays = {shown[chance.randrange(8 * DAY)].date() for _ in range(chance.randrange(3))}
            allowed, drains = chance.choice((0, 1, 45, 240, 1500)), chance.random() < 0.4
            if chance.random() < 0.4:
                dedicated_text, dedicated_minutes = "2020-01-01", ()
            policy = policy_of(
                f'[[rule]]\nuse = "pack"\n[rule.with]\nqueues = ["a.q"]\nprime = "{prime_text}"\n'
                f'holidays = [{", ".join(map(str, holidays))}]\ndedicated = "{dedicated_text}"\n'
                f'prime_runtime = "{allowed}m"\ndrain_before_nonprime = {str(drains).lower()}'
            )
            prime = [
                m in prime_minutes and w.date() not in holidays for m, w in zip(of_week, shown, strict=True)
            ]
            primes = [0, *itertools.accumulate(prime)]
            closed = [0, *itertools.accumulate(minute in dedicated_minutes for minute in of_week)]
            for _ in range(12):
                now, length = chance.randrange(7 * DAY), chance.randint(1, chance.choice((300, DAY, 4 * DAY)))
                expected = next(
                    (
                        start
                        for start in range(now, now + SEARCHED + 8 * DAY)
                        if closed[start + length] == closed[start]
                        and (spent := primes[start + length] - primes[start]) <= allowed
                        and not (drains and prime[start] and spent < length)
                        and (start == now or shown[start] not in twice)
                    ),
                    None,
                )
                decision = OfflineEvaluator(policy).decide(
                    draft_of(f"-l h_rt={length * 60} job.sh"), Facts(origin + now * 60)
                )
                start = Job(decision.draft).start_after
                found = None if decision.reasons else (start.timestamp() - origin) / 60 if start else now
                assert found == expected, (prime_text, dedicated_text, now, length)
                kinds.add("never" if found is None else "now" if found == now else "later")
    assert kinds == {"never", "now", "later"}
