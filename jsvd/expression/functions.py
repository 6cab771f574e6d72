"""The functions of the expression language. Given an absent value, each gives an absent one or false."""

import fnmatch
import functools
import math
import posixpath
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from jsvd.expression.operators import as_time, items
from jsvd.expression.windows import Window
from jsvd.job.text import show
from jsvd.job.values import FAR_FUTURE, Duration, Size, engine_number


@dataclass(frozen=True)
class Function:
    """A function of the language, with the signature that the compiler checks calls against."""

    call: Callable[..., Any]
    takes: tuple[str, ...]  # a kind for each argument; `?` marks it optional, and `like` is the first's kind
    gives: str  # a kind; `like` is the first argument's, and `item` that of its items
    # With this, the present time goes in before the arguments. "minute": the result changes only on a minute.
    clock: Literal["minute", "exact"] | None = None


def _if_present(call: Callable[..., Any], otherwise: Any = None) -> Callable[..., Any]:
    """Wrap `call` so that it returns `otherwise` if any argument is absent."""
    return lambda *args: otherwise if None in args else call(*args)


def _extreme(pick: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*args: Any) -> Any:
        values = [value for value in (items(args[0]) if len(args) == 1 else args) if value is not None]
        kind = next((type(value) for value in values if isinstance(value, Size | Duration)), None)
        return pick(map(kind, values) if kind else values, default=None)

    return extreme


def _rounding(to_whole: Callable[[float], int]) -> Callable[..., Any]:
    def rounded(value: Any, step: Any = 1) -> Any:
        if math.isinf(value):
            return value
        if isinstance(value, Size | Duration):
            step = type(value)(step)
        # Rounding to nine decimals first removes the floating-point error of a product such as 0.1 * 30.
        return to_whole(round(float(value) / float(step), 9)) * step

    return _if_present(rounded)


def _texts(value: Any) -> Any:
    return (value,) if isinstance(value, str) else [item for item in value if item is not None]


def _matches(text: Any, patterns: Any) -> bool:
    return any(fnmatch.fnmatchcase(one, pattern) for one in _texts(text) for pattern in _texts(patterns))


def _under(path: str, roots: Any) -> bool:
    path = posixpath.normpath("/" + path.lstrip("/") if path.startswith("/") else path) + "/"
    return any(path.startswith(posixpath.normpath(root).rstrip("/") + "/") for root in _texts(roots))


def _number(value: Any) -> Any:
    try:
        number = engine_number(value.strip()) if isinstance(value, str) else float(value)
    except ValueError:
        return None
    return int(number) if number.is_integer() else number


@functools.lru_cache(256)
def _parsed_window(text: Any, zone: object) -> Window:
    """`zone` is only part of the cache's key: a Window holds timestamps, which depend on the time zone."""
    return Window(text)


def _span(window: Any, moment: Any) -> tuple[float, float, float]:
    """A moment, and the opening and closing of the span that holds or follows it."""
    stamp = moment if isinstance(moment, float) else as_time(moment).timestamp()
    if not window:
        return stamp, math.inf, math.inf
    parsed = window if isinstance(window, Window) else _parsed_window(window, time.tzname)
    return stamp, *parsed.next_span(stamp)


def _local(stamp: float) -> datetime:
    return FAR_FUTURE if math.isinf(stamp) else datetime.fromtimestamp(stamp).astimezone()


def _during(now: float, window: Any, moment: Any = None) -> bool:
    stamp, opens, _ = _span(window, moment or now)
    return opens <= stamp


def _next_time(now: float, window: Any, moment: Any = None) -> datetime | None:
    stamp, opens, _ = _span(window, moment or now)
    return None if opens == math.inf else _local(max(stamp, opens))


def _end_of(now: float, window: Any, moment: Any = None) -> datetime | None:
    _, opens, closes = _span(window, moment or now)
    return None if opens == math.inf else _local(closes)


def _overlaps(window: Any, start: Any, end: Any) -> bool:
    return _span(window, start)[1] < as_time(end).timestamp()


def _known(values: Any) -> list[Any]:
    return [value for value in items(values) if value is not None]


def _split(text: Any, by: Any = None) -> tuple[str, ...]:
    return tuple(text.split(by))


def _values(table: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(table.values())


FUNCTIONS = {
    "min": Function(_extreme(min), ("any", *["like?"] * 15), "like"),
    "max": Function(_extreme(max), ("any", *["like?"] * 15), "like"),
    "sum": Function(lambda values: sum(_known(values)), ("list",), "item"),
    "abs": Function(_if_present(abs), ("amount",), "like"),
    "ceil": Function(_rounding(math.ceil), ("amount", "like?"), "like"),
    "floor": Function(_rounding(math.floor), ("amount", "like?"), "like"),
    "round": Function(_rounding(lambda number: math.floor(number + 0.5)), ("amount", "like?"), "like"),
    "len": Function(_if_present(len, 0), ("any",), "number"),
    "any": Function(lambda values: any(items(values)), ("list",), "bool"),
    "all": Function(lambda values: all(items(values)), ("list",), "bool"),
    "first": Function(lambda values: next(iter(_known(values)), None), ("list",), "item"),
    "sorted": Function(lambda values: tuple(sorted(_known(values))), ("list",), "list"),
    "unique": Function(lambda values: tuple(dict.fromkeys(_known(values))), ("list",), "list"),
    "values": Function(_if_present(_values, ()), ("table",), "list"),
    "join": Function(lambda values, by=", ": by.join(map(show, _known(values))), ("list", "text?"), "text"),
    "split": Function(_if_present(_split, ()), ("text", "text?"), "list:text"),
    "lower": Function(_if_present(str.lower), ("text",), "text"),
    "upper": Function(_if_present(str.upper), ("text",), "text"),
    "replace": Function(_if_present(str.replace), ("text", "text", "text"), "text"),
    "matches": Function(_if_present(_matches, False), ("texts", "texts"), "bool"),
    "basename": Function(_if_present(posixpath.basename), ("text",), "text"),
    "dirname": Function(_if_present(posixpath.dirname), ("text",), "text"),
    "under": Function(_if_present(_under, False), ("text", "texts"), "bool"),
    "queue_names": Function(
        lambda queues: tuple(queue.partition("@")[0] for queue in items(queues)), ("list",), "list:text"
    ),
    "urgency_slots": Function(
        _if_present(lambda pe, least, most: pe.urgency(int(least), most)),
        ("any", "number", "number"),
        "number",
    ),
    "text": Function(_if_present(show), ("any",), "text"),
    "number": Function(_if_present(_number), ("any",), "number"),
    "size": Function(_if_present(Size), ("size",), "size"),
    "duration": Function(_if_present(Duration), ("duration",), "duration"),
    "time": Function(_if_present(as_time), ("time",), "time"),
    "during": Function(_during, ("window", "time?"), "bool", clock="minute"),
    "next_time": Function(_next_time, ("window", "time?"), "time", clock="exact"),
    "end_of": Function(_end_of, ("window", "time?"), "time", clock="minute"),
    "overlaps": Function(_if_present(_overlaps, False), ("window", "time", "time"), "bool"),
}
