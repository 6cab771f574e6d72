"""Of many places that refuse a job, the ones that come closest to taking it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from jsvd.cluster.bits import union
from jsvd.fit.eligibility import Obstacle

_LASTING = ("ambiguous", "user", "pe_user", "pe_list", "qtype", "checkpoint")


class Near(NamedTuple):
    """Places with the same obstacles."""

    places: int
    obstacles: list[Obstacle]


def _lasting(obstacle: Obstacle) -> bool:
    """No change to what the job asks for would remove it."""
    return obstacle.kind in _LASTING or obstacle.resource == "slots"


class Ranking:
    def __init__(self, obstacles: list[Obstacle]) -> None:
        self._obstacles = sorted(obstacles, key=_distance, reverse=True)
        self.subjects: dict[str, int] = {}
        for obstacle in obstacles:
            self.subjects[obstacle.subject] = self.subjects.get(obstacle.subject, 0) | obstacle.places
        self.lasting = union(obstacle.places for obstacle in obstacles if _lasting(obstacle))
        once = twice = thrice = 0
        for places in self.subjects.values():
            once, twice, thrice = once | places, twice | (once & places), thrice | (twice & places)
        self._blocked = once
        self._tiers = (once & ~twice, twice & ~thrice, thrice)

    def nearest(self, places: int) -> Near:
        """Those with the fewest subjects against them, and then the mildest obstacles."""
        places = next((places & tier for tier in self._tiers if places & tier), places)
        against = []
        for obstacle in self._obstacles:
            if places & obstacle.places:
                if places & ~obstacle.places:
                    places &= ~obstacle.places
                else:
                    against.append(obstacle)
        return Near(places, against)

    def each_kind(self, places: int) -> Iterator[Near]:
        """The nearest places for each set of subjects, nearest first."""
        places &= self._blocked
        while places:
            near = self.nearest(places)
            yield near
            places &= ~self._alike(near)

    def _alike(self, near: Near) -> int:
        """The places that have at least the same subjects against them."""
        places = -1
        for obstacle in near.obstacles:
            places &= self.subjects[obstacle.subject]
        return places

    def only(self, near: Near) -> int:
        """The places that have just the same subjects against them."""
        subjects = {obstacle.subject for obstacle in near.obstacles}
        return self._alike(near) & ~union(
            p for subject, p in self.subjects.items() if subject not in subjects
        )

    def further(self, near: Near) -> int:
        """The places that have the same kinds of obstacle, and other subjects besides."""
        places = ~self.only(near)
        for one in near.obstacles:
            places &= union(
                o.places for o in self._obstacles if o.kind == one.kind and o.resource == one.resource
            )
        return places


def _distance(obstacle: Obstacle) -> tuple[int, float]:
    if _lasting(obstacle):
        return 4, 0
    if obstacle.kind == "value" and obstacle.offer and isinstance(obstacle.offer.value, float):
        return (1, obstacle.gap) if obstacle.offer.value else (3, 0)
    return (3 if obstacle.kind in ("missing", "unlisted") or obstacle.resource == "qname" else 2), 0
