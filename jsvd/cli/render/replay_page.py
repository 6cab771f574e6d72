"""A replay's report as one HTML page. It has no script and loads nothing, and its own header forbids both."""

import html
from collections.abc import Iterable, Iterator
from typing import Any

from jsvd.cli.render import replay_words as words
from jsvd.cli.render.replay_words import TITLES, Report
from jsvd.job.text import printable

_USERS_SHOWN = 15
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
.newly_rejected { --hue: #d1402f } .newly_deferred { --hue: #e8a317 } .newly_accepted { --hue: #1f9d74 }
.differently_edited { --hue: #3d7fd6 } .same { --hue: var(--same) }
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
.sample { border-left: 3px solid var(--hue); padding: .1rem .8rem; margin: .6rem 0; break-inside: avoid }
code { display: block; font: .85rem/1.4 ui-monospace, monospace; background: var(--tint);
  padding: .3rem .5rem }
summary { cursor: pointer; color: var(--dim); padding: .4rem .5rem }
"""


class _Html(str):
    """Markup made by `_tag`, which escapes every other string."""


def _tag(name: str, *children: object, **attributes: str) -> _Html:
    def escaped(child: object) -> str:
        return child if isinstance(child, _Html) else html.escape(printable(str(child)))

    opening = "".join(f' {key.rstrip("_")}="{escaped(value)}"' for key, value in attributes.items())
    return _Html(f"<{name}{opening}>{''.join(map(escaped, children))}</{name}>")


def page_of(report: Report) -> str:
    title = f"What {report['policy'].rpartition('/')[2]} would change"
    body = [
        _tag("h1", title),
        _tag("p", f"{words.scope(report)} Policy revision {report['revision']}.", class_="dim"),
        *(_results(report) if report["jobs"] else ()),
        *_samples(report),
    ]
    for heading, lines in words.remarks(report):
        body += [_tag("h2", heading), _tag("ul", *(_tag("li", line) for line in lines))]
    return "\n".join([_HEAD, _tag("title", title), _tag("style", _Html(_STYLE)), *body, "</html>\n"])


def _results(report: Report) -> Iterator[_Html]:
    yield _tag("p", _tag("b", words.outcome(report)))
    shares = {kind: _tag("small", f"{report[kind] / report['jobs']:.1%} of jobs") for kind in TITLES}
    tiles = (
        _tag("div", title, _tag("b", f"{report[kind]:,}"), shares[kind], class_=kind)
        for kind, title in TITLES.items()
    )
    yield _tag("div", *tiles, class_="tiles")
    if len(report["by_time"]) > 1:
        yield from _timeline(report["by_time"])
    if not report["different"]:
        return
    rules = [
        row | {"name": words.marked(row["rule"], report), "last": row["users"]} for row in report["by_rule"]
    ]
    yield _tag("h2", "By rule")
    yield _table("Rule", "Users", rules, rules)
    users = [row | {"name": row["user"], "last": row["jobs"]} for row in report["by_user"]]
    yield _tag("h2", "By user")
    yield _table("User", "Of jobs", users[:_USERS_SHOWN], users)
    if rest := users[_USERS_SHOWN:]:
        yield _tag("details", _tag("summary", f"{len(rest):,} more"), _table("User", "Of jobs", rest, users))


def _stack(counts: Iterable[tuple[str, int]], **attributes: str) -> _Html:
    segments = (_tag("i", class_=kind, style=f"flex:{count}") for kind, count in counts if count)
    return _tag("div", *segments, **attributes)


def _timeline(periods: list[dict[str, Any]]) -> Iterator[_Html]:
    titles = TITLES | {"same": "No difference"}
    most = max(period["jobs"] for period in periods)
    columns = []
    for period in periods:
        counts = {kind: period[kind] for kind in TITLES} | {"same": period["jobs"] - period["different"]}
        listed = ", ".join(f"{titles[kind].lower()} {count:,}" for kind, count in counts.items() if count)
        height = f"height:{period['jobs'] / most:.1%}"
        tooltip = f"{period['period']}: {listed or 'no jobs'}"
        columns.append(_stack(counts.items(), style=height, title=tooltip))
    keys = (_tag("span", _tag("i", class_=f"key {kind}"), title, " ") for kind, title in titles.items())
    yield _tag("h2", "Over time")
    yield _tag("p", *(part for key in keys for part in (key, " ")), class_="legend")
    yield _tag("small", f"{most:,} jobs")
    yield _tag("div", *columns, class_="columns", role="img", title="Jobs in each period")
    ends = (_tag("small", period["period"]) for period in (periods[0], periods[-1]))
    yield _tag("div", *ends, class_="axis")


def _table(first: str, last: str, rows: list[dict[str, Any]], scale: list[dict[str, Any]]) -> _Html:
    most = max(row["different"] for row in scale)
    heads = _tag("tr", *(_tag("th", text) for text in (first, *TITLES.values(), last, "")))
    lines = []
    for row in rows:
        width = f"width:{row['different'] / most:.1%}"
        bar = _stack(((kind, row[kind]) for kind in TITLES), class_="bar", style=width)
        numbers = (_tag("td", f"{row[key]:,}", class_="" if row[key] else "dim") for key in (*TITLES, "last"))
        lines.append(_tag("tr", _tag("th", row["name"]), *numbers, _tag("td", bar)))
    return _tag("div", _tag("table", _tag("thead", heads), _tag("tbody", *lines)), class_="wide")


def _samples(report: Report) -> Iterator[_Html]:
    if report["samples"]:
        yield _tag("h2", "Sample jobs")
    for kind, heading, samples in words.sample_groups(report):
        yield _tag("h3", heading)
        for sample in samples:
            lines = (_tag("p", line) for line in words.sample_lines(sample))
            title = _tag("small", words.sample_title(sample))
            yield _tag("div", title, _tag("code", sample["qsub"]), *lines, class_=f"sample {kind}")
