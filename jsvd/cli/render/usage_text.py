"""The report of usage in the terminal."""

from jsvd.accounting.usage import Report, Row
from jsvd.cli.render import usage_words as words
from jsvd.cli.render.output import say
from jsvd.cli.render.tables import Cell, Figure, print_table
from jsvd.cli.render.usage_words import CORES, MEMORY, QUANTITIES, SLOT_TIME, TIME, Quantity


def print_report(report: Report, shown: int) -> None:
    say(words.scope(report))
    if report["total"]["jobs"]:
        say()
        totals = [_total(one, report["total"]) for one in (MEMORY, TIME, SLOT_TIME, CORES)]
        print_table(["", "Jobs", "Requested", "Used", "Unused", ""], totals)
        say()
        _print_rows(report, shown)
    for heading, lines in words.remarks(report):
        say()
        say(f"{heading}:")
        for line in lines:
            say(f"  {line}")


def _total(quantity: Quantity, total: Row) -> list[Cell]:
    figures = [quantity.figure(total, key) for key in (quantity.requested, quantity.used)]
    figures.append(quantity.share_unused(total))
    return [quantity.title, quantity.compared(total), *map(Figure, figures), quantity.unit]


def _print_rows(report: Report, shown: int) -> None:
    rows, leading = report["rows"][:shown], words.leading(report)
    heads = [report["by"].title(), "Jobs"]
    heads += [head for one in QUANTITIES for head in (one.unit[0].upper() + one.unit[1:], "Unused")]
    say(f"Requested by each {report['by']}, in order of unused {leading.title.lower()}:")
    print_table(heads, list(map(_row, rows)), [[(leading.unused(row), "yellow")] for row in rows])
    if (more := len(report["rows"]) - len(rows)) > 0:
        say(f"... and {more:,} more; -n and --json show them.")


def _row(row: Row) -> list[Cell]:
    figures = (text for one in QUANTITIES for text in (one.figure(row, one.requested), one.share_unused(row)))
    return [row["key"], row["jobs"], *map(Figure, figures)]
