"""The report of usage as one HTML page."""

import heapq
from collections.abc import Iterator

from jsvd.accounting.usage import Report, Row
from jsvd.cli.render import usage_words as words
from jsvd.cli.render.page import Html, column_chart, document, legend, stack, tag
from jsvd.cli.render.usage_words import MEMORY, QUANTITIES, SLOT_TIME, TIME, Quantity, amount

_RANKED = 8
_MOST_ROWS = 2000
_COLOURS = {"used": "Used", "unused": "Requested, and unused", "over": "Used beyond the request"}
_STYLE = """
.used { --hue: #2f6fc4 } .unused { --hue: #eeb04a } .over { --hue: #c23a5b }
.panels { display: grid; grid-template-columns: repeat(auto-fit, minmax(17rem, 1fr)); gap: .5rem 1.75rem }
.panels h3 { margin-top: .5rem } .panels h3 small { font-weight: normal }
.panels .columns { height: 7rem; gap: 0 } .panels .columns > div { min-width: 0; margin-right: .25% }
.panels .columns i { min-width: 0; min-height: 1px } .bands .columns > div { margin-right: 2px }
.totals { margin: 1.2rem 0 .8rem; gap: .75rem }
.totals > div { background: var(--tint); padding: .8rem 1rem }
.totals h3 { margin: 0 } .totals b { font-size: 2.2rem; line-height: 1.2 } .totals .bar { margin: .4rem 0 }
.totals small { display: block }
.rank { margin-bottom: .7rem; line-height: 1.35 } .rank .bar { height: .55rem }
.rank p { display: flex; justify-content: space-between; gap: .75rem; margin: 0; font-size: .9rem }
.rank span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.rank small { white-space: nowrap; font-variant-numeric: tabular-nums }
.panels > div { min-width: 0 }
table { table-layout: auto; font-size: .9rem } td { white-space: nowrap }
tr > :first-child, tr > :last-child { width: auto } tbody th { min-width: 7rem }
thead tr:first-child th { text-align: center; color: var(--ink) }
.begins { border-left: 1px solid var(--line) }
tr > :first-child { position: sticky; left: 0; background: var(--paper) }
ul { margin: 0; padding-left: 1.2rem }
"""


def page_of(report: Report, shown: int) -> str:
    body = [tag("p", words.scope(report), class_="dim")]
    if report["total"]["jobs"]:
        body += [*_totals(report), *_rankings(report), *_over_time(report), *_bands(report)]
        body += _rows(report, shown)
    for heading, lines in words.remarks(report):
        body += [tag("h2", heading), tag("ul", *(tag("li", line) for line in lines))]
    return document("What jobs asked for and used", _STYLE, body)


def _amounts(quantity: Quantity, row: Row) -> dict[str, float]:
    requested, used = row[quantity.requested], row[quantity.used]
    return {"used": min(used, requested), "unused": quantity.unused(row), "over": max(0, used - requested)}


def _used_of_requested(quantity: Quantity, row: Row) -> str:
    return f"{amount(row[quantity.used])} of {amount(row[quantity.requested])} {quantity.unit} used"


def _measured(report: Report) -> list[Quantity]:
    return [one for one in QUANTITIES if report["total"][one.requested]]


def _panel(quantity: Quantity, note: str, *children: Html) -> Html:
    return tag("div", tag("h3", quantity.title, " ", tag("small", note)), *children)


def _totals(report: Report) -> Iterator[Html]:
    total, tiles = report["total"], []
    for one in QUANTITIES:
        notes = [f"From {one.compared(total):,} of {words.jobs(total['jobs'])}"]
        if total[one.requested]:
            share = one.share_unused(total)
            figure = ("None", " unused") if share == "over" else (share, " unused")
            drawn = [stack(_amounts(one, total).items(), class_="bar")]
            notes.insert(0, _used_of_requested(one, total))
            if one is TIME:
                notes.append(f"Weighted by slots, unused: {SLOT_TIME.share_unused(total)}")
        else:
            figure, drawn = ("\N{EN DASH}", " nothing to compare"), []
        headline = tag("p", tag("b", figure[0]), figure[1])
        tiles.append(tag("div", tag("h3", one.title), headline, *drawn, *(tag("small", n) for n in notes)))
    yield tag("div", *tiles, class_="panels totals")
    yield legend(_COLOURS)


