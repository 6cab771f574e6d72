"""What operators do at run time. With an absent value (None), < and > are false and sums are absent.

Each takes any values at all, and raises Mismatch for those that make no sense together. The checker finds
such cases at load by calling these same functions: see `samples`.
"""

import math
import operator
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from jsvd.expression.budget import CHARACTERS_PER_STEP, Budget
from jsvd.expression.errors import Mismatch
from jsvd.expression.meaning import (
    alike,
    amount,
    as_time,
    described,
    equal,
    has_unit,
    is_only_text,
    meanings,
    read_as,
    spellings,
    steps_to_read,
)
from jsvd.expression.rows import Row
from jsvd.job.text import show
from jsvd.job.values import Duration, Size, tidy

Binary = Callable[[Any, Any], Any]
TIME_PARTS = ("year", "month", "day", "hour", "minute", "weekday")
LISTS = (tuple, list, frozenset, set)
_PLAIN = (int, float)
_FLOATS = (Size, Duration, float)
_SHORT_LIST = 32  # one that is quicker to search than to index


def _ordering(compare: Binary, compare_floats: Binary) -> Callable[..., Any]:
    def ordered(budget: Budget, left: Any, right: Any, strict: bool = True) -> Any:
        if left is None or right is None:
            return False
        kind = type(left)
        if kind is type(right) or type(right) is int:
            if kind is int:
                return compare(left, right)
            if kind in _FLOATS:
                return compare_floats(left, right)  # their own methods would check the kinds again
        budget.spend(15 + steps_to_read(left) + steps_to_read(right))
        return compare(*alike((left, right), strict))

    return ordered


def _amounts(left: Any, right: Any) -> tuple[Any, Any]:
    """Two operands of arithmetic. Text is read as the kind of the other, if that has one."""
    if isinstance(left, str) and isinstance(right, str):
        left, right = alike((left, right), True)
    elif isinstance(left, str) and isinstance(right, (Size, Duration)) and float not in meanings(left):
        left = read_as(type(right), left)
    elif isinstance(right, str) and isinstance(left, (Size, Duration)) and float not in meanings(right):
        right = read_as(type(left), right)
    left, right = (int(value) if type(value) is bool else amount(value) for value in (left, right))
    return left, right


def _numeric(calculate: Binary, sign: str) -> Binary:
    def calculated(left: Any, right: Any) -> Any:
        if left is None or right is None:
            return None
        if type(right) is not int or (type(left) is not int and type(left) not in _FLOATS):
            left, right = _amounts(left, right)
        try:
            result = calculate(left, right)
        except TypeError:
            raise Mismatch(f"{described(left)} {sign} {described(right)} has no meaning") from None
        if type(result) is not int and math.isnan(result):  # INFINITY - INFINITY has no value
            return None
        return tidy(result) if type(result) is float else result

    return calculated


def _floor_divide(left: Any, right: Any) -> Any:
    if isinstance(left, float) and math.isinf(left):
        return left / right
    if type(left) in _PLAIN and type(right) is float:
        return tidy(left / right) // 1  # so that 1 // 0.1 is 10
    return left // right


def _remainder(left: Any, right: Any) -> Any:
    result = left % right
    return result * 0 if isinstance(result, float) and math.isclose(result, right, rel_tol=1e-13) else result


_plus, _minus = _numeric(operator.add, "+"), _numeric(operator.sub, "-")


def _times(left: Any, right: Any) -> tuple[Any, Any]:
    """Two operands, of which either may be text that spells a time."""
    left, right = (meanings(v).get(datetime, v) if isinstance(v, str) else v for v in (left, right))
    return left, right


def add(left: Any, right: Any, strict: bool = True) -> Any:
    if left is None or right is None:
        return None
    if type(right) is int and type(left) in (int, Size, Duration):
        return left + right
    if isinstance(left, str):
        if isinstance(right, str) and not (strict and has_unit(left) and has_unit(right)):
            return left + right
    elif isinstance(left, tuple) and isinstance(right, tuple):
        return left + right
    if isinstance(left, str) or isinstance(right, str):
        left, right = _times(left, right)
    if isinstance(right, datetime):
        left, right = right, left
    return left + read_as(Duration, right) if isinstance(left, datetime) else _plus(left, right)


def _subtract(left: Any, right: Any) -> Any:
    if left is None or right is None:
        return None
    if isinstance(left, str) or isinstance(right, str):
        left, right = _times(left, right)
    if isinstance(left, datetime) and isinstance(right, datetime):
        return Duration((left.astimezone(UTC) - right.astimezone(UTC)).total_seconds())
    return left + -read_as(Duration, right) if isinstance(left, datetime) else _minus(left, right)


