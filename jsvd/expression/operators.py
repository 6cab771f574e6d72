"""What operators do at run time. With an absent value (None), < and > are false and sums are absent."""

import operator
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime
from typing import Any

from jsvd.job.values import Duration

Binary = Callable[[Any, Any], Any]
TIME_PARTS = ("year", "month", "day", "hour", "minute", "weekday")


def as_time(value: Any) -> datetime:
    """A local time from text, or from a TOML date or time."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise ValueError(f"{value!r} is not a time: write it like 2027-03-02 18:00") from None
    if isinstance(value, datetime):
        return value.astimezone()
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day).astimezone()
    raise TypeError(f"expected a time, not {value!r}")


def _ordering(compare: Binary) -> Binary:
    def ordered(left: Any, right: Any) -> Any:
        if left is None or right is None:
            return False
        try:
            return compare(left, right)
        except TypeError:
            if isinstance(left, datetime) or isinstance(right, datetime):
                return compare(as_time(left), as_time(right))
            raise

    return ordered


def _numeric(calculate: Binary) -> Binary:
    def calculated(left: Any, right: Any) -> Any:
        if left is None or right is None:
            return None
        if not isinstance(left, int | float) or not isinstance(right, float | int | str):
            raise TypeError(f"cannot do arithmetic on {left!r}: read it with number(), size() or duration()")
        if type(right) is str and type(left) in (int, float, bool):
            raise TypeError(f"cannot do arithmetic on {right!r}: read it with number(), size() or duration()")
        return calculate(left, right)

    return calculated


def add(left: Any, right: Any) -> Any:
    if left is None or right is None:
        return None
    if isinstance(right, datetime):
        left, right = right, left
    return left + Duration(right) if isinstance(left, datetime) else left + right


def subtract(left: Any, right: Any) -> Any:
    if left is None or right is None:
        return None
    if isinstance(left, datetime) and isinstance(right, datetime):
        return Duration((left.astimezone(UTC) - right.astimezone(UTC)).total_seconds())
    return left + -Duration(right) if isinstance(left, datetime) else left - right


def contains(item: Any, container: Any) -> bool:
    if container is None or (item is None and isinstance(container, str)):
        return False
    return item in container


def index(container: Any, key: Any) -> Any:
    """A key or position that is not there is absent."""
    if container is None or key is None:
        return None
    if isinstance(container, dict | Mapping):
        return container.get(key)
    try:
        return container[key]
    except IndexError:
        return None


def attribute(owner: Any, name: str) -> Any:
    if owner is None or isinstance(owner, dict | Mapping):
        return index(owner, name)
    if isinstance(owner, datetime) and name in TIME_PARTS:
        return owner.isoweekday() if name == "weekday" else getattr(owner, name)
    if type(owner).__module__.startswith("jsvd.cluster") and not callable(value := getattr(owner, name)):
        return value
    raise TypeError(f"{owner!r:.80} has no part named {name}")


def items(value: Any) -> Any:
    """What a loop goes over: a list, or a table's keys. Absent is empty."""
    if isinstance(value, str):
        raise TypeError(f"expected a list, not the text {value!r:.80}")
    return () if value is None else value


OPERATORS: dict[str, Callable[..., Any]] = {
    "Lt": _ordering(operator.lt),
    "LtE": _ordering(operator.le),
    "Gt": _ordering(operator.gt),
    "GtE": _ordering(operator.ge),
    "Add": add,
    "Sub": subtract,
    "Mult": _numeric(operator.mul),
    "Div": _numeric(operator.truediv),
    "FloorDiv": _numeric(operator.floordiv),
    "Mod": _numeric(operator.mod),
    "contains": contains,
    "index": index,
    "attribute": attribute,
    "items": items,
}
