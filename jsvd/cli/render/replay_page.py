"""A replay's report as one HTML page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jsvd.cli.render import replay_cost as cost
from jsvd.cli.render import replay_words as words
from jsvd.cli.render.page import Html, column_chart, document, legend, stack, tag
from jsvd.cli.render.replay_words import TITLES, Report

_USERS_SHOWN = 15
_AXIS_CHARACTERS = 35  # that fit side by side on a phone
# On a narrow screen a table's row becomes a block: the name, the bar, and the figures that are not zero.
_STYLE = """
.newly_rejected { --hue: #d1402f } .newly_deferred { --hue: #e8a317 } .newly_accepted { --hue: #1f9d74 }
.differently_edited { --hue: #3d7fd6 } .killed { --hue: #9b4fc4 } .same { --hue: var(--same) }
.sample { border-left: 3px solid var(--hue); padding: .1rem .8rem; margin: .6rem 0; break-inside: avoid }
thead th { vertical-align: bottom } td { white-space: nowrap }
.labelled .axis small { flex: 1; text-align: center; white-space: nowrap }
@media (max-width: 44rem) {
  table, tbody { display: block; min-width: 0 } thead, td.dim { display: none }
  tr { display: flex; flex-wrap: wrap; gap: .1rem 1rem; padding: .5rem 0;
    border-bottom: 1px solid var(--line) }
  th, td { padding: 0; border: 0 } tbody th { font-weight: 600 }
  tr > :first-child, tr > :last-child { width: 100% }
  td[data-head]::before { content: attr(data-head) " "; color: var(--dim); font-size: .8rem }
  .bar { height: .5rem } .columns { gap: 1px } .columns i { min-width: 0 }
}
"""


def page_of(report: Report) -> str:
    body = [
        tag("p", f"{words.scope(report)} Policy revision {report['revision']}.", class_="dim"),
        *(_results(report) if report["jobs"] else ()),
        *_samples(report),
    ]
    for heading, lines in words.remarks(report):
        body += [tag("h2", heading), tag("ul", *(tag("li", line) for line in lines))]
    return document(f"What {report['policy'].rpartition('/')[2]} would change", _STYLE, body)


def _results(report: Report) -> Iterator[Html]:
    yield tag("p", tag("b", words.outcome(report)))
    yield _tiles(report)
    if len(report["by_time"]) > 1:
        yield from _timeline(report["by_time"])
    if not report["different"]:
        return
    kinds = _possible_kinds(report)

    def differences(first: str, last: str, rows: list[tuple[str, dict[str, Any], int]]) -> Html:
        cells = [(name, *map(row.get, kinds), count) for name, row, count in rows]
        return _table((first, *kinds.values(), last), cells, [_kinds(row) for _, row, _ in rows])

    yield tag("h2", "By rule")
    yield differences(
        "Rule", "Users", [(words.marked(row["rule"], report), row, row["users"]) for row in report["by_rule"]]
    )
    if cost.has_cost(report):
        yield tag("h2", "Cost")
        yield from (tag("p", sentence) for sentence in cost.sentences(report))
        for title, heads, rows, bars in cost.tables(report):
            yield from (tag("h3", title), _table(("Rule", *heads), rows, bars))
        yield from (tag("p", tag("small", sentence)) for sentence in cost.unmeasured(report))
    users = [(row["user"], row, row["jobs"]) for row in report["by_user"]]
    yield tag("h2", "By user")
    yield differences("User", "Of jobs", users[:_USERS_SHOWN])
    if rest := users[_USERS_SHOWN:]:
        yield tag("details", tag("summary", f"{len(rest):,} more"), differences("User", "Of jobs", rest))


def _possible_kinds(report: Report) -> dict[str, str]:
    """Accounting files have no job that was refused."""
    return {
        kind: title
        for kind, title in TITLES.items()
        if kind != "newly_accepted" or report["source"] != "accounting"
    }


def _tiles(report: Report) -> Html:
    counts = [(kind, title, report[kind]) for kind, title in _possible_kinds(report).items()]
    if "cost" in report:
        counts.append(("killed", "Killed by an edit", report["cost"]["killed"]))
    tiles = (
        tag(
            "div",
            title,
            tag("b", f"{count:,}"),
            tag("small", f"{count / report['jobs']:.1%} of jobs"),
            class_=kind,
        )
        for kind, title, count in counts
    )
    return tag("div", *tiles, class_="tiles")


def _kinds(row: dict[str, Any]) -> dict[str, int]:
    return {kind: row[kind] for kind in TITLES}


def _timeline(periods: list[dict[str, Any]]) -> Iterator[Html]:
    titles = TITLES | {"same": "No difference"}
    columns = []
    for period in periods:
        counts = _kinds(period) | {"same": period["jobs"] - period["different"]}
        listed = ", ".join(f"{titles[kind].lower()} {count:,}" for kind, count in counts.items() if count)
        columns.append((f"{period['period']}: {listed or 'no jobs'}", counts))
    yield tag("h2", "Over time")
    yield legend({kind: title for kind, title in titles.items() if any(one[kind] for _, one in columns)})
    labels = [period["period"] for period in periods]
    all_fit = len("".join(labels)) <= _AXIS_CHARACTERS
    chart = column_chart(
        "Jobs in each period", columns, "jobs", labels if all_fit else (labels[0], labels[-1])
    )
    yield tag("div", chart, class_="labelled" if all_fit else "")


def _table(heads: Sequence[str], rows: Sequence[Sequence[object]], bars: Sequence[Mapping[str, int]]) -> Html:
    most = max(sum(bar.values()) for bar in bars) or 1
    lines = []
    for (name, *figures), bar in zip(rows, bars, strict=True):
        cells = (
            tag(
                "td",
                f"{figure:,}" if isinstance(figure, int) else figure,
                class_="" if figure else "dim",
                **{"data-head": head},
            )
            for head, figure in zip(heads[1:], figures, strict=True)
        )
        drawn = stack(bar.items(), class_="bar", style=f"width:{sum(bar.values()) / most:.1%}")
        lines.append(tag("tr", tag("th", name), *cells, tag("td", drawn)))
    head = tag("thead", tag("tr", *(tag("th", text) for text in (*heads, ""))))
    return tag("div", tag("table", head, tag("tbody", *lines)), class_="wide")


def _samples(report: Report) -> Iterator[Html]:
    if report["samples"]:
        yield tag("h2", "Sample jobs")
    for kind, heading, samples in words.sample_groups(report):
        yield tag("h3", heading)
        for sample in samples:
            lines = (tag("p", line) for line in words.sample_lines(sample))
            title = tag("small", words.sample_title(sample))
            yield tag("div", title, tag("code", sample["qsub"]), *lines, class_=f"sample {kind}")
    for heading, jobs in cost.sample_groups(report):
        yield tag("h3", heading)
        yield from (
            tag("div", tag("small", title), tag("p", used), class_="sample killed") for title, used in jobs
        )
