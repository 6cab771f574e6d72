"""Cutting a worker's long texts short, without baring the start of a secret."""

from collections.abc import Callable
from os.path import commonprefix

TEXT_LENGTH = 10_000
_MARGIN = 64  # more than it takes to recognise the start of a variable's value


def sendable(text: str) -> str:
    """In a worker: a text that fits a frame."""
    try:
        text.encode(errors="surrogateescape")
    except UnicodeError:
        text = text.encode(errors="backslashreplace").decode()
    return text[:TEXT_LENGTH]


def hide_in_cut(text: str, hide: Callable[[str], str]) -> str:
    """A text that was cut short may end in too little of a secret for `hide` to know it, so its end goes.

    A secret that this second cut splits is hidden in the longer text, and so the two part where it starts.
    """
    return commonprefix([hide(text), hide(text[:-_MARGIN])]) + "..."  # noqa: RUF071
