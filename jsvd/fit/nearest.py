"""Among the instance groups that refuse a job, finds those that come closest to taking it.

An instance group is nearer if the job would need fewer changes to run there, and then if the changes are
smaller. Each change is one `Obstacle.subject`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from jsvd.cluster.bits import union
from jsvd.fit.limits import Obstacle

_PERMANENT = ("ambiguous", "stopped", "unrequestable", "user", "pe_user", "pe_list", "qtype", "checkpoint")


class Blocked(NamedTuple):
    """Instance groups with the same obstacles."""

    instances: int
    obstacles: list[Obstacle]


def _is_permanent(obstacle: Obstacle) -> bool:
    """No change to what the job asks for would remove it."""
    return obstacle.kind in _PERMANENT or obstacle.resource == "slots"


class Ranking:
    """Orders instance groups by the obstacles of one attempt."""

    def __init__(self, obstacles: list[Obstacle]) -> None:
        self._obstacles = sorted(obstacles, key=_distance, reverse=True)
        self.subjects: dict[str, int] = {}
        """For each subject, the instance groups that it blocks."""
        for obstacle in obstacles:
            self.subjects[obstacle.subject] = self.subjects.get(obstacle.subject, 0) | obstacle.instances
        self.permanent = union(obstacle.instances for obstacle in obstacles if _is_permanent(obstacle))
        once = twice = thrice = 0
        for instances in self.subjects.values():
            once, twice, thrice = once | instances, twice | (once & instances), thrice | (twice & instances)
        self._blocked = once
        self._tiers = (once & ~twice, twice & ~thrice, thrice)
        """The instance groups that are blocked by one subject, by two, and by more."""

    def nearest(self, instances: int) -> Blocked:
        """The nearest of these instance groups, with their obstacles, worst first."""
        instances = next((instances & tier for tier in self._tiers if instances & tier), instances)
        against = []
        for obstacle in self._obstacles:
            if instances & obstacle.instances:
                if instances & ~obstacle.instances:
                    instances &= ~obstacle.instances
                else:
                    against.append(obstacle)
        return Blocked(instances, against)

    def nearest_first(self, instances: int) -> Iterator[Blocked]:
        """The nearest instance groups for each set of subjects, nearest first."""
        instances &= self._blocked
        while instances:
            blocked = self.nearest(instances)
            yield blocked
            instances &= ~self._with_same_subjects(blocked)

    def _with_same_subjects(self, blocked: Blocked) -> int:
        """The instance groups that are blocked by all of the same subjects, and perhaps by others."""
        instances = -1
        for obstacle in blocked.obstacles:
            instances &= self.subjects[obstacle.subject]
        return instances

    def only(self, blocked: Blocked) -> int:
        """The instance groups that are blocked by exactly the same subjects."""
        subjects = {obstacle.subject for obstacle in blocked.obstacles}
        others = union(instances for subject, instances in self.subjects.items() if subject not in subjects)
        return self._with_same_subjects(blocked) & ~others

    def further(self, blocked: Blocked) -> int:
        """The instance groups that have the same kinds of obstacle, and other subjects besides."""
        instances = ~self.only(blocked)
        for one in blocked.obstacles:
            same = (o for o in self._obstacles if o.kind == one.kind and o.resource == one.resource)
            instances &= union(obstacle.instances for obstacle in same)
        return instances


def _distance(obstacle: Obstacle) -> tuple[int, float]:
    """A sort key for how hard an obstacle is to remove. Asking for a little less is the easiest."""
    if _is_permanent(obstacle):
        return 4, 0
    if obstacle.kind in ("value", "binding") and obstacle.offer and isinstance(obstacle.offer.value, float):
        return (1, obstacle.gap) if obstacle.offer.value else (3, 0)
    return (3 if obstacle.kind in ("missing", "unlisted") or obstacle.resource == "qname" else 2), 0
