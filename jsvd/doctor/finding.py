"""The result of one check."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """An error means that jobs fail or that the policy is not applied. A warning may be intended."""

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
