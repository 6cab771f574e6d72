"""The functions of the expression language. Given an absent value, each gives an absent one or false."""

import functools
import math
import posixpath
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from jsvd.expression.budget import CHARACTERS_PER_STEP, Budget
from jsvd.expression.errors import Mismatch
from jsvd.expression.meaning import alike, amount, as_time, described, read_as, steps_to_read
from jsvd.expression.operators import LISTS, add, as_text, items, loop
from jsvd.expression.patterns import Patterns
from jsvd.expression.queues import QUEUE_FIELDS, may_use
from jsvd.expression.regexes import Regex
from jsvd.expression.windows import Window
from jsvd.job.text import readable, show
from jsvd.job.values import FAR_FUTURE, Duration, Size, engine_number, tidy

_CACHED_WINDOW = 20_000  # the length of the longest that is kept between jobs


@dataclass(frozen=True)
class Function:
    """A function of the language, with the signature that the compiler checks calls against."""

    call: Callable[..., Any]
    takes: tuple[str, ...]  # a kind for each argument; `?` marks it optional, and `like` is the first's kind
    gives: str  # a kind; `like` is the first argument's, and `item` that of its items
    # With this, the present time goes in before the arguments. "minute": the result changes only on a minute.
    clock: Literal["minute", "exact"] | None = None
    costly: bool = False  # its work grows with its arguments, so the job's Budget goes in first
    orders: bool = False  # it compares texts, so it takes `strict`: see `meaning`
    reads: frozenset[str] = frozenset()  # fields of the job, which then goes in after the Budget


def _if_present(call: Callable[..., Any], otherwise: Any = None) -> Callable[..., Any]:
    """Wrap `call` so that it returns `otherwise` if any argument is absent."""
    return lambda *args: otherwise if None in args else call(*args)


def _known(budget: Budget, values: Any, steps: int = 1) -> list[Any]:
    """The items that are not absent. `steps` is the work that each will take."""
    values = items(values)
    budget.spend(len(values) * steps)
    return [value for value in values if value is not None]


