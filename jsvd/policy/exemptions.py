"""A policy's `[[exception]]`s, indexed so that their number makes no difference to a job's time.

The code says "exemption", since Python has taken the other word.
"""

import math
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from jsvd.expression.dependencies import Dependencies
from jsvd.job.job import Job


class Exemption(NamedTuple):
    users: Sequence[str]
    groups: Sequence[str]
    projects: Sequence[str]
    ends: float  # the first moment at which it no longer holds
    text: str  # for `check` and `why`


def end_of(until: date | None) -> float:
    """A day counts to its end. The result is a whole second, which the reply cache relies on."""
    if until is None or until.year == date.max.year:
        return math.inf
    if not isinstance(until, datetime):
        until = datetime.combine(until + timedelta(days=1), time())
    return until.timestamp() // 1


class Exemptions:
    """Those of one rule. For each name, only the one that lasts longest matters."""

    def __init__(self, exemptions: Iterable[Exemption]) -> None:
        in_order = sorted(exemptions, key=lambda one: one.ends)
        self._users = {name: one for one in in_order for name in one.users}
        self._projects = {name: one for one in in_order for name in one.projects}
        self._groups = {name: one for one in in_order for name in one.groups}
        self._groups_end = max((one.ends for one in self._groups.values()), default=-math.inf)
        fields = {"user": self._users, "project": self._projects, "groups": self._groups}
        reads = {field for field, names in fields.items() if names}
        self.dependencies = Dependencies(reads=reads, guards=reads & {"project"})

    def find(self, job: Job, now: float) -> Exemption | None:
        """Raises Unavailable if the answer depends on groups that could not be looked up."""
        if (found := self._users.get(job.user)) and now < found.ends:
            return found
        if self._projects and (found := self._projects.get(job.project or "")) and now < found.ends:
            return found
        if now < self._groups_end:
            for group in job.groups:
                if (found := self._groups.get(group)) and now < found.ends:
                    return found
        return None
