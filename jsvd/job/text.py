"""Values as people read them, and job text made harmless for a terminal or a log."""

import difflib
import re
from collections.abc import Iterable, Mapping
from datetime import datetime

from jsvd.job.values import number_text

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(match[0])[1:-1]


def printable(text: str) -> str:
    """One line of valid UTF-8: control characters and stray bytes become backslash escapes."""
    return text if text.isprintable() else _UNPRINTABLE.sub(_escape, text)


def show(value: object) -> str:
    """A value as it stands in a message."""
    if isinstance(value, str):
        return value
    if value is None:
        return "(none)"
    if isinstance(value, bool):
        return "true" if value else "false"
    if type(value) is float:
        return number_text(value)
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}".removesuffix(":00")
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={show(item)}" for key, item in value.items()) or "(none)"
    if isinstance(value, tuple | list):
        return ", ".join(map(show, value)) or "(none)"
    return str(value)


def plural(noun: str, count: float) -> str:
    return noun if count == 1 else f"{noun}s"


def counted(count: float, noun: str, commas: bool = False) -> str:
    """`1 slot` or `1200 slots`; with `commas`, `1,200 slots`."""
    return f"{format(count, ',') if commas else show(count)} {plural(noun, count)}"


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence naming the valid name nearest to a wrong one, or nothing."""
    by_case = {candidate.lower(): candidate for candidate in valid}
    nearest = difflib.get_close_matches(name.lower(), by_case, n=1)
    return f" Did you mean {by_case[nearest[0]]}?" if nearest else ""
