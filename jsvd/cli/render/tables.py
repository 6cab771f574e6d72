"""Plain tables with bars, whose cells may hold a job's text."""

import sys
from collections.abc import Sequence

import click
from rich.cells import cell_len

from jsvd.job.text import printable

_BAR_WIDTH = 24
_CELL_LIMIT = 40

Cell = str | int
Bar = Sequence[tuple[float, str]]  # its segments: each has an amount and a colour


class Figure(str):
    """Text that is aligned like a number."""


def shorten(text: str, limit: int) -> str:
    text = printable(text[: limit + 1])
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def print_table(
    heads: Sequence[str],
    rows: Sequence[Sequence[Cell]],
    bars: Sequence[Bar] = (),
    colours: Sequence[str | None] = (),
) -> None:
    """Numbers are aligned right. Long text is shortened, but the last column may be much wider."""
    numeric = [any(isinstance(row[at], int | Figure) for row in rows) for at in range(len(heads))]
    limits = [_CELL_LIMIT] * (len(heads) - 1) + [1000]
    texts = [
        [
            f"{cell:,}" if isinstance(cell, int) else shorten(cell, limit)
            for cell, limit in zip(row, limits, strict=True)
        ]
        for row in (heads, *rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    longest = max((sum(amount for amount, _ in bar) for bar in bars), default=0)
    for number, row in enumerate(texts, -1):
        gaps = (" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        line = "  ".join(
            gap + text if right else text + gap for text, gap, right in zip(row, gaps, numeric, strict=True)
        )
        if number < 0:
            click.secho(line.rstrip(), bold=True)
        elif bars and (drawn := _drawn(bars[number], longest)):
            click.echo(f"{line}  {drawn}")
        else:
            click.secho(line.rstrip(), fg=colours[number] if colours else None)


def _drawn(bar: Bar, longest: float) -> str:
    """Every amount above zero gets at least one block."""
    block = "█" if "utf" in sys.stdout.encoding.lower() else "#"
    return "".join(
        click.style(block * max(1, round(amount * _BAR_WIDTH / longest)), fg=colour)
        for amount, colour in bar
        if amount
    )
