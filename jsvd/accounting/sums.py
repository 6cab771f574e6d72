"""Adds up what runs asked for and used. No I/O.

A request is compared only with the use of the same runs. A run that lacks either is counted apart.
"""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from math import floor, inf
from typing import NamedTuple, TypeVar

from jsvd.accounting.meter import Meter, hard_lists
from jsvd.accounting.records import Run

K = TypeVar("K")

GROUPINGS = {"user": "owner", "group": "group", "project": "project", "queue": "queue", "name": "name"}
MOST_KEYS = 50_000
_BANDS = 11  # the share of its request that a run used: under a tenth, and so on, and more than all of it
_MEMORY_NAME = re.compile("mem|rss|^ram|^virtual_free$|^[hs]_data$")


class Sums(NamedTuple):
    """In seconds and bytes. A run's memory counts for as long as it ran."""

    jobs: float = 0
    runtime: float = 0
    slot_time: float = 0
    cpu: float = 0
    no_cpu_reading: float = 0
    slot_time_with_reading: float = 0
    memory_requested: float = 0
    memory_used: float = 0
    no_memory_request: float = 0
    no_memory_reading: float = 0
    time_requested: float = 0
    time_used: float = 0
    slot_time_requested: float = 0
    slot_time_used: float = 0
    no_time_request: float = 0

    def plus(self, other: "Sums") -> "Sums":
        return Sums._make(map(operator.add, self, other))

    def waste(self) -> tuple[float, float, float]:
        """What rows are ordered by: unused memory, then idle cores, then unused time."""
        return (
            max(0, self.memory_requested - self.memory_used),
            max(0, self.slot_time_with_reading - self.cpu),
            max(0, self.time_requested - self.time_used),
        )


class _Running:
    """The fields of Sums, while they are added to."""

    __slots__ = Sums._fields

    def __init__(self) -> None:
        self.jobs = self.no_cpu_reading = self.no_time_request = 0
        self.no_memory_request = self.no_memory_reading = 0
        self.runtime = self.slot_time = self.cpu = self.slot_time_with_reading = 0.0
        self.memory_requested = self.memory_used = 0.0
        self.time_requested = self.time_used = self.slot_time_requested = self.slot_time_used = 0.0


_fields_of = operator.attrgetter(*Sums._fields)


class Selection(NamedTuple):
    """Which runs count, by when they ended and whose they were, and what they are grouped by."""

    by: str = "user"
    since: float = 0.0
    until: float = inf
    user: str | None = None


@dataclass
class Summary:
    by_key: dict[str, Sums] = field(default_factory=dict)
    by_day: dict[date, Sums] = field(default_factory=dict)
    """By the local day on which the runs ended."""
    folded: Sums = field(default_factory=Sums)
    """What had to leave `by_key`, to keep it to MOST_KEYS."""
    memory_bands: list[int] = field(default_factory=lambda: [0] * _BANDS)
    time_bands: list[int] = field(default_factory=lambda: [0] * _BANDS)
    other_memory: Counter[str] = field(default_factory=Counter)
    """Among the runs with no memory request, how many asked for each resource that looks like one."""
    never_started: int = 0
    first: float = inf
    last: float = 0

    def add(self, other: "Summary") -> None:
        _add_to(self.by_key, other.by_key.items())
        _add_to(self.by_day, other.by_day.items())
        self.memory_bands = list(map(operator.add, self.memory_bands, other.memory_bands))
        self.time_bands = list(map(operator.add, self.time_bands, other.time_bands))
        self.other_memory += other.other_memory
        self.never_started += other.never_started
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        if len(self.by_key) > MOST_KEYS:
            ranked = self.ranked()
            self.by_key = dict(ranked[: MOST_KEYS // 2])
            self.folded = total([self.folded, *(sums for _, sums in ranked[MOST_KEYS // 2 :])])

    def ranked(self) -> list[tuple[str, Sums]]:
        """The most wasteful first, and equals by name."""
        by_name = sorted(self.by_key.items(), key=operator.itemgetter(0))
        return sorted(by_name, key=lambda item: item[1].waste(), reverse=True)


def total(many: Iterable[Sums]) -> Sums:
    return Sums(*map(sum, zip(*many, strict=True)))


def summarise(runs: Iterable[Run], meter: Meter, selection: Selection) -> Summary:
    by, since, until, user = selection
    key_of = operator.attrgetter(GROUPINGS[by])
    summary = Summary()
    memory_bands, time_bands, first, last = summary.memory_bands, summary.time_bands, inf, 0.0
    by_key: defaultdict[str, _Running] = defaultdict(_Running)
    by_day: defaultdict[date, _Running] = defaultdict(_Running)
    morning = night = 0.0
    without_memory: Counter[str] = Counter()
    for run in runs:
        ended = run.ended or run.submitted
        if not since <= ended < until or (user is not None and run.owner != user):
            continue
        if not run.started:
            summary.never_started += 1
            continue
        if not morning <= ended < night:
            day = date.fromtimestamp(ended)
            morning, night, today = _midnight(day), _midnight(day + timedelta(1)), by_day[day]
        if ended > last:
            last = ended
        if ended < first:
            first = ended

        runtime, slots, cpu = run.runtime, run.slots, run.cpu
        slot_time = runtime * slots
        memory, limit = meter.asked(run)
        used = meter.memory_used(run)
        for sums in by_key[key_of(run)], today:
            sums.jobs += 1
            sums.runtime += runtime
            sums.slot_time += slot_time
            if cpu:
                sums.cpu += cpu
                sums.slot_time_with_reading += slot_time
            else:
                sums.no_cpu_reading += 1
            if memory is None:
                sums.no_memory_request += 1
            elif used is None:
                sums.no_memory_reading += 1
            else:
                sums.memory_requested += memory * runtime
                sums.memory_used += used * runtime
            if limit is None:
                sums.no_time_request += 1
            else:
                sums.time_requested += limit
                sums.time_used += runtime
                sums.slot_time_requested += limit * slots
                sums.slot_time_used += slot_time
        if memory is None:
            without_memory[run.category] += 1
        elif used is not None:
            memory_bands[floor(10.0 * used / memory) if used < memory else 9 + (used > memory)] += 1
        if limit is not None:
            time_bands[floor(10.0 * runtime / limit) if runtime < limit else 9 + (runtime > limit)] += 1

    summary.first, summary.last = first, last
    summary.by_key = {key: Sums._make(_fields_of(sums)) for key, sums in by_key.items()}
    summary.by_day = {day: Sums._make(_fields_of(sums)) for day, sums in by_day.items()}
    for category, count in without_memory.items():
        for name in meter.resources.split(hard_lists(category).get("l_hard", "")):
            if name != meter.memory and _MEMORY_NAME.search(name):
                summary.other_memory[name] += count
    return summary


def _add_to(sums: dict[K, Sums], more: Iterable[tuple[K, Sums]]) -> None:
    for key, one in more:
        sums[key] = sums[key].plus(one) if key in sums else one


def _midnight(day: date) -> float:
    return datetime.combine(day, time()).timestamp()
