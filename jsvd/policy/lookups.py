"""A lookup's text, read as JSON, TOML, CSV or plain lines."""

import csv
import io
import json
import re
import tomllib
from typing import Any

from jsvd.job.text import suggest
from jsvd.policy.kinds import freeze

SIZE_LIMIT = 8 << 20


def parse_lookup(content: bytes, form: str, key: str | None = None, value: str | None = None) -> Any:
    """Raises ValueError, naming the cause."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        raise ValueError("it is not UTF-8 text: save it as UTF-8") from None
    if "\0" in text:
        raise ValueError("it is not UTF-8 text: save it as UTF-8")
    try:
        if form == "lines":
            return tuple(line for line in map(str.strip, text.splitlines()) if line and line[0] != "#")
        if form == "csv":
            return _table(text, key, value)
        return freeze(json.loads(text) if form == "json" else tomllib.loads(text))
    except (json.JSONDecodeError, tomllib.TOMLDecodeError, csv.Error, RecursionError) as error:
        raise ValueError(f"it is not valid {form.upper()}: {error}") from None


def _rows(text: str) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers. The first decides the separator."""
    lines = [line for line in text.splitlines() if line.strip(' \t,;"') and not line.startswith("#")]
    header = re.sub('"[^"]*"', "", lines[0]) if lines else ""
    declared = re.fullmatch("sep=(.)", header)
    separator = declared[1] if declared else max(",;\t|", key=header.count)
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    return [(line, row) for line, row in rows if any(row) and not row[0].startswith("#")][bool(declared) :]


def _table(text: str, key: str | None, value: str | None) -> Any:
    """A list of rows; with `key`, a table of them; with `value` too, a table of that column."""
    rows = _rows(text)
    if not rows:
        raise ValueError("it is empty: a CSV table begins with a line of column names")
    (first, header), *rows = rows
    names = [name for name in header if name]
    if len(set(names)) < len(names):
        raise ValueError(f"line {first} names a column twice")
    for column in filter(None, (key, value)):
        if column not in names:
            found = ", ".join(names)[:200]
            raise ValueError(
                f"line {first} should name the columns, and has no {column}: {found}.{suggest(column, names)}"
            )
    table: dict[Any, Any] = {}
    for line, row in rows:
        if any(row[len(header) :]) or row == header:
            raise ValueError(
                f"line {line} repeats the column names, or has more cells than line {first} names"
            )
        cells = dict(zip(header, row, strict=False))
        record = {name: _cell(cells.get(name, ""), line, name == key) for name in names}
        name = record[key] if key else line
        if name is None or name in table:
            raise ValueError(f"line {line} has {f'the {key} {name} again' if name else f'no {key}'}")
        table[name] = record[value] if value else record
    return table if key else tuple(table.values())


def _cell(text: str, line: int, is_key: bool) -> str | float | None:
    """An empty cell is absent, and a plain number is a number; `007` and a key stay text."""
    if not is_key and re.fullmatch(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?", text):
        return float(text) if "." in text else int(text)
    if not is_key and re.fullmatch(r"-?[0-9]+(?:[.'\xa0\u202f ][0-9]{3})*,[0-9]+(?:[,.][0-9]+)*", text):
        raise ValueError(f"line {line} has {text}, which could be read in two ways: write 1500 or 1.5")
    return text or None
