"""Grid Engine's patterns: globs, and expressions that join them with `|`, `&`, `!` and brackets."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from jsvd.job.errors import JsvdError

_Tree: TypeAlias = "str | tuple[str, list[_Tree]]"

_MAX_DEPTH = 20
_MAX_LENGTH = 2000
"""Patterns are users' text, and are compiled and remembered."""
_TOKEN = re.compile(r"[|&!()]|[^|&!()\s]+")
_GLOB = re.compile(r"[*?\[]")
_EXPRESSION = re.compile(r"[*?\[\]|&!()]")


class BadPattern(JsvdError, ValueError):
    """A pattern that is malformed, or that the engine might read in another way than this module."""


class Filter(NamedTuple):
    """One filter of a quota rule, such as `users {*,!@staff}`, as its items without and with `!`."""

    wanted: tuple[str, ...]
    unwanted: tuple[str, ...]

    @classmethod
    def read(cls, text: str | None) -> Filter:
        items = [item for item in (text or "").strip("{}").split(",") if item]
        return cls(
            tuple(item for item in items if item[0] != "!"),
            tuple(item[1:] for item in items if item[0] == "!"),
        )

    def select(self, item: Callable[[str], int], everything: int) -> int:
        """The members, as bits, that pass. `item` gives those that one item matches; `!` wins."""
        chosen = 0 if self.wanted else everything
        for wanted in self.wanted:
            chosen |= item(wanted)
        for unwanted in self.unwanted:
            chosen &= ~item(unwanted)
        return chosen


def is_glob(text: str) -> bool:
    return _GLOB.search(text) is not None


@lru_cache(maxsize=2048)
def glob(pattern: str) -> Callable[[str], object]:
    """A test for the names that one glob matches."""
    _check_length(pattern)
    if not is_glob(pattern):
        return pattern.__eq__
    if "\\" in pattern or "[:" in pattern or pattern.count("[") != pattern.count("]"):
        raise BadPattern(f"the pattern {pattern!r}")
    return re.compile(fnmatch.translate(pattern.replace("[^", "[!"))).match


def select(expression: str, atom: Callable[[str], int], everything: int) -> int:
    """Evaluate an expression over a set held as bits. `atom` gives the members that one glob matches."""
    return _evaluate(_parse(expression), atom, everything)


def matches(expression: str, text: str) -> bool:
    return bool(select(expression, lambda pattern: 1 if glob(pattern)(text) else 0, 1))


def may_match(expression: str, text: str) -> bool:
    """As `matches`, but an expression that cannot be read rules nothing out."""
    if is_literal(expression):
        return expression == text
    try:
        return matches(expression, text)
    except BadPattern:
        return True


def is_literal(expression: str) -> bool:
    """Whether it is a name, with no wildcard and no operator."""
    return not _EXPRESSION.search(expression)


def _check_length(text: str) -> None:
    if len(text) > _MAX_LENGTH:
        raise BadPattern(f"a name or pattern of more than {_MAX_LENGTH:,} characters")


def _evaluate(tree: _Tree, atom: Callable[[str], int], everything: int) -> int:
    if isinstance(tree, str):
        return atom(tree)
    operator, operands = tree
    result = _evaluate(operands[0], atom, everything)
    for operand in operands[1:]:
        members = _evaluate(operand, atom, everything)
        result = result | members if operator == "|" else result & members
    return everything & ~result if operator == "!" else result


@lru_cache(maxsize=512)
def _parse(expression: str) -> _Tree:
    _check_length(expression)
    if is_literal(expression):
        return expression
    tokens = ["", *reversed(_TOKEN.findall(expression))]
    unreadable = BadPattern(f"the pattern {expression!r}")

    def chain(operator: str, depth: int) -> _Tree:
        operands = []
        while True:
            operands.append(chain("&", depth) if operator == "|" else single(depth))
            if tokens[-1] != operator:
                return (operator, operands) if len(operands) > 1 else operands[0]
            tokens.pop()

    def single(depth: int) -> _Tree:
        token = tokens.pop()
        if token in ("", "|", "&", ")") or depth > _MAX_DEPTH:
            raise unreadable
        if token == "!":
            return ("!", [single(depth + 1)])
        if token != "(":
            return token
        inner = chain("|", depth + 1)
        if tokens.pop() != ")":
            raise unreadable
        return inner

    tree = chain("|", 0)
    if tokens != [""]:
        raise unreadable
    return tree
