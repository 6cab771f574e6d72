"""`rate-limit`: at most so many jobs, or array tasks, in any stretch of time of a given length."""

import math
import time
from array import array
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from jsvd.expression.dependencies import Dependencies
from jsvd.job.job import Job
from jsvd.job.text import counted, show
from jsvd.policy.context import RuleContext
from jsvd.policy.options import Options, Period
from jsvd.policy.policy import Action
from jsvd.policy.setup import Setup

MAX_KEYS = 20_000
SLICES = 60
_LONGEST_WINDOW = 366 * 86400
_LONGEST_KEY = 64


class _Options(Options):
    per: str = Field(
        default="user",
        description="An expression, such as `project`, `[user, pe]`, or `'everyone'` for a single count. "
        "Each of its values has its own count. Jobs for which it is absent share a count.",
    )
    limit: int = Field(
        ge=1, le=10**12, description="The most jobs or tasks in any period as long as `window`."
    )
    window: Period = Field(description="A duration, such as `90s`, `1h` or `24:00:00`; at most `366d`.")
    count: Literal["jobs", "tasks"] = Field(
        default="jobs", description="`tasks` counts each task of an array."
    )


class _Log:
    """One key's submissions, oldest first, in at most 2 * SLICES + 1 entries.

    Beyond SLICES entries, those in one slice of the window are joined under the latest of their times.
    So a job may be counted for up to a slice too long, and never for too short a time.
    """

    __slots__ = ("times", "totals")

    def __init__(self) -> None:
        self.times = array("d")
        self.totals = array("q", [0])  # running totals: before each entry, and after the last

    def since(self, moment: float) -> int:
        return self.totals[-1] - self.totals[bisect_right(self.times, moment)]

    def last_to_leave(self, kept: int) -> float:
        """The time of the latest entry that has to expire for at most `kept` to remain."""
        return self.times[bisect_left(self.totals, self.totals[-1] - kept) - 1]

    def add(self, now: float, amount: int, window: float) -> None:
        times, totals = self.times, self.totals
        now = max(now, times[-1]) if times else now  # a job that waited for a worker may be overtaken
        expired = bisect_right(times, now - window)
        del times[:expired], totals[:expired]
        width = window / SLICES
        if len(times) >= SLICES and times[-1] // width == now // width:
            times[-1] = now
            totals[-1] += amount
        else:
            times.append(now)
            totals.append(totals[-1] + amount)

    def remove(self, now: float, amount: int) -> None:
        """Take back what was added at `now`. It is in the first entries that are not older."""
        totals, first = self.totals, bisect_left(self.times, now)
        for index in range(first + 1, len(totals)):
            totals[index] = max(totals[first], totals[index] - amount)


class _Logs(OrderedDict[Hashable, _Log]):
    """A log for each value of `per`. The one unused for longest comes first, and is dropped first."""

    def add(self, key: Hashable, now: float, amount: int, window: float) -> None:
        if key not in self:
            self[key] = _Log()
        self[key].add(now, amount, window)
        self.move_to_end(key)
        while len(self) > MAX_KEYS or next(iter(self.values())).times[-1] < now - window:
            self.popitem(last=False)


@dataclass(slots=True)
class _Count:
    """The Effect that counts one job, once it is finally accepted."""

    logs: _Logs
    options: _Options
    key: Hashable
    title: str
    now: float  # on the steady clock, as are all times in the logs
    amount: int
    clock_step: float

    def used(self) -> int:
        log = self.logs.get(self.key)
        return log.since(self.now - float(self.options.window)) if log else 0

    def refusal(self) -> str | None:
        options, used = self.options, self.used()
        if used + self.amount <= options.limit:
            return None
        free_at = self.logs[self.key].last_to_leave(options.limit - self.amount) + float(options.window)
        wait = free_at - self.now
        layout = "%H:%M:%S" if wait < 12 * 3600 else "%Y-%m-%d %H:%M:%S"
        clock = time.strftime(layout, time.localtime(math.ceil(free_at + self.clock_step)))
        own = f", and this job has {self.amount}" if options.count == "tasks" else ""
        return (
            f"The limit for {self.title} is {_allowance(options)}: {used} counted so far{own}. "
            f"Try again in {_roughly(wait)}, at {clock}."
        )

    def commit(self) -> None:
        self.logs.add(self.key, self.now, self.amount, float(self.options.window))

    def retract(self) -> None:
        log = self.logs.get(self.key)
        if log and log.times[-1] - float(self.options.window) < self.now:  # or else it has expired
            log.remove(self.now, self.amount)


def build(setup: Setup) -> Action:
    options = setup.options(_Options)
    if options.window > _LONGEST_WINDOW:
        setup.abandon("window", "a window is at most 366d; counts do not outlive the daemon.")
    per = setup.expression("per", options.per)
    reads = {"tasks"} if options.count == "tasks" else set()
    setup.declare(Dependencies(reads=reads, clock=True, counters=True))
    allowance = _allowance(options)

    def rate_limit(job: Job, rule: RuleContext) -> None:
        value = per(job, rule)
        title = f"jobs with no {options.per}" if value is None else show(value)[:80]
        # Long values, and those that are not text, are kept as a hash so that a key's size is bounded.
        name = value if isinstance(value, str) else (repr(value),)
        key = options.count, name if name is value and len(name) <= _LONGEST_KEY else hash(name)
        amount = max(1, job.tasks) if options.count == "tasks" else 1
        if amount > options.limit:
            rule.reject(
                f"The limit for {title} is {allowance}, and this job alone has {amount}. "
                "Split it into smaller arrays."
            )
        elif rule.already_counted:
            rule.explain("Grid Engine sent this job again; it is already counted.")
        else:
            facts = rule.facts
            count = _Count(rule.counter(_Logs), options, key, title, facts.steady, amount, facts.clock_step)
            if refusal := count.refusal():
                rule.defer(refusal)
            else:
                rule.explain(f"{title}: {count.used()} counted before this job, of {allowance}.")
                rule.on_accept(count)

    return rate_limit


_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


def _allowance(options: _Options) -> str:
    """`100 jobs in 1 hour`"""
    seconds = float(options.window)
    noun, length = next((unit for unit in _UNITS if seconds % unit[1] == 0), _UNITS[-1])
    return f"{counted(options.limit, options.count[:-1])} in {counted(seconds / length, noun)}"


def _roughly(seconds: float) -> str:
    """Rounded up, so that whoever waits that long is not early."""
    noun, length = next((unit for unit in _UNITS if seconds >= 2 * unit[1]), _UNITS[-1])
    return counted(math.ceil(seconds / length), noun)
