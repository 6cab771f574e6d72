"""The limit on how deeply a TOML file may nest its tables and lists."""

import re
from typing import Any

DEPTH_LIMIT = 100

_PART = r"""(?:[\w-]++|"(?:[^"\\\n]++|\\.)*+"|'[^'\n]*+')"""
_DOT = r"[ \t]*+\.[ \t]*+"
_LONG_TEXT = r'''"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{3,5}''' + r"|'''(?:[^']++|'(?!''))*+'{3,5}"
_SHORT_KEY = rf"{_PART}(?:{_DOT}{_PART}){{0,{DEPTH_LIMIT - 1}}}+(?!{_DOT}{_PART})"
# Passes over texts, comments and short keys, and so stops at a long key or at a quote that is never closed.
_UP_TO_LONG_KEY = re.compile(rf"""(?:{_LONG_TEXT}|#.*+|{_SHORT_KEY}|[^\w"'#-]++)*+(?={_PART}{_DOT})""")


def line_of_long_key(text: str) -> int | None:
    """The line of a dotted key that is over the limit. tomllib would need quadratic memory to read it."""
    match = _UP_TO_LONG_KEY.match(text)
    return text.count("\n", 0, match.end()) + 1 if match else None


def is_too_deep(document: dict[str, Any]) -> bool:
    level: list[Any] = [document]
    for _ in range(DEPTH_LIMIT):
        members = (one for owner in level for one in (owner.values() if isinstance(owner, dict) else owner))
        level = [member for member in members if isinstance(member, dict | list)]
    return bool(level)
