"""The frame and the charts of a report's HTML page. It has no script and loads nothing, and forbids both.

A chart's colours are CSS classes, each of which sets `--hue`.
"""

import html
from collections.abc import Iterable, Mapping

from jsvd.job.text import printable

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">"""
_STYLE = """
:root { color-scheme: light dark; --ink: #1d2330; --dim: #5b6474; --line: #dde1e8; --paper: #fff;
  --tint: #f4f6f9; --same: #d3d8e0 }
@media (prefers-color-scheme: dark) { :root { --ink: #e6e9ef; --dim: #9aa3b2; --line: #343a46;
  --paper: #15181e; --tint: #1e222b; --same: #414855 } }
* { box-sizing: border-box; print-color-adjust: exact }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 62rem;
  margin: 0 auto; padding: 2rem 1.25rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin: 0 } h2 { font-size: 1.15rem; margin: 2.2rem 0 .6rem }
h3 { font-size: 1rem; margin: 1.2rem 0 .4rem } p { margin: .3rem 0 } small, .dim { color: var(--dim) }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(9rem, 1fr)); gap: .75rem;
  margin-top: 1.2rem }
.tiles div { background: var(--tint); border-top: 4px solid var(--hue); padding: .6rem .9rem }
.tiles b { display: block; font-size: 1.8rem; line-height: 1.2 }
.key { display: inline-block; width: .7em; height: .7em; margin-right: .35em; background: var(--hue) }
.legend span { margin-right: 1rem; white-space: nowrap }
.columns { display: flex; gap: 2px; height: 10rem; align-items: flex-end; border-top: 1px dashed var(--line);
  border-bottom: 1px solid var(--dim) }
.columns > div { flex: 1; display: flex; flex-direction: column-reverse }
.columns i, .bar i { display: block; background: var(--hue); min-height: 2px; min-width: 2px }
.axis { display: flex; justify-content: space-between }
.wide { overflow-x: auto }
table { border-collapse: collapse; width: 100%; min-width: 40rem; table-layout: fixed;
  font-variant-numeric: tabular-nums }
th, td { padding: .3rem .5rem; border-bottom: 1px solid var(--line); text-align: right }
thead th { font-size: .8rem; color: var(--dim); overflow-wrap: normal }
tbody th { font-weight: normal } tr > :first-child { text-align: left; width: 24% }
tr > :last-child { width: 26% }
.bar { display: flex; height: .9rem }
code { display: block; font: .85rem/1.4 ui-monospace, monospace; background: var(--tint);
  padding: .3rem .5rem }
summary { cursor: pointer; color: var(--dim); padding: .4rem .5rem }
"""


class Html(str):
    """Markup made by `tag`, which escapes every other string."""


def tag(name: str, *children: object, **attributes: str) -> Html:
    def escaped(child: object) -> str:
        return child if isinstance(child, Html) else html.escape(printable(str(child)))

    opening = "".join(f' {key.rstrip("_")}="{escaped(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{opening}>{''.join(map(escaped, children))}</{name}>")


def document(title: str, style: str, body: Iterable[Html]) -> str:
    """A whole page under a heading. `style` is added to the common one."""
    head = [_HEAD, tag("title", title), tag("style", Html(_STYLE + style))]
    return "\n".join([*head, tag("h1", title), *body, "</html>\n"])


def stack(amounts: Iterable[tuple[str, float]], **attributes: str) -> Html:
    """One bar or column, with a segment for each colour that has an amount."""
    shown = [(colour, amount) for colour, amount in amounts if amount > 0]
    whole = sum(amount for _, amount in shown)
    # Where the factors add up to less than 1, a browser leaves the rest empty.
    segments = (tag("i", class_=colour, style=f"flex:{1000 * part / whole:.2f}") for colour, part in shown)
    return tag("div", *segments, **attributes)


def legend(titles: Mapping[str, str]) -> Html:
    keys = (tag("span", tag("i", class_=f"key {colour}"), title) for colour, title in titles.items())
    return tag("p", *(part for key in keys for part in (key, " ")), class_="legend")


def column_chart(
    title: str, columns: Iterable[tuple[str, Mapping[str, float]]], unit: str, axis: Iterable[str]
) -> Html:
    """Each column is its tooltip, and its amounts by colour from the bottom up."""
    columns = list(columns)
    most = max(sum(amounts.values()) for _, amounts in columns)
    drawn = (
        stack(amounts.items(), style=f"height:{sum(amounts.values()) / (most or 1):.1%}", title=tooltip)
        for tooltip, amounts in columns
    )
    return tag(
        "div",
        tag("small", f"{most:,.0f} {unit}" if most >= 10 else f"{most:.2g} {unit}"),
        tag("div", *drawn, class_="columns", role="img", title=title),
        tag("div", *(tag("small", label) for label in axis), class_="axis"),
    )
