"""What each user's and each project's jobs asked for and used in a sliding window of time. No I/O.

Sums are kept for each thirtieth of the window, and a whole *period* leaves at once.
"""

import operator
from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jsvd.accounting.meter import Meter
from jsvd.accounting.records import Run
from jsvd.accounting.sums import Selection, summarise
from jsvd.job.text import printable

OTHER = "\0"  # in place of the names or projects for which there is no room
_PERIODS = 30
_MOST_USERS, _MOST_NAMES, _NAMES_OF_A_USER, _MOST_PROJECTS = 20_000, 10_000, 40, 200
_LENGTH = 64  # of a name or a project
_DIGITS = dict.fromkeys(b"0123456789")


class Totals(NamedTuple):
    """In seconds and bytes. Each request is summed over the same jobs as its use."""

    jobs: float = 0
    memory_requested: float = 0
    memory_used: float = 0
    time_requested: float = 0
    time_used: float = 0
    cores_requested: float = 0
    cores_used: float = 0
    memory_unknown: float = 0  # jobs with no request or no reading

    def waste(self) -> tuple[float, float, float]:
        """What names are ordered by: unused memory, then idle cores, then unused time."""
        return (
            max(0, self.memory_requested - self.memory_used),
            max(0, self.cores_requested - self.cores_used),
            max(0, self.time_requested - self.time_used),
        )


_ROW = 1 + len(Totals._fields)


class _Series:
    """Totals by period, as rows in one array, since there are many of these."""

    __slots__ = ("_rows",)

    def __init__(self) -> None:
        self._rows = array("d")

    def add(self, period: float, totals: Sequence[float]) -> None:
        rows = self._rows
        for at in range(len(rows) - _ROW, -1, -_ROW):
            if rows[at] == period:
                rows[at + 1 : at + _ROW] = array("d", map(operator.add, rows[at + 1 : at + _ROW], totals))
                return
        rows.extend((period, *totals))

    def take_in(self, other: "_Series") -> None:
        for at in range(0, len(other._rows), _ROW):
            self.add(other._rows[at], other._rows[at + 1 : at + _ROW])

    def keep_from(self, period: float) -> bool:
        """Returns whether anything is left."""
        for at in range(len(self._rows) - _ROW, -1, -_ROW):
            if self._rows[at] < period:
                del self._rows[at : at + _ROW]
        return bool(self._rows)

    def total(self) -> Totals:
        return Totals._make([sum(self._rows[column::_ROW]) for column in range(1, _ROW)])


_Table = dict[str, _Series]


class RecentUsage:
    """Every job that started counts here, whether or not it ended well, as in `jsvd usage`."""

    def __init__(self, meter: Meter, window: float) -> None:
        self._meter, self._window, self._period = meter, window, window / _PERIODS
        self._users: dict[str, _Table] = {}  # by user, and then by the jobs' name without its digits
        self._projects: _Table = {}
        self._names = 0

    def learn(self, runs: Iterable[Run]) -> None:
        groups: dict[tuple[float, str, str, str], str] = {}
        labelled = []
        for run in runs:
            group = run.ended // self._period, run.owner, run.name.translate(_DIGITS)[:_LENGTH], run.project
            labelled.append(run._replace(name=groups.setdefault(group, str(len(groups)))))
        by_label = summarise(labelled, self._meter, Selection("name")).by_key
        for (period, user, name, project), label in groups.items():
            if sums := by_label.get(label):
                totals = (
                    *(
                        sums.jobs,
                        sums.memory_requested,
                        sums.memory_used,
                        sums.time_requested,
                        sums.time_used,
                    ),
                    *(sums.slot_time_with_reading, sums.cpu),
                    sums.no_memory_request + sums.no_memory_reading,
                )
                self._of_project(project).add(period, totals)
                if user in self._users or (len(self._users) < _MOST_USERS and len(user) <= 256):
                    self._of_name(self._users.setdefault(user, {}), name).add(period, totals)

    def _of_project(self, project: str) -> _Series:
        label = "none" if project in ("NONE", "") else printable(project[:_LENGTH])
        has_room = label in self._projects or len(self._projects) < _MOST_PROJECTS
        return _series(self._projects, label if has_room else "other")

    def _of_name(self, names: _Table, name: str) -> _Series:
        if name not in names:
            if len(names) >= _NAMES_OF_A_USER:  # the less wasteful half makes room
                ranked = sorted(names.keys() - {OTHER}, key=lambda one: (names[one].total().waste(), one))
                for one in ranked[: len(ranked) // 2]:
                    _series(names, OTHER).take_in(names.pop(one))
                    self._names -= 1
            if self._names >= _MOST_NAMES:
                return _series(names, OTHER)
            self._names += name != OTHER
        return _series(names, name)

    def expire(self, now: float) -> None:
        first = (now - self._window) // self._period

        def kept(table: _Table) -> _Table:
            return {key: series for key, series in table.items() if series.keep_from(first)}

        self._projects = kept(self._projects)
        self._users = {user: left for user, names in self._users.items() if (left := kept(names))}
        self._names = sum(len(names) - (OTHER in names) for names in self._users.values())

    def of_user(self, user: str) -> dict[str, Totals]:
        """By the jobs' name without its digits."""
        return {name: series.total() for name, series in self._users.get(user, {}).items()}

    def by_project(self) -> dict[str, Totals]:
        """The keys are fit to be labels of a metric, and there are at most 201."""
        return {project: series.total() for project, series in self._projects.items()}


def _series(table: _Table, key: str) -> _Series:
    return table.get(key) or table.setdefault(key, _Series())