def weigh(budget: Budget, value: Any) -> Any:
    """Charge for all of a value, and return it. A short list can hold one long text many times."""
    if isinstance(value, str):
        budget.spend(len(value) // CHARACTERS_PER_STEP)
    elif isinstance(value, LISTS):
        budget.spend(3 * len(value))
        _weigh_items(budget, value)
    elif type(value) is not int and isinstance(value, Mapping):  # asking Mapping is slow
        budget.spend(len(value) * (3 if isinstance(value, dict) else 20))  # a job's tables are slow
        _weigh_items(budget, (*value, *value.values()))
    else:
        budget.spend(10)
    return value


def _weigh_items(budget: Budget, values: Any) -> None:
    for item in values:
        if type(item) is not str or len(item) > CHARACTERS_PER_STEP:
            weigh(budget, item)


def _in_order(budget: Budget, values: list[Any], strict: bool) -> Any:
    """What to compare in place of each of the values."""
    if len(values) > 2:
        weigh(budget, values)
    budget.spend(25 + sum(map(steps_to_read, values)))
    return alike(values, strict)


def _extreme(pick: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(budget: Budget, *args: Any, strict: bool = True) -> Any:
        values = _known(budget, args[0] if len(args) == 1 else args)
        keys = _in_order(budget, values, strict)
        if keys is values or any(isinstance(value, (Size, Duration, datetime)) for value in values):
            return pick(keys, default=None)
        return pick(zip(keys, values, strict=True), key=lambda pair: pair[0], default=(None, None))[1]

    return extreme


def _sorted(budget: Budget, values: Any, strict: bool = True) -> tuple[Any, ...]:
    known = _known(budget, values, 3)
    keys = [float(key) if isinstance(key, float) else key for key in _in_order(budget, known, strict)]
    return tuple(known[position] for position in sorted(range(len(known)), key=keys.__getitem__))


def _sum(budget: Budget, values: Any) -> Any:
    known = _known(budget, values, 2)
    if all(type(value) is int for value in known):
        return sum(known)
    budget.spend(20 * len(known))
    kind = next((type(value) for value in known if isinstance(value, (Size, Duration))), None)
    return functools.reduce(add, (read_as(kind, value) if kind else amount(value) for value in known))


def _unique(budget: Budget, values: Any) -> tuple[Any, ...]:
    weigh(budget, known := _known(budget, values))
    found: dict[Any, Any] = {}
    for value in known:
        found.setdefault(value if isinstance(value, (str, int, float)) else (show(value),), value)
    return tuple(found.values())


def _rounding(to_whole: Callable[[float], int]) -> Callable[..., Any]:
    def rounded(value: Any, step: Any = 1) -> Any:
        if isinstance(value, (Size, Duration)):
            step = read_as(type(value), step)
        elif isinstance(step, (Size, Duration)):
            value = read_as(type(step), value)
        elif isinstance(value, str) or isinstance(step, str):
            return rounded(amount(value), step) if isinstance(value, str) else rounded(value, amount(step))
        if math.isinf(amount(value)):
            return value
        # Rounding to nine decimals first removes the floating-point error of a quotient such as 0.3 / 0.1.
        result = to_whole(round(float(value) / float(amount(step)), 9)) * step
        return tidy(result) if type(result) is float else result

    return _if_present(rounded)


def _on_text(call: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function that goes once through one text."""

    def charged(budget: Budget, text: Any) -> Any:
        if (text := as_text(text)) is None:
            return None
        budget.spend(len(text) // CHARACTERS_PER_STEP)
        return call(text)

    return charged


def _joining(text_of: Callable[[Any], str]) -> Callable[..., Any]:
    def join(budget: Budget, values: Any, by: Any = ", ") -> str:
        weigh(budget, known := _known(budget, values))
        budget.spend(len(known) * len(by := as_text(by)) // CHARACTERS_PER_STEP)
        return str(by.join(map(text_of, known)))

    return lambda budget, values, by=", ": None if by is None else join(budget, values, by)


def _split(budget: Budget, text: Any, by: Any = None) -> tuple[str, ...]:
    text, by = as_text(text), as_text(by)
    budget.spend(len(text) // CHARACTERS_PER_STEP)
    pieces: list[str] = []
    while len(more := text.split(by, 50_000)) > 50_000:  # in batches, so that a huge list is never made
        budget.spend(50_000 + len(text) // CHARACTERS_PER_STEP)
        text = more.pop()
        pieces += more
    budget.spend(len(more))
    return (*pieces, *more)


def _replace(budget: Budget, *texts: Any) -> str:
    text, old, new = map(as_text, texts)
    budget.spend((len(text) + text.count(old) * (len(new) + 4)) // CHARACTERS_PER_STEP)
    return str(text.replace(old, new))


def _texts(budget: Budget, value: Any) -> Any:
    """One text, or a list of them."""
    if isinstance(value, (str, int, float)):
        return (as_text(value),)
    return [as_text(item) for item in _known(budget, value, 4)]


def _patterns(budget: Budget, value: Any) -> Patterns:
    budget.spend(20)
    weigh(budget, texts := _texts(budget, value))
    return Patterns(budget, texts)


def _matches(budget: Budget, text: Any, patterns: Any) -> bool:
    if text is None or patterns is None:
        return False
    if type(patterns) is not Patterns:
        is_list = isinstance(patterns, tuple)
        patterns = budget.prepared(patterns, _patterns) if is_list else _patterns(budget, patterns)
    if type(text) is str:
        return bool(patterns.match(budget, text))
    return any(patterns.match(budget, one) for one in _texts(budget, text))


def _compiled(budget: Budget, pattern: Any) -> Regex:
    return pattern if type(pattern) is Regex else budget.prepared(as_text(pattern), Regex.for_one_job)


def _regex(budget: Budget, text: Any, pattern: Any) -> bool:
    regex = _compiled(budget, pattern)
    return any(regex.search(budget, one) for one in _texts(budget, text))


def _capture(budget: Budget, text: Any, pattern: Any) -> str | None:
    regex = _compiled(budget, pattern)
    found = (regex.capture(budget, one) for one in _texts(budget, text))
    return next((one for one in found if one is not None), None)


def _may_use(budget: Budget, job: Any, queue: Any) -> bool:
    return queue is not None and may_use(budget, job, as_text(queue))


def _directory(budget: Budget, path: str) -> str:
    budget.spend(12 + len(path) // 8)
    return posixpath.normpath("/" + path.lstrip("/") if path.startswith("/") else path).rstrip("/") + "/"


def _roots(budget: Budget, roots: Any) -> tuple[str, ...]:
    return tuple(_directory(budget, root) for root in _texts(budget, roots))


def _under(budget: Budget, path: Any, roots: Any) -> bool:
    directories, path = budget.prepared(roots, _roots), _directory(budget, as_text(path))
    budget.spend(8 + len(directories) * (1 + len(path) // 256) // 4)
    return bool(path.startswith(directories))


def _queue_names(budget: Budget, queues: Any) -> tuple[str, ...]:
    weigh(budget, names := _texts(budget, items(queues)))
    return tuple(queue.partition("@")[0] for queue in names)


def _length(value: Any) -> int:
    return len(value if isinstance(value, (*LISTS, Mapping)) else as_text(value))


def _values(budget: Budget, table: Any) -> tuple[Any, ...]:
    if not isinstance(table, Mapping):
        raise Mismatch(f"{described(table)} is not a table")
    budget.spend(len(table) * (1 if isinstance(table, dict) else 5))
    return tuple(table.values())


def _urgency_slots(pe: Any, least: Any, most: Any) -> Any:
    least, most = float(amount(least)), amount(most)
    if not hasattr(getattr(pe, "model", pe), "urgency"):  # `model` is that of the checker's stand-in
        raise Mismatch(f"{described(pe)} is not a parallel environment of the cluster")
    return pe.urgency(int(least), most) if hasattr(pe, "urgency") else least


def _reading(kind: Callable[[Any], Any]) -> Callable[..., Any]:
    """size(), duration() and time(). Text that spells no such value is a ValueError."""

    def read(budget: Budget, value: Any) -> Any:
        if isinstance(value, str):
            budget.spend(20 + len(value))
            return kind(value)
        return read_as(kind if isinstance(kind, type) else datetime, value)

    return _if_present(read)


def _number(budget: Budget, value: Any) -> Any:
    budget.spend(10 + len(as_text(value)) // 2)
    try:
        number = engine_number(value.strip()) if isinstance(value, str) else float(value)
    except ValueError:
        return None
    return int(number) if number.is_integer() else number


@functools.lru_cache(32)
def _parsed_window(text: Any, zone: object) -> Window:
    """`zone` is only part of the cache's key: a Window holds timestamps, which depend on the time zone."""
    return Window(text)


def _window(budget: Budget, value: Any) -> Window:
    text = "; ".join(_texts(budget, value))
    budget.spend(len(text) + 150 * (text.count(";") + 1))
    return _parsed_window(text, time.tzname) if len(text) <= _CACHED_WINDOW else Window(text)


def _span(budget: Budget, window: Any, moment: float) -> tuple[float, float]:
    """The opening and closing of the span that holds or follows a moment."""
    if not isinstance(window, Window):
        if window is None or window == "" or window == ():
            return math.inf, math.inf
        window = budget.prepared(window, _window)
    budget.spend(window.steps)
    opens, closes = window.next_span(moment)
    return opens, closes


def _stamp(moment: Any, now: float = 0) -> float:
    return now if moment is None or moment == "" else as_time(moment).timestamp()


def _local(stamp: float) -> datetime:
    return FAR_FUTURE if math.isinf(stamp) else datetime.fromtimestamp(stamp).astimezone()


def _during(budget: Budget, now: float, window: Any, moment: Any = None) -> bool:
    stamp = _stamp(moment, now)
    return _span(budget, window, stamp)[0] <= stamp


def _next_time(budget: Budget, now: float, window: Any, moment: Any = None) -> datetime | None:
    opens, _ = _span(budget, window, stamp := _stamp(moment, now))
    return None if opens == math.inf else _local(max(stamp, opens))


def _end_of(budget: Budget, now: float, window: Any, moment: Any = None) -> datetime | None:
    opens, closes = _span(budget, window, _stamp(moment, now))
    return None if opens == math.inf else _local(closes)


def _overlaps(budget: Budget, window: Any, start: Any, end: Any) -> bool:
    start, end = _stamp(start), _stamp(end)
    return bool(_span(budget, window, start)[0] < end)


_costly = functools.partial(Function, costly=True)
FUNCTIONS = {
    "min": _costly(_extreme(min), ("any", *["like?"] * 15), "like", orders=True),
    "max": _costly(_extreme(max), ("any", *["like?"] * 15), "like", orders=True),
    "sum": _costly(_sum, ("list",), "item"),
    "abs": Function(_if_present(lambda value: abs(amount(value))), ("amount",), "like"),
    "ceil": Function(_rounding(math.ceil), ("amount", "like?"), "like"),
    "floor": Function(_rounding(math.floor), ("amount", "like?"), "like"),
    "round": Function(_rounding(lambda number: math.floor(number + 0.5)), ("amount", "like?"), "like"),
    "len": Function(_if_present(_length, 0), ("any",), "number"),
    "any": _costly(lambda budget, values: any(loop(budget, values, 1)), ("list",), "bool"),
    "all": _costly(lambda budget, values: all(loop(budget, values, 1)), ("list",), "bool"),
    "first": _costly(lambda budget, values: next(iter(_known(budget, values)), None), ("list",), "item"),
    "sorted": _costly(_sorted, ("list",), "list", orders=True),
    "unique": _costly(_unique, ("list",), "list"),
    "values": _costly(_if_present(_values, ()), ("table",), "list"),
    "join": _costly(_joining(show), ("list", "text?"), "text"),
    "split": _costly(_if_present(_split, ()), ("text", "text?"), "list:text"),
    "lower": _costly(_on_text(str.lower), ("text",), "text"),
    "upper": _costly(_on_text(str.upper), ("text",), "text"),
    "replace": _costly(_if_present(_replace), ("text", "text", "text"), "text"),
    "matches": _costly(_matches, ("texts", "texts"), "bool"),
    "regex": _costly(_if_present(_regex, False), ("texts", "text"), "bool"),
    "capture": _costly(_if_present(_capture), ("texts", "text"), "text"),
    "basename": _costly(_on_text(posixpath.basename), ("text",), "text"),
    "dirname": _costly(_on_text(posixpath.dirname), ("text",), "text"),
    "under": _costly(_if_present(_under, False), ("text", "texts"), "bool"),
    "queue_names": _costly(_queue_names, ("list",), "list:text"),
    "may_use": _costly(_may_use, ("text",), "bool", reads=QUEUE_FIELDS),
    "urgency_slots": Function(_if_present(_urgency_slots), ("any", "number", "number"), "number"),
    "text": Function(_if_present(show), ("any",), "text"),  # the compiler has its argument weighed
    "number": _costly(_if_present(_number), ("any",), "number"),
    "size": _costly(_reading(Size), ("size",), "size"),
    "duration": _costly(_reading(Duration), ("duration",), "duration"),
    "time": _costly(_reading(as_time), ("time",), "time"),
    "during": _costly(_during, ("window", "time?"), "bool", clock="minute"),
    "next_time": _costly(_next_time, ("window", "time?"), "time", clock="exact"),
    "end_of": _costly(_end_of, ("window", "time?"), "time", clock="minute"),
    "overlaps": _costly(_if_present(_overlaps, False), ("window", "time", "time"), "bool"),
}
IN_MESSAGES = {"text": _if_present(readable), "join": _joining(readable)}
"""What these functions do in a message, where sizes are written for people."""
