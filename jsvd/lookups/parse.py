"""A lookup's text, read as JSON, TOML, CSV or plain lines."""

import csv
import io
import json
import math
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from jsvd.expression.kinds import freeze
from jsvd.expression.rows import Columns, Row
from jsvd.job.text import show, suggest
from jsvd.job.values import Numeral
from jsvd.policy.nesting import line_of_long_key
from jsvd.policy.source import PASTED_CHARACTERS

SIZE_LIMIT = 8 << 20
CELL_LIMIT = 1_000_000
COLUMN_LIMIT = 1000

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+][0-9]{1,2})?")
_WITH_COMMA = re.compile(r"-?[0-9]+(?:[.'\xa0\u202f ][0-9]{3})*,[0-9]+(?:[,.][0-9]+)*")
_WITH_POINTS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")  # thousands, where spreadsheets use semicolons
_WORDS = {"": None, "true": True, "false": False}
_FIRST_ROW = re.compile(r'(?m)^(?![ \t"]*#)[ \t,;"]*[^ \t,;"\n].*')


def parse_lookup(content: bytes, form: str, key: str | None = None, value: str | None = None) -> Any:
    """Raises ValueError, naming the cause."""
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeError:
        raise ValueError("it is not UTF-8 text: save it as UTF-8") from None
    if "\0" in text:
        raise ValueError("it holds NUL bytes, as UTF-16 does: save it as UTF-8 text")
    if form in ("json", "csv") and not text.strip():
        raise ValueError("it is empty")
    try:
        if form == "lines":
            return tuple(line for line in map(str.strip, text.split("\n")) if line and line[0] != "#")
        if form == "csv":
            return _table(text, key, value)
        if form == "toml":
            if line := line_of_long_key(text):
                raise ValueError(f"its keys are nested too deeply, on line {line}")
            return _with_rows(freeze(tomllib.loads(text, parse_float=_not_nan)))
        return _with_rows(freeze(json.loads(text, parse_constant=_not_nan, object_pairs_hook=_unique)))
    except json.JSONDecodeError as error:
        near = text[max(0, error.pos - 10) : error.pos + 20].strip()
        where = f"on line {error.lineno} near {near!r}"
        raise ValueError(f"it is not valid JSON: {error.msg}, {where}{_pasted_hint(near)}") from None
    except (tomllib.TOMLDecodeError, OverflowError) as error:
        at = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        hint = _pasted_hint(text.split("\n")[int(at[1]) - 1]) if at else ""
        raise ValueError(f"it is not valid TOML: {error}{hint}") from None
    except RecursionError:
        raise ValueError("its lists or tables are nested too deeply") from None


def _pasted_hint(text: str) -> str:
    return (
        "; replace its curly quotes or no-break spaces with plain ones"
        if PASTED_CHARACTERS & set(text)
        else ""
    )


def _with_rows(value: Any) -> Any:
    """Where all the members of a list or a table are tables, they become rows."""
    if not isinstance(value, dict | tuple):
        return value
    members = list(map(_with_rows, value.values() if isinstance(value, dict) else value))
    if all(isinstance(member, dict | None) for member in members):
        columns = Columns((name for member in members for name in member or ()), is_header=False)
        members = [None if member is None else Row(member, columns) for member in members]
    return dict(zip(value, members, strict=True)) if isinstance(value, dict) else tuple(members)


def _not_nan(text: str) -> float:
    if math.isnan(number := float(text)):
        raise ValueError(f"it holds {text}, which would pass under every limit: leave the value out")
    return number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = {}
    for name, value in pairs:
        if name in table:
            raise ValueError(f"it has the key {name[:80]!r} twice in one object")
        table[name] = value
    return table


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            row = [cell.strip() for cell in cells]
            if any(row) and not row[0].startswith("#"):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} is not valid CSV ({error}): check its quotes") from None


def _table(text: str, key: str | None, value: str | None) -> Any:
    """A list of rows; with `key`, a table of them; with `value` too, a table of that column."""
    # The separator is the one most used in the first row, unless Excel's `sep=;` line names it.
    top = re.sub('"[^"]*"', "", match[0]) if (match := _FIRST_ROW.search(text)) else ""
    declared = re.fullmatch(r"sep=([,;\t|:])", top)
    separator = declared[1] if declared else max(",;\t|", key=top.count)
    rows = _rows(text, separator)
    if declared:
        next(rows, None)
    first, header = next(rows, (1, []))
    columns = _columns(first, header, key, value)
    names, key, value = columns.names, columns.find(key), columns.find(value)
    indexes = {name: header.index(name) for name in names if not value or name in (key, value)}
    table: dict[Any, Any] = {}
    for line, row in rows:
        if row == header:
            raise ValueError(f"line {line} repeats the column names")
        if any(row[len(header) :]) or any(cell and not name for name, cell in zip(header, row, strict=False)):
            raise ValueError(
                f"line {line} has a cell in a column that line {first} does not name: "
                f"remove any title above the names, and quote a cell that holds {separator!r}"
            )
        if len(table) * len(names) >= CELL_LIMIT:
            raise ValueError(f"it is over the limit of {CELL_LIMIT:,} cells")
        row += [""] * (len(header) - len(row))
        record = {
            name: row[index] if name == key else _cell(row[index], line, separator)
            for name, index in indexes.items()
        }
        name = record[key] if key else line
        if name == "" or name in table:
            problem = f"the {key} {str(name)[:80]} again" if name else f"no {key}"
            raise ValueError(f"line {line} has {problem}")
        table[name] = record[value] if value else Row(record, columns)
    return table if key else tuple(table.values())


def _columns(line: int, header: list[str], key: str | None, value: str | None) -> Columns:
    names = [name for name in header if name]
    if not names:
        raise ValueError("it is empty: a CSV table begins with a line of column names")
    if len(header) > COLUMN_LIMIT:
        raise ValueError(f"line {line} has more than the limit of {COLUMN_LIMIT:,} columns")
    if len(set(names)) < len(names):
        raise ValueError(f"line {line} names a column twice")
    columns = Columns(names, is_header=True)
    for column in filter(None, (key, value)):
        if columns.lacks(column):
            found, hint = ", ".join(names)[:200], suggest(column, [name[:80] for name in names])
            raise ValueError(f"line {line} should name the columns, and has no {column}: {found}.{hint}")
    return columns


def _cell(text: str, line: int, separator: str) -> str | float | None:
    """An empty cell is absent, and a plain number is a number; `007` stays text."""
    if _WITH_COMMA.fullmatch(text) or (separator == ";" and _WITH_POINTS.fullmatch(text)):
        advice = "write numbers like 1500 or 1.5, and save with commas between cells"
        raise ValueError(f"line {line} has {text[:80]}, which could be read in two ways: {advice}")
    if number := _NUMBER.fullmatch(text):
        if not number.lastindex:
            return int(text)
        # `1.10` may be a name. But `4.0` and `1E+03` are how programs write whole numbers.
        is_plain = number[2] or float(text).is_integer() or show(float(text)) == text
        return float(text) if is_plain else Numeral(text)
    return _WORDS.get(text.lower(), text)
