"""The result of one check."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """An error fails jobs or leaves the policy out of force; a warning may be meant."""

    check: str
    level: Literal["ok", "warning", "error"]
    text: str
    fix: str | None = None


def ok(check: str, text: str) -> Finding:
    return Finding(check, "ok", text)


def warning(check: str, text: str, fix: str) -> Finding:
    return Finding(check, "warning", text, fix)


def error(check: str, text: str, fix: str) -> Finding:
    return Finding(check, "error", text, fix)
