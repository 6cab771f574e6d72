"""Text read as the number, size, duration or time that it spells, so that '8G' is less than '100G'.

TOML, JSON and CSV have no sizes or durations, so a site's data holds them as text. Throughout, `strict` says
that no value can be text from the job. Two of the site's texts that clash, as '8G' and '4h' do, are a
mistake to report. A job's text can be anything, so it falls back on the order of the alphabet.
"""

import contextlib
import functools
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any

from jsvd.expression.errors import Mismatch
from jsvd.job.text import readable, show
from jsvd.job.values import Duration, Size

_DECIMAL = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_STARTS = frozenset("0123456789.-Ii")  # I is for INFINITY
_LONGEST = 40
_PLAIN_NUMBERS = frozenset((int, float))
_NOTHING: dict[type, Any] = {}


def as_time(value: Any) -> datetime:
    """A local time from text, or from a TOML date or time."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise ValueError(f"{value[:80]!r} is not a time: write it like 2027-03-02 18:00") from None
    if isinstance(value, datetime):
        return value.astimezone()
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day).astimezone()
    raise Mismatch(f"{described(value)} is not a time")


def described(value: object) -> str:
    """A value, for an error's message."""
    if isinstance(value, str):
        return f"the text {value[:80]!r}"
    if isinstance(value, (Size, Duration)):
        return f"the {value.noun} {readable(value)}"
    if isinstance(value, (int, float)):
        return show(value) if isinstance(value, bool) else f"the number {show(value)}"
    if isinstance(value, (tuple, list, frozenset)):
        return "a list"
    return "a table" if isinstance(value, Mapping) else "a time" if isinstance(value, date) else "this value"


def meanings(text: str) -> Mapping[type, Any]:
    """Each reading of `text`, by its type. '30m' has two: 30 million bytes, and 30 minutes."""
    if text[:1] not in _STARTS or len(text) > _LONGEST:
        return _NOTHING
    if _DATE.match(text):
        try:
            return {datetime: as_time(text)}
        except (ValueError, OverflowError):
            return _NOTHING
    return _amounts(text)


@functools.lru_cache(1024)
def _amounts(text: str) -> Mapping[type, Any]:
    if _DECIMAL.fullmatch(text):
        number = float(text) if "." in text else int(text)
        return {float: number, Size: Size(number), Duration: Duration(number)}
    found: dict[type, Any] = {}
    for kind in (Size, Duration):
        with contextlib.suppress(ValueError):
            found[kind] = kind(text)
    return found


def is_only_text(text: str) -> bool:
    """A quick test that text spells no other value. It may be false for some that do not."""
    return text[:1] not in _STARTS and text not in ("true", "false")


def has_unit(value: object) -> bool:
    """Whether this is text that spells a size, a duration or a time, and not just a number."""
    return isinstance(value, str) and bool(found := meanings(value)) and float not in found


def read_as(kind: type, value: Any) -> Any:
    """`value` as a Size, a Duration or a datetime, because it stands beside one."""
    try:
        return as_time(value) if kind is datetime else kind(int(value) if type(value) is bool else value)
    except (TypeError, ValueError):
        noun = "time" if kind is datetime else kind.__name__.lower()
        raise Mismatch(f"{described(value)} is not a {noun}") from None


def amount(value: Any) -> Any:
    """A number, a size or a duration, where nothing says which it is."""
    if value is None or isinstance(value, (int, float)):
        return value
    if isinstance(value, str) and (found := meanings(value)) and datetime not in found:
        first, *others = found.values()
        if all(float(other) == float(first) for other in others):
            return first
        raise Mismatch(f"{described(value)} could be a size or a duration: read it with size() or duration()")
    hint = ": read it with number(), size() or duration()" if isinstance(value, str) else ""
    raise Mismatch(f"{described(value)} is not a number, a size or a duration{hint}")


def steps_to_read(value: object) -> int:
    """The work of finding what a value spells: see `budget`."""
    if isinstance(value, str) and value[:1] in _STARTS and len(value) <= _LONGEST:
        return 25 if value.isdigit() else 100
    return 1 if not isinstance(value, tuple) else 10 + 20 * len(value)


def alike(values: Sequence[Any], strict: bool) -> Sequence[Any]:
    """Values, none of them absent, in forms that Python can put in order."""
    types = set(map(type, values))
    if types <= _PLAIN_NUMBERS:
        return values
    for kind in (datetime, Size, Duration):
        if kind in types:
            return values if len(types) == 1 else [read_as(kind, value) for value in values]
    if all(issubclass(kind, str) for kind in types):
        return _alike_texts(values, strict)
    if all(issubclass(kind, tuple) for kind in types):
        return [_list_order(value) for value in values]
    if all(issubclass(kind, (int, float)) for kind in types):
        return values
    return alike([amount(value) for value in values], strict)


def _alike_texts(texts: Sequence[str], strict: bool) -> Sequence[Any]:
    found = []
    for text in texts:
        if not (readings := meanings(text)):
            return texts
        found.append(readings)
    for kind in (float, Size, Duration, datetime):
        if all(kind in readings for readings in found):
            return [readings[kind] for readings in found]
    if strict:
        examples = {tuple(readings): repr(text) for text, readings in zip(texts, found, strict=True)}
        raise Mismatch(f"{' and '.join(examples.values())} are not all sizes, all durations or all times")
    return texts


def _list_order(values: tuple[Any, ...]) -> tuple[tuple[int, Any], ...]:
    """Lists are ordered item by item. Items of different kinds have a fixed order, so any two lists do."""
    return tuple(map(_item_order, values))


def _item_order(value: Any) -> tuple[int, Any]:
    if has_unit(value):
        value = next(iter(meanings(value).values()))
    if isinstance(value, (int, float)):
        return 1, float(value)
    if isinstance(value, tuple):
        return 4, _list_order(value)
    return (2, value) if isinstance(value, str) else (3, value) if isinstance(value, datetime) else (0, 0)


def spellings(value: Any) -> tuple[Any, ...]:
    """A value, and what else equals it: a table's cell 2024 is read as a number, but may be a name."""
    if isinstance(value, str):
        if value in ("true", "false"):
            return value, value == "true"
        number = meanings(value).get(float)
        return (value,) if number is None or value.lstrip("-")[:2].startswith(_PADDED) else (value, number)
    is_plain = isinstance(value, (int, float)) and not isinstance(value, (Size, Duration))
    return (value, show(value)) if is_plain else (value,)


_PADDED = tuple(f"0{digit}" for digit in range(10))  # 007 is a name, and not 7


def equal(left: Any, right: Any, strict: bool = True) -> bool:
    if left == right:
        return True
    if not isinstance(left, str):
        left, right = right, left
    if not isinstance(left, str):
        return False
    if isinstance(right, datetime):
        return bool(meanings(left).get(datetime) == right)
    if isinstance(right, str):
        if not (strict and has_unit(left) and has_unit(right)):
            return False
        return any(meanings(right).get(kind) == value for kind, value in meanings(left).items())
    if strict and has_unit(left):
        return right in meanings(left).values()
    return isinstance(right, (int, float)) and (left in spellings(right) or right in spellings(left))
