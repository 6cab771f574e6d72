"""Values and messages with `{expression}` and `{expression:format}` in them."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from jsvd.expression import kinds, samples
from jsvd.expression.budget import CHARACTERS_PER_STEP, Budget, OverBudget
from jsvd.expression.compiler import translate
from jsvd.expression.compiler.walk import as_one_kind
from jsvd.expression.errors import ExpressionError, Mismatch
from jsvd.expression.functions import weigh
from jsvd.expression.meaning import amount, described, meanings, read_as
from jsvd.expression.namespace import INVALID, UNKNOWN, Code, Namespace
from jsvd.job.text import readable, show
from jsvd.job.values import SPANS, UNITS, Duration, Size

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[][(){}:]""", re.DOTALL)
_FORMATS = {
    "size": re.compile(r"(?:\.([0-9]))?([KMGTkmgt])"),
    "duration": re.compile(r"(?:\.([0-9]))?([wdhms])"),
    "number": re.compile(r"0?[0-9]{0,2},?(?:\.[0-9])?[fd%]?"),
    "time": re.compile(".*%.*"),
}
_HELP = "a unit such as M or .1G for a size, h or .1d for a duration, .2f for a number, %H:%M for a time"
_UNIT = re.compile(r" ?(?:[KMGTkmgt]i?[Bb]?|[wdhs])\b")


class _Endless(str):
    """An infinite amount that has been formatted."""


def formatted(value: Any, spec: str) -> str | None:
    """An amount is a bare number of the unit: whole and rounded down, unless decimals are asked for."""
    if value is None:
        return None
    if isinstance(value, str):
        value = _read_for(value, spec)
    if isinstance(value, datetime):
        return value.strftime(spec)
    if isinstance(value, float) and math.isinf(value):
        return _Endless(show(value))
    if isinstance(value, (Size, Duration)):
        if match := _FORMATS[value.noun].fullmatch(spec):
            count = float(value) / (UNITS if isinstance(value, Size) else SPANS)[match[2]]
            return f"{count:.{match[1]}f}" if match[1] else str(math.floor(round(count, 9)))
    elif isinstance(value, (int, float)):
        if _FORMATS["number"].fullmatch(spec):
            whole = spec.endswith("d") or (value % 1 == 0 and spec[-1] not in "f%" and "." not in spec)
            return format(math.floor(value) if whole else value, spec)
        if len(units := _units(spec)) == 1:  # a plain number is bytes or seconds
            return formatted(read_as(units[0], value), spec)
    raise Mismatch(f"{described(value)} has no format {spec!r}")


def _units(spec: str) -> list[type]:
    return [kind for kind in (Size, Duration) if _FORMATS[kind.noun].fullmatch(spec)]


def _read_for(text: str, spec: str) -> Any:
    """Text from a table, as the kind of value that the format is for."""
    readings = meanings(text)
    fitting = [readings[kind] for kind in _units(spec) if kind in readings and float not in readings]
    return fitting[0] if len(fitting) == 1 else readings.get(datetime) or amount(text)


def _text(budget: Budget, parts: tuple[object, ...], text_of: Callable[[object], str]) -> str:
    texts, endless = [], False
    for part in parts:
        if type(part) is str and not endless:
            if len(part) >= CHARACTERS_PER_STEP:
                budget.spend(len(part) // CHARACTERS_PER_STEP)
            texts.append(part)
            continue
        if not isinstance(part, float):
            weigh(budget, part)
        text = text_of(part)
        if endless and (unit := _UNIT.match(text)):  # `{max_slots * 4}G` is INFINITY, with no unit
            text = text[unit.end() :]
        endless = type(part) is _Endless or (isinstance(part, float) and math.isinf(part))
        texts.append(text)
    return "".join(texts)


def _message(budget: Budget, *parts: object) -> str:
    return _text(budget, parts, readable)


def _value(budget: Budget, *parts: object) -> str | None:
    return None if None in parts else _text(budget, parts, show)


def _list(budget: Budget, *parts: object) -> tuple[object, ...] | None:
    if None in parts:
        return None
    weigh(budget, parts)
    return tuple(item for part in parts for item in (part if isinstance(part, tuple) else (part,)))


def template(
    value: object,
    namespace: Namespace,
    errors: list[ExpressionError],
    message: bool = False,
    wanted: str = "any",
) -> Code:
    """Compile a value, or with `message` a message. `wanted` is the kind of the field that gets the value.

    A value that is just one expression keeps that expression's kind. A value with an absent part is absent
    as a whole, but a message shows the part as "(none)".
    """
    if isinstance(value, (list, tuple)):
        return _joined(_list, [template(item, namespace, errors) for item in value], "list", namespace)
    if not isinstance(value, str):
        return namespace.literal(kinds.freeze(value))
    parts = []
    try:
        pieces = list(pieces_of(value))
    except ExpressionError as error:
        errors.append(error)
        return INVALID
    for start, text, spec in pieces:
        if start is None:
            parts.append(namespace.literal(text))
            continue
        found: list[ExpressionError] = []
        code = translate(text, namespace, found, message)
        for inner in found:  # its position counts from the start of the expression, not of the template
            end = len(text) if inner.end is None else inner.end
            errors.append(ExpressionError(inner.message, start + inner.start, start + end, inner.warning))
        if spec:
            code = _with_format(code, spec, start + len(text) + 1, namespace, errors)
        parts.append(code)
        if spec and len(pieces) == 1 and wanted in ("size", "duration") and spec[-1].isalpha():
            parts.append(namespace.literal(spec[-1]))  # keep the unit, or 512M would become 512 bytes
    if len(parts) == 1 and not message:
        return parts[0]
    return _joined(_message if message else _value, parts, "text", namespace)


def _with_format(code: Code, spec: str, at: int, namespace: Namespace, errors: list[ExpressionError]) -> Code:
    """`at` is where the format stands in the template."""
    forms = _FORMATS.values() if code.kind in kinds.OPEN else filter(None, [_FORMATS.get(code.kind)])
    if not any(form.fullmatch(spec) for form in forms):
        problem = f"{spec!r} is not a format for {kinds.noun(code.kind)}: use {_HELP}."
        errors.append(ExpressionError(problem, at, at + len(spec)))
    else:
        code = as_one_kind(code, namespace) if _units(spec) else code
        try:
            samples.tried(lambda value: formatted(value, spec), code.samples)
        except Mismatch as error:
            errors.append(ExpressionError(samples.warning(error), at, at + len(spec), warning=True))
    return Code(f"{namespace.constant(formatted)}({code.source}, {namespace.constant(spec)})", "text")


def _joined(join: Any, parts: list[Code], kind: str, namespace: Namespace) -> Code:
    if all(part.value is not UNKNOWN for part in parts):
        with contextlib.suppress(OverBudget):
            return namespace.literal(join(Budget(), *(part.value for part in parts)), kind)
    return Code(f"{namespace.constant(join)}(rule.budget, {', '.join(part.source for part in parts)})", kind)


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
