"""What the global, host, queue and quota levels offer of each resource, and where.

An offer holds all the instance groups that have the same value, so one comparison checks them all.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from jsvd.cluster.model import Complex, Value
from jsvd.cluster.patterns import matches

Level = Literal["global", "host", "queue", "quota"]

_RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    "<": operator.lt,
    ">=": operator.ge,
    ">": operator.gt,
    "==": operator.eq,
    "!=": operator.ne,
    "EXCL": operator.le,
}
_TEXTS = ("STRING", "RESTRING", "CSTRING", "HOST")


class Offer(NamedTuple):
    """One value of one resource, and the instance groups that have it."""

    level: Level
    value: Value
    """A plain float, or text."""
    instances: int
    capacity: bool
    """Jobs use it up, so it also limits default requests. Otherwise it is only compared, like h_rt."""
    each_host: bool
    each_queue: bool
    quota: str | None = None
    """`set/rule`."""


def relation(resource: Complex) -> Callable[[Any, Any], bool] | None:
    """The test `(asked, offered)` for a resource; None for a type or relation unknown here."""
    if resource.numeric:
        return _RELATIONS.get(resource.relop)
    if resource.type not in _TEXTS or resource.relop not in ("==", "!="):
        return None
    wanted = resource.relop == "=="
    if resource.type == "HOST":
        return lambda asked, offered: matches(_short(asked), _short(offered)) == wanted
    if resource.type == "CSTRING":
        return lambda asked, offered: matches(asked.lower(), offered.lower()) == wanted
    return lambda asked, offered: matches(asked, offered) == wanted


def _short(hosts: str) -> str:
    """Drop the domains, because a client JSV sees host names as typed, before qmaster resolves them."""
    return re.sub(r"\.[^|&!()]*", "", hosts.lower())


def comparable(resource: Complex, value: Value) -> Value | None:
    """A value as offers hold it; None for a number that could not be read."""
    if not resource.numeric:
        return value
    return None if isinstance(value, str) else float(value)