def _rankings(report: Report) -> Iterator[Html]:
    panels = []
    for one in _measured(report):
        rows = heapq.nlargest(_RANKED, filter(one.unused, report["rows"]), key=one.unused)
        most = max((row[one.requested] for row in rows), default=0)
        ranks = [
            tag(
                "div",
                tag("p", tag("span", row["key"]), tag("small", amount(one.unused(row)))),
                stack(
                    _amounts(one, row).items(), class_="bar", style=f"width:{row[one.requested] / most:.1%}"
                ),
                class_="rank",
                title=f"{row['key']}: {_used_of_requested(one, row)}",
            )
            for row in rows
        ]
        if ranks:
            panels.append(_panel(one, f"{one.unit} unused", *ranks))
    if panels and len(report["rows"]) > 1:
        yield tag("h2", f"The {report['by']}s that left the most unused")
        yield tag("div", *panels, class_="panels")


def _over_time(report: Report) -> Iterator[Html]:
    periods, panels = report["by_time"], []
    for one in _measured(report):
        columns = (
            (f"{row['period']}: {_used_of_requested(one, row)}", _amounts(one, row)) for row in periods
        )
        ends = periods[0]["period"], periods[-1]["period"]
        panels.append(_panel(one, "", column_chart(f"{one.title} over time", columns, one.unit, ends)))
    if panels and len(periods) > 1:
        yield tag("h2", f"Jobs that ended each {report['period']}")
        yield tag("div", *panels, class_="panels")


def _bands(report: Report) -> Iterator[Html]:
    names = [*(f"{tenth}0 to {tenth + 1}0%".removeprefix("0") for tenth in range(10)), "over 100%"]
    colours, panels = ["used"] * 10 + ["over"], []
    for one, key in ((MEMORY, "memory"), (TIME, "time")):
        counts = report["jobs_by_share_used"][key]
        if any(counts):
            columns = (
                (f"{words.jobs(count)} used {name}", {colour: count})
                for name, colour, count in zip(names, colours, counts, strict=True)
            )
            axis = ("under 10%", "50 to 60%", "over 100%")
            chart = column_chart(f"Jobs by the share of their {key} that they used", columns, "jobs", axis)
            note = f"{sum(counts[:5]) / sum(counts):.0%} of jobs used under half"
            panels.append(_panel(one, note, chart))
    if panels:
        yield tag("h2", "How much of its request each job used")
        yield tag("div", *panels, class_="panels bands")


def _rows(report: Report, shown: int) -> Iterator[Html]:
    rows, by = report["rows"], report["by"]
    yield tag("h2", f"Each {by}, in order of unused {words.leading(report).title.lower()}")
    yield _table(by, rows[:shown])
    if rest := rows[shown:_MOST_ROWS]:
        yield tag("details", tag("summary", f"{len(rest):,} more"), _table(by, rest))
    if (more := len(rows) - max(shown, _MOST_ROWS)) > 0:
        yield tag("p", f"--json has another {more:,}.", class_="dim")


def _table(by: str, rows: list[Row]) -> Html:
    def cells(name: str, texts: tuple[str, ...]) -> Iterator[Html]:
        return (tag(name, text, class_="" if at else "begins") for at, text in enumerate(texts))

    def figures(one: Quantity, row: Row) -> tuple[str, ...]:
        return one.figure(row, one.requested), one.figure(row, one.used), one.share_unused(row)

    groups = (tag("th", f"{one.title}, {one.unit}", colspan="3", class_="begins") for one in QUANTITIES)
    heads = (cell for _ in QUANTITIES for cell in cells("th", ("Requested", "Used", "Unused")))
    head = tag(
        "thead",
        tag("tr", tag("th"), tag("th"), *groups),
        tag("tr", tag("th", by.title()), tag("th", "Jobs"), *heads),
    )
    lines = (
        tag(
            "tr",
            tag("th", row["key"]),
            tag("td", f"{row['jobs']:,}"),
            *(cell for one in QUANTITIES for cell in cells("td", figures(one, row))),
        )
        for row in rows
    )
    return tag("div", tag("table", head, tag("tbody", *lines)), class_="wide")
