"""Truncates a worker's long texts without exposing the start of a secret."""

from collections.abc import Callable
from os.path import commonprefix

TEXT_LENGTH = 10_000
_MARGIN = 64  # more than it takes to recognise the start of a variable's value


def sendable(text: str) -> str:
    """Make a text fit in a frame: encodable, and not too long. This runs in the worker."""
    try:
        text.encode(errors="surrogateescape")
    except UnicodeError:
        text = text.encode(errors="backslashreplace").decode()
    return text[:TEXT_LENGTH]


def hide_in_cut(text: str, hide: Callable[[str], str]) -> str:
    """Hide the secrets in a text that has been truncated.

    It may end with so little of a secret that `hide` misses it, so the last _MARGIN characters are
    dropped. That cut can split another secret. But that one is hidden in the longer text, so the two
    results differ from where it starts, and only their common prefix is kept.
    """
    return commonprefix([hide(text), hide(text[:-_MARGIN])]) + "..."  # noqa: RUF071