def as_text(value: Any) -> Any:
    """Text, or a number as it is written."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, (int, float)):
        return show(value)
    raise Mismatch(f"{described(value)} is not text")


class _Members:
    """A long list. It is indexed when it is searched a second time, as it is in a loop."""

    def __init__(self, budget: Budget, values: tuple[Any, ...]) -> None:
        self._values, self._searches = values, 0
        self._index: set[Any] = set()

    def has(self, budget: Budget, item: str | float) -> bool:
        self._searches += 1
        if self._searches == 1:
            budget.spend(len(self._values) // 8)
            return item in self._values
        if self._searches == 2 or not self._index:
            budget.spend(len(self._values))
            self._index = {value for value in self._values if isinstance(value, (str, int, float))}
        return item in self._index


def contains(budget: Budget, item: Any, container: Any, strict: bool = True) -> bool:
    if type(item) is str:  # the usual cases come first
        if type(container) is dict:
            return item in container
        if type(container) is tuple and len(container) <= _SHORT_LIST and is_only_text(item):
            return item in container
    if container is None:
        return False
    if isinstance(container, LISTS):
        if isinstance(item, (Size, Duration)) or (strict and has_unit(item)):
            pass
        elif isinstance(item, (str, int, float)):
            if len(container) <= _SHORT_LIST or isinstance(container, frozenset):
                return item in container or any(other in container for other in spellings(item)[1:])
            members = budget.prepared(container, _Members)
            return any(members.has(budget, spelling) for spelling in spellings(item))
        budget.spend(len(container) * (20 if item is not None else 2))
        return any(equal(item, value, strict) for value in container)
    if item is None:
        return False
    if isinstance(container, (dict, Mapping)):
        return isinstance(item, (str, int, float)) and as_text(item) in container
    text = as_text(container)
    budget.spend(len(text) // CHARACTERS_PER_STEP)
    return as_text(item) in text


def _position(value: Any) -> Any:
    """A position in a list. One that is not whole is rounded down."""
    if value is None or type(value) is int:
        return value
    return math.floor(max(-(2**62), min(float(amount(value)), 2**62)))


def _sequence(value: Any) -> Any:
    if isinstance(value, (str, tuple, list)):
        return value
    if isinstance(value, LISTS):
        return items(value)
    raise Mismatch(f"{described(value)} has no items by position")


def index(container: Any, key: Any) -> Any:
    """A key or position that is not there is absent."""
    if container is None or key is None:
        return None
    if isinstance(container, dict) or (type(container) is not tuple and isinstance(container, Mapping)):
        return container.get(as_text(key)) if isinstance(key, (str, int, float)) else None
    try:
        return _sequence(container)[_position(key)]
    except IndexError:
        return None


def part(container: Any, *bounds: Any) -> Any:
    """`container[start:stop:step]`."""
    return None if container is None else _sequence(container)[slice(*map(_position, bounds))]


def attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, Row):
        return owner.column(name)
    if owner is None or isinstance(owner, (dict, Mapping)):
        return index(owner, name)
    if isinstance(owner, datetime) and name in TIME_PARTS:
        return owner.isoweekday() if name == "weekday" else getattr(owner, name)
    if type(owner).__module__.startswith("jsvd.cluster") and not name.startswith("_"):
        if not callable(value := getattr(owner, name, attribute)):
            return value
    elif name in TIME_PARTS and isinstance(owner, str) and datetime in meanings(owner):
        return attribute(as_time(owner), name)
    raise Mismatch(f"{described(owner)} has no part named {name}")


def items(value: Any) -> Any:
    """What a loop goes over: a list, or a table's keys. Absent is empty."""
    if isinstance(value, (tuple, list, Mapping)):
        return value
    if isinstance(value, LISTS):
        return tuple(sorted(value, key=str))
    if value is None:
        return ()
    raise Mismatch(f"expected a list, not {described(value)}")


def loop(budget: Budget, value: Any, steps: int) -> Any:
    """The items of a loop whose body takes `steps`."""
    value = items(value)
    budget.spend(len(value) * steps)
    return value


def copied(budget: Budget, value: Any) -> Any:
    """Charge for a list or a text that an operator has just made."""
    if isinstance(value, (str, tuple)):
        budget.spend(len(value) // (CHARACTERS_PER_STEP if isinstance(value, str) else 8))
    return value


OPERATORS: dict[str, Callable[..., Any]] = {
    "Lt": _ordering(operator.lt, float.__lt__),
    "LtE": _ordering(operator.le, float.__le__),
    "Gt": _ordering(operator.gt, float.__gt__),
    "GtE": _ordering(operator.ge, float.__ge__),
    "Add": add,
    "Sub": _subtract,
    "Mult": _numeric(operator.mul, "*"),
    "Div": _numeric(operator.truediv, "/"),
    "FloorDiv": _numeric(_floor_divide, "//"),
    "Mod": _numeric(_remainder, "%"),
    **{call.__name__: call for call in (equal, contains, index, part, attribute, loop, copied)},
}
