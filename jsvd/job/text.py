"""Values as people read them, and job text made harmless for a terminal or a log."""

import difflib
import re
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

from jsvd.job.values import Size, number_text

_COLLECTIONS = (tuple, list, set, frozenset, Mapping)
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(match[0])[1:-1]


def printable(text: str) -> str:
    """One line of valid UTF-8: control characters and stray bytes become backslash escapes."""
    return text if text.isprintable() else _UNPRINTABLE.sub(_escape, text)


def show(value: object) -> str:
    """A value as text. A size is exact, so the engine can be given it."""
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    if value is None:
        return "(none)"
    if isinstance(value, bool):
        return "true" if value else "false"
    if type(value) is float:
        return number_text(value)
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}".removesuffix(":00")
    return _listed(value, show) if isinstance(value, _COLLECTIONS) else str(value)


def readable(value: object) -> str:
    """A value as it stands in a message: like `show`, but a size is written as a person would."""
    if isinstance(value, Size):
        return value.readable()
    return _listed(value, readable) if isinstance(value, _COLLECTIONS) else show(value)


def _listed(values: Iterable[object], text_of: Callable[[object], str]) -> str:
    if isinstance(values, Mapping):
        return ", ".join(f"{key}={text_of(item)}" for key, item in values.items()) or "(none)"
    texts = map(text_of, values)
    return ", ".join(sorted(texts) if isinstance(values, (set, frozenset)) else texts) or "(none)"


def local_time(stamp: float, seconds: bool = True) -> str:
    return time.strftime("%Y-%m-%d %H:%M" + ":%S" * seconds, time.localtime(stamp))


def plural(noun: str, count: float) -> str:
    return noun if count == 1 else f"{noun}s"


def counted(count: float, noun: str, commas: bool = False) -> str:
    """`1 slot` or `1200 slots`; with `commas`, `1,200 slots`."""
    return f"{format(count, ',') if commas else show(count)} {plural(noun, count)}"


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence naming the valid name nearest to a wrong one, or nothing."""
    by_case = {candidate.lower(): candidate for candidate in valid}
    wrong = name.lower()
    close = difflib.get_close_matches(wrong, by_case, n=5) if len(wrong) <= 200 else []
    nearest = next((candidate for candidate in close if _is_slip(wrong, candidate)), None)
    return f" Did you mean {by_case[nearest]}?" if nearest else ""


def _is_slip(wrong: str, right: str) -> bool:
    """Whether one name is the other cut short, with a word more, in another order, or mistyped."""
    short, long = sorted((wrong, right), key=len)
    words = [set(re.split(r"[\W_]+", name)) for name in (short, long)]
    if len(short) >= 3 and (long.startswith(short) or words[0] <= words[1]):
        return True
    if sorted(short) == sorted(long):
        return True
    changes = difflib.SequenceMatcher(None, short, long).get_opcodes()
    slips = sum(max(b - a, d - c) for change, a, b, c, d in changes if change != "equal")
    return slips <= max(1, (len(long) + 1) // 4)
