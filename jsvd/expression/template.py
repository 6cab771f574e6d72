"""Values and messages with `{expression}` and `{expression:format}` in them."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from jsvd.expression import kinds
from jsvd.expression.compiler import translate
from jsvd.expression.errors import ExpressionError
from jsvd.expression.scope import INVALID, UNKNOWN, Code, Scope
from jsvd.job.text import show
from jsvd.job.values import SPANS, UNITS, Duration, Size

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[][(){}:]""", re.DOTALL)
_FORMATS = {
    "size": re.compile(r"(?:\.([0-9]))?([KMGTkmgt])"),
    "duration": re.compile(r"(?:\.([0-9]))?([wdhms])"),
    "number": re.compile(r"0?[0-9]{0,2},?(?:\.[0-9])?[fd%]?"),
    "time": re.compile(".*%.*"),
}
_HELP = "a unit such as M or .1G for a size, h or .1d for a duration, .2f for a number, %H:%M for a time"


def formatted(value: Any, spec: str) -> str | None:
    """An amount is a bare number of the unit: whole and rounded down, unless decimals are asked for."""
    if value is None:
        return None
    if isinstance(value, datetime):
        return value.strftime(spec)
    if isinstance(value, float) and math.isinf(value):
        return show(value)
    if isinstance(value, Size | Duration):
        match = _FORMATS[kinds.kind_of(value)].fullmatch(spec)
        if not match:
            raise ValueError(f"{spec!r} is not a unit for a {value.noun}")
        count = float(value) / (UNITS if isinstance(value, Size) else SPANS)[match[2]]
        return f"{count:.{match[1]}f}" if match[1] else str(math.floor(round(count, 9)))
    return format(math.floor(value) if spec.endswith("d") else value, spec)


def _message(*parts: object) -> str:
    return "".join(map(show, parts))


def _value(*parts: object) -> str | None:
    return None if None in parts else "".join(map(show, parts))


def _list(*parts: object) -> tuple[object, ...] | None:
    if None in parts:
        return None
    return tuple(item for part in parts for item in (part if isinstance(part, tuple) else (part,)))


def template(
    value: object, scope: Scope, errors: list[ExpressionError], message: bool = False, wanted: str = "any"
) -> Code:
    """Compile a value, or with `message` a message. `wanted` is the kind of the field that gets the value.

    A value that is just one expression keeps that expression's kind. A value with an absent part is absent
    as a whole, but a message shows the part as "(none)".
    """
    if isinstance(value, list | tuple):
        return _joined(_list, [template(item, scope, errors) for item in value], "list", scope)
    if not isinstance(value, str):
        return scope.literal(kinds.freeze(value))
    parts = []
    try:
        pieces = list(pieces_of(value))
    except ExpressionError as error:
        errors.append(error)
        return INVALID
    for start, text, spec in pieces:
        if start is None:
            parts.append(scope.literal(text))
            continue
        found: list[ExpressionError] = []
        code = translate(text, scope, found)
        for inner in found:  # its position counts from the start of the expression, not of the template
            end = len(text) if inner.end is None else inner.end
            errors.append(ExpressionError(inner.message, start + inner.start, start + end))
        if spec:
            forms = _FORMATS.values() if code.kind in kinds.OPEN else filter(None, [_FORMATS.get(code.kind)])
            if not any(form.fullmatch(spec) for form in forms):
                at = start + len(text) + 1
                problem = f"{spec!r} is not a format for {kinds.noun(code.kind)}: use {_HELP}."
                errors.append(ExpressionError(problem, at, at + len(spec)))
            code = Code(f"{scope.constant(formatted)}({code.source}, {scope.constant(spec)})", "text")
        parts.append(code)
        if spec and len(pieces) == 1 and wanted in ("size", "duration") and spec[-1].isalpha():
            parts.append(scope.literal(spec[-1]))  # keep the unit, or 512M would become 512 bytes
    if len(parts) == 1 and not message:
        return parts[0]
    return _joined(_message if message else _value, parts, "text", scope)


def _joined(join: Any, parts: list[Code], kind: str, scope: Scope) -> Code:
    if all(part.value is not UNKNOWN for part in parts):
        return scope.literal(join(*(part.value for part in parts)), kind)
    return Code(f"{scope.constant(join)}({', '.join(part.source for part in parts)})", kind)


def pieces_of(text: str) -> Iterator[tuple[int | None, str, str]]:
    """Plain text as (None, text, ""), and each expression as (where it starts, its text, its format)."""
    at = 0
    while match := re.compile(r"\{\{|\}\}|[{}]").search(text, at):
        if plain := text[at : match.start()] + match[0][1:]:
            yield None, plain, ""
        at = match.end()
        if match[0] == "}":
            raise ExpressionError("this } has no matching {; write }} for a brace.", at - 1, at)
        if match[0] == "{":
            end = _expression_end(text, at)
            close = text.find("}", end)
            if end < 0 or close < 0:
                raise ExpressionError("this { is never closed; write {{ for a brace.", at - 1, at)
            yield at, text[at:end], text[end + 1 : close]
            at = close + 1
    if text[at:]:
        yield None, text[at:], ""


def _expression_end(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if depth <= 0 and token[0] in ("}", ":"):
            return token.start()
        depth += (token[0] in "([{") - (token[0] in ")]}")
    return -1
